"""Runs a program with :func:`graphbolt.pyg.enable`, also in the interpreters that it starts."""

import os
import runpy
import sys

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
    if is_module:
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(os.path.abspath(target), run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
