"""The times that seeds are asked at, and windows: numbers as they are, and dates as seconds."""

import numbers
from datetime import timedelta
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from graphbolt._graph.types import Types
from graphbolt._native.arguments import as_float, as_tensor, flattened, is_scalar, placed
from graphbolt._native.dates import as_dates, as_duration

Window: TypeAlias = float | timedelta | np.timedelta64

_UNSIGNED = (torch.uint16, torch.uint32)


def as_times(types: Types, time: str | None, times: Any, name: str) -> Tensor:
    """A vector, or a 0-D tensor for one value, to be compared with the attribute ``time``."""
    if isinstance(times, str):
        raise TypeError(f"{name} is text; give a number or a date, as numpy.datetime64({times!r})")
    if (seconds := as_dates(times, name)) is None:
        given = flattened(as_tensor(times, name))
        return given.long() if given.dtype in _UNSIGNED else given
    _ensure_dates(types, time, f"{name} is given as a date")
    return flattened(seconds)


def times_by_type(types: Types, times: Any, *, of_edges: bool = False) -> Any:
    """``times`` by the position of each node or edge type; or ``None`` for a cut-off for all."""
    if is_scalar(times) or isinstance(times, str) or not hasattr(times, "__len__"):
        return None
    return (types.edges_in if of_edges else types.nodes_in)(times, "times")


def seed_times(types: Types, time: str | None, times: Any) -> Any:
    """The native option ``times``: a cut-off, or an entry for each node type."""
    if (by_type := times_by_type(types, times)) is None:
        return as_times(types, time, times, "times")
    listed: list[Tensor | None] = [None] * len(types.nodes)
    for at, given in by_type.items():
        converted = as_times(types, time, given, "times")
        listed[at] = placed(converted, given, types.device) if converted.dim() else converted
    return by_node_type(listed)


def by_node_type(times: list[Tensor | None]) -> Tensor | tuple[Tensor | None, ...] | None:
    """One entry goes bare, since torch is slow to work out the type of a container in a dict."""
    return times[0] if len(times) == 1 else tuple(times)


def as_window(types: Types, time: str | None, window: Any) -> int | float:
    if (seconds := as_duration(window, "window")) is not None:
        _ensure_dates(types, time, "window is given as a duration")
        return seconds
    # An integer stays one, since a float would round years of nanoseconds.
    is_exact = isinstance(window, numbers.Integral) and abs(int(window)) < 2**63
    return int(window) if is_exact else as_float(window, "window")


def _ensure_dates(types: Types, time: str | None, cause: str) -> None:
    if time is not None and types.holds_plain_numbers(time):
        raise TypeError(
            f"{cause}, but attribute {time!r} holds plain numbers, whose unit the graph does not "
            "know. Give that attribute as dates when you build the graph, or ask with numbers in "
            "its own unit."
        )
