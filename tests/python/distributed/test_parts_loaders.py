"""Loaders on parts: links, what the ranks compare, resuming, the cache and what `load` holds."""

import gc
import os
import time

import numpy as np
import pytest
import torch
from helpers import assert_same, fails
from ranks import TIMEOUT, on_ranks, random_parts, small_graph
from sampling_model import contents, epoch, random_model

import graphbolt as gb


def assert_links_alike(world, parts, whole, *arguments, **options):
    options = {"batch_size": 9, "shuffle": True, "seed": 3} | options
    ours = gb.LinkLoader(parts, *arguments, shard=True, **options)
    theirs = epoch(gb.LinkLoader(whole, *arguments, shard=(world.rank, world.size), **options))
    assert_same(epoch(ours), theirs)
    assert theirs


def kinds_of_negatives(rng, counts, given, is_dated):
    weight = given({name: rng.integers(3, size=count) for name, count in counts.items()})
    yield from (
        0,
        3,
        gb.Negatives(3, corrupt="both"),
        gb.Negatives(2, weight=weight, corrupt="src"),
    )
    yield gb.Negatives(80, shared=True, corrupt="both")
    if is_dated:
        yield gb.Negatives(4, historical=0.5, corrupt="both", weight=weight)


@on_ranks(2)
@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_link_batches_equal_the_whole_graphs(world, typed):
    rng = np.random.default_rng(0)
    model = random_model(rng, typed)
    parts, keys = random_parts(world, model.graph, rng), list(model.ends)[:2]
    targets = model.given({key: [it[:18] for it in model.ends[key]] for key in keys})
    each = model.given({key: rng.integers(20, size=18) for key in keys})
    rows = model.given({key: rng.integers(-1, 30, size=(18, 2)) for key in keys})
    for options in [
        {"blocks": True, "direction": "both", "edge_features": ["t"]},
        {"disjoint": True, "direction": "both", "weight": "w"},
        {"time": "t", "times": each},
        {"time": "born", "times": each, "direction": "out", "edge_features": ["w", "t"]},
        {"time": "t", "times": 12, "labor": True},
    ]:
        is_dated = options.get("time") == "t"
        for negatives in [rows, *kinds_of_negatives(rng, model.counts, model.given, is_dated)]:
            assert_links_alike(
                world, parts, model.graph, targets, [3, 2], negatives=negatives, **options
            )


@on_ranks(3)
def test_relations_and_held_out_edges(world):
    rng = np.random.default_rng(0)
    src, dst, kind, when = torch.from_numpy(rng.integers([14, 14, 4, 9], size=(300, 4)).T)
    graph = gb.Graph.from_edges(src, dst, edge_attributes={"kind": kind, "t": when})
    split = gb.split_edges(graph, 0.1, 0.3, seed=0)
    assert_links_alike(
        world,
        world.partitioned(split.graph),
        split.graph,
        split.val,
        [2],
        negatives=9,
        disjoint=True,
    )

    parts, triples = random_parts(world, graph, rng), (src[:20], dst[:20], kind[:20])
    for more in ({}, {"direction": "both"}, {"time": "t", "times": 7}):
        kinds = [
            3,
            gb.Negatives(40, shared=True),
            gb.Negatives(3, historical=0.5 * ("time" in more)),
        ]
        for negatives, inverses in zip(kinds, [[1, 0, 2, -1], [], None], strict=True):
            options = {"relation": "kind", "reverse_edge_types": inverses, "negatives": negatives}
            assert_links_alike(world, parts, graph, triples, [-1], batch_size=4, **options, **more)


@on_ranks(2)
def test_the_edge_attributes_of_a_csc_graph_are_fetched(world):
    indptr, indices, *_ = small_graph().csc()
    whole = gb.Graph.from_csc(indptr, indices, edge_attributes={"text": torch.rand(600, 3).half()})
    parts = random_parts(world, whole, np.random.default_rng(0))
    for direction in ("in", "out", "both"):
        options = {"direction": direction, "edge_features": ["text"]}
        assert_links_alike(world, parts, whole, (indices[:20], indices[20:40]), [3, 2], **options)


@on_ranks(2)
def test_ranks_with_targets_of_their_own(world):
    whole = small_graph()
    parts, (src, dst) = world.partitioned(whole), whole.edges()
    targets = [it[: 40 * world.rank] for it in (src, dst)]
    options = {"batch_size": 16, "seed": world.rank}
    batches = epoch(gb.LinkLoader(parts, targets, [3], **options))
    if world.is_last:
        assert_same(batches, epoch(gb.LinkLoader(whole, targets, [3], **options)))
    assert [it["batch_size"] for it in batches] == [[0, 0, 0], [16, 16, 8]][world.rank]
    with fails(RuntimeError, "the other targets of a batch hide"):
        gb.LinkLoader(parts, (src, dst) if world.is_last else targets, [3], batch_size=600)


@on_ranks(2)
def test_every_option_is_compared(world):
    parts = world.partitioned(small_graph())
    usual = {"fanouts": [3], "time": "w", "times": [0.5], "shard": True}
    for name, odd in {
        "fanouts": [4],
        "blocks": True,
        "disjoint": True,
        "direction": "out",
        "window": 0.25,
        "features": ["x"],
        "negatives": gb.Negatives(1, corrupt="src"),
        "times": [0.25],
        "shard": False,
    }.items():
        with pytest.raises(
            ValueError, match=f"rank 0 has {'inputs' if name == 'times' else name}="
        ):
            gb.LinkLoader(parts, ([0], [1]), **(usual | ({name: odd} if world.is_last else {})))
    # An option at its default is the same as one that is left out.
    same = {"replace": 0, "hop_time": "seed", "negatives": gb.Negatives(1)} if world.is_last else {}
    loaders = [gb.LinkLoader(parts, ([0], [1]), **usual, **same) for _ in range(2)]
    with fails(RuntimeError, "different loaders"):
        next(iter(loaders[world.rank]))
    assert len(list(loaders[0])) == 1


