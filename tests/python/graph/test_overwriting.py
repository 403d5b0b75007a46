"""Writing over a loaded file leaves the graph as it was, or makes its calls fail by name."""

import os
import resource
import shutil
import subprocess
import threading

import pytest
import torch
from files import flip, without_checksums
from helpers import fails, ids, ops
from processes import in_fork, threads

import graphbolt as gb

NODES, EDGES = 3, 50_000
SIZES = pytest.mark.parametrize("edges", [EDGES, 10, 2 * EDGES], ids=["same", "shorter", "longer"])


def graph_of(source, edges=EDGES):
    """Node 0 has all the edges. They come from `source`, which is every feature's value too."""
    features = {"x": torch.full((NODES, edges // 10), source)}
    indptr, indices = [0, edges, edges, edges], torch.full((edges,), source)
    return gb.Graph.from_csc(indptr, indices, node_attributes=features)


@pytest.fixture
def path(tmp_path):
    graph_of(1).save(tmp_path / "loaded")
    return tmp_path / "loaded"


def overwrite(path, edges=EDGES):
    graph_of(2, edges).save(path.with_name("other"))
    shutil.copyfile(path.with_name("other"), path)


def without_lease(path, load=gb.load):
    """A file that is open for writing cannot be leased, just as another user's cannot."""
    with path.open("r+b"):
        return load(path)


def sources(graph):
    return graph.in_subgraph([0]).indices.unique().tolist()


def refused():
    return fails(RuntimeError, "loaded' was overwritten")


@SIZES
def test_the_graph_and_its_tensors_stay_as_they_were(path, edges):
    graph = gb.load(path)
    loader, x = gb.NodeLoader(graph, [0], [1]), graph.node_attributes["x"]
    array, x[2, -1] = graph.csc()[1].numpy(), 7
    overwrite(path, edges)
    assert sources(graph) == next(iter(loader)).x.unique().tolist() == [1]
    assert (x.unique().tolist(), set(array)) == ([1, 7], {1})
    assert sources(gb.load(path)) == [2]


def test_a_part_stays_as_it_was(tmp_path):
    gb.distributed.partition(graph_of(1), tmp_path, 1)
    part = ops.load_part(str(tmp_path / "part-0.safetensors"))
    overwrite(tmp_path / "part-0.safetensors", 10)
    assert part.fetch(0, [ids([2])], ["x"])[0]["x"].unique().tolist() == [1]


def test_a_forked_child_and_its_parent_both_keep_their_tensors(path):
    x = gb.load(path).node_attributes["x"]

    def child():
        path.write_bytes(b"short")
        return set(x.numpy().ravel().tolist())

    assert in_fork(child) == set(x.unique().tolist()) == {1}


@SIZES
@pytest.mark.parametrize("version", [1, 2])
def test_without_a_lease_each_call_names_the_file(path, edges, version):
    if version == 1:
        without_checksums(path)
    graph = without_lease(path)
    loader, fused = gb.NodeLoader(graph, [0], [1], prefetch=0), graph.fused
    x = graph.node_attributes["x"]
    assert graph.random_walk([1], 1).nodes.tolist() == [[1, 0]]
    overwrite(path, edges)
    for call in (
        lambda: sources(graph),
        lambda: graph.random_walk([1], 1),
        lambda: graph.edges(),
        lambda: graph.save(path.with_name("copy")),
        lambda: next(iter(loader)),
        lambda: fused.in_subgraph(ids([0])),
        lambda: fused.indices(),
        lambda: ops.index_select(x, ids([2])),
    ):
        with refused():
            call()
    assert sources(gb.load(path)) == [2]


@pytest.mark.parametrize("how", ["one bit", "times kept", "same bytes"])
def test_without_a_lease_a_quiet_write_is_found(path, how):
    graph, before = without_lease(path), path.stat()
    if how == "one bit":
        flip(path, "node_attributes.0/x")
    elif how == "times kept":
        overwrite(path)
    else:  # It discards what the process has written to its tensors.
        path.write_bytes(path.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with refused():
        sources(graph)


def test_without_a_lease_a_read_past_the_end_does_not_kill(path):
    def child():
        graph = without_lease(path)
        x = graph.node_attributes["x"].numpy()
        os.truncate(path, 0)
        x.sum()
        with refused():
            sources(graph)
        return True

    assert in_fork(child)


@pytest.mark.parametrize("load", [gb.load, without_lease])
def test_a_call_under_way_gives_the_old_edges_or_names_the_file(path, load):
    def child():
        graph, started, done, seen = load(path), threading.Event(), threading.Event(), set()

        def sample():
            try:
                while not done.is_set():
                    seen.update(graph.in_subgraph([0] * 20).indices.numpy()[::1000].tolist())
                    started.set()
            except RuntimeError as error:
                seen.add("refused" if "loaded' was overwritten" in str(error) else str(error))

        (thread := threading.Thread(target=sample)).start()
        started.wait()
        overwrite(path)
        done.set()
        thread.join()
        return seen

    with threads(1):
        assert in_fork(child) - {"refused"} == {1}


@pytest.mark.parametrize("load", [gb.load, without_lease])
def test_what_writes_nothing_is_no_error(path, load):
    graph, moved = load(path), path.with_name("moved")
    for change in (
        lambda: path.chmod(0o600),
        lambda: os.utime(path, (1, 1)),
        lambda: os.link(path, path.with_name("link")),
        lambda: path.rename(moved),
        lambda: subprocess.run(["touch", moved], check=True),
        lambda: moved.open("ab").close(),
        lambda: graph_of(2).save(moved),
        lambda: path.with_name("link").unlink(),
    ):
        change()
        assert sources(graph) == [1]


def test_more_graphs_than_file_descriptors(tmp_path):
    gb.Graph.from_edges([1], [0]).save(path := tmp_path / "graph")

    def child():
        limit = len(os.listdir("/proc/self/fd")) + 300
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
        graphs = [gb.load(path) for _ in range(400)]
        path.write_bytes(b"")
        return {graph.edges()[0].item() for graph in graphs}

    assert in_fork(child) == {1}
