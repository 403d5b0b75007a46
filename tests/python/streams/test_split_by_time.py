"""`split_edges(time=...)`."""

import numpy as np
import pytest
from helpers import fails
from streams import random_stream

import graphbolt as gb


def sizes(times, val, test):
    graph = gb.Graph.from_edges([0] * len(times), [1] * len(times), edge_attributes={"t": times})
    split = gb.split_edges(graph, val, test, time="t")
    return [len(it) for it in (split.train_ids, split.val_ids, split.test_ids)]


@pytest.mark.parametrize("seed", range(12))
def test_nothing_from_the_first_cut_on_stays_in_the_graph(seed):
    stream = random_stream(seed)
    key, (_, _, times) = next(iter(stream.edges.items()))
    split = gb.split_edges(stream.graph(), 0.2, 0.25, edge_type=key, time="time")
    parts = [it.numpy() for it in (split.train_ids, split.val_ids, split.test_ids)]
    assert sorted(np.concatenate(parts)) == list(range(len(times)))
    train, val, test = (times[it] for it in parts)
    assert train.max() < val.min() <= val.max() < test.min()
    for share, count in [(0.55, len(train)), (0.75, len(train) + len(val))]:
        errors = [abs((times < cut).sum() - share * len(times)) for cut in times]
        assert abs(count - share * len(times)) == pytest.approx(min(errors))
    for other, (src, dst, own) in stream.edges.items():
        dated = stream.born.get(other[0], np.full(99, -99))[src] if own is None else own
        kept = [it.tolist() for it in split.graph.edges(other)]
        assert kept == [it[dated < val.min()].tolist() for it in (src, dst)]


def test_ties_stay_together_and_each_part_gets_some():
    assert sizes(np.arange(100), 0.15, 0.15) == [70, 15, 15]
    assert sizes([1] * 50 + [2] * 25 + [3] * 25, 0.01, 0.01) == [50, 25, 25]
    assert sizes([1, 2] + [3] * 98, 0.05, 0.1) == [1, 1, 98]
    assert sizes([1, 2], 0, 0) == [2, 0, 0]
    assert sizes([1, 2], 0, 1) == [0, 0, 2]
    assert sizes([], 0.1, 0.1) == [0, 0, 0]
    with fails(RuntimeError, "2 distinct times", "val=0"):
        sizes([1, 2] * 50, 0.1, 0.1)
    assert sizes([1, 2] * 50, 0, 0.1) == [50, 0, 50]


def test_undated_types_between_the_same_nodes_give_no_pair_away():
    buys, mirror, likes = ("u", "buys", "i"), ("i", "rev_buys", "u"), ("u", "likes", "i")
    edges = {
        buys: ([0, 0, 0, 0], [0, 1, 0, 2]),
        mirror: ([0, 1, 0, 2], [0] * 4),
        likes: ([0] * 3, [0, 2, 3]),
    }
    graph = gb.Graph.from_typed_edges(edges, edge_attributes={buys: {"t": [1, 2, 3, 4]}})
    kept = gb.split_edges(graph, 0, 0.5, edge_type=buys, time="t").graph
    assert (kept.edges(mirror)[0].tolist(), kept.edges(likes)[1].tolist()) == ([0, 1], [0, 3])
    with fails(RuntimeError, "neither the 'likes' edges"):
        gb.split_edges(graph, edge_type=likes, time="t")


def test_an_edge_between_dated_nodes_takes_the_later_time():
    graph = gb.Graph.from_edges([2, 0, 1], [0, 1, 3], node_attributes={"year": [1, 2, 4, 3]})
    split = gb.split_edges(graph, 1 / 3, 1 / 3, time="year")
    assert [it.item() for it in (split.train_ids, split.val_ids, split.test_ids)] == [1, 2, 0]
