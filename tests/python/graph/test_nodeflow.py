"""NodeFlows made from sampled blocks, and the op that slices a block out of one."""

import itertools

import numpy as np
import pytest
import torch
from helpers import assert_same, fails, ids, ops, random_csc, strided
from processes import per_thread_count
from sparse_helpers import assert_matches, both_formats, both_widths

import graphbolt as gb

# A NodeFlow whose layers start at 0, 3 and 5.
INDPTR = [0, 0, 0, 0, 2, 3, 5, 5, 6]
INDICES = [0, 2, 1, 4, 3, 4]
BLOCK_ONE = {
    ("csr", False): ([0, 2, 2, 3], [4, 3, 4], [3, 4, 5]),
    ("csr", True): ([0, 2, 2, 3], [1, 0, 1], [0, 1, 2]),
    ("coo", False): ([5, 5, 7, 4, 3, 4], [3, 4, 5]),
    ("coo", True): ([0, 0, 2, 1, 0, 1], [0, 1, 2]),
}

remapped_or_not = pytest.mark.parametrize("remap", [False, True])


def naive_slice(indptr, indices, edge_ids, fmt, size, start, end, remap):
    edges = [(row, at) for row in range(start, end) for at in range(indptr[row], indptr[row + 1])]
    eids = [at if edge_ids is None else edge_ids[at] for _, at in edges]
    shifts = (start, start - size, min(eids, default=0)) if remap else (0, 0, 0)
    dst = [row - shifts[0] for row, _ in edges]
    src = [indices[at] - shifts[1] for _, at in edges]
    eids = [eid - shifts[2] for eid in eids]
    if fmt == "coo":
        return dst + src, eids
    return [offset - indptr[start] for offset in indptr[start : end + 1]], src, eids


def random_flow(rng, sizes):
    offsets = [0, *itertools.accumulate(sizes)]
    rows = [[] for _ in range(sizes[0])]
    for low, high, end in zip(offsets, offsets[1:], offsets[2:], strict=False):
        degrees = rng.integers(0, 5, end - high) * (high > low)
        rows += [rng.integers(low, max(high, low + 1), degree).tolist() for degree in degrees]
    return offsets, [0, *itertools.accumulate(map(len, rows))], list(itertools.chain(*rows))


@both_formats
@remapped_or_not
def test_the_model_gives_the_example(fmt, remap):
    assert naive_slice(INDPTR, INDICES, None, fmt, 2, 5, 8, remap) == BLOCK_ONE[fmt, remap]


@both_formats
@both_widths
@remapped_or_not
def test_example(fmt, remap, dtype):
    graph = ids(INDPTR, dtype), ids(INDICES, dtype)
    for edge_ids in (None, torch.arange(6, dtype=dtype)):
        result = ops.nodeflow_slice(*graph, edge_ids, fmt, 2, 5, 8, remap)
        assert_matches(tuple(result), BLOCK_ONE[fmt, remap], dtype)


@both_formats
@both_widths
@remapped_or_not
def test_slices_of_random_flows(fmt, remap, dtype):
    rng = np.random.default_rng(0)
    for trial in range(40):
        offsets, indptr, indices = random_flow(rng, rng.choice([0, 1, 4, 9], 4).tolist())
        edge_ids = (rng.permutation(len(indices)) * 2 + 5).tolist() if trial % 3 else None
        lists, view = (indptr, indices, edge_ids), strided if trial % 2 else torch.clone
        tensors = [None if each is None else view(ids(each, dtype)) for each in lists]
        for low, start, end in zip(offsets, offsets[1:], offsets[2:], strict=False):
            arguments = fmt, start - low, start, end, remap
            result = ops.nodeflow_slice(*tensors, *arguments)
            assert_matches(tuple(result), naive_slice(*lists, *arguments), dtype)
        assert_matches(tuple(tensors), lists, dtype)


@both_formats
@remapped_or_not
def test_a_large_block(fmt, remap):
    rng, size = np.random.default_rng(0), 40_000
    degrees = rng.integers(0, 16, size)
    indptr, count = np.append(0, degrees.cumsum()), degrees.sum()
    src, eids = rng.integers(0, size, count), rng.permutation(count)
    graph = np.append(np.zeros(size + 7, np.int64), indptr), src + 7, eids + 3
    dst = np.arange(size).repeat(degrees)
    if not remap:
        dst, src, eids = dst + size + 7, src + 7, eids + 3
    expected = (indptr, src, eids) if fmt == "csr" else (np.append(dst, src), eids)
    arguments = *map(ids, graph), fmt, size, size + 7, 2 * size + 7, remap
    for result in per_thread_count(lambda: ops.nodeflow_slice(*arguments)):
        assert_matches(tuple(result), expected)


@pytest.mark.parametrize("fmt", ["csc", "CSR", ""])
def test_an_unknown_format(fmt):
    with fails(RuntimeError, "csr"):
        ops.nodeflow_slice(ids(INDPTR), ids(INDICES), None, fmt, 2, 5, 8, False)


