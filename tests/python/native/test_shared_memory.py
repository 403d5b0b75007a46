"""Graphs in named shared memory, within one process and between several."""

import contextlib
import os
import random
import signal
import stat

import pytest
import torch
from files import killed_writing
from helpers import (
    FLOATS,
    GETTERS,
    INDICES,
    INTEGERS,
    all_fields,
    assert_same,
    columns,
    fails,
    fields_of,
    from_fields,
    fused,
    ids,
    ops,
    pointers,
    random_csc,
    sample,
    strided,
)
from processes import HANG_SECONDS, SHM, copy_and_find, in_fork, needs_dev_shm


@pytest.fixture
def plant(shm_name):
    """From a graph to its shared bytes and a function that loads other bytes in their place."""
    paths = []

    def prepare(graph):
        owner, path = copy_and_find(graph, shm_name)
        original = path.read_bytes()
        del owner
        paths.append(path)

        def load(data):
            path.unlink(missing_ok=True)
            path.touch(0o600)
            path.write_bytes(data)
            return ops.load_from_shared_memory(shm_name)

        return original, load

    yield prepare
    for path in paths:
        path.unlink(missing_ok=True)


def test_every_field_survives_in_a_separate_mapping(shm_name):
    fields = all_fields()
    original = from_fields(fields)
    graphs = [original.copy_to_shared_memory(shm_name)]
    graphs += [ops.load_from_shared_memory(shm_name) for _ in range(2)]
    for graph in graphs:
        assert_same(fields_of(graph), fields)
        assert columns(sample(graph, [0, 3], [-1], weight="w")) == [[0, 2], [5, 6]]
    assert pointers(fields_of(original)) == pointers(fields)
    addresses = [p for graph in [original, *graphs] for p in pointers(fields_of(graph))]
    assert len(set(addresses)) == len(addresses)


def assert_round_trip(graph, name):
    owner = graph.copy_to_shared_memory(name)
    assert_same(fields_of(owner), fields_of(graph))
    assert_same(fields_of(ops.load_from_shared_memory(name)), fields_of(graph))


@pytest.mark.parametrize("empty", GETTERS[4:])
def test_none_and_empty_dicts_survive(empty, shm_name):
    graph = fused()
    getattr(graph, f"set_{empty}")({})
    assert_round_trip(graph, shm_name)


def test_an_edgeless_float_graph_survives(shm_name):
    assert_round_trip(fused([0, 0], torch.tensor([]), types=torch.tensor([])), shm_name)


def test_any_dtype_shape_and_layout_survives(shm_name):
    dtypes = [torch.bool, *INTEGERS, *FLOATS, torch.complex64, torch.complex128]
    attributes = {str(dtype): torch.randint(3, (7, 3)).to(dtype) for dtype in dtypes}
    attributes["transposed"] = torch.rand(2, 7).T
    attributes["expanded"] = torch.rand(1).expand(7)
    attributes["trained"] = torch.rand(7, requires_grad=True)
    attributes["höhe ⚡"] = torch.rand(7, 0, 2)
    assert_round_trip(fused(indices=strided(ids(INDICES)), **attributes), shm_name)


def test_a_thousand_type_names(shm_name):
    fields = all_fields()
    fields["node_type_to_id"] = {f"n{i}": i for i in torch.randperm(1000).tolist()}
    fields["edge_type_to_id"] = {f"n{i}:e:n{i}": i for i in torch.randperm(1000).tolist()}
    fields["node_type_offset"] = torch.arange(1001)
    assert_round_trip(from_fields(fields), shm_name)


def test_writes_are_seen_through_every_mapping_but_not_the_original(shm_name):
    original = fused()
    owner = original.copy_to_shared_memory(shm_name)
    first, second = (ops.load_from_shared_memory(shm_name) for _ in range(2))
    owner.indices()[0] = 50
    first.indices()[1] = 60
    for graph in (owner, first, second):
        assert sample(graph, [0], [-1]).indices.tolist() == [50, 60, 3]
    assert original.indices().tolist() == INDICES


def test_only_the_owner_removes_the_name(shm_name):
    owner = fused().copy_to_shared_memory(shm_name)
    ops.load_from_shared_memory(shm_name)
    loaded = ops.load_from_shared_memory(shm_name)
    del owner
    with fails(RuntimeError, shm_name):
        ops.load_from_shared_memory(shm_name)
    assert sample(loaded, None, [-1]).indices.tolist() == INDICES


def test_one_name_is_reused_many_times(shm_name):
    for size in range(1, 40):
        assert_round_trip(fused([0, size], torch.arange(size)), shm_name)


def test_a_shared_graph_is_copied_to_its_own_name(shm_name):
    owner = fused().copy_to_shared_memory(shm_name)
    assert_round_trip(owner, shm_name)
    assert owner.indices().tolist() == INDICES


@needs_dev_shm
@pytest.mark.parametrize(
    "pattern",
    ["a/b/{}", "/{}", "../{}", "{}/..", "граф ⚡ {}", "x" * 5000 + "{}", ""],
    ids=["slashes", "leading-slash", "parent", "trailing-parent", "unicode", "long", "empty"],
)
def test_a_name_is_just_text(pattern):
    name = pattern.format(os.getpid())
    owner, path = copy_and_find(fused(), name)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert ops.load_from_shared_memory(name).indices().tolist() == INDICES
    del owner
    assert not path.exists()


