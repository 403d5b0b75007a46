"""PyG on graphbolt: :func:`enable` for PyG's own classes, and three classes to import instead."""

try:
    import torch_geometric as _pyg
except ModuleNotFoundError as error:
    if error.name != "torch_geometric":
        raise
    raise ModuleNotFoundError(
        "graphbolt.pyg needs PyG: run `pip install torch-geometric`", name=error.name
    ) from None

if not hasattr(_pyg, "Index"):  # It came with 2.6.
    raise ImportError(
        f"graphbolt.pyg needs PyG 2.6 or later, not {_pyg.__version__}: run "
        "`pip install --upgrade torch-geometric`"
    )

from graphbolt.pyg._loaders import LinkNeighborLoader, NeighborLoader
from graphbolt.pyg._node2vec import Node2Vec
from graphbolt.pyg._patches.enable import _new_enabled, enable

__all__ = ["LinkNeighborLoader", "NeighborLoader", "Node2Vec", "enable"]

# Pickles have this path, so that the private modules are free to move.
_new_enabled.__module__ = __name__
