"""What ``import dgl`` finds in a child of a process that has called ``graphbolt.dgl.enable()``.

It calls ``enable()`` there too, and has the real package take its place in ``sys.modules``.
"""

import importlib
import importlib.util
import os
import sys


def _hand_over() -> None:
    del sys.modules[__name__]
    spec = importlib.util.find_spec("graphbolt")
    if spec is not None and spec.origin is not None:
        importlib.import_module("graphbolt.dgl").enable()
    else:
        # The child belongs to another environment, and keeps its DGL as it is.
        here = os.path.realpath(os.path.dirname(__file__))
        sys.path[:] = [path for path in sys.path if os.path.realpath(path) != here]
    importlib.import_module(__name__)


if __name__ == "dgl":
    _hand_over()
