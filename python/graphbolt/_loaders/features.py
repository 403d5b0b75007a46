"""The tables of features that a loader gathers rows from."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from torch import Tensor

from graphbolt._convert import as_tensor
from graphbolt._graph import Graph
from graphbolt._loaders.batch import RESERVED
from graphbolt._native import ops

# Tables by name, or the names of the graph's own attributes.
Tables: TypeAlias = Mapping[Any, Any] | Sequence[str]


class Features:
    """Tables with a row for each node, or for each edge, by name and then by type."""

    def __init__(self, graph: Graph, given: Tables | None, *, of_edges: bool = False) -> None:
        types = graph._types
        self._typed, self._of_edges = types.typed, of_edges
        self._keys: Sequence[Any] = types.edges if of_edges else types.nodes
        self._tables: dict[str, dict[Any, Tensor]] = {}
        argument, things = ("edge_features", "edges") if of_edges else ("features", "nodes")
        counts = types.edge_counts if of_edges else types.node_counts
        for name, tables in self._by_name(graph, given, argument).items():
            if not isinstance(name, str) or name in RESERVED:
                raise ValueError(f"{argument} cannot be named {name!r}; choose another string")
            where = f"{argument}[{name!r}]"
            self._tables[name] = {}
            for at, values in (types.edges_in if of_edges else types.nodes_in)(
                tables, where
            ).items():
                table = self._tables[name][self._keys[at]] = as_tensor(values, where)
                if table.shape[:1] != (counts[at],):
                    raise ValueError(
                        f"{where} has shape {tuple(table.shape)}, but needs a row for each of "
                        f"{counts[at]} {things}" + (f" of {self._keys[at]!r}" * types.typed)
                    )

    def _by_name(self, graph: Graph, given: Tables | None, argument: str) -> Mapping[Any, Any]:
        if isinstance(given, Mapping):
            is_by_type = self._typed and all(isinstance(it, Mapping) for it in given.values())
            inner = {key for tables in given.values() for key in tables} if is_by_type else set()
            if is_by_type and set(given) <= set(self._keys) and not inner <= set(self._keys):
                return _transposed(given)
            return given
        if given is None and self._of_edges:
            return {}
        if given is not None and not (
            isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
        ):
            raise TypeError(f"{argument} must be a dict such as {{'x': x}}, or a list of names")
        own = graph.edge_attributes if self._of_edges else graph.node_attributes
        own = _transposed(own) if self._typed else own
        if given is None:
            return {name: tables for name, tables in own.items() if name not in RESERVED}
        if missing := [name for name in given if name not in own]:
            raise ValueError(f"{argument} names {missing}, but the graph has only {list(own)}")
        return {name: own[name] for name in given}

    def names(self) -> set[str]:
        return set(self._tables)

    def trained(self) -> set[str]:
        """The names of the tables that an optimiser may be changing."""
        tables = self._tables.items()
        return {name for name, each in tables if any(it.requires_grad for it in each.values())}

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
    rows: Tensor = ops.index_select(table, ids.to(table.device))
    return rows


def _transposed(tables: Mapping[Any, Mapping[Any, Any]]) -> dict[Any, dict[Any, Any]]:
    transposed: dict[Any, dict[Any, Any]] = {}
    for outer, each in tables.items():
        for inner, table in each.items():
            transposed.setdefault(inner, {})[outer] = table
    return transposed
