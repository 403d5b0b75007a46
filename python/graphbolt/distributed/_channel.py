"""The process group that a partitioned graph talks over, and the one thread that uses it."""

import weakref
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from threading import current_thread
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from graphbolt._loaders import collectives
from graphbolt._native.worker import Job, Worker

T = TypeVar("T")


def _worlds_timeout() -> timedelta | None:
    """A new group would get torch's default instead. Torch has no public way to ask for it."""
    try:
        world: Any = dist.group.WORLD
        timeout: timedelta = world._get_backend(world._device_types[0]).options._timeout
    except (AttributeError, IndexError, RuntimeError):
        return None
    return timeout


class Channel:
    """A group of its own keeps our exchanges apart from DDP's, which run at the same time. One
    thread makes them in the order they were asked for, which is the same on every rank."""

    def __init__(self, backend: str | None, timeout: timedelta | None) -> None:
        self._group = collectives.new_group(backend, timeout or _worlds_timeout())
        self._device = collectives.device_of(self._group)
        self._worker = Worker("graphbolt-exchange")
        weakref.finalize(self, self._worker.close).atexit = False
        self._failure: str | None = None
        self.exchanges = self.bytes_sent = 0
        if self._device.type == "cuda":
            self.run(partial(torch.cuda.set_device, self._device))

    def submit(self, work: Callable[..., T], *arguments: Any) -> Job[T]:
        if self._worker.is_inherited:
            raise RuntimeError(
                "a partitioned graph cannot be used in a forked child, since its connections to "
                "the other ranks are the parent's; use it in the process that loaded it"
            )
        return self._worker.submit(partial(work, *arguments))

    def run(self, work: Callable[[], T]) -> T:
        """After Ctrl-C the call is still made, or fails on all ranks, so they stay in step."""
        is_ours = current_thread() is self._worker.thread and not self._worker.is_inherited
        return work() if is_ours else self.submit(work).get()

    def gather(self, value: T) -> list[T]:
        """Each rank's ``value``."""
        return self.run(lambda: self._guarded(collectives.gather, value))

    def all_to_all(self, data: Tensor, sent: list[int], received: list[int]) -> Tensor:
        self.exchanges += 1
        self.bytes_sent += len(data)

        def swap(group: Any) -> Tensor:
            inbox = torch.empty(sum(received), dtype=torch.uint8, device=self._device)
            outbox = data.to(self._device)
            collectives.run(dist.all_to_all_single, inbox, outbox, received, sent, group=group)
            return inbox.cpu()

        return self._guarded(swap)

    def _guarded(self, collective: Callable[..., T], *arguments: Any) -> T:
        """After one failure the ranks are out of step, and each further try would wait in vain."""
        if self._failure is None:
            try:
                return collective(*arguments, group=self._group)
            except RuntimeError as error:
                self._failure = str(error)
        raise RuntimeError(
            "the exchange with the other ranks failed: one has died, or has not made this call "
            f"within the timeout. {self._failure}"
        )
