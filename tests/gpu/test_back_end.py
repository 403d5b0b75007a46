"""What only the stand-in can count: kernels, waits and copies; and the cache of kernels."""

import os
from pathlib import Path

import host
import numpy as np
import pytest
import torch
from devices import GPU, OTHER_GPU, both_places, moved, stand_in
from graphs import NODES, hub, plain, raw, seeds, shuffled
from helpers import ids, ops, sample, temporal
from processes import run_script
from sampling_model import random_model
from walk_models import complete

import graphbolt as gb
from graphbolt import Graph, LinkLoader, NodeLoader

pytestmark = pytest.mark.stand_in

PINSAGE = {"num_traversals": 2, "termination_prob": 0.5, "num_walks": 4, "k": 2}


def cost(counter, function, *arguments, **options):
    before = counter()
    function(*arguments, **options)
    return counter() - before


def waits(function, *arguments, **options):
    """Of a call that finds its indexes built."""
    function(*arguments, **options)
    return cost(stand_in.waits, function, *arguments, **options)


@pytest.mark.parametrize(("device", "architecture"), [(GPU, 90), (OTHER_GPU, 80)], ids=str)
def test_every_kernel_is_compiled_and_launched(device, architecture):
    graph, typed, listed = moved([shuffled(), raw(types=torch.uint8), seeds()], device)
    graph.sample_blocks(listed, [3, 2])
    graph.sample_neighbors(listed, 3, weight="w", replace=True)
    sample(typed, listed, [1, 2, 3], labor=True)
    graph.pinsage_neighbors(listed, **PINSAGE)
    graph.sample_global_negatives(9)
    complete(4, loops=False).to(device).sample_global_negatives(4, exclude_self_loops=False)
    next(iter(LinkLoader(graph, ([0], [1]), [1])))
    ops.isin(listed, listed)
    with torch.inference_mode():
        # Torch counts no writes to these times, so a kernel takes their checksum.
        timed = Graph.from_csc(*graph.csc()[:2], node_attributes={"t": graph.csc()[0][1:].clone()})
    timed.sample_neighbors(listed, 1, time="t")

    expected = {f"{name}@{architecture}" for name, _ in host.kernels()}
    assert len(expected) > 20
    assert expected - set(stand_in.launched()) == set()


HOP_OPTIONS = {
    "plain": {},
    "replace": {"replace": True},
    "labor": {"labor": True},
    "weight": {"weight": "w"},
    "weight-replace": {"weight": "w", "replace": True},
    "disjoint": {"disjoint": True},
    "times": {"time": "t", "times": torch.full_like(seeds(), 50), "latest": True, "window": 9},
    "float-times": {"time": "t", "times": torch.full_like(seeds(), 50).double()},
    "own-times": {"time": "born"},
    "exclude": {"exclude": (seeds(), seeds())},
}


@pytest.mark.parametrize("options", HOP_OPTIONS.values(), ids=HOP_OPTIONS)
def test_a_hop_waits_once(options):
    for pinned in (False, True):
        graph, listed, given = moved([shuffled(), seeds(), options], pinned=pinned)
        for hops in (1, 2, 4):
            assert waits(graph.sample_blocks, listed, [3] * hops, **given) <= hops
            assert waits(graph.sample_subgraph, listed, [3] * hops, **given) <= hops


def test_a_hop_waits_once_for_all_its_types():
    graph = random_model(np.random.default_rng(0), typed=True).graph.to(GPU)
    listed = moved({"user": ids([0, 1]), "item": ids([0])})
    assert waits(graph.sample_neighbors, listed, 3) <= 1
    assert waits(graph.in_subgraph, listed) <= 1
    assert waits(graph.sample_blocks, listed, [3, 3, 3], weight="w") <= 3


def test_a_last_hop_with_no_bound_waits_once_more():
    graph, listed = moved([shuffled(), seeds()])
    assert waits(graph.sample_blocks, listed, [-1, 3]) <= 2
    assert waits(graph.sample_blocks, listed, [3, -1]) <= 3


ONE_WAIT = {
    "in_subgraph": Graph.in_subgraph,
    "neighbors": lambda graph, nodes: graph.sample_neighbors(nodes, 3),
    "all_neighbors": lambda graph, nodes: graph.sample_neighbors(nodes, -1),
    "walk": lambda graph, nodes: graph.random_walk(nodes, 5),
    "weighted_walk": lambda graph, nodes: graph.random_walk(nodes, 5, weight="w"),
    "node2vec": lambda graph, nodes: graph.random_walk(nodes, 5, p=2.0),
    "pinsage": lambda graph, nodes: graph.pinsage_neighbors(nodes, **PINSAGE),
    "csc_blocks": lambda graph, nodes: ops.csc_sample_blocks(*graph.csc(), nodes, [3]),
    "fused_in_subgraph": lambda graph, nodes: graph.fused.in_subgraph(nodes),
    "fused_sample": lambda graph, nodes: sample(graph.fused, nodes, [3], weight="w"),
    "fused_all": lambda graph, nodes: sample(graph.fused, nodes, [-1]),
    "fused_temporal": lambda graph, nodes: temporal(graph.fused, nodes, nodes, [3], edge_time="t"),
    "columns": lambda graph, nodes: ops.index_select_csc(*graph.csc()[:2], nodes, None),
    "rows": lambda graph, nodes: ops.index_select(graph.csc()[1], nodes),
    "compact": lambda graph, nodes: ops.unique_and_compact(nodes, nodes, nodes[:3]),
}


