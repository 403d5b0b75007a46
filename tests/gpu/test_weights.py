"""Weighted draws differ from the CPU's, so they are held to their exact distributions."""

import numpy as np
import pytest
import torch
from chi_square import assert_counts_fit, assert_outcomes_fit, tally
from devices import GPU, OnGpu, both_places, fetched, moved, parts
from exact import distribution, independent
from graphs import hub, seeds, shuffled
from helpers import FLOATS, assert_same, every_scheme, fused, ids, sample, strided, temporal
from rows import assert_classes_fit, assert_whole_samples_fit, positions, repeated_row
from sampling_model import assert_star_samples_fit, stars
from walk_models import BUYS, BY, assert_walks_fit, graph_of, hub_with_ways_back

from graphbolt import Graph
from graphbolt.sparse import CSR

EXTREME = {
    "tiny": [1e-320, 0.0, 3e-320, 2e-320],
    "huge": [1e308, 1.7e308, 0.0, 0.5e308],
    "skewed": [1.0, 2.0, 3.0, 1e30],
    "minus-zero": [-0.0, 1.0, 2.0, 4.0],
}

# Parallel edges, a self-loop, a dead end at 4 and an all-zero row at 3, in no order.
EDGES = [(1, 2), (0, 1), (2, 0), (0, 0), (3, 0), (0, 1), (1, 3), (2, 4), (0, 2), (1, 0), (3, 1)]
WEIGHTS = [2.0, 1.0, 0.5, 0.25, 0.0, 3.0, 1.0, 0.125, 0.0, 4.0, 0.0]


def draw(weights, k, samples, replace, labor, pinned=False):
    """Independent samples of one row of a fused graph, as positions in it."""
    indptr, indices, nodes, copies = repeated_row(len(weights), samples, labor)
    graph = moved(fused(indptr, indices, w=strided(weights.repeat(copies))), pinned=pinned)
    sub = sample(graph, nodes.to(GPU), [k], replace=replace, labor=labor, weight="w")
    return positions(*fetched([sub.indptr, sub.original_edge_ids]), len(weights))


def assert_row_fits(weights, k, replace, labor, pinned=False):
    picks = draw(weights, k, 6000, replace, labor, pinned)
    assert_whole_samples_fit(picks, weights.double().numpy(), k, replace, labor)


@pytest.mark.quick
@both_places
@every_scheme
def test_whole_samples(replace, labor, pinned):
    assert_row_fits(torch.tensor([0, 0.5, 0, 2, 1, 1, 3, 0]), 3, replace, labor, pinned)


@every_scheme
@pytest.mark.parametrize("dtype", [torch.bool, *FLOATS], ids=str)
def test_every_type_of_weight(dtype, replace, labor):
    assert_row_fits(torch.tensor([1, 0, 2.5, 0.375, 10]).to(dtype), 2, replace, labor)


@every_scheme
def test_halves_on_both_sides_of_the_least_normal_one(replace, labor):
    assert_row_fits(torch.tensor([2e-5, 5e-5, 7e-5, 1.5e-4]).half(), 2, replace, labor)


@every_scheme
@pytest.mark.parametrize("name", EXTREME)
def test_extreme_weights(name, replace, labor):
    assert_row_fits(torch.tensor(EXTREME[name], dtype=torch.float64), 2, replace, labor)


