"""The targets of a link loader on a knowledge graph, each of which has a relation."""

import operator
from typing import Any

import torch
from torch import Tensor

from graphbolt._graph.graph import Graph
from graphbolt._graph.lookups import as_inverses
from graphbolt._loaders.inputs import as_vector
from graphbolt._loaders.source import Source
from graphbolt._native.arguments import as_ids


def refuse_triples(graph: Source, edges: Any, inverses: Any) -> None:
    """For a loader without ``relation``: an error if its arguments need that."""
    advice = "pass relation, the name of the edge attribute that holds the relations"
    if not graph._types.typed and isinstance(edges, tuple | list) and len(edges) == 3:
        raise ValueError(f"edges must be (src, dst); for (src, dst, relations), {advice}")
    if isinstance(inverses, Tensor):
        raise TypeError(f"reverse_edge_types must be a list of edge types; for inverses, {advice}")


class Triples:
    def __init__(self, graph: Source, relation: str, edges: Any, avoid: Any, inverses: Any) -> None:
        if graph._types.typed:
            raise ValueError("a typed graph's edge types are its relations, so leave out relation")
        self._attribute, self._inverses = relation, as_inverses(inverses)
        self.edges, self._relations = self._parted(edges, "edges")
        self.avoid, self._avoided = None, self._relations[:0]
        if avoid is not None:
            self.avoid, self._avoided = self._parted(avoid, "avoid")

    def _parted(self, triples: Any, name: str) -> tuple[Any, Tensor]:
        """The pairs, and a checked copy of the relations."""
        if operator.length_hint(triples) != 3:
            raise ValueError(f"with relation, {name} must be (src, dst, relations)")
        src, dst, relations = triples
        name = f"{name}: relations"
        ids = as_vector(as_ids(relations, name), name, len(src)).long()
        listed = operator.length_hint(self._inverses)
        if (bad := ids[(ids < 0) | (ids >= (listed or 2**31))]).numel():
            limit = f"the {listed} of reverse_edge_types" if listed else "2^31"
            raise ValueError(f"{name} holds {int(bad[0])}, but they are from 0 to below {limit}")
        return (src, dst), ids

    def known(self, src: Tensor, dst: Tensor, times: dict[str, Tensor]) -> Graph:
        """The targets and then what to avoid, and their inverses, as a graph to look them up."""
        columns = {**times, self._attribute: torch.cat([self._relations, self._avoided])}
        if self._inverses is not None and len(self._inverses):
            turned = columns | {self._attribute: self._inverses[columns[self._attribute]].long()}
            rows = turned[self._attribute] >= 0
            src, dst = torch.cat([src, dst[rows]]), torch.cat([dst, src[rows]])
            columns = {name: torch.cat([it, turned[name][rows]]) for name, it in columns.items()}
        return Graph.from_edges(src, dst, edge_attributes=columns)

    def terms(self) -> dict[str, Any]:
        """What the ranks of a partitioned graph compare."""
        inverses = None if self._inverses is None else self._inverses.tolist()
        return {"relation": self._attribute, "reverse_edge_types": inverses}

    def options(self, limit: int | None) -> dict[str, Any]:
        """What the native library takes beside the negatives, for up to ``limit`` targets."""
        relations = self._relations[:limit]
        return {"relation": self._attribute, "relations": relations, "inverses": self._inverses}
