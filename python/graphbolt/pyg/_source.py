"""Reads what sampling needs from any of PyG's inputs: the edges, their weights and their times."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, FeatureStore, GraphStore, HeteroData

from graphbolt._convert import as_tensor
from graphbolt._pyg_stores import edges_of, node_counts, plain
from graphbolt._types import EdgeType

# The types that a homogeneous graph goes by, so that one code path serves both kinds.
NODE = "node"
EDGE = (NODE, "to", NODE)


@dataclass
class Source:
    """A graph's parts by type, on the CPU."""

    typed: bool
    counts: dict[str, int]
    edges: dict[EdgeType, tuple[Tensor, Tensor]]
    weights: dict[EdgeType, Tensor]
    node_times: dict[str, Tensor]
    edge_times: dict[EdgeType, Tensor]


def read(data: Any, time_attr: str | None, weight_attr: str | None) -> Source:
    if not isinstance(data, Data | HeteroData):
        data = _from_stores(data, (time_attr, weight_attr))
    if typed := isinstance(data, HeteroData):
        nodes, edges, counts = dict(data.node_items()), dict(data.edge_items()), node_counts(data)
    else:
        (store,) = data.stores
        nodes, edges, counts = {NODE: store}, {EDGE: store}, {NODE: data.num_nodes or 0}

    ends = {}
    for key, store in edges.items():
        src, dst = edges_of(store)
        ends[key] = src.cpu(), dst.cpu()
    sizes = {key: len(src) for key, (src, _) in ends.items()}

    weights = _columns(edges, sizes, "weight_attr", weight_attr)
    if weight_attr is not None and not weights:
        raise ValueError(f"weight_attr = {weight_attr!r} is not an edge attribute of data")
    weights = {key: it if it.is_floating_point() else it.double() for key, it in weights.items()}

    if not typed and time_attr is not None and time_attr in data:
        nodes, edges = (nodes, {}) if data.is_node_attr(time_attr) else ({}, edges)
    node_times = _columns(nodes, counts, "time_attr", time_attr)
    edge_times = _columns(edges, sizes, "time_attr", time_attr)
    if time_attr is not None and bool(node_times) == bool(edge_times):
        raise ValueError(
            f"time_attr = {time_attr!r} must be an attribute either of nodes or of edges, "
            f"but {'both have' if node_times else 'neither has'} it"
        )
    return Source(typed, counts, ends, weights, node_times, edge_times)


def _columns(
    stores: dict[Any, Any], sizes: dict[Any, int], argument: str, name: str | None
) -> dict[Any, Tensor]:
    """The attribute ``name`` of each store that has it, as one number for each node or edge."""
    if name is None:
        return {}
    if not isinstance(name, str):
        raise TypeError(f"{argument} must be an attribute's name, not a {type(name).__name__}")
    columns = {}
    for key, store in stores.items():
        if name not in store:
            continue
        values = plain(as_tensor(store[name], f"{argument} = {name!r}")).detach().cpu()
        if values.shape not in ((sizes[key],), (sizes[key], 1)):
            where = "" if key in (NODE, EDGE) else f" of {key!r}"
            raise ValueError(
                f"{argument} = {name!r}{where} has shape {tuple(values.shape)}, not one number "
                f"for each of the {sizes[key]} {'nodes' if isinstance(key, str) else 'edges'}"
            )
        if values.is_floating_point() and bool(values.isnan().any()):
            raise ValueError(f"{argument} = {name!r} holds NaN")
        columns[key] = values.reshape(-1)
    return columns


def _from_stores(pair: Any, names: tuple[str | None, ...]) -> Any:
    """A ``Data`` or ``HeteroData`` with the stores' edges, and only the attributes in ``names``."""
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    if not (is_pair and isinstance(pair[0], FeatureStore) and isinstance(pair[1], GraphStore)):
        raise TypeError(
            "data must be a Data, a HeteroData or a (FeatureStore, GraphStore) pair, "
            f"not a {type(pair).__name__}"
        )
    features, graph = pair
    rows, columns, _ = graph.coo()
    typed = isinstance(rows, dict)
    data = HeteroData() if typed else Data()

    def store(key: Any) -> Any:
        return data[key] if typed else data

    for key in rows if typed else [None]:
        ends = (rows[key], columns[key]) if typed else (rows, columns)
        store(key).edge_index = torch.stack([plain(ids) for ids in ends])

    counts: dict[str | None, int] = {}
    for edges in graph.get_all_edge_attrs():
        for key, size in zip(edges.edge_type[::2] if typed else [None] * 2, edges.size or ()):  # noqa: B905
            counts[key] = max(counts.get(key, 0), size or 0)
    for attribute in map(copy.copy, features.get_all_tensor_attrs()):
        attribute.index = None
        key = attribute.group_name if typed else None
        if attribute.attr_name in names:
            store(key)[attribute.attr_name] = features.get_tensor(attribute)
        is_uncounted = not isinstance(key, tuple) and not counts.get(key)
        if is_uncounted and (shape := features.get_tensor_size(attribute)):
            counts[key] = shape[0]
    for key, count in counts.items():
        store(key).num_nodes = count
    return data
