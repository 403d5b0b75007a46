"""Batches around target edges, which they do not show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor

from graphbolt._graph.graph import Graph
from graphbolt._graph.options import LOADER_OPTIONS, LoaderOptions
from graphbolt._graph.times import times_by_type
from graphbolt._graph.types import EdgeName, Fanouts
from graphbolt._loaders.base import Loader
from graphbolt._loaders.epochs import Epochs
from graphbolt._loaders.features import Tables
from graphbolt._loaders.inputs import (
    as_nodes,
    checked_times,
    checked_weights,
    first_of,
    sampling_options,
)
from graphbolt._loaders.negatives import Negatives, native_negatives, prepared
from graphbolt._loaders.ranks import Ranks, Shard
from graphbolt._loaders.source import Collective, Source, as_source, call
from graphbolt._loaders.triples import Triples, refuse_triples
from graphbolt._native import ops
from graphbolt._native.arguments import Ids, Values, as_name

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class _Targets:
    """All the target edges of one type."""

    edge_type: int
    src: Tensor
    dst: Tensor
    times: Tensor | None
    reverses: list[int] | None
    known: Graph | None

    def listed(self, limit: int | None) -> tuple[Any, ...]:
        """Up to ``limit`` of them, as the native library takes them."""
        times = None if self.times is None else first_of(self.times, limit)
        known = None if self.known is None else self.known.native
        return self.edge_type, self.src[:limit], self.dst[:limit], times, self.reverses, known


def _checked(graph: Source, edge_type: int, ends: tuple[Tensor, Tensor], name: str) -> Tensor:
    """The two rows of some pairs."""
    key = graph._types.edges[edge_type]
    where = f"{name}[{key}]: " if graph._types.typed else f"{name}: "
    src = as_nodes(ends[0], f"{where}src", graph.node_types[key[0]])
    dst = as_nodes(ends[1], f"{where}dst", graph.node_types[key[2]], len(src))
    return torch.stack([src, dst])


def _pairs(
    graph: Source,
    edge_type: int,
    lists: list[Tensor],
    dated: dict[str, Tensor],
    triples: Triples | None,
) -> Graph:
    """The pairs as a graph for looking them up, on the device of ``graph`` and with no edge ids.

    ``dated`` may have the first list's times, under the attribute's name. The other lists were
    always known.
    """
    source, _, destination = graph._types.edges[edge_type]
    width = torch.int32 if max(graph.node_types.values()) < 2**31 else torch.int64
    src, dst = torch.cat([ends.to(width) for ends in lists], 1)
    attributes = {}
    for name, times in dated.items():
        always = -torch.inf if times.is_floating_point() else torch.iinfo(times.dtype).min
        attributes[name] = torch.cat([times, times.new_full([len(src) - len(times)], always)])
    if triples is not None:
        return triples.known(src, dst, attributes)
    pairs = Graph.from_edges(src, dst, undirected=source == destination, edge_attributes=attributes)
    indptr, indices, _, by_position = pairs.csc(weight=next(iter(dated), None))
    pairs = Graph.from_csc(indptr, indices, edge_attributes=dict.fromkeys(dated, by_position))
    if isinstance(graph, Collective):
        return pairs
    return pairs.pin_memory() if graph.is_pinned() else pairs.to(graph.device)


class LinkLoader(Loader):
    """Epochs of batches, each a :class:`Batch` around some target edges and their negatives.

    No batch holds an edge between the two nodes of one of its targets or negatives, in either
    direction. Where targets have times, it holds only the dated edges from before those instead.
    A loader whose targets would hide most of each other's edges is refused.

    Args:
        edges: ``(src, dst)``; on a typed graph, a dict of them by edge type. They need not be in
            the graph.
        negatives: How many for each target. One keeps its target's source, and is neither an edge
            of the graph, nor a self-loop, nor one of ``edges`` or ``avoid`` in either direction.
            That of a target which a split held out is no held-out edge either. With times, it is a
            node that exists by then, and later edges and targets do not count. A
            :class:`Negatives` draws them in other ways. Or give them: a row of destinations for
            each target, with -1 for none; on a typed graph, in a dict by edge type.
        avoid: More pairs that are not drawn as negatives.
        relation: On a plain graph, the integer edge attribute that holds the relations. ``edges``
            and ``avoid`` are then ``(src, dst, relations)``, and only a triple of the same relation
            rules a negative out.
        reverse_edge_types: The only other types that lose the scored pairs. By default, all between
            the same two node types do. With ``relation``, it has each relation's inverse or -1, and
            only those two relations are hidden between a pair. ``[]`` is -1 for all.
        times: A number or a date for each of ``edges``, or one cut-off for all.

    The other arguments are those of :class:`NodeLoader`.

    >>> g = Graph.from_edges([0, 1], [1, 2], num_nodes=4, undirected=True)
    >>> batch = next(iter(LinkLoader(g, ([1], [0]), [5])))
    >>> batch.nodes[batch.edge_label_index].tolist(), batch.nodes[batch.edge_index].tolist()
    ([[1, 1], [0, 3]], [[2], [1]])
    """

    _batch_of_parts = "_link_batch"

    @LOADER_OPTIONS.in_signature
    def __init__(
        self,
        graph: Source,
        edges: Any,
        fanouts: Fanouts,
        *,
        negatives: int | Negatives | Values | Mapping[Any, Values] = 1,
        avoid: Any = None,
        relation: str | None = None,
        reverse_edge_types: Sequence[EdgeName] | Ids | None = None,
        batch_size: int = 1,
        shuffle: bool = False,
        seed_weight: Any = None,
        drop_last: bool = False,
        shard: Shard = False,
        blocks: bool = False,
        features: Tables | None = None,
        edge_features: Tables | None = None,
        device: torch.device | str | int | None = None,
        threads: int | None = None,
        prefetch: int | None = None,
        seed: int | None = None,
        **options: "Unpack[LoaderOptions]",
    ) -> None:
        ranks = Ranks(graph, shard)
        with ranks.failing_together():
            types = as_source(graph)._types
            self._sampling = sampling_options("LinkLoader", graph, options)
            time, times = self._sampling.get("time"), options.get("times")
            self._triples, reverses = None, None
            if as_name(relation, "relation") is None:
                refuse_triples(graph, edges, reverse_edge_types)
                reverses = types.reverses(cast(Any, reverse_edge_types))
            else:
                self._triples = Triples(
                    graph, cast(str, relation), edges, avoid, reverse_edge_types
                )
                edges, avoid = self._triples.edges, self._triples.avoid
            given = types.pairs(edges, "edges")
            ends = {at: _checked(graph, at, given[at], "edges") for at in sorted(given)}
            counts = {at: pairs.shape[1] for at, pairs in ends.items()}
            self._negatives = native_negatives(graph, negatives, counts)
            if avoid is not None and "candidates" in self._negatives:
                raise ValueError(
                    "avoid is for negatives that are drawn; in those that you give, put -1 instead"
                )
            self._targets = self._listed(graph, ends, time, times, avoid, reverses)
            inputs = [[targets.src, targets.dst] for targets in self._targets]
            weights = checked_weights(types, seed_weight, counts, of_edges=True)
            super().__init__(
                graph,
                fanouts,
                Epochs(inputs, batch_size, shuffle, drop_last, seed, ranks, weights),
                [types.edges[targets.edge_type] for targets in self._targets],
                blocks=blocks,
                features=features,
                edge_features=edge_features,
                device=device,
                threads=threads,
                prefetch=prefetch,
            )

    def _terms(self) -> dict[str, Any]:
        types, drawn = self._graph._types, Negatives(0)
        negatives = {name: self._negatives.get(name, it) for name, it in vars(drawn).items()}
        negatives["weight"] = [types.nodes[at] for at in negatives["weight"] or ()]
        return super()._terms() | {
            "edges": self._input_types,
            "negatives": "given" if "candidates" in self._negatives else negatives,
            "reverse_edge_types": [targets.reverses for targets in self._targets],
            **({} if self._triples is None else self._triples.terms()),
        }

    def _shared_inputs(self) -> list[Any]:
        times = [targets.times for targets in self._targets if targets.times is not None]
        relations = [] if self._triples is None else [self._triples.options(None)["relations"]]
        known = [it for targets in self._targets if targets.known for it in targets.known.edges()]
        weights = self._negatives.get("weight", {}).values()
        return [*times, *relations, *known, *weights, *self._negatives.get("candidates", ())]

    def _try_options(self) -> None:
        self._negatives = prepared(self._graph, self._negatives, self._sampling.get("time"))
        super()._try_options()
        if not self._sampling.get("disjoint"):
            call(
                self._graph,
                "check_link_batches_with",
                [targets.listed(None) for targets in self._targets],
                self._counts[0],
                *self._epochs.batching(),
                self._sampling,
                None if self._triples is None else {"k": 0} | self._triples.options(None),
            )

    def _listed(
        self,
        graph: Source,
        given: dict[int, Tensor],
        time: str | None,
        times: Any,
        avoid: Any,
        reverses: list[int] | None,
    ) -> list[_Targets]:
        types = graph._types
        stamps = {} if times is None else times_by_type(types, times, of_edges=True)
        stamps = dict.fromkeys(given, times) if stamps is None else stamps
        avoided = {} if avoid is None else types.pairs(avoid, "avoid")
        if extra := [types.edges[at] for at in (*stamps, *avoided) if at not in given]:
            raise ValueError(f"times or avoid has {extra}, but edges has not")

        def is_opposite(a: int, b: int) -> bool:
            return types.edges[a][::2] == types.edges[b][::-2]

        for other in reverses or []:
            if not any(is_opposite(at, other) for at in given):
                raise ValueError(f"{types.edges[other]} runs the opposite way to none of edges")
        listed = []
        for at, ends in given.items():
            more = [_checked(graph, at, avoided[at], "avoid")] if at in avoided else []
            stamp = None
            if at in stamps:
                stamp = checked_times(graph, time, stamps[at], "times", ends.shape[1])
            own = None if reverses is None else [it for it in reverses if is_opposite(at, it)]
            dated = {} if time is None or stamp is None else {time: stamp.expand(ends.shape[1])}
            is_drawn = self._negatives.get("k", 0) > 0
            known = _pairs(graph, at, [ends, *more], dated, self._triples) if is_drawn else None
            listed.append(_Targets(at, ends[0], ends[1], stamp, own, known))
        return listed

    def _inputs(self, limit: int | None) -> tuple[Any, dict[str, Any], tuple[Any, ...]]:
        targets = [targets.listed(limit) for targets in self._targets]
        negatives = self._negatives
        if "candidates" in negatives:
            negatives = {"candidates": tuple(rows[:limit] for rows in negatives["candidates"])}
        if self._triples is not None:
            negatives = negatives | self._triples.options(limit)
        return ops._scored_batches, self._sampling, (targets, negatives)
