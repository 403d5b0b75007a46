"""Node and edge types: from the names that users give to the positions that Rust takes."""

import copy
import operator
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor

from graphbolt._io import EdgeType as EdgeType
from graphbolt._native.arguments import are_ids, as_ids, as_int, as_list, as_seeds, placed

# An edge type, or its middle name where no other has it.
EdgeName: TypeAlias = EdgeType | str
# One count for all edge types, or a dict of one for each.
Fanout: TypeAlias = int | Mapping[Any, int]
# A fanout for each hop, or a dict from each edge type to its counts for the hops.
Fanouts: TypeAlias = Sequence[Fanout] | Mapping[Any, Sequence[int]]

T = TypeVar("T")


class Checked(dict[str, Tensor]):
    """Ids by node type that the package has made itself, and so need no conversion."""


class Types:
    """The types of one native graph, and its device."""

    def __init__(self, native: Any) -> None:
        self._native = native
        self.typed: bool = native.is_typed()
        self.device = torch.device(native.device())
        self.nodes: list[str] = native.node_types()
        self.edges: list[EdgeType] = list(zip(*native.edge_types(), strict=True))
        self.node_counts: list[int] = native.node_counts()
        self.edge_counts: list[int] = native.edge_counts()
        self.origins: Sequence[int] = range(len(self.edges))
        """For each of ``edges``, the position of the graph's own type whose edges it has."""
        self._of_results: dict[str, Types] = {}
        self._node_positions = {name: at for at, name in enumerate(self.nodes)}
        self._edge_matches: dict[EdgeName | None, list[int]] = {}
        for at, key in enumerate(self.edges):
            for name in (None, key, key[1]):
                self._edge_matches.setdefault(name, []).append(at)

    def of_results(self, options: Mapping[str, Any] | None) -> "Types":
        """The types that name a result which was sampled with these parsed options."""
        direction = options.get("direction", "in") if options and self.typed else "in"
        if direction == "in":
            return self
        if direction not in self._of_results:
            types = copy.copy(self)
            *names, types.origins = self._native.sampled_edge_types(direction)
            types.edges, types._of_results = list(zip(*names, strict=True)), {}
            self._of_results[direction] = types
        return self._of_results[direction]

    def node(self, name: str) -> int:
        if not (isinstance(name, Hashable) and name in self._node_positions):
            raise ValueError(f"there is no node type {name!r}; the graph has {self.nodes}")
        return self._node_positions[name]

    def edge(self, name: EdgeName | None) -> int:
        """``None`` stands for the only edge type."""
        matches = self._edge_matches.get(name) if isinstance(name, Hashable) else None
        if not matches:
            raise ValueError(f"there is no edge type {name!r}; the graph has {self.edges}")
        if len(matches) == 1:
            return matches[0]
        raise ValueError(f"name one of the edge types {[self.edges[at] for at in matches]}")

    def reverses(self, names: Sequence[EdgeName] | None) -> list[int] | None:
        if names is None:
            return None
        # DGL takes a dict from each type to its reverse, and its keys alone would hide too little.
        listed = [*names, *names.values()] if isinstance(names, Mapping) else names
        return self.listed_edges(listed, "reverse_edge_types")

    def listed_edges(self, names: Sequence[EdgeName], name: str) -> list[int]:
        if isinstance(names, str) or names in self.edges:
            raise TypeError(f"{name} must be a list, such as [{names!r}]")
        return list(dict.fromkeys(map(self.edge, names)))

    def by_node(self, values: Iterable[T]) -> dict[str, T]:
        return dict(zip(self.nodes, values, strict=True))

    def by_edge(self, values: Iterable[T]) -> dict[EdgeType, T]:
        return dict(zip(self.edges, values, strict=True))

    def nodes_out(self, values: Sequence[T]) -> Any:
        """A value for each node type as users get it: bare, unless the graph is typed."""
        return self.by_node(values) if self.typed else values[0]

    def edges_out(self, values: Sequence[T]) -> Any:
        return self.by_edge(values) if self.typed else values[0]

    def nodes_in(self, values: Any, name: str) -> dict[int, Any]:
        """What a user gave for some node types, keyed by each type's position."""
        return {self.node(key): it for key, it in self._keyed(values, name, self.nodes).items()}

    def edges_in(self, values: Any, name: str) -> dict[int, Any]:
        return self._edge_positions(self._keyed(values, name, self.edges), name)

    def _edge_positions(self, keyed: Mapping[Any, T], name: str) -> dict[int, T]:
        listed = {self.edge(key): value for key, value in keyed.items()}
        if len(listed) < len(keyed):
            raise ValueError(f"{name} names an edge type twice: {list(keyed)}")
        return listed

    def _keyed(self, values: Any, name: str, keys: Sequence[Any]) -> Mapping[Any, Any]:
        if isinstance(values, Mapping) == self.typed:
            return values if self.typed else {keys[0]: values}
        if self.typed:
            raise TypeError(f"the graph is typed, so {name} must be a dict with keys in {keys}")
        raise TypeError(f"the graph has no types, so {name} must not be a dict")

    def holds_plain_numbers(self, time: str) -> bool:
        """Whether a time attribute is known to hold no dates."""
        if self._native.holds_dates(time):
            return False
        # A stream that has no events yet may still get dates.
        nodes = map(self._native.node_attribute_names, range(len(self.nodes)))
        return any(self.edge_counts) or any(time in names for names in nodes)

    def ids(self, ids: Any, name: str) -> Tensor:
        return placed(as_ids(ids, name), ids, self.device)

    def seeds_of(self, node_type: int, seeds: Any, name: str = "seeds") -> Tensor:
        count = self.node_counts[node_type]
        if are_ids(seeds, count):
            return seeds
        return placed(as_seeds(seeds, count, name), seeds, self.device)

    def pairs(self, edges: Any, name: str) -> dict[int, tuple[Tensor, Tensor]]:
        """``(src, dst)`` for some edge types."""
        listed = self.edges_in(edges, name)
        if not all(operator.length_hint(ends) == 2 for ends in listed.values()):
            raise ValueError(f"{name} must be (src, dst), or a tensor with those two rows")
        return {
            at: (self.ids(src, f"src of {name}"), self.ids(dst, f"dst of {name}"))
            for at, (src, dst) in listed.items()
        }

    def excluded(self, edges: Any) -> tuple[Any, ...]:
        """The native option ``exclude``: each edge type's position, sources and destinations."""
        return tuple((at, *ends) for at, ends in self.pairs(edges, "exclude").items())

    def seeds(self, seeds: Any, name: str = "seeds") -> list[Tensor | None]:
        if isinstance(seeds, Checked):
            return [seeds.get(key) for key in self.nodes]
        if not self.typed:
            return [self.seeds_of(0, seeds, name)]
        listed: list[Tensor | None] = [None] * len(self.nodes)
        for at, ids in self.nodes_in(seeds, name).items():
            listed[at] = self.seeds_of(at, ids, f"{name}[{self.nodes[at]!r}]")
        return listed

    def fanout(self, fanout: Fanout) -> list[int]:
        """One hop's count for each edge type."""
        if not isinstance(fanout, Mapping):
            return [as_int(fanout, "a fanout")] * len(self.edges)
        return [as_int(count, "a fanout") for count in self._each_edge(fanout)]

    def fanouts(self, fanouts: Fanouts) -> list[list[int]]:
        """For each hop, its count for each edge type."""
        if not self.typed:
            return [[as_int(count, "a fanout")] for count in as_list(fanouts, "fanouts")]
        if not isinstance(fanouts, Mapping):
            return [self.fanout(hop) for hop in as_list(fanouts, "fanouts")]
        lists = [as_list(hops, "each value of fanouts") for hops in self._each_edge(fanouts)]
        if len({len(hops) for hops in lists}) > 1:
            raise ValueError(f"each edge type needs the same number of fanouts: {dict(fanouts)}")
        return [[as_int(count, "a fanout") for count in hop] for hop in zip(*lists, strict=True)]

    def _each_edge(self, values: Mapping[Any, T]) -> list[T]:
        listed = self._edge_positions(values, "fanouts")
        if missing := [name for at, name in enumerate(self.edges) if at not in listed]:
            raise ValueError(f"no fanout is given for {missing}; 0 leaves an edge type out")
        return [listed[at] for at in range(len(self.edges))]


class Counted:
    """The sizes of a graph. Those of a partitioned one are the whole graph's."""

    _types: Types

    @property
    def num_nodes(self) -> int:
        """The number of nodes of all types."""
        return sum(self._types.node_counts)

    @property
    def num_edges(self) -> int:
        """The number of edges of all types."""
        return sum(self._types.edge_counts)

    @property
    def node_types(self) -> dict[str, int]:
        """Each node type with its number of nodes, in the order of the types' ids."""
        return self._types.by_node(self._types.node_counts)

    @property
    def edge_types(self) -> dict[EdgeType, int]:
        """Each edge type with its number of edges, in the order of the types' ids."""
        return self._types.by_edge(self._types.edge_counts)

    def metadata(self) -> tuple[list[str], list[EdgeType]]:
        """The node types and the edge types, as PyG's ``to_hetero`` takes them."""
        return list(self._types.nodes), list(self._types.edges)
