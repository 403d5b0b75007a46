"""Walks without weights, PinSAGE and global negatives give the CPU's bits."""

import itertools

import pytest
import torch
from devices import assert_as_on_cpu, both_places
from graphs import hub, plain, seeds, shuffled
from helpers import WIDTHS, ids, ops, strided
from walk_models import complete, graph_of, hub_with_ways_back, random_graph, random_typed_graph

from graphbolt import Graph

PINSAGE = {"num_traversals": 3, "termination_prob": 0.4, "num_walks": 20, "k": 5}


def dgl_negatives(graph, *arguments, **options):
    return ops.global_uniform_negative_sampling(graph.native, 0, *arguments, **options)


def dense(share, count=60, width=torch.int64):
    """About that share of all pairs are edges, and some are there twice."""
    pairs = (torch.rand(count, count) < share).nonzero()
    return graph_of(torch.cat([pairs, pairs[::5]]), width, count)


@pytest.mark.quick
@both_places
@pytest.mark.parametrize("stop", [None, 0.2, [0.0, 0.5, 0.0, 0.1, 1.0, 0.0]], ids=str)
def test_uniform_walks(stop, pinned):
    options = {"termination_prob": stop, "seed": 1, "pinned": pinned}
    assert_as_on_cpu(Graph.random_walk, random_graph(), torch.arange(3000) % 2000, 6, **options)


@pytest.mark.parametrize("widths", list(itertools.product(WIDTHS, repeat=3)), ids=str)
def test_mixed_widths(widths):
    graph, starts = plain(*widths[:2]), strided(seeds(widths[2]))
    assert_as_on_cpu(Graph.random_walk, graph, starts, 5)
    assert_as_on_cpu(Graph.random_walk, graph, starts, 5, p=2.0)
    assert_as_on_cpu(Graph.pinsage_neighbors, graph, starts, **PINSAGE)
    assert_as_on_cpu(Graph.sample_global_negatives, graph, 50)


@pytest.mark.parametrize("p", [1.0, 0.5])
@pytest.mark.parametrize(("count", "length"), [(0, 4), (4, 0), (0, 0), (2, 1), (2, 3000)])
def test_shapes(count, length, p):
    assert_as_on_cpu(Graph.random_walk, shuffled(), seeds()[:count], length, p=p)


@both_places
def test_a_graph_with_no_edges(pinned):
    graph, starts = Graph.from_edges([], [], num_nodes=3, edge_attributes={"w": []}), ids([2, 0])
    assert_as_on_cpu(Graph.random_walk, graph, starts, 3, p=2.0, pinned=pinned)
    assert_as_on_cpu(Graph.random_walk, graph, starts, 3, weight="w", pinned=pinned)
    assert_as_on_cpu(Graph.pinsage_neighbors, graph, starts, pinned=pinned, **PINSAGE)
    assert_as_on_cpu(Graph.sample_global_negatives, graph, 2)


@both_places
@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_metapaths(width, pinned):
    graph = random_typed_graph(width)
    for metapath in (["buys", "by", "follows", "buys"], ["buys", "bans", "marks"]):
        options = {"metapath": metapath, "termination_prob": 0.1, "pinned": pinned}
        assert_as_on_cpu(Graph.random_walk, graph, {"user": torch.arange(500)}, **options)


@pytest.mark.parametrize(
    ("p", "q"),
    [(0.5, 2), (4, 0.25), (0.25, 0.25), (1, 3), (0.02, 1), (1, 0.02), (1e-9, 1e9), (1e9, 1e9)],
)
def test_node2vec(p, q):
    options = {"p": p, "q": q, "termination_prob": 0.05}
    assert_as_on_cpu(Graph.random_walk, random_graph(), torch.arange(1000), 8, **options)
    assert_as_on_cpu(Graph.random_walk, dense(0.2), torch.arange(1000) % 60, 8, **options)


@pytest.mark.quick
@both_places
def test_node2vec_that_gives_up_on_trials(pinned):
    graph = graph_of([(a, (a + b) % 9) for a in range(9) for b in (1, 2, 4)])
    options = {"p": 1e-6, "q": 1e6, "pinned": pinned}
    assert_as_on_cpu(Graph.random_walk, graph, torch.arange(300) % 9, 5, **options)


