"""The names by which pickles know our classes.

A class is pickled under its public name, so the private modules are free to move.
"""

import sys
from types import ModuleType

import torch

# The paths in results of format 1, and the classes that each had.
_STORED_PATHS = {
    "graphbolt._batches": "Block Blocks Neighbors Subgraph TypedBlocks TypedSubgraph",
    "graphbolt._nodeflow": "NodeFlow",
    "graphbolt._split": "EdgeSplit",
    "graphbolt._walks": "Walks",
}


def name_classes(package: ModuleType) -> None:
    for value in map(vars(package).get, package.__all__):
        if isinstance(value, type):
            value.__module__ = package.__name__
    for path, names in _STORED_PATHS.items():
        sys.modules[path] = package
        # They are records of tensors, so a plain torch.load may read them under either name.
        for name in names.split():
            result = getattr(package, name)
            torch.serialization.add_safe_globals([result, (result, f"{path}.{name}")])
