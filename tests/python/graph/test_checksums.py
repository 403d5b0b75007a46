"""A damaged file is an error: at load, or for a large attribute when it is used."""

import json
import shutil
import zlib
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from files import flip, header_of
from helpers import fails, ids, ops, sample, small
from sampling_model import random_model

import graphbolt as gb

# Just over 64 MB of 8-byte values.
LARGE = (8 << 20) + 1


def load_graph(path, verify=False):
    return gb.load(path, verify=verify)


def load_part(path, verify=False):
    return ops.load_part(str(path), verify)


@pytest.mark.parametrize("load", [load_graph, load_part])
@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_a_flipped_bit_in_any_tensor_is_refused(tmp_path, typed, load):
    graph, path = random_model(np.random.default_rng(0), typed).graph, tmp_path / "graph"
    graph.save(path)
    if load is load_part:
        gb.distributed.partition(graph, tmp_path, 2)
        path = tmp_path / "part-1.safetensors"
    header, _ = header_of(path)
    keys = [key for key, it in header.items() if len(set(it.get("data_offsets", []))) == 2]
    assert len(keys) > 8
    for key in keys:
        flip(path, key)
        with fails(RuntimeError, f"{path.name}': it is damaged: '{key}'"):
            load(path)
        flip(path, key)
    load(path, verify=True)


def test_the_checksums_are_zlibs(tmp_path):
    small(node_attributes={"x": torch.rand(3, 2)}).save(path := tmp_path / "graph")
    (header, start), raw = header_of(path), path.read_bytes()
    notes = header["__metadata__"]
    lines, sums = [notes[f"graphbolt.{key}"] for key in ("kind", "format", "sections")], []
    for section, names in json.loads(notes["graphbolt.sections"]):
        for info in (header[f"{section}/{name}"] for name in names):
            sums.append(f"{zlib.crc32(raw[start:][slice(*info['data_offsets'])]):08x}")
            lines.append(f"{info['dtype']} {info['shape']} {sums[-1]}")
    own = zlib.crc32("".join(f"{line}\n" for line in lines).encode())
    assert notes["graphbolt.checksums"].split() == [*sums, f"{own:08x}"]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A folder with a graph and its one part. Node 0 has one edge, and `x` and `v` are large."""
    folder = tmp_path_factory.mktemp("large")
    arrays = ids([0, 1, LARGE], torch.int32), torch.ones(LARGE, dtype=torch.int32)
    on_edges = {"v": torch.ones(LARGE, dtype=torch.float64)}
    on_nodes = {"x": torch.ones(1, 1, dtype=torch.float64).expand(2, LARGE // 2 + 1)}
    graph = gb.Graph.from_csc(*arrays, edge_attributes=on_edges, node_attributes=on_nodes)
    graph.save(folder / "graph")
    gb.distributed.partition(graph, folder, 1)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def damage(large):
    flipped = []

    def damaged(name, key):
        flip(large / name, key)
        flipped.append((large / name, key))
        return large / name

    yield damaged
    for path, key in flipped:
        flip(path, key)


@pytest.mark.parametrize(
    ("load", "name"), [(load_graph, "graph"), (load_part, "part-0.safetensors")]
)
def test_large_features_are_read_only_on_request(damage, load, name):
    path = damage(name, "node_attributes.0/x")
    load(path)
    with fails(RuntimeError, "damaged: 'node_attributes.0/x'"):
        load(path, verify=True)


def test_damaged_features_are_not_copied_under_new_checksums(damage, tmp_path):
    graph = gb.load(damage("graph", "node_attributes.0/x"))
    for copy in (
        lambda: graph.save(tmp_path / "graph"),
        lambda: gb.distributed.partition(graph, tmp_path, 2),
        lambda: graph.fused.copy_to_shared_memory("never made"),
    ):
        with fails(RuntimeError, "damaged: 'node_attributes.0/x'"):
            copy()
    assert list(tmp_path.iterdir()) == []


def test_large_times_and_weights_are_checked_when_first_used(damage):
    path = damage("graph", "edge_attributes.0/v")
    graph, seeds = gb.load(path), ids([0], torch.int32)
    part = load_part(damage("part-0.safetensors", "edge_attributes.0/v"))
    assert graph.sample_neighbors([0], 1).indices.tolist() == [1]
    for use in (
        lambda: graph.sample_neighbors([0], 1, weight="v"),
        lambda: graph.sample_neighbors([0], 1, time="v", times=[2.0]),
        lambda: graph.random_walk([1], 1, weight="v"),
        lambda: sample(graph.fused, seeds, [1], weight="v"),
        lambda: graph.fused.temporal_sample_neighbors(
            seeds, ids([2]), [1], False, False, True, None, None, "v"
        ),
        lambda: part.filtered_subgraph(0, [seeds], [[1]], False, False, "v", 1),
        lambda: ForkingPickler.dumps(graph),
    ):
        with fails(RuntimeError, "damaged: 'edge_attributes.0/v'"):
            use()


@pytest.mark.parametrize("is_opened", [False, True], ids=["mapped", "copied"])
def test_a_write_to_large_weights_is_no_damage(large, is_opened):
    graph = gb.load(large / "graph")
    graph.edge_attributes["v"][0] = 0
    if is_opened:
        (large / "graph").open("r+b").close()
    assert graph.sample_neighbors([0], 1, weight="v").indices.tolist() == []
