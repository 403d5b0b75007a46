"""Trains a node classifier with each of PyG's samplers, and prints its test accuracy.

This is a plain PyG program, which does not import graphbolt. Run it as
`python -m graphbolt.pyg examples/pyg_samplers.py [cora.npz]`, or with PyG's compiled packages.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize
from torch_geometric import loader, nn, sampler
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

EDGE = ("node", "to", "node")
# A batch's features and edges, the positions to predict for, and their classes.
Step = tuple[Tensor, Tensor, Tensor, Tensor]


def read(path: Path | None) -> Data:
    if path is None:
        y = torch.arange(600) % 4
        src, dst = torch.randint(600, (2, 3000))
        dst = torch.where(torch.rand(3000) < 0.8, dst - y[dst] + y[src], dst)
        x, is_train = torch.randn(4, 32)[y] + 3 * torch.randn(600, 32), torch.rand(600) < 0.3
        edges = to_undirected(torch.stack([src, dst]))
        return Data(normalize(x), edges, y=y, train_mask=is_train, test_mask=~is_train)
    file = {key: torch.from_numpy(it) for key, it in np.load(path).items() if it.dtype.kind != "U"}
    x = torch.zeros(file["x_shape"].tolist())
    x[torch.repeat_interleave(file["x_indptr"].diff()), file["x_indices"]] = file[
        "x_values"
    ].float()
    is_train = file.get("train_mask", torch.arange(len(x)) % 5 == 0)
    masks = {"train_mask": is_train, "test_mask": file.get("test_mask", ~is_train)}
    edges = torch.stack([file["src"], file["dst"]]).long()
    return Data(normalize(x), edges, y=file["y"].long(), **masks)


def from_seeds(batches: Iterable[Any]) -> Iterator[Step]:
    for batch in batches:
        nodes, edges = batch.node_stores[0], batch.edge_stores[0]
        yield nodes.x, edges.edge_index, torch.arange(nodes.batch_size), nodes.y[: nodes.batch_size]


def from_roots(batches: Iterable[Any]) -> Iterator[Step]:
    return ((it.x, it.edge_index, it.root_n_id, it.y) for it in batches)


def from_masks(batches: Iterable[Any]) -> Iterator[Step]:
    labelled = (it for it in batches if it.train_mask.any())
    return ((it.x, it.edge_index, it.train_mask, it.y[it.train_mask]) for it in labelled)


def classify(data: Data, batches: Any, steps: Callable[[Any], Iterator[Step]], epochs: int) -> Any:
    model = nn.GraphSAGE(data.num_features, 64, 2, int(data.y.max()) + 1, dropout=0.5)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(epochs):
        for x, edge_index, chosen, y in steps(batches):
            optimizer.zero_grad()
            torch.autograd.backward(cross_entropy(model(x, edge_index)[chosen], y))
            optimizer.step()
    return model.eval()(data.x, data.edge_index).argmax(1)


def nearest_class(data: Data, embeddings: Tensor) -> Tensor:
    """The class whose training nodes point most nearly the same way."""
    rows, y = normalize(embeddings - embeddings.mean(0)), data.y[data.train_mask]
    centres = torch.zeros(int(y.max()) + 1, rows.shape[1]).index_add(0, y, rows[data.train_mask])
    return (rows @ normalize(centres).t()).argmax(1)


def by_links(data: Data, epochs: int) -> Tensor:
    model = nn.GraphSAGE(data.num_features, 64, 2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    options = {"batch_size": 1024, "shuffle": True, "neg_sampling": "binary"}
    batches = loader.LinkNeighborLoader(data, [10, 10], **options)
    for _ in range(max(1, epochs // 5)):
        for batch in batches:
            src, dst = model(batch.x, batch.edge_index)[batch.edge_label_index]
            optimizer.zero_grad()
            loss = binary_cross_entropy_with_logits((src * dst).sum(1), batch.edge_label)
            torch.autograd.backward(loss)
            optimizer.step()
    return nearest_class(data, model(data.x, data.edge_index))


def by_walks(data: Data, model: Any, epochs: int) -> Tensor:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(epochs):
        for positives, negatives in model.loader(batch_size=128, shuffle=True):
            optimizer.zero_grad()
            model.loss(positives, negatives).backward()
            optimizer.step()
    return nearest_class(data, model.embedding.weight[: data.num_nodes])


def methods(data: Data, epochs: int) -> dict[str, Callable[[], Any]]:
    seeds, size = data.train_mask, data.num_nodes // 5
    shuffled = {"batch_size": 64, "shuffle": True}
    saint = {"num_steps": 5, "sample_coverage": 10, "log": False}
    typed = data.to_heterogeneous(node_type_names=[EDGE[0]], edge_type_names=[EDGE])
    walks = {"walk_length": 10, "context_size": 5, "walks_per_node": 5}

    def trained(steps: Any, make: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: classify(data, make(), steps, epochs)

    def around_seeds(kind: Any, **options: Any) -> Callable[[], Any]:
        return trained(
            from_seeds, lambda: loader.NodeLoader(data, kind(data, **options), seeds, **shuffled)
        )

    found = {
        "NeighborLoader": trained(
            from_seeds, lambda: loader.NeighborLoader(data, [10, 10], seeds, **shuffled)
        ),
        "LinkNeighborLoader": lambda: by_links(data, epochs),
        "HGTLoader": trained(
            from_seeds, lambda: loader.HGTLoader(typed, [512] * 2, ("node", seeds), **shuffled)
        ),
        "GraphSAINTNodeSampler": trained(
            from_masks, lambda: loader.GraphSAINTNodeSampler(data, 3 * size, **saint)
        ),
        "GraphSAINTEdgeSampler": trained(
            from_masks, lambda: loader.GraphSAINTEdgeSampler(data, 2 * size, **saint)
        ),
        "GraphSAINTRandomWalkSampler": trained(
            from_masks, lambda: loader.GraphSAINTRandomWalkSampler(data, size, 2, **saint)
        ),
        "ShaDowKHopSampler": trained(
            from_roots, lambda: loader.ShaDowKHopSampler(data, 2, 5, seeds, **shuffled)
        ),
        "ClusterLoader": trained(
            from_masks,
            lambda: loader.ClusterLoader(
                loader.ClusterData(data, 20, log=False), batch_size=5, shuffle=True
            ),
        ),
        "Node2Vec": lambda: by_walks(data, nn.Node2Vec(data.edge_index, 32, **walks), epochs),
        "MetaPath2Vec": lambda: by_walks(
            data, nn.MetaPath2Vec({EDGE: data.edge_index}, 32, [EDGE], **walks), epochs
        ),
    }
    if both_ways := getattr(sampler, "BidirectionalNeighborSampler", None):
        found["BidirectionalNeighborSampler"] = around_seeds(both_ways, num_neighbors=[10])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file with features and classes")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    data = read(arguments.data)
    for name, predict in methods(data, arguments.epochs).items():
        print(f"{name}: {(predict() == data.y)[data.test_mask].float().mean():.3f}", flush=True)


if __name__ == "__main__":
    main()
