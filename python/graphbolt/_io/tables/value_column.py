"""Reads a column that becomes an attribute: numbers, dates, or equally long lists of numbers."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from graphbolt._io.files import parse_values
from graphbolt._io.keys import TEXT, key_type
from graphbolt._io.tables.key_column import Array
from graphbolt._io.tables.source import Source
from graphbolt._io.tables.specs import Column, Place
from graphbolt._native.dates import Seconds, seconds

_EXACT = 2**53


class ValueColumn:
    """A missing number becomes NaN. A missing time or date is an error."""

    def __init__(self, source: Source, column: Column, is_time: bool) -> None:
        self._source, self._place, self._is_time = source, Place(source.label, column), is_time
        self._text: list[pa.Array] = []
        self._pieces: list[Array] = []
        self._num_rows, self._has_dates = 0, False
        self._undated = [np.empty(0, np.int64)]  # These rows are an error only if they are kept.

    def add(self, values: pa.Array) -> None:
        if pa.types.is_dictionary(values.type):
            entries = values.dictionary
            values = entries.cast(key_type(entries.type) or entries.type).take(values.indices)
        if key_type(values.type) == TEXT and (self._source.is_text or self._is_time):
            # Only the whole column shows what it holds. It is copied first, because Arrow's string
            # functions misread a slice that has been cast.
            self._text.append(pa.concat_arrays([values]).cast(TEXT))
        else:
            self._append(values)

    def _append(self, values: pa.Array) -> None:
        self._pieces.append(self._converted(values))
        self._num_rows += len(values)

    def finish(self, kept: Array | None = None) -> Any:
        """The attribute, for the rows that the mask ``kept`` picks."""
        if self._text:
            text, self._text = pa.chunked_array(self._text), []
            try:
                parsed = parse_values(pc.utf8_trim_whitespace(text), self._source.parsing.decimal)
            except ValueError as error:
                raise ValueError(f"{self._place}: {error}") from None
            for chunk in parsed.chunks or [pa.nulls(0, parsed.type)]:
                self._append(chunk)
        undated = np.concatenate(self._undated)
        if len(undated := undated if kept is None else undated[kept[undated]]):
            cause = "is neither before nor after any time; fill it in, or leave that row out"
            raise self._place.error(int(undated[0]), None, cause)
        pieces, self._pieces = [it for it in self._pieces if len(it)] or self._pieces[:1], []
        values = np.concatenate(pieces)
        values = values if kept is None else values[kept]
        # Nothing else has this array, so the graph need not watch it for writes.
        tensor = torch.from_numpy(values).clone() if values.ndim == 1 else torch.from_numpy(values)
        return Seconds(tensor) if self._has_dates else tensor

    def _refuse(self, values: pa.Array, is_bad: pa.Array, cause: str) -> None:
        if (at := pc.index(is_bad, True).as_py()) >= 0:
            raise self._place.error(self._num_rows + at, values[at].as_py(), cause)

    def _converted(self, values: pa.Array) -> Array:
        kind, types = values.type, pa.types
        is_date = types.is_timestamp(kind) or types.is_date(kind)
        self._has_dates |= is_date
        if (is_date or self._is_time) and (is_null := values.is_null(nan_is_null=True)).true_count:
            self._undated.append(np.flatnonzero(is_null) + self._num_rows)
            if is_null.false_count == 0:
                return np.zeros(len(values), np.int8)
            values = pc.if_else(is_null, values[is_null.index(False).as_py()], values)
        if is_date:
            stamps = values.cast(pa.timestamp(getattr(kind, "unit", "ms")))
            return seconds(stamps.to_numpy())
        if hasattr(kind, "value_type") and not self._is_time:
            return self._rows_of_lists(values)
        if types.is_duration(kind):
            ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
            return self._numbers(ticks) * (np.timedelta64(1, kind.unit) / np.timedelta64(1, "s"))
        if not _is_number(kind) or (self._is_time and types.is_boolean(kind)):
            advice = "dates or numbers" if self._is_time else "numbers, such as category codes"
            self._refuse(values, values.is_valid(), f"is of type {kind}; convert it to {advice}")
            return np.full(len(values), np.nan)
        return self._numbers(values)

    def _numbers(self, values: pa.Array) -> Array:
        kind = values.type
        if kind == pa.uint64():
            is_large = pc.greater(values, pa.scalar(2**63 - 1, kind))
            self._refuse(values, is_large, "does not fit in int64; convert the column to floats")
        if pa.types.is_unsigned_integer(kind) and kind != pa.uint8():
            values = values.cast(pa.int64())
        if not pa.types.is_floating(kind) and (values.null_count or pa.types.is_decimal(kind)):
            values = values.cast(pa.float64(), safe=False)
            is_large = pc.greater_equal(pc.abs(values), _EXACT)
            cause = "would lose digits as a float; make the column integers, with none missing"
            self._refuse(values, is_large, cause)
        return np.asarray(values.to_numpy(zero_copy_only=False))

    def _rows_of_lists(self, lists: pa.Array) -> Array:
        if len(lists) == 0:
            return np.empty((0, getattr(lists.type, "list_size", 0)), np.float32)
        lengths = pc.list_value_length(lists).fill_null(-1)
        earlier = next((it.shape[1] for it in self._pieces if len(it)), None)
        width = max(lengths[0].as_py(), 0) if earlier is None else earlier
        self._refuse(lists, pc.not_equal(lengths, width), f"is not a list of {width}, as row 0 is")
        if not _is_number(lists.type.value_type):
            self._refuse(lists, lists.is_valid(), "is not a list of numbers; convert it to one")
        return self._numbers(lists.flatten()).reshape(len(lists), width)


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests)
