"""The methods that we give PyG's ``NodeLoader`` and ``LinkLoader``.

The drop-in loaders inherit them, and ``enable`` puts them on PyG's own classes. With a sampler that
is not ours, each does just what PyG's does.
"""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory
from torch_geometric import loader as pyg
from torch_geometric import sampler as samplers
from torch_geometric.data import Data, HeteroData

from graphbolt._loaders.engine import Engine
from graphbolt.pyg._arguments import link_arguments, node_arguments, time_argument
from graphbolt.pyg._caller import Caller
from graphbolt.pyg._date_columns import DateColumns
from graphbolt.pyg._epoch import Batches, ticket_loader
from graphbolt.pyg._features import Gathered, build_batch, gather_weights, with_own_edge_ids
from graphbolt.pyg._methods import PART, are_ours, original, ours, part_of
from graphbolt.pyg._negatives import Targets
from graphbolt.pyg._random import Stream
from graphbolt.pyg._sampler import NeighborSampler, Seeds
from graphbolt.pyg._stamps import Seen


@dataclass
class State:
    """What we keep for one loader. Loaders that share a sampler do not share its draws."""

    caller: Caller = field(default_factory=Caller)
    asks_for_workers: bool = False
    engine: Engine = field(default_factory=Engine)
    dates: DateColumns = field(default_factory=DateColumns)
    tickets: Any = None
    # All that persistent workers have copied, as it was when they started.
    of_workers: list[Any] | None = None


def own_sampler(sampler: Any) -> NeighborSampler | None:
    """The sampler itself if it is ours, or ours behind one of PyG's."""
    found: NeighborSampler | None = part_of(sampler)
    return sampler if isinstance(sampler, NeighborSampler) else found


class Loading:
    """Our side of a loader, for the length of one call or one epoch."""

    def __init__(self, loader: Any) -> None:
        self.loader, self.is_for_links = loader, isinstance(loader, pyg.LinkLoader)
        self.base = pyg.LinkLoader if self.is_for_links else pyg.NodeLoader
        self._attribute = "link_sampler" if self.is_for_links else "node_sampler"
        self._given: Any = getattr(loader, self._attribute, None)
        self.state: State = part_of(loader)
        self.sampler: Any = self.state and own_sampler(self._given)

    def start_epoch(self) -> Any:
        """The batches, if the native threads can make them."""
        loader, state, sampler = self.loader, self.state, self.sampler
        # Builds what an epoch needs, so that its workers do not each have to.
        graph = sampler.current_graph(thorough=True)
        if self.is_for_links and loader.neg_sampling is not None and state.caller.targets:
            edge_type = sampler.edge_type(loader.input_data.input_type)
            state.caller.targets.negatives(graph, edge_type, loader.neg_sampling)
        state.dates.as_seconds(loader.data, sampler.attributes.time_attr, thorough=True)
        if self._runs_natively():
            state.tickets = ticket_loader(loader, state.caller.stream, state.tickets)
            return Batches(self, iter(state.tickets))
        # Persistent workers have copies from when they started, so a change needs new ones.
        if loader.persistent_workers and (copied := self._copied()) != state.of_workers:
            loader._iterator, state.of_workers = None, copied
        return None

    def _runs_natively(self) -> bool:
        """Not if a user's code replaces one of our steps, or is meant to run in a worker."""
        loader, options = self.loader, getattr(self.loader, "neg_sampling", None)
        if not (
            are_ours(self._given, "sample_from_nodes", "sample_from_edges", "_sample")
            and are_ours(loader, "collate_fn", "filter_fn")
            and type(loader)._get_iterator is self.base._get_iterator
        ):
            return False
        if options and getattr(options.sample, "__func__", 0) != samplers.NegativeSampling.sample:
            return False
        has_own_code = loader.transform is not None or loader.transform_sampler_output is not None
        has_own_code |= not isinstance(loader.data, Data | HeteroData)  # A FeatureStore
        is_for_workers = self.state.asks_for_workers or loader.worker_init_fn is not None
        if loader.num_workers and loader.filter_per_worker and has_own_code and is_for_workers:
            return False
        return loader.batch_sampler is not None

    def seeds(self, index: Any) -> Seeds:
        sampler: NeighborSampler = self.sampler
        inputs = self.loader.input_data[index]
        if self.is_for_links:
            return sampler.edge_seeds(inputs, self.loader.neg_sampling)
        return sampler.node_seeds(inputs)

    def settings(self) -> list[Any]:
        """All that a sample depends on, so that one made ahead can be found to be outdated."""
        loader, options = self.loader, getattr(self.loader, "neg_sampling", None)
        self.sampler.current_graph()
        seen = map(Seen, [loader.input_data, *(vars(options).values() if options else ())])
        return [*self.sampler.settings(), loader.transform_sampler_output, *seen]

    def _copied(self) -> list[Any]:
        data = self.loader.data
        stores = data.stores if isinstance(data, Data | HeteroData) else []
        values = [self.loader.transform, *(it for store in stores for it in store.values())]
        return [*self.settings(), *map(Seen, values)]

    def to_batch(self, out: Any, gathered: Gathered) -> Any:
        """Does what is left for a batch that did not come through the ``DataLoader``."""
        batch = self.filtered(out, gathered)
        is_pinned = self.loader.pin_memory and torch.accelerator.is_available()
        return pin_memory(batch) if is_pinned else batch  # type: ignore[no-untyped-call]

    def filtered(self, out: Any, gathered: Gathered) -> Any:
        loader, attributes = self.loader, self.sampler.attributes
        if loader.transform_sampler_output:
            out = loader.transform_sampler_output(out)
        out = with_own_edge_ids(out, self._given.edge_permutation, gathered)
        data = self.state.dates.as_seconds(loader.data, attributes.time_attr)
        batch = build_batch(data, out, self._untransformed, gathered)
        gather_weights(loader.data, out, batch, attributes.weight_attr)
        return batch if loader.transform is None else loader.transform(batch)

    def _untransformed(self, data: Any, out: Any) -> Any:
        # A copy, since other threads may be using this loader.
        twin = object.__new__(type(self.loader))
        changes = {"data": data, "transform": None, "transform_sampler_output": None}
        changes[self._attribute] = SimpleNamespace(edge_permutation=None)
        vars(twin).update(vars(self.loader) | changes)
        return original(self.base, "filter_fn")(twin, out)


