"""A temporal graph network with a memory (Rossi et al. 2020) ranks whom each message goes to.

It runs on generated messages, or on those of an .npz file. The baseline, EdgeBank (Poursafaei
et al. 2022), only remembers which pairs have been seen.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from temporal_graph import generate, read
from torch import Tensor, nn
from tqdm import tqdm

import graphbolt as gb

WIDTH, EVENTS, BATCH, NEGATIVES = 32, 20, 200, 20


class Tgn(nn.Module):
    def __init__(self, graph: gb.Graph) -> None:
        super().__init__()
        self.graph = graph
        self.clock = nn.Linear(1, WIDTH)
        self.cell = nn.GRUCell(2 * WIDTH, WIDTH)
        self.event = nn.Linear(2 * WIDTH, WIDTH)
        self.score = nn.Sequential(nn.Linear(3 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
        self.forget()

    def forget(self) -> None:
        self.memory = torch.zeros(self.graph.num_nodes, WIDTH)
        self.updated = torch.zeros(self.graph.num_nodes, dtype=torch.double)

    def age(self, elapsed: Tensor) -> Tensor:
        return torch.cos(self.clock(elapsed.float().log1p()[..., None] / 4))

    def remember(self, src: Tensor, dst: Tensor, t: Tensor) -> None:
        """Updates each node's memory with its last message among these."""
        nodes, others = torch.stack([src, dst], 1).view(-1), torch.stack([dst, src], 1).view(-1)
        nodes, inverse = torch.unique(nodes, return_inverse=True)
        last = torch.zeros_like(nodes).scatter_reduce(0, inverse, torch.arange(len(others)), "amax")
        memory, now = self.memory.detach(), t[last // 2].double()
        message = torch.cat([memory[others[last]], self.age((now - self.updated[nodes]).abs())], 1)
        self.memory = memory.index_copy(0, nodes, self.cell(message, memory[nodes]))
        self.updated[nodes] = now

    def forward(self, src: Tensor, candidates: Tensor, t: Tensor) -> Tensor:
        """A score for each of each source's candidates, from what happened before ``t``."""
        nodes = torch.cat([src[:, None], candidates], 1)
        now = t.repeat_interleave(nodes.size(1))
        (past,) = self.graph.sample_history(nodes.view(-1), now, [EVENTS], time="t")
        is_event, ages = past.nodes >= 0, self.age((now[:, None] - past.times).abs())
        events = self.event(torch.cat([F.embedding(past.nodes.clamp(min=0), self.memory), ages], 2))
        own = F.embedding(nodes.view(-1), self.memory)
        attention = (events * own[:, None]).sum(2).masked_fill(~is_event, -1e9).softmax(1)
        h = (own + ((attention * is_event)[..., None] * events).sum(1)).view(*nodes.shape, -1)
        # The ages of the source's recent events with each candidate.
        partners, ages = past.nodes[:: nodes.size(1)], ages[:: nodes.size(1)]
        shared = (candidates[..., None] == partners[:, None]).float() @ ages
        scores: Tensor = self.score(torch.cat([h[:, :1].expand_as(shared), h[:, 1:], shared], 2))
        return scores[..., 0]


def negatives(graph: gb.Graph, src: Tensor, t: Tensor, count: int) -> dict[str, Tensor]:
    """Random nodes; and nodes that the source has written to, or random ones if there are none."""
    random = torch.randint(graph.num_nodes, (2, len(src), count))
    (past,) = graph.sample_history(src, t, [count], "t", "out", latest=False, replace=True)
    return {"random": random[0], "historical": past.nodes.where(past.nodes >= 0, random[1])}


def reciprocal_ranks(scores: Tensor, candidates: Tensor) -> Tensor:
    """Of the first column. A tie counts half, and a negative that is the true node not at all."""
    above = ((scores - scores[:, :1]).sign() + 1) / 2
    return 1 / (1 + (above * (candidates != candidates[:, :1])).sum(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="an .npz file, such as collegemsg.npz")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    src, dst, t = read(args.data) if args.data else generate(messages=8000)
    src, dst = src.long(), dst.long()
    graph = gb.Graph.from_edges(src, dst, edge_attributes={"t": t})
    split = gb.split_edges(graph, val=0.15, test=0.15, time="t")
    fixed = negatives(graph, src, t, NEGATIVES)
    model = Tgn(graph)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)

    def batches(ids: Tensor) -> Iterator[Tensor]:
        """A batch enters the memory after it is scored, and has all the messages of its times."""
        first_of_its_time = torch.unique(torch.searchsorted(t[ids], t[ids[BATCH::BATCH]]))
        for batch in filter(len, ids.tensor_split(first_of_its_time)):
            yield batch
            model.remember(src[batch], dst[batch], t[batch])

    # For each pair of nodes, in order, the time of its first message.
    pairs, inverse = torch.unique(src * graph.num_nodes + dst, return_inverse=True)
    since = t[-1].expand(len(pairs)).scatter_reduce(0, inverse, t, "amin")

    def edge_bank(src: Tensor, candidates: Tensor, t: Tensor) -> Tensor:
        asked = src[:, None] * graph.num_nodes + candidates
        found = torch.searchsorted(pairs, asked).clamp(max=len(pairs) - 1)
        return torch.logical_and(pairs[found] == asked, since[found] < t[:, None]).float()

    for _ in tqdm(range(args.epochs), desc="training", unit="epoch"):
        model.forget()
        for batch in batches(split.train_ids):
            drawn = negatives(split.graph, src[batch], t[batch], 2).values()
            candidates = torch.cat([dst[batch, None], *drawn], 1)
            loss = -model(src[batch], candidates, t[batch]).log_softmax(1)[:, 0].mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    for part, ids in [("validation", split.val_ids), ("test", split.test_ids)]:
        ranks: dict[str, list[Tensor]] = {}
        with torch.no_grad():
            for batch in batches(ids):
                for kind, others in fixed.items():
                    candidates = torch.cat([dst[batch, None], others[batch]], 1)
                    asked = src[batch], candidates, t[batch]
                    for name, scores in [("TGN", model(*asked)), ("EdgeBank", edge_bank(*asked))]:
                        found = reciprocal_ranks(scores, candidates)
                        ranks.setdefault(f"{name}, {kind} negatives", []).append(found)
        for name, each in ranks.items():
            print(f"{part} MRR of {name}: {torch.cat(each).mean():.3f}")


if __name__ == "__main__":
    main()
