"""The features that a loader adds to its batches: tables to gather from, and functions of ids."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from graphbolt._graph.types import Types
from graphbolt._loaders.batch import is_tensor_frame, map_tensors
from graphbolt._loaders.engine import NativeTable
from graphbolt._loaders.source import Collective, Source
from graphbolt._native.arguments import as_shared, as_tensor

# Features by name, or the names of the graph's own attributes.
Tables: TypeAlias = Mapping[Any, Any] | nn.ModuleDict | nn.ParameterDict | Sequence[str]


@dataclass(frozen=True)
class _Lookup:
    """A feature that is computed when its batch is handed over: a callable or a ``TensorFrame``."""

    source: Any
    name: str

    def __call__(self, ids: Tensor) -> Any:
        source = self.source
        if is_tensor_frame(source):
            return source[ids.to(source.device, torch.long)]
        held = chain(source.parameters(), source.buffers()) if isinstance(source, nn.Module) else ()
        # A copy, since the callable may change its argument, and the ids are the batch's own.
        rows = source(ids.to(next(iter(held), ids).device, torch.long, copy=True))
        if isinstance(rows, np.ndarray) and rows.dtype.kind in "biufc":
            rows = as_tensor(rows, f"the result of {self.name}")
        if rows is None or (isinstance(rows, Tensor) and rows.shape[:1] != ids.shape):
            got = "None" if rows is None else f"shape {tuple(rows.shape)}"
            raise ValueError(f"{self.name} must give a row for each of {len(ids)} ids, not {got}")
        return rows


def _as_dicts(given: Any) -> Any:
    """Torch's two containers are no mappings, and one of them is callable."""
    is_dict = isinstance(given, Mapping | nn.ModuleDict | nn.ParameterDict)
    return {key: _as_dicts(it) for key, it in given.items()} if is_dict else given


def as_table(values: Any, name: str, count: int, things: str) -> Tensor:
    table = as_shared(values, name)
    if table.layout != torch.strided:
        raise TypeError(f"{name} is sparse; make it dense with .to_dense()")
    if table.shape[:1] != (count,):
        raise ValueError(
            f"{name} has shape {tuple(table.shape)}, but needs a row for each of {count} {things}"
        )
    return table


def _as_feature(values: Any, name: str, count: int, things: str) -> Tensor | _Lookup:
    if is_tensor_frame(values) and len(values) != count:
        raise ValueError(
            f"{name} has {len(values)} rows, but needs one for each of {count} {things}"
        )
    if isinstance(values, nn.Embedding) and (size := values.num_embeddings) < count:
        raise ValueError(
            f"{name} has {size} embeddings, but needs one for each of {count} {things}"
        )
    if is_tensor_frame(values) or callable(values):
        return _Lookup(values, name)
    return as_table(values, name, count, things)


def tables_by_name(
    types: Types,
    given: Mapping[Any, Any],
    *,
    of_edges: bool,
    convert: Callable[[Any, str, int, str], Any] = as_table,
) -> dict[str, dict[int, Any]]:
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
    checked = {}
    for name, tables in given.items():
        if not isinstance(name, str):
            raise ValueError(f"{argument} cannot be named {name!r}; choose a string")
        where = f"{argument}[{name!r}]"
        checked[name] = {
            at: convert(values, where, counts[at], things + f" of {keys[at]!r}" * types.typed)
            for at, values in by_type(tables, where).items()
        }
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
    """The features of nodes, or those of edges."""

    def __init__(self, graph: Source, given: Tables | None, *, of_edges: bool = False) -> None:
        types, argument = graph._types, "edge_features" if of_edges else "features"
        self._of_edges = of_edges
        self._keys = (types.edges if of_edges else types.nodes) if types.typed else None
        # Those of nodes that the parts of a partitioned graph hold.
        self.remote: list[str] = []
        # By name and then by type. A string stands for the edge attribute of that name.
        self._sources: dict[str, dict[int, Tensor | _Lookup | str]] = {}
        given = {} if given is None and of_edges else _as_dicts(given)
        if isinstance(given, Mapping):
            self._sources = tables_by_name(types, given, of_edges=of_edges, convert=_as_feature)
        elif of_edges:
            stored: dict[str, dict[int, Tensor | _Lookup | str]] = {}
            for at in range(len(types.edges)):
                for name in graph._native.edge_attribute_names(at):
                    stored.setdefault(name, {})[at] = name
            self._sources = {name: stored[name] for name in _chosen(given, [*stored], argument)}
        elif isinstance(graph, Collective):
            self.remote = _chosen(given, graph.feature_names, argument)
        else:
            own = _transposed(graph.node_attributes) if types.typed else graph.node_attributes
            chosen = {name: own[name] for name in _chosen(given, list(own), argument)}
            self._sources = tables_by_name(types, chosen, of_edges=False)

    def follow(self, types: Types) -> None:
        """Puts the features of edges under the types that the batches have."""
        self._keys = self._keys and types.edges
        for name, sources in self._sources.items():
            origins = enumerate(types.origins)
            self._sources[name] = {at: sources[own] for at, own in origins if own in sources}

    def names(self) -> set[str]:
        return {*self._sources, *self.remote}

    def tables(self) -> Iterator[NativeTable]:
        """What the native library is to gather, without the remote features."""
        for sources in self._sources.values():
            for at, it in sources.items():
                values, name = (it if isinstance(it, kind) else None for kind in (Tensor, str))
                yield NativeTable(self._of_edges, at, values, name)  # type: ignore[arg-type]

    def named(
        self, gathered: Iterator[list[Tensor]], layers: int | None, device: torch.device
    ) -> dict[str, Any]:
        """The features of a batch, from the rows that each of :meth:`tables` gave.

        With a number of ``layers``, each feature is a list by layer.
        """
        features = {}
        for name, sources in self._sources.items():
            by_layer: list[dict[int, Any]] = [{} for _ in range(layers or 1)]
            for at, source in sources.items():
                for layer, rows in zip(by_layer, next(gathered), strict=True):
                    if isinstance(source, _Lookup):
                        rows = map_tensors(source(rows), lambda it: it.to(device))
                    layer[at] = rows
            keyed = list(map(self._keyed, by_layer))
            features[name] = keyed if layers else keyed[0]
        return features

    def _keyed(self, by_type: dict[int, Any]) -> Any:
        keys = self._keys
        return by_type[0] if keys is None else {keys[at]: it for at, it in by_type.items()}


def _transposed(tables: Mapping[Any, Mapping[Any, Any]]) -> dict[Any, dict[Any, Any]]:
    transposed: dict[Any, dict[Any, Any]] = {}
    for outer, each in tables.items():
        for inner, table in each.items():
            transposed.setdefault(inner, {})[outer] = table
    return transposed
