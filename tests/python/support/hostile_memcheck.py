"""The workload of `tests/valgrind`, and the reading of its report."""

import ctypes
import os
import sys
import warnings
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import hostile_world as world
import torch
from helpers import fused, ops, random_csc, sample
from hostile_calls import Calls
from hostile_runner import execute, script_of
from valid_calls import schemas

import graphbolt as gb

# The size of a block that the workload has the library read past, to show that this is seen.
BAIT_BYTES = 1208

# Sizes that fit in memory but take long to fill, and storage that may take the process down.
LEFT_OUT = ["2**3", "214748364", "429496729", "65536", "freed"]


def read_past_a_block():
    calloc = ctypes.CDLL(None).calloc
    calloc.restype = ctypes.c_void_p
    longer = (ctypes.c_char * (BAIT_BYTES + 8)).from_address(calloc(BAIT_BYTES, 1))
    ops.index_select(torch.frombuffer(longer, dtype=torch.int64), torch.tensor([BAIT_BYTES // 8]))


def large_calls(name):
    """Enough work for the thread pool, the vector kernels, and results in mapped blocks."""
    arrays, seeds = random_csc(), torch.arange(6000) % 3000
    for width in (torch.int32, torch.int64):
        indptr, indices = arrays["indptr"].to(width), arrays["indices"].to(width)
        gb.Graph.from_csc(indptr, indices, edge_attributes={"w": arrays["w"]}).save("large")
        graph = gb.load("large")
        owner = graph.fused.copy_to_shared_memory(name)
        shared = ops.load_from_shared_memory(name)
        del owner
        for labor in (False, True):
            for weight in (None, "w"):
                graph.sample_blocks(seeds, [5, 5], labor=labor, weight=weight)
                graph.sample_subgraph(seeds, [5, 5], labor=labor, weight=weight, replace=True)
                sample(shared, seeds, [10], labor=labor, weight=weight).indices.resize_(99_999)
        graph.random_walk(seeds, 5, weight="w", q=2.0)
        next(iter(gb.LinkLoader(graph, graph.edges(), [3], batch_size=2000)))
        world.touch(graph.native)


def run(folder, count):
    folder, name, tally = Path(folder), f"memcheck-{os.getpid()}-", Counter()
    os.chdir(folder)
    warnings.simplefilter("ignore")
    torch.set_num_threads(2)
    read_past_a_block()
    large_calls(name)
    world.write_parts(folder)
    for schema in schemas():
        owner, calls = fused().copy_to_shared_memory(name), Calls(schema, folder, name)
        for number in range(int(count)):
            script = script_of(calls, number)
            if not any(mark in line for line in script for mark in LEFT_OUT):
                try:
                    tally[execute(script)] += 1
                except RuntimeError:  # test_hostile.py reports these.
                    tally["panicked"] += 1
        del owner
    print(f"scripts: {dict(tally)}")


def judge(report):
    found, baited, others = [], False, 0
    for error in ElementTree.parse(report).iter("error"):
        what = error.findtext("what") or error.findtext("xwhat/text")
        frames = [(it.findtext("obj", ""), it.findtext("fn", "?")) for it in error.iter("frame")]
        if not any("libgraphbolt" in library for library, _ in frames):
            others += 1
        elif f"after a block of size {BAIT_BYTES:,} " in error.findtext("auxwhat", ""):
            baited = True
        else:
            found.append("\n    ".join([what, *(function[:150] for _, function in frames)]))
    print(*found, f"{len(found)} reports involve graphbolt, and {others} do not", sep="\n")
    if not baited:
        sys.exit("valgrind missed the read that was planted, so this run shows nothing")
    sys.exit(bool(found))


if __name__ == "__main__":
    {"run": run, "judge": judge}[sys.argv[1]](*sys.argv[2:])
