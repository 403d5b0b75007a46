"""Loaders: epochs of mini-batches, with their features."""

from graphbolt._loaders.batch import Batch
from graphbolt._loaders.links import LinkLoader
from graphbolt._loaders.nodes import NodeLoader

__all__ = ["Batch", "LinkLoader", "NodeLoader"]

# Pickles name a class by its public path.
Batch.__module__ = LinkLoader.__module__ = NodeLoader.__module__ = "graphbolt"
