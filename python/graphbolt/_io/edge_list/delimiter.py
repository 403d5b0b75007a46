"""Finds the delimiter from the first rows. Unlike ``csv.Sniffer``, it refuses an ambiguous file."""

import re

from graphbolt._io.edge_list.problem import Problem, shown
from graphbolt._io.edge_list.rows import Records, Row
from graphbolt._io.edge_list.source import Block

DECIMAL_COMMA = re.compile(r"[-+]?[\d.]+,\d+([eE][-+]?\d+)?")
TWO_INTEGERS = re.compile(r"\d+ +\d+( |$)")
NETWORKX = re.compile(r"\S+[ \t,]\S+[ \t,]\{('.*': .*)?\}\s*")


def find_delimiter(sample: Block, marks: str) -> str:
    for at, text in enumerate(sample.text.split("\n")):
        if "{" in text and NETWORKX.fullmatch(text) and not text.startswith(tuple(marks)):
            raise Problem(
                f"{shown(text)} ends in NetworkX's dictionary of attributes, which is not "
                "supported; write the file with data=['weight'] or data=False",
                sample.line + at,
            )
    fits = {mark: _fitting(sample, mark, marks) for mark in "\t;,| "}
    spaced = fits.pop(" ")
    most = max(map(len, fits.values()))
    if not most or 2 * most < len(spaced):
        return " "
    best = [mark for mark, rows in fits.items() if len(rows) == most]
    if "\t" in best:
        # A tab is seldom part of a value, but it can be padding after the real delimiter.
        best = [mark for mark in best if fits["\t"][-1].fields[0].endswith(mark)] or ["\t"]
    if "," in best and len(best) == 2:
        other = next(mark for mark in best if mark != ",")
        if all(_has_only_decimal_commas(row) for row in fits[other][-(most // 2 + 1) :]):
            best = [other]

    mark, rows = best[0], fits[best[0]]
    if len(spaced) >= most:
        # "1 2 0,5" and "1 2<tab>3" are separated by whitespace, though each holds another mark.
        later = [row.fields[0] for row in rows[len(rows) // 2 :]]
        if all(map(TWO_INTEGERS.match, later)) and mark not in spaced[-1].fields[1]:
            return " "
        # "a b 0,5" and "gi|1 gi|2" could be split at the spaces or at the other mark.
        if mark == ",":
            rival = all(len(row.fields) > 2 and _has_only_decimal_commas(row) for row in spaced)
        else:
            rival = mark == "|" and all(_has_only_inner_bars(row) for row in spaced)
        best += [" "] * rival
    if len(best) > 1:
        raise Problem(
            f"the fields may be separated by {best[0]!r} or by {best[1]!r}; pass delimiter=",
            rows[0].line,
        )
    return mark


def _has_only_decimal_commas(row: Row) -> bool:
    return "," not in row.fields[0] and all(
        "," not in field or DECIMAL_COMMA.fullmatch(field) for field in row.fields
    )


def _has_only_inner_bars(row: Row) -> bool:
    return all("|" in field[1:-1] for field in row.fields[:2])


def _fitting(sample: Block, delimiter: str, marks: str) -> list[Row]:
    """The rows that this delimiter cuts into two values or more."""
    records, rows = Records(sample, iter(()), delimiter, marks), []
    while True:
        try:
            row = next(records)
        except Problem:
            continue
        except StopIteration:
            break
        if sum(map(bool, row.fields)) > 1:
            rows.append(row)
    return rows
