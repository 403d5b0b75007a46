"""The random-walk methods of :class:`graphbolt.Graph`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch import Tensor

from graphbolt._graph.options import WALK_OPTIONS, WalkOptions
from graphbolt._graph.types import EdgeName, Types
from graphbolt._native import direct, ops
from graphbolt._native.arguments import Ids, are_ids, as_float, as_int, as_list, as_seed

if TYPE_CHECKING:
    from typing_extensions import Unpack

_random_walk = direct(ops.random_walk_with)
_pinsage_neighbors = direct(ops.pinsage_neighbors)


@dataclass(eq=False, slots=True)
class Walks:
    """A walk for each start. One that ends early is padded with -1."""

    nodes: Tensor
    """A row for each walk: its start, then the node after each step."""
    edge_ids: Tensor
    """A row for each walk: the edge of each step."""
    node_types: Tensor
    """The type of each column of ``nodes``, as a position in the graph's ``node_types``."""

    def pack(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Without the padding: ``(nodes, their types, each walk's length, where each starts)``."""
        nodes, types, lengths, offsets = ops.pack_traces(self.nodes, self.node_types)
        return nodes, types, lengths, offsets


class Walking:
    _native: Any
    _types: Types

    def _metapath(self, metapath: Sequence[EdgeName]) -> list[int]:
        return [self._types.edge(name) for name in as_list(metapath, "metapath")]

    def _starts(
        self, starts: Ids | Mapping[str, Ids], metapath: list[int] | None, name: str
    ) -> Tensor:
        """Ids of the node type that the walks start from."""
        types = self._types
        if not types.typed and are_ids(starts, types.node_counts[0]):
            return starts
        if metapath is None and (len(types.nodes) > 1 or len(types.edges) > 1):
            raise ValueError(f"give a metapath: the graph has the edge types {types.edges}")
        node_type = types.node(types.edges[metapath[0] if metapath else 0][0]) if types.typed else 0
        if type(starts) is not Tensor and isinstance(starts, Mapping):
            key = types.nodes[node_type]
            if list(starts) != [key]:
                raise ValueError(f"{name} must be of node type {key!r}, not {list(starts)}")
            starts = starts[key]
        return types.seeds_of(node_type, starts, name)

    @WALK_OPTIONS.in_signature
    def random_walk(
        self,
        starts: Ids | Mapping[str, Ids],
        length: int | None = None,
        *,
        metapath: Sequence[EdgeName] | None = None,
        **options: "Unpack[WalkOptions]",
    ) -> Walks:
        """A walk along out-edges from each of ``starts``.

        Args:
            starts: Node ids or a bool mask, of the type that the metapath starts from.
            length: The number of steps. A metapath sets it, and then this is ignored.
            metapath: The edge type of each step. A typed graph needs one.
            weight: The edge attribute to step in proportion to. A type without it is uniform.
            p: node2vec's return parameter: a step back to the previous node weighs ``1 / p``.
            q: A step to a node with no edge to the previous node weighs ``1 / q``.
            termination_prob: The chance of ending before each step: one, or one for each step.
            restart_prob: The chance that a step goes to the start, with the edge id -1. Along a
                metapath, only a step that ends on the start's node type can.
            time: The attribute that holds the times. Times then strictly rise along a walk.
            times: What each walk's first edge must be later than, or one time for all. By default
                the starts' own attribute ``time``, if they have it.
            seed: Fixes the result. Otherwise ``torch.manual_seed`` does.

        >>> Graph.from_edges([0, 1], [1, 2]).random_walk([0], 3).nodes
        tensor([[ 0,  1,  2, -1]])
        """
        parsed = WALK_OPTIONS.parse("random_walk", self._types, options) if options else None
        steps = None if metapath is None else self._metapath(metapath)
        ids = self._starts(starts, steps, "starts")
        if steps is None and length is None:
            raise TypeError("give the walks' length, or a metapath")
        count = as_int(length, "length") if steps is None else None
        return Walks(*self._native_walk(ids, count, steps, parsed))

    def _native_walk(self, starts: Tensor, *rest: Any) -> Any:
        walk = _random_walk if type(starts) is Tensor else ops.random_walk_with
        return walk(self._native.object, starts, *rest)

    def pinsage_neighbors(
        self,
        seeds: Ids | Mapping[str, Ids],
        *,
        num_traversals: int,
        termination_prob: float,
        num_walks: int,
        k: int,
        metapath: Sequence[EdgeName] | None = None,
        via: str | None = None,
        seed: int | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """``(neighbours, seeds, visits)``: the ``k`` nodes that each seed's walks visit most.

        Args:
            num_traversals: How often a walk runs through the metapath, visiting a node each time.
            termination_prob: The chance that a walk ends between two traversals.
            num_walks: Walks from each seed.
            metapath: Ends on the node type that it starts from. A typed graph needs it or ``via``.
            via: Walks to this node type and back. ``seeds`` is then ``{node type: ids}``.

        >>> ring = Graph.from_edges([0, 1, 2], [1, 2, 0])
        >>> ring.pinsage_neighbors([0], num_traversals=2, termination_prob=0, num_walks=4, k=5)
        (tensor([2, 1]), tensor([0, 0]), tensor([4, 4]))
        """
        if via is not None and metapath is not None:
            raise ValueError("give metapath or via, not both")
        steps = None if metapath is None else self._metapath(metapath)
        if via is not None:
            steps = self._there_and_back(seeds, via)
        ids = self._starts(seeds, steps, "seeds")
        select = _pinsage_neighbors if type(ids) is Tensor else ops.pinsage_neighbors
        src, dst, counts = select(
            self._native.object,
            ids,
            [0] if steps is None else steps,
            as_int(num_traversals, "num_traversals"),
            as_float(termination_prob, "termination_prob"),
            as_int(num_walks, "num_walks"),
            as_int(k, "k"),
            as_seed(seed),
        )
        return src, dst, counts

    def _there_and_back(self, seeds: Ids | Mapping[str, Ids], via: str) -> list[int]:
        if not isinstance(seeds, Mapping) or len(seeds) != 1:
            raise ValueError("with via, seeds must be a dict from one node type to its ids")
        (home,) = seeds
        steps = []
        for ends in [(home, via), (via, home)]:
            found = [name for name in self._types.edges if name[::2] == ends]
            if len(found) != 1:
                raise ValueError(
                    f"via needs exactly one edge type from {ends[0]!r} to {ends[1]!r}, but the "
                    f"graph has {found}; give a metapath instead"
                )
            steps.append(self._types.edge(found[0]))
        return steps
