"""Ctrl-C ends a long call at once, and a signal that raises nothing changes nothing."""

import contextlib
import functools
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
import torch
import torch.distributed as dist
from helpers import assert_same, fails, ops
from processes import HANG_SECONDS, in_fork, loader_threads, run_script, threads
from ranks import on_ranks, small_graph

import graphbolt as gb

# Left alone, each call here takes many times as long. The limit is wide for a busy machine.
PROMPT = 3

SIZE = 1_000_000
ZEROS = torch.zeros(SIZE, dtype=torch.long)


@functools.cache
def hub():
    """Node 0 has an edge from each node, itself included."""
    offsets = torch.cat([ZEROS[:1], ZEROS + SIZE])
    attributes = {"w": torch.ones(SIZE), "t": ZEROS}
    return gb.Graph.from_csc(offsets, torch.arange(SIZE), edge_attributes=attributes)


@contextlib.contextmanager
def sigint(handler, after=0.05):
    """Sends the signal to this process while the body runs."""
    previous = signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, previous)


def assert_is_interrupted(call, after=0.05):
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt), sigint(signal.default_int_handler, after):
        call()
    assert time.monotonic() - start < PROMPT


def labor(count=SIZE // 2, graph=None, **options):
    return (graph or hub()).sample_subgraph(ZEROS[:count], [10], labor=True, **options)


def visits(**options):
    return hub().pinsage_neighbors([0], termination_prob=0.0, k=1, **options)


def nearly_complete():
    ends = torch.cartesian_prod(torch.arange(600), torch.arange(600))[1:].T
    return gb.Graph.from_edges(*ends).native


def node2vec_with_nowhere_far():
    """Each step looks in vain through all its edges for one that leads away."""
    return ops.node2vec_random_walk(nearly_complete(), ZEROS[:128], 1.0, 1e-300, 10_000)


LONG_CALLS = {
    "labor": labor,
    "labor-weighted": lambda: labor(weight="w"),
    "labor-temporal": lambda: labor(time="t", times=ZEROS[::2] + 1),
    "one-row": lambda: hub().sample_neighbors([0], 5 * SIZE, labor=True, replace=True),
    "fused-temporal": lambda: hub().fused.temporal_sample_neighbors(
        ZEROS, ZEROS, [1], False, False, True, None, None, "t"
    ),
    "one-long-walk": lambda: visits(num_traversals=2**31 - 1, num_walks=1),
    "many-walks": lambda: visits(num_traversals=1, num_walks=2**31 - 1),
    "node2vec": node2vec_with_nowhere_far,
    "rejection": lambda: ops.global_uniform_negative_sampling(
        nearly_complete(), 0, 20_000, 2**60, False, True
    ),
    "loader": lambda: list(gb.NodeLoader(hub(), ZEROS[1:], [10], labor=True, batch_size=SIZE // 4)),
}


@pytest.mark.parametrize("count", [1, 2], ids=["1-thread", "2-threads"])
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_ends_a_long_call_and_the_graph_stays_usable(name, count):
    expected = asdict(labor(2, seed=1))
    with threads(count):
        assert_is_interrupted(LONG_CALLS[name])
        assert_same(asdict(labor(2, seed=1)), expected)


def test_ctrl_c_ends_a_call_in_a_forked_child():
    hub()
    with threads(2):
        in_fork(lambda: assert_is_interrupted(labor))


@pytest.mark.skipif(not hasattr(torch, "jit"), reason="this torch has no TorchScript")
def test_torchscript_raises_keyboard_interrupt_and_then_its_usual_errors():
    script = torch.jit.CompilationUnit("""
def sample(indptr, indices, seeds):
    return torch.ops.graphbolt.csc_sample_neighbors(indptr, indices, None, None, seeds, 9, labor=True)
""")  # noqa: E501
    csc = hub().csc()[:2]
    assert_is_interrupted(lambda: script.sample(*csc, ZEROS))
    with fails(RuntimeError, "TorchScript interpreter"):
        script.sample(*csc, ZEROS - 1)


@functools.cache
def slow_count():
    """How many seeds keep `labor` busy for some tenths of a second."""
    hub()
    count, start = 100, time.process_time()
    labor(count)
    return int(count * 0.4 / (time.process_time() - start))


@pytest.mark.parametrize("ignores", [False, True], ids=["handler", "SIG_IGN"])
def test_a_signal_that_raises_nothing_changes_nothing(ignores):
    def sample():
        ops.set_seed(3)
        return [asdict(labor(count)), asdict(labor(1))]

    def handler(*_):
        seen.append(labor(1, seed=0).nodes.tolist())

    seen, count = [], slow_count()
    expected = sample()
    with sigint(signal.SIG_IGN if ignores else handler):
        assert_same(sample(), expected)
    assert seen == ([] if ignores else [labor(1, seed=0).nodes.tolist()])


def test_a_handler_can_use_the_index_that_the_paused_call_is_building():
    def walk(*_):
        walks.append(graph.random_walk([0], 3, seed=0).nodes)

    def sample():
        with sigint(walk):
            walk()
        return len(walks) == 2 and torch.equal(*walks)

    size, walks = 10 * SIZE, []
    graph = gb.Graph.from_csc(torch.arange(size + 1), torch.randint(size, (size,)))
    with threads(1):
        assert in_fork(sample)


def test_what_a_handler_raises_arrives_as_it_is():
    error = SystemExit(3)

    def handler(*_):
        raise error

    hub()
    with pytest.raises(SystemExit) as caught, sigint(handler):
        labor()
    assert caught.value is error


def test_ctrl_c_leaves_the_calls_of_other_threads_alone():
    expected = asdict(labor(slow_count(), seed=0))
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(labor, slow_count(), seed=0)
        assert_is_interrupted(labor)
        assert_same(asdict(other.result()), expected)


def test_ctrl_c_in_a_loops_body_stops_the_batch_that_is_being_made():
    # The first batch has no edges, and the second would take minutes.
    seeds = torch.cat([ZEROS + 1, ZEROS])
    loader = gb.NodeLoader(hub(), seeds, [10], labor=True, batch_size=SIZE)

    def train():
        for _ in loader:
            assert loader_threads() > 0
            time.sleep(HANG_SECONDS)

    assert_is_interrupted(train, after=0.3)
    assert loader_threads() == 0


def test_a_program_ends_while_its_threads_are_in_a_long_call_and_wait_for_a_rank(tmp_path):
    code = """
        import os, signal, sys, time, torch, torch.distributed as dist, graphbolt as gb

        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        torch.set_num_threads(1)
        zeros = torch.zeros(1_000_000, dtype=torch.long)
        hub = gb.Graph.from_edges(torch.arange(len(zeros)), zeros)
        gb.distributed.partition(gb.Graph.from_edges([0], [1]), sys.argv[1], 2)
        ended, ours = os.pipe()
        rank = int(os.fork() == 0)
        dist.init_process_group("gloo", f"file://{sys.argv[1]}/store", world_size=2, rank=rank)
        parts = gb.distributed.load(sys.argv[1])
        if rank:
            os.close(ours)
            os.read(ended, 1)  # It stalls for as long as the other lives.
            os._exit(0)
        seeds = torch.cat([zeros + 1, zeros])
        batches = iter(gb.NodeLoader(hub, seeds, [10], labor=True, batch_size=len(zeros)))
        next(batches)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            parts.sample_blocks([0], [1])
        except KeyboardInterrupt:
            print("interrupted")
        dist.destroy_process_group()
    """
    assert run_script(code, tmp_path) == "interrupted"


@on_ranks(2)
def test_ctrl_c_does_not_wait_for_a_rank_and_leaves_the_ranks_in_step(world):
    parts = world.partitioned(small_graph())
    batches = iter(gb.NodeLoader(parts, None, [3], batch_size=15))
    next(batches)  # Of four batches, only the last has not been asked for.
    for call in (lambda: parts.sample_blocks([0], [3]), lambda: list(batches)):
        if not world.is_last:
            assert_is_interrupted(call)
        dist.barrier()
        if world.is_last:
            # If the machine is slow enough, the other's side is stopped instead of finished.
            with contextlib.suppress(RuntimeError):
                call()
    got, expected = (it.sample_subgraph([0, 59], [3], seed=0) for it in (parts, small_graph()))
    assert_same(asdict(got), asdict(expected))
    if not world.is_last:
        assert_is_interrupted(lambda: gb.distributed.load(world.folder))


@on_ranks(2)
def test_ctrl_c_on_one_rank_ends_a_long_call_on_all(world):
    parts = world.partitioned(hub(), assignment=ZEROS)
    if world.is_last:
        with fails(RuntimeError, "rank 0: the call was interrupted"):
            labor(0, parts)
    else:
        assert_is_interrupted(lambda: labor(graph=parts))
    assert_same(asdict(labor(1, parts, seed=0)), asdict(labor(1, seed=0)))
