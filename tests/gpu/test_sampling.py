"""Neighbour sampling on a `Graph`: without weights, a GPU gives the CPU's bits."""

import itertools

import numpy as np
import pytest
import torch
from devices import GPU, OTHER_GPU, OnGpu, assert_as_on_cpu, both_places, needs_two_gpus
from graphs import HUB, NODES, arrays, hub, plain, seeds, shuffled
from helpers import FLOATS, INTEGERS, WIDTHS, assert_same, every_scheme, ids, ops, strided
from sampling_model import METHODS, random_model, random_scheme, random_times

from graphbolt import Graph

both_schemes = pytest.mark.parametrize("method", [Graph.sample_blocks, Graph.sample_subgraph])
plain_and_typed = pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])


def every_method(graph, seeds, fanouts, **options):
    return [
        graph.sample_neighbors(seeds, fanouts[0], **options),
        graph.sample_blocks(seeds, fanouts, **options),
        graph.sample_subgraph(seeds, fanouts, **options),
    ]


def as_tensors(value):
    if isinstance(value, dict):
        return {key: as_tensors(it) for key, it in value.items()}
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


@pytest.mark.quick
@both_places
@every_scheme
def test_hops(replace, labor, pinned):
    options = {"replace": replace, "labor": labor, "seed": 1, "pinned": pinned}
    assert_as_on_cpu(every_method, shuffled(), seeds(), [40, 3, 2], **options)


@every_scheme
@pytest.mark.parametrize("fanout", [-1, 0, 1, 2, 8, 31, 32, 33, 64, 255, 256, 1000])
def test_fanouts(fanout, replace, labor):
    options = {"replace": replace, "labor": labor}
    assert_as_on_cpu(Graph.sample_neighbors, plain(), seeds()[:14], fanout, **options)


@pytest.mark.parametrize("labor", [False, True])
@pytest.mark.parametrize("fanout", [10**6, 2**31, 2**40, 2**63 - 1])
def test_huge_fanouts_take_every_edge(fanout, labor):
    for width in WIDTHS:
        assert_as_on_cpu(every_method, shuffled(width), seeds(), [fanout] * 2, labor=labor)


@both_schemes
@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("fanouts", [[-1], [-1, 2], [2, -1], [0, 3], [3, 0, 3], [1] * 6], ids=str)
def test_lists_of_fanouts(method, fanouts, disjoint):
    assert_as_on_cpu(method, shuffled(), seeds(), fanouts, disjoint=disjoint)


@both_places
@pytest.mark.parametrize("direction", ["out", "both"])
def test_directions(direction, pinned):
    options = {"direction": direction, "pinned": pinned, "seed": 1}
    assert_as_on_cpu(every_method, shuffled(), seeds(), [3, 2], **options)
    assert_as_on_cpu(every_method, plain(), seeds(), [3, 2], time="born", **options)


def test_what_has_no_kernels_runs_on_the_cpu_as_its_error_says():
    graph, nodes = shuffled().to(GPU), seeds().to(GPU)
    for call in [
        Graph.subgraph,
        lambda graph, nodes: graph.sample_blocks(nodes, [2], edge_scale=True),
        lambda graph, nodes: graph.has_edges(nodes, nodes).shape,
        lambda graph, nodes: graph.sample_negatives(nodes, 2).shape,
        lambda graph, nodes: graph.sample_context(nodes, 3),
        lambda graph, nodes: graph.sample_history(nodes, None, [2], "born"),
        lambda graph, nodes: graph.sample_blocks(nodes, [2], time="born", hop_time="edge"),
        lambda graph, nodes: graph.random_walk(nodes, 2, time="born"),
        lambda graph, nodes: graph.add_edges(nodes[:0], nodes[:0]),
        lambda graph, nodes: graph.sample_subgraph(nodes, [2], induced=True),
        lambda graph, nodes: graph.personalized_pagerank(nodes, 2),
        lambda graph, nodes: graph.random_walk(nodes, 2, restart_prob=0.5),
        lambda graph, nodes: graph.sample_blocks(
            nodes, [2], direction="both", exclude=(nodes, nodes)
        ),
    ]:
        with pytest.raises(RuntimeError, match="on the CPU"):
            call(graph, nodes)
        assert call(graph.to("cpu"), nodes.to("cpu"))


@pytest.mark.parametrize("widths", list(itertools.product(WIDTHS, repeat=3)), ids=str)
def test_mixed_widths(widths):
    graph, listed = plain(*widths[:2]), seeds(widths[2])
    assert_as_on_cpu(Graph.in_subgraph, graph, listed)
    assert_as_on_cpu(every_method, graph, listed, [3, 2])
    assert_as_on_cpu(every_method, graph, listed, [3, 2], labor=True, time="born")


