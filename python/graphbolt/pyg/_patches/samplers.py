"""PyG's ``NeighborSampler`` and ``HGTSampler``, each as a shell around one of our samplers.

A shell has only PyG's own names, so a subclass can use any other. An instance that has no sampler
of ours, such as one built before ``enable``, goes on running PyG's code.
"""

import copy
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from torch import Tensor
from torch_geometric import sampler as pyg
from torch_geometric import typing
from torch_geometric.data import Data, HeteroData

from graphbolt._native import ops
from graphbolt.pyg._caller import current_caller
from graphbolt.pyg._inputs import as_num_neighbors, node_ids
from graphbolt.pyg._methods import PART, original, ours, part_of
from graphbolt.pyg._patches.edge_order import SortedSampler

_SETTINGS = (
    *("num_neighbors", "replace", "disjoint", "subgraph_type", "temporal_strategy"),
    *("keep_orig_edges", "sample_direction", "node_time", "edge_time", "edge_weight"),
)
_OF_TYPED_GRAPH = (
    *("node_types", "edge_types", "to_rel_type", "to_edge_type", "colptr_dict", "row_dict", "perm"),
)
_OF_GRAPH = (
    *("num_nodes", "data_type", "is_hetero", "colptr", "row"),
    *("to_restored_edge_type", "to_backward_edge_type", *_OF_TYPED_GRAPH),
)


class _Forwarded:
    """An attribute of the shell that is our sampler's."""

    def __init__(self, cls: type, name: str) -> None:
        self._name, self._theirs = name, vars(cls).get(name)

    def __get__(self, shell: Any, cls: type | None = None) -> Any:
        if shell is None:
            return self._theirs or self
        if (sampler := part_of(shell)) is not None:
            return getattr(sampler, self._name)
        if self._theirs is not None:
            return self._theirs.__get__(shell)
        if self._name not in vars(shell):
            raise AttributeError(f"{type(shell).__name__!r} has no attribute {self._name!r}")
        return vars(shell)[self._name]

    def __set__(self, shell: Any, value: Any) -> None:
        if (sampler := part_of(shell)) is None:
            if self._theirs is None:
                vars(shell)[self._name] = value
            else:
                self._theirs.__set__(shell, value)
        elif self._name in _SETTINGS:
            setattr(sampler, self._name, value)
        elif not _is_same(getattr(sampler, self._name, value), value):
            raise AttributeError(
                f"with graphbolt, a sampler's {self._name} cannot be replaced: build a new sampler "
                "from the new graph"
            )


def _is_same(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_is_same(it, new[key]) for key, it in old.items())
    if isinstance(old, Tensor) or isinstance(new, Tensor):
        return isinstance(old, Tensor) and isinstance(new, Tensor) and old.equal(new.to(old))
    return bool(old == new)


def _if_served(cls: type, method: Callable[..., Any], name: str) -> Any:
    """``method`` for a shell that has a sampler of ours, and PyG's own for any other."""

    @wraps(original(cls, name))
    def either(self: Any, *args: Any, **kwargs: Any) -> Any:
        return (original(cls, name) if part_of(self) is None else method)(self, *args, **kwargs)

    return ours(either)


def _is_left_to_pyg(data: Any) -> bool:
    """PyG's distributed sampler runs pyg-lib on these arrays, and an ``adj`` needs torch-sparse."""
    if isinstance(data, Data | HeteroData):
        return any("adj" in it and not {"edge_index", "adj_t"} & {*it} for it in data.edge_stores)
    graph = data[1] if isinstance(data, tuple | list) and len(data) == 2 else None
    is_local = any(it.__name__ == "LocalGraphStore" for it in type(graph).__mro__)
    return is_local and bool(typing.WITH_PYG_LIB)


@wraps(pyg.NeighborSampler.__init__)
def _construct(self: Any, data: Any, *args: Any, **kwargs: Any) -> None:
    vars(self).pop(PART, None)
    theirs = original(pyg.NeighborSampler, "__init__")
    arguments = inspect.signature(theirs).bind(self, data, *args, **kwargs).arguments
    if _is_left_to_pyg(data):
        theirs(self, data, *args, **kwargs)
    else:
        del arguments["self"]
        vars(self)[PART] = SortedSampler(**arguments)


def _copy(self: Any) -> Any:
    """Lightning copies a sampler to give it other settings for evaluation."""
    twin = object.__new__(type(self))
    vars(twin).update(vars(self))
    if (sampler := part_of(self)) is not None:
        vars(twin)[PART] = copy.copy(sampler)
    return twin


