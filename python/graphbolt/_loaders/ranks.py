"""Getting the ranks of a loader to agree, or to fail together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeAlias

import torch.distributed as dist

from graphbolt._loaders.collectives import gather
from graphbolt._loaders.source import Collective, Source
from graphbolt._native.arguments import as_int

# Whether to take this rank's share of the inputs, or else (rank, world size).
Shard: TypeAlias = bool | tuple[int, int]


def _gather_in_world(value: Any) -> list[Any]:
    return gather(value, dist.group.WORLD)


class Ranks:
    """Which share a loader takes, and whom it has to agree with."""

    def __init__(self, graph: Source, shard: Shard) -> None:
        self._shard, self.is_sharded = shard, shard is not False
        self.is_partitioned = isinstance(graph, Collective)
        self._gather: Callable[[Any], list[Any]] | None = None
        self._has_met = False
        if isinstance(graph, Collective):
            self._gather = graph._gather
        elif shard is True and dist.is_available() and dist.is_initialized():
            self._gather = _gather_in_world

    @cached_property
    def share(self) -> tuple[int, int]:
        """The rank and the world size."""
        shard = self._shard
        if shard is False:
            return 0, 1
        if shard is True:
            if not self.can_meet:
                raise RuntimeError("shard=True needs torch.distributed.init_process_group first")
            return dist.get_rank(), dist.get_world_size()
        if not (isinstance(shard, tuple | list) and len(shard) == 2):
            raise TypeError(f"shard must be a bool or (rank, world size), not {shard!r}")
        rank, size = as_int(shard[0], "the rank"), as_int(shard[1], "the world size")
        if not 0 <= rank < size:
            raise ValueError(f"shard is {shard}, but needs 0 <= rank < world size")
        return rank, size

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

    def start_together(self, loader: str, start: dict[str, Any]) -> None:
        """Fails unless every rank is starting a loop over the same loader, at the same place."""
        assert self._gather is not None
        rule = "on a partitioned graph, every rank starts each epoch, even to look at one batch"
        try:
            loaders, starts = zip(*self._gather((loader, start)), strict=True)
        except RuntimeError as error:
            raise RuntimeError(f"{error} ({rule})") from error
        if len(set(loaders)) > 1:
            raise RuntimeError(f"the ranks start loops over different loaders ({rule})")
        for name in start:
            if len(set(values := [theirs[name] for theirs in starts])) > 1:
                raise RuntimeError(
                    f"the ranks start the {name}s {values}; give set_epoch one number, and "
                    "load_state_dict the states of one checkpoint"
                )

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
