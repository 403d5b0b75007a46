"""Batches around target edges, which they do not show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from graphbolt._convert import as_int, as_name, as_tensor
from graphbolt._graph import Graph, as_graph
from graphbolt._loaders.base import Loader, as_nodes, as_vector
from graphbolt._loaders.epochs import Epochs
from graphbolt._loaders.features import Tables
from graphbolt._types import EdgeName, Fanouts


@dataclass(frozen=True)
class _Targets:
    """All the target edges of one type."""

    edge_type: int
    src: Tensor
    dst: Tensor
    times: Tensor | None
    reverses: list[int] | None
    known: Graph | None

    def batch(self, rows: Tensor) -> tuple[Any, ...]:
        """As the native ``links`` takes them."""
        times = None if self.times is None else self.times[rows]
        known = None if self.known is None else self.known.native
        return self.edge_type, self.src[rows], self.dst[rows], times, self.reverses, known


def _pairs(src: Tensor, dst: Tensor, counts: tuple[int, int], is_square: bool) -> Graph:
    """The targets as a graph, in as little memory as it takes to look them up."""
    if max(counts) < 2**31:
        src, dst = src.int(), dst.int()
    indptr, indices, _, _ = Graph.from_edges(src, dst, undirected=is_square).csc()
    return Graph.from_csc(indptr, indices)


class LinkLoader(Loader):
    """Epochs of batches, each a :class:`Batch` around some target edges and their negatives.

    No batch holds an edge between the two nodes of one of its targets, in either direction. Where
    edges have times, it holds only those from before the target's time instead.

    Args:
        edges: ``(src, dst)``; on a typed graph, a dict of them by edge type. They need not be in
            the graph.
        negatives: How many for each target. One keeps its target's source, and is neither an edge
            of the graph, nor one of ``edges``, nor a self-loop.
        reverse_edge_types: The types that lose the reversed targets. By default, all that run the
            opposite way.
        times: A time for each of ``edges``.

    The other arguments are those of :class:`NodeLoader`.

    >>> g = Graph.from_edges([0, 1], [1, 2], num_nodes=4, undirected=True)
    >>> batch = next(iter(LinkLoader(g, ([1], [0]), [5])))
    >>> batch.nodes[batch.edge_label_index].tolist(), batch.nodes[batch.edge_index].tolist()
    ([[1, 1], [0, 3]], [[2], [1]])
    """

    def __init__(
        self,
        graph: Graph,
        edges: Any,
        fanouts: Fanouts,
        *,
        negatives: int = 1,
        reverse_edge_types: Sequence[EdgeName] | None = None,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        blocks: bool = False,
        features: Tables | None = None,
        edge_features: Tables | None = None,
        device: torch.device | str | int | None = None,
        prefetch: int = 2,
        seed: int | None = None,
        replace: bool = False,
        labor: bool = False,
        weight: str | None = None,
        disjoint: bool = False,
        time: str | None = None,
        times: Any = None,
        latest: bool = False,
        window: float | None = None,
    ) -> None:
        types = as_graph(graph)._types
        self._negatives = as_int(negatives, "negatives")
        given = types.pairs(edges, "edges")
        stamps = {} if times is None else types.edges_in(times, "times")
        if extra := [types.edges[at] for at in stamps if at not in given]:
            raise ValueError(f"times are given for {extra}, but edges are not")
        reverses = types.reverses(reverse_edge_types)
        self._targets = [
            self._checked(graph, at, given[at], stamps.get(at), reverses, len(given) > 1)
            for at in sorted(given)
        ]
        counts = [len(targets.src) for targets in self._targets]
        time = as_name(time, "time", "an edge or node attribute")
        options = {"replace": replace, "labor": labor, "weight": weight, "disjoint": bool(disjoint)}
        super().__init__(
            graph,
            fanouts,
            Epochs(counts, batch_size, shuffle, drop_last, seed),
            {**options, "time": time, "latest": latest, "window": window},
            blocks=blocks,
            features=features,
            edge_features=edge_features,
            device=device,
            prefetch=prefetch,
        )
        # An empty batch finds a bad option now, and builds the indexes.
        self._sample([torch.arange(0) for _ in counts], 0)

    def _checked(
        self,
        graph: Graph,
        edge_type: int,
        ends: tuple[Tensor, Tensor],
        times: Any,
        reverses: list[int] | None,
        has_company: bool,
    ) -> _Targets:
        types, (source, _, destination) = graph._types, graph._types.edges[edge_type]
        counts = graph.node_types[source], graph.node_types[destination]
        src = as_nodes(ends[0], "src", counts[0])
        dst = as_nodes(ends[1], "dst", counts[1], len(src))
        if times is not None:
            times = as_vector(as_tensor(times, "times"), "times", len(src))
        if reverses is not None and has_company:  # Each takes those that fit it.
            reverses = [at for at in reverses if types.edges[at][::2] == (destination, source)]
        known = _pairs(src, dst, counts, source == destination) if self._negatives > 0 else None
        return _Targets(edge_type, src, dst, times, reverses, known)

    def _sample(self, inputs: list[Tensor], seed: int) -> dict[str, Any]:
        types, options = self._graph._types, self._options
        listed = [targets.batch(rows) for targets, rows in zip(self._targets, inputs, strict=True)]
        seeds, index, labels, times, *excluded = self._graph._native.links(
            listed, self._negatives, options["disjoint"], options["time"], seed
        )
        pairs: dict[int, list[Tensor]] = {}
        for at, *ends in zip(*excluded, strict=True):
            pairs.setdefault(at, []).append(torch.stack([end.long() for end in ends]))
        exclude = {types.edges[at]: torch.cat(lists, 1) for at, lists in pairs.items()}
        hops = self._hops(
            types.nodes_out(seeds),
            seed,
            times=types.nodes_out(times) if times else None,
            exclude=exclude if types.typed else exclude.get(types.edges[0]),
        )

        def keyed(values: Sequence[Any]) -> Any:
            keys = (types.edges[targets.edge_type] for targets in self._targets)
            return dict(zip(keys, values, strict=True)) if types.typed else values[0]

        sizes = keyed([len(rows) for rows in inputs])
        scored = {"edge_label_index": keyed(index), "edge_label": keyed(labels)}
        return {"batch_size": sizes, **hops, **scored, "input_ids": keyed(inputs)}
