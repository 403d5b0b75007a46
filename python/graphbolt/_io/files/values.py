"""Reads a column of text as numbers or dates, and reports the first value that is neither."""

import bisect
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graphbolt._io.files.parsing import Problem

# As databases, spreadsheets, R and pandas write them. In a key, case matters: "Nan" is a name.
MISSING = ("", "\\N", "#N/A", "N/A", "n/a", "NA", "<NA>", "NaN", "nan", "NULL", "null", "None")
LOWER_MISSING = [mark.lower() for mark in MISSING]
DATE = re.compile(r"\d{4}-\d\d-\d\d.*")


class Cells(NamedTuple):
    """Part of a column, with the line or row that each value came from."""

    name: str
    values: pa.Array
    places: Sequence[int]
    unit: str = "line"

    def problem(self, row: int, cause: str) -> Problem:
        shown = "" if (value := self.values[row].as_py()) in ("", None) else f" {value!r:.99}"
        return Problem(f"{self.name}{shown} {cause}", self.places[row], self.unit)

    def refuse(self, is_bad: Any, cause: str) -> None:
        if pc.any(is_bad).as_py():
            raise self.problem(pc.index(is_bad, True).as_py(), cause)

    def cast(self, values: pa.Array, to: pa.DataType, cause: str) -> pa.Array:
        if (cast := try_cast(values, to)) is not None:
            return cast
        # Arrow does not say which row fails, so this bisects to find it.
        ends = range(1, len(values))
        row = bisect.bisect(ends, False, key=lambda end: try_cast(values[:end], to) is None)
        raise self.problem(row, cause)


def try_cast(values: pa.Array, to: pa.DataType) -> pa.Array | None:
    try:
        return values.cast(to)
    except pa.ArrowInvalid:
        return None


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def numbers(cells: Cells, decimal: str, as_floats: bool = False) -> pa.Array:
    text = nulled(cells.values)
    if not as_floats and pc.all(matches(text, r"[-+]?\d+")).as_py():
        return cells.cast(pc.ascii_ltrim(text, "+"), pa.int64(), "does not fit in 64 bits")
    other = "." if decimal == "," else ","
    cause = f"has a {other!r}; pass decimal={other!r} if that is the decimal mark, or remove it"
    cells.refuse(pc.match_substring(text, other), cause)
    text = pc.replace_substring(text, ",", ".") if decimal == "," else text
    return cells.cast(text, pa.float64(), "is not a number; in a column of dates, write 2024-01-31")


def dates(cells: Cells) -> pa.Array:
    text, cause = nulled(cells.values), "is not an ISO date; write it as 2024-01-31 12:00:00"
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        # A failing cast is slow for every row, so try the first row alone first.
        if try_cast(text[:1], kind) and (stamps := try_cast(text, kind)):
            return stamps
    # Arrow takes six decimals, no space before a zone, and a zone on all the dates or on none.
    text = pc.replace_substring_regex(text, r"(\.\d{6})\d+| ?UTC$| ([-+Z])", r"\1\2")
    text = pc.replace_substring_regex(text, r"^.{10}$", r"\0T00")
    return cells.cast(pc.replace_substring_regex(text, r"^.{11}[\d:.]+$", r"\0Z"), kind, cause)


def nulled(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(LOWER_MISSING)), None, text)


def parse_values(text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    """The column as int64, float64, bool or timestamp. Errors count the rows from 1."""
    cells = Cells("the value", text, range(1, len(text) + 1), "row")
    first = next((it[0].as_py() for part in text.chunks if (it := nulled(part).drop_null())), "")
    if first.lower() in ("true", "false"):
        return cells.cast(nulled(text), pa.bool_(), "is not true or false, as the first is")
    return dates(cells) if DATE.match(first) else numbers(cells, decimal)
