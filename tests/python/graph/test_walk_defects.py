"""The defects of DGL's walks and negatives that we must not have."""

import pytest
import torch
from chi_square import assert_uniform
from helpers import assert_same, fails, fields_of, ids, ops
from processes import per_thread_count
from walk_models import (
    BUYS,
    BY,
    assert_walks_fit,
    chain,
    complete,
    fields,
    graph_of,
    lists,
    pairs_of,
    random_graph,
    ring,
    shop,
)

import graphbolt as gb

NAN, INF = float("nan"), float("inf")

both_orders = pytest.mark.parametrize("options", [{}, {"p": 0.5}], ids=["first", "second"])
negatives = ops.global_uniform_negative_sampling


def test_results_do_not_depend_on_the_thread_count():
    graph = random_graph()

    def run():
        return fields(graph.random_walk(range(2000), 20)), negatives(graph.native, 0, 50_000)

    first, *others = per_thread_count(run)
    assert_same(others, [first, first])


@both_orders
def test_a_row_of_zero_weights_is_a_dead_end(options):
    graph = graph_of([(0, 1), (1, 2), (1, 3), (2, 3)], w=[1.0, 0.0, 0.0, 1.0])
    walks = graph.random_walk([0, 1], 2, weight="w", **options)
    assert lists(fields(walks))[:2] == [[[0, 1, -1], [1, -1, -1]], [[0, -1], [-1, -1]]]
    walks = chain(w=[0.0] * 3).random_walk([0], 2, weight="w", **options)
    assert walks.nodes.tolist() == [[0, -1, -1]]


@both_orders
@pytest.mark.parametrize(
    "weights",
    [[1.0] * 2, [1.0] * 4, [[1.0, 1.0]] * 3, [-1.0, 1.0, 1.0], [NAN, 1.0, 1.0], [INF, 1.0, 1.0]],
    ids=str,
)
def test_weights_are_checked(weights, options):
    """The bad value is on an edge that the walk does not reach."""
    with fails(RuntimeError, "cost"):
        chain(cost=weights).random_walk([0], 1, weight="cost", **options)


@both_orders
@pytest.mark.parametrize(
    "stops",
    [[], [0.5], [0.0] * 3, [0.0, 1.5], [-0.1, 0.0], [0.0, NAN], [[0.0, 0.0]]],
    ids=str,
)
def test_stepwise_termination_is_checked(stops, options):
    with fails(RuntimeError, "termination_prob"):
        ring().random_walk([0], 2, termination_prob=torch.tensor(stops), **options)


@pytest.mark.parametrize("metapath", [[], [2], [-1], [0, 2**32 + 1]], ids=str)
def test_an_empty_or_unknown_metapath(metapath):
    with fails(RuntimeError, "metapath"):
        ops.random_walk(shop().native, ids([0]), metapath)


def test_the_method_refuses_an_empty_metapath():
    with fails(RuntimeError, "metapath is empty"):
        shop().random_walk([0], metapath=[])


@pytest.mark.parametrize(
    ("width", "other"), [(torch.int32, torch.int64), (torch.int64, torch.int32)]
)
def test_starts_of_the_other_width_are_converted(width, other):
    nodes, _, _ = ops.random_walk(ring(5, width).native, ids([1, 2, 3, 4], other), [0])
    assert_same(nodes, ids([[1, 2], [2, 3], [3, 4], [4, 0]], width))