def test_similar_names_stay_apart(shm_name):
    suffixes = ["a/b", "a_b", "a%2Fb", "a%2fb", "a.b", "A/b", "x" * 300 + "1", "x" * 300 + "2"]
    names = [shm_name + suffix for suffix in suffixes]
    owners = [fused([0, 1], [i]).copy_to_shared_memory(name) for i, name in enumerate(names)]
    loaded = [ops.load_from_shared_memory(name).indices().item() for name in names]
    assert loaded == list(range(len(owners)))


def test_a_forked_process_loads_and_writes(shm_name):
    owner = fused().copy_to_shared_memory(shm_name)

    def child():
        graph = ops.load_from_shared_memory(shm_name)
        graph.indices()[0] = 99
        return columns(sample(graph, [3], [-1]))

    assert in_fork(child) == [[5, 6]]
    assert sample(owner, [0], [-1]).indices.tolist() == [99, 2, 3]


def files_of(name):
    return list(SHM.glob(f"graphbolt*{os.getpid()}-{name}.*"))


@contextlib.contextmanager
def owned_elsewhere(name):
    """Another process has the name, and is killed on leaving. A child that it forked lives on."""
    (ready, tell), (wait, release) = os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.close(release)
            _owner = fused([0, 1], [5]).copy_to_shared_memory(name)
            if os.fork():
                os.write(tell, b"!")
            os.read(wait, 1)
        finally:
            os._exit(0)
    os.close(tell)
    try:
        assert os.read(ready, 1) == b"!"
        yield release
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(ready), os.close(wait)


@needs_dev_shm
@pytest.mark.parametrize("then", ["load", "copy", "another name"])
def test_a_name_is_its_owners_until_that_is_killed(then):
    name = f"{os.getpid()}-killed"
    with owned_elsewhere(name) as release:
        with fails(RuntimeError, "in use by another process"):
            fused().copy_to_shared_memory(name)
        reader = ops.load_from_shared_memory(name)
    assert files_of("killed")
    if then == "load":
        with fails(RuntimeError, "no such name"):
            ops.load_from_shared_memory(name)
    else:
        assert_round_trip(fused(), name if then == "copy" else f"{name}-not")
    assert files_of("killed") == []
    assert reader.indices().tolist() == [5]
    os.close(release)


@needs_dev_shm
def test_a_killed_copy_leaves_nothing_after_the_next(shm_name):
    graph, limit = fused([0, 9000], torch.arange(9000)), 54_321

    def litter():
        return [it for it in SHM.glob("graphbolt-*.unfinished") if it.stat().st_size == limit]

    killed_writing(lambda: graph.copy_to_shared_memory(shm_name), limit)
    assert len(litter()) == 1
    with fails(RuntimeError, "no such name"):
        ops.load_from_shared_memory(shm_name)
    assert_round_trip(graph, shm_name)
    assert litter() == []


def write_through_both(name, sent):
    loaded = ops.load_from_shared_memory(name)
    assert_same(fields_of(loaded), all_fields())
    loaded.indices()[0] = 70
    sent.indices()[0] = 80


def test_a_spawned_process_shares_named_and_pickled_graphs(shm_name):
    owner = from_fields(all_fields()).copy_to_shared_memory(shm_name)
    sent = fused(ids([0, 2]).share_memory_(), ids([1, 2]).share_memory_())
    context = torch.multiprocessing.get_context("spawn")
    process = context.Process(target=write_through_both, args=(shm_name, sent), daemon=True)
    process.start()
    process.join(HANG_SECONDS)
    assert process.exitcode == 0
    assert sample(sent, [0], [-1]).indices.tolist() == [80, 2]
    assert sample(owner, [0], [-1]).indices.tolist() == [70, 2, 3]
    assert ops.load_from_shared_memory(shm_name).indices()[0] == 70


@needs_dev_shm
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "too short"),
        (lambda data: data[:7], "too short"),
        (lambda data: data[:64], "checksum"),
        (lambda data: data[: len(data) // 2], "a tensor of"),
        (lambda data: data[:-5000], "a tensor of"),
        (lambda data: bytes(len(data)), "does not hold a graph"),
        (lambda data: b"\xff" * len(data), "does not hold a graph"),
        (lambda data: data[:16] + b"\xff" * (len(data) - 16), "checksum"),
        (lambda data: random.Random(0).randbytes(len(data)), "does not hold a graph"),
    ],
    ids=["empty", "7-bytes", "64-bytes", "half", "no-end", "zeros", "ones", "header-only", "noise"],
)
def test_damaged_contents_are_an_error(plant, damage, cause):
    graph = fused(**random_csc(300))
    original, load = plant(graph)
    with fails(RuntimeError, cause):
        load(damage(original))
    assert_same(fields_of(load(original)), fields_of(graph))


@needs_dev_shm
def test_no_flipped_byte_crashes_a_reader(plant):
    original, load = plant(from_fields(all_fields()))

    def child():
        rejected = 0
        for position in range(min(len(original), 1024)):
            data = bytearray(original)
            data[position] ^= 0xFF
            try:
                graph = load(data)
                graph.indices().clone()
                for attributes in (graph.node_attributes(), graph.edge_attributes()):
                    for tensor in (attributes or {}).values():
                        tensor.clone()
                sample(graph, None, [2])
            except RuntimeError:
                rejected += 1
        return rejected

    assert in_fork(child) > 0
