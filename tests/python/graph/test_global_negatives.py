"""Global negatives: the op, which may find too few, and the method that returns an exact count."""

import itertools

import numpy as np
import pytest
import torch
from chi_square import assert_counts_fit, assert_uniform
from helpers import WIDTHS, assert_same, fails, ids, ops
from scipy.stats import binom
from walk_models import BUYS, BY, complete, graph_of, pairs_of, random_graph, ring, shop

import graphbolt as gb

EXAMPLE = [(0, 1), (0, 2), (1, 2), (2, 0)]

with_and_without = pytest.mark.parametrize("replace", [False, True])


def draw(graph, count, etype=0, **options):
    return pairs_of(*ops.global_uniform_negative_sampling(graph.native, etype, count, **options))


def exactly(graph, count, **options):
    return pairs_of(*graph.sample_global_negatives(count, **options))


def with_holes(size, holes, exclude_self_loops=True):
    """A multigraph with some self-loops and `holes` admissible pairs, and the rank of each."""
    rng = np.random.default_rng(0)
    pairs = list(itertools.product(range(size), repeat=2))
    pairs = [pairs[at] for at in rng.permutation(len(pairs))]
    free = [(u, v) for u, v in pairs if u != v or not exclude_self_loops][:holes]
    rank = {pair: at for at, pair in enumerate(sorted(free))}
    edges = [(u, v) for u, v in pairs if (u, v) not in rank]
    edges = [(u, v) for u, v in edges if u != v or u % 2 or not exclude_self_loops]
    return graph_of(edges + edges[::3], num_nodes=size), rank


def assert_refused(graph, count, available, **options):
    with fails(RuntimeError, f"has {available} non-edges"):
        graph.sample_global_negatives(count, **options)


def test_example():
    graph = graph_of(EXAMPLE)
    assert sorted(draw(graph, 10, redundancy=20.0)) == [(1, 0), (2, 1)]
    repeated = draw(graph, 10, replace=True, redundancy=20.0)
    assert (len(repeated), set(repeated)) == (10, {(1, 0), (2, 1)})
    assert sorted(exactly(graph, 2)) == [(1, 0), (2, 1)]
    loops = [(0, 0), (1, 0), (1, 1), (2, 1), (2, 2)]
    assert sorted(exactly(graph, 5, exclude_self_loops=False)) == loops
    assert sorted(draw(graph, 10, exclude_self_loops=False, redundancy=20.0)) == loops
    assert_refused(graph, 10, 2)


@pytest.mark.parametrize("width", WIDTHS, ids=str)
@with_and_without
def test_many_negatives_of_a_graph_with_hubs(width, replace):
    graph = random_graph(width)
    edges = set(pairs_of(*graph.edges()))
    for src, dst in (
        graph.sample_global_negatives(30_000, replace=replace),
        ops.global_uniform_negative_sampling(graph.native, 0, 30_000, replace=replace),
    ):
        assert (src.dtype, dst.dtype, src.shape, dst.shape) == (width, width, (30_000,), (30_000,))
        pairs = set(pairs_of(src, dst))
        assert not pairs & edges
        assert (src != dst).all()
        assert (len(pairs) < 30_000) == replace


