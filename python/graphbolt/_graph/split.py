"""Holding out edges for link prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graphbolt._graph.graph import Graph, as_graph
from graphbolt._graph.lookups import as_inverses
from graphbolt._graph.summary import Summarized
from graphbolt._graph.types import EdgeName, EdgeType
from graphbolt._native.arguments import Ids, as_float, as_name, as_seed, flattened
from graphbolt._native.sending import send_copies


@dataclass(eq=False, slots=True, repr=False)
class EdgeSplit(Summarized):
    """Three lists of target edges as :class:`LinkLoader` takes them, and the graph to sample."""

    graph: Graph
    """Has no held-out edge in either direction. Its edge ``i`` is edge ``train_ids[i]``.

    It remembers the held-out edges, so that none is drawn as a negative of another."""
    train: Any
    """``(src, dst)``; on a typed graph, in a dict with the edge type as its key. With
    ``relation``, it is ``(src, dst, relations)``."""
    val: Any
    test: Any
    train_ids: Any
    """The ids of those edges in the graph that was split; for a list of types, in a dict."""
    val_ids: Any
    test_ids: Any


def _only_type(edge_types: Sequence[EdgeType]) -> EdgeType:
    """The one type that is not another's reverse."""
    reverses = {(dst, f"rev_{name}", src) for src, name, dst in edge_types}
    if len(own := [it for it in edge_types if it not in reverses]) > 1:
        raise ValueError(f"name one of the edge types {own}, or a list of them, with edge_type=")
    return own[0]


def split_edges(
    graph: Graph,
    val: float = 0.05,
    test: float = 0.1,
    *,
    edge_type: EdgeName | list[EdgeName] | None = None,
    relation: str | None = None,
    reverse_edge_types: Sequence[EdgeName] | Ids | None = None,
    time: str | None = None,
    seed: int | None = None,
) -> EdgeSplit:
    """Holds out random shares of the linked pairs of nodes, or the latest edges.

    In a random split, all the edges between two nodes, in either direction, fall on the same side.

    Args:
        edge_type: The type to split, if there are several besides their ``rev_`` types; or a list.
        relation: On a plain graph, the integer edge attribute that holds the relations.
        reverse_edge_types: The only other types that lose the held-out pairs. By default, all
            between the same two node types do. With ``relation``, it has each relation's inverse or
            -1, and only a triple and its inverse must then fall on one side.
        time: The attribute to split by. The test edges are then the latest, with the validation
            edges before them, and no time is on both sides of a cut. Every type that has times
            loses its edges from the first cut on.

    >>> ring = Graph.from_edges([0, 1, 2, 3], [1, 2, 3, 0], undirected=True)
    >>> split = split_edges(ring, val=0, test=0.25)
    >>> split.graph.num_edges, len(split.test_ids)
    (6, 2)
    """
    types = as_graph(graph)._types
    is_list = isinstance(edge_type, list)
    names: Any = edge_type if is_list else [edge_type]
    if edge_type is None and len(types.edges) > 1:
        names = [_only_type(types.edges)]
    listed = list(dict.fromkeys(map(types.edge, names)))
    given: Any = reverse_edge_types
    native, ids = graph.native.split_edges_by_type(
        listed,
        as_float(val, "val"),
        as_float(test, "test"),
        types.reverses(given) if relation is None else None,
        as_name(time, "time", "an edge or node attribute"),
        as_name(relation, "relation"),
        None if relation is None else as_inverses(given),
        as_seed(seed),
    )
    keys, parts = [types.edges[at] for at in listed], []
    for at, key, own in zip(listed, keys, ids, strict=True):
        columns = [*graph.edges(key)]
        if relation is not None:
            columns.append(flattened(graph.native.edge_attribute(relation, at)).long())
        parts.append([tuple(it[part] for it in columns) for part in own])

    def by_part(values: list[Any], is_keyed: bool) -> list[Any]:
        each = zip(*values, strict=True)
        return [dict(zip(keys, it, strict=True)) if is_keyed else it[0] for it in each]

    edges = by_part(parts, types.typed)
    return EdgeSplit(Graph(native), *edges, *by_part(ids, is_list and types.typed))


send_copies(EdgeSplit)
