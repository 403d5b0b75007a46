"""What the node loader and the link loader share."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import fields, replace
from typing import Any

import torch
from torch import Tensor

from graphbolt._graph.results import Block
from graphbolt._graph.summary import describe
from graphbolt._graph.types import Checked, Fanouts
from graphbolt._loaders.batch import Batch, map_tensors, with_features
from graphbolt._loaders.epochs import Epoch, Epochs
from graphbolt._loaders.features import Features, Tables
from graphbolt._loaders.prefetch import prefetched
from graphbolt._loaders.source import Collective, Source
from graphbolt._native.arguments import as_int
from graphbolt._native.sending import send_copies


class Loader:
    def __init__(
        self,
        graph: Source,
        fanouts: Fanouts,
        epochs: Epochs,
        options: dict[str, Any],
        *,
        blocks: bool,
        features: Tables | None,
        edge_features: Tables | None,
        device: torch.device | str | int | None,
        prefetch: int,
    ) -> None:
        types = graph._types
        self._graph, self._epochs = graph, epochs
        self._options, self._blocks = options, bool(blocks)
        self._counts = types.fanouts(fanouts)
        self._fanouts = [types.edges_out(hop) for hop in self._counts]
        self._of_nodes = Features(graph, features)
        self._of_edges = Features(graph, edge_features, of_edges=True)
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
        self._prefetch = as_int(prefetch, "prefetch")
        if self._prefetch < 0:
            raise ValueError(f"prefetch must be 0 or more, not {prefetch}")
        # The ranks hear of one's bad option when they meet. A partitioned graph tells them itself,
        # and can sample only once they have met.
        if isinstance(graph, Collective):
            epochs.agree(self._prefetch)
            self._try_options()
        else:
            self._try_options()
            epochs.agree(self._prefetch)

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return len(self._epochs)

    def __repr__(self) -> str:
        values = {"batches": len(self), "batch_size": self._epochs.batch_size}
        return describe(type(self).__name__, {**values, "fanouts": self._fanouts})

    @property
    def seed(self) -> int | None:
        """The one given; or the one that sharding ranks drew together, which replays their run."""
        return self._epochs.seed

    def set_epoch(self, epoch: int) -> None:
        """Says which epoch of ``seed`` the next loop is, as after resuming. Each loop adds one."""
        self._epochs.set_epoch(as_int(epoch, "epoch"))

    def __iter__(self) -> Iterator[Batch]:
        return self._epochs.loop(self._batches)

    def _batches(self, epoch: Epoch) -> Generator[Batch, None, None]:
        graph, types, tables = self._graph, self._graph._types, (self._of_nodes, self._of_edges)
        names = self._of_nodes.names() | self._of_edges.names()
        # Rows are gathered ahead while their table is left alone. Once it has been written to, or
        # if it could be without a trace, they are gathered when their batch is handed over.
        ahead = names - self._of_nodes.untraceable() - self._of_edges.untraceable()

        def versions(names: set[str]) -> dict[str, Any]:
            return {name: it for each in tables for name, it in each.versions(names).items()}

        def move(tensor: Tensor) -> Tensor:
            return tensor.to(self._device)

        def make(position: int) -> tuple[Any, ...]:
            fields = _with_wide_positions(self._sample(*epoch.batch(position)))
            rows = {}
            if isinstance(graph, Collective) and self._of_nodes.remote:
                nodes = fields["nodes"] if types.typed else {types.nodes[0]: fields["nodes"]}
                rows = graph.fetch(Checked(nodes), self._of_nodes.remote)
            before = versions(ahead)
            rows |= self._gather(fields, set(before))
            return fields, map_tensors([fields, rows], move), before

        def finish(made: tuple[Any, ...]) -> Batch:
            fields, (moved, rows), before = made
            current = {name for name, it in versions(set(before)).items() if it == before[name]}
            ahead.difference_update(before.keys() - current)
            late = map_tensors(self._gather(fields, names - current), move)
            return with_features(moved, rows | late)

        device = self._device if self._sampled_on.type == "cpu" else self._sampled_on
        queue = graph._submit if isinstance(graph, Collective) else None
        with closing(prefetched(make, len(self), self._prefetch, device, queue)) as batches:
            yield from map(finish, batches)

    def _take(self, values: Tensor, rows: Tensor) -> Tensor:
        """Some of the loader's inputs, where they are sampled. A 0-D one stands for them all."""
        return values[rows].to(self._sampled_on, non_blocking=True) if values.dim() else values

    def _gather(self, batch: dict[str, Any], names: set[str]) -> dict[str, Any]:
        if not self._blocks:
            edge_ids = batch["edge_ids"]
        elif self._graph._types.typed:
            edge_ids = [
                {key: it.edge_ids for key, it in layer.items()} for layer in batch["blocks"]
            ]
        else:
            edge_ids = [block.edge_ids for block in batch["blocks"]]
        return self._of_nodes.gather(batch["nodes"], names) | self._of_edges.gather(edge_ids, names)

    def _hops(self, seeds: Checked, seed: int, **options: Any) -> dict[str, Any]:
        sample: Any = self._graph.sample_blocks if self._blocks else self._graph.sample_subgraph
        hops = sample(seeds, self._fanouts, seed=seed, **self._options, **options)
        return {field.name: getattr(hops, field.name) for field in fields(hops)}

    def _try_options(self) -> None:
        """Samples a small batch, which finds a bad option now, and builds the indexes."""
        raise NotImplementedError

    def _sample(self, inputs: list[Tensor], seed: int) -> dict[str, Any]:
        """The fields of a batch, features aside. ``inputs`` has positions for each type."""
        raise NotImplementedError


def _with_wide_positions(batch: dict[str, Any]) -> dict[str, Any]:
    """Positions index the model's tensors, and torch's scatter ops take only int64 for that."""

    def widen(value: Any) -> Any:
        if isinstance(value, Block):
            return replace(value, indptr=value.indptr.long(), indices=value.indices.long())
        if isinstance(value, dict):
            return {key: widen(it) for key, it in value.items()}
        return [*map(widen, value)] if isinstance(value, list) else value.long()

    names = ("edge_index", "edge_label_index", "seed_index", "blocks")
    return batch | {name: widen(batch[name]) for name in names if batch.get(name) is not None}


send_copies(Loader)
