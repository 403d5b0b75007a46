"""Imports DGL's modules from where they are installed, and adapts a few of them in memory."""

import ast
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from graphbolt.dgl._patches import PATCHES

# The folder whose module `dgl` stands in front of the real one in child processes.
INHERITED = str(Path(__file__).resolve().parent / "_inherited")

# Each of these packages calls a function that loads a library built for an old torch.
_LOADING_CALLS = {"dgl.graphbolt": "load_graphbolt()", "dgl.sparse": "load_dgl_sparse()"}


def find_dgl() -> ModuleSpec | None:
    """The real package, and never a stand-in from this or another copy of graphbolt."""
    ending = os.path.join(*Path(INHERITED).parts[-3:])
    return PathFinder.find_spec("dgl", [p for p in sys.path if not str(p).endswith(ending)])


class Finder:
    """An entry for ``sys.meta_path`` that gives DGL's source files to our loader."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "dgl":
            return None
        spec = find_dgl() if name == "dgl" else PathFinder.find_spec(name, path, target)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def set_data(self, *arguments: Any, **options: Any) -> None:
        """Writes no bytecode into DGL's folder. What is already there is still read."""

    def get_code(self, fullname: str) -> CodeType | None:
        if (call := _LOADING_CALLS.get(fullname)) is None:
            return super().get_code(fullname)
        tree = ast.parse(self.get_data(self.path), self.path)
        tree.body = [statement for statement in tree.body if ast.unparse(statement) != call]
        return compile(tree, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if patch := PATCHES.get(self.name):
            patch(module)
