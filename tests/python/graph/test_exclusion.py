"""`exclude` and `disjoint`, against a naive model and exact distributions."""

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit
from helpers import WIDTHS, assert_same, every_scheme, fails, ids, sources, strided
from processes import per_thread_count
from sampling_model import (
    BUYS,
    METHODS,
    assert_star_samples_fit,
    random_model,
    random_scheme,
    stars,
)

import graphbolt as gb


def fan():
    """Edges into node 0 from 1, 2, 2, 3 and itself, and one from 0 to 2."""
    return gb.Graph.from_edges([1, 2, 2, 3, 0, 0], [0, 0, 0, 0, 0, 2])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_random_calls_match_the_model(typed, width, method):
    rng, edges = np.random.default_rng([typed, width.itemsize, METHODS.index(method)]), 0
    for _ in range(3):
        model = random_model(rng, typed, width)
        for _ in range(12):
            edges += model.sample_and_check(
                method,
                model.random_seeds(rng),
                model.random_fanouts(rng),
                exclude=model.random_exclusion(rng) if rng.random() < 0.8 else None,
                disjoint=bool(rng.random() < 0.5),
                **random_scheme(rng),
            )
    assert edges > 200


def test_parallel_edges_all_go_and_the_reverse_stays():
    assert sources(fan().sample_neighbors([0, 2], -1, exclude=([2], [0]))) == [[0, 1, 3], [0]]


