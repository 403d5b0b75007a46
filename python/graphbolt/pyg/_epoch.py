"""An epoch of a PyG loader, with its batches made by the native library's threads.

Sending a batch from a worker process costs several times as much as making it. So processes are
started only for a user's code that is meant to run in them.

A ``DataLoader`` still decides the order. For each batch it gives a ticket: the positions of the
inputs, and the keys of the random calls. This thread turns tickets into seeds, the native threads
sample and gather, and this thread wraps the result in PyG's classes.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import torch
from torch.utils import data as torch_data

from graphbolt._loaders.engine import Making, NativeTable
from graphbolt._native import ops
from graphbolt.pyg._features import OWN_IDS, by_store, plain_tables
from graphbolt.pyg._random import Stream, draw_key, here
from graphbolt.pyg._sampler import NeighborSampler, Seeds
from graphbolt.pyg._source import EDGE, NODE

# Drawing a ticket advances a generator that others may use, so how many are drawn ahead must not
# depend on the threads. It grows by the first number with each batch, up to the second.
_TICKETS_AHEAD = 4, 128

# Samplers whose order cannot depend on what the training loop does during an epoch.
_FIXED_SAMPLERS = (
    torch_data.SequentialSampler,
    torch_data.RandomSampler,
    torch_data.SubsetRandomSampler,
    torch_data.WeightedRandomSampler,
    torch_data.DistributedSampler,
)

Ticket = tuple[Any, list[int]]


@dataclass(frozen=True)
class _Issue:
    """The ``collate_fn`` that makes tickets."""

    stream: Stream | None
    num_keys: int

    def __call__(self, index: Any) -> Ticket:
        return index, [draw_key(here(self.stream)) for _ in range(self.num_keys)]


def ticket_loader(loader: Any, stream: Stream | None, previous: Any) -> Any:
    """It has processes only if there is a ``worker_init_fn`` to run in them. ``previous`` is used
    again if it would be the same, so that persistent workers persist."""
    issue = _Issue(stream, 1 + bool(getattr(loader, "neg_sampling", None)))
    options = {"batch_sampler": loader.batch_sampler, "generator": loader.generator}
    options |= {"collate_fn": issue, "num_workers": 0}
    if loader.num_workers and loader.worker_init_fn is not None:
        names = (
            "num_workers",
            "worker_init_fn",
            "persistent_workers",
            "prefetch_factor",
            "timeout",
        )
        options |= {name: getattr(loader, name) for name in (*names, "multiprocessing_context")}
    if previous is not None and all(getattr(previous, key) == it for key, it in options.items()):
        return previous
    return torch_data.DataLoader(loader.dataset, **options)


def _has_fixed_order(loader: Any) -> bool:
    batches = loader.batch_sampler
    return type(batches) is torch_data.BatchSampler and type(batches.sampler) in _FIXED_SAMPLERS


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _tickets_ahead(loader: Any) -> int:
    """A sampler of the user's own is asked no earlier than PyG would ask it."""
    if _has_fixed_order(loader):
        return _TICKETS_AHEAD[1]
    is_ahead_already = loader.worker_init_fn is not None
    return 0 if is_ahead_already else loader.num_workers * (loader.prefetch_factor or 0)


class _Tickets(deque[Ticket]):
    """The ticket of the next batch, and up to ``most`` that have been drawn ahead."""

    def __init__(self, source: Iterator[Ticket], most: int) -> None:
        super().__init__()
        self._source, self.most, self._ahead = source, most, 0
        self._error: Exception | None = None

    def top_up(self) -> bool:
        """Whether there is a next batch. An error in drawing is raised when its batch is due."""
        self._ahead = min(self._ahead + _TICKETS_AHEAD[0], self.most)
        try:
            self.extend(islice(self._source, 0 if self._error else self._ahead + 1 - len(self)))
        except Exception as error:
            self._error = error
        if self._error and not self:
            error_due, self._error = self._error, None
            raise error_due
        return bool(self)


