"""Tells one rank's look at a batch from a short loop that all ranks leave.

Shards fit together only if the ranks shuffle for the same epoch. So a look on one rank must not
count as an epoch, while a loop that every rank leaves early must. A collective cannot tell them
apart, since the others may never make the matching call. Instead each rank that leaves a loop sets
its bit in the process group's store, and one that has left a short loop waits for the others' bits
before its next.
"""

import os
import time
from contextlib import suppress
from typing import Any

import torch.distributed as dist

# A longer loop is no look.
MOST_BATCHES = 10
# The others may be waiting for this rank in their first training step, so it cannot wait for ever.
PATIENCE_SECONDS = 5.0


class Looks:
    def __init__(self, token: str) -> None:
        """``token`` names the loader on all its ranks."""
        self._token, self._process = token, os.getpid()

    def leave(self, epoch: int) -> None:
        """Says that this rank has left the epoch early."""
        self._mark(epoch, has_left=True)

    def was_look(self, epoch: int) -> bool:
        """Whether some rank does not leave the epoch too. This rank then counts as in it again."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._mark(epoch, has_left=True):
            if time.monotonic() > deadline:
                return not self._mark(epoch, has_left=False)
            time.sleep(0.002)
        return False

    def _mark(self, epoch: int, *, has_left: bool) -> bool:
        """Sets this rank's bit, unless all are set, which is final. Returns whether they are."""
        if os.getpid() != self._process or not dist.is_initialized():
            return True
        world: Any = dist.group.WORLD
        key, bit = f"graphbolt/{self._token}/{epoch}", 1 << world.rank()
        everyone, seen = (1 << world.size()) - 1, ""
        # The store ends with rank 0, and a job that is ending has no next loop.
        with suppress(RuntimeError):
            while (bits := int(seen or "0", 16)) != everyone:
                wanted = f"{bits | bit if has_left else bits & ~bit:x}"
                if seen == wanted:
                    return False
                seen = world.get_group_store().compare_set(key, seen, wanted).decode()
        return True
