"""Graphs on the CPU that several test files use."""

import functools

import torch
from helpers import fused, random_csc

import graphbolt as gb

NODES = 600
HUB = 150_000


@functools.cache
def arrays():
    """Its first rows have lengths on both sides of each threshold of the kernels."""
    return random_csc(NODES)


def seeds(dtype=torch.int64):
    """The rows of special lengths, the last row, and repeats."""
    return torch.tensor([*range(12), NODES - 1, 9, 9, *range(400, 20, -13)], dtype=dtype)


def plain(offsets=torch.int64, ids=torch.int64, **attributes):
    """A graph whose edge ids are positions, with the weights `w`, and times `t` and `born`."""
    given = arrays()
    return gb.Graph.from_csc(
        given["indptr"].to(offsets),
        given["indices"].to(ids),
        edge_attributes={"w": given["w"], "t": given["time"], **attributes},
        node_attributes={"born": given["time"][:NODES].clone()},
    )


@functools.cache
def shuffled(width=torch.int64):
    """The same, built from a list of edges in no order."""
    graph = plain(width, width)
    order = torch.randperm(graph.num_edges, generator=torch.Generator().manual_seed(0))
    return gb.Graph.from_edges(
        *(end[order] for end in graph.edges()),
        num_nodes=NODES,
        edge_attributes={name: it[order] for name, it in graph.edge_attributes.items()},
        node_attributes=graph.node_attributes,
    )


def raw(offsets=torch.int64, ids=torch.int64, types=None, **attributes):
    """The same as a fused graph, with three edge types if `types` is a dtype."""
    given = arrays()
    return fused(
        given["indptr"].to(offsets),
        given["indices"].to(ids),
        types=None if types is None else given["types"].to(types),
        node={"born": given["time"][:NODES].clone()},
        **{"w": given["w"], "t": given["time"], **attributes},
    )


@functools.cache
def hub():
    """Node 1 has an edge from and to each of `HUB` others. They have times `t` and weights `w`."""
    others = torch.arange(HUB) + 2
    src = torch.cat([others, others[:999]])
    dst = torch.cat([torch.ones_like(others), others[:999] % 7 * 2])
    edges = torch.arange(len(src))
    attributes = {"t": edges * 7919 % 1000, "w": (edges % 3).float()}
    return gb.Graph.from_edges(src, dst, undirected=True, edge_attributes=attributes)
