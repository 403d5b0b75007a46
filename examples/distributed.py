"""Trains GraphSAGE with DDP over a partitioned graph, generated or from an .npz file.

Start it on one machine with: torchrun --standalone --nproc-per-node 2 examples/distributed.py
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from graphsage import FANOUTS, generate, hits, new_model, read, settings, train
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

import graphbolt as gb

TIMEOUT = timedelta(minutes=5)


@dataclass
class Job:
    """All that a rank knows of the data, besides its own part."""

    folder: str
    train: Tensor
    test: Tensor
    inputs: int
    classes: int


def write_parts(data: Path | None, nodes: int, folder: str) -> Job:
    """For a cluster, run this beforehand and copy each part to the machine of its rank."""
    task = read(data) if data else generate(nodes)
    gb.distributed.partition(task.graph, folder, dist.get_world_size(), features={"y": task.y})
    inputs, classes = task.graph.node_attributes["x"].shape[1], int(task.y.max()) + 1
    return Job(folder, task.train, task.test, inputs, classes)


@contextmanager
def prepared(data: Path | None, nodes: int) -> Iterator[Job]:
    """Only rank 0 ever holds the whole graph."""
    folder = tempfile.mkdtemp() if dist.get_rank() == 0 else None
    try:
        shared = [write_parts(data, nodes, folder) if folder else None]
        dist.broadcast_object_list(shared)
        assert shared[0]
        yield shared[0]
    finally:
        if folder:
            shutil.rmtree(folder)


def accuracy(model: nn.Module, loader: gb.NodeLoader) -> float:
    """Exact, since each seed goes to one rank and none is repeated as padding."""
    own = hits(model, loader)
    counts = torch.tensor([int(own.sum()), len(own)])
    dist.all_reduce(counts)
    return float(counts[0] / counts[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file")
    parser.add_argument("--nodes", type=int, default=100_000, help="of the generated graph")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start it with torchrun --standalone --nproc-per-node 2")
    dist.init_process_group("gloo", timeout=TIMEOUT)
    rank, world_size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(args.seed * world_size + rank)

    with prepared(args.data, args.nodes) as job:
        graph = gb.distributed.load(job.folder, timeout=TIMEOUT)
    # One write, so that the ranks' lines do not mix.
    print(f"{graph}\n", end="", flush=True)

    def loader(seeds: Tensor, fanouts: list[int], global_batch: int) -> gb.NodeLoader:
        size = max(global_batch // world_size, 1)
        return gb.NodeLoader(
            graph, seeds, fanouts, batch_size=size, shuffle=True, shard=True, blocks=True
        )

    batch_size, epochs = settings(job.train)
    model = new_model(job.inputs, job.classes)
    batches = loader(job.train, FANOUTS, batch_size)
    train(
        DistributedDataParallel(model), batches, args.epochs or epochs, anneal=True, quiet=rank > 0
    )
    # A fanout of -1 takes every neighbour.
    score = accuracy(model, loader(job.test, [-1, -1], 1024))
    if rank == 0:
        print(f"test accuracy: {score:.3f}")
        print(f"sent by rank 0 for sampling and features: {graph.bytes_sent / 1e6:,.0f} MB")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
