"""The batches of a partitioned graph.

All ranks make each batch together, so they are made one after another, on the one thread that makes
the graph's calls.
"""

import os
from collections import deque
from collections.abc import Callable, Generator
from functools import cache
from threading import current_thread
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from graphbolt._graph.types import Types
from graphbolt._loaders.batch import map_tensors
from graphbolt._loaders.engine import NativeTable
from graphbolt._loaders.source import Collective
from graphbolt._native import ops
from graphbolt._native.worker import Job

T = TypeVar("T")

_DEFAULT_PREFETCH = 2
# How long leaving a loop waits for the thread. It is short because the reason may be Ctrl-C, which
# a generator cannot tell from a `break`.
_LEAVE_SECONDS = 0.5


def depth(graph: Collective, prefetch: int | None) -> int:
    """How many batches are made ahead."""
    if graph._can_prefetch:
        return _DEFAULT_PREFETCH if prefetch is None else prefetch
    if prefetch:
        raise ValueError(
            "over NCCL, a batch that is made ahead can deadlock with the model's messages; pass "
            "prefetch=0, or load the graph without backend"
        )
    return 0


def prefetched(
    graph: Collective,
    make: Callable[[int], T],
    positions: range,
    depth: int,
    threads: int | None,
) -> Generator[T, None, None]:
    """``make(position)`` for each of ``positions``, with at most ``depth`` of them made ahead.

    An error is raised where its item would have been yielded. Every item that was submitted is
    started, even after the loop has been left, because other ranks take part in making it.
    """
    count, maker = threads or torch.get_num_threads(), None

    def make_as_caller(position: int) -> T:
        nonlocal maker
        maker, before = current_thread(), ops._set_own_threads(count)
        try:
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


class Delivery:
    """Some tensors on their way to ``device``. To a GPU they go on a stream of their own, so that
    the copies overlap the model's work."""

    def __init__(self, values: Any, device: torch.device) -> None:
        self._device, self._copied = device, None
        if device.type in ("cpu", "meta"):
            self._values = map_tensors(values, lambda it: it.to(device))
            return
        torch.accelerator.set_device_index(device)  # A new thread would start on the first GPU.
        with _copying_stream(device) as stream:
            self._values = map_tensors(
                values, lambda it: it.pin_memory().to(device, non_blocking=True)
            )
            self._copied = stream.record_event()

    def receive(self) -> Any:
        """The tensors, for use on the calling thread's stream."""
        if self._copied is not None:
            stream = torch.accelerator.current_stream(self._device)
            stream.wait_event(self._copied)
            map_tensors(self._values, lambda it: it.record_stream(stream))
        return self._values


@cache
def _copying_stream(device: torch.device) -> torch.Stream:
    """One for all batches, since torch keeps freed memory apart for each stream."""
    return torch.Stream(device)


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
