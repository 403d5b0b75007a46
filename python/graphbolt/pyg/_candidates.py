"""The nodes that one end of a negative is drawn from."""

from typing import Any

import torch
from torch import Tensor

from graphbolt._native.arguments import as_tensor
from graphbolt.pyg._times import Clock


class Nodes:
    """The nodes of one type. In order of time, those that exist at any moment are a prefix."""

    def __init__(self, size: int, times: Tensor | None) -> None:
        self.size = size
        self.order: Tensor | None = None
        if times is not None:
            self._clock = Clock({None: times})
            self._times, self.order = self._clock.code(times).sort(stable=True)
            self._ranks = torch.empty_like(self.order).scatter_(0, self.order, torch.arange(size))

    def count(self, now: Tensor | None) -> Tensor:
        """How many exist by each time in ``now``."""
        if self.order is None or now is None:
            return torch.tensor([self.size])
        return torch.searchsorted(self._times, self._clock.bound(now))

    def rank(self, nodes: Tensor) -> Tensor:
        return nodes if self.order is None else self._ranks[nodes]

    def at(self, ranks: Tensor) -> Tensor:
        return ranks if self.order is None else self.order[ranks]


class Candidates:
    """Those of ``nodes`` that exist by a time, or the earliest of positive weight if none does.

    ``name`` is that of the argument which gave ``weights``.
    """

    def __init__(self, nodes: Nodes, weights: Any = None, name: str = "") -> None:
        self.nodes = nodes
        self.weights: Tensor | None = None
        self._first = 0
        if weights is None:
            return
        values = as_tensor(weights, name).detach().to("cpu", torch.float64)
        if values.shape not in ((nodes.size,), (nodes.size, 1)):
            raise ValueError(
                f"{name} has shape {tuple(values.shape)}, but there are {nodes.size} nodes"
            )
        if not (nodes.size and values.min() >= 0 and 0 < values.max() < torch.inf):
            raise ValueError(f"{name} must be finite, not negative, and not all 0")
        # In order of time, and scaled so that sums and products of them cannot overflow.
        self.weights = values.reshape(-1)[nodes.at(torch.arange(nodes.size))] / values.max()
        self._totals = self.weights.cumsum(0)
        self._first = int(torch.searchsorted(self._totals, 0.0, right=True))

    def _count(self, now: Tensor | None) -> Tensor:
        counts = self.nodes.count(now)
        return counts if now is None else torch.where(counts > 0, counts, self._first + 1)

    def contains(self, nodes: Tensor, now: Tensor | None) -> Tensor:
        return self.nodes.rank(nodes) < self._count(now)

    def draw(self, size: int, now: Tensor | None, generator: torch.Generator | None) -> Tensor:
        """By weight, or uniformly where all that exist weigh 0."""
        counts = self._count(now)
        chances = torch.rand(size, dtype=torch.float64, generator=generator)
        ranks = (chances * counts).long()
        if self.weights is not None:
            totals = self._totals[counts - 1]
            weighted = torch.searchsorted(self._totals, chances * totals, right=True)
            ranks = torch.where(totals > 0, weighted, ranks)
        return self.nodes.at(ranks)

    def listed(self, now: Tensor | None) -> tuple[Tensor, Tensor]:
        """Those of positive weight at the one time ``now``, and their weights."""
        count = int(self._count(now))
        if self.weights is None:
            return self.nodes.at(torch.arange(count)), torch.ones(count, dtype=torch.float64)
        ranks = self.weights[:count].nonzero().view(-1)
        return self.nodes.at(ranks), self.weights[ranks]
