"""Batches around seed nodes."""

from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from graphbolt._graph.graph import as_graph
from graphbolt._graph.options import LOADER_OPTIONS, LoaderOptions, as_keywords
from graphbolt._graph.times import by_node_type, times_by_type
from graphbolt._graph.types import Checked, Fanouts
from graphbolt._loaders.base import Loader
from graphbolt._loaders.batch import Batch, map_tensors
from graphbolt._loaders.epochs import Epoch, Epochs
from graphbolt._loaders.features import Tables
from graphbolt._loaders.inputs import (
    as_nodes,
    checked_times,
    checked_weights,
    first_of,
    sampling_options,
)
from graphbolt._loaders.partitioned import DEFAULT_PREFETCH, for_model, local_rows, prefetched
from graphbolt._loaders.ranks import Ranks, Shard
from graphbolt._loaders.source import Collective, Source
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
            types = (graph if isinstance(graph, Collective) else as_graph(graph))._types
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

    def _inputs(self, limit: int | None) -> tuple[Any, dict[str, Any], tuple[Any, ...]]:
        options = dict(self._sampling)
        if self._times is not None:
            listed: list[Tensor | None] = [None] * len(self._graph._types.nodes)
            for at in self._times.keys() & self._seeds.keys():
                listed[at] = first_of(self._times[at], limit)
            options["times"] = by_node_type(listed)
        seeds = [(at, first_of(ids, limit)) for at, ids in self._seeds.items()]
        return ops._node_batches, options, (seeds,)

    def _try_options(self) -> None:
        if not isinstance(self._graph, Collective):
            return super()._try_options()
        self._sample_parts(
            [torch.arange(min(it, 1), device="cpu") for it in self._epochs.counts], 0
        )

    def _batches(self, epoch: Epoch) -> Generator[Batch, None, None]:
        if isinstance(self._graph, Collective):
            return self._batches_of_parts(self._graph, epoch)
        return super()._batches(epoch)

    def _sample_parts(self, inputs: list[Tensor], seed: int) -> Any:
        graph, lists = (
            self._graph,
            zip(self._input_types, self._seeds.values(), inputs, strict=True),
        )
        seeds = Checked({name: ids[at].to(self._sampled_on) for name, ids, at in lists})
        sample: Any = graph.sample_blocks if self._blocks else graph.sample_subgraph
        times = None if self._times is None else 0  # The graph says that it takes no times.
        return sample(seeds, self._fanouts, seed=seed, times=times, **as_keywords(self._sampling))

    def _batches_of_parts(self, graph: Collective, epoch: Epoch) -> Generator[Batch, None, None]:
        types, device, names = graph._types, self._device, self._of_nodes.remote
        tables = [*self._of_nodes.tables(), *self._of_edges.tables()]

        def make(position: int) -> tuple[Any, ...]:
            inputs, seed = epoch.batch(position)
            hops = self._sample_parts(inputs, seed)
            nodes = hops.nodes if types.typed else {types.nodes[0]: hops.nodes}
            remote = graph.fetch(Checked(nodes), names) if names else {}
            return (
                hops,
                for_model(hops, device),
                *map_tensors([inputs, remote], lambda it: it.to(device)),
            )

        def finish(made: tuple[Any, ...]) -> Batch:
            hops, moved, inputs, remote = made
            rows = [local_rows(types, hops, table, device) for table in tables]
            return self._batch(moved, inputs, {}, rows, remote)

        depth = DEFAULT_PREFETCH if self._prefetch is None else self._prefetch
        positions, gpu = range(epoch.first, len(self)), self._sampled_on
        gpu = device if gpu.type == "cpu" else gpu
        with closing(prefetched(graph, make, positions, depth, self._threads, gpu)) as batches:
            yield from map(finish, batches)
