"""Each way to draw negatives, against its exact distribution."""

import itertools
import math

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit, assert_uniform
from helpers import assert_same, first, ids
from sampling_model import BUYS, epoch

import graphbolt as gb

COUNT = 3000
WEIGHT = torch.tensor([5.0, 4, 3, 0, 1, 2, 6])


def one_batch(graph, edges, negatives, **options):
    options = {"batch_size": 2**40, "seed": 0, **options}
    return first(gb.LinkLoader(graph, edges, [0], negatives=negatives, **options))


def drawn(batch):
    """The node in each slot, or -1 where it is masked."""
    return batch.nodes[batch.negative_index].where(batch.negative_mask, -1).numpy()


def repeated(src, dst, count=COUNT):
    return [src] * count, [dst] * count


def assert_drawn_by(nodes, weights):
    """`nodes` are independent draws in proportion to `weights`, a dict by node."""
    total = sum(weights.values())
    chances = {(node,): float(weight / total) for node, weight in weights.items()}
    assert_outcomes_fit(np.asarray(nodes).reshape(-1, 1), chances)


def test_weighted_negatives_are_independent_and_in_proportion():
    graph = gb.Graph.from_edges([0, 0, 4], [1, 2, 0], num_nodes=7)
    batch = one_batch(graph, repeated(0, 1), gb.Negatives(2, weight=WEIGHT))
    free = {4: 1 / 9, 5: 2 / 9, 6: 6 / 9}
    chances = {(a, b): free[a] * free[b] for a, b in itertools.product(free, repeat=2)}
    assert_outcomes_fit(drawn(batch), chances)
    assert_outcomes_fit(drawn(batch)[:, 0].reshape(-1, 2), chances)
    torch.testing.assert_close(batch.negative_log_prob, (WEIGHT / 21).log()[drawn(batch)])


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("heavy", [30, 1e9])
def test_when_the_nodes_that_are_ruled_out_have_nearly_all_the_weight(heavy, dated):
    born = {"t": [3, 9, 1, 2, 1, 0, 2, 1, 9]}
    graph = gb.Graph.from_edges([0, 0, 7], [2, 5, 4], node_attributes=born, num_nodes=9)
    weight = [heavy, 1, heavy, 2, 3, heavy, 0, 4, heavy]
    edges = [0, 7] * COUNT, [8, 0] * COUNT
    options = {"time": "t", "times": 5} if dated else {}
    nodes = drawn(one_batch(graph, edges, gb.Negatives(1, weight=weight), **options))
    for row, free in enumerate([[1, 3, 4], [1, 2, 3, 5, 8]]):
        assert_drawn_by(
            nodes[row::2], {n: weight[n] for n in free if not dated or born["t"][n] < 9}
        )


def test_sources_among_the_few_that_are_free():
    linked = np.setdiff1d(np.arange(200), [5, 0, 77, 199])
    graph = gb.Graph.from_edges(linked, linked * 0 + 5, num_nodes=200)
    batch = one_batch(graph, ([1], [5]), gb.Negatives(COUNT, corrupt="src"))
    assert_drawn_by(drawn(batch), dict.fromkeys([0, 77, 199], 1))
    assert batch.negative_is_src.all()


@pytest.mark.parametrize("shared", [False, True])
def test_where_nothing_can_be_drawn_the_slot_is_masked_and_harmless(shared):
    graph = gb.Graph.from_edges([0], [1], node_attributes={"t": [0, 0, 0, 7]}, num_nodes=4)
    negatives = gb.Negatives(2, weight=[0, 0, 0, 1], shared=shared)
    batch = one_batch(graph, ([0], [1]), negatives, time="t", times=[5])
    assert batch.negative_mask.tolist() == [[False, False]]
    assert batch.negative_log_prob.tolist() == [[0, 0]]
    assert batch.nodes[batch.negative_index].tolist() == [[1, 1]]
    assert batch.edge_label.tolist() == [1]


