"""Delimited text: settles the layout from the first rows, and then streams the rest."""

import re
from collections.abc import Callable, Iterator
from itertools import dropwhile, islice

import pyarrow.compute as pc

from graphbolt._io.files import rows, source
from graphbolt._io.files.layout import IsHeader, Row, find_delimiter, find_header, mostly
from graphbolt._io.files.parsing import Parsing, Problem
from graphbolt._io.files.values import DATE, Cells

SAMPLE = 200  # The layout is found from this many rows.
# The last name of a header may stand for all the remaining columns, as it does in JODIE's files.
SEVERAL = re.compile(r"list|feat(ure)?s|vector|embedding|\.\.\.", re.IGNORECASE)
KINDS = {"text": "(?s).*", "number": r"[-+]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?", "date": DATE}
UNEVEN = "quote any value with a delimiter or decimal comma. An adjacency list is not supported"


class TextFile:
    def __init__(self, path: str, parsing: Parsing, is_known: IsHeader, is_sure: bool):
        self._path, self._parsing, self._skip = path, parsing, parsing.skip_lines
        self._comment = "#%" if parsing.comment is None else parsing.comment
        lines = (it for _, text in self._blocks() for it in text.split("\n"))
        top = list(islice(dropwhile(lambda it: it.lstrip()[:1] in self._comment, lines), SAMPLE))
        # If the first line is all one name, this is a single column, whose values may have spaces.
        lone = "," if top and is_known([top[0].strip(' "')]) else None
        self._mark = parsing.delimiter or lone or find_delimiter(top, self._comment, self._skip)
        comments: dict[int, str] = {}
        if not (head := list(islice(self._rows(comments.__setitem__), SAMPLE))):
            raise Problem("there are no rows, or only comments; if names start so, pass comment=''")

        header = None if parsing.header is False else find_header(head, is_known, is_sure)
        self.remarks = {at: it for at, it in comments.items() if at < (header or head[0]).line}
        # The last comment may name the columns, as "# FromNodeId ToNodeId" does.
        line, text = max(self.remarks.items(), default=(0, ""))
        self.last_remark = last = Row(line, self._split(text[1:]))
        fits = head[0].filled() <= last.filled() <= len(head[0].fields)
        is_named = is_known(last.fields) or (parsing.header and not last.numbers())
        is_free = head[0].numbers() if parsing.header else is_sure or not header
        if fits and is_named and is_free and parsing.header is not False:
            header = header if header and is_known(header.fields) else last
        self.header, self.line = header, (first := header or head[0]).line
        self.body = [it for it in head if it.line > first.line or not header]
        if header:
            self._skip = header.line + "".join(header.fields).count("\n")

        # Fields that are empty at the end of every row come from trailing delimiters.
        alike = [it for it in [first, *self.body] if len(it.fields) == len(first.fields)]
        self.width, self.names = max(it.filled() for it in alike), header.fields if header else []
        surplus = min((it.filled() for it in self.body), default=0) - self.width
        # A small surplus may come from row names or decimal commas, which shift the columns.
        if header and surplus > (0 if SEVERAL.search(self.names[-1]) else self.width):
            self.names, self.width = self.names[:-1] + [""] * (surplus + 1), self.width + surplus
        elif not header and parsing.header is None and first.filled() == 1 < head[-1].filled():
            raise first.doubt("is not like the rows below, and no header follows")
        found = {at: kind for kind, form in KINDS.items() for at in mostly(form, self.body)}
        self.kinds = [found.get(at, "number") for at in range(max(self.width, len(first.fields)))]
        self.splitter = rows.Splitter(self._mark, self._comment, self._check_comment)

    def _blocks(self, progress: bool | None = False) -> source.Blocks:
        return source.read_blocks(self._path, self._parsing.encoding, self._skip, progress)

    def _rows(self, keep: Callable[[int, str], None]) -> Iterator[Row]:
        for table, lines in rows.Splitter(self._mark, self._comment, keep).runs(self._blocks()):
            for line, row in zip(lines, table[:SAMPLE].to_pylist(), strict=False):
                is_prose = any(it.startswith(" ") for it in row.values())
                yield Row(line, [it.strip() for it in row.values()], is_prose)

    def _split(self, comment: str) -> list[str]:
        hidden = re.sub(rows.QUOTED, lambda it: it[0].replace(self._mark, "\0"), comment)
        fields = hidden.split(self._mark.strip(" ") or None)
        return [it.strip(' \t"').replace("\0", self._mark) for it in fields]

    def _check_comment(self, line: int, text: str) -> None:
        """Refuses a line such as ``#x,y``, which may be an edge from the node ``#x``."""
        row = Row(line, self._split(text[1:]))
        numeric = [
            at for at, it in enumerate(self.kinds[: self.width]) if it != "text" and self.body
        ]
        # A space after the mark shows a comment, unless names may hold one, as "# 2 pencil" does.
        is_prose = self._mark == " " or 0 in numeric or self._mark + " " in text or line < self.line
        is_joined = text[1:2].strip() or not (is_prose or self.width == 1)
        fits = is_joined and row.filled() <= self.width <= len(row.fields)
        is_like = not numeric or any(at in row.numbers() or at >= row.filled() for at in numeric)
        if fits and is_like and self._parsing.comment is None:
            advice = f"pass comment={text[0]!r} to skip such lines, or comment='' to read them"
            raise Problem(f"{text!r:.120} may be a comment or an edge; {advice}", line)

    def cells(self, wanted: dict[str, int], progress: bool | None) -> Iterator[dict[str, Cells]]:
        splitter, width = self.splitter, max(self.width, max(wanted.values(), default=0) + 1)
        for table, lines in splitter.runs(self._blocks(progress)):
            cause = f"has {table.num_columns} fields, not {width}; {UNEVEN}"
            if table.num_columns < width:
                raise Problem(f"the row {cause}", lines[0])
            for extra in map(splitter.trimmed, table.columns[width:]):
                Cells("the row with", extra, lines).refuse(pc.not_equal(extra, ""), cause)
            cells = {it: Cells(it, splitter.trimmed(table[at]), lines) for it, at in wanted.items()}
            if self.header and not self.header.numbers() and len(wanted) > 1:
                same = [pc.equal(cells[it].values, self.names[at]) for it, at in wanted.items()]
                cells[next(iter(wanted))].refuse(pc.and_(*same[:2]), "repeats the header")
            yield cells
