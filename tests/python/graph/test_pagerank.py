"""Personalised PageRank, against SciPy's solution of its equations."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import torch

import graphbolt as gb


def exact(src, dst, weights, count, seed, alpha):
    """A walk at a dead end starts again, which scales the other scores up to a sum of 1."""
    matrix = scipy.sparse.csr_array((weights.double().numpy(), (src, dst)), (count, count))
    steps = scipy.sparse.diags(1 / np.maximum(matrix.sum(1), 1e-300)) @ matrix
    system = scipy.sparse.identity(count) - (1 - alpha) * steps.T
    scores = scipy.sparse.linalg.spsolve(system.tocsc(), np.eye(count)[seed])
    return torch.from_numpy(scores / scores.sum())


def spread(nodes, scores, count):
    return torch.zeros(count + 1).double().index_put_((nodes.long(),), scores.double())[:count]


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("alpha", [0.15, 0.6, 1])
def test_a_small_epsilon_gives_the_exact_scores(dtype, weight, alpha):
    src, dst = torch.randint(60, (2, 130), dtype=dtype)
    w = torch.rand(130).round(decimals=1) if weight else torch.ones(130)
    graph = gb.Graph.from_edges(src, dst, num_nodes=60, edge_attributes={"w": w.double() * 1e308})
    options = {"alpha": alpha, "epsilon": 1e-11, "weight": weight}
    nodes, scores = graph.personalized_pagerank(range(20), 64, **options)
    assert (nodes.dtype, scores.dtype, nodes.shape) == (dtype, torch.float32, (20, 64))
    assert (scores.diff() <= 0).all()
    assert ((nodes < 0) == (scores == 0)).all()
    for seed in range(20):
        expected = exact(src, dst, w, 60, seed, alpha)
        assert torch.allclose(spread(nodes[seed], scores[seed], 60), expected, atol=1e-7)
    assert graph.personalized_pagerank(range(20), 3, **options)[0].equal(nodes[:, :3])


@pytest.mark.parametrize("epsilon", [1e-2, 1e-3, 1e-4])
def test_on_an_undirected_graph_a_score_is_short_by_less_than_epsilon_times_its_degree(epsilon):
    graph = gb.Graph.from_edges(*torch.randint(400, (2, 1500)), num_nodes=400, undirected=True)
    src, dst = graph.edges()
    nodes, scores = graph.personalized_pagerank(src[:5], 400, epsilon=epsilon)
    for row, seed in enumerate(src[:5].tolist()):
        found = spread(nodes[row], scores[row], 400)
        missing = exact(src, dst, torch.ones(3000), 400, seed, 0.15) - found
        assert missing.min() > -1e-7
        assert (missing <= epsilon * src.bincount(minlength=400) + 1e-7).all()


def test_a_typed_graph_is_walked_as_one_and_ranked_by_type():
    ab, ba, aa = (torch.randint(10, (2, 25)) for _ in range(3))
    w = torch.rand(25)
    edges = {("a", "x", "b"): tuple(ab), ("b", "y", "a"): tuple(ba), ("a", "z", "a"): tuple(aa)}
    graph = gb.Graph.from_typed_edges(
        edges, num_nodes={"a": 10, "b": 10}, edge_attributes={("a", "x", "b"): {"w": w}}
    )
    nodes, scores = graph.personalized_pagerank({"b": [4], "a": [2]}, 10, epsilon=1e-11, weight="w")
    src, dst = torch.cat([ab[0], ba[0] + 10, aa[0]]), torch.cat([ab[1] + 10, ba[1], aa[1]])
    for row, seed in enumerate([2, 14]):
        found = torch.cat([spread(nodes[key][row], scores[key][row], 10) for key in "ab"])
        expected = exact(src, dst, torch.cat([w, torch.ones(50)]), 20, seed, 0.15)
        assert torch.allclose(found, expected, atol=1e-7)


def test_a_hub_gets_its_neighbours_and_ties_go_to_the_lower_id():
    star = gb.Graph.from_edges([0] * 500, range(500, 0, -1))
    assert star.personalized_pagerank([0], 3, epsilon=0.1)[0].tolist() == [[0, 1, 2]]
    assert star.personalized_pagerank([], 3)[0].shape == (0, 3)
    assert star.personalized_pagerank([0], 0)[1].shape == (1, 0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": -1}, "k must be 0 or more"),
        ({"alpha": 0}, "alpha must be from"),
        ({"alpha": 1e-9}, "alpha must be from"),
        ({"epsilon": 0}, "epsilon must be positive"),
        ({"epsilon": float("nan")}, "epsilon must be positive"),
        ({"weight": "v"}, "'v'"),
        ({"weight": "w"}, "edge attribute 'w'"),
        ({"seeds": [2]}, r"seeds\[0\] = 2 is out of range"),
    ],
)
def test_bad_arguments(options, cause):
    graph = gb.Graph.from_edges([0], [1], edge_attributes={"w": [-1.0]})
    with pytest.raises(RuntimeError, match=cause):
        graph.personalized_pagerank(**{"seeds": [0], "k": 1, **options})