def test_a_weighted_step_does_not_read_its_whole_row():
    """With a sampling tree built for each step, this would read 10 ** 11 weights."""
    loops = torch.zeros(200_000, dtype=torch.int32)
    graph = gb.Graph.from_edges(loops, loops, edge_attributes={"w": torch.arange(200_000.0) % 2})
    edge_ids = graph.random_walk(loops[:5000], 100, weight="w").edge_ids.flatten()
    assert (edge_ids % 2 == 1).all()
    assert_uniform(edge_ids // 2000, 100)


@pytest.mark.parametrize("name", ["p", "q"])
@pytest.mark.parametrize("value", [0.0, -1.0, INF, NAN])
def test_p_and_q_are_checked(name, value):
    with pytest.raises(RuntimeError, match=rf"\b{name}\b"):
        ring().random_walk([0], 2, **{name: value})


def test_node2vec_needs_one_node_type_and_one_edge_type():
    two_relations = {("a", "x", "a"): ([0], [0]), ("a", "y", "a"): ([0], [0])}
    for edges in (two_relations, {BUYS: ([0], [0])}):
        graph = gb.Graph.from_typed_edges(edges)
        with fails(RuntimeError, "type"):
            ops.node2vec_random_walk(graph.native, ids([0]), 2.0, 1.0, 1)
        with fails(RuntimeError, "cannot take p or q"):
            graph.random_walk([0], metapath=list(edges)[:1], p=2.0)


def test_node2vec_draws_exactly_where_rejection_would_stall():
    graph = graph_of([(0, 1), (1, 0), (1, 2), (1, 3)], w=[1.0, 1.0, 2.0, 3.0])
    assert_walks_fit(graph, 0, 2, p=1e300, q=2e300, weight="w")


def test_packing_no_rows():
    result = ops.pack_traces(torch.empty(0, 3, dtype=torch.int32), ids([0, 1, 0]))
    assert_same(result, [ids([], torch.int32), ids([]), ids([]), ids([])])


def test_packing_with_too_few_types():
    with fails(RuntimeError, "types"):
        ops.pack_traces(ids([[1, 2, 3]]), ids([0, 0]))


def test_selection_leaves_its_inputs_alone():
    src, dst = ids([9, 2, -1, 2, 7, 1]), ids([3, 2, 1, 6, 5, 4])
    assert lists(ops.select_pinsage_neighbors(src, dst, 3, 1)) == [[9, 7], [3, 6], [1, 1]]
    assert lists([src, dst]) == [[9, 2, -1, 2, 7, 1], [3, 2, 1, 6, 5, 4]]


@pytest.mark.parametrize(
    ("src", "dst", "size", "k", "cause"),
    [
        ([1, 2], [0], 1, 1, "dst has 1 elements"),
        ([1, 2, 3], [0, 0, 0], 2, 1, "not a multiple"),
        ([[1, 2]], [[0, 0]], 2, 1, "src must be 1-D"),
        ([1, 2], [0, 0], 0, 1, "must be positive"),
        ([], [], 0, 1, "must be positive"),
        ([1, 2], [0, 0], -2, 1, "must be positive"),
        ([1, 2], [0, 0], 2, -1, "k must be 0 or more"),
    ],
)
def test_selection_checks_its_arguments(src, dst, size, k, cause):
    with fails(RuntimeError, cause):
        ops.select_pinsage_neighbors(ids(src), ids(dst), size, k)


@pytest.mark.parametrize(
    "types",
    [[BUYS, BY, ("user", "likes", "item")], [BUYS, BY, ("item", "for", "user")], [BUYS], [BY]],
    ids=["two-back", "two-out", "none-out", "none-back"],
)
def test_via_needs_exactly_one_edge_type_each_way(types):
    graph = gb.Graph.from_typed_edges(dict.fromkeys(types, ([0], [0])))
    with fails(ValueError, "user"):
        graph.pinsage_neighbors(
            {"item": [0]}, via="user", num_traversals=1, termination_prob=0.5, num_walks=1, k=1
        )


@pytest.mark.parametrize("etype", [2, -1])
def test_negatives_check_the_edge_type(etype):
    with fails(RuntimeError, etype):
        negatives(shop().native, etype, 1)
    with fails(RuntimeError, etype):
        ops.sample_global_negatives(shop().native, 1, edge_type=etype)


def test_sorted_rows_are_private():
    indices = ids([3, 1, 2, 3, 0, 2, 0])
    graph = gb.Graph.from_csc([0, 3, 3, 5, 7], indices, edge_attributes={"w": torch.rand(7)})

    def observe():
        walks = [graph.random_walk(range(4), 9, weight=w, seed=1).edge_ids for w in (None, "w")]
        return lists([indices, *graph.edges(), fields_of(graph.fused)["indices"], *walks])

    before = observe()
    negatives(graph.native, 0, 3)
    graph.sample_global_negatives(3)
    graph.random_walk(range(4), 9, q=2.0, weight="w")
    assert observe() == before


def test_negatives_do_not_favour_low_ids():
    edges = torch.randperm(10_000)[:5000]
    graph = gb.Graph.from_edges(edges // 100, edges % 100, num_nodes=100)
    for sample in (
        lambda: negatives(graph.native, 0, 20),
        lambda: graph.sample_global_negatives(20),
    ):
        ends = torch.cat([torch.stack(sample()) for _ in range(200)], dim=1)
        assert ends.double().mean(1).tolist() == pytest.approx([49.5, 49.5], abs=4)


def test_a_given_redundancy_is_used():
    graph = complete(10, loops=False)
    options = {"num_trials": 1, "exclude_self_loops": False, "replace": True}
    assert len(negatives(graph.native, 0, 1000, **options, redundancy=0.0)[0]) < 200
    assert len(negatives(graph.native, 0, 1000, **options, redundancy=20.0)[0]) == 1000


def test_the_default_redundancy_at_the_ends_of_density():
    assert pairs_of(*negatives(complete(5).native, 0, 3, exclude_self_loops=False)) == []
    parallel = graph_of([(0, 1)] * 50)
    assert set(pairs_of(*negatives(parallel.native, 0, 100, replace=True))) == {(1, 0)}
    empty = graph_of([], num_nodes=3)
    for count in range(1, 200):
        assert len(negatives(empty.native, 0, count, 1, False, True)[0]) == count


@pytest.mark.parametrize("num_nodes", [{"user": 0, "item": 3}, {"user": 3, "item": 0}], ids=str)
def test_an_end_type_with_no_nodes(num_nodes):
    graph = gb.Graph.from_typed_edges({BUYS: ([], [])}, num_nodes=num_nodes)
    assert_same(negatives(graph.native, 0, 5), [ids([])] * 2)
    with fails(RuntimeError, "has 0 non-edges"):
        graph.sample_global_negatives(1, replace=True)


@pytest.mark.parametrize("redundancy", [-0.5, NAN, INF, 1e300, 1e19])
def test_redundancy_is_checked(redundancy):
    with fails(RuntimeError, "redundancy"):
        negatives(ring().native, 0, 5, redundancy=redundancy)
