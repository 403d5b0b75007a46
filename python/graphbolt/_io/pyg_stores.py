"""Reads the edges, sizes and tensors of PyG's stores. It does not import PyG."""

from typing import Any

import torch
from torch import Tensor

from graphbolt._native import ops

# The names that PyG's classes and data sets give to attributes of nodes.
_NODE_NAMES = {"x", "y", "z", "pos", "normal", "feat", "tf", "batch", "n_id"}
_NODE_NAMES |= {"train_mask", "val_mask", "test_mask"}


def level_of(name: str, rows: int, num_nodes: int, num_edges: int) -> str | None:
    """What an attribute belongs to: "node", "edge", "either", or ``None`` for neither."""
    if rows != num_nodes or rows != num_edges:
        return "node" if rows == num_nodes else "edge" if rows == num_edges else None
    if "edge" in name or name == "e_id":
        return "edge"
    return "node" if "node" in name or name in _NODE_NAMES or rows == 0 else "either"


def ambiguity(names: list[str], count: int) -> ValueError:
    """The error for attributes whose level is "either"."""
    return ValueError(
        f"data has as many edges as nodes ({count}), so it is ambiguous which of them "
        f"{', '.join(map(repr, names))} belongs to. Say so in the name, as in "
        f"{'node_' + names[0]!r} or {'edge_' + names[0]!r}."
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
    """``(src, dst)`` of one of PyG's stores. As in PyG's samplers, ``adj_t`` takes precedence."""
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
