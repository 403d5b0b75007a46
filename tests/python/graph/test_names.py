"""A graph's `node_names`."""

import copy
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from helpers import assert_same, everything, fails, ids, small, strided, through_torch_save

import graphbolt as gb

NAMES = ["Zoë", "", "東京", "a\0b", "🙂 two\nlines"]


@pytest.mark.parametrize(
    "names", [NAMES, [""] * 5, [10**18, -1, 0, 7, 7]], ids=["text", "blank", "int"]
)
@pytest.mark.parametrize(
    "clone",
    [
        copy.deepcopy,
        through_torch_save,
        lambda graph: pickle.loads(pickle.dumps(graph)),
        lambda graph: pickle.loads(ForkingPickler.dumps(graph)),
    ],
    ids=["deepcopy", "torch", "pickle", "multiprocessing"],
)
def test_names_survive_saving_and_pickling(tmp_path, names, clone):
    path = tmp_path / "graph.safetensors"
    graph = small(node_names=names, node_attributes={"x": torch.rand(5), "y": torch.arange(5)})
    assert (graph.num_nodes, graph.node_names.tolist()) == (5, names)
    graph.save(path)
    for original in (graph, gb.load(path)):
        assert_same(everything(clone(original)), everything(graph))
        assert_same(everything(original), everything(graph))


@pytest.mark.parametrize(
    "names",
    [
        ("a", "b", "c"),
        np.array(["a", "b", "c"]),
        np.array(["a", "b", "c"], object),
        {"a": 0, "b": 1, "c": 2}.keys(),
        range(5, 8),
        np.array([5, 6, 7], np.uint8),
        strided(ids([5, 6, 7], torch.int32)),
    ],
    ids=["tuple", "array", "objects", "keys", "range", "uint8", "tensor"],
)
def test_forms_of_names(names):
    assert small(node_names=names).node_names.tolist() in (["a", "b", "c"], [5, 6, 7])


def test_names_in_hand_outlive_sending_the_graph_to_another_process():
    """Sending moves tensors to shared memory, and frees the bytes that a view would be on."""
    graph = small(node_names=[5, 6, 7])
    names = graph.node_names
    received = pickle.loads(ForkingPickler.dumps(graph))
    assert names.tolist() == received.node_names.tolist() == [5, 6, 7]


def test_names_are_copied_and_read_only():
    names = np.array([5, 6, 7])
    graph = small(node_names=names)
    names[0] = 0
    assert graph.node_names[graph.edges()[1]].tolist() == [5, 7, 5]
    with fails(ValueError, "read-only"):
        graph.node_names[0] = 1
    assert small().node_names is None


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"node_names": "abc"}, TypeError),
        ({"node_names": 3}, TypeError),
        ({"node_names": ["a", None, "c"]}, TypeError),
        ({"node_names": [1, "b", "c"]}, TypeError),
        ({"node_names": [0.5, 1.5, 2.5]}, TypeError),
        ({"node_names": [[1], [2], [3]]}, ValueError),
        ({"node_names": {"a": 0, "b": 1, "c": 2}}, TypeError),
        ({"node_names": ["a", "b", "c"], "num_nodes": 4}, RuntimeError),
    ],
    ids=["string", "count", "none", "mixed", "floats", "nested", "dict", "num-nodes"],
)
def test_bad_names(options, error):
    with fails(error, "node_names"):
        small(**options)


def test_every_constructor_takes_names():
    names, ends = ["a", "b", "c"], ([0, 1], [1, 2])
    for graph in (
        gb.Graph.from_csc([0, 0, 1, 2], [0, 1], node_names=names),
        gb.Graph.from_scipy(scipy.sparse.coo_array(([1, 1], ends), (3, 3)), node_names=names),
    ):
        assert graph.node_names.tolist() == names
    edges = {("u", "to", "v"): ends, ("u", "to", "w"): ends}
    typed = gb.Graph.from_typed_edges(
        edges, node_names={"u": names, "v": [b"\xff", b"", b"c", b"d"]}
    )
    assert typed.node_types == {"u": 3, "v": 4, "w": 3}
    assert typed.node_names["w"] is None
    assert typed.node_ids([b"", b"\xff"], "v").tolist() == [1, 0]
    with fails(ValueError, "node_names are given for ['x']"):
        gb.Graph.from_typed_edges(edges, node_names={"x": names})
    with fails(ValueError, "name one of the node types"):
        typed.node_ids(["a"])
    with fails(ValueError, "the 'w' nodes have no names"):
        typed.node_ids(["a"], "w")


@pytest.mark.parametrize("names", [NAMES, [10**18, -1, 0, 7, 8]], ids=["text", "int"])
@pytest.mark.parametrize(
    "form",
    [list, np.array, pd.Series, pd.Index, pd.Categorical, pa.array, pl.Series],
    ids=lambda form: f"{form.__module__}.{form.__name__}",
)
def test_node_ids_inverts_node_names(names, form):
    graph, order = small(node_names=form(names)), [3, 0, 0, 4, 1, 2]
    assert torch.equal(graph.node_ids(form([names[at] for at in order])), ids(order))
    assert torch.equal(graph.node_ids(graph.node_names), torch.arange(5))
    assert torch.equal(graph.node_ids(graph.node_names[2]), torch.tensor(2))
    assert torch.equal(graph.node_ids([]), ids([]))


def test_node_ids_refuses_what_names_no_one_node():
    graph = small(node_names=["7", "8", "9"])
    with fails(ValueError, "is named '07'", "2 of the 3 names"):
        graph.node_ids(["7", "07", "x"])
    with fails(TypeError, "named by strings", "integers, such as 7"):
        graph.node_ids([7])
    with fails(ValueError, "two nodes are named 5"):
        small(node_names=[5, 6, 5]).node_ids([6])


def test_an_index_of_names_checks_what_it_is_given():
    text = torch.tensor([97, 98], dtype=torch.uint8)
    index = torch.ops.graphbolt.name_index(text, ids([0, 1, 2]))
    for method in (index.add, index.find):
        with fails(RuntimeError, "all integers or all strings"):
            method(ids([1]))
        for offsets in ([0, 3], [0, 2, 1, 2], [-1, 2], []):
            with fails(RuntimeError, "node_names"):
                method(text, ids(offsets))
    assert (index.size(), index.find(text, ids([0, 0, 1, 2])).tolist()) == (2, [-1, 0, 1])
