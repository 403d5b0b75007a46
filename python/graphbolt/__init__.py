"""Graph sampling for PyTorch. Importing this loads ``torch.ops.graphbolt``."""

from graphbolt import _fake, array, sparse  # noqa: F401
from graphbolt._batches import Block, Blocks, Neighbors, Subgraph, TypedBlocks, TypedSubgraph
from graphbolt._graph import Graph
from graphbolt._native import library_path
from graphbolt._nodeflow import NodeFlow
from graphbolt._walks import Walks

__all__ = [
    "Block",
    "Blocks",
    "Graph",
    "Neighbors",
    "NodeFlow",
    "Subgraph",
    "TypedBlocks",
    "TypedSubgraph",
    "Walks",
    "array",
    "library_path",
    "sparse",
]
