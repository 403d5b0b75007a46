"""Checks a column of node names, and reads it as integers in whatever form they are written."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbolt._io.edge_list.batch import Array, Batch, is_text, matches, to_numpy
from graphbolt._io.edge_list.problem import Problem
from graphbolt._io.edge_list.values import MISSING

WORD_AMONG_INTEGERS = (
    "is not an integer, as the other names are; correct the row, or pass nodes='text'"
)


class NamesAreText(Exception):
    """Raised for a name such as ``007``, which is all digits but would change as an int64."""


def present(batch: Batch, role: str) -> pa.Array:
    values, kinds = batch.columns[role], pa.types
    if is_text(values):
        is_there = pc.not_equal(values, "")
    elif kinds.is_integer(values.type) or kinds.is_floating(values.type) or values.null_count:
        is_there = pc.invert(values.is_null(nan_is_null=True))
    else:
        raise Problem(f"the {role} column holds {values.type}, not integers or text; pass {role}=")
    batch.require(role, is_there, "is missing; fill it in, or remove the row")
    if batch.unit == "line" and not isinstance(batch.places, range):
        one_line = pc.invert(pc.match_substring(values, "\n"))
        batch.require(role, one_line, "runs over several lines; close its quote")
    return values


def integers(batch: Batch, role: str, rule: str | None) -> Array:
    """The column as int64. With no ``rule``, a name like ``007`` raises :class:`NamesAreText`."""
    values = present(batch, role)
    cause = "is not an integer; correct or remove the row"
    if rule is None:
        cause = WORD_AMONG_INTEGERS
    if pa.types.is_floating(values.type):
        exact = 2 ** (np.finfo(to_numpy(values).dtype).nmant + 1)
        batch.require(role, np.abs(to_numpy(values)) < exact, "is too large for a float to name")
        return to_numpy(batch.cast(role, values, pa.int64(), cause))
    if is_text(values):
        digits = values
        if pc.ascii_is_decimal(values).false_count:
            values = as_digits(batch, role, values, cause)
            digits = pc.ascii_ltrim(values, "-")
        if rule is None:
            padded = pc.and_(pc.starts_with(digits, "0"), pc.greater(pc.binary_length(digits), 1))
            if padded.true_count:
                raise NamesAreText
    try:
        cause = "does not fit in 64 bits; pass nodes='text'"
        return to_numpy(batch.cast(role, values, pa.int64(), cause))
    except Problem:
        if rule is None:
            raise NamesAreText from None
        raise


def as_digits(batch: Batch, role: str, text: pa.Array, cause: str) -> pa.Array:
    """Accepts a sign, pandas' ``7.0``, R's ``1e+05`` and the 18 decimals of ``numpy.savetxt``.

    A spreadsheet's ``1.23457E+11`` has lost digits, so it is refused.
    """
    if matches(text, r"-?\d+").true_count == len(text):
        return text
    saved = matches(text, r"-?\d(E|(\.\d\d?|\.\d{15,})?e)\+(0\d|1[0-4])")
    if saved.true_count:
        floats = pc.if_else(saved, text, "0").cast(pa.float64())
        text = pc.if_else(
            saved, batch.cast(role, floats, pa.int64(), cause).cast(pa.string()), text
        )
    # Exactly three zeros after the point may be a thousands separator, as in 1.000.
    whole = matches(text, r"[-+]?\d+(\.(0|00|0000+))?")
    if whole.false_count and (word := text.filter(pc.invert(whole))[0].as_py()).lower() in MISSING:
        # Do not simply advise nodes='text', which would merge all the missing ends into one node.
        advice = "fill it in, remove the row, or take other columns with src= and dst="
        if cause == WORD_AMONG_INTEGERS and word.isalpha():
            advice += "; pass nodes='text' only if it is one node's name"
        cause = f"is not an integer, but marks a missing value; {advice}"
    batch.require(role, whole, cause)
    return pc.replace_substring_regex(text, r"^\+|\.0+$", "")
