"""Batches around seed nodes."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from graphbolt._graph.graph import as_graph
from graphbolt._graph.options import LOADER_OPTIONS, LoaderOptions, as_keywords
from graphbolt._graph.times import times_by_type
from graphbolt._graph.types import Checked, Fanouts
from graphbolt._loaders.base import Loader
from graphbolt._loaders.epochs import Epochs
from graphbolt._loaders.features import Tables
from graphbolt._loaders.inputs import as_nodes, checked_times, sampling_options
from graphbolt._loaders.ranks import Ranks, Shard
from graphbolt._loaders.source import Collective, Source
from graphbolt._native.arguments import as_seeds

if TYPE_CHECKING:
    from typing_extensions import Unpack


class NodeLoader(Loader):
    """Epochs of batches, each a :class:`Batch` sampled around some of ``seeds``.

    Args:
        graph: A :class:`Graph`, or a :class:`graphbolt.distributed.PartitionedGraph`.
        seeds: Ids or a bool mask, or ``None`` for all nodes; on a typed graph, a dict by node type.
        fanouts: As for :meth:`Graph.sample_subgraph`, as are the options from ``replace`` on.
        shard: Takes this rank's share of each epoch. Every rank passes the same seeds, and gets the
            same number of batches. ``(rank, world size)`` gives a share with no process group.
        blocks: Gives DGL's blocks instead of PyG's subgraphs.
        features: Tensors or arrays by name, with a row for each node; on a typed graph, each in a
            dict by type. Or a list of the graph's node attributes, which by default are all taken.
        edge_features: Likewise, by edge id. By default there are none.
        device: Where the batches go: by default, the graph's. A pinned graph is sampled there.
        prefetch: How many batches a thread prepares ahead. With 0 there is no thread.
        seed: Fixes every epoch. Otherwise ``torch.manual_seed`` does.
        times: A number or a date for each of ``seeds``, or one cut-off for all.

    >>> g = Graph.from_edges([1, 2, 3], [0, 1, 2])
    >>> loader = NodeLoader(g, [0, 1, 2], [5], batch_size=2, features={"x": [5, 6, 7, 8]})
    >>> [batch.x.tolist() for batch in loader]
    [[5, 6, 7], [7, 8]]
    """

    @LOADER_OPTIONS.in_signature
    def __init__(
        self,
        graph: Source,
        seeds: Any,
        fanouts: Fanouts,
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        shard: Shard = False,
        blocks: bool = False,
        features: Tables | None = None,
        edge_features: Tables | None = None,
        device: torch.device | str | int | None = None,
        prefetch: int = 2,
        seed: int | None = None,
        **options: "Unpack[LoaderOptions]",
    ) -> None:
        ranks = Ranks(graph, shard)
        with ranks.failing_together():
            types = (graph if isinstance(graph, Collective) else as_graph(graph))._types
            given = dict.fromkeys(range(len(types.nodes)))
            if seeds is not None:
                given = types.nodes_in(seeds, "seeds")
            self._seeds = {at: self._checked(graph, at, given[at]) for at in sorted(given)}
            self._sampling = sampling_options("NodeLoader", graph, options)
            time, times = self._sampling.get("time"), options.get("times")
            self._times = None if times is None else self._checked_times(graph, time, times)
            inputs = [[ids] for ids in self._seeds.values()]
            super().__init__(
                graph,
                fanouts,
                Epochs(inputs, batch_size, shuffle, drop_last, seed, ranks),
                as_keywords(self._sampling),
                blocks=blocks,
                features=features,
                edge_features=edge_features,
                device=device,
                prefetch=prefetch,
            )

    def _try_options(self) -> None:
        counts = self._epochs.counts
        self._sample([torch.arange(min(count, 1), device="cpu") for count in counts], 0)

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

    def _sample(self, inputs: list[Tensor], seed: int) -> dict[str, Any]:
        types, listed = self._graph._types, dict(zip(self._seeds, inputs, strict=True))

        def keyed(values: dict[int, Any]) -> Any:
            return {types.nodes[at]: it for at, it in values.items()} if types.typed else values[0]

        def taken(values: dict[int, Tensor]) -> dict[int, Tensor]:
            return {at: self._take(values[at], rows) for at, rows in listed.items() if at in values}

        seeds = Checked({types.nodes[at]: ids for at, ids in taken(self._seeds).items()})
        times = None if self._times is None else keyed(taken(self._times))
        hops = self._hops(seeds, seed, times=times)
        sizes = keyed({at: len(rows) for at, rows in listed.items()})
        return {"batch_size": sizes, **hops, "input_ids": keyed(listed)}
