"""Times adding edges to a large stream, sampling what has grown, and contexts. Fails if a figure
misses its goal."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from indexes import resident_bytes
from stream_workloads import LATEST, make_stream

import graphbolt as gb

ADDED = 1000


def ratio(first: Callable[[int], int], second: Callable[[int], int], calls: int) -> float:
    """The median ratio of two calls' times for a unit of work. Each gets a number for its input."""

    def seconds(call: Callable[[int], int], turn: int) -> float:
        start = time.perf_counter()
        units = sum(map(call, range(turn * calls, (turn + 1) * calls)))
        return (time.perf_counter() - start) / units

    first(0), second(0)
    return statistics.median(seconds(first, turn) / seconds(second, turn) for turn in range(9))


def report(name: str, value: float, most: float) -> bool:
    print(f"{name:58}{value:8.2f} (goal: at most {most})", flush=True)
    return value <= most


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=100_000_000)
    parser.add_argument("--additions", type=int, default=13_500, help="enough for a compaction")
    args = parser.parse_args()
    num_nodes, total = args.edges // 20, args.edges + args.additions * ADDED
    src, dst, times = map(torch.from_numpy, make_stream(num_nodes, total))
    src, dst = src.int(), dst.int()

    def built(count: int) -> gb.Graph:
        attributes = {"time": times[:count]}
        return gb.Graph.from_edges(
            src[:count], dst[:count], num_nodes=num_nodes, edge_attributes=attributes
        )

    def batch(end: int, number: int) -> tuple[torch.Tensor, torch.Tensor]:
        rows = slice(end - 300 * (number + 1), end - 300 * number)
        return torch.cat([src[rows], dst[rows]]), times[rows].repeat(2)

    def history(graph: gb.Graph, number: int, hops: int = 1) -> int:
        return len(graph.sample_history(*batch(graph.num_edges, number), [LATEST] * hops))

    def subgraph(graph: gb.Graph, number: int, seeds: int = 600, fanout: int = 10) -> int:
        nodes, when = (it[:seeds] for it in batch(graph.num_edges, number))
        return len(graph.sample_subgraph(nodes, [fanout] * 2, time="time", times=when).nodes)

    def context(graph: gb.Graph, number: int) -> int:
        nodes, when = (it[:64] for it in batch(graph.num_edges, number))
        found = graph.sample_context(nodes, 1024, hops=4, fanout=32, time="time", times=when)
        return int(np.count_nonzero(found.nodes.numpy() >= 0))

    graph, spent, passed = built(args.edges), [], []
    history(graph, 0)
    for count, start in enumerate(range(args.edges, total, ADDED), 1):
        rows, began = slice(start, start + ADDED), time.perf_counter()
        graph = graph.add_edges(src[rows], dst[rows], edge_attributes={"time": times[rows]})
        history(graph, 0)
        spent.append(time.perf_counter() - began)
        if count in (1, min(10_000, args.additions)):
            print(f"resident after {count} additions: {resident_bytes() / 1e9:.2f} GB", flush=True)
        if count == min(10_000, args.additions):
            whole = built(graph.num_edges)
            for name, call in [
                ("history", history),
                ("two hops", partial(history, hops=2)),
                ("sample_subgraph", subgraph),
            ]:
                slower = ratio(partial(call, graph), partial(call, whole), 30)
                passed.append(report(f"{name}: grown, over built at once", slower, 1.5))
            slower = ratio(
                partial(context, whole), partial(subgraph, whole, seeds=64, fanout=32), 10
            )
            passed.append(report("a node of a context, over one of sample_subgraph", slower, 2))
            del whole
    print(
        f"an addition: median {statistics.median(spent) * 1e3:.2f} ms, longest {max(spent):.1f} s"
    )
    passed.append(
        report(
            "ms to add 1,000 edges and take a history, on average", statistics.mean(spent) * 1e3, 5
        )
    )
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
