"""How a call's time and scratch memory grow with the graph and with the batch.

Each graph has 16 uniformly random in-edges a node. Each figure comes from a process of its own.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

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


def main() -> None:
    for nodes, batch_size in CASES:
        command = [sys.executable, __file__, str(nodes), str(batch_size)]
        found = json.loads(subprocess.check_output(command))
        print(
            f"{nodes:11,} nodes {batch_size:7,} seeds {found['edges']:11,} edges "
            f"{found['ms']:8.2f} ms {found['mb']:6.0f} MB of results and scratch"
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(*map(int, sys.argv[1:]))))
    else:
        main()
