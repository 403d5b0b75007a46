"""PyG's ``NeighborSampler``, served by a :class:`graphbolt.Graph`."""

import copy
import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric import sampler as pyg
from torch_geometric.sampler.base import DataType, SubgraphType

from graphbolt._graph.types import EdgeType
from graphbolt._io.pyg_stores import ambiguity
from graphbolt._native.arguments import as_ids
from graphbolt._native.sending import send_copies
from graphbolt.pyg._caller import current_caller
from graphbolt.pyg._graph import SamplingGraph
from graphbolt.pyg._inputs import as_num_neighbors, link_ends, node_ids, seed_times
from graphbolt.pyg._links import link_seeds
from graphbolt.pyg._methods import ours
from graphbolt.pyg._negatives import Targets
from graphbolt.pyg._source import EDGE, NODE, Attributes, Columns, Structure, as_data
from graphbolt.pyg._times import check_units

_CHOICES = {
    "subgraph_type": ("directional", "bidirectional", "induced"),
    "temporal_strategy": ("uniform", "last"),
    "sample_direction": ("forward", "backward"),
}
_COLUMNS = ("node_time", "edge_time", "edge_weight")


class Seeds(NamedTuple):
    """What to sample for some inputs, and the step from that sample to the sampler's output."""

    nodes: Any
    times: Any
    finish: Callable[[Any], Any]


