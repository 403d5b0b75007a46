"""One seed gives one epoch in Python, in TorchScript and in Rust."""

import json

import pytest
import torch
from helpers import fails, ids, ops
from real_data import FIXTURES

import graphbolt as gb

# `tests/api.rs` checks Rust against the same file.
EXPECTED = json.loads((FIXTURES / "epoch.json").read_text())


def graph():
    edges = torch.arange(400)
    return gb.Graph.from_edges(edges * 7 % 41, edges % 23)


def test_python():
    options = {"batch_size": 3, "shuffle": True, "shard": (1, 2), "blocks": True, "seed": 7}
    loader = gb.NodeLoader(graph(), range(20), [2, 2], **options)
    loader.set_epoch(5)
    assert [batch.nodes.tolist() for batch in loader] == EXPECTED


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_torchscript():
    def epoch(graph: torch.classes.graphbolt.Graph, seeds: torch.Tensor) -> list[torch.Tensor]:
        counts, nodes = [len(seeds)], []
        key, order = torch.ops.graphbolt.epoch_start(counts, True, 7, 5)
        for position in range(torch.ops.graphbolt.epoch_length(counts, 3, False, 1, 2)):
            inputs, seed = torch.ops.graphbolt.epoch_batch(
                counts, key, order, position, 3, False, 1, 2
            )
            nodes.append(graph.sample_blocks(seeds[inputs[0]], [2, 2], seed=seed)[0])
        return nodes

    batches = torch.jit.script(epoch)(graph().native, torch.arange(20))
    assert [nodes.tolist() for nodes in batches] == EXPECTED


def test_the_ops_refuse_what_is_no_epoch():
    with fails(RuntimeError, "batch_size"):
        ops.epoch_length([5], 0)
    with fails(RuntimeError, "rank < world size"):
        ops.epoch_length([5], 1, False, 2, 2)
    with fails(RuntimeError, "counts"):
        ops.epoch_start([-1])
    with fails(RuntimeError, "order has 2 elements"):
        ops.epoch_batch([5], 0, ids([1, 0]), 0, 2)
    with fails(RuntimeError, "order holds 9"):
        ops.epoch_batch([1, 1], 0, ids([9, 0]), 0, 2)
