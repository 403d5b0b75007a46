"""Making the next few items on another thread."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from typing import TypeVar

import torch

T = TypeVar("T")


def prefetched(make: Callable[[int], T], count: int, depth: int) -> Generator[T, None, None]:
    """``make(0)``, ``make(1)`` and so on, with at most ``depth`` of them made ahead.

    An error is raised in the place of its item. Closing the generator, as leaving a loop does,
    waits for the item in hand and ends the thread.
    """
    if depth == 0:
        yield from map(make, range(count))
        return
    # Each thread has its own current stream. On the caller's, no GPU work needs an event.
    stream = torch.cuda.current_stream() if torch.cuda.is_initialized() else None  # type: ignore[no-untyped-call]

    def make_as_caller(position: int) -> T:
        with nullcontext() if stream is None else torch.cuda.stream(stream):
            return make(position)

    pool = ThreadPoolExecutor(1, thread_name_prefix="graphbolt-prefetch")
    ahead: deque[Future[T]] = deque()
    try:
        for position in range(count):
            while len(ahead) <= depth and position + len(ahead) < count:
                ahead.append(pool.submit(make_as_caller, position + len(ahead)))
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
