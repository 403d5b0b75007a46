"""Parquet, whose columns have names and types of their own."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa
import pyarrow.parquet

from graphbolt._read.batch import Batch
from graphbolt._read.columns import check_guess, choose
from graphbolt._read.options import TEXT_ONLY, Options
from graphbolt._read.problem import Problem
from graphbolt._read.source import Source

BATCH_ROWS = 1 << 16


class ParquetFile:
    def __init__(self, source: Source, options: Options, stack: ExitStack) -> None:
        options.refuse(TEXT_ONLY, "Parquet")
        self._source = source
        # Parquet is read from its end, which a gzip stream cannot do.
        file = stack.enter_context(tempfile.TemporaryFile()) if source.zipped else source.file  # noqa: SIM115
        if source.zipped:
            file.writelines(source.pieces())
        with _reported():
            self._file = pyarrow.parquet.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
            schema = self._file.schema_arrow
        chosen = choose(options, schema.names, len(schema), None)
        check_guess(options, schema.names, [_kind(it) for it in schema.types], chosen, None)
        self._names = {role: schema.names[at] for role, at in chosen.items()}
        for name in self._names.values():
            if schema.names.count(name) > 1:
                raise Problem(f"several columns are named {name!r}; rename them")
        self.has_text_nodes = any(
            _plain(schema.types[chosen[role]]) == pa.string() for role in ("src", "dst")
        )

    def batches(self) -> Iterator[Batch]:
        done, total = 0, self._file.metadata.num_rows
        wanted = list(dict.fromkeys(self._names.values()))
        with _reported():
            for rows in self._file.iter_batches(BATCH_ROWS, columns=wanted, use_threads=False):
                columns = {role: _cast(rows[it], role, it) for role, it in self._names.items()}
                if len(rows):
                    yield Batch(columns, range(done + 1, done + 1 + len(rows)), "row")
                    done += len(rows)
                    self._source.advance(self._source.size * done // total)


def _plain(kind: pa.DataType) -> pa.DataType:
    """One type for all the ways to store text."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if pa.types.is_decimal(kind) and kind.scale == 0:
        return pa.int64()
    return pa.string() if kind in (pa.large_string(), pa.string_view(), pa.binary()) else kind


def _cast(values: pa.Array, role: str, name: str) -> pa.Array:
    kind = _plain(values.type)
    try:
        return values.cast(kind)
    except pa.ArrowInvalid:
        fault = "is not UTF-8 text" if kind == pa.string() else "does not fit in 64 bits"
        raise Problem(
            f"the {role} column {name!r} holds {values.type}, with a value that {fault}; "
            f"store the column as strings, or pass another {role}="
        ) from None


def _kind(kind: pa.DataType) -> str:
    if pa.types.is_temporal(kind):
        return "date"
    return "text" if _plain(kind) == pa.string() else "number"


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise Problem(f"the Parquet data is truncated or damaged ({error})") from None
