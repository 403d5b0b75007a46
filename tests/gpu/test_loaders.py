"""A loader follows its graph's device, and gives the batches that it gives on the CPU."""

import numpy as np
import pytest
import torch
from devices import GPU, Table, assert_as_on_cpu, both_places, fetched, parts
from graphs import NODES, hub, seeds, shuffled
from helpers import WIDTHS, assert_same, ids
from sampling_model import BOUGHT_BY, BUYS, FOLLOWS, random_model, random_times
from walk_models import graph_of

from graphbolt import Graph, LinkLoader, Negatives, NodeLoader, split_edges

OPTIONS = [
    {},
    {"blocks": True, "edge_features": ["w"]},
    {"labor": True, "prefetch": 0},
    {"disjoint": True, "replace": True},
    {"time": "t", "latest": True, "window": 30},
]


def epoch(kind, graph, inputs, fanouts=(3, 2), **options):
    """A pinned graph has no GPU to follow, so its loader is given one."""
    options = {"batch_size": 16, "shuffle": True, "seed": 1, **options}
    return list(kind(graph, inputs, fanouts, device=GPU if graph.is_pinned() else None, **options))


def with_times(options, count):
    return options | {"times": torch.randint(100, [count])} if "time" in options else options


def targets(graph, edge_type=None):
    return [end[:40] for end in graph.edges(edge_type)]


@both_places
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_nodes(options, pinned):
    options = with_times(options, len(seeds()))
    assert_as_on_cpu(epoch, NodeLoader, shuffled(), seeds(), pinned=pinned, **options)


@both_places
@pytest.mark.parametrize("options", [*OPTIONS, {"negatives": 0}, {"negatives": 40}], ids=str)
def test_links(options, pinned):
    graph, options = shuffled(), with_times(options, 40)
    assert_as_on_cpu(epoch, LinkLoader, graph, targets(graph), pinned=pinned, **options)


@both_places
@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("blocks", [False, True])
def test_typed_graphs(blocks, width, pinned):
    graph = random_model(np.random.default_rng(0), True, width).graph
    options = {"blocks": blocks, "pinned": pinned}
    listed = {"user": torch.arange(30), "tag": ids([1])}
    assert_as_on_cpu(epoch, NodeLoader, graph, listed, **options)
    edges = {key: targets(graph, key) for key in (BUYS, FOLLOWS)}
    assert_as_on_cpu(epoch, LinkLoader, graph, edges, **options)


@pytest.mark.quick
@both_places
def test_negatives_when_few_nodes_are_free(pinned):
    graph = graph_of([(0, node) for node in range(1, 27)], num_nodes=30)
    options = {"negatives": 60, "avoid": (ids([0]), ids([28])), "pinned": pinned}
    (batch,) = assert_as_on_cpu(epoch, LinkLoader, graph, (ids([0]), ids([1])), **options)
    assert set(batch["nodes"][batch["edge_label_index"][1, 1:]].tolist()) == {27, 29}


@both_places
def test_a_source_with_no_negative_and_one_with_few_among_many(pinned):
    linked = [(0, node) for node in range(1, 3000)] + [(1, node) for node in range(2, 2999)]
    options = {"negatives": 9, "pinned": pinned}
    targets = ids([0, 1]), ids([5, 5])
    (batch,) = assert_as_on_cpu(epoch, LinkLoader, graph_of(linked), targets, **options)
    assert batch["edge_label"].tolist() == [1] * 2 + [0] * 9


@both_places
@pytest.mark.parametrize("time", ["t", "born", "mixed"])
@pytest.mark.parametrize("times", ["each", "cut-off"])
def test_temporal_links_of_a_split_typed_graph(times, time, pinned):
    rng = np.random.default_rng(0)
    split = split_edges(random_model(rng, True).graph, 0.3, 0.3, edge_type=BUYS)
    edges = {BUYS: [end[:40] for end in split.val[BUYS]], FOLLOWS: targets(split.graph, FOLLOWS)}
    times = {key: random_times(rng, 40, torch.int64) for key in edges} if times == "each" else 9
    options = {"time": time, "times": times, "negatives": 3, "latest": True, "pinned": pinned}
    assert_as_on_cpu(epoch, LinkLoader, split.graph, edges, **options)


