"""PyG's GraphSAINT, ShaDow and Cluster-GCN samplers."""

import copy
from collections.abc import Iterator
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric import loader as pyg
from torch_geometric.data import Batch
from torch_geometric.loader import graph_saint
from tqdm import tqdm

from graphbolt._io.pyg_stores import edges_of, level_of, plain
from graphbolt._native import ops
from graphbolt._native.arguments import as_int, as_seeds
from graphbolt.pyg._features import cut_matrix, rows_of
from graphbolt.pyg._inputs import node_ids
from graphbolt.pyg._methods import original
from graphbolt.pyg._patches.adjacency import Adjacency
from graphbolt.pyg._random import draw_key
from graphbolt.sparse import COO


def _attributes(data: Any, nodes: Tensor, edges: Tensor, skip: set[str]) -> Iterator[Any]:
    """Each attribute's name, and its rows for a subgraph; or all of it, if it has no such rows."""
    for name, value in data:
        if name in skip:
            continue
        has_rows = isinstance(value, Tensor) and value.dim() > 0
        level = level_of(name, value.size(0), data.num_nodes, data.num_edges) if has_rows else None
        yield name, rows_of(value, edges if level == "edge" else nodes) if level else value


# GraphSAINT


def _saint_iter(self: Any) -> Any:
    if self.num_workers:
        # One sample builds the indexes, which the workers would otherwise each build every epoch.
        with torch.random.fork_rng(devices=[]):
            self[0]
    return super(pyg.GraphSAINTSampler, self).__iter__()


def _saint_item(self: Any, idx: int) -> Any:
    if not isinstance(self.adj, Adjacency):
        return original(pyg.GraphSAINTSampler, "__getitem__")(self, idx)
    return self.adj.among(self._sample_nodes(self._batch_size).long())


def _saint_collate(self: Any, data_list: list[Any]) -> Any:
    ((nodes, part),) = data_list
    (*ends, edges), batch = part.coo(), type(self.data)()
    batch.num_nodes = len(nodes)
    batch.edge_index = part.edge_index if isinstance(part, Adjacency) else torch.stack(ends)
    for name, value in _attributes(self.data, nodes, edges, {"edge_index", "num_nodes"}):
        batch[name] = value
    if self.sample_coverage > 0:
        batch.node_norm = rows_of(self.node_norm, nodes)
        batch.edge_norm = rows_of(self.edge_norm, edges)
    return batch


def _saint_norms(self: Any) -> tuple[Tensor, Tensor]:
    """Draws whole epochs until each node has been seen ``sample_coverage`` times on average."""
    if type(self).__getitem__ is not _saint_item or not isinstance(self.adj, Adjacency):
        norms: tuple[Tensor, Tensor] = original(pyg.GraphSAINTSampler, "_compute_norm")(self)
        return norms
    graph, goal = self.adj.by_row.native, self.N * self.sample_coverage
    counts = [torch.zeros(size, dtype=torch.long) for size in (self.N, self.E)]
    lists: list[Tensor] = []
    steps = total = counted = 0
    with tqdm(total=goal, desc="Compute GraphSAINT normalization", disable=not self.log) as bar:
        while total < goal:
            before = total
            for _ in range(self.num_steps):
                lists.append(self._sample_nodes(self._batch_size).unique())
                total += len(lists[-1])
            if total == before:
                raise ValueError("sample_coverage cannot be reached: an epoch has no nodes")
            steps += self.num_steps
            # Counting takes a pass over the whole graph, so it waits for that much work.
            if total >= min(goal, counted + self.N):
                for sums, more in zip(counts, ops._count_in_subgraphs(graph, lists), strict=True):
                    sums += more
                lists, counted = [], total
            bar.update(total - before)
    node_norm, by_entry = ops._saint_norms(graph, *counts, steps)
    return node_norm, torch.empty_like(by_entry).index_copy_(0, self.adj.coo()[2], by_entry)


def _saint_edges(self: Any, batch_size: int) -> Any:
    if not isinstance(self.adj, Adjacency):
        return original(pyg.GraphSAINTEdgeSampler, "_sample_nodes")(self, batch_size)
    (row, col, _), drawn = self.adj.coo(), self.adj.draw_entries(batch_size)
    return torch.stack([col[drawn], row[drawn]], dim=1)


# ShaDow


def construct_shadow(
    self: Any,
    data: Any,
    depth: int,
    num_neighbors: int,
    node_idx: Any = None,
    replace: bool = False,
    **kwargs: Any,
) -> None:
    self.data, self.replace = copy.copy(data), replace
    self.depth, self.num_neighbors = as_int(depth, "depth"), as_int(num_neighbors, "num_neighbors")
    self.is_sparse_tensor, count = data.edge_index is None, data.num_nodes
    src, dst = edges_of(data if self.is_sparse_tensor else {"edge_index": data.edge_index})
    self.adj_t = Adjacency(dst, src, torch.arange(len(src)), (count, count))
    self.node_idx = torch.arange(count)
    if node_idx is not None:
        self.node_idx = node_ids(as_seeds(node_idx, count, "node_idx"), "node_idx", count)
    _egos(self, self.node_idx[:1], 0)  # Checks the options, and builds what workers share.
    for name in ("dataset", "collate_fn"):  # Lightning passes these when it builds one again.
        kwargs.pop(name, None)
    DataLoader.__init__(self, self.node_idx.tolist(), collate_fn=self.__collate__, **kwargs)


