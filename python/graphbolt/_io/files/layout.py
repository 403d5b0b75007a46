"""Finds the delimiter and the header from the first rows, and refuses a file that is ambiguous."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from graphbolt._io.files.parsing import Problem
from graphbolt._io.files.rows import QUOTED
from graphbolt._io.files.values import LOWER_MISSING

NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|\d{4}-\d\d-\d\d([T ].*)?", re.ASCII)
# "a b 0,5", "gi|1 gi|2" and "fe80::1 fe80::2" could as well be split at the spaces.
SPACED = re.compile(r"[^\s,]+ +[^\s,]+( +[^\s,]+(,\d\S*)?)+|(\S+(\||::)\S+( +|$)){2}[^|]*")


class Row(NamedTuple):
    line: int
    fields: list[str]
    is_prose: bool = False  # A space follows a delimiter, as it does in a title.

    def filled(self) -> int:
        """The number of fields, not counting the empty ones at the end."""
        return max((at + 1 for at, field in enumerate(self.fields) if field), default=0)

    def numbers(self) -> set[int]:
        return {at for at, field in enumerate(self.fields) if NUMBER.fullmatch(field)}

    def doubt(self, why: str) -> Problem:
        advice = f"header=True for a header, skip_lines={self.line} to ignore it, or header=False"
        return Problem(f"{self.fields!r:.120} {why}; pass {advice} for data", self.line)


def find_delimiter(lines: list[str], line: int) -> str:
    lines = re.sub(rf"(?<![^\s,;|:]){QUOTED}", "q", "\n".join(lines)).split("\n")
    lines = [it.strip(" ") for it in lines if it.strip(" \t,;|")]
    # Titles come at the top, so the later lines show best what a row looks like.
    lines = lines[len(lines) // 2 :]
    counts = {mark: sum(mark in it for it in lines) for mark in ("\t", ";", ",", "|", "::")}
    best = [mark for mark, count in counts.items() if count == max(counts.values())]
    # These settle it, whatever other marks follow: "1 2 0,5", "1::Up, 2009" and "1;2;0,5".
    signs = {" ": r"\d+ +\d+(\s.*)?", "::": r"\d+::\S.*", ";": r"[^,;]*(;[^,;]*(\d,\d[^,;]*)?)+"}
    for mark, sign in signs.items():
        if (mark != ";" or best == [";", ","]) and all(re.fullmatch(sign, it) for it in lines):
            return mark
    if 2 * counts[best[0]] < max(1, sum(len(it.split()) > 1 for it in lines)):
        return " "
    if best[0] == "\t":
        # A tab is seldom part of a value, but it can be padding after the real delimiter.
        return next((it for it in best if lines[-1].split("\t")[0].endswith(it)), "\t")
    if len(best := best + [" "] * all(map(SPACED.fullmatch, lines)) * (best != [";"])) > 1:
        raise Problem(f"{best[0]!r} or {best[1]!r} may separate the fields; pass delimiter=", line)
    return best[0]


def mostly(form: re.Pattern[str], rows: list[Row]) -> set[int]:
    """The columns in which over half of the values have this form."""
    cells = [
        it for row in rows for it in enumerate(row.fields) if it[1].lower() not in LOWER_MISSING
    ]
    votes = Counter((at, bool(form.fullmatch(field))) for at, field in cells)
    return {at for at, _ in votes if votes[at, True] > votes[at, False]}


def find_header(rows: list[Row], is_known: Callable[[Row], bool], is_sure: bool) -> Row | None:
    """``is_known`` recognises the header by its names. ``is_sure`` says that there is one."""
    later = rows[len(rows) // 2 :]
    numeric, width = mostly(NUMBER, later), min(row.filled() for row in later)

    def is_data(row: Row) -> bool:
        """A broken row counts too, so that it is reported, not skipped."""
        if 0 in row.numbers() & numeric or len(row.numbers()) == sum(map(bool, row.fields)):
            return True
        words = [it for at, it in enumerate(row.fields) if at in numeric]
        is_wordless = all(it.lower() in LOWER_MISSING for it in words)
        return row.filled() >= min(width, 2) and (is_wordless or bool(row.numbers() & numeric))

    start = next((at for at, row in enumerate(rows) if is_data(row)), len(rows))
    for at, header in enumerate(rows[: start + 11]):
        # pandas writes ",0,1" above an index and unnamed columns.
        if is_known(header) or (at <= start and header.fields[:3] == ["", "0", "1"]):
            ends = mostly(NUMBER, rows[at + 1 :]) & {0, 1}
            for row in filter(is_data, rows[:at]):
                fits = row.numbers() & {0, 1} == ends and len(row.fields) == len(header.fields)
                if 0 in row.numbers() or (fits and row.is_prose <= header.is_prose):
                    raise row.doubt(f"may be data, but line {header.line} looks like the header")
            return header
    # Nothing above the start is data, so the last row there with two names is the header.
    if not (above := [row for row in rows[:start] if row.filled() >= min(width, 2)]):
        return rows[start] if is_sure else None
    *titles, header = above
    for title in titles:
        if title.filled() == header.filled() and " " not in "".join(title.fields):
            raise title.doubt("may be a title, the header or an edge")
    if not is_sure and not any(
        it[:1].isalpha() for at, it in enumerate(header.fields) if at in numeric
    ):
        raise header.doubt("may be the header, or data with a broken number")
    return header
