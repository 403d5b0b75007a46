"""The CSR and COO forms, and the conversions between them, SciPy's and torch's."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphbolt._native.arguments import Ids, Values, as_int, as_seed, as_tensor
from graphbolt.sparse._matrix import Matrix


class _RowWise(Matrix):
    def sample_rows(
        self,
        rows: Ids,
        num_samples: int,
        *,
        prob: Values | None = None,
        replace: bool = False,
        seed: int | None = None,
    ) -> "COO":
        """``num_samples`` entries of each of ``rows``, or all for -1, as a matrix of this shape.

        ``prob`` has a weight for each id, and an entry of weight 0 is never taken.
        """
        weights = None if prob is None else as_tensor(prob, "prob")
        arguments = as_int(num_samples, "num_samples"), weights, bool(replace), as_seed(seed)
        return COO._of(self._call("sample_rows", self._ids(rows, "rows"), *arguments))

    def topk(self, rows: Ids, k: int, weight: Values, *, ascending: bool = False) -> "COO":
        """The ``k`` entries of each of ``rows`` with the greatest ``weight`` by id, best first."""
        arguments = as_int(k, "k"), as_tensor(weight, "weight"), bool(ascending)
        return COO._of(self._call("topk", self._ids(rows, "rows"), *arguments))


class CSR(_RowWise):
    """A matrix whose row ``r`` has the columns ``indices[indptr[r]:indptr[r + 1]]``.

    It shares the arrays and checks them in full. ``sorted`` says that no row's columns decrease.
    """

    _prefix = "csr"

    def __init__(
        self,
        indptr: Ids,
        indices: Ids,
        data: Ids | None = None,
        *,
        shape: tuple[int, int],
        sorted: bool = False,
    ) -> None:
        self._build({"indptr": indptr, "indices": indices, "data": data}, shape, sorted)

    @property
    def indptr(self) -> Tensor:
        """Where each row starts, and where the last one ends."""
        return self._field(0)

    @property
    def indices(self) -> Tensor:
        """Each entry's column."""
        return self._field(1)

    @property
    def sorted(self) -> bool:
        """Whether each row's columns are known never to decrease."""
        return bool(self._fields[5])

    def row_indices(self, row: int) -> Tensor:
        """The columns of one row."""
        return self._tensor("row_indices", as_int(row, "row"))

    def row_data(self, row: int) -> Tensor:
        """The ids of one row."""
        return self._tensor("row_data", as_int(row, "row"))

    def to_coo(self, data_as_order: bool = False) -> "COO":
        """The entries in storage order, or with the entry of id ``i`` at position ``i``."""
        return COO._of(self._call("to_coo", bool(data_as_order)))

    def sort(self) -> "CSR":
        """Each row stably sorted by column. Ids move with their entries."""
        return self._of(self._call("sort"))

    def sort_(self) -> "CSR":
        """Sorts this matrix as :meth:`sort` does. The tensors that it shared are not written to."""
        self._fields = self.sort()._fields
        return self

    @classmethod
    def from_scipy(cls, matrix: Any) -> "CSR":
        """The structure of a SciPy matrix. Ids are positions in its ``data``, or its COO form's."""
        if getattr(matrix, "format", None) != "csr":
            return COO.from_scipy(matrix).to_csr()
        return cls(matrix.indptr, matrix.indices[: matrix.nnz], shape=matrix.shape)

    @classmethod
    def from_torch(cls, matrix: Tensor) -> "CSR":
        """The structure of a sparse COO or CSR tensor. Ids are positions in its values."""
        if _layout(matrix) != torch.sparse_csr:
            return COO.from_torch(matrix).to_csr()
        return cls(matrix.crow_indices(), matrix.col_indices(), shape=_shape(matrix))

    def to_scipy(self, values: Values | None = None) -> Any:
        """A ``scipy.sparse.csr_array`` in which an entry is ``values[id]``, or else 1."""
        import scipy.sparse

        self._ensure_on_cpu("to_scipy")
        arrays = self._values(values).numpy(force=True), self.indices.numpy(), self.indptr.numpy()
        # Copied, since SciPy sorts and merges entries in place.
        return scipy.sparse.csr_array(arrays, shape=self.shape, copy=True)

    def to_torch(self, values: Values | None = None) -> Tensor:
        """A sparse CSR tensor of ``values[id]``, or else of ones, sorted and with cells summed."""
        return self.to_coo().to_torch(values).coalesce().to_sparse_csr()


