"""What metapath walks and trace packing return."""

import pickle

import numpy as np
import pytest
import torch
from helpers import FLOATS, WIDTHS, assert_same, ids, ops, strided
from walk_models import (
    BUYS,
    BY,
    assert_real_walks,
    chain,
    fields,
    graph_of,
    lists,
    pack,
    random_graph,
    random_typed_graph,
    relations,
    ring,
    shop,
)

import graphbolt as gb

every_width = pytest.mark.parametrize("width", WIDTHS, ids=str)


@pytest.fixture(scope="module")
def graph():
    return random_graph()


@every_width
@pytest.mark.parametrize("starts", WIDTHS, ids=str)
def test_example_on_the_chain(width, starts):
    nodes = [[0, 1, 2, 3, -1], [2, 3, -1, -1, -1], [3, -1, -1, -1, -1]]
    edge_ids = [[1, 2, 0, -1], [0, -1, -1, -1], [-1, -1, -1, -1]]
    expected = [ids(values, width) for values in (nodes, edge_ids, [0] * 5)]
    graph, starts = chain(width), ids([0, 2, 3], starts)
    assert_same(fields(graph.random_walk(starts, 4)), expected)
    assert_same(ops.random_walk(graph.native, starts, [0] * 4), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("stops", "nodes", "edge_ids"),
    [([0, 1, 0], [0, 1, -1, -1], [1, -1, -1]), ([1, 0, 0], [0, -1, -1, -1], [-1, -1, -1])],
)
def test_stepwise_examples(stops, nodes, edge_ids, dtype):
    expected = [[nodes], [edge_ids], [0] * 4]
    tensor = torch.tensor(stops, dtype=dtype)
    for form in (stops, tuple(map(float, stops)), tensor, strided(tensor), tensor.numpy()):
        assert lists(fields(chain().random_walk([0], 3, termination_prob=form))) == expected
    result = ops.random_walk(chain().native, ids([0]), [0] * 3, stepwise_termination_prob=tensor)
    assert lists(result) == expected


@every_width
def test_typed_example(width):
    values = [[0, 1, 1, 0], [1, 0, -1, -1]], [[0, 0, 1], [1, -1, -1]], [1, 0, 1, 0]
    expected, graph = [ids(value, width) for value in values], shop(width)
    assert_same(ops.random_walk(graph.native, ids([0, 1]), [0, 1, 0]), expected)
    for starts in ([0, 1], [True, True], {"user": [0, 1]}, {"user": [True, True]}):
        for metapath in ([BUYS, BY, BUYS], ("buys", BY, "buys")):
            assert_same(fields(graph.random_walk(starts, metapath=metapath)), expected)


def test_length_is_ignored_with_a_metapath():
    assert shop().random_walk([0], 7, metapath=["buys"]).nodes.tolist() == [[0, 1]]


def test_a_typed_graph_with_one_type_needs_no_metapath():
    graph = gb.Graph.from_typed_edges({("page", "links", "page"): ([2, 0, 1], [3, 1, 2])})
    for options in ({}, {"p": 2.0}):
        assert graph.random_walk([1], 3, **options).nodes.tolist() == [[1, 2, 3, -1]]


def test_walks_leave_a_csc_graph_by_its_out_edges():
    graph = gb.Graph.from_csc([0, 0, 1, 2], [2, 0])
    assert lists(fields(graph.random_walk([0], 3)))[:2] == [[[0, 2, 1, -1]], [[1, 0, -1]]]


def test_mirrored_edges_have_their_own_ids_and_share_weights():
    weights = {"w": [1.0, 0.0]}
    graph = gb.Graph.from_edges([0, 1], [1, 2], undirected=True, edge_attributes=weights)
    walks = graph.random_walk([0, 2], 3, weight="w")
    assert walks.edge_ids.tolist() == [[0, 2, 0], [-1, -1, -1]]


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"q": 2.0}], ids=str)
def test_nothing_to_do(graph, options):
    none = torch.empty(0, 4, dtype=torch.int64)
    assert_same(fields(graph.random_walk([], 3, **options)), [none, none[:, :3], ids([0] * 4)])
    expected = [ids([[5], [1]]), torch.empty(2, 0, dtype=torch.int64), ids([0])]
    assert_same(fields(graph.random_walk([5, 1], 0, **options)), expected)


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"q": 2.0}], ids=str)
def test_isolated_nodes_stay_put(options):
    walks = graph_of([], num_nodes=3, w=torch.empty(0)).random_walk([2, 0], 2, **options)
    assert lists(fields(walks)) == [[[2, -1, -1], [0, -1, -1]], [[-1, -1]] * 2, [0] * 3]


def test_an_empty_edge_type_ends_every_walk():
    walks = random_typed_graph().random_walk([0, 1], metapath=["bans", "marks"])
    assert lists(fields(walks)) == [[[0, -1, -1], [1, -1, -1]], [[-1, -1]] * 2, [0, 2, 0]]


def test_a_long_walk():
    walks = ring(7).random_walk([3], 20_000)
    assert_same(walks.nodes[0], torch.arange(3, 20_004) % 7)


@pytest.mark.parametrize("count", [1, 63, 64, 65, 127, 129, 257, 3001])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("stop", [None, 0.2])
def test_walks_are_real_in_groups_of_any_size(graph, count, weight, stop):
    starts = torch.randint(graph.num_nodes, (count,))
    walks = graph.random_walk(starts, 9, weight=weight, termination_prob=stop)
    steps = relations(graph, [None] * 9, weight)
    assert_real_walks(steps, starts, walks.nodes, walks.edge_ids, may_stop=bool(stop))


