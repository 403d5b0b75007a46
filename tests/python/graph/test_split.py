"""`split_edges`."""

import itertools
import math

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit
from helpers import WIDTHS, assert_same, fails, ids
from processes import per_thread_count
from sampling_model import (
    BOUGHT_BY,
    BUYS,
    FOLLOWS,
    TAGS,
    codes,
    flights,
    pairs,
    random_model,
)

import graphbolt as gb


def path(length, **options):
    return gb.Graph.from_edges(range(length), range(1, length + 1), **options)


def parts(split):
    return [split.train_ids, split.val_ids, split.test_ids]


def unordered(ends):
    return {frozenset(pair) for pair in pairs(ends)}


@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_a_multigraph_is_split_by_pair(width, seed):
    graph = random_model(np.random.default_rng(seed), width=width).graph
    split, (src, dst) = gb.split_edges(graph, 0.2, 0.3, seed=seed), graph.edges()
    assert sorted(torch.cat(parts(split)).tolist()) == list(range(graph.num_edges))
    for ends, part in zip((split.train, split.val, split.test), parts(split), strict=True):
        assert_same(ends, (src[part], dst[part]))
    train, val, test = map(unordered, (split.train, split.val, split.test))
    total = len(unordered((src, dst)))
    assert len(train) + len(val) + len(test) == total
    assert abs(len(val) - 0.2 * total) <= 1
    assert abs(len(test) - 0.3 * total) <= 1

    assert split.graph.num_nodes == graph.num_nodes
    assert_same(split.graph.edges(), split.train)
    assert_same(split.graph.node_attributes, graph.node_attributes)
    kept = {name: values[split.train_ids] for name, values in graph.edge_attributes.items()}
    assert_same(split.graph.edge_attributes, kept)


@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_ids_have_the_graphs_width(width):
    split = gb.split_edges(gb.Graph.from_edges(ids([0, 1], width), ids([1, 2], width)))
    assert [part.dtype for part in parts(split)] == [width] * 3


def test_a_csc_graph_of_mixed_widths():
    graph = gb.Graph.from_csc(ids([0, 2, 3, 4]), ids([1, 2, 0, 0], torch.int32))
    split = gb.split_edges(graph, 0, 0.5)
    assert sorted(part.tolist() for part in parts(split)) == [[], [0, 2], [1, 3]]
    assert_same(split.graph.edges(), split.train)


@pytest.mark.parametrize(
    ("shares", "sizes"),
    [
        ((), [85, 5, 10]),
        ((0, 0), [100, 0, 0]),
        ((1, 0), [0, 100, 0]),
        ((0, 1), [0, 0, 100]),
        ((0.07, 0.93), [0, 7, 93]),
        ((0.29, np.float32(0.57)), [14, 29, 57]),
    ],
)
def test_sizes(shares, sizes):
    split = gb.split_edges(path(100, undirected=True), *shares)
    assert [len(part) for part in parts(split)] == [2 * size for size in sizes]
    assert (split.graph.num_nodes, split.graph.num_edges) == (101, 2 * sizes[0])


@pytest.mark.parametrize("num_nodes", [0, 3])
def test_no_edges(num_nodes):
    split = gb.split_edges(gb.Graph.from_edges([], [], num_nodes=num_nodes))
    assert [len(part) for part in parts(split)] == [0, 0, 0]
    assert split.graph.num_nodes == num_nodes


def test_every_split_of_the_pairs_is_as_likely():
    graph = gb.Graph.from_edges([0, 1, 2, 3, 1, 0, 0], [1, 2, 3, 3, 0, 1, 1])
    splits = (gb.split_edges(graph, 0.25, 0.25, seed=seed) for seed in range(1200))
    outcomes = [(int(it.val_ids.min()), int(it.test_ids.min())) for it in splits]
    assert_outcomes_fit(outcomes, dict.fromkeys(itertools.permutations(range(4), 2), 1 / 12))


def test_seeding():
    graph = path(50000)
    first, *others = per_thread_count(lambda: parts(gb.split_edges(graph, seed=1)))
    for other in others:
        assert_same(other, first)
    narrow = gb.Graph.from_edges(*(end.int() for end in graph.edges()))
    assert gb.split_edges(narrow, seed=1).val_ids.tolist() == first[1].tolist()
    assert gb.split_edges(graph, seed=2).val_ids.tolist() != first[1].tolist()


def test_manual_seed_fixes_the_split():
    def run():
        torch.manual_seed(3)
        torch.ops.graphbolt.set_seed(3)
        return [gb.split_edges(path(200)).test_ids.tolist() for _ in range(2)]

    first = run()
    assert first == run()
    assert first[0] != first[1]