class COO(_RowWise):
    """A matrix whose entry ``p`` is at ``(row[p], col[p])``.

    It shares the arrays and checks them in full. ``row_sorted`` promises that ``row`` never
    decreases, and ``col_sorted`` that the columns of any one row do not, in storage order.
    """

    _prefix = "coo"

    def __init__(
        self,
        row: Ids,
        col: Ids,
        data: Ids | None = None,
        *,
        shape: tuple[int, int],
        row_sorted: bool = False,
        col_sorted: bool = False,
    ) -> None:
        self._build({"row": row, "col": col, "data": data}, shape, row_sorted, col_sorted)

    @property
    def row(self) -> Tensor:
        """Each entry's row."""
        return self._field(0)

    @property
    def col(self) -> Tensor:
        """Each entry's column."""
        return self._field(1)

    @property
    def row_sorted(self) -> bool:
        """Whether ``row`` is known never to decrease."""
        return bool(self._fields[5])

    @property
    def col_sorted(self) -> bool:
        """Whether each row's columns are known never to decrease."""
        return bool(self._fields[6])

    def row_data_and_indices(self, row: int) -> tuple[Tensor, Tensor]:
        """The ``(ids, columns)`` of one row."""
        ids, columns = self._call("row_data_and_indices", as_int(row, "row"))
        return ids, columns

    def to_csr(self) -> CSR:
        """Groups the entries by row, in storage order. It neither sorts columns nor merges."""
        return CSR._of(self._call("to_csr"))

    def sort(self, sort_column: bool = False) -> "COO":
        """Stably sorted by row, or by row and column. ``data`` holds each entry's id."""
        return self._of(self._call("sort", bool(sort_column)))

    def coalesce(self) -> tuple["COO", Tensor]:
        """A sorted matrix with one entry for each distinct cell, and how many entries each had."""
        *fields, counts = self._call("coalesce")
        return self._of(tuple(fields)), counts

    @classmethod
    def from_scipy(cls, matrix: Any) -> "COO":
        """The structure of a SciPy matrix. Ids are positions in ``matrix.tocoo().data``.

        The zeros of a BSR or DIA matrix are not counted as entries.
        """
        if not hasattr(matrix, "tocoo"):
            raise TypeError(f"expected a SciPy sparse matrix, not a {type(matrix).__name__}")
        coo = matrix.tocoo()
        if matrix.format in ("bsr", "dia"):  # Their zeros only pad the blocks or the diagonals.
            kept = np.flatnonzero(coo.data)
            return cls(coo.row[kept], coo.col[kept], kept.astype(coo.row.dtype), shape=coo.shape)
        return cls(coo.row, coo.col, shape=coo.shape)

    @classmethod
    def from_torch(cls, matrix: Tensor) -> "COO":
        """The structure of a sparse COO or CSR tensor. Ids are positions in its values."""
        if _layout(matrix) == torch.sparse_csr:
            return CSR.from_torch(matrix).to_coo()
        shape, indices = _shape(matrix), matrix._indices()
        return cls(indices[0], indices[1], shape=shape)

    def to_scipy(self, values: Values | None = None) -> Any:
        """A ``scipy.sparse.coo_array`` in which an entry is ``values[id]``, or else 1."""
        import scipy.sparse

        self._ensure_on_cpu("to_scipy")
        arrays = self._values(values).numpy(force=True), (self.row.numpy(), self.col.numpy())
        return scipy.sparse.coo_array(arrays, shape=self.shape, copy=True)

    def to_torch(self, values: Values | None = None) -> Tensor:
        """A sparse COO tensor in which an entry is ``values[id]``, or else 1."""
        indices, entries = torch.stack([self.row, self.col]).long(), self._values(values)
        shape = self.shape + entries.shape[1:]
        return torch.sparse_coo_tensor(indices, entries, shape, check_invariants=True)


def _layout(matrix: Tensor) -> torch.layout:
    layout = getattr(matrix, "layout", type(matrix).__name__)
    if layout not in (torch.sparse_coo, torch.sparse_csr):
        raise TypeError(f"expected a sparse COO or CSR tensor, not {layout}")
    return matrix.layout


def _shape(matrix: Tensor) -> tuple[int, int]:
    if (matrix.sparse_dim(), matrix.dim() - matrix.dense_dim()) != (2, 2):
        raise ValueError(f"expected two sparse dimensions, but the shape is {tuple(matrix.shape)}")
    return matrix.shape[0], matrix.shape[1]
