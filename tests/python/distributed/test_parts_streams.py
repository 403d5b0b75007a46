"""Times, exclusions, directions, histories and walks on parts equal the whole graph's."""

from datetime import timedelta

import numpy as np
import torch
from helpers import assert_same, fails
from ranks import on_ranks, outcomes, random_parts
from sampling_model import random_model, random_scheme
from streams import random_stream

import graphbolt as gb

DIRECTIONS = ["in", "out", "both"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def some_nodes(rng, counts):
    """A rank may have none of a type, or none at all."""
    return {name: rng.integers(count, size=pick(rng, 0, 2, 5)) for name, count in counts.items()}


def some_times(rng, nodes, given):
    each = given({name: rng.integers(-3, 28, len(ids)) for name, ids in nodes.items()})
    return pick(rng, each, each, int(rng.integers(25)), float(rng.random() * 25))


@on_ranks(3)
def test_hops_with_times_exclusions_and_directions(world):
    shared, own, compared = np.random.default_rng(0), np.random.default_rng([1, world.rank]), 0
    for case in range(4):
        model = random_model(shared, case % 2, [torch.int32, torch.int64][case // 2], torch.int32)
        parts = random_parts(world, model.graph, shared)
        for _ in range(25):
            options = random_scheme(shared) | {"direction": pick(shared, *DIRECTIONS)}
            options |= {"seed": int(own.integers(2**62)), "disjoint": own.random() < 0.3}
            seeds = some_nodes(own, model.counts)
            if time := pick(shared, None, "t", "born", "mixed"):
                options |= {"time": time, "times": some_times(own, seeds, model.given)}
                options |= {
                    "window": pick(shared, None, 6),
                    "hop_time": pick(shared, "seed", "edge"),
                }
                options["latest"] = options["weight"] is None and shared.random() < 0.4
            options["edge_scale"] = not options.get("latest") and shared.random() < 0.2
            if own.random() < 0.5:
                options["exclude"] = model.given(model.random_exclusion(own))
            fanouts = [model.given(hop) for hop in model.random_fanouts(shared)]
            method = pick(shared, "sample_blocks", "sample_subgraph")
            arguments = model.given(seeds), fanouts
            compared += outcomes(world, parts, model.graph, method, *arguments, **options)
    assert compared > 75


@on_ranks(2)
def test_histories_and_walks(world):
    shared, own, compared = np.random.default_rng(0), np.random.default_rng([1, world.rank]), 0
    for case in range(6):
        stream = random_stream(case)
        whole = stream.graph()
        graphs = world, random_parts(world, whole, shared), whole
        for direction in DIRECTIONS:
            nodes = some_nodes(own, stream.counts)
            options = {"latest": shared.random() < 0.5, "replace": shared.random() < 0.3}
            options |= {"window": pick(shared, None, 7), "seed": world.rank, "direction": direction}
            arguments = stream.given(nodes), some_times(own, nodes, stream.given), [3, 2]
            compared += outcomes(*graphs, "sample_history", *arguments, **options)

        route = {"length": 4}
        if stream.typed:
            route = {"metapath": [key for key in stream.edges if key != ("b", "to", "b")] * 2}
        for time, weight in [(None, None), (None, "w"), ("time", None), ("time", "w")]:
            options = {"time": time, "weight": weight, "seed": world.rank, **route}
            options |= {
                "restart_prob": pick(shared, 0, 0.3),
                "termination_prob": pick(shared, 0, 0.1),
            }
            starts = own.integers(7, size=pick(own, 0, 30, 30))
            options["times"] = (
                own.integers(-6, 5, len(starts)) if time and own.random() < 0.5 else None
            )
            compared += outcomes(*graphs, "random_walk", starts, **options)
    assert compared == 6 * 7


@on_ranks(2)
def test_node2vec(world):
    """The extreme factors and the hub make its walks take every way of drawing."""
    rng = np.random.default_rng(0)
    src, dst = random_model(rng).graph.edges()
    weights = {"w": torch.rand(len(src)).round(decimals=1)}
    whole = gb.Graph.from_edges(src, dst, undirected=True, edge_attributes=weights)
    parts, starts = random_parts(world, whole, rng), torch.arange(40 * world.rank, 80) % 40
    for p, q in [(0.5, 2), (4, 0.25), (1e-3, 1), (1, 1e3), (1e3, 1e-3)]:
        for more in ({}, {"weight": "w", "restart_prob": 0.1, "termination_prob": 0.05}):
            assert outcomes(world, parts, whole, "random_walk", starts, 5, p=p, q=q, seed=1, **more)


@on_ranks(2)
def test_a_csc_graph_with_dates(world):
    """Its edge ids are positions, and it has so many nodes that its walks go by degree."""
    rng, count = np.random.default_rng(0), 1 << 18
    days = np.datetime64("2024-01-01") + rng.integers(99, size=3 * count)
    sources = rng.integers(count, size=3 * count)
    whole = gb.Graph.from_csc(np.arange(count + 1) * 3, sources, edge_attributes={"time": days})
    graphs, seeds = (
        (world, world.partitioned(whole), whole),
        rng.integers(count, size=50) // (1 + world.rank),
    )
    options = {"time": "time", "times": days[:50], "window": timedelta(30), "direction": "both"}
    assert outcomes(*graphs, "sample_subgraph", seeds, [3, 3], seed=1, **options)
    assert outcomes(*graphs, "sample_blocks", [0, 1], [-1], exclude=(sources[:2], [0, 0]))
    assert outcomes(*graphs, "random_walk", seeds, 4, seed=1)
    with fails(RuntimeError, "beyond the year 9999"):
        graphs[1].sample_subgraph([0], [3], time="time", times=[10**15])


@on_ranks(2)
def test_an_undated_mirror_takes_its_times_from_other_parts(world):
    rng = np.random.default_rng(0)
    users, items, times = rng.integers(12, size=(3, 60))
    buys, seeds = ("user", "buys", "item"), {"user": np.arange(12), "item": [world.rank]}
    for name, ends, is_valid in [
        ("rev_buys", (items, users), True),
        ("bought_by", (items[::-1], users[::-1]), True),
        ("features", ([0, 1, 2], [13, 13, 12]), True),
        ("bought_by", (items[:9], users[:9]), False),
    ]:
        edges = {buys: (users, items), ("item", name, "user"): ends}
        whole = gb.Graph.from_typed_edges(edges, edge_attributes={buys: {"t": times}})
        parts = random_parts(world, whole, rng)
        for direction in DIRECTIONS:
            options = {"time": "t", "times": 6, "direction": direction}
            assert (
                outcomes(world, parts, whole, "sample_subgraph", seeds, [-1, -1], **options)
                == is_valid
            )


@on_ranks(2)
def test_a_row_sees_the_rows_of_its_own_time_that_it_links_to(world):
    rng = np.random.default_rng(0)
    orders = {"id": np.arange(20), "at": rng.integers(5, size=20)}
    lines = {"order": rng.integers(20, size=50), "at": rng.integers(5, size=50)}
    nodes = {"order": gb.NodeTable(orders, key="id", time="at")}
    nodes["line"] = gb.NodeTable(lines, time="at", links={"order": "order"})
    for reverse, direction in [(True, "in"), (False, "both")]:
        whole = gb.Graph.from_tables(nodes, reverse=reverse)
        parts, seeds = random_parts(world, whole, rng), {"line": np.arange(world.rank, 50)}
        options = {"time": "time", "direction": direction}
        assert outcomes(world, parts, whole, "sample_subgraph", seeds, [-1, -1], **options)
        options |= {"batch_size": 20, "seed": 0, "features": []}
        for ours, theirs in zip(
            *(gb.NodeLoader(it, seeds, [2, 2], **options) for it in (parts, whole)), strict=True
        ):
            assert_same(vars(ours), vars(theirs))
