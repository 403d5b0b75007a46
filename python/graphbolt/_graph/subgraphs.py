"""The methods of :class:`graphbolt.Graph` that choose nodes, or take the edges among some."""

from collections.abc import Mapping
from typing import Any, overload

from torch import Tensor

from graphbolt._graph.results import Subgraph, TypedSubgraph
from graphbolt._graph.sampling import named_subgraph
from graphbolt._graph.types import Types
from graphbolt._native import ops
from graphbolt._native.arguments import Ids, as_float, as_int, as_name


class Subgraphs:
    _native: Any
    _types: Types

    @overload
    def subgraph(self, nodes: Ids) -> Subgraph: ...
    @overload
    def subgraph(self, nodes: Mapping[str, Ids]) -> TypedSubgraph: ...
    def subgraph(self, nodes: Ids | Mapping[str, Ids]) -> Subgraph | TypedSubgraph:
        """``nodes`` as given, with every edge among them, by destination and then by id.

        ``nodes`` are ids or a bool mask; on a typed graph, a dict of them by node type.

        >>> sub = Graph.from_edges([0, 1, 2], [1, 2, 0]).subgraph([2, 1])
        >>> sub.edge_index.tolist(), sub.edge_ids
        ([[1], [0]], tensor([1]))
        """
        return named_subgraph(self._types, self._native.subgraph(self._types.seeds(nodes, "nodes")))

    @overload
    def personalized_pagerank(
        self,
        seeds: Ids,
        k: int,
        *,
        alpha: float = ...,
        epsilon: float = ...,
        weight: str | None = ...,
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def personalized_pagerank(
        self,
        seeds: Mapping[str, Ids],
        k: int,
        *,
        alpha: float = ...,
        epsilon: float = ...,
        weight: str | None = ...,
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]: ...
    def personalized_pagerank(
        self,
        seeds: Ids | Mapping[str, Ids],
        k: int,
        *,
        alpha: float = 0.15,
        epsilon: float = 1e-4,
        weight: str | None = None,
    ) -> tuple[Any, Any]:
        """``(nodes, scores)``: for each seed, the ``k`` nodes that a walk from it visits most.

        Each has a row for each seed, best first, padded with -1 and 0. On a typed graph the walk
        follows every edge type, and each is a dict with the ``k`` best of each node type.

        Args:
            alpha: The chance of going back to the seed at each step. At a dead end it is 1.
            epsilon: Work ends when what is left to pass on at each node is below this times its
                number of out-edges. A seed costs up to ``1 / (alpha * epsilon)`` edges.
            weight: The edge attribute to step in proportion to. In a type without it, each is 1.

        >>> Graph.from_edges([0, 1, 3], [1, 2, 0]).personalized_pagerank([0], 4)[0]
        tensor([[ 0,  1,  2, -1]])
        """
        types = self._types
        options = as_float(alpha, "alpha"), as_float(epsilon, "epsilon"), as_name(weight, "weight")
        nodes, scores = ops.personalized_pagerank(
            self._native.object, types.seeds(seeds), as_int(k, "k"), *options
        )
        return types.nodes_out(nodes), types.nodes_out(scores)
