"""Turns the file's names for nodes into ids."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbolt._io.files import Problem
from graphbolt._io.files.values import Cells, matches, try_cast
from graphbolt._io.keys import Keys

# As pandas, R and numpy.savetxt write integers. 1.000 may be a thousand, and a spreadsheet's
# 1.23457E+11 has lost digits.
WHOLE, POWER = r"[-+]?\d+(\.(0|00|0000+))?", r"-?\d(E|(\.\d\d?|\.\d{15,})?e)\+(0\d|1[0-4])"
MAY_BE_MISSING = "may mark a missing value; fill it in, or pass nodes='text' if it is a name"
NO_INTEGER = "is not an integer; correct a missing value, or pass nodes='text' if it is a name"


class Nodes:
    def __init__(self, rule: str | None, count: int | None, dtype: Any) -> None:
        self.rule, self.count, self.least, self.missing = rule, count, 0, list[str]()
        self._keys, self._held = Keys(), (bytearray(), bytearray())
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")  # A name takes 8 bytes.
        self._dtype, self._most = dtype, min(memory // 8, np.iinfo(dtype).max)

    def add(self, *ends: Cells) -> None:
        """Holds integers as they are, and text as the ids of its names."""
        new = [self._names(it) for it in ends]
        if self._keys or any(it.type == pa.string() for it in new):
            if not self._keys:  # A name such as 007 makes text of the integers before it too.
                src, dst = (pa.array(np.frombuffer(it, np.int64)) for it in self._held)
                new, self._held = [src, new[0], dst, new[1]], (bytearray(), bytearray())
            both = pa.concat_arrays([it.cast(pa.large_string()) for it in new])
            ids = self._keys.add(both.take(np.arange(len(both)).reshape(2, -1).T.ravel()))
            new = [ids[0::2], ids[1::2]]
        for held, values in zip(self._held, new, strict=True):
            held += np.ascontiguousarray(values).data

    def _names(self, cells: Cells) -> pa.Array:
        values, types, absent = cells.values, pa.types, "is missing; fill it in, or remove the row"
        cells.refuse(values.is_null(nan_is_null=True), absent)
        if types.is_floating(values.type):
            exact = 2.0 ** (np.finfo(values.type.to_pandas_dtype()).nmant + 1)
            cells.refuse(pc.greater_equal(pc.abs(values), exact), "is too large to be exact")
            values = cells.cast(values, pa.int64(), NO_INTEGER)
        if self.rule == "text" or not (types.is_integer(values.type) and try_cast(values, "int64")):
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
            if self.rule is None:  # Only a leading zero or a minus sorts before "1".
                is_padded = matches(values.filter(pc.less(values, "1")), "-0.*|0.+").true_count
                return values if is_padded else try_cast(values, pa.int64()) or values
        values = cells.cast(values, pa.int64(), "does not fit in 64 bits; pass nodes='text'")
        if self.rule == "ids":
            last = self.least + (self._most if self.count is None else self.count) - 1
            cause = f"is not an id from {self.least} to {last}, or needs too much memory"
            cells.refuse(pc.or_(pc.less(values, self.least), pc.greater(values, last)), cause)
        return values

    def finish(self) -> tuple[Any, Any, Any]:
        if (self.count or 0) > self._most:
            raise Problem(f"{self.count:,} nodes are too many for the memory, or for the dtype")
        src, dst = ends = [np.frombuffer(it, np.int64) for it in self._held]
        top, ids = max(int(it.max(initial=-1)) for it in ends) + 1, None
        if self._keys or self.rule == "text":
            names = self._keys.names().cast(pa.large_string())
        elif self.rule == "ids":
            names = np.arange(self.count or top)
        elif top <= 4 * len(src) and min(it.min(initial=0) for it in ends) == 0:
            used = np.zeros(top, bool)
            used[src] = used[dst] = True
            is_kept = self.rule is None and used[:1].all() and top <= 2 * used.sum()
            names, ids = np.flatnonzero(used | is_kept), None if is_kept else used.cumsum() - 1
        else:
            for end in ends:
                end[:] = self._keys.add(pa.array(end))
            names, ids = np.unique(self._keys.names(), return_inverse=True)
        for end in ends if ids is not None else ():
            np.take(np.asarray(ids), end, out=end, mode="clip")
        return src.astype(self._dtype, copy=False), dst.astype(self._dtype, copy=False), names
