"""A layered sample as one graph."""

from dataclasses import dataclass

from torch import Tensor

from graphbolt._native import ops
from graphbolt._native.arguments import as_int


@dataclass(eq=False, slots=True)
class NodeFlow:
    """A layered sample as one graph of in-edges, in int64. See :meth:`Blocks.to_nodeflow`.

    Layer 0 has the input nodes and the last layer the seeds. A node has its own id in each layer
    that it is in, and an edge's id is its position. Block ``b`` joins layer ``b`` to the next.
    """

    indptr: Tensor
    indices: Tensor
    layer_offsets: Tensor
    block_offsets: Tensor
    node_mapping: Tensor
    """Each node's id in the sampled graph."""
    edge_mapping: Tensor
    """Each edge's id in the sampled graph."""

    @property
    def num_layers(self) -> int:
        """One more than there are blocks."""
        return len(self.layer_offsets) - 1

    @property
    def num_blocks(self) -> int:
        """How many blocks there are."""
        return len(self.block_offsets) - 1

    def block(self, b: int, fmt: str = "csr", *, remap: bool = False) -> tuple[Tensor, ...]:
        """``(indptr, sources, edge ids)``; for ``"coo"``, ``(destinations + sources, edge ids)``.

        With ``remap``, nodes count from the start of their layer and edges from that of the block.

        >>> flow = Graph.from_edges([1, 2], [0, 0]).sample_blocks([0], [5]).to_nodeflow()
        >>> flow.block(0, "coo")
        (tensor([3, 3, 1, 2]), tensor([0, 1]))
        """
        if not 0 <= as_int(b, "b") < self.num_blocks:
            raise IndexError(f"block {b} is out of range: there are {self.num_blocks}")
        first, start, end = self.layer_offsets[b : b + 3].tolist()
        layers = start - first, start, end
        return tuple(ops.nodeflow_slice(self.indptr, self.indices, None, fmt, *layers, bool(remap)))
