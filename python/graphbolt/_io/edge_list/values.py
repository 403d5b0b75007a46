"""Reads the columns of weights and times."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbolt._io.edge_list.batch import Array, Batch, Column, is_text, matches, to_numpy
from graphbolt._io.edge_list.options import Options
from graphbolt._io.edge_list.problem import Problem
from graphbolt._native.dates import seconds

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n")
EXACT = 2**53
INEXACT = "is too large to be exact as a float; write every time as an integer"
DATE = re.compile(r"\d{4}-\d\d-\d\d.*")


def _numbers(batch: Batch, role: str, text: pa.Array, decimal: str, cause: str) -> pa.Array:
    if decimal == ",":
        no_point = pc.invert(pc.match_substring(text, ".")).fill_null(True)
        batch.require(role, no_point, "has a point, but decimal=','; remove thousands separators")
        text = pc.replace_substring(text, ",", ".")
    else:
        batch.require(
            role,
            pc.invert(pc.match_substring(text, ",")).fill_null(True),
            "has a comma; pass decimal=',' if that is the decimal mark, or else remove it",
        )
    return batch.cast(role, text, pa.float64(), cause)


def _check_type(role: str, values: pa.Array) -> None:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null
    if not any(kind(values.type) for kind in (*kinds, pa.types.is_boolean)):
        raise Problem(f"the {role} column holds {values.type}, not numbers; pass another {role}=")


def weights(batch: Batch, options: Options) -> Array:
    values = batch.columns["weight"]
    if not is_text(values):
        _check_type("weight", values)
        values = values.cast(pa.float64(), safe=False)
    else:
        absent = pc.is_in(pc.ascii_lower(values), pa.array(MISSING))
        values = pc.if_else(absent, None, values) if absent.true_count else values
        cause = "is not a number; correct it, or pass another column as weight="
        values = _numbers(batch, "weight", values, options.decimal, cause)
    numbers = to_numpy(values)
    batch.require("weight", ~np.isinf(numbers), "is infinite or too large; correct it")
    if options.missing_weight is not None:
        return np.where(np.isnan(numbers), options.missing_weight, numbers)
    cause = "is missing; say what such a row weighs, as with missing_weight=1.0"
    batch.require("weight", ~np.isnan(numbers), cause)
    return numbers


class Times:
    """Collects times: as integers while every time is whole, and as floats from then on."""

    def __init__(self, decimal: str) -> None:
        self.column = Column(np.int64)
        self._decimal = decimal
        self.are_dates: bool | None = None

    def add(self, batch: Batch) -> None:
        times = self._read(batch)
        if times.dtype.kind == "f":
            batch.require("time", np.isfinite(times), "is not a finite number; correct it")
            batch.require("time", np.abs(times) < EXACT, INEXACT)
            if (whole := times == np.floor(times)).all():
                times = times.astype(np.int64)
            elif self.column.dtype.kind == "i":
                earlier, self.column = self.column.take(), Column(np.float64)
                if earlier.size and not -EXACT < earlier.min() <= earlier.max() < EXACT:
                    cause = "has a fraction, but earlier times are too large for floats; round it"
                    batch.require("time", whole, cause)
                self.column.extend(earlier)
        elif self.column.dtype.kind == "f":
            batch.require("time", (times > -EXACT) & (times < EXACT), INEXACT)
        self.column.extend(times)

    def _read(self, batch: Batch) -> Array:
        values = batch.columns["time"]
        present = pc.not_equal(values, "") if is_text(values) else values.is_valid()
        batch.require("time", present, "is missing; fill it in, or remove the row")
        if pa.types.is_date(values.type):
            values = values.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(values.type):
            self.are_dates = True
            return _seconds(values)
        if pa.types.is_integer(values.type):
            return to_numpy(batch.cast("time", values, pa.int64(), "does not fit in 64 bits"))
        if not is_text(values):
            _check_type("time", values)
            return to_numpy(values.cast(pa.float64(), safe=False))

        if self.are_dates is None:
            self.are_dates = matches(values[:1], DATE.pattern).true_count == 1
        if self.are_dates:
            return _seconds(_dates(batch, values))
        if matches(values, r"-?\d+").true_count == len(values):
            return to_numpy(batch.cast("time", values, pa.int64(), "does not fit in 64 bits"))
        cause = "is not a number; write every time as a number, or every one as 2024-01-31 12:00:00"
        return to_numpy(_numbers(batch, "time", values, self._decimal, cause))


def _dates(batch: Batch, text: pa.Array) -> pa.Array:
    """Parses ISO dates. Arrow needs all or none to have a zone, so in a mix UTC is filled in."""
    kind = pa.timestamp("us", "UTC")
    for attempt in (pa.timestamp("us"), kind):
        try:
            # A failing cast is slow for every row, so try the first row alone first.
            text[:1].cast(attempt)
            return text.cast(attempt)
        except pa.ArrowInvalid:
            pass
    for pattern, replacement in (
        (r"(\.\d{6})\d+", r"\1"),
        (r" ?(UTC|Z)$", "Z"),
        (r"(:\d\d(?:\.\d+)?) ([-+]\d\d)", r"\1\2"),
        (r"^(\d{4}-\d\d-\d\d)$", r"\1T00"),
        (r"^(.{10}[T ][\d:.]+)$", r"\1Z"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    cause = "is not an ISO date, as the first time is; write it as 2024-01-31 12:00:00"
    return batch.cast("time", text, kind, cause)


def _seconds(stamps: pa.Array) -> Array:
    return seconds(to_numpy(stamps.cast(pa.int64())).view(f"M8[{stamps.type.unit}]"))