def _constructor(base: type, check: Callable[[dict[str, Any], State], None]) -> Any:
    """PyG's constructor, after ``check`` has converted its arguments in place."""
    signature = inspect.signature(original(base, "__init__"))

    @wraps(original(base, "__init__"))
    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        given = copy.copy(arguments := bound.arguments)
        if own_sampler(given.get("node_sampler", given.get("link_sampler"))) is None:
            original(base, "__init__")(self, *args, **kwargs)
            return
        stream = kwargs.get("generator")
        caller = Caller(stream if isinstance(stream, Stream) else None)
        state = vars(self)[PART] = State(caller, bool(given["filter_per_worker"]))
        check(arguments, state)
        original(base, "__init__")(*bound.args, **bound.kwargs)
        # Lightning builds a loader again from these.
        for name in {"input_nodes", "input_time", "edge_label_index"} & given.keys():
            setattr(self, name, given[name])
        if base is pyg.LinkLoader:
            caller.targets = Targets(self.input_data, whole_epoch=True)

    return construct


def _check_nodes(given: dict[str, Any], state: State) -> None:
    sampler: Any = own_sampler(given["node_sampler"])
    time, state.caller.has_dates = time_argument(sampler, given["input_time"], "input_time")
    given["input_nodes"], given["input_time"] = node_arguments(sampler, given["input_nodes"], time)


def _check_links(given: dict[str, Any], state: State) -> None:
    sampler: Any = own_sampler(given["link_sampler"])
    time, state.caller.has_dates = time_argument(
        sampler, given["edge_label_time"], "edge_label_time"
    )
    given["edge_label_time"] = time
    given["edge_label_index"], given["edge_label"] = link_arguments(
        sampler, given["data"], given["edge_label_index"], given["edge_label"], time
    )


def __iter__(self: Any) -> Any:
    loading = Loading(self)
    if loading.sampler is not None and (batches := loading.start_epoch()) is not None:
        return batches
    return super(loading.base, self).__iter__()


@ours
def collate_fn(self: Any, index: Any) -> Any:
    """Samples for the inputs at the positions ``index``."""
    loading = Loading(self)
    with (loading.state.caller if loading.state else Caller()).calling():
        return original(loading.base, "collate_fn")(self, index)


@ours
def filter_fn(self: Any, out: Any) -> Any:
    """Turns a sample into a batch."""
    loading = Loading(self)
    if loading.sampler is None:
        return original(loading.base, "filter_fn")(self, out)
    return loading.filtered(out, {})


_SHARED = {"__iter__": __iter__, "collate_fn": collate_fn, "filter_fn": filter_fn}
METHODS: dict[type, dict[str, Any]] = {
    pyg.NodeLoader: {"__init__": _constructor(pyg.NodeLoader, _check_nodes), **_SHARED},
    pyg.LinkLoader: {"__init__": _constructor(pyg.LinkLoader, _check_links), **_SHARED},
}
