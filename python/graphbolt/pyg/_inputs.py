"""Checks and converts seeds, their times and fanouts, under the names that PyG gives them."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch_geometric.sampler import NumNeighbors

from graphbolt._io.pyg_stores import plain
from graphbolt._native.arguments import as_ids, as_int, as_list, as_tensor


def flat(values: Any, name: str) -> Tensor:
    """A vector on the CPU, from that or from a column of shape ``(N, 1)``."""
    tensor = plain(as_tensor(values, name))
    if tensor.dim() == 2 and tensor.shape[1] == 1:
        tensor = tensor[:, 0]
    if tensor.dim() != 1:
        raise ValueError(f"{name} must have shape (N,) or (N, 1), not {tuple(tensor.shape)}")
    return tensor.detach().cpu()


def node_ids(values: Any, name: str, num_nodes: int | None = None) -> Tensor:
    """int64 ids, checked against ``num_nodes`` if given. PyG casts floats, so whole ones pass."""
    ids = flat(values, name)
    if ids.is_floating_point() and bool((ids.long() == ids).all()):
        ids = ids.long()
    ids = as_ids(ids, name).long()
    if num_nodes is not None and len(ids):
        for extreme in map(int, ids.aminmax()):
            if not 0 <= extreme < num_nodes:
                raise RuntimeError(f"{name} holds {extreme}, but there are {num_nodes} nodes")
    return ids


def link_ends(inputs: Any, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The sources and destinations of an ``EdgeSamplerInput``."""
    src = node_ids(inputs.row, "edge_label_index[0]", shape[0])
    return src, node_ids(inputs.col, "edge_label_index[1]", shape[1])


def seed_times(values: Any, name: str, count: int) -> Tensor | None:
    if values is None:
        return None
    times = flat(values, name)
    if len(times) != count:
        raise ValueError(
            f"{name} has {len(times)} values, but needs one for each of {count} inputs"
        )
    if times.is_floating_point() and bool(times.isnan().any()):
        raise ValueError(f"{name} holds NaN")
    return times


def as_num_neighbors(value: Any, name: str = "num_neighbors") -> Any:
    """A new ``NumNeighbors`` of lists. The user's may have cached the types of another graph."""
    values, default = (
        (value.values, value.default) if isinstance(value, NumNeighbors) else (value, None)
    )
    default = None if default is None else _fanouts(default, name)
    if isinstance(values, Mapping):
        return NumNeighbors({key: _fanouts(hops, name) for key, hops in values.items()}, default)
    return NumNeighbors(_fanouts(values, name), default)


def _fanouts(hops: Any, name: str) -> list[int]:
    listed = as_list(hops.tolist() if hasattr(hops, "tolist") else hops, name)
    counts = [as_int(count, f"each of {name}") for count in listed]
    if min(counts, default=0) < -1:
        raise RuntimeError(f"{name} holds {min(counts)}, but each must be -1 or more")
    return counts
