"""Every sampling mode against its exact distribution, on both sides of each threshold."""

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit, assert_uniform, tally
from exact import distribution, independent
from helpers import FLOATS, every_scheme, fused, sample, temporal
from rows import assert_classes_fit, assert_whole_samples_fit, draw, positions, repeated_row

import graphbolt as gb

FANOUTS = [1, 2, 16, 17, 32, 33, 64, 65, 100]

# (degree, fanout). gb.Graph keeps cumulative weights for rows of 256 edges or more.
SHORT = [(k + 1, k) for k in FANOUTS] + [(8, 1), (8, 2), (9, 1), (9, 2), (32, 2), (32, 16)]
SHORT += [(33, 2), (33, 17), (64, 16), (64, 33), (65, 17), (65, 32)]
LONG = [(255, 2), (255, 64), (256, 1), (256, 16), (256, 65), (257, 17), (257, 32), (257, 100)]
LONG += [(1001, 2), (1001, 33), (1001, 64), (5000, 1), (5000, 16), (5000, 100)]

both_apis = pytest.mark.parametrize("api", ["raw", "graph"])


def sample_count(degree):
    return min(4000, max(300, 600_000 // degree))


def weights_for(kind, degree):
    position = torch.arange(degree)
    if kind == "weighted":
        return torch.where(position % 3 == 0, 2.0, 0.5)
    if kind == "zeros":
        return torch.tensor([0, 1, 3, 0, 1.0])[position % 5]
    return position % 4 != 0 if kind == "mask" else None


def check_row(degree, k, weights, replace, labor, api="raw", samples=None):
    samples = samples or sample_count(degree)
    picks = draw(degree, k, samples, replace=replace, labor=labor, weights=weights, api=api)
    weights = np.ones(degree) if weights is None else weights.double().numpy()
    assert_classes_fit(picks, weights, k, replace, labor)


@every_scheme
@pytest.mark.parametrize("k", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "weights",
    [None, [1, 2, 3, 4, 10.0], [0, 0.5, 0, 2, 1, 1, 3, 0], [True, False, True, True, True, True]],
    ids=["uniform", "weighted", "zeros", "mask"],
)
def test_whole_samples(weights, k, replace, labor):
    tensor = None if weights is None else torch.tensor(weights)
    weights = weights or [1] * 5
    picks = draw(len(weights), k, 12_000, replace=replace, labor=labor, weights=tensor)
    assert_whole_samples_fit(picks, weights, k, replace, labor)


@every_scheme
@pytest.mark.parametrize("degree", [8, 9])
@pytest.mark.parametrize("weighted", [False, True])
def test_whole_pairs(degree, weighted, replace, labor):
    weights = torch.arange(1.0, degree + 1) if weighted else None
    picks = draw(degree, 2, 12_000, replace=replace, labor=labor, weights=weights)
    assert_whole_samples_fit(
        picks, weights.numpy() if weighted else [1] * degree, 2, replace, labor
    )


@every_scheme
@pytest.mark.parametrize("kind", ["uniform", "weighted", "mask"])
@pytest.mark.parametrize(("degree", "k"), SHORT + LONG)
def test_thresholds(degree, k, kind, replace, labor):
    check_row(degree, k, weights_for(kind, degree), replace, labor)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("kind", ["weighted", "zeros", "mask"])
@pytest.mark.parametrize(("degree", "k"), [(9, 2), (256, 255), *LONG])
def test_cached_weights(degree, k, kind, replace):
    check_row(degree, k, weights_for(kind, degree), replace, False, "graph", samples=2000)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("kind", ["uniform", "zeros"])
@pytest.mark.parametrize(("degree", "k"), [(9, 2), (255, 16), (256, 17), (1001, 65)])
def test_labor_through_graph(degree, k, kind, replace):
    check_row(degree, k, weights_for(kind, degree), replace, True, "graph")


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("k", FANOUTS)
def test_every_edge_of_a_long_row_is_reached(k, replace):
    check_row(1001, k, None, replace, False, samples=max(1000, 40_000 // k))


@pytest.mark.parametrize("labor", [False, True])
@pytest.mark.parametrize("kind", ["uniform", "weighted", "mask"])
@pytest.mark.parametrize(("degree", "k"), [(2, 2), (3, 16), (8, 17), (9, 65), (33, 100)])
def test_more_draws_than_edges(degree, k, kind, labor):
    check_row(degree, k, weights_for(kind, degree), True, labor, samples=2000)


@every_scheme
@both_apis
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("weights", [[1e6, 1, 2, 3], [1, 2, 3, 1e30], [30, 1, 2, 3]], ids=str)
def test_skewed_short_rows(weights, k, api, replace, labor):
    tensor = torch.tensor(weights, dtype=torch.float64)
    picks = draw(4, k, 6000, replace=replace, labor=labor, weights=tensor, api=api)
    assert_whole_samples_fit(picks, weights, k, replace, labor)


@pytest.mark.parametrize(("api", "labor"), [("raw", False), ("graph", False), ("raw", True)])
@pytest.mark.parametrize(("degree", "k"), [(65, 3), (256, 17), (1001, 33)])
@pytest.mark.parametrize("giants", [[0], [-1], [5, -7]], ids=str)
@pytest.mark.parametrize("giant", [2e3, 1e9, 1e30])
def test_giants_in_a_long_row(giant, giants, degree, k, api, labor):
    # Beside 1e30, a running sum in float64 loses the small weights altogether.
    weights = weights_for("weighted", degree)
    weights[giants] = giant
    check_row(degree, k, weights, False, labor, api)


@every_scheme
@both_apis
@pytest.mark.parametrize("scale", [1e-320, 1e-300, 4e307])
def test_extreme_float64_weights(scale, api, replace, labor):
    weights = torch.tensor([1, 2, 0, 3, 4], dtype=torch.float64) * scale
    picks = draw(5, 2, 6000, replace=replace, labor=labor, weights=weights, api=api)
    assert_whole_samples_fit(picks, weights.numpy(), 2, replace, labor)
    check_row(300, 17, weights_for("zeros", 300).double() * scale, replace, labor, api, 1000)


@every_scheme
@pytest.mark.parametrize("scale", [1e-44, 8e37])
def test_extreme_float32_weights(scale, replace, labor):
    weights = torch.tensor([scale, 2 * scale, 3 * scale, 4 * scale])
    picks = draw(4, 2, 6000, replace=replace, labor=labor, weights=weights)
    assert_whole_samples_fit(picks, weights.numpy(), 2, replace, labor)


@pytest.mark.parametrize("labor", [False, True])
def test_both_extremes_in_one_row(labor):
    weights = torch.tensor([1e308, 1e-320, 2e-320, 3e-320], dtype=torch.float64)
    picks = np.sort(draw(4, 2, 6000, replace=False, labor=labor, weights=weights), axis=1)
    assert (picks[:, 0] == 0).all()
    assert_whole_samples_fit(picks[:, 1:], [0, 1, 2, 3], 1, False, labor)


@every_scheme
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_weight_dtypes(dtype, replace, labor):
    weights = [0.25, 0, 1, 1.5, 4]
    tensor = torch.tensor(weights, dtype=dtype)
    picks = draw(5, 2, 6000, replace=replace, labor=labor, weights=tensor)
    assert_whole_samples_fit(picks, weights, 2, replace, labor)


@every_scheme
@pytest.mark.parametrize("weighted", [False, True])
def test_edge_types_are_sampled_independently(weighted, replace, labor):
    types = torch.tensor([0, 0, 0, 2, 2, 2, 3, 3])
    weights = (1, 2, 4, 3, 1, 1, 1, 1) if weighted else (1,) * 8
    indptr, indices, seeds, copies = repeated_row(8, 12_000, labor)
    w = torch.tensor(weights).float().repeat(copies)
    graph = fused(indptr, indices, types=types.repeat(copies), w=w)
    weight = "w" if weighted else None
    sub = sample(graph, seeds, [2, 5, 1, 0], replace=replace, labor=labor, weight=weight)
    expected = independent(
        distribution((1, 1, 1), weights[:3], 2, replace, labor),
        distribution((1, 1, 1), weights[3:6], 1, replace, labor),
        {(0, 0): 1.0},
    )
    assert_outcomes_fit(tally(positions(sub.indptr, sub.original_edge_ids, 8), 8), expected)


@every_scheme
@pytest.mark.parametrize("fanouts", [[17], [2, 33]], ids=str)
def test_long_typed_rows(fanouts, replace, labor):
    types = (torch.arange(300) >= 33).to(torch.int8)
    weights = weights_for("weighted", 300)
    indptr, indices, seeds, copies = repeated_row(300, 1500, labor)
    graph = fused(indptr, indices, types=types.repeat(copies), w=weights.repeat(copies))
    sub = sample(graph, seeds, fanouts, replace=replace, labor=labor, weight="w")
    picks = positions(sub.indptr, sub.original_edge_ids, 300)
    if len(fanouts) == 1:
        assert_classes_fit(picks, weights.numpy(), 17, replace, labor)
    else:
        assert_classes_fit(picks[:, :2], (weights * (types == 0)).numpy(), 2, replace, labor)
        assert_classes_fit(picks[:, 2:], (weights * (types == 1)).numpy(), 33, replace, labor)


@every_scheme
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("degree", "k"), [(8, 2), (65, 17), (256, 33), (1001, 2), (5000, 65)])
def test_temporal(degree, k, weighted, replace, labor):
    position = torch.arange(degree)
    node_time, edge_time = (position % 4 == 1) * 10, (position % 7 == 0) * 10
    weights = weights_for("weighted", degree) if weighted else torch.ones(degree)
    indptr, indices, seeds, copies = repeated_row(degree, sample_count(degree), labor)
    indptr = torch.cat([indptr, indptr[-1:].expand(len(indices) - copies)])
    graph = fused(
        indptr,
        indices,
        node={"t": node_time.repeat(copies)},
        t=edge_time.repeat(copies),
        w=weights.repeat(copies),
    )
    options = {"replace": replace, "labor": labor, "weight": "w" if weighted else None}
    times = torch.full_like(seeds, 10)
    sub = temporal(graph, seeds, times, [k], node_time="t", edge_time="t", **options)
    picks = positions(sub.indptr, sub.original_edge_ids, degree)
    weights = (weights * (node_time + edge_time == 0)).numpy()
    check = assert_whole_samples_fit if degree == 8 else assert_classes_fit
    check(picks, weights, k, replace, labor)


@every_scheme
@pytest.mark.parametrize("weights", [None, [1, 2, 3, 6.0]], ids=["uniform", "weighted"])
def test_many_small_calls(weights, replace, labor):
    """One seed a call runs serially, and shows whether successive keys are independent."""
    graph = fused([0, 4], [0, 1, 2, 3], w=weights or [1.0] * 4)
    seeds, weight = torch.tensor([0]), "w" if weights else None
    calls = (graph.sample_neighbors(seeds, [2], replace, labor, False, weight) for _ in range(3000))
    picks = np.array([sub.indices.tolist() for sub in calls])
    assert_whole_samples_fit(picks, weights or [1] * 4, 2, replace, labor)


@pytest.mark.parametrize("labor", [False, True])
def test_consecutive_seed_arguments_are_independent(labor):
    graph = gb.Graph.from_edges([0, 1, 2, 3], [0, 0, 0, 0])
    seeds = torch.tensor([0])
    calls = (graph.sample_neighbors(seeds, 1, labor=labor, seed=s) for s in range(3000))
    picks = np.array([sub.indices.item() for sub in calls])
    assert_uniform(4 * picks[::2] + picks[1::2], 16)


@pytest.mark.parametrize("lag", [1, 2, 64, 256, 1024, 4096])
@pytest.mark.parametrize("labor", [False, True])
def test_columns_are_independent(labor, lag):
    picks = draw(4, 1, 16_384, replace=False, labor=labor).reshape(-1, 2, lag)
    assert_uniform((4 * picks[:, 0] + picks[:, 1]).ravel(), 16)


def test_hops_are_independent():
    graph = gb.Graph.from_edges([0, 1, 2, 3], [0, 0, 0, 0])
    outer, inner = graph.sample_blocks([0] * 5000, [1, 1], seed=1).blocks
    assert_uniform((4 * outer.edge_ids + inner.edge_ids).numpy(), 16)
