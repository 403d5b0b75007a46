"""Features in mapped files: cold rows cost only their pages, and workers get no copy."""

import os
import pickle
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_same, fails
from processes import FORK_SERVER

import graphbolt as gb

NODES = 40_000


def counter(file, name):
    return int(Path("/proc/self", file).read_text().split(name)[1].split()[0])


def graph_of(**attributes):
    ends = torch.randint(NODES, (2, 4 * NODES), generator=torch.Generator().manual_seed(0))
    return gb.Graph.from_edges(*ends, num_nodes=NODES, node_attributes=attributes)


def table(width=256):
    return torch.arange(NODES, dtype=torch.float32)[:, None].repeat(1, width)


def mapped(folder, mode, width=256):
    """A graph, features for a loader, and their file."""
    path = folder / "file.npy"
    if mode == "saved":
        graph_of(x=table(width)).save(path)
        return gb.load(path), None, path
    if mode == "columns":
        np.save(path, table(width + 1).numpy())
        return graph_of(), {"x": np.load(path, mmap_mode="r")[:, :-1]}, path
    np.save(path, table(width).numpy())
    return graph_of(), {"x": np.load(path, mmap_mode=mode)}, path


@pytest.mark.parametrize(("mode", "prefetch"), [("saved", 0), ("r", 2), ("r+", 2), ("columns", 2)])
def test_a_cold_batch_reads_little_more_than_its_rows(tmp_path, mode, prefetch):
    graph, features, path = mapped(tmp_path, mode)
    options = {"batch_size": 32, "features": features, "prefetch": prefetch}
    loader = gb.NodeLoader(graph, torch.randperm(NODES)[:64], [4], **options)
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = counter("io", "read_bytes:")
    batches = list(loader)
    read = counter("io", "read_bytes:") - before
    assert all(torch.equal(it.x[:, 0], it.nodes.float()) for it in batches)
    # Linux reads around a page again, as a pass over the whole table needs.
    assert (
        " rr "
        not in Path("/proc/self/smaps").read_text().split(str(path))[1].split("VmFlags")[1][:60]
    )
    if not read:
        pytest.skip("this file system keeps its files in memory")
    assert read < 10 * sum(it.x.nbytes for it in batches)


def first_rows(loader):
    return next(iter(loader)).x[:2, 0].tolist()


def send_back(loader, pipe):
    pipe.send(first_rows(loader))


@pytest.mark.parametrize("mode", ["saved", "r", "r+", "c"])
def test_a_mapped_file_is_sent_by_reference_with_its_writes(tmp_path, mode):
    graph, features, path = mapped(tmp_path, mode, 64)
    x = graph.node_attributes["x"] if features is None else features["x"]
    if mode != "r":
        x[0], x[NODES - 1] = -1, -2
    expected = [0, NODES - 1] if mode == "r" else [-1, -2]
    loader = gb.NodeLoader(graph, [0, NODES - 1], [1], batch_size=2, features=features)
    before = counter("status", "RssShmem:")
    sent = ForkingPickler.dumps(loader)
    assert (counter("status", "RssShmem:") - before) << 10 < x.nbytes / 2

    ours, theirs = FORK_SERVER.Pipe()
    worker = FORK_SERVER.Process(target=send_back, args=(loader, theirs))
    worker.start()
    theirs.close()
    assert ours.recv() == expected
    worker.join()
    # The receiver gets the file that was sent, whatever has its name by then.
    path.unlink()
    path.write_bytes(b"another")
    assert first_rows(pickle.loads(sent)) == expected
    assert first_rows(pickle.loads(ForkingPickler.dumps(loader))) == expected


def test_a_receivers_writes_are_its_own(tmp_path):
    graph, _, path = mapped(tmp_path, "saved", 64)
    received = pickle.loads(ForkingPickler.dumps(graph))
    received.node_attributes["x"][5] = -1
    for untouched in (graph, gb.load(path, verify=True)):
        assert_same(untouched.node_attributes["x"], table(64))


