"""Numbers the keys in Arrow arrays, in Rust."""

import threading
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import torch
from torch import Tensor

from graphbolt._native import Methods, ops
from graphbolt._native.arguments import as_tensor

# Every key is converted to one of these three types.
INTEGERS, TEXT, BYTES = pa.int64(), pa.large_string(), pa.large_binary()
NOUNS = {INTEGERS: "integers", TEXT: "strings", BYTES: "bytes"}


def key_type(kind: pa.DataType) -> pa.DataType | None:
    """The one of the three types that values of this type belong to."""
    if pa.types.is_integer(kind):
        return INTEGERS
    if kind in (pa.string(), pa.string_view(), TEXT):
        return TEXT
    if kind in (pa.binary(), pa.binary_view(), BYTES) or pa.types.is_fixed_size_binary(kind):
        return BYTES
    return None


def to_tensors(keys: pa.Array) -> tuple[Tensor, ...]:
    """Keys with no nulls as Rust takes them: integers, or else bytes and their offsets."""
    keys = keys.cast(key_type(keys.type))
    if keys.type == INTEGERS:
        return (as_tensor(keys.to_numpy(), "keys"),)
    if len(keys) == 0:
        return torch.from_numpy(np.zeros(0, np.uint8)), torch.from_numpy(np.zeros(1, np.int64))
    _, ends, data = keys.buffers()
    offsets = np.frombuffer(ends, np.int64, len(keys) + 1, 8 * keys.offset)
    text = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return as_tensor(text, "keys"), as_tensor(offsets - offsets[0], "keys")


def from_tensors(kind: pa.DataType, values: Tensor, offsets: Tensor | None = None) -> pa.Array:
    """The reverse of :func:`to_tensors`."""
    if offsets is None:
        return pa.array(values.numpy())
    buffers = [None, pa.py_buffer(offsets.numpy()), pa.py_buffer(values.numpy())]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


class Keys:
    """Gives ids to keys of one type, in order of first appearance."""

    def __init__(self) -> None:
        self._native = Methods(ops.name_index(*to_tensors(pa.array([], INTEGERS))))
        self.type = INTEGERS
        self._extending = threading.Lock()

    def __len__(self) -> int:
        return int(self._native.size())

    def add(self, keys: pa.Array) -> npt.NDArray[Any]:
        """Each key's id. A new key takes the next one."""
        self.type = key_type(keys.type)
        return np.asarray(self._native.add(*to_tensors(keys)).numpy())

    def extend(self, count: int, keys: pa.Array) -> bool:
        """Adds the keys if there are just ``count``, and no other thread does. Says if it did."""
        if not self._extending.acquire(blocking=False):
            return False
        try:
            if is_last := len(self) == count:
                self.add(keys)
            return is_last
        finally:
            self._extending.release()

    def find(self, keys: pa.Array) -> npt.NDArray[Any]:
        """Each key's id, or -1."""
        return np.asarray(self._native.find(*to_tensors(keys)).numpy())

    def names(self) -> pa.Array:
        """The keys in the order of their ids."""
        return from_tensors(self.type, *self._native.names())
