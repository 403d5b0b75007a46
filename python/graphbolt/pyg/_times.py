"""PyG's times, whose bound includes equality, in the terms of our strict bound."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

_GREATEST = torch.iinfo(torch.int64).max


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
