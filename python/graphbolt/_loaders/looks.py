"""Tells one rank's look at some batches from a loop that all ranks leave early.

Shards fit together only if the ranks shuffle for the same epoch. So a look on one rank must not
count as an epoch, while a loop that every rank leaves early must. A collective cannot tell the two
apart, since the other ranks may never make the matching call. Instead, each rank writes to the
process group's store how far it has come. One that has left a loop early reads that before it
starts the next.
"""

import os
import time
import uuid
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import torch.distributed as dist

# The others may be waiting for this rank in a training step, so it cannot wait for them for ever.
PATIENCE_SECONDS = 5.0
# A loop of more batches counts if all ranks leave it, even if they leave at different batches.
_SHORT = 10

Status: TypeAlias = Literal["running", "left", "finished"]


@dataclass
class Progress:
    """How far one rank has come through an epoch."""

    epoch: int
    taken: int = 0
    status: Status = "running"


class Looks:
    def __init__(self, token: str) -> None:
        """``token`` names the loader on all its ranks."""
        self._token, self._process = token, os.getpid()
        self._has_store = True
        self._restarts = 0

    def restart(self) -> None:
        """After ``set_epoch``, what was settled about an epoch no longer holds."""
        self._restarts += 1

    def report(self, progress: Progress) -> None:
        if (store := self._store()) is not None:
            try:
                store.set(
                    self._key(progress, dist.get_rank()), f"{progress.taken} {progress.status}"
                )
            except RuntimeError:  # The store ends with rank 0, and then so does the job.
                self._has_store = False

    def was_look(self, own: Progress) -> bool:
        """Whether the other ranks do not leave the epoch as this one has."""
        own.status = "left"
        self.report(own)
        if (store := self._store()) is None:
            return False
        try:
            return self._wait_for_verdict(store, own)
        except RuntimeError:
            self._has_store = False
            return False

    def _wait_for_verdict(self, store: Any, own: Progress) -> bool:
        key = self._key(own, f"verdict-{self._restarts}")
        before, deadline = None, time.monotonic() + PATIENCE_SECONDS
        while (verdict := store.compare_set(key, "", "open").decode()) != "next":
            ranks = self._read(store, own)
            if ranks != before:
                before, deadline = ranks, time.monotonic() + PATIENCE_SECONDS
            is_look = _is_look(own, ranks, is_late=time.monotonic() > deadline)
            if is_look is None:
                time.sleep(0.002)
                continue
            if is_look:
                self.report(Progress(own.epoch))
            # The swap fails if another rank has decided meanwhile, on what may be newer news.
            wanted = uuid.uuid4().hex if is_look else "next"
            if store.compare_set(key, verdict, wanted).decode() == wanted:
                return is_look
            self.report(own)
        return False

    def _read(self, store: Any, own: Progress) -> list[Progress] | None:
        """Every rank's progress, or ``None`` if some rank has not started the epoch."""
        keys = [self._key(own, rank) for rank in range(dist.get_world_size())]
        if not store.check(keys):
            return None
        values = (value.decode().split() for value in store.multi_get(keys))
        return [Progress(own.epoch, int(taken), status) for taken, status in values]

    def _key(self, progress: Progress, name: int | str) -> str:
        return f"graphbolt/{self._token}/{progress.epoch}/{name}"

    def _store(self) -> Any:
        world: Any = dist.group.WORLD
        is_usable = self._has_store and os.getpid() == self._process and dist.is_initialized()
        return world.get_group_store() if is_usable else None


def _is_look(own: Progress, ranks: list[Progress] | None, *, is_late: bool) -> bool | None:
    """``None`` if it is too early to tell. ``is_late`` means that nothing has moved for a while."""
    if ranks is None:
        return True if is_late else None
    counts, statuses = {it.taken for it in ranks}, {it.status for it in ranks}
    is_level = len(counts) == 1
    if statuses == {"left"} and (is_level or min(counts) > _SHORT):
        return False
    if "finished" in statuses:
        return own.taken < max(counts) or own.taken == 1
    if own.taken <= _SHORT and own.taken < max(counts):
        return True
    # A rank that waits for this one in a training step has taken one batch. So ranks that rest
    # together at a later one have left the loop, and have only not closed it yet.
    return not (is_level and own.taken > 1) if is_late else None
