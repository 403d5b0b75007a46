"""Short reprs for objects that hold tensors."""

from dataclasses import fields
from typing import Any

from torch import Tensor


def summary(value: Any) -> str:
    """As ``repr``, with a tensor's shape in place of its values."""
    if isinstance(value, Tensor):
        return str(list(value.shape))
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {summary(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(summary, value)) + "]"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(summary, value)) + ")"
    return repr(value)


def describe(name: str, values: dict[str, Any]) -> str:
    listed = (f"{key}={summary(value)}" for key, value in values.items() if value is not None)
    return f"{name}({', '.join(listed)})"


class Summarized:
    __slots__ = ()

    def __repr__(self: Any) -> str:
        return describe(
            type(self).__name__, {it.name: getattr(self, it.name) for it in fields(self)}
        )
