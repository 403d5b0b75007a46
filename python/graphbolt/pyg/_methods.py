"""Tells PyG's own methods, ours and a user's overrides apart."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# The one attribute that we add to an instance of one of PyG's classes.
PART = "_graphbolt"

# What `enable` has taken off each of PyG's classes, by name.
replaced: dict[tuple[Any, str], Any] = {}
_ours: set[Callable[..., Any]] = set()


def original(cls: type, name: str) -> Any:
    """The attribute as PyG defines it, also after ``enable``."""
    return replaced.get((cls, name)) or getattr(cls, name)


def ours(function: F) -> F:
    """Marks a method whose work a native epoch may do in another way."""
    _ours.add(function)
    return function


def are_ours(instance: Any, *names: str) -> bool:
    """Whether no subclass, and no assignment, has replaced one of these methods."""
    return all(getattr(getattr(instance, it, None), "__func__", None) in _ours for it in names)


def part_of(instance: Any) -> Any:
    """Our object behind one of PyG's. It is ``None`` for one that PyG serves itself."""
    return getattr(instance, "__dict__", {}).get(PART)
