"""Classifies nodes with mini-batch GraphSAGE, on a generated graph or one from an .npz file."""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from npz import FEATURED, featured_graph, read_arrays
from sage import GraphSage
from synthetic import communities
from torch import Tensor, nn
from tqdm import tqdm

import graphbolt as gb

FANOUTS = [10, 10]


@dataclass
class Task:
    graph: gb.Graph
    y: Tensor
    train: Tensor
    test: Tensor

    def loader(self, seeds: Tensor, fanouts: list[int], batch_size: int) -> gb.NodeLoader:
        features = {"x": self.graph.node_attributes["x"], "y": self.y}
        return gb.NodeLoader(
            self.graph,
            seeds,
            fanouts,
            batch_size=batch_size,
            shuffle=True,
            blocks=True,
            features=features,
        )


def generate(nodes: int = 100_000) -> Task:
    """A generated task, with features so noisy that classifying a node takes its neighbours."""
    test, train = torch.randperm(nodes).tensor_split([nodes // 5])
    return Task(*communities(nodes, classes=8, inside=0.7, noise=5), train, test)


def read(path: Path) -> Task:
    """A file with edges, CSR features and labels; without masks, a random fifth is held out."""
    data = read_arrays(path, *FEATURED, "y")
    y = torch.from_numpy(data["y"]).long()
    if "train_mask" in data and "test_mask" in data:
        train, test = (
            torch.from_numpy(data[key].nonzero()[0]) for key in ("train_mask", "test_mask")
        )
    else:
        test, train = torch.randperm(len(y)).tensor_split([len(y) // 5])
    return Task(featured_graph(data, norm=1), y, train, test)


def settings(seeds: Tensor) -> tuple[int, int]:
    """The batch size and the number of epochs, for training on these."""
    return (64, 30) if len(seeds) < 1000 else (512, 3)


def new_model(inputs: int, classes: int) -> GraphSage:
    return GraphSage(inputs, 64, classes, dropout=0.5)


def train(
    model: nn.Module, loader: gb.NodeLoader, epochs: int, anneal: bool = False, quiet: bool = False
) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    total = epochs * len(loader)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, total)
    with tqdm(total=total, desc="training", unit="batch", disable=quiet) as progress:
        for _ in range(epochs):
            for batch in loader:
                loss = F.cross_entropy(model(batch), batch.y[: batch.batch_size])
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()
                if anneal:
                    schedule.step()
                progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                progress.update()


@torch.no_grad()
def hits(model: nn.Module, loader: gb.NodeLoader) -> Tensor:
    """Whether each seed is classified correctly."""
    model.eval()
    return torch.cat([model(batch).argmax(1) == batch.y[: batch.batch_size] for batch in loader])


def edges_a_second(loader: gb.NodeLoader) -> float:
    """Over one epoch of the loader alone, features included."""
    start = time.perf_counter()
    edges = sum(len(block.indices) for batch in loader for block in batch.blocks)
    return edges / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    task = read(args.data) if args.data else generate()
    print(task.graph)
    batch_size, epochs = settings(task.train)
    loader = task.loader(task.train, FANOUTS, batch_size)
    inputs, classes = task.graph.node_attributes["x"].shape[1], int(task.y.max()) + 1
    model = new_model(inputs, classes)
    train(model, loader, epochs)
    # A fanout of -1 takes every neighbour.
    accuracy = hits(model, task.loader(task.test, [-1, -1], 1024)).float().mean()
    print(f"test accuracy: {accuracy:.3f}")
    print(f"sampled edges a second: {edges_a_second(loader):,.0f}")


if __name__ == "__main__":
    main()
