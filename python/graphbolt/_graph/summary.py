"""Short reprs for objects that hold tensors, and tables for notebooks."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

from torch import Tensor

_MOST_ROWS = 100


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


def tensors_in(name: str, value: Any) -> Iterator[list[str]]:
    """A row of name, value or shape, dtype and device for each of the things in ``value``."""
    if isinstance(value, Tensor):
        yield [name, summary(value), str(value.dtype).removeprefix("torch."), str(value.device)]
    elif isinstance(value, dict):
        for key, it in value.items():
            yield from tensors_in(f"{name}[{key!r}]", it)
    elif isinstance(value, list) and not all(isinstance(it, int) for it in value):
        for at, it in enumerate(value):
            yield from tensors_in(f"{name}[{at}]", it)
    elif value is not None:
        yield [name, summary(value), "", ""]


def as_html(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table, which leaves out the rows after the first hundred."""

    def line(tag: str, cells: Sequence[str]) -> str:
        each = (f'<{tag} style="text-align: left">{html.escape(it)}</{tag}>' for it in cells)
        return f"<tr>{''.join(each)}</tr>"

    rest = [[f"and {len(rows) - _MOST_ROWS:,} more"]] if len(rows) > _MOST_ROWS else []
    body = "".join(line("td", it) for it in [*rows[:_MOST_ROWS], *rest])
    head = f"<thead>{line('th', header)}</thead>"
    return f"<b>{html.escape(title)}</b><table>{head}<tbody>{body}</tbody></table>"


class Summarized:
    __slots__ = ()

    def __repr__(self: Any) -> str:
        return describe(
            type(self).__name__, {it.name: getattr(self, it.name) for it in fields(self)}
        )
