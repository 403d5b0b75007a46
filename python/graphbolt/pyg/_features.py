"""Puts features on a batch. PyG's loader still builds it, but from data with stand-ins.

A large tensor's stand-in has its rows and no columns, so PyG treats it as it would the tensor and
copies nothing. Our gather then fills it in. A ``torch.sparse`` ``adj_t``, which PyG's loader
cannot cut, has an ``edge_index`` for a stand-in.
"""

import copy
import dataclasses
from collections.abc import Callable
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


def build_batch(data: Any, out: Any, build: Callable[[Any, Any], Any]) -> Any:
    """The batch for the sample ``out``, where ``build(data, out)`` is PyG's way to make one."""
    if not isinstance(data, Data | HeteroData):
        return build(data, out)
    stores = _stores(data)
    sparse = [key for key, store in stores.items() if isinstance(store.get("adj_t"), Tensor)]
    for key in sparse:
        out = _in_matrix_order(out, key)
    # In a worker, PyG gathers straight into shared memory, which spares a copy.
    large = {} if get_worker_info() else _large_tensors(data, out)
    if not (sparse or large):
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
    for key, name in large:
        lean_stores[key][name] = torch.empty(len(stores[key][name]), 0)

    batch = build(lean, out)
    batch_stores = _stores(batch)
    for (key, name), ids in large.items():
        # The loader has replaced or removed those that share a name with a field of its own.
        if getattr(batch_stores[key].get(name), "shape", None) == (len(ids), 0):
            batch_stores[key][name] = ops.index_select(stores[key][name], ids)
    for key in sparse:
        store = batch_stores[key]
        store["adj_t"] = _cut(stores[key]["adj_t"], store["edge_index"], _of(out.edge, key), store)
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


def _large_tensors(data: Any, out: Any) -> dict[tuple[Any, str], Tensor]:
    """The rows to take, by store and name, of each tensor that our gather is quicker for."""
    large = {}
    for key, store in _stores(data).items():
        nodes, edges = _of(out.node, key), _of(out.edge, key)
        for name, value in row_tensors(data, store).items():
            is_plain = type(value) is Tensor and value.is_cpu and not value.requires_grad
            if not (is_plain and value.is_contiguous() and value.numel()):
                continue
            ids = nodes if store.is_node_attr(name) else edges if store.is_edge_attr(name) else None
            if ids is None or len(ids) * (value.nbytes // len(value)) < MIN_BYTES:
                continue
            # PyG cuts a tensor with "index" in its name along its last dimension.
            if data.__cat_dim__(name, value, store) == 0:
                large[key, name] = ids
    return large


def _in_matrix_order(out: Any, key: Any) -> Any:
    """The sample with one type's edges by destination and then source, as ``adj_t`` has them."""
    row, col = _of(out.row, key), _of(out.col, key)
    if row is None or not len(row):
        return out
    order = (col.long() * (int(row.max()) + 1) + row).argsort(stable=True)
    changes = {}
    for name in ("row", "col", "edge"):
        field = getattr(out, name)
        if (ids := _of(field, key)) is not None:
            changes[name] = ids[order] if key is None else field | {key: ids[order]}
    return dataclasses.replace(out, **changes)


def _cut(adj_t: Tensor, edge_index: Tensor, edge_ids: Tensor | None, store: Any) -> Tensor:
    """The batch's part of ``adj_t``, in its layout. Repeated edges add up."""
    values = values_of(adj_t)
    assert values is not None
    if edge_ids is None:
        values = values.new_ones(edge_index.shape[1], *values.shape[1:])
    else:
        values = values[edge_ids.to(values.device)]
    shape = (*store.size()[::-1], *values.shape[1:])
    positions = edge_index.flip(0).to(values.device, torch.long)
    matrix = torch.sparse_coo_tensor(positions, values, shape, check_invariants=False).coalesce()
    return matrix if adj_t.layout == torch.sparse_coo else matrix.to_sparse(layout=adj_t.layout)