@pytest.mark.parametrize("weighted", [False, True])
def test_with_times_the_chance_is_among_the_nodes_that_exist(weighted):
    born = ids([0, 0, 9, 0, 5, 0, 20])
    graph = gb.Graph.from_edges(
        [0], [5], num_nodes=7, edge_attributes={"t": [9]}, node_attributes={"t": born}
    )
    weight = WEIGHT if weighted else torch.ones(7)
    negatives = gb.Negatives(1, weight=weight if weighted else None)
    batch = one_batch(graph, repeated(0, 1, 2 * COUNT), negatives, time="t", times=[5, 9] * COUNT)
    for row, (now, free) in enumerate([(5, [3, 4, 5]), (9, [2, 3, 4])]):
        nodes = drawn(batch)[row::2]
        assert_drawn_by(nodes, {node: weight[node] for node in free})
        expected = (weight / weight[born <= now].sum()).log()[nodes]
        torch.testing.assert_close(batch.negative_log_prob[row::2], expected)


def test_both_ends_and_the_coin_in_the_middle():
    graph = gb.Graph.from_edges([0, 0, 4], [1, 2, 1], num_nodes=7)
    batch = one_batch(graph, repeated(0, 1), gb.Negatives(3, weight=WEIGHT, corrupt="both"))
    is_src, nodes = batch.negative_is_src.numpy(), drawn(batch)
    assert (is_src[:, [0, 2]] == [False, True]).all()
    assert_uniform(is_src[:, 1].astype(int), 2)
    assert_drawn_by(nodes[~is_src], {node: WEIGHT[node] for node in (4, 5, 6)})
    assert_drawn_by(nodes[is_src], {node: WEIGHT[node] for node in (2, 5, 6)})


def test_each_node_type_has_its_own_weights_or_none():
    graph = gb.Graph.from_typed_edges({BUYS: ([0], [0])}, num_nodes={"user": 4, "item": 7})
    negatives = gb.Negatives(2, weight={"item": WEIGHT}, corrupt="both")
    batch = one_batch(graph, {BUYS: repeated(0, 0)}, negatives)
    items, users = batch.negative_index[BUYS].T
    assert_drawn_by(batch.nodes["item"][items], {node: WEIGHT[node] for node in range(1, 7)})
    assert_drawn_by(batch.nodes["user"][users], dict.fromkeys([1, 2, 3], 1))
    torch.testing.assert_close(batch.negative_log_prob[BUYS][:, 1].exp(), torch.full([COUNT], 0.25))


@pytest.mark.parametrize("weighted", [False, True])
def test_shared_negatives_are_drawn_from_all_that_exist_at_the_earliest_time(weighted):
    born = ids([0, 0, 0, 0, 5, 6, 0])
    graph = gb.Graph.from_edges(
        [0, 1], [2, 2], num_nodes=7, edge_attributes={"t": [8, 8]}, node_attributes={"t": born}
    )
    weight = (WEIGHT if weighted else torch.ones(7)) * (born <= 5)
    negatives = gb.Negatives(COUNT, weight=WEIGHT if weighted else None, shared=True)
    batch = one_batch(graph, ([0, 1], [6, 6]), negatives, time="t", times=[9, 5])
    nodes = batch.nodes[batch.negative_index]
    assert_same(nodes[0], nodes[1])
    assert_drawn_by(nodes[0], dict(enumerate(weight)))
    torch.testing.assert_close(batch.negative_log_prob, (weight / weight.sum()).log()[nodes])
    for row, masked in enumerate([[0, 2, 6], [1, 6]]):
        assert_same(batch.negative_mask[row], ~torch.isin(nodes[row], ids(masked)))


def history(flipped=False, dtype=torch.int64, **options):
    """Before time 10, node 0 has met 1, 2 (often), 3 and 4. It meets 4 again then, and 5 later."""
    partners, times = [2, 2, 1, 2, 3, 4, 4, 5], ids([1, 2, 3, 4, 9, 5, 10, 11], dtype)
    ends = ([0] * 8, partners)[:: -1 if flipped else 1]
    return gb.Graph.from_edges(*ends, num_nodes=8, edge_attributes={"t": times}, **options)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float32], ids=str)
