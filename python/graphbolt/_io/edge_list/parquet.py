"""Parquet, whose columns have names and types of their own."""

import dataclasses
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from graphbolt._io.edge_list.batch import Batch
from graphbolt._io.edge_list.columns import check_guess, choose, has_named_ends, is_no_node
from graphbolt._io.edge_list.options import TEXT_ONLY, Options
from graphbolt._io.edge_list.problem import Problem
from graphbolt._io.edge_list.source import Source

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
                file,
                buffer_size=1 << 20,
                pre_buffer=False,
                page_checksum_verification=True,
                # Spark's timestamps. As nanoseconds, those after 2262 would wrap into the past.
                coerce_int96_timestamp_unit="us",
            )
            schema = self._file.schema_arrow
        stored = schema.names
        schema, options = _index_first(schema, options)
        chosen = choose(options, schema.names, len(schema), None)
        check_guess(options, schema.names, [_kind(it) for it in schema.types], chosen, None)
        self._names = {role: schema.names[at] for role, at in chosen.items()}
        for name in self._names.values():
            if schema.names.count(name) > 1:
                raise Problem(f"several columns are named {name!r}; rename them")
        _check_index_end(stored, schema.names, self._names)
        self.end_names = [self._names["src"], self._names["dst"]]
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


def _index_first(schema: pa.Schema, options: Options) -> tuple[pa.Schema, Options]:
    """Moves a pandas index to the front. pandas stores it last, but it may hold the edges' ends.

    A position that the caller gave still means the column that is stored there.
    """
    if "src" in options.columns or "dst" in options.columns:
        return schema, options
    listed = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in listed if isinstance(name, str) and not is_no_node(name)]
    # Two one-letter columns, such as u and v, are the ends, unless the index has such a name too.
    if len(index) == 1 and len(index[0]) > 1 and all(len(name) == 1 for name in schema.names[:2]):
        return schema, options
    order = sorted(range(len(schema)), key=lambda at: schema.names[at] not in index)
    moved: dict[str, Any] = {
        role: order.index(at)
        for role, at in options.columns.items()
        if isinstance(at, int) and at < len(order)
    }
    return pa.schema([schema.field(at) for at in order]), dataclasses.replace(options, **moved)


def _check_index_end(stored: list[str], ordered: list[str], chosen: dict[str, str]) -> None:
    """Refuses a table whose index could be either the source or just a label for each row."""
    if ordered[1] != stored[0] or ordered == stored or has_named_ends(ordered):
        return
    second = stored[1]
    if not (second in chosen.values() or second == "n" or is_no_node(second)):
        raise Problem(
            f"the ends may be the index {ordered[0]!r} and the column {stored[0]!r}, or the "
            f"columns {stored[0]!r} and {second!r}; pass src= and dst="
        )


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
