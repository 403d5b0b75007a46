"""A partitioned graph gives each rank exactly what the whole graph would."""

import itertools
import os
import pickle
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from helpers import FLOATS, INTEGERS, assert_same, fails, ids, random_csc, strided
from processes import HANG_SECONDS, threads
from ranks import LOOPBACK, TIMEOUT, assert_trains_alike, on_ranks, small_graph
from sampling_model import contents, epoch, random_model

import graphbolt as gb

ROOT = Path(__file__).resolve().parents[3]
METHODS = ("sample_blocks", "sample_subgraph")


def assert_samples_alike(parts, whole, seeds, fanouts, methods=METHODS, **options):
    for method in methods:
        got, expected = (getattr(it, method)(seeds, fanouts, **options) for it in (parts, whole))
        assert type(got) is type(expected)
        try:
            assert_same(asdict(got), asdict(expected))
        except AssertionError as error:
            raise AssertionError(f"{method}({seeds}, {fanouts}, {options}) differs") from error


def schemes(*weights):
    for replace, labor, weight in itertools.product([False, True], [False, True], weights):
        yield {"replace": replace, "labor": labor, "weight": weight}


@on_ranks(1, 2, 3)
@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_samples_equal_the_whole_graphs(world, typed):
    """Each of these graphs has hubs of over 256 edges, repeated edges and weights of 0."""
    shared, own = np.random.default_rng(0), np.random.default_rng([1, world.rank])
    for width, is_assigned in itertools.product([torch.int32, torch.int64], [False, True]):
        model = random_model(shared, typed, width)
        owners = {name: shared.integers(world.size, size=n) for name, n in model.counts.items()}
        assignment = model.given(owners) if is_assigned else None
        parts = world.partitioned(model.graph, assignment=assignment)
        for scheme in schemes(None, "w"):
            fanouts = [model.given(hop) for hop in model.random_fanouts(shared)]
            seeds, key = model.given(model.random_seeds(own)), int(own.integers(2**63))
            options = {"disjoint": bool(shared.random() < 0.4), "seed": key, **scheme}
            assert_samples_alike(parts, model.graph, seeds, fanouts, **options)


@on_ranks(1, 2, 3)
@pytest.mark.parametrize(
    ("offsets", "nodes", "is_assigned"),
    [(torch.int64, torch.int32, False), (torch.int32, torch.int32, True)],
    ids=["ranges", "assigned"],
)
def test_samples_equal_those_of_a_csc_graph(world, offsets, nodes, is_assigned):
    """Its edge ids are positions. Its first rows have lengths around the kernels' thresholds."""
    arrays = random_csc()
    indptr, indices = arrays.pop("indptr").to(offsets), arrays.pop("indices").to(nodes)
    # Some parts see only equal weights, though the whole graph does not.
    arrays["flat"] = torch.where(torch.arange(len(indices)) < len(indices) - 50, 1.0, 0.0)
    whole = gb.Graph.from_csc(indptr, indices, edge_attributes=arrays)
    assignment = torch.randint(world.size, (3000,)) if is_assigned else None
    parts = world.partitioned(whole, assignment=assignment)
    torch.manual_seed(world.rank)
    for at, scheme in enumerate(schemes(None, "w", "skewed", "mask", "flat")):
        seeds = torch.cat([torch.randint(3000, (30,)), torch.arange(12)])
        fanouts = [[3, 10], [40, 2], [300, 1]][at % 3]
        method = [METHODS[at % 2]]
        assert_samples_alike(parts, whole, seeds, fanouts, method, seed=at - world.rank, **scheme)


@on_ranks(2)
def test_large_batches_are_equal_with_any_thread_count(world):
    whole = small_graph(20_000)
    parts = world.partitioned(whole)
    seeds = torch.arange(world.rank, 20_000, 2)
    with threads(1 + 3 * world.rank):
        for scheme in ({}, {"labor": True}, {"weight": "w"}):
            assert_samples_alike(parts, whole, seeds, [4, 4], seed=world.rank, **scheme)
        assert_same(parts.fetch(seeds)["x"], whole.node_attributes["x"][seeds])


@on_ranks(2)
def test_seeds_come_in_every_form(world):
    whole = small_graph()
    parts = world.partitioned(whole)
    mask = torch.arange(60) % 7 == world.rank
    for seeds in (mask, np.array([59, 0]), ids([5, 5, 5], torch.int32), strided(ids([40, 2]))):
        assert_samples_alike(parts, whole, seeds, [3, 0, -1], seed=2**64 - 1)


