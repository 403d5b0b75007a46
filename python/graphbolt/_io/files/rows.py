"""Hands lines to Arrow's CSV parser, without the comments and padding that it does not know."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv

from graphbolt._io.files import source, values
from graphbolt._io.files.parsing import Problem

QUOTED = '"[^"]*(?:""[^"]*)*"'
UNSPACED = re.compile(rf"{QUOTED}|[^ \t]+")
OPEN_QUOTE = 'a quote is left open, or has text after it; write a quote inside quotes as ""'


class Splitter:
    def __init__(self, delimiter: str, comment: str, on_comment: Callable[[int, str], None]):
        self._delimiter, self._marks, self._on_comment = delimiter, comment, on_comment
        # Arrow's delimiter is one byte, so ASCII's unit separator stands in for a longer one.
        self._mark = delimiter if len(delimiter.encode()) == 1 else "\x1f"
        gap = r" \t" if delimiter == " " else rf"\x{ord(self._mark):02x}"
        pad = rf"[^\S\n{gap}]*"
        field = rf'(?:{pad}{QUOTED}{pad}|(?!{pad}")[^\n{gap}]*)'
        remark = rf"{f'[{gap}]*' if delimiter == ' ' else pad}[\x00{re.escape(comment)}].*"
        # A comment, a row, or else the rest of the block, which starts with a broken row.
        self._record = re.compile(rf"({remark})\n|({field}(?:[{gap}]{field})*)\n|((?s:.+))")
        self._quoted = re.compile(rf"(?<![^{gap}]){pad}({QUOTED}){pad}")
        self._sound = rf'(?:(?:{QUOTED}|[^"\n{gap}]*)[\n{gap}])*'

    def runs(self, blocks: Iterable[tuple[int, str]]) -> Iterator[tuple[pa.Table, Sequence[int]]]:
        """Yields each run of rows that have equally many fields, with the rows' lines."""
        rest, line = "", 0
        for first, block in blocks:
            text, line = rest + block.replace(self._delimiter, self._mark), line if rest else first
            if not rest and (table := self._regular(text)):
                yield table, range(first, first + len(table))
                continue
            rows, is_open = [], rest and '"' not in block
            for remark, row, rest in [("", "", text)] if is_open else self._record.findall(text):
                if remark:
                    self._on_comment(line, remark.strip().replace(self._mark, self._delimiter))
                elif row.strip(' \t\xa0"' + self._mark):
                    tidy = " ".join(UNSPACED.findall(row)) if self._mark == " " else row
                    parts = self._quoted.split(tidy) if '"' in tidy else [tidy]
                    rows.append(("".join(parts[::2]).count(self._mark), line, "".join(parts)))
                line += 0 if rest else 1 + row.count("\n")
            for _, run in itertools.groupby(rows, lambda row: row[0]):
                _, lines, texts = zip(*run, strict=True)
                yield self._parse("\n".join(texts) + "\n", texts[0]), lines
            if len(rest) > (most := source.LONGEST_ROW):
                raise Problem(f"a row has over {most:,} characters, or {OPEN_QUOTE}", line)
        if rest:
            raise Problem(OPEN_QUOTE, line)

    def _regular(self, text: str) -> pa.Table | None:
        """The block's table, if each of its lines is one row and all have the same width."""
        tidy = text.replace("\t", " ") if self._mark == " " else text
        while self._mark == " " and any(it in "\n" + tidy for it in ("  ", "\n ", " \n")):
            tidy = tidy.replace("  ", " ").replace("\n ", "\n").replace(" \n", "\n").lstrip(" ")
        if '"' in text and (tidy != text or not values.matches(text, self._sound).as_py()):
            return None
        with suppress(pa.ArrowInvalid):
            table = self._parse(tidy, tidy[: tidy.index("\n")])
            first = pc.utf8_ltrim_whitespace(table[0])
            odd = [pc.starts_with(first, it) for it in self._marks if it in text]
            is_odd = any(pc.any(it).as_py() for it in [*odd, pc.equal(first, "")])
            return None if is_odd or len(table) != text.count("\n") else table
        return None

    def _parse(self, text: str, top: str) -> pa.Table:
        types = {f"f{at}": pa.string() for at in range(top.count(self._mark) + 1)}
        reading = csv.ReadOptions(use_threads=False, autogenerate_column_names=True)
        reading.block_size = len(data := pa.py_buffer(text.encode()))
        parsing = csv.ParseOptions(delimiter=self._mark, newlines_in_values=True)
        return csv.read_csv(data, reading, parsing, csv.ConvertOptions(column_types=types))

    def trimmed(self, column: pa.ChunkedArray) -> pa.Array:
        if self._mark != self._delimiter:
            column = pc.replace_substring(column, self._mark, self._delimiter)
        return pc.utf8_trim_whitespace(column).chunk(0)