@both_places
@pytest.mark.parametrize("back", [0, 3])
@pytest.mark.parametrize(("p", "q"), [(0.01, 1), (0.005, 0.5), (0.9, 90), (200, 70), (1e-9, 1e9)])
def test_node2vec_races(p, q, back, pinned):
    graph, starts = hub_with_ways_back(back), torch.arange(1000) % 5
    assert_as_on_cpu(Graph.random_walk, graph, starts, 6, p=p, q=q, pinned=pinned)


@pytest.mark.parametrize("q", [1.0, 2.0])
def test_walks_through_a_hub(q):
    assert_as_on_cpu(Graph.random_walk, hub(), torch.arange(2000), 6, q=q)


@pytest.mark.parametrize("p", [1.0, 0.5])
def test_the_csc_op(p):
    assert_as_on_cpu(ops.csc_random_walk, *shuffled().csc(), seeds(), 6, p, 1.0, 0.1, 5)


@pytest.mark.parametrize(("count", "length"), [(200, 6), (0, 6), (3, 0)])
def test_packing(count, length):
    def packed(graph, starts):
        return graph.random_walk(starts, length, termination_prob=0.3).pack()

    assert_as_on_cpu(packed, random_graph(torch.int32), torch.arange(count))


@pytest.mark.quick
@both_places
def test_pinsage(pinned):
    graph, listed = random_typed_graph(), {"item": torch.arange(400) % 300}
    assert_as_on_cpu(Graph.pinsage_neighbors, graph, listed, via="user", pinned=pinned, **PINSAGE)


@pytest.mark.parametrize(
    "change",
    [
        {"k": 0},
        {"k": 1},
        {"k": 2**62},
        {"num_walks": 1, "num_traversals": 1},
        {"num_walks": 2000, "k": 300},
        {"termination_prob": 0.0},
        {"termination_prob": 1.0},
    ],
    ids=str,
)
def test_pinsage_options(change):
    for listed in (seeds(), seeds()[:0]):
        assert_as_on_cpu(Graph.pinsage_neighbors, shuffled(), listed, **PINSAGE | change)


@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize(("chunk", "k"), [(1, 1), (12, 3), (12, 0), (600, 1000), (6000, 7)])
def test_selecting_visits(chunk, k, width):
    src, dst = strided(torch.randint(-3, 20, [6000], dtype=width)), torch.arange(6000, dtype=width)
    assert_as_on_cpu(ops.select_pinsage_neighbors, src, dst, chunk, k)
    assert_as_on_cpu(ops.select_pinsage_neighbors, src[:0], dst[:0], chunk, k)


@pytest.mark.quick
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("loops", [False, True])
def test_global_negatives(loops, replace):
    options = {"exclude_self_loops": not loops, "replace": replace}
    # Slots in one wave and in several; then a list, for many repeats and for many edges.
    for share, count in [(0.02, 0), (0.02, 1), (0.5, 700), (0.95, 5), (0.1, 2500), (0.9, 200)]:
        assert_as_on_cpu(Graph.sample_global_negatives, dense(share), count, **options)


@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_every_non_edge(width):
    graph = dense(0.3, 200, width)
    count = 200 * 200 - len(torch.stack(graph.edges()).unique(dim=1).T)
    assert_as_on_cpu(Graph.sample_global_negatives, graph, count, exclude_self_loops=False)


def test_negatives_among_more_pairs_than_int32_counts():
    assert_as_on_cpu(Graph.sample_global_negatives, hub(), 50_000)


@pytest.mark.parametrize("edge_type", ["buys", "follows", "marks", "bans"])
def test_typed_negatives(edge_type):
    assert_as_on_cpu(Graph.sample_global_negatives, random_typed_graph(), 1200, edge_type=edge_type)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("redundancy", [None, 0.0, 3.0])
@pytest.mark.parametrize("trials", [1, 3, 50])
def test_dgl_negatives(trials, redundancy, replace):
    for graph in (dense(0.05), dense(0.8), complete(5)):
        assert_as_on_cpu(dgl_negatives, graph, 900, trials, replace=replace, redundancy=redundancy)
