"""What the ranks of a partitioned graph send, with and without METIS and a cache, and how fast.

It takes an .npz file as the examples do. Each rank trains on nothing: it only takes the batches of
its own nodes. The first epoch fills the cache and is not counted. By default the ranks are
processes on the loopback interface; `benchmarks/namespaces` starts them on a slower network.
"""

import argparse
import os
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from parts import in_new_processes

import graphbolt as gb

FANOUTS, BATCH_SIZE, WIDTH, CACHED_SHARE, GOAL = [15, 10, 5], 256, 100, 0.2, 3


def write(data: Path, folder: Path, parts: int) -> None:
    """The file must have each edge both ways, as METIS needs."""
    import pymetis

    arrays = np.load(data)
    src, dst, nodes = arrays["src"], arrays["dst"], int(arrays["num_nodes"])
    graph = gb.Graph.from_edges(src, dst, num_nodes=nodes)
    simple = gb.Graph.from_edges(src[src != dst], dst[src != dst], num_nodes=nodes).csc()
    adjacency = pymetis.CSRAdjacency(simple[0].numpy(), simple[1].numpy())
    features = {"x": torch.rand(nodes, WIDTH)}
    for name, assignment in [("ranges", None), ("METIS", pymetis.part_graph(parts, adjacency)[1])]:
        options: dict[str, Any] = {"features": features, "assignment": assignment}
        gb.distributed.partition(graph, folder / name, parts, progress=False, **options)


def measure(folder: Path, cached: float, epochs: int, timeout: float) -> list[float]:
    """Over all ranks: bytes an edge, and for a rank's batch its MB, all-to-alls and ms."""
    graph = gb.distributed.load(folder, timeout=timedelta(seconds=timeout))
    if cache := int(cached * graph.num_nodes) * 4 * WIDTH:
        graph = gb.distributed.load(folder, cache=cache, timeout=timedelta(seconds=timeout))
    options: dict[str, Any] = {"batch_size": BATCH_SIZE, "shuffle": True, "seed": dist.get_rank()}
    loader = gb.NodeLoader(graph, graph.owned_nodes(), FANOUTS, **options)
    list(loader)
    sent, exchanges, start = graph.bytes_sent, graph._channel.exchanges, time.perf_counter()
    edges = sum(batch.edge_index.shape[1] for _ in range(epochs) for batch in loader)
    spent = [graph.bytes_sent - sent, graph._channel.exchanges - exchanges]
    sums = torch.tensor([*spent, time.perf_counter() - start, edges], dtype=torch.float64)
    dist.all_reduce(sums)
    each = sums[:3] / (dist.get_world_size() * epochs * len(loader))
    return [float(sums[0] / sums[3]), *(each * torch.tensor([1e-6, 1, 1e3])).tolist()]


def as_rank(rank: int, folder: Path, args: argparse.Namespace) -> Any:
    torch.set_num_threads(1)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    store = (folder / "store").as_uri()
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=args.parts)
    if rank == 0:
        print("parts   cache  bytes an edge  MB a batch  all-to-alls  ms a batch")
    per_edge = []
    for name in ("ranges", "METIS"):
        for cached in (0, CACHED_SHARE):
            figures = measure(folder / name, cached, args.epochs, args.timeout)
            per_edge.append(figures[0])
            if rank == 0:
                row = "{:14.1f}{:12.2f}{:13.1f}{:12.1f}".format(*figures)
                print(f"{name:8}{cached:5.0%} {row}", flush=True)
    dist.destroy_process_group()
    return per_edge[0] / per_edge[-1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="an .npz file")
    parser.add_argument("--parts", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--timeout", type=float, default=60, help="in seconds")
    parser.add_argument("--folder", type=Path, help="write the parts there, and stop")
    parser.add_argument("--rank", type=int, help="run as one rank, on the parts in --folder")
    args = parser.parse_args()
    if args.rank is not None:
        as_rank(args.rank, args.folder.resolve(), args)
        return 0
    with tempfile.TemporaryDirectory() as name:
        write(args.data, args.folder or Path(name), args.parts)
        if args.folder:
            return 0
        cut = in_new_processes(as_rank, *[(it, Path(name), args) for it in range(args.parts)])[0]
    print(f"METIS and the cache cut the traffic {cut:.1f} times (goal {GOAL})")
    return int(cut < GOAL)


if __name__ == "__main__":
    sys.exit(main())
