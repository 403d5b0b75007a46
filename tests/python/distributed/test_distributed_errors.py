"""What goes wrong on one rank is raised on all of them, and none is left waiting."""

import contextlib
import shutil
import threading
from dataclasses import asdict
from datetime import timedelta

import pytest
import torch.distributed as dist
from helpers import assert_same, fails
from processes import in_fork
from ranks import TIMEOUT, die, freeze, on_ranks, small_graph

import graphbolt as gb

# For tests that wait until it has passed.
SHORT = timedelta(seconds=4)


def assert_still_works(parts):
    got, expected = (it.sample_subgraph([0, 59], [3], seed=0) for it in (parts, small_graph()))
    assert_same(asdict(got), asdict(expected))


@contextlib.contextmanager
def fails_everywhere(world, error, mention):
    """The last rank raises `error`, and the others say that it did."""
    kind = error if world.is_last or error is IndexError else RuntimeError
    with pytest.raises(kind, match=mention) as caught:
        yield caught
    assert world.is_last or f"rank {world.size - 1}" in str(caught.value), caught.value


def test_load_needs_a_process_group(tmp_path):
    with fails(RuntimeError, "init_process_group"):
        gb.distributed.load(tmp_path)


@on_ranks(2, 3)
def test_bad_parts_are_refused_by_name(world):
    def write(name, count=world.size):
        world.once(gb.distributed.partition, small_graph(), world.folder / name, count)
        return world.folder / name

    def assert_refused(folder, pattern):
        with pytest.raises(RuntimeError, match=pattern):
            gb.distributed.load(folder, timeout=TIMEOUT)

    first, last = "part-0.safetensors", f"part-{world.size - 1}.safetensors"
    assert_refused(world.folder / "nowhere", f"nowhere/{first}.*No such file")
    for name in (first, last):
        world.once((write("missing") / name).unlink)
        assert_refused(world.folder / "missing", f"missing/{name}.*No such file")

    for count in (world.size - 1, world.size + 1):
        assert_refused(write(f"{count}", count), f"{count} parts.*world size is {world.size}")

    good, bad = write("good"), write("bad")
    world.once(shutil.copy, good / last, bad)
    assert_refused(bad, f"{first} and {last} are from different runs")
    world.once(shutil.copy, bad / first, bad / last)
    assert_refused(bad, f"{last} has been renamed: it holds part 0")
    world.once((bad / last).write_bytes, (good / last).read_bytes()[:-8])
    assert_refused(bad, f"{last}.*truncated")
    world.once(small_graph().save, bad / last)
    assert_refused(bad, f"{last}.*not a part of a graph")
    assert_refused(None if world.is_last else good, f"rank {world.size - 1}")

    assert_still_works(gb.distributed.load(good, timeout=TIMEOUT))


@on_ranks(1, 2, 3)
def test_a_bad_seed_on_one_rank_raises_on_all(world):
    parts = world.partitioned(small_graph())
    calls = [
        lambda seeds: parts.sample_blocks(seeds, [3, 3]),
        lambda seeds: parts.sample_subgraph(seeds, [3, 3], labor=True),
        parts.fetch,
    ]
    cases = [
        ([0, 60], IndexError, r"\[1\] = 60 is out of range"),
        ([-1], IndexError, r"\[0\] = -1 is out of range"),
        ([0.5], TypeError, "(seeds|nodes) must hold integers"),
        ([[0, 1]], RuntimeError, "(seeds|nodes) must be 1-D"),
        (["a"], TypeError, "(seeds|nodes) must be a tensor"),
    ]
    for call in calls:
        for seeds, error, mention in cases:
            if error is IndexError and call != parts.fetch:
                error = RuntimeError
            with fails_everywhere(world, error, mention) as caught:
                call(seeds if world.is_last else [0])
            assert world.is_last or str(caught.value).startswith(f"rank {world.size - 1}: ")
        assert_still_works(parts)


@on_ranks(3)
def test_a_bad_option_on_one_rank_raises_on_all(world):
    parts = world.partitioned(small_graph())
    for error, mention, options in [
        (RuntimeError, "nothing", {"weight": "nothing"}),
        (RuntimeError, "nothing", {"time": "nothing", "times": [1.0]}),
        (RuntimeError, "out of range", {"exclude": ([0], [60])}),
        (RuntimeError, "induced needs a whole graph", {"induced": True}),
        (TypeError, "seed", {"seed": "one"}),
        (TypeError, "colour", {"colour": 1}),
    ]:
        with fails_everywhere(world, error, mention):
            parts.sample_blocks([0], [3], **(options if world.is_last else {}))
    with fails_everywhere(world, RuntimeError, "nothing"):
        parts.fetch([0], ["nothing" if world.is_last else "x"])
    assert_still_works(parts)


@on_ranks(2)
@pytest.mark.parametrize("form", ["edges", "csc"])
def test_a_bad_weight_in_one_part_raises_on_all_with_the_edges_id(world, form):
    arrays = ([1, 0], [0, 1]) if form == "edges" else ([0, 1, 2], [1, 0])
    whole = getattr(gb.Graph, f"from_{form}")(*arrays, edge_attributes={"w": [1.0, -1.0]})
    parts = world.partitioned(whole, assignment=[0, 1])
    with fails_everywhere(world, RuntimeError, "edge 1 has weight -1"):
        parts.sample_blocks([] if world.is_last else [0], [1, 1], weight="w")
    assert parts.sample_blocks([0], [1, 1]).nodes.tolist() == [0, 1]


