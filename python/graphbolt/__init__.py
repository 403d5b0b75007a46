"""Graph sampling for PyTorch. Importing this loads ``torch.ops.graphbolt``."""

import sys as _sys

from graphbolt import _pickles, _pytrees, array, distributed, sparse
from graphbolt._graph.graph import Graph
from graphbolt._graph.nodeflow import NodeFlow
from graphbolt._graph.reading import read_edges
from graphbolt._graph.results import Block, Blocks, Neighbors, Subgraph, TypedBlocks, TypedSubgraph
from graphbolt._graph.saving import load
from graphbolt._graph.split import EdgeSplit, split_edges
from graphbolt._graph.streams import Context, History
from graphbolt._graph.walks import Walks
from graphbolt._io.tables.specs import EdgeTable, NodeTable
from graphbolt._loaders import Batch, LinkLoader, Negatives, NodeLoader
from graphbolt._native import fake as _fake  # noqa: F401
from graphbolt._native import library_path

__version__ = "0.2.0"

__all__ = [
    "Batch",
    "Block",
    "Blocks",
    "Context",
    "EdgeSplit",
    "EdgeTable",
    "Graph",
    "History",
    "LinkLoader",
    "Negatives",
    "Neighbors",
    "NodeFlow",
    "NodeLoader",
    "NodeTable",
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

_pickles.name_classes(_sys.modules[__name__])
_pytrees.register(Batch, Block, Blocks, Context, History, Neighbors, NodeFlow)
_pytrees.register(Subgraph, TypedBlocks, TypedSubgraph, Walks)
