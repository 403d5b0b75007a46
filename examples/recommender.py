"""From a CSV or Parquet table of purchases to the top 20 products for each customer."""

import argparse
import tempfile
from pathlib import Path

import torch
from sage import TypedLayer
from shop import write_shop
from torch import Tensor, nn
from tqdm import tqdm

import graphbolt as gb

BUYS, WIDTH, LENGTH, TOP, FANOUTS = ("customer", "buys", "product"), 64, 2.5, 20, [10]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("purchases", nargs="?", type=Path, help="by default, those of a made-up shop")
parser.add_argument("--columns", nargs=3, default=["customer", "product", "date"])
parser.add_argument("--days", type=int, default=28, help="how many of the last days to test on")
parser.add_argument("--steps", type=int, default=400)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
torch.manual_seed(args.seed)

with tempfile.TemporaryDirectory() as folder:
    if args.purchases is None:
        write_shop(Path(folder))
    src, dst, date = args.columns
    table = gb.EdgeTable(args.purchases or f"{folder}/purchases.csv", src=src, dst=dst, time=date)
    g = gb.Graph.from_tables(edges={BUYS: table})

# Dates are Unix seconds. With `times=cutoff`, a loader shows nothing from the cut-off on.
(who, what), when = g.edges(BUYS), g.edge_attributes[BUYS]["time"]
cutoff = int(when.max()) - args.days * 86_400
past = when < cutoff
popularity = what[past].bincount(minlength=g.node_types["product"])

vectors = nn.ParameterDict({key: 0.1 * torch.randn(n, WIDTH) for key, n in g.node_types.items()})
layer = TypedLayer(g.edge_types, WIDTH)
optimizer = torch.optim.Adam([*vectors.parameters(), *layer.parameters()], lr=0.01)
common = {"blocks": True, "features": {"x": vectors}, "time": "time", "times": cutoff}
prior, weight = popularity.log(), popularity**0.75
negatives = gb.Negatives(256, weight=weight, shared=True)
targets, size = {BUYS: (who[past], what[past])}, min(4096, int(past.sum()) // 50)
loader = gb.LinkLoader(
    g, targets, FANOUTS, negatives=negatives, batch_size=size, shuffle=True, **common
)


def encode(batch: gb.Batch) -> dict[str, Tensor]:
    """A score is the product of two such vectors, plus the log of the product's popularity. Their
    fixed length keeps a product that was sold once from topping anyone's list."""
    rows = layer(batch.blocks[0], batch.x)
    return {key: LENGTH * nn.functional.normalize(it) for key, it in rows.items()}


batches = (batch for _ in range(args.steps) for batch in loader)
for _, batch in zip(tqdm(range(args.steps), "training"), batches, strict=False):
    h = encode(batch)
    u, v = batch.edge_label_index[BUYS][:, : batch.batch_size[BUYS]]
    ids, drawn = batch.nodes["product"], batch.negative_index[BUYS][0]
    positive = (h["customer"][u] * h["product"][v]).sum(1) + prior[ids[v]]
    negative = h["customer"][u] @ h["product"][drawn].T + prior[ids[drawn]]
    # A sampled softmax: each score is corrected by the log of its product's chance to be drawn.
    positive = positive - (weight[ids[v]] / weight.sum()).log()
    negative = (negative - batch.negative_log_prob[BUYS]).where(batch.negative_mask[BUYS], -1e9)
    loss = -torch.cat([positive[:, None], negative], 1).log_softmax(1)[:, 0].mean()
    optimizer.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()


@torch.no_grad()
def embed(kind: str) -> Tensor:
    batches = gb.NodeLoader(g, {kind: range(g.node_types[kind])}, [100], batch_size=1024, **common)
    return torch.cat([encode(it)[kind] for it in batches])


def precision(top: Tensor) -> float:
    """The share of their top products that the customers of the last days bought then."""
    tested, width = torch.unique(who[~past]), g.node_types["product"]
    pairs = tested[:, None] * width + top[tested]
    return float(torch.isin(pairs, who[~past] * width + what[~past]).double().mean())


products = embed("product")
scores = (rows @ products.T + prior for rows in torch.split(embed("customer"), 1024))
top = torch.cat([it.topk(TOP).indices for it in scores])
for name, row in zip(g.node_names["customer"][:3], top.numpy(), strict=False):
    print(f"{name}:", *g.node_names["product"][row])
print(f"precision at {TOP}: {precision(top):.4f}")
print(f"of best sellers: {precision(popularity.topk(TOP).indices.expand_as(top)):.4f}")
