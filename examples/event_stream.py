"""Scores messages as they arrive: each by how much its two people have had to do with each other.

It runs on generated messages, or on those of an .npz file. A message is scored before it is added
to the graph, beside one that goes to a random person.
"""

import argparse
from pathlib import Path

import torch
from links import auc
from temporal_graph import generate, read
from torch import Tensor

import graphbolt as gb


def familiarity(graph: gb.Graph, src: Tensor, dst: Tensor, t: Tensor) -> Tensor:
    """Counts the recent messages between the two, and, for less, their partners in common."""
    ours, theirs = (graph.sample_history(it, t, [20])[0].nodes for it in (src, dst))
    in_common = (ours[:, :, None] == theirs[:, None]) & (ours >= 0)[:, :, None]
    return (ours == dst[:, None]).sum(1) + 0.1 * in_common.any(2).sum(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file, such as collegemsg.npz")
    args = parser.parse_args()
    torch.manual_seed(0)
    stream = read(args.data) if args.data else generate()

    graph = gb.Graph.from_edges([], [], edge_attributes={"time": []})
    real, made_up = [], []
    for src, dst, t in zip(*(torch.split(column, 100) for column in stream), strict=True):
        people = max(graph.num_nodes, int(torch.maximum(src, dst).max()) + 1)
        graph = graph.add_edges([], [], num_nodes=people)
        real.append(familiarity(graph, src, dst, t))
        made_up.append(familiarity(graph, src, torch.randint(graph.num_nodes, dst.shape), t))
        graph = graph.add_edges(src, dst, edge_attributes={"time": t})
    print(graph)
    print(f"AUC: {auc(torch.cat(real), torch.cat(made_up)):.3f}")


if __name__ == "__main__":
    main()
