"""The yardstick's subgraph workloads.

ShaDow, GraphSAINT and HGT run through PyG's own classes on both sides: with its compiled packages,
and after ``graphbolt.pyg.enable()``. The data has no features, so that sampling alone is timed.
DGL's ShaDow sampler induces one subgraph for a whole batch, which is other work.
"""

import timeit
from functools import cached_property, partial
from typing import Any

import numpy as np

TOP_K, ALPHA, EPSILON = 32, 0.15, 1e-4
SAINT_ROOTS, SAINT_STEPS = 6000, 2

# name: (size of a call, unit of work, goal as a multiple of the fastest peer)
WORKLOADS = {
    "induced": (100_000, "nodes", 5),
    "shadow": (1024, "seeds", 5),
    "saint_walks": (SAINT_ROOTS, "walks", 5),
    "hgt": (1024, "seeds", 5),
    "pagerank": (1000, "seeds", 5),
}


class PygSamplers:
    """What runs the same code with and without graphbolt."""

    torch: Any
    indptr: Any
    indices: Any
    num_nodes: int
    ranges: dict[str, slice]
    in_edges: Any
    typed_edges: Any
    distinct_nodes: Any

    def pyg(self) -> Any:
        import torch_geometric

        return torch_geometric

    def bare_data(self) -> Any:
        edge_index = self.in_edges(slice(0, self.num_nodes)).long().flip(0)
        return self.pyg().data.Data(edge_index=edge_index, num_nodes=self.num_nodes)

    @cached_property
    def shadow_loader(self) -> Any:
        return self.pyg().loader.ShaDowKHopSampler(self.bare_data(), depth=2, num_neighbors=10)

    def shadow(self, seeds: Any) -> int:
        return self.shadow_loader.collate_fn(seeds.tolist()).num_graphs

    @cached_property
    def saint_loader(self) -> Any:
        sampler = self.pyg().loader.GraphSAINTRandomWalkSampler
        return sampler(self.bare_data(), SAINT_ROOTS, SAINT_STEPS)

    def saint_walks(self, _: Any) -> int:
        self.saint_loader.collate_fn([self.saint_loader[0]])
        return SAINT_ROOTS

    @cached_property
    def hgt_loader(self) -> Any:
        data = self.pyg().data.HeteroData()
        for key, nodes in self.ranges.items():
            data[key].num_nodes = nodes.stop - nodes.start
        for key, ends in self.typed_edges().items():
            data[key].edge_index = ends.long()
        return self.pyg().loader.HGTLoader(data, [1024] * 4, data.node_types[0])

    def hgt(self, seeds: Any) -> int:
        self.hgt_loader(seeds % len(self.hgt_loader.dataset))
        return len(seeds)


class GraphboltSubgraphs(PygSamplers):
    graph: Any

    def pyg(self) -> Any:
        import graphbolt.pyg

        graphbolt.pyg.enable()
        return super().pyg()

    def induced(self, nodes: Any) -> int:
        return len(self.graph.subgraph(nodes).nodes)

    def pagerank(self, seeds: Any) -> int:
        return len(self.graph.personalized_pagerank(seeds, TOP_K, alpha=ALPHA, epsilon=EPSILON)[0])


class PygSubgraphs(PygSamplers):
    sampler: Any

    @cached_property
    def induce(self) -> Any:
        """The faster of pyg-lib and torch-sparse."""
        from torch_sparse import SparseTensor

        size, nodes = (self.num_nodes,) * 2, self.distinct_nodes(WORKLOADS["induced"][0])
        adj = SparseTensor(rowptr=self.indptr, col=self.indices, sparse_sizes=size, is_sorted=True)
        both = [adj.saint_subgraph, partial(self.sampler.subgraph, self.indptr, self.indices)]
        return min(both, key=lambda it: min(timeit.repeat(partial(it, nodes), number=1, repeat=3)))

    def induced(self, nodes: Any) -> int:
        self.induce(nodes)
        return len(nodes)

    @cached_property
    def push(self) -> Any:
        """The kernel of PyG's ``get_ppr``, which itself sorts all the edges on every call."""
        import numba
        from torch_geometric.utils.ppr import _get_ppr

        return numba.jit(nopython=True, parallel=True)(_get_ppr)

    def pagerank(self, seeds: Any) -> int:
        rows = self.push(self.indptr.numpy(), self.indices.numpy(), ALPHA, EPSILON, seeds.numpy())
        for nodes, scores in zip(*rows, strict=True):
            np.take(nodes, np.argsort(scores)[-TOP_K:])
        return len(seeds)


class DglSubgraphs:
    dgl: Any
    graph: Any

    def induced(self, nodes: Any) -> int:
        return self.dgl.node_subgraph(self.graph, nodes).num_nodes()

    def saint_walks(self, _: Any) -> int:
        self.dgl.dataloading.SAINTSampler("walk", (SAINT_ROOTS, SAINT_STEPS)).sample(
            self.graph, None
        )
        return SAINT_ROOTS


class ScipySubgraphs:
    matrix: Any

    def induced(self, nodes: Any) -> int:
        return self.matrix[nodes.numpy()][:, nodes.numpy()].shape[0]
