"""The pairs of nodes that are joined by a given time, which a negative must not be."""

import torch
from torch import Tensor

from graphbolt.pyg._times import Clock
from graphbolt.sparse import COO, CSR


class Pairs:
    """The edges of one type, or a loader's targets.

    ``matrix`` has an entry for each, in the row of its source or, if ``transposed``, in that of its
    destination. ``times`` has a value for each entry's id.
    """

    def __init__(self, matrix: CSR, times: Tensor | None, transposed: bool = False) -> None:
        # One attribute, so that another thread never sees a matrix with the wrong flag.
        self._index = matrix, transposed
        self._times = times
        self._clock = None if times is None else Clock({None: times})

    @classmethod
    def of(cls, src: Tensor, dst: Tensor, shape: tuple[int, int], times: Tensor | None) -> "Pairs":
        width = torch.int32 if max(*shape, len(src)) < 2**31 else torch.int64
        pairs = cls(COO(dst.to(width), src.to(width), shape=shape[::-1]).to_csr(), times, True)
        pairs.sort_by_source()
        return pairs

    def sort_by_source(self) -> CSR:
        """Changes to a sorted copy with a row for each source, for binary searches."""
        matrix, transposed = self._index
        if transposed:
            matrix = matrix.transpose()
            if self._times is None:  # The ids only serve to find times.
                matrix = CSR(matrix.indptr, matrix.indices, shape=matrix.shape, sorted=True)
            self._index = matrix, False
        return matrix

    def contains(self, src: Tensor, dst: Tensor, now: Tensor | None) -> Tensor:
        """Whether ``src[i]`` is joined to ``dst[i]`` by the time ``now[i]``."""
        matrix, transposed = self._index
        rows, columns = (dst, src) if transposed else (src, dst)
        found = matrix.is_nonzero(rows.to(matrix.dtype), columns.to(matrix.dtype)).bool()
        if self._times is None or self._clock is None or now is None or not found.any():
            return found

        # A pair can have several edges, and the earliest decides.
        at, width = found.nonzero().view(-1), matrix.shape[1]
        cells, cell_of = torch.unique(rows[at] * width + columns[at], return_inverse=True)
        rows, columns, ids = matrix.get_data_and_indices(
            (cells // width).to(matrix.dtype), (cells % width).to(matrix.dtype)
        )
        times = self._clock.code(self._times[ids])
        owners = torch.searchsorted(cells, rows.long() * width + columns)
        earliest = times.new_empty(len(cells))
        earliest.scatter_reduce_(0, owners, times, "amin", include_self=False)
        found[at] = earliest[cell_of] < self._clock.bound(now[at])
        return found

    def leaving(self, sources: Tensor, now: Tensor | None) -> tuple[Tensor, Tensor]:
        """``(position in sources, destination)`` of their pairs, each by its time in ``now``."""
        matrix = self.sort_by_source()
        part = matrix.slice_rows(sources.to(matrix.dtype)).to_coo()
        rows, dst = part.row.long(), part.col.long()
        if self._times is None or self._clock is None or now is None:
            return rows, dst
        known = self._clock.code(self._times[part.data]) < self._clock.bound(now)[rows]
        return rows[known], dst[known]
