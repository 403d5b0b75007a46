"""PyG's sampler interface, served by a :class:`graphbolt.Graph`."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput, NumNeighbors, SamplerOutput
from torch_geometric.sampler.base import SubgraphType

from graphbolt._convert import as_int
from graphbolt._graph import Graph
from graphbolt._pyg_stores import plain
from graphbolt._types import EdgeType
from graphbolt.pyg._links import link_seeds
from graphbolt.pyg._negatives import Candidates
from graphbolt.pyg._random import Stream, draw_key, here
from graphbolt.pyg._source import EDGE, NODE, Source, read
from graphbolt.pyg._subgraphs import bidirectional, induced
from graphbolt.pyg._times import Clock


class NeighborSampler(BaseSampler):  # type: ignore[misc]
    """Its edge ids are positions in the data's own edges, so it has no ``edge_permutation``."""

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        *,
        replace: bool,
        subgraph_type: Any,
        disjoint: bool,
        temporal_strategy: str,
        time_attr: str | None,
        weight_attr: str | None,
        directed: bool,
    ) -> None:
        if not directed:
            warnings.warn(
                "directed=False is deprecated in PyG: write subgraph_type='induced'", stacklevel=4
            )
            subgraph_type = "induced"
        self._is_temporal = time_attr is not None
        self._set_shape(subgraph_type, disjoint)
        _check_choice("temporal_strategy", temporal_strategy, ("uniform", "last"))
        if temporal_strategy == "last" and None not in (time_attr, weight_attr):
            raise ValueError("temporal_strategy='last' picks by time, so it takes no weight_attr")

        source = read(data, time_attr, weight_attr)
        self._typed, self._edge_types = source.typed, list(source.edges)
        self.num_neighbors = num_neighbors
        self.replace = replace
        self.stream: Stream | None = None
        self._node_times = source.node_times
        self._clock = None if time_attr is None else Clock(source.node_times or source.edge_times)
        self._graph = _build(source, self._clock)
        self._counts = self._graph.node_types if source.typed else source.counts
        self._candidates: dict[str, Candidates] = {}

        self._options: dict[str, Any] = {}
        if source.weights:
            self._options["weight"] = "weight"
        if source.edge_times or any(key[0] in source.node_times for key in source.edges):
            self._options |= {"time": "time", "latest": temporal_strategy == "last"}

        # An empty batch reports bad options now, and builds the indexes that forked workers share.
        none = {next(iter(self._counts)): torch.empty(0, dtype=torch.long)}
        self._sample(none, none, key=0)

    def _set_shape(self, subgraph_type: Any, disjoint: bool) -> None:
        kind = getattr(subgraph_type, "value", subgraph_type)
        _check_choice("subgraph_type", kind, ("directional", "bidirectional", "induced"))
        disjoint = bool(disjoint) or self._is_temporal
        if disjoint and kind == "induced":
            raise ValueError("subgraph_type='induced' works with neither disjoint nor time_attr")
        self._kind, self._disjoint = kind, disjoint

    @property
    def disjoint(self) -> bool:
        return self._disjoint

    @disjoint.setter
    def disjoint(self, value: bool) -> None:
        self._set_shape(self._kind, value)

    @property
    def subgraph_type(self) -> Any:
        return SubgraphType(self._kind)

    @subgraph_type.setter
    def subgraph_type(self, value: Any) -> None:
        self._set_shape(value, self._disjoint)

    @property
    def is_temporal(self) -> bool:
        return self._is_temporal

    @property
    def is_hetero(self) -> bool:
        return self._typed

    @property
    def num_nodes(self) -> int | dict[str, int]:
        return dict(self._counts) if self._typed else self._counts[NODE]

    @property
    def node_types(self) -> list[str] | list[None]:
        return list(self._counts) if self._typed else [None]

    @property
    def edge_types(self) -> list[EdgeType] | list[None]:
        return list(self._edge_types) if self._typed else [None]

    @property
    def num_neighbors(self) -> Any:
        return self._num_neighbors

    @num_neighbors.setter
    def num_neighbors(self, value: Any) -> None:
        if not isinstance(value, NumNeighbors | dict | list | tuple):
            raise TypeError(f"num_neighbors must be a list or a dict of lists, not {value!r}")
        # A NumNeighbors remembers its answer for the first graph that asks, so make our own.
        parts = (value.values, value.default) if isinstance(value, NumNeighbors) else (value,)
        counts = NumNeighbors(*parts)
        if self._typed:
            lists = counts.get_values(self._edge_types)
        elif isinstance(counts.values, dict):
            raise ValueError("num_neighbors is a dict by edge type, but the graph has no types")
        else:
            lists = {EDGE: counts.values}
        self._fanouts = [
            {key: as_int(hops[hop], "each of num_neighbors") for key, hops in lists.items()}
            for hop in range(min(map(len, lists.values()), default=counts.num_hops))
        ]
        self._num_neighbors = counts

    def sample_from_nodes(self, index: Any) -> Any:
        node_type = self._node_type(index.input_type, "input_nodes")
        seeds, times = plain(index.node), index.time
        if self._clock is not None and times is None:
            if node_type not in self._node_times:
                raise ValueError(
                    "give input_time: time_attr is not an attribute of the input nodes"
                )
            times = self._node_times[node_type][seeds]
        key = draw_key(here(self.stream))
        out = self._sample({node_type: seeds}, {node_type: times}, key)
        out.metadata = index.input_id, index.time
        return self._finish(out)

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> Any:
        edge_type = index.input_type or (None, "to", None)
        source, target = (self._node_type(key, "edge_label_index") for key in edge_type[::2])
        clock, generator = self._clock, here(self.stream)
        if (clock is None) != (index.time is None):
            raise ValueError("edge_label_time and the sampler's time_attr must be given together")

        def draw(node_type: str, end: str, owners: Tensor) -> Tensor:
            bounds = None if clock is None else clock.bound(index.time[owners])
            candidates = self._candidates_of(node_type)
            return candidates.draw(neg_sampling, end, len(owners), bounds, generator)

        seeds = link_seeds(index, (source, "to", target), neg_sampling, draw, self._disjoint)
        times = {} if clock is None else {key: index.time[at] for key, at in seeds.owners.items()}
        out = self._sample(seeds.nodes, times, draw_key(generator))
        if self._disjoint:
            owners = torch.cat([seeds.owners[key] for key in self._counts if key in seeds.owners])
            out.batch = {key: owners.to(at.dtype)[at] for key, at in out.batch.items()}
        out.metadata = seeds.metadata
        return self._finish(out)

    def _node_type(self, name: str | None, argument: str) -> str:
        if name is None and not self._typed:
            return NODE
        if name is None or name not in self._counts or not self._typed:
            known = list(self._counts) if self._typed else "no types"
            raise ValueError(f"{argument} has the node type {name!r}, but the graph has {known}")
        return name

    def _candidates_of(self, node_type: str) -> Candidates:
        if node_type not in self._candidates:
            times = self._node_times.get(node_type)
            codes = None if times is None or self._clock is None else self._clock.code(times)
            self._candidates[node_type] = Candidates(self._counts[node_type], codes)
        return self._candidates[node_type]

    def _sample(self, seeds: dict[str, Tensor], times: dict[str, Tensor], key: int) -> Any:
        """A directional or induced ``HeteroSamplerOutput``, whatever the kind of graph."""
        graph: Any = self._graph
        options, hops = self._options | {"seed": key, "replace": self.replace}, len(self._fanouts)
        if self._disjoint:
            options["disjoint"] = True
        if self._clock is not None and "time" in options:
            bounds = {name: self._clock.bound(values) for name, values in times.items()}
            options["times"] = bounds if self._typed else bounds[NODE]

        # The graph wants at least one hop and one edge type, and PyG does not.
        if self._typed:
            fanouts = [hop or 0 for hop in self._fanouts] or [0]
            sample = graph.sample_subgraph(seeds, fanouts, **options)
        else:
            counts = [hop[EDGE] for hop in self._fanouts] or [0]
            sample = graph.sample_subgraph(seeds[NODE], counts, **options)

        nodes, ends = self._by_node(sample.nodes), self._by_edge(sample.edge_index)
        if self._kind == "induced":
            around = self._by_edge(graph.in_subgraph(sample.nodes))
            kept = {name: induced(edges, nodes[name[0]]) for name, edges in around.items()}
            row, col, edge = ({name: it[at] for name, it in kept.items()} for at in range(3))
            return HeteroSamplerOutput(node=nodes, row=row, col=col, edge=edge)
        new_nodes = self._by_node(sample.num_sampled_nodes)
        new_edges = self._by_edge(sample.num_sampled_edges)
        return HeteroSamplerOutput(
            node=nodes,
            row={name: pair[0] for name, pair in ends.items()},
            col={name: pair[1] for name, pair in ends.items()},
            edge=self._by_edge(sample.edge_ids),
            batch=self._by_node(sample.seed_index) if self._disjoint else None,
            num_sampled_nodes={name: sizes[: hops + 1] for name, sizes in new_nodes.items()},
            num_sampled_edges={name: sizes[:hops] for name, sizes in new_edges.items()},
        )

    def _by_node(self, field: Any) -> dict[str, Any]:
        return field if self._typed else {NODE: field}

    def _by_edge(self, field: Any) -> dict[EdgeType, Any]:
        return {key: field[key] for key in self._edge_types} if self._typed else {EDGE: field}

    def _finish(self, out: Any) -> Any:
        width = next(iter(out.node.values())).dtype
        if not self._typed:
            out = SamplerOutput(
                node=out.node[NODE],
                row=out.row[EDGE],
                col=out.col[EDGE],
                edge=out.edge[EDGE].long(),
                batch=out.batch and out.batch[NODE],
                num_sampled_nodes=out.num_sampled_nodes and out.num_sampled_nodes[NODE],
                num_sampled_edges=out.num_sampled_edges and out.num_sampled_edges[EDGE],
                metadata=out.metadata,
            )
        return bidirectional(out, width) if self._kind == "bidirectional" else out


