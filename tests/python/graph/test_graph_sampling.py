"""Sampling through `gb.Graph`, against examples and the composition of the raw operations."""

import numpy as np
import pytest
import torch
from helpers import (
    INDICES,
    INDPTR,
    WIDTHS,
    assert_same,
    every_scheme,
    ids,
    ops,
    random_csc,
    sample,
    strided,
)

import graphbolt as gb
from graphbolt._native import direct

WEIGHT_NAMES = ["w", "skewed", "mask"]


def user_edge_ids(raw, sub):
    original = (raw.edge_attributes() or {}).get("_ORIGINAL_EDGE_ID")
    found = sub.original_edge_ids if original is None else original[sub.original_edge_ids.long()]
    return found.to(raw.csc_indptr().dtype)


def composed_blocks(raw, nodes, fanouts, options):
    blocks = []
    for k in fanouts:
        sub = sample(raw, nodes, [k], **options)
        met, positions, _ = ops.unique_and_compact(sub.indices, nodes[:0], nodes)
        blocks.insert(0, [sub.indptr, positions, user_edge_ids(raw, sub), len(met), len(nodes)])
        nodes = met
    return [nodes, blocks]


def composed_subgraph(raw, nodes, fanouts, options):
    start, pairs, edge_ids, new_nodes = 0, [], [], [len(nodes)]
    for k in fanouts:
        sub = sample(raw, nodes[start:], [k], **options)
        met, src, _ = ops.unique_and_compact(sub.indices, nodes[:0], nodes)
        dst = torch.arange(start, len(nodes)).repeat_interleave(sub.indptr.diff())
        pairs.append(torch.stack([src, dst.to(src.dtype)]))
        edge_ids.append(user_edge_ids(raw, sub))
        new_nodes.append(len(met) - len(nodes))
        start, nodes = len(nodes), met
    return [nodes, torch.cat(pairs, 1), torch.cat(edge_ids), new_nodes, list(map(len, edge_ids))]


def block_fields(batch):
    blocks = [[b.indptr, b.indices, b.edge_ids, b.num_src, b.num_dst] for b in batch.blocks]
    return [batch.nodes, blocks]


def subgraph_fields(batch):
    counts = [batch.num_sampled_nodes, batch.num_sampled_edges]
    return [batch.nodes, batch.edge_index, batch.edge_ids, *counts]


def assert_matches_composition(graph, seeds, fanouts, seed=5, **options):
    raw = graph.fused
    nodes = ids(seeds, raw.indices().dtype)

    actual = graph.sample_neighbors(seeds, fanouts[0], seed=seed, **options)
    ops.set_seed(seed)
    sub = sample(raw, nodes, fanouts[:1], **options)
    assert_same(
        [actual.indptr, actual.indices, actual.edge_ids],
        [sub.indptr, sub.indices, user_edge_ids(raw, sub)],
    )

    actual = graph.sample_blocks(seeds, fanouts, seed=seed, **options)
    ops.set_seed(seed)
    assert_same(block_fields(actual), composed_blocks(raw, nodes, fanouts, options))

    actual = graph.sample_subgraph(seeds, fanouts, seed=seed, **options)
    ops.set_seed(seed)
    assert_same(subgraph_fields(actual), composed_subgraph(raw, nodes, fanouts, options))


def assert_edges_are_real(graph, seeds, fanouts, **options):
    """Each sampled edge, looked up by its id, joins the nodes that its positions name."""
    src, dst = graph.edges()
    batch = graph.sample_subgraph(seeds, fanouts, **options)
    assert_same(batch.nodes[batch.edge_index], torch.stack([src, dst])[:, batch.edge_ids])
    batch = graph.sample_blocks(seeds, fanouts, **options)
    for block in batch.blocks:
        assert_same(batch.nodes[: block.num_src][block.indices], src[block.edge_ids])
        targets = batch.nodes[: block.num_dst].repeat_interleave(block.indptr.diff())
        assert_same(targets, dst[block.edge_ids])


@pytest.fixture(scope="module", params=["from_csc", "from_edges"])
def graph(request):
    """A directed multigraph. Given as edges, it is shuffled and has int32 ids."""
    arrays = random_csc()
    weights = {name: arrays[name] for name in WEIGHT_NAMES}
    if request.param == "from_csc":
        return gb.Graph.from_csc(arrays["indptr"], arrays["indices"], edge_attributes=weights)
    src, dst = arrays["indices"], torch.arange(3000).repeat_interleave(arrays["indptr"].diff())
    order = torch.from_numpy(np.random.default_rng(0).permutation(len(src)))
    weights = {name: values[order] for name, values in weights.items()}
    return gb.Graph.from_edges(
        src[order].int(), dst[order].int(), num_nodes=3000, edge_attributes=weights
    )


