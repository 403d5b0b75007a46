"""Converts a loader's inputs to the few forms that PyG's own loaders read correctly."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from graphbolt._io.pyg_stores import edges_of, plain
from graphbolt._native.arguments import as_tensor
from graphbolt.pyg._inputs import flat, node_ids, seed_times
from graphbolt.pyg._sampler import NeighborSampler
from graphbolt.pyg._source import EDGE
from graphbolt.pyg._times import as_times


def time_argument(sampler: NeighborSampler, values: Any, name: str) -> tuple[Tensor | None, bool]:
    """``input_time`` or ``edge_label_time`` as numbers, and whether it held dates."""
    if values is None:
        return None, False
    times, are_dates = as_times(values, name)
    sampler.check_seed_times(times, are_dates, name)
    return times, are_dates


def node_arguments(
    sampler: NeighborSampler, nodes: Any, time: Tensor | None
) -> tuple[Any, Tensor | None]:
    """``input_nodes`` with ids or a bool mask, and ``input_time`` with a time for each of them."""
    name = None
    if isinstance(nodes, str):
        name, nodes = nodes, None
    elif isinstance(nodes, list | tuple) and len(nodes) == 2 and isinstance(nodes[0], str):
        name, nodes = nodes
    num_nodes = sampler.current_graph().counts[sampler.node_type(name, "input_nodes")]

    nodes = torch.arange(num_nodes) if nodes is None else flat(nodes, "input_nodes")
    has_a_time_each = time is not None and time.shape[:1] == nodes.shape
    if nodes.dtype == torch.bool:
        # PyG would pair the chosen nodes with the first times, which are those of other nodes.
        if time is not None and has_a_time_each:
            time = time[nodes.to(time.device)]
        seed_times(time, "input_time", int(nodes.sum()))
    else:
        nodes = node_ids(nodes, "input_nodes")
        could_be_mask = len(nodes) == num_nodes > 2 and nodes.min() >= 0 and nodes.max() <= 1
        # All zeros, each with a time, asks about node 0 at many times. That is not a mask.
        if could_be_mask and (nodes.any() or not has_a_time_each):
            raise ValueError(
                f"input_nodes has a 0 or a 1 for each of the {num_nodes} nodes, so it could be a "
                "mask or ids. Give a mask as bool. To repeat the nodes 0 and 1, give "
                "input_nodes=[0, 1] and these ids as `sampler=`."
            )
        seed_times(time, "input_time", len(nodes))
    return nodes if name is None else (name, nodes), time


def link_arguments(
    sampler: NeighborSampler, data: Any, links: Any, label: Any, time: Tensor | None
) -> tuple[Any, Tensor | None]:
    """``edge_label_index`` and ``edge_label``, with tensors in them."""
    name = None
    is_listed = isinstance(links, list | tuple) and len(links) in (2, 3)
    if sampler.is_hetero:
        if not is_listed or not isinstance(links[0], str | tuple | list):
            raise ValueError(
                "edge_label_index must be an edge type or (edge type, tensor), as data has types"
            )
        name, links = (links, None) if isinstance(links[0], str) else links
        name = data._to_canonical(*name) if isinstance(data, HeteroData) else tuple(name)
    elif is_listed and links[0] is None:
        links = links[1]

    index = _own_edges(sampler, data, name) if links is None else _as_two_rows(links)
    label = None if label is None else as_tensor(label, "edge_label")
    seed_times(time, "edge_label_time", index.shape[1])
    return index if isinstance(data, Data) else (name, index), label


def _own_edges(sampler: NeighborSampler, data: Any, name: Any) -> Tensor:
    graph = sampler.current_graph()
    known = data.edge_types if isinstance(data, HeteroData) else graph.edge_types
    if name is not None and name not in known:
        raise ValueError(f"edge_label_index has the edge type {name}, but the graph has {known}")
    if not isinstance(data, Data | HeteroData):
        return torch.stack(sampler.own_edges(name or EDGE))
    store = data if name is None else data[name]
    return plain(store["edge_index"]) if "edge_index" in store else torch.stack(edges_of(store))


def _as_two_rows(ends: Any) -> Tensor:
    if isinstance(ends, list | tuple) and len(ends) == 2:
        rows = [node_ids(row, "edge_label_index") for row in ends]
        if len(rows[0]) != len(rows[1]):
            raise ValueError(f"edge_label_index has rows of lengths {list(map(len, rows))}")
        return torch.stack(rows)
    index = plain(as_tensor(ends, "edge_label_index"))
    if index.dim() != 2 or len(index) != 2:
        raise ValueError(f"edge_label_index must have shape (2, E), not {tuple(index.shape)}")
    return index
