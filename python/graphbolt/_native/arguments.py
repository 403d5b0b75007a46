"""Turns what users pass into what the native library takes."""

import numbers
import operator
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from graphbolt._native import ops

Ids: TypeAlias = Tensor | npt.NDArray[Any] | Sequence[int]
Values: TypeAlias = Tensor | npt.NDArray[Any] | Sequence[Any]

WIDTHS = (torch.int64, torch.int32)

_MOST_REPEATS = 16
_TO_SECONDS = {
    "M": '; .astype("datetime64[s]").astype("int64") gives Unix seconds',
    "m": '; dividing by np.timedelta64(1, "s") gives seconds',
}


def as_tensor(values: Values, name: str) -> Tensor:
    """Shares memory with a NumPy array where torch can."""
    if isinstance(values, Tensor):
        # PyG's EdgeIndex and its rows are wrappers with no memory of their own.
        return values.as_tensor() if hasattr(values, "as_tensor") else values
    try:
        array = np.asarray(values)
        odd_strides = any(step < 0 or step % array.itemsize for step in array.strides)
        if odd_strides or not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        if array.flags.writeable:
            return torch.from_numpy(array)
        # Torch warns that a write to a read-only array is undefined, and we write to none.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            return torch.from_numpy(array)
    except (TypeError, ValueError):
        if isinstance(values, np.ndarray):
            hint = _TO_SECONDS.get(values.dtype.kind, "")
            raise TypeError(f"{name} must hold numbers, not {values.dtype}{hint}") from None
        raise TypeError(
            f"{name} must be a tensor, a NumPy array or a sequence of numbers; "
            f"this {type(values).__name__} is not one"
        ) from None


def as_shared(values: Values, name: str) -> Tensor:
    """As :func:`as_tensor`, for a tensor that is kept.

    Torch does not count a write through NumPy. So if the array can still be written to, the library
    is told to read its values again before it relies on anything that it has made from them.
    """
    if hasattr(values, "__array__") and not isinstance(values, Tensor):
        values = np.asarray(values)
    tensor = as_tensor(values, name)
    if not _is_writable(values):
        return tensor
    marked: Tensor = ops._as_uncounted(tensor)
    return marked


def _is_writable(array: Any) -> bool:
    """A read-only view, such as pandas hands out, can still change with the array beneath it."""
    return isinstance(array, np.ndarray) and (array.flags.writeable or _is_writable(array.base))


def flattened(values: Tensor) -> Tensor:
    """A column of shape ``(N, 1)`` as a vector, and any other tensor as it is."""
    is_column = values.dim() == 2 and not values.is_nested and values.shape[1] == 1
    return values[:, 0] if is_column and values.layout == torch.strided else values


def as_ids(values: Ids, name: str) -> Tensor:
    """int32 stays int32, and every other integer type becomes int64."""
    ids = flattened(as_tensor(values, name))
    if ids.dtype in WIDTHS:
        return ids
    if ids.numel() and (ids.is_floating_point() or ids.is_complex() or ids.dtype == torch.bool):
        raise TypeError(f"{name} must hold integers, not {ids.dtype}")
    wide = ids.long()
    if ids.dtype == torch.uint64 and (wrapped := wide[wide < 0]).numel():
        raise ValueError(f"{name} holds {int(wrapped[0]) + 2**64}, which does not fit in int64")
    return wide


def placed(converted: Tensor, given: Any, device: torch.device) -> Tensor:
    """A list or a NumPy array has no device of its own, so it goes where it is needed."""
    return converted if isinstance(given, Tensor) else converted.to(device)


def width_of(*arrays: Any) -> torch.dtype:
    """The width of the first of ``arrays`` that has one of its own, as a list has not."""
    for array in arrays:
        if isinstance(array, Tensor | np.ndarray):
            return torch.int32 if array.dtype in (torch.int32, np.int32) else torch.int64
    return torch.int64


