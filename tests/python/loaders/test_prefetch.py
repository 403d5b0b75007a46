"""Both loaders' background thread: it changes no batch, stays bounded and never outlives a loop."""

import gc
import os
import signal
import sys
import threading
import time
import weakref

import numpy as np
import pytest
import torch
from helpers import assert_same, fails
from processes import HANG_SECONDS, THREAD_COUNTS, in_fork, run_script, threads
from sampling_model import epoch

import graphbolt as gb

both_loaders = pytest.mark.parametrize("kind", ["nodes", "links"])


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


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


def watched(kind, hook, **options):
    """A loader that calls `hook` with each batch's position, on the thread that samples it."""
    graph = random_graph()
    loader, sample, calls = loader_of(kind, graph, **options), graph.sample_subgraph, []

    def sample_subgraph(*arguments, **keywords):
        calls.append(None)
        hook(len(calls) - 1)
        return sample(*arguments, **keywords)

    graph.sample_subgraph = sample_subgraph
    return loader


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
    for count, depth in zip((*THREAD_COUNTS, 2), (0, 1, 0, 50), strict=True):
        with threads(count):
            torch.manual_seed(count + depth)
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
@pytest.mark.parametrize("depth", [0, 1, 3])
def test_exactly_so_many_batches_are_made_ahead(kind, depth):
    made, makers = threading.Semaphore(0), []

    def hook(_):
        makers.append(threading.current_thread())
        made.release()

    batches = iter(watched(kind, hook, prefetch=depth))
    for taken in (1, 2, 3):
        next(batches)
        for _ in range(1 + depth if taken == 1 else 1):
            assert made.acquire(timeout=HANG_SECONDS)
        time.sleep(0.01)  # A chance to run too far.
        assert len(makers) == taken + depth
    assert {maker is threading.current_thread() for maker in makers} == {depth == 0}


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
    sample = graph.sample_subgraph

    def sample_subgraph(seeds, *arguments, **options):
        return sample(seeds if seeds["_N"].all() else [3], *arguments, **options)

    graph.sample_subgraph = sample_subgraph
    before = threading.active_count()
    for _ in range(2):
        batches = iter(loader)
        assert [next(batches).input_ids.tolist() for _ in range(2)] == [[0], [1]]
        with fails(RuntimeError, "seeds[0] = 3"):
            next(batches)
        assert threading.active_count() == before


@both_loaders
@pytest.mark.parametrize("error", [KeyError("lost"), MemoryError(), SystemExit(3)], ids=repr)
def test_any_error_arrives_as_it_was_raised(kind, error):
    def hook(position):
        if position == 2:
            raise error

    with pytest.raises(type(error)) as caught:
        list(watched(kind, hook))
    assert caught.value is error


@both_loaders
@pytest.mark.parametrize("trained", [False, True])
def test_leaving_a_loop_ends_the_thread(kind, trained):
    features = {"x": torch.rand(100, requires_grad=trained)}
    loader, before = loader_of(kind, random_graph(), features=features), threading.active_count()
    for _ in loader:
        assert threading.active_count() == before + 1
        break
    assert threading.active_count() == before

    def train():
        for _ in enumerate(loader):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError) as caught:
        train()
    assert caught.traceback  # Still held, as a debugger or a notebook holds it.
    assert threading.active_count() == before
    assert len(list(loader)) == 10


@both_loaders
@pytest.mark.parametrize("during", ["the loop's body", "the wait for a batch"])
def test_ctrl_c_ends_the_thread(kind, during):
    interrupted, before = threading.Event(), threading.active_count()

    def handler(*_):
        interrupted.set()
        raise KeyboardInterrupt

    def hook(position):
        if position == 4 and during == "the wait for a batch":
            assert asked.wait(HANG_SECONDS)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            # The signal may come just before the wait begins, and is then seen when it ends.
            interrupted.wait(1)

    def train():
        for position, _ in enumerate(loader):
            if position == 3:
                asked.set()
                if during == "the loop's body":
                    os.kill(os.getpid(), signal.SIGINT)

    asked, loader = threading.Event(), watched(kind, hook)
    previous = signal.signal(signal.SIGINT, handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert threading.active_count() == before


def test_the_collector_may_free_an_unfinished_loop_on_its_own_thread(monkeypatch):
    dropped, collected, ignored, makers = threading.Event(), threading.Event(), [], []

    def hook(position):
        if position == 1:
            makers.append(threading.current_thread())
            dropped.wait(HANG_SECONDS)
            gc.collect()
            collected.set()

    monkeypatch.setattr(sys, "unraisablehook", lambda it: ignored.append(repr(it.exc_value)))
    gc.disable()
    try:
        cycle = [iter(watched("nodes", hook))]
        cycle.append(cycle)
        next(cycle[0])
        del cycle
        dropped.set()
        assert collected.wait(HANG_SECONDS)
    finally:
        gc.enable()
    makers[0].join(HANG_SECONDS)
    assert ignored == []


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
