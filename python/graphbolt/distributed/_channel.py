"""The process group that a partitioned graph talks over, and the one thread that uses it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from threading import get_ident
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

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
        self._group = dist.new_group(backend=backend, timeout=timeout or _worlds_timeout())
        self._device = torch.device("cpu")
        if dist.get_backend(self._group) == "nccl":
            self._device = torch.device("cuda", torch.cuda.current_device())
        self._pool = ThreadPoolExecutor(1, "graphbolt-exchange", self._adopt_thread)
        self._thread: int | None = None
        self._failure: str | None = None
        self.exchanges = self.bytes_sent = 0

    def _adopt_thread(self) -> None:
        self._thread = get_ident()
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)

    def submit(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        return self._pool.submit(work, *arguments)

    def run(self, work: Callable[[], T]) -> T:
        return work() if get_ident() == self._thread else self.submit(work).result()

    def gather(self, value: T) -> list[T]:
        """Each rank's ``value``."""
        values = [value] * dist.get_world_size(self._group)
        self.run(lambda: self._guarded(dist.all_gather_object, values, value))
        return values

    def all_to_all(self, data: Tensor, sent: list[int], received: list[int]) -> Tensor:
        inbox = torch.empty(sum(received), dtype=torch.uint8, device=self._device)
        self.exchanges += 1
        self.bytes_sent += len(data)
        self._guarded(dist.all_to_all_single, inbox, data.to(self._device), received, sent)
        return inbox.cpu()

    def _guarded(self, collective: Callable[..., Any], *arguments: Any) -> None:
        """After one failure the ranks are out of step, and each further try would wait in vain."""
        if self._failure is None:
            try:
                collective(*arguments, group=self._group)
                return
            except RuntimeError as error:
                self._failure = str(error)
        raise RuntimeError(
            "the exchange with the other ranks failed: one has died, or has not made this call "
            f"within the timeout. {self._failure}"
        )
