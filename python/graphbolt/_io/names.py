"""Turns the names that users give for nodes into an Arrow array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from torch import Tensor

from graphbolt._io.files.values import is_period, try_cast
from graphbolt._io.keys import INTEGERS, key_type
from graphbolt._native.arguments import as_ids


def as_names(names: Any, label: str) -> pa.Array:
    """Integers, strings or bytes, with none missing."""
    if isinstance(names, str | bytes | Mapping) or not hasattr(names, "__len__"):
        raise TypeError(f"{label} must be a sequence of names, not a {type(names).__name__}")
    if hasattr(names, "columns"):
        raise ValueError(f"{label} must be a flat sequence, not a table; pass one of its columns")
    if isinstance(names, Tensor) or (isinstance(names, np.ndarray) and names.dtype.kind in "iu"):
        if (ids := as_ids(names, label)).dim() != 1:
            raise ValueError(f"{label} must be a flat sequence, with a name for each node")
        return pa.array(ids.cpu().numpy(), INTEGERS)
    try:
        array = _to_arrow(names)
        if len(array) == 0:
            return pa.array([], key_type(array.type) or INTEGERS)
        if array.type.num_fields:
            raise ValueError(f"{label} must be a flat sequence, with a name for each node")
        if array.null_count:
            raise TypeError(f"{label}[{array.is_null().index(True)}] is missing")
        if pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
            array = _as_whole(array)
        if (kind := key_type(array.type)) is None:
            raise TypeError(f"{label} must hold integers, strings or bytes, not {array.type}")
        return array.cast(kind)
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(
            f"{label} must be all integers of 64 bits, all strings or all bytes: {error}"
        ) from None


def _to_arrow(names: Any) -> pa.Array:
    if isinstance(names, np.ndarray) and names.dtype.kind in "SU":
        names = names.tolist()  # Arrow would cut each at its first zero byte.
    if isinstance(names, Sequence) and names and isinstance(names[0], Tensor):
        names = [it.tolist() for it in names]
    is_stream = hasattr(names, "__arrow_c_stream__") and not hasattr(names, "iloc")
    array = pa.chunked_array(names) if is_stream else pa.array(names)
    if pa.types.is_dictionary(array.type):
        entries = key_type(array.type.value_type) or array.type.value_type
        array = array.cast(pa.dictionary(array.type.index_type, entries)).cast(entries)
    if isinstance(array, pa.ChunkedArray):
        array = array.cast(key_type(array.type) or array.type).combine_chunks()
    is_wrapped = isinstance(array, pa.ExtensionArray) and not is_period(pa.field("", array.type))
    return array.storage if is_wrapped else array


def _as_whole(numbers: pa.Array) -> pa.Array:
    """Integers, as pandas' floats often are, unless one has a fraction or may have lost digits."""
    if pa.types.is_floating(numbers.type):
        values = numbers.to_numpy()
        if not (np.abs(values) < 2.0 ** (np.finfo(values.dtype).nmant + 1)).all():
            return numbers
    return try_cast(numbers, INTEGERS) or numbers
