"""Predicts the stars of each purchase from its linked tables, as they were on its date."""

import argparse
import tempfile
from datetime import datetime, timezone
from pathlib import Path

import torch
from sage import TypedGraphSage
from shop import write_shop
from torch import Tensor, nn
from tqdm import trange

import graphbolt as gb

WIDTH = 32
# The column that the model reads in each table.
COLUMNS = {"customer": "age", "product": "price", "purchase": "stars"}


def read_shop(folder: Path) -> gb.Graph:
    links: dict[str | int, str] = {"customer": "customer", "product": "product"}
    return gb.Graph.from_tables(
        {
            "customer": gb.NodeTable(folder / "customers.csv", key="id", attributes=["age"]),
            "product": gb.NodeTable(folder / "products.csv", key="id", attributes=["price"]),
            "purchase": gb.NodeTable(
                folder / "purchases.csv", time="date", links=links, attributes=["stars"]
            ),
        }
    )


class Model(nn.Module):
    def __init__(self, graph: gb.Graph) -> None:
        super().__init__()
        self.encoders = nn.ModuleDict({table: nn.Linear(1, WIDTH) for table in COLUMNS})
        self.sage, self.head = TypedGraphSage(graph, WIDTH), nn.Linear(WIDTH, 1)

    def forward(self, batch: gb.Batch) -> Tensor:
        # A seed's own stars are the answer. Every other purchase in its subgraph is an earlier one.
        batch.x["purchase"][: batch.batch_size["purchase"]] = 0
        for table, encoder in self.encoders.items():
            batch.x[table] = encoder(batch.x[table][:, None])
        out: Tensor = self.head(self.sage(batch)["purchase"])[:, 0]
        return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    with tempfile.TemporaryDirectory() as folder:
        write_shop(Path(folder))
        graph = read_shop(Path(folder))
    print(graph)

    columns = {table: graph.node_attributes[table][it].float() for table, it in COLUMNS.items()}
    x = {table: (values - values.mean()) / values.std() for table, values in columns.items()}
    test_from = datetime(2025, 11, 1, tzinfo=timezone.utc).timestamp()
    stars, is_test = columns["purchase"], graph.node_attributes["purchase"]["time"] >= test_from
    mean = stars[~is_test].mean()

    def loader(rows: Tensor, shuffle: bool) -> gb.NodeLoader:
        """Each seed is sampled as of its own time. It sees the latest 20 rows over each link."""
        return gb.NodeLoader(
            graph,
            {"purchase": rows},
            [20, 20],
            time="time",
            latest=True,
            blocks=True,
            features={"x": x},
            batch_size=256,
            shuffle=shuffle,
        )

    def errors(batch: gb.Batch) -> Tensor:
        seeds = batch.nodes["purchase"][: batch.batch_size["purchase"]]
        out: Tensor = (mean + model(batch) - stars[seeds]).abs()
        return out

    model, train = Model(graph), loader(~is_test, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in trange(args.epochs, desc="training"):
        for batch in train:
            optimizer.zero_grad()
            errors(batch).mean().backward()  # type: ignore[no-untyped-call]
            optimizer.step()
    with torch.no_grad():
        error = torch.cat([errors(batch) for batch in loader(is_test, shuffle=False)]).mean()
    print(f"mean error, in stars: {error:.3f}")
    print(f"of the mean: {(stars[is_test] - mean).abs().mean():.3f}")


if __name__ == "__main__":
    main()