@pytest.mark.parametrize("offsets", WIDTHS, ids=str)
@pytest.mark.parametrize("sources", WIDTHS, ids=str)
@pytest.mark.parametrize("seeds", WIDTHS, ids=str)
def test_examples_on_g(offsets, sources, seeds):
    graph = gb.Graph.from_csc(ids(INDPTR, offsets), ids(INDICES, sources))

    def edges(*values):
        return ids(values, offsets)

    def nodes(*values):
        return ids(values, sources)

    start = ids([3, 1, 0], seeds)
    for sub in (graph.in_subgraph(start), graph.sample_neighbors(start, -1)):
        expected = [edges(0, 2, 2, 5), nodes(1, 2, 1, 2, 3), edges(5, 6, 0, 1, 2)]
        assert_same([sub.indptr, sub.indices, sub.edge_ids], expected)

    outer = [edges(0, 2, 2, 4), nodes(1, 2, 3, 0), edges(5, 6, 3, 4), 4, 3]
    inner = [edges(0, 2), nodes(1, 2), edges(5, 6), 3, 1]
    batch = graph.sample_blocks(start[:1], [-1, -1])
    assert_same(block_fields(batch), [nodes(3, 1, 2, 0), [outer, inner]])

    edge_index = nodes([1, 2, 3, 0], [0, 0, 2, 2])
    batch = graph.sample_subgraph(start[:1], [-1, -1])
    expected = [nodes(3, 1, 2, 0), edge_index, edges(5, 6, 3, 4), [1, 2, 1], [2, 2]]
    assert_same(subgraph_fields(batch), expected)


def test_repeated_seeds_keep_their_own_columns():
    graph = gb.Graph.from_csc(INDPTR, INDICES)
    batch = graph.sample_subgraph([2, 3, 2], [-1])
    assert batch.nodes.tolist() == [2, 3, 2, 0, 1]
    assert batch.edge_index.tolist() == [[3, 1, 4, 0, 3, 1], [0, 0, 1, 1, 2, 2]]
    (block,) = graph.sample_blocks([2, 3, 2], [-1]).blocks
    assert (block.indptr.tolist(), block.indices.tolist()) == ([0, 2, 4, 6], [3, 1, 4, 0, 3, 1])


def test_counts_are_plain_ints(graph):
    batch = graph.sample_subgraph([0, 1], [2, 2, 2])
    assert type(batch.num_sampled_nodes) is type(batch.num_sampled_edges) is list
    assert [type(n) for n in batch.num_sampled_nodes + batch.num_sampled_edges] == [int] * 7
    (block,) = graph.sample_blocks([0, 1], [2]).blocks
    assert type(block.num_src) is type(block.num_dst) is int
    assert type(graph.num_nodes) is type(graph.num_edges) is int


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        lambda x: range(1, 8, 3),
        np.array,
        lambda x: np.array(x, np.int32),
        lambda x: np.array(x[::-1])[::-1],
        lambda x: ids(x, torch.int32),
        lambda x: strided(ids(x)),
        lambda x: torch.isin(torch.arange(3000), ids(x)),
        lambda x: np.isin(np.arange(3000), x),
    ],
    ids=["tuple", "range", "np64", "np32", "reversed", "int32", "strided", "mask", "np-mask"],
)
def test_every_form_of_seeds(graph, convert):
    def run(seeds):
        return [
            graph.in_subgraph(seeds).edge_ids,
            graph.sample_neighbors(seeds, 3, seed=1).edge_ids,
            block_fields(graph.sample_blocks(seeds, (3, 2), seed=1)),
            subgraph_fields(graph.sample_subgraph(seeds, (3, 2), seed=1)),
        ]

    assert_same(run(convert([1, 4, 7])), run([1, 4, 7]))


def test_in_subgraph_gives_the_users_edges_in_order(graph):
    seeds = [9, 10, 0, 9]
    src, dst = graph.edges()
    expected = [(dst == v).nonzero().flatten() for v in seeds]
    sub = graph.in_subgraph(seeds)
    assert sub.indptr.diff().tolist() == list(map(len, expected))
    assert_same(sub.edge_ids.long(), torch.cat(expected))
    assert_same(sub.indices, src[sub.edge_ids])


@every_scheme
@pytest.mark.parametrize("weight", [None, *WEIGHT_NAMES])
@pytest.mark.parametrize(("count", "fanouts"), [(12, [17, 2, 3]), (12, [100]), (2500, [5, 3])])
def test_composition_in_every_mode(graph, count, fanouts, weight, replace, labor):
    seeds = torch.cat([torch.arange(count), ids([9, 7, 9])])
    assert_matches_composition(graph, seeds, fanouts, replace=replace, labor=labor, weight=weight)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("seeds", [[], [10], [9, 9, 9], [7, 3, 7, 10, 0]], ids=str)
@pytest.mark.parametrize("fanouts", [[0], [-1], [0, 3], [3, 0, 2], [-1, 2], [1] * 8], ids=str)
def test_composition_at_the_edges(graph, seeds, fanouts, weight):
    assert_matches_composition(graph, seeds, fanouts, weight=weight)


@pytest.mark.parametrize("seed", [0, -1, 2**63 - 1])
def test_composition_with_any_seed(graph, seed):
    assert_matches_composition(graph, [0, 9], [3, 3], seed=seed)


