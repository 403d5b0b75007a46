"""Turns SciPy's matrices into arrays. It does not import SciPy."""

import sys
from typing import Any

import numpy as np

from graphbolt._io import Edges


def from_scipy(matrix: Any) -> Edges:
    """An edge from ``i`` to ``j`` for each stored entry ``(i, j)``, with its value as ``"weight"``.

    Edge ids follow ``matrix.tocoo()``. Stored zeros and repeats are edges too, except for the
    zeros that fill out BSR's blocks and DIA's diagonals. A matrix that is not square is refused:
    its rows and columns are not the same nodes.
    """
    sparse = sys.modules.get("scipy.sparse")
    if sparse is None or not sparse.issparse(matrix):
        raise TypeError(
            f"matrix must be a SciPy sparse matrix or array, not a {type(matrix).__name__}"
        )
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"matrix must be square, but has shape {matrix.shape}. If its rows and columns are "
            "two kinds of node, give the row and col of matrix.tocoo() to Graph.from_typed_edges."
        )
    entries = matrix.tocoo()
    src, dst, weights = entries.row, entries.col, entries.data
    if matrix.format in ("bsr", "dia"):
        kept = weights != 0
        src, dst, weights = src[kept], dst[kept], weights[kept]
    # Integer counts are common, but weights must be bool or floating.
    if np.issubdtype(weights.dtype, np.integer):
        weights = weights.astype(np.float64)
    return Edges(src, dst, num_nodes=matrix.shape[0], edge_attributes={"weight": weights})
