#!/usr/bin/env python3
"""Times graphbolt on a GPU, beside plain PyTorch doing the same work in the same run.

The graph is drawn as yardstick.py's is, but on the device, so it has the same shape and other
bits. A time is the median wall time of one call, from an idle GPU until it is idle again, with
fresh seeds that are already there. The first call, which compiles and builds indexes, is shown
apart. The exit status is 3 if a goal is missed.

With no GPU it runs a tiny graph on the tests' stand-in, which only shows that it runs.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import graphbolt as gb

FANOUTS = [15, 10, 5]
WALK_LENGTH = 80
GOAL_BLOCKS_MS = 0.5
GOAL_STEPS_A_SECOND = 10e9
GOAL_RATIO = 5.0
MISSED_GOAL = 3

# From fresh seeds to the units of work done.
Work = Callable[[Tensor], int]


def make_graph(nodes: int, degree: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """`(indptr, indices)` of a symmetric Chung-Lu graph with log-normal degrees, none of them 0."""
    stubs = torch.empty(nodes, dtype=torch.float64, device=device).log_normal_(0.0, 1.2)
    stubs = (stubs * (degree / stubs.mean())).round().clamp_min(1).long()
    stubs[0] += stubs.sum() % 2
    ends = torch.repeat_interleave(stubs)
    a, b = ends[torch.randperm(len(ends), device=device)].view(2, -1)
    pairs = torch.cat([a * nodes + b, b * nodes + a]).unique()
    return torch.searchsorted(pairs, torch.arange(nodes + 1, device=device) * nodes), pairs % nodes


class PlainTorch:
    """The same work from ATen's ops alone, with no loop over nodes and no sort."""

    def __init__(self, indptr: Tensor, indices: Tensor) -> None:
        self.indptr, self.indices, self.degrees = indptr, indices, indptr.diff()
        self.first_seen = torch.empty_like(self.degrees)

    def _edges(self, nodes: Tensor, fanout: int) -> tuple[Tensor, Tensor]:
        """`(indptr, edge ids)`: Floyd's algorithm for all rows at once."""
        degrees, nth = self.degrees[nodes], torch.arange(fanout, device=nodes.device)[:, None]
        # In a short row each draw repeats or is its own bound, so the row is taken whole.
        last = (degrees - fanout).clamp_min_(0) + nth
        drawn = torch.randint_like(last, 2**62).remainder_(last + 1)
        for at in range(1, fanout):
            torch.where((drawn[:at] == drawn[at]).any(0), last[at], drawn[at], out=drawn[at])
        edges = drawn.add_(self.indptr[nodes]).T[(nth < degrees).T]
        return torch.nn.functional.pad(degrees.clamp_max(fanout).cumsum(0), (1, 0)), edges

    def _relabel(self, nodes: Tensor, sources: Tensor) -> tuple[Tensor, Tensor]:
        """The nodes with the new ones in order of appearance, and each source's place in them."""
        ids = torch.cat([nodes, sources])
        places = torch.arange(len(ids), device=ids.device)
        first = self.first_seen.scatter_reduce_(0, ids, places, "amin", include_self=False)[ids]
        is_first = first == places
        return ids[is_first], is_first.cumsum(0).sub_(1)[first[len(nodes) :]]

    def sample_blocks(self, seeds: Tensor, fanouts: Sequence[int]) -> gb.Blocks:
        """For distinct seeds."""
        nodes, blocks = seeds, []
        for fanout in fanouts:
            indptr, edges = self._edges(nodes, fanout)
            nodes, indices = self._relabel(nodes, self.indices[edges])
            blocks.append(gb.Block(indptr, indices, edges, len(nodes), len(indptr) - 1))
        return gb.Blocks(nodes, blocks[::-1])

    def random_walk(self, starts: Tensor, length: int) -> gb.Walks:
        """For a symmetric graph with no dead end. Its rows are views, so all writes are dense."""
        nodes = starts.new_empty(length + 1, len(starts))
        edges = torch.randint(2**62, (length, len(starts)), device=starts.device)
        nodes[0] = starts
        for here, edge, there in zip(nodes[:-1], edges, nodes[1:], strict=True):
            edge.remainder_(self.degrees.index_select(0, here))
            edge.add_(self.indptr.index_select(0, here))
            torch.index_select(self.indices, 0, edge, out=there)
        return gb.Walks(nodes.T, edges.T, starts.new_zeros(length + 1))


def blocks(graph: gb.Graph | PlainTorch, seeds: Tensor, **options: object) -> int:
    return sum(len(it.indices) for it in graph.sample_blocks(seeds, FANOUTS, **options).blocks)


