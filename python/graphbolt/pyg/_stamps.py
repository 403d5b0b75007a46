"""Tells whether something that was built from a user's attribute is still current."""

import pickle
import zlib
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from torch import Tensor

from graphbolt._io.pyg_stores import plain

T = TypeVar("T")


def count_writes(values: Any) -> int | None:
    """Torch's count of the writes to a tensor. Arrays and inference tensors have none."""
    if not isinstance(values, Tensor) or values.is_inference():
        return None
    return plain(values)._version


class Stamp:
    """The state of a tensor, an array or a list at one moment."""

    def __init__(self, values: Any) -> None:
        self._values = values
        self._writes = count_writes(values)
        self._checksum = _checksum(values) if self._writes is None else None

    def holds(self, values: Any, thorough: bool) -> bool:
        """Whether ``values`` is the same object, unchanged. Only a ``thorough`` check reads it."""
        if values is not self._values or count_writes(values) != self._writes:
            return False
        return self._checksum is None or not thorough or _checksum(values) == self._checksum

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of a tensor starts a new count, so it needs a new stamp. A stale one stays stale.
        return Stamp, (self._values if self.holds(self._values, thorough=True) else object(),)


class Kept(Generic[T]):
    """A value that is built again only when what it was built from has changed."""

    _last: tuple[list[Any], list[Stamp], T] | None = None

    def get(
        self, objects: list[Any], columns: list[Any], build: Callable[[], T], thorough: bool = True
    ) -> T:
        """Builds again if any of ``objects`` or ``columns`` is new, or a column was written to."""
        if self._last is not None:
            before, stamps, value = self._last
            if all(old is new for old, new in zip(before, objects, strict=True)) and all(
                stamp.holds(new, thorough) for stamp, new in zip(stamps, columns, strict=True)
            ):
                return value
        self._last = objects, list(map(Stamp, columns)), build()
        return self._last[2]


class Seen:
    """Two of these are equal if they hold the same object and it was not written in between."""

    def __init__(self, value: Any) -> None:
        self._value, self._writes = value, count_writes(value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Seen):
            return NotImplemented
        return self._value is other._value and self._writes == other._writes


def _checksum(values: Any) -> int:
    return zlib.crc32(pickle.dumps(values, protocol=5))
