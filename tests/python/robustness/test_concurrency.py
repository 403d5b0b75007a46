"""DataLoader workers, plain forks and Python threads."""

import contextlib
import multiprocessing.util
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import assert_same, fused, ops, random_csc, sample
from processes import HANG_SECONDS, in_fork, threads

import graphbolt as gb


def weighted_graph():
    arrays = random_csc()
    return gb.Graph.from_csc(
        arrays["indptr"], arrays["indices"], edge_attributes={"w": arrays["w"]}
    )


class SameRequest(torch.utils.data.Dataset):
    """Every item samples the same seeds, so only the keys tell items apart."""

    def __init__(self):
        self.graph = weighted_graph()
        self.raw = fused(**random_csc())
        self.seeds = torch.arange(6000) % 3000

    def __len__(self):
        return 6

    def __getitem__(self, _):
        raw = sample(self.raw, self.seeds, [5]).indices
        blocks = self.graph.sample_blocks(self.seeds, [3, 3], weight="w").blocks
        return hash(tuple(raw.tolist())), hash(tuple(blocks[0].edge_ids.tolist()))


def epoch(dataset, context):
    loader = torch.utils.data.DataLoader(
        dataset,
        batch_size=None,
        num_workers=2,
        multiprocessing_context=context,
        timeout=HANG_SECONDS,
    )
    return [digest for item in loader for digest in item]


@pytest.fixture
def used_dataset():
    """The parent has already used its thread pool and its stream of keys."""
    dataset = SameRequest()
    with threads(2):
        dataset[0]
        yield dataset


def test_forked_workers_differ_by_worker_and_epoch_yet_repeat_by_seed(used_dataset):
    torch.manual_seed(1)
    first, second = epoch(used_dataset, "fork"), epoch(used_dataset, "fork")
    assert len(set(first + second)) == 24
    torch.manual_seed(1)
    assert epoch(used_dataset, "fork") == first


def test_spawned_workers_differ_and_match_forked_ones(used_dataset):
    torch.manual_seed(1)
    spawned = epoch(used_dataset, "spawn")
    assert len(set(spawned)) == 12
    torch.manual_seed(1)
    assert epoch(used_dataset, "fork") == spawned


@pytest.mark.parametrize(
    "name",
    ["uniform", "labor", "weighted", "in_subgraph", "negatives", "compact", "isin", "gather"],
)
def test_a_plain_fork_runs_a_large_raw_call_after_the_parent(name):
    graph, seeds, table = fused(**random_csc()), torch.arange(50_000) % 3000, torch.rand(3000, 16)
    call = {
        "uniform": lambda: sample(graph, seeds, [10]).indices,
        "labor": lambda: sample(graph, seeds, [10], labor=True).indices,
        "weighted": lambda: sample(graph, seeds, [10], weight="w").indices,
        "in_subgraph": lambda: graph.in_subgraph(seeds).indices,
        "negatives": lambda: graph.sample_negative_edges_uniform((seeds, seeds), 5, 99)[1],
        "compact": lambda: ops.unique_and_compact(seeds, seeds, seeds[:10])[1],
        "isin": lambda: ops.isin(seeds, seeds[:10]),
        "gather": lambda: ops.index_select(table, seeds),
    }[name]

    def run():
        ops.set_seed(3)
        return call().numpy()

    with threads(2):
        expected = run()
        assert np.array_equal(in_fork(run), expected)


def test_a_plain_fork_builds_its_own_derived_indexes():
    used, fresh, seeds = weighted_graph(), weighted_graph(), torch.arange(50_000) % 3000

    def run(graph):
        blocks = graph.sample_blocks(seeds, [5, 5], weight="w", seed=1).blocks
        flat = graph.sample_subgraph(seeds, [5, 5], seed=1)
        return np.concatenate([blocks[0].edge_ids.numpy(), flat.edge_index.numpy().ravel()])

    with threads(2):
        expected = run(used)
        assert np.array_equal(in_fork(lambda: run(fresh)), expected)


def test_threads_share_one_graph_from_its_first_use():
    graph, seeds = weighted_graph(), torch.arange(2000)

    def run(seed):
        layered = graph.sample_blocks(seeds, [4, 4], weight="w", seed=seed)
        flat = graph.sample_subgraph(seeds, [4, 4], labor=True, seed=seed)
        return layered.nodes, layered.blocks[0].indices, flat.nodes, flat.edge_index

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, range(24)))
    assert_same(results, [run(seed) for seed in range(24)])


def test_threads_share_one_stream_of_keys():
    graph = fused([0, 1000], torch.arange(1000))

    def run(_):
        return sample(graph, [0], [8]).indices.tolist()

    ops.set_seed(2)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, range(400)))
    ops.set_seed(2)
    assert sorted(results) == sorted(map(run, range(400)))


