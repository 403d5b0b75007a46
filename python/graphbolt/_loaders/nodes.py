"""Batches around seed nodes."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from graphbolt._graph.options import LOADER_OPTIONS, LoaderOptions
from graphbolt._graph.times import by_node_type, times_by_type
from graphbolt._graph.types import Fanouts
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
from graphbolt._loaders.ranks import Ranks, Shard
from graphbolt._loaders.source import Source, as_source
from graphbolt._native import ops
from graphbolt._native.arguments import as_seeds

if TYPE_CHECKING:
    from typing_extensions import Unpack


class NodeLoader(Loader):
    """Epochs of batches, each a :class:`Batch` sampled around some of ``seeds``.

    Args:
        graph: A :class:`Graph`, or a :class:`graphbolt.distributed.PartitionedGraph`.
        seeds: Ids or a bool mask, or ``None`` for all nodes; on a typed graph, a dict by node type.
        fanouts: As for :meth:`Graph.sample_subgraph`, as are the options from ``replace`` on.
        seed_weight: A number for each of ``seeds``. An epoch is then as many seeds as there are,
            drawn with replacement in proportion to it.
        shard: Takes this rank's share of each epoch. Every rank passes the same seeds, and gets the
            same number of batches. ``(rank, world size)`` gives a share with no process group.
        blocks: Gives DGL's blocks instead of PyG's subgraphs.
        features: By name: tensors, arrays or a ``TensorFrame`` with a row for each node; or
            callables from ids to rows, such as an ``nn.Embedding``. On a typed graph, each is in a
            dict by type. Or a list of the graph's node attributes, which by default are all taken.
        edge_features: Likewise, by edge id. By default there are none.
        device: Where the batches go: by default, the graph's. A pinned graph is sampled there.
        threads: How many cores may make batches: by default, ``torch.get_num_threads()``.
        prefetch: How many batches are made ahead: by default, enough to keep those busy. With 0,
            each is made when it is asked for.
        seed: Fixes every epoch. Otherwise ``torch.manual_seed`` does.
        times: A number or a date for each of ``seeds``, or one cut-off for all.

    >>> g = Graph.from_edges([1, 2, 3], [0, 1, 2])
    >>> loader = NodeLoader(g, [0, 1, 2], [5], batch_size=2, features={"x": [5, 6, 7, 8]})
    >>> [batch.x.tolist() for batch in loader]
    [[5, 6, 7], [7, 8]]
    """

    _batch_of_parts = "_node_batch"

    @LOADER_OPTIONS.in_signature
    def __init__(
        self,
        graph: Source,
        seeds: Any,
        fanouts: Fanouts,
        *,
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
            given = dict.fromkeys(range(len(types.nodes)))
            if seeds is not None:
                given = types.nodes_in(seeds, "seeds")
            self._seeds = {at: self._checked(graph, at, given[at]) for at in sorted(given)}
            self._sampling = sampling_options("NodeLoader", graph, options)
            time, times = self._sampling.get("time"), options.get("times")
            self._times = None if times is None else self._checked_times(graph, time, times)
            inputs = [[ids] for ids in self._seeds.values()]
            weights = checked_weights(
                types, seed_weight, {at: len(it) for at, it in self._seeds.items()}
            )
            super().__init__(
                graph,
                fanouts,
                Epochs(inputs, batch_size, shuffle, drop_last, seed, ranks, weights),
                [types.nodes[at] for at in self._seeds],
                blocks=blocks,
                features=features,
                edge_features=edge_features,
                device=device,
                threads=threads,
                prefetch=prefetch,
            )

    @staticmethod
    def _checked(graph: Source, node_type: int, seeds: Any) -> Tensor:
        types = graph._types
        count = types.node_counts[node_type]
        name = f"seeds[{types.nodes[node_type]!r}]" if types.typed else "seeds"
        if seeds is None:
            return torch.arange(count, device="cpu")
        return as_nodes(as_seeds(seeds, count, name), name, count)

    def _checked_times(self, graph: Source, time: str | None, times: Any) -> dict[int, Tensor]:
        types, checked = graph._types, {}
        by_type = times_by_type(types, times)
        for at, each in (dict.fromkeys(self._seeds, times) if by_type is None else by_type).items():
            name = f"times[{types.nodes[at]!r}]" if types.typed and by_type else "times"
            checked[at] = checked_times(graph, time, each, name, len(self._seeds.get(at, ())))
        return checked

    def _shared_inputs(self) -> list[Any]:
        return [*(self._times or {}).values()]

    def _inputs(self, limit: int | None) -> tuple[Any, dict[str, Any], tuple[Any, ...]]:
        options = dict(self._sampling)
        if self._times is not None:
            listed: list[Tensor | None] = [None] * len(self._graph._types.nodes)
            for at in self._times.keys() & self._seeds.keys():
                listed[at] = first_of(self._times[at], limit)
            options["times"] = by_node_type(listed)
        seeds = [(at, first_of(ids, limit)) for at, ids in self._seeds.items()]
        return ops._node_batches, options, (seeds,)
