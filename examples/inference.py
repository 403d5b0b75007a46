"""Exact inference over a whole graph, one layer at a time.

Each layer reads one hop around a batch of nodes, and writes their rows to a mapped file. So the
work is one pass over the edges for each layer, and only one batch's rows have to be in memory.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from gcn import Gcn, read
from torch import Tensor
from tqdm import tqdm

import graphbolt as gb


@torch.no_grad()
def infer(model: Gcn, graph: gb.Graph, folder: Path, batch_size: int = 256) -> Tensor:
    h: Tensor = graph.node_attributes["x"]
    for depth, width in enumerate(model.widths[1:]):
        path, size = str(folder / f"layer-{depth}"), graph.num_nodes * width
        out = torch.from_file(path, shared=True, size=size).view(-1, width)
        loader = gb.NodeLoader(
            graph, None, [-1], batch_size=batch_size, blocks=True, features={"h": h}
        )
        for batch in tqdm(loader, desc=f"layer {depth}", unit="batch"):
            out[batch.input_ids] = model.layer(depth, batch.h, batch.nodes, batch.blocks[0])
        h = out
    return h


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file, such as cora.npz")
    graph, _ = read(parser.parse_args().data)
    model = Gcn(graph, [graph.node_attributes["x"].size(1), 64, 64, 8])
    with TemporaryDirectory() as folder, torch.no_grad():
        difference = (infer(model, graph, Path(folder)) - model.on_whole(graph)).abs().max()
    print(f"greatest difference from the whole graph's forward pass: {difference:.1e}")


if __name__ == "__main__":
    main()
