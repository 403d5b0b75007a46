"""`edge_scale`: a scaled sum over the sampled edges is unbiased."""

import itertools

import numpy as np
import pytest
import torch
from helpers import assert_same, fails
from streams import fields, random_stream

import graphbolt as gb

SOURCES = [1, 2, 3, 3, 4, 5, 6, 7, 8]
WEIGHTS = [1.0, 4.0, 2.0, 0.5, 0.0, 3.0, 1.0, 9.0, 2.0]
TIMES = [3, 1, 4, 1, 5, 9, 2, 6, 0]


def assert_each_edge_has_a_mean_scale_of_one(samples, eligible, num_edges):
    """It holds just if every scaled sum is unbiased. `samples` has each one's ids and scales."""
    totals = np.zeros((len(samples), num_edges))
    for row, (ids, scales) in zip(totals, samples, strict=True):
        np.add.at(row, ids, scales)
    means, errors = totals.mean(0), totals.std(0) / len(samples) ** 0.5
    expected = np.isin(range(num_edges), eligible)
    assert (abs(means - expected) <= 5 * errors + 1e-5).all(), (means, errors)
    assert errors.max() < 0.06


def rows(graph, fanout, count, **options):
    """The rows of one LABOR call share their random numbers, and those of its hops do not."""
    if not options.get("labor"):
        sample = graph.sample_neighbors([0] * count, fanout, edge_scale=True, seed=1, **options)
        return list(
            zip(
                *(it.view(count, -1).numpy() for it in (sample.edge_ids, sample.edge_scale)),
                strict=True,
            )
        )
    blocks = graph.sample_blocks([0], [fanout] * count, edge_scale=True, seed=1, **options).blocks
    return [(it.edge_ids.numpy(), it.edge_scale.numpy()) for it in blocks]


@pytest.mark.parametrize(
    ("labor", "weighted", "replace", "timed", "excludes"),
    list(itertools.product([False, True], repeat=5)),
)
def test_the_scaled_sum_is_unbiased(labor, weighted, replace, timed, excludes):
    graph = gb.Graph.from_edges(SOURCES, [0] * 9, edge_attributes={"w": WEIGHTS, "t": TIMES})
    options = {"labor": labor, "replace": replace, "weight": "w" if weighted else None}
    options |= {"time": "t", "times": 7, "window": 6} if timed else {}
    options |= {"exclude": ([2], [0])} if excludes else {}
    eligible = [
        edge
        for edge in range(9)
        if (WEIGHTS[edge] or not weighted)
        and (1 <= TIMES[edge] < 7 or not timed)
        and (edge != 1 or not excludes)
    ]
    assert_each_edge_has_a_mean_scale_of_one(rows(graph, 3, 12_000, **options), eligible, 9)