def as_ids_of(values: Ids, name: str, width: torch.dtype) -> Tensor:
    """As :func:`as_ids`, but a list takes ``width``."""
    ids = as_ids(values, name)
    if isinstance(values, Tensor | np.ndarray) or ids.dtype == width:
        return ids
    narrowed = ids.to(width)
    if (lost := ids[narrowed != ids]).numel():
        raise IndexError(f"{name} holds {int(lost[0])}, which is out of range for {width}")
    return narrowed


def is_scalar(value: Any) -> bool:
    return isinstance(value, numbers.Number) or getattr(value, "ndim", None) == 0


def are_ids(values: Any, num_nodes: int) -> TypeGuard[Tensor]:
    """Whether seeds need no conversion, and cannot be a mask."""
    is_vector = type(values) is Tensor and values.dtype in WIDTHS and values.ndim == 1
    return is_vector and values.numel() != num_nodes


def as_seeds(values: Ids, num_nodes: int, name: str = "seeds") -> Tensor:
    """Ids, or a bool mask with a value for each node."""
    seeds = flattened(as_tensor(values, name))
    if seeds.dtype != torch.bool:
        ids = as_ids(seeds, name)
        if _looks_like_a_mask(ids, num_nodes, seeds.dtype == torch.uint8):
            raise ValueError(
                f"{name} has a 0 or a 1 for each of the {num_nodes} nodes, as a mask does. If it "
                "is one, make it bool. If those are ids, pass them in two parts."
            )
        return ids
    if seeds.shape != (num_nodes,):
        raise ValueError(
            f"{name} is a mask of shape {tuple(seeds.shape)}, but there are {num_nodes} nodes"
        )
    return seeds.nonzero().view(-1)


def _looks_like_a_mask(ids: Tensor, num_nodes: int, was_uint8: bool) -> bool:
    """Repeated ids are likelier on the smallest graphs, and so are a few repeats of one node."""
    is_readable = type(ids) is Tensor and ids.layout == torch.strided
    if not is_readable or ids.is_meta or ids.is_nested or ids.shape != (num_nodes,):
        return False
    if num_nodes < (3 if was_uint8 else 4):
        return False
    low, high = torch.stack(ids.aminmax()).tolist()
    is_mixed: bool = low < high or was_uint8 or num_nodes > _MOST_REPEATS
    return bool(low >= 0 and high <= 1) and is_mixed


def as_int(value: Any, name: str) -> int:
    try:
        number = value if type(value) is int else operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{name} = {number} does not fit in 64 bits")
    return number


def as_float(value: Any, name: str) -> float:
    if isinstance(value, numbers.Real) or getattr(value, "ndim", None) == 0:
        return float(value)
    raise TypeError(f"{name} must be a number, not {value!r}")


def as_list(values: Iterable[Any], name: str) -> list[Any]:
    if type(values) is list:  # The checks below take a microsecond, which a small call notices.
        return values
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list, not {values!r}")
    return list(values)


def as_name(value: str | None, name: str, of: str = "an edge attribute") -> str | None:
    if value is None or isinstance(value, str):
        return value
    raise TypeError(f"{name} must be the name of {of}, not a {type(value).__name__}")


def as_path(path: str | os.PathLike[str]) -> bytes:
    """Torch takes bytes for a string, and a file's name need not be UTF-8."""
    return os.fsencode(path)


@contextmanager
def os_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Raises the system's refusal of a native call as the ``OSError`` that Python code expects."""
    try:
        yield
    except RuntimeError as error:
        if code := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), os.fspath(path)) from None
        raise


def as_seed(seed: int | None) -> int | None:
    """Any 64-bit number, such as ``torch.initial_seed()``, in the signed form that torch passes."""
    if seed is None:
        return None
    if isinstance(seed, int | np.integer) and 2**63 <= int(seed) < 2**64:
        return int(seed) - 2**64
    return as_int(seed, "seed")
