"""Waiting for other ranks in a way that Ctrl-C can end. Torch's blocking calls ignore it."""

import ctypes
import pickle
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import timedelta
from threading import Thread
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from graphbolt._native.worker import WAKE_SECONDS, is_exiting

T = TypeVar("T")

_WAKE = timedelta(seconds=WAKE_SECONDS)

# The ids of the groups that have unfinished work, and are never freed.
_abandoned: set[int] = set()


def is_abandoned(group: Any) -> bool:
    return id(group) in _abandoned


def device_of(group: Any) -> torch.device:
    """The device on which ``group`` needs the tensors that it sends."""
    if dist.get_backend(group) == "nccl":
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def run(collective: Callable[..., Any], *arguments: Any, group: Any) -> None:
    """Makes a call such as ``dist.all_gather``, and waits for it."""
    work = collective(*arguments, group=group, async_op=True)
    try:
        # Only gloo's group survives a wait that times out, so other backends are polled.
        is_gloo, start = dist.get_backend(group) == "gloo", time.monotonic()
        while not work.is_completed():
            if is_exiting():
                raise RuntimeError("the program is ending")
            if not is_gloo:
                time.sleep(min((time.monotonic() - start) / 16, WAKE_SECONDS))
                continue
            try:
                work.wait(_WAKE)
            except RuntimeError:
                continue  # The wait has run out, or else the one below raises this again.
    except BaseException:
        # Freeing the group waits for the unfinished work, which would hang the program's exit. So
        # leak the group, the work and its tensors.
        _abandoned.add(id(group))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((group, work, arguments)))
        raise
    work.wait()


def gather(value: T, group: Any) -> list[T]:
    """Each rank's ``value``."""
    device, ranks = device_of(group), range(dist.get_world_size(group))
    data = torch.frombuffer(bytearray(pickle.dumps(value)), dtype=torch.uint8).to(device)
    sizes = [torch.zeros(1, dtype=torch.int64, device=device) for _ in ranks]
    run(dist.all_gather, sizes, torch.tensor([len(data)], device=device), group=group)
    longest = max(map(int, sizes))
    padded = torch.cat([data, data.new_zeros(longest - len(data))])
    each = [torch.empty_like(padded) for _ in ranks]
    run(dist.all_gather, each, padded, group=group)
    return [pickle.loads(bytes(it.tolist())) for it in each]  # Pickle ignores the padding.


def new_group(backend: str | None, timeout: timedelta | None) -> Any:
    """Calls ``dist.new_group`` on another thread, which is left waiting if Ctrl-C comes first."""
    made: Future[Any] = Future()
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None  # type: ignore[no-untyped-call]

    def make() -> None:
        try:
            if gpu is not None:
                torch.cuda.set_device(gpu)
            made.set_result(dist.new_group(backend=backend, timeout=timeout))
        except BaseException as error:
            made.set_exception(error)

    Thread(target=make, name="graphbolt-meet", daemon=True).start()
    while not wait([made], WAKE_SECONDS).done:
        pass
    return made.result()