@pytest.mark.parametrize(
    "exclude",
    [
        ([2, 0], [0, 0]),
        [[2, 0, 2, 3], [0, 0, 0, 1]],
        ids([[2, 0], [0, 0]]),
        ids([[2, 0], [0, 0]], torch.int32).T.contiguous().T,
        np.array([[2, 0], [0, 0]], np.uint16),
        (strided(ids([2, 0])), ids([0, 0], torch.int32)),
    ],
)
def test_forms_of_exclude(exclude):
    assert sources(fan().sample_neighbors([0], -1, exclude=exclude)) == [[1, 3]]


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
def test_excluding_no_edge_changes_nothing(replace, labor, weight):
    graph = random_model(np.random.default_rng(0)).graph
    options = {"replace": replace, "labor": labor, "weight": weight, "seed": 1}
    expected = graph.sample_subgraph([0, 1, 2], [3, 3], **options)
    for exclude in (([], []), ([0], [39])):
        batch = graph.sample_subgraph([0, 1, 2], [3, 3], exclude=exclude, **options)
        assert_same(batch.edge_ids, expected.edge_ids)


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("left", [0, 1, 5])
def test_the_fanout_is_met_from_the_few_edges_that_are_left(replace, labor, weight, left):
    kept = [0, 699, 350, 64, 255][:left]
    gone = np.setdiff1d(np.arange(700), kept)
    weights = np.full(700, 1e30)
    weights[kept] = 1e-30
    sample = stars(1, 700, w=weights).sample_neighbors(
        [0], 5, exclude=(gone + 1, gone * 0), replace=replace, labor=labor, weight=weight
    )
    assert len(sample.edge_ids) == (5 if replace and left else left)
    assert set(sample.edge_ids.tolist()) <= set(kept)
    assert replace or sorted(sample.edge_ids.tolist()) == sorted(kept)


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("degree", "count"), [(9, 6000), (300, 1500)])
def test_distribution(replace, labor, weight, degree, count):
    weights = np.resize([1.0, 4.0, 0.0, 4.0, 1.0], degree)
    gone = np.array([0, 2, 3, 8] if degree == 9 else [0, 1, 2, 64, *range(100, 160), 298, 299])
    edges = (np.arange(count)[:, None] * degree + gone).ravel()
    sample = stars(count, degree, w=weights).sample_neighbors(
        torch.arange(count),
        3,
        exclude=(count + edges, edges // degree),
        replace=replace,
        labor=labor,
        weight=weight,
    )
    effective = weights.copy() if weight else np.ones(degree)
    effective[gone] = 0
    assert_star_samples_fit(sample, effective, 3, replace, labor)


def test_sources_that_agree_in_their_low_bits_are_told_apart():
    src = 7 + 4096 * np.arange(6)
    graph = gb.Graph.from_edges(src, src * 0)
    sample = graph.sample_neighbors([0], -1, exclude=(src[[1, 4]], [0, 0]))
    assert sorted(sample.edge_ids.tolist()) == [0, 2, 3, 5]


def test_an_exclusion_lasts_for_one_call():
    graph = stars(1, 400, w=np.ones(400))
    before = graph.sample_neighbors([0], 20, weight="w", seed=0)
    graph.sample_neighbors([0], 20, weight="w", exclude=(before.indices, [0] * 20))
    assert_same(graph.sample_neighbors([0], 20, weight="w", seed=0).edge_ids, before.edge_ids)


def test_disjoint_seeds_have_their_own_copies():
    graph = gb.Graph.from_edges([2, 2, 0], [0, 1, 2])
    batch = graph.sample_subgraph([0, 1, 0], [5, 5], disjoint=True)
    assert batch.nodes.tolist() == [0, 1, 0, 2, 2, 2, 0]
    assert batch.seed_index.tolist() == [0, 1, 2, 0, 1, 2, 1]
    assert batch.edge_index.tolist() == [[3, 4, 5, 0, 6, 2], [0, 1, 2, 3, 4, 5]]


def test_copies_of_one_node_are_sampled_independently():
    graph = gb.Graph.from_edges([1, 2, 3, 4], [0, 1, 1, 1])
    batch = graph.sample_subgraph([0] * 4000, [1, 1], disjoint=True)
    chances = {(a, b): 1 / 9 for a in (2, 3, 4) for b in (2, 3, 4)}
    assert_outcomes_fit(batch.nodes[8000:].view(-1, 2), chances)


@pytest.mark.parametrize("method", ["sample_blocks", "sample_subgraph"])
@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_disjoint_results_have_the_graphs_width_even_with_no_seeds(method, width):
    graph = gb.Graph.from_edges(ids([1], width), ids([0], width))
    for seeds, nodes, owners in (([0], [0, 1], [0, 0]), ([], [], [])):
        batch = getattr(graph, method)(seeds, [2], disjoint=True)
        assert_same((batch.nodes, batch.seed_index), (ids(nodes, width), ids(owners, width)))


def test_neither_threads_nor_width_change_a_large_sample():
    rng = np.random.default_rng(0)
    edges = torch.from_numpy(rng.integers(0, 3000, (2, 60000)))
    graphs = [gb.Graph.from_edges(*edges.to(width)) for width in WIDTHS]

    def draw():
        options = {"exclude": edges[:, ::3], "disjoint": True, "seed": 5}
        batches = [it.sample_subgraph(torch.arange(3000), [4, 4], **options) for it in graphs]
        return [[it.nodes.long(), it.edge_ids.long(), it.seed_index.long()] for it in batches]

    results = [it for both in per_thread_count(draw) for it in both]
    for result in results[1:]:
        assert_same(result, results[0])
    assert (results[0][1] % 3).all()


@pytest.mark.parametrize(
    ("exclude", "error", "mention"),
    [
        (ids([0, 1, 2]), ValueError, "(src, dst)"),
        (ids([[1, 0], [2, 0], [3, 0]]), ValueError, "(src, dst)"),
        (ids([0, 1]), RuntimeError, "exclude"),
        ([0, 1], RuntimeError, "exclude"),
        (torch.tensor(3), ValueError, "exclude"),
        (([1, 2], [0]), RuntimeError, "exclude"),
        (([1.0], [0.0]), TypeError, "exclude"),
        (([4], [0]), RuntimeError, "src[0] = 4"),
        (([1], [-1]), RuntimeError, "dst[0] = -1"),
        ({"e": ([1], [0])}, TypeError, "no types"),
    ],
)
def test_bad_exclude(exclude, error, mention):
    with fails(error, mention):
        fan().sample_neighbors([0], 2, exclude=exclude)


def test_exclude_on_a_typed_graph():
    graph = gb.Graph.from_typed_edges({BUYS: ([0, 4], [1, 1])})
    sample = graph.sample_neighbors({"item": [1]}, 5, exclude={"buys": ([4], [1])})
    assert sample[BUYS].indices.tolist() == [0]
    with fails(TypeError, "dict"):
        graph.sample_neighbors({"item": [1]}, 5, exclude=([4], [1]))
    with fails(ValueError, "'sells'"):
        graph.sample_neighbors({"item": [1]}, 5, exclude={"sells": ([4], [1])})
    with fails(RuntimeError, "dst[0] = 4"):
        graph.sample_neighbors({"item": [1]}, 5, exclude={BUYS: ([1], [4])})


def test_reprs_show_shapes():
    graph = gb.Graph.from_edges([1, 2], [0, 1], edge_attributes={"t": [3, 4]})
    assert repr(graph) == "Graph(num_nodes=3, num_edges=2, edge_attributes=['t'])"
    assert repr(graph.sample_subgraph([0], [5, 5], disjoint=True)) == (
        "Subgraph(nodes=[3], edge_index=[2, 2], edge_ids=[2], num_sampled_nodes=[1, 1, 1], "
        "num_sampled_edges=[1, 1], seed_index=[3])"
    )
    assert repr(graph.sample_blocks([0], [5])) == (
        "Blocks(nodes=[2], blocks=[Block(num_src=2, num_dst=1, edges=1)])"
    )
