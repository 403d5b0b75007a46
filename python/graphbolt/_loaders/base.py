"""What the node loader and the link loader share."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from graphbolt._graph.options import LOADER_OPTIONS
from graphbolt._graph.sampling import named_blocks, named_subgraph
from graphbolt._graph.summary import describe
from graphbolt._graph.types import Checked, Fanouts
from graphbolt._loaders import partitioned
from graphbolt._loaders.batch import LINK_FIELDS, Batch, with_features
from graphbolt._loaders.engine import Engine, Making, as_threads
from graphbolt._loaders.epochs import Epoch, Epochs
from graphbolt._loaders.features import Features, Tables
from graphbolt._loaders.source import Collective, Source
from graphbolt._native.arguments import as_int
from graphbolt._native.sending import send_copies


class Loader:
    # Lightning reads this of any loader that has a `sampler`.
    batch_sampler = None
    _sampling: dict[str, Any]
    # The op that makes one batch on a part, from the loader's inputs.
    _batch_of_parts: str

    def __init__(
        self,
        graph: Source,
        fanouts: Fanouts,
        epochs: Epochs,
        input_types: Sequence[Any],
        *,
        blocks: bool,
        features: Tables | None,
        edge_features: Tables | None,
        device: torch.device | str | int | None,
        threads: int | None,
        prefetch: int | None,
    ) -> None:
        """``input_types`` has the node type or edge type of each list of inputs."""
        types = graph._types
        self._graph, self._epochs, self._engine = graph, epochs, Engine()
        self._input_types, self._blocks = input_types, bool(blocks)
        self._counts = types.fanouts(fanouts)
        self._fanouts = [types.edges_out(hop) for hop in self._counts]
        self._of_nodes = Features(graph, features)
        self._of_edges = Features(graph, edge_features, of_edges=True)
        self._of_edges.follow(types.of_results(self._sampling))
        if shared := self._of_nodes.names() & self._of_edges.names():
            raise ValueError(
                f"features and edge_features both have {sorted(shared)}; give one of them as a "
                "dict, with another name"
            )
        self._device = types.device if device is None else torch.empty(0, device=device).device
        # A pinned graph is sampled on the GPU that its batches go to.
        is_pinned = not isinstance(graph, Collective) and graph.is_pinned()
        self._sampled_on = (
            self._device if is_pinned and self._device.type != "meta" else types.device
        )
        self._threads = as_threads(threads)
        self._prefetch = None if prefetch is None else as_int(prefetch, "prefetch")
        if self._prefetch is not None and self._prefetch < 0:
            raise ValueError(f"prefetch must be 0 or more, not {prefetch}")
        # Check the options before the all-gather, so that one rank's error is raised on all. A
        # partitioned graph can sample only afterwards, and passes errors to the other ranks itself.
        if isinstance(graph, Collective):
            graph._native.check_attributes(self._sampling)
            self._prefetch = partitioned.depth(graph, self._prefetch)
            epochs.agree(self._terms(), self._shared_inputs())
            self._try_options()
        else:
            self._try_options()
            epochs.agree({}, [])

    def _terms(self) -> dict[str, Any]:
        """What the ranks of a partitioned graph compare, beside how their epochs are cut."""
        terms = {"loader": type(self).__name__, "fanouts": self._fanouts, "blocks": self._blocks}
        terms |= {"features": self._of_nodes.remote, "prefetch": self._prefetch}
        terms["edge_features"] = self._stored_on_edges()
        return terms | LOADER_OPTIONS.with_defaults(self._sampling)

    def _shared_inputs(self) -> list[Any]:
        """The tensors that come with the seeds or targets, which sharding ranks must have alike."""
        raise NotImplementedError

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return len(self._epochs)

    def __repr__(self) -> str:
        values = {"batches": len(self), "batch_size": self.batch_size}
        return describe(type(self).__name__, {**values, "fanouts": self._fanouts})

    @property
    def batch_size(self) -> int:
        """The number of seeds or targets in a full batch, on one rank."""
        return self._epochs.batch_size

    @property
    def seed(self) -> int | None:
        """The one given; or the one that sharding ranks drew together, which replays their run."""
        return self._epochs.seed

    def set_epoch(self, epoch: int) -> None:
        """Says which epoch of ``seed`` the next loop is. Each loop adds one."""
        self._epochs.set_epoch(as_int(epoch, "epoch"))

    @property
    def sampler(self) -> Any:
        """Where Lightning looks for ``set_epoch``. It restores no state between two epochs."""
        return SimpleNamespace(set_epoch=self._epochs.tell_epoch)

    def state_dict(self) -> dict[str, Any]:
        """How far the loader has come, in plain values. Ranks that are in step have the same."""
        return self._epochs.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop start with the batch that was to come when ``state`` was taken."""
        self._epochs.load_state_dict(state)

    def __iter__(self) -> Iterator[Batch]:
        return self._epochs.loop(self._batches)

    def _batches(self, epoch: Epoch) -> Generator[Batch, None, None]:
        if isinstance(self._graph, Collective):
            return self._batches_of_parts(self._graph, epoch)
        return self._batches_of_whole(epoch)

    def _batches_of_whole(self, epoch: Epoch) -> Generator[Batch, None, None]:
        start, options, inputs = self._inputs(None)
        tables = [*self._of_nodes.tables(), *self._of_edges.tables()]
        making = self._making(options)._replace(tables=tables)
        with self._engine.running(start, making, *inputs, *epoch.arguments()) as batches:
            for _ in range(epoch.first, len(self)):
                yield self._batch(*self._take(batches))

    def _take(self, batches: Any) -> tuple[Any, list[list[Tensor]], list[list[Tensor]]]:
        """The next of the native ``batches``: its hops, the fields of its inputs, and its rows."""
        types = self._graph._types.of_results(self._sampling)
        if self._blocks:
            hops, lists, rows = batches.next_scored_blocks()
            return named_blocks(types, hops), lists, rows
        hops, lists, rows = batches.next_scored_subgraph()
        return named_subgraph(types, hops), lists, rows

    def _sample_parts(self, graph: Collective, positions: list[Tensor], seed: int) -> Any:
        _, options, inputs = self._inputs(None)
        making = self._counts, options, self._blocks, self._stored_on_edges(), positions, seed
        return self._take(graph._call_together(self._batch_of_parts, *making, *inputs))

    def _stored_on_edges(self) -> list[tuple[int, str]]:
        """The features that are the graph's own edge attributes, each with its type."""
        tables = self._of_edges.tables()
        return [(it.type, it.edge_attribute) for it in tables if it.edge_attribute is not None]

    def _batches_of_parts(self, graph: Collective, epoch: Epoch) -> Generator[Batch, None, None]:
        types, device = graph._types.of_results(self._sampling), self._device
        names, tables = self._of_nodes.remote, [*self._of_nodes.tables(), *self._of_edges.tables()]

        def make(position: int) -> tuple[Any, ...]:
            hops, lists, of_edges = self._sample_parts(graph, *epoch.batch(position))
            nodes = hops.nodes if types.typed else {types.nodes[0]: hops.nodes}
            remote = graph.fetch(Checked(nodes), names) if names else {}
            fields = {name: getattr(hops, name) for name in hops.__slots__}
            return hops, partitioned.Delivery([fields, lists, of_edges, remote], device)

        positions = range(epoch.first, len(self))
        made = partitioned.prefetched(graph, make, positions, self._prefetch or 0, self._threads)
        with closing(made):
            for hops, delivery in made:
                fields, lists, of_edges, remote = delivery.receive()
                local = partial(partitioned.local_rows, types, hops, device=device)
                rows = [
                    local(it) if it.edge_attribute is None else of_edges.pop(0) for it in tables
                ]
                yield self._batch(type(hops)(**fields), lists, rows, remote)

    def _making(self, options: dict[str, Any]) -> Making:
        assert not isinstance(self._graph, Collective)
        devices = (torch.empty(0, device=it) for it in (self._sampled_on, self._device))
        sampling = self._graph.native, self._counts, options, self._blocks
        return Making(*sampling, [], next(devices), next(devices), self._threads, self._prefetch)

    def _batch(
        self,
        hops: Any,
        lists: list[list[Tensor]],
        rows: list[list[Tensor]],
        remote: Mapping[str, Any] = {},
    ) -> Batch:
        """``lists`` are ``input_ids`` and a link batch's fields, each by list of inputs."""
        input_ids, *of_links = lists
        scored = {name: it for name, it in zip(LINK_FIELDS, of_links, strict=True) if it}

        def keyed(values: list[Any]) -> Any:
            is_typed = self._graph._types.typed
            return dict(zip(self._input_types, values, strict=True)) if is_typed else values[0]

        unasked = () if self._sampling.get("edge_scale") else ("edge_scale",)
        fields = {
            "batch_size": keyed([it.shape[0] for it in input_ids]),
            **{name: getattr(hops, name) for name in hops.__slots__ if name not in unasked},
            **{name: keyed(values) for name, values in scored.items()},
            "input_ids": keyed(input_ids),
        }
        gathered, layers = iter(rows), len(self._counts) if self._blocks else None
        of_nodes = self._of_nodes.named(gathered, None, self._device)
        of_edges = self._of_edges.named(gathered, layers, self._device)
        return with_features(fields, {**remote, **of_nodes, **of_edges})

    def _try_options(self) -> None:
        """Samples for one input of each type, which finds a bad option and builds the indexes."""
        if isinstance(self._graph, Collective):
            first = [torch.arange(min(it, 1), device="cpu") for it in self._epochs.counts]
            self._sample_parts(self._graph, first, 0)
            return
        start, options, inputs = self._inputs(1)
        making, count = self._making(options), sum(map(bool, self._epochs.counts))
        one_batch = Epoch([], 0, None, 0, (max(count, 1), False, 0, 1))
        with Engine().running(start, making, *inputs, *one_batch.arguments()) as batches:
            if count:
                (batches.next_blocks if self._blocks else batches.next_subgraph)()

    def _inputs(self, limit: int | None) -> tuple[Any, dict[str, Any], tuple[Any, ...]]:
        """The op that starts an epoch, its sampling options, and up to ``limit`` of each list of
        inputs as it takes them."""
        raise NotImplementedError


send_copies(Loader)
