"""What the node loader and the link loader share."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, fields, replace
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
from graphbolt._loaders.writes import Writes
from graphbolt._native.arguments import as_int
from graphbolt._native.sending import send_copies


@dataclass(frozen=True)
class _Made:
    """A batch that has been made ahead, and waits to be handed over."""

    position: int
    write_counts: list[int]
    # Its fields where they were sampled; and those and the features' rows on the loader's device.
    fields: dict[str, Any]
    moved: dict[str, Any]
    rows: dict[str, Any]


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
        # Check the options before the all-gather, so that one rank's error is raised on all. A
        # partitioned graph can sample only afterwards, and passes errors to the other ranks itself.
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
        graph, types = self._graph, self._graph._types
        of_nodes, of_edges = Writes(self._of_nodes.tables()), Writes(self._of_edges.tables())
        names = {*self._of_nodes.tables(), *self._of_edges.tables()}

        def move(tensor: Tensor) -> Tensor:
            return tensor.to(self._device)

        def make(position: int) -> _Made:
            counts, rows = self._write_counts(), {}
            fields = _with_wide_positions(self._sample(*epoch.batch(position)))
            if isinstance(graph, Collective) and self._of_nodes.remote:
                nodes = fields["nodes"] if types.typed else {types.nodes[0]: fields["nodes"]}
                rows = graph.fetch(Checked(nodes), self._of_nodes.remote)
            rows |= self._gather(fields, of_nodes.untouched() | of_edges.untouched())
            return _Made(
                position, counts, fields, map_tensors(fields, move), map_tensors(rows, move)
            )

        def finish(made: _Made) -> Batch:
            """Does again whatever a write has outdated since the batch was made."""
            if made.write_counts != self._write_counts():
                made = make(made.position)
            of_nodes.update(made.fields["nodes"])
            of_edges.update(self._edge_ids(made.fields))
            stale = names - of_nodes.untouched() - of_edges.untouched()
            rows = made.rows | map_tensors(self._gather(made.fields, stale), move)
            return with_features(made.moved, dict(sorted(rows.items())))

        device = self._device if self._sampled_on.type == "cpu" else self._sampled_on
        queue = graph._submit if isinstance(graph, Collective) else None
        with closing(prefetched(make, len(self), self._prefetch, device, queue)) as batches:
            yield from map(finish, batches)

    def _take(self, values: Tensor, rows: Tensor) -> Tensor:
        """Some of the loader's inputs, where they are sampled. A 0-D one stands for them all."""
        return values[rows].to(self._sampled_on, non_blocking=True) if values.dim() else values

    def _write_counts(self) -> list[int]:
        """Numbers that change when the weights or the times that sampling reads are written to."""
        names = [name for name in map(self._options.get, ("weight", "time")) if name is not None]
        if not names or isinstance(self._graph, Collective):
            return []
        return list(self._graph._native._write_counts(names))

    def _edge_ids(self, batch: dict[str, Any]) -> Any:
        if not self._blocks:
            return batch["edge_ids"]
        if self._graph._types.typed:
            return [{key: it.edge_ids for key, it in layer.items()} for layer in batch["blocks"]]
        return [block.edge_ids for block in batch["blocks"]]

    def _gather(self, batch: dict[str, Any], names: set[str]) -> dict[str, Any]:
        of_edges = self._of_edges.gather(self._edge_ids(batch), names)
        return self._of_nodes.gather(batch["nodes"], names) | of_edges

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
