"""Makes an induced subgraph from the in-edges of a sample's nodes."""

import torch
from torch import Tensor

from graphbolt._graph.results import Neighbors
from graphbolt._native import ops


def induced(edges: Neighbors, sources: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """``(row, col, edge ids)`` of those in-edges that start at one of ``sources``.

    An edge from a repeated seed starts at its first occurrence.
    """
    kept = ops.isin(edges.indices, sources).nonzero().view(-1)
    ascending, order = sources.sort(stable=True)
    row = order[torch.searchsorted(ascending, edges.indices[kept])]
    col = torch.searchsorted(edges.indptr.long(), kept, right=True) - 1
    return row, col, edges.edge_ids[kept]
