"""Recommends items with PinSAGE, on a generated graph or on OpenFlights' airlines and airports."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from npz import read_arrays
from torch import Tensor, nn
from tqdm import trange

import graphbolt as gb

STEPS, BATCH_SIZE, DIMENSIONS = 120, 256, 32
TOP = 10


@dataclass
class Task:
    """Who has chosen what. No pair occurs twice."""

    users: Tensor
    items: Tensor
    item_names: list[str]


def generate(num_users: int = 3000, num_items: int = 1000, genres: int = 20) -> Task:
    """Each user mostly keeps to one genre, and some items are far more popular than others."""
    users = torch.arange(num_users).repeat_interleave(12)
    items = (num_items * torch.rand(len(users)) ** 2).long()
    loyal = torch.rand(len(users)) < 0.8
    items = torch.where(loyal, items - items % genres + users % genres, items)
    pairs = torch.unique(users * num_items + items)
    names = [f"item {item} (genre {item % genres})" for item in range(num_items)]
    return Task(pairs // num_items, pairs % num_items, names)


def read(path: Path) -> Task:
    """Airlines stand for users, and the airports that they serve for items."""
    data = read_arrays(path, "serves_src", "serves_dst", "airport_name")
    users, items = (torch.from_numpy(data[key]).long() for key in ("serves_src", "serves_dst"))
    return Task(users, items, data["airport_name"].tolist())


def hold_out(users: Tensor) -> Tensor:
    """Marks one random edge of each user who has at least three."""
    order = torch.randperm(len(users))
    order = order[users[order].argsort(stable=True)]
    degrees = users.bincount()
    held = torch.zeros(len(users), dtype=torch.bool)
    held[order[degrees.cumsum(0)[degrees >= 3] - 1]] = True
    return held


class PinSage(nn.Module):
    """One layer: an item's own vector, and those of the items that walks from it visit most."""

    def __init__(self, graph: gb.Graph) -> None:
        super().__init__()
        self.graph = graph
        self.vectors = nn.Parameter(0.1 * torch.randn(graph.node_types["item"], DIMENSIONS))
        self.combine = nn.Linear(2 * DIMENSIONS, DIMENSIONS)

    def forward(self, items: Tensor) -> Tensor:
        seeds, positions = torch.unique(items, return_inverse=True)
        src, dst, counts = self.graph.pinsage_neighbors(
            {"item": seeds}, via="user", num_traversals=2, termination_prob=0.5, num_walks=50, k=10
        )
        rows = torch.searchsorted(seeds, dst)
        shares = counts / rows.bincount(counts.float())[rows]
        messages = shares[:, None] * F.embedding(src, self.vectors)
        pooled = torch.zeros(len(seeds), DIMENSIONS).index_add(0, rows, messages)
        h = self.combine(torch.cat([F.embedding(seeds, self.vectors), pooled], dim=1))
        return F.embedding(positions, F.normalize(h))


def train(model: PinSage, items: Tensor) -> None:
    """Pulls two items of one user together. The other pairs of the batch are the negatives."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    progress = trange(STEPS, desc="training", unit="batch")
    for _ in progress:
        starts = items[torch.randint(len(items), (BATCH_SIZE,))]
        walks = model.graph.random_walk(starts, metapath=["chosen by", "chose"])
        first, second = model(walks.nodes[:, ::2]).unbind(1)
        loss = F.cross_entropy(10 * first @ second.T, torch.arange(BATCH_SIZE))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)


def hit_rate(scores: Tensor, known: Tensor, wanted: Tensor) -> float:
    """How often a user's held-out item is among the best that the user does not have yet."""
    best = scores.masked_fill(known, -torch.inf).topk(TOP).indices
    return float((best == wanted[:, None]).any(1).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="openflights.npz")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    # The tensors are small, and on a busy machine torch's threads mostly wait for each other.
    torch.set_num_threads(1)

    task = read(args.data) if args.data else generate()
    held = hold_out(task.users)
    users, items, names = task.users[~held], task.items[~held], task.item_names
    graph = gb.Graph.from_typed_edges(
        {("user", "chose", "item"): (users, items), ("item", "chosen by", "user"): (items, users)},
        num_nodes={"item": len(names)},
    )
    print(graph)
    model = PinSage(graph)
    train(model, items)
    with torch.no_grad():
        embeddings = model(torch.arange(len(names)))

    popularity = items.bincount(minlength=len(names)).float()
    for item in popularity.argsort(descending=True)[:200:50].tolist():
        similar = (embeddings @ embeddings[item]).topk(4).indices[1:].tolist()
        print(f"like {names[item]}: {'; '.join(names[other] for other in similar)}")

    known = torch.zeros(graph.node_types["user"], len(names), dtype=torch.bool)
    known[users, items] = True
    known, wanted = known[task.users[held]], task.items[held]
    tastes = F.normalize(known.float() @ embeddings)
    # Negatives drawn from the batch divide popularity out of the scores, so put it back.
    scores = 10 * tastes @ embeddings.T + popularity.log()
    print(f"hit rate in the top {TOP}, on {len(wanted)} held-out edges")
    print(f"  PinSAGE:    {hit_rate(scores, known, wanted):.3f}")
    print(f"  popularity: {hit_rate(popularity.expand_as(scores), known, wanted):.3f}")


if __name__ == "__main__":
    main()
