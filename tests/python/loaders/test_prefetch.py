"""Both loaders' threads: they change no batch, stay bounded and never outlive a loop."""

import gc
import os
import pickle
import signal
import sys
import threading
import weakref

import numpy as np
import pytest
import torch
from helpers import assert_same, fails
from processes import (
    HANG_SECONDS,
    THREAD_COUNTS,
    in_fork,
    loader_threads,
    run_program,
    run_script,
    threads,
)
from sampling_model import epoch

import graphbolt as gb

both_loaders = pytest.mark.parametrize("kind", ["nodes", "links"])


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = loader_threads()
    yield
    assert loader_threads() <= before


def random_graph(num_nodes=100):
    rng, count = np.random.default_rng(0), 12 * num_nodes
    attributes = {"w": rng.random(count), "t": rng.integers(0, 99, count)}
    ends = rng.integers(0, num_nodes, (2, count))
    on_nodes = {"x": rng.random((num_nodes, 4))}
    return gb.Graph.from_edges(*ends, edge_attributes=attributes, node_attributes=on_nodes)


def loader_of(kind, graph, count=40, **options):
    options = {"batch_size": 4, **options}
    if "time" in options:
        options["times"] = torch.arange(count) % 99
    if kind == "nodes":
        return gb.NodeLoader(graph, torch.arange(count), [4, 3], **options)
    return gb.LinkLoader(graph, [end[:count] for end in graph.edges()], [4, 3], **options)


def edges_of(loader):
    return tuple(tuple(batch.edge_ids.tolist()) for batch in loader)


@both_loaders
@pytest.mark.parametrize(
    "options",
    [{}, {"weight": "w", "blocks": True}, {"labor": True}, {"time": "t"}],
    ids=["plain", "weighted-blocks", "labor", "temporal"],
)
def test_one_seed_gives_the_same_batches_at_any_thread_count_and_depth(kind, options):
    graph, results = random_graph(4000), []
    for count, depth in zip((*THREAD_COUNTS, 2, 8, 3), (0, 1, 0, 50, 1, None), strict=True):
        with threads(count):
            torch.manual_seed(count + (depth or 9))
            given = {"batch_size": 1500, "shuffle": True, "seed": 9, "prefetch": depth, **options}
            loader = loader_of(kind, graph, 4000, **given)
            results.append([epoch(loader), epoch(loader)])
    for result in results[1:]:
        assert_same(result, results[0])


@both_loaders
def test_manual_seed_does_too_whatever_the_loop_draws(kind):
    def run(depth):
        torch.manual_seed(4)
        loader = loader_of(kind, random_graph(), shuffle=True, prefetch=depth)
        return [[batch.edge_ids, torch.rand(3)] for _ in range(2) for batch in loader]

    assert_same(run(3), run(0))


@both_loaders
def test_a_seeded_loader_leaves_torchs_generator_alone(kind):
    state = torch.get_rng_state()
    list(loader_of(kind, random_graph(), shuffle=True, seed=1))
    assert_same(torch.get_rng_state(), state)


@both_loaders
@pytest.mark.parametrize("shuffle", [False, True])
def test_each_epoch_and_each_seed_differs(kind, shuffle):
    graph, seeds = random_graph(), (None, 0, 1, -1, 2**64 - 2)
    loaders = [loader_of(kind, graph, shuffle=shuffle, seed=seed) for seed in seeds]
    assert len({edges_of(loader) for loader in loaders for _ in range(3)}) == 15


@both_loaders
def test_set_epoch_resumes_and_an_unfinished_epoch_counts(kind):
    loader, resumed = (loader_of(kind, random_graph(), shuffle=True, seed=0) for _ in range(2))
    epochs = [edges_of(loader) for _ in range(4)]
    resumed.set_epoch(2)
    assert [edges_of(resumed), edges_of(resumed)] == epochs[2:]
    resumed.set_epoch(0)
    next(iter(resumed))
    assert edges_of(resumed) == epochs[1]
    with fails(TypeError, "epoch"):
        resumed.set_epoch(1.5)


