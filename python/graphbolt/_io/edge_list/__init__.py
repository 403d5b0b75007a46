"""Gathers a file's columns into edges, and checks that they are the graph that was meant."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from graphbolt._io import Edges, files
from graphbolt._io.edge_list import ends, lookalikes, matrix_market, nodes, remarks
from graphbolt._io.files import Problem, layout, text, values
from graphbolt._native.dates import Seconds, seconds


class Reader(NamedTuple):
    path: str
    columns: dict[str, str | int]
    parsing: files.Parsing
    nodes: nodes.Nodes
    missing_weight: float | None
    progress: bool | None

    def read(self, undirected: bool | None) -> Edges:
        if matrix := matrix_market.open_matrix(self.path, self.parsing, self.columns, self.nodes):
            return matrix.edges(*self._gather(matrix, matrix.roles), bool(undirected))
        with files.open_table(self.path, self.columns.values(), self.parsing, ends.named) as table:
            given = {role: files.position(table, it, role) for role, it in self.columns.items()}
            chosen, is_inferred = ends.choose_ends(table, given), self.nodes.rule is None
            file = table if isinstance(table, text.TextFile) else None
            both = [chosen["src"], chosen["dst"]]
            if is_inferred and any(table.kinds[at] != "number" for at in both):
                # Among two-letter codes, NA is Namibia or North America.
                codes = file and layout.mostly("[A-Z]{2}", file.body) >= {*both}
                missing = [it for it in files.MISSING if file and not (codes and it == "NA")]
                self.nodes.rule, self.nodes.missing = "text", missing
            src, dst, names, attributes = self._gather(table, chosen)
        if file and not file.header and not given.keys() & ends.ENDS:
            lookalikes.check_matrix(file, len(src))
        if file and not file.header and self.parsing.header is None:
            lookalikes.check_first_row(file, src, dst, names)
        kinds = is_inferred and remarks.two_kinds(table, both)
        if kinds and (shared := dst[np.isin(dst, src, kind="table")]).size:
            options = {it: table.names[at] if table.names else at for it, at in chosen.items()}
            parsing = ({} if table.names else {"header": False}) | self.parsing.given()
            raise remarks.merged(kinds, names[shared[0]], self.path, options | parsing)
        if undirected is None and file:
            undirected = remarks.needs_reverses(src, dst, len(names), file.remarks)
        return Edges(src, dst, len(names), bool(undirected), attributes, node_names=names)

    def _gather(self, table: files.Table, chosen: dict[str, int]) -> tuple[Any, Any, Any, Any]:
        if self.missing_weight is not None and "weight" not in chosen:
            raise Problem("missing_weight= has no effect; name the weights' column with weight=")
        parts: dict[str, list[Any]] = {it: [] for it in chosen if it not in ends.ENDS}
        for cells in table.cells(chosen, self.progress):
            self.nodes.add(cells["src"], cells["dst"])
            for name, held in parts.items():
                held.append(self._attribute(cells[name]))
        return *self.nodes.finish(), {name: _joined(name, held) for name, held in parts.items()}

    def _attribute(self, cells: values.Cells) -> Any:
        column, is_time, types = cells.values, cells.name == "time", pa.types
        if not (types.is_primitive(column.type) or types.is_decimal(column.type)):
            cells = cells._replace(values=cells.cast(column, pa.string(), "is not a number"))
            column = values.parse_cells(cells, self.parsing.decimal, keep_integers=is_time)
        if not (is_time and (types.is_timestamp(column.type) or types.is_date(column.type))):
            kind = pa.int64() if is_time and types.is_integer(column.type) else pa.float64()
            column = cells.cast(column, kind, f"is not a number that fits in a {kind}")
            cells.refuse(pc.is_inf(column), "is infinite or too large; correct it")
        if self.missing_weight is not None and not is_time:
            return np.nan_to_num(np.asarray(column), nan=self.missing_weight)
        fix = "fill it in" if is_time else "say what such a row weighs, as with missing_weight=1.0"
        cells.refuse(column.is_null(nan_is_null=True), f"is missing; {fix}")
        return np.asarray(column)


def _joined(name: str, parts: list[Any]) -> Any:
    if len({it.dtype.kind == "M" for it in parts}) > 1:
        raise Problem("some times are dates, and some are numbers; write all of them one way")
    if (column := np.concatenate(parts or [[]])).dtype.kind == "M":
        return Seconds(torch.from_numpy(seconds(column)))
    if name == "time" and column.dtype.kind == "f" and (np.abs(column) >= 2**53).any():
        raise Problem("a time is too large to be exact as a float; write every time as an integer")
    return column if name == "weight" or (column % 1).any() else column.astype(np.int64, copy=False)
