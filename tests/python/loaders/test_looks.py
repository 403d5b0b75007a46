"""The ranks of a sharded loader stay in one epoch, whoever leaves a loop early."""

import itertools
import time

import pytest
import torch
import torch.distributed as dist
from helpers import fails, first
from ranks import on_ranks

import graphbolt as gb
from graphbolt._loaders import looks


def loader_of(shard=True, graph=None, **options):
    graph = graph or gb.Graph.from_edges([0], [299])
    options = {"batch_size": 5, "shuffle": True, "seed": 0, **options}
    return gb.NodeLoader(graph, None, [0], shard=shard, **options)


def taken(loader, count=None):
    return [node for batch in itertools.islice(loader, count) for node in batch.nodes.tolist()]


def replayed(world, epoch, count=None, **options):
    loader = loader_of((world.rank, world.size), **options)
    loader.set_epoch(epoch)
    return taken(loader, count)


@on_ranks(2, 3)
def test_a_look_on_one_rank_uses_up_no_epoch(world):
    looks.PATIENCE_SECONDS = 0.05
    for batch_size, count in ((5, 0), (5, 1), (5, 3), (5, 12), (300, 1)):
        loader = loader_of(batch_size=batch_size)
        for epoch in range(2):
            if world.rank == epoch:
                kept = iter(loader)
                taken(kept, count)
                taken(loader, count)
            seen = []
            for batch in loader:
                seen += batch.nodes.tolist()
                dist.barrier()  # As in a training step.
            assert seen == replayed(world, epoch, batch_size=batch_size)


@on_ranks(2, 3)
def test_a_loop_that_all_ranks_leave_moves_on(world):
    looks.PATIENCE_SECONDS = 60
    loader = loader_of()
    for epoch, count in enumerate([1, 1, 11 + 3 * world.rank, len(loader), 15, None, 2]):
        assert taken(loader, count) == replayed(world, epoch, count)


@on_ranks(2)
def test_a_look_and_then_loops_that_all_leave(world):
    loader = loader_of()
    if world.rank == 0:
        first(loader)
    for epoch in range(3):
        looks.PATIENCE_SECONDS = 60 if epoch else 0.05
        seen = []
        for batch in itertools.islice(loader, 2):
            seen += batch.nodes.tolist()
            dist.barrier()
        assert seen == replayed(world, epoch, 2)


@on_ranks(2)
def test_the_same_with_no_collective_to_keep_the_ranks_in_step(world):
    looks.PATIENCE_SECONDS = 60
    for count in (2, 15, 30, None):
        loader = loader_of()
        if world.rank == 0:
            first(loader)
        for epoch in range(3):
            assert taken(loader, count) == replayed(world, epoch, count)


@on_ranks(2)
def test_a_look_from_inside_a_loop(world):
    looks.PATIENCE_SECONDS = 0.05
    loader = loader_of()
    for epoch in range(3):
        seen = []
        for step, batch in enumerate(loader):
            seen += batch.nodes.tolist()
            dist.barrier()
            if world.rank == 0 and step == 7 * epoch:
                first(loader)
        assert seen == replayed(world, epoch)


@on_ranks(2)
def test_a_loop_that_is_left_open_moves_on_though_a_rank_is_slow(world):
    looks.PATIENCE_SECONDS = 0.05
    loader = loader_of()
    for epoch in range(3):
        kept, seen = iter(loader), []
        for _ in range(3):
            seen += next(kept).nodes.tolist()
            dist.barrier()
        assert seen == replayed(world, epoch, 3)
        time.sleep(0.2 * world.rank)  # As for a checkpoint.


@on_ranks(2)
def test_a_feature_that_a_collective_writes_is_current(world):
    memory = torch.ones(300)
    for batch in loader_of(features={"memory": memory}, batch_size=30):
        assert batch.memory.equal(memory[batch.nodes])
        time.sleep(0.002)  # A chance to gather ahead.
        dist.all_reduce(memory)
    assert memory[0] == 2**5


@on_ranks(2)
def test_on_a_partitioned_graph_a_look_on_one_rank_is_an_error(world):
    graph = world.partitioned(gb.Graph.from_edges([0], [299]))
    loader = loader_of(graph=graph, prefetch=0)
    loader.set_epoch(world.rank)
    with fails(RuntimeError, "epochs [0, 1]", "set_epoch"):
        first(loader)
    loader.set_epoch(0)
    if world.rank == 0:
        first(loader)
    with pytest.raises(RuntimeError, match=None if world.rank else "every rank starts each epoch"):
        list(loader)
