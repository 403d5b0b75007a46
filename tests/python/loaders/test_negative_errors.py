"""Mistakes in asking for negatives are refused with their cause, when the loader is built."""

import math

import pandas as pd
import pytest
import torch
from helpers import fails, first, ids, ops
from sampling_model import BOUGHT_BY, BUYS

import graphbolt as gb

EDGES = [0, 1], [1, 2]


def plain():
    return gb.Graph.from_edges(
        *EDGES, num_nodes=4, edge_attributes={"t": [1, 2]}, node_attributes={"born": [0, 0, 0, 1]}
    )


def typed():
    return gb.Graph.from_typed_edges({BUYS: EDGES, BOUGHT_BY: EDGES[::-1]})


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"k": -1}, ValueError, "k must be 0 or more"),
        ({"k": 1.5}, TypeError, "k must be an integer"),
        ({"historical": 1.5}, ValueError, "from 0 to 1"),
        ({"historical": math.nan}, ValueError, "from 0 to 1"),
        ({"historical": "half"}, TypeError, "historical must be a number"),
        ({"historical": 0.5, "shared": True}, ValueError, "cannot be shared"),
        ({"historical": 0.5}, RuntimeError, "pass time and times"),
        ({"corrupt": "tail"}, ValueError, "'dst', 'src' or 'both'"),
        ({"weight": [1, 1, 1]}, RuntimeError, "3 elements, but there are 4 nodes"),
        ({"weight": [1, -2, 1, 1]}, RuntimeError, "weight[1] is -2"),
        ({"weight": [1, 1, math.nan, 1]}, RuntimeError, "weight[2] is NaN"),
        ({"weight": [1, 1, 1, math.inf]}, RuntimeError, "weight[3] is inf"),
        ({"weight": [0, 0, 0, 0]}, RuntimeError, "0 for every node"),
        ({"weight": [1e308] * 4}, RuntimeError, "overflows"),
        ({"weight": torch.ones(2, 4).double()}, RuntimeError, "weight must be 1-D"),
        ({"weight": torch.ones(4) * 1j}, RuntimeError, "bool, integer or floating"),
        ({"weight": "degree"}, TypeError, "weight must be a tensor"),
        ({"weight": {"item": [1] * 4}}, TypeError, "no types"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_bad_option(options, error, cause):
    with fails(error, cause):
        gb.LinkLoader(plain(), EDGES, [1], negatives=gb.Negatives(**{"k": 1, **options}))


@pytest.mark.parametrize(
    ("negatives", "error", "cause"),
    [
        ([3, 3], ValueError, "a row of ids for each of the 2 targets"),
        ([[3]], ValueError, "shape (1, 1)"),
        ([[3, 3], [3, 4]], IndexError, "negatives[1, 1] = 4"),
        ([[3], [-2]], IndexError, "negatives[1, 0] = -2"),
        (torch.ones(2, 2), TypeError, "integers"),
        ({BUYS: [[3], [3]]}, TypeError, "no types"),
        (None, TypeError, "a Negatives"),
        (gb.Negatives(2**60, shared=True), RuntimeError, "too large"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_bad_given_negatives(negatives, error, cause):
    with fails(error, cause):
        gb.LinkLoader(plain(), EDGES, [1], negatives=negatives)


@pytest.mark.parametrize(
    ("negatives", "error", "cause"),
    [
        ([[0], [0]], TypeError, "must be a dict"),
        ({}, ValueError, "but edges has"),
        ({BUYS: [[0], [0]], BOUGHT_BY: [[0], [0]]}, ValueError, "bought_by"),
        (gb.Negatives(1, weight=[1, 1, 1], corrupt="both"), TypeError, "dict by node type"),
        (gb.Negatives(1, weight={"film": [1]}), ValueError, "no node type 'film'"),
        (gb.Negatives(1, weight={"item": [1]}), RuntimeError, "node type 'item'"),
        (gb.Negatives(1, weight={"user": [1, 1]}), RuntimeError, "given for none of those"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_mistakes_on_a_typed_graph(negatives, error, cause):
    with fails(error, cause):
        gb.LinkLoader(typed(), {BUYS: EDGES}, [1], negatives=negatives)


def test_avoid_is_not_for_given_negatives():
    with fails(ValueError, "avoid", "put -1"):
        gb.LinkLoader(plain(), EDGES, [1], negatives=[[3], [3]], avoid=([0], [3]))
    assert not first(gb.LinkLoader(plain(), EDGES, [1], negatives=[[-1], [3]])).negative_mask.any()


def test_historical_negatives_need_dated_edges():
    options = {"negatives": gb.Negatives(1, historical=1), "times": [5]}
    with fails(RuntimeError, "no edge attribute 'born'"):
        gb.LinkLoader(plain(), ([0], [2]), [1], time="born", **options)
    batch = first(gb.LinkLoader(plain(), ([0], [2]), [1], time="t", **options))
    assert batch.nodes[batch.negative_index].tolist() == [[1]]


def test_weights_do_not_outlive_the_order_of_the_nodes_times():
    graph, negatives = plain(), gb.Negatives(9, weight=[1, 2, 3, 4])

    def loader():
        return gb.LinkLoader(graph, EDGES, [1], negatives=negatives, time="born", times=9)

    stale = loader()
    graph.node_attributes["born"].copy_(ids([3, 2, 1, 0]))
    with fails(RuntimeError, "other node times", "build the loader"):
        first(stale)
    assert first(loader()).negative_mask.all()


def test_shared_negatives_need_one_dtype_of_times():
    graph = gb.Graph.from_typed_edges(
        {BUYS: EDGES, ("a", "to", "b"): EDGES}, edge_attributes={BUYS: {"t": [1, 2]}}
    )
    options = {"time": "t", "times": {BUYS: [1, 2], "to": [0.5, 1.0]}}
    with fails(RuntimeError, "one dtype"):
        gb.LinkLoader(
            graph,
            {BUYS: EDGES, "to": EDGES},
            [1],
            negatives=gb.Negatives(1, shared=True),
            **options,
        )


TARGETS = [(0, ids([0]), ids([1]), None, None, None)]


@pytest.mark.parametrize(
    ("negatives", "cause"),
    [
        ({"shared": True}, "either k"),
        ({"k": 1, "candidates": ids([[3]])}, "candidates alone"),
        ({"k": -1}, "0 or more"),
        ({"k": 1, "count": 1}, "no such option"),
        ({"k": 1, "corrupt": "tail"}, "not 'tail'"),
        ({"k": 1, "historical": 2}, "from 0 to 1"),
        ({"k": 1, "historical": 1, "shared": True}, "cannot be shared"),
        ({"k": 1, "weight": (None, torch.ones(4))}, "no node type 1"),
        ({"k": 1, "weight": torch.rand(2, 4).double()}, "table of weights"),
        ({"candidates": (ids([[3]]), ids([[3]]))}, "2 entries"),
        ({"candidates": ids([3])}, "2-D"),
        ({"candidates": ids([[3], [3]])}, "2 rows"),
        ({"candidates": ids([[3, 4]])}, "negatives[0, 1] = 4"),
        ({"candidates": torch.ones(1, 1)}, "int32 or int64"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_the_native_method_checks_for_itself(negatives, cause):
    with fails(RuntimeError, cause):
        plain().native.scored_links_with(TARGETS, negatives)


def test_the_native_epoch_that_takes_a_count():
    making = plain().native, [[1]], None, False, [], None, None, None, None, None
    with fails(RuntimeError, "0 or more"):
        ops._link_batches(*making, TARGETS, -1, 0, None, 0, 1)
    batches = ops._link_batches(*making, TARGETS, 2, 0, None, 0, 1)
    assert batches.next_subgraph()[3][0].tolist() == [1, 0, 0]


def test_counts_by_label_are_not_read_by_position():
    def drawn(weight):
        negatives = gb.Negatives(20, weight=weight)
        batch = first(gb.LinkLoader(plain(), ([3], [1]), [1], negatives=negatives))
        return set(batch.nodes[batch.negative_index].flatten().tolist())

    counts = pd.Series({2: 5, 0: 0, 1: 0, 3: 0})
    with fails(ValueError, "pandas index", "reindex"):
        drawn(counts)
    assert drawn(counts.reindex(range(4), fill_value=0).to_numpy()) == {2}
    assert drawn(counts.sort_index()) == {2}
