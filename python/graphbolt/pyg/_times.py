"""Converts PyG's times, with dates as Unix seconds, and checks that their units agree."""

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


def widened(times: Tensor) -> Tensor:
    """As float64 or int64, since the ops do not take every dtype that torch has."""
    return times.double() if times.is_floating_point() else times.long()
