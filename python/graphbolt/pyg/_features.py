"""Puts features on a batch. PyG's loader still builds it, but from data with stand-ins.

A large tensor's stand-in has its rows and no columns, so PyG treats it as it would the tensor and
copies nothing. Our gather then fills it in. A ``torch.sparse`` ``adj_t``, which PyG's loader
cannot cut, has an ``edge_index`` for a stand-in.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import get_worker_info
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader.utils import index_select

from graphbolt._io.pyg_stores import node_counts, row_tensors, values_of
from graphbolt._native import ops

# Below this many bytes to gather, a stand-in costs more time than it saves.
MIN_BYTES = 1 << 18


# By store and name: a tensor of the data, and its rows for a sample.
Gathered = dict[tuple[Any, str], tuple[Any, Tensor]]

# The name under which a sampler's permutation is gathered. No attribute can have it.
OWN_IDS = ""


def by_store(field: Any) -> dict[Any, Tensor]:
    """The tensors in a field of a sample or of a sampler. A plain graph's has the key ``None``."""
    listed = field if isinstance(field, dict) else {None: field}
    return {key: it for key, it in listed.items() if it is not None}


def with_own_edge_ids(out: Any, permutation: Any, gathered: Gathered) -> Any:
    """The sample with its edges counted as in the data, and not as in the sampler."""
    for key, order in by_store(permutation).items():
        if (key, OWN_IDS) in gathered and gathered[key, OWN_IDS][0] is order:
            out = _with_fields(out, key, {"edge": gathered[key, OWN_IDS][1]})
        elif (ids := _of(out.edge, key)) is not None:
            out = _with_fields(out, key, {"edge": rows_of(order, ids)})
    return out


def rows_of(table: Tensor, ids: Tensor) -> Tensor:
    """``table[ids]``, by our gather if that can serve."""
    return ops.index_select(table, ids) if _is_plain(table) and ids.is_cpu else table[ids]


def _is_plain(table: Tensor) -> bool:
    is_plain = type(table) is Tensor and table.is_cpu and not table.requires_grad
    return (
        is_plain and table.layout == torch.strided and table.is_contiguous() and table.numel() > 0
    )


def build_batch(data: Any, out: Any, build: Callable[[Any, Any], Any], gathered: Gathered) -> Any:
    """The batch for the sample ``out``, where ``build(data, out)`` is PyG's way to make one."""
    if not isinstance(data, Data | HeteroData):
        return build(data, out)
    stores = _stores(data)
    sparse = [key for key, store in stores.items() if isinstance(store.get("adj_t"), Tensor)]
    for key in sparse:
        out = _in_matrix_order(out, key)
    # In a worker, PyG gathers straight into shared memory, which spares a copy.
    if get_worker_info():
        rows, edge_indices = {}, {}
    else:
        rows = _rows(data, out, {at: it for at, it in gathered.items() if at[0] not in sparse})
        edge_indices = _edge_indices(stores, out)
        out = _without_ends(out, edge_indices)
    if not (sparse or rows or edge_indices):
        return build(data, out)

    lean = copy.copy(data)
    lean_stores = _stores(lean)
    if sparse:
        counts = {None: data.num_nodes} if isinstance(data, Data) else node_counts(data)
        for key, count in counts.items():
            (lean if key is None else lean[key]).num_nodes = count
    for key in sparse:
        size = stores[key].num_edges
        del lean_stores[key]["adj_t"]
        lean_stores[key]["edge_index"] = torch.empty(2, 1, dtype=torch.long).expand(2, size)
    for key, name in rows:
        lean_stores[key][name] = torch.empty(len(stores[key][name]), 0)

    batch = build(lean, out)
    batch_stores = _stores(batch)
    for key, edge_index in edge_indices.items():
        batch_stores[key]["edge_index"] = edge_index
    for (key, name), taken in rows.items():
        # The loader has replaced or removed those that share a name with a field of its own.
        if getattr(batch_stores[key].get(name), "shape", None) == (len(taken), 0):
            batch_stores[key][name] = taken
    for key in sparse:
        store = batch_stores[key]
        edges = store["edge_index"], _of(out.edge, key)
        store["adj_t"] = cut_matrix(stores[key]["adj_t"], *edges, store.size())
        if "edge_index" not in stores[key]:
            del store["edge_index"]
    return batch