@pytest.mark.parametrize(
    "listed",
    [
        strided(seeds()),
        ids([9]).expand(5),
        seeds()[:0],
        seeds(torch.int16),
        torch.arange(NODES) % 7 == 0,
        [9, 3],
        [],
        np.array([9, 3]),
    ],
    ids=["strided", "expanded", "empty", "int16", "mask", "list", "empty-list", "numpy"],
)
def test_forms_of_seeds(listed):
    assert_as_on_cpu(Graph.in_subgraph, shuffled(), listed)
    assert_as_on_cpu(every_method, shuffled(), listed, [3, 2])
    assert_as_on_cpu(every_method, shuffled(), listed, [3, 2], labor=True, time="born")


@both_places
@every_scheme
@pytest.mark.parametrize("count", [0, 3])
def test_a_graph_with_no_edges(count, replace, labor, pinned):
    graph = Graph.from_edges([], [], num_nodes=count, edge_attributes={"w": torch.ones(0)})
    options = {"replace": replace, "labor": labor, "pinned": pinned}
    for weight in (None, "w"):
        assert_as_on_cpu(every_method, graph, torch.arange(count), [2, 2], weight=weight, **options)


@pytest.mark.quick
@both_places
def test_whole_rows(pinned):
    assert_as_on_cpu(Graph.in_subgraph, shuffled(), seeds(), pinned=pinned)


@every_scheme
@pytest.mark.parametrize("fanout", [10, 100])
def test_a_hub(fanout, replace, labor):
    options = {"replace": replace, "labor": labor}
    assert_as_on_cpu(Graph.sample_blocks, hub(), ids([0, 1, 4, 1]), [fanout, 2], **options)


