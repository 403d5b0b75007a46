"""Turns the file's names for nodes into ids."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.types import is_floating, is_integer

from graphbolt._io.files import Problem
from graphbolt._io.files.values import Cells, matches, try_cast
from graphbolt._io.keys import Keys

# The names alone take 8 bytes for each node.
MOST_NODES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8
# As pandas, R and numpy.savetxt write integers. 1.000 may be a thousand, and a spreadsheet's
# 1.23457E+11 has lost digits.
WHOLE, POWER = r"[-+]?\d+(\.(0|00|0000+))?", r"-?\d(E|(\.\d\d?|\.\d{15,})?e)\+(0\d|1[0-4])"
MAY_BE_MISSING = "may mark a missing value; fill it in, or pass nodes='text' if it is a name"
NO_INTEGER = "is not an integer; correct a missing value, or pass nodes='text' if it is a name"


class Nodes:
    def __init__(self, rule: str | None, count: int | None, dtype: Any) -> None:
        self.rule, self.count, self.least, self.missing = rule, count, 0, list[str]()
        self._keys, self._ids, self._is_text = Keys(), (bytearray(), bytearray()), False
        self._dtype, self._most = dtype, min(MOST_NODES, np.iinfo(dtype).max)

    def add(self, *ends: Cells) -> None:
        names = [self._names(it) for it in ends]
        if not self._is_text and any(it.type == pa.string() for it in names):
            # A name such as 007 makes text of those before it too.
            before, self._keys, self._is_text = self._keys, Keys(), True
            self._keys.add(before.names().cast(pa.string()))
        both = pa.concat_arrays([it.cast(pa.string()) if self._is_text else it for it in names])
        ids = self._keys.add(both.take(np.arange(len(both)).reshape(2, -1).T.ravel()))
        for at, held in enumerate(self._ids):
            held += ids[at::2].astype(self._dtype).data

    def _names(self, cells: Cells) -> pa.Array:
        values, absent = cells.values, "is missing; fill it in, or remove the row"
        cells.refuse(values.is_null(nan_is_null=True), absent)
        if is_floating(values.type):
            exact = 2.0 ** (np.finfo(values.type.to_pandas_dtype()).nmant + 1)
            cells.refuse(pc.greater_equal(pc.abs(values), exact), "is too large to be exact")
            values = cells.cast(values, pa.int64(), NO_INTEGER)
        if self.rule == "text" or not (is_integer(values.type) and try_cast(values, pa.int64())):
            values = cells.cast(values, pa.string(), "is not an integer or UTF-8 text")
            cells.refuse(pc.equal(values, ""), absent)
            if self.rule == "text":
                cells.refuse(pc.is_in(values, pa.array(self.missing, "str")), MAY_BE_MISSING)
                cells.refuse(pc.match_substring(values, "\n"), "runs over several lines")
                return values
            if not pc.all(pc.ascii_is_decimal(values)).as_py():
                powers = pc.if_else(matches(values, POWER), values, None).cast(pa.float64())
                values = pc.coalesce(cells.cast(powers, pa.int64(), NO_INTEGER).cast("str"), values)
                cells.refuse(pc.invert(matches(values, WHOLE)), NO_INTEGER)
                values = pc.replace_substring_regex(values, r"^\+|\.0+$", "")
            if self.rule is None:
                zeros = values.filter(pc.starts_with(pc.ascii_ltrim(values, "-"), "0"))
                is_padded = pc.any(pc.not_equal(zeros, "0")).as_py()
                return values if is_padded else try_cast(values, pa.int64()) or values
        values = cells.cast(values, pa.int64(), "does not fit in 64 bits; pass nodes='text'")
        if self.rule == "ids":
            last = self.least + (self._most if self.count is None else self.count) - 1
            cause = f"is not an id from {self.least} to {last}, or needs too much memory"
            cells.refuse(pc.or_(pc.less(values, self.least), pc.greater(values, last)), cause)
        return values

    def finish(self) -> tuple[Any, Any, Any]:
        """The sources, the destinations and the nodes' names."""
        if (self.count or 0) > self._most:
            raise Problem(f"{self.count:,} nodes are too many for the memory, or for the dtype")
        src, dst = (np.frombuffer(it, self._dtype) for it in self._ids)
        if self._is_text or self.rule == "text":
            return src, dst, self._keys.names().cast(pa.large_string())
        seen = self._keys.names().cast(pa.int64()).to_numpy()
        names, ids = np.unique(seen, return_inverse=True)
        top = int(seen.max(initial=-1)) + 1
        if self.rule == "ids" or (self.rule is None and 0 in names[:1] and top <= 2 * len(names)):
            names, ids = np.arange(self.count or top) + self.least, seen - self.least
        for end in (src, dst):
            np.take(ids.astype(self._dtype), end, out=end, mode="clip")
        return src, dst, names
