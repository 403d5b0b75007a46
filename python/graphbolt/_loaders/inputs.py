"""Checks of a loader's seeds, targets, times and options."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from graphbolt._graph.options import LOADER_OPTIONS
from graphbolt._graph.times import as_times
from graphbolt._graph.types import Types
from graphbolt._loaders.source import Source
from graphbolt._native.arguments import as_tensor, flattened


def sampling_options(loader: str, graph: Source, options: Mapping[str, Any]) -> dict[str, Any]:
    """The converted options that all batches share. Each batch gets its own part of ``times``."""
    return LOADER_OPTIONS.parse(loader, graph._types, {**options, "times": None})


def checked_times(graph: Source, time: str | None, times: Any, name: str, length: int) -> Tensor:
    """A time for each input, or a 0-D one for all."""
    given = as_times(graph._types, time, times, name)
    checked = as_vector(given, name, length) if given.dim() else as_vector(given[None], name)
    if checked.dtype == torch.bool or checked.is_complex():
        raise TypeError(f"{name} must hold integers or floats, not {checked.dtype}")
    if (unknown := checked.isnan().nonzero()).numel():
        raise ValueError(f"{name}[{int(unknown[0])}] is NaN" if given.dim() else f"{name} is NaN")
    if time is not None:
        graph._native.check_times(time, checked)
    return checked if given.dim() else checked[0]


def checked_weights(
    types: Types, weights: Any, counts: Mapping[int, int], *, of_edges: bool = False
) -> Tensor | None:
    """``seed_weight`` as one vector. ``counts`` has the number of inputs of each type."""
    if weights is None:
        return None
    given = (types.edges_in if of_edges else types.nodes_in)(weights, "seed_weight")
    if given.keys() != counts.keys():
        names = types.edges if of_edges else types.nodes
        raise ValueError(f"seed_weight needs just the types {[names[at] for at in counts]}")
    each = [
        as_vector(flattened(as_tensor(given[at], "seed_weight")), "seed_weight", count)
        for at, count in counts.items()
    ]
    if any(it.is_complex() for it in each):
        raise TypeError("seed_weight must hold real numbers")
    joined = torch.cat(
        [torch.empty(0, dtype=torch.double, device="cpu"), *(it.double() for it in each)]
    )
    if (bad := joined[~(joined.isfinite() & (joined >= 0))]).numel():
        raise ValueError(f"seed_weight holds {float(bad[0])}, but must be finite and not negative")
    if len(joined) and not joined.any():
        raise ValueError("seed_weight is 0 for all, so there is nothing to draw")
    return joined


def as_vector(values: Tensor, name: str, length: int | None = None) -> Tensor:
    """A copy, so that a later write to the user's tensor changes no epoch."""
    if values.dim() != 1:
        raise ValueError(f"{name} must be 1-D, but has shape {tuple(values.shape)}")
    if length is not None and len(values) != length:
        raise ValueError(f"{name} has {len(values)} elements, but needs {length}")
    return values.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


def as_nodes(ids: Tensor, name: str, count: int, length: int | None = None) -> Tensor:
    """Checked at once, so that a bad id does not wait for the batch that holds it."""
    ids = as_vector(ids, name, length)
    if len(ids) and not (0 <= int(ids.min()) <= int(ids.max()) < count):
        at = int(((ids < 0) | (ids.long() >= count)).nonzero()[0])
        raise IndexError(f"{name}[{at}] = {int(ids[at])} is out of range: there are {count} nodes")
    return ids


def first_of(values: Tensor, limit: int | None) -> Tensor:
    """Up to ``limit`` of a loader's inputs or of their times. A 0-D time stands for them all."""
    return values[:limit] if values.dim() else values
