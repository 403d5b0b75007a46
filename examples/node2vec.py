"""Trains node2vec embeddings and draws them, on a generated graph or one from an .npz file."""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from npz import read_arrays
from synthetic import communities
from torch import Tensor, nn
from tqdm import tqdm

import graphbolt as gb

P, Q = 0.5, 0.5
WALKS_PER_NODE, WALK_LENGTH, WINDOW = 10, 40, 5
DIMENSIONS, NEGATIVES = 32, 5


def generate(nodes: int = 1200, degree: int = 16, classes: int = 8) -> tuple[gb.Graph, Tensor]:
    """Communities, with a row of class flags for each node."""
    graph, y = communities(nodes, classes, inside=0.55, noise=0, degree=degree)
    return graph, F.one_hot(y).bool()


def read(path: Path) -> tuple[gb.Graph, Tensor]:
    """A file with edges, and with a class or a row of class flags for each node."""
    data = read_arrays(path, "src", "dst", "num_nodes", "y")
    graph = gb.Graph.from_edges(data["src"], data["dst"], num_nodes=int(data["num_nodes"]))
    y = torch.from_numpy(data["y"])
    return graph, (F.one_hot(y.long()) if y.dim() == 1 else y).bool()


class SkipGram(nn.Module):
    """Tells the nodes that are near each other on a walk from nodes drawn at random."""

    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.center = nn.Parameter(0.1 * torch.randn(nodes, DIMENSIONS))
        self.context = nn.Parameter(torch.zeros(nodes, DIMENSIONS))

    def forward(self, walks: Tensor) -> Tensor:
        real = walks >= 0  # A walk that meets a dead end is padded with -1.
        steps = torch.arange(walks.shape[1])
        gaps = (steps[:, None] - steps).abs()
        near = (gaps > 0) & (gaps <= WINDOW) & real[:, :, None] & real[:, None, :]

        center = F.embedding(walks.clamp(min=0), self.center)
        context = F.embedding(walks.clamp(min=0), self.context)
        # All the nodes of one walk share their negatives.
        noise = F.embedding(
            walks[real][torch.randint(int(real.sum()), (len(walks), 16))], self.context
        )
        attract = (F.logsigmoid(center @ context.mT) * near).sum()
        repel = (F.logsigmoid(-center @ noise.mT).mean(2) * near.sum(2)).sum()
        return -(attract + NEGATIVES * repel) / near.sum().clamp(min=1)


def train(graph: gb.Graph) -> Tensor:
    model = SkipGram(graph.num_nodes)
    starts = torch.cat([torch.randperm(graph.num_nodes) for _ in range(WALKS_PER_NODE)])
    batches = torch.split(starts, min(256, graph.num_nodes // 10 + 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(batches))
    progress = tqdm(batches, desc="training", unit="batch")
    for batch in progress:
        loss = model(graph.random_walk(batch, WALK_LENGTH, p=P, q=Q).nodes)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
    return F.normalize(model.center.detach() - model.center.detach().mean(0))


def micro_f1(embeddings: Tensor, y: Tensor) -> float:
    """Fits a linear classifier on half the nodes, and scores it on the other half.

    Each scored node is given as many labels as it really has.
    """
    known, hidden = torch.randperm(len(y)).tensor_split(2)
    classifier = nn.Linear(embeddings.shape[1], y.shape[1])
    optimizer = torch.optim.Adam(classifier.parameters(), lr=0.1)
    for _ in range(200):
        loss = F.binary_cross_entropy_with_logits(classifier(embeddings[known]), y[known].float())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
    ranks = classifier(embeddings[hidden]).argsort(descending=True).argsort()
    predicted = ranks < y[hidden].sum(1, keepdim=True)
    return float((predicted & y[hidden]).sum() / y[hidden].sum())


def flatten(points: Tensor) -> Tensor:
    """Lays points out in the plane by t-SNE, with equal ties to each point's nearest neighbours."""
    nearest = torch.cdist(points, points).argsort()[:, 1:16]
    ties = torch.zeros(len(points), len(points)).scatter_(1, nearest, 1.0)
    ties = (ties + ties.T) / (2 * ties.sum())
    plane, velocity = 1e-2 * torch.randn(len(points), 2), torch.zeros(len(points), 2)
    for step in range(250):
        closeness = torch.cdist(plane, plane).square_().add_(1).reciprocal_().fill_diagonal_(0)
        pull = (ties * (4 if step < 80 else 1) - closeness / closeness.sum()) * closeness
        velocity = 0.8 * velocity + len(points) * (pull @ plane - pull.sum(1, keepdim=True) * plane)
        plane += velocity
    return plane


def draw(embeddings: Tensor, y: Tensor, path: Path) -> None:
    """Shows up to 100 nodes of each of the eight largest classes."""
    classes = y.sum(0).argsort(descending=True, stable=True)[:8].sort().values.tolist()
    members = [(y[:, c] & (y[:, classes].sum(1) == 1)).nonzero()[:, 0] for c in classes]
    members = [nodes[torch.randperm(len(nodes))[:100]] for nodes in members]
    plane = flatten(embeddings[torch.cat(members)])

    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    for c, points in zip(classes, torch.split(plane, list(map(len, members))), strict=True):
        axes.scatter(points[:, 0], points[:, 1], s=14, linewidths=0, label=str(c))
    axes.set(title=f"node2vec embeddings (p = {P}, q = {Q}), by t-SNE", xticks=[], yticks=[])
    figure.legend(title="class", loc="outside right center", frameon=False, markerscale=2)
    figure.savefig(path, dpi=130, format="png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file")
    parser.add_argument("--out", type=Path, default=Path("node2vec.png"), help="the PNG to write")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not args.out.parent.is_dir():
        raise SystemExit(f"{args.out.parent}: no such folder")
    torch.manual_seed(args.seed)
    # The tensors are small, and on a busy machine torch's threads mostly wait for each other.
    torch.set_num_threads(1)

    graph, y = read(args.data) if args.data else generate()
    print(graph)
    embeddings = train(graph)
    print(f"micro-F1: {micro_f1(embeddings, y):.3f}")
    print(f"with random embeddings: {micro_f1(F.normalize(torch.randn_like(embeddings)), y):.3f}")
    draw(embeddings, y, args.out)
    print(f"wrote {args.out}")


if __name__ == "__main__":
    main()