@pytest.mark.parametrize("call", ONE_WAIT.values(), ids=ONE_WAIT)
def test_other_calls_wait_once(call):
    assert waits(call, *moved([shuffled(), seeds()])) <= 1


def test_a_typed_fused_hop_waits_once():
    assert waits(sample, *moved([raw(types=torch.uint8), seeds()]), [1, 2, 3]) <= 1


def test_calls_that_need_no_answer_never_wait():
    graph, listed = moved([raw(), seeds()])
    assert waits(ops.isin, listed, listed) == 0
    assert waits(graph.sample_negative_edges_uniform, (listed, listed), 2, NODES) == 0


@pytest.mark.parametrize("call", ONE_WAIT.values(), ids=ONE_WAIT)
def test_pinned_memory_may_be_freed_once_a_call_returns(call):
    call(shuffled().pin_memory(), seeds().to(GPU))
    assert not stand_in.reads_pinned()


READERS = ONE_WAIT | {
    "blocks": lambda graph, nodes: graph.sample_blocks(nodes, [3, 2], weight="w", labor=True),
    "times": lambda graph, nodes: graph.sample_subgraph(nodes, [3], time="t", times=nodes),
    "exclude": lambda graph, nodes: graph.sample_subgraph(nodes, [3], exclude=(nodes, nodes)),
    "negatives": lambda graph, nodes: graph.sample_global_negatives(100),
    "from_edges": lambda graph, nodes: Graph.from_edges(*graph.edges(), undirected=True),
    "from_csc": lambda graph, nodes: Graph.from_csc(*graph.csc()[:2]),
    "node_loader": lambda graph, nodes: list(NodeLoader(graph, nodes, [3, 2], batch_size=9)),
    "link_loader": lambda graph, nodes: list(LinkLoader(graph, (nodes, nodes), [3], batch_size=9)),
}


@pytest.mark.parametrize("call", READERS.values(), ids=READERS)
def test_no_part_of_the_graph_goes_to_the_host(call):
    """Sizes and flags do, and a loader's inputs. The graph has megabytes, and no index yet."""
    assert cost(stand_in.bytes_to_host, call, *moved([hub(), ids([0, 1, 2])])) < 1000


@both_places
def test_a_seed_out_of_range_is_explained_without_a_copy_of_the_graph(pinned):
    graph, listed = moved([hub(), ids([-1])], pinned=pinned)

    def refused(name):
        error = IndexError if name == "in_subgraph" else RuntimeError
        with pytest.raises(error, match="out of range"):
            ONE_WAIT[name](graph, listed)

    for name in ("neighbors", "in_subgraph", "walk", "fused_sample"):
        assert cost(stand_in.bytes_to_host, refused, name) < 1000


def test_a_pinned_graph_and_table_are_read_where_they_are():
    graph, x = plain().pin_memory(), torch.rand(NODES, 100).pin_memory()
    loader = NodeLoader(graph, None, [3, 2], batch_size=NODES, features={"x": x}, device=GPU)
    assert cost(stand_in.bytes_to_host, list, loader) < 100


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Runs one kernel in a new interpreter whose cache is `tmp_path`, and lists that cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    paths = [Path(host.__file__).parents[1], Path(gb.__file__).parents[1]]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, paths)))

    def run():
        code = """
            import host, torch, graphbolt
            ids = torch.tensor([2, 0, 1], device=host.install()[0])
            print(torch.ops.graphbolt.index_select(ids, ids).tolist())
        """
        assert run_script(code) == "[1, 2, 0]"
        return {file: file.stat().st_ino for file in tmp_path.glob("graphbolt/kernels/*")}

    return run


def test_the_cache_is_reused_and_survives_a_damaged_file(new_process):
    first = new_process()
    assert new_process() == first
    (file,) = first
    whole = file.read_bytes()
    for damaged in (whole[:9], whole[:-500] + bytes(500)):
        file.write_bytes(damaged)
        assert list(new_process()) == [file]
        assert file.read_bytes() == whole


def test_kernels_run_where_no_cache_can_be_written(new_process, tmp_path):
    (tmp_path / "graphbolt").touch()
    assert new_process() == {}


def test_only_a_gpu_call_loads_the_driver_or_nvrtc(tmp_path, monkeypatch):
    for name in ("libcuda.so", "libcuda.so.1"):
        (tmp_path / name).symlink_to(host.build())
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    code = """
        import ctypes, re, torch

        def loaded():
            with open("/proc/self/maps") as maps:
                return set(re.findall(r"harness|libcuda\\.so|libnvrtc[\\w-]*", maps.read()))

        before = loaded()
        import graphbolt
        graphbolt.Graph.from_edges([0], [1]).sample_blocks([1], [2])
        print(sorted(loaded() - before), "harness" in before)
        ctypes.CDLL("libcuda.so")
        print("harness" in loaded())
    """
    assert run_script(code).splitlines() == ["[] False", "True"]
