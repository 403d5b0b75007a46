"""The target edges of a loader, which are real edges even if the graph lacks them."""

from typing import Any

import torch
from torch import Tensor

from graphbolt._graph.types import EdgeType
from graphbolt.pyg._graph import SamplingGraph
from graphbolt.pyg._inputs import link_ends, seed_times
from graphbolt.pyg._negatives import Negatives
from graphbolt.pyg._pairs import Pairs
from graphbolt.pyg._stamps import Kept

_CHUNK = 1 << 16


class Targets:
    """``inputs`` is an ``EdgeSamplerInput``. What is built from it is kept between batches."""

    def __init__(self, inputs: Any, whole_epoch: bool) -> None:
        self._inputs, self._whole_epoch = inputs, whole_epoch
        self._pairs: Kept[list[Pairs]] = Kept()
        self._negatives: Kept[Negatives] = Kept()

    def negatives(self, graph: SamplingGraph, edge_type: EdgeType, options: Any) -> Negatives:
        """What draws negatives that are neither edges of ``graph`` nor among these targets."""
        targets = self._pairs.get([], [self._inputs.time], lambda: self._index(graph, edge_type))

        def build() -> Negatives:
            ends = graph.nodes(edge_type[0]), graph.nodes(edge_type[2])
            edges = [graph.pairs(edge_type)] if edge_type in graph.edge_types else []
            return Negatives(options, ends, edges, targets)

        weights = [options.src_weight, options.dst_weight]
        return self._negatives.get([graph, targets, options, options.mode], weights, build)

    def _index(self, graph: SamplingGraph, edge_type: EdgeType) -> list[Pairs]:
        shape = graph.counts[edge_type[0]], graph.counts[edge_type[2]]
        src, dst = link_ends(self._inputs, shape)
        times = seed_times(self._inputs.time, "edge_label_time", len(src))
        # Reading all of the graph's edges is too slow to do for a single batch.
        if self._whole_epoch and times is None and edge_type in graph.edge_types:
            edges = graph.edges(edge_type)
            if len(src) == len(edges[0]) and (src == edges[0]).all() and (dst == edges[1]).all():
                return []
            # A split of an undirected graph lists each of its targets in one direction only.
            if edge_type[0] == edge_type[2] and len(edges[0]) and _is_symmetric(*edges):
                src, dst = torch.cat([src, dst]), torch.cat([dst, src])
        return [Pairs.of(src, dst, shape, times)]


def _is_symmetric(src: Tensor, dst: Tensor) -> bool:
    """Compares the sum of a hash of the edges with that of their reverses, which spares a sort."""
    if src.sum() != dst.sum():
        return False
    balance = 0
    for u, v in zip(torch.split(src, _CHUNK), torch.split(dst, _CHUNK), strict=True):
        balance += int((_hash(u, v) - _hash(v, u)).sum())
    return balance % 2**64 == 0


def _hash(u: Tensor, v: Tensor) -> Tensor:
    bits = u.long() * 0x2545F4914F6CDD1D + v
    for _ in range(2):
        bits = (bits ^ (bits >> 29)) * 0x5851F42D4C957F2D
    return bits ^ (bits >> 32)