def test_names_stay():
    split = gb.split_edges(path(2, node_names=["a", "b", "c", "alone"]), 0.5, 0.5)
    assert split.graph.node_names.tolist() == ["a", "b", "c", "alone"]


@pytest.mark.parametrize("reverses", [None, ["bought_by"], [BOUGHT_BY], []])
def test_a_typed_graph_loses_the_reverses_and_nothing_else(reverses):
    graph = random_model(np.random.default_rng(1), typed=True).graph
    split = gb.split_edges(graph, 0.2, 0.3, edge_type="buys", reverse_edge_types=reverses)
    assert list(split.graph.node_types.items()) == list(graph.node_types.items())
    assert list(split.graph.edge_types) == list(graph.edge_types)
    assert_same(split.train, {BUYS: split.graph.edges(BUYS)})
    held = set(pairs(split.val[BUYS]) + pairs(split.test[BUYS]))
    assert not held & set(pairs(split.train[BUYS]))

    backward = pairs(graph.edges(BOUGHT_BY)[::-1])
    kept = torch.tensor([reverses == [] or pair not in held for pair in backward])
    assert reverses == [] or not kept.all()
    assert_same(split.graph.edges(BOUGHT_BY), [end[kept] for end in graph.edges(BOUGHT_BY)])
    assert_same(
        split.graph.edge_attributes[BOUGHT_BY]["t"], graph.edge_attributes[BOUGHT_BY]["t"][kept]
    )
    for key in (FOLLOWS, TAGS):
        assert_same(split.graph.edges(key), graph.edges(key))


def test_ids_of_two_node_types_are_not_mistaken_for_a_mirrored_pair():
    split = gb.split_edges(gb.Graph.from_typed_edges({BUYS: ([0, 1], [1, 0])}), 0, 0.5)
    assert [len(part) for part in parts(split)] == [1, 0, 1]


def test_blogcatalog_keeps_no_trace_of_a_held_out_pair(dataset):
    data = dataset("blogcatalog")
    split = gb.split_edges(gb.Graph.from_edges(data["src"], data["dst"]), seed=0)
    src, dst = torch.cat([torch.stack(split.val), torch.stack(split.test)], 1)
    assert len(src) == pytest.approx(0.15 * len(data["src"]), abs=2)
    held = np.concatenate([codes(src, dst), codes(dst, src)])
    assert not np.isin(held, codes(*split.graph.edges())).any()


def test_openflights_keeps_no_trace_of_a_held_out_pair(dataset):
    graph = flights(dataset("openflights"))
    for name, reverse in (("route", "route"), ("serves", "served_by")):
        split = gb.split_edges(graph, edge_type=name, seed=0)
        ((src, dst),) = split.test.values()
        assert len(src) > 1000
        assert not np.isin(codes(src, dst), codes(*split.graph.edges(name))).any()
        assert not np.isin(codes(dst, src), codes(*split.graph.edges(reverse))).any()


@pytest.mark.parametrize("typed", [False, True])
def test_the_parts_go_straight_into_a_loader(typed):
    graph = random_model(np.random.default_rng(0), typed).graph
    split = gb.split_edges(graph, edge_type=BUYS if typed else None)
    for edges, part in zip((split.train, split.val, split.test), parts(split), strict=True):
        loader = gb.LinkLoader(split.graph, edges, [2], batch_size=50)
        assert len(list(loader)) == math.ceil(len(part) / 50)


def test_repr():
    text = repr(gb.split_edges(path(100)))
    assert text.startswith("EdgeSplit(graph=Graph(num_nodes=101, num_edges=85), train=([85], [85])")


@pytest.mark.parametrize(
    ("options", "error", "mention"),
    [
        ({"val": 5, "test": 10}, RuntimeError, "at most 1"),
        ({"val": 0.6, "test": 0.5}, RuntimeError, "0.6"),
        ({"test": -0.1}, RuntimeError, "-0.1"),
        ({"val": math.nan}, RuntimeError, "NaN"),
        ({"val": None}, TypeError, "val"),
        ({"test": "10%"}, TypeError, "test"),
        ({"seed": 0.5}, TypeError, "seed"),
        ({"edge_type": None}, ValueError, "buys"),
        ({"edge_type": "sells"}, ValueError, "'sells'"),
        ({"reverse_edge_types": "bought_by"}, TypeError, "list"),
        ({"reverse_edge_types": BOUGHT_BY}, TypeError, "list"),
        ({"reverse_edge_types": ["tags"]}, RuntimeError, "opposite"),
    ],
)
def test_mistakes(options, error, mention):
    graph = random_model(np.random.default_rng(0), typed=True).graph
    with fails(error, mention):
        gb.split_edges(graph, **{"edge_type": BUYS, **options})


def test_an_edge_index_is_not_a_graph():
    with fails(TypeError, "from_edges"):
        gb.split_edges(ids([[0], [1]]))
