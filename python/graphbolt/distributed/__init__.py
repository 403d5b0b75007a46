"""Graphs that are too large for one machine, on ``torch.distributed``."""

from graphbolt.distributed._graph import PartitionedGraph, load
from graphbolt.distributed._partition import partition

__all__ = ["PartitionedGraph", "load", "partition"]
