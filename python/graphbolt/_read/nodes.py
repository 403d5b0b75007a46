"""Turns the file's names for nodes into ids."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from graphbolt._read.batch import Array, Batch, Column, is_text, matches, to_numpy
from graphbolt._read.options import Options, Problem
from graphbolt._read.values import MISSING

ENDS = ("src", "dst")
STEP = 1 << 18
WORD_AMONG_INTEGERS = (
    "is not an integer, as the other names are; correct the row, or pass nodes='text'"
)


class Ends(NamedTuple):
    src: Array
    dst: Array
    names: Array | Sequence[str]


class NamesAreText(Exception):
    """A name such as ``007`` is made of digits, but would not survive as an int64."""


class Numbering:
    """Numbers values by first appearance. They come in turn for src and for dst.

    Arrow keeps no hash table between calls, so each call starts with all the names known so far.
    Waiting for twice as many new values as that keeps the total work linear, and the memory in
    proportion to the nodes.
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
    """With ``numerals``, the names are integers kept as written, so a word is still an error."""

    def __init__(self, options: Options, numerals: bool = False) -> None:
        self._numbering, self._width = Numbering(pa.large_string()), id_width(options)
        self._numerals = numerals

    def add(self, batch: Batch) -> None:
        if self._numerals:
            for role in ENDS:
                _as_digits(batch, role, _present(batch, role), WORD_AMONG_INTEGERS)
        both = pa.concat_arrays([_present(batch, role).cast(pa.string()) for role in ENDS])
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
        # The names alone take 8 bytes a node.
        self._most = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8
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


def _present(batch: Batch, role: str) -> pa.Array:
    values, kinds = batch.columns[role], pa.types
    if is_text(values):
        present = pc.not_equal(values, "")
    elif kinds.is_integer(values.type) or kinds.is_floating(values.type) or values.null_count:
        present = pc.invert(values.is_null(nan_is_null=True))
    else:
        raise Problem(f"the {role} column holds {values.type}, not integers or text; pass {role}=")
    batch.require(role, present, "is missing; fill it in, or remove the row")
    if batch.unit == "line" and not isinstance(batch.places, range):
        one_line = pc.invert(pc.match_substring(values, "\n"))
        batch.require(role, one_line, "runs over several lines; close its quote")
    return values


def integers(batch: Batch, role: str, rule: str | None) -> Array:
    """With no ``rule``, raises :class:`NamesAreText` rather than change how a name is written."""
    values = _present(batch, role)
    cause = "is not an integer; correct or remove the row"
    if rule is None:
        cause = WORD_AMONG_INTEGERS
    if pa.types.is_floating(values.type):
        exact = 2 ** (np.finfo(to_numpy(values).dtype).nmant + 1)
        batch.require(role, np.abs(to_numpy(values)) < exact, "is too large for a float to name")
        return to_numpy(batch.cast(role, values, pa.int64(), cause))
    if is_text(values):
        digits = values
        if pc.ascii_is_decimal(values).false_count:
            values = _as_digits(batch, role, values, cause)
            digits = pc.ascii_ltrim(values, "-")
        if rule is None:
            padded = pc.and_(pc.starts_with(digits, "0"), pc.greater(pc.binary_length(digits), 1))
            if padded.true_count:
                raise NamesAreText
    try:
        cause = "does not fit in 64 bits; pass nodes='text'"
        return to_numpy(batch.cast(role, values, pa.int64(), cause))
    except Problem:
        if rule is None:
            raise NamesAreText from None
        raise


def _as_digits(batch: Batch, role: str, text: pa.Array, cause: str) -> pa.Array:
    """Accepts a sign, pandas' ``7.0``, R's ``1e+05`` and the 18 decimals of ``numpy.savetxt``.

    A spreadsheet's ``1.23457E+11`` has lost digits, so it is refused.
    """
    if matches(text, r"-?\d+").true_count == len(text):
        return text
    saved = matches(text, r"-?\d(E|(\.\d\d?|\.\d{15,})?e)\+(0\d|1[0-4])")
    if saved.true_count:
        floats = pc.if_else(saved, text, "0").cast(pa.float64())
        text = pc.if_else(
            saved, batch.cast(role, floats, pa.int64(), cause).cast(pa.string()), text
        )
    # Three zeros after the point may be thousands.
    whole = matches(text, r"[-+]?\d+(\.(0|00|0000+))?")
    if whole.false_count and (word := text.filter(pc.invert(whole))[0].as_py()).lower() in MISSING:
        # As text, all the missing ends would be one node.
        advice = "fill it in, remove the row, or take other columns with src= and dst="
        if cause == WORD_AMONG_INTEGERS and word.isalpha():
            advice += "; pass nodes='text' only if it is one node's name"
        cause = f"is not an integer, but marks a missing value; {advice}"
    batch.require(role, whole, cause)
    return pc.replace_substring_regex(text, r"^\+|\.0+$", "")
