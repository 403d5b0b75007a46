"""Hands lines to Arrow's CSV parser, without the comments and padding that it does not know."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv

from graphbolt._io.files import source, values
from graphbolt._io.files.parsing import Problem

QUOTED, PAD = '"[^"]*(?:""[^"]*)*"', ' \t\v\f"'
UNSPACED, LOOSE = re.compile(rf"{QUOTED}|[^ \t]+"), ("  ", "\n ", " \n")
INNER_SPACE = re.compile(r'(?<=^")(?=\s)|(?<=\s)(?="\Z)')
OPEN_QUOTE = 'a quote is left open, or has text after it; write a quote inside quotes as ""'


class Splitter:
    keeps_spaces = False  # Whether spaces just inside a field's quotes are part of its value.
    blank_width = 0  # A row of this many empty fields is kept, and other blank ones are skipped.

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
        self._spaced = rf'(?s:.*)("[^\S\n{gap}]|[^\S\n{gap}]")(?s:.*)'

    def runs(self, blocks: source.Blocks) -> Iterator[tuple[pa.Table, Sequence[int]]]:
        """Yields each run of rows that have equally many fields, with the rows' lines."""
        rest, line = "", 0
        for span, block in blocks:
            text = rest + block.replace(self._delimiter, self._mark)
            self._is_bare = text.isascii() and all(it == self._mark or it not in text for it in PAD)
            if not rest and (table := self._regular(text)) and len(table) == len(span):
                yield table, span
                continue
            rows, line, is_open = [], line if rest else span[0], rest and '"' not in block
            for remark, row, rest in [("", "", text)] if is_open else self._record.findall(text):
                if remark:
                    self._on_comment(line, remark.strip().replace(self._mark, self._delimiter))
                elif not rest and self._is_row(row):
                    tidy = " ".join(UNSPACED.findall(row)) if self._mark == " " else row
                    parts = self._quoted.split(tidy) if '"' in tidy else [tidy]
                    if self.keeps_spaces:  # No text has a NUL, so one can shield the spaces.
                        parts[1::2] = [INNER_SPACE.sub("\0", it) for it in parts[1::2]]
                    marks = "".join(parts[::2]).count(self._mark)
                    rows.append((marks, line, "".join(parts) or '""'))
                line += 0 if rest else 1 + row.count("\n")
            for _, run in itertools.groupby(rows, lambda row: row[0]):
                _, lines, texts = zip(*run, strict=True)
                yield self._parse("\n".join(texts) + "\n", texts[0]), lines
            if len(rest) > (most := source.LONGEST_ROW):
                raise Problem(f"a row has over {most:,} characters, or {OPEN_QUOTE}", line)
        if rest:
            raise Problem(OPEN_QUOTE, line)

    def _is_row(self, row: str) -> bool:
        is_filled = row.strip(' \t\xa0"' + self._mark)
        return bool(is_filled) or row.count(self._mark) + 1 == self.blank_width

    def _regular(self, text: str) -> pa.Table | None:
        """The block's table, if it has no comment, no row of empty fields and no uneven rows."""
        tidy = text.replace("\t", " ") if self._mark == " " else text
        gaps = np.frombuffer(f" {tidy}".encode() if self._mark == " " else b"", np.uint8) <= 32
        while (gaps[1:] & gaps[:-1]).any() and any(it in "\n" + tidy for it in LOOSE):
            tidy = tidy.replace("  ", " ").replace("\n ", "\n").replace(" \n", "\n").lstrip(" ")
        if '"' in text and (tidy != text or not values.matches(text, self._sound).as_py()):
            return None
        if self.keeps_spaces and '"' in text and values.matches(text, self._spaced).as_py():
            return None
        with suppress(pa.ArrowInvalid):
            first = self.trimmed((table := self._parse(tidy, tidy.partition("\n")[0]))[0])
            odd = [pc.starts_with(first, it) for it in self._marks if it in text]
            return None if any(it.true_count for it in [*odd, pc.equal(first, "")]) else table
        return None

    def _parse(self, text: str, top: str) -> pa.Table:
        types = {f"f{at}": pa.string() for at in range(top.count(self._mark) + 1)}
        convert = csv.ConvertOptions(check_utf8=False, column_types=types)
        reading = csv.ReadOptions(use_threads=False, autogenerate_column_names=True)
        reading.block_size = len(data := pa.py_buffer(text.encode())) + 1
        return csv.read_csv(data, reading, csv.ParseOptions(delimiter=self._mark), convert)

    def trimmed(self, column: pa.ChunkedArray) -> pa.Array:
        if self._mark != self._delimiter:
            column = pc.replace_substring(column, self._mark, self._delimiter)
        if not self._is_bare:
            column = pc.utf8_trim_whitespace(column)
            column = pc.ascii_trim(column, "\0") if self.keeps_spaces else column
        return column.chunk(0)