@on_ranks(2, 3)
def test_a_bad_loader_on_one_rank_raises_on_all(world):
    parts = world.partitioned(small_graph())
    for error, mention, options in [
        (IndexError, r"seeds\[1\] = 60", {"seeds": [0, 60]}),
        (ValueError, "batch_size", {"batch_size": 0}),
        (ValueError, "nothing", {"features": ["nothing"]}),
        (RuntimeError, "nothing", {"weight": "nothing"}),
    ]:
        arguments = {"seeds": [0], "fanouts": [3]} | (options if world.is_last else {})
        with fails_everywhere(world, error, mention):
            gb.NodeLoader(parts, **arguments)
    with fails_everywhere(world, IndexError, r"dst\[0\] = 60"):
        gb.LinkLoader(parts, ([0], [60 * world.is_last]), [3])
    assert_still_works(parts)


@on_ranks(2)
def test_a_bad_shard_on_one_rank_raises_on_all(world):
    parts = world.partitioned(small_graph(), SHORT)
    with fails_everywhere(world, ValueError, "0 <= rank < world size"):
        gb.NodeLoader(parts, None, [3], shard=(world.rank + 1, 2))


@on_ranks(2, 3)
def test_ranks_in_different_calls_raise(world):
    parts = world.partitioned(small_graph())

    def sample(fanouts=(3,), **options):
        return lambda: parts.sample_blocks([0], fanouts, **options)

    for usual, odd in [
        (sample(), sample([4])),
        (sample(), sample([3, 3])),
        (sample(), sample(labor=True)),
        (sample(), sample(replace=True)),
        (sample(), sample(weight="w")),
        (sample(), sample(direction="out")),
        (sample(), sample(time="w", times=0.5)),
        (sample(), lambda: parts.random_walk([0], 1)),
        (sample(), lambda: parts.fetch([0])),
        (lambda: parts.fetch([0], ["x"]), lambda: parts.fetch([0], ["y"])),
    ]:
        with fails(RuntimeError, f"ranks 0 and {world.size - 1} are in different calls"):
            (odd if world.is_last else usual)()
    assert_still_works(parts)


@on_ranks(2)
def test_a_rank_that_makes_a_loader_while_another_samples(world):
    """As when only rank 0 validates."""
    parts = world.partitioned(small_graph(), SHORT)
    call = parts.sample_blocks if world.is_last else lambda *it: gb.NodeLoader(parts, *it)
    with fails(RuntimeError, "different calls"):
        call([0], [3])


@on_ranks(2)
def test_ranks_that_prefetch_differently_are_refused(world):
    """After a break, one would have asked for more batches than the other."""
    parts = world.partitioned(small_graph(), SHORT)
    with fails(ValueError, "prefetch"):
        gb.NodeLoader(parts, None, [3], prefetch=2 * world.rank)
    assert_still_works(parts)


@on_ranks(2, 3, loses_last=True)
def test_the_others_raise_when_a_rank_is_killed(world):
    parts = world.partitioned(small_graph())
    seen = []

    def train():
        for batch in gb.NodeLoader(parts, None, [3, 3]):
            seen.append(batch)
            if world.is_last and len(seen) == 5:
                die()

    with fails(RuntimeError, "one has died"):
        train()
    assert 4 <= len(seen) <= 8
    with fails(RuntimeError, "one has died"):
        parts.fetch([0])


@on_ranks(3, loses_last=True)
def test_the_others_raise_when_a_rank_stops_answering(world):
    parts = world.partitioned(small_graph(), SHORT)
    assert_still_works(parts)
    dist.barrier()
    if world.is_last:
        freeze()
    for _ in range(50):  # If each call waited anew, the test would count as hung.
        with fails(RuntimeError, "within the timeout"):
            parts.sample_blocks([0], [3])


@on_ranks(2, loses_last=True)
def test_the_worlds_timeout_holds_by_default(world):
    world.once(gb.distributed.partition, small_graph(), world.folder, 2)
    dist.destroy_process_group()
    dist.init_process_group("gloo", (world.folder / "again").as_uri(), SHORT, 2, world.rank)
    parts = gb.distributed.load(world.folder)
    dist.barrier()
    if world.is_last:
        freeze()
    raised = threading.Event()

    def sample():
        with fails(RuntimeError, "within the timeout"):
            parts.sample_blocks([0], [3])
        raised.set()

    threading.Thread(target=sample, daemon=True).start()
    assert raised.wait(TIMEOUT.total_seconds()), "it waits past init_process_group's timeout"


@on_ranks(2)
def test_a_forked_child_is_refused_and_the_parent_goes_on(world):
    parts = world.partitioned(small_graph())
    batches = iter(gb.NodeLoader(parts, None, [3], batch_size=20))
    next(batches)

    def child():
        for call in (lambda: list(batches), lambda: parts.fetch([0])):
            with fails(RuntimeError, "forked child"):
                call()

    in_fork(child)
    assert len(list(batches)) == 2
    assert_still_works(parts)


@on_ranks(1)
def test_the_graph_does_not_take_the_worlds_backend(world):
    dist.destroy_process_group()
    dist.init_process_group("cpu:gloo", store=dist.HashStore(), rank=0, world_size=1)
    parts = world.partitioned(small_graph())
    assert dist.get_backend(parts._channel._group) == "gloo" != dist.get_backend()
    assert_still_works(parts)
