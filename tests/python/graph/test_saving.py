"""`Graph.save` and `load`."""

import copy
import gc
import io
import json
import os
import pickle
import resource
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from helpers import FLOATS, INTEGERS, WIDTHS, assert_same, everything, fails, ids, small, strided
from processes import in_fork
from sampling_model import BUYS, FOLLOWS, epoch, flights, random_model

import graphbolt as gb

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.safetensors"


def large():
    return small(node_attributes={"x": torch.ones(3, 5000)})


def assert_round_trip(graph, path):
    graph.save(path)
    assert_same(everything(gb.load(path)), everything(graph))


def rewrite(path, change):
    """Lets `change` edit the metadata and the tensors of a saved file."""
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    tensors = safetensors.torch.load(path.read_bytes())
    change(metadata, tensors)
    path.write_bytes(safetensors.torch.save(tensors, metadata))


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_of_a_plain_graph(version):
    """These fixtures and the next are never written again."""
    graph = gb.load(FIXTURES / f"graph-{version}-plain.safetensors", verify=True)
    assert (graph.num_nodes, graph.num_edges) == (5, 4)
    assert_same(graph.edges(), (ids([2, 0, 1, 2]), ids([0, 2, 0, 3])))
    assert_same(graph.edge_attributes, {"w": torch.tensor([0.5, 1.0, 2.0, 0.0])})
    assert_same(graph.node_attributes, {"y": ids([7, 8, 9, -1, 2**40])})
    assert graph.node_names.tolist() == ["Zoë", "", "東京", "a b", "alone"]
    assert graph.sample_neighbors([0, 3], -1, weight="w").indices.tolist() == [2, 1]


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_of_a_typed_graph(version):
    graph, narrow = gb.load(FIXTURES / f"graph-{version}-typed.safetensors"), torch.int32
    buys, follows = ("user", "buys", "item"), ("user", "follows", "user")
    tags = ("tag", "tags", "item")
    assert_same(graph.node_types, {"user": 3, "item": 2, "tag": 0})
    assert_same(graph.edge_types, {follows: 2, buys: 3, tags: 0})
    assert_same(graph.edges(follows), (ids([0, 2], narrow), ids([2, 1], narrow)))
    assert_same(graph.edges(buys), (ids([1, 0, 2], narrow), ids([1, 0, 1], narrow)))
    assert_same(graph.edges(tags), (ids([], narrow), ids([], narrow)))
    on_users = {
        "x": ids([[0.5, 1], [2, 3], [4, -5]], torch.float16),
        "active": ids([True, False, True], torch.bool),
        "age": ids([20, 255, 0], torch.uint8),
    }
    on_items = {"x": ids([1.5, -2], torch.bfloat16), "stock/left": ids([-300, 7], torch.int16)}
    assert_same(graph.node_attributes, {"user": on_users, "item": on_items, "tag": {}})
    on_buys = {"t": ids([2**40, -1, 5]), "price": ids([0.1, 2.5, 1e300], torch.float64)}
    on_follows = {"sign": ids([-1, 1], torch.int8)}
    assert_same(graph.edge_attributes, {follows: on_follows, buys: on_buys, tags: {}})
    assert graph.node_names == {"user": None, "item": None, "tag": None}


@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_a_loaded_graph_gives_the_same_batches(path, typed, width):
    graph = random_model(np.random.default_rng(0), typed, width).graph
    assert_round_trip(graph, path)
    options = {"batch_size": 30, "weight": "w", "seed": 0, "edge_features": ["t"]}
    loaded, original = (gb.NodeLoader(it, None, [3, 3], **options) for it in (gb.load(path), graph))
    assert_same(epoch(loaded), epoch(original))


