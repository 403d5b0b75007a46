"""The methods of :class:`graphbolt.Graph` that evaluation needs: degrees, edges and non-edges."""

import operator
from typing import Any

from torch import Tensor

from graphbolt._graph.options import Direction, as_direction
from graphbolt._graph.types import EdgeName, Types
from graphbolt._native import ops
from graphbolt._native.arguments import Ids, as_ids, as_int, as_name, as_seed, is_scalar


class Lookups:
    _native: Any
    _types: Types

    def degrees(self, direction: Direction = "in", edge_type: EdgeName | None = None) -> Tensor:
        """For each node, its number of in-edges, of out-edges or of both, with a self-loop once.

        Name the edge type if there are several. The nodes are then those at that end of it.

        >>> Graph.from_edges([1, 2, 0], [0, 0, 2]).degrees()
        tensor([2, 0, 1])
        """
        counts: Tensor = self._native.degrees(as_direction(direction), self._types.edge(edge_type))
        return counts

    def has_edges(
        self,
        src: Ids,
        dst: Ids,
        edge_type: EdgeName | None = None,
        relation: str | None = None,
        relations: Ids | int | None = None,
    ) -> Tensor:
        """For each pair, whether there is an edge from ``src[i]`` to ``dst[i]``.

        Args:
            edge_type: Name it if there are several.
            relation: On a plain graph, the integer edge attribute that holds the relations.
            relations: With that, the relation which each edge must have, or one for all.

        >>> Graph.from_edges([0], [1]).has_edges([0, 1], [1, 0])
        tensor([ True, False])
        """
        types = self._types
        sources, destinations = types.ids(src, "src"), types.ids(dst, "dst")
        edges = types.edge(edge_type), *_of_relations(relation, relations, sources)
        found: Tensor = ops.has_edges(self._native.object, sources, destinations, *edges)
        return found

    def sample_negatives(
        self,
        src: Ids,
        k: int,
        edge_type: EdgeName | None = None,
        relation: str | None = None,
        relations: Ids | int | None = None,
        avoid: Any = None,
        replace: bool = False,
        *,
        seed: int | None = None,
    ) -> Tensor:
        """For each source, a row of ``k`` uniform destinations that make no edge and no self-loop.

        A row is padded with -1 if there are too few. It depends only on the seed, its source, its
        relation and its position. The result can be the ``negatives`` of a :class:`LinkLoader`.

        Args:
            edge_type: As for :meth:`has_edges`, as are ``relation`` and ``relations``.
            avoid: More pairs that count as edges: ``(src, dst)``, or ``(src, dst, relations)``.
                Those that a split held out of this graph always do.
            replace: Whether a row can have a node twice.
            seed: Fixes the result. Otherwise ``torch.manual_seed`` does.

        >>> Graph.from_edges([0], [1], num_nodes=3).sample_negatives([0], 2)
        tensor([[ 2, -1]])
        """
        types = self._types
        at, sources, avoided = types.edge(edge_type), types.ids(src, "src"), None
        if isinstance(avoid, dict):
            avoid = types.edges_in(avoid, "avoid").get(at)
        if avoid is not None:
            if operator.length_hint(avoid) not in (2, 3):
                raise ValueError("avoid must be (src, dst) or (src, dst, relations)")
            avoided = (*(types.ids(it, "avoid") for it in avoid), None)[:3]
        edges = at, *_of_relations(relation, relations, sources)
        options = avoided, bool(replace), as_seed(seed)
        drawn: Tensor = ops.sample_negatives(
            self._native.object, sources, as_int(k, "k"), *edges, *options
        )
        return drawn


def _of_relations(name: Any, relations: Any, sources: Tensor) -> tuple[str | None, Tensor | None]:
    ids = None if relations is None else as_ids(relations, "relations")
    if ids is not None and is_scalar(relations):
        ids = ids.expand(sources.shape[:1])
    return as_name(name, "relation"), ids


def as_inverses(reverse_edge_types: Any) -> Tensor | None:
    """With ``relation``, that argument has each relation's inverse."""
    if reverse_edge_types is None:
        return None
    return as_ids(reverse_edge_types, "with relation, reverse_edge_types").to("cpu", copy=True)