class Batches(Iterator[Any]):
    """A ``Loading``'s batches for the tickets from ``source``. Like PyG's, it has a length."""

    def __init__(self, loading: Any, source: Iterator[Ticket]) -> None:
        self._loading = loading
        self._tickets = _Tickets(source, _tickets_ahead(loading.loader))
        self._batches = _batches(loading, self._tickets)

    def __len__(self) -> int:
        return len(self._loading.loader)

    def __next__(self) -> Any:
        try:
            return next(self._batches)
        except StopIteration:
            raise
        except BaseException:
            # The error has ended the generator. As in PyG, the next call goes on with the epoch.
            self._batches = _batches(self._loading, self._tickets)
            raise


def _batches(loading: Any, tickets: _Tickets) -> Iterator[Any]:
    loader, sampler, caller = loading.loader, loading.sampler, loading.state.caller

    def calling(keys: Iterable[int]) -> Any:
        return replace(caller, keys=iter(keys)).calling()

    graph, settings = sampler.current_graph(), loading.settings()
    # With no workers, PyG reads the features as each batch is asked for, so any write shows. And
    # the step that runs before they are gathered may change what they are gathered for.
    data = loader.data if loader.num_workers else None
    tables = {} if loader.transform_sampler_output else _tables(data, sampler)
    making = Making(graph.native, sampler.hop_counts(graph), None, False, [*tables.values()])
    # PyG gives each worker a core, also where torchrun has left torch with one thread.
    making = making._replace(
        threads=max(torch.get_num_threads(), min(loader.num_workers, _cores()))
    )
    # The most batches that can be in the making at once.
    count = len(loader) if _has_fixed_order(loader) else tickets.most + 1

    with loading.state.engine.running(ops._pushed_batches, making, count) as native:
        pushed: deque[Seeds] = deque()
        while (is_going := tickets.top_up()) and settings == loading.settings():
            for ticket in [*islice(tickets, len(pushed), len(pushed) + native.vacancies())]:
                try:
                    with calling(ticket[1]):
                        seeds = loading.seeds(ticket[0])
                        native.push(*sampler.arguments(graph, seeds.nodes, seeds.times))
                except Exception:
                    break  # The loop below raises it again, when its batch is due.
                pushed.append(seeds)
            if not pushed:
                break
            tickets.popleft()
            lists, *_, rows = native.next_subgraph()
            out = pushed.popleft().finish(sampler.output(graph, lists))
            gathered = {
                key: (it.values, own[0])
                for (key, it), own in zip(tables.items(), rows, strict=True)
            }
            yield loading.to_batch(out, gathered)
            del lists, rows, out, gathered

    # A setting has changed, or a batch cannot be made. The rest are made one at a time.
    while is_going:
        index, keys = tickets.popleft()
        # A changed setting can call for a key more than the ticket has.
        with calling(chain(keys, iter(caller.next_key, None))):
            seeds = loading.seeds(index)
            out = seeds.finish(sampler._sample(seeds.nodes, seeds.times))
        yield loading.to_batch(out, {})
        is_going = tickets.top_up()


def _tables(data: Any, sampler: NeighborSampler) -> dict[Any, NativeTable]:
    """The tensors to gather ahead, by store and name."""
    graph, tables = sampler.current_graph(), {}
    node_types = {key: at for at, key in enumerate(graph.counts)}
    edge_types = {key: at for at, key in enumerate(graph.edge_types)}
    sizes = {False: list(graph.counts.values()), True: graph.native.edge_counts()}
    # The other types of subgraph have more edges than are sampled.
    has_edges = sampler.subgraph_type.value == "directional" and not graph.backward
    candidates = plain_tables(data)
    # If the sampler has put the edges in another order, it is their own ids that are gathered.
    for key, order in by_store(sampler.edge_permutation).items():
        candidates = {at: it for at, it in candidates.items() if at[0] != key or not it[1]}
        candidates[key, OWN_IDS] = order, True
    for (key, name), (values, of_edges) in candidates.items():
        at = edge_types.get(key or EDGE) if of_edges else node_types.get(key or NODE)
        if at is not None and len(values) == sizes[of_edges][at] and (has_edges or not of_edges):
            tables[key, name] = NativeTable(of_edges, at, values)
    return tables
