"""Runs a test as several processes, which form a gloo group on loopback."""

import functools
import importlib
import inspect
import os
import signal
import sys
import time
import traceback
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing.connection import wait
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from helpers import assert_same
from processes import FORK_SERVER, HANG_SECONDS
from streams import fields

import graphbolt as gb

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}

# How long ranks wait for each other. It turns a hang into an error, and is no limit on speed.
TIMEOUT = timedelta(seconds=20)


@dataclass
class World:
    """What a test is given on each rank. `folder` is the same for all."""

    rank: int
    size: int
    folder: Path

    @property
    def is_last(self):
        return self.rank == self.size - 1

    def gather(self, value):
        values = [None] * self.size
        dist.all_gather_object(values, value)
        return values

    def once(self, function, *arguments, **options):
        """Rank 0 makes the call, while the others wait."""
        dist.barrier()
        if self.rank == 0:
            function(*arguments, **options)
        dist.barrier()

    def partitioned(self, graph, timeout=TIMEOUT, **options):
        self.once(gb.distributed.partition, graph, self.folder, self.size, **options)
        return gb.distributed.load(self.folder, timeout=timeout)


def _serve(world, pipe, module, name, options):
    try:
        os.environ.update(LOOPBACK)
        torch.set_num_threads(1)
        torch.manual_seed(0)
        test = getattr(importlib.import_module(module), name).__wrapped__
        store = (world.folder / "store").as_uri()
        dist.init_process_group("gloo", store, TIMEOUT, world.size, world.rank)
        test(world, **options)
        pipe.send(None)
    except BaseException:
        pipe.send(f"rank {world.rank}: {traceback.format_exc()}")
    # A rank that left early would look like one that has died.
    pipe.recv()


def _launch(size, folder, loses_last, *test):
    pipes, processes = [], []
    try:
        for rank in range(size):
            ours, theirs = FORK_SERVER.Pipe()
            arguments = World(rank, size, folder), theirs, *test
            processes.append(FORK_SERVER.Process(target=_serve, args=arguments, daemon=True))
            processes[-1].start()
            theirs.close()
            pipes.append(ours)
        waiting, deadline = pipes[: size - loses_last], time.monotonic() + HANG_SECONDS
        while waiting:
            ready = wait(waiting, deadline - time.monotonic())
            if not ready:
                return f"the ranks {[pipes.index(it) for it in waiting]} hung"
            for pipe in ready:
                waiting.remove(pipe)
                try:
                    if failure := pipe.recv():
                        return failure
                except EOFError:
                    return f"rank {pipes.index(pipe)} died"
        return None
    finally:
        for process in processes:
            process.kill()
            process.join()


def on_ranks(*sizes, loses_last=False):
    """The test runs on every rank of a new world of each size, with a `World` as first argument.

    It may have parameters, but no fixtures. With `loses_last`, the last rank need not finish.
    """

    def decorate(test):
        @functools.wraps(test)
        def launch(size, tmp_path, **options):
            failure = _launch(size, tmp_path, loses_last, test.__module__, test.__name__, options)
            if failure:
                pytest.fail(failure, pytrace=False)

        names = ["size", "tmp_path", *list(inspect.signature(test).parameters)[1:]]
        launch.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
        )
        return pytest.mark.parametrize("size", sizes, ids=lambda size: f"{size}-ranks")(launch)

    return decorate


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def freeze():
    os.kill(os.getpid(), signal.SIGSTOP)


def small_graph(nodes=60):
    """The same on every rank. A node's `x` starts with its id, and its `y` is one of 3 classes."""
    random = torch.Generator().manual_seed(0)
    src, dst = torch.randint(nodes, (2, 10 * nodes), generator=random)
    x = torch.cat([torch.arange(nodes)[:, None], torch.rand(nodes, 3, generator=random)], 1)
    return gb.Graph.from_edges(
        src,
        dst,
        num_nodes=nodes,
        edge_attributes={"w": torch.rand(len(src), generator=random)},
        node_attributes={"x": x, "y": torch.arange(nodes) % 3},
    )


def random_parts(world, graph, rng):
    """`graph` with each node in a random part. `rng` is alike on all ranks."""
    owners = {name: rng.integers(world.size, size=n) for name, n in graph.node_types.items()}
    return world.partitioned(graph, assignment=owners.get("_N", owners))


def outcomes(world, parts, whole, method, *arguments, **options):
    """Checks that both graphs give the same for a call, or that the parts raise on every rank if
    the whole graph does on any. Returns whether there were results."""
    try:
        expected = getattr(whole, method)(*arguments, **options)
    except RuntimeError:
        expected = None
    if any(world.gather(expected is None)):
        with pytest.raises(RuntimeError):
            getattr(parts, method)(*arguments, **options)
        return False
    try:
        assert_same(fields(getattr(parts, method)(*arguments, **options)), fields(expected))
    except AssertionError as error:
        raise AssertionError(f"{method} differs for {arguments} and {options}") from error
    return True


def assert_trains_alike(world, loader, replays):
    """DDP on `loader` gives the weights that one process gets from each rank's `replays`."""

    def new_model():
        torch.manual_seed(1)
        model = torch.nn.Linear(3, 3)
        return model, torch.optim.SGD(model.parameters(), lr=0.01)

    def loss(model, batch):
        return torch.nn.functional.cross_entropy(model(batch.x[:, 1:]), batch.y, reduction="sum")

    (model, optimizer), (alone, its_optimizer) = new_model(), new_model()
    shared = torch.nn.parallel.DistributedDataParallel(model)
    for epoch in (3, 1):
        for each in (loader, *replays):
            each.set_epoch(epoch)
        for batch, *batches in zip(loader, *replays, strict=True):
            optimizer.zero_grad()
            loss(shared, batch).backward()
            optimizer.step()
            its_optimizer.zero_grad()
            (sum(loss(alone, it) for it in batches) / world.size).backward()
            its_optimizer.step()
    torch.testing.assert_close(model.state_dict(), alone.state_dict())
    assert not torch.equal(model.weight, new_model()[0].weight)