@on_ranks(2)
def test_torch_seeds_a_call_that_has_no_seed(world):
    whole, samples = small_graph(), []
    for graph in (world.partitioned(whole), whole):
        torch.manual_seed(world.rank)
        samples.append([graph.sample_subgraph([0, 59], [3, 3]).edge_ids for _ in range(2)])
    assert_same(*samples)
    assert not torch.equal(*samples[0])


@on_ranks(2, 3)
def test_ranks_with_no_seeds(world):
    whole = small_graph()
    parts = world.partitioned(whole)
    for seeds in ([0, 30, 59] if world.is_last else [], []):
        assert_samples_alike(parts, whole, seeds, [3, 3], seed=1)
        assert_same(parts.fetch(seeds)["x"], whole.node_attributes["x"][ids(seeds)])


@on_ranks(2, 3)
def test_empty_parts(world):
    lone = gb.Graph.from_edges([0], [0], edge_attributes={"w": [1.0]}, node_attributes={"y": [7]})
    cases = [(small_graph(), torch.full((60,), at)) for at in (0, world.size - 1)]
    for whole, assignment in [*cases, (lone, None)]:
        parts = world.partitioned(whole, assignment=assignment)
        counts = world.gather(len(parts.owned_nodes()))
        assert sorted(counts) == [0] * (world.size - 1) + [whole.num_nodes]
        for scheme in ({}, {"labor": True, "weight": "w"}):
            assert_samples_alike(parts, whole, [0], [3, 3], seed=world.rank, **scheme)
        assert_same(parts.fetch([0])["y"], whole.node_attributes["y"][:1])


@on_ranks(2)
def test_types_with_no_nodes_or_no_edges(world):
    edges = {("a", "to", "b"): ([0, 1], [1, 1]), ("c", "into", "a"): ([], [])}
    whole = gb.Graph.from_typed_edges(edges, num_nodes={"a": 2, "b": 3, "c": 0})
    parts = world.partitioned(whole)
    assert_samples_alike(parts, whole, {"b": [1, 2], "c": []}, [1, 1], seed=world.rank)
    assert parts.fetch({"a": [0]}) == {}


@on_ranks(2, 3)
def test_a_hop_takes_four_exchanges_whatever_it_holds(world):
    def exchanges(call, *arguments, **options):
        with mock.patch.object(dist, "all_to_all_single", wraps=dist.all_to_all_single) as spy:
            call(*arguments, **options)
        return spy.call_count

    for typed in (False, True):
        model = random_model(np.random.default_rng(0), typed)
        parts = world.partitioned(model.graph)
        for count, hops in itertools.product([0, 6], [1, 2, 3]):
            seeds = model.given({name: torch.arange(count) for name in model.counts})
            assert exchanges(parts.sample_blocks, seeds, [5] * hops) == 4 * hops + 2
            options = {"labor": True, "weight": "w"}
            assert exchanges(parts.sample_subgraph, seeds, [5] * hops, **options) == 4 * hops + 2
        assert exchanges(parts.fetch, seeds) == exchanges(parts.fetch, seeds, ["born"]) == 6


@on_ranks(1, 2, 3)
def test_fetch_gives_rows_of_any_dtype_and_shape(world):
    tables = {str(dtype): (100 * torch.rand(60, 3)).to(dtype) for dtype in [*INTEGERS, *FLOATS]}
    tables |= {"mask": torch.rand(60) < 0.5, "cube": torch.rand(60, 2, 5), "no": torch.rand(60, 0)}
    tables |= {"strided": strided(torch.rand(60, 2)), "trained": torch.rand(60).requires_grad_()}
    whole = small_graph()
    nodes = ids([59, 0, 31, 0, 20 + world.rank])
    rows = {name: it.detach()[nodes] for name, it in (whole.node_attributes | tables).items()}
    for assignment in (None, torch.arange(60) % world.size):
        parts = world.partitioned(whole, features=tables, assignment=assignment)
        assert parts.feature_names == list(rows)
        assert_same(parts.fetch(nodes), rows)
        assert_same(parts.fetch(nodes.int(), ["mask", "x"]), {it: rows[it] for it in ("mask", "x")})
        assert parts.fetch(nodes, []) == {}


