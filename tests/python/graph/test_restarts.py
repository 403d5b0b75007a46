"""Walks with restarts, against their exact distribution."""

import collections

import pytest
import torch
from chi_square import assert_outcomes_fit

import graphbolt as gb

# Node 3 is a dead end.
EDGES = [(0, 1, 1.0), (0, 2, 3.0), (1, 0, 2.0), (1, 2, 1.0), (2, 0, 1.0), (2, 3, 0.5), (2, 1, 1.0)]


def distribution(length, restart, weight=None, p=1.0, q=1.0, termination_prob=0.0):
    """From each walk's nodes after node 1, and then its edge ids, to its chance."""
    chances, pairs = collections.Counter(), {edge[:2] for edge in EDGES}

    def extend(nodes, ids, previous, chance):
        padding = (-1,) * (length - len(ids))
        out = [(at, v, w) for at, (u, v, w) in enumerate(EDGES) if u == nodes[-1]]
        goes_on = (1 - termination_prob) * bool(padding)
        chances[nodes[1:] + padding + ids + padding] += chance * (
            1 - goes_on * (1 if out else restart)
        )
        if not goes_on:
            return
        extend((*nodes, nodes[0]), (*ids, -1), None, chance * goes_on * restart)

        def mass(v, w):
            bias = 1 / p if v == previous else 1 if (v, previous) in pairs else 1 / q
            return (w if weight else 1) * (1 if previous is None else bias)

        for at, v, w in out:
            share = mass(v, w) / sum(mass(*edge[1:]) for edge in out)
            extend((*nodes, v), (*ids, at), nodes[-1], chance * goes_on * (1 - restart) * share)

    extend((1,), (), None, 1.0)
    return dict(chances)


@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "w"}, {"termination_prob": 0.2}, {"p": 0.3, "q": 3.0, "termination_prob": 0.1}],
)
def test_the_distribution_of_whole_walks(options):
    src, dst, w = zip(*EDGES, strict=True)
    graph = gb.Graph.from_edges(src, dst, edge_attributes={"w": w})
    walks = graph.random_walk([1] * 40_000, 4, restart_prob=0.3, **options)
    outcomes = torch.cat([walks.nodes[:, 1:], walks.edge_ids], dim=1)
    assert_outcomes_fit(outcomes, distribution(4, 0.3, **options))


def test_along_a_metapath_only_a_step_to_the_starts_type_restarts():
    edges = {("a", "x", "b"): ([0, 1], [0, 0]), ("b", "y", "a"): ([0], [1])}
    graph = gb.Graph.from_typed_edges(edges)
    walks = graph.random_walk({"a": [0]}, metapath=["x", "y", "x"], restart_prob=1)
    assert (walks.nodes.tolist(), walks.edge_ids.tolist()) == ([[0, 0, 0, 0]], [[0, -1, 0]])
    with pytest.raises(RuntimeError, match="a metapath that comes back to node type 'a'"):
        graph.random_walk({"a": [0]}, metapath=["x"], restart_prob=0.5)


@pytest.mark.parametrize("chance", [-0.1, 1.5, float("nan")])
def test_a_bad_chance(chance):
    with pytest.raises(RuntimeError, match="restart_prob must be from 0 to 1"):
        gb.Graph.from_edges([0], [1]).random_walk([0], 1, restart_prob=chance)
