"""PyG's ``Node2Vec`` and ``MetaPath2Vec``."""

import inspect
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch_geometric import nn as pyg

from graphbolt._graph.graph import Graph
from graphbolt._native import ops
from graphbolt.pyg._inputs import node_ids
from graphbolt.pyg._methods import original
from graphbolt.pyg._node2vec import Node2Vec, windows
from graphbolt.pyg._random import draw_key

# They are not attributes of the models, so that a model's pickle stays PyG's own.
_graphs: "WeakKeyDictionary[Any, Graph]" = WeakKeyDictionary()


def _graph_of(model: Any) -> Graph:
    if model not in _graphs:
        edges: dict[Any, Any] = {}
        counts: dict[str, int] = {}
        for key in map(tuple, model.metapath):
            dst = model.col_dict[key].long()
            edges[key] = ops.expand_indptr(model.rowptr_dict[key], torch.long, None, len(dst)), dst
            counts |= {end: int(model.num_nodes_dict[end]) for end in key[::2]}
        _graphs[model] = Graph.from_typed_edges(edges, num_nodes=counts)
    return _graphs[model]


def _walks(model: Any, starts: Tensor, key: int) -> Tensor:
    graph, cycle = _graph_of(model), model.metapath
    steps = [graph._types.edge(tuple(cycle[at % len(cycle)])) for at in range(model.walk_length)]
    if not steps:
        return starts[:, None]
    walks: Tensor = ops.random_walk(graph.native, starts, steps, seed=key)[0]
    return walks


@wraps(pyg.MetaPath2Vec.loader)
def _loader(self: Any, **kwargs: Any) -> Any:
    _walks(self, torch.empty(0, dtype=torch.long), 0)  # Builds what forked workers share.
    return original(pyg.MetaPath2Vec, "loader")(self, **kwargs)


def _pos_sample(self: Any, batch: Tensor) -> Tensor:
    """Each type's embeddings start at its offset. A walk that has ended is on the dummy node."""
    starts = node_ids(batch, "batch", int(self.num_nodes_dict[self.metapath[0][0]]))
    walks = _walks(self, starts.repeat(self.walks_per_node), draw_key(None))
    return windows((walks + self.offset).masked_fill_(walks < 0, self.dummy_idx), self.context_size)


PATCHES: dict[Any, dict[str, Any]] = {
    pyg.Node2Vec: {name: it for name, it in vars(Node2Vec).items() if inspect.isfunction(it)},
    pyg.MetaPath2Vec: {"loader": _loader, "_pos_sample": _pos_sample},
}
