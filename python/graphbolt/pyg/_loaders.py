"""PyG's two neighbour loaders, with our sampler and our gather."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory
from torch_geometric import loader as pyg
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NegativeSampling

from graphbolt._loaders.engine import Engine
from graphbolt._native.sending import send_copies
from graphbolt.pyg._arguments import link_arguments, node_arguments, time_argument
from graphbolt.pyg._caller import Caller
from graphbolt.pyg._date_columns import DateColumns
from graphbolt.pyg._epoch import Batches, ticket_loader
from graphbolt.pyg._features import Gathered, build_batch, gather_weights
from graphbolt.pyg._negatives import Targets
from graphbolt.pyg._random import seeded
from graphbolt.pyg._sampler import NeighborSampler, Seeds
from graphbolt.pyg._stamps import Seen

Transform = Callable[[Any], Any]

_SAMPLER_STEPS = ("sample_from_nodes", "sample_from_edges", "_sample")


class _Loading:
    """What our two loaders share. It comes before PyG's loader in the list of base classes."""

    data: Any
    input_data: Any
    persistent_workers: bool
    transform: Transform | None
    transform_sampler_output: Transform | None
    _iterator: Any
    _state_of_workers: list[Any] | None = None
    _tickets: Any = None

    def _make_sampler(
        self,
        given: Any,
        seed: int | None,
        filter_per_worker: bool | None,
        kwargs: dict[str, Any],
        **options: Any,
    ) -> Any:
        self._engine, self._asks_for_workers = Engine(), bool(filter_per_worker)
        # Loaders that share a sampler share its graph and its settings, but not its draws.
        self._caller = Caller(seeded(seed, kwargs))
        self._dates = DateColumns()
        sampler = NeighborSampler(**options) if given is None else given
        if self._caller.stream is not None and not isinstance(sampler, NeighborSampler):
            raise ValueError("seed cannot fix the draws of a neighbor_sampler that is not ours")
        return sampler

    @property
    def _own_sampler(self) -> NeighborSampler | None:
        sampler = getattr(self, "node_sampler", None) or getattr(self, "link_sampler", None)
        return sampler if isinstance(sampler, NeighborSampler) else None

    def _prepare(self, sampler: NeighborSampler) -> None:
        """Builds what an epoch needs, so that its workers do not each have to."""
        sampler.current_graph(thorough=True)

    def __iter__(self) -> Any:
        if (sampler := self._own_sampler) is not None:
            self._prepare(sampler)
            self._dates.as_seconds(self.data, sampler.attributes.time_attr, thorough=True)
            if self._runs_natively(sampler):
                self._tickets = ticket_loader(self, self._tickets)
                return Batches(self, sampler, iter(self._tickets))
            # Persistent workers have copies from when they started, so a change needs new ones.
            if (
                self.persistent_workers
                and (state := self._state(sampler)) != self._state_of_workers
            ):
                self._iterator, self._state_of_workers = None, state
        return super().__iter__()  # type: ignore[misc]

    def _runs_natively(self: Any, sampler: NeighborSampler) -> bool:
        """Not if a user's code replaces one of our steps, or is meant to run in a worker."""
        steps: list[tuple[Any, type, str]] = [
            (sampler, NeighborSampler, name) for name in _SAMPLER_STEPS
        ]
        steps += [(self, _Loading, "collate_fn"), (self, _Loading, "filter_fn")]
        if options := getattr(self, "neg_sampling", None):
            steps.append((options, NegativeSampling, "sample"))
        if any(
            getattr(getattr(it, name), "__func__", None) is not getattr(cls, name)
            for it, cls, name in steps
        ):
            return False
        has_own_code = self.transform is not None or self.transform_sampler_output is not None
        has_own_code |= not isinstance(self.data, Data | HeteroData)  # A FeatureStore
        is_for_workers = self._asks_for_workers or self.worker_init_fn is not None
        if self.num_workers and self.filter_per_worker and has_own_code and is_for_workers:
            return False
        return self.batch_sampler is not None

    def _seeds(self, sampler: NeighborSampler, index: Any) -> Seeds:
        return sampler.node_seeds(self.input_data[index])

    def _settings(self, sampler: NeighborSampler) -> list[Any]:
        """All that a sample depends on, so that one made ahead can be found to be outdated."""
        sampler.current_graph()
        return [*sampler.settings(), Seen(self.input_data), self.transform_sampler_output]

    def _state(self, sampler: NeighborSampler) -> list[Any]:
        stores = self.data.stores if isinstance(self.data, Data | HeteroData) else []
        values = [self.transform, *(it for store in stores for it in store.values())]
        return [*self._settings(sampler), *map(Seen, values)]

    def collate_fn(self, index: Any) -> Any:
        """Samples for the inputs at the positions ``index``."""
        with self._caller.calling():
            return super().collate_fn(index)  # type: ignore[misc]

    def filter_fn(self, out: Any) -> Any:
        """Turns a sample into a batch."""
        if self._own_sampler is None:
            return super().filter_fn(out)  # type: ignore[misc]
        return self._filtered(out, {})

    def _to_batch(self: Any, out: Any, gathered: Gathered) -> Any:
        """Does what is left for a batch that did not come through the ``DataLoader``."""
        batch = self._filtered(out, gathered)
        is_pinned = self.pin_memory and torch.accelerator.is_available()
        return pin_memory(batch) if is_pinned else batch  # type: ignore[no-untyped-call]

    def _filtered(self, out: Any, gathered: Gathered) -> Any:
        sampler = self._own_sampler
        assert sampler is not None
        if self.transform_sampler_output:
            out = self.transform_sampler_output(out)
        data = self._dates.as_seconds(self.data, sampler.attributes.time_attr)
        batch = build_batch(data, out, self._untransformed, gathered)
        gather_weights(self.data, out, batch, sampler.attributes.weight_attr)
        return batch if self.transform is None else self.transform(batch)

    def _untransformed(self, data: Any, out: Any) -> Any:
        # A copy, since other threads may be using this loader.
        twin = copy.copy(self)
        twin.data, twin.transform, twin.transform_sampler_output = data, None, None
        return super(_Loading, twin).filter_fn(out)  # type: ignore[misc]


