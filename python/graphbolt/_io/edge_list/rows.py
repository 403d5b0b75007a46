"""Cuts blocks of lines into fields, and keeps the line of each row.

A block in which each line is empty or one complete row goes to Arrow's CSV parser. Arrow cannot say
which line a row came from, so any other block (one with a comment, a ragged row or a quoted line
break) goes to Python's slower ``csv``, which can. Both give the same fields.
"""

import importlib.util
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graphbolt._io.edge_list.batch import Array, Batch
from graphbolt._io.edge_list.problem import Problem, shown
from graphbolt._io.edge_list.source import Block

COMMENT_MARKS = "#%"
NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|\d{4}-\d\d-\d\d([T ].*)?", re.ASCII)
# Without a limit, one open quote would take the rest of a large file into memory.
LONGEST_FIELD = 1 << 26


def _own_csv() -> Any:
    """A private copy of ``csv``'s parser, so that our field limit affects no other code."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(LONGEST_FIELD)
    return module


csv = _own_csv()


class Row(NamedTuple):
    line: int
    fields: list[str]


@dataclass
class Table:
    """How the rows of a file look."""

    delimiter: str
    comment: str | None
    columns: dict[str, int]
    width: int
    why: str
    """What set the width, as part of an error message, such as "line 1 has"."""
    numeric: list[int]
    """The columns that mostly hold numbers or dates."""

    def check_comment(self, line: int, text: str) -> None:
        """Refuses a line such as ``#x,y``, which may be an edge from the node ``#x``."""
        if self.comment is not None or not text[1:2].strip():
            return
        fields = split(text, self.delimiter)
        if len(fields) < self.width or any(fields[self.width :]):
            return
        bare = [fields[0][1:], *fields[1:]]
        others = [at for at in self.numeric if at] or self.numeric
        if not others or any(not bare[at] or NUMBER.fullmatch(bare[at]) for at in others):
            raise Problem(
                f"{shown(text)} may be a comment or an edge; pass comment={text[0]!r} to skip "
                "such lines, or comment='' to read them",
                line,
            )

    def check_width(self, row: Row) -> None:
        if len(row.fields) >= self.width and not any(row.fields[self.width :]):
            return
        count = len(row.fields)
        if count > self.width and self.delimiter == ",":
            fix = "put quotes around a value that holds a comma, a decimal comma included"
        elif self.delimiter == " ":
            fix = "give every row the same fields (an adjacency list is not supported)"
        else:
            fix = f"give every row the same fields, separated by {self.delimiter!r}"
        raise Problem(
            f"{shown(row.fields)} is {count} field{'s' * (count != 1)}, but "
            f"{self.why} {self.width}; {fix}, or remove what is not an edge",
            row.line,
        )


class Records:
    """The rows of one block, and of as many more as it takes to close an open quote."""

    def __init__(self, block: Block, more: Iterator[Block], delimiter: str, marks: str) -> None:
        self.comments: list[tuple[int, str]] = []
        self._lines, self._more = deque(block.text[:-1].split("\n")), more
        self._line, self._start = block.line - 1, 0
        self._delimiter, self._marks = delimiter, tuple(marks)
        mark, pad = re.escape(delimiter), " *" if delimiter == "\t" else "[ \t]*"
        self._padded = re.compile(f'(^|{mark}){pad}("(?:[^"]|"")*"){pad}(?={mark}|$)')
        self._reader = csv.reader(
            self._feed(), delimiter=delimiter, skipinitialspace=True, strict=True
        )

    def _feed(self) -> Iterator[str]:
        lines = self._lines
        while True:
            if not lines:
                if not self._start or (block := next(self._more, None)) is None:
                    return
                lines.extend(block.text[:-1].split("\n"))
            text = lines.popleft()
            self._line += 1
            if self._delimiter == " ":
                text = text.replace("\t", " ").strip(" ")
            elif '"' in text and not self._start:
                text = self._padded.sub(r"\1\2", text)
            if not self._start:
                bare = text.lstrip(" " if self._delimiter == "\t" else None)
                if bare.startswith(self._marks):
                    self.comments.append((self._line, bare))
                    continue
                self._start = self._line
            yield text + "\n"

    def __iter__(self) -> "Records":
        return self

    def __next__(self) -> Row:
        while True:
            self._start = 0
            try:
                fields = [field.strip() for field in next(self._reader)]
            except csv.Error as error:
                if "field limit" in str(error):
                    raise Problem(
                        f"a field has over {csv.field_size_limit():,} characters; close its "
                        "quote if that is left open, or else shorten it",
                        self._start,
                    ) from None
                raise Problem(
                    f"a quote is left open or has text after it ({error}); put quotes around "
                    'the whole field, and write a quote inside it as ""',
                    self._start,
                ) from None
            if any(fields):
                return Row(self._start, fields)


