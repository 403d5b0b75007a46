"""How well the loaders use the machine: its cores, its memory and its rate of copying.

It runs on the yardstick's graph, with its fanouts and its 100 float features. Each figure compares
two things that take turns in this process, and is the median over the turns.
"""

import argparse
import operator
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from loader_workloads import training_step
from torch_geometric.data import Data
from yardstick import FANOUTS, Graphbolt, make_graph

import graphbolt as gb
from graphbolt import pyg

SEEDS = 10_240


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    callers_cpu_seconds: float
    page_faults: int


class Figure(NamedTuple):
    name: str
    value: float
    # A comparison and a bound, or None for a figure that is only shown.
    goal: tuple[Callable[[float, float], bool], float] | None = None


def cost(call: Callable[[], Any]) -> Cost:
    def now() -> tuple[Any, ...]:
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        return time.perf_counter(), time.process_time(), time.thread_time(), faults

    time.sleep(0.05)  # Lets OpenMP's threads stop spinning.
    before = now()
    call()
    return Cost(*map(operator.sub, now(), before))


def in_turns(calls: list[Callable[[], Any]], rounds: int) -> list[list[Cost]]:
    """For each round, the cost of each call. Two rounds that warm up are left out."""
    return [list(map(cost, calls)) for _ in range(rounds + 2)][2:]


def epoch(loader: Any) -> Callable[[], Any]:
    return lambda: sum(1 for _ in loader)


def speedup(turns: list[list[Cost]], slow: int, fast: int) -> float:
    return statistics.median(turn[slow].seconds / turn[fast].seconds for turn in turns)


def threads(system: Graphbolt, rounds: int) -> Iterator[Figure]:
    count, seeds = torch.get_num_threads(), system.distinct_nodes(SEEDS)
    for size, goal in ((1024, 1.8), (32, 1.6)):
        options = {"batch_size": size, "shuffle": True, "features": {"x": system.features}}
        loaders = [
            gb.NodeLoader(system.graph, seeds, FANOUTS, threads=it, **options)
            for it in sorted({1, 2, count})
        ]
        turns = in_turns(list(map(epoch, loaders)), rounds)
        yield Figure(
            f"{size} seeds: speed with 2 threads", speedup(turns, 0, 1), (operator.ge, goal)
        )
        if count > 2:
            yield Figure(f"{size} seeds: speed with {count} threads", speedup(turns, 0, -1))
        costs = [turn[-1] for turn in turns]
        share = statistics.median(100 * it.callers_cpu_seconds / it.cpu_seconds for it in costs)
        goal_share = (operator.lt, 3) if size == 1024 else None
        yield Figure(f"{size} seeds: % of CPU time on the caller's thread", share, goal_share)
        faults = statistics.median(it.page_faults for it in costs) / len(loaders[0])
        yield Figure(f"{size} seeds: page faults a batch", faults)


def gathering(system: Graphbolt, rounds: int) -> Iterator[Figure]:
    """Beside a copy of as many bytes in one piece, and beside only reading the same rows."""
    table = system.features
    ids = system.graph.sample_subgraph(system.distinct_nodes(1024), FANOUTS).nodes
    source, copy = table[: len(ids)], table[: len(ids)].clone()
    bags = torch.arange(0, len(ids), 1024, dtype=ids.dtype)
    calls = [
        lambda: torch.ops.graphbolt.index_select(table, ids),
        lambda: copy.copy_(source),
        lambda: torch.nn.functional.embedding_bag(ids, table, bags, mode="sum"),
    ]
    turns = in_turns(calls, 3 * rounds)
    seconds = statistics.median(turn[0].seconds for turn in turns)
    yield Figure("gathering: GB/s", copy.nbytes / seconds / 1e9)
    yield Figure("gathering: share of the rate of copying", speedup(turns, 1, 0))
    yield Figure("gathering: share of the rate of summing the rows", speedup(turns, 2, 0))


def workers(system: Graphbolt, rounds: int) -> Iterator[Figure]:
    data = Data(x=system.features, edge_index=system.in_edges(slice(0, system.num_nodes)).long())
    options = {"input_nodes": system.distinct_nodes(SEEDS), "batch_size": 1024, "shuffle": True}
    options["neighbor_sampler"] = pyg.NeighborLoader(data, FANOUTS, **options).node_sampler
    started = {"num_workers": 2, "worker_init_fn": np.random.seed}
    cases: dict[str, dict[str, Any]] = {
        "no workers": {},
        "1 worker": {"num_workers": 1},
        "2 workers": {"num_workers": 2},
        "8 workers and a transform": {"num_workers": 8, "transform": lambda batch: batch},
        "2 persistent workers and a worker_init_fn": started | {"persistent_workers": True},
        "2 new workers and a worker_init_fn": started,
    }
    loaders = [pyg.NeighborLoader(data, FANOUTS, **options, **it) for it in cases.values()]
    turns = in_turns(list(map(epoch, loaders)), rounds)
    for at, name in [*enumerate(cases)][1:]:
        # Forking this process twice takes half as long as one of these short epochs.
        goal = None if cases[name] is started else (operator.lt, 1.3)
        yield Figure(f"graphbolt.pyg: time with {name}", speedup(turns, at, 0), goal)
    shares = (100 * it.callers_cpu_seconds / it.cpu_seconds for _, _, it, *_ in turns)
    yield Figure(
        "graphbolt.pyg, 2 workers: % of CPU time on the caller's", statistics.median(shares)
    )


def training(system: Graphbolt, rounds: int) -> Iterator[Figure]:
    """An epoch of GraphSAGE with each setting, beside the same steps on batches that are ready."""
    seeds, step = system.distinct_nodes(6 * 1024), training_step()
    options = {"batch_size": 1024, "features": {"x": system.features}}
    cases = {"the default": {}, "threads=1": {"threads": 1}, "prefetch=0": {"prefetch": 0}}
    loaders = [
        gb.NodeLoader(system.graph, seeds, FANOUTS, **options, **it) for it in cases.values()
    ]
    calls = [lambda it=it: sum(map(step, it)) for it in [list(loaders[0]), *loaders]]
    turns = in_turns(calls, rounds)
    for at, name in enumerate(cases, 1):
        yield Figure(f"training: time with {name}, over the model's alone", speedup(turns, at, 0))


def main() -> int:
    parts = {part.__name__: part for part in (threads, gathering, workers, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    system, short = Graphbolt(make_graph(2_450_000, 50, 0), "int64"), []
    for part in args.parts or parts:
        for name, value, goal in parts[part](system, args.rounds):
            print(f"{name:60} {value:8.2f}" + (f" (goal {goal[1]})" if goal else ""), flush=True)
            if goal and not goal[0](value, goal[1]):
                short.append(name)
    print("short of the goal: " + "; ".join(short) if short else "every goal met")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
