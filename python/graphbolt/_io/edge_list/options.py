"""What the caller asked for, checked before the file is opened."""

import io
from dataclasses import dataclass

import torch

from graphbolt._io.edge_list.problem import Problem
from graphbolt._native.arguments import WIDTHS, as_float, as_int

TEXT_ONLY = ("header", "delimiter", "comment", "skip_lines", "encoding")


@dataclass
class Options:
    src: str | int | None
    dst: str | int | None
    weight: str | int | None
    time: str | int | None
    missing_weight: float | None
    undirected: bool | None
    nodes: str | None
    num_nodes: int | None
    dtype: torch.dtype
    header: bool | None
    delimiter: str | None
    comment: str | None
    decimal: str
    skip_lines: int
    encoding: str | None
    progress: bool | None

    def __post_init__(self) -> None:
        for role, column in self.columns.items():
            if isinstance(column, bool) or not (
                isinstance(column, str) or hasattr(column, "__index__")
            ):
                raise TypeError(f"{role} must be a column's name or position, not {column!r}")
            if not isinstance(column, str):
                setattr(self, role, _count(column, role))
        if self.missing_weight is not None:
            self.missing_weight = as_float(self.missing_weight, "missing_weight")
        self._check_nodes()
        self._check_text()

    def _check_nodes(self) -> None:
        if self.nodes not in (None, "ids", "numbers", "text"):
            raise ValueError(f"nodes must be 'ids', 'numbers', 'text' or None, not {self.nodes!r}")
        if self.dtype not in WIDTHS:
            raise TypeError(f"dtype must be torch.int64 or torch.int32, not {self.dtype!r}")
        if self.num_nodes is not None:
            self.num_nodes = _count(self.num_nodes, "num_nodes")
            if self.nodes not in (None, "ids"):
                raise ValueError(
                    f"num_nodes keeps the file's ids, so it cannot go with nodes={self.nodes!r}"
                )

    def _check_text(self) -> None:
        self.skip_lines = _count(self.skip_lines, "skip_lines")
        for name in ("header", "progress"):
            if not isinstance(value := getattr(self, name), bool | None):
                raise TypeError(f"{name} must be True, False or None, not {value!r}")
        for name in ("delimiter", "comment", "encoding"):
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be a str or None, not {value!r}")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError(
                f"delimiter must be one ASCII character, or ' ' for any whitespace, not {mark!r}"
            )
        if self.decimal not in (".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except LookupError:
                raise ValueError(
                    f"encoding must name a text encoding, such as 'cp1252', not {self.encoding!r}"
                ) from None
        if self.header is False and self.named:
            raise ValueError(
                f"with header=False no column is named {self.named[0]!r}; give its position"
            )

    @property
    def columns(self) -> dict[str, str | int]:
        """The columns that were asked for, by role."""
        given = {"src": self.src, "dst": self.dst, "weight": self.weight, "time": self.time}
        return {role: column for role, column in given.items() if column is not None}

    @property
    def named(self) -> list[str]:
        return [column for column in self.columns.values() if isinstance(column, str)]

    @property
    def infers_nodes(self) -> bool:
        """Whether the caller left it to the file to show what the names mean."""
        return self.nodes is None and self.num_nodes is None

    def refuse_unused_missing_weight(self) -> None:
        if self.missing_weight is not None and self.weight is None:
            raise Problem(
                "missing_weight= has no effect, since no weights are read; name their column with "
                "weight=, or drop missing_weight="
            )

    def refuse(self, names: tuple[str, ...], kind: str) -> None:
        """Raises if an option that means nothing to this kind of file was given."""
        for name in names:
            if getattr(self, name) != (0 if name == "skip_lines" else None):
                raise Problem(f"this is a {kind} file, to which {name}= does not apply; drop it")


def _count(value: object, name: str) -> int:
    if (number := as_int(value, name)) < 0:
        raise ValueError(f"{name} must be 0 or more, not {number}")
    return number
