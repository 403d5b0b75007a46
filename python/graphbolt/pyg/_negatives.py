"""PyG's negatives: random nodes, which are not checked against the graph's edges."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import NegativeSampling


class Candidates:
    """The nodes of one type. If they have times, only those that exist by a seed's can be drawn."""

    def __init__(self, size: int, times: Tensor | None) -> None:
        self.size = size
        self.times: Tensor | None = None
        self.order: Tensor | None = None
        if times is not None:
            self.times, self.order = times.sort(stable=True)

    def draw(
        self,
        options: Any,
        end: str,
        count: int,
        bounds: Tensor | None,
        generator: torch.Generator | None,
    ) -> Tensor:
        """``count`` nodes for the ``end`` "src" or "dst", the ``i``-th earlier than ``bounds[i]``.

        Where none is early enough, the earliest that can be drawn stands in.
        """
        if type(options).sample is not NegativeSampling.sample:
            if self.times is not None:
                raise ValueError("a neg_sampling with its own sample() cannot keep to node times")
            drawn: Tensor = options.sample(count, end, self.size)
            return drawn
        if count and not self.size:
            raise ValueError(f"there are no nodes to draw a negative's {end} from")

        # In order of time, those that may be drawn are a prefix.
        if self.times is None or bounds is None:
            limits = torch.full((count,), self.size)
        else:
            limits = torch.searchsorted(self.times, bounds).clamp_(min=1)
        chances = torch.rand(count, dtype=torch.float64, generator=generator)
        if (weights := getattr(options, f"{end}_weight")) is None:
            picks = (chances * limits).long()
        else:
            totals = self._totals(weights, f"{end}_weight")
            picks = torch.searchsorted(totals, chances * totals[limits - 1], right=True)
        return picks if self.order is None else self.order[picks]

    def _totals(self, weights: Tensor, name: str) -> Tensor:
        if weights.shape != (self.size,):
            raise ValueError(
                f"{name} has shape {tuple(weights.shape)}, but there are {self.size} nodes"
            )
        weights = weights.detach().cpu()
        ordered = weights if self.order is None else weights[self.order]
        totals = ordered.cumsum(0, dtype=torch.float64)
        if not (weights.min() >= 0 and 0 < totals[-1] < torch.inf):
            raise ValueError(f"{name} must be finite, not negative, and not all 0")
        return totals
