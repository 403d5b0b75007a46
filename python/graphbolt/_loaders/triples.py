"""The targets of a link loader on a knowledge graph, each of which has a relation."""

import operator
from typing import Any

import torch
from torch import Tensor

from graphbolt._graph.graph import Graph
from graphbolt._graph.lookups import as_inverses
from graphbolt._loaders.inputs import as_vector
from graphbolt._native.arguments import as_ids


class Triples:
    def __init__(self, graph: Graph, relation: str, edges: Any, avoid: Any, inverses: Any) -> None:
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
        count = 2**31 if self._inverses is None else len(self._inverses)
        if (bad := ids[(ids < 0) | (ids >= count)]).numel():
            limit = "2^31" if self._inverses is None else f"the {count} of reverse_edge_types"
            raise ValueError(f"{name} holds {int(bad[0])}, but they are from 0 to below {limit}")
        return (src, dst), ids

    def known(self, src: Tensor, dst: Tensor, times: dict[str, Tensor]) -> Graph:
        """The targets and then what to avoid, and their inverses, as a graph to look them up."""
        columns = {**times, self._attribute: torch.cat([self._relations, self._avoided])}
        if self._inverses is not None:
            turned = columns | {self._attribute: self._inverses[columns[self._attribute]].long()}
            rows = turned[self._attribute] >= 0
            src, dst = torch.cat([src, dst[rows]]), torch.cat([dst, src[rows]])
            columns = {name: torch.cat([it, turned[name][rows]]) for name, it in columns.items()}
        return Graph.from_edges(src, dst, edge_attributes=columns)

    def options(self, limit: int | None) -> dict[str, Any]:
        """What the native library takes beside the negatives, for up to ``limit`` targets."""
        relations = self._relations[:limit]
        return {"relation": self._attribute, "relations": relations, "inverses": self._inverses}