@pytest.mark.parametrize("unit", [1, 1e300, 1e-300])
@pytest.mark.parametrize(("degree", "heavy"), [(12, 1e6), (300, 3), (300, 1e9)])
def test_long_rows_and_extreme_weights(degree, heavy, unit):
    weights = np.ones(degree)
    weights[:3] = heavy
    graph = gb.Graph.from_edges(
        range(1, degree + 1),
        [0] * degree,
        edge_attributes={"w": weights * min(unit, unit / heavy * 1e6)},
    )
    samples = rows(graph, min(degree // 2, 40), 12_000, weight="w", exclude=([9], [0]))
    assert_each_edge_has_a_mean_scale_of_one(samples, [*range(8), *range(9, degree)], degree)
    # So a weighted mean has an exact denominator.
    sums = [(weights[ids] * scales).sum() for ids, scales in samples[:50]]
    assert sums == pytest.approx([weights.sum() - 1] * 50, rel=1e-5)


def test_uniform_draws_have_the_degree_over_the_fanout():
    graph = gb.Graph.from_edges([1, 2, 3, 4, 5, 0], [0, 0, 0, 0, 0, 1])
    for options, expected in [
        ({}, [2.5, 2.5, 1]),
        ({"labor": True}, [2.5, 2.5, 1]),
        ({"replace": True}, [2.5, 2.5, 0.5, 0.5]),
    ]:
        assert (
            graph.sample_neighbors([0, 1, 2], 2, edge_scale=True, **options).edge_scale.tolist()
            == expected
        )
    assert graph.sample_neighbors([0], -1, edge_scale=True).edge_scale.tolist() == [1] * 5
    assert graph.sample_neighbors([0], 2).edge_scale is None


@pytest.mark.parametrize("seed", range(12))
def test_it_changes_no_draw_and_counts_each_nodes_edges(seed):
    stream = random_stream(seed)
    graph, (nodes, times, _) = stream.graph(), stream.seeds(np.random.default_rng(seed))
    options = {
        "time": "time",
        "times": times,
        "seed": seed,
        "direction": ["in", "both", "out"][seed % 3],
    }
    for more in [{}, {"weight": "w"}, {"labor": True, "replace": True}, {"hop_time": "edge"}]:
        # LABOR's scale needs a fanout that covers all the parallel edges of a source.
        fanouts = [30, 40] if "labor" in more else [2, 3]
        for sample in (graph.sample_subgraph, graph.sample_blocks):
            scaled, plain = (
                fields(sample(nodes, fanouts, edge_scale=it, **options, **more))
                for it in (True, False)
            )
            layers = scaled.get("blocks", [scaled])
            for layer in [
                it
                for each in layers
                for it in (each.values() if "edge_ids" not in each else [each])
            ]:
                shapes = torch.utils._pytree.tree_map(len, [layer["edge_scale"], layer["edge_ids"]])
                assert shapes[0] == shapes[1]
                layer["edge_scale"] = None
            assert_same(scaled, plain)
    batch = graph.sample_subgraph(nodes, [2, 3], edge_scale=True)
    for key in graph.edge_types:
        index, scale, ids = (
            (it[key] if stream.typed else it)
            for it in (
                batch.edge_index,
                batch.edge_scale,
                batch.nodes if not stream.typed else {key: batch.nodes[key[2]]},
            )
        )
        sums = torch.zeros(len(ids)).index_add(0, index[1], scale)
        assert torch.allclose(sums[index[1]], graph.degrees("in", key)[ids[index[1]]].float())


@pytest.mark.parametrize("blocks", [False, True])
def test_loaders_give_it_and_a_target_does_not_count(blocks):
    graph = gb.Graph.from_edges([1, 2, 3, 4, 5], [0] * 5)
    options = {"blocks": blocks, "edge_scale": True}
    (nodes,), (links,) = (
        gb.NodeLoader(graph, [0], [2], **options),
        gb.LinkLoader(graph, ([1], [0]), [2], negatives=0, **options),
    )
    scales = [
        (it.to("cpu").blocks[0] if blocks else it).edge_scale.tolist() for it in (nodes, links)
    ]
    assert scales == [[2.5, 2.5], [2, 2]]
    assert "edge_scale" not in next(iter(gb.NodeLoader(graph, [0], [2])))


def test_it_is_refused_where_edges_are_not_drawn():
    graph = random_stream(0).graph()
    for options in ({"induced": True}, {"time": "time", "times": 5, "latest": True}):
        with fails(RuntimeError, "edge_scale is for random draws"):
            graph.sample_subgraph([0], [2], edge_scale=True, **options)


@pytest.mark.parametrize("options", [{}, {"replace": True}, {"weight": "w"}])
def test_labor_is_refused_where_it_can_never_draw_an_edge(options):
    graph = gb.Graph.from_edges([1, 1, 1, 2], [0] * 4, edge_attributes={"w": [1.0, 2, 3, 4]})
    with fails(RuntimeError, "parallel edges", "leave out labor"):
        graph.sample_neighbors([0], 2, labor=True, edge_scale=True, **options)
    assert_each_edge_has_a_mean_scale_of_one(rows(graph, 2, 12_000, **options), range(4), 4)
    samples = rows(graph, 3, 12_000, labor=True, **options)
    assert_each_edge_has_a_mean_scale_of_one(samples, range(4), 4)
