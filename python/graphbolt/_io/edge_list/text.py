"""Delimited text: settles the layout from the first rows, and then streams the rest."""

import re
from collections.abc import Container, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbolt._io.edge_list.batch import Array, Batch
from graphbolt._io.edge_list.bipartite import check_one_kind
from graphbolt._io.edge_list.columns import check_guess, choose
from graphbolt._io.edge_list.delimiter import find_delimiter
from graphbolt._io.edge_list.header import (
    Top,
    column_kinds,
    filled,
    find_header,
    is_recognised,
    not_an_edge,
    numeric_columns,
)
from graphbolt._io.edge_list.lookalikes import check_counts, check_matrix, check_numbered_header
from graphbolt._io.edge_list.nodes import ENDS, Ends
from graphbolt._io.edge_list.options import Options
from graphbolt._io.edge_list.problem import Problem, shown
from graphbolt._io.edge_list.rows import COMMENT_MARKS, NUMBER, Records, Row, Table, batches, split
from graphbolt._io.edge_list.source import Block, Head

# Matches a single number. It does not match a date or an IP address, which are text names.
ONE_NUMBER = re.compile(r"[-+]?\d[\d,]*(\.\d+)?([eE][-+]\d+)?", re.ASCII)
# Missing values as databases, spreadsheets, R and pandas write them. Case matters: "Nan" is a name.
MISSING_NAMES = ("\\N", "#N/A", "N/A", "n/a", "NA", "<NA>", "NaN", "nan", "NULL", "null", "None")


