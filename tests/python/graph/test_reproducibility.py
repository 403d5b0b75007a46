"""A result depends on the inputs and one key: not on threads, id widths or scheduling."""

import itertools

import pytest
import torch
from helpers import WIDTHS, assert_same, every_scheme, fused, ids, ops, random_csc, sample, temporal
from processes import in_fork, per_thread_count

import graphbolt as gb

ARRAYS = random_csc()
SEEDS = torch.arange(6000) * 7 % 3000

ROW = fused([0, 1000], torch.arange(1000))


def draw():
    return sample(ROW, [0, 0], [5]).indices.tolist()


def raw_graph(offsets=torch.int64, sources=torch.int64, typed=False):
    structure = {"indptr": ARRAYS["indptr"].to(offsets), "indices": ARRAYS["indices"].to(sources)}
    return fused(**ARRAYS | structure | {"types": ARRAYS["types"] if typed else None})


def widened(*tensors):
    return [tensor.long() for tensor in tensors]


def assert_invariant(run):
    """`run(offsets, sources, seeds)` gives one answer for all thread counts and id widths."""
    expected, *others = per_thread_count(lambda: run(torch.int64, torch.int64, torch.int64))
    assert_same(others, [expected] * 2)
    for offsets, sources in itertools.product(WIDTHS, WIDTHS):
        ops.set_seed(7)
        assert_same(run(offsets, sources, torch.int32), expected)


@every_scheme
@pytest.mark.parametrize("weight", [None, "w", "skewed", "mask"])
@pytest.mark.parametrize("fanouts", [[5], [40], [2, -1, 3]], ids=str)
def test_sample_neighbors(fanouts, weight, replace, labor):
    def run(offsets, sources, seeds):
        graph = raw_graph(offsets, sources, typed=len(fanouts) > 1)
        sub = sample(graph, SEEDS.to(seeds), fanouts, replace=replace, labor=labor, weight=weight)
        return widened(sub.indptr, sub.indices, sub.original_edge_ids)

    assert_invariant(run)


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
def test_temporal_sample_neighbors(weight, replace, labor):
    def run(offsets, sources, seeds):
        options = {"replace": replace, "labor": labor, "weight": weight, "edge_time": "time"}
        sub = temporal(raw_graph(offsets, sources), SEEDS.to(seeds), SEEDS % 100, [4], **options)
        return widened(sub.indptr, sub.indices, sub.original_edge_ids)

    assert_invariant(run)


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
def test_multi_hop(weight, replace, labor):
    def run(offsets, sources, seeds):
        indptr, indices = ARRAYS["indptr"].to(offsets), ARRAYS["indices"].to(sources)
        graph = gb.Graph.from_csc(indptr, indices, edge_attributes={"w": ARRAYS["w"]})
        options = {"replace": replace, "labor": labor, "weight": weight}
        start = SEEDS[:1500].to(seeds)
        layered = graph.sample_blocks(start, [3, 5], **options)
        flat = graph.sample_subgraph(start, [3, 5], **options)
        parts = [t for b in layered.blocks for t in (b.indptr, b.indices, b.edge_ids)]
        return widened(layered.nodes, *parts, flat.nodes, flat.edge_index, flat.edge_ids)

    assert_invariant(run)


def test_negatives():
    def run(offsets, sources, seeds):
        pairs = SEEDS.to(seeds), SEEDS.to(seeds)
        return widened(*raw_graph(offsets, sources).sample_negative_edges_uniform(pairs, 20, 999))

    assert_invariant(run)


