"""Turns PyG's graphs and SciPy's matrices into ours. It imports neither library."""

import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphbolt._graph import Graph
from graphbolt._native import ops


def from_scipy(matrix: Any) -> Graph:
    """An edge from ``i`` to ``j`` for each stored entry ``(i, j)``, with its value as ``"weight"``.

    Edge ids are positions in ``matrix.tocoo()``, so stored zeros and repeats are edges too. A
    matrix that is not square is refused: its rows and columns are not the same nodes.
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
    # Counts are common, and only bool or floating values can weigh an edge.
    is_integer = np.issubdtype(entries.dtype, np.integer)
    return Graph.from_edges(
        entries.row,
        entries.col,
        num_nodes=matrix.shape[0],
        edge_attributes={"weight": entries.data.astype(np.float64) if is_integer else entries.data},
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


def node_counts(data: Any) -> dict[str, int]:
    """The size of each node type of a ``HeteroData``, from its attributes or else its edges."""
    stated = {key: store.num_nodes for key, store in data.node_items()}
    counts = {key: count or 0 for key, count in stated.items()}
    for (source, _, target), store in data.edge_items():
        for end, key in enumerate((source, target)):
            if stated.get(key) is not None:
                continue
            if "adj_t" in store:
                needed = store["adj_t"].size(1 - end)
            else:
                ids = edges_of(store)[end]
                needed = int(ids.max()) + 1 if len(ids) else 0
            counts[key] = max(counts.get(key, 0), needed)
    return counts


def plain(ids: Tensor) -> Tensor:
    """The tensor inside PyG's ``EdgeIndex`` or ``Index``."""
    return ids.as_tensor() if hasattr(ids, "as_tensor") else ids


def edges_of(store: Any) -> tuple[Tensor, Tensor]:
    """``(src, dst)`` of one of PyG's stores. As in PyG's samplers, ``adj_t`` goes first."""
    if "adj_t" in store:
        dst, src = _positions(store["adj_t"])
        return src, dst
    if "edge_index" in store:
        edge_index = store["edge_index"]
        if not isinstance(edge_index, Tensor):
            raise TypeError(f"edge_index must be a tensor, not a {type(edge_index).__name__}")
        if edge_index.dim() != 2 or len(edge_index) != 2:
            raise ValueError(f"edge_index must have shape (2, E), not {tuple(edge_index.shape)}")
        src, dst = plain(edge_index)
        return src, dst
    if "adj" in store:
        raise ValueError("edges given as adj are not supported: give edge_index or adj_t")
    return torch.empty(0, dtype=torch.long), torch.empty(0, dtype=torch.long)


def values_of(adj_t: Any) -> Tensor | None:
    """A sparse matrix's values, in the order that they are stored, which is that of edge ids."""
    if not isinstance(adj_t, Tensor):
        values: Tensor | None = adj_t.storage.value()
        return values
    is_raw = adj_t.layout == torch.sparse_coo and not adj_t.is_coalesced()
    return adj_t._values() if is_raw else adj_t.values()


def _positions(adj_t: Any) -> tuple[Tensor, Tensor]:
    """The row and column of each stored entry."""
    layout = getattr(adj_t, "layout", None)
    if layout is None and hasattr(adj_t, "coo"):  # torch-sparse's SparseTensor
        rows, columns, _ = adj_t.coo()
    elif layout == torch.sparse_coo:
        rows, columns = adj_t._indices()
    elif layout == torch.sparse_csr:
        columns = adj_t.col_indices()
        rows = ops.expand_indptr(adj_t.crow_indices(), columns.dtype, None, len(columns))
    elif layout == torch.sparse_csc:
        rows = adj_t.row_indices()
        columns = ops.expand_indptr(adj_t.ccol_indices(), rows.dtype, None, len(rows))
    else:
        raise TypeError(
            "adj_t must be a sparse tensor in COO, CSR or CSC layout, "
            f"not {layout or type(adj_t).__name__}"
        )
    return rows, columns


def row_tensors(data: Any, store: Any) -> dict[str, Tensor]:
    """The dense tensors of a store that PyG would cut along their first dimension."""
    return {
        name: value
        for name, value in store.items()
        if isinstance(value, Tensor)
        and name != "edge_index"
        and value.layout == torch.strided
        and value.dim() > 0
        and data.__cat_dim__(name, value, store) in (0, -value.dim())
    }


def _node_attributes(data: Any, store: Any) -> dict[str, Tensor]:
    tensors = row_tensors(data, store)
    return {name: plain(value) for name, value in tensors.items() if store.is_node_attr(name)}


def _edge_attributes(data: Any, store: Any) -> dict[str, Tensor]:
    tensors = row_tensors(data, store)
    attributes = {name: plain(value) for name, value in tensors.items() if store.is_edge_attr(name)}
    if "adj_t" in store and (values := values_of(store["adj_t"])) is not None:
        attributes.setdefault("weight", values)
    return attributes