@pytest.mark.parametrize("weight", [None, "w"])
def test_typed_walks_are_real(weight):
    graph, metapath = random_typed_graph(), ["marks", "by", "follows", "follows", "buys", "by"]
    starts = torch.arange(700) % 7
    walks = graph.random_walk(starts, metapath=metapath, weight=weight)
    assert_real_walks(relations(graph, metapath, weight), starts, walks.nodes, walks.edge_ids)
    assert walks.node_types.tolist() == [2, 0, 1, 1, 1, 0, 1]


@pytest.mark.parametrize("options", [{}, {"p": 0.25, "q": 4.0}], ids=str)
@pytest.mark.parametrize("name", ["collegemsg", "bitcoin-alpha"])
def test_walks_on_real_directed_graphs(dataset, name, options):
    data = dataset(name)
    weights = {"w": data.get("rating", np.ones(len(data["src"]))).clip(0).astype(np.float32)}
    graph = gb.Graph.from_edges(data["src"], data["dst"], edge_attributes=weights)
    starts = torch.arange(graph.num_nodes)
    walks = graph.random_walk(starts, 8, weight="w", **options)
    assert_real_walks(relations(graph, [None] * 8, "w"), starts, walks.nodes, walks.edge_ids)


@pytest.mark.parametrize(
    "convert",
    [tuple, np.array, lambda x: strided(ids(x)), lambda x: np.isin(np.arange(2000), x)],
    ids=["tuple", "numpy", "strided", "mask"],
)
def test_every_form_of_starts(graph, convert):
    expected = fields(graph.random_walk([1, 4, 7], 5, seed=1))
    assert_same(fields(graph.random_walk(convert([1, 4, 7]), 5, seed=1)), expected)


@pytest.mark.parametrize("dtype", [torch.bool, *FLOATS], ids=str)
def test_every_type_of_weight(dtype):
    weights = torch.tensor([0, 1, 0, 1]).to(dtype)
    graph = graph_of([(1, 2), (1, 0), (0, 2), (0, 1)], w=weights)
    assert graph.random_walk([0] * 50, 3, weight="w").edge_ids.tolist() == [[3, 1, 3]] * 50


def test_each_weight_has_its_own_index():
    graph = graph_of([(0, 1), (0, 2)], a=[1.0, 0.0], b=[0.0, 1.0])
    for name, node in [("a", 1), ("b", 2)] * 2:
        assert graph.random_walk([0] * 50, 1, weight=name).nodes.tolist() == [[0, node]] * 50


@pytest.mark.parametrize("options", [{}, {"p": 0.5}], ids=str)
@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("view", [torch.clone, strided])
def test_a_write_to_the_weights_is_seen(view, inference, options):
    with torch.inference_mode(inference):
        weights = view(torch.tensor([1.0, 0.0]))
        graph = gb.Graph.from_csc([0, 0, 1, 2], [0, 0], edge_attributes={"w": weights})
        for values, node in [([1.0, 0.0], 1), ([0.0, 1.0], 2), ([0.0, 0.0], -1), ([3.0, 0.0], 1)]:
            weights.copy_(torch.tensor(values))
            walks = graph.random_walk([0] * 50, 1, weight="w", **options)
            assert walks.nodes.tolist() == [[0, node]] * 50


def test_a_pickled_graph_walks_the_same(graph):
    expected = fields(graph.random_walk(range(100), 6, weight="w", q=2.0, seed=3))
    copy = pickle.loads(pickle.dumps(graph))
    assert_same(fields(copy.random_walk(range(100), 6, weight="w", q=2.0, seed=3)), expected)


def test_results_own_their_memory(graph):
    starts = ids([3, 4])
    graph.random_walk(starts, 0).nodes.fill_(9)
    assert starts.tolist() == [3, 4]


@pytest.mark.parametrize("traces", WIDTHS, ids=str)
@pytest.mark.parametrize("types", WIDTHS, ids=str)
def test_pack_example(traces, types):
    rows = ids([[4, -1, 6], [-1, 2, 2], [7, 8, 9]], traces)
    expected = [ids([4, 7, 8, 9], traces), ids([0, 0, 1, 0], types), ids([1, 0, 3]), ids([0, 1, 1])]
    kinds = ids([0, 1, 0], types)
    assert_same(ops.pack_traces(rows, kinds), expected)
    assert_same(ops.pack_traces(rows.T.contiguous().T, strided(kinds)), expected)


@pytest.mark.parametrize("shape", [(1, 1), (3, 0), (1, 500), (9000, 7)], ids=str)
def test_pack_matches_the_model(shape):
    traces, types = torch.randint(-1, 9, shape), torch.randint(5, shape[1:])
    assert lists(ops.pack_traces(traces, types)) == pack(traces.tolist(), types.tolist())


def test_walks_pack_themselves():
    walks = shop().random_walk([0, 1], metapath=["buys", "by", "buys"])
    assert lists(walks.pack()) == [[0, 1, 1, 0, 1, 0], [1, 0, 1, 0, 1, 0], [4, 2], [0, 4]]


@every_width
def test_nodes_without_edges_change_no_walk(width):
    """With so many nodes, uniform walks follow the out-edges in order of degree."""
    ends = torch.cat([torch.randint(9000, (2, 30_000)), torch.randint(9, (2, 3000))], 1).to(width)
    small, large = (gb.Graph.from_edges(*ends, num_nodes=count) for count in (9000, 300_000))
    starts = torch.arange(0, 9000, 7)
    for stop in (None, 0.2):
        walks = [it.random_walk(starts, 9, termination_prob=stop, seed=1) for it in (small, large)]
        assert_same(*map(fields, walks))
