"""A Parquet file, or a folder of parts, whose columns have names and types of their own."""

import os
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from tqdm import tqdm

from graphbolt._io.files import parsing, source
from graphbolt._io.files.values import PERIODS, Cells, is_period

BATCH_ROWS = 1 << 20
KINDS = {"text": "string|binary", "date": "date|time", "number": ""}
# Spark's INT96 dates after 2262 would wrap into the past as nanoseconds.
FORMAT = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us", page_checksum_verification=True)


class ParquetFile:
    def __init__(self, path: str, asked: list[str]) -> None:
        if os.path.isdir(os.path.join(path, "_delta_log")):
            raise parsing.Problem("a Delta table's folder keeps deleted rows; export it first")
        if not (files := ds.dataset(path, pa.schema([]), FORMAT).files):
            raise parsing.Problem("the folder has no Parquet files")
        # part.2 comes before part.10.
        files.sort(key=lambda part: re.sub(r"\d+", lambda number: number[0].zfill(20), part))
        hive = {"partitioning": "hive", "partition_base_dir": path} if os.path.isdir(path) else {}
        found = ds.dataset(files, format=FORMAT, **hive)
        schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
        # A partition such as shop=007 stays text, or it would be the same as shop=7.
        padded = re.findall(r"([^/=]+)=0\d", "/".join(it[len(path) :] for it in files))
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        fields = [it.with_type(pa.string()) if it.name in padded else it for it in schema]
        self._data = ds.dataset(files, pa.schema(fields, schema.metadata), FORMAT, **hive)
        self.names, self.types, self.width = schema.names, self._data.schema.types, len(schema)
        self.line, self.index = None, (schema.pandas_metadata or {}).get("index_columns", [])
        self.kinds = [next(k for k in KINDS if re.search(KINDS[k], str(it))) for it in self.types]
        # Of an index that counts evenly, pandas stores only the start and the step.
        ranges = [it for it in self.index if isinstance(it, dict) and len(files) == 1]
        self._range = next((it for it in ranges if it["name"] in {*asked} - {*self.names}), None)
        if self._range:
            self.names, self.types = [*self.names, self._range["name"]], [*self.types, pa.int64()]
            self.kinds.append("number")

    def cells(self, wanted: dict[str, int], progress: bool | None) -> Iterator[dict[str, Cells]]:
        stored = {role: at for role, at in wanted.items() if at < self.width}
        if periods := [
            self.names[at] for at in stored.values() if is_period(self._data.schema[at])
        ]:
            raise parsing.Problem(f"the column {periods[0]!r} {PERIODS}")
        columns, done = {role: ds.field(self.names[at]) for role, at in stored.items()}, 0
        is_small = sum(map(os.path.getsize, self._data.files)) < source.LARGE_FILE
        # Arrow reads ahead through all that it is given, so it is given one row group at a time.
        groups = [it for part in self._data.get_fragments() for it in part.split_by_row_group()]
        for group in tqdm(groups, disable=is_small if progress is None else not progress):
            for rows in group.to_batches(self._data.schema, columns, batch_size=BATCH_ROWS):
                if places := range(done + 1, (done := done + len(rows)) + 1):
                    found = {it: rows[it] if it in stored else self._index(places) for it in wanted}
                    yield {role: Cells(role, it, places, "row") for role, it in found.items()}

    def _index(self, rows: range) -> pa.Array:
        assert self._range
        steps = np.arange(rows.start - 1, rows.stop - 1)
        return pa.array(self._range["start"] + self._range["step"] * steps)
