"""Graphs to walk on, and naive versions of walks and PinSAGE selection."""

import collections
import itertools
from fractions import Fraction

import numpy as np
import torch
from chi_square import assert_outcomes_fit
from helpers import ids

import graphbolt as gb

BUYS, BY = ("user", "buys", "item"), ("item", "by", "user")


def graph_of(edges, dtype=torch.int64, num_nodes=None, **attributes):
    """A graph from `(src, dst)` pairs. Other keywords are edge attributes."""
    src, dst = ids(edges, dtype).view(-1, 2).T
    return gb.Graph.from_edges(src, dst, num_nodes=num_nodes, edge_attributes=attributes)


def chain(dtype=torch.int64, **attributes):
    """The path 0 -> 1 -> 2 -> 3, whose edge ids are not in row order."""
    return graph_of([(2, 3), (0, 1), (1, 2)], dtype, **attributes)


def ring(size=5, dtype=torch.int64):
    return graph_of([(v, (v + 1) % size) for v in range(size)], dtype)


def complete(size, loops=True):
    pairs = itertools.product(range(size), repeat=2)
    return graph_of([(u, v) for u, v in pairs if loops or u != v])


def shop(dtype=torch.int64):
    """A typed graph: item is node type 0, and `buys` is edge type 0."""
    edges = {BUYS: ids([[0, 1], [1, 0]], dtype), BY: ids([[1], [1]], dtype)}
    return gb.Graph.from_typed_edges(edges, num_nodes={"item": 2, "user": 2})


def hub_with_ways_back(back):
    """Node 0 leads to the hub 1, which has so many edges back. A few of its leaves lead to 0."""
    rng = np.random.default_rng(back)
    edges = [(0, 1), *[(1, 0)] * back, (0, 0), (1, 1), *((1, leaf) for leaf in range(2, 120))]
    edges += [(1, 3), (1, 3), (1, 9), (2, 0), (3, 0), (4, 0), (4, 0), (4, 0), (120, 0)]
    weights = rng.random(len(edges)) + 0.1
    weights[edges.index((0, 0))] = weights[edges.index((1, 3))] = 0
    order = rng.permutation(len(edges))
    return graph_of([edges[at] for at in order], w=weights[order])


def random_graph(dtype=torch.int64, nodes=2000, edges=30_000):
    """A directed multigraph with hubs, dead ends, self-loops and some zero weights `w`."""
    rng = np.random.default_rng(0)
    src = (nodes * 0.98 * rng.random(edges) ** 2).astype(np.int64)
    dst = (nodes * rng.random(edges) ** 2).astype(np.int64)
    weights = {"w": rng.random(edges) * (rng.random(edges) < 0.8)}
    return gb.Graph.from_edges(
        ids(src, dtype), ids(dst, dtype), num_nodes=nodes, edge_attributes=weights
    )


def random_typed_graph(dtype=torch.int64):
    """Three node types and five edge types, one empty. `buys` and `follows` have weights `w`."""
    rng = np.random.default_rng(0)
    nodes = {"item": 300, "user": 500, "tag": 7}
    follows = ("user", "follows", "user")
    counts = {BUYS: 4000, BY: 3000, follows: 1500, ("tag", "marks", "item"): 400}
    counts["item", "bans", "tag"] = 0
    edges = {
        key: [ids((nodes[end] * rng.random(n) ** 2).astype(np.int64), dtype) for end in key[::2]]
        for key, n in counts.items()
    }
    weights = {
        key: {"w": rng.random(counts[key]) * (rng.random(counts[key]) < 0.7)}
        for key in (BUYS, follows)
    }
    return gb.Graph.from_typed_edges(edges, num_nodes=nodes, edge_attributes=weights)


def fields(walks):
    return [walks.nodes, walks.edge_ids, walks.node_types]


def lists(tensors):
    return [tensor.tolist() for tensor in tensors]


def pairs_of(src, dst):
    return list(zip(src.tolist(), dst.tolist(), strict=True))