@pytest.mark.parametrize(
    "build",
    [
        lambda: gb.Graph.from_edges([], []),
        lambda: gb.Graph.from_edges([], [], num_nodes=3, edge_attributes={"w": torch.ones(0, 2)}),
        lambda: small(undirected=True, edge_attributes={"w": [1.0, 2.0, 3.0]}),
        lambda: gb.Graph.from_csc(strided(ids([0, 1, 2])), strided(ids([1, 0], torch.int32))),
        lambda: gb.Graph.from_typed_edges({BUYS: ([0], [1])}, num_nodes={"alone": 4, "none": 0}),
        lambda: gb.Graph.from_typed_edges({FOLLOWS: ([0], [1])}),
        lambda: gb.Graph.from_typed_edges({("a/b", 'é"\\', "c.0"): ([0], [1])}),
    ],
    ids=["empty", "no-edges", "undirected", "csc", "lone-types", "one-type", "odd-types"],
)
def test_kinds_of_graphs(path, build):
    graph = build()
    assert_round_trip(graph, path)
    assert repr(gb.load(path)) == repr(graph)


def test_attributes_of_every_dtype_and_layout(path):
    dtypes = [torch.bool, torch.complex64, torch.uint16, torch.uint64, *INTEGERS, *FLOATS]
    attributes = {str(dtype): (torch.rand(3, 3) * 9).to(dtype) for dtype in dtypes}
    values = torch.rand(3, 4)
    attributes |= {
        "shared": values,
        "again": values,
        "column": values[:, 1],
        "transposed": torch.rand(4, 3).T,
        "broadcast": values[:1].expand(3, 4),
        "no columns": values[:, :0],
        "trained": torch.rand(3, requires_grad=True),
        "conjugate": torch.rand(3, dtype=torch.complex64).conj(),
        "negated": torch.rand(3, dtype=torch.complex64).conj().imag,
    }
    assert_round_trip(small(node_attributes=attributes), path)
    assert_round_trip(gb.Graph.from_csc([0, 3, 3], [0, 1, 1], edge_attributes=attributes), path)


def test_odd_attribute_names(path):
    names = ["z", "", "a/b", "../x", "__metadata__", 'q"\\\n', "名前", "a\0b", "indptr", "x" * 999]
    attributes = {name: torch.full((3,), at) for at, name in enumerate(names)}
    assert_round_trip(small(node_attributes=attributes, edge_attributes=attributes), path)


def test_openflights(dataset, path):
    assert_round_trip(flights(dataset("openflights")), path)


def test_the_safetensors_package_reads_the_file(path):
    x = torch.rand(3, 2).bfloat16()
    small(node_attributes={"x": x, "mask": x > 0.5}, node_names=["a", "b", "c"]).save(path)
    tensors = safetensors.torch.load_file(path)
    assert_same(tensors["node_attributes.0/x"], x)
    assert_same(tensors["relation.0/indptr"], ids([0, 2, 2, 3]))
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata()["graphbolt.format"] == "2"
    before = everything(copy.deepcopy(gb.load(path)))
    rewrite(path, lambda *_: None)
    assert_same(everything(gb.load(path)), before)


def test_one_graph_always_gives_the_same_bytes(path):
    """So that a checksum or a cache can tell whether a file changed."""
    files = set()
    for _ in range(12):
        small().save(path)
        files.add(path.read_bytes())
    assert len(files) == 1