@both_formats
@remapped_or_not
@pytest.mark.parametrize(
    ("indptr", "edge_ids", "cause"),
    [
        ([], None, "indptr is empty"),
        ([*INDPTR[:8], 7], None, "must not exceed 6"),
        ([*INDPTR[:6], 6, 5, 6], None, "never decrease"),
        ([*INDPTR[:6], 99, 5, 6], None, "indptr["),
        ([*INDPTR[:5], -1, 5, 5, 6], None, "must not be negative"),
        ([INDPTR], None, "indptr must be 1-D"),
        (INDPTR, [0, 1, 2, 3, 4], "edge_ids has 5 elements"),
    ],
    ids=str,
)
def test_a_broken_flow(indptr, edge_ids, fmt, remap, cause):
    edge_ids = None if edge_ids is None else ids(edge_ids)
    with fails(RuntimeError, cause):
        ops.nodeflow_slice(ids(indptr), ids(INDICES), edge_ids, fmt, 2, 5, 8, remap)


def test_a_flow_has_one_width():
    with fails(RuntimeError, "indices must be int64"):
        ops.nodeflow_slice(ids(INDPTR), ids(INDICES, torch.int32), None, "csr", 2, 5, 8, False)


def shuffled_graph(dtype):
    """A graph whose edge ids are not its storage positions."""
    arrays = random_csc(400)
    dst = torch.repeat_interleave(arrays["indptr"].diff())
    order = torch.randperm(len(dst))
    src, dst = arrays["indices"][order].to(dtype), dst[order].to(dtype)
    return gb.Graph.from_edges(src, dst, num_nodes=400)


@both_widths
@pytest.mark.parametrize("options", [{}, {"replace": True}, {"labor": True}], ids=str)
@pytest.mark.parametrize("fanouts", [[3], [0], [2, 0, 4], [-1, 2], [3, 3, 3]], ids=str)
@pytest.mark.parametrize("seeds", [[], [10], [20, 3, 10, 20, 77]], ids=str)
def test_a_nodeflow_holds_the_blocks(seeds, fanouts, options, dtype):
    graph = shuffled_graph(dtype)
    batch = graph.sample_blocks(seeds, fanouts, **options)
    flow, blocks = batch.to_nodeflow(), batch.blocks
    assert isinstance(flow, gb.NodeFlow)
    assert_matches((flow.num_layers, flow.num_blocks), (len(fanouts) + 1, len(fanouts)))

    sizes = [*(block.num_src for block in blocks), len(seeds)]
    layers = [0, *itertools.accumulate(sizes)]
    edges = [0, *itertools.accumulate(len(block.indices) for block in blocks)]
    assert_matches((flow.layer_offsets, flow.block_offsets), (layers, edges))
    assert_matches(flow.node_mapping, [node for n in sizes for node in batch.nodes[:n].tolist()])
    assert_matches(flow.edge_mapping, [e for block in blocks for e in block.edge_ids.tolist()])
    degrees = [0] * sizes[0] + [d for block in blocks for d in block.indptr.diff().tolist()]
    assert_matches(flow.indptr, [0, *itertools.accumulate(degrees)])
    assert (flow.indices.dtype, flow.indices.shape) == (torch.int64, (edges[-1],))

    parent_src, parent_dst = (end.long() for end in graph.edges())
    for b, block in enumerate(blocks):
        indptr, src = block.indptr.long(), block.indices.long()
        dst, eids = torch.repeat_interleave(indptr.diff()), torch.arange(len(src))
        assert_same(flow.block(b, remap=True), (indptr, src, eids))
        assert_same(flow.block(b, "coo", remap=True), (torch.cat([dst, src]), eids))
        src, dst, eids = src + layers[b], dst + layers[b + 1], eids + edges[b]
        assert_same(flow.block(b), (indptr, src, eids))
        assert_same(flow.block(b, "coo"), (torch.cat([dst, src]), eids))
        assert_same(flow.indices[eids], src)
        assert_same(flow.node_mapping[src], parent_src[flow.edge_mapping[eids]])
        assert_same(flow.node_mapping[dst], parent_dst[flow.edge_mapping[eids]])


def test_the_nodeflow_of_a_path():
    flow = gb.Graph.from_edges([3, 2, 1], [2, 1, 0]).sample_blocks([0], [5, 5]).to_nodeflow()
    assert_matches((flow.layer_offsets, flow.block_offsets), ([0, 3, 5, 6], [0, 2, 3]))
    assert_matches((flow.indptr, flow.indices), ([0, 0, 0, 0, 1, 2, 3], [1, 2, 4]))
    assert_matches((flow.node_mapping, flow.edge_mapping), ([0, 1, 2, 0, 1, 0], [2, 1, 2]))
    assert_matches(flow.block(1, "coo"), ([5, 4], [2]))


def test_bad_arguments_to_block():
    flow = gb.Graph.from_edges([1, 2], [0, 1]).sample_blocks([0], [5, 5]).to_nodeflow()
    for b in (-1, 2):
        with fails(IndexError, b):
            flow.block(b)
    with fails(RuntimeError, "csc"):
        flow.block(0, "csc")
    with fails(TypeError, "b must be an integer"):
        flow.block(0.5)
