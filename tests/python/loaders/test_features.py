"""Features that are not tables in memory: modules, functions, frames and stored edge attributes."""

import numpy as np
import pytest
import torch
from helpers import fails, first
from processes import run_script
from ranks import on_ranks
from torch import nn

import graphbolt as gb

BUYS, SOLD = ("user", "buys", "item"), ("item", "sold", "user")


def plain(dtype=torch.int64):
    return gb.Graph.from_edges(*torch.randint(30, (2, 200), dtype=dtype), num_nodes=30)


def typed():
    src, dst = torch.arange(60) % 20, torch.arange(60) % 9
    return gb.Graph.from_typed_edges({BUYS: (src, dst), SOLD: (dst, src)})


@pytest.mark.parametrize("sparse", [False, True])
def test_an_embedding_is_trained_and_always_current(sparse):
    table = nn.Embedding(30, 4, sparse=sparse)
    optimizer = torch.optim.SGD(table.parameters(), 1.0)
    for batch in gb.NodeLoader(plain(torch.int32), None, [3], batch_size=4, features={"x": table}):
        assert batch.x.equal(table.weight[batch.nodes])
        optimizer.zero_grad()
        batch.x.sum().backward()
        assert table.weight.grad.is_sparse == sparse
        assert table.weight.grad.to_dense()[:, 0].nonzero()[:, 0].tolist() == sorted(batch.nodes)
        optimizer.step()


@pytest.mark.parametrize("blocks", [False, True])
def test_a_function_gets_the_int64_ids_of_each_batch_once(blocks):
    calls = []

    def doubled(ids):
        calls.append(ids.dtype)
        return 2 * ids.numpy()

    features = {"features": {"x": doubled}, "edge_features": {"e": torch.neg}}
    loader = gb.NodeLoader(
        plain(torch.int32), None, [3, 2], batch_size=10, blocks=blocks, **features
    )
    assert calls == []
    for batch in loader:
        assert batch.x.tolist() == (2 * batch.nodes).tolist()
        layers = zip(batch.e, batch.blocks, strict=True) if blocks else [(batch.e, batch)]
        assert all(rows.tolist() == (-layer.edge_ids).tolist() for rows, layer in layers)
    assert calls == [torch.int64] * 3


def test_a_function_may_give_anything_but_the_wrong_rows():
    names = np.array([f"node {at}" for at in range(30)])
    features = {"names": lambda ids: names[ids.numpy()], "ids": lambda ids: {"all": ids}}
    batch = first(gb.NodeLoader(plain(), [7], [0], features=features))
    assert (batch.names.tolist(), batch.ids["all"].tolist()) == (["node 7"], [7])
    assert (
        first(gb.NodeLoader(plain(), [7], [0], features=features, device="meta")).ids["all"].is_meta
    )
    for function, got in [(lambda ids: torch.ones(5), "shape (5,)"), (print, "None")]:
        with fails(ValueError, "features['x'] must give a row for each of 1 ids", got):
            first(gb.NodeLoader(plain(), [7], [0], features={"x": function}))


def test_torchs_dicts_by_type_and_by_name():
    modules = nn.ModuleDict({"user": nn.Embedding(20, 2), "item": nn.Embedding(9, 3)})
    parameters = nn.ParameterDict({"item": torch.rand(9, 2)})
    on_edges = nn.ModuleDict({"e": nn.ModuleDict({"buys": nn.Embedding(60, 1)})})
    given = {"features": {"x": modules, "p": parameters}, "edge_features": on_edges}
    batch = first(gb.NodeLoader(typed(), {"user": None}, [2, 2], batch_size=3, **given))
    for key, ids in batch.nodes.items():
        assert batch.x[key].equal(modules[key].weight[ids])
    assert batch.e[BUYS].equal(on_edges["e"]["buys"](batch.edge_ids[BUYS]))
    batch.p["item"].sum().backward()
    assert parameters["item"].grad[batch.nodes["item"]].eq(1).all()


def test_a_tensor_frame_is_indexed_once_for_each_batch(monkeypatch):
    frames = pytest.importorskip("torch_frame")
    values, kind = torch.rand(30, 2), frames.numerical
    frame = frames.TensorFrame({kind: values}, {kind: ["a", "b"]})
    calls, index = [], frames.TensorFrame.__getitem__
    monkeypatch.setattr(
        frames.TensorFrame, "__getitem__", lambda *it: calls.append(1) or index(*it)
    )
    for batch in gb.NodeLoader(plain(), None, [2], batch_size=10, features={"tf": frame}):
        assert batch.tf.feat_dict[kind].equal(values[batch.nodes])
        assert batch.to("meta").tf.feat_dict[kind].is_meta
    assert len(calls) == 3
    with fails(ValueError, "features['tf'] has 4 rows", "30 nodes"):
        gb.NodeLoader(plain(), None, [2], features={"tf": frame[:4]})


@on_ranks(2)
def test_on_a_partitioned_graph(world):
    table, weights = nn.Embedding(9, 2), torch.arange(60.0)
    given = {"features": {"x": {"item": table}}, "edge_features": {"w": {BUYS: weights}}}
    parts = world.partitioned(typed())
    for batch in gb.NodeLoader(parts, {"user": None}, [2, 2], batch_size=5, threads=1, **given):
        assert batch.x["item"].equal(table(batch.nodes["item"]))
        assert batch.w[BUYS].equal(weights[batch.edge_ids[BUYS]])


def test_a_stored_edge_attribute_is_not_copied(tmp_path):
    attributes = {"text": torch.arange(100_000.0)[:, None].repeat(1, 256), "w": torch.ones(100_000)}
    graph = gb.Graph.from_edges(*torch.randint(1000, (2, 100_000)), edge_attributes=attributes)
    graph.save(tmp_path / "graph")
    code = """
        import sys, graphbolt as gb

        def megabytes():
            return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) >> 10

        graph, before = gb.load(sys.argv[1]), megabytes()
        loader = gb.NodeLoader(graph, [0, 1], [5], edge_features=["text", "w"])
        assert all(batch.text[:, 9].equal(batch.edge_ids.float()) for batch in loader)
        print(megabytes() - before)
    """
    assert int(run_script(code, tmp_path / "graph")) < 25  # The attribute has 100.


def test_a_callable_may_change_its_argument():
    g = gb.Graph.from_edges([1], [0])
    batch = next(iter(gb.NodeLoader(g, [0], [1], features={"z": lambda ids: ids.add_(10)})))
    assert (batch.nodes.tolist(), batch.z.tolist()) == ([0, 1], [10, 11])


def test_an_uncounted_write_to_the_neighbours_rows_is_found():
    g, x = gb.Graph.from_edges(*torch.randint(3000, (2, 30_000))), torch.zeros(3000, 2)
    for batch in gb.NodeLoader(g, None, [5], batch_size=300, features={"x": x}):
        assert torch.equal(batch.x, x[batch.nodes])
        x.data[batch.nodes[batch.batch_size :]] += 1
