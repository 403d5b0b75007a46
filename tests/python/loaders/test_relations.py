"""Link loaders and splits on a knowledge graph, and splits of several edge types."""

import itertools

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit
from helpers import fails, first
from streams import TYPES, random_stream

import graphbolt as gb

# 0 and 1 are each other's inverses, 2 is symmetric, and 3 has no inverse.
INVERSES = [1, 0, 2, -1]


def knowledge(seed, nodes=12):
    rng = np.random.default_rng(seed)
    src, dst, kinds, times = rng.integers([[nodes], [nodes], [4], [20]], size=(4, 90))
    turned = np.array(INVERSES)[kinds]
    rows = turned >= 0
    src, dst, kinds, times = (
        np.concatenate([a, b[rows]])
        for a, b in [(src, dst), (dst, src), (kinds, turned), (times, times)]
    )
    graph = gb.Graph.from_edges(
        src, dst, num_nodes=nodes, edge_attributes={"kind": kinds, "t": times}
    )
    return graph, list(zip(src.tolist(), dst.tolist(), kinds.tolist(), strict=True)), times


def scored(batch):
    return list(
        zip(
            *batch.nodes[batch.edge_label_index].tolist(),
            batch.edge_label_type.tolist(),
            strict=True,
        )
    )


NEGATIVES = [
    3,
    gb.Negatives(4, corrupt="both"),
    gb.Negatives(70, shared=True),
    gb.Negatives(2, weight=range(12)),
]


@pytest.mark.parametrize("negatives", NEGATIVES, ids=repr)
@pytest.mark.parametrize("inverses", [None, INVERSES], ids=str)
@pytest.mark.parametrize(
    "options", [{}, {"disjoint": True}, {"direction": "both"}, {"time": "t", "times": 99}], ids=str
)
def test_a_batch_hides_just_what_it_scores(negatives, inverses, options):
    graph, triples, _ = knowledge(1)
    targets = triples[:7]
    loader = gb.LinkLoader(
        graph,
        list(zip(*targets, strict=True)),
        [-1],
        relation="kind",
        reverse_edge_types=inverses,
        negatives=negatives,
        batch_size=2,
        **options,
    )
    for batch in loader:
        listed, count = scored(batch), batch.batch_size
        assert listed[:count] == [targets[at] for at in batch.input_ids]
        assert not set(listed[count:]) & set(triples)
        assert all(u != v for u, v, _ in listed[count:])
        assert batch.edge_label_type[count:].equal(
            batch.edge_label_type[:count].repeat_interleave(batch.negative_mask.sum(1))
        )
        for seed in range(batch.num_sampled_nodes[0]):
            is_own = (batch.edge_label_index == seed).any(0) | ("disjoint" not in options)
            own = [it for it, keep in zip(listed, is_own, strict=True) if keep]
            hidden = {*own, *((v, u, INVERSES[r]) for u, v, r in own)}
            if inverses is None:
                hidden = {
                    (*ends, r) for u, v, _ in own for ends in [(u, v), (v, u)] for r in range(4)
                }
            ends = slice(0, 2) if "direction" in options else slice(1, 2)
            expected = [
                at
                for at, it in enumerate(triples)
                if batch.nodes[seed] in it[ends] and it not in hidden
            ]
            assert sorted(batch.edge_ids[batch.edge_index[1] == seed].tolist()) == expected


def test_only_the_same_relation_rules_a_negative_out():
    graph = gb.Graph.from_edges(
        [0, 0, 0], [1, 2, 3], num_nodes=7, edge_attributes={"kind": [0, 0, 1]}
    )
    targets = [0, 0, 6], [1, 4, 0], [0, 0, 1]
    for options, free in [
        ({}, [3, 5, 6]),
        ({"avoid": ([0, 0], [5, 6], [0, 1])}, [3, 6]),
        ({"reverse_edge_types": [1, 0]}, [3, 5]),
    ]:
        batch = first(
            gb.LinkLoader(graph, targets, [1], relation="kind", negatives=6000, seed=1, **options)
        )
        assert_outcomes_fit(
            batch.nodes[batch.negative_index].view(-1, 1), {(it,): 1 / len(free) for it in free}
        )


@pytest.mark.parametrize("historical", [0, 0.5])
def test_with_times_only_earlier_triples_rule_one_out(historical):
    graph, triples, times = knowledge(2, nodes=5)
    options = {"negatives": gb.Negatives(300, historical=historical), "time": "t", "times": times}
    for batch in gb.LinkLoader(
        graph, list(zip(*triples, strict=True)), [0], relation="kind", **options
    ):
        (source, own, kind), *drawn = scored(batch)
        now = times[batch.input_ids]
        known = {
            it[1]
            for it, time in zip(triples, times, strict=True)
            if (it[0], it[2]) == (source, kind) and time <= now
        }
        free = set(range(5)) - known - {source}
        if historical:
            at_once = {
                it[1]
                for it, time in zip(triples, times, strict=True)
                if (it[0], it[2], time) == (source, kind, now)
            }
            free |= (
                {
                    it[1]
                    for it, time in zip(triples, times, strict=True)
                    if it[0] == source and time < now
                }
                - at_once
                - {source, own}
            )
        assert {it[1] for it in drawn} == free


