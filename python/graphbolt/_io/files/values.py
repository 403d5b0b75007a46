"""Reads a column of text as numbers or dates, and reports the first value that is neither."""

import re
from bisect import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graphbolt._io.files.parsing import Problem

# As databases, spreadsheets, R and pandas write them. In a key, case matters: "Nan" is a name.
MISSING = ("", "\\N", "#N/A", "N/A", "n/a", "NA", "<NA>", "NaN", "nan", "NULL", "null", "None")
PERIODS = "holds pandas' periods; convert them with .dt.end_time, or for keys .astype(str)"
DATE = r"\d{4}-\d\d-\d\d.*"


class Cells(NamedTuple):
    """Part of a column, with the line or row that each value came from."""

    name: str
    values: pa.Array
    places: Sequence[int]
    unit: str = "line"

    def refuse(self, is_bad: Any, cause: str) -> None:
        if pc.any(is_bad).as_py():
            value = self.values[row := pc.index(is_bad, True).as_py()].as_py()
            shown = "" if value in ("", None) else f" {value!r:.99}"
            raise Problem(f"{self.name}{shown} {cause}", self.places[row], self.unit)

    def cast(self, values: pa.Array, to: pa.DataType, cause: str) -> pa.Array:
        if (cast := try_cast(values, to)) is None:
            # Arrow does not say which row fails, so this bisects to find it.
            row = bisect(range(1, len(values)), False, key=lambda n: not try_cast(values[:n], to))
            self.refuse(pa.array([False] * row + [True]), cause)
        return cast


def try_cast(values: pa.Array, to: pa.DataType) -> pa.Array | None:
    try:
        return values.cast(to, safe=to != pa.float64())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def is_period(field: pa.Field) -> bool:
    """Arrow stores a period as a plain count of days or months, which would pass for a number."""
    return "pandas.period" in f"{field.type} {field.metadata}"


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def parse_cells(cells: Cells, decimal: str, keep_integers: bool = True) -> pa.Array:
    """The first value that is not missing says whether these are dates, booleans or numbers."""
    is_missing = pc.is_in(pc.ascii_lower(cells.values), pc.ascii_lower(MISSING))
    text = pc.if_else(is_missing, None, cells.values)
    first = text[at].as_py() if (at := pc.index(is_missing, False).as_py()) >= 0 else ""
    if first.lower() in ("true", "false"):
        return cells.cast(text, pa.bool_(), "is not true or false, as the first is")
    if re.match(DATE, first):
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            # A failing cast is slow for every row, so try the first row alone first.
            if try_cast(pa.array([first]), kind) and (stamps := try_cast(text, kind)):
                return stamps
        # Arrow takes six decimals, no space before a zone, and a zone on all dates or on none.
        text = pc.replace_substring_regex(text, r"(\.\d{6})\d+| ?UTC$| ([-+Z])", r"\1\2")
        text = pc.replace_substring_regex(text, r"^.{10}$", r"\0T00")
        text = pc.replace_substring_regex(text, r"^.{11}[\d:.]+$", r"\0Z")
        return cells.cast(text, kind, "is not an ISO date; write it as 2024-01-31 12:00:00")
    if keep_integers and pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(text, "+-"))).as_py():
        return cells.cast(pc.ascii_ltrim(text, "+"), pa.int64(), "is not a 64-bit integer")
    other = "." if decimal == "," else ","
    cause = f"has a {other!r}; pass decimal={other!r} if that is the decimal mark, or remove it"
    cells.refuse(pc.match_substring(text, other), cause)
    text = pc.replace_substring(text, ",", ".") if decimal == "," else text
    advice = "in a column of dates, write 2024-01-31"
    if not re.search(r"\d", first):
        advice = "to number a column of classes, use numpy.unique(column, return_inverse=True)[1]"
    return cells.cast(text, pa.float64(), f"is not a number; {advice}")


def parse_values(text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    """The column as int64, float64, bool or timestamp. Errors count the rows from 0."""
    return parse_cells(Cells("the value", text, range(len(text)), "row"), decimal)
