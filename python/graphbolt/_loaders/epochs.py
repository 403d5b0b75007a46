"""Which inputs go into which batch, and with which seed."""

import hashlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from graphbolt._convert import as_int, as_seed
from graphbolt._native import ops


def derive(*numbers: int) -> int:
    """An independent seed for each list of numbers, the same on every machine."""
    digest = hashlib.blake2b(struct.pack(f"<{len(numbers)}q", *numbers), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@dataclass(frozen=True)
class Epoch:
    """One pass over the inputs, which are counted through their types."""

    seed: int
    order: Tensor | None
    counts: Sequence[int]
    batch_size: int

    def batch(self, position: int) -> tuple[list[Tensor], int]:
        """For each type, the positions of its inputs in the batch; and the batch's seed."""
        start = position * self.batch_size
        end = min(start + self.batch_size, sum(self.counts))
        inputs = torch.arange(start, end) if self.order is None else self.order[start:end].clone()
        if len(self.counts) == 1:
            return [inputs], derive(self.seed, position)
        by_type, first = [], 0
        for count in self.counts:
            by_type.append(inputs[(inputs >= first) & (inputs < first + count)] - first)
            first += count
        return by_type, derive(self.seed, position)


class Epochs:
    def __init__(
        self,
        counts: Sequence[int],
        batch_size: int,
        shuffle: bool,
        drop_last: bool,
        seed: int | None,
    ) -> None:
        self._counts, self.batch_size = counts, as_int(batch_size, "batch_size")
        if self.batch_size <= 0:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        self._shuffle, self._drop_last, self._seed = bool(shuffle), bool(drop_last), as_seed(seed)
        self.next_epoch = 0

    def __len__(self) -> int:
        full, rest = divmod(sum(self._counts), self.batch_size)
        return full + (rest > 0 and not self._drop_last)

    def start(self) -> Epoch:
        if self._seed is None:
            seed = int(torch.empty((), dtype=torch.int64, device="cpu").random_())
        else:
            seed = derive(self._seed, self.next_epoch)
        self.next_epoch += 1
        order = ops.random_permutation(sum(self._counts), seed) if self._shuffle else None
        return Epoch(seed, order, self._counts, self.batch_size)