def relations(graph, metapath, weight):
    """`(src, dst, weights)` of each step. A step is a triple, a name, or None for the only type."""
    steps = []
    for name in metapath:
        src, dst = graph.edges(name)
        attributes = graph.edge_attributes
        if name is not None:
            (key,) = (key for key in graph.edge_types if name in (key, key[1]))
            attributes = attributes[key]
        steps.append((src, dst, attributes.get(weight, torch.ones(len(src))).double()))
    return steps


def walk_distribution(steps, start, stops, p=1, q=1):
    """A dict from each padded tuple of edge ids to its chance, in exact arithmetic."""
    chances = collections.defaultdict(float)
    alive = [((), None, start, 1.0)]
    for (src, dst, weights), stop in zip(steps, stops, strict=True):
        rows = collections.defaultdict(list)
        for edge, (u, x, w) in enumerate(zip(*lists([src, dst, weights]), strict=True)):
            if w > 0:
                rows[u].append((edge, x, Fraction(w)))
        linked = set(pairs_of(src, dst))

        following = []
        for path, t, v, chance in alive:
            masses = [
                w if t is None else w / Fraction(p if x == t else 1 if (x, t) in linked else q)
                for _, x, w in rows[v]
            ]
            total = sum(masses)
            chances[path + (-1,) * (len(steps) - len(path))] += chance * (stop if total else 1)
            for (edge, x, _), mass in zip(rows[v], masses, strict=True):
                following.append(((*path, edge), v, x, chance * (1 - stop) * float(mass / total)))
        alive = following
    chances.update((path, chance) for path, _, _, chance in alive)
    return dict(chances)


def assert_real_walks(steps, starts, nodes, edge_ids, may_stop=False):
    """Each move is an edge of positive weight, and a walk ends only where it has to."""
    assert nodes.shape == (len(starts), len(steps) + 1)
    assert edge_ids.shape == (len(starts), len(steps))
    assert nodes[:, 0].tolist() == starts.tolist()
    for i, (src, dst, weights) in enumerate(steps):
        here, there, taken = nodes[:, i], nodes[:, i + 1], edge_ids[:, i]
        moved = taken >= 0
        assert torch.equal(src[taken[moved]], here[moved])
        assert torch.equal(dst[taken[moved]], there[moved])
        assert (weights[taken[moved]] > 0).all()
        assert (there[~moved] == -1).all()
        assert (taken[~moved] == -1).all()
        assert may_stop or not torch.isin(here[~moved], src[weights > 0]).any()


def assert_walks_fit(graph, start, length=None, *, count=8000, metapath=None, **options):
    """Whole walks from `start`, made by `Graph.random_walk`, have the exact distribution."""
    steps = relations(graph, metapath or [None] * length, options.get("weight"))
    stops = np.broadcast_to(options.get("termination_prob", 0.0), len(steps)).tolist()
    starts = torch.full((count,), start)
    walks = graph.random_walk(starts, length, metapath=metapath, **options)
    assert_real_walks(steps, starts, walks.nodes, walks.edge_ids, may_stop=any(stops))
    expected = walk_distribution(steps, start, stops, options.get("p", 1), options.get("q", 1))
    assert_outcomes_fit(walks.edge_ids, expected)


def pack(traces, types):
    rows = [row[: [*row, -1].index(-1)] for row in traces]
    lengths = [len(row) for row in rows]
    offsets = [0, *itertools.accumulate(lengths)][:-1]
    kinds = [kind for length in lengths for kind in types[:length]]
    return [[node for row in rows for node in row], kinds, lengths, offsets]


def select(src, dst, chunk, k):
    kept = []
    for at in range(0, len(src), chunk):
        visits = collections.Counter(node for node in src[at : at + chunk] if node != -1)
        best = sorted(((count, node) for node, count in visits.items()), reverse=True)[:k]
        kept += [(node, dst[at], count) for count, node in best]
    return [[row[column] for row in kept] for column in range(3)]
