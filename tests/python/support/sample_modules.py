"""Modules that sample and then run a GNN, for the tests that script, compile and export them."""

import torch
from helpers import random_csc
from torch import Tensor, nn

import graphbolt as gb


def weighted_graph(num_nodes=300):
    arrays = random_csc(num_nodes)
    dst = torch.repeat_interleave(arrays["indptr"].diff())
    order = torch.randperm(len(dst))
    attributes = {"w": arrays["w"][order]}
    return gb.Graph.from_edges(
        arrays["indices"][order], dst[order], num_nodes=num_nodes, edge_attributes=attributes
    )


class Gnn(nn.Module):
    def __init__(self, num_nodes):
        super().__init__()
        self.x = nn.Parameter(torch.randn(num_nodes, 4))
        self.layer = nn.Linear(4, 4)

    def forward(self, nodes: Tensor, indptr: list[Tensor], indices: list[Tensor]) -> Tensor:
        h = torch.ops.graphbolt.index_select(self.x, nodes)
        for at in range(len(indptr)):
            degrees, sources = indptr[at].diff(), indices[at]
            rows = torch.repeat_interleave(degrees, output_size=sources.shape[0])
            own = h.narrow(0, 0, degrees.shape[0])
            h = self.layer(own.index_add(0, rows, h[sources])).tanh()
        return h


class HoldsGraph(nn.Module):
    """Holds both classes of graph, as only TorchScript can."""

    def __init__(self, graph):
        super().__init__()
        self.graph, self.fused, self.gnn = graph.native, graph.fused, Gnn(graph.num_nodes)

    def forward(self, seeds: Tensor, seed: int) -> Tensor:
        torch.ops.graphbolt.set_seed(seed)
        near = self.fused.sample_neighbors(seeds, [1], True, False, False, None).indices
        batch = self.graph.sample_blocks(torch.cat([seeds, near]), [4, 3], weight="w", seed=seed)
        return self.gnn(batch[0], batch[1], batch[2])


class HoldsTensors(nn.Module):
    def __init__(self, graph, seed=None):
        super().__init__()
        names = ["indptr", "indices", "edge_ids", "weights"]
        for name, tensor in zip(names, graph.csc(weight="w"), strict=True):
            self.register_buffer(name, tensor)
        self.gnn, self.seed = Gnn(graph.num_nodes), seed

    def forward(self, seeds):
        nodes, indptr, indices, _ = torch.ops.graphbolt.csc_sample_blocks(
            self.indptr, self.indices, self.edge_ids, self.weights, seeds, [4, 3], seed=self.seed
        )
        return self.gnn(nodes, indptr, indices)