@pytest.mark.parametrize("count", [3, 4000])
def test_composition_when_the_batch_is_small_beside_the_graph(count):
    nodes = torch.randperm(2_000_000)[:5000]
    src, dst = nodes[torch.randint(5000, (2, 40_000))]
    graph = gb.Graph.from_edges(src, dst, num_nodes=2_000_000)
    assert_matches_composition(graph, nodes[:count], [4, 4])


def test_graphs_of_different_sizes_take_turns(graph):
    small = gb.Graph.from_csc(INDPTR, INDICES)
    for seed in range(20):
        assert_matches_composition(small, [seed % 4], [2, 2], seed=seed)
        assert_matches_composition(graph, [seed, 2999], [4, 4], seed=seed)


def test_results_own_their_memory(graph):
    seeds = ids([0, 1], graph.fused.indices().dtype)
    first = subgraph_fields(graph.sample_subgraph(seeds, [4, 4]))[:3]
    expected = [tensor.clone() for tensor in first]
    graph.sample_subgraph([5, 6], [4, 4])
    graph.sample_blocks(seeds, [0]).nodes.fill_(7)
    assert_same(first, expected)
    assert seeds.tolist() == [0, 1]


@every_scheme
def test_sampled_edges_are_real(graph, replace, labor):
    options = {"replace": replace, "labor": labor, "weight": "mask"}
    assert_edges_are_real(graph, [9, 0, 9, 500], [5, 4, 3], **options)
    edge_ids = graph.sample_subgraph([9, 0], [5, 4, 3], **options).edge_ids
    assert graph.edge_attributes["mask"][edge_ids].all()


@every_scheme
@pytest.mark.parametrize("name", ["cora", "blogcatalog"])
def test_real_graphs(dataset, name, replace, labor):
    data = dataset(name)
    src, dst, num_nodes = data["src"], data["dst"], int(data["num_nodes"])
    weights = {"w": torch.rand(len(src))}
    graph = gb.Graph.from_edges(src, dst, num_nodes=num_nodes, edge_attributes=weights)
    assert_same(graph.edges(), (torch.from_numpy(src), torch.from_numpy(dst)))
    seeds = torch.randperm(num_nodes)[:256]
    for weight in (None, "w"):
        options = {"replace": replace, "labor": labor, "weight": weight}
        assert_matches_composition(graph, seeds, [10, 5], **options)
    assert_edges_are_real(graph, seeds, [10, 5], replace=replace, labor=labor)


@pytest.mark.parametrize("fanout", [-1, 0, 1, 5, 16, 17, 100])
def test_options_that_hide_nothing_change_no_draw(fanout):
    degrees = torch.arange(400)
    dst = torch.repeat_interleave(degrees)
    graph = gb.Graph.from_edges(dst.flip(0), dst)
    # Excluding edges of a node that is no seed changes only which loop draws.
    for options in ({}, {"exclude": ([], [])}, {"exclude": ([0], [399])}):
        ops.set_seed(3)
        plain = graph.sample_neighbors(degrees[:399], fanout)
        ops.set_seed(3)
        filtered = graph.sample_neighbors(degrees[:399].numpy(), fanout, **options)
        assert_same(vars_of(plain), vars_of(filtered))


def vars_of(sample):
    return sample.indptr, sample.indices, sample.edge_ids


def test_a_refused_call_draws_no_key():
    graph, seeds = gb.Graph.from_edges(range(100), [0] * 100), ids([0])
    ops.set_seed(3)
    expected = graph.sample_neighbors(seeds, 5).indices
    ops.set_seed(3)
    with pytest.raises(RuntimeError, match="out of range"):
        graph.sample_neighbors(seeds + 100, 5)
    assert_same(graph.sample_neighbors(seeds, 5).indices, expected)


def test_sampling_inside_a_function_transform():
    graph, seeds = gb.Graph.from_edges([1, 2], [0, 0]), ids([0])
    gradient = torch.func.grad(lambda x: x[graph.sample_neighbors(seeds, 5).indices].sum())
    assert gradient(torch.ones(3)).tolist() == [0, 1, 1]


def test_walking_inside_a_function_transform():
    graph, starts = gb.Graph.from_edges([0, 1], [1, 2]), ids([1])
    gradient = torch.func.grad(lambda x: x[graph.random_walk(starts, 1, seed=0).nodes].sum())
    assert gradient(torch.ones(3)).tolist() == [0, 1, 1]


def test_walks_keep_a_subclass_of_tensor():
    class Marked(torch.Tensor):
        pass

    walks = gb.Graph.from_edges([0], [1]).random_walk(ids([0]).as_subclass(Marked), 1)
    assert (type(walks.nodes), walks.nodes.tolist()) == (Marked, [[0, 1]])


def test_ops_are_called_the_usual_way_on_a_torch_without_the_direct_one(monkeypatch):
    assert direct(ops._sample_neighbors) is not ops._sample_neighbors
    monkeypatch.delattr(torch._C, "_dispatch_call_boxed")
    native = gb.Graph.from_edges([1], [0]).native
    assert_same(direct(ops._sample_neighbors)(native, ids([0]), 5)[1], ids([1]))
