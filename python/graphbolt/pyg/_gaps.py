"""Draws pairs that are not edges with no rejection, for graphs too full for it to work.

Lay out the possible destinations once for each source, and cross out those that it is joined to.
What is left is a list of gaps, no longer than that of the edges and sources together. A draw picks
a gap by its total weight, and then a destination within it.
"""

import torch
from torch import Tensor


class Gaps:
    """Row ``r`` is one source. It may draw any of ``nodes`` but ``dst[rows == r]``.

    ``weights`` are those of ``nodes``, and positive.
    """

    def __init__(
        self, num_rows: int, nodes: Tensor, weights: Tensor, rows: Tensor, dst: Tensor, size: int
    ) -> None:
        # Lightest first, so that no weight is lost to rounding in the sum of those before it.
        weights, order = weights.sort(stable=True)
        self._nodes = nodes[order]
        self._totals = torch.cat([weights.new_zeros(1), weights.cumsum(0)])

        # Each row has one more cell, always crossed out, so that no gap runs into the next row.
        last, width = len(nodes), len(nodes) + 1
        column_of = torch.full((size,), last)
        column_of[self._nodes] = torch.arange(last)
        ends = torch.cat([rows * width + column_of[dst], torch.arange(num_rows) * width + last])
        ends = torch.unique(ends)
        starts = torch.cat([ends.new_zeros(1), ends + 1])[:-1]
        starts, ends = starts[starts < ends], ends[starts < ends]

        self._rows, self._starts, self._ends = ends // width, starts % width, ends % width
        self._weights = self._totals[self._ends] - self._totals[self._starts]
        self._row_weights = weights.new_zeros(num_rows).index_add_(0, self._rows, self._weights)
        # The gaps of any one row add up to 1 here.
        self._shares = (self._weights / self._row_weights[self._rows]).cumsum(0)

    @property
    def row_weights(self) -> Tensor:
        """The total weight that each row can draw from."""
        return self._row_weights

    def draw(self, rows: Tensor, generator: torch.Generator | None) -> Tensor:
        """A destination for each of ``rows``, which must all have one."""
        chances = torch.rand(2, len(rows), dtype=torch.float64, generator=generator)
        first = torch.searchsorted(self._rows, rows)
        last = torch.searchsorted(self._rows, rows, right=True) - 1
        gaps = torch.searchsorted(self._shares, self._shares[last] - chances[0]).clamp(first, last)
        starts, ends = self._starts[gaps], self._ends[gaps]
        points = self._totals[starts] + chances[1] * self._weights[gaps]
        columns = torch.searchsorted(self._totals, points, right=True) - 1
        return self._nodes[columns.clamp(starts, ends - 1)]
