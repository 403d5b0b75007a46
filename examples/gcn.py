"""GCN (Kipf and Welling 2017) on batches, whose scaled sums estimate those over the whole graph.

It runs on a generated graph, or on an .npz file such as facebook-pages.npz.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from npz import FEATURED, featured_graph, read_arrays
from synthetic import communities
from torch import Tensor, nn
from tqdm import tqdm

import graphbolt as gb


class Gcn(nn.Module):
    def __init__(self, graph: gb.Graph, widths: list[int]) -> None:
        super().__init__()
        # Each node counts as its own neighbour too.
        self.norm = (graph.degrees() + 1.0).rsqrt()[:, None]
        self.widths = widths
        self.layers = nn.ModuleList(map(nn.Linear, widths, widths[1:]))

    def layer(self, depth: int, h: Tensor, nodes: Tensor, block: gb.Block) -> Tensor:
        """From a row for each of the block's sources, which start ``nodes``, one for each seed."""
        norm: Tensor = self.norm[nodes[: block.num_src]]
        h = self.layers[depth](h.relu() if depth else h) * norm
        sums = F.embedding_bag(
            block.indices,
            h,
            block.indptr,
            mode="sum",
            per_sample_weights=block.edge_scale,
            include_last_offset=True,
        )
        return torch.mul(h[: block.num_dst] + sums, norm[: block.num_dst])

    def forward(self, batch: gb.Batch) -> Tensor:
        h: Tensor = batch.x
        for depth, block in enumerate(batch.blocks):
            h = self.layer(depth, h, batch.nodes, block)
        return h

    def on_whole(self, graph: gb.Graph) -> Tensor:
        """The textbook's forward pass, with no sampler."""
        (src, dst), h = graph.edges(), graph.node_attributes["x"]
        for depth, layer in enumerate(self.layers):
            h = layer(h.relu() if depth else h) * self.norm
            h = h.index_add(0, dst, h[src]) * self.norm
        out: Tensor = h
        return out


def read(path: Path | None) -> tuple[gb.Graph, Tensor]:
    """A graph with the features ``x``, and each node's class."""
    if path is None:
        return communities(4000, 8, inside=0.8, noise=2)
    data = read_arrays(path, *FEATURED, "y")
    return featured_graph(data, norm=2), torch.from_numpy(data["y"]).long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    graph, y = read(args.data)
    train, test = torch.randperm(graph.num_nodes).chunk(2)
    model = Gcn(graph, [graph.node_attributes["x"].size(1), 32, int(y.max()) + 1])
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

    def loader(seeds: Tensor, fanout: int, scale: bool = True) -> gb.NodeLoader:
        return gb.NodeLoader(
            graph,
            seeds,
            [fanout] * 2,
            batch_size=512,
            shuffle=seeds is train,
            blocks=True,
            edge_scale=scale,
        )

    for _ in tqdm(range(args.epochs), desc="training", unit="epoch"):
        for batch in loader(train, 5):
            optimizer.zero_grad()
            torch.autograd.backward(F.cross_entropy(model(batch), y[train[batch.input_ids]]))
            optimizer.step()

    with torch.no_grad():
        outputs = {"whole graph": model.on_whole(graph)[test]}
        for name, fanout, scale in [
            ("all edges", -1, True),
            ("fanout 3, scaled", 3, True),
            ("fanout 3, not scaled", 3, False),
        ]:
            outputs[name] = torch.cat([model(batch) for batch in loader(test, fanout, scale)])
    for name, out in outputs.items():
        accuracy = (out.argmax(1) == y[test]).float().mean()
        error = (out - outputs["whole graph"]).abs().mean()
        print(f"{name}: accuracy {accuracy:.3f}, mean difference {error:.1e}")


if __name__ == "__main__":
    main()
