"""First-order walks against their exact distributions."""

import numpy as np
import pytest
import torch
from chi_square import assert_counts_fit, assert_uniform
from helpers import FLOATS
from walk_models import BUYS, BY, assert_walks_fit, graph_of, ring

import graphbolt as gb

# Parallel edges, a self-loop, a dead end at 4 and an all-zero row at 3, in no order.
EDGES = [(1, 2), (0, 1), (2, 0), (0, 0), (3, 0), (0, 1), (1, 3), (2, 4), (0, 2), (1, 0), (3, 1)]
WEIGHTS = [2.0, 1.0, 0.5, 0.25, 0.0, 3.0, 1.0, 0.125, 0.0, 4.0, 0.0]


def star(weights):
    return graph_of([(0, leaf + 1) for leaf in reversed(range(len(weights)))], w=weights)


def first_edges(graph, count, **options):
    return graph.random_walk(torch.zeros(count, dtype=torch.int64), 1, **options).edge_ids[:, 0]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("stop", [0.0, 0.3, [0.1, 0.0, 0.6, 0.25], [0.0, 0.5, 1.0, 0.0]], ids=str)
def test_whole_walks(weight, stop):
    assert_walks_fit(graph_of(EDGES, w=WEIGHTS), 0, 4, weight=weight, termination_prob=stop)


@pytest.mark.parametrize("dtype", [torch.bool, *FLOATS], ids=str)
def test_every_type_of_weight(dtype):
    assert_walks_fit(graph_of(EDGES, w=torch.tensor(WEIGHTS).to(dtype)), 1, 3, weight="w")


@pytest.mark.parametrize("weighted", [[BUYS], [BY], [BUYS, BY]], ids=["buys", "by", "both"])
def test_weighted_and_uniform_types_mix(weighted):
    edges = {BUYS: ([1, 0, 0, 1, 0], [0, 2, 1, 2, 0]), BY: ([2, 0, 2, 0, 2], [0, 1, 1, 0, 1])}
    weights = {BUYS: {"w": [1.0, 5.0, 1.0, 0.0, 2.0]}, BY: {"w": [3.0, 1.0, 0.0, 7.0, 1.0]}}
    graph = gb.Graph.from_typed_edges(edges, edge_attributes={k: weights[k] for k in weighted})
    assert_walks_fit(graph, 0, metapath=["buys", "by", "buys"], weight="w", termination_prob=0.1)


@pytest.mark.parametrize("degree", [2, 3, 7, 64, 255, 257, 1001])
def test_rows_of_any_length(degree):
    rng = np.random.default_rng(degree)
    weights = np.exp(2 * rng.standard_normal(degree)) * (np.arange(degree) % 5 != 2)
    graph = star(weights)
    assert_uniform(first_edges(graph, 40_000), degree)
    counts = np.bincount(first_edges(graph, 40_000, weight="w"), minlength=degree)
    assert_counts_fit(counts, weights / weights.sum())


def test_a_row_longer_than_sixteen_bits_can_count():
    weights = np.repeat([1.0, 0.0, 3.0, 2.0, 0.5, 1.0, 4.0], 10_000)
    graph = star(weights)
    assert_uniform(first_edges(graph, 20_000) // 10_000, 7)
    counts = np.bincount(first_edges(graph, 20_000, weight="w") // 10_000, minlength=7)
    assert_counts_fit(counts, weights[::10_000] / 11.5)


@pytest.mark.parametrize(
    "weights",
    [
        [1e-320, 0.0, 3e-320, 2e-320],
        [5e-324, 0.0, 5e-324],
        [1e308, 1.7e308, 0.0, 0.5e308],
        [1e308, 1e-320, 1.0, 1e308],
        [0.0] * 40 + [1e-320] + [0.0] * 40,
        [0.1] * 10 + [0.0],
        torch.tensor([3e38, 1e38, 0.0, 3e38]),
        torch.tensor([1e-45, 3e-45, 0.0]),
        [-0.0, 1.0, 2.0],
    ],
    ids=["tiny", "least", "huge", "both", "lone", "tenths", "huge32", "tiny32", "minus-zero"],
)
def test_extreme_weights(weights):
    assert_walks_fit(star(weights), 0, 1, weight="w")


def test_each_row_has_its_own_scale():
    edges = [(0, 1), (0, 1), (1, 0), (1, 0)]
    assert_walks_fit(graph_of(edges, w=[1e308, 5e307, 1e-320, 3e-320]), 0, 4, weight="w")


@pytest.mark.parametrize("stop", [0.01, 0.3, 0.95])
def test_the_number_of_moves_is_geometric(stop):
    walks = ring().random_walk(torch.arange(20_000) % 5, 30, termination_prob=stop)
    at_least = (1 - stop) ** np.arange(31)
    counts = np.bincount((walks.edge_ids >= 0).sum(1), minlength=31)
    assert_counts_fit(counts, -np.diff(at_least, append=0))


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"p": 2.0}], ids=str)
@pytest.mark.parametrize("lag", [1, 64, 128, 256, 1024])
def test_repeated_starts_walk_independently(lag, options):
    graph = graph_of([(0, 0)] * 4, w=[1.0] * 4)
    edges = graph.random_walk([0] * 8192, 2, **options).edge_ids
    first, second = edges.view(-1, 2, lag, 2).unbind(1)
    digits = torch.cat([first, second], dim=-1).view(-1, 4)
    assert_uniform((digits * torch.tensor([1, 4, 16, 64])).sum(1), 256)


def test_consecutive_seeds_give_independent_walks():
    graph = graph_of([(0, 0)] * 4)
    edges = torch.cat([first_edges(graph, 2, seed=seed) for seed in range(3000)]).view(-1, 4)
    assert_uniform((edges * torch.tensor([1, 4, 16, 64])).sum(1), 256)