class NeighborLoader(_Loading, pyg.NeighborLoader):  # type: ignore[misc]
    """``torch_geometric.loader.NeighborLoader``: batches of input nodes and their neighbourhoods.

    The arguments are PyG's, and further ones go to ``DataLoader``. ``is_sorted`` has no effect.
    ``seed`` fixes the shuffling and the draws of every epoch; otherwise ``torch.manual_seed`` does.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Transform | None = None,
        transform_sampler_output: Transform | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        *,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        sampler = self._make_sampler(
            neighbor_sampler,
            seed,
            filter_per_worker,
            kwargs,
            data=data,
            num_neighbors=num_neighbors,
            replace=replace,
            subgraph_type=subgraph_type,
            disjoint=disjoint,
            temporal_strategy=temporal_strategy,
            time_attr=time_attr,
            weight_attr=weight_attr,
            directed=directed,
        )
        given = input_nodes, input_time
        if isinstance(sampler, NeighborSampler):
            input_time, self._caller.has_dates = time_argument(sampler, input_time, "input_time")
            input_nodes, input_time = node_arguments(sampler, input_nodes, input_time)
        super().__init__(
            data,
            num_neighbors,
            input_nodes=input_nodes,
            input_time=input_time,
            time_attr=time_attr,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            neighbor_sampler=sampler,
            **kwargs,
        )
        self.input_nodes, self.input_time = given  # Lightning builds a loader again from these.


class LinkNeighborLoader(_Loading, pyg.LinkNeighborLoader):  # type: ignore[misc]
    """``torch_geometric.loader.LinkNeighborLoader``: batches of edges and their neighbourhoods.

    As in PyG, target edges stay in the graph. A negative is neither an edge nor a target by the
    time of its own target, unless nothing else can be drawn. ``is_sorted`` and ``seed`` are as for
    :class:`NeighborLoader`.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Any = None,
        edge_label_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Transform | None = None,
        transform_sampler_output: Transform | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        *,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        sampler = self._make_sampler(
            neighbor_sampler,
            seed,
            filter_per_worker,
            kwargs,
            data=data,
            num_neighbors=num_neighbors,
            replace=replace,
            subgraph_type=subgraph_type,
            disjoint=disjoint,
            temporal_strategy=temporal_strategy,
            time_attr=time_attr,
            weight_attr=weight_attr,
            directed=directed,
        )
        given = edge_label_index
        if isinstance(sampler, NeighborSampler):
            edge_label_time, self._caller.has_dates = time_argument(
                sampler, edge_label_time, "edge_label_time"
            )
            edge_label_index, edge_label = link_arguments(
                sampler, data, edge_label_index, edge_label, edge_label_time
            )
        super().__init__(
            data,
            num_neighbors,
            edge_label_index=edge_label_index,
            edge_label=edge_label,
            edge_label_time=edge_label_time,
            neg_sampling=neg_sampling,
            neg_sampling_ratio=neg_sampling_ratio,
            time_attr=time_attr,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            neighbor_sampler=sampler,
            **kwargs,
        )
        self.edge_label_index = given  # Lightning builds a loader again from this.
        self._caller.targets = Targets(self.input_data, whole_epoch=True)

    def _prepare(self, sampler: NeighborSampler) -> None:
        graph = sampler.current_graph(thorough=True)
        if self.neg_sampling is not None and self._caller.targets is not None:
            edge_type = sampler.edge_type(self.input_data.input_type)
            self._caller.targets.negatives(graph, edge_type, self.neg_sampling)

    def _seeds(self, sampler: NeighborSampler, index: Any) -> Seeds:
        return sampler.edge_seeds(self.input_data[index], self.neg_sampling)

    def _settings(self, sampler: NeighborSampler) -> list[Any]:
        options = vars(self.neg_sampling).values() if self.neg_sampling else ()
        return [*super()._settings(sampler), *map(Seen, options)]


send_copies(_Loading)
