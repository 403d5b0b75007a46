"""Reads a column of keys into a small code for each row, and its distinct keys.

So the table need not stay in memory, and all later checks look at each key only once.
"""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from graphbolt._io.keys import INTEGERS, Keys, key_type
from graphbolt._io.tables.specs import Place

Array: TypeAlias = npt.NDArray[Any]

LOST_DIGITS = (
    "is a float too large to tell neighbouring integers apart, so its last digits may be lost; "
    'read the column from its source as integers or strings, as pandas does with dtype="Int64"'
)


class KeyColumn:
    """A row's code is its key's position in ``keys``, or -1 for a null."""

    def __init__(self, place: Place, is_text: bool) -> None:
        self.place, self.is_text = place, is_text
        self.keys = Keys()
        self.num_rows = 0
        self._codes: list[Array] = []
        # The last dictionary that came with a batch, and each entry's code if it has one yet.
        self._dictionary: tuple[pa.Array, Array] | None = None

    def add(self, values: pa.Array) -> None:
        is_coded = pa.types.is_dictionary(values.type)
        codes = self._encode_dictionary(values) if is_coded else self._encode(values)
        self._codes.append(codes.astype(np.int32) if len(self.keys) < 2**31 else codes)
        self.num_rows += len(values)

    def _encode(self, values: pa.Array, rows: Array | None = None) -> Array:
        """``rows`` has the batch's row of each value, unless they are the whole batch."""
        if values.null_count == len(values):
            return np.full(len(values), -1)
        keys = self._as_keys(values, rows)
        if not keys.null_count:
            return self.keys.add(keys)
        codes = np.full(len(keys), -1)
        if keys.null_count < len(keys):
            codes[keys.is_valid().to_numpy(zero_copy_only=False)] = self.keys.add(keys.drop_null())
        return codes

    def _encode_dictionary(self, values: pa.DictionaryArray) -> Array:
        """Looks up each category once, and only if it occurs."""
        entries = values.dictionary
        if self._dictionary is None or not self._dictionary[0].equals(entries):
            self._dictionary = entries, np.full(len(entries) + 1, -1)
        known = self._dictionary[1]
        positions = values.indices.cast(pa.int64()).fill_null(len(entries)).to_numpy()
        codes = known[positions]
        if (rows := np.flatnonzero((codes < 0) & (positions < len(entries)))).size:
            new = entries.cast(key_type(entries.type) or entries.type).take(positions[rows])
            codes[rows] = known[positions[rows]] = self._encode(new, rows)
        return np.asarray(codes)

    def _as_keys(self, values: pa.Array, rows: Array | None) -> pa.Array:
        def refuse(is_bad: Any, cause: str) -> None:
            if (at := pc.index(is_bad, True).as_py()) >= 0:
                row = self.num_rows + (at if rows is None else int(rows[at]))
                raise self.place.error(row, values[at].as_py(), cause)

        kind = values.type
        if pa.types.is_floating(kind):
            # pandas makes floats of integers with nulls.
            exact = 2.0 ** (np.finfo(kind.to_pandas_dtype()).nmant + 1)
            numbers = values.cast(pa.float64())
            numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
            refuse(pc.not_equal(numbers, pc.floor(numbers)), "has a fraction, so it is not a key")
            refuse(pc.greater_equal(pc.abs(numbers), exact), LOST_DIGITS)
            return numbers.cast(INTEGERS)
        if pa.types.is_decimal(kind) or kind == pa.uint64():
            numbers = values.cast(pa.decimal256(60, getattr(kind, "scale", 0)))
            refuse(pc.not_equal(numbers, pc.floor(numbers)), "has a fraction, so it is not a key")
            is_large = pc.greater(pc.abs(numbers), 2**63 - 1)
            refuse(is_large, "does not fit in int64; convert these keys to strings")
            return values.cast(INTEGERS)
        if key_type(kind) is None:
            cause = f"is of type {kind}, but keys are integers, strings or bytes; convert them"
            refuse(values.is_valid(), cause)
        return values.cast(key_type(kind))

    def error(self, code: int, cause: str) -> ValueError:
        """An error about the first row with this code."""
        row = int((np.concatenate(self._codes) == code).argmax())
        return self.place.error(row, self.keys.names()[code].as_py() if code >= 0 else None, cause)

    def translated(self, table: Array, null: int, dtype: npt.DTypeLike) -> Array:
        """``table[code]`` for each row, and ``null`` for a null."""
        table, start = np.append(table, null).astype(dtype), 0
        result = np.empty(self.num_rows, dtype)
        for codes in self._codes:
            np.take(table, codes, out=result[start : start + len(codes)], mode="wrap")
            start += len(codes)
        return result
