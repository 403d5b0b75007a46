"""Turns PyG's graphs into arrays. It does not import PyG."""

import sys
from typing import Any

import numpy as np
from torch import Tensor

from graphbolt._io import Edges, TypedEdges
from graphbolt._io.pyg_stores import (
    ambiguity,
    edges_of,
    level_of,
    node_counts,
    plain,
    row_tensors,
    values_of,
)
from graphbolt._native.dates import as_dates


def from_pyg(data: Any) -> Edges | TypedEdges:
    """A ``Data`` or ``HeteroData``, with its edge ids and its dense node and edge tensors.

    Edges and their attributes are copied, and node attributes are shared. If a ``Data`` has as many
    edges as nodes, each attribute's name must show which of the two it belongs to.
    """
    pyg = sys.modules.get("torch_geometric.data")
    if pyg is None or not isinstance(data, pyg.Data | pyg.HeteroData):
        raise TypeError(f"data must be a Data or a HeteroData, not a {type(data).__name__}")
    if isinstance(data, pyg.Data):
        return _from_data(data)
    if not data.edge_types:
        raise ValueError("data has no edge types, and a graph needs one, even if it is empty")
    edges, counts = {key: edges_of(store) for key, store in data.edge_items()}, node_counts(data)
    return TypedEdges(
        edges,
        num_nodes=counts,
        edge_attributes={
            key: _matrix_values(store) | _columns(data, store, len(edges[key][0]))
            for key, store in data.edge_items()
        },
        node_attributes={
            key: _columns(data, store, counts[key]) for key, store in data.node_items()
        },
    )


def _from_data(data: Any) -> Edges | TypedEdges:
    (store,) = data.stores
    (src, dst), count = edges_of(store), data.num_nodes or 0
    levels: dict[str | None, dict[str, Any]] = {"node": {}, "edge": {}, "either": {}}
    for name, values in _columns(data, store, count, len(src)).items():
        levels[level_of(name, len(values), count, len(src))][name] = values
    if levels["either"]:
        raise ambiguity(list(levels["either"]), count)
    return Edges(
        src,
        dst,
        num_nodes=count,
        edge_attributes=_matrix_values(store) | levels["edge"],
        node_attributes=levels["node"],
    )


def _columns(data: Any, store: Any, *sizes: int) -> dict[str, Any]:
    """The tensors, numeric arrays and dates whose number of rows is one of ``sizes``."""
    tensors = row_tensors(data, store)
    columns: dict[str, Any] = {}
    for name, values in store.items():
        has_rows = getattr(values, "ndim", 1) > 0 and hasattr(values, "__len__")
        if name in tensors:
            if len(values) in sizes:
                columns[name] = plain(values)
        elif isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
            by_row = data.__cat_dim__(name, values, store) in (0, -values.ndim)
            if has_rows and by_row and len(values) in sizes:
                columns[name] = values
        elif has_rows and _are_dates(values, name, sizes):
            columns[name] = values  # As they are, so that the graph knows them for dates.
    return columns


def _are_dates(values: Any, name: str, sizes: tuple[int, ...]) -> bool:
    is_array = isinstance(values, list | tuple) or hasattr(values, "__array__")
    if isinstance(values, Tensor) or not is_array or len(values) not in sizes:
        return False
    return as_dates(values, f"data's {name!r}") is not None


def _matrix_values(store: Any) -> dict[str, Any]:
    values = values_of(store["adj_t"]) if "adj_t" in store else None
    return {} if values is None else {"weight": values}
