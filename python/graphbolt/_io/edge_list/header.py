"""Tells the title, the header and the first edge apart, from the first rows."""

import re
from collections.abc import Container
from dataclasses import dataclass

from graphbolt._io.edge_list.columns import named_ends, numbered_ends, positions
from graphbolt._io.edge_list.options import Options
from graphbolt._io.edge_list.problem import Problem, shown
from graphbolt._io.edge_list.rows import NUMBER, Row
from graphbolt._io.edge_list.values import DATE, MISSING


@dataclass
class Top:
    header: Row | None
    body: list[Row]
    unproven: bool = False
    """Whether the first row is taken for an edge only because nothing shows it to be a header."""
    title: Row | None = None
    """The last line above an unproven row. It is a title only if that row is a header."""


def filled(row: Row) -> int:
    """The number of fields, not counting the empty ones at the end."""
    return max(at for at, field in enumerate(row.fields) if field) + 1


def numeric_columns(rows: list[Row], form: re.Pattern[str] = NUMBER) -> list[int]:
    """The columns in which over half of the values are numbers or dates."""
    votes: dict[int, int] = {}
    for row in rows:
        for at, field in enumerate(row.fields):
            if field.lower() not in MISSING:
                votes[at] = votes.get(at, 0) + (1 if form.fullmatch(field) else -1)
    return sorted(at for at, vote in votes.items() if vote > 0)


def column_kinds(rows: list[Row], width: int) -> list[str]:
    """What each column mostly holds. One with no values counts as numbers."""
    numbers, dates = numeric_columns(rows), numeric_columns(rows, DATE)
    used = {at for row in rows for at, it in enumerate(row.fields) if it.lower() not in MISSING}
    return [
        "date" if at in dates else "number" if at in numbers or at not in used else "text"
        for at in range(width)
    ]


def not_an_edge(row: Row) -> Problem:
    return Problem(
        f"{shown(row.fields[0])} is not an edge, and no header follows; "
        f"if it is a title, pass skip_lines={row.line}",
        row.line,
    )


def is_recognised(fields: list[str], options: Options) -> bool:
    """Whether these hold the names that were asked for, or else those of an edge's two ends."""
    if options.named:
        return all(positions(name, fields) for name in options.named)
    return all(named_ends(fields).values())


def find_header(rows: list[Row], options: Options, spaced: Container[int] = ()) -> Top:
    """``spaced`` holds the lines that have a space after a delimiter, as prose does."""
    if options.header is False:
        return Top(None, rows)
    # Titles come at the top, so the later rows show best what an edge looks like.
    later = rows[len(rows) // 2 :]
    numeric, width = numeric_columns(later), min(map(filled, later))

    for at, row in enumerate(rows):
        if is_recognised(row.fields, options) and (options.named or not _has_number(row, numeric)):
            return Top(row, rows[at + 1 :])
        if _is_pandas_default(row):
            return Top(row, rows[at + 1 :])
        if _may_be_edge(row, numeric, width):
            break
    else:
        at = len(rows)
    # Nothing above this row can be an edge, so the last full line there is the header.
    above = [it for it in rows[:at] if filled(it) >= max(width, 2) and not _has_number(it, numeric)]
    if above:
        *titles, header = above
        for title in titles:
            if filled(title) == filled(header) and not any(" " in it for it in title.fields):
                raise Problem(
                    f"{shown(title.fields)} may be a title, the header or an edge; pass "
                    "skip_lines= to reach the header, or header=False if there is none",
                    title.line,
                )
        words = [it for at, it in enumerate(header.fields) if at in numeric]
        is_worded = any(it[0].isalpha() for it in words if it.lower() not in MISSING)
        if not (is_worded or options.header or options.named):
            raise Problem(
                f"{shown(header.fields)} may be the header, or an edge with a broken number; "
                "pass header=True if it is the header, or else correct it or pass header=False",
                header.line,
            )
        return Top(header, rows[rows.index(header) + 1 :])

    if at == len(rows):
        return Top(None, rows)
    first, rest = rows[at], rows[at + 1 :]
    for row in rest[:10]:
        if not _has_number(row, numeric) and is_recognised(row.fields, options):
            end = rows.index(row)
            body = rows[end + 1 :]
            if len(first.fields) != len(row.fields) and not _has_number(first, numeric):
                return Top(row, body)
            if all(_is_title(it, row, body, spaced) for it in rows[at:end]):
                return Top(row, body)
            raise Problem(
                f"{shown(first.fields)} may be an edge, but line {row.line} looks like the header; "
                f"pass skip_lines={row.line - 1} if it is, or header=False if it is an edge too",
                first.line,
            )
    if (options.header or options.named) and at and _has_number(first, numeric):
        return Top(rows[at - 1], rows[at:])
    if options.header or options.named or _is_numbered_pair(first, rest):
        return Top(first, rest)
    if at and not numeric:
        return Top(None, rows[at:], unproven=True, title=rows[at - 1])
    return Top(None, rows, unproven=not _has_number(first, numeric))


def _is_pandas_default(row: Row) -> bool:
    """Whether this is ``,0,1``: a blank above the index, and then the columns' numbers."""
    return len(row.fields) > 2 and row.fields == ["", *map(str, range(len(row.fields) - 1))]


def _is_title(row: Row, header: Row, body: list[Row], spaced: Container[int]) -> bool:
    """Whether a row above a recognised header is unlike the edges below that."""
    if NUMBER.fullmatch(row.fields[0]):
        return False
    if filled(row) < 2 or (row.line in spaced and header.line not in spaced):
        return True
    numeric = numeric_columns(body)
    return any(
        bool(NUMBER.fullmatch(field)) != (at in numeric) for at, field in enumerate(row.fields[:2])
    )


def _has_number(row: Row, numeric: list[int]) -> bool:
    return any(NUMBER.fullmatch(row.fields[at]) for at in numeric if at < len(row.fields))


def _may_be_edge(row: Row, numeric: list[int], width: int) -> bool:
    """Whether a row may be an edge. A broken edge counts, so that it is reported, not skipped."""
    values = [field for field in row.fields if field]
    if all(map(NUMBER.fullmatch, values)):
        return True
    if len(values) < 2 or filled(row) < width:
        return False
    if not numeric:
        return True
    words = [row.fields[at].lower() for at in numeric if at < len(row.fields)]
    if all(word in MISSING for word in words):
        return True
    # A title such as "Roads, 2024" has a number too, but seldom the width of the table.
    return _has_number(row, numeric) and (
        filled(row) <= max(width, numeric[-1] + 1) or bool(NUMBER.fullmatch(row.fields[0]))
    )


def _is_numbered_pair(row: Row, rest: list[Row]) -> bool:
    """Whether this is a header such as ``node1,node2``, above names that are not of that form."""
    if not (ends := numbered_ends(row.fields)):
        return False
    stem = row.fields[ends["src"][0]][:-1]
    return not any(field.startswith(stem) for it in rest for field in it.fields)