def gather_weights(data: Any, out: Any, batch: Any, name: str | None) -> None:
    """With as many edges as nodes, PyG can mistake the weights for an attribute of nodes."""
    if name is not None and isinstance(data, Data) and name in data and data.is_node_attr(name):
        batch[name] = None if out.edge is None else index_select(data[name], out.edge)


def _stores(data: Any) -> dict[Any, Any]:
    if isinstance(data, Data):
        return {None: data.stores[0]}
    return dict(data.node_items()) | dict(data.edge_items())


def _of(field: Any, key: Any) -> Any:
    """A store's part of a field of a sample."""
    return field.get(key) if isinstance(field, dict) else field


def plain_tables(data: Any) -> dict[tuple[Any, str], tuple[Tensor, bool]]:
    """By store and name, each tensor that our gather can serve, and whether it is of edges."""
    tables = {}
    for key, store in _stores(data).items() if isinstance(data, Data | HeteroData) else ():
        for name, value in row_tensors(data, store).items():
            if not _is_plain(value):
                continue
            # PyG cuts a tensor with "index" in its name along its last dimension.
            if data.__cat_dim__(name, value, store) == 0 and (
                (of_nodes := store.is_node_attr(name)) or store.is_edge_attr(name)
            ):
                tables[key, name] = value, not of_nodes
    return tables


def _rows(data: Any, out: Any, gathered: Gathered) -> dict[tuple[Any, str], Tensor]:
    """By store and name: the rows that were gathered ahead, and those that we gather quicker."""
    rows = {}
    for at, (table, of_edges) in plain_tables(data).items():
        ids = _of(out.edge if of_edges else out.node, at[0])
        if at in gathered and gathered[at][0] is table:
            rows[at] = gathered[at][1]
        elif ids is not None and len(ids) * (table.nbytes // len(table)) >= MIN_BYTES:
            rows[at] = ops.index_select(table, ids)
    return rows


def _edge_indices(stores: dict[Any, Any], out: Any) -> dict[Any, Tensor]:
    """By store, the tensor whose two rows are the sample's ends. PyG would stack them in a copy."""
    found = {}
    for key, store in stores.items():
        row, col, own = _of(out.row, key), _of(out.col, key), store.get("edge_index")
        if type(own) is not Tensor or not own.is_cpu or "adj_t" in store or row is None:
            continue
        both = row._base
        is_large = both is not None and both.shape == (2, len(row)) and row.nbytes >= MIN_BYTES
        if is_large and row.is_set_to(both[0]) and col.is_set_to(both[1]):
            found[key] = both
    return found


def _without_ends(out: Any, keys: Iterable[Any]) -> Any:
    for key in keys:
        ends = {name: _of(getattr(out, name), key)[:0] for name in ("row", "col")}
        out = _with_fields(out, key, ends)
    return out


def _with_fields(out: Any, key: Any, fields: dict[str, Tensor]) -> Any:
    """A copy of the sample, with other values for one store's part of some fields."""
    out = copy.copy(out)
    for name, value in fields.items():
        setattr(out, name, value if key is None else getattr(out, name) | {key: value})
    return out


def _in_matrix_order(out: Any, key: Any) -> Any:
    """The sample with one type's edges by destination and then source, as ``adj_t`` has them."""
    row, col = _of(out.row, key), _of(out.col, key)
    if row is None or not len(row):
        return out
    order = (col.long() * (int(row.max()) + 1) + row).argsort(stable=True)
    fields = {name: _of(getattr(out, name), key) for name in ("row", "col", "edge")}
    return _with_fields(
        out, key, {name: it[order] for name, it in fields.items() if it is not None}
    )


def cut_matrix(
    adj_t: Tensor, edge_index: Tensor, edge_ids: Tensor | None, size: tuple[int, int]
) -> Tensor:
    """The batch's part of ``adj_t``, in its layout. Repeated edges add up."""
    values = values_of(adj_t)
    assert values is not None
    if edge_ids is None:
        values = values.new_ones(edge_index.shape[1], *values.shape[1:])
    else:
        values = values[edge_ids.to(values.device)]
    shape = (*size[::-1], *values.shape[1:])
    positions = edge_index.flip(0).to(values.device, torch.long)
    matrix = torch.sparse_coo_tensor(positions, values, shape, check_invariants=False).coalesce()
    return matrix if adj_t.layout == torch.sparse_coo else matrix.to_sparse(layout=adj_t.layout)
