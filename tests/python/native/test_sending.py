"""Sending a graph, a matrix or a loader to another process changes nothing for the sender."""

import contextlib
import os
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from helpers import assert_same, fails, fused, ops, small

import graphbolt as gb


def sent(value):
    return pickle.loads(ForkingPickler.dumps(value))


@contextlib.contextmanager
def strategy(name):
    before = torch.multiprocessing.get_sharing_strategy()
    torch.multiprocessing.set_sharing_strategy(name)
    try:
        yield
    finally:
        torch.multiprocessing.set_sharing_strategy(before)


def with_x(array):
    return small(node_attributes={"x": array})


class OwnLoader(gb.NodeLoader):
    pass


def rows(loader):
    batch = next(iter(loader))
    return batch.x[batch.nodes.argsort()]


# From an array of three ids to an object that shares it, and from that object back to the ids.
HOLDERS = {
    "graph": (with_x, lambda it: it.node_attributes["x"]),
    "edges": (lambda x: gb.Graph.from_csc([0, 1, 2, 3], x), lambda it: it.csc()[1]),
    "native": (lambda x: with_x(x).native, lambda it: it.node_attributes(0)["x"]),
    "fused": (lambda x: fused([0, 3], torch.from_numpy(x)), lambda it: it.indices()),
    "csr": (lambda x: gb.sparse.CSR([0, 3], x, shape=(1, 3)), lambda it: it.indices),
    "coo": (lambda x: gb.sparse.COO([0, 0, 0], x, shape=(1, 3)), lambda it: it.col),
    "attributes": (lambda x: gb.NodeLoader(with_x(x), None, [0], batch_size=3), rows),
    "features": (lambda x: OwnLoader(small(), None, [0], batch_size=3, features={"x": x}), rows),
    "links": (lambda x: gb.LinkLoader(small(), ([1], [0]), [-1], features={"x": x}), rows),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_array_stays_attached_and_each_receiver_gets_its_values_of_then(holder):
    (build, read), array = HOLDERS[holder], np.zeros(3, np.int64)
    value = build(array)
    first = sent(value)
    array[:] = 1
    second = sent(value)
    assert [read(it).unique().tolist() for it in (value, first, second)] == [[1], [0], [1]]


def test_earlier_views_stay_attached():
    graph = small(edge_attributes={"w": torch.ones(3)})
    weights = graph.csc(weight="w")[3]
    received = sent(graph)
    weights.zero_()
    counts = [len(it.sample_neighbors([0], 5, weight="w").indices) for it in (graph, received)]
    assert counts == [0, 2]


def test_a_part_keeps_its_mapping(tmp_path):
    gb.distributed.partition(with_x(torch.arange(3)), tmp_path, 1)
    part = ops.load_part(str(tmp_path / "part-0.safetensors"))
    x = part.__getstate__()[0]["node_attributes.0"]["x"]
    address = x.data_ptr()
    assert_same(sent(part).__getstate__(), part.__getstate__())
    assert x.data_ptr() == address


@pytest.mark.parametrize("then", ["file_descriptor", "file_system"])
@pytest.mark.parametrize("first", ["file_descriptor", "file_system"])
def test_a_shared_tensor_stays_where_it_is_whatever_the_strategy(first, then):
    with strategy(first):
        x = torch.arange(3).share_memory_()
        graph, address = with_x(x), x.data_ptr()
        sent(graph)
    with strategy(then):
        received = sent(graph).node_attributes["x"]
    assert (x.data_ptr(), received.tolist()) == (address, [0, 1, 2])
    x[0] = 9
    assert received[0] == (9 if first == then else 0)


def test_receivers_share_one_copy_but_not_their_writes():
    def files(tensors):
        spans = [line.split() for line in open("/proc/self/maps", errors="replace")]  # noqa: SIM115
        starts = {int(span[0].split("-")[0], 16): span[4] for span in spans}
        return {starts[tensor.data_ptr()] for tensor in tensors}

    graph = with_x(torch.zeros(3, 1000))
    tables = [sent(graph).node_attributes["x"] for _ in range(3)]
    assert len(files(tables)) == 1
    tables[0].fill_(1)
    assert [it.sum() for it in (*tables, sent(graph).node_attributes["x"])] == [3000, 0, 0, 0]


def test_the_copy_goes_with_the_graph():
    def copies():
        with open("/proc/self/maps", errors="replace") as maps:
            return sum(f"/dev/shm/torch_{os.getpid()}_" in line for line in maps)

    before, graph = copies(), with_x(torch.zeros(3))
    sent(graph)
    assert copies() > before
    del graph
    assert copies() <= before


@pytest.mark.parametrize("order", [1, -1])
def test_a_trained_table_is_still_the_models_own(order):
    model = torch.nn.Embedding(3, 2)
    loader = gb.NodeLoader(small(), [0], [0], features={"x": model.weight})
    model, loader = sent((model, loader)[::order])[::order]
    next(iter(loader)).x.sum().backward()
    assert model.weight.grad.tolist() == [[1, 1], [0, 0], [0, 0]]


def test_other_tensors_are_left_to_torch_even_after_a_failure():
    graph, other = small(), torch.zeros(3)
    graph_and_more = gb.NodeLoader(graph, [0], [0])
    graph_and_more.note = lambda: None
    # Which of the two pickle raises depends on the version of Python.
    with fails((AttributeError, pickle.PicklingError), "lambda"):
        sent(graph_and_more)
    sent((graph, other))
    assert other.is_shared()


def test_a_named_graph_stays_in_its_shared_memory(shm_name):
    owner = fused().copy_to_shared_memory(shm_name)
    sent(owner)
    owner.indices()[0] = 50
    assert ops.load_from_shared_memory(shm_name).indices()[0] == 50