@on_ranks(3)
def test_a_typed_graph_fetches_by_name_and_then_by_type(world):
    whole = random_model(np.random.default_rng(0), typed=True).graph
    x = {"user": torch.rand(40, 2), "tag": torch.rand(6, 5).half()}
    parts = world.partitioned(whole, features={"x": x}, assignment={"item": [2] * 30})
    nodes = {"tag": ids([5, world.rank]), "item": ids([29, 0])}
    born = {"item": whole.node_attributes["item"]["born"][nodes["item"]]}
    expected = {"x": {"tag": x["tag"][nodes["tag"]]}, "born": born}
    assert_same(parts.fetch(nodes, ["x", "born"]), expected)

    assert (parts.node_types, parts.edge_types) == (whole.node_types, whole.edge_types)
    assert (parts.num_nodes, parts.num_edges) == (whole.num_nodes, whole.num_edges)
    owned = world.gather(parts.owned_nodes())
    assert [len(it["item"]) for it in owned] == [0, 0, 30]
    for name, count in whole.node_types.items():
        assert_same(torch.cat([it[name] for it in owned]), torch.arange(count))


@on_ranks(2)
def test_only_the_rows_of_other_ranks_are_sent(world):
    parts = world.partitioned(small_graph(), features={"wide": torch.rand(60, 1000)})
    ours, costs = parts.owned_nodes()[:10], []
    for nodes in (ours[:0], ours, world.gather(ours)[1 - world.rank]):
        before = parts.bytes_sent
        parts.fetch(nodes, ["wide"])
        costs.append(parts.bytes_sent - before)
    assert costs[1:] == [costs[0], costs[0] + 10 * (4 + 4000)]


@on_ranks(3)
def test_a_rank_needs_only_its_own_file(world):
    whole, name = small_graph(), f"part-{world.rank}.safetensors"
    world.once(gb.distributed.partition, whole, world.folder, 3)
    own = world.folder / f"machine-{world.rank}"
    own.mkdir()
    (world.folder / name).rename(own / name)
    dist.barrier()
    parts = gb.distributed.load(str(own), backend="gloo", timeout=TIMEOUT)
    assert_samples_alike(parts, whole, [0, 30, 59], [3, 3], seed=world.rank)
    assert f"part={world.rank}, num_parts=3" in repr(parts)
    with fails(TypeError, "load it in each process"):
        pickle.dumps(parts)


@on_ranks(2)
def test_format_1_of_parts(world):
    """The fixture is never written again. Users are in ranges, and items are assigned."""
    parts = gb.distributed.load(ROOT / "tests/fixtures/parts-1/typed", timeout=TIMEOUT)
    buys, follows = ("user", "buys", "item"), ("user", "follows", "user")
    assert_same(parts.node_types, {"user": 4, "item": 3})
    assert_same(parts.edge_types, {buys: 4, follows: 2})
    owned = [{"user": ids([0, 1]), "item": ids([1])}, {"user": ids([2, 3]), "item": ids([0, 2])}]
    assert_same(parts.owned_nodes(), owned[world.rank])
    everything = {"user": [0, 1, 2, 3], "item": [0, 1, 2]}
    x = {"user": ids([[0, 1], [2, 3], [4, 5], [6, -7]], torch.float16), "item": ids([9, 8, 2**40])}
    assert_same(parts.fetch(everything), {"x": x})
    sample = parts.sample_subgraph(everything, [-1])
    ends = {buys: [[0, 3, 1, 2], [0, 1, 2, 2]], follows: [[2, 0], [1, 3]]}
    assert {key: it.tolist() for key, it in sample.edge_index.items()} == ends
    assert [it.tolist() for it in sample.edge_ids.values()] == [[1, 3, 0, 2], [1, 0]]
    assert parts.sample_subgraph(everything, [-1], weight="w").edge_ids[buys].tolist() == [1, 3, 2]

    parts = gb.distributed.load(ROOT / "tests/fixtures/parts-1/csc", timeout=TIMEOUT)
    assert_same(parts.owned_nodes(), ids([[1, 2], [0, 3]][world.rank]))
    sample = parts.sample_subgraph([0, 1, 2, 3], [-1])
    assert sample.edge_index.tolist() == [[1, 2, 3, 0, 3, 1, 2], [0, 0, 0, 2, 2, 3, 3]]
    assert sample.edge_ids.tolist() == [0, 1, 2, 3, 4, 5, 6]


@on_ranks(1, 2, 3)
@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_a_ranks_epochs_can_be_replayed_on_the_whole_graph(world, typed):
    whole = random_model(np.random.default_rng(0), typed).graph
    parts = world.partitioned(whole)
    for more in ({"blocks": True, "labor": True}, {"weight": "w", "disjoint": True, "prefetch": 0}):
        options = {"batch_size": 12, "shuffle": True, "seed": 5, **more}
        loader = gb.NodeLoader(parts, None, [3, 2], shard=True, **options)
        replay = gb.NodeLoader(whole, None, [3, 2], shard=(world.rank, world.size), **options)
        assert_same([epoch(loader), epoch(loader)], [epoch(replay), epoch(replay)])


