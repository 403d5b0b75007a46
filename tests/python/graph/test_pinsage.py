"""PinSAGE selection, and the sampler that walks and selects in one call."""

import numpy as np
import pytest
import torch
from chi_square import assert_counts_fit
from helpers import WIDTHS, assert_same, fails, ids, ops, strided
from walk_models import (
    BUYS,
    BY,
    chain,
    graph_of,
    lists,
    random_graph,
    random_typed_graph,
    ring,
    select,
    shop,
)

import graphbolt as gb

every_width = pytest.mark.parametrize("width", WIDTHS, ids=str)


def settings(num_traversals=3, termination_prob=0.0, num_walks=4, k=2):
    return {
        "num_traversals": num_traversals,
        "termination_prob": termination_prob,
        "num_walks": num_walks,
        "k": k,
    }


def composed(graph, seeds, metapath, num_traversals, termination_prob, num_walks, k, seed):
    hops = len(metapath)
    stops = torch.zeros(hops * num_traversals, dtype=torch.float64)
    stops[hops::hops] = termination_prob
    starts = seeds.repeat_interleave(num_walks)
    nodes, _, _ = ops.random_walk(
        graph.native, starts, metapath * num_traversals, None, None, stops, seed
    )
    visits, owners = nodes[:, hops::hops].flatten(), nodes[:, 0].repeat_interleave(num_traversals)
    return ops.select_pinsage_neighbors(visits, owners, num_walks * num_traversals, k)


@every_width
def test_selection_example(width):
    src = ids([4, 9, 4, -1, 2, 9, -1, -1, -1, -1, -1, -1, 7, 3, 3, 3, 5, -1], width)
    dst = ids([1, 6, 0], width).repeat_interleave(6)
    expected = [ids(values, width) for values in ([9, 4, 3, 7], [1, 1, 0, 0], [2, 2, 3, 1])]
    assert_same(ops.select_pinsage_neighbors(src, dst, 6, 2), expected)
    assert_same(ops.select_pinsage_neighbors(strided(src), strided(dst), 6, 2), expected)


def test_chunks_with_one_destination_stay_apart_and_may_choose_it():
    result = ops.select_pinsage_neighbors(ids([5, 5, 5, 1]), ids([5, -7, 5, 99]), 2, 3)
    assert lists(result) == [[5, 5, 1], [5, 5, 5], [2, 1, 1]]


@pytest.mark.parametrize("k", [0, 1, 5, 2**62])
@pytest.mark.parametrize(
    ("chunks", "size", "values"),
    [(0, 3, 5), (50, 1, 3), (700, 20, 9), (20, 33, 1000), (3, 3000, 400), (1, 70_000, 1)],
)
def test_selection_matches_the_model(chunks, size, values, k):
    src, dst = torch.randint(-1, values, (2, chunks * size))
    dst += 1
    expected = select(src.tolist(), dst.tolist(), size, k)
    assert lists(ops.select_pinsage_neighbors(src, dst, size, k)) == expected


