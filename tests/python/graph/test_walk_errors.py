"""Bad arguments to walks give clear errors."""

import pytest
import torch
from helpers import fails, ids, ops
from walk_models import BUYS, chain, random_typed_graph, ring, shop

import graphbolt as gb

NAN = float("nan")

both_orders = pytest.mark.parametrize("options", [{}, {"p": 2.0}], ids=["first", "second"])


@both_orders
@pytest.mark.parametrize("length", [0, 3])
@pytest.mark.parametrize("start", [-1, 4, 2**32, -(2**63)])
def test_a_start_out_of_range(start, length, options):
    with fails(RuntimeError, start):
        chain(torch.int32).random_walk([0] * 200 + [start], length, **options)


@pytest.mark.parametrize("seed", [-1, 4, 2**32])
@pytest.mark.parametrize("k", [0, 2])
def test_a_pinsage_seed_out_of_range(seed, k):
    with fails(RuntimeError, seed):
        ops.pinsage_neighbors(chain(torch.int32).native, ids([0, seed]), [0], 2, 0.5, 2, k)


def test_starts_are_checked_against_their_own_type():
    graph = random_typed_graph()
    assert graph.random_walk([499], metapath=["buys"]).nodes[0, 0] == 499
    with fails(RuntimeError, 499):
        graph.random_walk([499], metapath=["by"])
    with fails(ValueError, "mask"):
        graph.random_walk([True] * 500, metapath=["by"])


@pytest.mark.parametrize("starts", [{"item": [0]}, {"user": [0], "item": [0]}, {"shop": [0]}, {}])
def test_keyed_starts_must_be_of_the_source_type(starts):
    with fails(ValueError, "starts must be of node type 'user'"):
        shop().random_walk(starts, metapath=["buys"])


@both_orders
def test_starts_of_the_wrong_shape_or_type(options):
    with fails(RuntimeError, "starts"):
        ring().random_walk([[0, 1]], 2, **options)
    with fails(TypeError, "starts"):
        ring().random_walk([0.5], 2, **options)


def test_the_op_refuses_float_starts():
    with fails(RuntimeError, "starts"):
        ops.random_walk(ring().native, torch.zeros(2), [0])


@both_orders
@pytest.mark.parametrize(
    ("length", "error"),
    [(None, TypeError), (2.0, TypeError), (-1, RuntimeError)],
)
def test_a_bad_length(length, error, options):
    with fails(error, "length"):
        ring().random_walk([0], length, **options)


@both_orders
@pytest.mark.parametrize("length", [2**50, 2**63 - 1])
def test_walks_too_long_to_allocate(length, options):
    with fails(RuntimeError, "too large"):
        ring().random_walk([0] * 100, length, **options)


def test_several_edge_types_need_a_metapath():
    with fails(ValueError, "metapath"):
        shop().random_walk([0], 2)


def test_one_edge_type_between_two_node_types_cannot_repeat():
    with fails(ValueError, "give a metapath"):
        gb.Graph.from_typed_edges({BUYS: ([0], [0])}).random_walk([0], 2)


def test_a_break_in_the_metapath_is_named_by_position():
    with fails(RuntimeError, "metapath[6]", "the step before ends"):
        shop().random_walk([0], metapath=["buys", "by"] * 3 + ["by"])


def test_names_in_the_metapath():
    with fails(ValueError, "sells"):
        shop().random_walk([0], metapath=["buys", "sells"])
    with fails(TypeError, "metapath"):
        shop().random_walk([0], metapath="buys")
    graph = gb.Graph.from_typed_edges({("a", "to", "b"): ([0], [0]), ("b", "to", "a"): ([0], [0])})
    with fails(ValueError, "to"):
        graph.random_walk([0], metapath=["to"])


@both_orders
@pytest.mark.parametrize("stop", [1.0, -0.1, 1.5, NAN])
def test_a_constant_termination_out_of_range(stop, options):
    with fails(RuntimeError, "termination_prob"):
        ring().random_walk([0], 2, termination_prob=stop, **options)


def test_constant_and_stepwise_termination_exclude_each_other():
    with fails(RuntimeError, "termination_prob"):
        ops.random_walk(ring().native, ids([0]), [0], None, 0.5, torch.zeros(1))
    with fails(RuntimeError, "termination_prob"):
        ops.node2vec_random_walk(ring().native, ids([0]), 2.0, 1.0, 1, None, 0.5, torch.zeros(1))


@both_orders
def test_an_unknown_weight(options):
    with fails(RuntimeError, "price"):
        chain(w=[1.0] * 3).random_walk([0], 2, weight="price", **options)


def test_a_weight_that_no_edge_type_has():
    with fails(RuntimeError, "price"):
        random_typed_graph().random_walk([0], metapath=["buys"], weight="price")


@pytest.mark.parametrize(
    "options",
    [{"weight": torch.ones(5)}, {"p": "2"}, {"q": None}, {"termination_prob": "x"}, {"seed": 0.5}],
    ids=lambda options: next(iter(options)),
)
def test_an_option_of_the_wrong_type(options):
    with fails(TypeError, *options):
        ring().random_walk([0], 2, **options)


def test_a_bad_write_to_the_weights_is_refused_until_it_is_mended():
    weights = torch.ones(1)
    graph = gb.Graph.from_csc([0, 0, 1], [0], edge_attributes={"w": weights})
    assert graph.random_walk([0], 1, weight="w").nodes.tolist() == [[0, 1]]
    weights.fill_(NAN)
    for _ in range(2):
        with fails(RuntimeError, "edge 0 has weight NaN"):
            graph.random_walk([0], 1, weight="w")
    weights.fill_(2)
    assert graph.random_walk([0], 1, weight="w").nodes.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("traces", "types", "cause"),
    [
        (ids([1, 2]), ids([0, 0]), "traces must be 2-D"),
        (torch.ones(1, 2), ids([0, 0]), "traces must be int32 or int64"),
        (ids([[1, 2]]), ids([[0, 0]]), "types must be 1-D"),
    ],
    ids=["flat-traces", "float-traces", "nested-types"],
)
def test_bad_arguments_to_pack(traces, types, cause):
    with fails(RuntimeError, cause):
        ops.pack_traces(traces, types)