@both_loaders
def test_two_loops_over_one_loader_do_not_disturb_each_other(kind):
    loader = loader_of(kind, random_graph(), shuffle=True, seed=0)
    expected = edges_of(loader), edges_of(loader)
    loader.set_epoch(0)
    one, other = zip(*zip(loader, loader, strict=True), strict=True)
    assert (edges_of(one), edges_of(other)) == expected


@both_loaders
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 3),
        ({"threads": 1}, 1),
        ({"threads": 5}, 5),
        ({"threads": 5, "prefetch": 2}, 2),
        ({"threads": 50}, 10),
        ({"prefetch": 0}, 0),
    ],
    ids=str,
)
def test_how_many_threads_there_are(kind, options, expected):
    reference = edges_of(loader_of(kind, random_graph(), seed=0, prefetch=0))
    with threads(3):
        batches = iter(loader_of(kind, random_graph(), seed=0, **options))
        seen = [next(batches)]
        assert loader_threads() == expected
        assert edges_of([*seen, *batches]) == reference
        assert torch.get_num_threads() == 3


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("options", [{}, {"blocks": True}, {"disjoint": True}], ids=str)
def test_relabelling_on_many_threads_keeps_the_order(dtype, options):
    graph = gb.Graph.from_edges(*torch.randint(200_000, (2, 2_000_000), dtype=dtype))
    seeds, results = torch.randint(200_000, (5000,)), []
    for count in (1, 8):
        with threads(count):
            given = {"batch_size": 5000, "seed": 1, **options}
            results.append(epoch(gb.NodeLoader(graph, seeds, [8, 4, 0, 1], **given)))
    assert_same(*results)


def test_a_batch_that_is_kept_is_never_overwritten():
    graph, x = random_graph(4000), torch.rand(4000, 64)
    loader = loader_of("nodes", graph, 4000, batch_size=200, shuffle=True, features={"x": x})
    kept = [batch for _ in range(3) for at, batch in enumerate(loader) if at % 3 == 0]
    row = kept.pop().x[-1]  # A view keeps its memory too.
    copy = row.clone()
    assert in_fork(lambda: kept[0].x[-1].tolist()) == x[kept[0].nodes[-1]].tolist()
    assert sum(1 for _ in loader) == 20
    assert all(batch.x.equal(x[batch.nodes]) for batch in kept)
    assert row.equal(copy)


def test_a_steady_epoch_takes_almost_no_page_faults():
    code = """
        import ctypes, resource, torch, graphbolt as gb

        ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # No huge pages, which would hide the faults.
        graph = gb.Graph.from_edges(*torch.randint(50_000, (2, 500_000)))
        options = {"batch_size": 1000, "features": {"x": torch.zeros(50_000, 600)}, "threads": 2}
        loader = gb.NodeLoader(graph, range(12_000), [10, 10], **options)
        faults = []
        for _ in range(5):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            pages = sum(batch.x.nbytes // 4096 for batch in loader)
            faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
        print(min(faults) / pages)
    """
    assert float(run_script(code)) < 0.01


@both_loaders
@pytest.mark.parametrize("depth", [0, 2])
def test_past_batches_are_freed(kind, depth):
    past = []
    for batch in loader_of(kind, random_graph(), prefetch=depth):
        assert all(reference() is None for reference in past[:-1])
        past.append(weakref.ref(batch))
    assert len(past) == 10


@pytest.mark.parametrize("depth", [0, 1, 5])
def test_an_error_takes_the_place_of_its_batch(depth):
    graph = gb.Graph.from_edges([1, 2], [0, 1])
    loader = gb.NodeLoader(graph, [1, 1, 0, 1], [1], prefetch=depth)
    loader._seeds[0][2] = 3  # After the check, so that only its batch finds it.
    for _ in range(2):
        batches = iter(loader)
        assert [next(batches).input_ids.tolist() for _ in range(2)] == [[0], [1]]
        with fails(RuntimeError, "seeds[0] = 3"):
            next(batches)
        assert loader_threads() == 0


