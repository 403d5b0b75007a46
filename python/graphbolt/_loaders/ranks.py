"""Getting the ranks of a loader to agree, or to fail together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import torch.distributed as dist

from graphbolt._convert import as_int
from graphbolt._loaders.source import Collective, Source

# Whether to take this rank's share of the inputs, or else (rank, world size).
Shard: TypeAlias = bool | tuple[int, int]


def _gather_in_world(value: Any) -> list[Any]:
    values = [value] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


class Ranks:
    """Which share a loader takes, and whom it has to agree with."""

    def __init__(self, graph: Source, shard: Shard) -> None:
        self.is_sharded, self.share = shard is not False, (0, 1)
        self._gather: Callable[[Any], list[Any]] | None = None
        if isinstance(shard, tuple | list) and len(shard) == 2:
            self.share = as_int(shard[0], "the rank"), as_int(shard[1], "the world size")
            if not 0 <= self.share[0] < self.share[1]:
                raise ValueError(f"shard is {shard}, but needs 0 <= rank < world size")
        elif not isinstance(shard, bool):
            raise TypeError(f"shard must be a bool or (rank, world size), not {shard!r}")
        elif shard:
            if not (dist.is_available() and dist.is_initialized()):
                raise RuntimeError("shard=True needs torch.distributed.init_process_group first")
            self.share, self._gather = (dist.get_rank(), dist.get_world_size()), _gather_in_world
        if isinstance(graph, Collective):
            self._gather = graph._gather
        self._has_met = False

    @property
    def can_meet(self) -> bool:
        return self._gather is not None

    def meet(self, value: Any) -> list[Any]:
        """Each rank's ``value``. It is called once, within :meth:`failing_together`."""
        if self._gather is None:
            return [value]
        self._has_met = True
        values = self._gather(value)
        for rank, each in enumerate(values):
            if isinstance(each, Exception):
                raise type(each)(f"rank {rank}: {each}")
        return values

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """An error from before the ranks meet is raised on the others when they do."""
        try:
            yield
        except Exception as error:
            if self._gather is not None and not self._has_met:
                kind = IndexError if isinstance(error, IndexError) else RuntimeError
                self._gather(kind(str(error)))
            raise