@every_width
def test_selection_keeps_every_bit_of_an_id(width):
    top = torch.iinfo(width).max
    src = ids([top, 0, top // 2 + 1, 0, top - 1, top], width)
    result = ops.select_pinsage_neighbors(src, torch.full_like(src, top), 6, 9)
    assert lists(result) == [[top, 0, top - 1, top // 2 + 1], [top] * 4, [2, 2, 1, 1]]


@every_width
def test_examples_on_the_ring(width):
    graph = ring(5, width)
    expected = [ids(values, width) for values in ([3, 2, 4, 1], [0, 0, 3, 3], [4] * 4)]
    assert_same(graph.pinsage_neighbors([0, 3], **settings()), expected)
    assert_same(ops.pinsage_neighbors(graph.native, ids([0, 3]), [0], 3, 0.0, 4, 2), expected)
    assert lists(graph.pinsage_neighbors([0], **settings(termination_prob=1.0))) == [[1], [0], [4]]


def test_a_return_is_a_visit_and_a_repeated_seed_gets_its_edges_twice():
    result = ring(2).pinsage_neighbors([0, 0], **settings())
    assert lists(result) == [[1, 0, 1, 0], [0] * 4, [8, 4, 8, 4]]


def test_dead_ends_give_fewer_neighbors():
    assert lists(chain().pinsage_neighbors([3, 2], **settings())) == [[3], [2], [4]]


def test_a_mask_of_seeds():
    result = chain().pinsage_neighbors([False, False, True, True], **settings())
    assert lists(result) == [[3], [2], [4]]


@every_width
@pytest.mark.parametrize(("seeds", "k"), [([], 2), ([0], 0), ([3], 2)])
def test_empty_results(width, seeds, k):
    assert_same(chain(width).pinsage_neighbors(seeds, **settings(k=k)), [ids([], width)] * 3)


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (1, settings(1, 0.5, 1, 1)),
        (900, settings(2, 0.5, 10, 3)),
        (70, settings(3, 0.0, 63, 2**40)),
        (33, settings(5, 0.3, 65, 10)),
        (20, settings(4, 1.0, 7, 5)),
        (3, settings(3, 0.1, 5000, 50)),
        (5, settings(200, 0.01, 3, 20)),
    ],
)
def test_equals_walking_and_then_selecting(count, options):
    cases = [
        (random_graph(), [0], None),
        (random_typed_graph(torch.int32), [1, 0], ["by", "buys"]),
        (random_typed_graph(), [0, 1, 2], ["buys", "by", "follows"]),
    ]
    for graph, metapath, names in cases:
        seeds = torch.randint(300, (count,))
        expected = composed(graph, seeds, metapath, **options, seed=9)
        assert_same(graph.pinsage_neighbors(seeds, **options, metapath=names, seed=9), expected)
        result = ops.pinsage_neighbors(graph.native, seeds, metapath, **options, seed=9)
        assert_same(result, expected)


@pytest.mark.parametrize(
    ("own", "via", "metapath"), [("item", "user", [BY, BUYS]), ("user", "item", [BUYS, BY])]
)
def test_via_is_the_two_step_metapath(own, via, metapath):
    graph, options = random_typed_graph(), settings(3, 0.4, 10, 5) | {"seed": 2}
    expected = graph.pinsage_neighbors(range(50), **options, metapath=metapath)
    assert len(expected[0]) > 100
    assert_same(graph.pinsage_neighbors({own: range(50)}, **options, via=via), expected)
    assert_same(graph.pinsage_neighbors({own: range(50)}, **options, metapath=metapath), expected)


def test_visits_follow_the_transition_probabilities():
    edges = {BY: ([0, 0, 1], [0, 1, 1]), BUYS: ([0, 1, 1, 1, 0], [1, 0, 2, 2, 2])}
    graph = gb.Graph.from_typed_edges(edges)
    src, _, counts = graph.pinsage_neighbors({"item": [0]}, via="user", **settings(1, 0.9, 9000, 3))
    assert counts.sum() == 9000
    assert_counts_fit(counts[src.argsort()], [1 / 6, 1 / 4, 7 / 12])


def test_a_cut_falls_only_between_traversals():
    graph = gb.Graph.from_typed_edges({BY: (range(5), range(5)), BUYS: (range(5), range(1, 6))})
    options = settings(4, 0.3, 9000, 9)
    src, _, counts = graph.pinsage_neighbors({"item": [0]}, via="user", **options)
    assert (src.tolist(), counts[0]) == ([1, 2, 3, 4], 9000)
    assert_counts_fit(-np.diff(counts, append=0), -np.diff(0.7 ** np.arange(4), append=0))


def test_airports_that_share_an_airline(dataset):
    data = dataset("openflights")
    airline, airport = data["serves_src"], data["serves_dst"]
    edges = {BUYS: (airline, airport), BY: (airport, airline)}
    src, dst, counts = gb.Graph.from_typed_edges(edges).pinsage_neighbors(
        {"item": np.unique(airport)}, via="user", **settings(1, 0.5, 10, 10)
    )
    served = np.zeros((airport.max() + 1, airline.max() + 1), bool)
    served[airport, airline] = True
    assert (served[src] & served[dst]).any(1).all()
    assert counts.sum() == 10 * len(np.unique(airport))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("num_traversals", 0),
        ("num_traversals", -1),
        ("num_walks", 0),
        ("num_walks", -1),
        ("k", -1),
        ("termination_prob", -0.1),
        ("termination_prob", 1.5),
        ("termination_prob", float("nan")),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with fails(RuntimeError, name):
        ring().pinsage_neighbors([0], **settings(**{name: value}))


@pytest.mark.parametrize("name", settings())
def test_a_setting_of_the_wrong_type(name):
    with fails(TypeError, name):
        ring().pinsage_neighbors([0], **settings(**{name: "3"}))


def test_more_visits_than_can_be_counted():
    with fails(RuntimeError, "visits for each seed are too many"):
        graph_of([(0, 0)]).pinsage_neighbors([0], **settings(2**40, 0.0, 2**40))


@pytest.mark.parametrize("metapath", [[], [0], [0, 1, 0], [0, 0], [2], [-1]], ids=str)
def test_the_metapath_must_be_a_cycle_of_known_types(metapath):
    with fails(RuntimeError, "metapath"):
        ops.pinsage_neighbors(shop().native, ids([0]), metapath, 2, 0.5, 2, 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "give a metapath"),
        ({"via": "shop"}, "from 'item' to 'shop'"),
        ({"via": "item"}, "from 'item' to 'item'"),
        ({"via": "user", "metapath": ["by", "buys"]}, "not both"),
    ],
    ids=str,
)
def test_a_typed_graph_needs_one_clear_route(options, cause):
    with fails(ValueError, cause):
        shop().pinsage_neighbors({"item": [0]}, **settings(), **options)
