"""Loaders that take one rank's share of each epoch."""

import itertools
import mmap
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from helpers import assert_same, fails
from ranks import assert_trains_alike, on_ranks, small_graph
from sampling_model import BUYS, FOLLOWS, epoch, random_model

import graphbolt as gb


def node_loader(graph, count, **options):
    return gb.NodeLoader(graph, torch.arange(count), [2, 2], **options)


def link_loader(graph, count, **options):
    return gb.LinkLoader(graph, [end[:count] for end in graph.edges()], [2, 2], **options)


both_loaders = pytest.mark.parametrize("make", [node_loader, link_loader], ids=["nodes", "links"])


def inputs(loader):
    return [batch.input_ids.tolist() for batch in loader]


def flat(shares):
    return [at for share in shares for batch in share for at in batch]


@both_loaders
@pytest.mark.parametrize("world_size", [1, 2, 3, 5])
def test_each_input_goes_to_one_rank_and_all_have_as_many_batches(make, world_size):
    graph = small_graph()
    for count, size, drop_last in itertools.product(range(24), [1, 2, 4], [False, True]):
        options = {"batch_size": size, "drop_last": drop_last, "shuffle": count % 2, "seed": 0}
        loaders = [
            make(graph, count, shard=(rank, world_size), prefetch=0, **options)
            for rank in range(world_size)
        ]
        shares, step = [inputs(it) for it in loaders], size * world_size
        rounds = count // step if drop_last else -(-count // step)
        assert {len(it) for it in [*loaders, *shares]} == {rounds}
        taken, sizes = flat(shares), [len(batch) for share in shares for batch in share]
        assert len(set(taken)) == len(taken) == (rounds * step if drop_last else count)
        assert max(sizes, default=0) <= size
        assert sizes.count(0) == max(len(sizes) - count, 0), "an empty batch was avoidable"
        totals = [sum(map(len, share)) for share in shares]
        assert max(totals) - min(totals) <= 2


@both_loaders
def test_full_rounds_hold_the_batches_of_an_unsharded_loader(make):
    graph, options = small_graph(), {"batch_size": 5, "shuffle": True, "seed": 3}
    whole = epoch(make(graph, 60, **options))
    for rank in range(3):
        assert_same(epoch(make(graph, 60, shard=(rank, 3), **options)), whole[rank::3])


def test_typed_inputs_are_shared_out():
    graph = random_model(np.random.default_rng(0), typed=True).graph
    seeds = {"user": torch.arange(11), "tag": torch.arange(3)}
    edges = {BUYS: (torch.arange(11),) * 2, FOLLOWS: (torch.arange(3), torch.arange(1, 4))}
    for kind, given in ((gb.NodeLoader, seeds), (gb.LinkLoader, edges)):
        options = {"batch_size": 2, "shuffle": True, "seed": 0}
        shares = [list(kind(graph, given, [2], shard=(rank, 3), **options)) for rank in range(3)]
        assert [len(it) for it in shares] == [3, 3, 3]
        for key, count in zip(given, (11, 3), strict=True):
            taken = flat([[batch.input_ids[key].tolist() for batch in it] for it in shares])
            assert sorted(taken) == list(range(count))


def test_ranks_draw_different_neighbours():
    graph, seeds = small_graph(), [7] * 20
    loaders = [
        gb.NodeLoader(graph, seeds, [3], batch_size=10, seed=0, shard=(it, 2)) for it in (0, 1)
    ]
    assert not torch.equal(*(next(iter(it)).edge_ids for it in loaders))


@both_loaders
@pytest.mark.parametrize("shard", [False, (1, 2)], ids=str)
def test_set_epoch_resumes(make, shard):
    options = {"batch_size": 4, "shuffle": True, "seed": 9, "shard": shard}
    first, resumed = (make(small_graph(), 30, **options) for _ in range(2))
    epochs = [epoch(first) for _ in range(4)]
    assert len({tuple(it[0]["input_ids"].tolist()) for it in epochs}) == 4
    resumed.set_epoch(2)
    assert_same([epoch(resumed), epoch(resumed)], epochs[2:])
    resumed.set_epoch(0)
    assert_same(epoch(resumed), epochs[0])
    with fails(TypeError, "epoch"):
        resumed.set_epoch(1.5)


@both_loaders
@pytest.mark.parametrize(
    ("error", "mention", "options"),
    [
        (RuntimeError, "init_process_group", {"shard": True}),
        (ValueError, "rank < world size", {"shard": (2, 2)}),
        (ValueError, "rank < world size", {"shard": (-1, 2)}),
        (ValueError, "rank < world size", {"shard": (0, 0)}),
        (TypeError, "the rank", {"shard": (0.5, 2)}),
        (TypeError, "shard must be", {"shard": 1}),
        (TypeError, "shard must be", {"shard": (0, 1, 2)}),
        (ValueError, "needs a seed", {"shard": (0, 2), "shuffle": True}),
    ],
)
def test_a_bad_shard_is_refused(make, error, mention, options):
    with fails(error, mention):
        make(small_graph(), 10, **options)


