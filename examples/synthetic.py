"""A graph for the examples to learn when they are given no file."""

import torch
from torch import Tensor

import graphbolt as gb


def communities(
    nodes: int, classes: int, *, inside: float, noise: float, degree: int = 20
) -> tuple[gb.Graph, Tensor]:
    """A graph with noisy features ``x``, and each node's class.

    A share ``inside`` of the edges is made to join two nodes of the same class.
    """
    y = torch.arange(nodes) % classes
    src, dst = torch.randint(nodes, (2, nodes * degree // 2))
    fellow = dst - y[dst] + y[src]
    fellow[fellow >= nodes] -= classes  # The last round of classes may be incomplete.
    dst = torch.where(torch.rand(len(src)) < inside, fellow, dst)
    x = torch.randn(classes, 32)[y] + noise * torch.randn(nodes, 32)
    return gb.Graph.from_edges(
        src, dst, num_nodes=nodes, undirected=True, node_attributes={"x": x}
    ), y
