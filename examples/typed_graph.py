"""Predicts which airports an airline serves, on a generated typed graph or on OpenFlights."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from links import dot, evaluator, fit
from npz import read_arrays
from sage import TypedGraphSage
from torch import Tensor, nn

import graphbolt as gb

WIDTH = 32
SERVES = ("airline", "serves", "airport")
RELATIONS = [SERVES, ("airport", "route", "airport"), ("airport", "in_country", "country")]


def generate(airports: int = 1000, airlines: int = 200, countries: int = 20) -> dict[str, Any]:
    """The arrays of :func:`build`. Airlines and routes mostly keep to one country."""
    country = torch.arange(airports) % countries
    data = {"in_country_src": torch.arange(airports), "in_country_dst": country}
    for name, sources in (("serves", airlines), ("route", airports)):
        src, dst = torch.randint(sources, (4000,)), torch.randint(airports, (4000,))
        dst = torch.where(torch.rand(len(src)) < 0.95, dst - country[dst] + country[src], dst)
        data |= {f"{name}_src": src, f"{name}_dst": dst}
    return data


def build(data: dict[str, Any]) -> gb.Graph:
    """Messages run along edges, so a relation between two types also gets its reverse."""
    edges = {}
    for source, name, destination in RELATIONS:
        src, dst = edges[source, name, destination] = data[f"{name}_src"], data[f"{name}_dst"]
        if source != destination:
            edges[destination, f"reverse_{name}", source] = dst, src
    return gb.Graph.from_typed_edges(edges)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="openflights.npz")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    arrays = [f"{name}_{end}" for _, name, _ in RELATIONS for end in ("src", "dst")]
    graph = build(read_arrays(args.data, *arrays) if args.data else generate())
    print(graph)
    # The held-out pairs are removed from the reverse type too, as each batch's targets are.
    split = gb.split_edges(graph, val=0.05, test=0.1, edge_type=SERVES)

    # The nodes have no features, so each gets a vector that is trained with the model.
    x = {key: nn.Parameter(0.1 * torch.randn(n, WIDTH)) for key, n in graph.node_types.items()}
    sage = TypedGraphSage(graph, WIDTH)
    model = nn.ModuleList([sage, nn.ParameterDict(x)])

    def loader(edges: Any, **options: Any) -> gb.LinkLoader:
        return gb.LinkLoader(
            split.graph, edges, [10, 10], batch_size=512, blocks=True, features={"x": x}, **options
        )

    def predict(batch: gb.Batch) -> tuple[Tensor, Tensor]:
        h = sage(batch)
        pairs, labels = batch.edge_label_index[SERVES], batch.edge_label[SERVES]
        return dot(h["airline"], h["airport"], pairs), labels

    def auc_of(edges: Any) -> Callable[[], float]:
        non_edges = {SERVES: graph.sample_global_negatives(len(edges[SERVES][0]), edge_type=SERVES)}
        return evaluator(predict, partial(loader, negatives=0), edges, non_edges)

    train = loader(split.train, shuffle=True)
    best = fit(model, predict, train, auc_of(split.val), epochs=args.epochs, lr=0.01)
    print(f"validation AUC: {best:.3f}")
    with torch.no_grad():
        print(f"test AUC: {auc_of(split.test)():.3f}")


if __name__ == "__main__":
    main()
