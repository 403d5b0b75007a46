"""Weighs a rank of a partitioned graph against one process, and counts the bytes that ranks send.

The graph is the yardstick's, with int64 ids and 100 float features a node. Every process is new,
samples with one thread and runs a NodeLoader with the default prefetching. Its peak is Linux's
high-water mark of resident memory, which counts the pages of mapped files, less what it held after
``import graphbolt``. The command fails if a rank's share is over the goal.
"""

import argparse
import multiprocessing
import os
import re
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from reading import status_bytes
from tqdm import tqdm
from yardstick import FANOUTS, make_graph

import graphbolt as gb

PARTS, FEATURES, BATCH_SIZE, GOAL = 4, 100, 1024, 0.4


@dataclass
class Figures:
    """Of one process. The counts are means over its batches."""

    peak: int
    file: int
    resident: int
    nodes: float
    edges: float
    sampling_bytes: float = 0
    feature_bytes: float = 0


def write(source: Path, folder: Path) -> None:
    indptr, indices = (
        np.load(source / f"{it}.npy").astype("int64") for it in ("indptr", "indices")
    )
    x = np.random.default_rng(0).random((len(indptr) - 1, FEATURES), np.float32)
    graph = gb.Graph.from_csc(indptr, indices, node_attributes={"x": x})
    print(graph, flush=True)
    graph.save(folder / "whole.safetensors")
    gb.distributed.partition(folder / "whole.safetensors", folder, PARTS)


def resident_bytes(path: Path) -> int:
    """How much of a mapped file this process has touched."""
    pattern = rf"{re.escape(str(path.resolve()))}\n(?:.*\n)*?Rss: *(\d+) kB"
    return 1024 * sum(map(int, re.findall(pattern, Path("/proc/self/smaps").read_text())))


def weigh(loader: gb.NodeLoader, batches: int, path: Path, before: int, quiet: bool) -> Figures:
    taken = islice(loader, batches)
    sizes = [
        (len(batch.x), sum(len(block.indices) for block in batch.blocks))
        for batch in tqdm(taken, total=batches, leave=False, disable=quiet or None)
    ]
    peak = status_bytes("VmHWM") - before
    return Figures(peak, path.stat().st_size, resident_bytes(path), *np.mean(sizes, axis=0))


def alone(folder: Path, batches: int) -> Figures:
    torch.set_num_threads(1)
    before, path = status_bytes("VmRSS"), folder / "whole.safetensors"
    options = {"batch_size": BATCH_SIZE, "shuffle": True, "blocks": True, "seed": 0}
    loader = gb.NodeLoader(gb.load(path), None, FANOUTS, **options)
    return weigh(loader, batches, path, before, quiet=False)


def as_rank(rank: int, folder: Path, batches: int, batch_size: int) -> Figures:
    torch.set_num_threads(1)
    before, path = status_bytes("VmRSS"), folder / f"part-{rank}.safetensors"
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = (folder / f"store-{batch_size}").as_uri()
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=PARTS)
    graph = gb.distributed.load(folder)
    options = {"batch_size": batch_size, "shuffle": True, "blocks": True, "seed": 0, "shard": True}
    loader = gb.NodeLoader(graph, None, FANOUTS, **options)
    figures = weigh(loader, batches, path, before, quiet=rank > 0)

    # The same batches again, with no thread running ahead of the count.
    loader = gb.NodeLoader(graph, None, FANOUTS, features=[], prefetch=0, **options)
    start, fetching, count = graph.bytes_sent, 0, min(batches, len(loader))
    for batch in islice(loader, count):
        fetching -= graph.bytes_sent
        graph.fetch(batch.nodes)
        fetching += graph.bytes_sent
    figures.sampling_bytes = (graph.bytes_sent - start - fetching) / count
    figures.feature_bytes = fetching / count
    dist.destroy_process_group()
    return figures


def in_new_processes(function: Callable[..., Figures | None], *calls: tuple) -> list:
    with ProcessPoolExecutor(len(calls), multiprocessing.get_context("spawn")) as pool:
        return [it.result() for it in [pool.submit(function, *call) for call in calls]]


def report(name: str, ranks: list[Figures], single: Figures) -> float:
    """Prints the largest rank's memory and all the ranks' traffic. Returns that rank's share."""
    worst, edges = max(ranks, key=lambda it: it.peak), sum(it.edges for it in ranks)
    print(
        f"{name:22}{worst.peak / 1e6:8.0f}{worst.peak / single.peak:7.1%}{worst.file / 1e6:9.0f}"
        f"{worst.resident / worst.file:9.0%}{worst.nodes:9.0f}{worst.edges:9.0f}"
        f"{sum(it.sampling_bytes for it in ranks) / edges:17.1f}"
        f"{sum(it.feature_bytes for it in ranks) / edges:17.1f}",
        flush=True,
    )
    return worst.peak / single.peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2_450_000)
    parser.add_argument("--degree", type=int, default=50)
    parser.add_argument("--batches", type=int, default=30)
    parser.add_argument("--folder", help="where to write the graph and its parts, 4 GB in all")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        folder = Path(name).resolve()
        in_new_processes(write, (make_graph(args.nodes, args.degree, 0), folder))
        print(
            f"{'':22} peak MB  share  file MB  touched    nodes    edges"
            "  sampling B/edge  features B/edge"
        )
        (single,) = in_new_processes(alone, (folder, args.batches))
        report(f"1 process, {BATCH_SIZE} seeds", [single], single)
        shares = []
        for size in (BATCH_SIZE // PARTS, BATCH_SIZE):
            calls = [(rank, folder, args.batches, size) for rank in range(PARTS)]
            ranks = in_new_processes(as_rank, *calls)
            shares.append(report(f"{PARTS} ranks, {size} each", ranks, single))
    print(f"share for the same global batch: {shares[0]:.1%} (goal at most {GOAL:.0%})")
    return shares[0] > GOAL


if __name__ == "__main__":
    sys.exit(main())
