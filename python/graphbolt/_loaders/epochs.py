"""Counts a loader's epochs, and keeps its ranks in the same one. Rust cuts each into batches."""

import hashlib
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import Tensor

from graphbolt._loaders.looks import Looks, Progress
from graphbolt._loaders.place import Place, read_state, write_state
from graphbolt._loaders.ranks import Ranks
from graphbolt._native import ops
from graphbolt._native.arguments import as_int, as_seed

T = TypeVar("T")

_REMEMBERED_KEYS = 1000


@dataclass(frozen=True)
class Epoch:
    """One rank's pass over the inputs, as the ``epoch_`` ops take it."""

    counts: list[int]
    key: int
    order: Tensor | None
    # The position of the first batch to make, which is 0 unless the epoch is resumed.
    first: int
    batching: tuple[int, bool, int, int]

    def arguments(self) -> tuple[Any, ...]:
        """As the ops that start a native epoch take it."""
        return self.key, self.order, self.first, *self.batching

    def batch(self, position: int) -> tuple[list[Tensor], int]:
        """For each type, the positions of its inputs in the batch; and the batch's seed."""
        inputs, seed = ops.epoch_batch(self.counts, self.key, self.order, position, *self.batching)
        return inputs, seed


class Epochs:
    def __init__(
        self,
        inputs: Sequence[Sequence[Tensor]],
        batch_size: int,
        shuffle: bool,
        drop_last: bool,
        seed: int | None,
        ranks: Ranks,
        weights: Tensor | None = None,
    ) -> None:
        """``inputs`` has, for each type, the vectors that make up its inputs. With ``weights``,
        which count through the types, an epoch is drawn from them."""
        self._weights, shuffle = weights, shuffle or weights is not None
        self._inputs, self.counts = inputs, [len(vectors[0]) for vectors in inputs]
        self.batch_size = as_int(batch_size, "batch_size")
        if self.batch_size <= 0:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        self._shuffle, self.seed, self._ranks = bool(shuffle), as_seed(seed), ranks
        self._drop_last = bool(drop_last)
        self._batching = self.batch_size, self._drop_last, *ranks.share
        self._len: int = ops.epoch_length(self.counts, *self._batching)
        self._next_epoch = self._loops = 0
        # Tells this loader from the others. It is the same on all ranks once they have agreed.
        self._name = ""
        self._looks: Looks | None = None
        self._unfinished: Progress | None = None
        # Where the latest loop has come to, and where a loaded state has the next one start.
        self._place = Place(0)
        self._resumed: Place | None = None
        # What `_resumed` was for the unfinished loop, which gets it back if it was only a look.
        self._started_at: Place | None = None
        # The keys that were drawn for the latest epochs; and those drawn before a loaded state.
        self._drawn: deque[int] = deque(maxlen=_REMEMBERED_KEYS)
        self._spent: set[int] = set()
        self._has_loaded, self._times_told = False, 0

    def _fingerprint(self, more: Sequence[Tensor]) -> str:
        digest = hashlib.blake2b(digest_size=6)
        for values in more:
            digest.update(
                (values.double() if values.is_floating_point() else values.long()).numpy().data
            )
        for vectors in self._inputs:
            for ids in vectors:
                digest.update(ids.long().numpy().data)
        if self._weights is not None:
            digest.update(self._weights.numpy().data)
        return f"{self.counts} with checksum {digest.hexdigest()}"

    def agree(self, options: Mapping[str, Any], more_inputs: Sequence[Tensor]) -> None:
        """Settles one length for all ranks and, if they share their inputs, one order. They must
        all have the same ``options``."""
        ranks, terms = self._ranks, {"shard": self._ranks.is_sharded, **options}
        if ranks.is_sharded and self._shuffle and self.seed is None and not ranks.can_meet:
            raise ValueError("with shard=(rank, world size), shuffling needs a seed to share")
        cutting = dict(batch_size=self.batch_size, shuffle=self._shuffle, drop_last=self._drop_last)
        if ranks.is_sharded and ranks.can_meet:
            terms |= {"inputs": self._fingerprint(more_inputs), "seed": self.seed, **cutting}
        if ranks.is_partitioned:
            terms |= cutting
        draws = ranks.is_sharded and self.seed is None and ranks.can_meet
        drawn = ops.epoch_start([])[0] if draws else None
        met = ranks.meet((self._len, terms, drawn, uuid.uuid4().hex))
        first = met[0][1]
        for rank, (_, theirs, *_) in enumerate(met):
            for name in first | theirs:
                if theirs.get(name) != first.get(name):
                    raise ValueError(
                        f"the ranks need the same loader, but rank 0 has {name}="
                        f"{first.get(name)} and rank {rank} has {theirs.get(name)}"
                    )
        self._len, self._name = max(length for length, *_ in met), met[0][3]
        self.seed = met[0][2] if draws else self.seed
        if ranks.is_sharded and self._shuffle and len(met) > 1 and not ranks.is_partitioned:
            self._looks = Looks(self._name)

    def __len__(self) -> int:
        return self._len

    def batching(self) -> tuple[int, bool]:
        """The size of a full batch on this rank, and whether the inputs are shuffled."""
        share = -(-sum(self.counts) // self._ranks.share[1])
        return max(1, min(self.batch_size, share)), self._shuffle

    def set_epoch(self, epoch: int) -> None:
        """A resumed epoch keeps its place, since a training loop sets each epoch before it."""
        if self._resumed is not None and self._resumed.epoch != epoch:
            self._resumed = None
        self._next_epoch, self._unfinished, self._place = epoch, None, self._resumed or Place(epoch)
        if self._looks is not None:
            self._looks.restart()

    def tell_epoch(self, epoch: int) -> None:
        """As :meth:`set_epoch`, for a framework that counts epochs. A loaded state overrules it:
        after ``max_steps``, Lightning tells the next epoch but expects the rest of the last."""
        if not self._has_loaded:
            self.set_epoch(epoch)
            self._times_told += 1

    def _terms(self) -> dict[str, Any]:
        """What decides which inputs a position in an epoch stands for."""
        terms = {
            "inputs": list(self.counts),
            "batch_size": self.batch_size,
            "shuffle": self._shuffle if self._weights is None else "by seed_weight",
        }
        return terms | {"drop_last": self._drop_last, "world_size": self._ranks.share[1]}

    def state_dict(self) -> dict[str, Any]:
        return write_state(self._place, self.seed, [*self._drawn], self._terms())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._resumed, seed, drawn = read_state(state, self._terms(), len(self))
        self.seed = self.seed if seed is None else seed
        self._drawn, self._spent = deque(drawn, _REMEMBERED_KEYS), set(drawn)
        self._has_loaded = True
        self.set_epoch(self._resumed.epoch)

    def loop(self, batches: Callable[[Epoch], Generator[T, None, None]]) -> Iterator[T]:
        """The ``batches`` of the next epoch."""
        if self._looks is not None:
            return self._loop_in_step(batches, self._looks)
        if self._ranks.is_partitioned:
            return self._loop_together(batches)
        started = None if self._resumed is not None else self._start(batches)
        return self._loop_unless_told(batches, started, self._times_told)

    def _loop_unless_told(
        self,
        batches: Callable[[Epoch], Generator[T, None, None]],
        started: Iterator[T] | None,
        times_told: int,
    ) -> Iterator[T]:
        """Lightning starts loops that take no batch, and tells the epoch after starting one."""
        if started is None or times_told != self._times_told:
            started = self._start(batches)
        yield from started

    def _loop_in_step(
        self, batches: Callable[[Epoch], Generator[T, None, None]], looks: Looks
    ) -> Iterator[T]:
        """A look at some batches on this rank alone does not use up an epoch."""
        if self._unfinished is not None and looks.was_look(self._unfinished):
            self._next_epoch, self._resumed = self._unfinished.epoch, self._started_at
        progress = self._unfinished = Progress(self._next_epoch)
        self._started_at = self._resumed
        try:
            with closing(self._start(batches)) as made:
                for batch in made:
                    progress.taken += 1
                    progress.status = "running"
                    looks.report(progress)
                    loops = self._loops
                    yield batch
                    # Any loops that ran inside this one do not count, whichever ranks ran them.
                    if self._loops != loops:
                        self._next_epoch, self._unfinished = progress.epoch + 1, progress
            progress.status = "finished"
            looks.report(progress)
            if self._unfinished is progress:
                self._unfinished = None
        finally:
            if self._unfinished is progress:
                progress.status = "left"
                looks.report(progress)

    def _loop_together(self, batches: Callable[[Epoch], Generator[T, None, None]]) -> Iterator[T]:
        """On a partitioned graph, where no rank can make a batch alone."""
        place = self._resumed or Place(self._next_epoch)
        shared = {"epoch": place.epoch, "seed": self.seed} if self._ranks.is_sharded else {}
        self._ranks.start_together(self._name, {"position": place.position, **shared})
        yield from self._start(batches)

    def _start(
        self, batches: Callable[[Epoch], Generator[T, None, None]]
    ) -> Generator[T, None, None]:
        place, self._resumed = self._resumed or Place(self._next_epoch), None
        key = (
            place.key if place.key is not None or self.seed is not None else self._draw(place.epoch)
        )
        permutes = self._shuffle and self._weights is None
        key, order = ops.epoch_start(self.counts, permutes, self.seed, place.epoch, key)
        if self._weights is not None:
            order = ops.epoch_draws(self._weights, key)
        self._next_epoch = place.epoch + 1
        self._loops += 1
        epoch = Epoch(self.counts, key, order, place.position, self._batching)
        return self._counted(batches(epoch), Place(place.epoch, place.position, key))

    def _draw(self, epoch: int) -> int:
        """An epoch's key from torch's generator.

        A resumed program may seed torch as it did at first. It must not get its old epochs again.
        """
        while (key := ops.epoch_start([])[0]) in self._spent:
            pass
        self._drawn.append(key)
        return int(ops.epoch_start([], False, key, epoch)[0] if self._times_told else key)

    def _counted(self, batches: Generator[T, None, None], start: Place) -> Generator[T, None, None]:
        with closing(batches):
            for position, batch in enumerate(batches, start.position + 1):
                is_last = position == len(self)
                self._place = (
                    Place(start.epoch + 1) if is_last else start._replace(position=position)
                )
                yield batch
