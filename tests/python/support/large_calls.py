"""Calls whose memory grows with their input, and a program that makes each with too little.

Run it with a number of edges. It prints a line for each call that does anything but fail cleanly
under low limits and succeed under a higher one.
"""

import os
import resource
import sys
import traceback
from pathlib import Path

import torch

import graphbolt as gb

# `hub` has all its edges into node 0, `star` all out of it, and `flat` some ten for each node.
CALLS = """
gb.Graph.from_edges(many, zeros, undirected=True)
gb.Graph.from_typed_edges({("a", "to", "b"): (many, few)}).fused
gb.split_edges(flat)
gb.split_edges(hub, relation="t", reverse_edge_types=range(1000))
hub.has_edges(many, zeros, None, "t", few)
flat.sample_negatives([0], size)
star.sample_negatives([0], 5, avoid=(zeros, many))
hub.sample_neighbors([0], 5, weight="w", labor=True, edge_scale=True)
next(iter(gb.NodeLoader(hub, None, [0], seed_weight=weights)))
gb.split_edges(hub, time="t")
hub.sample_history([0], 500, [size // 4, 2], "t", latest=False)
hub.sample_context([0], size // 2)
hub.sample_subgraph([0], [size // 4, 1], time="t", times=500, hop_time="edge")
hub.random_walk(nodes, 3, time="t")
flat.add_edges(nodes, nodes).sample_blocks(nodes, [2], direction="both")
flat.add_edges(nodes, nodes).edges()
hub.edges()
hub.in_subgraph([0])
hub.sample_neighbors([0], size // 2)
hub.sample_neighbors([0], size, replace=True)
hub.sample_neighbors([0], size // 2, labor=True)
hub.sample_neighbors([0], size // 2, weight="w")
hub.sample_neighbors([0], 5, weight="w", labor=True)
hub.sample_neighbors([0], 5, time="t", times=[500])
hub.sample_neighbors([0], 5, time="w", times=[0.5], weight="w")
hub.sample_neighbors([0], 5, exclude=([1], [0]))
gb.Graph.from_edges([1], [0]).sample_neighbors([0], size, replace=True, labor=True)
gb.Graph.from_edges([1], [0]).sample_neighbors([0], 1, exclude=(zeros + 1, zeros))
star.sample_neighbors(many, 1)
flat.sample_blocks(nodes, [5, 5])
flat.sample_blocks(nodes, [5]).to_nodeflow().block(0, "coo", remap=True)
flat.sample_subgraph(nodes, [3, 3], disjoint=True)
flat.sample_subgraph([0], [0] * (size // 40))
flat.sample_global_negatives(size)
gb.Graph.from_edges([0], [int(size**0.5)]).sample_global_negatives(size * 2 // 3)
flat.random_walk([0], size).pack()
flat.random_walk([0], metapath=["_E"] * (size // 5))
star.random_walk([0], 2)
star.random_walk([0], 2, weight="w", p=0.5, q=2.0)
flat.pinsage_neighbors(nodes, num_traversals=2, termination_prob=0.0, num_walks=5, k=10)
ops.select_pinsage_neighbors(many, zeros, size, size)
hub.fused.sample_neighbors(zeros[:1], [5], False, False, True, "w")
hub.fused.temporal_sample_neighbors(zeros[:1], few[:1], [5], False, False, True, None, None, "t")
hub.fused.sample_negative_edges_uniform((nodes, nodes), 10, 5)
ops.unique_and_compact(many << 20, zeros[:0], zeros[:0])
ops.isin(many, many << 20)
ops.expand_indptr(hub.csc()[0], torch.float64, None, None)
row.sort()
row.transpose()
row.topk([0], size // 2, weights)
row.sample_rows([0, 0], 5, prob=weights)
row.slice_matrix([0], many)
row.slice_rows(0, 1)
row.get_data(zeros[:1], nodes)
scattered.coalesce()
scattered.slice_rows(0, 1 << 40)
scattered.row_nnz(many)
gb.array.add(many, 1)
gb.array.lt(many, 5)
gb.array.repeat(many, zeros + 1)
gb.array.scatter(few, many)
gb.array.pack(many.view(-1, 2), -1)
gb.array.relabel_(list(many.clone().view(-1, 2).T))
list(gb.NodeLoader(flat, None, [5], batch_size=size, shuffle=True))
list(gb.LinkLoader(flat, (nodes, nodes), [2], batch_size=size))
""".strip().splitlines()


def world(size):
    """The names that the calls use."""
    torch.manual_seed(0)
    many, few, weights = torch.randperm(size), torch.randint(1000, (size,)), torch.rand(size)
    zeros, offsets = torch.zeros_like(many), torch.full((size + 1,), size)
    offsets[0] = 0
    attributes = {"w": weights, "t": few}
    return {
        "gb": gb,
        "torch": torch,
        "ops": torch.ops.graphbolt,
        "size": size,
        "many": many,
        "few": few,
        "zeros": zeros,
        "weights": weights,
        "nodes": torch.arange(size // 10),
        "hub": gb.Graph.from_csc(offsets, many, edge_attributes=attributes),
        "star": gb.Graph.from_csc(torch.arange(size + 1), zeros, edge_attributes=attributes),
        "flat": gb.Graph.from_csc(torch.arange(size // 10 + 1) * 10, many // 10),
        "row": gb.sparse.CSR(offsets[:2], many, shape=(1, size)),
        "scattered": gb.sparse.COO(many << 10, few, shape=(1 << 40, 1000)),
    }


def mapped_bytes():
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


def fails_until_it_fits(call, names):
    """Raises the limit step by step, so that one allocation after another is the first to fail."""
    start, room = mapped_bytes(), 6 << 20
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    for failures in range(40):
        resource.setrlimit(resource.RLIMIT_AS, (start + room, hard))
        try:
            eval(call, names)
        except (RuntimeError, MemoryError) as error:
            words = ("alloc", "memory", "start new thread")
            if not isinstance(error, MemoryError) and not any(it in str(error) for it in words):
                raise
            room += room // 2
        else:
            assert failures, "the call is too small to fail"
            return
    raise AssertionError("it never fits")


def main(size):
    torch.set_num_threads(1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    names = world(size)
    for call in CALLS:
        if not (child := os.fork()):
            try:
                fails_until_it_fits(call, names)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            print(f"{call} ended with {code}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
