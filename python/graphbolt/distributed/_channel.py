"""The process group that a partitioned graph talks over, and the one thread that uses it."""

import weakref
from collections.abc import Callable
from contextlib import suppress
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
    """The default group's timeout, which a new group does not inherit. It has no public getter."""
    try:
        world: Any = dist.group.WORLD
        timeout: timedelta = world._get_backend(world._device_types[0]).options._timeout
    except (AttributeError, IndexError, RuntimeError):
        return None
    return timeout


def _close(worker: Worker, group: Any) -> None:
    """Gives the group's threads and sockets back, after the jobs that may still use it."""

    def destroy() -> None:
        if not collectives.is_abandoned(group):
            dist.destroy_process_group(group)

    # It fails if the program is ending, and the job does if the world has been destroyed already.
    if not worker.is_inherited:
        with suppress(RuntimeError):
            worker.submit(destroy)
    worker.close()


class Channel:
    """A process group and a thread for one partitioned graph's exchanges.

    The separate group keeps them apart from DDP's, which run at the same time. The single thread
    makes them in the order of submission, which is the same on every rank.
    """

    def __init__(self, backend: str | None, timeout: timedelta | None) -> None:
        # Not the world's backend: NCCL needs one order of collectives across all its groups, which
        # this thread and DDP do not have. The data is on the CPU anyway.
        self._group = collectives.new_group(backend or "gloo", timeout or _worlds_timeout())
        self._device = collectives.device_of(self._group)
        self._worker = Worker("graphbolt-exchange")
        self.close = weakref.finalize(self, _close, self._worker, self._group)
        self.close.atexit = False
        self._failure: str | None = None
        self.exchanges = self.bytes_sent = 0
        self.is_on_gpu = self._device.type == "cuda"
        if self.is_on_gpu:
            self.run(partial(torch.cuda.set_device, self._device))

    def submit(self, work: Callable[..., T], *arguments: Any) -> Job[T]:
        if self._worker.is_inherited:
            raise RuntimeError(
                "a partitioned graph cannot be used in a forked child, since its connections to "
                "the other ranks are the parent's; use it in the process that loaded it"
            )
        return self._worker.submit(partial(work, *arguments))

    def run(self, work: Callable[[], T]) -> T:
        """Runs ``work`` on the thread, and waits for it.

        After Ctrl-C the call still completes or fails on all ranks, so they stay in step.
        """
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
        """Runs a collective, unless one has failed: the ranks are then out of step, and it would
        hang.
        """
        if self._failure is None:
            try:
                return collective(*arguments, group=self._group)
            except RuntimeError as error:
                self._failure = str(error)
        raise RuntimeError(
            "the exchange with the other ranks failed: one has died, or has not made this call "
            f"within the timeout. {self._failure}"
        )
