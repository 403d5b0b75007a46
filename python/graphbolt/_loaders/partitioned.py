"""The batches of a partitioned graph.

All ranks make each batch together, so they are made one after another, on the one thread that makes
the graph's calls.
"""

import os
from collections import deque
from collections.abc import Callable, Generator
from contextlib import nullcontext
from dataclasses import replace
from threading import current_thread
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from graphbolt._graph.results import Block
from graphbolt._graph.types import Types
from graphbolt._loaders.batch import map_tensors
from graphbolt._loaders.engine import NativeTable
from graphbolt._loaders.source import Collective
from graphbolt._native import ops
from graphbolt._native.worker import Job

T = TypeVar("T")

DEFAULT_PREFETCH = 2
# How long leaving a loop waits for the thread. It is short because the reason may be Ctrl-C, which
# a generator cannot tell from a `break`.
_LEAVE_SECONDS = 0.5


def prefetched(
    graph: Collective,
    make: Callable[[int], T],
    positions: range,
    depth: int,
    threads: int | None,
    device: torch.device,
) -> Generator[T, None, None]:
    """``make(position)`` for each of ``positions``, with at most ``depth`` of them made ahead.

    An error is raised where its item would have been yielded. Every item that was submitted is
    started, even after the loop has been left, because other ranks take part in making it.
    """
    # Each thread has its own current stream. Using the caller's orders the GPU work without events.
    stream = None if device.type in ("cpu", "meta") else torch.accelerator.current_stream(device)
    count, maker = threads or torch.get_num_threads(), None

    def make_as_caller(position: int) -> T:
        nonlocal maker
        maker, before = current_thread(), ops._set_own_threads(count)
        try:
            with stream or nullcontext():
                return make(position)
        finally:
            ops._set_own_threads(before)

    ahead: deque[Job[T]] = deque()
    process = os.getpid()
    try:
        for at in range(len(positions)):
            if process != os.getpid():
                ahead.clear()  # A forked child lacks their thread. Its own job is refused.
            for position in positions[at + len(ahead) : at + depth + 1]:
                ahead.append(cast(Job[T], graph._submit(make_as_caller, position)))
            yield ahead.popleft().get()
    finally:
        if process != os.getpid():
            ahead.clear()
        for job in ahead:
            job.stop()
        # The garbage collector may close this on that thread, which cannot wait for itself.
        if ahead and current_thread() is not maker:
            ahead[-1].ends_within(_LEAVE_SECONDS)


def for_model(hops: Any, device: torch.device) -> Any:
    """A sample on ``device``, with int64 positions, which are all that torch's scatter ops take."""

    def widen(value: Any) -> Any:
        if isinstance(value, Block):
            return replace(value, indptr=value.indptr.long(), indices=value.indices.long())
        if isinstance(value, dict):
            return {key: widen(it) for key, it in value.items()}
        return [*map(widen, value)] if isinstance(value, list) else value.long()

    fields = {name: getattr(hops, name) for name in hops.__slots__}
    for name in ("edge_index", "seed_index", "blocks"):
        if fields.get(name) is not None:
            fields[name] = widen(fields[name])
    return type(hops)(**map_tensors(fields, lambda it: it.to(device)))


def local_rows(types: Types, hops: Any, table: NativeTable, device: torch.device) -> list[Tensor]:
    """What a native epoch would give for a table that this rank holds whole."""

    def own(field: Any) -> Any:
        keys: Any = types.edges if table.of_edges else types.nodes
        return field[keys[table.type]] if types.typed else field

    if not table.of_edges:
        lists = [own(hops.nodes)]
    elif hasattr(hops, "blocks"):
        lists = [own(layer).edge_ids for layer in hops.blocks]
    else:
        lists = [own(hops.edge_ids)]
    if table.values is None:
        return lists
    return [ops._take_rows(table.values, ids).to(device) for ids in lists]