@pytest.mark.parametrize(
    "name", ["no suffix", "é 東京.gb", "-x", "x" * 255, os.fsdecode(b"\xff.gb")]
)
def test_odd_paths(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for form in (name, Path(name), tmp_path / name, os.fsencode(name)):
        assert_round_trip(small(), form)
        assert os.listdir() == [name]


@pytest.mark.parametrize("exists", [True, False], ids=["existing", "dangling"])
def test_saving_goes_through_a_link(tmp_path, path, exists):
    link = tmp_path / "link"
    link.symlink_to(path)
    if exists:
        large().save(path)
    small().save(link)
    assert link.is_symlink()
    assert_same(everything(gb.load(path)), everything(small()))


def test_permissions_are_the_umasks_or_the_old_files(path):
    previous = os.umask(0o027)
    try:
        small().save(path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o640
        path.chmod(0o604)
        small().save(path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o604
    finally:
        os.umask(previous)


@pytest.mark.parametrize("limit", [0, 100, 30000])
@pytest.mark.parametrize("exists", [True, False], ids=["over", "new"])
def test_a_failed_write_leaves_the_folder_as_it_was(tmp_path, path, limit, exists):
    if exists:
        small().save(path)
    before, graph = {it: it.read_bytes() for it in tmp_path.iterdir()}, large()

    def save():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        with pytest.raises(OSError, match="File too large") as caught:
            graph.save(path)
        return str(caught.value)

    message = in_fork(save)
    assert path.name in message
    assert "too large" in message
    assert {it: it.read_bytes() for it in tmp_path.iterdir()} == before


@pytest.mark.parametrize("limit", [0, 100, 30000])
def test_a_kill_in_the_middle_leaves_the_old_file(path, limit):
    small().save(path)
    before, graph = path.read_bytes(), large()
    if (pid := os.fork()) == 0:
        try:
            # The kernel kills the child at this very byte, with no chance to clean up.
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            graph.save(path)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGXFSZ
    assert path.read_bytes() == before
    assert len(os.listdir(path.parent)) == 2
    assert_round_trip(graph, path)
    assert os.listdir(path.parent) == [path.name]


def test_readers_see_whole_files_while_writers_race(tmp_path, path):
    graphs = [small(node_attributes={"x": torch.full((3, 5000 + at), at)}) for at in range(4)]

    def work(graph):
        for _ in range(5):
            graph.save(path)
            x = gb.load(path).node_attributes["x"]
            assert (x == x.shape[1] - 5000).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, graphs))
    assert list(tmp_path.iterdir()) == [path]


def test_an_attribute_that_cannot_be_saved_is_named(tmp_path, path):
    with fails(RuntimeError, "'z'"):
        small(node_attributes={"z": torch.ones(3, dtype=torch.complex128)}).save(path)
    assert list(tmp_path.iterdir()) == []


def test_bad_places_to_save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with fails(RuntimeError, "not a regular file"):
        small().save(tmp_path)
    for place, error, cause in (
        ("", RuntimeError, "empty path"),
        ("a\0b", RuntimeError, "cannot save to"),
        ("x" * 300, OSError, "too long"),
        ("folder/", NotADirectoryError, "folder/"),
    ):
        with fails(error, cause):
            small().save(place)
    with fails(TypeError, "BytesIO"):
        small().save(io.BytesIO())
    assert os.listdir() == []


def test_a_missing_file_or_folder_is_an_os_error(tmp_path):
    with fails(FileNotFoundError, "missing"):
        gb.load(tmp_path / "missing")
    with fails(OSError, "missing"):
        small().save(tmp_path / "missing" / "graph")


def test_a_folder_is_not_loaded(tmp_path):
    with fails(RuntimeError, "not a regular file"):
        gb.load(tmp_path)


def test_a_pipe_is_refused_without_waiting_for_a_writer(path):
    os.mkfifo(path)

    def load():
        with pytest.raises(RuntimeError) as caught:
            gb.load(path)
        return str(caught.value)

    assert "regular file" in in_fork(load)


def test_truncation_at_every_length(path):
    small(edge_attributes={"w": [1.0, 2.0, 3.0]}, node_names=["a", "b", "c"]).save(path)
    for length in reversed(range(path.stat().st_size)):
        os.truncate(path, length)
        with fails(RuntimeError, "is truncated" if length else "is empty"):
            gb.load(path)


def test_any_changed_byte_is_an_error(path):
    small(edge_attributes={"w": [1.0, 2.0, 3.0]}, node_names=["a", "é", "c"]).save(path)
    whole = path.read_bytes()
    with path.open("r+b", buffering=0) as file:
        for at, byte in enumerate(whole):
            for flip in (1, 0x80):
                os.pwrite(file.fileno(), bytes([byte ^ flip]), at)
                with fails(RuntimeError, path.name):
                    gb.load(path)
            os.pwrite(file.fileno(), bytes([byte]), at)
    assert gb.load(path).num_edges == 3


@pytest.mark.parametrize(
    ("write", "mention"),
    [
        (lambda path: path.write_text("src,dst\n0,1\n1,2\n"), "read_edges"),
        (lambda path: path.write_text(json.dumps({"edges": [[0, 1]]})), "not a graph"),
        (lambda path: path.write_bytes(bytes(4096)), "not a graph"),
        (lambda path: path.write_bytes(pickle.dumps(small())), "not a graph"),
        (lambda path: torch.save(small(), path), "torch.save"),
        (lambda path: safetensors.torch.save_file({"w": torch.ones(2)}, path), "not a graph"),
        (lambda path: safetensors.torch.save_file({}, path), "not a graph"),
    ],
    ids=["csv", "json", "zeros", "pickle", "torch", "weights", "no-weights"],
)
def test_foreign_files(path, write, mention):
    write(path)
    with fails(RuntimeError, mention):
        gb.load(path)


@pytest.mark.parametrize(
    ("change", "mention"),
    [
        (lambda notes, _: notes.update({"graphbolt.format": "3"}), "upgrade"),
        (lambda notes, _: notes.update({"graphbolt.kind": "matrix"}), "matrix"),
        (lambda notes, _: notes.update({"graphbolt.sections": "["}), "damaged"),
        (lambda _, tensors: tensors.pop("relation.0/indices"), "indices"),
        (lambda _, tensors: tensors["relation.0/indices"].fill_(3), "indices"),
        (lambda _, tensors: tensors["relation.0/indptr"][1:2].fill_(9), "indptr"),
        (lambda _, tensors: tensors["relation.0/edge_ids"].fill_(1), "edge_ids"),
        (lambda _, tensors: tensors["node_names.0/bytes"].fill_(255), "UTF-8"),
    ],
    ids=["newer", "kind", "sections", "missing", "indices", "indptr", "edge-ids", "names"],
)
def test_newer_and_damaged_files(path, change, mention):
    small(node_names=["a", "b", "c"]).save(path)
    rewrite(path, change)
    with fails(RuntimeError, mention):
        gb.load(path)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="mappings cannot be listed")
