"""Turns the file's names for nodes into ids."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from graphbolt._io.edge_list.batch import Array, Batch, Column, to_numpy
from graphbolt._io.edge_list.integers import WORD_AMONG_INTEGERS, as_digits, integers, present
from graphbolt._io.edge_list.options import Options
from graphbolt._io.edge_list.problem import Problem

ENDS = ("src", "dst")
STEP = 1 << 18


class Ends(NamedTuple):
    src: Array
    dst: Array
    names: Array | Sequence[str]


class Numbering:
    """Numbers values by first appearance. They arrive interleaved: a source, then a destination.

    Arrow keeps no hash table between calls, so each call must hash all the names known so far
    again. Waiting until there are twice as many new values as known names keeps the total work
    linear, and the memory in proportion to the number of nodes.
    """

    def __init__(self, kind: pa.DataType) -> None:
        self.known = pa.array([], kind)
        self.ids = Column(np.int32), Column(np.int32)
        self._waiting: list[pa.Array] = []
        self._count = 0

    def add(self, pairs: pa.Array) -> None:
        self._waiting.append(pairs.cast(self.known.type))
        self._count += len(pairs)
        if self._count >= max(2 * len(self.known), STEP):
            self.flush()

    def flush(self) -> None:
        if not self._count:
            return
        # Arrow's own pool would hold on to each hash table that it has outgrown.
        values = pa.chunked_array([self.known, *self._waiting])
        coded = pc.dictionary_encode(values, memory_pool=pa.system_memory_pool())
        for chunk in coded[len(self.known) :].chunks:
            for at, ids in enumerate(self.ids):
                ids.extend(to_numpy(chunk.indices)[at::2])
        self.known, self._waiting, self._count = coded.chunks[-1].dictionary, [], 0


class TextNames(Sequence[str]):
    """An Arrow array as a sequence. Python strings for all the names would take 70 bytes each."""

    def __init__(self, names: pa.Array) -> None:
        self._names = names

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, at: int | slice) -> Any:
        return self._names[at].to_pylist() if isinstance(at, slice) else self._names[at].as_py()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), STEP):
            yield from to_numpy(self._names[start : start + STEP])

    def __contains__(self, name: object) -> bool:
        return bool(pc.equal(self._names, name).true_count)


class TextNodes:
    """Collects nodes with text names.

    With ``numerals``, the names are integers that are kept as written, so a word is an error.
    """

    def __init__(self, options: Options, numerals: bool = False) -> None:
        self._numbering, self._width = Numbering(pa.large_string()), id_width(options)
        self._numerals = numerals

    def add(self, batch: Batch) -> None:
        if self._numerals:
            for role in ENDS:
                as_digits(batch, role, present(batch, role), WORD_AMONG_INTEGERS)
        both = pa.concat_arrays([present(batch, role).cast(pa.string()) for role in ENDS])
        self._numbering.add(both.take(np.arange(len(both)).reshape(2, -1).T.ravel()))

    def finish(self) -> Ends:
        self._numbering.flush()
        pa.default_memory_pool().release_unused()
        src, dst = (ids.take().astype(self._width, copy=False) for ids in self._numbering.ids)
        return Ends(src, dst, TextNames(self._numbering.known))


class IntegerNodes:
    def __init__(self, options: Options) -> None:
        self._options, self._width = options, id_width(options)
        self._rule = "ids" if options.num_nodes is not None else options.nodes
        self._columns = Column(np.int64), Column(np.int64)
        self._most = most_nodes()
        if (options.num_nodes or 0) > self._most:
            raise Problem(
                f"num_nodes={options.num_nodes} is more nodes than fit in memory; "
                "to have the nodes renumbered, drop num_nodes="
            )

    def add(self, batch: Batch) -> None:
        count = self._options.num_nodes
        for role, column in zip(ENDS, self._columns, strict=True):
            values = integers(batch, role, self._rule)
            if self._rule == "ids":
                limit = np.iinfo(self._width).max if count is None else count
                batch.require(
                    role,
                    (values >= 0) & (values < limit),
                    f"is not an id from 0 to {limit - 1}; to have the nodes renumbered, "
                    f"drop {'nodes' if count is None else 'num_nodes'}=",
                )
                batch.require(
                    role,
                    values < self._most,
                    "as an id means more nodes than fit in memory; "
                    "to have the nodes renumbered, drop nodes=",
                )
            column.extend(values)

    def finish(self) -> Ends:
        ends = [column.take() for column in self._columns]
        edges = len(ends[0])
        low = min(int(end.min()) for end in ends) if edges else 0
        high = max(int(end.max()) for end in ends) if edges else -1
        table = None
        if self._rule == "ids" or not edges:
            names = np.arange(self._options.num_nodes or high + 1)
        elif high - low < edges:
            used = np.zeros(high - low + 1, bool)
            for end in ends:
                end -= low
                used[end] = True
            names = np.flatnonzero(used) + low
            if self._keeps(names):
                names = np.arange(high + 1)
            else:
                table = np.cumsum(used, dtype=self._width) - 1
        else:
            seen = _hash_in_place(ends)
            order = np.argsort(seen)
            names, table = seen[order], np.empty(len(seen), self._width)
            table[order] = np.arange(len(seen))
            if self._keeps(names):
                names, table = np.arange(high + 1), seen
        for at in range(2):
            if table is not None:
                for start in range(0, edges, STEP):
                    ends[at][start : start + STEP] = table[ends[at][start : start + STEP]]
            ends[at] = ends[at].astype(self._width, copy=False)
        return Ends(ends[0], ends[1], names)

    def _keeps(self, names: Array) -> bool:
        return bool(self._rule is None and names[0] == 0 and names[-1] < 2 * len(names))


def _hash_in_place(ends: list[Array]) -> Array:
    """Replaces each value by its position in the result, which holds the distinct values."""
    numbering, done = Numbering(pa.int64()), 0
    for start in range(0, len(ends[0]), STEP):
        numbering.add(pa.array(np.stack([end[start : start + STEP] for end in ends], 1).ravel()))
        if start + STEP >= len(ends[0]):
            numbering.flush()
        for end, column in zip(ends, numbering.ids, strict=True):
            ids = column.take()
            end[done : done + len(ids)] = ids
        done += len(ids)
    return to_numpy(numbering.known)


def id_width(options: Options) -> type[np.int32] | type[np.int64]:
    return np.int32 if options.dtype == torch.int32 else np.int64


def most_nodes() -> int:
    """An upper bound on the nodes that fit in memory: the names alone take 8 bytes each."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8
