"""Turns DGL's graphs into arrays. It reads them through their methods, and never imports DGL."""

import sys
from typing import Any

import torch
from torch import Tensor

from graphbolt._io import Edges, EdgeType, TypedEdges
from graphbolt._native import ops

# The edge attribute in which a fused graph keeps its edges' ids.
EDGE_IDS = "_ORIGINAL_EDGE_ID"
# The one edge type of a DGLGraph whose types were never named.
_UNNAMED = ("_N", "_E", "_N")


def from_dgl(graph: Any) -> Edges | TypedEdges:
    """Converts a ``DGLGraph`` or a fused graph. Node attributes are shared, and the rest copied."""
    if dgl := sys.modules.get("dgl"):
        if isinstance(graph, dgl.DGLGraph):
            return _from_dgl_graph(graph)
        if isinstance(graph, dgl.graphbolt.FusedCSCSamplingGraph):
            return _from_fused(graph)
    raise TypeError(
        "graph must be a DGLGraph or a dgl.graphbolt.FusedCSCSamplingGraph, "
        f"not a {type(graph).__name__}"
    )


def _from_dgl_graph(graph: Any) -> Edges | TypedEdges:
    if graph.is_block:
        raise ValueError("graph is a block, with two sets of nodes: use dgl.block_to_graph first")
    if graph.canonical_etypes == [_UNNAMED] and len(graph.ntypes) == 1:
        return Edges(
            *_edges(graph, _UNNAMED),
            num_nodes=graph.num_nodes(),
            edge_attributes=dict(graph.edata),
            node_attributes=dict(graph.ndata),
        )
    return TypedEdges(
        {key: _edges(graph, key) for key in graph.canonical_etypes},
        num_nodes={key: graph.num_nodes(key) for key in graph.ntypes},
        edge_attributes={key: dict(graph.edges[key].data) for key in graph.canonical_etypes},
        node_attributes={key: dict(graph.nodes[key].data) for key in graph.ntypes},
    )


def _edges(graph: Any, key: EdgeType) -> tuple[Tensor, Tensor]:
    """The edges in order of id. DGL cannot give that order for a graph restricted to CSR or CSC."""
    src, dst, ids = graph.edges(form="all", order=None, etype=key)
    at = ids.long()
    return src.index_copy(0, at, src), dst.index_copy(0, at, dst)


def _from_fused(graph: Any) -> Edges | TypedEdges:
    on_nodes, on_edges = graph.node_attributes or {}, dict(graph.edge_attributes or {})
    ids = on_edges.pop(EDGE_IDS, None)
    # DGL builds a graph with no edges with float indices.
    src = graph.indices if len(graph.indices) else graph.indices.to(graph.csc_indptr.dtype)
    dst = ops.expand_indptr(graph.csc_indptr, src.dtype, None, len(src))
    names = [*(graph.node_type_to_id or ()), *(graph.edge_type_to_id or ())]
    if graph.type_per_edge is None or names == [_UNNAMED[0], ":".join(_UNNAMED)]:
        at = _in_id_order(torch.arange(len(src), device=src.device), ids)
        return Edges(
            src[at],
            dst[at],
            num_nodes=graph.total_num_nodes,
            edge_attributes=_rows(on_edges, at),
            node_attributes=on_nodes,
        )
    if graph.node_type_offset is None:
        raise ValueError("graph has edge types, but no node_type_offset to give its node types")

    offsets = graph.node_type_offset.tolist()
    spans = {name: slice(offsets[t], offsets[t + 1]) for name, t in _by_id(graph.node_type_to_id)}
    edges: dict[EdgeType, tuple[Tensor, Tensor]] = {}
    attributes = {}
    for name, type_id in _by_id(graph.edge_type_to_id):
        source, relation, target = name.split(":")
        key = source, relation, target
        at = _in_id_order((graph.type_per_edge == type_id).nonzero().view(-1), ids)
        edges[key] = src[at] - spans[source].start, dst[at] - spans[target].start
        attributes[key] = _rows(on_edges, at)
    if lost := len(src) - sum(len(ends[0]) for ends in edges.values()):
        raise ValueError(f"{lost} of graph's edges have a type that is not in edge_type_to_id")
    return TypedEdges(
        edges,
        num_nodes={name: span.stop - span.start for name, span in spans.items()},
        edge_attributes=attributes,
        node_attributes={name: _rows(on_nodes, span) for name, span in spans.items()},
    )


def _by_id(types: dict[str, int]) -> list[tuple[str, int]]:
    return sorted(types.items(), key=lambda item: item[1])


def _rows(attributes: dict[str, Tensor], at: Tensor | slice) -> dict[str, Tensor]:
    return {name: values[at] for name, values in attributes.items()}


def _in_id_order(positions: Tensor, ids: Tensor | None) -> Tensor:
    """The positions of one type's edges, put in the order of their original ids."""
    if ids is None:
        return positions
    ascending, order = ids[positions].sort()
    if not torch.equal(ascending.long(), torch.arange(len(positions), device=ids.device)):
        raise ValueError(
            f"{EDGE_IDS} must number a type's {len(positions)} edges from 0, each once. "
            "Rename the attribute to keep it as plain data."
        )
    return positions[order]
