"""The caller's options for parsing text, and the error for a file that does not parse."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields

from graphbolt._native.arguments import as_int


@dataclass
class Parsing:
    header: bool | None = None
    delimiter: str | None = None
    comment: str | None = None
    decimal: str = "."
    skip_lines: int = 0
    encoding: str | None = None

    def __post_init__(self) -> None:
        for name, kind in {"header": bool, "delimiter": str, "comment": str}.items():
            if not isinstance(value := getattr(self, name), kind | None):
                raise TypeError(f"{name} must be a {kind.__name__} or None, not {value!r}")
        if (mark := self.delimiter) is not None and re.search(r'^$|["\r\n\0]|\\.', mark):
            raise ValueError(f"delimiter must be plain text, or ' ' for whitespace, not {mark!r}")
        if self.decimal not in (".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if as_int(self.skip_lines, "skip_lines") < 0:
            raise ValueError(f"skip_lines must be 0 or more, not {self.skip_lines}")
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError):
            raise ValueError(f"encoding must be a text encoding, not {self.encoding!r}") from None

    def given(self) -> dict[str, object]:
        return {f.name: it for f in fields(self) if (it := getattr(self, f.name)) != f.default}


class Problem(ValueError):
    def __init__(self, cause: str, at: int | None = None, unit: str = "line") -> None:
        super().__init__(cause if at is None else f"{unit} {at}: {cause}")
        self.joint = ": " if at is None else ", "


@contextmanager
def blaming(path: str) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        raise ValueError(f"{path}{problem.joint}{problem}") from None
