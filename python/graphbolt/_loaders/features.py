"""The tables of features that a loader gathers rows from."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from graphbolt._graph.types import Types
from graphbolt._loaders.source import Collective, Source
from graphbolt._native import ops
from graphbolt._native.arguments import as_shared

# Tables by name, or the names of the graph's own attributes.
Tables: TypeAlias = Mapping[Any, Any] | Sequence[str]


def tables_by_name(
    types: Types, given: Mapping[Any, Any], *, of_edges: bool
) -> dict[str, dict[int, Tensor]]:
    """Checked tables by name and then by type. On a typed graph they may come the other way."""
    keys: Sequence[Any] = types.edges if of_edges else types.nodes
    argument, things = ("edge_features", "edges") if of_edges else ("features", "nodes")
    counts, by_type = (
        (types.edge_counts, types.edges_in) if of_edges else (types.node_counts, types.nodes_in)
    )
    if types.typed and all(isinstance(it, Mapping) for it in given.values()):
        known = {*keys, *(key[1] for key in keys if of_edges)}
        if known & set(given) and not {key for each in given.values() for key in each} <= known:
            given = _transposed(given)
    checked: dict[str, dict[int, Tensor]] = {}
    for name, tables in given.items():
        if not isinstance(name, str):
            raise ValueError(f"{argument} cannot be named {name!r}; choose a string")
        where, checked[name] = f"{argument}[{name!r}]", {}
        for at, values in by_type(tables, where).items():
            table = checked[name][at] = as_shared(values, where)
            if table.layout != torch.strided:
                raise TypeError(f"{where} is sparse; make it dense with .to_dense()")
            if table.shape[:1] != (counts[at],):
                raise ValueError(
                    f"{where} has shape {tuple(table.shape)}, but needs a row for each of "
                    f"{counts[at]} {things}" + (f" of {keys[at]!r}" * types.typed)
                )
    return checked


def _chosen(given: Any, known: Sequence[str], argument: str) -> list[str]:
    """The graph's own attributes that are asked for: by default, all."""
    if given is None:
        return list(known)
    if not (isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)):
        raise TypeError(f"{argument} must be a dict such as {{'x': x}}, or a list of names")
    if missing := [name for name in given if name not in known]:
        raise ValueError(f"{argument} names {missing}, but the graph has only {list(known)}")
    return list(given)


class Features:
    """Tables with a row for each node, or for each edge."""

    def __init__(self, graph: Source, given: Tables | None, *, of_edges: bool = False) -> None:
        types, argument = graph._types, "edge_features" if of_edges else "features"
        self._typed = types.typed
        self._keys: Sequence[Any] = types.edges if of_edges else types.nodes
        # Those that the parts of a partitioned graph hold.
        self.remote: list[str] = []
        if given is None and of_edges:
            given = {}
        if isinstance(given, Mapping):
            tables = given
        elif isinstance(graph, Collective):
            self.remote, tables = (
                _chosen(given, [] if of_edges else graph.feature_names, argument),
                {},
            )
        elif of_edges:
            each = map(graph._native.edge_attribute_names, range(len(types.edges)))
            known = list(dict.fromkeys(name for names in each for name in names))
            tables = {name: graph._edge_attribute(name) for name in _chosen(given, known, argument)}
        else:
            own = _transposed(graph.node_attributes) if types.typed else graph.node_attributes
            tables = {name: own[name] for name in _chosen(given, list(own), argument)}
        self._tables = {
            name: {self._keys[at]: table for at, table in each.items()}
            for name, each in tables_by_name(types, tables, of_edges=of_edges).items()
        }

    def names(self) -> set[str]:
        return {*self._tables, *self.remote}

    def tables(self) -> dict[str, dict[Any, Tensor]]:
        """By name and then by type, without the remote ones."""
        return self._tables

    def gather(self, ids: Any, names: set[str]) -> dict[str, Any]:
        """The rows ``ids`` of the named tables. ``ids`` is by type if typed, or a list of such."""
        return {name: self._rows(it, ids) for name, it in self._tables.items() if name in names}

    def _rows(self, tables: dict[Any, Tensor], ids: Any) -> Any:
        if isinstance(ids, list):
            return [self._rows(tables, layer) for layer in ids]
        if self._typed:
            return {key: take_rows(table, ids[key]) for key, table in tables.items()}
        return take_rows(tables[self._keys[0]], ids)


def take_rows(table: Tensor, ids: Tensor) -> Tensor:
    """Where the table is; or on the GPU of ``ids``, if that can read it directly."""
    if table.device != ids.device:
        is_direct = table.is_cpu and table.is_contiguous() and not table.requires_grad
        if not (is_direct and table.is_pinned()):
            ids = ids.to(table.device)
    rows: Tensor = ops.index_select(table, ids)
    return rows


def _transposed(tables: Mapping[Any, Mapping[Any, Any]]) -> dict[Any, dict[Any, Any]]:
    transposed: dict[Any, dict[Any, Any]] = {}
    for outer, each in tables.items():
        for inner, table in each.items():
            transposed.setdefault(inner, {})[outer] = table
    return transposed