@every_scheme
@pytest.mark.parametrize(("degree", "k"), [(16, 1), (17, 8), (65, 32), (100, 33), (1001, 65)])
def test_rows_of_several_segments(degree, k, replace, labor):
    weights = torch.tensor([0, 1, 3, 0, 1.0])[torch.arange(degree) % 5]
    picks = draw(weights, k, min(2000, 300_000 // degree), replace, labor)
    assert_classes_fit(picks, weights.numpy(), k, replace, labor)


@pytest.mark.parametrize("labor", [False, True])
def test_more_draws_than_edges(labor):
    weights = torch.tensor([1.0, 0.0, 3.0])
    assert_classes_fit(draw(weights, 40, 2000, True, labor), weights.numpy(), 40, True, labor)


@every_scheme
def test_a_hub(replace, labor):
    weights = torch.tensor([1.0, 0.0, 3.0, 2.0]).repeat_interleave(25_000)
    assert_classes_fit(draw(weights, 8, 48, replace, labor), weights.numpy(), 8, replace, labor)


@every_scheme
def test_each_type_is_drawn_on_its_own(replace, labor):
    indptr, indices, nodes, copies = repeated_row(7, 6000, labor)
    weights, types = torch.tensor([1, 2, 4, 3, 1, 1, 2.0]), ids([0, 0, 0, 2, 2, 2, 2])
    graph = moved(fused(indptr, indices, types=types.repeat(copies), w=weights.repeat(copies)))
    sub = sample(graph, nodes.to(GPU), [1, 5, 2], replace=replace, labor=labor, weight="w")
    picks = positions(*fetched([sub.indptr, sub.original_edge_ids]), 7)
    first = distribution((1,) * 3, (1, 2, 4), 1, replace, labor)
    last = distribution((1,) * 4, (3, 1, 1, 2), 2, replace, labor)
    assert_outcomes_fit(tally(picks, 7), independent(first, last))


@every_scheme
def test_weights_and_times_of_a_fused_graph(replace, labor):
    indptr, indices, nodes, copies = repeated_row(5, 6000, labor)
    weights, times = torch.tensor([1, 9, 2, 3, 4.0]), ids([0, 7, 1, 2, 3])
    graph = moved(fused(indptr, indices, w=weights.repeat(copies), t=times.repeat(copies)))
    options = {"replace": replace, "labor": labor, "weight": "w", "edge_time": "t"}
    sub = temporal(graph, *moved([nodes, torch.full_like(nodes, 7)]), [2], **options)
    picks = positions(*fetched([sub.indptr, sub.original_edge_ids]), 5)
    assert_whole_samples_fit(picks, [1, 0, 2, 3, 4], 2, replace, labor)


@both_places
@every_scheme
def test_weights_with_a_window_and_exclusions(replace, labor, pinned):
    count, nodes = 5000, torch.arange(5000)
    graph = stars(count, 7, w=[1, 9, 2, 3, 4, 5, 0.0], t=[5, 9, 4, 0, 3, 6, 5])
    options = {"time": "t", "times": torch.full([count], 8), "window": 6, "weight": "w"}
    options |= {"exclude": (count + 7 * nodes + 4, nodes), "replace": replace, "labor": labor}
    picked = OnGpu(graph, pinned).sample_neighbors(nodes, 2, **options)
    assert_star_samples_fit(picked, [1, 0, 2, 0, 0, 5, 0], 2, replace, labor)


@pytest.mark.parametrize("replace", [False, True])
def test_rows_of_a_matrix(replace):
    matrix = CSR([0, 1, 6], [0, 4, 3, 2, 1, 0], [5, 3, 0, 4, 1, 2], shape=(2, 5))
    prob = [1, 0, 2, 3, 4, 9.0]
    options = {"prob": torch.tensor(prob, device=GPU), "replace": replace}
    picks = fetched(moved(matrix).sample_rows([1] * 6000, 2, **options).data)
    assert_whole_samples_fit(picks.view(-1, 2).numpy(), prob[:5], 2, replace, False)


@every_scheme
def test_a_seed_fixes_a_weighted_sample(replace, labor):
    options = {"weight": "w", "replace": replace, "labor": labor}
    for graph, listed in [(shuffled(), seeds()), (hub(), ids([1, 0, 1]))]:
        first, again, other = (
            parts(OnGpu(graph, pinned).sample_neighbors(listed, 20, seed=seed, **options))
            for seed, pinned in [(1, False), (1, True), (2, False)]
        )
        assert_same(again, first)
        assert not torch.equal(other["edge_ids"], first["edge_ids"])


@pytest.mark.quick
@both_places
@pytest.mark.parametrize("stop", [0.0, [0.1, 0.0, 0.6, 0.25]], ids=str)
def test_whole_walks(stop, pinned):
    graph = OnGpu(graph_of(EDGES, w=WEIGHTS), pinned)
    assert_walks_fit(graph, 0, 4, weight="w", termination_prob=stop)


@pytest.mark.parametrize("dtype", [torch.bool, *FLOATS], ids=str)
def test_walks_on_every_type_of_weight(dtype):
    graph = OnGpu(graph_of(EDGES, w=torch.tensor(WEIGHTS).to(dtype)))
    assert_walks_fit(graph, 1, 3, weight="w")
    assert_walks_fit(graph, 1, 3, weight="w", p=1e9, q=1e12)


@pytest.mark.parametrize(("p", "q"), [(2, 4), (0.25, 4), (4, 0.25), (0.02, 1), (1e-300, 1e300)])
def test_weighted_node2vec(p, q):
    assert_walks_fit(OnGpu(graph_of(EDGES, w=WEIGHTS)), 0, 4, weight="w", p=p, q=q)


@pytest.mark.parametrize(("p", "q"), [(0.01, 1), (0.005, 0.5), (0.9, 90), (200, 70)])
def test_weighted_node2vec_races(p, q):
    assert_walks_fit(OnGpu(hub_with_ways_back(2)), 0, 2, weight="w", p=p, q=q)


@pytest.mark.parametrize("name", EXTREME)
def test_walks_on_extreme_weights(name):
    graph = graph_of([(0, 1)] * 4 + [(1, 0)] * 2, w=[*EXTREME[name], 1.0, 2.0])
    assert_walks_fit(OnGpu(graph), 0, 2, weight="w")


def test_walks_over_weighted_and_uniform_types():
    edges = {BUYS: ([1, 0, 0, 1, 0], [0, 2, 1, 2, 0]), BY: ([2, 0, 2, 0, 2], [0, 1, 1, 0, 1])}
    graph = Graph.from_typed_edges(edges, edge_attributes={BUYS: {"w": [1, 5, 1, 0, 2.0]}})
    assert_walks_fit(OnGpu(graph), 0, metapath=["buys", "by", "buys"], weight="w")


def test_a_step_from_a_hub_whose_running_sum_has_wrapped():
    levels = np.array([1.0, 0.0, 3.0, 2.0, 0.5])
    weights = np.concatenate([levels.repeat(20_000), np.ones(40)])
    src = torch.cat([torch.full([100_000], 40), torch.arange(40)])
    graph = OnGpu(Graph.from_edges(src, torch.zeros_like(src), edge_attributes={"w": weights}))
    edges = graph.random_walk(torch.full([20_000], 40), 1, weight="w").edge_ids[:, 0]
    assert_counts_fit(np.bincount(edges // 20_000, minlength=5), levels / levels.sum())


@pytest.mark.quick
@pytest.mark.parametrize("trained", [False, True], ids=["counted", "parameter"])
def test_a_write_to_the_weights_takes_effect(trained):
    weights = torch.tensor([1.0, 0.0, 1.0, 0.0], device=GPU, requires_grad=trained)
    graph = Graph.from_csc(*moved([ids([0, 4]), ids([0] * 4)]), edge_attributes={"w": weights})
    for drawable in ({0, 2}, {1, 3}):
        walked = graph.random_walk([0] * 50, 2, weight="w").edge_ids
        sampled = graph.sample_neighbors([0] * 50, 1, weight="w").edge_ids
        assert set(walked.flatten().tolist()) == set(sampled.tolist()) == drawable
        (weights.data if trained else weights).copy_(1 - weights.detach())
