"""Hands lines to Arrow's CSV parser, without the comments and padding that it does not know."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv

from graphbolt._io.files.parsing import Problem
from graphbolt._io.files.source import LONGEST_ROW

QUOTED = '"[^"]*(?:""[^"]*)*"'
OPEN_QUOTE = 'a quote is left open, or has text after it; write a quote inside quotes as ""'


class Splitter:
    def __init__(self, delimiter: str, comment: str, on_comment: Callable[[int, str], None]):
        self._delimiter, self._comment, self._on_comment = delimiter, comment, on_comment
        # Arrow's delimiter is one byte, so ASCII's unit separator stands in for a longer one.
        self._mark = delimiter if len(delimiter.encode()) == 1 else "\x1f"
        gap = r" \t" if delimiter == " " else rf"\x{ord(self._mark):02x}"
        pad, self._marks = rf"[^\S\n{gap}]*", rf"\x00{re.escape(comment)}"
        field = rf'(?:{pad}{QUOTED}{pad}|(?!{pad}")[^\n{gap}]*)'
        remark = rf"{pad if delimiter != ' ' else '[ ]*'}[{self._marks}].*"
        # A comment, a row, or else the rest of the block, which starts with a broken row.
        self._record = re.compile(rf"({remark})\n|({field}(?:[{gap}]{field})*)\n|((?s:.+))")
        self._quoted = re.compile(rf"(?<![^{gap}]){pad}({QUOTED}){pad}")
        self._sound = rf'^(?:(?:{QUOTED}|[^"\n{gap}]*)[\n{gap}])*$'

    def runs(self, blocks: Iterable[tuple[int, str]]) -> Iterator[tuple[pa.Table, Sequence[int]]]:
        """Yields each run of rows that have equally many fields, with the rows' lines."""
        rest, line = "", 0
        for first, block in blocks:
            text, rows = rest + block.replace(self._delimiter, self._mark), []
            if not rest and (table := self._regular(text)):
                yield table, range(first, first + len(table))
                continue
            line = line if rest else first
            is_still_open = rest and '"' not in block
            for remark, row, rest in (
                [("", "", text)] if is_still_open else self._record.findall(text)
            ):
                if remark:
                    self._on_comment(line, remark.strip().replace(self._mark, self._delimiter))
                elif row.strip(' \t\xa0"' + self._mark):
                    if self._mark == " ":
                        row = " ".join(re.findall(rf"{QUOTED}|[^ \t]+", row))
                    count = (
                        self._quoted.sub("", row).count(self._mark)
                        if '"' in row
                        else row.count(self._mark)
                    )
                    rows.append((count, line, self._quoted.sub(r"\1", row) if '"' in row else row))
                line += 0 if rest else 1 + row.count("\n")
            for _, run in itertools.groupby(rows, lambda row: row[0]):
                counts, lines, texts = zip(*run, strict=True)
                yield self._parse("\n".join(texts) + "\n", counts[0] + 1), lines
            if len(rest) > LONGEST_ROW:
                raise Problem(f"a row has over {LONGEST_ROW:,} characters, or {OPEN_QUOTE}", line)
        if rest:
            raise Problem(OPEN_QUOTE, line)

    def _regular(self, text: str) -> pa.Table | None:
        """The block as it is, if each of its lines is one row and all have the same width."""
        if '"' in text and not pc.match_substring_regex(text, self._sound).as_py():
            return None
        if self._mark == " ":
            tidy = text.replace("\t", " ")
            while "  " in tidy:
                tidy = tidy.replace("  ", " ")
            tidy = tidy.replace("\n ", "\n").replace(" \n", "\n").removeprefix(" ")
            if '"' in text and tidy != text:
                return None
            text = tidy
        with suppress(pa.ArrowInvalid):
            table = self._parse(text, text.count(self._mark, 0, text.index("\n")) + 1)
            first = pc.utf8_ltrim_whitespace(table[0])
            if len(table) == text.count("\n") and pc.min(pc.binary_length(first)).as_py():
                marks = [it for it in self._comment if it in text]
                return (
                    None
                    if any(pc.any(pc.starts_with(first, it)).as_py() for it in marks)
                    else table
                )
        return None

    def _parse(self, text: str, most: int) -> pa.Table:
        data, types = text.encode(), {f"f{at}": pa.string() for at in range(most)}
        return csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(
                use_threads=False, block_size=len(data), autogenerate_column_names=True
            ),
            csv.ParseOptions(delimiter=self._mark, newlines_in_values=True),
            csv.ConvertOptions(check_utf8=False, column_types=types),
        )

    def trimmed(self, values: pa.ChunkedArray) -> pa.Array:
        if self._mark != self._delimiter:
            values = pc.replace_substring(values, self._mark, self._delimiter)
        return pc.utf8_trim_whitespace(values.combine_chunks())
