"""`degrees`, `has_edges` and `sample_negatives`."""

import itertools

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit, assert_uniform
from helpers import fails
from streams import TYPES, random_stream

import graphbolt as gb


def knowledge(seed, nodes=14):
    """A graph with a hub, and its set of triples."""
    rng = np.random.default_rng(seed)
    src, dst, kinds = (
        (rng.random(400) ** 3 * nodes).astype(int),
        *rng.integers([[nodes], [3]], size=(2, 400)),
    )
    width = [np.int64, np.int32][seed % 2]
    attributes = {"kind": (kinds * 100).astype([np.int64, np.uint8][seed % 2])}
    graph = gb.Graph.from_edges(
        src.astype(width), dst.astype(width), num_nodes=nodes, edge_attributes=attributes
    )
    return graph, set(zip(src.tolist(), dst.tolist(), (kinds * 100).tolist(), strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_degrees_count_what_a_sampler_can_draw(seed):
    stream = random_stream(seed)
    for (at, key), direction in itertools.product(enumerate(stream.edges), ["in", "out", "both"]):
        if direction == "both" and key[0] != key[2]:
            with fails(RuntimeError, "two node types"):
                stream.graph().degrees(direction, key)
            continue
        end, degrees = key[0 if direction == "out" else 2], stream.graph().degrees(direction, key)
        around = (stream.around(end, node, direction) for node in range(stream.counts[end]))
        assert degrees.tolist() == [sum(it[1] == at for it in edges) for edges in around]
        assert degrees.dtype == stream.width


@pytest.mark.parametrize("seed", range(4))
def test_has_edges_is_a_lookup_in_the_set_of_edges(seed):
    graph, triples = knowledge(seed)
    asked = list(itertools.product(range(14), range(14), [0, 1, 100, 200])) * 4
    src, dst, kinds = zip(*asked, strict=True)
    assert graph.has_edges(src, dst, None, "kind", kinds).tolist() == [
        it in triples for it in asked
    ]
    assert graph.has_edges(src, dst, None, "kind", 100).tolist() == [
        (*it[:2], 100) in triples for it in asked
    ]
    pairs = {it[:2] for it in triples}
    assert graph.has_edges(src, dst).tolist() == [it[:2] in pairs for it in asked]


@pytest.mark.parametrize(
    ("nodes", "k", "replace"), list(itertools.product([14, 2000], [0, 5, 20], [False, True]))
)
def test_negatives_are_no_edges_and_run_out_only_when_there_are_none(nodes, k, replace):
    graph, triples = knowledge(k, nodes)
    src, kinds = np.arange(40) % 14, np.arange(40) % 3 * 100
    for avoid in [None, ([0, 1], [5, 6]), ([0, 1], [5, 6], [0, 0])]:
        drawn = graph.sample_negatives(src, k, None, "kind", kinds, avoid, replace)
        assert drawn.shape == (40, k)
        assert drawn.dtype == graph.edges()[0].dtype
        for source, kind, row in zip(src, kinds, drawn.tolist(), strict=True):
            avoided = {
                it[1]
                for it in zip(*avoid or (), strict=True)
                if it[0] == source and it[2:] in ((), (kind,))
            }
            free = (
                {it for it in range(nodes) if (source, it, kind) not in triples}
                - {source}
                - avoided
            )
            count = k if replace and free else min(k, len(free))
            assert set(row[:count]) <= free
            assert row[count:] == [-1] * (k - count)
            assert replace or len(set(row[:count])) == count


@pytest.mark.parametrize("nodes", [6, 40])
@pytest.mark.parametrize("replace", [False, True])
def test_negatives_are_uniform_and_in_random_order(nodes, replace):
    drawn = (
        gb.Graph.from_edges([0, 0], [1, 1], num_nodes=nodes).sample_negatives(
            [0] * 30_000, 2, replace=replace, seed=1
        )
        - 2
    )
    assert_uniform(drawn[:, 1], nodes - 2)
    pairs = [
        it for it in itertools.product(range(nodes - 2), repeat=2) if replace or it[0] != it[1]
    ]
    assert_outcomes_fit(drawn, dict.fromkeys(pairs, 1 / len(pairs)))


def test_a_row_depends_on_no_other_and_serves_a_loader_at_any_batch_size():
    graph, _ = knowledge(0, 30)
    src, dst = (it[:50] for it in graph.edges())
    drawn = graph.sample_negatives(src, 20, seed=3)
    changed = torch.cat([src[:7].flip(0), src[7:30]])
    assert graph.sample_negatives(changed, 20, seed=3)[7:].equal(drawn[7:30])
    assert (drawn < 0).any()
    for size in (1, 16):
        loader = gb.LinkLoader(
            graph, (src, dst), [1], negatives=drawn, batch_size=size, disjoint=True
        )
        assert torch.cat(
            [it.nodes[it.negative_index].where(it.negative_mask, -1) for it in loader]
        ).equal(drawn)


def test_types_and_held_out_edges():
    stream = random_stream(1)
    graph = stream.graph()
    split = gb.split_edges(graph, 0.2, 0.5, edge_type=TYPES[0])
    drawn = split.graph.sample_negatives(range(7), 9, TYPES[0])
    edges = set(zip(*stream.edges[TYPES[0]][:2], strict=True))
    assert [set(it) - {-1} for it in drawn.tolist()] == [
        {v for v in range(9) if (u, v) not in edges} for u in range(7)
    ]
    assert not split.graph.has_edges(*split.test[TYPES[0]], TYPES[0]).any()
    assert graph.has_edges(*split.test[TYPES[0]], TYPES[0]).all()
    with fails(RuntimeError, "leave out relation"):
        graph.has_edges([0], [0], TYPES[0], "x", [0])


def test_a_write_to_the_relations_takes_effect():
    graph = gb.Graph.from_edges([0], [1], edge_attributes={"kind": [3]})
    assert graph.has_edges([0], [1], None, "kind", 3).item()
    graph.edge_attributes["kind"][0] = 4
    assert not graph.has_edges([0], [1], None, "kind", 3).item()


def test_bad_arguments_are_refused():
    graph = gb.Graph.from_edges([0], [1], edge_attributes={"kind": [3], "w": [0.5], "minus": [-1]})
    for mention, options in [
        ("give both", {"relation": "kind"}),
        ("give both", {"relations": [0]}),
        ("no edge attribute 'x'", {"relation": "x", "relations": 0}),
        ("integer dtype", {"relation": "w", "relations": 0}),
        ("'minus' holds -1", {"relation": "minus", "relations": 0}),
        ("relations holds -2", {"relation": "kind", "relations": -2}),
        ("2 elements", {"relation": "kind", "relations": [0, 0]}),
        ("src[0] = 2", {"src": [2]}),
        ("k must be 0", {"k": -1}),
        ("dst[0] = 2", {"avoid": ([0], [2])}),
        ("the sources have none", {"avoid": ([0], [1], [0])}),
    ]:
        with fails(RuntimeError, mention):
            graph.sample_negatives(**{"src": [0], "k": 1} | options)
