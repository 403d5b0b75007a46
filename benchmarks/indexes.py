"""Times each index that a graph builds on first use, and weighs it, on the yardstick's graph."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from yardstick import make_graph

import graphbolt as gb


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main() -> None:
    folder = make_graph(2_450_000, 50, 0)
    # Tensors, since NumPy arrays get no index of their long rows.
    indptr, indices, weight = (
        torch.from_numpy(np.load(folder / f"{name}.npy"))
        for name in ("indptr", "indices", "weight")
    )
    indptr, indices, attributes = indptr.long(), indices.long(), {"w": weight}
    graph = gb.Graph.from_csc(indptr, indices, edge_attributes=attributes)
    # In this order each call builds what it is named for, and finds the others that it needs.
    calls: dict[str, Callable[[], object]] = {
        "check of a CSC graph": lambda: gb.Graph.from_csc(indptr, indices),
        "running sums of long rows": lambda: graph.sample_neighbors([0], 1, weight="w"),
        "sources of long rows": lambda: graph.sample_neighbors([0], 1, exclude=([1], [0])),
        "out-edges by degree": lambda: graph.random_walk([0], 1),
        "out-edges and filter of pairs": lambda: graph.sample_global_negatives(1),
        "alias table": lambda: graph.random_walk([0], 1, weight="w"),
        "weights by out-edge": lambda: graph.random_walk([0], 1, weight="w", q=2),
        "edges by time": lambda: graph.sample_neighbors([0], 1, time="w", times=[0.5]),
        "edges sorted by time": lambda: graph.sample_neighbors(
            [0], 1, time="w", times=[0.5], labor=True
        ),
        "out-edges as in-edges": lambda: graph.sample_neighbors([0], 1, direction="out"),
        "edges both ways": lambda: graph.sample_neighbors([0], 1, direction="both"),
    }
    for name, call in calls.items():
        before, start = resident_bytes(), time.perf_counter()
        call()
        seconds, grown = time.perf_counter() - start, resident_bytes() - before
        print(f"{name:32}{seconds:6.2f} s{grown / graph.num_edges:6.1f} bytes an edge")


if __name__ == "__main__":
    main()