@on_ranks(2, 3)
@both_loaders
def test_ranks_share_one_order_and_train_with_ddp(world, make):
    graph, options = small_graph(), {"batch_size": 4, "shuffle": True}
    torch.manual_seed(world.rank)
    unseeded = make(graph, 25, shard=True, **options)
    epochs = [world.gather(inputs(unseeded)) for _ in range(2)]
    assert epochs[0] != epochs[1]
    for shares in epochs:
        assert sorted(flat(shares)) == list(range(25))
        assert {len(it) for it in shares} == {len(unseeded)}
    unseeded.set_epoch(1)
    assert inputs(unseeded) == epochs[1][world.rank]

    # With one input, all ranks but one have an empty batch.
    for count in (25, 1):
        shares = [(rank, world.size) for rank in range(world.size)]
        replays = [make(graph, count, shard=it, seed=4, **options) for it in shares]
        loader = make(graph, count, shard=True, seed=4, **options)
        assert_same(epoch(loader), epoch(replays[world.rank]))
        assert_trains_alike(world, loader, replays)


@on_ranks(3)
@both_loaders
def test_ranks_with_different_loaders_are_refused(world, make):
    graph = small_graph()
    for mention, odd in [
        ("inputs", {"count": 11}),
        ("batch_size", {"batch_size": 2}),
        ("seed", {"seed": 1}),
        ("shuffle", {"shuffle": True}),
        ("drop_last", {"drop_last": True}),
    ]:
        with pytest.raises(ValueError, match=f"rank 0 has {mention}=.* and rank 2 has"):
            make(graph, **({"count": 10, "shard": True} | (odd if world.is_last else {})))
    with fails(ValueError if world.is_last else RuntimeError, "batch_size must be positive"):
        make(graph, 10, shard=True, batch_size=0 if world.is_last else 1)
    assert len(make(graph, 10, shard=True)) == 4


@on_ranks(2)
@pytest.mark.parametrize("kind", [gb.NodeLoader, gb.LinkLoader], ids=["nodes", "links"])
def test_ranks_that_each_drew_their_own_split_are_refused(world, kind):
    """They would train on some inputs twice, and on others that another rank holds out."""
    torch.manual_seed(world.rank)
    train = torch.randperm(60)[:40]
    with fails(ValueError, "rank 1"):
        kind(small_graph(), train if kind is gb.NodeLoader else train.view(2, -1), [2], shard=True)


@on_ranks(2)
def test_a_bad_seed_on_one_rank_raises_on_all(world):
    with fails(IndexError, "seeds[0] = 60"):
        gb.NodeLoader(small_graph(), [60 * world.rank], [2], shard=True)


@on_ranks(2)
@both_loaders
def test_a_bad_option_on_one_rank_raises_on_all(world, make):
    graph = small_graph()
    with pytest.raises(RuntimeError, match="typo" if world.is_last else "^rank 1: .*typo"):
        make(graph, 10, shard=True, weight="typo" if world.is_last else "w")
    assert len(make(graph, 10, shard=True)) == 5


@on_ranks(2)
def test_ranks_may_sample_differently(world):
    loader = gb.NodeLoader(small_graph(), None, [1 + world.rank], shard=True, replace=True)
    assert len(next(iter(loader)).edge_ids) == 1 + world.rank


def mapped_kilobytes(path, field):
    pattern = rf"{re.escape(str(path))}\n(?:.*\n)*?{field}: *(\d+) kB"
    return sum(map(int, re.findall(pattern, Path("/proc/self/smaps").read_text())))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc/self/smaps")
@on_ranks(2, 3)
def test_ranks_share_one_mapped_copy(world):
    saved, table = world.folder / "graph.safetensors", world.folder / "z.npy"
    world.once(lambda: small_graph(20_000).save(saved))
    world.once(lambda: np.save(table, np.ones((20_000, 64), np.float32)))
    graph = gb.load(saved)
    features = {**graph.node_attributes, "z": np.load(table, mmap_mode="r")}
    options = {"batch_size": 2000, "shuffle": True, "weight": "w", "shard": True}
    loader = gb.NodeLoader(graph, None, [5], features=features, **options)
    assert sum(world.gather(sum(batch.batch_size for batch in loader))) == 20_000
    for path in (saved, table):
        resident = mapped_kilobytes(path, "Rss")
        assert resident * 1024 >= 0.9 * path.stat().st_size
        # A loaded graph marks its header's page, by which it notices that the file is overwritten.
        assert mapped_kilobytes(path, "Anonymous") == (
            mmap.PAGESIZE // 1024 if path == saved else 0
        )
        # Each page counts for its share among the processes that map it.
        assert mapped_kilobytes(path, "Pss") <= 1.1 * resident / world.size
    dist.barrier()