@on_ranks(2, 3)
def test_ranks_with_fewer_seeds_of_their_own_get_empty_batches(world):
    whole = small_graph()
    parts = world.partitioned(whole)
    seeds = torch.arange([0, 11, 4][world.rank])
    options = {"batch_size": 3, "shuffle": True, "seed": world.rank}
    loader = gb.NodeLoader(parts, seeds, [3, 3], **options)
    batches, expected = epoch(loader), epoch(gb.NodeLoader(whole, seeds, [3, 3], **options))
    assert len(loader) == len(batches) == 4
    assert_same(batches[: len(expected)], expected)
    assert all(it["batch_size"] == 0 and it["x"].shape == (0, 4) for it in batches[len(expected) :])


@on_ranks(2)
def test_a_loader_takes_named_features_or_local_tables(world):
    parts = world.partitioned(small_graph())
    batch = next(iter(gb.NodeLoader(parts, [7], [3], features=["y"])))
    assert "x" not in batch
    assert_same(batch.y, batch.nodes % 3)
    tables = {"features": {"z": -torch.arange(60)}, "edge_features": {"e": -torch.arange(600)}}
    batch = next(iter(gb.NodeLoader(parts, [7], [3], **tables)))
    assert_same((batch.z, batch.e), (-batch.nodes, -batch.edge_ids))


@on_ranks(2, 3)
def test_ddp_trains_as_one_process_would(world):
    whole = small_graph()
    parts = world.partitioned(whole)
    # With one seed, all ranks but one have an empty batch.
    for seeds in (torch.arange(25), [4]):
        options = {"batch_size": 4, "shuffle": True, "seed": 0}
        shares = [(rank, world.size) for rank in range(world.size)]
        replays = [gb.NodeLoader(whole, seeds, [2, 2], shard=it, **options) for it in shares]
        loader = gb.NodeLoader(parts, seeds, [2, 2], shard=True, **options)
        assert_trains_alike(world, loader, replays)


@on_ranks(2, 3)
@pytest.mark.parametrize("prefetch", [0, 2])
def test_breaks_and_nested_loops_keep_the_ranks_in_step(world, prefetch):
    def run(graph, shard):
        options = {"shuffle": True, "seed": 1, "shard": shard, "prefetch": prefetch}
        train = gb.NodeLoader(graph, None, [2, 2], batch_size=3, **options)
        valid = gb.NodeLoader(graph, torch.arange(13), [-1], batch_size=2, blocks=True, **options)
        seen = []
        for last in (0, 2):
            for step, batch in enumerate(train):
                dist.barrier()
                seen += [contents(batch), epoch(valid), contents(next(iter(valid)))]
                seen.append(graph.sample_subgraph([world.rank], [4], seed=step).edge_ids)
                if step == last:
                    break
        abandoned = iter(train)
        return [*seen, contents(next(abandoned)), epoch(valid)]

    whole = small_graph()
    assert_same(run(world.partitioned(whole), True), run(whole, (world.rank, world.size)))


@on_ranks(2)
def test_a_feature_may_be_named_like_a_field_of_the_batch(world):
    parts = world.partitioned(small_graph(), features={"nodes": torch.arange(60) * 2})
    batch = next(iter(gb.NodeLoader(parts, None, [2], features=["nodes"])))
    assert_same(batch.nodes_, batch.nodes * 2)


def run_example(*arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += ["--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    command += [ROOT / "examples/distributed.py", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | LOOPBACK, **pipes) as process:
        try:
            output, errors = process.communicate(timeout=HANG_SECONDS)
        finally:
            process.terminate()  # Unlike a kill, this reaches the ranks.
    assert process.returncode == 0, errors
    assert "training: 100%" in errors
    assert "part=1, num_parts=2" in output
    return float(re.search(r"test accuracy: ([\d.]+)", output)[1])


@pytest.mark.slow
def test_the_example_on_its_generated_graph():
    assert run_example("--nodes", "10000", "--epochs", "2") >= 0.8


@pytest.mark.slow
def test_the_example_on_cora(dataset, tmp_path):
    np.savez(tmp_path / "cora.npz", **dataset("cora"))
    assert run_example(tmp_path / "cora.npz") >= 0.78
