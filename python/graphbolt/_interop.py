"""Turns PyG's graphs and SciPy's matrices into ours. It imports neither library."""

import sys
from typing import Any

import numpy as np
from torch import Tensor

from graphbolt._graph import Graph
from graphbolt._pyg_stores import edges_of, node_counts, plain, row_tensors, values_of


def from_scipy(matrix: Any) -> Graph:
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
    # Counts are common, and only bool or floating values can weigh an edge.
    if np.issubdtype(weights.dtype, np.integer):
        weights = weights.astype(np.float64)
    return Graph.from_edges(
        src, dst, num_nodes=matrix.shape[0], edge_attributes={"weight": weights}
    )


def from_pyg(data: Any) -> Graph:
    """A ``Data`` or ``HeteroData``, with its edge ids and its dense node and edge tensors.

    Edges and their attributes are copied, and node attributes are shared.
    """
    pyg = sys.modules.get("torch_geometric.data")
    if pyg is None or not isinstance(data, pyg.Data | pyg.HeteroData):
        raise TypeError(f"data must be a Data or a HeteroData, not a {type(data).__name__}")
    if isinstance(data, pyg.Data):
        (store,) = data.stores
        return Graph.from_edges(
            *edges_of(store),
            num_nodes=data.num_nodes,
            edge_attributes=_edge_attributes(data, store),
            node_attributes=_node_attributes(data, store),
        )
    if not data.edge_types:
        raise ValueError("data has no edge types, and a graph needs one, even if it is empty")
    return Graph.from_typed_edges(
        {key: edges_of(store) for key, store in data.edge_items()},
        num_nodes=node_counts(data),
        edge_attributes={key: _edge_attributes(data, store) for key, store in data.edge_items()},
        node_attributes={key: _node_attributes(data, store) for key, store in data.node_items()},
    )


def _node_attributes(data: Any, store: Any) -> dict[str, Tensor]:
    tensors = row_tensors(data, store)
    return {name: plain(value) for name, value in tensors.items() if store.is_node_attr(name)}


def _edge_attributes(data: Any, store: Any) -> dict[str, Tensor]:
    tensors = row_tensors(data, store)
    attributes = {name: plain(value) for name, value in tensors.items() if store.is_edge_attr(name)}
    if "adj_t" in store and (values := values_of(store["adj_t"])) is not None:
        attributes.setdefault("weight", values)
    return attributes
