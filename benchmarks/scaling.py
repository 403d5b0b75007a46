"""How a call's time and scratch memory grow with the graph and with the batch.

For `sizes`, each graph has 16 uniformly random in-edges a node, and each figure comes from a
process of its own. For `growth`, one thread makes a call at some size and at ten times that size,
along each axis of `growth_axes.py`. For `negatives`, one thread makes a link batch with 100 shared
negatives and with one. With no argument, all parts run.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from growth_axes import AXES, Call, shop

import graphbolt as gb

DEGREE, FANOUTS = 16, [15, 10, 5]
CASES = [(2_450_000, 1024), (24_500_000, 1024), (24_500_000, 102), (24_500_000, 10_240)]


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(nodes: int, batch_size: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    indptr = np.arange(nodes + 1, dtype=np.int32) * DEGREE
    graph = gb.Graph.from_csc(indptr, rng.integers(nodes, size=nodes * DEGREE, dtype=np.int32))
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak afresh.
    before, seconds, edges = megabytes("VmRSS"), [], 0
    for _ in range(25):
        seeds = torch.randint(nodes, (batch_size,))
        start = time.perf_counter()
        batch = graph.sample_blocks(seeds, FANOUTS)
        seconds.append(time.perf_counter() - start)
        edges = sum(len(block.indices) for block in batch.blocks)
        del batch
    return {
        "ms": statistics.median(seconds) * 1e3,
        "edges": edges,
        "mb": megabytes("VmHWM") - before,
    }


def sizes() -> None:
    for nodes, batch_size in CASES:
        command = [sys.executable, __file__, "--measure", str(nodes), str(batch_size)]
        found = json.loads(subprocess.check_output(command))
        print(
            f"{nodes:11,} nodes {batch_size:7,} seeds {found['edges']:11,} edges "
            f"{found['ms']:8.2f} ms {found['mb']:6.0f} MB of results and scratch"
        )


def least_seconds(call: Call, calls: int = 3) -> float:
    """The least CPU time of a few calls, after one that builds the indexes."""
    call()
    seconds = []
    for _ in range(calls):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    return min(seconds)


def growth() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for name, axis in AXES.items():
        small, large = (least_seconds(axis.prepare(axis.size * times)) for times in (1, 10))
        print(
            f"{name:44}{axis.size:8,}{small * 1e3:9.2f} ms; ten times that{large * 1e3:9.2f} ms; "
            f"ratio {large / small:5.1f} (ideal {axis.ideal})",
            flush=True,
        )


def negatives() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    kinds = {
        "uniform": (False, False),
        "by popularity": (True, False),
        "and with times": (True, True),
    }
    for name, kind in kinds.items():
        one, many = (least_seconds(shop(2_000_000, k, *kind, shared=True), 30) for k in (1, 100))
        print(
            f"{name:16}1 shared negative{one * 1e3:7.2f} ms; 100 of them{many * 1e3:7.2f} ms; "
            f"ratio {many / one:4.2f} (goal: under 1.5)",
            flush=True,
        )


if __name__ == "__main__":
    parts = {"sizes": sizes, "growth": growth, "negatives": negatives}
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(*map(int, sys.argv[2:]))))
    elif set(sys.argv[1:]) <= set(parts):
        for part in sys.argv[1:] or parts:
            parts[part]()
    else:
        sys.exit("usage: scaling.py [sizes] [growth] [negatives]")
