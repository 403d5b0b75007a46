"""Dates and durations as seconds. A date counts from 1970, and one with no zone is in UTC."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

# A longer duration, such as timedelta.max, sets no limit.
_MOST_DAYS = 8000 * 365
_TICKS_PER_SECOND = {
    unit: 1000**power for power, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))
}


@dataclass(frozen=True)
class Seconds:
    """Dates that have been converted already."""

    values: Tensor


def seconds(values: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """A ``datetime64`` or ``timedelta64`` array as int64, or as float64 if any has a fraction.

    One instant gives the same number in every unit, so no event can seem earlier than itself.
    """
    unit, _ = np.datetime_data(values.dtype)
    unit = unit if unit in _TICKS_PER_SECOND else "s"
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    whole, part = np.divmod(ticks, _TICKS_PER_SECOND[unit])
    return np.asarray(whole + part / _TICKS_PER_SECOND[unit] if part.any() else whole)


def as_array(values: Any) -> npt.NDArray[Any]:
    """As ``np.asarray``, which would make an object of each of pandas' dates that has a zone."""
    is_zoned = getattr(getattr(values, "dtype", None), "tz", None) is not None
    return np.asarray(values, f"M8[{values.dtype.unit}]" if is_zoned else None)


def as_dates(values: Any, name: str) -> Tensor | None:
    """The Unix seconds of one date or of an array of them, or ``None`` if they are no dates."""
    if isinstance(values, Seconds):
        return values.values
    if isinstance(values, Tensor) or not (hasattr(values, "__array__") or starts_as_date(values)):
        return None
    array = as_array(values)
    if array.dtype == object and starts_as_date(array):
        array = as_instants(array.flat, name).reshape(array.shape)
    if array.dtype.kind != "M":
        return None
    if (unknown := np.flatnonzero(np.isnat(array))).size:
        where = f"{name}[{unknown[0]}]" if array.ndim else name
        raise ValueError(
            f"{where} is NaT, which is neither before nor after any time; fill it in, or leave "
            "that row out"
        )
    return torch.tensor(seconds(array), device="cpu")


def as_instants(dates: Iterable[Any], name: str) -> npt.NDArray[Any]:
    """Date objects of any kinds as ``datetime64``, in the finest unit that one of them has."""
    return np.array([_instant(it, name) for it in dates])


def as_duration(value: Any, name: str) -> int | float | None:
    """The seconds in a duration, or ``None`` if it is not one."""
    value = _unwrapped(value)
    if not isinstance(value, timedelta | np.timedelta64):
        return None
    if isinstance(value, timedelta) and value.days > _MOST_DAYS:
        return math.inf
    # pandas' own conversion keeps the nanoseconds.
    length = np.timedelta64(value.to_timedelta64() if hasattr(value, "to_timedelta64") else value)
    if np.isnat(length) or np.datetime_data(length.dtype)[0] in ("Y", "M", "generic"):
        raise ValueError(f"{name} is {length!r}, which has no fixed length; give it in days")
    number: int | float = seconds(np.asarray(length)).item()
    return number


def _unwrapped(value: Any) -> Any:
    """The Python value of one of Arrow's scalars."""
    return value.as_py() if hasattr(value, "as_py") else value


def starts_as_date(values: Any) -> bool:
    """Whether the first value that is not missing is a date."""
    if isinstance(values, np.ndarray | list | tuple):
        listed = values.flat if isinstance(values, np.ndarray) else values
        return starts_as_date(next((it for it in listed if not _is_missing(it)), None))
    return isinstance(_unwrapped(values), date | np.datetime64)


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float) and value != value
    return value is None or is_nan or type(value).__name__ == "NAType"


def _instant(value: Any, name: str) -> np.datetime64:
    value = _unwrapped(value)
    if _is_missing(value):
        return np.datetime64("NaT", "s")
    if hasattr(value, "to_datetime64"):  # pandas' Timestamp and NaT
        value = value.to_datetime64()
    elif isinstance(value, datetime) and value.utcoffset() is not None:
        value = value.astimezone(timezone.utc).replace(tzinfo=None)
    if not isinstance(value, date | np.datetime64):
        raise TypeError(f"{name} holds both dates and {value!r}; give every time as a date")
    return np.datetime64(value)
