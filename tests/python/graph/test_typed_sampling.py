"""Neighbour sampling on typed graphs, against a naive model and exact distributions."""

import collections
import dataclasses

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit, assert_uniform, tally
from exact import distribution, independent
from helpers import assert_same, every_scheme, fails, ids, split
from processes import per_thread_count
from walk_models import BUYS, BY, lists, random_typed_graph, relations, shop

import graphbolt as gb

SEEDS = {"user": [0, 499, 17, 0], "item": [299, 1, 40], "tag": [3]}
FANOUT = {"buys": 3, "by": 9, "follows": -1, "marks": 0, "bans": 2}


@pytest.fixture(scope="module")
def graph():
    return random_typed_graph()


def eligible(graph, key, weight=None):
    """The ids of each node's in-edges of one type, without those of weight 0."""
    ((_, dst, weights),) = relations(graph, [key], weight)
    rows = collections.defaultdict(list)
    for edge, (v, w) in enumerate(zip(*lists([dst, weights]), strict=True)):
        if w > 0:
            rows[v].append(edge)
    return rows


def assert_valid_picks(picks, seeds, rows, k, replace):
    for picked, seed in zip(picks, seeds, strict=True):
        row = rows[seed]
        if not row or k == -1 or (k >= len(row) and not replace):
            assert picked == row
        else:
            assert len(picked) == k
            assert set(picked) <= set(row)
            assert replace or len(set(picked)) == k


def meet(nodes, sources):
    """Appends to `nodes` those that are new. Returns the position of each source."""
    position = {node: at for at, node in reversed(list(enumerate(nodes)))}
    for node in sources:
        if node not in position:
            position[node] = len(nodes)
            nodes.append(node)
    return [position[node] for node in sources]


def tensors_in(value):
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def every_sampler(graph, seeds, **options):
    results = [
        graph.sample_neighbors(seeds, 3, **options),
        graph.sample_blocks(seeds, [3, 2], **options),
        graph.sample_subgraph(seeds, [3, 2], **options),
    ]
    return tensors_in(results)


@pytest.mark.parametrize("seeds", [SEEDS, {"user": [5]}, {"item": []}, {}], ids=str)
def test_in_subgraph(graph, seeds):
    result = graph.in_subgraph(seeds)
    assert list(result) == list(graph.edge_types)
    for key, sub in result.items():
        rows = eligible(graph, key)
        assert split(sub.indptr, sub.edge_ids) == [rows[v] for v in seeds.get(key[2], [])]
        assert_same(sub.indices, graph.edges(key)[0][sub.edge_ids])


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
def test_each_edge_type_has_its_own_fanout(graph, weight, replace, labor):
    seeds = {name: range(count) for name, count in graph.node_types.items()}
    result = graph.sample_neighbors(seeds, FANOUT, replace=replace, labor=labor, weight=weight)
    for key, sub in result.items():
        picks, rows = split(sub.indptr, sub.edge_ids), eligible(graph, key, weight)
        assert_valid_picks(picks, seeds[key[2]], rows, FANOUT[key[1]], replace)
        assert_same(sub.indices, graph.edges(key)[0][sub.edge_ids])


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
def test_blocks_sample_for_every_node_met(graph, weight, replace, labor):
    fanouts = [FANOUT, dict.fromkeys(FANOUT, 2), FANOUT]
    batch = graph.sample_blocks(SEEDS, fanouts, replace=replace, labor=labor, weight=weight)
    nodes = {name: list(seeds) for name, seeds in SEEDS.items()}
    for layer, fanout in zip(reversed(batch.blocks), fanouts, strict=True):
        assert list(layer) == list(graph.edge_types)
        targets = {name: list(met) for name, met in nodes.items()}
        for key, block in layer.items():
            picks, rows = split(block.indptr, block.edge_ids), eligible(graph, key, weight)
            assert_valid_picks(picks, targets[key[2]], rows, fanout[key[1]], replace)
            sources = graph.edges(key)[0][block.edge_ids].tolist()
            assert block.indices.tolist() == meet(nodes[key[0]], sources)
        for (src, _, dst), block in layer.items():
            assert (block.num_src, block.num_dst) == (len(nodes[src]), len(targets[dst]))
    assert {name: met.tolist() for name, met in batch.nodes.items()} == nodes


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_subgraph_samples_only_for_new_nodes(graph, weight, replace, labor):
    fanouts = [FANOUT, dict.fromkeys(FANOUT, 2), FANOUT]
    batch = graph.sample_subgraph(SEEDS, fanouts, replace=replace, labor=labor, weight=weight)
    nodes = {name: list(seeds) for name, seeds in SEEDS.items()}
    bounds = {name: [0, len(seeds)] for name, seeds in SEEDS.items()}
    for hop, fanout in enumerate(fanouts):
        for key in graph.edge_types:
            src, dst = batch.edge_index[key].split(batch.num_sampled_edges[key], dim=1)[hop]
            edge_ids = batch.edge_ids[key].split(batch.num_sampled_edges[key])[hop]
            first, last = bounds[key[2]][-2:]
            picks = [edge_ids[dst == at].tolist() for at in range(first, last)]
            assert [edge for picked in picks for edge in picked] == edge_ids.tolist()
            rows = eligible(graph, key, weight)
            assert_valid_picks(picks, nodes[key[2]][first:last], rows, fanout[key[1]], replace)
            assert src.tolist() == meet(nodes[key[0]], graph.edges(key)[0][edge_ids].tolist())
        for name, met in nodes.items():
            bounds[name].append(len(met))
    assert {name: met.tolist() for name, met in batch.nodes.items()} == nodes
    assert batch.num_sampled_nodes == {name: np.diff(at).tolist() for name, at in bounds.items()}


