"""Finds the delimiter and the header from the first rows, and refuses a file that is ambiguous."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from graphbolt._io.files.parsing import Problem
from graphbolt._io.files.values import MISSING

IsHeader = Callable[[list[str]], object]
NUMBER = r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|\d{4}-\d\d-\d\d([T ].*)?"  # Or a date.
PAIR = re.compile(r"((?:node|vertex|id|node_?id|user|name)_?)1,\1[2]", re.IGNORECASE)
# "a b 0,5", "gi|1 gi|2" and "fe80::1 fe80::2" could as well be split at the spaces.
SPACED = re.compile(r"[^\s,;|]+ +[^\s,;|]+( +[^\s,;|]+(,\d\S*)?)+|(\S+(\||::)\S+( +|$)){2}[^|]*")


class Row(NamedTuple):
    line: int
    fields: list[str]
    is_prose: bool = False  # A space follows a delimiter, as it does in a title.

    def filled(self) -> int:
        """The number of fields, not counting the empty ones at the end."""
        return max((at + 1 for at, field in enumerate(self.fields) if field), default=0)

    def numbers(self) -> set[int]:
        return {at for at, field in enumerate(self.fields) if re.fullmatch(NUMBER, field)}

    def doubt(self, why: str) -> Problem:
        advice = f"header=True for a header, skip_lines={self.line} to ignore it, or header=False"
        return Problem(f"{self.fields!r:.120} {why}; pass {advice} for data", self.line)


def find_delimiter(top: Iterable[str], comment: str, skip: int) -> str:
    # Comments, quoted text and decimal commas, as in "1;2;0,5", say nothing of the delimiter.
    ignored = rf'(?m)^ *[\0{re.escape(comment)}].*|(?<![^\s,;|:])(")[^"]*(""[^"]*)*("|\Z)'
    lines = re.sub(rf"{ignored}|(?<=[;|]) *[-+]?[\d.]+,(?=\d)", r"\1", "\n".join(top)).split("\n")
    every = [it.strip(" ") for it in lines if it.strip(" \t,;|")]
    # Titles come at the top, so the later lines show best what a row looks like.
    lines = every[len(every) // 2 :]
    counts = {mark: sum(mark in it for it in lines) for mark in ("\t", ";", ",", "|", "::")}
    best = [mark for mark, count in counts.items() if count == max(counts.values())]
    # "1::Up, 2009" and "1 2 0,5" are settled by how they start, whatever marks follow.
    if lines and all(re.match(r"\d+::\S", it) for it in lines):
        return "::"
    is_rare = 2 * counts[best[0]] <= sum(len(it.split()) > 1 for it in lines)
    if is_rare or all(re.match(r"-?\d+ +-?\d+(\s|$)", it) for it in lines):
        return " "
    if best[0] == "\t":
        # A tab is seldom part of a value, but it can be padding after the real delimiter.
        return next((it for it in best if lines[-1].split("\t")[0].endswith(it)), "\t")
    best = [mark for mark in best if all(mark in it for it in every)] or best
    if len(best := best + [" "] * all(map(SPACED.fullmatch, lines))) > 1:
        raise Problem(f"{best[0]!r} or {best[1]!r} may be the delimiter; pass delimiter=", skip + 1)
    return best[0]


def mostly(form: str, rows: list[Row]) -> set[int]:
    """The columns in which over half of the values have this form."""
    cells = [it for row in rows for it in enumerate(row.fields) if it[1] not in MISSING]
    votes = Counter((at, bool(re.fullmatch(form, field))) for at, field in cells)
    return {at for at, _ in votes if votes[at, True] > votes[at, False]}


def find_header(rows: list[Row], is_known: IsHeader, is_sure: bool) -> Row | None:
    """``is_known`` recognises the header by its names. ``is_sure`` says that there is one."""
    width = min(row.filled() for row in rows[len(rows) // 2 :])
    numeric, least = mostly(NUMBER, rows[len(rows) // 2 :]), min(width, 2)

    def is_data(row: Row) -> bool:
        """A broken row counts too, so that it is reported, not skipped."""
        if 0 in row.numbers() & numeric or len(row.numbers()) == sum(map(bool, row.fields)):
            return True
        words = [it for at, it in enumerate(row.fields) if at in numeric]
        is_wordless = row.filled() >= least and all(it in MISSING for it in words)
        return is_wordless or (row.filled() >= width and bool(row.numbers() & numeric))

    start = next((at for at, row in enumerate(rows) if is_data(row)), len(rows))
    for at, header in enumerate(rows[: start + 11]):
        # pandas writes ",0,1" above an index and unnamed columns.
        if is_known(header.fields) or (at <= start and header.fields[:3] == ["", "0", "1"]):
            ends = mostly(NUMBER, rows[at + 1 :]) & {0, 1}
            for row in filter(is_data, rows[:at]):
                fits = row.numbers() & {0, 1} == ends and len(row.fields) == len(header.fields)
                if 0 in row.numbers() or (fits and row.is_prose <= header.is_prose):
                    raise row.doubt(f"may be data, but line {header.line} looks like the header")
            return header
    # Nothing above the start is data, so the last row there with two names is the header.
    above = [it for it in rows[:start] if it.filled() >= least and not it.numbers() & numeric]
    *titles, header = above or [rows[min(start, len(rows) - 1)]]
    below = {it for row in rows if row.line > header.line for it in row.fields}
    for title in titles:
        if title.filled() == header.filled() and " " not in "".join(title.fields):
            raise title.doubt("may be a title, the header or an edge")
    if is_sure and header.is_prose > rows[-1].is_prose and not numeric:
        raise header.doubt("may be a title, since only it has a space after the delimiter")
    if is_sure or is_data(header):
        is_pair = PAIR.fullmatch(",".join(header.fields[:2])) and below.isdisjoint(header.fields)
        return header if is_sure or is_pair else None
    words = [it for at, it in enumerate(header.fields) if at in numeric and it[:1].isalpha()]
    if not words or below.intersection(filter(None, header.fields[:2])):
        raise header.doubt("may be the header, or data with a broken number")
    return header


def check_headless(rows: list[Row], remarks: dict[int, str]) -> None:
    """Refuses a first row that may be words, pandas' 0,1 or a matrix's sizes, and not data."""
    names, numbers = rows[0].fields[:3], rows[0].numbers()
    is_new = not any(set(names[:2]) & set(row.fields[:2]) for row in rows[1:])
    is_odd = is_new and not (numbers and numbers == rows[-1].numbers())
    if is_odd or names in (["0", "1"], ["0", "1", "2"]) or "MatrixMarket" in str(remarks):
        raise rows[0].doubt("may be a header")


def check_counts(rows: list[Row], below: int) -> None:
    """Refuses a first row that may say how many nodes and edges follow it."""
    *sizes, edges = (int(it) if it.isdecimal() else -1 for it in rows[0].fields[:3])
    ids = [int(it) for row in rows[1:] for it in row.fields[:2] if it.isdecimal()]
    if edges == below > 1 and ids and max(ids) <= max(sizes, default=-1):
        raise rows[0].doubt("may be the counts of the nodes and of the edges below it")