class NeighborSampler(pyg.NeighborSampler):  # type: ignore[misc]
    """``torch_geometric.sampler.NeighborSampler``. A setting takes effect with the next sample.

    Its edge ids are positions in the data's own edges. So ``edge_time`` and ``edge_weight`` are in
    that order, and ``edge_permutation`` is ``None``. ``is_sorted`` and ``share_memory`` have no
    effect.
    """

    perm: Any = None
    # Positions are int64 on an int32 graph too, since torch's scatter takes nothing else.
    _width: torch.dtype | None = torch.long
    # Whether times and weights that are assigned to the data later replace those that it had.
    _follows_data = True

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        subgraph_type: Any = "directional",
        replace: bool = False,
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        is_sorted: bool = False,
        share_memory: bool = False,
        directed: bool = True,
        sample_direction: str = "forward",
    ) -> None:
        # PyG's constructor would sort a copy of the graph that nothing here reads.
        if not directed:
            warnings.warn(
                "directed=False is deprecated in PyG: write subgraph_type='induced'", stacklevel=4
            )
            subgraph_type = "induced"
        self.subgraph_type, self.temporal_strategy = subgraph_type, temporal_strategy
        self.sample_direction, self.replace, self._disjoint = sample_direction, replace, disjoint
        self.keep_orig_edges = False
        _check_shape(self.subgraph_type, disjoint or time_attr is not None)
        _check_strategy(temporal_strategy, None not in (time_attr, weight_attr))

        in_memory = as_data(data, (time_attr, weight_attr))
        self.data_type = DataType.from_data(data)
        structure = Structure.of(in_memory)
        self.attributes = Attributes(in_memory, structure, time_attr, weight_attr)
        self._found = self.attributes.find()
        if in_memory is not data or not self._follows_data:
            self.attributes.data = None
        backward = sample_direction == "backward"
        structure = self._arranged(structure, data, is_sorted)
        columns = self._in_order(self._found)
        self._graph = SamplingGraph(structure, columns, self.attributes, backward)
        self.node_time = self.edge_time = self.edge_weight = None
        self._set_columns(columns)
        self.num_neighbors = num_neighbors
        self._warm_up()

    def _arranged(self, structure: Structure, data: Any, is_sorted: bool) -> Structure:
        """The edges in the order that numbers them in a sample."""
        return structure

    def _in_order(self, columns: Columns) -> Columns:
        """The data's times and weights in that order."""
        return columns

    def own_edges(self, edge_type: EdgeType) -> tuple[Tensor, Tensor]:
        """``(src, dst)`` in the data's order."""
        return self._graph.edges(edge_type)

    # Settings

    def __setattr__(self, name: str, value: Any) -> None:
        """Refuses a bad setting at once."""
        if name in _CHOICES and getattr(value, "value", value) not in _CHOICES[name]:
            raise ValueError(f"{name} must be one of {_CHOICES[name]}, not {value!r}")
        if name == "subgraph_type":
            value = SubgraphType(value)
            _check_shape(value, hasattr(self, "_graph") and self.disjoint)
        elif name == "disjoint":
            _check_shape(self.subgraph_type, value)
        super().__setattr__(name, value)

    @property
    def num_neighbors(self) -> Any:
        return self._num_neighbors

    @num_neighbors.setter
    def num_neighbors(self, value: Any) -> None:
        counts = as_num_neighbors(value)
        if self.is_hetero:
            lists = counts.get_values(self._graph.edge_types)
        elif isinstance(counts.values, dict):
            raise ValueError("num_neighbors is a dict by edge type, but the graph has no types")
        else:
            lists = {EDGE: counts.values}
        self._listed = copy.deepcopy(counts.values)
        self._by_hop = [
            {key: hops[hop] for key, hops in lists.items()}
            for hop in range(min(map(len, lists.values()), default=counts.num_hops))
        ]
        self._num_neighbors = counts

    @property
    def _fanouts(self) -> list[dict[EdgeType, int]]:
        if self._num_neighbors.values != self._listed:  # They have been edited in place.
            self.num_neighbors = self._num_neighbors
        return self._by_hop

    def settings(self) -> list[Any]:
        """All that a sample depends on. A loader compares two such lists to find a change."""
        names = (*_CHOICES, "replace", "disjoint", "keep_orig_edges", "_fanouts", "_graph")
        return [getattr(self, name) for name in names]

    # The attributes that describe the graph, as on PyG's sampler

    @property
    def is_hetero(self) -> bool:
        return self._graph.typed

    @property
    def num_nodes(self) -> int | dict[str, int]:
        return dict(self._graph.counts) if self.is_hetero else self._graph.counts[NODE]

    @property
    def node_types(self) -> list[str] | list[None]:
        return list(self._graph.counts) if self.is_hetero else [None]

    @property
    def edge_types(self) -> list[Any]:
        step = -1 if self.sample_direction == "backward" else 1
        return [key[::step] for key in self._graph.edge_types] if self.is_hetero else [None]

    @property
    def to_rel_type(self) -> dict[EdgeType, str]:
        return {key: "__".join(key) for key in self.edge_types if key is not None}

    @property
    def to_edge_type(self) -> dict[str, EdgeType]:
        return {name: key for key, name in self.to_rel_type.items()}

    @property
    def to_restored_edge_type(self) -> dict[EdgeType, EdgeType]:
        return dict(zip(self.edge_types, self._graph.edge_types, strict=True))

    @property
    def to_backward_edge_type(self) -> dict[EdgeType, EdgeType]:
        return {own: key for key, own in self.to_restored_edge_type.items()}

    @property
    def colptr(self) -> Tensor:
        return self._csc(0, typed=False)[None]

    @property
    def row(self) -> Tensor:
        return self._csc(1, typed=False)[None]

    @property
    def colptr_dict(self) -> dict[str, Tensor]:
        return self._csc(0, typed=True)

    @property
    def row_dict(self) -> dict[str, Tensor]:
        return self._csc(1, typed=True)

    def _csc(self, part: int, typed: bool) -> dict[Any, Tensor]:
        if typed != self.is_hetero:
            raise AttributeError(
                "colptr and row are for a Data; a HeteroData has their _dict forms"
            )
        graph, names = self.current_graph(), self.to_edge_type or [None]
        return {name: graph.csc(key)[part] for name, key in zip(names, graph.edge_types)}  # noqa: B905

    # Keeping up with the times and weights

    def current_graph(self, thorough: bool = False) -> SamplingGraph:
        """The graph, which is built again if a time or a weight has changed here or in the data.

        A write to a NumPy array is only found by a ``thorough`` check, which reads every value.
        """
        found = self.attributes.find()
        if assigned := {key: it for key, it in found.items() if it is not self._found.get(key)}:
            self._ensure_same_edges()
            self._set_columns(assigned)
            self._found = found
        columns, backward = self._columns(), self.sample_direction == "backward"
        if not self._graph.is_built_from(columns, backward, thorough):
            self._graph = SamplingGraph(self._graph.structure(), columns, self.attributes, backward)
            self._warm_up()
        return self._graph

    def _ensure_same_edges(self) -> None:
        now = Structure.of(self.attributes.data).edges
        for key in self._graph.edge_types:
            ends = zip(now.get(key, ()), self._graph.edges(key))  # noqa: B905
            if [torch.equal(new.long(), old.long()) for new, old in ends] != [True, True]:
                raise ValueError(
                    "data has new times or weights and other edges than when its sampler was "
                    "built. Build a new loader, or give the first one `copy.copy(data)`."
                )

    def _set_columns(self, columns: Columns) -> None:
        """As in PyG, a typed graph has dicts, in which an edge type's parts are joined by "__"."""
        for (field, key), values in columns.items():
            name = key if isinstance(key, str) else "__".join(key)
            by_type = {**(getattr(self, field) or {}), name: values} if self.is_hetero else values
            setattr(self, field, by_type)

    def _columns(self) -> Columns:
        columns: Columns = {}
        for field in _COLUMNS:
            if (given := getattr(self, field)) is None:
                continue
            if not self.is_hetero:
                columns[field, NODE if field == "node_time" else EDGE] = given
                continue
            keys: dict[Any, Any] = {key: key for key in self._graph.counts}
            if field != "node_time":
                keys = {it: key for key in self._graph.edge_types for it in (key, "__".join(key))}
            if not isinstance(given, Mapping) or given.keys() - keys.keys():
                raise ValueError(f"the sampler's {field} must be a dict with keys in {list(keys)}")
            columns |= {(field, keys[name]): values for name, values in given.items()}
        return columns

    def _warm_up(self) -> None:
        """An empty batch reports bad weights now, and builds the indexes that workers share."""
        none = {next(iter(self._graph.counts)): torch.empty(0, dtype=torch.long)}
        seeds, options = self._arguments_by_type(self._graph, none, none, key=0)
        self._graph.sample(seeds, self.hop_counts(self._graph), options)

    # Sampling

    @ours
    def sample_from_nodes(self, inputs: Any) -> Any:
        seeds = self.node_seeds(inputs)
        return seeds.finish(self._sample(seeds.nodes, seeds.times))

    @ours
    def sample_from_edges(self, inputs: Any, neg_sampling: Any = None) -> Any:
        seeds = self.edge_seeds(inputs, neg_sampling)
        return seeds.finish(self._sample(seeds.nodes, seeds.times))

    def node_seeds(self, inputs: Any) -> Seeds:
        node_type = self.node_type(inputs.input_type, "input_nodes")
        seeds = node_ids(inputs.node, "input_nodes", self._graph.counts[node_type])
        times = seed_times(inputs.time, "input_time", len(seeds))
        if times is not None:
            self.check_seed_times(times, current_caller().has_dates, "input_time")
        finish = partial(self._finish, metadata=(inputs.input_id, inputs.time))
        return Seeds(self._bare({node_type: seeds}), self._bare({node_type: times}), finish)

    def edge_seeds(self, inputs: Any, neg_sampling: Any) -> Seeds:
        """Draws the negatives too."""
        graph, caller = self.current_graph(), current_caller()
        edge_type = self.edge_type(inputs.input_type)
        src, dst = link_ends(inputs, (graph.counts[edge_type[0]], graph.counts[edge_type[2]]))
        times = seed_times(inputs.time, "edge_label_time", len(src))
        if self.is_temporal != (times is not None):
            raise ValueError("edge_label_time and the sampler's time_attr must be given together")
        if times is not None:
            self.check_seed_times(times, caller.has_dates, "edge_label_time")

        negatives: tuple[Tensor | None, Tensor | None] = None, None
        if neg_sampling is not None:
            targets = caller.targets or Targets(inputs, whole_epoch=False)
            count = math.ceil(len(src) * neg_sampling.amount)
            sampler = targets.negatives(graph, edge_type, neg_sampling)
            negatives = sampler.draw(src, times, count, caller.next_key)

        seeds = link_seeds(inputs, (src, dst), edge_type, neg_sampling, negatives, self.disjoint)
        by_type = {key: None if times is None else times[seeds.targets[key]] for key in seeds.nodes}

        def finish(out: Any) -> Any:
            if self.disjoint:
                # The sample numbers each node by its seed, and PyG numbers it by its target edge.
                targets = torch.cat([seeds.targets[it] for it in graph.counts if it in seeds.nodes])
                batch = out.batch if self.is_hetero else {NODE: out.batch}
                out.batch = self._bare({key: targets[at].to(at.dtype) for key, at in batch.items()})
            return self._finish(out, seeds.metadata)

        return Seeds(self._bare(seeds.nodes), self._bare(by_type), finish)

    def check_seed_times(self, times: Tensor, are_dates: bool, name: str) -> None:
        """Refuses times whose meaning on this graph would be a guess."""
        graph, attributes = self.current_graph(), self.attributes
        # Seeds without times need those of the nodes, but seeds with times could use either kind.
        if attributes.is_time_ambiguous and self.node_time is self._found.get(("node_time", NODE)):
            raise ambiguity([str(attributes.time_attr)], graph.counts[NODE])
        if self.is_temporal:
            subject = attributes.describe("node_time" if graph.node_times else "edge_time", NODE)
            check_units(times, are_dates, name, subject, graph.has_dates)

    def node_type(self, name: str | None, argument: str) -> str:
        if name is None and not self.is_hetero:
            return NODE
        if name is None or name not in self._graph.counts or not self.is_hetero:
            known = self.node_types if self.is_hetero else "no types"
            raise ValueError(f"{argument} has the node type {name!r}, but the graph has {known}")
        return name

    def edge_type(self, name: EdgeType | None) -> EdgeType:
        """The edge type of some targets. The graph may lack it, but must have its node types."""
        source, relation, target = name or (None, EDGE[1], None)
        source, target = (self.node_type(key, "edge_label_index") for key in (source, target))
        return source, relation, target

    def _bare(self, by_type: dict[str, Any]) -> Any:
        """The dict itself for a typed graph, and its one value for a plain graph."""
        return by_type if self.is_hetero else by_type[NODE]

    @ours
    def _sample(self, seed: Any, seed_time: Any = None, **kwargs: Any) -> Any:
        """PyG's step from seeds to a directional or induced sample, which subclasses override."""
        graph = self.current_graph()
        seeds, options = self.arguments(graph, seed, seed_time)
        return self.output(graph, graph.sample(seeds, self.hop_counts(graph), options))

    def hop_counts(self, graph: SamplingGraph) -> list[list[int]]:
        return graph.hop_counts(self._fanouts)

    def arguments(self, graph: SamplingGraph, seed: Any, seed_time: Any) -> tuple[Any, Any]:
        """The seeds and the options of the native call for :meth:`_sample`."""
        listed = (seed if graph.typed else {NODE: seed}).items()
        seeds = {key: as_ids(ids, "seed") for key, ids in listed}
        if unknown := seeds.keys() - graph.counts.keys():
            raise ValueError(f"seed has the types {unknown}, but the graph has {self.node_types}")
        given = (seed_time or {}) if graph.typed else {NODE: seed_time}
        times = {}
        for key, ids in seeds.items() if self.is_temporal else ():
            if given.get(key) is None and key not in graph.node_times:
                raise ValueError(
                    "give input_time: time_attr is not an attribute of the input nodes"
                )
            times[key] = graph.node_times[key][ids] if given.get(key) is None else given[key]
        return self._arguments_by_type(graph, seeds, times, current_caller().next_key())

    def output(self, graph: SamplingGraph, lists: Any) -> Any:
        """What :meth:`_sample` returns for the result of that call."""
        is_induced = self.subgraph_type == SubgraphType.induced
        out = graph.output(lists, len(self._fanouts), is_induced, self._width)
        if graph.typed:
            return out
        return pyg.SamplerOutput(
            node=out.node[NODE],
            row=out.row[EDGE],
            col=out.col[EDGE],
            edge=out.edge[EDGE].to(dtype=self._width),
            batch=out.batch and out.batch[NODE],
            num_sampled_nodes=out.num_sampled_nodes and out.num_sampled_nodes[NODE],
            num_sampled_edges=out.num_sampled_edges and out.num_sampled_edges[EDGE],
        )

    def _arguments_by_type(
        self, graph: SamplingGraph, seeds: dict[str, Tensor], times: dict[str, Tensor], key: int
    ) -> tuple[Any, Any]:
        _check_shape(self.subgraph_type, self.disjoint)
        _check_strategy(self.temporal_strategy, self.is_temporal and self.edge_weight is not None)
        options = {"seed": key, "replace": bool(self.replace), "disjoint": bool(self.disjoint)}
        return graph.arguments(seeds, times, self.temporal_strategy == "last", **options)

    def _finish(self, out: Any, metadata: Any) -> Any:
        out.metadata = metadata
        if self.subgraph_type != SubgraphType.bidirectional:
            return out
        # PyG 2.6 has no such argument.
        return out.to_bidirectional(**({"keep_orig_edges": True} if self.keep_orig_edges else {}))


def _check_shape(subgraph_type: Any, disjoint: bool) -> None:
    if disjoint and subgraph_type == SubgraphType.induced:
        raise ValueError("subgraph_type='induced' works with neither disjoint nor time_attr")


def _check_strategy(strategy: str, has_times_and_weights: bool) -> None:
    if strategy == "last" and has_times_and_weights:
        raise ValueError("temporal_strategy='last' picks by time, so it takes no weight_attr")


send_copies(NeighborSampler)
