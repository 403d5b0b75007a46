"""Turns what users pass into what the native library takes."""

import numbers
import operator
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

Ids: TypeAlias = Tensor | npt.NDArray[Any] | Sequence[int]
Values: TypeAlias = Tensor | npt.NDArray[Any] | Sequence[Any]
Attributes: TypeAlias = Mapping[str, Values]

WIDTHS = (torch.int64, torch.int32)


def as_tensor(values: Values, name: str) -> Tensor:
    """Shares memory with a NumPy array where torch can."""
    if isinstance(values, Tensor):
        return values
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
            hint = '; convert dates with .astype("int64")' if values.dtype.kind in "mM" else ""
            raise TypeError(f"{name} must hold numbers, not {values.dtype}{hint}") from None
        raise TypeError(
            f"{name} must be a tensor, a NumPy array or a sequence of numbers; "
            f"this {type(values).__name__} is not one"
        ) from None


def as_ids(values: Ids, name: str) -> Tensor:
    """int32 stays int32, and every other integer type becomes int64."""
    ids = as_tensor(values, name)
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


def as_seeds(values: Ids, num_nodes: int, name: str = "seeds") -> Tensor:
    """Ids, or a bool mask with a value for each node."""
    if isinstance(values, Tensor) and values.dtype in WIDTHS:
        return values
    seeds = as_tensor(values, name)
    if seeds.dtype != torch.bool:
        return as_ids(seeds, name)
    if seeds.shape != (num_nodes,):
        raise ValueError(
            f"{name} is a mask of shape {tuple(seeds.shape)}, but there are {num_nodes} nodes"
        )
    return seeds.nonzero().view(-1)


def as_attributes(attributes: Attributes | None, name: str) -> dict[str, Tensor]:
    if attributes is None:
        return {}
    if not isinstance(attributes, Mapping) or not all(isinstance(key, str) for key in attributes):
        raise TypeError(f"{name} must be a dict from names to tensors")
    return {key: as_tensor(values, f"{name}[{key!r}]") for key, values in attributes.items()}


def as_int(value: Any, name: str) -> int:
    try:
        number = operator.index(value)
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
