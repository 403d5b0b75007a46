"""`time`, `times`, `latest` and `window`, against a naive model and exact distributions."""

import math

import numpy as np
import pytest
import torch
from helpers import FLOATS, INTEGERS, WIDTHS, assert_same, every_scheme, fails, ids, split, strided
from processes import per_thread_count
from sampling_model import (
    BUYS,
    METHODS,
    assert_star_samples_fit,
    is_visible,
    random_model,
    random_scheme,
    random_times,
    stars,
)

import graphbolt as gb

MIN, MAX = -(2**63), 2**63 - 1


def seen(edge_times, times, fanout=-1, **options):
    """For each of `times`, the ids of the edges that the centre of a star gets."""
    graph = stars(1, len(edge_times), t=edge_times)
    sample = graph.sample_neighbors([0] * len(times), fanout, time="t", times=times, **options)
    return [sorted(row) for row in split(sample.indptr, sample.edge_ids)]


def visible(edge_times, times, window=None):
    return [
        [edge for edge, then in enumerate(edge_times.tolist()) if is_visible(then, now, window)]
        for now in times.tolist()
    ]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_random_calls_match_the_model(typed, width, method):
    rng, edges = np.random.default_rng([typed, width.itemsize, METHODS.index(method)]), 0
    dtypes = [torch.int64, torch.int32, torch.float32, torch.float64]
    for dtype in dtypes:
        model = random_model(rng, typed, width, dtype)
        for _ in range(12):
            seeds, options = model.random_seeds(rng), random_scheme(rng)
            options["time"] = str(rng.choice(["t", "t", "born", "mixed"]))
            options["latest"] = bool(options["weight"] is None and rng.random() < 0.5)
            options["window"] = [None, None, 0, 1, 2.5, 9, math.inf][rng.integers(7)]
            times = {
                name: random_times(rng, len(listed), dtypes[rng.integers(4)])
                for name, listed in seeds.items()
                if options["time"] == "t" or name == "tag" or rng.random() < 0.5
            }
            if rng.random() < 0.25:
                times = float(random_times(rng, 1, torch.float32)) or 3
            edges += model.sample_and_check(
                method,
                seeds,
                model.random_fanouts(rng),
                times=times or None,
                exclude=model.random_exclusion(rng) if rng.random() < 0.4 else None,
                **options,
            )
    assert edges > 200


def test_only_strictly_earlier_edges_are_seen():
    assert seen([5, 3, 5, 7], [3, 5, 6, 8]) == [[], [1], [0, 1, 2], [0, 1, 2, 3]]


def test_a_window_includes_its_start():
    assert seen([5, 3, 4, 7], [7, 8], window=3) == [[0, 2], [0, 3]]
    assert seen([5, 3, 4, 7], [7], window=0) == [[]]


def test_latest_takes_the_latest_and_ignores_the_seed():
    assert seen([5, 3, 4, 7], [7, 8, 4], 2, latest=True) == [[0, 2], [0, 3], [1]]
    tied = [seen([1] * 20, [2], 3, latest=True, seed=seed) for seed in range(5)]
    assert tied == [[[17, 18, 19]]] * 5


def test_latest_reaches_past_excluded_edges():
    assert seen([1, 2, 3, 4, 5, 6], [6], 2, latest=True, exclude=([5, 3], [0, 0])) == [[1, 3]]


def test_each_seed_keeps_its_own_time_across_hops():
    graph = gb.Graph.from_edges([1, 2, 3], [0, 1, 1], edge_attributes={"t": [1, 4, 8]})
    batch = graph.sample_subgraph([0, 0], [5, 5], time="t", times=[5, 9])
    assert batch.nodes.tolist() == [0, 0, 1, 1, 2, 2, 3]
    assert batch.seed_index.tolist() == [0, 1, 0, 1, 0, 1, 1]


def test_node_times_are_those_of_the_sources_and_the_seeds_default():
    graph = gb.Graph.from_edges([1, 2, 3], [0, 0, 0], node_attributes={"t": [5, 4, 5, 6]})
    assert graph.sample_neighbors([0], 5, time="t").indices.tolist() == [1]
    assert graph.sample_neighbors([0], 5, time="t", times=[6]).indices.tolist() == [1, 2]
    mask = [True, False, False, False]
    assert graph.sample_neighbors(mask, 5, time="t").indices.tolist() == [1]


def test_a_mirrored_edge_has_the_time_of_its_original():
    graph = gb.Graph.from_edges([0, 0], [1, 2], undirected=True, edge_attributes={"t": [7, 2]})
    assert graph.sample_neighbors([0], 5, time="t", times=[7]).edge_ids.tolist() == [3]


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_every_pair_of_dtypes(dtype):
    for other in INTEGERS + FLOATS:
        edge_times, times = ids([9, 0, 4, 100], dtype), strided(ids([0, 4, 5, 101], other))
        assert seen(edge_times, times) == [[], [1], [1, 2], [0, 1, 2, 3]]
        assert seen(edge_times, times, window=5) == [[], [1], [1, 2], [3]]


