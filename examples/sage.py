"""Two-layer GraphSAGE on a loader's blocks, for plain and for typed graphs."""

from collections.abc import Iterable

import torch.nn.functional as F
from torch import Tensor, nn

import graphbolt as gb

EdgeType = tuple[str, str, str]


class SageLayer(nn.Module):
    """Adds to each node's own vector the mean of its neighbours', each through a linear map."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, outputs)
        self.neighbors = nn.Linear(inputs, outputs, bias=False)

    def forward(self, block: gb.Block, src: Tensor, dst: Tensor) -> Tensor:
        mean = F.embedding_bag(
            block.indices, src, block.indptr, mode="mean", include_last_offset=True
        )
        out: Tensor = self.own(dst[: block.num_dst]) + self.neighbors(mean)
        return out


class GraphSage(nn.Module):
    """Gives a row for each seed of a batch, from ``batch.x``."""

    def __init__(self, inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.first, self.second = SageLayer(inputs, hidden), SageLayer(hidden, outputs)
        self.dropout = nn.Dropout(dropout)

    def forward(self, batch: gb.Batch) -> Tensor:
        h = self.dropout(self.first(batch.blocks[0], batch.x, batch.x).relu())
        out: Tensor = self.second(batch.blocks[1], h, h)
        return out


class TypedLayer(nn.Module):
    """A :class:`SageLayer` for each edge type. Those that end at one node type are summed."""

    def __init__(self, edge_types: Iterable[EdgeType], width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleDict({str(key): SageLayer(width, width) for key in edge_types})

    def forward(self, blocks: dict[EdgeType, gb.Block], h: dict[str, Tensor]) -> dict[str, Tensor]:
        out: dict[str, Tensor] = {}
        for key, block in blocks.items():
            source, _, destination = key
            update = self.layers[str(key)](block, h[source], h[destination])
            out[destination] = out.get(destination, 0) + update
        return out


class TypedGraphSage(nn.Module):
    """As :class:`GraphSage`, by node type. Some edge type must end at each node type."""

    def __init__(self, graph: gb.Graph, width: int) -> None:
        super().__init__()
        self.first, self.second = (TypedLayer(graph.edge_types, width) for _ in range(2))

    def forward(self, batch: gb.Batch) -> dict[str, Tensor]:
        h = {key: rows.relu() for key, rows in self.first(batch.blocks[0], batch.x).items()}
        out: dict[str, Tensor] = self.second(batch.blocks[1], h)
        return out