def split(text: str, delimiter: str) -> list[str]:
    """The fields of one line, or none if it is broken."""
    try:
        return next(Records(Block(1, text + "\n"), iter(()), delimiter, "")).fields
    except (Problem, StopIteration):
        return []


def batches(blocks: Iterator[Block], table: Table) -> Iterator[Batch]:
    marks = COMMENT_MARKS if table.comment is None else table.comment
    for block in blocks:
        if batch := _regular(block, table, marks):
            yield batch
            continue
        records = Records(block, blocks, table.delimiter, marks)
        places = []
        columns: dict[str, list[str]] = {role: [] for role in table.columns}
        for row in records:
            if len(row.fields) != table.width:
                table.check_width(row)
            places.append(row.line)
            for role, at in table.columns.items():
                columns[role].append(row.fields[at])
        for line, text in records.comments:
            table.check_comment(line, text)
        if places:
            yield Batch({role: pa.array(it, pa.string()) for role, it in columns.items()}, places)


def _regular(block: Block, table: Table, marks: str) -> Batch | None:
    text, delimiter = block.text, table.delimiter
    if any(
        mark in text and re.search(rf"\n[^\S\n]*{re.escape(mark)}", "\n" + text) for mark in marks
    ):
        return None
    quoted = '"' in text
    if delimiter == " ":
        text = text.replace("\t", " ")
    data = text.encode()
    if delimiter == " " and _has_loose_spaces(data):
        if quoted:
            return None
        while b"  " in data:
            data = data.replace(b"  ", b" ")
        data = data.replace(b"\n ", b"\n").replace(b" \n", b"\n").removeprefix(b" ")
    if quoted:
        # Arrow reads on through a misplaced quote, which would join rows.
        mark = f"\\x{ord(delimiter):02x}"
        sound = f'^(?:(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)[\n{mark}])*$'
        if not pc.match_substring_regex(pa.scalar(data), sound).as_py():
            return None

    count = len(split(text.lstrip("\n").partition("\n")[0], delimiter))
    if count < table.width:
        return None
    names = [str(at) for at in range(count)]
    wanted = sorted({names[at] for at in table.columns.values()} | set(names[table.width :]))
    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None

    fields = {name: parsed[name].combine_chunks() for name in wanted}
    pads = (it for it in " \t\v\f\x1c\x1d\x1e\x1f" if quoted or it != delimiter)
    if not text.isascii() or any(it in text for it in pads):
        fields = {name: pc.utf8_trim_whitespace(values) for name, values in fields.items()}
    columns = {role: fields[names[at]] for role, at in table.columns.items()}
    surplus = any(pc.max(pc.binary_length(fields[name])).as_py() for name in names[table.width :])
    if surplus or not pc.min(pc.binary_length(columns["src"])).as_py():
        return None
    return Batch(columns, _filled_lines(data, block.line, parsed.num_rows))


def _has_loose_spaces(data: bytes) -> bool:
    """Whether two of the spaces and line feeds may be side by side."""
    gaps = np.frombuffer(data, np.uint8) <= ord(" ")
    return bool(gaps[0] or (gaps[1:] & gaps[:-1]).any())


def _filled_lines(data: bytes, first: int, count: int) -> range | Array:
    feeds = np.frombuffer(data, np.uint8) == ord("\n")
    if np.count_nonzero(feeds) == count:
        return range(first, first + count)
    return first + np.flatnonzero(np.diff(np.flatnonzero(feeds), prepend=-1) > 1)
