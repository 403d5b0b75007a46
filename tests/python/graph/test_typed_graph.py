"""Building a typed graph, and reading it back."""

import copy
import pickle

import numpy as np
import pytest
import torch
from helpers import WIDTHS, assert_same, everything, fails, ids, strided, through_torch_save
from walk_models import BUYS, BY, lists, random_typed_graph, shop

import graphbolt as gb

EDGES = {BUYS: ([1, 0, 1], [2, 0, 0]), BY: ([1], [1])}


def with_attributes():
    return gb.Graph.from_typed_edges(
        EDGES,
        edge_attributes={BUYS: {"w": [1.0, 2.0, 3.0]}, BY: {"w": [4.0], "time": [7]}},
        node_attributes={"user": {"x": torch.eye(2)}},
    )


def test_types_are_numbered_in_the_order_given():
    graph = gb.Graph.from_typed_edges(EDGES)
    assert_same(graph.node_types, {"user": 2, "item": 3})
    assert_same(graph.edge_types, {BUYS: 3, BY: 1})
    graph = gb.Graph.from_typed_edges(EDGES, num_nodes={"shop": 0, "item": 9})
    assert_same(graph.node_types, {"shop": 0, "item": 9, "user": 2})
    assert (graph.num_nodes, graph.num_edges) == (11, 4)


def test_a_node_count_covers_every_edge_type():
    graph = gb.Graph.from_typed_edges({BUYS: ([0], [4]), BY: ([1], [6])})
    assert graph.node_types == {"user": 7, "item": 5}


@pytest.mark.parametrize(
    ("convert", "width"),
    [
        (list, torch.int64),
        (lambda x: np.array(x, np.int32), torch.int32),
        (lambda x: strided(ids(x, torch.int32)), torch.int32),
        (lambda x: ids(x, torch.uint8), torch.int64),
    ],
    ids=["list", "numpy", "strided", "uint8"],
)
def test_edges_come_back_in_the_order_and_width_given(convert, width):
    graph = gb.Graph.from_typed_edges({k: tuple(map(convert, ends)) for k, ends in EDGES.items()})
    for key, ends in EDGES.items():
        for name in (key, key[1]):
            assert_same(graph.edges(name), [ids(end, width) for end in ends])


def test_attributes_come_back_by_type():
    graph = with_attributes()
    assert_same(graph.node_attributes, {"user": {"x": torch.eye(2)}, "item": {}})
    found = {key: lists(values.values()) for key, values in graph.edge_attributes.items()}
    assert found == {BUYS: [[1, 2, 3]], BY: [[4], [7]]}


def test_the_graph_does_not_follow_its_inputs():
    ends = ids([[0, 1], [0, 1]])
    graph = gb.Graph.from_typed_edges({BUYS: ends})
    ends.fill_(99)
    assert lists(graph.edges()) == [[0, 1], [0, 1]]


def test_fused_example():
    raw = with_attributes().fused
    assert raw.node_type_to_id() == {"user": 0, "item": 1}
    assert raw.edge_type_to_id() == {"user:buys:item": 0, "item:by:user": 1}
    arrays = [raw.node_type_offset(), raw.csc_indptr(), raw.indices(), raw.type_per_edge()]
    assert lists(arrays) == [[0, 2, 5], [0, 0, 1, 3, 3, 4], [3, 0, 1, 1], [1, 0, 0, 0]]
    assert raw.edge_attributes()["_ORIGINAL_EDGE_ID"].tolist() == [0, 1, 2, 0]
    assert raw.edge_attributes()["w"].tolist() == [4, 2, 3, 1]