def walks(graph: gb.Graph | PlainTorch, starts: Tensor, **options: object) -> int:
    return graph.random_walk(starts, WALK_LENGTH, **options).edge_ids.numel()


def gather(table: Tensor, ids: Tensor) -> int:
    return len(torch.ops.graphbolt.index_select(table, ids))


class Timer:
    def __init__(self, device: torch.device, nodes: int, seconds: float) -> None:
        self.device, self.nodes, self.seconds = device, nodes, seconds
        print(f"{'':34}{'first ms':>10}{'median ms':>11}{'least ms':>10}{'calls':>7}  rate")

    def _call(self, work: Work, count: int) -> tuple[float, int]:
        seeds = torch.randperm(self.nodes, device=self.device)[:count].clone()
        torch.accelerator.synchronize(self.device)
        start = time.perf_counter()
        done = work(seeds)
        torch.accelerator.synchronize(self.device)
        return time.perf_counter() - start, done

    def _calls(self, work: Work, count: int, seconds: float) -> list[tuple[float, int]]:
        calls, end = [], time.perf_counter() + seconds
        while len(calls) < 3 or time.perf_counter() < end:
            calls.append(self._call(work, count))
        return calls

    def row(self, name: str, work: Work, count: int, unit: str) -> tuple[float, float]:
        """Prints a row, and returns its seconds a call and its units a second."""
        first, _ = self._call(work, count)
        self._calls(work, count, self.seconds / 3)  # For the clocks and the allocator.
        calls = self._calls(work, count, self.seconds)
        median = statistics.median(seconds for seconds, _ in calls)
        rate = statistics.median(done / seconds for seconds, done in calls)
        times = f"{first * 1e3:10.1f}{median * 1e3:11.3f}{min(calls)[0] * 1e3:10.3f}"
        print(f"{name:34}{times}{len(calls):7}  {rate / 1e6:,.1f} M {unit}/s", flush=True)
        return median, rate


def goals(timer: Timer, graph: gb.Graph, batch: int, starts: int) -> list[tuple[str, bool]]:
    plain = PlainTorch(*graph.csc()[:2])
    seconds, _ = timer.row("blocks", partial(blocks, graph), batch, "edges")
    blocks_ratio = timer.row("  plain PyTorch", partial(blocks, plain), batch, "edges")[0] / seconds
    _, rate = timer.row("walks", partial(walks, graph), starts, "steps")
    walks_ratio = rate / timer.row("  plain PyTorch", partial(walks, plain), starts, "steps")[1]
    ms, most, least = seconds * 1e3, GOAL_BLOCKS_MS, GOAL_STEPS_A_SECOND
    return [
        (f"blocks: {ms:.3f} ms, goal under {most}", ms < most),
        (f"walks: {rate / 1e9:.2f} G steps/s, goal {least / 1e9:g}", rate >= least),
        *(
            (f"{name}: {ratio:.1f} times plain PyTorch, goal {GOAL_RATIO:g}", ratio >= GOAL_RATIO)
            for name, ratio in [("blocks", blocks_ratio), ("walks", walks_ratio)]
        ),
    ]


def hub_rows(timer: Timer, graph: gb.Graph, batch: int, degree: int) -> None:
    """One hop for a batch with and without one more seed, which has `degree` in-edges."""
    (indptr, indices, _, _), device = graph.csc(), timer.device
    indptr = torch.cat([indptr, indptr[-1:] + degree])
    indices = torch.cat([indices, torch.randint(timer.nodes, [degree], device=device)])
    weights = {"weight": torch.rand(len(indices), device=device) + 0.01}
    graph = gb.Graph.from_csc(indptr, indices, edge_attributes=weights)
    hub = torch.tensor([timer.nodes], device=device)

    def hop(more: Tensor, fanout: int, seeds: Tensor, **options: object) -> int:
        return len(graph.sample_neighbors(torch.cat([seeds, more]), fanout, **options).indices)

    for name, fanout, options in [
        ("15", 15, {}),
        ("15, LABOR", 15, {"labor": True}),
        ("15, weighted", 15, {"weight": "weight"}),
        ("every edge", -1, {}),
    ]:
        for label, more in [(f"one hop, {name}", hub[:0]), (f"  and a hub of {degree:,}", hub)]:
            timer.row(label, partial(hop, more, fanout, **options), batch, "edges")