def test_each_of_eight_threads_sees_one_snapshot_while_setters_run():
    count, done = 40_000, threading.Event()
    indptr, seeds = torch.arange(0, count + 1, 20), torch.arange(2000)
    graph = fused(indptr, torch.zeros(count, dtype=torch.int64), w=torch.ones(count))

    def write():
        version = 0
        while not done.is_set():
            version += 1
            # The graph holds the only reference, so each setter frees the previous tensor.
            graph.set_indices(torch.full((count,), version))
            graph.set_csc_indptr(indptr.clone())
            graph.set_edge_attributes({"w": torch.ones(count), f"v{version}": torch.ones(count)})
        return version

    def read(labor):
        for _ in range(15):
            sub = sample(graph, seeds, [5], labor=labor, weight="w")
            assert len(sub.indices) == 5 * len(seeds)
            assert (sub.indices == sub.indices[0]).all()
            assert len(graph.in_subgraph(seeds).indices.unique()) == 1
            assert "w" in graph.edge_attributes()

    with ThreadPoolExecutor(9) as pool:
        writer = pool.submit(write)
        try:
            list(pool.map(read, [False, True] * 4))
        finally:
            done.set()
        assert writer.result() > 0


@contextlib.contextmanager
def meanwhile(call):
    """Another thread makes `call` over and over, and has made it once before the body starts."""
    started, done = threading.Event(), threading.Event()

    def repeat():
        try:
            while not done.is_set():
                call()
                started.set()
        finally:
            started.set()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            started.wait()
            yield
        finally:
            done.set()
        repeating.result()


@pytest.mark.parametrize("work", ["sampling", "indexing"])
def test_a_fork_while_another_thread_is_in_a_call(work):
    arrays, seeds = random_csc(20_000), torch.arange(20_000)
    indptr, indices, weights = arrays["indptr"], arrays["indices"], arrays["w"]
    graph = gb.Graph.from_csc(indptr, indices, edge_attributes={"w": weights})

    def run():
        blocks = graph.sample_blocks(seeds, [5, 5], weight="w", seed=1).blocks
        walks = graph.random_walk(seeds, 4, weight="w", q=2.0, seed=1)
        return hash(blocks[0].edge_ids.numpy().tobytes()), hash(walks.nodes.numpy().tobytes())

    def index():
        # A write that changes nothing still has every index built again.
        indices[:1].add_(0)
        weights[:1].add_(0)
        graph.random_walk(seeds[:1], 4, weight="w", q=2.0)

    with threads(2):
        expected = run()
        with meanwhile({"sampling": run, "indexing": index}[work]):
            assert [in_fork(run) for _ in range(8)] == [expected] * 8


# The allocator unmaps a tensor of this many int64 when it is freed, so a late read faults.
SENT_NODES, SENT_DEGREE = 4200, 1000


def last_sources(graph):
    seeds = torch.arange(SENT_NODES)
    if isinstance(graph, gb.Graph):
        return graph.sample_neighbors(seeds, 2, labor=True, seed=1).indices[-2:].tolist()
    return sample(graph, seeds, [2], labor=True).indices[-2:].tolist()


def sample_what_arrives(connection):
    with contextlib.suppress(EOFError):
        while True:
            connection.send(last_sources(connection.recv()))


@pytest.mark.parametrize("kind", ["from_csc", "loaded", "fused"])
def test_a_graph_is_sent_to_a_spawned_process_while_another_thread_samples_it(kind, tmp_path):
    def build(source):
        indptr = torch.arange(SENT_NODES + 1) * SENT_DEGREE
        indices = torch.full((SENT_NODES * SENT_DEGREE,), source)
        if kind == "fused":
            return fused(indptr, indices)
        graph = gb.Graph.from_csc(indptr, indices)
        if kind == "loaded":
            graph.save(tmp_path / "graph")
            return gb.load(tmp_path / "graph")
        return graph

    def send(source, connection):
        graph = build(source)

        def check():
            assert last_sources(graph) == [source] * 2

        with meanwhile(check):
            connection.send(graph)
        check()
        return connection.recv()

    def sender():
        # As in multiprocessing's own children: the parent's thread that passes files is not here.
        multiprocessing.util._run_after_forkers()
        torch.set_num_threads(1)
        context = torch.multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        receiver = context.Process(target=sample_what_arrives, args=(theirs,))
        receiver.start()
        theirs.close()
        with ours:
            answers = [send(source, ours) for source in range(1, 6)]
        receiver.join()
        return answers

    assert in_fork(sender) == [[source] * 2 for source in range(1, 6)]