@on_ranks(2)
def test_a_restarted_job_goes_on_with_the_same_batches(world):
    def start():
        parts = gb.distributed.load(world.folder, timeout=TIMEOUT)
        return gb.LinkLoader(parts, whole.edges(), [3], batch_size=50, shuffle=True, shard=True)

    whole = small_graph()
    world.partitioned(whole)
    first = start()
    batches = iter(first)
    states = [(next(batches), first.state_dict())[1] for _ in range(2)]
    expected = [*map(contents, batches), *epoch(first)]

    second = start()
    second.load_state_dict(states[world.rank])
    with fails(RuntimeError, "the states of one checkpoint"):
        epoch(second)
    second.load_state_dict(states[1])
    assert_same(epoch(second) + epoch(second), expected)


@on_ranks(3)
def test_the_cache_changes_no_row_and_keeps_the_popular_ones(world):
    whole, rng = small_graph(600), np.random.default_rng(world.rank)
    tables = whole.node_attributes | {"wide": torch.rand(600, 250)}
    world.partitioned(whole, features={"wide": tables["wide"]})
    sent = []
    for cache in (0, 1, tables["wide"].nbytes // 5, 10**15):
        parts = gb.distributed.load(world.folder, cache=cache, timeout=TIMEOUT)
        for step in range(30):
            # Nine in ten of the nodes are among a tenth of all.
            nodes = np.concatenate([10 * rng.integers(60, size=90), rng.integers(600, size=10)])
            names = [["wide"], ["y", "wide"], ["x"]][step % 3 if step < 20 else 0]
            if step == 20:
                before = parts.bytes_sent
            assert_same(parts.fetch(nodes, names), {name: tables[name][nodes] for name in names})
        sent.append(sum(world.gather(parts.bytes_sent - before)))
    assert min(sent[:2]) > 5 * max(sent[2:]), sent
    with fails(RuntimeError, "cache must be 0 or more"):
        gb.distributed.load(world.folder, cache=-world.rank, timeout=TIMEOUT)


@on_ranks(2)
def test_the_cache_spends_nothing_on_what_is_not_fetched(world):
    attributes = {
        "item": {"x": torch.rand(100, 50), "unused": torch.rand(100, 900)},
        "user": {"x": torch.rand(9000, 50)},
    }
    edges = {("user", "buys", "item"): ([8999], [99])}
    whole = gb.Graph.from_typed_edges(edges, node_attributes=attributes)
    world.partitioned(whole, assignment={"item": [0, 1] * 50, "user": [0, 1] * 4500})
    x = attributes["item"]["x"]
    parts = gb.distributed.load(world.folder, cache=x.nbytes * 6 // 10, timeout=TIMEOUT)
    for step in range(8):
        before = parts.bytes_sent
        assert_same(parts.fetch({"item": range(100), "user": [step]}, ["x"])["x"]["item"], x)
    assert parts.bytes_sent - before < x.nbytes / 10


@on_ranks(2)
def test_walks_stop_exchanging_once_all_have_ended(world):
    path = gb.Graph.from_edges(range(20), range(1, 21), edge_attributes={"t": range(20)})
    parts, start = world.partitioned(path), [20 * world.rank]
    for options in ({}, {"time": "t"}):
        before, walks = parts._channel.exchanges, parts.random_walk(start, 5000, **options)
        assert parts._channel.exchanges - before < 200
        assert torch.equal(walks.nodes, path.random_walk(start, 5000, **options).nodes)


@on_ranks(2)
def test_the_ranks_compare_weights_avoided_pairs_and_batching(world):
    whole = small_graph()
    parts, mine = world.partitioned(whole), world.rank + 1
    for name, options in [
        ("inputs", {"shard": True, "negatives": gb.Negatives(1, weight=torch.arange(60) ** mine)}),
        ("inputs", {"shard": True, "avoid": ([0], [mine])}),
        ("batch_size", {"batch_size": mine}),
    ]:
        with fails(ValueError, f"rank 0 has {name}="):
            gb.LinkLoader(parts, ([1, 2], [3, 4]), [2], **options)


@on_ranks(2)
def test_load_gives_its_process_group_back(world):
    def held():
        return [len(os.listdir(f"/proc/self/{it}")) for it in ("task", "fd")]

    kept = world.partitioned(small_graph())
    epoch(gb.NodeLoader(kept, None, [2], batch_size=30))
    before = held()
    for _ in range(5):
        epoch(gb.NodeLoader(gb.distributed.load(world.folder), None, [2], batch_size=30))
        with fails(RuntimeError, "No such file"):
            gb.distributed.load(world.folder / "nowhere")
    deadline = time.monotonic() + TIMEOUT.total_seconds()
    while held() != before and time.monotonic() < deadline:
        gc.collect()
    assert held() == before
    assert len(kept.fetch([0, 59])["x"]) == 2


@on_ranks(1)
def test_nothing_is_prefetched_over_nccl(world):
    parts = world.partitioned(small_graph())
    parts._channel.is_on_gpu = True
    with fails(ValueError, "pass prefetch=0"):
        gb.NodeLoader(parts, None, [3], prefetch=1)
    assert [gb.NodeLoader(parts, None, [3], prefetch=it)._prefetch for it in (0, None)] == [0, 0]
