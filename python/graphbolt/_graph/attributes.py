"""A graph's attributes, on their way in and out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import torch
from torch import Tensor

from graphbolt._native import ops
from graphbolt._native.arguments import as_shared
from graphbolt._native.dates import as_array, as_dates

# Tensors, arrays or sequences, of numbers or of dates.
Attributes: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Converted:
    """One type's attributes as tensors, and the names of those that were dates."""

    tensors: dict[str, Tensor]
    dates: list[str]


def as_table(values: Any, name: str) -> tuple[Tensor, bool]:
    """A row for each node or edge, shared where it can be; and whether it held dates."""
    # Once only, since that can read a whole file.
    if hasattr(values, "__array__") and not isinstance(values, Tensor):
        values = as_array(values)
    seconds = as_dates(values, name)
    return (as_shared(values, name), False) if seconds is None else (seconds, True)


def as_attributes(attributes: Attributes | None, name: str) -> Converted:
    converted = Converted({}, [])
    if attributes is None:
        return converted
    if not isinstance(attributes, Mapping) or not all(isinstance(key, str) for key in attributes):
        raise TypeError(f"{name} must be a dict from names to tensors")
    for key, values in attributes.items():
        converted.tensors[key], are_dates = as_table(values, f"{name}[{key!r}]")
        if are_dates:
            converted.dates.append(key)
    return converted


def as_node_attributes(attributes: Attributes | None, name: str) -> Converted:
    """Those that could serve as times are also watched in a tensor from ``torch.from_numpy``."""
    converted = as_attributes(attributes, name)
    for key, values in converted.tensors.items():
        is_given = attributes is not None and values is attributes[key]
        if is_given and _could_be_times(values) and _is_borrowed(values.untyped_storage()):
            converted.tensors[key] = ops._as_uncounted(values)
    return converted


def _could_be_times(values: Tensor) -> bool:
    is_plain = type(values) is Tensor and values.is_cpu and values.layout == torch.strided
    is_plain = is_plain and not (values.is_nested or values.requires_grad or values.is_neg())
    return is_plain and not values.is_complex() and values.shape[1:] in ((), (1,))


def _is_borrowed(storage: Any) -> bool:
    return not (storage.resizable() or storage.is_shared())


def with_dates(native: Any, on_edges: list[Converted], on_nodes: list[Converted]) -> Any:
    """The native graph, knowing which attributes of each type were dates."""
    for at, attributes in enumerate(on_edges):
        for name in attributes.dates:
            native = native.with_edge_dates(name, at)
    for at, attributes in enumerate(on_nodes):
        for name in attributes.dates:
            native = native.with_node_dates(name, at)
    return native


class ReadOnlyDict(dict[Any, Any]):
    """A dict that a graph makes for each read, so that a change to it would be lost."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "a graph's attributes and names cannot be added, replaced or removed. Write to an "
            "attribute in place, as with attributes[name][:] = values; give a loader other "
            "features; or build another graph."
        )

    __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __setitem__(self, key: Any, value: Any) -> None:
        # `attributes[name] += 1` writes in place, and then assigns the same tensor.
        if key not in self or self[key] is not value:
            self._refuse()

    def __reduce__(self) -> Any:
        """A copy is an ordinary dict."""
        return dict, (dict(self),)
