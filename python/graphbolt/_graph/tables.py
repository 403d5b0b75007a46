"""Building a typed graph from tables."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch

from graphbolt._io import EdgeType, TypedEdges
from graphbolt._io.tables.specs import EdgeTable, NodeTable
from graphbolt._native.arguments import WIDTHS

# A build that takes longer than this many seconds shows its progress.
_PATIENCE = 2.0


def build_from_tables(
    build: Callable[[TypedEdges], Any],
    nodes: Mapping[str, NodeTable],
    edges: Mapping[EdgeType, EdgeTable],
    reverse: bool,
    unknown: str,
    dtype: torch.dtype,
    progress: bool | None,
) -> Any:
    """The native graph. ``build`` makes one from arrays."""
    # pyarrow and tqdm load on first use, which keeps the package's import quick.
    from tqdm import tqdm

    from graphbolt._io.tables.build import link_types, read_tables

    if unknown not in ("error", "drop"):
        raise ValueError(f"unknown must be 'error' or 'drop', not {unknown!r}")
    if dtype not in WIDTHS:
        raise TypeError(f"dtype must be torch.int64 or torch.int32, not {dtype!r}")
    _check_tables(nodes, edges)
    links = link_types(nodes)
    given = [*links, *edges]
    reverses = [(dst, f"rev_{name}", src) for src, name, dst in given] if reverse else []
    _check_types(nodes, links, given, reverses)

    delay = 0 if progress else _PATIENCE
    with tqdm(unit=" rows", unit_scale=True, delay=delay, disable=progress is False) as bar:
        width = "int64" if dtype == torch.int64 else "int32"
        arrays = read_tables(nodes, edges, unknown == "drop", width, bar)
        bar.set_description("Building the graph", refresh=False)
        bar.update(0)
        pairs = list(zip(given, reverses, strict=False))
        ends = {turned: arrays.edges[it][::-1] for it, turned in pairs}
        attributes = {turned: arrays.edge_attributes[it] for it, turned in pairs}
        native = build(
            replace(
                arrays,
                edges={**arrays.edges, **ends},
                edge_attributes={**arrays.edge_attributes, **attributes},
            )
        )
    # The reverses follow the given types, in the same order.
    positions = [(at, len(given) + at) for at in range(len(reverses))]
    linking = [*range(len(links)), *(turned for at, turned in positions if at < len(links))]
    return native.with_edge_roles(positions, linking)


def _check_tables(nodes: Any, edges: Any) -> None:
    for name, tables, kind in (("nodes", nodes, NodeTable), ("edges", edges, EdgeTable)):
        if not isinstance(tables, Mapping):
            raise TypeError(f"{name} must be a dict by type, not a {type(tables).__name__}")
        for key, table in tables.items():
            if not isinstance(table, kind):
                raise TypeError(
                    f"{name}[{key!r}] must be a graphbolt.{kind.__name__}, "
                    f"not a {type(table).__name__}"
                )
    for key in nodes:
        if not isinstance(key, str):
            raise TypeError(f"a node type is a str, not {key!r}")
    for key in edges:
        if not (isinstance(key, tuple) and [isinstance(it, str) for it in key] == [True] * 3):
            raise TypeError(f"an edge type is (source type, name, destination type), not {key!r}")


def _check_types(
    nodes: Mapping[str, NodeTable],
    links: list[EdgeType],
    given: list[EdgeType],
    reverses: list[EdgeType],
) -> None:
    """Finds what is wrong before any table is read."""
    if not given:
        raise ValueError("the tables make no edges; pass edges=, or links= in a NodeTable")
    seen: set[EdgeType] = set()
    for at, edge_type in enumerate([*given, *reverses]):
        if edge_type in seen:
            advice = "rename it" if at < len(given) else "rename it, or pass reverse=False"
            raise ValueError(f"the tables make the edge type {edge_type} twice; {advice}")
        seen.add(edge_type)
    alike = {_stem(name): name for name, table in nodes.items() if table.key is not None}
    for at, edge_type in enumerate(given):
        for name in edge_type[2:] if at < len(links) else edge_type[::2]:
            if name not in nodes and _stem(name) in alike:
                raise ValueError(
                    f"the edge type {edge_type} names {name!r}, which has no table; write "
                    f"{alike[_stem(name)]!r}, or if it is another type, give it a NodeTable"
                )
            if name in nodes and nodes[name].key is None:
                raise ValueError(
                    f"the edge type {edge_type} needs the keys of table {name!r}; name their "
                    "column with key= in its NodeTable"
                )


def _stem(node_type: str) -> str:
    """What a slip such as "Users" for "user" leaves the same."""
    return node_type.casefold().removesuffix("s")