class TextFile:
    def __init__(self, blocks: Iterator[Block], options: Options) -> None:
        self._options = options
        marks = COMMENT_MARKS if options.comment is None else options.comment
        self._head = Head(blocks, options.skip_lines, marks)
        delimiter = options.delimiter or find_delimiter(self._head.sample, marks)
        records = Records(self._head.sample, iter(()), delimiter, marks)
        rows = _sample_rows(records)
        if all(filled(row) < 2 for row in rows):
            raise Problem(
                f"{shown(rows[0].fields[0])} is one field, and an edge needs two; "
                "pass the file's delimiter=",
                rows[0].line,
            )

        above = [comment for comment in records.comments if comment[0] < rows[0].line]
        remark = self._commented_header(above[-1], rows, delimiter) if above else None
        lines = enumerate(self._head.sample.text.split("\n"), options.skip_lines + 1)
        self._spaced = {at for at, it in lines if delimiter in ",;" and f"{delimiter} " in it}
        self._top = top = Top(remark, rows) if remark else find_header(rows, options, self._spaced)
        self._model = model = top.header or top.body[0]
        if not top.header and len(model.fields) < 2:
            raise not_an_edge(model)
        # Fields that are empty at the end of every row come from trailing delimiters.
        width = max(filled(it) for it in [model, *top.body] if len(it.fields) == len(model.fields))
        asked = [at + 1 for at in options.columns.values() if isinstance(at, int)]
        width = min(max([width, 2, *asked]), len(model.fields))
        self._names = model.fields[:width] if top.header else []
        self._columns = columns = choose(options, self._names, width, model.line)
        self._kinds = column_kinds(top.body, width)
        numeric = [at for at in numeric_columns(top.body) if at < width]
        self._table = Table(
            delimiter, options.comment, columns, width, f"line {model.line} has", numeric
        )
        self._start = rows[0].line if remark else model.line
        for line, text in records.comments:
            if line < self._start and not top.header:
                self._table.check_comment(line, text)
        self._ends = {role: model.fields[columns[role]] for role in ("src", "dst")}
        counted = numeric_columns(top.body, ONE_NUMBER)
        self.has_text_nodes = bool(top.body) and any(
            columns[it] not in counted for it in self._ends
        )
        self.remarks = [comment for comment in records.comments if comment[0] < self._start]
        """The comments above the table, each with its line."""
        if top.header and not remark:
            self._start += 1 + sum(field.count("\n") for field in model.fields)

    def _commented_header(self, last: tuple[int, str], rows: list[Row], mark: str) -> Row | None:
        """The comment above the first row, if it names the columns as ``# FromNodeId ToNodeId``."""
        options = self._options
        fields = split(last[1][1:], mark)
        if options.header is False or len(fields) != len(rows[0].fields):
            return None
        if is_recognised(rows[0].fields, options):
            return None
        has_number = any(map(NUMBER.fullmatch, rows[0].fields))
        if is_recognised(fields, options):
            fits = has_number or bool(options.named) or not find_header(rows, options).header
        else:
            fits = has_number and bool(options.header) and not any(map(NUMBER.fullmatch, fields))
        return Row(last[0], fields) if fits else None

    def batches(self) -> Iterator[Batch]:
        missing = self._missing_names()
        for at, batch in enumerate(batches(self._head.onward(self._start), self._table)):
            if at == 0:
                # Check only now, because an error in the rows themselves is more helpful.
                check_guess(
                    self._options, self._names, self._kinds, self._columns, self._model.line
                )
            if self._top.header and self._options.nodes != "text":
                same = [pc.equal(batch.columns[role], name) for role, name in self._ends.items()]
                if not any(map(NUMBER.fullmatch, self._ends.values())):
                    batch.require(
                        "src",
                        pc.invert(pc.and_(*same)),
                        "repeats the header; remove it, or pass nodes='text' if it is an edge",
                    )
            for role in ENDS if len(missing) else ():
                batch.require(
                    role,
                    pc.invert(pc.is_in(batch.columns[role], missing)),
                    "may mark a missing value, and all such ends would be one node; fill it in or "
                    "remove the row, or pass nodes='text' if it is one node's name",
                )
            yield batch

    def _missing_names(self) -> pa.Array:
        """The text names to refuse. Integers have a check of their own."""
        if not (self.has_text_nodes and self._options.infers_nodes):
            return pa.array([], pa.string())
        places = [self._columns[role] for role in ENDS]
        names = {it for row in self._top.body for at, it in enumerate(row.fields) if at in places}
        # Among two-letter codes, NA is Namibia or North America.
        are_codes = all(re.fullmatch("[A-Z]{2}", name) for name in names)
        return pa.array([it for it in MISSING_NAMES if not (are_codes and it == "NA")])

    def check_edges(self, ends: Ends) -> None:
        """Runs the checks for ambiguity that need the whole list of edges."""
        options, body, width = self._options, self._top.body, self._table.width
        if not self._top.header:
            if options.src is None and options.dst is None:
                check_matrix(body, width, len(ends.src))
            if options.header is None:
                check_numbered_header(body, width, ends)
                check_counts(body[0], ends)
        if options.infers_nodes:
            names = self._names
            if not names and self.remarks:
                # A last comment such as "# user item" names the columns too.
                names = split(self.remarks[-1][1][1:], self._table.delimiter)
            columns = [names[self._columns[role]] for role in ENDS] if len(names) == width else []
            check_one_kind(ends, columns, self.remarks)

    def check_first_row(self, src: Array, dst: Array, names: Container[str]) -> None:
        """Checks the guess about the header. With text names, a header's words occur as no node."""
        if self._options.header and not self._options.named:
            self._check_second_row(src, dst)
        if self._options.header is not None or self._options.named:
            return
        if self._top.header:
            if not any(name in names for name in self._ends.values()):
                return
            doubt = "looks like a header, but names a node"
        elif self._top.unproven:
            if _first_names_recur(src, dst):
                if self._top.title:
                    raise not_an_edge(self._top.title)
                return
            doubt = "may be a header, since no other row has these names"
        else:
            return
        raise Problem(
            f"{shown(self._model.fields)} {doubt}; "
            "pass header=True if it is one, header=False if it is an edge, "
            f"or skip_lines={self._model.line} if it is a title",
            self._model.line,
        )

    def _check_second_row(self, src: Array, dst: Array) -> None:
        """``header=True`` may have hit a title, which leaves the real header as the first edge."""
        header, body = self._model, self._top.body
        if self._options.skip_lines or len(src) < 2 or is_recognised(header.fields, self._options):
            return
        first = body[0]
        if any(map(NUMBER.fullmatch, first.fields)) or _first_names_recur(src, dst):
            return
        # If no name at all occurs twice, the first edge is no different from the others.
        names_recur = max(np.max(src), np.max(dst)) + 1 < 2 * len(src)
        if names_recur or (header.line in self._spaced and first.line not in self._spaced):
            raise Problem(
                f"{shown(first.fields)} may be the header below a title, since no other row has "
                f"these names; pass skip_lines={first.line - 1}, with header=True if it is the "
                "header or header=False if it is an edge",
                first.line,
            )


def _first_names_recur(src: Array, dst: Array) -> bool:
    # The first row's names have the lowest ids.
    return len(src) > 1 and bool(min(np.min(src[1:]), np.min(dst[1:])) <= dst[0])


def _sample_rows(records: Records) -> list[Row]:
    rows: list[Row] = []
    try:
        for row in records:
            rows.append(row)
    except Problem:
        # The sample may just end inside a quote. A real error is raised again by the full pass.
        if all(filled(row) < 2 for row in rows):
            raise
    if rows:
        return rows
    if records.comments:
        raise Problem("there are only comments; if names start with # or %, pass comment=''")
    raise Problem("there are no rows")
