"""Building, moving, pinning and storing graphs."""

import copy
import pickle

import pytest
import torch
from devices import (
    GPU,
    OTHER_GPU,
    assert_as_on_cpu,
    assert_refused,
    fetched,
    moved,
    needs_two_gpus,
    parts,
)
from graphs import NODES, arrays, hub, plain, raw, seeds, shuffled
from helpers import WIDTHS, assert_same, ids, sample, stored, strided, through_torch_save
from walk_models import BUYS, BY, random_typed_graph

import graphbolt as gb
from graphbolt import Graph

every_kind = pytest.mark.parametrize("build", [plain, shuffled, random_typed_graph])


def with_arrays(build):
    def built(*arguments, **options):
        graph = build(*arguments, **options)
        return graph, graph.csc()

    return built


@pytest.mark.quick
@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("widths", [WIDTHS, WIDTHS[:1] * 2, WIDTHS[1:] * 2], ids=str)
def test_from_edges(widths, undirected):
    src, dst = (strided(torch.randint(50, [900], dtype=width)) for width in widths)
    on_edges = {"w": torch.rand(900), "x": torch.rand(3, 900).T, "mask": src > 9}
    options = {"edge_attributes": on_edges, "node_attributes": {"y": torch.rand(60, 2)}}
    build = with_arrays(Graph.from_edges)
    assert_as_on_cpu(build, src, dst, num_nodes=60, undirected=undirected, **options)
    assert_as_on_cpu(build, src, dst, undirected=undirected)
    assert_as_on_cpu(build, src[:0], dst[:0], undirected=undirected)


def test_from_edges_with_a_hub():
    assert_as_on_cpu(with_arrays(Graph.from_edges), *hub().edges())


def test_from_typed_edges():
    edges = {BUYS: torch.randint(9, (2, 70)), BY: torch.zeros(2, 0, dtype=torch.int64)}
    on_edges = {BUYS: {"w": torch.rand(70)}}
    assert_as_on_cpu(Graph.from_typed_edges, edges, num_nodes={"tag": 2}, edge_attributes=on_edges)


@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_from_csc(width):
    indptr, indices = arrays()["indptr"].to(width), strided(arrays()["indices"])
    options = {"edge_attributes": {"w": arrays()["w"]}}
    assert_as_on_cpu(with_arrays(Graph.from_csc), indptr, indices, **options)
    assert_as_on_cpu(with_arrays(Graph.from_csc), indptr[:1], indices[:0])


def test_from_csc_shares_its_tensors_and_sees_a_write():
    indptr, indices = moved([ids([0, 1, 2, 3]), ids([2, 0, 1])])
    graph = Graph.from_csc(indptr, indices)
    assert graph.csc()[1].data_ptr() == indices.data_ptr()
    assert graph.random_walk([0], 2).nodes.tolist() == [[0, 1, 2]]
    indices.copy_(ids([1, 2, 0]))
    assert graph.random_walk([0], 2).nodes.tolist() == [[0, 2, 1]]
    indices.fill_(3)
    assert_refused("indices[0] = 3", graph.sample_neighbors, [0], 1)


def test_attributes_may_stay_on_the_cpu():
    src, dst, x = *torch.randint(9, (2, 40)), torch.rand(40, 2)
    graph = Graph.from_edges(src.to(GPU), dst.to(GPU), edge_attributes={"x": x})
    assert graph.device == GPU
    assert_same(graph.edge_attributes["x"], x)


@every_kind
def test_moving_there_and_back(build):
    graph = build()
    there = graph.to(GPU)
    assert (graph.device, there.device, there.is_pinned()) == (torch.device("cpu"), GPU, False)
    assert there.to(GPU) is there.to(str(GPU)) is there.to(GPU.type) is there
    assert str(GPU) in repr(there)
    assert_same(fetched(parts(there)), parts(graph))
    assert_same(parts(there.to("cpu")), parts(graph))


@needs_two_gpus
def test_moving_between_gpus():
    assert_same(fetched(parts(shuffled().to(GPU).to(OTHER_GPU)), OTHER_GPU), parts(shuffled()))


@every_kind
def test_pinning(build):
    graph = build()
    pinned = graph.pin_memory()
    assert (graph.is_pinned(), pinned.is_pinned(), pinned.device.type) == (False, True, "cpu")
    assert_same(parts(pinned), parts(graph))
    assert_same(fetched(parts(pinned.to(GPU))), parts(graph))
    assert_refused("only a graph on the CPU", graph.to(GPU).pin_memory)


def test_a_pinned_graph_samples_where_the_seeds_are():
    def work(graph, listed):
        blocks = graph.sample_blocks(listed, [3, 2], time="born", seed=1)
        return parts([blocks, graph.random_walk(listed, 4, q=2.0, seed=1)])

    pinned, expected = shuffled().pin_memory(), work(shuffled(), seeds())
    for device in filter(None, [torch.device("cpu"), GPU, OTHER_GPU, torch.device("cpu")]):
        assert_same(fetched(work(pinned, seeds().to(device)), device), expected)


def test_names_survive_a_move():
    graph = Graph.from_edges([0], [1], node_names=["a", "b"])
    for other in (graph.to(GPU), graph.pin_memory(), copy.deepcopy(graph.to(GPU))):
        assert other.node_names.tolist() == ["a", "b"]


@every_kind
def test_saving(build, tmp_path):
    build().to(GPU).save(tmp_path / "gpu")
    build().save(tmp_path / "cpu")
    assert (tmp_path / "gpu").read_bytes() == (tmp_path / "cpu").read_bytes()
    loaded = gb.load(tmp_path / "gpu")
    assert_same(fetched(parts(loaded.to(GPU))), parts(build()))
    assert loaded.pin_memory().is_pinned()


@every_kind
@pytest.mark.parametrize(
    "restore",
    [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it)), through_torch_save],
    ids=["deepcopy", "pickle", "torch.load"],
)
def test_a_pickle_keeps_the_device(build, restore):
    assert_as_on_cpu(restore, build())


@every_kind
def test_loading_a_pickle_onto_another_device(build):
    graph = build()
    assert_same(parts(torch.load(stored(graph.to(GPU)), map_location="cpu")), parts(graph))
    assert_same(fetched(parts(torch.load(stored(graph), map_location=GPU))), parts(graph))


def test_a_pickled_fused_graph():
    def restored(graph, nodes):
        return sample(pickle.loads(pickle.dumps(graph)), nodes, [2, 1, 3])

    assert_as_on_cpu(restored, raw(types=torch.uint8), seeds())


def test_the_fused_form():
    assert_as_on_cpu(lambda graph: graph.fused, shuffled())
    assert_as_on_cpu(lambda graph, nodes: sample(graph.fused, nodes, [3]), shuffled(), seeds())


@pytest.mark.parametrize(
    ("name", "function", "build"),
    [
        ("fused", lambda graph: graph.fused, random_typed_graph),
        ("split_edges", gb.split_edges, shuffled),
    ],
    ids=["typed-fused", "split_edges"],
)
def test_what_needs_the_cpu_says_so_by_name(name, function, build):
    assert_refused(name, function, build().to(GPU))


def test_the_default_device_changes_nothing():
    graph, mask = shuffled(), torch.arange(NODES) < 9
    expected = parts(graph.sample_blocks(mask, [3, 2], seed=1))
    with GPU:
        actual = graph.to(GPU).sample_blocks(list(range(9)), [3, 2], seed=1)
    assert_same(fetched(parts(actual)), expected)
