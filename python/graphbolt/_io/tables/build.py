"""Reads each table once, numbers the nodes, and lists the edges."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from tqdm import tqdm

from graphbolt._io import EdgeType, TypedEdges
from graphbolt._io.tables.key_column import Array, KeyColumn
from graphbolt._io.tables.nodes import NULL, UNKNOWN, Nodes
from graphbolt._io.tables.source import Source
from graphbolt._io.tables.specs import Column, EdgeTable, NodeTable, Place, Table, value_columns
from graphbolt._io.tables.value_column import ValueColumn


def link_types(nodes: Mapping[str, NodeTable]) -> list[EdgeType]:
    return [(own, str(by), to) for own, table in nodes.items() for by, to in table.links.items()]


@dataclass
class _Edges:
    """The columns of one edge type. For links, the source is the row itself."""

    src: KeyColumn | None
    dst: KeyColumn
    values: dict[str, ValueColumn] = field(default_factory=dict)


def read_tables(
    nodes: Mapping[str, NodeTable],
    edges: Mapping[EdgeType, EdgeTable],
    drops: bool,
    dtype: npt.DTypeLike,
    bar: "tqdm[Any]",
) -> TypedEdges:
    """The edge types are the links, and then ``edges``. There are no reverses yet."""
    key_columns: dict[str, KeyColumn | None] = {}
    counts, node_attributes, columns = {}, {}, {}
    for name, table in nodes.items():
        wanted = [*table.links, *([] if table.key is None else [table.key])]
        counts[name], keys, values = _read(f"table {name!r}", table, wanted, bar)
        key_columns[name] = None if table.key is None else keys[-1]
        node_attributes[name] = {key: column.finish() for key, column in values.items()}
        for edge_type, column in zip(link_types({name: table}), keys, strict=False):
            columns[edge_type] = _Edges(None, column)
    for edge_type, listed in edges.items():
        _, keys, values = _read(f"table {edge_type!r}", listed, [listed.src, listed.dst], bar)
        columns[edge_type] = _Edges(keys[0], keys[1], values)
    keys = []

    bar.set_description("Matching keys", refresh=False)
    bar.update(0)
    uses: dict[str, list[KeyColumn]] = {name: [] for name in nodes}
    for (source, _, destination), it in columns.items():
        for name, end in ((source, it.src), (destination, it.dst)):
            uses.setdefault(name, []).extend([] if end is None else [end])
    named = {
        name: Nodes(name, key_columns.pop(name, None), uses.pop(name))
        for name in list(uses)
        if name not in nodes or nodes[name].key is not None
    }
    ends, edge_attributes = {}, {}
    for edge_type in list(columns):
        ends[edge_type], edge_attributes[edge_type] = _listed(
            columns.pop(edge_type), named.get(edge_type[0]), named[edge_type[2]], drops, dtype
        )
    names = {name: it.names() for name, it in named.items()}
    counts |= {name: len(it) for name, it in names.items()}
    pa.default_memory_pool().release_unused()
    return TypedEdges(ends, counts, edge_attributes, node_attributes, names)


def _read(
    label: str, table: Table, key_columns: list[Column], bar: "tqdm[Any]"
) -> tuple[int, list[KeyColumn], dict[str, ValueColumn]]:
    """The number of rows, and the columns."""
    source, attributes = Source(label, table), value_columns(table)
    keys = [KeyColumn(Place(label, column), source.is_text) for column in key_columns]
    values = {
        name: ValueColumn(source, column, is_time=name == "time" and table.time is not None)
        for name, column in attributes.items()
    }
    readers: list[KeyColumn | ValueColumn] = [*keys, *values.values()]
    bar.set_description(f"Reading {label}", refresh=False)
    count = 0
    # A table of which no column is wanted is still counted, by its first.
    for batch in source.batches([*key_columns, *attributes.values()] or [0]):
        for reader, array in zip(readers, batch, strict=False):
            reader.add(array)
        count += len(batch[0])
        bar.update(len(batch[0]))
    return count, keys, values


def _listed(
    columns: _Edges, source: Nodes | None, destination: Nodes, drops: bool, dtype: npt.DTypeLike
) -> tuple[tuple[Array, Array], dict[str, Any]]:
    """One type's ``(src, dst)`` and attributes."""
    is_link = columns.src is None
    if columns.src is None or source is None:
        src = np.arange(columns.dst.num_rows, dtype=dtype)
    else:
        src = _ids(columns.src, source, drops, dtype, is_link)
    dst = _ids(columns.dst, destination, drops, dtype, is_link)
    kept = None
    if min(src.min(initial=0), dst.min(initial=0)) < 0:
        kept = (src >= 0) & (dst >= 0)
        src, dst = src[kept], dst[kept]
    return (src, dst), {name: column.finish(kept) for name, column in columns.values.items()}


def _ids(
    column: KeyColumn, nodes: Nodes, drops: bool, dtype: npt.DTypeLike, is_link: bool
) -> Array:
    """Each row's node, or a negative number where the row makes no edge."""
    of_keys = nodes.ids_of_keys(column)
    ids = column.translated(of_keys, NULL, dtype)
    # A null link is no fault.
    if ids.min(initial=0) >= 0 or not (is_bad := ids == UNKNOWN if is_link else ids < 0).any():
        return ids
    is_bad_key = of_keys == UNKNOWN if is_link else of_keys < 0
    code = int(is_bad_key.argmax()) if is_bad_key.any() else -1
    cause = f"is not the key of any {nodes.node_type!r} node"
    rows = f"{is_bad.sum():,} of the {len(ids):,} rows"
    if not drops:
        advice = (
            f'{rows} are like that: correct them, or pass unknown="drop" to make no edge of them'
        )
        raise column.error(code, f"{cause}. {advice}")
    dropped = column.error(code, f"{cause}, so its edge is dropped, as are those of {rows} in all")
    warnings.warn(str(dropped), stacklevel=6)
    return ids
