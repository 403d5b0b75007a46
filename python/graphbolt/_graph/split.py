"""Holding out edges for link prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from graphbolt._graph.graph import Graph, as_graph
from graphbolt._graph.summary import Summarized
from graphbolt._graph.types import EdgeName
from graphbolt._native.arguments import as_float, as_name, as_seed
from graphbolt._native.sending import send_copies


@dataclass(eq=False, slots=True, repr=False)
class EdgeSplit(Summarized):
    """Three lists of target edges as :class:`LinkLoader` takes them, and the graph to sample."""

    graph: Graph
    """Has no held-out edge in either direction. Its edge ``i`` is edge ``train_ids[i]``.

    It remembers the held-out edges, so that none is drawn as a negative of another."""
    train: Any
    """``(src, dst)``; on a typed graph, in a dict with the edge type as its key."""
    val: Any
    test: Any
    train_ids: Tensor
    """The ids of those edges in the graph that was split."""
    val_ids: Tensor
    test_ids: Tensor


def split_edges(
    graph: Graph,
    val: float = 0.05,
    test: float = 0.1,
    *,
    edge_type: EdgeName | None = None,
    reverse_edge_types: Sequence[EdgeName] | None = None,
    time: str | None = None,
    seed: int | None = None,
) -> EdgeSplit:
    """Holds out random shares of the linked pairs of nodes, or the latest edges.

    In a random split, all the edges between two nodes, in either direction, fall on the same side.

    Args:
        edge_type: The type to split, if there are several.
        reverse_edge_types: The only other types that lose the held-out pairs. By default, all
            between the same two node types do.
        time: The attribute to split by. The test edges are then the latest, with the validation
            edges before them, and no time is on both sides of a cut. Every type that has times
            loses its edges from the first cut on.

    >>> ring = Graph.from_edges([0, 1, 2, 3], [1, 2, 3, 0], undirected=True)
    >>> split = split_edges(ring, val=0, test=0.25)
    >>> split.graph.num_edges, len(split.test_ids)
    (6, 2)
    """
    types = as_graph(graph)._types
    at, shares = types.edge(edge_type), (as_float(val, "val"), as_float(test, "test"))
    reverses = types.reverses(reverse_edge_types)
    if as_name(time, "time", "an edge or node attribute") is None:
        native, *ids = graph.native.split_edges(*shares, at, reverses, as_seed(seed))
    else:
        native, *ids = graph.native.split_edges_by_time(time, *shares, at, reverses)
    src, dst = graph.edges(types.edges[at])
    pairs = [(src[part], dst[part]) for part in ids]
    parts = [{types.edges[at]: ends} if types.typed else ends for ends in pairs]
    return EdgeSplit(Graph(native), parts[0], parts[1], parts[2], ids[0], ids[1], ids[2])


send_copies(EdgeSplit)
