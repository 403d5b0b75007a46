"""What sampling returns."""

from dataclasses import dataclass

from torch import Tensor

from graphbolt._native import ops
from graphbolt._nodeflow import NodeFlow
from graphbolt._types import EdgeType


@dataclass(eq=False, slots=True)
class Neighbors:
    """In-edges of some seeds. Those of seed ``i`` are at ``indptr[i]:indptr[i + 1]``."""

    indptr: Tensor
    indices: Tensor
    """Each edge's source."""
    edge_ids: Tensor


@dataclass(eq=False, slots=True)
class Block:
    """One layer's edges, from the first ``num_src`` nodes of a batch to its first ``num_dst``."""

    indptr: Tensor
    indices: Tensor
    """Each edge's source, as a position in the batch's nodes."""
    edge_ids: Tensor
    num_src: int
    num_dst: int


@dataclass(eq=False, slots=True)
class Blocks:
    """A mini-batch in which each hop samples for every node met so far."""

    nodes: Tensor
    """The seeds as given, then the other nodes in the order they were met."""
    blocks: list[Block]
    """In the order that a model applies them: the outermost hop first."""

    def to_nodeflow(self) -> NodeFlow:
        """The batch as one layered graph, whose remapped slices are the blocks."""
        fields = ("indptr", "indices", "edge_ids", "num_src", "num_dst")
        lists = ([getattr(block, field) for block in self.blocks] for field in fields)
        return NodeFlow(*ops.nodeflow_from_blocks(self.nodes, *lists))


@dataclass(eq=False, slots=True)
class Subgraph:
    """A mini-batch in which each hop samples only for the nodes that are new."""

    nodes: Tensor
    """The seeds as given, then the other nodes in the order they were met."""
    edge_index: Tensor
    """Two rows of positions in ``nodes``: the sources and the destinations, hop after hop."""
    edge_ids: Tensor
    num_sampled_nodes: list[int]
    """The number of seeds, then how many nodes each hop added."""
    num_sampled_edges: list[int]


@dataclass(eq=False, slots=True)
class TypedBlocks:
    """:class:`Blocks` of a typed graph."""

    nodes: dict[str, Tensor]
    blocks: list[dict[EdgeType, Block]]


@dataclass(eq=False, slots=True)
class TypedSubgraph:
    """A :class:`Subgraph` of a typed graph."""

    nodes: dict[str, Tensor]
    edge_index: dict[EdgeType, Tensor]
    edge_ids: dict[EdgeType, Tensor]
    num_sampled_nodes: dict[str, list[int]]
    num_sampled_edges: dict[EdgeType, list[int]]
