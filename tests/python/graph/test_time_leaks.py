"""Nothing later than a seed's or a target's time reaches its batch, by any way round."""

import itertools

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit
from helpers import assert_same, fails, first, ids
from sampling_model import BOUGHT_BY, BUYS, FOLLOWS, TAGS, epoch, pairs

import graphbolt as gb


def negatives(batch):
    return set(pairs(batch.nodes[batch.edge_label_index[:, batch.edge_label == 0]]))


@pytest.mark.parametrize("held_by", ["graph", "targets"])
@pytest.mark.parametrize(("then", "free"), [(0, {3}), (1, {3}), (2, {2, 3})])
def test_only_what_is_known_by_its_time_rules_a_negative_out(held_by, then, free):
    src, dst, t = [0, 0], [1, 2], [1, then]
    edges, targets = (2, 1) if held_by == "graph" else (1, 2)
    graph = gb.Graph.from_edges(
        [2, *src[:edges]], [3, *dst[:edges]], edge_attributes={"t": [0, *t[:edges]]}
    )
    options = {"time": "t", "times": t[:targets], "negatives": 100}
    loader = gb.LinkLoader(graph, (src[:targets], dst[:targets]), [5], **options)
    assert negatives(first(loader)) == {(0, node) for node in free}


@pytest.mark.parametrize("dtype", [torch.int32, torch.float32], ids=str)
@pytest.mark.parametrize("times", [[4], 4, [4.5]], ids=["list", "cut-off", "float"])
def test_negatives_are_uniform_among_the_nodes_that_exist(dtype, times):
    born = ids([0, 9, 1, 4, 5, 2, 0, 3], dtype)
    graph = gb.Graph.from_edges([0], [2], num_nodes=8, node_attributes={"t": born})
    options = {"time": "t", "times": times, "negatives": 3000, "avoid": ([0], [7])}
    batch = first(gb.LinkLoader(graph, ([0], [6]), [0], **options))
    drawn = batch.nodes[batch.edge_label_index[1, 1:], None].numpy()
    assert_outcomes_fit(drawn, {(3,): 1 / 2, (5,): 1 / 2})


def test_a_target_that_is_earlier_than_every_other_node_gets_no_negative():
    graph = gb.Graph.from_edges([0], [1], node_attributes={"t": [0, 0, 5]}, num_nodes=3)
    loader = gb.LinkLoader(graph, ([0, 0], [1, 1]), [1], time="t", times=[1, 5], batch_size=2)
    batch = first(loader)
    assert batch.nodes[batch.edge_label_index].tolist() == [[0, 0, 0], [1, 1, 2]]
    assert batch.edge_label_index[0].tolist() == [0, 1, 1]


@pytest.mark.parametrize("latest", [False, True])
def test_the_future_changes_no_bit_of_a_batch(latest):
    rng = np.random.default_rng(0)
    src, dst, t = rng.integers(0, 30, 400), rng.integers(0, 30, 400), np.sort(rng.random(400))
    born = rng.random(60) * 0.3 + (np.arange(60) >= 30)

    def first_batch(edges, nodes):
        attributes = {"edge_attributes": {"t": t[:edges]}, "node_attributes": {"t": born[:nodes]}}
        graph = gb.Graph.from_edges(src[:edges], dst[:edges], num_nodes=nodes, **attributes)
        options = {"time": "t", "times": t[100:edges], "latest": latest, "negatives": 5}
        targets = src[100:edges], dst[100:edges]
        return epoch(gb.LinkLoader(graph, targets, [3, 3], batch_size=50, seed=0, **options))[0]

    assert_same(first_batch(400, 60), first_batch(150, 30))


def test_an_edge_needs_both_its_own_time_and_its_sources():
    attributes = {"edge_attributes": {"t": [1, 2, 3, 8]}, "node_attributes": {"t": [0, 0, 9, 4, 0]}}
    graph = gb.Graph.from_edges([1, 2, 3, 4], [0] * 4, **attributes)

    def seen(now, fanout=-1, **options):
        sample = graph.sample_neighbors([0], fanout, time="t", times=[now], **options)
        return sample.edge_ids.tolist()

    assert [seen(now) for now in (3, 4, 5, 9, 10)] == [[0], [0], [0, 2], [0, 2, 3], [0, 1, 2, 3]]
    assert seen(5, 2, latest=True) == [0, 2]
    assert seen(10, 2, latest=True) == [2, 3]
    assert seen(10, window=3) == [3]
    graph.node_attributes["t"][2] = 0
    assert seen(3) == [0, 1]


def shop(mirror, name="bought_by", t=(10, 20, 30, 5), **options):
    """User 0 buys the items 0, 1 and 0 again, and user 1 buys item 2."""
    edges = {BUYS: ([0, 0, 0, 1], [0, 1, 0, 2]), ("item", name, "user"): mirror}
    return gb.Graph.from_typed_edges(edges, edge_attributes={BUYS: {"t": t}}, **options)


def items_seen(graph, now, **options):
    batch = graph.sample_subgraph({"user": [0]}, [-1], time="t", times={"user": [now]}, **options)
    (_, mirror), *_ = (it for it in batch.edge_index.items() if it[0][2] == "user")
    return sorted(batch.nodes["item"][mirror[0]].tolist())


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2]], ids=str)
def test_an_undated_mirror_has_the_times_of_its_twins(order):
    graph = shop((ids([0, 1, 0, 2])[order], ids([0, 0, 0, 1])[order]))
    assert [items_seen(graph, now) for now in (10, 15, 25, 35)] == [[], [0], [0, 1], [0, 0, 1]]
    assert items_seen(graph, 35, window=15) == [0, 1]