def test_deterministic_operations():
    graph, values = raw_graph(), torch.randint(100_000, (300_000,))
    table = torch.rand(3000, 16)

    def run():
        built = gb.Graph.from_edges(values, values.flip(0) % 1000).fused
        return [
            graph.in_subgraph(SEEDS).original_edge_ids,
            [ops.unique_and_compact(values * s, values * s, SEEDS * s) for s in (1, 9973, 2**33)],
            ops.isin(values, SEEDS),
            ops.index_select(table, SEEDS),
            ops.index_select_csc(ARRAYS["indptr"], ARRAYS["w"], SEEDS, None),
            ops.expand_indptr(ARRAYS["indptr"], torch.int32, None, None),
            [built.csc_indptr(), built.indices(), built.edge_attributes()],
        ]

    expected, *others = per_thread_count(run)
    assert_same(others, [expected] * 2)


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
def test_small_and_large_calls_agree_on_their_common_columns(weight, replace, labor):
    graph, results = raw_graph(), []
    for count in (20, len(SEEDS)):
        ops.set_seed(1)
        sub = sample(graph, SEEDS[:count], [5], replace=replace, labor=labor, weight=weight)
        results.append(sub.original_edge_ids[: sub.indptr[20]])
    assert_same(*results)


def test_set_seed_starts_a_stream():
    runs = []
    for seed in (0, 1, 2, -1, 2**32, 2**63 - 1, -(2**63), 0):
        ops.set_seed(seed)
        runs.append([tuple(draw()) for _ in range(3)])
    assert runs[0] == runs[-1]
    assert len(set(itertools.chain(*runs))) == 7 * 3


def test_set_seed_and_torchs_generator_leave_each_other_alone():
    state = torch.get_rng_state()
    ops.set_seed(4)
    expected = draw()
    assert_same(torch.get_rng_state(), state)
    ops.set_seed(4)
    torch.manual_seed(99)
    assert draw() == expected


def test_a_random_call_takes_exactly_one_key():
    calls = [
        lambda: sample(ROW, [0] * 5000, [3]),
        lambda: sample(ROW, [0], [3], replace=True, labor=True),
        lambda: sample(ROW, [], [3]),
        lambda: sample(ROW, [0], [-1]),
        lambda: temporal(ROW, [0], [0], [3]),
        lambda: ROW.sample_negative_edges_uniform((ids([0]), ids([0])), 9, 9),
    ]
    ops.set_seed(4)
    _, expected = draw(), draw()
    for call in calls:
        ops.set_seed(4)
        call()
        ROW.in_subgraph(ids([0]))
        assert draw() == expected


# `set_seed` cannot be undone, but a forked child does not inherit it.
def test_torch_manual_seed_alone_makes_a_run_repeatable():
    graph = gb.Graph.from_edges(torch.arange(1000), torch.zeros(1000, dtype=torch.int64))

    def child():
        runs = []
        for seed in (1, 1, 2):
            torch.manual_seed(seed)
            negatives = ROW.sample_negative_edges_uniform((ids([0]), ids([0])), 9, 999)[1]
            blocks = graph.sample_blocks([0], [5, 5])
            runs.append([draw(), draw(), negatives.tolist(), blocks.nodes.tolist()])
        return runs

    first, again, other = in_fork(child)
    assert first == again
    assert first[0] != first[1]
    assert all(a != b for a, b in zip(first, other, strict=True))


def test_a_call_takes_one_draw_from_torchs_generator():
    def child():
        following = []
        for count in (None, 1, 5000):
            torch.manual_seed(1)
            if count:
                sample(ROW, [0] * count, [3])
            following.append(torch.rand(4).tolist())
        return following

    untouched, small, large = in_fork(child)
    assert small == large != untouched


def test_a_forked_child_can_start_its_own_stream():
    def run():
        ops.set_seed(8)
        return draw()

    assert in_fork(run) == run()


@pytest.mark.parametrize("method", ["sample_neighbors", "sample_blocks", "sample_subgraph"])
def test_a_seed_argument_overrides_and_leaves_both_generators(method):
    graph = gb.Graph.from_edges(torch.arange(1000), torch.zeros(1000, dtype=torch.int64))

    def run(seed):
        if method == "sample_neighbors":
            return graph.sample_neighbors([0], 5, seed=seed).indices.tolist()
        return getattr(graph, method)([0], [5], seed=seed).nodes.tolist()

    ops.set_seed(4)
    expected = draw()
    ops.set_seed(4)
    assert run(0) == run(0) != run(1)
    assert draw() == expected
    assert run(None) != run(None)

    def child():
        state = torch.get_rng_state().tolist()
        return run(0), torch.get_rng_state().tolist() == state

    assert in_fork(child) == (run(0), True)