@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_fused_holds_every_edge_sorted_by_destination_and_type(width):
    graph = random_typed_graph(width)
    raw = graph.fused
    first = dict(zip(graph.node_types, raw.node_type_offset().tolist(), strict=False))
    expected = sorted(
        (v + first[key[2]], kind, edge, u + first[key[0]])
        for kind, key in enumerate(graph.edge_types)
        for edge, (u, v) in enumerate(zip(*lists(graph.edges(key)), strict=True))
    )
    dst = torch.arange(graph.num_nodes).repeat_interleave(raw.csc_indptr().diff())
    columns = dst, raw.type_per_edge(), raw.edge_attributes()["_ORIGINAL_EDGE_ID"], raw.indices()
    assert list(zip(*lists(columns), strict=True)) == expected


def test_more_edge_types_than_a_byte_can_number():
    graph = gb.Graph.from_typed_edges({("n", f"e{t}", "n"): ([t], [0]) for t in range(300)})
    assert graph.fused.type_per_edge().tolist() == list(range(300))
    assert graph.sample_neighbors({"n": [0]}, 1)["n", "e299", "n"].indices.tolist() == [299]


@pytest.mark.parametrize(
    "clone",
    [lambda graph: pickle.loads(pickle.dumps(graph)), copy.deepcopy, through_torch_save],
    ids=["pickle", "deepcopy", "torch.save"],
)
def test_a_copy_is_the_same_graph(clone):
    names = gb.Graph.from_typed_edges({("né", "", "商品"): ([], [])}, num_nodes={"né": 2})
    for graph in (with_attributes(), random_typed_graph(torch.int32), names):
        assert_same(everything(clone(graph)), everything(graph))


@pytest.mark.parametrize(
    ("error", "edges", "options", "mention"),
    [
        (TypeError, [([0], [0])], {}, "edges"),
        (TypeError, {"buys": ([0], [0])}, {}, "buys"),
        (TypeError, {BUYS: ([0.5], [0])}, {}, "buys"),
        (TypeError, EDGES, {"num_nodes": 3}, "num_nodes"),
        (ValueError, {BUYS: ([0], [0], [0])}, {}, "buys"),
        (ValueError, EDGES, {"node_attributes": {"shop": {}}}, "shop"),
        (ValueError, {BUYS: ([0], [0])}, {"edge_attributes": {BY: {}}}, "by"),
        (RuntimeError, {BUYS: ([0, 1], [0])}, {}, "buys"),
        (RuntimeError, EDGES, {"num_nodes": {"user": -1}}, "user"),
        (RuntimeError, EDGES, {"edge_attributes": {BY: {"cost": [1.0, 2.0]}}}, "cost"),
        (RuntimeError, EDGES, {"node_attributes": {"item": {"size": [1, 2]}}}, "size"),
        (RuntimeError, {BUYS: ([-3], [0])}, {}, "-3"),
        (RuntimeError, EDGES, {"num_nodes": {"item": 2}}, "buys"),
    ],
)
def test_bad_arguments(error, edges, options, mention):
    with fails(error, mention):
        gb.Graph.from_typed_edges(edges, **options)


@pytest.mark.parametrize("name", [None, "sells", ("item", "buys", "user")], ids=str)
def test_edges_needs_one_known_type(name):
    with fails(ValueError, "buys"):
        shop().edges(name)


def test_types_that_a_fused_graph_could_not_tell_apart():
    graph = gb.Graph.from_typed_edges(
        {("a:b", "c", "d"): ([0], [0]), ("a", "b:c", "d"): ([0], [0])}
    )
    with fails(RuntimeError, "a:b", "rename"):
        _ = graph.fused


def test_more_nodes_than_int64_counts():
    with fails(RuntimeError, "2^63 nodes"):
        gb.Graph.from_typed_edges({("a", "r", "b"): ([2**63 - 2], [0])})


def test_num_nodes_is_advised_only_where_it_would_help():
    attributes = {"x": torch.zeros(5)}
    with fails(RuntimeError, "'x'", "num_nodes"):
        gb.Graph.from_edges([0], [1], node_attributes=attributes)
    with pytest.raises(RuntimeError, match=r"each of 1 nodes$"):
        gb.Graph.from_csc([0, 1], [0], node_attributes=attributes)