def test_a_mirror_that_lists_each_pair_once_has_it_from_its_first_event():
    graph = shop(([0, 1, 2], [0, 0, 1]), t=(30, 20, 10, 5))
    assert [items_seen(graph, now) for now in (10, 15, 25)] == [[], [0], [0, 1]]


def test_a_mirror_follows_a_write_and_its_sources_times():
    graph = shop(([0, 1, 0, 2], [0, 0, 0, 1]), node_attributes={"item": {"t": [0, 22, 0]}})
    assert [items_seen(graph, now) for now in (15, 21, 25)] == [[0], [0], [0, 1]]
    graph.edge_attributes[BUYS]["t"][0] = 99
    assert items_seen(graph, 25) == [1]


def test_a_mirror_of_a_part_is_known_by_its_name():
    assert items_seen(shop(([1], [0]), "rev_buys"), 15) == []
    assert items_seen(shop(([1], [0]), "favourite_of"), 15) == [1]


def test_a_type_that_mostly_mirrors_another_is_refused_with_advice_that_works():
    mirror = [0, 1, 2, 2], [0, 0, 1, 0]
    with fails(RuntimeError, "'bought_by'", "3 of its 4 pairs", "'buys'", "that attribute too"):
        items_seen(shop(mirror), 15)
    times = {BUYS: {"t": [10]}, BOUGHT_BY: {"t": [10, 20, 5, 0]}}
    graph = gb.Graph.from_typed_edges({BUYS: ([0], [0]), BOUGHT_BY: mirror}, edge_attributes=times)
    assert items_seen(graph, 15) == [0, 2]


def test_so_is_a_small_part_of_a_dated_type_and_an_undirected_copy():
    edges = {BUYS: ([0] * 5, range(5)), BOUGHT_BY: ([2, 3], [0, 0])}
    graph = gb.Graph.from_typed_edges(edges, edge_attributes={BUYS: {"t": range(10, 60, 10)}})
    with fails(RuntimeError, "'bought_by'", "2 of its 2 pairs"):
        items_seen(graph, 15)
    edges = {FOLLOWS: ([0, 0], [1, 2]), ("user", "knows", "user"): ([0, 0, 1, 2], [1, 2, 0, 0])}
    graph = gb.Graph.from_typed_edges(edges, edge_attributes={FOLLOWS: {"t": [10, 20]}})
    with fails(RuntimeError, "'knows'", "2 of its 4 pairs"):
        graph.sample_subgraph({"user": [0]}, [5], time="t", times=15)


def test_a_mirror_within_one_node_type():
    followed = ("user", "followed_by", "user")
    edges = {FOLLOWS: ([0, 0], [1, 2]), followed: ([1, 2], [0, 0])}
    graph = gb.Graph.from_typed_edges(edges, edge_attributes={FOLLOWS: {"t": [1, 9]}})
    batch = graph.sample_subgraph({"user": [0]}, [5], time="t", times=5)
    assert batch.nodes["user"].tolist() == [0, 1]


def test_a_link_batch_is_the_same_whether_or_not_the_mirror_is_dated():
    rng = np.random.default_rng(0)
    users, items, t = rng.integers(0, 20, (3, 200))
    edges, options = (
        {BUYS: (users, items), BOUGHT_BY: (items, users)},
        {"batch_size": 50, "seed": 0},
    )

    def batches(dated, key):
        graph = gb.Graph.from_typed_edges(edges, edge_attributes={it: {"t": t} for it in dated})
        targets = {key: edges[key]}
        return epoch(gb.LinkLoader(graph, targets, [3, 3], time="t", times={key: t}, **options))

    for key in edges:
        assert_same(batches([BUYS], key), batches(edges, key))


def test_undated_types_that_mirror_nothing_are_always_seen():
    wished = ("item", "wished_by", "user")
    edges = {BUYS: ([0, 1], [0, 1]), TAGS: ([0], [1]), wished: ([1, 0, 1], [0, 0, 2])}
    graph = gb.Graph.from_typed_edges(edges, edge_attributes={BUYS: {"t": [50, 60]}})
    batch = graph.sample_subgraph({"user": [0]}, [5, 5], time="t", times=1)
    assert [len(it) for it in batch.edge_ids.values()] == [0, 1, 2]


def test_a_dated_row_sees_the_rows_that_it_links_to():
    buyer, placed = ("order", "buyer", "user"), ("user", "rev_buyer", "order")
    edges = {buyer: ([0, 1, 2], [0, 0, 0]), placed: ([0, 0, 0], [0, 1, 2])}
    graph = gb.Graph.from_typed_edges(edges, node_attributes={"order": {"t": [1, 2, 3]}})
    batch = first(gb.NodeLoader(graph, {"order": [1]}, [5, 5], time="t"))
    assert {key: it.tolist() for key, it in batch.nodes.items()} == {"order": [1, 0], "user": [0]}


def test_held_out_edges_count_only_from_their_time():
    src, dst = zip(*itertools.product(range(3), range(3, 23)), strict=True)
    t = torch.randperm(60)
    split = gb.split_edges(gb.Graph.from_edges(src, dst, edge_attributes={"t": t}), 0.3, 0.3)
    times = t[split.test_ids]
    loader = gb.LinkLoader(split.graph, split.test, [0], negatives=500, time="t", times=times)
    for batch, source, now in zip(loader, split.test[0].tolist(), times, strict=True):
        later = {it for it in range(3, 23) if t[20 * source + it - 3] > now}
        assert {node for _, node in negatives(batch)} == {0, 1, 2, *later} - {source}
