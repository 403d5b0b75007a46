"""The state of the loader that is calling a sampler.

Loaders can share a sampler, so it cannot hold this state. PyG's methods have no argument for it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from graphbolt.pyg._negatives import Targets
from graphbolt.pyg._random import Stream, draw_key, here


@dataclass
class Caller:
    stream: Stream | None = None
    """The generator for the loader's ``seed``."""
    targets: Targets | None = None
    has_dates: bool = False
    """Whether the seeds' times, which are seconds by now, were given as dates."""
    keys: Iterator[int] | None = None
    """The keys of one batch's random calls, if they have been drawn already."""

    def next_key(self) -> int:
        return draw_key(here(self.stream)) if self.keys is None else next(self.keys)

    @contextmanager
    def calling(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)


_CURRENT: ContextVar[Caller | None] = ContextVar("caller", default=None)


def current_caller() -> Caller:
    return _CURRENT.get() or Caller()