def test_more_pairs_than_32_bits_can_number():
    graph = graph_of([(0, 1)], torch.int32, num_nodes=200_000)
    src, dst = graph.sample_global_negatives(20_000)
    assert len(set(pairs_of(src, dst))) == 20_000
    assert_uniform(src // 20_000 * 10 + dst // 20_000, 100)
    assert_refused(graph, 2**40, 200_000 * 199_999 - 1)


@pytest.mark.parametrize("exclude", [False, True])
@pytest.mark.parametrize(("size", "holes"), [(6, 24), (12, 32), (40, 3), (70, 2000)])
def test_draws_with_replacement_are_uniform(size, holes, exclude):
    graph, rank = with_holes(size, holes, exclude)
    options = {"replace": True, "exclude_self_loops": exclude}
    pairs = exactly(graph, 20_000, **options)
    assert len(pairs) == 20_000
    assert_uniform([rank[pair] for pair in pairs], holes)
    assert_uniform([rank[pair] for pair in draw(graph, 2000, **options)], holes)


@with_and_without
@pytest.mark.parametrize("exclude", [False, True])
@pytest.mark.parametrize(
    ("size", "holes", "count"),
    [(6, 24, 2), (6, 24, 12), (6, 24, 13), (6, 24, 24), (12, 32, 2), (12, 32, 3), (12, 32, 20)],
)
def test_every_position_is_uniform_on_both_sides_of_enumeration(
    size, holes, count, exclude, replace
):
    graph, rank = with_holes(size, holes, exclude)
    options = {"replace": replace, "exclude_self_loops": exclude}
    rows = np.array([[rank[p] for p in exactly(graph, count, **options)] for _ in range(1000)])
    assert rows.shape == (1000, count)
    for column in (0, count // 2, -1):
        assert_uniform(rows[:, column], holes)
    gaps = (rows[:, 1] - rows[:, 0]) % holes
    if replace:
        assert_uniform(gaps, holes)
    else:
        assert_uniform(gaps - 1, holes - 1)
        assert np.diff(np.sort(rows)).all()


@pytest.mark.parametrize(
    ("holes", "count"), [(9000, 4000), (9000, 4501), (9000, 9000), (2000, 120), (2000, 900)]
)
def test_a_prefix_of_a_large_result_is_uniform(holes, count):
    graph, rank = with_holes(100, holes)
    rows = np.array([[rank[pair] for pair in exactly(graph, count)] for _ in range(12)])
    assert rows.shape == (12, count)
    assert np.diff(np.sort(rows)).all()
    for part in (rows[:, :60], rows[:, -60:]):
        assert_uniform(part.ravel() * 10 // holes, 10)


@pytest.mark.parametrize("exclude", [False, True])
@pytest.mark.parametrize(("size", "holes"), [(2, 1), (9, 60), (65, 1), (130, 37)])
def test_all_non_edges_and_not_one_more(size, holes, exclude):
    graph, rank = with_holes(size, holes, exclude)
    assert sorted(exactly(graph, holes, exclude_self_loops=exclude)) == list(rank)
    assert_refused(graph, holes + 5, holes, exclude_self_loops=exclude)
    assert_refused(graph, holes + 1, holes, exclude_self_loops=exclude)


@with_and_without
def test_a_complete_graph(replace):
    for graph in (complete(40), complete(40, loops=False), graph_of([], num_nodes=1)):
        assert draw(graph, 10, replace=replace) == []
        assert draw(graph, 10, replace=replace, num_trials=2**62, redundancy=1.0) == []
        assert exactly(graph, 0, replace=replace) == []
        assert_refused(graph, 1, 0, replace=replace)
    loops = exactly(complete(4, loops=False), 4, exclude_self_loops=False, replace=replace)
    assert [u == v for u, v in loops] == [True] * 4


@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_a_count_of_zero(width):
    assert_same(ring(5, width).sample_global_negatives(0), [ids([], width)] * 2)


@pytest.mark.parametrize(("trials", "redundancy", "slots"), [(1, 0, 6), (3, 0, 6), (1, 0.6, 9)])
def test_slots_fill_as_often_as_their_trials_allow(trials, redundancy, slots):
    graph, _ = with_holes(6, 9)
    options = {"num_trials": trials, "redundancy": redundancy, "replace": True}
    sizes = [len(draw(graph, 6, **options)) for _ in range(2000)]
    filled = binom(slots, 1 - 0.75**trials)
    assert_counts_fit(np.bincount(sizes, minlength=7), [*filled.pmf(range(6)), filled.sf(5)])


def test_a_repeat_drops_its_slot_without_another_trial():
    graph = graph_of([], num_nodes=2)
    sizes = [len(draw(graph, 2, num_trials=60, redundancy=0.0)) for _ in range(1000)]
    assert_counts_fit(np.bincount(sizes, minlength=3), [0, 0.5, 0.5])


@pytest.mark.parametrize("copies", [1, 10])
def test_the_default_redundancy_counts_distinct_edges(copies):
    """At density 0.2, a request for 10 opens 19 slots."""
    graph = graph_of([(v, (v + 1) % 5) for v in range(5)] * copies)

    def results(redundancy):
        options = {"num_trials": 1, "exclude_self_loops": False, "redundancy": redundancy}
        return [draw(graph, 10, **options, seed=seed) for seed in range(100)]

    assert results(0.85) != results(None) == results(0.9046) != results(1.05)


def test_the_default_redundancy_at_density_one_half():
    """A request for 20 opens 64 slots. Few non-edges exist, so the last slot matters."""
    graph, _ = with_holes(6, 18, exclude_self_loops=False)

    def results(redundancy):
        options = {"num_trials": 1, "exclude_self_loops": False, "redundancy": redundancy}
        return [draw(graph, 20, **options, seed=seed) for seed in range(200)]

    assert results(2.175) != results(None) == results(2.225) != results(2.275)


def test_each_edge_type_has_its_own_non_edges():
    graph = shop()
    assert sorted(exactly(graph, 2, edge_type="buys")) == [(0, 0), (1, 1)]
    assert sorted(exactly(graph, 3, edge_type=BY)) == [(0, 0), (0, 1), (1, 0)]
    assert sorted(pairs_of(*ops.sample_global_negatives(graph.native, 2))) == [(0, 0), (1, 1)]
    assert_refused(graph, 7, 3, edge_type="by")


def test_the_op_compares_ids_across_types():
    assert draw(shop(), 9, redundancy=20.0) == []
    assert sorted(draw(shop(), 9, 1, redundancy=20.0)) == [(0, 1), (1, 0)]


@pytest.mark.parametrize(("users", "items"), [(3, 11), (11, 3)])
def test_each_end_is_drawn_from_its_own_type(users, items):
    edges = {("user", "knows", "user"): ([0, 1], [1, 0]), BUYS: ([0, 2, 2], [2, 2, 0])}
    graph = gb.Graph.from_typed_edges(edges, num_nodes={"user": users, "item": items})
    free = sorted(set(itertools.product(range(users), range(items))) - {(0, 2), (2, 2), (2, 0)})
    assert sorted(exactly(graph, 30, edge_type="buys")) == free
    for pairs in (
        exactly(graph, 5000, edge_type="buys", replace=True),
        draw(graph, 5000, 1, exclude_self_loops=False, replace=True),
    ):
        assert_uniform([free.index(pair) for pair in pairs], 30)
    assert_refused(graph, 1000, users * (users - 1) - 2, edge_type="knows")


def test_on_a_real_directed_graph(dataset):
    data = dataset("collegemsg")
    graph = gb.Graph.from_edges(data["src"], data["dst"], num_nodes=1899)
    edges, pairs = set(pairs_of(data["src"], data["dst"])), set(exactly(graph, 50_000))
    assert len(pairs) == 50_000
    assert not pairs & edges
    assert any((v, u) in edges for u, v in pairs)
    assert_refused(graph, 1899**2, 1899 * 1898 - sum(u != v for u, v in edges))


@pytest.mark.parametrize("name", ["num_samples", "num_trials"])
@pytest.mark.parametrize("value", [0, -1])
def test_the_op_needs_positive_counts(name, value):
    with fails(RuntimeError, name):
        ops.global_uniform_negative_sampling(ring().native, 0, **{"num_samples": 1, name: value})


@pytest.mark.parametrize(
    ("error", "count", "options", "cause"),
    [
        (RuntimeError, -1, {"edge_type": "buys"}, "count must be 0 or more"),
        (RuntimeError, 2**62, {"edge_type": "buys", "replace": True}, "too large"),
        (TypeError, 1.5, {"edge_type": "buys"}, "count must be an integer"),
        (ValueError, 1, {}, "name one of the edge types"),
        (ValueError, 1, {"edge_type": "sells"}, "no edge type 'sells'"),
    ],
)
def test_bad_arguments_of_the_method(error, count, options, cause):
    with fails(error, cause):
        shop().sample_global_negatives(count, **options)
