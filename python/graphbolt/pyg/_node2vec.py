"""PyG's ``Node2Vec`` on our walks."""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric import nn as pyg

from graphbolt._graph.graph import Graph
from graphbolt._io.pyg_stores import edges_of
from graphbolt._native.arguments import as_float, as_int
from graphbolt.pyg._random import Stream, draw_key, here, seeded
from graphbolt.sparse import COO


def staying_put(walks: Tensor) -> Tensor:
    """A walk that ended early is padded with -1, where PyG repeats its last node."""
    if not bool((walks[:, -1] < 0).any()):
        return walks
    ended = walks < 0
    last = walks.gather(1, walks.size(1) - 1 - ended.sum(1, keepdim=True))
    return torch.where(ended, last, walks)


def windows(walks: Tensor, size: int) -> Tensor:
    """The first ``size`` nodes of every walk, then the next run of every walk, and so on."""
    runs: Tensor = walks.unfold(1, size, 1).transpose(0, 1)
    return runs.contiguous().view(-1, size)


def _from_rows(rowptr: Tensor, col: Tensor) -> Graph:
    src = torch.ops.graphbolt.expand_indptr(rowptr, col.dtype, None, len(col))
    return Graph.from_edges(src, col, num_nodes=len(rowptr) - 1)


class Node2Vec(pyg.Node2Vec):  # type: ignore[misc]
    """``torch_geometric.nn.Node2Vec``, whose ``forward``, ``loss`` and ``test`` it inherits.

    ``walk_length`` counts nodes. A walk that meets a node with no out-edges stays there.
    """

    def __init__(
        self,
        edge_index: Tensor,
        embedding_dim: int,
        walk_length: int,
        context_size: int,
        walks_per_node: int = 1,
        p: float = 1.0,
        q: float = 1.0,
        num_negative_samples: int = 1,
        num_nodes: int | None = None,
        sparse: bool = False,
    ) -> None:
        # PyG's own constructor refuses to run without its native extensions.
        torch.nn.Module.__init__(self)
        self.context_size = as_int(context_size, "context_size")
        self.walk_length = as_int(walk_length, "walk_length") - 1  # In steps, as PyG keeps it.
        if not 1 <= context_size <= walk_length:
            raise ValueError(
                f"context_size must be from 1 to walk_length = {walk_length}, not {context_size}"
            )
        self.p, self.q = as_float(p, "p"), as_float(q, "q")
        if not (0 < self.p < math.inf and 0 < self.q < math.inf):
            raise ValueError(f"p and q must be positive and finite, not {p} and {q}")
        self.walks_per_node = as_int(walks_per_node, "walks_per_node")
        self.num_negative_samples = as_int(num_negative_samples, "num_negative_samples")
        self.embedding_dim = as_int(embedding_dim, "embedding_dim")
        self.EPS = 1e-15

        src, dst = edges_of({"edge_index": edge_index})
        if num_nodes is None and hasattr(edge_index, "get_sparse_size"):
            num_nodes = max(edge_index.get_sparse_size())
        self._graph = Graph.from_edges(src.cpu(), dst.cpu(), num_nodes=num_nodes)
        # An empty batch builds the indexes that forked workers share.
        self._graph.random_walk([], 2, p=self.p, q=self.q, seed=0)
        self._native = self._graph.native  # TorchScript can hold this, but not its wrapper.
        self.num_nodes = self._graph.num_nodes
        self.embedding = torch.nn.Embedding(self.num_nodes, self.embedding_dim, sparse=sparse)
        self.reset_parameters()

    # `enable` puts these methods on PyG's class too, so they do not use `super()`.

    def __getstate__(self) -> dict[str, Any]:
        state = torch.nn.Module.__getstate__(self)  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name != "_native"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        native = {"_native": state["_graph"].native} if "_graph" in state else {}
        torch.nn.Module.__setstate__(self, state | native)  # type: ignore[no-untyped-call]

    # `enable` has PyG's instances enable the process that unpickles them. These need not.
    __reduce_ex__ = object.__reduce_ex__

    def __getattr__(self, name: str) -> Any:
        """PyG's form of the graph, for a subclass; and ours, for a model that PyG has built."""
        own: dict[str, Any] = self.__dict__
        if name in ("rowptr", "col") and "_graph" in own:
            edges = COO(*self._graph.edges(), shape=(self.num_nodes,) * 2)
            matrix = edges.sort(sort_column=True).to_csr()
            own |= {"rowptr": matrix.indptr.long(), "col": matrix.indices.long()}
        elif name == "_native" and "col" in own:
            own["_graph"] = _from_rows(self.rowptr, self.col)
            own["_native"] = self._graph.native
        elif name == "random_walk_fn":
            return self._walk_on_rows
        return own[name] if name in own else torch.nn.Module.__getattr__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """New rows replace our graph, which is built from them when it is next needed."""
        if name in ("rowptr", "col") and "_graph" in self.__dict__:
            getattr(self, name)
            del self.__dict__["_graph"], self.__dict__["_native"]
        torch.nn.Module.__setattr__(self, name, value)

    def _walk_on_rows(
        self, rowptr: Tensor, col: Tensor, starts: Tensor, length: int, p: float = 1, q: float = 1
    ) -> Tensor:
        is_own = rowptr is self.rowptr and col is self.col
        native = self._native if is_own else _from_rows(rowptr, col).native
        walk = torch.ops.graphbolt.node2vec_random_walk
        return staying_put(walk(native, starts, p, q, length, seed=draw_key(None))[0]).long()

    def loader(self, *, seed: int | None = None, **kwargs: Any) -> DataLoader[Any]:
        """A ``DataLoader`` of ``sample(batch)`` over all nodes. ``seed`` fixes every epoch."""
        stream = seeded(seed, kwargs)
        collate = self.sample if stream is None else functools.partial(self._sample_from, stream)
        nodes: Any = range(self.num_nodes)
        return DataLoader(nodes, collate_fn=collate, **kwargs)

    def _sample_from(self, stream: Stream, batch: list[int]) -> Any:
        if here(stream) is None:
            return self.sample(batch)
        if all(
            getattr(getattr(self, name), "__func__", None) is getattr(Node2Vec, name)
            for name in ("sample", "pos_sample", "neg_sample")
        ):
            starts = torch.tensor(batch)
            return self._walks(starts, stream), self._noise(starts, stream)
        # An override takes no generator, so the default one gets the stream's state for the call.
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(stream.get_state())
            sample = self.sample(batch)
            stream.set_state(torch.get_rng_state())
        return sample

    @torch.jit.export
    def pos_sample(self, batch: Tensor) -> Tensor:
        """Each run of ``context_size`` nodes in ``walks_per_node`` walks from each start."""
        return self._walks(batch, None)

    @torch.jit.export
    def neg_sample(self, batch: Tensor) -> Tensor:
        """As ``pos_sample``, for ``num_negative_samples`` times as many walks of uniform nodes."""
        return self._noise(batch, None)

    def _starts(self, batch: Tensor) -> Tensor:
        """``batch`` as checked int64 ids. It is written in the subset that TorchScript compiles."""
        if batch.dim() > 1:
            raise ValueError(f"batch must be 1-D, but has shape {list(batch.shape)}")
        starts = batch.long()
        if starts.numel() > 0:
            if batch.is_floating_point() or batch.is_complex() or batch.dtype == torch.bool:
                raise TypeError("batch must hold node ids, which are integers")
            for node in [int(starts.min()), int(starts.max())]:
                if node < 0 or node >= self.num_nodes:
                    raise RuntimeError(f"batch holds {node}, but there are {self.num_nodes} nodes")
        return starts

    def _walks(self, batch: Tensor, generator: torch.Generator | None) -> Tensor:
        starts, key = self._starts(batch).cpu().repeat(self.walks_per_node), draw_key(generator)
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a plain test.)
            if "random_walk_fn" in self.__dict__:
                options = self.walk_length, self.p, self.q
                given = self.random_walk_fn(self.rowptr, self.col, starts, *options)
                nodes = given if isinstance(given, Tensor) else given[0]
                return windows(nodes.to(batch.device), self.context_size)
        walks, _ = torch.ops.graphbolt.node2vec_random_walk(
            self._native, starts, self.p, self.q, self.walk_length, seed=key
        )
        return windows(staying_put(walks).to(batch.device, torch.long), self.context_size)

    def _noise(self, batch: Tensor, generator: torch.Generator | None) -> Tensor:
        starts = self._starts(batch).repeat(self.walks_per_node * self.num_negative_samples)
        shape = [len(starts), self.walk_length + 1]
        walks = torch.randint(self.num_nodes, shape, generator=generator, device=batch.device)
        walks[:, 0] = starts
        return windows(walks, self.context_size)


# Pickles name the class by its public path. Those of format 1 have this module's path instead.
Node2Vec.__module__ = "graphbolt.pyg"
torch.serialization.add_safe_globals([(Node2Vec, f"{__name__}.Node2Vec")])
