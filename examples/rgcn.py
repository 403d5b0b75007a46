"""R-GCN (Schlichtkrull et al. 2018) predicts where an airline flies from an airport.

It runs on generated routes or on OpenFlights, with the airlines as relations. The negatives for
testing are fixed and are no routes, and testing reads all neighbours. So no batch size changes the
figures.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from npz import read_arrays
from torch import Tensor, nn
from torchmetrics.retrieval import RetrievalHitRate, RetrievalMRR
from tqdm import tqdm

import graphbolt as gb

WIDTH, NEGATIVES = 64, 100


def generate(airports: int = 600, airlines: int = 30, routes: int = 8000) -> list[Tensor]:
    """Each airline keeps to 30 airports."""
    airline = torch.randint(airlines, (routes,))
    src, dst = torch.randint(airports, (airlines, 30))[airline, torch.randint(30, (2, routes))]
    return [src, dst, airline]


def read(path: Path) -> list[Tensor]:
    names = ["route_src", "route_dst", "route_airline"]
    arrays = read_arrays(path, *names)
    return [torch.from_numpy(arrays[name]).long() for name in names]


class Rgcn(nn.Module):
    """One layer with a diagonal matrix for each relation, and DistMult's score."""

    def __init__(self, num_nodes: int, num_relations: int) -> None:
        super().__init__()
        self.nodes = nn.Parameter(0.3 * torch.randn(num_nodes, WIDTH))
        self.messages, self.scores = (
            nn.Parameter(torch.randn(num_relations, WIDTH)) for _ in range(2)
        )

    def forward(self, batch: gb.Batch) -> Tensor:
        """A row for each target: its score, and then those of its negatives."""
        (block,), count = batch.blocks, batch.batch_size
        x, (src, dst) = F.embedding(batch.nodes, self.nodes), block.edge_index
        messages = F.embedding(src, x) * F.embedding(batch.airline[0], self.messages)
        sums = x.new_zeros(block.num_dst, WIDTH).index_add(0, dst, messages)
        h = x[: block.num_dst] + sums / block.indptr.diff().clamp(min=1)[:, None]
        heads, tails = batch.edge_label_index[:, :count]
        asked = F.embedding(heads, h) * F.embedding(batch.edge_label_type[:count], self.scores)
        candidates = F.embedding(torch.cat([tails[:, None], batch.negative_index], 1), h)
        scores = (asked[:, None] * candidates).sum(2)
        return scores.masked_fill(F.pad(~batch.negative_mask, (1, 0)), -1e4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="openflights.npz")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    src, dst, airline = read(args.data) if args.data else generate()
    graph = gb.Graph.from_edges(src, dst, edge_attributes={"airline": airline})
    # All the routes between two airports fall on one side, so no flight back gives one away.
    split = gb.split_edges(graph, val=0, test=0.05, relation="airline")
    model = Rgcn(graph.num_nodes, int(graph.edge_attributes["airline"].max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

    def loader(triples: Any, fanout: int, **options: Any) -> gb.LinkLoader:
        options |= {"relation": "airline", "edge_features": ["airline"], "blocks": True}
        return gb.LinkLoader(split.graph, triples, [fanout], **options)

    batches = loader(split.train, 10, negatives=10, batch_size=512, shuffle=True)
    for _ in tqdm(range(args.epochs), desc="training", unit="epoch"):
        for batch in batches:
            optimizer.zero_grad()
            torch.autograd.backward(-model(batch).log_softmax(1)[:, 0].mean())
            optimizer.step()

    heads, _, relations = split.test
    negatives = graph.sample_negatives(heads, NEGATIVES, relation="airline", relations=relations)
    for size in (64, 1000):
        # With no inverses, a batch hides just the triples that it scores, which the graph lacks.
        batches = loader(
            split.test, -1, negatives=negatives, batch_size=size, reverse_edge_types=[]
        )
        with torch.no_grad():
            scores = torch.cat([model(batch) for batch in batches])
        queries = torch.arange(len(scores))[:, None].expand_as(scores)
        is_true = (torch.arange(NEGATIVES + 1) == 0).expand_as(scores)
        ranks = scores.argsort(1).argsort(1) + 1.0  # The metrics take only positive scores.
        mrr, hits = (
            it(ranks, is_true, queries) for it in (RetrievalMRR(), RetrievalHitRate(top_k=10))
        )
        print(f"batches of {size}: filtered MRR {mrr:.4f}, Hits@10 {hits:.4f}")


if __name__ == "__main__":
    main()
