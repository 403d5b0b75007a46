"""PyG's times in our terms: dates as seconds, and a bound with equality as a strict one."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from graphbolt._native.arguments import as_tensor
from graphbolt._native.dates import as_dates

_GREATEST = torch.iinfo(torch.int64).max
# The start of the year 10000, which is also the native graph's limit.
_TOO_LATE_FOR_SECONDS = 253_402_300_800


def as_times(values: Any, name: str) -> tuple[Tensor, bool]:
    """Numbers, or dates as Unix seconds; and whether they were dates."""
    dates = as_dates(values, name)
    return (as_tensor(values, name), False) if dates is None else (dates, True)


def check_units(times: Tensor, are_dates: bool, name: str, subject: str, has_dates: bool) -> None:
    """Refuses seeds' times that do not count in the unit of the attribute ``subject``."""
    if are_dates and not has_dates:
        raise ValueError(
            f"{name} holds dates, but {subject} holds plain numbers, whose unit is unknown. Give "
            f"{name} as numbers in that unit, or make the attribute dates, as "
            '`values.numpy().astype("datetime64[s]")` does for Unix seconds.'
        )
    if has_dates and not are_dates:
        sizes = times.double().abs()
        # The greatest integer and infinity stand for no limit, in any unit.
        if (finer := times[(sizes >= _TOO_LATE_FOR_SECONDS) & (sizes < _GREATEST)]).numel():
            raise ValueError(
                f"{subject} holds dates, so a number in {name} is Unix seconds, but "
                f"{finer[0].item()} must be in a finer unit. Give the dates themselves."
            )


class Clock:
    """Recodes times so that ``code(t) < bound(seed_time)`` exactly when ``t <= seed_time``."""

    def __init__(self, times: Mapping[Any, Tensor]) -> None:
        self.floating = any(values.is_floating_point() for values in times.values())
        self.dtype = torch.float64 if self.floating else torch.int64
        # No bound lies above the greatest value of a dtype. Where it occurs, ranks stand for times.
        self.distinct: Tensor | None = None
        top = torch.inf if self.floating else _GREATEST
        if any(bool((values.to(self.dtype) == top).any()) for values in times.values()):
            self.distinct = torch.unique(torch.cat([it.to(self.dtype) for it in times.values()]))

    def code(self, times: Tensor) -> Tensor:
        times = times.to(self.dtype).contiguous()
        return times if self.distinct is None else torch.searchsorted(self.distinct, times)

    def bound(self, seed_times: Tensor) -> Tensor:
        if seed_times.is_floating_point() and bool(seed_times.isnan().any()):
            raise ValueError("the time of a seed is NaN")
        if seed_times.is_floating_point() and not self.floating:
            whole = seed_times.double().floor()
            seed_times = whole.clamp(-(2.0**63), 2.0**63 - 1024).long()
            seed_times[whole >= 2.0**63] = _GREATEST
        seed_times = seed_times.to(self.dtype).contiguous()
        if self.distinct is not None:
            return torch.searchsorted(self.distinct, seed_times, right=True)
        if self.floating:
            return seed_times.nextafter(seed_times.new_tensor(torch.inf))
        return seed_times.clamp(max=_GREATEST - 1) + 1
