"""Walks, PinSAGE and negatives depend on their inputs and one key, and on nothing else."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import assert_same, ops
from processes import in_fork, per_thread_count, threads
from walk_models import fields, lists, random_graph, random_typed_graph

STARTS = torch.arange(6001) % 300
PINSAGE = {"num_traversals": 3, "termination_prob": 0.3, "num_walks": 9, "k": 4}


def walk(length=12, **options):
    return lambda graph, **key: fields(graph.random_walk(STARTS, length, **options, **key))


def pinsage(**options):
    return lambda graph, **key: graph.pinsage_neighbors(STARTS, **PINSAGE, **options, **key)


def exact(count, **options):
    return lambda graph, **key: graph.sample_global_negatives(count, **options, **key)


def slots(**options):
    op = ops.global_uniform_negative_sampling
    return lambda graph, **key: op(graph.native, 0, 50_000, **options, **key)


def dense(dtype=torch.int64):
    """Just under a quarter of the pairs are not edges."""
    return random_graph(dtype, nodes=200, edges=100_000)


CASES = {
    "uniform": (random_graph, walk()),
    "weighted": (random_graph, walk(weight="w", termination_prob=0.05)),
    "stepwise": (random_graph, walk(termination_prob=[0.0, 0.2] * 6)),
    "metapath": (random_typed_graph, walk(metapath=["by", "follows", "buys"] * 3, weight="w")),
    "node2vec": (random_graph, walk(p=2.0, q=0.5)),
    "node2vec-return": (random_graph, walk(p=0.05, q=2.0, weight="w", termination_prob=0.05)),
    "node2vec-exact": (random_graph, walk(2, p=1e300, q=1e300)),
    "pinsage": (random_graph, pinsage()),
    "pinsage-typed": (random_typed_graph, pinsage(metapath=["by", "buys"])),
    "slots": (random_graph, slots()),
    "slots-short": (dense, slots(redundancy=0.5)),
    "slots-replace": (dense, slots(replace=True)),
    "negatives": (random_graph, exact(50_000)),
    "negatives-enumerated": (dense, exact(5000)),
    "negatives-replace": (dense, exact(50_000, replace=True)),
}

every_case = pytest.mark.parametrize(("build", "call"), CASES.values(), ids=CASES)


def differ(first, second):
    return not all(map(torch.equal, first, second))


@every_case
def test_any_thread_count_and_either_width(build, call):
    """Each run has a new graph, so that its indexes are built with that many threads too."""
    first, *others = per_thread_count(lambda: call(build()))
    assert_same(others, [first, first])
    ops.set_seed(7)
    assert_same(call(build(torch.int32)), [tensor.int() for tensor in first])


@every_case
def test_a_seed_fixes_the_result_and_leaves_the_stream_alone(build, call):
    graph = build()
    ops.set_seed(1)
    first, second = call(graph), call(graph)
    assert differ(first, second)
    ops.set_seed(1)
    seeded = call(graph, seed=-5)
    assert_same(call(graph), first)
    assert_same(call(graph, seed=-5), seeded)
    assert differ(call(graph, seed=6), seeded)


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"p": 0.1, "q": 3.0}], ids=str)
def test_a_walk_does_not_depend_on_the_others(options):
    graph = random_graph()
    expected = graph.random_walk(STARTS, 10, seed=2, **options).edge_ids
    starts = STARTS[:333].clone()
    starts[::2] = graph.num_nodes - 1
    assert_same(graph.random_walk(starts, 10, seed=2, **options).edge_ids[1::2], expected[1:333:2])


def test_threads_race_to_build_the_indexes():
    calls = [call for build, call in CASES.values() if build is random_graph]
    graph, fresh = random_graph(), random_graph()
    expected = [call(graph, seed=3) for call in calls]
    with threads(1), ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(lambda call: call(fresh, seed=3), calls)), expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_builds_indexes_and_walks():
    def run(graph):
        walks = graph.random_walk(STARTS, 4, weight="w", q=2.0, seed=3)
        return lists([walks.edge_ids, *graph.sample_global_negatives(9000, seed=3)])

    expected, fresh = run(random_graph()), random_graph()
    assert in_fork(lambda: run(fresh)) == expected
