"""What sampling returns."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from graphbolt._graph.nodeflow import NodeFlow
from graphbolt._graph.summary import Summarized
from graphbolt._graph.types import EdgeType
from graphbolt._native import ops


class _Scaled:
    __slots__ = ()

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """A stored result need not have ``edge_scale``."""
        for name, value in ({"edge_scale": None} | state[1]).items():
            setattr(self, name, value)


@dataclass(eq=False, slots=True)
class Neighbors(_Scaled):
    """In-edges of some seeds. Those of seed ``i`` are at ``indptr[i]:indptr[i + 1]``."""

    indptr: Tensor
    indices: Tensor
    """Each edge's source."""
    edge_ids: Tensor
    edge_scale: Tensor | None = field(default=None, repr=False)
    """If asked for, each edge's factor in an unbiased estimate of a sum over its node's edges."""


@dataclass(eq=False, slots=True, repr=False)
class Block(_Scaled):
    """One layer's edges, from the first ``num_src`` nodes of a batch to its first ``num_dst``."""

    indptr: Tensor
    indices: Tensor
    """Each edge's source, as a position in the batch's nodes."""
    edge_ids: Tensor
    num_src: int
    num_dst: int
    edge_scale: Tensor | None = None
    """As :attr:`Neighbors.edge_scale`."""

    def __repr__(self) -> str:
        return f"Block(num_src={self.num_src}, num_dst={self.num_dst}, edges={len(self.indices)})"

    @property
    def edge_index(self) -> Tensor:
        """The positions of the sources and of the destinations, as two rows made on each read."""
        count = self.indices.shape[0]
        if torch.compiler.is_compiling():  # Our op would be compiled again for each `count`.
            rows = torch.repeat_interleave(self.indptr.diff(), output_size=count)
            return torch.stack([self.indices, rows.to(self.indices.dtype)])
        rows = ops.expand_indptr(self.indptr, self.indices.dtype, None, count)
        return torch.stack([self.indices, rows])


@dataclass(eq=False, slots=True, repr=False)
class Blocks(Summarized):
    """A mini-batch in which each hop samples for every node met so far."""

    nodes: Tensor
    """The seeds as given, then the other nodes in the order they were met."""
    blocks: list[Block]
    """In the order that a model applies them: the outermost hop first."""
    seed_index: Tensor | None = None
    """As :attr:`Subgraph.seed_index`."""

    def to_nodeflow(self) -> NodeFlow:
        """The batch as one layered graph, whose remapped slices are the blocks."""
        fields = ("indptr", "indices", "edge_ids", "num_src", "num_dst")
        lists = ([getattr(block, field) for block in self.blocks] for field in fields)
        return NodeFlow(*ops.nodeflow_from_blocks(self.nodes, *lists))


@dataclass(eq=False, slots=True, repr=False)
class Subgraph(Summarized, _Scaled):
    """A mini-batch in which each hop samples only for the nodes that are new."""

    nodes: Tensor
    """The seeds as given, then the other nodes in the order they were met."""
    edge_index: Tensor
    """Two rows of positions in ``nodes``: the sources and the destinations, hop after hop."""
    edge_ids: Tensor
    num_sampled_nodes: list[int]
    """The number of seeds, then how many nodes each hop added."""
    num_sampled_edges: list[int]
    seed_index: Tensor | None = None
    """In a disjoint batch, for each node, the position of the seed that it was sampled for."""
    edge_scale: Tensor | None = None
    """As :attr:`Neighbors.edge_scale`."""


@dataclass(eq=False, slots=True, repr=False)
class TypedBlocks(Summarized):
    """:class:`Blocks` of a typed graph."""

    nodes: dict[str, Tensor]
    blocks: list[dict[EdgeType, Block]]
    seed_index: dict[str, Tensor] | None = None


@dataclass(eq=False, slots=True, repr=False)
class TypedSubgraph(Summarized, _Scaled):
    """A :class:`Subgraph` of a typed graph."""

    nodes: dict[str, Tensor]
    edge_index: dict[EdgeType, Tensor]
    edge_ids: dict[EdgeType, Tensor]
    num_sampled_nodes: dict[str, list[int]]
    num_sampled_edges: dict[EdgeType, list[int]]
    seed_index: dict[str, Tensor] | None = None
    """The seeds are counted through the node types, in the graph's order."""
    edge_scale: dict[EdgeType, Tensor] | None = None
