"""A graph's attributes, on their way in and out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import torch
from torch import Tensor

from graphbolt._native import ops
from graphbolt._native.arguments import as_shared
from graphbolt._native.dates import as_array, as_dates

# Tensors, arrays or sequences, of numbers or of dates.
Attributes: TypeAlias = Mapping[str, Any]

_MOST_WATCHED = 100_000


@dataclass(frozen=True)
class Converted:
    """One type's attributes as tensors, and the names of those that were dates."""

    tensors: dict[str, Tensor]
    dates: list[str]


def as_attributes(attributes: Attributes | None, name: str) -> Converted:
    converted = Converted({}, [])
    if attributes is None:
        return converted
    if not isinstance(attributes, Mapping) or not all(isinstance(key, str) for key in attributes):
        raise TypeError(f"{name} must be a dict from names to tensors")
    for key, values in attributes.items():
        where = f"{name}[{key!r}]"
        if hasattr(values, "__array__") and not isinstance(values, Tensor):
            values = as_array(values)  # Once only, since that can read a whole file.
        if (seconds := as_dates(values, where)) is None:
            converted.tensors[key] = as_shared(values, where)
        else:
            converted.tensors[key] = seconds
            converted.dates.append(key)
    return converted


def as_node_attributes(attributes: Attributes | None, name: str) -> Converted:
    """Those that could serve as times are :func:`watched`."""
    converted = as_attributes(attributes, name)
    for key, values in (attributes or {}).items():
        if key not in converted.dates and isinstance(values, Tensor):
            converted.tensors[key] = watched(converted.tensors[key])
    return converted


def as_csc_array(values: Any, name: str) -> Tensor:
    """One of the arrays that ``from_csc`` shares. A pass over a large one on each call would cost
    more than the call, so only a small tensor is :func:`watched`."""
    tensor = as_shared(values, name)
    is_small_tensor = isinstance(values, Tensor) and tensor.numel() <= _MOST_WATCHED
    return watched(tensor) if is_small_tensor else tensor


def watched(values: Tensor) -> Tensor:
    """A vector from ``torch.from_numpy``, marked so that a write through its array is noticed."""
    is_plain = type(values) is Tensor and values.is_cpu and values.layout == torch.strided
    if not is_plain or values.is_nested or values.requires_grad or values.is_neg():
        return values
    storage: Any = values.untyped_storage()
    is_borrowed = not (storage.resizable() or storage.is_shared() or values.is_complex())
    marked: Tensor = (
        ops._as_uncounted(values) if is_borrowed and values.shape[1:] in ((), (1,)) else values
    )
    return marked


def unify_dates(each: list[Converted]) -> None:
    """If the dates of one name have fractions anywhere, they become float64 everywhere."""
    finer = {name for it in each for name in it.dates if it.tensors[name].is_floating_point()}
    for it in each:
        it.tensors.update({name: it.tensors[name].double() for name in finer & {*it.dates}})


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


class LazyDict(ReadOnlyDict):
    """One that asks ``read`` for a value only when that value is wanted."""

    def __init__(self, names: Iterable[str], read: Callable[[str], Any]) -> None:
        super().__init__(dict.fromkeys(names))
        self._read = read

    def __getitem__(self, key: Any) -> Any:
        if super().__getitem__(key) is None:
            dict.__setitem__(self, key, self._read(key))
        return super().__getitem__(key)

    def __iter__(self) -> Iterator[Any]:
        """Defining this makes ``dict(self)`` and ``{**self}`` go through ``__getitem__``."""
        return super().__iter__()

    def __repr__(self) -> str:
        return repr(dict(self))

    get, items, values = Mapping.get, Mapping.items, Mapping.values  # type: ignore[assignment]
