"""Starts and ends the native epochs, which make batches on threads of their own."""

import atexit
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from torch import Tensor

from graphbolt._native import Methods
from graphbolt._native.arguments import as_int

_MOST_THREADS = 4096

_running: set[Methods] = set()


class NativeTable(NamedTuple):
    """One type's table of a feature. With neither values nor a name, a batch gets the ids."""

    of_edges: bool
    type: int
    values: Tensor | None = None
    edge_attribute: str | None = None


class Making(NamedTuple):
    """How batches are made, as the ops that start an epoch take it. A device is a tensor on it."""

    graph: Any
    fanouts: list[list[int]]
    options: dict[str, Any] | None
    blocks: bool
    tables: list[NativeTable]
    sampled_on: Tensor | None = None
    device: Tensor | None = None
    threads: int | None = None
    prefetch: int | None = None


class Engine:
    """Runs one loader's epochs. Each takes over the memory of the one before."""

    def __init__(self) -> None:
        self._previous: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, ()

    @contextmanager
    def running(self, start: Any, making: Making, *inputs: Any) -> Iterator[Methods]:
        """The native ``Batches`` that the op ``start`` gives. Its threads end with the block."""
        self._previous = start(*making, self._previous, *inputs)
        _running.add(batches := Methods(self._previous))
        try:
            yield batches
        finally:
            # A loop that is dropped as Python exits has been ended, and torch cannot be called.
            if batches in _running:
                _running.discard(batches)
                batches.close()


def as_threads(threads: int | None) -> int | None:
    count = None if threads is None else as_int(threads, "threads")
    if count is not None and not 1 <= count <= _MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {_MOST_THREADS}, not {threads}")
    return count


@atexit.register
def _end_epochs() -> None:
    """A thread that is still sampling when torch is torn down would crash the exit."""
    for batches in _running.copy():
        _running.discard(batches)
        with suppress(RuntimeError):  # A daemon thread may be waiting in it.
            batches.close()
