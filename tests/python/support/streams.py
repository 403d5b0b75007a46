"""Random streams of events with ties, self-loops and parallel edges, and what they mean in plain
Python."""

from dataclasses import dataclass, replace

import numpy as np
import torch

import graphbolt as gb

PLAIN = ("_N", "_E", "_N")
TYPES = [("a", "to", "b"), ("b", "to", "b"), ("b", "undated", "c"), ("c", "to", "a")]


@dataclass
class Stream:
    counts: dict
    edges: dict
    """For each edge type, `(src, dst, times)`, where `times` may be `None`."""
    born: dict
    """The times of some types' nodes."""
    width: torch.dtype = torch.int64

    @property
    def typed(self):
        return PLAIN not in self.edges

    def ids(self, values):
        return torch.tensor(values, dtype=self.width)

    def given(self, by_type):
        """A dict by type, as a call on this stream's graph takes it."""
        return by_type if self.typed else next(iter(by_type.values()), None)

    def edge_attributes(self, key, rows=slice(None)):
        src, _, times = self.edges[key]
        ids = np.arange(len(src))[rows]
        named = {"w": torch.tensor(ids % 3 / 2), "x": torch.tensor(np.stack([ids, -ids], 1))}
        return named | ({} if times is None else {"time": torch.tensor(times[rows])})

    def graph(self):
        ends = {key: (self.ids(src), self.ids(dst)) for key, (src, dst, _) in self.edges.items()}
        on_edges = {key: self.edge_attributes(key) for key in self.edges}
        on_nodes = {key: {"time": torch.tensor(times)} for key, times in self.born.items()}
        options = {
            "num_nodes": self.given(self.counts),
            "edge_attributes": self.given(on_edges),
            "node_attributes": self.given(on_nodes),
        }
        if self.typed:
            return gb.Graph.from_typed_edges(ends, **options)
        return gb.Graph.from_edges(*ends[PLAIN], **options)

    def first(self, counts, sizes):
        """So many of each type's nodes, and of its edges."""
        edges = {
            key: tuple(None if it is None else it[: sizes[key]] for it in columns)
            for key, columns in self.edges.items()
        }
        born = {key: times[: counts[key]] for key, times in self.born.items()}
        return replace(self, counts=dict(counts), edges=edges, born=born)

    def versions(self, rng, step=12):
        """Grows a graph from a part of the stream. Yields each version with the part it has."""
        sizes = {key: len(src) // 3 for key, (src, _, _) in self.edges.items()}
        counts = self._needed(sizes, dict.fromkeys(self.counts, 0))
        graph = self.first(counts, sizes).graph()
        while left := [key for key, (src, _, _) in self.edges.items() if sizes[key] < len(src)]:
            key = left[rng.integers(len(left))]
            src, dst, _ = self.edges[key]
            rows = slice(sizes[key], min(len(src), sizes[key] + int(rng.integers(step))))
            sizes[key], before = rows.stop, counts
            counts = self._needed(sizes, before)
            new = {it: self.born[it][before[it] : counts[it]] for it in self.born}
            graph = graph.add_edges(
                src[rows],
                dst[rows],
                key,
                self.edge_attributes(key, rows),
                node_attributes=self.given({it: {"time": times} for it, times in new.items()}),
            )
            yield graph, self.first(counts, sizes)

    def _needed(self, sizes, at_least):
        counts = dict(at_least)
        for key, (src, dst, _) in self.edges.items():
            for end, ids in ((key[0], src), (key[2], dst)):
                counts[end] = max(counts[end], int(ids[: sizes[key]].max(initial=-1)) + 1)
        return counts

    def seeds(self, rng, count=6):
        """Some nodes of each type, and their times, as a call takes them and as one list."""
        nodes = {key: rng.integers(size, size=count) for key, size in self.counts.items()}
        like = next(it[2] for it in self.edges.values() if it[2] is not None)
        times = {key: rng.integers(-6, 30, count).astype(like.dtype) for key in nodes}
        listed = [(key, *it) for key in nodes for it in zip(nodes[key], times[key], strict=True)]
        return self.given(nodes), self.given(times), listed

    def around(self, node_type, node, direction):
        """Each edge at a node: `(time, edge type, id, far end's type, far end, its time)`."""
        found = []
        for at, (key, (src, dst, times)) in enumerate(self.edges.items()):
            for edge, (u, v) in enumerate(zip(src.tolist(), dst.tolist(), strict=True)):
                ends = set()
                if direction != "out" and (key[2], v) == (node_type, node):
                    ends.add((key[0], u))
                if direction != "in" and (key[0], u) == (node_type, node):
                    ends.add((key[2], v))
                for far_type, far in ends:
                    born = self.born[far_type][far].item() if far_type in self.born else None
                    time = born if times is None else times[edge].item()
                    found.append((time, at, edge, far_type, far, born))
        return found

    def seen(self, node_type, node, time, direction, window=None):
        """Those that the node sees at that time."""
        start = -np.inf if window is None else time - window
        return [
            it
            for it in self.around(node_type, node, direction)
            if it[0] is None or (start <= it[0] < time and (it[5] is None or it[5] < time))
        ]

    def events(self, *arguments):
        """Those that have a time, in order."""
        return sorted(it for it in self.seen(*arguments) if it[0] is not None)


def random_stream(seed, typed=None, born=None, size=120):
    """`born` is "no", "early" for nodes that come before their edges, or "late"."""
    rng = np.random.default_rng(seed)
    typed = seed % 2 if typed is None else typed
    born = born or ["no", "no", "early", "early", "late", "late"][seed % 6]
    dtype = [np.int64, np.float64, np.int32, np.float32, np.int64][seed % 5]
    counts = {"a": 7, "b": 9, "c": 6} if typed else {"_N": 12}
    edges = {}
    for key in TYPES if typed else [PLAIN]:
        count = size // 3 if typed else size
        # Later edges bring in new nodes, and the low ids are hubs.
        reach = np.linspace(0.5, 1, count)
        src, dst = ((rng.random(count) ** 2 * reach * counts[end]).astype(int) for end in key[::2])
        times = rng.integers(-5, 25, count).astype(dtype)
        times = np.sort(times) if seed % 7 < 2 else times
        edges[key] = src, dst, None if key[1] == "undated" else times
    low, high = (-9, -4) if born == "early" else (-5, 15)
    dated = [] if born == "no" else list(counts)[:2]
    times = {key: rng.integers(low, high, counts[key]).astype(dtype) for key in dated}
    return Stream(counts, edges, times, [torch.int64, torch.int32][seed // 2 % 2])


def with_another_future(stream, now, seed):
    """Changes, adds and removes events from `now` on. Also returns the old id of each edge."""
    rng, edges, old_ids = np.random.default_rng(seed), {}, []
    for key, (src, dst, times) in stream.edges.items():
        if times is None:
            edges[key] = src, dst, times
            old_ids.append(np.arange(len(src)))
            continue
        kept = np.flatnonzero((times < now) | (rng.random(len(src)) < 0.3))
        places = np.sort(rng.integers(len(kept) + 1, size=30))
        new = [rng.integers(stream.counts[end], size=30) for end in key[::2]]
        new.append(rng.integers(now, now + 3, 30))
        columns = zip((src, dst, times), new, strict=True)
        edges[key] = tuple(np.insert(old[kept], places, more) for old, more in columns)
        old_ids.append(np.insert(kept, places, -2))
    return replace(stream, edges=edges), old_ids


def fields(result):
    """A result's tensors and lists, for `assert_same`."""
    if isinstance(result, list | tuple):
        return [fields(it) for it in result]
    if isinstance(result, dict):
        return {key: fields(it) for key, it in result.items()}
    if hasattr(result, "__dataclass_fields__"):
        return {name: fields(getattr(result, name)) for name in result.__dataclass_fields__}
    return result