@both_loaders
@pytest.mark.parametrize("error", [KeyError("lost"), MemoryError(), SystemExit(3)], ids=repr)
def test_any_error_arrives_as_it_was_raised(kind, error):
    def feature(_):
        raise error

    with pytest.raises(type(error)) as caught:
        list(loader_of(kind, random_graph(), features={"x": feature}))
    assert caught.value is error


@both_loaders
@pytest.mark.parametrize("trained", [False, True])
def test_leaving_a_loop_ends_the_threads(kind, trained):
    features = {"x": torch.rand(100, requires_grad=trained)}
    loader = loader_of(kind, random_graph(), features=features, threads=2)
    for _ in loader:
        assert loader_threads() == 2
        break
    assert loader_threads() == 0

    def train():
        for _ in enumerate(loader):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError) as caught:
        train()
    assert caught.traceback  # Still held, as a debugger or a notebook holds it.
    assert loader_threads() == 0
    assert len(list(loader)) == 10


@both_loaders
def test_ctrl_c_ends_the_threads(kind):
    def train():
        for _ in loader_of(kind, random_graph()):
            os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert loader_threads() == 0


def test_the_collector_may_free_an_unfinished_loop_on_another_thread(monkeypatch):
    ignored = []
    monkeypatch.setattr(sys, "unraisablehook", lambda it: ignored.append(repr(it.exc_value)))
    cycle = [iter(loader_of("nodes", random_graph()))]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    (collector := threading.Thread(target=gc.collect)).start()
    collector.join(HANG_SECONDS)
    assert (ignored, loader_threads()) == ([], 0)


@both_loaders
def test_a_loader_that_has_run_can_be_pickled(kind):
    loader = loader_of(kind, random_graph(), shuffle=True, seed=0)
    edges_of(loader)
    assert edges_of(pickle.loads(pickle.dumps(loader))) == edges_of(loader)


@both_loaders
def test_a_forked_child_gets_the_same_batches(kind):
    loader = loader_of(kind, random_graph(), shuffle=True, seed=0)
    expected = edges_of(loader)
    loader.set_epoch(0)
    assert in_fork(lambda: edges_of(loader)) == expected


@both_loaders
@pytest.mark.parametrize("taken", [1, 9])
def test_a_forked_child_goes_on_with_an_inherited_loop(kind, taken):
    loader = loader_of(kind, random_graph(), shuffle=True, seed=0)
    expected = edges_of(loader)[taken:]
    loader.set_epoch(0)
    batches = iter(loader)
    for _ in range(taken):
        next(batches)
    assert in_fork(lambda: edges_of(batches)) == expected
    assert in_fork(batches.close) is None
    assert edges_of(batches) == expected


def test_a_program_can_end_in_the_middle_of_an_epoch():
    code = """
        import graphbolt as gb

        batches = iter(gb.NodeLoader(gb.Graph.from_edges([0], [1]), [1] * 100000, [1], prefetch=8))
        print(next(batches).nodes.tolist())
    """
    assert run_script(code) == "[1, 0]"


def test_a_table_may_be_given_other_memory_during_an_epoch():
    """The old memory is large enough to be unmapped when it is freed."""
    g = gb.Graph.from_edges(*torch.randint(100_000, (2, 1_000_000)))
    for _ in range(4):
        x = torch.zeros(100_000, 128)
        loader = gb.NodeLoader(g, range(6000), [10, 10], batch_size=1000, features={"x": x})
        for step, batch in enumerate(loader):
            assert (batch.x[::97] == step).all()
            x.data = x + 1


def test_a_loop_that_is_unfinished_when_python_exits_ends_quietly(tmp_path):
    (tmp_path / "loop.py").write_text(
        "import graphbolt as gb\n"
        "loader = gb.NodeLoader(gb.Graph.from_edges([0, 1], [1, 2]), None, [1])\n"
        "def batches():\n"
        "    yield from loader\n"
        "next(left := batches())\n"
    )
    done = run_program(tmp_path / "loop.py")
    assert (done.returncode, done.stderr) == (0, "")