def _from_nodes(self: Any, inputs: Any) -> Any:
    seeds = part_of(self).node_seeds(inputs)
    return seeds.finish(self._sample(seeds.nodes, seeds.times))


def _from_edges(self: Any, inputs: Any, neg_sampling: Any = None) -> Any:
    seeds = part_of(self).edge_seeds(inputs, neg_sampling)
    return seeds.finish(self._sample(seeds.nodes, seeds.times))


def _sample(self: Any, seed: Any, seed_time: Any = None, **kwargs: Any) -> Any:
    return part_of(self)._sample(seed, seed_time)


def _construct_both_ways(self: Any, *args: Any, **kwargs: Any) -> None:
    """The two samplers' edges are merged by number, so they must number them alike."""
    original(pyg.BidirectionalNeighborSampler, "__init__")(self, *args, **kwargs)
    if part_of(self.forward_sampler) is not None:
        self.backward_sampler = copy.copy(self.forward_sampler)
        self.backward_sampler.sample_direction = "backward"
        part_of(self.backward_sampler).current_graph()


def construct_hgt(
    self: Any, data: Any, num_samples: Any, is_sorted: bool = False, share_memory: bool = False
) -> None:
    if not isinstance(data, HeteroData):
        raise NotImplementedError(f"HGTSampler needs a HeteroData, not a {type(data).__name__}")
    sampler = vars(self)[PART] = SortedSampler(data, [], is_sorted=is_sorted)
    if not isinstance(num_samples, dict):
        num_samples = dict.fromkeys(sampler.node_types, num_samples)
    self.num_samples = num_samples
    self.num_hops = max(map(len, num_samples.values()), default=0)
    _hgt_counts(self)


def _hgt_counts(self: Any) -> list[list[int]]:
    """For each hop, how many nodes of each type to draw. What is not given is 0."""
    given, types = self.num_samples, part_of(self).node_types
    if unknown := [key for key in given if key not in types]:
        raise ValueError(f"num_samples has the node types {unknown}, but the graph has {types}")
    lists = [as_num_neighbors(given.get(key, []), "num_samples").values for key in types]
    return [[it[hop] if hop < len(it) else 0 for it in lists] for hop in range(self.num_hops)]


def _hgt_from_nodes(self: Any, inputs: Any) -> Any:
    sampler = part_of(self)
    graph, node_type = sampler.current_graph(), sampler.node_type(inputs.input_type, "input_nodes")
    ids = node_ids(inputs.node, "input_nodes", graph.counts[node_type])
    seeds = [ids if key == node_type else None for key in graph.counts]
    key = current_caller().next_key()
    nodes, ends, edge_ids = ops._sample_by_budget(graph.native, seeds, _hgt_counts(self), key)
    row, col, edge = (
        {key: it.long() for key, it in zip(graph.edge_types, values, strict=False)}
        for values in ([it[0] for it in ends], [it[1] for it in ends], edge_ids)
    )
    node = {key: it.long() for key, it in zip(graph.counts, nodes, strict=True)}
    return pyg.HeteroSamplerOutput(node, row, col, edge, metadata=(inputs.input_id, inputs.time))


def _shell(cls: type, attributes: tuple[str, ...], methods: dict[str, Any]) -> dict[str, Any]:
    forwarded = {name: _Forwarded(cls, name) for name in attributes}
    served = {name: _if_served(cls, method, name) for name, method in methods.items()}
    return forwarded | served | {"__copy__": _copy}


_STEPS = {"sample_from_nodes": _from_nodes, "sample_from_edges": _from_edges, "_sample": _sample}
PATCHES: dict[Any, dict[str, Any]] = {
    pyg.NeighborSampler: _shell(pyg.NeighborSampler, _SETTINGS + _OF_GRAPH, _STEPS)
    | {"__init__": _construct},
    pyg.HGTSampler: _shell(pyg.HGTSampler, _OF_TYPED_GRAPH, {"sample_from_nodes": _hgt_from_nodes})
    | {"__init__": construct_hgt},
}
if hasattr(pyg, "BidirectionalNeighborSampler"):
    _wrapped = wraps(pyg.BidirectionalNeighborSampler.__init__)(_construct_both_ways)
    PATCHES[pyg.BidirectionalNeighborSampler] = {"__init__": _wrapped}
