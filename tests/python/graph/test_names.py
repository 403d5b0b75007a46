"""A graph's `node_names`."""

import copy
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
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
