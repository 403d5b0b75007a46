"""Graph sampling for PyTorch. Importing this loads ``torch.ops.graphbolt``."""

from graphbolt._batches import Block, Blocks, Neighbors, Subgraph, TypedBlocks, TypedSubgraph
from graphbolt._graph import Graph
from graphbolt._native import library_path

__all__ = [
    "Block",
    "Blocks",
    "Graph",
    "Neighbors",
    "Subgraph",
    "TypedBlocks",
    "TypedSubgraph",
    "library_path",
]
