"""What ``import torch_geometric`` finds in a child of a process that has enabled graphbolt.

It has the real package take its place in ``sys.modules``, and calls ``enable()`` there too.
"""

import importlib
import importlib.util
import os
import sys


def _hand_over() -> None:
    here = os.path.realpath(os.path.dirname(__file__))
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != here]
    del sys.modules[__name__]
    importlib.import_module(__name__)
    # A child in another environment, with no graphbolt, keeps its PyG as it is.
    if getattr(importlib.util.find_spec("graphbolt"), "origin", None):
        # It may be graphbolt.pyg that is importing PyG, and that has no `enable` yet.
        importlib.import_module("graphbolt.pyg._patches.enable").enable()


if __name__ == "torch_geometric":
    _hand_over()
