"""Replaces the native library of ``dgl.sparse``, for building and converting matrices only."""

from collections.abc import Callable, Sequence
from typing import NoReturn

import torch
from torch import Tensor

from graphbolt.sparse import COO, CSR

# indptr, indices, and the position of each entry in the values.
Compressed = tuple[Tensor, Tensor, Tensor]


class _Partial:
    """A base class whose missing methods can be looked up, and explain themselves when called."""

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("_"):
            raise AttributeError(name)

        def refuse(*arguments: object) -> NoReturn:
            raise NotImplementedError(
                f"dgl.sparse's `{name}` needs DGL's own sparse library, which is not built for "
                f"torch {torch.__version__}. With graphbolt, dgl.sparse only wraps your indices "
                "and converts between COO, CSR and CSC. Use torch.sparse or graphbolt.sparse."
            )

        return refuse


class _Matrix(_Partial):
    """What a ``dgl.sparse.SparseMatrix`` wraps. Entry ``p`` of ``entries`` has ``values[p]``."""

    def __init__(self, entries: COO, values: Tensor) -> None:
        if values.shape[:1] != (entries.nnz,):
            raise ValueError(
                f"val must have a row for each of {entries.nnz} entries, "
                f"but its shape is {tuple(values.shape)}"
            )
        self._entries, self._values = entries, values

    def val(self) -> Tensor:
        return self._values

    def shape(self) -> tuple[int, int]:
        return self._entries.shape

    def nnz(self) -> int:
        return self._entries.nnz

    def device(self) -> torch.device:
        return self._values.device

    def coo(self) -> tuple[Tensor, Tensor]:
        return self._entries.row, self._entries.col

    def indices(self) -> Tensor:
        return torch.stack(self.coo())

    def csr(self) -> Compressed:
        rows = self._entries.to_csr()
        # OnDiskDataset takes the positions for edge ids, so it needs them even if nothing moved.
        positions = torch.arange(rows.nnz, dtype=rows.dtype) if rows.data is None else rows.data
        return rows.indptr, rows.indices, positions

    def csc(self) -> Compressed:
        return self.transpose().csr()

    def transpose(self) -> "_Matrix":
        return _Matrix(self._entries.transpose(), self._values)


class SparseOps(_Partial):
    """Takes the place of ``torch.ops.dgl_sparse``."""

    def from_coo(self, indices: Tensor, values: Tensor, shape: Sequence[int]) -> _Matrix:
        if indices.dim() != 2 or len(indices) != 2:
            raise ValueError(f"indices must have the shape (2, N), not {tuple(indices.shape)}")
        rows, columns = shape
        return _Matrix(COO(indices[0], indices[1], shape=(rows, columns)), values)

    def from_csr(
        self, indptr: Tensor, indices: Tensor, values: Tensor, shape: Sequence[int]
    ) -> _Matrix:
        rows, columns = shape
        return _Matrix(CSR(indptr, indices, shape=(rows, columns)).to_coo(), values)

    def from_csc(
        self, indptr: Tensor, indices: Tensor, values: Tensor, shape: Sequence[int]
    ) -> _Matrix:
        return self.from_csr(indptr, indices, values, shape[::-1]).transpose()

    def val_like(self, matrix: _Matrix, values: Tensor) -> _Matrix:
        return _Matrix(matrix._entries, values)
