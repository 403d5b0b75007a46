"""PyG's neighbour loaders and ``Node2Vec`` on graphbolt: the same arguments, the same batches."""

try:
    import torch_geometric  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch_geometric":
        raise
    raise ModuleNotFoundError(
        "graphbolt.pyg needs PyG: run `pip install torch-geometric`", name=error.name
    ) from None

from graphbolt.pyg._loaders import LinkNeighborLoader, NeighborLoader
from graphbolt.pyg._node2vec import Node2Vec

__all__ = ["LinkNeighborLoader", "NeighborLoader", "Node2Vec"]
