"""Kernels run on torch's current stream, from any thread and in any of torch's modes."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from devices import GPU, IS_REAL, both_places, fetched, moved, parts, stand_in
from graphs import seeds, shuffled
from helpers import assert_same, ops

from graphbolt import Graph, NodeLoader


def work(graph, listed):
    """Builds and reads every index whose results are the CPU's."""
    options = {"num_traversals": 2, "termination_prob": 0.5, "num_walks": 9, "k": 3}
    results = [
        graph.sample_blocks(listed, [4, 3], seed=1),
        graph.sample_subgraph(listed, [4, 3], labor=True, time="born", seed=1),
        graph.sample_neighbors(listed, -1, weight="w"),
        graph.random_walk(listed, 5, q=2.0, seed=1),
        graph.pinsage_neighbors(listed, seed=1, **options),
        ops.isin(listed, listed + 1),
    ]
    return parts(results)


def late(values):
    """A copy on the GPU, which holds zeros until the current stream has idled for a while."""
    values = values.to(GPU)
    copy = torch.zeros_like(values)
    if IS_REAL:
        torch.cuda._sleep(50_000_000)
    return copy.copy_(values)


@both_places
def test_kernels_come_after_earlier_work_on_the_stream(pinned):
    graph, expected = moved(shuffled(), pinned=pinned), work(shuffled(), seeds())
    for _ in range(2):
        with torch.Stream(GPU):
            assert_same(fetched(work(graph, late(seeds()))), expected)


@both_places
def test_threads_share_a_graph_and_its_indexes(pinned):
    graph, expected = moved(shuffled(), pinned=pinned), work(shuffled(), seeds())

    def on_own_stream(_):
        with torch.Stream(GPU):
            return fetched(work(graph, seeds().to(GPU)))

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(on_own_stream, range(8))), [expected] * 8)


def test_a_loader_prefetches_on_the_stream_of_its_caller():
    def epoch(graph, x):
        return parts(list(NodeLoader(graph, seeds(), [3], batch_size=9, features={"x": x}, seed=1)))

    x = torch.rand(shuffled().num_nodes, 3)
    stream = torch.Stream(GPU)
    with stream:
        assert_same(fetched(epoch(shuffled().to(GPU), late(x))), epoch(shuffled(), x))
    assert IS_REAL or stand_in.last_stream() == stream.stream_id


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("mode", [deterministic, torch.inference_mode])
def test_modes_of_torch(mode):
    def everything():
        given = shuffled()
        attributes = {"edge_attributes": given.edge_attributes}
        attributes["node_attributes"] = given.node_attributes
        graph = Graph.from_edges(*moved(given.edges()), **moved(attributes))
        listed, options = seeds().to(GPU), {"weight": "w", "seed": 1}
        others = [
            graph.sample_neighbors(listed, 3, replace=True, **options),
            graph.random_walk(listed, 3, **options),
            graph.sample_global_negatives(200_000, seed=1),
        ]
        return fetched([work(graph, listed), parts(others)])

    expected = everything()
    with mode():
        assert_same(everything(), expected)