def test_loading_maps_the_file_for_as_long_as_a_tensor_lives(path):
    def mapped():
        lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
        spans = (line.split()[0].split("-") for line in lines if str(path.resolve()) in line)
        return [range(int(start, 16), int(end, 16)) for start, end in spans]

    small(node_attributes={"x": torch.ones(3, 99)}, edge_attributes={"w": torch.ones(3)}).save(path)
    graph = gb.load(path)
    tensors = [graph.node_attributes["x"], *graph.csc(weight="w")]
    assert all(any(it.data_ptr() in span for span in mapped()) for it in tensors)
    del graph
    gc.collect()
    assert tensors[0].sum() == 297
    del tensors
    assert mapped() == []


def test_a_write_takes_effect_but_reaches_neither_the_file_nor_another_load(path):
    weights = {"w": torch.ones(500)}
    gb.Graph.from_csc([0, 500, 500], [1] * 500, edge_attributes=weights).save(path)
    before, graph, other = path.read_bytes(), gb.load(path), gb.load(path)
    assert len(graph.sample_neighbors([0], 5, weight="w").edge_ids) == 5
    graph.edge_attributes["w"][1:] = 0
    assert graph.sample_neighbors([0], 5, weight="w").edge_ids.tolist() == [0]
    assert_same(other.edge_attributes, weights)
    assert path.read_bytes() == before
    assert_round_trip(graph, path)


def test_a_loaded_graph_outlives_its_file(path):
    large().save(path)
    graph = gb.load(path)
    assert_round_trip(graph, path)
    assert_round_trip(small(), path)
    path.unlink()
    assert_same(everything(graph), everything(large()))
