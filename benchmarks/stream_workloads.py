"""The yardstick's workloads on a stream of events: the latest 20 of each of 600 nodes.

The nodes are a TGN batch: both ends of 200 consecutive events, and 200 random nodes, at those
events' times. The peers do less. ``LastNeighborLoader`` knows only the end of the stream, and
inserting events into it is not timed. It and pyg-lib take a node once in a hop, and keep the seed's
time. The NumPy baseline gives what graphbolt does, with no loop in Python.
"""

import timeit
from functools import cached_property, partial
from typing import Any

import numpy as np

NUM_NODES, NUM_EVENTS, LATEST = 500_000, 10_000_000, 20

# name: (size of a call, unit of work, goal as a multiple of the fastest peer)
WORKLOADS = {"history": (600, "nodes", 10), "history_two_hops": (600, "nodes", 10)}


def make_stream(num_nodes: int, num_events: int) -> tuple[Any, Any, Any]:
    """``(src, dst, times)`` in order of time, with heavy-tailed degrees and two events a tick."""
    rng = np.random.default_rng(0)
    chances = rng.lognormal(0.0, 1.2, num_nodes)
    ends = np.repeat(np.arange(num_nodes), rng.multinomial(2 * num_events, chances / chances.sum()))
    rng.shuffle(ends)
    return ends[:num_events], ends[num_events:], np.arange(num_events) // 2


class Streams:
    torch: Any
    rng: Any

    @cached_property
    def stream(self) -> tuple[Any, Any, Any]:
        return make_stream(NUM_NODES, NUM_EVENTS)

    def events_batch(self, size: int) -> tuple[Any, Any]:
        """From the later half of the stream."""
        first = self.rng.integers(NUM_EVENTS // 2, NUM_EVENTS - size)
        src, dst, times = (it[first : first + size // 3] for it in self.stream)
        nodes = np.concatenate([src, dst, self.rng.integers(NUM_NODES, size=len(src))])
        return self.torch.from_numpy(nodes), self.torch.from_numpy(np.tile(times, 3))

    def by_node(self) -> tuple[Any, Any, Any, Any]:
        """Each event at both its ends, by node and time: offsets, other ends, ids and times."""
        src, dst, times = self.stream
        near = np.stack([dst, src], 1).ravel()
        order = np.argsort(near, kind="stable")
        offsets = np.searchsorted(near[order], np.arange(NUM_NODES + 1))
        return offsets, near[order ^ 1], order // 2, times[order // 2]

    def history(self, nodes: Any, times: Any, hops: int = 1) -> int:
        self.histories(nodes, times, hops)
        return len(nodes)

    def history_two_hops(self, nodes: Any, times: Any) -> int:
        return self.history(nodes, times, 2)

    def histories(self, nodes: Any, times: Any, hops: int) -> None:
        raise NotImplementedError


class GraphboltStreams(Streams):
    gb: Any

    @cached_property
    def events(self) -> Any:
        src, dst, times = self.stream
        return self.gb.Graph.from_edges(src, dst, edge_attributes={"time": times})

    def histories(self, nodes: Any, times: Any, hops: int) -> None:
        self.events.sample_history(nodes, times, [LATEST] * hops)


class PygStreams(Streams):
    sampler: Any

    @cached_property
    def samplers(self) -> list[Any]:
        """For one hop and for two, the faster of ``LastNeighborLoader`` and pyg-lib."""
        from torch_geometric.nn.models.tgn import LastNeighborLoader

        offsets, others, ids, dates = map(self.torch.from_numpy, self.by_node())
        loader = LastNeighborLoader(NUM_NODES, LATEST)
        places = offsets[1:, None] - 1 - self.torch.arange(LATEST)
        loader.neighbors = others[places]
        loader.e_id = ids[places].masked_fill(places < offsets[:-1, None], -1)

        def last_neighbors(nodes: Any, _: Any, hops: int) -> None:
            for _ in range(hops):
                nodes = loader(nodes)[0]

        def pyg_lib(nodes: Any, times: Any, hops: int) -> None:
            options = {"edge_time": dates, "seed_time": times - 1, "temporal_strategy": "last"}
            fanouts = [LATEST] * hops
            self.sampler.neighbor_sample(offsets, others, nodes, fanouts, disjoint=True, **options)

        def seconds(hops: int, sample: Any) -> float:
            calls = (partial(sample, *self.events_batch(600), hops) for _ in range(20))
            return min(timeit.timeit(call, number=1) for call in calls)

        return [min(last_neighbors, pyg_lib, key=partial(seconds, hops)) for hops in (1, 2)]

    def histories(self, nodes: Any, times: Any, hops: int) -> None:
        self.samplers[hops - 1](nodes, times, hops)


class NumpyStreams(Streams):
    @cached_property
    def tables(self) -> tuple[Any, ...]:
        offsets, others, ids, times = self.by_node()
        keys = np.repeat(np.arange(NUM_NODES), np.diff(offsets)) * NUM_EVENTS + times
        return keys, offsets, others, ids, times

    def histories(self, nodes: Any, times: Any, hops: int) -> None:
        keys, offsets, others, ids, dates = self.tables
        nodes, times = nodes.numpy(), times.numpy()
        for _ in range(hops):
            places = np.searchsorted(keys, nodes * NUM_EVENTS + times)[:, None] - np.arange(
                LATEST, 0, -1
            )
            is_event = (places >= offsets[nodes, None]) & (nodes >= 0)[:, None]
            nodes, _, times = (
                np.where(is_event, values[places], padding).ravel()
                for values, padding in ((others, -1), (ids, -1), (dates, 0))
            )