def other_rows(timer: Timer, graph: gb.Graph, batch: int, starts: int) -> None:
    table, rows = torch.rand(timer.nodes, 100, device=timer.device), starts // 5
    pinned = graph.to("cpu").pin_memory()
    for row in [
        ("blocks, LABOR", partial(blocks, graph, labor=True), batch, "edges"),
        ("blocks, weighted", partial(blocks, graph, weight="weight"), batch, "edges"),
        ("blocks, pinned graph", partial(blocks, pinned), batch, "edges"),
        ("gather, 100 floats", partial(gather, table), rows, "rows"),
        ("  plain PyTorch", lambda ids: len(table.index_select(0, ids)), rows, "rows"),
        ("gather, pinned table", partial(gather, table.cpu().pin_memory()), rows, "rows"),
        ("walks, node2vec", partial(walks, graph, p=0.5, q=2.0), starts, "steps"),
        ("walks, weighted", partial(walks, graph, weight="weight"), starts, "steps"),
    ]:
        timer.row(*row)


def loader_rows(timer: Timer, graph: gb.Graph, batch: int) -> None:
    """Epochs of 32 batches with 100 floats a node, alone and then feeding a model on the GPU."""
    device, host, cores = timer.device, graph.to("cpu"), len(os.sched_getaffinity(0))
    x, model = torch.rand(timer.nodes, 100), torch.nn.Linear(100, 256).to(device)

    def loader(graph: gb.Graph, x: Tensor, seeds: Tensor, **options: Any) -> gb.NodeLoader:
        options |= {"batch_size": batch, "features": {"x": x}}
        return gb.NodeLoader(graph, seeds.to(graph.device), FANOUTS, **options)

    def load(*given: Any, **options: Any) -> int:
        return sum(it.edge_index.shape[1] for it in loader(*given, **options))

    def train(batches: Iterable[Any]) -> int:
        edges = 0
        for it in batches:
            (src, dst), hidden = it.edge_index, model(it.x).relu()
            hidden.index_add(0, dst, hidden.index_select(0, src)).square().mean().backward()
            edges += len(src)
        return edges

    def row(name: str, work: Work) -> None:
        timer.row(name, work, min(32 * batch, timer.nodes), "edges")

    for threads in sorted({min(it, cores) for it in (1, 2, 4, 8, cores)}):
        row(f"loader, {threads} of {cores} cores", partial(load, host, x, threads=threads))
    row("  delivered to the GPU", partial(load, host, x, device=device))
    row("  and training", lambda seeds: train(loader(host, x, seeds, device=device)))
    row("loader on the GPU", partial(load, graph, x.to(device)))
    ready = list(loader(host, x, torch.arange(min(batch, timer.nodes)), device=device))
    row("training on a batch that is there", lambda _: train(32 * ready))


def stand_in() -> torch.device:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/gpu"))
    import host

    return host.install()[0]


def main() -> int:
    is_real = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2_450_000 if is_real else 2000)
    parser.add_argument("--degree", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=float(is_real), help="for each row")
    parser.add_argument("--goals-only", action="store_true")
    arguments = parser.parse_args()
    device, nodes = torch.device("cuda", 0) if is_real else stand_in(), arguments.nodes
    batch, million = (1024, 1_000_000) if is_real else (16, 500)
    batch, starts = min(batch, nodes), min(million, nodes)

    torch.manual_seed(arguments.seed)
    indptr, indices = make_graph(nodes, arguments.degree, device)
    weights = {"weight": torch.rand(len(indices), device=device) + 0.01}
    graph = gb.Graph.from_csc(indptr, indices, edge_attributes=weights)
    name = torch.cuda.get_device_name(device) if is_real else "NO GPU: these times mean nothing"
    print(f"{name}; torch {torch.__version__}; {nodes:,} nodes, {len(indices):,} edges, int64")
    print(f"{batch:,} seeds with fanouts {FANOUTS}; {starts:,} walks of {WALK_LENGTH} steps")

    timer = Timer(device, nodes, arguments.seconds)
    results = goals(timer, graph, batch, starts)
    if is_real:
        for text, is_met in results:
            print(f"{'met' if is_met else 'MISSED':7}{text}", flush=True)
    if not arguments.goals_only:
        hub_rows(timer, graph, batch, million)
        loader_rows(timer, graph, batch)
        other_rows(timer, graph, batch, starts)
    if not is_real:
        print("This ran on the stand-in, not on a GPU. Its times mean nothing; no goal is judged.")
        return 0
    return 0 if all(is_met for _, is_met in results) else MISSED_GOAL


if __name__ == "__main__":
    sys.exit(main())
