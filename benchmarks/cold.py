"""Features that are larger than memory: what batches cost when their rows are on the disk.

`batches` times a loader beside indexing a `numpy.memmap` with the same nodes. The file's pages are
dropped from the page cache before each turn. `training` times GraphSAGE with the features in
memory, and then mapped, with half their size left to the whole process: it fills the rest of the
machine's memory, so run it alone. `building` weighs building and partitioning.
"""

import argparse
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from reading import status_bytes

import graphbolt as gb

# A row takes 1 KB.
WIDTH, DEGREE, FANOUTS = 256, 10, [10, 5]
GOAL_RATIO, GOAL_BYTES = 5, 10


def edges_of(nodes: int) -> torch.Tensor:
    return torch.randint(nodes, (2, DEGREE * nodes), generator=torch.Generator().manual_seed(0))


def write_features(path: Path, nodes: int) -> None:
    table = np.lib.format.open_memmap(path, "w+", np.float32, (nodes, WIDTH))
    rows = np.random.default_rng(0).random((1 << 16, WIDTH), np.float32)
    with path.open("r+b") as file:
        file.seek(table.offset)
        for start in range(0, nodes, len(rows)):
            file.write(rows[: nodes - start].data)


def evict(path: Path) -> None:
    """Linux keeps the pages that some process has mapped, so no mapping may be left."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split("read_bytes:")[1].split()[0])


def cold(path: Path, read: Callable[[Any], int]) -> tuple[float, float]:
    """The seconds that `read` takes, and the bytes read from the disk for each that it gives."""
    evict(path)
    before, start = bytes_read(), time.perf_counter()
    given = read(np.load(path, mmap_mode="r"))
    return time.perf_counter() - start, (bytes_read() - before) / given


def batches(path: Path, args: argparse.Namespace) -> bool:
    graph = gb.Graph.from_edges(*edges_of(args.nodes), num_nodes=args.nodes)

    def turn(seed: int, size: int, count: int) -> tuple[float, ...]:
        seeds = torch.randperm(args.nodes)[: size * count]
        options: dict[str, Any] = {"batch_size": size, "seed": seed}
        nodes = [it.nodes.numpy() for it in gb.NodeLoader(graph, seeds, FANOUTS, **options)]

        def ours(x: Any) -> int:
            loader = gb.NodeLoader(graph, seeds, FANOUTS, features={"x": x}, **options)
            return sum(batch.x.nbytes for batch in loader)

        return *cold(path, ours), *cold(path, lambda x: sum(x[it].nbytes for it in nodes))

    print("seeds  batches  ms a batch  numpy's  ratio  bytes read a byte  numpy's")
    is_met = True
    for size, count in ((32, 1), (32, 10), (256, 4)):
        turns = [turn(seed, size, count) for seed in range(args.rounds)]
        ours, read, theirs, they_read = map(statistics.median, zip(*turns, strict=True))
        if not they_read:
            print("This file system keeps its files in memory: name a disk with --folder.")
            return True
        print(
            f"{size:5}{count:9}{1e3 * ours / count:12.1f}{1e3 * theirs / count:9.1f}"
            f"{theirs / ours:7.1f}{read:19.1f}{they_read:9.1f}",
            flush=True,
        )
        is_met &= theirs / ours >= GOAL_RATIO and read < GOAL_BYTES
    print(
        f"goal of {GOAL_RATIO} times and under {GOAL_BYTES} bytes:", "met" if is_met else "MISSED"
    )
    return is_met


def training(path: Path, args: argparse.Namespace) -> bool:
    from loader_workloads import training_step

    graph = gb.Graph.from_edges(*edges_of(args.nodes), num_nodes=args.nodes)
    step, allowed = training_step(WIDTH, len(FANOUTS)), path.stat().st_size // 2

    def train(name: str, x: Any) -> None:
        options: dict[str, Any] = {"batch_size": 256, "shuffle": True, "features": {"x": x}}
        steps = map(step, gb.NodeLoader(graph, None, FANOUTS, **options))
        sum(islice(steps, args.steps))  # Until the page cache is as full as it may be.
        before, start = bytes_read(), time.perf_counter()
        sum(islice(steps, args.steps))
        rate, read = args.steps / (time.perf_counter() - start), bytes_read() - before
        print(f"{name}: {rate:.1f} steps a second, {read / args.steps / 1e6:.0f} MB read a step")

    train("in memory", np.load(path))
    evict(path)
    available = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) << 10
    left = allowed - status_bytes("RssAnon")
    if left < 1 << 30:
        sys.exit("the process would have under 1 GB to spare: pass more --nodes")
    ballast = np.ones(max(available - left, 0), np.uint8)
    train(f"mapped, in {allowed / 1e9:.1f} GB", np.load(path, mmap_mode="r"))
    del ballast
    return True


def own_peak(call: Callable[[], Any]) -> tuple[Any, int]:
    """The result, and the most memory that the call added, leaving out the pages of files."""
    before = peak = status_bytes("RssAnon")
    done = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.002):
            peak = max(peak, status_bytes("RssAnon"))

    threading.Thread(target=watch).start()
    try:
        return call(), peak - before
    finally:
        done.set()


def building(path: Path, args: argparse.Namespace) -> bool:
    edges, x = edges_of(args.nodes), np.load(path, mmap_mode="r")
    graph, built = own_peak(
        lambda: gb.Graph.from_edges(*edges, num_nodes=args.nodes, node_attributes={"x": x})
    )
    peaks = {"building, with the graph itself": built}
    saved, parts = path.with_name("graph.safetensors"), path.with_name("parts")
    peaks["saving"] = own_peak(lambda: graph.save(saved))[1]
    for name, assignment in [("ranges", None), ("assignment", torch.randint(4, (args.nodes,)))]:
        peaks[f"partitioning by {name}"] = own_peak(
            lambda it=assignment: gb.distributed.partition(saved, parts, 4, assignment=it)
        )[1]
    for name, peak in peaks.items():
        print(f"{name:36}{peak / edges.nbytes:6.2f} times the edge list")
    return True


def main() -> int:
    parts = {part.__name__: part for part in (batches, training, building)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="batches")
    parser.add_argument("--nodes", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--folder", help="where to write the features, 1 KB a node")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        write_features(Path(folder, "x.npy"), args.nodes)
        return not parts[args.part](Path(folder, "x.npy"), args)


if __name__ == "__main__":
    sys.exit(main())
