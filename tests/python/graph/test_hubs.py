"""Rows long enough to be indexed give what reading them gives, and follow exact distributions."""

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit, tally
from exact import distribution
from helpers import assert_same, ids
from walk_models import BUYS, assert_walks_fit, graph_of, hub_with_ways_back

import graphbolt as gb

DEGREE = 3000
WEIGHTS = {
    "positive": lambda rng: rng.random(DEGREE) + 0.1,
    "some-zeros": lambda rng: rng.integers(3, size=DEGREE).astype(float),
    "few-positive": lambda rng: (rng.random(DEGREE) < 0.004).astype(float),
    "growing": lambda rng: 2.0 ** (np.arange(DEGREE) / 4 - 400),
    "shrinking": lambda rng: 2.0 ** (400 - np.arange(DEGREE) / 4),
    "one-heavy": lambda rng: np.where(np.arange(DEGREE) == 1500, 1e4, rng.random(DEGREE)),
    "one-huge": lambda rng: np.where(np.arange(DEGREE) == 700, 1e30, rng.random(DEGREE)),
    "overflowing": lambda rng: (rng.random(DEGREE) + 0.1) * 1e307,
}


def zeros(count):
    return torch.zeros(count, dtype=torch.long)


def hub(weights, given_as=torch.tensor):
    """Edge `i` has time `i`, and runs from node `i + 1` to node 0. NumPy arrays get no index."""
    count = len(weights)
    indptr, indices = np.array([0] + [count] * (count + 1)), np.arange(1, count + 1)
    attributes = {"w": given_as(np.array(weights)), "t": torch.arange(count)}
    return gb.Graph.from_csc(given_as(indptr), given_as(indices), edge_attributes=attributes)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("fanout", [1, 25, -1])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_the_indexes_change_no_sample(weights, fanout, replace):
    rng = np.random.default_rng(0)
    weights = WEIGHTS[weights](rng)
    indexed, read = hub(weights), hub(weights, np.array)
    hidden = ids([1, 2, 701, DEGREE, *rng.integers(1, DEGREE, size=40).tolist()])
    dated = {"time": "t", "times": torch.tensor([*rng.integers(DEGREE, size=29), DEGREE])}
    for times in ({}, dated, dated | {"window": 900}):
        for exclude in ({}, {"exclude": (hidden, zeros(len(hidden)))}):
            options = {"weight": "w", "replace": replace, "seed": 1, **times, **exclude}
            samples = [it.sample_neighbors(zeros(30), fanout, **options) for it in (indexed, read)]
            assert_same(*([it.indptr, it.edge_ids] for it in samples))


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("heavy", [3.0, 1e5, 1e30])
@pytest.mark.parametrize("before", [1.0, 1e40])
def test_weighted_draws_in_a_window_with_exclusions(before, heavy, replace):
    """The window has two heavy edges, two classes of light ones, and some that cannot be drawn."""
    classes = np.arange(DEGREE) % 3 + 1
    classes[[1200, 2499]] = 0
    weights = np.array([heavy, 1.0, 2.0, 0.0])[classes]
    weights[:500] = before
    hidden = np.array([500, 501, 1201, 1999, 2498])
    classes[:500] = classes[2500:] = classes[hidden] = 3
    sample = hub(weights).sample_neighbors(
        zeros(4000),
        5,
        weight="w",
        replace=replace,
        time="t",
        times=2500,
        window=2000,
        exclude=(hidden + 1, zeros(len(hidden))),
    )
    picks = sample.edge_ids.view(-1, 5).numpy()
    assert replace or (np.diff(np.sort(picks)) > 0).all()
    sizes = tuple(np.bincount(classes)[:3].tolist())
    expected = distribution(sizes, (heavy, 1.0, 2.0), 5, replace, False)
    assert_outcomes_fit(tally(classes[picks], 4)[:, :3], expected)


def test_a_write_to_the_sources_of_a_long_row_moves_the_exclusion():
    indptr, indices = ids([0, *[DEGREE] * 3]), ids([1] * DEGREE)
    graph = gb.Graph.from_csc(indptr, indices)
    assert len(graph.sample_neighbors([0], -1, exclude=([1], [0])).edge_ids) == 0
    indices[77] = 2
    assert graph.sample_neighbors([0], -1, exclude=([1], [0])).edge_ids.tolist() == [77]


@pytest.mark.parametrize("dated_nodes", [False, True])
def test_the_negatives_of_a_source_that_fills_up_over_time(dated_nodes):
    """Node `i` is linked at time `i + 2`, so a target at time `t` has few free nodes before `t`."""
    count, never = 6000, [5, 4000]
    linked = torch.from_numpy(np.setdiff1d(np.arange(1, count), never))
    graph = gb.Graph.from_edges(
        linked * 0,
        linked,
        edge_attributes={"t": linked + 2},
        node_attributes={"t": torch.arange(count)} if dated_nodes else {},
    )
    times = [5999, 3000, 5990, 5999, 4001] if dated_nodes else [5999, 5990, 9000, 5999]
    targets = (0, zeros(len(times)), ids([5, *[1] * (len(times) - 1)]), ids(times), None, None)
    (seeds,), (index,), *_ = graph.native.links_with([targets], 600, {"time": "t", "seed": 0})
    drawn = seeds[index[1, len(times) :]].view(len(times), -1, 1)
    for time, own, negatives in zip(times, targets[2], drawn, strict=True):
        free = {*never, *range(time - 1, count)} - {int(own)}
        free = [node for node in free if node <= time or not dated_nodes]
        assert_outcomes_fit(negatives, {(node,): 1 / len(free) for node in free})


def test_a_long_row_rules_a_negative_out_from_the_pairs_first_edge_on():
    src, times = [*range(1, 400), 0, 0], [*[0] * 399, 9, 5]
    graph = gb.Graph.from_typed_edges(
        {BUYS: (src, [0] * 401)},
        num_nodes={"item": 2},
        edge_attributes={BUYS: {"t": times}},
    )
    for time, count in [(4, 1), (5, 0), (9, 0)]:
        targets = (0, ids([0]), ids([1]), ids([time]), None, None)
        (labels,) = graph.native.links_with([targets], 1, {"time": "t"})[2]
        assert len(labels) == 1 + count


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("back", [0, 1, 3])
@pytest.mark.parametrize(
    ("p", "q"),
    [
        (0.01, 1),
        (0.01, 3),
        (0.005, 0.5),
        (0.9, 90),
        (1, 100),
        (200, 70),
        (300, 1),
        (1, 0.01),
        (1e-300, 1e300),
        (1e300, 1e300),
        (1e-320, 2e-320),
    ],
)
def test_node2vec_races(p, q, back, weight):
    assert_walks_fit(hub_with_ways_back(back), 0, 2, count=6000, p=p, q=q, weight=weight)


@pytest.mark.parametrize(("p", "q"), [(1e-300, 1), (1e300, 1e100)])
def test_a_race_weighs_what_the_alias_table_cannot(p, q):
    """The edge back has nearly all the weight, or nearly none, and its factor makes up for that."""
    edges = [(0, 1), (1, 0), *((1, leaf) for leaf in range(2, 60))]
    graph = graph_of(edges, w=[1.0, 30 * p / q, *[1.0] * 58])
    assert_walks_fit(graph, 0, 2, count=4000, p=p, q=q, weight="w")
