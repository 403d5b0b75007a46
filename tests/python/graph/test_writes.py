"""A write to a feature, an attribute or a name takes effect or is refused."""

import copy
import pickle
import time

import numpy as np
import pytest
import torch
from helpers import assert_same, fails, first, ids
from sampling_model import BUYS

import graphbolt as gb


def star(**options):
    return gb.Graph.from_edges([0] * 20, range(1, 21), **options)


def inference_zeros(count):
    with torch.inference_mode():
        return torch.zeros(count)


TABLES = {
    "tensor": torch.zeros,
    "view": lambda count: torch.zeros(count, 2)[:, 1],
    "numpy": lambda count: np.zeros(count, np.float32),
    "inference": inference_zeros,
}


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("where", ["features", "edge_features", "node_attributes"])
@pytest.mark.parametrize("first_write", [0, 7])
def test_a_feature_written_during_an_epoch_is_current(make, where, first_write):
    memory = make(20 if where == "edge_features" else 21)
    given = {where: {"memory": memory}}
    graph, options = (star(**given), {}) if where == "node_attributes" else (star(), given)
    for step, batch in enumerate(gb.NodeLoader(graph, range(1, 21), [1], **options)):
        assert set(batch.memory.tolist()) == {max(0, step - first_write)}
        time.sleep(0.001)  # A chance to gather ahead.
        if step >= first_write:
            with torch.inference_mode():
                memory += 1


@pytest.mark.parametrize(
    "alias", [lambda it: it.data, lambda it: it.numpy()], ids=["data", "numpy"]
)
def test_so_is_one_whose_last_rows_were_written_behind_torchs_back(alias):
    memory = torch.zeros(21)
    for batch in gb.NodeLoader(star(), range(1, 21), [1], features={"memory": memory}):
        assert_same(batch.memory, memory[batch.nodes])
        time.sleep(0.001)
        alias(memory)[batch.nodes.tolist()] += 1


def test_weights_written_during_an_epoch_count_from_the_next_batch():
    graph = star(edge_attributes={"w": torch.ones(20)})
    for step, batch in enumerate(gb.NodeLoader(graph, range(1, 21), [1], weight="w")):
        assert len(batch.edge_ids) == 1 - step % 2
        time.sleep(0.001)
        graph.edge_attributes["w"].fill_(step % 2)


def test_so_is_a_typed_graphs_own_edge_attribute():
    graph = gb.Graph.from_typed_edges(
        {BUYS: (range(9), [0] * 9)}, edge_attributes={BUYS: {"e": [0] * 9}}
    )
    loader = gb.LinkLoader(graph, {BUYS: ([8] * 6, [0] * 6)}, [3], negatives=0, edge_features=["e"])
    for step, batch in enumerate(loader):
        assert batch.e[BUYS].tolist() == [step] * 3
        graph.edge_attributes[BUYS]["e"] += 1


@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_the_dicts_of_a_graph_are_read_only(typed):
    on_edges, on_nodes = {"w": [1.0]}, {"y": [3, 4]}
    graph = gb.Graph.from_edges([0], [1], edge_attributes=on_edges, node_attributes=on_nodes)
    dicts = [graph.node_attributes, graph.edge_attributes]
    if typed:
        graph = gb.Graph.from_typed_edges(
            {BUYS: ([1], [0])}, edge_attributes={BUYS: on_edges}, node_attributes={"user": on_nodes}
        )
        dicts = [graph.node_names, graph.node_attributes, graph.edge_attributes]
        dicts += [graph.node_attributes["user"], graph.edge_attributes[BUYS]]
    for each in dicts:
        key = next(iter(each))
        for method, *arguments in [
            ("__setitem__", key, 1),
            ("__setitem__", "new", 1),
            ("__delitem__", key),
            ("__ior__", {}),
            ("update", {"new": 1}),
            ("pop", key),
        ]:
            with fails(TypeError, "in place"):
                getattr(each, method)(*arguments)
        copy.copy(each)["new"] = (each | {"new": 1})["new"]
    for name in ("node_names", "node_attributes", "edge_attributes"):
        with pytest.raises(AttributeError):
            setattr(graph, name, {})


def test_following_that_advice_hides_a_label():
    graph = gb.Graph.from_edges([0], [1], node_attributes={"y": [3, 4]})
    graph.node_attributes["y"][:] = ids([3, -1])
    graph.node_attributes["y"] *= 2
    assert first(gb.NodeLoader(graph, [1], [0])).y.tolist() == [-2]


def weighted():
    return gb.Graph.from_edges([3, 1, 2], [1, 0, 0], edge_attributes={"w": [1.0, 1.0, 1.0]})


