"""DataLoader workers, plain forks and Python threads."""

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


def test_each_call_sees_one_snapshot_while_setters_run():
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
        for _ in range(30):
            sub = sample(graph, seeds, [5], labor=labor, weight="w")
            assert len(sub.indices) == 5 * len(seeds)
            assert (sub.indices == sub.indices[0]).all()
            assert len(graph.in_subgraph(seeds).indices.unique()) == 1
            assert "w" in graph.edge_attributes()

    with ThreadPoolExecutor(4) as pool:
        writer = pool.submit(write)
        try:
            list(pool.map(read, [False, True, False]))
        finally:
            done.set()
        assert writer.result() > 0