@pytest.mark.parametrize("inverses", [None, INVERSES], ids=str)
def test_a_split_gives_triples_and_keeps_inverses_together(inverses):
    graph, triples, _ = knowledge(3)
    split = gb.split_edges(graph, 0.2, 0.3, relation="kind", reverse_edge_types=inverses, seed=1)
    parts = [
        set(zip(*(it.tolist() for it in part), strict=True))
        for part in (split.train, split.val, split.test)
    ]
    assert sum(map(len, parts)) == len(set(triples)) == len(set.union(*parts))
    assert all((v, u, INVERSES[r]) in part for part in parts for u, v, r in part if r < 3)
    pairs = [{frozenset(it[:2]) for it in part} for part in parts]
    assert bool(pairs[0] & pairs[2]) == bool(inverses)
    assert 0.2 < len(parts[2]) / len(set(triples)) < 0.4
    assert split.graph.edge_attributes["kind"].equal(split.train[2])
    options = {
        "relation": "kind",
        "reverse_edge_types": inverses,
        "negatives": 30,
        "disjoint": True,
    }
    for batch in gb.LinkLoader(split.graph, split.test, [2], **options):
        assert not set(scored(batch)[1:]) & set(triples)


@pytest.mark.parametrize("time", [None, "time"])
def test_several_types_split_at_once_and_agree_on_each_pair(time):
    stream, back = random_stream(1), ("b", "back", "a")
    stream.edges[back] = stream.edges[TYPES[0]][1], *stream.edges[TYPES[0]][::2]
    keys = [back, TYPES[1], TYPES[0]]
    split = gb.split_edges(stream.graph(), 0.2, 0.2, edge_type=keys, time=time)
    for part, ids in [
        (split.train, split.train_ids),
        (split.val, split.val_ids),
        (split.test, split.test_ids),
    ]:
        assert list(part) == list(ids) == keys
        assert ids[back].equal(ids[TYPES[0]])
        assert all(
            len(ids[key]) and part[key][0].tolist() == stream.edges[key][0][ids[key]].tolist()
            for key in keys
        )
    assert [split.graph.edge_types[key] for key in keys] == [
        len(split.train_ids[key]) for key in keys
    ]
    if time:
        times = [
            np.concatenate([stream.edges[key][2][ids[key]] for key in keys])
            for ids in (split.train_ids, split.val_ids, split.test_ids)
        ]
        assert all(a.max() < b.min() for a, b in itertools.pairwise(times))
    else:
        assert split.graph.edge_types[TYPES[3]] == 40


def test_bad_relations_are_refused():
    graph, good = knowledge(0)[0], {"edges": ([0], [1], [0]), "relation": "kind"}
    for mention, change in [
        ("must be (src, dst, relations)", {"edges": ([0], [1])}),
        ("must be (src, dst, relations)", {"avoid": ([0], [1])}),
        ("must be (src, dst)", {"relation": None}),
        ("holds -1", {"edges": ([0], [1], [-1])}),
        ("has 2 elements", {"edges": ([0], [1], [0, 0])}),
        ("no edge attribute 'x'", {"relation": "x"}),
        ("the 1 of reverse_edge_types", {"edges": ([0], [1], [1]), "reverse_edge_types": [0]}),
        ("must give 0 as that of 1", {"reverse_edge_types": [1, 1]}),
    ]:
        with fails((RuntimeError, ValueError), mention):
            gb.LinkLoader(graph, fanouts=[1], **good | change)
    with fails(RuntimeError, "give -1 for one with no inverse"):
        gb.split_edges(graph, relation="kind", reverse_edge_types=[1, 0])
    assert gb.split_edges(graph, relation="kind", reverse_edge_types=[1, 0, -1, -1])


@pytest.mark.parametrize("seed", range(3))
def test_no_inverses_is_minus_one_for_each(seed):
    graph, _, _ = knowledge(seed)
    found = []
    for inverses in ([], [-1] * 4):
        options = {"relation": "kind", "reverse_edge_types": inverses, "seed": seed}
        split = gb.split_edges(graph, **options)
        batch = first(gb.LinkLoader(split.graph, split.train, [3], batch_size=5, **options))
        found.append((split.test_ids.tolist(), scored(batch), batch.edge_ids.tolist()))
    assert found[0] == found[1]


def test_targets_starve_each_other_only_of_the_relations_that_they_hide():
    src, dst = torch.randint(300, (2, 1000), generator=torch.Generator().manual_seed(0))
    graph = gb.Graph.from_edges(src, dst, edge_attributes={"kind": torch.zeros_like(src)})

    def loader(kind, inverses):
        triples, options = (src, dst, [kind] * 1000), {"reverse_edge_types": inverses}
        return gb.LinkLoader(graph, triples, [-1], relation="kind", batch_size=1000, **options)

    assert len(first(loader(1, [])).edge_ids) == 1000
    for kind, inverses in [(0, []), (1, None)]:
        with fails(RuntimeError, "hide 100%"):
            loader(kind, inverses)


def test_triples_without_relation_are_told_to_pass_it():
    graph, _, _ = knowledge(0)
    with fails(ValueError, "pass relation"):
        gb.LinkLoader(graph, ([0], [1], [2]), [1])
    with fails(TypeError, "pass relation"):
        gb.LinkLoader(graph, ([0], [1]), [1], reverse_edge_types=torch.tensor(INVERSES))
    options = {"relation": "kind", "reverse_edge_types": torch.tensor(INVERSES), "negatives": 0}
    assert scored(first(gb.LinkLoader(graph, ([0], [1], [2]), [1], **options))) == [(0, 1, 2)]
