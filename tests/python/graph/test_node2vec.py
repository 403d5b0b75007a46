"""Second-order walks against their exact distributions."""

import itertools

import numpy as np
import pytest
import torch
from chi_square import assert_counts_fit
from helpers import WIDTHS, assert_same, ids, ops
from walk_models import (
    assert_real_walks,
    assert_walks_fit,
    chain,
    complete,
    graph_of,
    random_graph,
    relations,
)

# Directed, with parallel return edges of unequal weight, a self-loop and a dead end at 5.
# The edge 3 -> 0 has weight 0 and still makes 3 a neighbour of 0.
WEIGHTED_EDGES = {
    0: [(1, 3.0), (3, 0.5), (4, 1.0)],
    1: [(0, 1.0), (2, 2.0), (0, 0.0), (3, 1.0), (0, 3.0), (4, 1.5), (1, 0.5), (5, 0.5)],
    2: [(0, 1.0), (3, 2.0)],
    3: [(0, 0.0), (4, 1.0), (1, 0.25)],
    4: [(2, 1.0), (2, 2.0)],
}

MODERATE = [(2, 4), (0.25, 4), (4, 0.25), (0.25, 0.25), (1, 3), (3, 1), (0.02, 1), (1, 0.02)]
EXTREME = [pq for pq in itertools.product([1e-320, 1e-300, 1, 1e300], repeat=2) if pq != (1, 1)]
EXTREME += [(1e-320, 2e-320), (1.7e308, 1e308), (5e-324, 1.7e308), (100, 300)]


def knot(scale=1.0):
    edges = [(u, v, w) for u, row in WEIGHTED_EDGES.items() for v, w in row]
    edges = [edges[at] for at in np.random.default_rng(0).permutation(len(edges))]
    return graph_of([edge[:2] for edge in edges], w=[edge[2] * scale for edge in edges])


@pytest.fixture(scope="module")
def graph():
    return random_graph()


def test_example():
    graph = graph_of([(0, 1), (1, 0), (1, 2), (1, 3), (2, 0), (0, 3)])
    nodes, _ = ops.node2vec_random_walk(graph.native, ids([0] * 20_000), 2.0, 4.0, 2)
    counts = np.bincount(nodes[nodes[:, 1] == 1, 2], minlength=4)
    assert_counts_fit(counts, [2 / 7, 0, 4 / 7, 1 / 7])


@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("length", [0, 1, 2, 4])
@pytest.mark.parametrize("p", [1.0, 0.5])
def test_padding_and_width(width, length, p):
    nodes = ids([[0, 1, 2, 3, -1], [3, -1, -1, -1, -1]], width)
    edge_ids = ids([[1, 2, 0, -1], [-1, -1, -1, -1]], width)
    result = ops.node2vec_random_walk(chain(width).native, ids([0, 3]), p, 1.0, length)
    assert_same(result, [nodes[:, : length + 1], edge_ids[:, :length]])


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("p", "q"), MODERATE)
def test_whole_walks(p, q, weight):
    assert_walks_fit(knot(), 0, 4, count=15_000, p=p, q=q, weight=weight)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("p", "q"), EXTREME)
def test_extreme_p_and_q(p, q, weight):
    assert_walks_fit(knot(), 0, 4, count=4000, p=p, q=q, weight=weight)


@pytest.mark.parametrize("scale", [1e-320, 5e307])
@pytest.mark.parametrize(("p", "q"), [(0.25, 4), (4, 0.25), (1e-300, 1e300), (1e300, 1e-300)])
def test_extreme_weights(scale, p, q):
    assert_walks_fit(knot(scale), 0, 3, count=4000, p=p, q=q, weight="w")


