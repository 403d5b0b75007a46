"""`gb.Graph`: building, reading back, immutability and copying."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    GETTERS,
    GRAPH_CLASS,
    INDICES,
    INDPTR,
    WEIGHTS,
    WIDTHS,
    assert_same,
    ids,
    split,
    strided,
)

import graphbolt as gb

# Row 0 holds edges 1, 3 and 4, whose sources are not sorted. Edge 2 is a self-loop.
SRC = [0, 3, 2, 1, 3, 0]
DST = [2, 0, 2, 0, 0, 1]


def attributed(**options):
    return gb.Graph.from_edges(
        SRC,
        DST,
        edge_attributes={"w": torch.arange(6.0), "pair": torch.arange(12).reshape(6, 2)},
        node_attributes={"x": torch.arange(8.0).reshape(4, 2)},
        **options,
    )


def observe(graph):
    """Everything that a user can see of a graph with a weight `w`."""
    seeds = torch.arange(graph.num_nodes)
    sub = graph.sample_neighbors(seeds, 2, weight="w", seed=1)
    return [
        graph.num_nodes,
        graph.num_edges,
        graph.edges(),
        graph.edge_attributes,
        graph.node_attributes,
        [sub.indptr, sub.indices, sub.edge_ids],
        graph.in_subgraph(seeds).edge_ids,
        graph.sample_subgraph([0], [2, 2], seed=1).edge_ids,
    ]


def test_the_public_names_exist():
    assert {"Graph", "library_path"} <= set(gb.__all__)
    assert all(hasattr(gb, name) for name in gb.__all__)
    assert Path(gb.library_path()).is_file()


@pytest.mark.parametrize(
    ("convert", "dtype"),
    [
        (list, torch.int64),
        (tuple, torch.int64),
        (ids, torch.int64),
        (lambda x: ids(x, torch.int32), torch.int32),
        (lambda x: strided(ids(x)), torch.int64),
        (lambda x: np.array(x, np.int64), torch.int64),
        (lambda x: np.array(x, np.int32), torch.int32),
        (lambda x: np.array(x[::-1], np.int64)[::-1], torch.int64),
    ],
    ids=["list", "tuple", "int64", "int32", "strided", "numpy64", "numpy32", "numpy-reversed"],
)
def test_from_edges(convert, dtype):
    graph = gb.Graph.from_edges(convert(SRC), convert(DST))
    assert (graph.num_nodes, graph.num_edges) == (4, 6)
    assert_same(graph.edges(), (ids(SRC, dtype), ids(DST, dtype)))
    assert graph.fused._type().qualified_name() == GRAPH_CLASS
    assert_same(graph.fused.csc_indptr(), ids([0, 3, 4, 6, 6], dtype))
    assert_same(graph.fused.indices(), ids([3, 1, 3, 0, 0, 2], dtype))
    assert (graph.edge_attributes, graph.node_attributes) == ({}, {})


def test_fused_holds_attributes_in_csc_order():
    graph, order = attributed(), [1, 3, 4, 5, 0, 2]
    given = {"w": torch.arange(6.0), "pair": torch.arange(12).reshape(6, 2)}
    held = graph.fused.edge_attributes()
    assert held.pop("_ORIGINAL_EDGE_ID").tolist() == order
    assert_same(held, {name: value[order] for name, value in given.items()})
    assert_same(graph.edge_attributes, given)
    assert_same(graph.node_attributes, {"x": torch.arange(8.0).reshape(4, 2)})
    assert_same(graph.fused.node_attributes(), graph.node_attributes)


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
@pytest.mark.parametrize(("nodes", "edges"), [(3, 1000), (500, 200_000), (200_000, 150_000)])
def test_from_edges_is_a_stable_sort_by_destination(nodes, edges, dtype):
    src, dst = torch.randint(nodes, (2, edges), dtype=dtype)
    graph = gb.Graph.from_edges(src, dst, num_nodes=nodes)
    order = dst.argsort(stable=True)
    assert_same(graph.fused.csc_indptr().diff().long(), dst.bincount(minlength=nodes))
    assert_same(graph.fused.indices(), src[order])
    assert_same(graph.fused.edge_attributes()["_ORIGINAL_EDGE_ID"].long(), order)
    assert_same(graph.edges(), (src, dst))


def test_from_edges_copies_edges_and_shares_node_features():
    src, dst, weights, x = ids(sorted(SRC)), ids(sorted(DST)), torch.arange(6.0), torch.ones(4)
    graph = gb.Graph.from_edges(src, dst, edge_attributes={"w": weights}, node_attributes={"x": x})
    expected = copy.deepcopy(observe(graph))
    for tensor in (src, dst, weights):
        tensor.zero_()
    assert_same(observe(graph), expected)
    assert graph.node_attributes["x"] is x


def test_the_node_count():
    assert gb.Graph.from_edges([9], [0]).num_nodes == 10
    assert gb.Graph.from_edges([0], [9]).num_nodes == 10
    graph = gb.Graph.from_edges([0], [1], num_nodes=20)
    assert graph.num_nodes == 20
    assert graph.in_subgraph([19, 1]).indptr.tolist() == [0, 0, 1]


@pytest.mark.parametrize("num_nodes", [None, 0, 3])
def test_a_graph_without_edges(num_nodes):
    graph = gb.Graph.from_edges([], [], num_nodes=num_nodes)
    assert (graph.num_nodes, graph.num_edges) == (num_nodes or 0, 0)
    assert_same(graph.edges(), (ids([]), ids([])))
    seeds = list(range(graph.num_nodes))
    assert graph.sample_blocks(seeds, [2, 2]).nodes.tolist() == seeds


def test_undirected_appends_every_reverse_edge():
    graph, directed = attributed(undirected=True), attributed()
    assert (graph.num_nodes, graph.num_edges) == (4, 12)
    assert_same(graph.edges(), (ids(SRC + DST), ids(DST + SRC)))
    doubled = {name: torch.cat([value, value]) for name, value in directed.edge_attributes.items()}
    assert_same(graph.edge_attributes, doubled)
    assert_same(graph.node_attributes, directed.node_attributes)
    sub = graph.in_subgraph([0, 2])
    assert split(sub.indptr, sub.edge_ids) == [[1, 3, 4, 6, 11], [0, 2, 8]]
    # Edges 0 and 6 have weight zero.
    assert graph.sample_neighbors([0], -1, weight="w").edge_ids.tolist() == [1, 3, 4, 11]


@pytest.mark.parametrize("offsets", WIDTHS, ids=str)
@pytest.mark.parametrize("sources", WIDTHS, ids=str)
def test_from_csc_shares_memory(offsets, sources):
    indptr, indices = ids(INDPTR, offsets), ids(INDICES, sources)
    weights, x = torch.tensor(WEIGHTS), torch.rand(4, 2)
    graph = gb.Graph.from_csc(
        indptr, indices, edge_attributes={"w": weights}, node_attributes={"x": x}
    )
    assert (graph.num_nodes, graph.num_edges) == (4, 7)
    assert_same(graph.edges(), (indices, ids([0, 0, 0, 2, 2, 3, 3], sources)))
    assert_same([graph.edge_attributes, graph.node_attributes], [{"w": weights}, {"x": x}])
    raw = graph.fused
    held = [raw.csc_indptr(), raw.indices(), raw.edge_attributes()["w"], raw.node_attributes()["x"]]
    assert [t.data_ptr() for t in held] == [t.data_ptr() for t in (indptr, indices, weights, x)]


def test_from_csc_shares_numpy_memory():
    indptr, indices = np.array(INDPTR, np.int64), np.array(INDICES, np.int32)
    raw = gb.Graph.from_csc(indptr, indices).fused
    assert raw.csc_indptr().data_ptr() == indptr.ctypes.data
    assert raw.indices().data_ptr() == indices.ctypes.data


@pytest.mark.parametrize("view", [strided, torch.Tensor.tolist])
def test_from_csc_takes_views_and_sequences(view):
    weights = torch.tensor(WEIGHTS)
    plain = gb.Graph.from_csc(ids(INDPTR), ids(INDICES), edge_attributes={"w": weights})
    other = gb.Graph.from_csc(
        view(ids(INDPTR)), view(ids(INDICES)), edge_attributes={"w": strided(weights)}
    )
    assert_same(observe(other), observe(plain))


@pytest.mark.parametrize("name", GETTERS)
def test_setters_on_fused_never_alter_the_graph(name):
    graph = attributed()
    expected = observe(attributed())
    value = {"a": 1} if "to_id" in name else {} if "attributes" in name else ids([0])
    getattr(graph.fused, f"set_{name}")(value)
    assert_same(observe(graph), expected)
    assert_same(observe(pickle.loads(pickle.dumps(graph))), expected)


@pytest.mark.parametrize("name", ["num_nodes", "num_edges", "fused"])
def test_properties_are_read_only(name):
    with pytest.raises(AttributeError, match=f"'{name}'"):
        setattr(attributed(), name, 1)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("view", [torch.clone, strided])
@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("degree", [10, 255, 256, 2000])
def test_an_in_place_write_to_weights_is_seen(degree, dtype, view, mode):
    # Tensors made in inference mode have no version counter.
    with mode():
        weights = view(torch.ones(degree, dtype=dtype))
        graph = gb.Graph.from_csc([0, degree], [0] * degree, edge_attributes={"w": weights})
        assert len(graph.sample_neighbors([0], 3, weight="w").edge_ids) == 3
        for edge in (7, degree - 1):
            weights.zero_()
            weights[edge] = 1
            sub = graph.sample_neighbors([0], 3, replace=True, weight="w")
            assert sub.edge_ids.tolist() == [edge] * 3
            assert graph.sample_subgraph([0], [3], weight="w").edge_ids.tolist() == [edge]


def test_each_weight_attribute_has_its_own_index():
    low = (torch.arange(600) < 300).float()
    graph = gb.Graph.from_csc([0, 600], [0] * 600, edge_attributes={"low": low, "high": 1 - low})
    for _ in range(2):
        assert graph.sample_neighbors([0], 20, weight="low").edge_ids.max() < 300
        assert graph.sample_neighbors([0], 20, weight="high").edge_ids.min() >= 300


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))])
@pytest.mark.parametrize(
    "build",
    [
        attributed,
        lambda: attributed(undirected=True),
        lambda: gb.Graph.from_csc(
            ids(INDPTR, torch.int32), INDICES, edge_attributes={"w": torch.tensor(WEIGHTS)}
        ),
    ],
    ids=["edges", "undirected", "csc"],
)
def test_copies_are_equal_and_separate(build, clone):
    graph = build()
    expected = observe(graph)
    copied = clone(graph)
    assert isinstance(copied, gb.Graph)
    assert_same(observe(copied), expected)
    assert copied.fused.indices().data_ptr() != graph.fused.indices().data_ptr()
