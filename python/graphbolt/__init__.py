"""Graph sampling for PyTorch. Importing this loads ``torch.ops.graphbolt``."""

from graphbolt import _fake, _sending, array, distributed, sparse  # noqa: F401
from graphbolt._batches import Block, Blocks, Neighbors, Subgraph, TypedBlocks, TypedSubgraph
from graphbolt._graph import Graph
from graphbolt._loaders import Batch, LinkLoader, NodeLoader
from graphbolt._native import library_path
from graphbolt._nodeflow import NodeFlow
from graphbolt._read import read_edges
from graphbolt._saving import load
from graphbolt._split import EdgeSplit, split_edges
from graphbolt._walks import Walks

__all__ = [
    "Batch",
    "Block",
    "Blocks",
    "EdgeSplit",
    "Graph",
    "LinkLoader",
    "Neighbors",
    "NodeFlow",
    "NodeLoader",
    "Subgraph",
    "TypedBlocks",
    "TypedSubgraph",
    "Walks",
    "array",
    "distributed",
    "library_path",
    "load",
    "read_edges",
    "sparse",
    "split_edges",
]