@pytest.mark.parametrize("window", [None, 1, 2**40, 2**62, math.inf])
def test_extreme_integer_times(window):
    times = ids([MAX, MIN, 0, MIN + 1, -1, MAX - 1, 2**53, 2**53 + 1, 2**53 + 2])
    assert seen(times, times, window=window) == visible(times, times, window)


def test_a_window_longer_than_all_of_time_hides_nothing():
    assert seen([MIN, -5, 0], [MAX], window=1e30) == [[0, 1, 2]]


def test_a_long_window_of_nanoseconds_is_exact():
    now, window = 1_700_000_000 * 10**9, 365 * 86400 * 10**9 - 1
    assert seen([now - window - 1, now - window], [now], window=window) == [[1]]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_extreme_float_times(dtype):
    info = torch.finfo(dtype)
    values = [math.inf, -math.inf, 0.0, -0.0, info.max, info.min, info.tiny, -info.tiny, -1, 1]
    times = torch.tensor(values, dtype=dtype)
    assert seen(times, times) == visible(times, times)
    assert seen(times, times, window=math.inf) == visible(times, times)


def test_float_times_against_integer_edges():
    edge_times = ids([MIN, -3, -2, 0, 2, 3, MAX - 1])
    times = torch.tensor([-math.inf, -1e30, -2.5, -0.0, 2.5, 1e30, math.inf], dtype=torch.float64)
    assert seen(edge_times, times) == visible(edge_times, times)


def test_an_event_is_not_earlier_than_itself_after_rounding():
    times = np.random.default_rng(0).random(50)
    rows = seen(torch.from_numpy(times).float(), times)
    assert not any(edge in row for edge, row in enumerate(rows))


def test_nor_when_its_time_is_asked_in_float32():
    """Both times round up in float32."""
    fraction, seconds = torch.tensor([0.1], dtype=torch.float64), ids([1_700_000_100])
    assert seen(fraction, fraction.float()) == [[]]
    with fails(RuntimeError, "times is float32", "give them as integers"):
        seen(seconds, seconds.float())


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("cut", ["before", "window", "window-exclude"])
@pytest.mark.parametrize(("degree", "count"), [(10, 5000), (400, 700)])
def test_distribution(replace, labor, weight, cut, degree, count):
    weights, times = np.resize([1.0, 4.0, 1.0, 4.0, 0.0], degree), np.arange(degree) * 7 % degree
    now, options = degree * 9 // 10, {"replace": replace, "labor": labor, "weight": weight}
    effective = (weights if weight else np.ones(degree)) * (times < now)
    if "window" in cut:
        options["window"] = degree * 8 // 10
        effective *= times >= now - options["window"]
    if "exclude" in cut:
        options["exclude"] = count + np.arange(count) * degree + 1, np.arange(count)
        effective[1] = 0
    sample = stars(count, degree, w=weights, t=times).sample_neighbors(
        torch.arange(count), 3, time="t", times=torch.full((count,), now), **options
    )
    assert_star_samples_fit(sample, effective, 3, replace, labor)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("in_order", [False, True])
def test_heavy_edges_outside_the_period_do_not_drown_those_inside(replace, in_order):
    times = np.arange(600) if in_order else np.random.default_rng(0).permutation(600)
    inside = (times >= 100) & (times < 500)
    weights = np.where(inside, np.resize([1.0, 3.0], 600), 1e25)
    sample = stars(1, 600, w=weights, t=times).sample_neighbors(
        [0] * 4000, 3, time="t", times=[500] * 4000, window=400, weight="w", replace=replace
    )
    assert_star_samples_fit(sample, weights * inside, 3, replace, False)


def test_writes_to_times_and_weights_take_effect():
    times, born, weights = ids([3, 1, 2]), ids([9, 3, 1, 2]), torch.ones(3)
    graph = gb.Graph.from_csc(
        [0, 3, 3, 3, 3],
        [1, 2, 3],
        edge_attributes={"t": times, "w": weights},
        node_attributes={"born": born},
    )

    def both():
        calls = ({"time": name, "times": [3], "weight": "w"} for name in ("t", "born"))
        return [sorted(graph.sample_neighbors([0], 5, **it).edge_ids.tolist()) for it in calls]

    assert both() == [[1, 2], [1, 2]]
    times[0], born[2] = 0, 7
    assert both() == [[0, 1, 2], [2]]
    weights[2] = 0
    assert both() == [[0, 1], []]