def _egos(self: Any, seeds: Tensor, key: int) -> Any:
    fanouts = [self.num_neighbors] * self.depth
    return ops._sample_egos(self.adj_t.by_row.native, seeds, fanouts, bool(self.replace), key)


def _shadow_collate(self: Any, n_id: Any) -> Any:
    if not isinstance(self.adj_t, Adjacency):
        return original(pyg.ShaDowKHopSampler, "__collate__")(self, n_id)
    seeds, data = torch.as_tensor(n_id), self.data
    nodes, ptr, roots, edge_index, entries = _egos(self, seeds, draw_key(None))
    batch = Batch(batch=ops.expand_indptr(ptr, torch.long, None, len(nodes)), ptr=ptr)
    batch.root_n_id, edges = roots, self.adj_t.values_at(entries)
    if self.is_sparse_tensor:
        order = edge_index[1].argsort(stable=True)
        edges = edges[order]
        batch.adj_t = _part_of_matrix(data.adj_t, edge_index[:, order], edges, len(nodes))
    else:
        batch.edge_index = edge_index
    skip = {"edge_index", "adj_t", "num_nodes", "batch", "ptr"}
    if isinstance(data.y, Tensor) and data.y.shape[:1] == (data.num_nodes,):
        batch.y = rows_of(data.y, seeds)
        skip.add("y")
    for name, value in _attributes(data, nodes, edges, skip):
        batch[name] = value
    return batch


def _part_of_matrix(adj_t: Any, edge_index: Tensor, edges: Tensor, size: int) -> Any:
    if isinstance(adj_t, Tensor):
        return cut_matrix(adj_t, edge_index, edges, (size, size))
    values = adj_t.storage.value()
    values = None if values is None else values.cpu()[edges]
    col, row = edge_index
    return type(adj_t)(row=row, col=col, value=values, sparse_sizes=(size, size), is_sorted=True)


# Cluster-GCN


def _metis(self: Any, edge_index: Tensor, num_nodes: int) -> Tensor:
    try:
        import pymetis
    except ModuleNotFoundError:
        raise ImportError("ClusterData needs METIS: run `pip install pymetis`") from None
    if as_int(self.num_parts, "num_parts") < 1:
        raise ValueError(f"num_parts must be 1 or more, not {self.num_parts}")
    if self.num_parts == 1 or self.num_parts >= num_nodes:
        return torch.arange(num_nodes, device=edge_index.device) % int(self.num_parts)
    # METIS can crash on a graph that is directed, or has self-loops or parallel edges.
    src, dst = plain(edge_index).cpu().long()
    src, dst = src[src != dst], dst[src != dst]
    both_ways = COO(torch.cat([src, dst]), torch.cat([dst, src]), shape=(num_nodes, num_nodes))
    simple = both_ways.coalesce()[0].to_csr()
    adjacency = pymetis.CSRAdjacency(simple.indptr.numpy(), simple.indices.numpy())

    def partition(recursive: bool) -> tuple[int, int, Tensor]:
        cut, listed = pymetis.part_graph(self.num_parts, adjacency, recursive=recursive)
        parts = torch.as_tensor(listed, dtype=torch.long, device=edge_index.device)
        return self.num_parts - len(torch.unique(parts)), cut, parts

    # With small parts, this METIS's k-way method cuts up to twice the edges that bisection does,
    # and leaves some parts empty.
    tried = [partition(bool(self.recursive))]
    if not self.recursive and (num_nodes < 100 * self.num_parts or tried[0][0]):
        tried.append(partition(True))
    return min(tried, key=lambda it: it[:2])[2]


PATCHES: dict[Any, dict[str, Any]] = {
    graph_saint: {"SparseTensor": Adjacency},
    pyg.GraphSAINTSampler: {
        "__iter__": _saint_iter,
        "__getitem__": _saint_item,
        "_collate": _saint_collate,
        "_compute_norm": _saint_norms,
    },
    pyg.GraphSAINTEdgeSampler: {"_sample_nodes": _saint_edges},
    pyg.ShaDowKHopSampler: {"__init__": construct_shadow, "__collate__": _shadow_collate},
    pyg.ClusterData: {"_metis": _metis},
}

# A bound method is pickled by its function's name, which therefore has to be the method's.
for _cls, _name in [(pyg.GraphSAINTSampler, "_collate"), (pyg.ShaDowKHopSampler, "__collate__")]:
    wraps(getattr(_cls, _name))(PATCHES[_cls][_name])
