"""PyG's negatives, drawn from the pairs that are not edges by the time of their target.

Each has the distribution of PyG's draw, given that the pair is no such edge. Most are found by
drawing again. The few that are not, in a nearly full graph, are drawn from a list of the gaps
between the edges. A batch has a fixed shape, so where weights allow only edges they are ignored,
and where there is nothing but edges the first draw stays.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import NegativeSampling

from graphbolt._native.arguments import as_ids
from graphbolt.pyg._candidates import Candidates, Nodes
from graphbolt.pyg._gaps import Gaps
from graphbolt.pyg._pairs import Pairs

# How many pairs each round of rejection tries for a negative, and at most for all of them.
_TRIES = (1, 4, 16, 64, 256, 1024)
_MOST_PAIRS = 1 << 15

# From positions among a batch's negatives to a new `(src, dst)` for each.
Propose = Callable[[Tensor], tuple[Tensor, Tensor]]


@dataclass
class _Draws:
    """The negatives of one batch so far, and the time of each one's target."""

    src: Tensor
    dst: Tensor
    times: Tensor | None
    generator: torch.Generator | None

    def now(self, at: Tensor) -> Tensor | None:
        return None if self.times is None else self.times[at]


class Negatives:
    """Draws as ``options``, a ``NegativeSampling``, says, between the node types of ``ends``."""

    def __init__(
        self, options: Any, ends: tuple[Nodes, Nodes], edges: list[Pairs], targets: list[Pairs]
    ) -> None:
        self._options, self._edges, self._targets = options, edges, targets
        self._is_triplet = bool(options.is_triplet())
        self._is_custom = type(options).sample is not NegativeSampling.sample
        if self._is_custom and any(it.order is not None for it in ends[self._is_triplet :]):
            raise ValueError("a neg_sampling with its own sample() cannot keep to node times")
        src_weight = None if self._is_custom or self._is_triplet else options.src_weight
        dst_weight = None if self._is_custom else options.dst_weight
        self._src = Candidates(ends[0], src_weight, "src_weight")
        self._dst = Candidates(ends[1], dst_weight, "dst_weight")
        # The candidates to try in turn: with their weights, and then without.
        sources, destinations = (
            [it] if it.weights is None else [it, Candidates(it.nodes)]
            for it in (self._src, self._dst)
        )
        self._fallbacks = list(itertools.product(sources, destinations))
        self._undated_gaps: dict[tuple[Candidates, Candidates], tuple[Tensor, Tensor, Gaps]] = {}
        if self._is_custom or dst_weight is not None:
            # Such draws favour hubs, whose unsorted lists of in-edges take long to search.
            for pairs in edges:
                pairs.sort_by_source()

    def draw(
        self, src: Tensor, times: Tensor | None, generator: torch.Generator | None
    ) -> tuple[Tensor, Tensor]:
        """A pair for each of ``src``, the source of its target, which only a triplet keeps."""
        draws = _Draws(src.clone(), torch.empty_like(src), times, generator)
        if not len(src):
            return draws.src, draws.dst

        def propose(at: Tensor) -> tuple[Tensor, Tensor]:
            sources = src[at] if self._is_triplet else self._draw_end("src", draws, at)
            return sources, self._draw_end("dst", draws, at)

        everyone = torch.arange(len(src))
        draws.src, draws.dst = propose(everyone)
        groups = [(everyone, self._edges + self._targets)]
        if self._is_triplet and self._src.nodes.order is not None:
            # A source can be later than its target's time, and then so are all its edges.
            exists = self._src.nodes.rank(src) < self._src.nodes.count(times)
            groups = [(everyone[exists], groups[0][1]), (everyone[~exists], self._targets)]

        for at, known in groups:
            at = at[~self._are_allowed(draws.src[at], draws.dst[at], draws.now(at), known)]
            at = self._draw_again(draws, at, known, propose)
            for ends in self._fallbacks if len(at) and not self._is_custom else ():
                at = self._draw_from_gaps(draws, at, known, ends)
        return draws.src, draws.dst

    def _draw_end(self, end: str, draws: _Draws, at: Tensor) -> Tensor:
        candidates = self._src if end == "src" else self._dst
        if not self._is_custom:
            return candidates.draw(len(at), draws.now(at), draws.generator)
        drawn = self._options.sample(len(at), end, candidates.nodes.size)
        return as_ids(drawn, "the result of neg_sampling.sample").to("cpu", torch.long)

    def _are_allowed(
        self, src: Tensor, dst: Tensor, now: Tensor | None, known: list[Pairs]
    ) -> Tensor:
        allowed = torch.ones(len(src), dtype=torch.bool)
        if now is not None:
            allowed &= self._dst.contains(dst, now)
        if now is not None and not self._is_triplet:
            allowed &= self._src.contains(src, now)
        for pairs in known:
            allowed &= ~pairs.contains(src, dst, now)
        return allowed

    def _draw_again(
        self, draws: _Draws, at: Tensor, known: list[Pairs], propose: Propose
    ) -> Tensor:
        """Gives each of ``at`` its first allowed proposal, and returns those that had none."""
        for most in _TRIES:
            if not len(at):
                break
            tries = max(1, min(most, _MOST_PAIRS // len(at)))
            owners = at.repeat_interleave(tries)
            src, dst = propose(owners)
            allowed = self._are_allowed(src, dst, draws.now(owners), known)
            found, first = allowed.view(-1, tries).max(1)
            picks = (torch.arange(len(at)) * tries + first)[found]
            draws.src[at[found]], draws.dst[at[found]] = src[picks], dst[picks]
            at = at[~found]
        return at

    def _draw_from_gaps(
        self, draws: _Draws, at: Tensor, known: list[Pairs], ends: tuple[Candidates, Candidates]
    ) -> Tensor:
        """Draws for each of ``at`` that has an allowed pair among ``ends``, and returns the rest.

        Listing the gaps for each time would be slow. So a group of negatives shares one list, of
        the pairs allowed at any of its times, and those that it fails are split in two by time.
        """
        groups = [at if draws.times is None else at[draws.times[at].argsort(stable=True)]]
        hopeless = [at[:0]]
        while groups:
            if not len(at := groups.pop()):
                continue
            propose, possible = self._propose_from_gaps(draws, at, known, ends)
            hopeless.append(at[~possible])
            left = self._draw_again(draws, at[possible], known, propose)
            if draws.times is not None and draws.times[at[0]] < draws.times[at[-1]]:
                groups += left.tensor_split(2)
        return torch.cat(hopeless)

    def _propose_from_gaps(
        self, draws: _Draws, at: Tensor, known: list[Pairs], ends: tuple[Candidates, Candidates]
    ) -> tuple[Propose, Tensor]:
        """Also tells for which of ``at``, in order of time, there is anything to propose."""
        last = draws.now(at[-1:])

        def gaps_of(sources: Tensor, earliest: Tensor) -> Gaps:
            """``earliest`` is the first negative that may draw each source."""
            parts = [pairs.leaving(sources, draws.now(earliest)) for pairs in known]
            rows, dst = (torch.cat([at[:0], *(part[i] for part in parts)]) for i in (0, 1))
            return Gaps(len(sources), *ends[1].listed(last), rows, dst, ends[1].nodes.size)

        if self._is_triplet:
            sources, rows = torch.unique(draws.src[at], return_inverse=True)
            first = torch.empty_like(sources)
            first.scatter_reduce_(0, rows, torch.arange(len(at)), "amin", include_self=False)
            gaps = gaps_of(sources, at[first])

            def for_its_source(at: Tensor) -> tuple[Tensor, Tensor]:
                src = draws.src[at]
                return src, gaps.draw(torch.searchsorted(sources, src), draws.generator)

            return for_its_source, gaps.row_weights[rows] > 0

        if (listing := self._undated_gaps.get(ends)) is None:
            sources, weights = ends[0].listed(last)
            gaps = gaps_of(sources, at[:1].expand(len(sources)))
            listing = sources, (weights * gaps.row_weights).cumsum(0), gaps
            if draws.times is None:
                self._undated_gaps[ends] = listing
        sources, totals, gaps = listing

        def for_any_source(at: Tensor) -> tuple[Tensor, Tensor]:
            chances = torch.rand(len(at), dtype=torch.float64, generator=draws.generator)
            rows = torch.searchsorted(totals, chances * totals[-1], right=True)
            return sources[rows], gaps.draw(rows, draws.generator)

        return for_any_source, (totals[-1:].sum() > 0).expand(len(at))
