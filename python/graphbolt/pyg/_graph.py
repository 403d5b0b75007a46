"""A :class:`graphbolt.Graph` that samples in PyG's terms."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import HeteroSamplerOutput

from graphbolt._graph.graph import Graph
from graphbolt._graph.sampling import named_subgraph
from graphbolt._graph.times import by_node_type
from graphbolt._graph.types import EdgeType
from graphbolt._native import ops
from graphbolt.pyg._inputs import flat
from graphbolt.pyg._source import EDGE, NODE, Attributes, Columns, Structure
from graphbolt.pyg._stamps import Stamp
from graphbolt.pyg._times import as_times, widened

# The native graph's name for times. Weights keep the user's name, which its errors then show.
_TIME = "<time>"
# Where that attribute has to hold ranks (see the op ``inclusive_times``), this one has the times.
_EXACT_TIME = "<exact time>"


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
            checked[field][key] = as_column(column, name, size, field)
        if len(examples) == 2:
            raise ValueError(
                f"{examples[True]} holds dates, but {examples[False]} holds plain numbers, whose "
                "unit is unknown. Make both dates, or both numbers in one unit."
            )
        self.has_dates = True in examples
        self.node_times, edge_times, weights = checked.values()
        times = self.node_times | edge_times
        if backward and times:
            raise NotImplementedError("sample_direction='backward' takes no time_attr, as in PyG")

        # The native graph's attributes, by node type or edge type.
        on: dict[Any, dict[str, Tensor]] = {
            key: {} for key in [*structure.counts, *structure.edges]
        }
        stored, self._scale = ops.inclusive_times([*map(widened, times.values())])
        self.time = None if not times else _EXACT_TIME if len(self._scale) else _TIME
        """The attribute that negatives are dated by."""
        for key, column in zip(times, stored, strict=True):
            on[key][_TIME] = column
            if self.time == _EXACT_TIME:
                on[key][_EXACT_TIME] = times[key].to(self._scale.dtype)

        self._options: dict[str, Any] = {}
        if weights:
            self._options["weight"] = attributes.weight_attr or "edge_weight"
        for key, values in weights.items():
            floats = values if values.is_floating_point() else values.double()
            on[key][self._options["weight"]] = floats
        if edge_times or any(key[0] in self.node_times for key in structure.edges):
            self._options["time"] = _TIME
        edges = {self._turned(key): self._turned(ends) for key, ends in structure.edges.items()}
        on |= {self._turned(key): on[key] for key in structure.edges}
        self._native: Any = _build(structure, edges, on)
        self.counts: dict[str, int] = self._native.node_types if self.typed else structure.counts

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

    @cached_property
    def forward(self) -> Graph:
        """The graph with its edges in the data's direction, which negatives are drawn from."""
        if not self.backward:
            graph: Graph = self._native
            return graph
        structure = self.structure()
        return _build(structure, structure.edges, defaultdict(dict))

    def link_type(self, edge_type: EdgeType) -> tuple[int, int, int | None]:
        """The positions of the two node types, and that of the edge type if the graph has it."""
        source, destination = (list(self.counts).index(key) for key in edge_type[::2])
        is_known = edge_type in self.edge_types
        return source, destination, self.edge_types.index(edge_type) if is_known else None

    @property
    def native(self) -> Any:
        return self._native.native

    def hop_counts(self, fanouts: list[dict[EdgeType, int]]) -> list[list[int]]:
        """The native graph needs at least one hop and one edge type, but PyG allows none."""
        return [[hop[key] for key in self.edge_types] or [0] for hop in fanouts] or [
            [0] * max(len(self.edge_types), 1)
        ]

    def arguments(
        self, seeds: dict[str, Tensor], times: dict[str, Tensor], latest: bool, **options: Any
    ) -> tuple[list[Tensor | None], dict[str, Any]]:
        """The seeds and the options of one native sampling call."""
        options |= self._options
        if "time" in options:
            bounds = {
                key: ops.inclusive_bounds(widened(it), self._scale) for key, it in times.items()
            }
            listed = by_node_type([bounds.get(key) for key in self.counts])
            options |= {"times": listed, "latest": latest}
        return [seeds.get(key) for key in self.counts], options

    def sample(self, seeds: list[Tensor | None], counts: list[list[int]], options: Any) -> Any:
        return self._native._native.sample_subgraph_with(seeds, counts, options)

    def output(self, lists: Any, hops: int, is_induced: bool, width: torch.dtype | None) -> Any:
        """A native sample as a ``HeteroSamplerOutput``, whatever the kind of graph. Its
        positions have the dtype ``width``, or else the graph's."""
        graph = self._native
        sample = named_subgraph(graph._types, lists)
        nodes, ends = self._by_node(sample.nodes), self._by_edge(sample.edge_index)
        width = width or next(iter(nodes.values())).dtype
        out = HeteroSamplerOutput(node=nodes, row={}, col={}, edge=self._by_edge(sample.edge_ids))
        if is_induced:
            induced = ops.induced_edges(graph.native, [nodes[key] for key in self.counts])
            for key, edge_index, edge_ids in zip(self.edge_types, *induced, strict=False):
                ends[key], out.edge[key] = edge_index, edge_ids
        else:
            new_nodes = self._by_node(sample.num_sampled_nodes)
            new_edges = self._by_edge(sample.num_sampled_edges)
            out.num_sampled_nodes = {key: sizes[: hops + 1] for key, sizes in new_nodes.items()}
            out.num_sampled_edges = {key: sizes[:hops] for key, sizes in new_edges.items()}
        for key, edge_index in ends.items():
            out.row[key], out.col[key] = self._turned(edge_index.to(width).unbind())
        if sample.seed_index is not None:
            seeds = self._by_node(sample.seed_index)
            out.batch = {key: at.to(width) for key, at in seeds.items()}
        return out

    def _by_node(self, field: Any) -> dict[str, Any]:
        return field if self.typed else {NODE: field}

    def _by_edge(self, field: Any) -> dict[EdgeType, Any]:
        if not self.typed:
            return {EDGE: field}
        return {key: field[self._turned(key)] for key in self.edge_types}


def _build(
    structure: Structure, edges: dict[EdgeType, Any], on: dict[Any, dict[str, Tensor]]
) -> Graph:
    """The nodes of ``structure`` with ``edges``. ``on`` has the attributes of each type."""
    if not structure.counts:
        raise ValueError("data has no node types")
    first, none = next(iter(structure.counts)), torch.empty(0, dtype=torch.long)
    try:
        if not structure.typed:
            return Graph.from_edges(
                *edges[EDGE],
                num_nodes=structure.counts[NODE],
                edge_attributes=on[EDGE],
                node_attributes=on[NODE],
            )
        return Graph.from_typed_edges(
            edges or {(first, "to", first): (none, none)},
            num_nodes=structure.counts,
            edge_attributes={key: on[key] for key in edges},
            node_attributes={key: on[key] for key in structure.counts},
        )
    except (RuntimeError, TypeError) as error:
        raise type(error)(f"in the edge_index or adj_t of data: {error}") from None


def as_column(values: Any, name: str, size: int, field: str) -> Tensor:
    column = flat(values, name)
    if len(column) != size:
        raise ValueError(
            f"{name} has {len(column)} values, not one for each of the {size} "
            f"{'nodes' if field == 'node_time' else 'edges'}"
        )
    if column.is_floating_point() and bool(column.isnan().any()):
        raise ValueError(f"{name} holds NaN")
    return column
