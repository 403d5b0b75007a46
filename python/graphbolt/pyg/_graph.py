"""A :class:`graphbolt.Graph` that samples in PyG's terms."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import HeteroSamplerOutput

from graphbolt._graph.graph import Graph
from graphbolt._graph.types import EdgeType
from graphbolt.pyg._candidates import Nodes
from graphbolt.pyg._inputs import flat
from graphbolt.pyg._pairs import Pairs
from graphbolt.pyg._source import EDGE, NODE, Attributes, Columns, Structure
from graphbolt.pyg._stamps import Stamp
from graphbolt.pyg._subgraphs import induced
from graphbolt.pyg._times import Clock, as_times
from graphbolt.sparse import CSR

# The native graph's name for times. Weights keep the user's name, which its errors then show.
_TIME = "<time>"


class SamplingGraph:
    """The edges with one state of the times and weights. When those change, a new one is built.

    If ``backward``, the native graph has every edge reversed. Nothing outside this class sees that.
    """

    def __init__(
        self, structure: Structure, columns: Columns, attributes: Attributes, backward: bool
    ) -> None:
        self.typed, self.edge_types, self.backward = structure.typed, [*structure.edges], backward
        self._stamps = {key: Stamp(values) for key, values in columns.items()}
        checked: dict[str, dict[Any, Tensor]] = {
            "node_time": {},
            "edge_time": {},
            "edge_weight": {},
        }
        examples: dict[bool, str] = {}  # A column of times that has dates, and one that has none.
        for (field, key), values in columns.items():
            name, column = attributes.describe(field, key), values
            if field != "edge_weight":
                column, are_dates = as_times(values, name)
                examples[are_dates] = name
            size = structure.counts[key] if field == "node_time" else len(structure.edges[key][0])
            checked[field][key] = _as_column(column, name, size, field)
        if len(examples) == 2:
            raise ValueError(
                f"{examples[True]} holds dates, but {examples[False]} holds plain numbers, whose "
                "unit is unknown. Make both dates, or both numbers in one unit."
            )
        self.has_dates = True in examples
        self.node_times, self._edge_times, weights = checked.values()
        times = self.node_times | self._edge_times
        if backward and times:
            raise NotImplementedError("sample_direction='backward' takes no time_attr, as in PyG")
        self._clock = Clock(times) if times else None

        self._options: dict[str, Any] = {}
        if weights:
            self._options["weight"] = attributes.weight_attr or "edge_weight"
        if self._edge_times or any(key[0] in self.node_times for key in structure.edges):
            self._options["time"] = _TIME
        self._native: Any = self._build(structure, weights)
        self.counts: dict[str, int] = self._native.node_types if self.typed else structure.counts
        self._nodes: dict[str, Nodes] = {}
        self._pairs: dict[EdgeType, Pairs] = {}

    def _build(self, structure: Structure, weights: dict[EdgeType, Tensor]) -> Graph:
        on_nodes: dict[str, dict[str, Tensor]] = {key: {} for key in structure.counts}
        on_edges: dict[EdgeType, dict[str, Tensor]] = {key: {} for key in structure.edges}
        for edge_type, values in weights.items():
            floats = values if values.is_floating_point() else values.double()
            on_edges[edge_type][self._options["weight"]] = floats
        if self._clock is not None:
            for node_type, times in self.node_times.items():
                on_nodes[node_type][_TIME] = self._clock.code(times)
            for edge_type, times in self._edge_times.items():
                on_edges[edge_type][_TIME] = self._clock.code(times)
        edges = {self._turned(key): self._turned(ends) for key, ends in structure.edges.items()}
        if not structure.counts:
            raise ValueError("data has no node types")
        first, none = next(iter(structure.counts)), torch.empty(0, dtype=torch.long)
        try:
            if not self.typed:
                return Graph.from_edges(
                    *edges[EDGE],
                    num_nodes=structure.counts[NODE],
                    edge_attributes=on_edges[EDGE],
                    node_attributes=on_nodes[NODE],
                )
            return Graph.from_typed_edges(
                edges or {(first, "to", first): (none, none)},
                num_nodes=structure.counts,
                edge_attributes={self._turned(key): it for key, it in on_edges.items()},
                node_attributes=on_nodes,
            )
        except (RuntimeError, TypeError) as error:
            raise type(error)(f"in the edge_index or adj_t of data: {error}") from None

    def _turned(self, ends: Any) -> Any:
        """Takes an edge type or ``(src, dst)`` to the native graph's direction, or back."""
        return ends[::-1] if self.backward else ends

    def is_built_from(self, columns: Columns, backward: bool, thorough: bool) -> bool:
        return (backward, columns.keys()) == (self.backward, self._stamps.keys()) and all(
            stamp.holds(columns[key], thorough) for key, stamp in self._stamps.items()
        )

    def edges(self, edge_type: EdgeType) -> tuple[Tensor, Tensor]:
        src, dst = self._turned(self._native.edges(self._turned(edge_type) if self.typed else None))
        return src, dst

    def structure(self) -> Structure:
        return Structure(self.typed, self.counts, {key: self.edges(key) for key in self.edge_types})

    def csc(self, edge_type: EdgeType) -> tuple[Tensor, Tensor]:
        """``(indptr, indices)`` of the edges that sampling follows."""
        if not self.typed:
            indptr, indices, _, _ = self._native.csc()
            return indptr, indices
        key = self._turned(edge_type)
        edges = self._native.in_subgraph({key[2]: torch.arange(self.counts[key[2]])})[key]
        return edges.indptr, edges.indices

    def nodes(self, node_type: str) -> Nodes:
        if node_type not in self._nodes:
            self._nodes[node_type] = Nodes(self.counts[node_type], self.node_times.get(node_type))
        return self._nodes[node_type]

    def pairs(self, edge_type: EdgeType) -> Pairs:
        """The edges of one type for look-up. A plain graph lends its own arrays."""
        if edge_type not in self._pairs:
            shape = self.counts[edge_type[0]], self.counts[edge_type[2]]
            times = self._edge_times.get(edge_type)
            if self.typed or self.backward:
                src, dst = self.edges(edge_type)
                if times is None and (twin := self._dated_twin(edge_type, src, dst)):
                    (dst, src), times = self.edges(twin), self._edge_times[twin]
                self._pairs[edge_type] = Pairs.of(src, dst, shape, times)
            else:
                indptr, *rest, _ = self._native.csc()
                indices, ids = (None if it is None else it.to(indptr.dtype) for it in rest)
                assert indices is not None
                self._pairs[edge_type] = Pairs(CSR(indptr, indices, ids, shape=shape), times, True)
        return self._pairs[edge_type]

    def _dated_twin(self, edge_type: EdgeType, src: Tensor, dst: Tensor) -> EdgeType | None:
        """The edge type with times that has just these edges, reversed."""

        def cells(rows: Tensor, columns: Tensor) -> Tensor:
            distinct: Tensor = torch.unique(rows.long() * self.counts[edge_type[2]] + columns)
            return distinct

        for key in self.edge_types:
            could_be = key in self._edge_times and (key[2], key[0]) == (edge_type[0], edge_type[2])
            if could_be and torch.equal(cells(src, dst), cells(*self.edges(key)[::-1])):
                return key
        return None

    def sample(
        self,
        seeds: dict[str, Tensor],
        times: dict[str, Tensor],
        fanouts: list[dict[EdgeType, int]],
        is_induced: bool,
        latest: bool,
        **options: Any,
    ) -> Any:
        """A directional or induced ``HeteroSamplerOutput``, whatever the kind of graph."""
        graph, hops = self._native, len(fanouts)
        options |= self._options
        if self._clock is not None and "time" in options:
            bounds = {name: self._clock.bound(values) for name, values in times.items()}
            options |= {"times": bounds if self.typed else bounds[NODE], "latest": latest}

        # The graph wants at least one hop and one edge type, and PyG does not.
        if self.typed:
            counts = [{self._turned(key): it for key, it in hop.items()} or 0 for hop in fanouts]
            sample = graph.sample_subgraph(seeds, counts or [0], **options)
        else:
            sample = graph.sample_subgraph(
                seeds[NODE], [it[EDGE] for it in fanouts] or [0], **options
            )

        nodes, ends = self._by_node(sample.nodes), self._by_edge(sample.edge_index)
        out = HeteroSamplerOutput(node=nodes, row={}, col={}, edge=self._by_edge(sample.edge_ids))
        if is_induced:
            for key, edges in self._by_edge(graph.in_subgraph(sample.nodes)).items():
                *ends[key], out.edge[key] = induced(edges, nodes[self._turned(key)[0]])
        else:
            new_nodes = self._by_node(sample.num_sampled_nodes)
            new_edges = self._by_edge(sample.num_sampled_edges)
            out.num_sampled_nodes = {key: sizes[: hops + 1] for key, sizes in new_nodes.items()}
            out.num_sampled_edges = {key: sizes[:hops] for key, sizes in new_edges.items()}
        # Positions are int64 on an int32 graph too, since torch's scatter takes nothing else.
        for key, (row, col) in ends.items():
            out.row[key], out.col[key] = self._turned((row.long(), col.long()))
        if sample.seed_index is not None:
            out.batch = {key: at.long() for key, at in self._by_node(sample.seed_index).items()}
        return out

    def _by_node(self, field: Any) -> dict[str, Any]:
        return field if self.typed else {NODE: field}

    def _by_edge(self, field: Any) -> dict[EdgeType, Any]:
        if not self.typed:
            return {EDGE: field}
        return {key: field[self._turned(key)] for key in self.edge_types}


def _as_column(values: Any, name: str, size: int, field: str) -> Tensor:
    column = flat(values, name)
    if len(column) != size:
        raise ValueError(
            f"{name} has {len(column)} values, not one for each of the {size} "
            f"{'nodes' if field == 'node_time' else 'edges'}"
        )
    if column.is_floating_point() and bool(column.isnan().any()):
        raise ValueError(f"{name} holds NaN")
    return column
