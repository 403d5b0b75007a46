#!/usr/bin/env python3
"""Times graphbolt beside DGL, pyg-lib and SciPy on one graph, in one run.

Each system runs in its own interpreter, because each needs its own torch:
graphbolt and SciPy in this one, the others in $DGL_PYTHON and $PYG_PYTHON (see
install-peers). They take turns, and a figure is the median over the turns.
Every call gets fresh seeds and follows a parallel torch op, as it would in a
training loop. One-off set-up (the first call) is shown apart.

The default graph has the size and mean degree of ogbn-products: 2.45 M nodes
and 124 M directed edges, symmetric, with heavy-tailed degrees.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import loader_workloads
import numpy as np
import shapes
import sparse_workloads
import stream_workloads
import subgraph_workloads

FANOUTS = [15, 10, 5]
WALK_LENGTH = 80
NEGATIVES_EACH = 500

# name: (seeds per call, unit of work, goal as a multiple of the fastest peer)
WORKLOADS = {
    "blocks": (1024, "edges", 25),
    "subgraph": (1024, "edges", 25),
    "blocks_labor": (1024, "edges", 7),
    "neighbors": (100_000, "edges", 3),
    "neighbors_small": (64, "edges", 2),
    "neighbors_weighted": (20_000, "edges", 15),
    "in_subgraph": (20_000, "edges", 10),
    "compact": (100_000, "ids", 12),
    "isin": (1_000_000, "ids", 10),
    "gather": (200_000, "rows", 2),
    "walk": (20_000, "steps", 12),
    "walk_weighted": (5_000, "steps", 30),
    "node2vec": (5_000, "steps", 10),
    "pinsage": (5_000, "seeds", 10),
    "negatives": (500_000, "pairs", 10),
    "has_edges": (1_000_000, "pairs", 5),
    "fixed_negatives": (2_000, "pairs", 5),
    "coo_to_csr": (10_000_000, "edges", 3),
    **sparse_workloads.WORKLOADS,
    **subgraph_workloads.WORKLOADS,
    **stream_workloads.WORKLOADS,
    **loader_workloads.WORKLOADS,
}


def make_graph(nodes: int, degree: int, seed: int) -> Path:
    """Writes a symmetric Chung-Lu graph with log-normal degrees, once."""
    import scipy.sparse

    folder = Path(tempfile.gettempdir()) / f"yardstick-{nodes}-{degree}-{seed}"
    if (folder / "indptr.npy").exists():
        return folder
    rng = np.random.default_rng(seed)
    stubs = rng.lognormal(0.0, 1.2, nodes)
    stubs = np.maximum(1, np.rint(stubs * degree / stubs.mean())).astype(np.int64)
    ends = np.repeat(np.arange(nodes, dtype=np.int32), stubs)
    rng.shuffle(ends)
    half = len(ends) // 2
    pairs = (ends[:half], ends[half : 2 * half])
    matrix = scipy.sparse.coo_matrix((np.ones(half, bool), pairs), (nodes, nodes))
    return shapes.write_graph(folder, matrix, rng)


class System:
    """One library. A workload is a method from fresh input to units of work done."""

    def __init__(self, folder: Path, dtype: str) -> None:
        import torch

        self.torch = torch
        self.dtype = getattr(torch, dtype)
        self.indptr, self.indices = (
            torch.from_numpy(np.load(folder / f"{name}.npy").astype(dtype))
            for name in ("indptr", "indices")
        )
        self.weight = torch.from_numpy(np.load(folder / "weight.npy"))
        self.num_nodes = len(self.indptr) - 1
        self.rng = np.random.default_rng(0)
        self.activations = torch.zeros(100_000)

    @cached_property
    def features(self):
        rows = self.rng.random((self.num_nodes, 100), np.float32)
        return self.torch.from_numpy(rows)

    def distinct_nodes(self, count: int):
        ids = self.rng.choice(self.num_nodes, min(count, self.num_nodes), replace=False)
        return self.torch.from_numpy(ids).to(self.dtype)

    def endpoints(self, count: int):
        return self.indices[self.rng.integers(len(self.indices), size=count)]

    def fresh_input(self, workload: str) -> tuple:
        if workload in sparse_workloads.WORKLOADS:
            return sparse_workloads.fresh_input(self, workload)
        if workload in loader_workloads.WORKLOADS:
            return (workload,)
        size = int(os.environ.get("YARDSTICK_BATCH") or WORKLOADS[workload][0])
        if workload in stream_workloads.WORKLOADS:
            return self.events_batch(size)
        if workload == "compact":
            return self.endpoints(10 * size), self.distinct_nodes(size)
        if workload == "isin":
            return self.endpoints(size), self.endpoints(size // 10)
        if workload in ("coo_to_csr", "has_edges"):
            return self.endpoints(size), self.endpoints(size)
        if workload == "negatives":
            return (size,)
        return (self.distinct_nodes(size),)


class GraphboltOps(System):
    """The workloads that DGL and graphbolt serve through the same op schemas."""

    def compact(self, src, dst):
        self.torch.ops.graphbolt.unique_and_compact(src, dst[:0], dst)
        return len(src)

    def isin(self, elements, tests):
        self.torch.ops.graphbolt.isin(elements, tests)
        return len(elements)

    def gather(self, ids):
        return len(self.torch.ops.graphbolt.index_select(self.features, ids))


class Graphbolt(
    GraphboltOps,
    sparse_workloads.GraphboltSparse,
    loader_workloads.GraphboltLoaders,
    subgraph_workloads.GraphboltSubgraphs,
    stream_workloads.GraphboltStreams,
):
    def __init__(self, folder: Path, dtype: str) -> None:
        import graphbolt

        super().__init__(folder, dtype)
        self.gb = graphbolt
        self.graph = graphbolt.Graph.from_csc(
            self.indptr, self.indices, edge_attributes={"weight": self.weight}
        )

    def blocks(self, seeds, labor=False):
        batch = self.graph.sample_blocks(seeds, FANOUTS, labor=labor)
        return sum(len(block.indices) for block in batch.blocks)

    def blocks_labor(self, seeds):
        return self.blocks(seeds, labor=True)

    def subgraph(self, seeds):
        return self.graph.sample_subgraph(seeds, FANOUTS).edge_index.shape[1]

    def neighbors(self, seeds, weight=None):
        return len(self.graph.sample_neighbors(seeds, 10, weight=weight).indices)

    neighbors_small = neighbors

    def neighbors_weighted(self, seeds):
        return self.neighbors(seeds, "weight")

    def in_subgraph(self, seeds):
        return len(self.graph.in_subgraph(seeds).indices)

    def walk(self, seeds, **options):
        walks = self.graph.random_walk(seeds, WALK_LENGTH, **options)
        return walks.nodes[:, 1:].numel()

    def walk_weighted(self, seeds):
        return self.walk(seeds, weight="weight")

    def node2vec(self, seeds):
        return self.walk(seeds, p=0.5, q=2.0)

    def pinsage(self, seeds):
        self.graph.pinsage_neighbors(
            seeds, num_traversals=3, termination_prob=0.5, num_walks=100, k=10
        )
        return len(seeds)

    def negatives(self, count):
        return len(self.graph.sample_global_negatives(count)[0])

    def has_edges(self, src, dst):
        return len(self.graph.has_edges(src, dst))

    def fixed_negatives(self, src):
        return self.graph.sample_negatives(src, NEGATIVES_EACH).numel()

    def coo_to_csr(self, row, col):
        self.gb.sparse.COO(row, col, shape=(self.num_nodes,) * 2).to_csr()
        return len(row)


class Dgl(GraphboltOps, loader_workloads.DglLoaders, subgraph_workloads.DglSubgraphs):
    def __init__(self, folder: Path, dtype: str) -> None:
        import dgl
        import dgl.graphbolt

        super().__init__(folder, dtype)
        self.dgl = dgl
        dgl.utils.set_num_threads(self.torch.get_num_threads())
        fused = dgl.graphbolt.fused_csc_sampling_graph(self.indptr, self.indices)
        self.fused = fused._c_csc_graph

    @cached_property
    def graph(self):
        no_ids = self.indices[:0]
        graph = self.dgl.graph(("csr", (self.indptr, self.indices, no_ids)))
        graph.edata["weight"] = self.weight
        return graph

    def sample(self, seeds, fanout, labor=False, weight=None):
        return self.fused.sample_neighbors(
            seeds, None, [fanout], False, labor, True, weight, None, 0.0
        )

    def blocks(self, seeds, labor=False):
        edges = 0
        for fanout in FANOUTS:
            src = self.sample(seeds, fanout, labor).indices
            seeds = self.torch.ops.graphbolt.unique_and_compact(src, src[:0], seeds)[0]
            edges += len(src)
        return edges

    def blocks_labor(self, seeds):
        return self.blocks(seeds, labor=True)

    def neighbors(self, seeds):
        return len(self.sample(seeds, 10).indices)

    neighbors_small = neighbors

    def neighbors_weighted(self, seeds):
        return len(self.sample(seeds, 10, weight=self.weight).indices)

    def in_subgraph(self, seeds):
        return len(self.fused.in_subgraph(seeds).indices)

    def walk(self, seeds, prob=None):
        nodes, _ = self.dgl.sampling.random_walk(self.graph, seeds, length=WALK_LENGTH, prob=prob)
        return nodes[:, 1:].numel()

    def walk_weighted(self, seeds):
        return self.walk(seeds, "weight")

    def node2vec(self, seeds):
        nodes = self.dgl.sampling.node2vec_random_walk(self.graph, seeds, 0.5, 2.0, WALK_LENGTH)
        return nodes[:, 1:].numel()

    def pinsage(self, seeds):
        self.dgl.sampling.RandomWalkNeighborSampler(self.graph, 3, 0.5, 100, 10)(seeds)
        return len(seeds)

    def negatives(self, count):
        pairs = self.dgl.sampling.global_uniform_negative_sampling(self.graph, count)
        return len(pairs[0])

    def has_edges(self, src, dst):
        return len(self.graph.has_edges_between(src, dst))

    def coo_to_csr(self, row, col):
        self.dgl.graph((row, col), num_nodes=self.num_nodes).adj_tensors("csr")
        return len(row)

    def topk(self, rows):
        k = sparse_workloads.TOP_K
        self.dgl.sampling.select_topk(self.graph, k, "weight", rows, "out", copy_edata=False)
        return len(rows)


class Pyg(
    System,
    loader_workloads.PygLoaders,
    subgraph_workloads.PygSubgraphs,
    stream_workloads.PygStreams,
):
    """pyg-lib, with torch-cluster and plain torch where a PyG user would use them."""

    def __init__(self, folder: Path, dtype: str) -> None:
        import pyg_lib
        import torch_cluster  # noqa: F401  (registers its ops)

        super().__init__(folder, "int64")
        self.sampler = pyg_lib.sampler

    def subgraph(self, seeds):
        row = self.sampler.neighbor_sample(self.indptr, self.indices, seeds, FANOUTS, csc=True)[0]
        return len(row)

    def isin(self, elements, tests):
        return len(self.torch.isin(elements, tests))

    def gather(self, ids):
        return len(self.torch.index_select(self.features, 0, ids))

    def walk(self, seeds):
        nodes = self.sampler.random_walk(self.indptr, self.indices, seeds, WALK_LENGTH)
        return nodes[:, 1:].numel()

    def node2vec(self, seeds):
        nodes, _ = self.torch.ops.torch_cluster.random_walk(
            self.indptr, self.indices, seeds, WALK_LENGTH, 0.5, 2.0
        )
        return nodes[:, 1:].numel()


class Scipy(
    System,
    sparse_workloads.ScipySparse,
    subgraph_workloads.ScipySubgraphs,
    stream_workloads.NumpyStreams,
):
    def __init__(self, folder: Path, dtype: str) -> None:
        import scipy.sparse

        super().__init__(folder, dtype)
        self.sparse = scipy.sparse

    def has_edges(self, src, dst):
        return (self.matrix[src.numpy().copy(), dst.numpy().copy()] != 0).size

    def fixed_negatives(self, src):
        """Draws a tenth more than it needs, and marks the edges, self-loops and repeats."""
        shape, sources = (len(src), NEGATIVES_EACH * 11 // 10), src.numpy()[:, None]
        drawn = np.sort(self.rng.integers(self.num_nodes, size=shape))
        found = self.matrix[np.repeat(sources, shape[1]), drawn.ravel()].reshape(shape) != 0
        drawn[found | (drawn == sources) | (np.diff(drawn, prepend=-1) == 0)] = -1
        return len(src) * NEGATIVES_EACH


SYSTEMS = {"graphbolt": Graphbolt, "dgl": Dgl, "pyg": Pyg, "scipy": Scipy}


def timed_turn(system: System, workload: str, seconds: float) -> dict[str, float]:
    run: Callable[..., int] = getattr(system, workload)
    spent = units = calls = 0
    deadline = time.perf_counter() + seconds
    while calls == 0 or time.perf_counter() < deadline:
        arguments = system.fresh_input(workload)
        system.activations.add_(1)
        start = time.perf_counter()
        units += run(*arguments)
        spent += time.perf_counter() - start
        calls += 1
    return {"rate": units / spent, "units": units / calls, "seconds": spent / calls}


def serve(name: str, folder: Path, dtype: str) -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    system = SYSTEMS[name](folder, dtype)
    for line in sys.stdin:
        try:
            reply = timed_turn(system, *json.loads(line))
        except (AttributeError, RuntimeError, TypeError) as error:
            reply = {"error": repr(error)[:200]}
        print(json.dumps(reply), file=replies, flush=True)


def start_workers(
    args: argparse.Namespace, folder: Path, names: list[str]
) -> dict[str, subprocess.Popen]:
    pythons = {
        "graphbolt": None if args.peers_only else sys.executable,
        "dgl": os.environ.get("DGL_PYTHON"),
        "pyg": os.environ.get("PYG_PYTHON"),
        "scipy": sys.executable,
    }
    threads = str(args.threads)
    env = os.environ | {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
    env["YARDSTICK_BATCH"] = str(args.batch or "")
    return {
        name: subprocess.Popen(
            [python, __file__, "--serve", name, str(folder), args.dtype],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=env | {"DGLBACKEND": "pytorch", "PYTHONWARNINGS": "ignore"},
        )
        for name, python in pythons.items()
        if python and name in names
    }


def ask(worker: subprocess.Popen, workload: str, seconds: float) -> dict:
    time.sleep(0.25)  # lets the previous system's OpenMP threads stop spinning
    try:
        print(json.dumps([workload, seconds]), file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline())
    except (BrokenPipeError, json.JSONDecodeError):
        return {"error": "the process ended"}


def compare(workers: dict[str, subprocess.Popen], workload: str, rounds: int, goal: int) -> float:
    """Prints one workload's figures; returns graphbolt's rate over the fastest peer's."""
    first = {
        name: ask(worker, workload, 0)
        for name, worker in workers.items()
        if hasattr(SYSTEMS[name], workload)
    }
    turns: dict[str, list[dict]] = {name: [] for name in first if "rate" in first[name]}
    for _ in range(rounds):
        for name in turns:
            turns[name].append(ask(workers[name], workload, 0.4))
    unit, rates = WORKLOADS[workload][1], {}
    for name, reply in first.items():
        errors = [turn["error"] for turn in [reply, *turns.get(name, [])] if "error" in turn]
        if errors:
            print(f"{workload:19} {name:9} failed: {errors[0]}")
            continue
        rate, units, seconds = (
            statistics.median(turn[key] for turn in turns[name])
            for key in ("rate", "units", "seconds")
        )
        rates[name] = rate
        print(
            f"{workload:19} {name:9} {rate / 1e6:8.3f} M {unit + '/s':8}"
            f"{seconds * 1e3:9.2f} ms a call {units:10.0f} {unit:6}"
            f"first call {reply['seconds']:.2f} s",
            flush=True,
        )
    ours = rates.pop("graphbolt", 0.0)
    ratio = ours / max(rates.values()) if rates else 0.0
    if "graphbolt" in workers:
        print(f"{workload:19} ratio {ratio:.2f} (goal {goal})", flush=True)
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(WORKLOADS))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--dtype", choices=["int64", "int32"], default="int64")
    parser.add_argument("--nodes", type=int, default=2_450_000)
    parser.add_argument("--degree", type=int, default=50)
    parser.add_argument("--graph", type=Path, help="an .npz file with src, dst and num_nodes")
    parser.add_argument("--hub", type=int, help="adds so many edges to one node")
    parser.add_argument("--batch", type=int, help="seeds a call, in place of each row's own")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers-only", action="store_true")
    args = parser.parse_args()
    if not (os.environ.get("DGL_PYTHON") and os.environ.get("PYG_PYTHON")):
        parser.error("DGL_PYTHON and PYG_PYTHON must be set: see install-peers")

    folder = (
        shapes.from_file(args.graph)
        if args.graph
        else make_graph(args.nodes, args.degree, args.seed)
    )
    folder = shapes.with_hub(folder, args.hub) if args.hub else folder
    chosen = args.workloads or list(WORKLOADS)
    # The goals are for the default graph and batches. On any other, the goal is to be ahead.
    is_other = args.graph or args.hub or args.batch or args.degree != parser.get_default("degree")
    goals = {workload: 1 if is_other else WORKLOADS[workload][2] for workload in chosen}
    reads = shapes.random_read_rate(args.threads)
    print(f"random reads from 1 GB on {args.threads} threads: {reads / 1e6:.0f} M/s", flush=True)
    large = loader_workloads.WORKLOADS | subgraph_workloads.WORKLOADS
    apart = [workload for workload in chosen if workload in large]
    others = [workload for workload in chosen if workload not in large]
    groups = [(others, list(SYSTEMS))] if others else []
    # A loader holds gigabytes and forks, so each of those rows gets processes of its own.
    groups += [([w], [name for name in SYSTEMS if hasattr(SYSTEMS[name], w)]) for w in apart]
    ratios = {}
    for workloads, names in groups:
        workers = start_workers(args, folder, names)
        ratios |= {w: compare(workers, w, args.rounds, goals[w]) for w in workloads}
        for worker in workers.values():
            worker.communicate()
    if args.peers_only:
        return 0
    short = [f"{w} {r:.2f}/{goals[w]}" for w, r in ratios.items() if r < goals[w]]
    print("short of the goal: " + ", ".join(short) if short else "every goal met")
    return bool(short)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(sys.argv[2], Path(sys.argv[3]), sys.argv[4])
    else:
        sys.exit(main())
