"""Streams the columns of a table from delimited text, or from a Parquet file or folder."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import pyarrow as pa

from graphbolt._io.files import layout, parquet, source, text
from graphbolt._io.files.parsing import Parsing, Problem, blaming
from graphbolt._io.files.values import MISSING, parse_values

__all__ = ["MISSING", "Parsing", "Problem", "is_text_file", "parse_values", "read_columns"]
Table = text.TextFile | parquet.ParquetFile


def is_text_file(path: str) -> bool:
    if os.path.isdir(path):
        return False
    with blaming(path), source.open_bytes(path) as stream:
        # PAR1 is also a gene, so the byte after it must be the start of Parquet's own encoding.
        return bool(stream.read(5) != b"PAR1\x15")


@contextmanager
def open_table(
    path: str, columns: Iterable[str | int], parsing: Parsing, is_header: layout.IsHeader
) -> Iterator[Table]:
    """The header is the row with the names in ``columns``, or else one that ``is_header``."""
    named = [it for it in columns if isinstance(it, str)]
    if is_text_file(path):
        is_known = (lambda names: all(_find(it, names) for it in named)) if named else is_header
        yield text.TextFile(path, parsing, is_known, bool(named or parsing.header))
        return
    for name in parsing.given().keys() - {"decimal"}:
        raise Problem(f"this is Parquet, to which {name}= does not apply; drop it")
    with tempfile.NamedTemporaryFile(buffering=0) as unzipped:
        with nullcontext() if os.path.isdir(path) else source.open_bytes(path) as stream:
            # Parquet is read from its end, which a gzip stream cannot do.
            if stream and not stream.seekable():
                unzipped.writelines(iter(lambda: stream.read(source.BLOCK), b""))
        try:
            plain = unzipped.name if unzipped.tell() else os.path.abspath(path)
            yield parquet.ParquetFile(plain, named)
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OSError) as error:
            raise Problem(f"the data is truncated or damaged, or parts differ ({error})") from None


def _find(name: str, names: list[str]) -> list[int]:
    """Where ``name`` is: as written, or else in any case."""
    exact = [at for at, it in enumerate(names) if it == name]
    return exact or [at for at, it in enumerate(names) if it.casefold() == name.strip().casefold()]


def position(table: Table, column: str | int, role: str) -> int:
    found = _find(column, table.names) if isinstance(column, str) else [column]
    if len(found) == 1 and 0 <= found[0] < len(table.kinds):
        return found[0]
    cause = f"the columns are 0 to {len(table.kinds) - 1}, with the names {table.names!r:.2000}"
    raise Problem(f"{role}={column!r} is not exactly one column; {cause}", table.line)


def read_columns(
    path: str,
    columns: Sequence[str | int],
    parsing: Parsing,
    names_ends: layout.IsHeader | None = None,
    keeps_blanks: bool = False,
) -> Iterator[pa.RecordBatch]:
    """Streams these columns, in at least one batch. Those of a text file are strings.

    For a list of edges, ``names_ends`` knows a header. ``keeps_blanks`` keeps rows with no values.
    """
    is_header, count, cells = names_ends or (lambda row: False), 0, None
    with blaming(path), open_table(path, columns, parsing, is_header) as table:
        places, names = [position(table, it, "column") for it in columns], list(map(str, columns))
        unnamed: list[layout.Row] = []
        if isinstance(table, text.TextFile):
            table.splitter.keeps_spaces = True
            table.splitter.blank_width = len(table.kinds) if keeps_blanks else 0
            if unnamed := table.body if parsing.header is None and not table.header else []:
                layout.check_headless(unnamed, table.remarks)
        for cells in table.cells({f"column {at}": at for at in places}, False):
            yield (batch := pa.record_batch([cells[f"column {at}"].values for at in places], names))
            count += len(batch)
        if names_ends and unnamed:
            layout.check_counts(unnamed, count - 1)
        if cells is None:
            types = dict(enumerate(getattr(table, "types", [])))
            yield pa.record_batch([pa.array([], types.get(at, "str")) for at in places], names)