def test_every_form_of_fanouts_and_seeds(graph):
    def run(seeds, fanouts):
        return tensors_in(graph.sample_blocks(seeds, fanouts, seed=1))

    expected = run({"user": [1, 4]}, [3, 2])
    assert_same(run({"user": np.isin(np.arange(500), [1, 4])}, [3, 2]), expected)
    assert_same(run({"tag": [], "user": ids([1, 4], torch.int32)}, [3, 2]), expected)
    assert_same(run({"user": [1, 4]}, [dict.fromkeys(graph.edge_types, 3), 2]), expected)
    assert_same(run({"user": [1, 4]}, dict.fromkeys(FANOUT, (3, 2))), expected)


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
def test_edge_types_draw_exactly_and_independently(weight, replace, labor):
    """Each item has its own sources, of two node types. Only `buys` has weights."""
    items, weights, marks = 6000, (1.0, 2.0, 5.0), ("tag", "marks", "item")
    ends = torch.arange(3 * items), torch.arange(3 * items) // 3
    graph = gb.Graph.from_typed_edges(
        {BUYS: ends, marks: ends}, edge_attributes={BUYS: {"w": weights * items}}
    )
    result = graph.sample_neighbors(
        {"item": range(items)}, {"buys": 2, "marks": 1}, replace=replace, labor=labor, weight=weight
    )
    picks = [tally(sub.edge_ids.view(items, -1).numpy() % 3, 3) for sub in result.values()]
    ones = (1, 1, 1)
    expected = independent(
        distribution(ones, weights if weight else ones, 2, replace, labor),
        distribution(ones, ones, 1, replace, labor),
    )
    assert_outcomes_fit(np.hstack(picks), expected)


@every_scheme
def test_hops_draw_independently(replace, labor):
    items = 3000
    graph = gb.Graph.from_typed_edges({BUYS: (range(4 * items), torch.arange(4 * items) // 4)})
    batch = graph.sample_blocks({"item": range(items)}, [1, 1], replace=replace, labor=labor)
    outer, inner = (layer[BUYS].edge_ids % 4 for layer in batch.blocks)
    assert_uniform(outer * 4 + inner, 16)


@every_scheme
def test_any_thread_count_and_either_width(replace, labor):
    seeds = {"user": torch.arange(4000) % 500, "item": torch.arange(4000) % 300}
    options = {"replace": replace, "labor": labor, "weight": "w", "seed": 5}
    first, *others = per_thread_count(lambda: every_sampler(random_typed_graph(), seeds, **options))
    assert_same(others, [first, first])
    narrow = every_sampler(random_typed_graph(torch.int32), seeds, **options)
    assert_same(narrow, [tensor.int() for tensor in first])


def test_on_openflights(dataset):
    data = dataset("openflights")
    keys = [
        ("airport", "route", "airport"),
        ("airline", "serves", "airport"),
        ("airport", "in_country", "country"),
    ]
    edges = {key: (data[f"{key[1]}_src"], data[f"{key[1]}_dst"]) for key in keys}
    batch = gb.Graph.from_typed_edges(edges).sample_subgraph({"country": range(225)}, [5, 5, 5])
    for key, (src, dst) in edges.items():
        taken, (sources, targets) = batch.edge_ids[key], batch.edge_index[key]
        assert len(taken) > 500
        assert batch.nodes[key[0]][sources].tolist() == src[taken].tolist()
        assert batch.nodes[key[2]][targets].tolist() == dst[taken].tolist()


@pytest.mark.parametrize(
    ("error", "seeds", "fanout", "options", "mention"),
    [
        (TypeError, [0], 1, {}, "dict"),
        (ValueError, {"shop": [0]}, 1, {}, "shop"),
        (ValueError, {"user": [True]}, 1, {}, "mask"),
        (RuntimeError, {"user": [2]}, 1, {}, "user"),
        (RuntimeError, {"item": [-1]}, 0, {}, "item"),
        (ValueError, {"user": [0]}, {"by": 1}, {}, "buys"),
        (
            ValueError,
            {"user": [0]},
            {"by": 1, BY: 1, "buys": 1},
            {},
            "fanouts names an edge type twice",
        ),
        (RuntimeError, {"user": [0]}, {"by": 1, "buys": -2}, {}, "-2"),
        (RuntimeError, {"user": [0]}, 1, {"weight": "price"}, "price"),
    ],
)
def test_bad_arguments(error, seeds, fanout, options, mention):
    graph = shop()
    with fails(error, mention):
        graph.sample_neighbors(seeds, fanout, **options)
    for sampler in (graph.sample_blocks, graph.sample_subgraph):
        with fails(error, mention):
            sampler(seeds, [fanout], **options)
