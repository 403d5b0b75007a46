"""DGL's id arrays: 1-D int32 or int64 tensors. Value arrays may also be float32 or float64.

Nothing here is silently truncated, wrapped around or broadcast. Each of those is an error.

>>> sub(10, [3, 12]), div(7, [2, -2])
(tensor([ 7, -2]), tensor([ 3, -3]))
"""

import numbers
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from torch import Tensor

from graphbolt._native import ops
from graphbolt._native.arguments import (
    Ids,
    Values,
    as_float,
    as_ids,
    as_ids_of,
    as_int,
    as_list,
    as_tensor,
    is_scalar,
    width_of,
)

__all__ = [
    "add",
    "arange",
    "as_bits",
    "clone",
    "concat_slices",
    "div",
    "full",
    "hstack",
    "index_select",
    "lt",
    "mul",
    "new",
    "pack",
    "relabel_",
    "repeat",
    "scatter",
    "sub",
]


def _call(name: str, *arguments: Any) -> Tensor:
    result: Tensor = getattr(ops, f"array_{name}")(*arguments)
    return result


def _arithmetic(name: str, a: Any, b: Any) -> Tensor:
    if is_scalar(a) and is_scalar(b):
        raise TypeError(f"{name} needs an array on at least one side")
    if is_scalar(a):
        return _call(name, as_int(a, "a"), as_ids(b, "b"))
    if is_scalar(b):
        return _call(name, as_ids(a, "a"), as_int(b, "b"))
    return _call(name, *_pair(a, b))


def _pair(a: Ids, b: Ids) -> tuple[Tensor, Tensor]:
    width = width_of(a, b)
    return as_ids_of(a, "a", width), as_ids_of(b, "b", width)


def new(length: int, bits: int = 64) -> Tensor:
    """``length`` zeros, 32 or 64 ``bits`` wide."""
    return _call("new", as_int(length, "length"), as_int(bits, "bits"))


def full(value: int, length: int, bits: int = 64) -> Tensor:
    """``length`` copies of ``value``."""
    return _call("full", as_int(value, "value"), as_int(length, "length"), as_int(bits, "bits"))


def arange(low: int, high: int, bits: int = 64) -> Tensor:
    """From ``low`` up to ``high``, which is left out."""
    return _call("arange", as_int(low, "low"), as_int(high, "high"), as_int(bits, "bits"))


def clone(a: Values) -> Tensor:
    """An independent copy."""
    return _call("clone", as_tensor(a, "a"))


def as_bits(a: Ids, bits: int) -> Tensor:
    """The same ids at another width, or ``a`` itself if it has that one."""
    return _call("as_bits", as_ids(a, "a"), as_int(bits, "bits"))


def add(a: Ids | int, b: Ids | int) -> Tensor:
    """``a + b``. Two arrays must have the same length and width."""
    return _arithmetic("add", a, b)


def sub(a: Ids | int, b: Ids | int) -> Tensor:
    """``a - b``."""
    return _arithmetic("sub", a, b)


def mul(a: Ids | int, b: Ids | int) -> Tensor:
    """``a * b``."""
    return _arithmetic("mul", a, b)


def div(a: Ids | int, b: Ids | int) -> Tensor:
    """``a / b``, rounded toward zero."""
    return _arithmetic("div", a, b)


def lt(a: Ids, scalar: int) -> Tensor:
    """1 where ``a`` is below ``scalar`` and 0 elsewhere, in the width of ``a``."""
    return _call("lt", as_ids(a, "a"), as_int(scalar, "scalar"))


def hstack(a: Ids, b: Ids) -> Tensor:
    """``a`` followed by ``b``, which has the same length."""
    return _call("hstack", *_pair(a, b))


@overload
def index_select(values: Values, index: int) -> int | float: ...
@overload
def index_select(values: Values, index: Ids) -> Tensor: ...
def index_select(values: Values, index: Any) -> Tensor | int | float:
    """``values[index]``, where a negative index is an error."""
    if is_scalar(index):
        return index_select(values, [as_int(index, "index")]).item()
    return _call("index_select", as_tensor(values, "values"), as_ids(index, "index"))


def scatter(values: Values, indices: Ids) -> Tensor:
    """The array with ``values[i]`` at ``indices[i]``, which is a permutation."""
    return _call("scatter", as_tensor(values, "values"), as_ids(indices, "indices"))


def repeat(values: Values, repeats: Ids) -> Tensor:
    """Each of ``values``, ``repeats[i]`` times in a row."""
    return _call("repeat", as_tensor(values, "values"), as_ids(repeats, "repeats"))


def relabel_(arrays: Sequence[Tensor]) -> Tensor:
    """Renumbers the ids in place, by first appearance, and returns each number's old id.

    >>> a, b = torch.tensor([9, 4, 9]), torch.tensor([2, 4])
    >>> relabel_([a, b]), a, b
    (tensor([9, 4, 2]), tensor([0, 1, 0]), tensor([2, 1]))
    """
    tensors = as_list(arrays, "arrays")
    if not all(isinstance(array, Tensor) for array in tensors):
        raise TypeError("arrays must be tensors, since they are changed in place")
    return _call("relabel_", tensors)


def pack(values: Values, pad: Any) -> tuple[Tensor, Tensor, Tensor]:
    """``(packed, lengths, offsets)``: each row of 2-D ``values`` up to its first ``pad``."""
    table = as_tensor(values, "values")
    if isinstance(pad, Tensor | np.ndarray) and pad.ndim == 0:
        pad = pad.item()
    if isinstance(pad, numbers.Integral):
        packed, lengths, offsets = ops.array_pack.default(table, as_int(pad, "pad"))
    else:
        packed, lengths, offsets = ops.array_pack.float_pad(table, as_float(pad, "pad"))
    return packed, lengths, offsets


def concat_slices(values: Values, lengths: Ids) -> tuple[Tensor, Tensor]:
    """``(packed, offsets)``: the first ``lengths[i]`` values of row ``i``, or of 1-D ``values``."""
    packed, offsets = ops.array_concat_slices(
        as_tensor(values, "values"), as_ids(lengths, "lengths")
    )
    return packed, offsets
