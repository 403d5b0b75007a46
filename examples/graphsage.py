"""Trains mini-batch GraphSAGE, on a generated graph or on one from an .npz file."""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from npz import read_arrays
from torch import Tensor, nn
from tqdm import tqdm

import graphbolt as gb

FANOUTS = [10, 10]


@dataclass
class Task:
    graph: gb.Graph
    x: Tensor
    y: Tensor
    train: Tensor
    test: Tensor
    batch_size: int
    epochs: int


def generate(nodes: int = 100_000, degree: int = 20, classes: int = 8) -> Task:
    """Communities whose features are so noisy that a node needs its neighbours to be placed."""
    y = torch.arange(nodes) % classes
    src, dst = torch.randint(nodes, (2, nodes * degree // 2))
    inside = torch.rand(len(src)) < 0.7
    dst = torch.where(inside, dst - y[dst] + y[src], dst)
    x = torch.randn(classes, 32)[y] + 5 * torch.randn(nodes, 32)
    train, test = torch.randperm(nodes).tensor_split([nodes * 8 // 10])
    graph = gb.Graph.from_edges(src, dst, num_nodes=nodes, undirected=True)
    return Task(graph, x, y, train, test, batch_size=1024, epochs=3)


def read(path: Path) -> Task:
    """A file with edges, CSR features and labels; without masks, a random fifth is held out."""
    data = read_arrays(
        path, "src", "dst", "num_nodes", "y", "x_indptr", "x_indices", "x_values", "x_shape"
    )
    graph = gb.Graph.from_edges(data["src"], data["dst"], num_nodes=int(data["num_nodes"]))
    x = np.zeros(data["x_shape"], np.float32)
    x[np.repeat(np.arange(len(x)), np.diff(data["x_indptr"])), data["x_indices"]] = data["x_values"]
    x /= np.maximum(np.abs(x).sum(axis=1, keepdims=True), 1e-12)
    if "train_mask" in data and "test_mask" in data:
        train, test = (
            torch.from_numpy(data[key].nonzero()[0]) for key in ("train_mask", "test_mask")
        )
    else:
        test, train = torch.randperm(len(x)).tensor_split([len(x) // 5])
    y = torch.from_numpy(data["y"]).long()
    batch_size, epochs = (64, 30) if len(train) < 1000 else (512, 3)
    return Task(graph, torch.from_numpy(x), y, train, test, batch_size, epochs)


class SageLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, outputs)
        self.neighbors = nn.Linear(inputs, outputs, bias=False)

    def forward(self, block: gb.Block, h: Tensor) -> Tensor:
        mean = F.embedding_bag(
            block.indices, h, block.indptr, mode="mean", include_last_offset=True
        )
        out: Tensor = self.own(h[: block.num_dst]) + self.neighbors(mean)
        return out


class GraphSage(nn.Module):
    def __init__(self, inputs: int, classes: int, hidden: int = 64) -> None:
        super().__init__()
        self.first, self.second = SageLayer(inputs, hidden), SageLayer(hidden, classes)

    def forward(self, batch: gb.Blocks, x: Tensor) -> Tensor:
        h = self.first(batch.blocks[0], torch.ops.graphbolt.index_select(x, batch.nodes))
        out: Tensor = self.second(batch.blocks[1], F.dropout(h.relu(), 0.5, self.training))
        return out


def train(model: GraphSage, task: Task) -> float:
    """Returns the edges sampled in a second of the sampler's time."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    edges, seconds = 0, 0.0
    steps = task.epochs * len(torch.split(task.train, task.batch_size))
    with tqdm(total=steps, desc="training", unit="batch") as progress:
        for _ in range(task.epochs):
            shuffled = task.train[torch.randperm(len(task.train))]
            for seeds in torch.split(shuffled, task.batch_size):
                start = time.perf_counter()
                batch = task.graph.sample_blocks(seeds, FANOUTS)
                seconds += time.perf_counter() - start
                edges += sum(len(block.indices) for block in batch.blocks)

                loss = F.cross_entropy(model(batch, task.x), task.y[seeds])
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()
                progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                progress.update()
    return edges / seconds


@torch.no_grad()
def accuracy(model: GraphSage, task: Task) -> float:
    """Uses every neighbour."""
    model.eval()
    correct = 0
    for seeds in torch.split(task.test, 1024):
        predicted = model(task.graph.sample_blocks(seeds, [-1, -1]), task.x).argmax(1)
        correct += int((predicted == task.y[seeds]).sum())
    return correct / len(task.test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    task = read(args.data) if args.data else generate()
    print(task.graph)
    model = GraphSage(task.x.shape[1], int(task.y.max()) + 1)
    rate = train(model, task)
    print(f"test accuracy: {accuracy(model, task):.3f}")
    print(f"sampled edges a second: {rate:,.0f}")


if __name__ == "__main__":
    main()
