"""Predicts held-out edges with GraphSAGE, on a generated graph or one from an .npz file."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from links import dot, evaluator, fit
from npz import FEATURED, featured_graph, read_arrays
from sage import GraphSage
from synthetic import communities
from torch import Tensor

import graphbolt as gb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file, such as cora.npz")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    if args.data:
        graph = featured_graph(read_arrays(args.data, *FEATURED), norm=2)
    else:
        graph, _ = communities(2000, classes=20, inside=0.95, noise=2, degree=10)
    print(graph)
    split = gb.split_edges(graph, val=0.05, test=0.1)
    model = GraphSage(graph.node_attributes["x"].shape[1], 128, 64)

    def predict(batch: gb.Batch) -> tuple[Tensor, Tensor]:
        h = F.normalize(model(batch))
        # Cosines span only -1 to 1, so widen them for the loss, and give unrelated nodes a score
        # below 0.
        return 8 * dot(h, h, batch.edge_label_index) - 4, batch.edge_label

    def scored(pairs: tuple[Tensor, Tensor]) -> gb.LinkLoader:
        return gb.LinkLoader(
            split.graph, pairs, [-1, -1], negatives=0, batch_size=4096, blocks=True
        )

    def auc_of(edges: tuple[Tensor, Tensor]) -> Callable[[], float]:
        return evaluator(predict, scored, edges, graph.sample_global_negatives(len(edges[0])))

    # A batch hides its own targets, so the model cannot learn to look them up.
    loader = gb.LinkLoader(
        split.graph, split.train, [10, 10], batch_size=512, shuffle=True, blocks=True
    )
    best = fit(model, predict, loader, auc_of(split.val), epochs=args.epochs, lr=0.005)
    print(f"validation AUC: {best:.3f}")
    with torch.no_grad():
        print(f"test AUC: {auc_of(split.test)():.3f}")


if __name__ == "__main__":
    main()