def drawable(graph):
    return graph.sample_neighbors([0], -1, weight="w").edge_ids.tolist()


def saved(graph, path):
    graph.save(path / "g")
    return gb.load(path / "g")


def parted(graph, path):
    gb.distributed.partition(graph, path, 1)
    state = torch.ops.graphbolt.load_part(str(path / "part-0.safetensors")).__getstate__()[0]
    return state["edge_attributes.0"]["w"].tolist()


USES = {
    "sample": (lambda graph, _: drawable(graph), [2]),
    "walk": (lambda graph, _: graph.random_walk([1], 1, weight="w").nodes.tolist(), [[1, -1]]),
    "time": (lambda it, _: it.sample_neighbors([0], 5, time="w", times=1).edge_ids.tolist(), [1]),
    "csc": (lambda graph, _: graph.csc(weight="w")[3].tolist(), [0, 1, 1]),
    "fused": (lambda graph, _: graph.fused.edge_attributes()["w"].tolist(), [0, 1, 1]),
    "pickle": (lambda graph, _: drawable(pickle.loads(pickle.dumps(graph))), [2]),
    "save": (lambda graph, path: drawable(saved(graph, path)), [2]),
    "split": (lambda graph, _: drawable(gb.split_edges(graph, 0, 0).graph), [2]),
    "partition": (parted, [0, 1, 1]),
}


@pytest.mark.parametrize(("use", "expected"), USES.values(), ids=USES)
def test_a_write_to_an_edge_attribute_reaches_every_use(use, expected, tmp_path):
    graph = weighted()
    weights = graph.edge_attributes["w"]
    assert use(graph, tmp_path) != expected
    weights[1] = 0
    assert use(graph, tmp_path) == expected


def test_writes_by_id_and_by_position_agree():
    with torch.inference_mode():
        graph = weighted()
        by_id = graph.edge_attributes["w"]
    graph.csc(weight="w")[3][0] = 0
    assert graph.edge_attributes["w"].tolist() == by_id.tolist() == [1, 0, 1]
    by_id[0] = 5
    assert graph.csc(weight="w")[3].tolist() == [0, 1, 5]


def read_only_view(array):
    view = array.view()
    view.flags.writeable = False
    return view


SHARING = {"array": lambda it: it, "read-only-view": read_only_view, "tensor": torch.from_numpy}


@pytest.mark.parametrize("share", SHARING.values(), ids=SHARING)
def test_a_numpy_write_to_node_times_takes_effect(share):
    born = np.array([5, 1, 2, 1])
    graph = gb.Graph.from_edges([1, 2], [0, 0], num_nodes=4, node_attributes={"t": share(born)})
    links = gb.LinkLoader(graph, ([1], [0]), [0], time="t", times=[5], negatives=50, prefetch=0)

    def seen():
        neighbors = graph.sample_neighbors([0], -1, time="t").indices
        return neighbors.tolist(), sorted(set(first(links).nodes.tolist()))

    assert seen() == ([1, 2], [0, 1, 2, 3])
    born[2] = 9
    assert seen() == ([1], [0, 1, 3])


CALLS = {
    "weighted": lambda graph: graph.sample_neighbors([0], 9, weight="w", seed=0).edge_ids,
    "timed": lambda graph: graph.sample_neighbors([0], 9, time="w", times=0.5, latest=True).indices,
    "walk": lambda graph: graph.random_walk(range(50), 3, seed=0).nodes,
    "weighted-walk": lambda graph: graph.random_walk(range(50), 3, weight="w", seed=0).nodes,
    "node2vec": lambda graph: graph.random_walk(range(50), 3, q=4, weight="w", seed=0).nodes,
    "negatives": lambda graph: graph.sample_global_negatives(500, seed=0),
    "op": lambda it: torch.ops.graphbolt.csc_random_walk(
        *it.csc(weight="w"), ids([1] * 9), 3, seed=0
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("written", ["indices", "w"])
@pytest.mark.parametrize("share", SHARING.values(), ids=SHARING)
def test_a_numpy_write_to_a_csc_graph_leaves_no_index_stale(call, written, share):
    rng, indptr = np.random.default_rng(0), np.array([0, *range(300, 800, 10)])
    arrays = {"indices": rng.integers(0, 50, 790), "w": rng.random(790)}

    def build(indices, w):
        return gb.Graph.from_csc(indptr, share(indices), edge_attributes={"w": share(w)})

    graph = build(**arrays)
    call(graph)
    rng.shuffle(arrays[written])
    assert_same(call(graph), call(build(**copy.deepcopy(arrays))))
