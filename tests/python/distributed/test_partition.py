"""Writing a graph as parts. The files are read here with safetensors' own library."""

import json
import os
import signal
import sys
import time

import numpy as np
import pytest
import torch
from files import killed_writing, without_checksums
from helpers import assert_same, fails, ids, random_csc
from processes import run_script
from ranks import small_graph
from sampling_model import random_model
from tqdm import tqdm

import graphbolt as gb
from graphbolt.distributed import partition


def read(folder):
    """The tensors of each part, but for the number that names the run."""
    load_file = pytest.importorskip("safetensors.torch").load_file
    count = len(list(folder.iterdir()))
    parts = [load_file(folder / f"part-{at}.safetensors") for at in range(count)]
    assert len({int(part.pop("part/run")) for part in parts}) == 1
    return [dict(sorted(part.items())) for part in parts]


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_parts_are_ranges_with_about_as_many_edges(tmp_path, count):
    degrees = torch.arange(1000) // 5
    indptr = torch.cat([ids([0]), degrees.cumsum(0)])
    indices, attributes = torch.randint(1000, (int(indptr[-1]),)), {"id": torch.arange(1000)}
    partition(gb.Graph.from_csc(indptr, indices, node_attributes=attributes), tmp_path, count)
    parts = read(tmp_path)
    edges = [part["relation.0/indices"] for part in parts]
    assert_same(torch.cat(edges), indices)
    assert_same(torch.cat([part["node_attributes.0/id"] for part in parts]), attributes["id"])
    assert [len(it) for it in edges] == pytest.approx([len(indices) / count] * count, rel=0.03)


def test_nodes_with_no_edges_are_spread_too(tmp_path):
    graph = gb.Graph.from_edges([], [], num_nodes=90)
    partition(graph, tmp_path, 3, features={"x": torch.arange(90)})
    assert [len(part["node_attributes.0/x"]) for part in read(tmp_path)] == [30, 30, 30]


@pytest.mark.parametrize("form", [list, np.int32, np.uint8, torch.as_tensor])
def test_a_part_holds_the_rows_and_in_edges_of_its_assigned_nodes(tmp_path, form):
    graph, owners = small_graph(200), torch.randint(3, (200,))
    owners[50:140] = 1
    partition(graph, tmp_path, 4, assignment=form(owners.tolist()))
    (src, dst), parts = graph.edges(), read(tmp_path)
    assert len(parts) == 4
    for at, part in enumerate(parts):
        assert_same(part["node_attributes.0/x"], graph.node_attributes["x"][owners == at])
        edges = part["relation.0/edge_ids"]
        assert_same(edges.sort().values, (owners[dst] == at).nonzero()[:, 0])
        assert_same(part["relation.0/indices"], src[edges])
        assert_same(part["edge_attributes.0/w"], graph.edge_attributes["w"][edges])


def test_a_saved_graph_and_mapped_features_give_the_same_parts(tmp_path):
    graph, z = small_graph(), np.random.default_rng(0).random((60, 5))
    graph.save(tmp_path / "graph")
    np.save(tmp_path / "z.npy", np.asfortranarray(z))
    partition(graph, tmp_path / "first", 3, features={"z": z})
    mapped = {"z": np.load(tmp_path / "z.npy", mmap_mode="r")}
    partition(str(tmp_path / "graph"), str(tmp_path / "new/second"), 3, features=mapped)
    assert_same(read(tmp_path / "new/second"), read(tmp_path / "first"))


def test_strided_rows_longer_than_one_window(tmp_path):
    table, owners = torch.rand(1500, 3000).T, torch.randint(2, (3000,))
    arrays = random_csc()
    graph = gb.Graph.from_csc(arrays["indptr"], arrays["indices"])
    partition(graph, tmp_path, 2, features={"x": table}, assignment=owners)
    for at, part in enumerate(read(tmp_path)):
        assert_same(part["node_attributes.0/x"], table[owners == at])


@pytest.mark.parametrize(("progress", "is_shown"), [(True, True), (False, False), (None, False)])
def test_the_progress_bar(tmp_path, capsys, progress, is_shown):
    partition(small_graph(), tmp_path, 2, progress=progress)
    output, errors = capsys.readouterr()
    assert not output
    assert "Partitioning: 100%" in errors if is_shown else not errors


