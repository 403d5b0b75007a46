"""Opens either kind of file, and finds the columns that were asked for."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from graphbolt._io.files.layout import Row
from graphbolt._io.files.parquet import ParquetFile
from graphbolt._io.files.parsing import Parsing, Problem, blaming
from graphbolt._io.files.source import open_bytes
from graphbolt._io.files.text import TextFile

Table = TextFile | ParquetFile


def is_text_file(path: str) -> bool:
    if os.path.isdir(path):
        return False
    with blaming(path), open_bytes(path) as stream:
        # PAR1 is also a gene, so the byte after it must be the start of Parquet's own encoding.
        return bool(stream.read(5) != b"PAR1\x15")


@contextmanager
def open_table(
    path: str, columns: Iterable[str | int], parsing: Parsing, is_header: Callable[[Row], bool]
) -> Iterator[Table]:
    """The header is the row with the names in ``columns``, or else one that ``is_header``."""
    named = [it for it in columns if isinstance(it, str)]
    if is_text_file(path):
        is_known = (lambda row: all(_find(it, row.fields) for it in named)) if named else is_header
        yield TextFile(path, parsing, is_known, bool(named or parsing.header))
        return
    for name in parsing.given().keys() - {"decimal"}:
        raise Problem(f"this is Parquet, to which {name}= does not apply; drop it")
    with tempfile.NamedTemporaryFile() as unzipped:
        if os.path.isfile(path):
            with open_bytes(path) as stream:
                # Parquet is read from its end, which a gzip stream cannot do.
                if not stream.seekable():
                    shutil.copyfileobj(stream, unzipped)
                    unzipped.flush()
        try:
            yield ParquetFile(unzipped.name if unzipped.tell() else os.path.abspath(path))
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OSError) as error:
            raise Problem(f"the Parquet data is truncated, damaged or unfit ({error})") from None


def _find(name: str, names: list[str]) -> list[int]:
    """Where ``name`` is: as written, or else in any case."""
    exact = [at for at, it in enumerate(names) if it == name]
    return exact or [at for at, it in enumerate(names) if it.casefold() == name.strip().casefold()]


def position(table: Table, column: str | int, role: str) -> int:
    if not isinstance(column, str):
        if 0 <= column < len(table.kinds):
            return column
        cause = f"the columns are 0 to {len(table.kinds) - 1}"
    elif len(found := _find(column, table.names)) == 1:
        return found[0]
    else:
        cause = f"{len(found) or 'none'} of the columns {table.names!r:.2000} have that name"
    raise Problem(f"{role}={column!r}, but {cause}; pass a name, or a position from 0", table.line)


def read_columns(
    path: str, columns: Sequence[str | int], parsing: Parsing, progress: bool | None = None
) -> Iterator[pa.RecordBatch]:
    """Streams these columns, in at least one batch. Those of a text file are trimmed strings."""
    with blaming(path), open_table(path, columns, parsing, lambda row: False) as table:
        places, names = [position(table, it, "column") for it in columns], list(map(str, columns))
        if isinstance(table, TextFile) and not table.header and parsing.header is None:
            first, *rest = table.body
            # Words, or the 0,1 that pandas writes, are data only if one of them occurs again.
            is_new = not any(set(first.fields[:2]) & set(row.fields[:2]) for row in rest)
            if is_new and (not first.numbers() or first.fields[:2] == ["0", "1"]):
                raise first.doubt("may be a header, since no row below is like it")
        cells = None
        for cells in table.cells({f"column {at}": at for at in places}, progress):
            yield pa.record_batch([cells[f"column {at}"].values for at in places], names)
        if cells is None:
            types = table.schema.types if isinstance(table, ParquetFile) else None
            yield pa.record_batch(
                [pa.array([], types[at] if types else "str") for at in places], names
            )
