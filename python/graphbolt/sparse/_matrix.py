"""The routines that both forms of matrix have."""

from typing import Any, ClassVar, TypeVar, overload

import torch
from torch import Tensor

from graphbolt._native import ops
from graphbolt._native.arguments import (
    Ids,
    Values,
    as_ids_of,
    as_int,
    as_list,
    as_tensor,
    is_scalar,
    placed,
    width_of,
)
from graphbolt._native.sending import send_copies

M = TypeVar("M", bound="Matrix")


class Matrix:
    _prefix: ClassVar[str]
    # What the ops take and return: two id tensors, data, the rows, the columns, and the flags.
    _fields: tuple[Any, ...]

    def _build(self, arrays: dict[str, Any], shape: tuple[int, int], *flags: bool) -> None:
        sizes = [as_int(size, "a size in shape") for size in as_list(shape, "shape")]
        if len(sizes) != 2:
            raise ValueError(f"shape must be (rows, columns), not {shape!r}")
        width = width_of(*arrays.values())
        try:
            tensors = [
                None if ids is None and name == "data" else as_ids_of(ids, name, width)
                for name, ids in arrays.items()
            ]
        except IndexError as error:  # That class is for queries.
            raise RuntimeError(error) from None
        self._fields = (*tensors, *sizes, *map(bool, flags))
        self._call("validate")

    @classmethod
    def _of(cls: type[M], fields: tuple[Any, ...]) -> M:
        matrix = cls.__new__(cls)
        matrix._fields = tuple(fields)
        return matrix

    def __getstate__(self) -> dict[str, Any]:
        return {"format": 1, "fields": self._fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] != 1:
            raise ValueError(f"the matrix has format {state['format']}; upgrade graphbolt")
        self._fields = tuple(state["fields"])
        self._call("validate")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, nnz={self.nnz}, dtype={self.dtype})"

    def _call(self, name: str, *arguments: Any) -> Any:
        return getattr(ops, f"{self._prefix}_{name}")(*self._fields, *arguments)

    def _ensure_on_cpu(self, routine: str) -> None:
        if not self._field(0).is_cpu:
            raise RuntimeError(
                f"{routine}: the matrix is on the device {self._field(0).device}, but this routine "
                "reads it on the CPU, and copies nothing by itself; build a "
                f"{type(self).__name__} from the .cpu() of each of its tensors"
            )

    def _field(self, position: int) -> Tensor:
        ids: Tensor = self._fields[position]
        return ids

    def _tensor(self, name: str, *arguments: Any) -> Tensor:
        result: Tensor = self._call(name, *arguments)
        return result

    def _ids(self, ids: Any, name: str) -> Tensor:
        ids = [as_int(ids, name)] if is_scalar(ids) else ids
        return placed(as_ids_of(ids, name, self.dtype), ids, self._field(0).device)

    def _cells(self, rows: Ids | int, cols: Ids | int) -> tuple[Tensor, Tensor]:
        return self._ids(rows, "rows"), self._ids(cols, "cols")

    @property
    def data(self) -> Tensor | None:
        """Each entry's id, or ``None`` if that is its position."""
        data: Tensor | None = self._fields[2]
        return data

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._fields[3], self._fields[4]

    @property
    def nnz(self) -> int:
        """The number of entries, duplicates included."""
        return len(self._fields[1])

    @property
    def dtype(self) -> torch.dtype:
        """The width of all its ids."""
        dtype: torch.dtype = self._fields[0].dtype
        return dtype

    def has_duplicate(self) -> bool:
        """Whether two entries share a cell."""
        return bool(self._call("has_duplicate"))

    @overload
    def row_nnz(self, rows: int) -> int: ...
    @overload
    def row_nnz(self, rows: Ids) -> Tensor: ...
    def row_nnz(self, rows: Ids | int) -> Tensor | int:
        """How many entries a row has, or each of several."""
        counts = self._tensor("row_nnz", self._ids(rows, "rows"))
        return int(counts) if is_scalar(rows) else counts

    @overload
    def is_nonzero(self, rows: int, cols: int) -> bool: ...
    @overload
    def is_nonzero(self, rows: Ids | int, cols: Ids) -> Tensor: ...
    @overload
    def is_nonzero(self, rows: Ids, cols: int) -> Tensor: ...
    def is_nonzero(self, rows: Ids | int, cols: Ids | int) -> Tensor | bool:
        """Whether a cell has an entry; for several, 1 or 0 each. A single id pairs with all."""
        found = self._tensor("is_nonzero", *self._cells(rows, cols))
        return bool(found) if is_scalar(rows) and is_scalar(cols) else found

    def get_data(self, rows: Ids | int, cols: Ids | int) -> Tensor:
        """The ids of all entries in the cells. An empty cell adds none, and a duplicate several."""
        return self._tensor("get_data", *self._cells(rows, cols))

    def get_data_and_indices(
        self, rows: Ids | int, cols: Ids | int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """``(rows, cols, ids)`` of the entries that :meth:`get_data` finds."""
        row, col, ids = self._call("get_data_and_indices", *self._cells(rows, cols))
        return row, col, ids

    def transpose(self: M) -> M:
        """The transpose, in the same form."""
        return self._of(self._call("transpose"))

    def slice_rows(self: M, rows: Ids | int, end: int | None = None) -> M:
        """The listed ``rows``, repeats allowed; or else those from ``rows`` up to ``end``."""
        if end is not None:
            return self._of(
                self._call("slice_row_range", as_int(rows, "start"), as_int(end, "end"))
            )
        if is_scalar(rows):
            raise TypeError("slice_rows takes a list of rows, or a start and an end")
        return self._of(self._call("slice_rows", self._ids(rows, "rows")))

    def slice_matrix(self: M, rows: Ids, cols: Ids) -> M:
        """The matrix whose cell ``(i, j)`` has the entries of ``(rows[i], cols[j])``."""
        return self._of(self._call("slice_matrix", *self._cells(rows, cols)))

    def _values(self, values: Values | None) -> Tensor:
        """A value for each entry, in storage order."""
        device = self._field(0).device
        if values is None:
            return torch.ones(self.nnz, device=device)
        ids = torch.arange(self.nnz, device=device) if self.data is None else self.data
        table = placed(as_tensor(values, "values"), values, device)
        if self.nnz and (greatest := int(ids.max())) >= len(table):
            raise IndexError(f"values has {len(table)} elements, but an entry has id {greatest}")
        picked: Tensor = ops.index_select(table, ids)
        return picked


send_copies(Matrix)
