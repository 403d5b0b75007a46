"""A batch of rows of the wanted columns, each with its place in the file for error messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from graphbolt._io.edge_list.problem import Problem, shown

Array: TypeAlias = npt.NDArray[Any]


@dataclass
class Batch:
    columns: dict[str, pa.Array]
    places: Sequence[int] | Array
    unit: str = "line"

    def require(self, role: str, good: pa.Array | Array, cause: str) -> None:
        """Raises for the first row that is not ``good``. A null counts as not good."""
        if isinstance(good, pa.Array):
            if good.true_count == len(good):
                return
            good = to_numpy(good.fill_null(False))
        if not good.all():
            raise self.problem(role, int(good.argmin()), cause)

    def problem(self, role: str, row: int, cause: str) -> Problem:
        value = self.columns[role][row].as_py()
        subject = role if value in ("", None) else f"{role} {shown(value)}"
        return Problem(f"{subject} {cause}", int(self.places[row]), self.unit)

    def cast(self, role: str, values: pa.Array, to: pa.DataType, cause: str) -> pa.Array:
        """Casts ``values``. Arrow does not say which row fails, so this bisects to find it."""
        try:
            return values.cast(to)
        except pa.ArrowInvalid:
            low, high = 0, len(values)
        while high - low > 1:
            middle = (low + high) // 2
            try:
                values[low:middle].cast(to)
                low = middle
            except pa.ArrowInvalid:
                high = middle
        raise self.problem(role, low, cause)


class Column:
    """A growing array. A large bytearray grows by remapping pages, so it is never held twice."""

    def __init__(self, dtype: npt.DTypeLike) -> None:
        self.dtype, self._bytes = np.dtype(dtype), bytearray()

    def extend(self, values: Array) -> None:
        self._bytes += np.ascontiguousarray(values, self.dtype).data

    def take(self) -> Array:
        """Returns all the values, and leaves the column empty."""
        held, self._bytes = self._bytes, bytearray()
        return np.frombuffer(held, self.dtype) if held else np.empty(0, self.dtype)


def to_numpy(values: pa.Array) -> Array:
    array: Array = values.to_numpy(zero_copy_only=False)
    return array


def is_text(values: pa.Array) -> bool:
    return bool(pa.types.is_string(values.type))


def matches(values: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(values, f"^(?:{pattern})$")