@both_places
@pytest.mark.parametrize("time", [None, "mixed"])
@pytest.mark.parametrize("kind", ["weighted", "shared", "given"])
def test_other_kinds_of_negatives(kind, time, pinned):
    rng = np.random.default_rng(0)
    split = split_edges(random_model(rng, True).graph, 0.3, 0.3, edge_type=BUYS)
    weight = {"item": torch.rand(30)}
    negatives = {
        "weighted": Negatives(3, weight=weight, historical=0.5 if time else 0, corrupt="both"),
        "shared": Negatives(50, weight=weight, shared=True),
        "given": {BUYS: torch.randint(-1, 30, (40, 3))},
    }[kind]
    options = {"time": time, "times": {BUYS: random_times(rng, 40, torch.int64)}} if time else {}
    edges = {BUYS: [end[:40] for end in split.val[BUYS]]}
    options |= {"negatives": negatives, "pinned": pinned}
    assert_as_on_cpu(epoch, LinkLoader, split.graph, edges, **options)


@both_places
def test_an_undated_mirror(pinned):
    users, items, t = torch.randint(20, (3, 200))
    edges = {BUYS: (users, items), BOUGHT_BY: (items, users)}
    graph = Graph.from_typed_edges(edges, edge_attributes={BUYS: {"t": t}})
    options = {"time": "t", "times": {BUYS: t}, "pinned": pinned}
    assert_as_on_cpu(epoch, LinkLoader, graph, {BUYS: edges[BUYS]}, **options)


@both_places
def test_targets_that_starve_each_other_are_refused(pinned):
    graph = Graph.from_edges(torch.arange(400) // 20, torch.arange(400) + 20, undirected=True)
    edges = [end[:400] for end in graph.edges()]
    with pytest.raises(RuntimeError, match="shuffle=True"):
        epoch(
            LinkLoader,
            graph.pin_memory() if pinned else graph.to(GPU),
            edges,
            shuffle=False,
            batch_size=40,
        )


def test_a_write_to_an_edge_attribute():
    graph = Graph.from_edges([3, 1, 2], [1, 0, 0], edge_attributes={"w": [1.0] * 3}).to(GPU)
    graph.edge_attributes["w"][1] = 0
    assert fetched(graph.sample_neighbors([0], -1, weight="w").edge_ids).tolist() == [2]


def test_links_beside_a_hub():
    edges = torch.arange(2, 22), torch.ones(20, dtype=torch.int64)
    assert_as_on_cpu(epoch, LinkLoader, hub(), edges, negatives=3)


@both_places
def test_tables_beside_the_graph(pinned):
    features = {"x": Table(torch.rand(NODES, 5))}
    assert_as_on_cpu(epoch, NodeLoader, shuffled(), None, [2], features=features, pinned=pinned)


@pytest.mark.parametrize("graph_place", ["cpu", "pinned", "gpu"])
@pytest.mark.parametrize("table_place", ["cpu", "pinned", "gpu", "numpy", "pinned-columns"])
@pytest.mark.parametrize("target", [torch.device("cpu"), GPU], ids=["to-cpu", "to-gpu"])
def test_graph_table_and_batches_in_any_places(graph_place, table_place, target):
    def placed(value, place):
        return {
            "cpu": lambda: value,
            "pinned": lambda: value.pin_memory(),
            "gpu": lambda: value.to(GPU),
            "numpy": lambda: value.numpy(),
            "pinned-columns": lambda: value.T.contiguous().pin_memory().T,
        }[place]()

    def batches(graph, x, device):
        options = {"batch_size": 16, "features": {"x": x}, "device": device, "seed": 1}
        return parts(list(NodeLoader(graph, seeds(), [3, 2], **options)))

    graph, x = shuffled(), torch.rand(NODES, 5)
    actual = batches(placed(graph, graph_place), placed(x, table_place), target)
    assert_same(fetched(actual, target), batches(graph, x, None))


def test_a_trained_table_gets_its_gradient():
    def gradient(graph, x):
        x = x.clone().requires_grad_()
        for batch in epoch(NodeLoader, graph, seeds(), features={"x": x}):
            batch.x.sum().backward()
        return x.grad

    assert_as_on_cpu(gradient, shuffled(), torch.rand(NODES, 2))


@both_places
def test_weighted_batches_hold_no_edge_of_weight_zero(pinned):
    graph = shuffled().pin_memory() if pinned else shuffled().to(GPU)
    batches = epoch(LinkLoader, graph, targets(graph), weight="w", edge_features=["w"])
    weights = torch.cat([fetched(batch.w) for batch in batches])
    assert len(weights) > 100
    assert (weights > 0).all()
