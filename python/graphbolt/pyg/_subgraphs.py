"""The subgraph types other than "directional", each made from a directional sample."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from graphbolt._batches import Neighbors
from graphbolt._native import ops


def induced(edges: Neighbors, sources: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """``(row, col, edge ids)`` of those in-edges that start at one of ``sources``.

    An edge from a repeated seed starts at its first occurrence.
    """
    width = edges.indices.dtype
    kept = ops.isin(edges.indices, sources).nonzero().view(-1)
    ascending, order = sources.sort(stable=True)
    row = order[torch.searchsorted(ascending, edges.indices[kept])]
    col = torch.searchsorted(edges.indptr.long(), kept, right=True) - 1
    return row.to(width), col.to(width), edges.edge_ids[kept]


def bidirectional(out: Any, width: torch.dtype) -> Any:
    """PyG's own conversion, in int64: it multiplies ids, which overflows int32 in a large batch."""
    return _with_width(_with_width(out, torch.int64).to_bidirectional(), width)


def _with_width(out: Any, width: torch.dtype) -> Any:
    def cast(ids: Any) -> Any:
        return {key: cast(it) for key, it in ids.items()} if type(ids) is dict else ids.to(width)

    return dataclasses.replace(out, row=cast(out.row), col=cast(out.col))