def test_a_file_that_is_overwritten_on_the_way_is_an_error(tmp_path):
    graph, _, path = mapped(tmp_path, "saved", 64)
    sent = ForkingPickler.dumps(graph)
    graph_of(x=-table(64)).save(tmp_path / "other")
    path.write_bytes((tmp_path / "other").read_bytes())
    with fails(RuntimeError, "overwritten after it was sent"):
        pickle.loads(sent)
    # The sender has moved to a copy by now, which it sends as such.
    assert_same(pickle.loads(ForkingPickler.dumps(graph)).node_attributes["x"], table(64))


def test_a_graph_is_sent_with_its_saved_indexes_until_it_is_written_to(tmp_path):
    def mapped_bytes():
        lines = Path("/proc/self/maps").read_text().splitlines()
        spans = [line.split()[0].split("-") for line in lines if line.endswith(str(path))]
        return sum(int(end, 16) - int(start, 16) for start, end in spans)

    path, graph = tmp_path / "graph", graph_of(x=table(1))
    walks = graph.random_walk(range(50), 9, seed=0)
    graph.save(path, indexes=True)
    loaded = gb.load(path)
    before, received = mapped_bytes(), pickle.loads(ForkingPickler.dumps(loaded))
    assert mapped_bytes() == 2 * before
    received.save(tmp_path / "again", indexes=True)
    assert (tmp_path / "again").read_bytes() == path.read_bytes()
    assert torch.equal(received.random_walk(range(50), 9, seed=0).nodes, walks.nodes)

    sent = ForkingPickler.dumps(loaded)
    loaded.node_attributes["x"].numpy()[7] = -1
    assert pickle.loads(ForkingPickler.dumps(loaded)).node_attributes["x"][7] == -1
    graph_of(x=-table(1)).save(tmp_path / "other", indexes=True)
    path.write_bytes((tmp_path / "other").read_bytes())
    with fails(RuntimeError, "overwritten after it was sent"):
        pickle.loads(sent)


def test_large_edge_features_in_a_file_stay_out_of_memory(tmp_path, monkeypatch):
    def is_mapped(tensor):
        lines = Path("/proc/self/maps").read_text().splitlines()
        spans = [line.split()[0].split("-") for line in lines if f"{tmp_path}/graphbolt-" in line]
        return any(int(start, 16) <= tensor.data_ptr() < int(end, 16) for start, end in spans)

    def stored(graph):
        return graph.__getstate__()["edge_attributes.0"]["x"]

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    np.save(tmp_path / "x.npy", table(513).numpy())
    x, ends = np.load(tmp_path / "x.npy", mmap_mode="r")[:, 1:], torch.randint(999, (2, NODES))
    graph = gb.Graph.from_edges(*ends, edge_attributes={"x": x, "t": torch.arange(NODES)})
    split = gb.split_edges(graph, val=0.01, test=0.01, time="t")
    assert is_mapped(stored(graph))
    assert is_mapped(stored(split.graph))
    batch = next(iter(gb.NodeLoader(split.graph, range(9), [5], edge_features=["x", "t"])))
    assert_same(batch.x, table(512)[batch.t])

    attributes, written = graph.edge_attributes, counter("io", "wchar:")
    assert_same(attributes["t"], torch.arange(NODES))
    assert counter("io", "wchar:") - written < x.nbytes / 2
    assert list(attributes) == ["x", "t"]
    assert_same(dict(attributes)["x"], table(512))
    assert is_mapped(attributes.get("x"))
    assert [it.name for it in tmp_path.iterdir()] == ["x.npy"]

    gb.Graph.from_edges([0], [1], num_nodes=NODES, node_attributes={"x": x}).save(tmp_path / "g")
    assert_same(gb.load(tmp_path / "g").node_attributes["x"], table(512))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "nowhere"))
    assert_same(stored(gb.Graph.from_edges(*ends, edge_attributes={"x": x})), stored(graph))
