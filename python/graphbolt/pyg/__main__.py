"""Runs a program with :func:`graphbolt.pyg.enable`, also in the interpreters that it starts."""

import os
import runpy
import sys
import zipfile
from pathlib import Path
from types import ModuleType

from graphbolt._native.children import reach_interpreters
from graphbolt.pyg._patches.enable import INHERITED, enable

_USAGE = "usage: python -m graphbolt.pyg (SCRIPT | -m MODULE) [ARGS ...]"


def main(arguments: list[str]) -> None:
    is_module = arguments[:1] == ["-m"]
    target, *rest = arguments[is_module:] or [""]
    if target in ("-h", "--help"):
        print(_USAGE)
        return
    if not target or not (is_module or os.path.exists(target)):
        cause = f"cannot open {target!r}: there is no such file\n" if target else ""
        print(cause + _USAGE, file=sys.stderr)
        sys.exit(2)
    # Python has put the working folder first, where a script would have its own folder.
    if not is_module and not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(target))
    enable()
    reach_interpreters(INHERITED)
    sys.argv = [target, *rest]
    # The program's module stays `__main__` after its last line, for its threads and exit handlers.
    program = sys.modules["__main__"] = ModuleType("__main__")
    if os.path.isfile(target) and not is_module and not zipfile.is_zipfile(target):
        path = program.__file__ = os.path.abspath(target)
        exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(program))
    else:
        if not is_module:
            sys.path.insert(0, os.path.abspath(target))
        # This is what the interpreter itself calls. The public functions put `__main__` back.
        runpy._run_module_as_main(target if is_module else "__main__", is_module)  # type: ignore[attr-defined]


if __name__ == "__main__":
    main(sys.argv[1:])
