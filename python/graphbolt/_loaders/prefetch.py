"""Making the next few items on another thread."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from threading import get_ident
from typing import TypeVar

import torch

T = TypeVar("T")


def prefetched(
    make: Callable[[int], T],
    count: int,
    depth: int,
    device: torch.device,
    queue: Callable[[Callable[[int], T], int], Future[T]] | None = None,
) -> Generator[T, None, None]:
    """``make(0)``, ``make(1)`` and so on, with at most ``depth`` of them made ahead.

    An error is raised in the place of its item. Closing the generator, as leaving a loop does,
    waits for the item in hand and ends the thread. With a ``queue``, the thread is that one's, and
    every item that was asked for is finished, since other ranks take part in making it.
    """
    if depth == 0:
        yield from map(make, range(count))
        return
    # Each thread has its own current stream. On the caller's, no GPU work needs an event.
    stream = None if device.type in ("cpu", "meta") else torch.accelerator.current_stream(device)
    worker = None

    def make_as_caller(position: int) -> T:
        nonlocal worker
        worker = get_ident()
        with stream or nullcontext():
            return make(position)

    pool = ThreadPoolExecutor(1, thread_name_prefix="graphbolt-prefetch")
    ahead: deque[Future[T]] = deque()
    try:
        for position in range(count):
            while len(ahead) <= depth and position + len(ahead) < count:
                ahead.append((queue or pool.submit)(make_as_caller, position + len(ahead)))
            yield ahead.popleft().result()
    finally:
        # The collector can close this on the worker, which cannot wait for itself.
        pool.shutdown(wait=get_ident() != worker, cancel_futures=True)
        if queue and get_ident() != worker:
            wait(ahead)