def test_times_that_need_gradients_or_come_from_inference_mode():
    times = torch.tensor([3.0, 1.0, 2.0], requires_grad=True)
    assert seen(times, times) == [[1, 2], [], [1]]
    with torch.inference_mode():
        assert seen(ids([3, 1, 2]), ids([3])) == [[1, 2]]


def test_no_edges_and_no_seeds():
    graph = gb.Graph.from_edges([], [], num_nodes=2, edge_attributes={"t": []})
    assert graph.sample_subgraph([1], [2], time="t", times=[5]).nodes.tolist() == [1]
    assert stars(1, 1, t=[1]).sample_blocks([], [2], time="t", times=[]).nodes.tolist() == []


@pytest.mark.parametrize("name", ["collegemsg", "bitcoin-alpha"])
@pytest.mark.parametrize("latest", [False, True])
def test_real_graphs(dataset, name, latest):
    data, window = dataset(name), 30 * 86400
    src, dst, t = (torch.from_numpy(data[key]) for key in ("src", "dst", "t"))
    graph = gb.Graph.from_edges(src, dst, edge_attributes={"t": t})
    events = torch.randperm(len(t))[:600]

    def draw():
        options = {"times": t[events], "latest": latest, "window": window, "seed": 3}
        return graph.sample_subgraph(dst[events], [10, 5], time="t", **options)

    batch, *others = per_thread_count(draw)
    for other in others:
        assert_same(other.edge_ids, batch.edge_ids)
    age = t[events][batch.seed_index[batch.edge_index[1]]] - t[batch.edge_ids]
    assert 0 < age.min() <= age.max() <= window
    degrees = torch.bincount(batch.edge_index[1], minlength=600)[:600].tolist()
    for event, degree in zip(events.tolist(), degrees, strict=True):
        ages = data["t"][event] - data["t"][data["dst"] == data["dst"][event]]
        assert degree == min(10, ((ages > 0) & (ages <= window)).sum())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("options", "mention", "error"),
    [
        ({"times": [5]}, "time", RuntimeError),
        ({"latest": True}, "time", RuntimeError),
        ({"window": 3}, "time", RuntimeError),
        ({"window": 0}, "time", RuntimeError),
        ({"time": "t"}, "give times", RuntimeError),
        ({"time": "when", "times": [5]}, "'when'", RuntimeError),
        ({"time": ids([5])}, "name", TypeError),
        ({"time": "t", "times": math.nan}, "NaN", RuntimeError),
        ({"time": "t", "times": [5, 6]}, "2 elements", RuntimeError),
        ({"time": "t", "times": [[5, 6]]}, "times", RuntimeError),
        ({"time": "t", "times": [math.nan]}, "NaN", RuntimeError),
        ({"time": "t", "times": [True]}, "times", RuntimeError),
        ({"time": "t", "times": ["2020-01-01"]}, "times", TypeError),
        (
            {"time": "t", "times": np.array(["2020-01-01"], "datetime64[s]")},
            "plain numbers",
            TypeError,
        ),
        ({"time": "t", "times": {"n": [5]}}, "no types", TypeError),
        ({"time": "holed", "times": [5]}, "NaN", RuntimeError),
        ({"time": "wide", "times": [5]}, "'wide'", RuntimeError),
        ({"time": "t", "times": [5], "window": -1}, "-1", RuntimeError),
        ({"time": "t", "times": [5], "window": math.nan}, "NaN", RuntimeError),
        ({"time": "t", "times": [5], "window": "1d"}, "window", TypeError),
        ({"time": "t", "times": [5], "latest": True, "weight": "t"}, "weight", RuntimeError),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else None,
)
def test_mistakes(method, options, mention, error):
    attributes = {"t": [1, 2], "holed": [1, math.nan], "wide": [[1, 2], [3, 4]]}
    graph = gb.Graph.from_edges([1, 2], [0, 0], edge_attributes=attributes)
    with fails(error, mention):
        getattr(graph, method)([0], 2 if method == "sample_neighbors" else [2], **options)


def test_mistakes_on_a_typed_graph():
    graph = gb.Graph.from_typed_edges({BUYS: ([0], [1])}, edge_attributes={BUYS: {"t": [1]}})
    with fails(TypeError, "dict"):
        graph.sample_subgraph({"item": [1]}, [2], time="t", times=[5])
    with fails(RuntimeError, "'item'"):
        graph.sample_subgraph({"item": [1]}, [2], time="t", times={"user": [5]})


def test_times_for_a_type_that_has_no_seeds_are_refused():
    """Otherwise the items would silently be asked about at their own times."""
    graph = gb.Graph.from_typed_edges(
        {BUYS: ([0], [0])}, node_attributes={"user": {"t": [3]}, "item": {"t": [9]}}
    )
    with fails(RuntimeError, "'user'", "times, but no seeds"):
        graph.sample_subgraph({"item": [0]}, [2], time="t", times={"user": [2]})
