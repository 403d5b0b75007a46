"""Which inputs go into which batch on which rank, and with which seed."""

import hashlib
import struct
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from graphbolt._loaders.looks import MOST_BATCHES, Looks
from graphbolt._loaders.ranks import Ranks
from graphbolt._native import ops
from graphbolt._native.arguments import as_int, as_seed

T = TypeVar("T")


def derive(*numbers: int) -> int:
    """An independent seed for each list of numbers, the same on every machine."""
    digest = hashlib.blake2b(struct.pack(f"<{len(numbers)}q", *numbers), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _drawn() -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


@dataclass(frozen=True)
class Cuts:
    """Where batches start. They are numbered through the ranks, a round at a time."""

    total: int
    batch_size: int
    world_size: int
    drop_last: bool

    @property
    def rounds(self) -> int:
        full, rest = divmod(self.total, self.batch_size * self.world_size)
        return full + (rest > 0 and not self.drop_last)

    def start(self, batch: int) -> int:
        """The batches of a last round that is not full share its inputs evenly. If that leaves a
        rank with none, the round before joins in. Any later batch is empty."""
        full, rest = divmod(self.total, self.batch_size * self.world_size)
        borrows = 0 < rest < self.world_size and full > 0 and not self.drop_last
        even, batches = (full - borrows) * self.world_size, self.rounds * self.world_size
        if min(batch, batches) <= even:
            return min(batch, batches) * self.batch_size
        left = self.total - even * self.batch_size
        return self.total - left * (batches - min(batch, batches)) // (batches - even)


@dataclass(frozen=True)
class Epoch:
    """One rank's pass over the inputs, which are counted through their types."""

    seed: int
    order: Tensor | None
    counts: Sequence[int]
    cuts: Cuts
    rank: int

    def batch(self, position: int) -> tuple[list[Tensor], int]:
        """For each type, the positions of its inputs in the batch; and the batch's seed."""
        number = position * self.cuts.world_size + self.rank
        start, end, seed = (
            self.cuts.start(number),
            self.cuts.start(number + 1),
            derive(self.seed, number),
        )
        inputs = torch.arange(start, end, device="cpu")
        inputs = inputs if self.order is None else self.order[start:end].clone()
        if len(self.counts) == 1:
            return [inputs], seed
        by_type, first = [], 0
        for count in self.counts:
            by_type.append(inputs[(inputs >= first) & (inputs < first + count)] - first)
            first += count
        return by_type, seed


@dataclass
class _Loop:
    """A loop over an epoch, and how many batches it has taken."""

    epoch: int
    taken: int = 0


class Epochs:
    def __init__(
        self,
        inputs: Sequence[Sequence[Tensor]],
        batch_size: int,
        shuffle: bool,
        drop_last: bool,
        seed: int | None,
        ranks: Ranks,
    ) -> None:
        """``inputs`` has, for each type, the vectors that make up its inputs."""
        self._inputs, self.counts = inputs, [len(vectors[0]) for vectors in inputs]
        self.batch_size = as_int(batch_size, "batch_size")
        if self.batch_size <= 0:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        self._shuffle, self.seed, self._ranks = bool(shuffle), as_seed(seed), ranks
        self._cuts = Cuts(sum(self.counts), self.batch_size, ranks.share[1], bool(drop_last))
        self._len, self._next_epoch = self._cuts.rounds, 0
        self._looks: Looks | None = None
        self._unfinished: _Loop | None = None

    def _fingerprint(self) -> str:
        digest = hashlib.blake2b(digest_size=6)
        for vectors in self._inputs:
            for ids in vectors:
                digest.update(ids.long().numpy().data)
        return f"{self.counts} with checksum {digest.hexdigest()}"

    def agree(self, prefetch: int) -> None:
        """Settles one length for all ranks and, if they share their inputs, one order."""
        ranks, terms = self._ranks, dict[str, object]()
        if ranks.is_sharded and self._shuffle and self.seed is None and not ranks.can_meet:
            raise ValueError("with shard=(rank, world size), shuffling needs a seed to share")
        if ranks.is_sharded and ranks.can_meet:
            terms |= {"inputs": self._fingerprint(), "batch_size": self.batch_size}
            terms |= {
                "seed": self.seed,
                "shuffle": self._shuffle,
                "drop_last": self._cuts.drop_last,
            }
        if ranks.is_partitioned:  # It decides how many batches have been made at a break.
            terms["prefetch"] = prefetch
        draws = ranks.is_sharded and self.seed is None and ranks.can_meet
        met = ranks.meet((self._len, terms, _drawn() if draws else None, uuid.uuid4().hex))
        first = met[0][1]
        for rank, (_, theirs, *_) in enumerate(met):
            for name in first | theirs:
                if theirs.get(name) != first.get(name):
                    raise ValueError(
                        f"the ranks need the same loader, but rank 0 has {name}="
                        f"{first.get(name)} and rank {rank} has {theirs.get(name)}"
                    )
        self._len = max(length for length, *_ in met)
        self.seed = met[0][2] if draws else self.seed
        if ranks.is_sharded and self._shuffle and len(met) > 1 and not ranks.is_partitioned:
            self._looks = Looks(met[0][3])

    def __len__(self) -> int:
        return self._len

    def batching(self) -> tuple[int, bool]:
        """The size of a full batch on this rank, and whether the inputs are shuffled."""
        share = -(-self._cuts.total // self._cuts.world_size)
        return max(1, min(self.batch_size, share)), self._shuffle

    def set_epoch(self, epoch: int) -> None:
        self._next_epoch, self._unfinished = epoch, None

    def loop(self, batches: Callable[[Epoch], Generator[T, None, None]]) -> Iterator[T]:
        """The ``batches`` of the next epoch."""
        if self._looks is not None:
            return self._loop_in_step(batches, self._looks)
        if self._ranks.is_partitioned:
            return self._loop_together(batches)
        return batches(self._start())

    def _loop_in_step(
        self, batches: Callable[[Epoch], Generator[T, None, None]], looks: Looks
    ) -> Iterator[T]:
        """A look at a few batches on this rank alone does not use up an epoch."""
        if (last := self._unfinished) is not None:
            looks.leave(last.epoch)
            if last.taken <= MOST_BATCHES and looks.was_look(last.epoch):
                self._next_epoch = last.epoch
        loop = self._unfinished = _Loop(self._next_epoch)
        try:
            with closing(batches(self._start())) as made:
                for batch in made:
                    loop.taken += 1
                    yield batch
            if self._unfinished is loop:
                self._unfinished = None
        finally:
            if self._unfinished is loop:
                looks.leave(loop.epoch)

    def _loop_together(self, batches: Callable[[Epoch], Generator[T, None, None]]) -> Iterator[T]:
        """On a partitioned graph, where no rank can make a batch alone."""
        self._ranks.start_together(self._next_epoch if self._ranks.is_sharded else 0)
        yield from batches(self._start())

    def _start(self) -> Epoch:
        seed = _drawn() if self.seed is None else derive(self.seed, self._next_epoch)
        self._next_epoch += 1
        order = ops.random_permutation(sum(self.counts), seed) if self._shuffle else None
        return Epoch(seed, order, self.counts, self._cuts, self._ranks.share[0])
