"""Predicts who writes to whom from earlier messages, on generated ones or those of an .npz file."""

import argparse
from pathlib import Path

import torch
from links import auc, dot, fit, scores
from npz import read_arrays
from sage import GraphSage
from torch import Tensor, nn

import graphbolt as gb

WIDTH = 32


def generate(nodes: int = 1000, messages: int = 20_000, clubs: int = 10) -> list[Tensor]:
    """People write mostly within their club. Half-way through, a third of them join another."""
    t = torch.arange(messages)
    clubs_then = torch.randint(clubs, (2, nodes))
    clubs_then[1, nodes // 3 :] = clubs_then[0, nodes // 3 :]
    src, period = torch.randint(nodes, (messages,)), 2 * t // messages
    is_fellow = clubs_then[period] == clubs_then[period, src][:, None]
    return [src, torch.multinomial(is_fellow + 0.005, 1)[:, 0], t]


def read(path: Path) -> list[Tensor]:
    """The sources, the destinations and the times, in the order of the times."""
    data = read_arrays(path, "src", "dst", "t")
    order = data["t"].argsort(kind="stable")
    return [torch.from_numpy(data[key][order]) for key in ("src", "dst", "t")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file, such as collegemsg.npz")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    src, dst, t = read(args.data) if args.data else generate()
    graph = gb.Graph.from_edges(src, dst, undirected=True, edge_attributes={"t": t})
    nodes = graph.num_nodes
    # The nodes have no features, so each gets a vector that is trained with the model.
    x = nn.Parameter(0.1 * torch.randn(nodes, WIDTH))
    sage = GraphSage(WIDTH, WIDTH, WIDTH)
    model = nn.ModuleList([sage, nn.ParameterList([x])])

    def loader(start: int, end: int, *, shuffle: bool = False) -> gb.LinkLoader:
        # Each target sees only the latest messages from before its own time.
        return gb.LinkLoader(
            graph,
            (src[start:end], dst[start:end]),
            [5, 3],
            time="t",
            times=t[start:end],
            latest=True,
            batch_size=256,
            shuffle=shuffle,
            blocks=True,
            features={"x": x},
        )

    def predict(batch: gb.Batch) -> tuple[Tensor, Tensor]:
        h = sage(batch)
        return dot(h, h, batch.edge_label_index), batch.edge_label

    def evaluate(batches: gb.LinkLoader) -> float:
        values, labels = scores(predict, batches)
        return auc(values[labels == 1], values[labels == 0])

    # The first 70% train, the next 15% validate and the last 15% test.
    first, second = (int(torch.searchsorted(t, t[int(len(t) * share)])) for share in (0.7, 0.85))
    print(
        f"{nodes} nodes; {first} messages to train on, then {second - first} and {len(t) - second}"
    )
    train, val = loader(0, first, shuffle=True), loader(first, second)
    best = fit(model, predict, train, lambda: evaluate(val), epochs=args.epochs, lr=0.005)
    print(f"validation AUC: {best:.3f}")
    with torch.no_grad():
        print(f"test AUC: {evaluate(loader(second, len(t))):.3f}")


if __name__ == "__main__":
    main()