def wide():
    return {"z": torch.zeros(1, 1).expand(60, 250_000)}


def test_progress_is_reported_along_the_way(tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr(tqdm, "update", lambda bar, step: steps.append((bar.n + step, bar.total)))
    partition(small_graph(), tmp_path, 1, features=wide(), progress=True)
    done, totals = zip(*steps, strict=True)
    assert len(set(done)) >= 3
    assert list(done) == sorted(done)
    assert set(totals) == {done[-1]}
    assert done[-1] == pytest.approx((tmp_path / "part-0.safetensors").stat().st_size, rel=0.01)


def test_an_interrupt_leaves_no_unfinished_file(tmp_path, monkeypatch):
    def interrupt(bar, step):
        raise KeyboardInterrupt

    partition(small_graph(), tmp_path, 2)
    before = read(tmp_path)
    monkeypatch.setattr(tqdm, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        partition(small_graph(), tmp_path, 2, features=wide(), progress=True)
    assert_same(read(tmp_path), before)


def test_an_interrupt_in_the_last_part_keeps_all_the_old_ones(tmp_path, monkeypatch):
    def interrupt(bar, step):
        bar.n += step
        if bar.n > 0.8 * bar.total:
            raise KeyboardInterrupt

    partition(small_graph(), tmp_path, 2)
    before = read(tmp_path)
    monkeypatch.setattr(tqdm, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        partition(small_graph(), tmp_path, 2, features=wide(), progress=True)
    assert_same(read(tmp_path), before)


def test_partitioning_again_leaves_no_old_part_and_all_other_files(tmp_path):
    partition(small_graph(), tmp_path, 5)
    others = ["notes.txt", "part-7.safetensors", "part-3.safetensors.bak"]
    (tmp_path / others[0]).write_text("mine")
    small_graph().save(tmp_path / others[1])
    (tmp_path / others[2]).write_bytes((tmp_path / "part-3.safetensors").read_bytes())
    partition(small_graph(), tmp_path, 2)
    assert set(os.listdir(tmp_path)) == {"part-0.safetensors", "part-1.safetensors", *others}
    assert not any(it.is_symlink() for it in tmp_path.iterdir())


def runs(folder):
    """The `(run, number of parts)` of each part that can be opened."""
    paths = [it for it in folder.glob("part-*") if it.exists()]
    return [
        (it.run(), it.num_parts()) for it in map(torch.ops.graphbolt.load_part, map(str, paths))
    ]


def test_a_partition_killed_while_writing_keeps_the_old_parts(tmp_path):
    partition(small_graph(), tmp_path, 3)
    before = runs(tmp_path)
    features = {"z": torch.zeros(60, 500)}
    killed_writing(lambda: partition(small_graph(), tmp_path, 2, features=features), 30_000)
    assert runs(tmp_path) == before
    partition(small_graph(), tmp_path, 2)
    assert len(read(tmp_path)) == 2


@pytest.mark.parametrize("moment", ["linked", "switched"])
@pytest.mark.parametrize("count", [25, 40])
def test_a_partition_killed_while_publishing_leaves_one_whole_run(tmp_path, moment, count):
    graph, first = small_graph(), tmp_path / "part-0.safetensors"
    partition(graph, tmp_path, 30)
    old = first.stat().st_ino
    if (pid := os.fork()) == 0:
        try:
            partition(graph, tmp_path, count)
        finally:
            os._exit(0)
    while not (first.stat().st_ino != old or (moment == "linked" and first.is_symlink())):
        assert os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None or (
            first.stat().st_ino != old
        )
        time.sleep(0)
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    found = runs(tmp_path)
    assert found == [found[0]] * found[0][1]
    graph.save(tmp_path / "graph")  # Any later writer in the folder tidies up.
    (tmp_path / "graph").unlink()
    assert runs(tmp_path) == found
    assert len(read(tmp_path)) == len(found)


def test_a_running_partition_is_not_taken_for_litter(tmp_path, monkeypatch):
    monkeypatch.setattr(tqdm, "update", lambda *_: small_graph().save(tmp_path / "graph"))
    partition(small_graph(), tmp_path, 2, progress=True)
    (tmp_path / "graph").unlink()
    assert len(read(tmp_path)) == 2


@pytest.mark.parametrize(
    ("build", "key", "value"),
    [
        (gb.Graph.from_edges, "relation.0/edge_ids", -5),
        (gb.Graph.from_edges, "relation.0/edge_ids", 3),
        (gb.Graph.from_edges, "whole.0/num_edges", 2),
        (gb.Graph.from_csc, "whole.0/origins", 4),
    ],
)
def test_a_part_with_impossible_edge_ids_is_refused(tmp_path, build, key, value):
    graph = build([0, 1, 3], [1, 0, 1])
    partition(graph, tmp_path, 1)
    path = tmp_path / "part-0.safetensors"
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    start += json.loads(data[8:start])[key]["data_offsets"][0]
    data[start : start + 8] = value.to_bytes(8, "little", signed=True)
    path.write_bytes(data)
    without_checksums(path)
    with fails(RuntimeError, "damaged"):
        torch.ops.graphbolt.load_part(str(path))


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limit on private memory")
def test_memory_is_bounded(tmp_path):
    """Each part's edges and each part's features are larger than the memory that is allowed."""
    code = """
        import os, re, resource, shutil, sys
        import numpy as np, torch, tqdm
        import graphbolt as gb

        os.chdir(sys.argv[1])
        torch.set_num_threads(1)
        nodes, degree = 100_000, 160
        indptr, indices = torch.arange(nodes + 1) * degree, torch.arange(nodes * degree) % nodes
        gb.Graph.from_csc(indptr, indices).save("graph")
        np.lib.format.open_memmap("x.npy", "w+", np.float32, (nodes, 320)).flush()
        graph, features = gb.load("graph"), {"x": np.load("x.npy", mmap_mode="r")}
        held = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (held + 40_000_000,) * 2)
        for assignment in (None, torch.arange(nodes) % 2):
            gb.distributed.partition(graph, "parts", 2, features=features, assignment=assignment)
            print(min(it.stat().st_size for it in os.scandir("parts")))
        shutil.rmtree("parts"), os.remove("graph"), os.remove("x.npy")
    """
    sizes = [int(it) for it in run_script(code, tmp_path).split()]
    assert sizes == pytest.approx([128e6, 128e6], rel=0.02)


@pytest.mark.parametrize(
    ("error", "mention", "arguments"),
    [
        (RuntimeError, "num_parts", {"num_parts": 0}),
        (RuntimeError, "-1", {"num_parts": -1}),
        (RuntimeError, "32768", {"num_parts": 40_000}),
        (TypeError, "num_parts", {"num_parts": 2.0}),
        (TypeError, "graphbolt.Graph", {"graph": torch.zeros(2, 3)}),
        (FileNotFoundError, "nothing", {"graph": "nothing.safetensors"}),
        (RuntimeError, "assignment", {"assignment": [0] * 59}),
        (IndexError, "assignment[59] = 2", {"assignment": [0] * 59 + [2]}),
        (IndexError, "assignment[0] = -1", {"assignment": [-1] * 60}),
        (IndexError, "65536", {"assignment": [65_536] * 60}),
        (TypeError, "assignment", {"assignment": [0.5] * 60}),
        (TypeError, "must not be a dict", {"assignment": {"user": [0] * 60}}),
        (TypeError, "dict", {"features": torch.zeros(60)}),
        (ValueError, "features['z']", {"features": {"z": torch.zeros(59)}}),
        (RuntimeError, "'x' already", {"features": {"x": torch.zeros(60)}}),
        (RuntimeError, "'z'", {"features": {"z": torch.zeros(60, dtype=torch.complex128)}}),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, error, mention, arguments):
    with fails(error, mention):
        partition(**({"graph": small_graph(), "folder": tmp_path, "num_parts": 2} | arguments))
    assert not os.listdir(tmp_path)


def test_a_typed_assignment_names_its_type(tmp_path):
    graph = random_model(np.random.default_rng(0), typed=True).graph
    with fails(TypeError, "must be a dict"):
        partition(graph, tmp_path, 2, assignment=[0] * 76)
    with fails(ValueError, "'shop'"):
        partition(graph, tmp_path, 2, assignment={"shop": [0]})
    with fails(RuntimeError, "tag"):
        partition(graph, tmp_path, 2, assignment={"tag": [0]})


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with fails(NotADirectoryError, "file/parts"):
        partition(small_graph(), tmp_path / "file/parts", 2)
