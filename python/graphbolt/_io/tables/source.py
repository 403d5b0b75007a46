"""Reads some columns of any kind of table, a batch of rows at a time."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from graphbolt._io.edge_list import ends
from graphbolt._io.files import Parsing, is_text_file, read_columns
from graphbolt._io.files.values import PERIODS, is_period
from graphbolt._io.tables.specs import PARSING, Column, EdgeTable, NodeTable, Place, Table
from graphbolt._native.dates import as_instants, starts_as_date

BATCH_ROWS = 1 << 20
# The units of NumPy's dates and durations that Arrow lacks. A month is no fixed duration.
_COARSE_UNITS = {"M": ("Y", "M", "W", "D", "h", "m"), "m": ("W", "D", "h", "m")}


class Source:
    """One table. ``label`` names it in errors."""

    def __init__(self, label: str, spec: Table) -> None:
        self.label, self._table = label, spec.table
        self.parsing = Parsing(**{name: getattr(spec, name) for name in PARSING})
        self._names_ends = ends.named if isinstance(spec, EdgeTable) else None
        # With no key, a node is known only by its row, so even an empty row must count.
        self._keeps_blanks = isinstance(spec, NodeTable) and spec.key is None
        self._is_file = isinstance(spec.table, str | os.PathLike)
        self.is_text = self._is_file and is_text_file(os.fspath(spec.table))
        given = [it for it in PARSING if getattr(self.parsing, it) != getattr(Parsing(), it)]
        if given and not self.is_text:
            raise ValueError(f"{label} is not a text file, so {given[0]}= does not apply; drop it")

    def batches(self, columns: Sequence[Column]) -> Iterator[list[pa.Array]]:
        """At least one batch, with an array for each column. A text file's are all strings."""
        for batch in self._whole_batches(columns):
            for start in range(0, max(len(batch[0]), 1), BATCH_ROWS):
                yield [_unwrapped(it.slice(start, BATCH_ROWS)) for it in batch]

    def _whole_batches(self, columns: Sequence[Column]) -> Iterator[list[pa.Array]]:
        table = self._table
        if self._is_file:
            try:
                rules = self.parsing, self._names_ends, self._keeps_blanks
                for batch in read_columns(os.fspath(table), columns, *rules):
                    yield batch.columns
            except ValueError as error:
                raise ValueError(f"{self.label}: {error}") from None
            return
        asked = columns
        # These two are converted column by column, since Arrow may refuse one that is not wanted.
        if isinstance(table, Mapping) or hasattr(table, "iloc"):
            arrays = [self._converted(column) for column in columns]
            if len({len(it) for it in arrays}) > 1:
                lengths = dict(zip(columns, map(len, arrays), strict=True))
                raise ValueError(f"{self.label} has columns of different lengths: {lengths}")
            columns = range(len(arrays))
            table = pa.table(arrays, names=list(map(str, columns)))
        if not hasattr(table, "__arrow_c_stream__"):
            raise TypeError(
                f"{self.label} must be a path, a dict of columns, or a table that Arrow takes, "
                f"such as those of pandas, Polars and DuckDB; not a {type(table).__name__}"
                + "; pass the result of its collect()"
                * hasattr(table, "collect")
            )
        try:
            stream = pa.RecordBatchReader.from_stream(table)
        except pa.ArrowInvalid as error:
            raise ValueError(
                f"{self.label} has a column whose type Arrow does not know; convert it or leave it "
                f"out ({error})"
            ) from None
        positions = [self._position(column, stream.schema.names) for column in columns]
        for column, at in zip(asked, positions, strict=True):
            if is_period(stream.schema[at]):
                raise ValueError(f"{Place(self.label, column)} {PERIODS}")
        is_empty = True
        for batch in stream:
            is_empty = False
            yield [batch.column(at) for at in positions]
        if is_empty and isinstance(table, pa.RecordBatchReader):
            raise ValueError(
                f"{self.label} is a stream with no rows left; one can be read only once, so pass "
                "the result of its read_all()"
            )
        if is_empty:
            yield [pa.nulls(0, stream.schema.field(at).type) for at in positions]

    def _position(self, column: Column, names: list[Any]) -> int:
        if names.count(column) > 1:
            raise ValueError(f"{self.label} has two columns named {column!r}; rename one")
        # pandas' columns may be named by integers.
        if column in names:
            return names.index(column)
        if isinstance(column, int) and column < len(names):
            return column
        raise ValueError(f"{self.label} has no column {column!r}; it has {names}")

    def _converted(self, column: Column) -> Any:
        table = self._table
        if isinstance(table, Mapping):
            values = list(table.values())[self._position(column, list(table))]
        elif column not in table.columns and column in table.index.names:
            values = table.index.get_level_values(column)
        else:
            values = table.iloc[:, self._position(column, list(table.columns))]
        place = Place(self.label, column)
        try:
            return values if isinstance(values, pa.ChunkedArray) else _as_arrow(values, place)
        except (pa.ArrowException, OverflowError) as error:
            raise ValueError(
                f"{place} must hold values of one type, and integers must fit in 64 bits; "
                f"for keys, convert them all to str ({error})"
            ) from None


def _as_arrow(values: Any, place: Place) -> Any:
    if hasattr(values, "detach"):
        values = values.detach().cpu().numpy()
    if getattr(values, "ndim", 1) == 2:
        return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
    code = getattr(getattr(values, "dtype", None), "char", None)
    if code in ("S", "U"):
        values = values.tolist()  # Arrow would cut each at its first zero byte.
    if code == "O" or isinstance(values, list | tuple):
        listed = np.asarray(values) if code else values
        # Arrow would cut every time down to its day if the first is a plain date.
        if starts_as_date(listed) and {*map(type, listed)} not in ({date}, {datetime}):
            values, code = as_instants(listed, str(place)), "M"
    if code in ("M", "m") and np.datetime_data(values.dtype)[0] in _COARSE_UNITS[code]:
        values = values.astype(f"{code}8[s]")
    return pa.array(values, from_pandas=True)


def _unwrapped(array: pa.Array) -> pa.Array:
    """An extension type, such as a UUID, is read as the type in which it is stored."""
    return array.storage if isinstance(array, pa.ExtensionArray) else array
