"""Writes docs/api.md from the package's signatures and docstrings."""

import dataclasses
import importlib
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parents[2] / "docs/api.md"
MODULES = {
    "graphbolt": "[Tables](tables.md), [Sampling](sampling.md), [Loaders](loaders.md), "
    "[Negatives](negatives.md), [Walks](walks.md), [Reading](reading.md), "
    "[Saving](saving.md), [GPUs](gpu.md)",
    "graphbolt.distributed": "[Distributed training](distributed.md)",
    "graphbolt.sparse": "[Arrays and sparse matrices](sparse.md)",
    "graphbolt.array": "[Arrays and sparse matrices](sparse.md)",
    "graphbolt.dgl": "[DGL](dgl.md)",
}
HEAD = """# API reference

Every public Python name. `help()` on one gives its whole docstring.
`graphbolt.pyg` has PyG's `NeighborLoader`, `LinkNeighborLoader` and `Node2Vec`: see [PyG](pyg.md).
[The ops](ops.md) and [Rust](rust.md) have pages of their own.

<!-- Written by python/graphbolt_build/reference.py. -->
"""


def _summary(value: Any) -> str:
    text = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
    return re.sub(r":\w+:`", "`", text).replace("``", "`").replace("|", r"\|")


def _call(name: str, function: Any) -> str:
    given = inspect.signature(function).parameters.values()
    bare = [it.replace(annotation=it.empty) for it in given if it.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`"


def _rows(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if not inspect.isclass(value):
        yield _call(name, value), _summary(value)
        return
    declared = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    fields = [it.name for it in declared if not it.name.startswith("_")]
    # A dataclass with keyword arguments is one that users fill in. The others are results.
    is_result = bool(fields) and not any(it.kw_only for it in declared)
    is_built = not is_result and "native" not in inspect.signature(value).parameters
    listed = f" Fields: `{'`, `'.join(fields)}`." if is_result else ""
    yield f"**{_call(name, value) if is_built else f'`{name}`'}**", _summary(value) + listed
    for key in sorted(it for it in dir(value) if not it.startswith("_") and it not in fields):
        if (member := getattr(value, key)) is None:
            continue
        is_property = isinstance(member, property | cached_property)
        yield f"`.{key}`" if is_property else _call(f".{key}", member), _summary(member)


def page() -> str:
    lines = [HEAD]
    for name, pages in MODULES.items():
        module = importlib.import_module(name)
        lines += [f"## `{name}`\n\nSee {pages}.\n\n| Name | What it is |\n|---|---|"]
        for key in module.__all__:
            if not inspect.ismodule(value := getattr(module, key)):
                lines += [f"| {call} | {summary} |" for call, summary in _rows(key, value)]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
