"""A graph of more than 2^31 edges, with int64 offsets and int32 ids, in a sparse file.

The near nodes have all but a few thousand of the edges. Those come from node 0, so they take no
room on the disk. The far nodes' edges start just before position 2^31, and come from far nodes.
"""

import itertools

import numpy as np
import pytest
import torch
from helpers import assert_same, every_scheme, fused, ops, sample, split

import graphbolt as gb

pytestmark = pytest.mark.huge

NEAR, FAR, DEGREE = 2048, 300, 40
START = 2**31 - DEGREE // 2
EDGES = START + FAR * DEGREE

FAR_INDPTR = torch.arange(FAR + 1) * DEGREE
INDPTR = torch.cat([torch.arange(NEAR) << 20, START + FAR_INDPTR])
SOURCES = torch.from_numpy(np.random.default_rng(0).integers(NEAR, NEAR + FAR, FAR * DEGREE)).int()
MASK = torch.arange(FAR * DEGREE) % 2 == 0
# The row that straddles 2^31, the last, and one between.
SEEDS = torch.tensor([NEAR, NEAR + FAR - 1, NEAR + 7], dtype=torch.int32)


def mapped(path, tail):
    """Zeros, and then `tail` at the far end."""
    with path.open("wb") as file:
        file.seek(START * tail.element_size())
        file.write(tail.numpy().tobytes())
    tensor = torch.from_file(str(path), shared=True, size=EDGES, dtype=tail.dtype)
    path.unlink()
    return tensor


@pytest.fixture(scope="module")
def indices(tmp_path_factory):
    return mapped(tmp_path_factory.mktemp("huge") / "indices", SOURCES)


@pytest.fixture(scope="module")
def mask(tmp_path_factory):
    return mapped(tmp_path_factory.mktemp("huge") / "mask", MASK)


@pytest.fixture(scope="module")
def graph(indices):
    return gb.Graph.from_csc(INDPTR, indices)


@pytest.fixture(scope="module")
def twin():
    """The same nodes, and only the far edges."""
    return gb.Graph.from_csc(torch.cat([torch.zeros(NEAR, dtype=torch.int64), FAR_INDPTR]), SOURCES)


def assert_real(src, dst, edge_ids):
    assert edge_ids.dtype == torch.int64
    assert edge_ids.min() >= START
    assert edge_ids.max() > 2**31
    assert src.tolist() == SOURCES[edge_ids - START].tolist()
    assert dst.tolist() == (NEAR + (edge_ids - START) // DEGREE).tolist()


def assert_rows(seeds, indptr, sources, edge_ids, fanout, replace=False):
    assert indptr.diff().tolist() == [fanout] * len(seeds)
    assert_real(sources, seeds.repeat_interleave(fanout), edge_ids)
    assert replace or all(len(set(row)) == fanout for row in split(indptr, edge_ids))


def test_every_in_edge(graph):
    assert (graph.num_nodes, graph.num_edges) == (NEAR + FAR, EDGES)
    for found in (graph.in_subgraph(SEEDS), graph.sample_neighbors(SEEDS, -1)):
        assert_rows(SEEDS, found.indptr, found.indices, found.edge_ids, DEGREE)


@every_scheme
def test_one_hop(graph, twin, replace, labor):
    found, expected = (
        it.sample_neighbors(SEEDS, 9, replace=replace, labor=labor, seed=1) for it in (graph, twin)
    )
    assert_rows(SEEDS, found.indptr, found.indices, found.edge_ids, 9, replace)
    assert_same(found.edge_ids - START, expected.edge_ids)


@every_scheme
def test_blocks(graph, twin, replace, labor):
    found, expected = (
        it.sample_blocks(SEEDS, [5, 5], replace=replace, labor=labor, seed=1)
        for it in (graph, twin)
    )
    assert_same(found.nodes, expected.nodes)
    for block, small in zip(found.blocks, expected.blocks, strict=True):
        seeds, sources = found.nodes[: block.num_dst], found.nodes[block.indices]
        assert_rows(seeds, block.indptr, sources, block.edge_ids, 5, replace)
        assert_same(block.edge_ids - START, small.edge_ids)


@every_scheme
def test_a_subgraph(graph, twin, replace, labor):
    found, expected = (
        it.sample_subgraph(SEEDS, [5, 5], replace=replace, labor=labor, seed=1)
        for it in (graph, twin)
    )
    assert_real(*found.nodes[found.edge_index], found.edge_ids)
    assert_same(found.edge_ids - START, expected.edge_ids)


def test_a_loader(graph):
    batches = list(gb.NodeLoader(graph, SEEDS, [5, 5], batch_size=2, seed=1))
    assert len(batches) == 2
    for batch in batches:
        assert_real(*batch.nodes[batch.edge_index], batch.edge_ids)


@every_scheme
def test_the_fused_graph(graph, indices, mask, replace, labor):
    for raw, weight in [(graph.fused, None), (fused(INDPTR, indices, mask=mask), "mask")]:
        assert raw.num_edges() == EDGES
        sub = sample(raw, SEEDS, [9], replace=replace, labor=labor, weight=weight)
        assert_rows(SEEDS, sub.indptr, sub.indices, sub.original_edge_ids, 9, replace)
        assert weight is None or MASK[sub.original_edge_ids - START].all()


def test_the_ops_on_plain_tensors(indices):
    assert_rows(SEEDS, *ops.csc_sample_neighbors(INDPTR, indices, None, None, SEEDS, 9), 9)
    sub = fused(INDPTR, indices).in_subgraph(SEEDS)
    assert_rows(SEEDS, sub.indptr, sub.indices, sub.original_edge_ids, DEGREE)
    assert_same(ops.index_select_csc(INDPTR, indices, SEEDS, None)[1], sub.indices)
    assert_same(ops.index_select(indices, sub.original_edge_ids), sub.indices)


@pytest.mark.parametrize("replace", [False, True])
def test_one_row_of_more_than_two_billion_edges_is_drawn_from_evenly(indices, replace):
    raw, count = fused(torch.tensor([0, EDGES]), indices), 2000
    found = sample(raw, [0], [count], replace=replace).original_edge_ids
    assert len(found.unique()) == count
    bounds = itertools.pairwise(range(0, EDGES + 1, EDGES // 4))
    assert all(400 < ((found >= low) & (found < high)).sum() < 600 for low, high in bounds)
