"""What LABOR shares between columns: one random number per source and call."""

import numpy as np
import pytest
import torch
from helpers import columns, fused, ops, sample, sources, temporal
from rows import assert_classes_fit, assert_whole_samples_fit, positions

with_and_without_replacement = pytest.mark.parametrize("replace", [False, True])
with_and_without_weights = pytest.mark.parametrize("weight", [None, "w"])


def graph_of(*rows, **options):
    """A raw graph with these source lists, whose weights depend on the source alone."""
    indices = torch.cat(rows)
    indptr = np.cumsum([0, *map(len, rows)])
    return fused(indptr, indices, w=1.0 + indices % 3, **options)


@with_and_without_replacement
@with_and_without_weights
@pytest.mark.parametrize(("degree", "k"), [(8, 2), (33, 16), (65, 33), (257, 17), (1001, 100)])
def test_equal_source_lists_get_the_same_sample(degree, k, weight, replace):
    row = torch.randperm(10_000)[:degree]
    graph = graph_of(row, row, row.flip(0))
    picked = sources(sample(graph, [0, 1, 2, 0], [k], replace=replace, labor=True, weight=weight))
    assert len(picked[0]) == k
    assert picked == [picked[0]] * 4


@with_and_without_replacement
def test_parallel_chunks_share_the_numbers(replace):
    sub = sample(graph_of(torch.arange(40)), [0] * 10_000, [5], replace=replace, labor=True)
    assert len(set(map(tuple, sources(sub)))) == 1


@with_and_without_replacement
def test_edge_types_share_the_numbers(replace):
    graph = graph_of(torch.arange(50).repeat(2), types=[0] * 50 + [1] * 50)
    picked = sample(graph, [0], [6, 6], replace=replace, labor=True).indices.tolist()
    assert sorted(picked[:6]) == sorted(picked[6:])


@with_and_without_replacement
def test_temporal_columns_share_the_numbers(replace):
    graph = graph_of(torch.arange(50), torch.arange(80), t=[0] * 100 + [9] * 30)
    sub = temporal(graph, [0, 1], [5, 5], [6], replace=replace, labor=True, edge_time="t")
    first, second = sources(sub)
    assert len(first) == 6
    assert first == second


@with_and_without_weights
def test_one_ranking_explains_every_fanout_and_degree(weight):
    """All algorithms must keep the lowest scores, so they must agree with each other exactly."""
    everything = torch.arange(300)
    graph, ranking = graph_of(everything), []
    for k in range(1, 301):
        ops.set_seed(3)
        (picked,) = sources(sample(graph, [0], [k], labor=True, weight=weight))
        (new,) = set(picked) - set(ranking)
        ranking.append(new)

    rows = [torch.randperm(300)[:n] for n in (2, 3, 8, 9, 17, 32, 33, 64, 65, 255, 256, 257)]
    for k in (1, 2, 16, 17, 32, 33, 64, 65, 100):
        ops.set_seed(3)
        picked = sources(sample(graph_of(*rows), None, [k], labor=True, weight=weight))
        assert picked == [sorted(sorted(row.tolist(), key=ranking.index)[:k]) for row in rows]


@with_and_without_weights
@pytest.mark.parametrize(("degree", "k"), [(3, 1), (9, 2), (65, 17), (300, 33), (1001, 100)])
def test_ties_go_to_the_lower_edge_id(degree, k, weight):
    graph = graph_of(torch.full((degree,), 7))
    for _ in range(10):
        (picked,) = columns(sample(graph, [0], [k], labor=True, weight=weight))
        assert sorted(picked) == list(range(k))


def test_parallel_edges_are_kept_together():
    graph = graph_of(torch.arange(20).repeat(2))
    for _ in range(20):
        (picked,) = columns(sample(graph, [0], [5], labor=True))
        first_copies = {e for e in picked if e < 20}
        assert len(first_copies) == 3
        assert {e - 20 for e in picked if e >= 20} < first_copies


def test_parallel_edges_hold_equal_tickets():
    graph = graph_of(torch.tensor([7, 7]))
    for _ in range(20):
        (picked,) = columns(sample(graph, [0], [4], replace=True, labor=True))
        assert sorted(picked) == [0, 0, 1, 1]


@with_and_without_replacement
@with_and_without_weights
@pytest.mark.parametrize(("start", "step"), [(2**32, 1), (5, 2**32), (2**62, 2**40)])
def test_sources_above_32_bits(start, step, weight, replace):
    weights = [1, 2, 3, 4.0] if weight else [1.0] * 4
    indices = start + step * torch.arange(4 * 8000)
    graph = fused(4 * torch.arange(8001), indices, w=weights * 8000)
    sub = sample(graph, None, [2], replace=replace, labor=True, weight=weight)
    assert torch.equal(sub.indices, indices[sub.original_edge_ids])
    picks = positions(sub.indptr, sub.original_edge_ids, 4)
    assert_whole_samples_fit(picks, weights, 2, replace, True)


@with_and_without_replacement
@pytest.mark.parametrize("step", [1, 2**16, 2**32])
@pytest.mark.parametrize(("degree", "k"), [(9, 2), (64, 16)])
def test_many_keys_on_the_same_regular_ids(degree, k, step, replace):
    graph, seeds = graph_of(step * torch.arange(degree)), torch.tensor([0])
    calls = (graph.sample_neighbors(seeds, [k], replace, True, True, None) for _ in range(2000))
    picks = np.array([sub.original_edge_ids.tolist() for sub in calls])
    assert_classes_fit(picks, np.ones(degree), k, replace, True)


def test_labor_meets_fewer_sources():
    graph = graph_of(*(torch.randperm(1000)[:100] for _ in range(200)))
    plain, labor = (sample(graph, None, [5], labor=labor).indices for labor in (False, True))
    assert len(plain) == len(labor)
    assert 3 * len(labor.unique()) < len(plain.unique())
