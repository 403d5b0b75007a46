"""What `test_soak.py` runs in new interpreters. Each workload prints its findings as JSON."""

import gc
import itertools
import json
import os
import sys
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import torch
from helpers import fused, ops, random_csc, sample

import graphbolt as gb


def holdings():
    gc.collect()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {
        "bytes": int(status["RssAnon"].split()[0]) << 10,
        "threads": int(status["Threads"]),
        "files": len(os.listdir("/proc/self/fd")),
        "mappings": len(Path("/proc/self/maps").read_bytes().splitlines()),
    }


def batches(count):
    """What the process holds after a warm-up, and after `count` more batches of many kinds."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    arrays = random_csc(500)
    attributes = {"w": arrays["w"], "time": arrays["time"]}
    graph = gb.Graph.from_csc(
        arrays["indptr"],
        arrays["indices"],
        edge_attributes=attributes,
        node_attributes={"x": torch.rand(500, 4)},
    )
    raw, wide = graph.fused, torch.arange(5000) % 500

    def epochs(loader):
        while True:
            yield from loader

    nodes = epochs(gb.NodeLoader(graph, None, [3, 3], batch_size=10, shuffle=True))
    links = epochs(gb.LinkLoader(graph, graph.edges(), [3], batch_size=16, shuffle=True))

    def refused(seeds):
        try:
            graph.sample_blocks(seeds + 500, [3])
        except RuntimeError:
            return
        raise AssertionError("a seed out of range was sampled")

    def grown(seeds):
        later = graph.add_edges(seeds, seeds, edge_attributes={"w": seeds.float(), "time": seeds})
        later.sample_history(seeds, seeds, [3, 2])

    kinds = [
        lambda seeds: graph.sample_neighbors(seeds, 5),
        grown,
        lambda seeds: graph.sample_blocks(seeds, [3, 3], weight="w"),
        lambda seeds: graph.sample_subgraph(seeds, [3, 3], labor=True),
        lambda seeds: graph.sample_subgraph(seeds, [3], time="time", times=seeds),
        lambda seeds: graph.random_walk(seeds, 4, q=2.0),
        lambda seeds: sample(raw, seeds, [5], weight="w"),
        lambda seeds: ops.unique_and_compact(seeds, seeds, wide[:500]),
        lambda _: next(nodes),
        lambda _: next(links),
        refused,
    ]
    lists = [torch.randint(500, (size,)) for size in range(1, 24)]

    def run(count):
        for at, kind, seeds in zip(range(count), itertools.cycle(kinds), itertools.cycle(lists)):
            kind(seeds)
            if at % 500 == 0:  # Large enough to come from the pool of mappings.
                graph.sample_blocks(wide[at % 997 :], [10])
                # And for its table to be kept, of a size that varies.
                ops.unique_and_compact(wide * (20 + at % 7), wide[:0], wide[:0])
        return holdings()

    return run(int(count) // 20), run(int(count))


def error_of(call):
    try:
        call()
    except Exception as error:
        return str(error)
    return "it succeeded"


def fill(folder):
    with open(folder / "filler", "wb", buffering=0) as file:
        error_of(lambda: [file.write(bytes(4096)) for _ in range(1024)])


def full(folder):
    """Runs where `folder` and /dev/shm are small private file systems."""
    disk, shm = Path(folder), Path("/dev/shm")
    for place in (disk, shm):
        sizes = os.statvfs(place)
        assert sizes.f_blocks * sizes.f_frsize <= 1 << 20, f"{place} is not ours to fill"

    def graph_of(count):
        # All zeros, which a file could leave as holes for a later write to fault on.
        return gb.Graph.from_csc([0, count], torch.zeros(count, dtype=torch.int64))

    small, large = graph_of(20_000), graph_of(500_000)
    owner = small.fused.copy_to_shared_memory("kept")
    small.save(disk / "kept")

    def listing():
        return sorted(str(it) for at in (disk, shm) for it in at.rglob("*") if it.is_file())

    def attempts(graph):
        before = listing()
        errors = {
            "copy": error_of(lambda: graph.fused.copy_to_shared_memory("kept")),
            "save": error_of(lambda: graph.save(disk / "kept")),
            "partition": error_of(lambda: gb.distributed.partition(graph, disk / "parts", 1)),
        }
        left = sorted(set(listing()) - set(before))
        return errors | {"left": left, "send": error_of(lambda: ForkingPickler.dumps(graph))}

    found = {"too little room": attempts(large)}
    fill(disk)
    fill(shm)
    found["no room"] = attempts(graph_of(1))

    shared, saved = ops.load_from_shared_memory("kept"), gb.load(disk / "kept")
    shared.indices().fill_(7)
    saved.csc()[1].zero_()
    found["kept"] = sample(owner, [0], [2]).indices.tolist(), saved.num_edges
    found["sampled"] = large.sample_neighbors([0], 2).indices.tolist()

    (shm / "filler").unlink()
    found["afterwards"] = fused().copy_to_shared_memory("kept").num_edges()
    return found


if __name__ == "__main__":
    print(json.dumps({"batches": batches, "full": full}[sys.argv[1]](sys.argv[2])))
