"""Gives PyG's ``NegativeSampling`` and a loader's targets to the ops that draw negatives."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import NegativeSampling

from graphbolt._graph.graph import Graph
from graphbolt._graph.types import EdgeType
from graphbolt._native import ops
from graphbolt._native.arguments import as_ids
from graphbolt.pyg._graph import SamplingGraph
from graphbolt.pyg._inputs import flat, link_ends, seed_times
from graphbolt.pyg._stamps import Kept
from graphbolt.pyg._times import widened

# Each time that a subclass is asked again, it gives this many pairs for each negative that is still
# an edge, but no more than _MOST_PAIRS in all.
_TRIES = (1, 4, 16, 64, 256, 1024)
_MOST_PAIRS = 1 << 15


class Negatives:
    """Draws as ``options``, a ``NegativeSampling``, says. ``known`` holds the loader's targets."""

    def __init__(
        self, options: Any, graph: SamplingGraph, edge_type: EdgeType, known: Graph | None
    ) -> None:
        self._options, self._graph, self._known = options, graph, known
        self._link_type = graph.link_type(edge_type)
        self._is_triplet = bool(options.is_triplet())
        self._is_custom = type(options).sample is not NegativeSampling.sample
        ends = {"src": edge_type[0], "dst": edge_type[2]}
        self._drawn = {"dst": ends["dst"]} if self._is_triplet else ends
        if self._is_custom and any(key in graph.node_times for key in self._drawn.values()):
            raise ValueError("a neg_sampling with its own sample() cannot keep to node times")
        self._tables = {f"{end}_table": self._table(end) for end in self._drawn}

        # An empty batch builds the indexes that forked workers share.
        none = torch.empty(0, dtype=torch.long)
        if self._is_custom:
            self._call(ops.are_free_pairs, none, none, none)
        else:
            self._call(ops.fixed_negatives, none, none, 0, seed=0, **self._tables)

    def _table(self, end: str) -> Tensor | None:
        name, graph = f"{end}_weight", self._graph
        if self._is_custom or (weights := getattr(self._options, name)) is None:
            return None
        node_type, weights = self._link_type[end == "dst"], flat(weights, name).double()
        try:
            table: Tensor = ops.weight_table(graph.forward.native, node_type, weights, graph.time)
        except RuntimeError as error:
            raise ValueError(f"in {name}: {error}") from None
        return table

    def _call(self, op: Any, src: Tensor, times: Tensor | None, *rest: Any, **options: Any) -> Any:
        if times is not None and self._graph.time is not None:
            options |= {"time": self._graph.time, "times": widened(times)}
        if self._known is not None:
            options["known"] = self._known.native
        graph = self._graph.forward.native
        return op(graph, self._link_type, src, *rest, self._is_triplet, **options)

    def draw(
        self, src: Tensor, times: Tensor | None, count: int, next_key: Callable[[], int]
    ) -> tuple[Tensor | None, Tensor]:
        """The ends of ``count`` negatives, dealt to the targets in turn. Triplets lack sources."""
        if self._is_custom and count:
            pairs = self._ask_subclass(src, times, torch.arange(count) % len(src))
        else:
            key = next_key()
            pairs = self._call(ops.fixed_negatives, src, times, count, seed=key, **self._tables)
        return None if self._is_triplet else pairs[0], pairs[1]

    def _ask_subclass(self, src: Tensor, times: Tensor | None, targets: Tensor) -> Tensor:
        """Calls the user's ``sample``, and calls it again for the pairs that are edges."""

        def ask(at: Tensor) -> tuple[Tensor, Tensor]:
            ends = {"src": src[at]}
            for end, node_type in self._drawn.items():
                drawn = self._options.sample(len(at), end, self._graph.counts[node_type])
                ends[end] = as_ids(drawn, "the result of neg_sampling.sample").to("cpu", torch.long)
            now = None if times is None else times[at]
            are_free = self._call(ops.are_free_pairs, ends["src"], now, ends["dst"])
            return torch.stack([ends["src"], ends["dst"]]), are_free

        pairs, are_free = ask(targets)
        left = (~are_free).nonzero().view(-1)
        for most in _TRIES:
            if not len(left):
                break
            tries = max(1, min(most, _MOST_PAIRS // len(left)))
            others, are_free = ask(targets[left].repeat_interleave(tries))
            found, first = are_free.view(-1, tries).max(1)
            pairs[:, left[found]] = others.view(2, -1, tries)[:, found, first[found]]
            left = left[~found]
        return pairs


class Targets:
    """The targets in an ``EdgeSamplerInput``. What is built from them is kept between batches."""

    def __init__(self, inputs: Any, whole_epoch: bool) -> None:
        self._inputs, self._whole_epoch = inputs, whole_epoch
        self._known: Kept[Graph | None] = Kept()
        self._negatives: Kept[Negatives] = Kept()

    def negatives(self, graph: SamplingGraph, edge_type: EdgeType, options: Any) -> Negatives:
        """Draws negatives that are neither edges of ``graph`` nor among these targets."""
        known = self._known.get([], [self._inputs.time], lambda: self._index(graph, edge_type))
        return self._negatives.get(
            [graph, known, options, options.mode],
            [options.src_weight, options.dst_weight],
            lambda: Negatives(options, graph, edge_type, known),
        )

    def _index(self, graph: SamplingGraph, edge_type: EdgeType) -> Graph | None:
        src, dst = link_ends(self._inputs, (graph.counts[edge_type[0]], graph.counts[edge_type[2]]))
        times = seed_times(self._inputs.time, "edge_label_time", len(src))
        known = ops.index_targets(
            graph.forward.native,
            graph.link_type(edge_type),
            src,
            dst,
            None if times is None else widened(times),
            # Comparing them with all of the graph's edges is too slow for a single batch.
            compare=self._whole_epoch,
        )
        return None if known is None else Graph(known)