@pytest.mark.parametrize(
    ("weights", "p", "q"),
    [
        ([1e-300, 1.0, 2.0], 1e-300, 1),
        ([1e-12, 1.0, 2.0], 1e-12, 1),
        ([1.0, 2.0, 1e-300], 1, 1e-300),
        ([1e300, 1.0, 2e300], 1e300, 1e300),
        ([1e-320, 1.0, 2.0], 1e-320, 1),
    ],
    ids=["return", "return-mild", "outward", "common", "return-subnormal"],
)
def test_a_factor_can_make_up_for_a_weight(weights, p, q):
    edges = [(1, 0), (1, 2), (1, 3), (0, 1), (2, 0)]
    graph = graph_of(edges, w=[*weights, 1.0, 1.0])
    assert_walks_fit(graph, 0, 2, count=4000, p=p, q=q, weight="w")


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("stop", [0.25, [0.0, 0.5, 0.1, 1.0]], ids=str)
@pytest.mark.parametrize(("p", "q"), [(0.1, 2), (50, 20)])
def test_termination_is_drawn_once_a_step(p, q, stop, weight):
    assert_walks_fit(knot(), 0, 4, p=p, q=q, weight=weight, termination_prob=stop)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("p", "q"), [(0.01, 3), (2, 0.3), (1e4, 1e4)])
@pytest.mark.parametrize("degree", [2, 8, 17, 64, 301])
def test_lookups_in_rows_of_any_length(degree, p, q, weight):
    """From `t` to a hub whose leaves have rows of many lengths. Every third leaf points at `t`."""
    rng = np.random.default_rng(degree)
    t, hub = degree // 2, degree + 1
    leaves = [x for x in range(degree + 1) if x != t]
    edges = [(t, hub), (hub, t), (hub, t)] + [(hub, x) for x in leaves]
    edges += [(x, t) for x in leaves[::3]]
    edges += [(x, int(y)) for x in leaves for y in rng.choice(leaves, x % 40)]
    edges = [edges[at] for at in rng.permutation(len(edges))]
    graph = graph_of(edges, w=rng.random(len(edges)) + 0.1)
    assert_walks_fit(graph, t, 2, p=p, q=q, weight=weight)


@pytest.mark.parametrize(("p", "q"), [(1e300, 1e-300), (1e-300, 1e300), (0.5, 1e-320)])
@pytest.mark.parametrize("loops", [False, True])
def test_a_complete_graph_has_no_outward_move(p, q, loops):
    assert_walks_fit(complete(5, loops), 0, 3, count=4000, p=p, q=q)


@pytest.mark.parametrize(("p", "q"), EXTREME)
def test_the_only_edge_is_taken_whatever_its_factor(p, q):
    graph = graph_of([(0, 1), (1, 0), (2, 3), (3, 4), (4, 5), (5, 2)])
    walks = graph.random_walk([0, 2], 5, p=p, q=q)
    assert walks.nodes.tolist() == [[0, 1, 0, 1, 0, 1], [2, 3, 4, 5, 2, 3]]


def test_a_return_edge_of_weight_zero_is_never_taken():
    graph = graph_of([(0, 1), (1, 0), (1, 2)], w=[1.0, 0.0, 1e-300])
    walks = graph.random_walk([0] * 200, 2, weight="w", p=1e-300)
    assert walks.nodes.tolist() == [[0, 1, 2]] * 200


@pytest.mark.parametrize("count", [1, 63, 65, 129, 2001])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("p", "q"), [(0.1, 3), (2, 0.5), (1e-300, 1e300)])
def test_walks_are_real_in_groups_of_any_size(graph, count, weight, p, q):
    starts = torch.randint(graph.num_nodes, (count,))
    result = ops.node2vec_random_walk(graph.native, starts, p, q, 7, weight)
    assert_real_walks(relations(graph, [None] * 7, weight), starts, *result)


def test_the_method_is_the_op(graph):
    starts = torch.arange(300)
    walks = graph.random_walk(starts, 6, p=0.5, q=2, weight="w", termination_prob=0.1, seed=4)
    expected = ops.node2vec_random_walk(graph.native, starts, 0.5, 2.0, 6, "w", 0.1, seed=4)
    assert_same([walks.nodes, walks.edge_ids], expected)
    assert walks.node_types.tolist() == [0] * 7
