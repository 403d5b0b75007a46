"""Making the next few items on another thread."""

import os
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial
from threading import current_thread
from typing import Any, TypeVar, cast

import torch

from graphbolt._native.worker import Job, Worker, drop

T = TypeVar("T")

# How long leaving a loop waits for the thread. It is short because the reason may be Ctrl-C, which
# a generator cannot tell from a `break`.
_LEAVE_SECONDS = 0.5


def prefetched(
    make: Callable[[int], T],
    count: int,
    depth: int,
    device: torch.device,
    queue: Callable[[Callable[[int], T], int], Future[T]] | None = None,
) -> Generator[T, None, None]:
    """``make(0)``, ``make(1)`` and so on, with at most ``depth`` of them made ahead.

    An error is raised where its item would have been yielded. Closing the generator, as leaving a
    loop does, stops the item that is being made and ends the thread.

    With a ``queue``, the items are made on that queue's thread. Every item that was submitted is
    then still started, even after closing, because other ranks take part in making it.

    A forked child continues with a thread of its own, and makes the prefetched items again.
    """
    if depth == 0:
        yield from map(make, range(count))
        return
    # Each thread has its own current stream. Using the caller's orders the GPU work without events.
    stream = None if device.type in ("cpu", "meta") else torch.accelerator.current_stream(device)
    worker: Worker | None = None
    maker = None

    def make_as_caller(position: int) -> T:
        nonlocal maker
        maker = current_thread()
        with stream or nullcontext():
            return make(position)

    def submit(position: int) -> Job[T]:
        nonlocal worker
        if queue:
            return cast(Job[T], queue(make_as_caller, position))
        worker = worker or Worker("graphbolt-prefetch")
        return worker.submit(partial(make_as_caller, position))

    process = os.getpid()
    ahead: deque[Job[T]] = deque()
    try:
        for position in range(count):
            if process != os.getpid():
                process, worker, ahead = os.getpid(), None, deque()
            while len(ahead) <= depth and position + len(ahead) < count:
                ahead.append(submit(position + len(ahead)))
            yield ahead.popleft().get()
    finally:
        if process == os.getpid():
            # The garbage collector may close this on the worker thread, which cannot wait for
            # itself.
            _leave(worker, ahead, 0 if current_thread() is maker else _LEAVE_SECONDS)


def _leave(worker: Worker | None, ahead: deque[Job[Any]], seconds: float) -> None:
    if worker:
        drop(ahead)
        worker.close()
        if seconds and current_thread() is not worker.thread:
            worker.thread.join(seconds)
        return
    for job in ahead:
        job.stop()
    if ahead:
        ahead[-1].ends_within(seconds)