@pytest.mark.parametrize("corrupt", ["dst", "src"])
@pytest.mark.parametrize("share", [0.3, 1])
def test_a_share_is_uniform_among_the_earlier_partners(share, corrupt, dtype):
    edges = repeated(0, 1)[:: -1 if corrupt == "src" else 1]
    negatives = gb.Negatives(2, historical=share, corrupt=corrupt)
    graph, times = history(corrupt == "src", dtype), torch.full([COUNT], 10)
    nodes = drawn(one_batch(graph, edges, negatives, time="t", times=times))
    chances = dict.fromkeys([2, 3], share / 2) | dict.fromkeys([5, 6, 7], (1 - share) / 3)
    assert_drawn_by(nodes, chances)


def partners_drawn(graph, edges, times, weight=None, **options):
    negatives = gb.Negatives(200, historical=1, weight=weight)
    return [
        set(row)
        for row in drawn(one_batch(graph, edges, negatives, time="t", times=times, **options))
    ]


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float32], ids=str)
def test_what_rules_an_earlier_partner_out(dtype):
    graph, now = history(), ids([10], dtype)
    assert partners_drawn(graph, ([0], [1]), now, avoid=([0], [3])) == [{2}]
    assert partners_drawn(graph, ([0], [1]), now, weight=[1, 1, 0, 1, 1, 1, 1, 1]) == [{3}]
    assert partners_drawn(
        history(node_attributes={"t": [0, 0, 11] + [0] * 5}), ([0], [1]), now
    ) == [{3}]
    # Only a target at the same time does, and not an earlier or a later one.
    assert partners_drawn(graph, ([0, 0], [1, 2]), now.repeat(2))[0] == {3}
    assert partners_drawn(graph, ([0] * 3, [1, 2, 3]), ids([10, 9, 11], dtype))[0] == {2, 3}


def test_earlier_partners_at_a_cut_off_and_between_two_whole_times():
    assert partners_drawn(history(), ([0], [1]), 10) == [{2, 3}]
    assert partners_drawn(history(), ([0], [1]), [10.5]) == [{2, 3, 4}]


def test_a_source_with_no_earlier_partner_draws_as_usual():
    negatives = gb.Negatives(COUNT, historical=1)
    nodes = drawn(one_batch(history(), ([0, 6], [2, 7]), negatives, time="t", times=[3, 3]))
    assert_drawn_by(nodes[0], dict.fromkeys([3, 4, 5, 6, 7], 1))
    assert_drawn_by(nodes[1], dict.fromkeys(range(6), 1))


def test_the_few_free_partners_among_many():
    graph = gb.Graph.from_edges([0] * 300, range(1, 301), edge_attributes={"t": range(300)})
    weight = torch.zeros(301).index_fill(0, ids([7, 100, 250]), 1) * torch.arange(301)
    negatives = gb.Negatives(3, historical=1, weight=weight)
    nodes = drawn(one_batch(graph, repeated(0, 1, 500), negatives, time="t", times=[999] * 500))
    assert_drawn_by(nodes, dict.fromkeys([7, 100, 250], 1))


@pytest.mark.parametrize("shared", [False, True])
def test_draws_differ_between_batches_and_epochs(shared):
    negatives = gb.Negatives(1, weight=[1, 1, 1, 0, 0], shared=shared)
    graph = gb.Graph.from_edges([3], [4])
    loader = gb.LinkLoader(graph, ([3, 3], [4, 4]), [0], negatives=negatives, seed=0, prefetch=0)
    nodes = np.array([drawn(batch) for _ in range(300) for batch in loader]).reshape(-1, 4)
    for a, b in itertools.combinations(range(4), 2):
        assert_uniform(nodes[:, a] * 3 + nodes[:, b], 9)


def test_a_count_means_the_same_as_plain_negatives():
    graph = gb.Graph.from_edges(*torch.randint(50, (2, 200)), num_nodes=50)
    options = {"batch_size": 16, "shuffle": True, "seed": 0}
    a, b = (
        gb.LinkLoader(graph, graph.edges(), [3], negatives=it, **options)
        for it in (3, gb.Negatives(3))
    )
    assert_same(epoch(a), epoch(b))
    torch.testing.assert_close(first(a).negative_log_prob, torch.full((16, 3), -math.log(50)))