def _check_choice(argument: str, value: Any, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise ValueError(f"{argument} must be one of {allowed}, not {value!r}")


def _build(source: Source, clock: Clock | None) -> Graph:
    """The graph with only what sampling reads, under the names "weight" and "time"."""
    on_nodes: dict[str, dict[str, Tensor]] = {key: {} for key in source.counts}
    on_edges: dict[EdgeType, dict[str, Tensor]] = {key: {} for key in source.edges}
    for edge_type, weights in source.weights.items():
        on_edges[edge_type]["weight"] = weights
    if clock is not None:
        for node_type, times in source.node_times.items():
            on_nodes[node_type]["time"] = clock.code(times)
        for edge_type, times in source.edge_times.items():
            on_edges[edge_type]["time"] = clock.code(times)
    if not source.typed:
        return Graph.from_edges(
            *source.edges[EDGE],
            num_nodes=source.counts[NODE],
            edge_attributes=on_edges[EDGE],
            node_attributes=on_nodes[NODE],
        )
    if not source.counts:
        raise ValueError("data has no node types")
    first, none = next(iter(source.counts)), torch.empty(0, dtype=torch.long)
    return Graph.from_typed_edges(
        source.edges or {(first, "to", first): (none, none)},
        num_nodes=source.counts,
        edge_attributes=on_edges,
        node_attributes=on_nodes,
    )
