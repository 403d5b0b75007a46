"""Loaders: epochs of mini-batches, with their features."""

from graphbolt._loaders.batch import Batch
from graphbolt._loaders.links import LinkLoader
from graphbolt._loaders.negatives import Negatives
from graphbolt._loaders.nodes import NodeLoader

__all__ = ["Batch", "LinkLoader", "Negatives", "NodeLoader"]
