"""The axes of `scaling.py` along which a cost could grow faster than the result does.

Each function takes a size, builds its input, and returns the call to time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

import graphbolt as gb

Call = Callable[[], object]


def zeros(count: int) -> Tensor:
    return torch.zeros(count, dtype=torch.long)


def hub(degree: int, **options: Any) -> gb.Graph:
    """Node 0 has an edge from each of so many others, with a time and a weight."""
    attributes = {"t": torch.arange(degree), "w": torch.rand(degree) + 0.1}
    leaves = torch.arange(1, degree + 1)
    return gb.Graph.from_edges(leaves, zeros(degree), edge_attributes=attributes, **options)


def first_batch(graph: gb.Graph, targets: Any, fanout: int, **options: Any) -> Call:
    loader = gb.LinkLoader(graph, targets, [fanout], prefetch=0, **options)
    return lambda: next(iter(loader))


def edge_types(count: int) -> Call:
    ends = torch.randint(15_000, (count, 2, 30_000 // count))
    edges = {("e", f"r{at}", "e"): tuple(ends[at]) for at in range(count)}
    graph = gb.Graph.from_typed_edges(edges, num_nodes={"e": 15_000})
    return first_batch(graph, edges, 2, batch_size=512, shuffle=True, disjoint=True)


def weighted_hub(degree: int, **options: Any) -> Call:
    dated = {"time": "t", "times": torch.full((64,), degree - 1), "window": degree // 2}
    return partial(hub(degree).sample_neighbors, zeros(64), 10, weight="w", **dated, **options)


def exclusions(count: int) -> Call:
    hidden = torch.arange(1, count + 1), zeros(count)
    return partial(hub(1_000_000).sample_neighbors, [0], count, exclude=hidden)


def full_source(count: int, dated: bool = False) -> Call:
    graph, others = hub(100_000, undirected=True, num_nodes=100_002), torch.arange(1, count + 1)
    times = {"time": "t", "times": 100_000 + others} if dated else {}
    return first_batch(graph, (zeros(count), others), 5, batch_size=count, **times)


def in_degree(degree: int) -> Call:
    users, items = torch.arange(100 * degree).repeat(10), torch.randint(1000, (1000 * degree,))
    rates = ("user", "rates", "item")
    graph = gb.Graph.from_typed_edges({rates: (users, items)})
    return first_batch(graph, {rates: (users[:512], items[:512])}, 5, batch_size=512, negatives=20)


def shop(edges: int, k: int, weighted: bool = False, dated: bool = False, **options: Any) -> Call:
    """A batch of 1,024 purchases with two hops. Users have 20 each, and a few items have most."""
    buys, count = ("user", "buys", "item"), edges // 50
    users, items = torch.randint(edges // 20, (edges,)), (torch.rand(edges) ** 3 * count).long()
    times = torch.arange(edges)
    graph = gb.Graph.from_typed_edges(
        {buys: (users, items), ("item", "rev_buys", "user"): (items, users)},
        num_nodes={"item": count},
        edge_attributes={buys: {"t": times}},
    )
    weight = items.bincount(minlength=count) if weighted else None
    when: dict[str, Any] = {"time": "t", "times": {buys: times[-1024:]}} if dated else {}
    loader = gb.LinkLoader(
        graph,
        {buys: (users[-1024:], items[-1024:])},
        [10, 10],
        negatives=gb.Negatives(k, weight=weight, **options),
        batch_size=1024,
        prefetch=0,
        **when,
    )
    return lambda: next(iter(loader))


def two_indexes(edges: int) -> Call:
    nodes = edges // 10
    graph = gb.Graph.from_edges(
        *torch.randint(nodes, (2, edges)),
        num_nodes=nodes,
        node_attributes={name: torch.randperm(nodes) for name in "ab"},
    )
    sample = partial(graph.sample_subgraph, torch.arange(64), [5], times=nodes // 2)
    return lambda: [sample(time=name) for name in "ab"]


def node2vec(degree: int, **options: Any) -> Call:
    return partial(hub(degree, undirected=True).random_walk, torch.arange(1, 17), 10, **options)


@dataclass(frozen=True)
class Axis:
    prepare: Callable[[int], Call]
    size: int
    ideal: int
    """The ratio of the costs at ten times the size, if memory had no caches."""


AXES = {
    "edge types of a link batch": Axis(edge_types, 24, 10),
    "degree, for weighted temporal draws": Axis(weighted_hub, 30_000, 1),
    "the same, with an exclusion": Axis(partial(weighted_hub, exclude=([29_000], [0])), 30_000, 1),
    "fanout and exclusions together": Axis(exclusions, 5_000, 10),
    "targets of a nearly full source": Axis(full_source, 16, 1),
    "the same, each at its own time": Axis(partial(full_source, dated=True), 16, 1),
    "in-degree, for negatives": Axis(in_degree, 1_000, 1),
    "edges, for shared negatives by weight": Axis(
        partial(shop, k=100, weighted=True, shared=True), 500_000, 1
    ),
    "edges, for historical negatives": Axis(
        partial(shop, k=5, weighted=True, dated=True, historical=0.5), 500_000, 1
    ),
    "edges, with two times used in turn": Axis(two_indexes, 200_000, 1),
    "degree, for node2vec with p = q = 1e6": Axis(partial(node2vec, p=1e6, q=1e6), 3_000, 1),
    "degree, for weighted node2vec with p = 1e-6": Axis(
        partial(node2vec, p=1e-6, weight="w"), 3_000, 1
    ),
}
