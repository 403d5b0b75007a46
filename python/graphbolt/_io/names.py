"""Turns the names that users give for nodes into an Arrow array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from torch import Tensor

from graphbolt._io.keys import INTEGERS, key_type
from graphbolt._native.arguments import as_ids


def as_names(names: Any, label: str) -> pa.Array:
    """Integers, strings or bytes, with none missing."""
    if isinstance(names, str | bytes | Mapping) or not hasattr(names, "__len__"):
        raise TypeError(f"{label} must be a sequence of names, not a {type(names).__name__}")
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
        array = array.cast(array.type.value_type)
    if isinstance(array, pa.ChunkedArray):
        array = array.cast(key_type(array.type) or array.type).combine_chunks()
    return array.storage if isinstance(array, pa.ExtensionArray) else array