@pytest.mark.parametrize("fanout", [-1, HUB // 2, HUB - 1, HUB])
def test_most_of_a_hub(fanout):
    assert_as_on_cpu(Graph.sample_subgraph, hub(), ids([1]), [fanout, 1])


@pytest.mark.parametrize("latest", [False, True])
def test_a_hub_with_times_and_exclusions(latest):
    sources = torch.arange(2, HUB, 3)
    options = {"time": "t", "times": ids([500, 3, 999]), "window": 400, "latest": latest}
    exclude = sources, torch.ones_like(sources)
    assert_as_on_cpu(Graph.sample_neighbors, hub(), ids([1, 1, 1]), 50, exclude=exclude, **options)


def test_a_batch_whose_ids_collide_in_many_blocks():
    graph = Graph.from_edges(*torch.randint(20_000, (2, 400_000)), num_nodes=20_000)
    assert_as_on_cpu(Graph.sample_blocks, graph, torch.randperm(20_000)[:1024], [15, 10, 5])


@pytest.mark.quick
@both_places
@pytest.mark.parametrize("labor", [False, True])
def test_exclusion(labor, pinned):
    graph = shuffled()
    exclude = [end[::3] for end in graph.edges()]
    options = {"exclude": exclude, "labor": labor, "pinned": pinned}
    assert_as_on_cpu(every_method, graph, seeds(), [40, 2], **options)


@both_places
@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_every_type_of_time(dtype, pinned):
    graph = plain(when=strided(arrays()["time"].to(dtype)))
    times = strided(torch.randint(100, seeds().shape).to(dtype))
    for options in ({}, {"latest": True}, {"window": 20}, {"window": 20.5, "latest": True}):
        options |= {"time": "when", "times": times, "pinned": pinned}
        assert_as_on_cpu(Graph.sample_subgraph, graph, seeds(), [4, 2], **options)


@pytest.mark.parametrize(
    "times",
    [ids([-(2**63), 2**63 - 1, 50]), torch.tensor([-torch.inf, torch.inf, 49.5]).double()],
    ids=["int64", "float64"],
)
@pytest.mark.parametrize("window", [None, 0, 2**63 - 1, float("inf")])
@pytest.mark.parametrize("time", ["t", "real"])
def test_extreme_times(time, times, window):
    graph, options = plain(real=arrays()["time"] - 50.0), {"times": times, "window": window}
    assert_as_on_cpu(Graph.sample_neighbors, graph, ids([9, 9, 9]), 5, time=time, **options)


def random_call(rng, model, time_dtype):
    """A method's name, its seeds, its fanouts and its options, by type."""
    listed, options = as_tensors(model.random_seeds(rng)), random_scheme(rng)
    options["disjoint"] = bool(rng.random() < 0.3)
    if rng.random() < 0.5:
        options["exclude"] = as_tensors(model.random_exclusion(rng))
    if rng.random() < 0.6:
        options["time"] = str(rng.choice(["t", "born", "mixed"]))
        options["times"] = {it: random_times(rng, len(listed[it]), time_dtype) for it in listed}
        options["window"] = [None, 3, 10][rng.integers(3)]
        options["latest"] = options["weight"] is None and bool(rng.random() < 0.4)
    return METHODS[rng.integers(3)], listed, model.random_fanouts(rng), options


@both_places
@plain_and_typed
@pytest.mark.parametrize("case", range(6))
def test_any_options_without_weights(case, typed, pinned):
    rng, time_dtype = np.random.default_rng(case), [torch.int64, torch.float32][case // 3]
    model = random_model(rng, typed, WIDTHS[case % 2], time_dtype)
    for _ in range(12):
        name, listed, fanouts, options = random_call(rng, model, time_dtype)
        fanouts = [model.given(hop) for hop in fanouts]
        options |= {it: model.given(options.get(it)) for it in ("times", "exclude")}
        if name == "sample_neighbors":
            fanouts = fanouts[0]
            del options["disjoint"]
        options |= {"weight": None, "pinned": pinned}
        assert_as_on_cpu(getattr(Graph, name), model.graph, model.given(listed), fanouts, **options)


@both_places
@plain_and_typed
@pytest.mark.parametrize("case", range(4))
def test_any_options_with_weights_fit_the_model(case, typed, pinned):
    rng, edges = np.random.default_rng(100 + case), 0
    model = random_model(rng, typed, WIDTHS[case % 2])
    model.graph = OnGpu(model.graph, pinned)
    for _ in range(10):
        name, listed, fanouts, options = random_call(rng, model, torch.int64)
        options |= {"weight": "w", "latest": False}
        edges += model.sample_and_check(name, listed, fanouts, **options)
    assert edges > 0


@both_places
def test_typed_seeds_may_be_missing_or_empty(pinned):
    graph = random_model(np.random.default_rng(0), typed=True).graph
    for listed in ({"item": ids([0, 3])}, {"tag": ids([1]), "user": ids([])}):
        assert_as_on_cpu(Graph.in_subgraph, graph, listed, pinned=pinned)
        assert_as_on_cpu(every_method, graph, listed, [3, 2], pinned=pinned)
    assert_as_on_cpu(every_method, graph, {}, [3, 2])


@every_scheme
@pytest.mark.parametrize("build", [plain, shuffled])
def test_csc_ops(build, replace, labor):
    csc, options = build().csc(), {"replace": replace, "labor": labor, "seed": 3}
    assert_as_on_cpu(ops.csc_sample_neighbors, *csc, seeds(), 4, **options)
    assert_as_on_cpu(ops.csc_sample_blocks, *csc, seeds(), [4, 3], **options)
    assert_as_on_cpu(ops.csc_sample_subgraph, *csc, seeds(), [4, 3], **options)


def test_csc_ops_on_strided_tensors():
    csc = [strided(it) for it in shuffled().csc()[:3]]
    assert_as_on_cpu(ops.csc_sample_blocks, *csc, None, strided(seeds()), [4, 3])
    assert_as_on_cpu(ops.csc_random_walk, *csc, None, strided(seeds()), 5)


def test_csc_ops_with_weights_equal_the_methods():
    graph, listed = shuffled().to(GPU), seeds().to(GPU)
    sample = graph.sample_neighbors(listed, 4, weight="w", seed=1)
    result = ops.csc_sample_neighbors(*graph.csc(weight="w"), listed, 4, seed=1)
    assert_same(result, [sample.indptr, sample.indices, sample.edge_ids])


def test_the_edge_index_of_a_block():
    def edge_indexes(graph, listed):
        return [block.edge_index for block in graph.sample_blocks(listed, [3, 2]).blocks]

    assert_as_on_cpu(edge_indexes, shuffled(torch.int32), seeds())


@needs_two_gpus
@both_places
def test_a_gpu_that_is_not_the_current_one(pinned):
    assert_as_on_cpu(every_method, shuffled(), seeds(), [3, 2], on=OTHER_GPU, pinned=pinned)


def test_what_is_added_to_a_pinned_graph_is_not_overlooked():
    grown, nodes = Graph.from_edges([1], [0]).pin_memory().add_edges([2], [0]), ids([0]).to(GPU)
    with pytest.raises(RuntimeError, match="pin_memory"):
        grown.sample_neighbors(nodes, 5)
    assert grown.pin_memory().sample_neighbors(nodes, 5).indices.tolist() == [1, 2]


@pytest.mark.parametrize("direction", ["in", "out", "both"])
def test_degrees(direction):
    assert shuffled().to(GPU).degrees(direction).cpu().equal(shuffled().degrees(direction))
