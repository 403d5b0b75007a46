"""The native epochs refuse bad arguments themselves, though Python's loaders check them first."""

import copy

import pytest
import torch
from helpers import fails, ids, ops

import graphbolt as gb

GRAPH = gb.Graph.from_edges([1, 2], [0, 1], edge_attributes={"w": [1.0, 2.0]}).native


def start(**changes):
    arguments = {"graph": GRAPH, "fanouts": [[1]], "options": None, "blocks": False, "tables": []}
    arguments |= dict.fromkeys(["sampled_on", "device", "threads", "prefetch", "previous"])
    arguments |= {"seeds": [(0, ids([0, 1]))], "key": 0, "order": None, "first": 0, "batch_size": 1}
    return ops._node_batches(*(arguments | changes).values())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"fanouts": []}, "fanouts is empty"),
        ({"fanouts": [[1, 1]]}, "2 fanouts"),
        ({"tables": [(False, 1, None, None)]}, "no node type 1"),
        ({"tables": [(True, -1, ids([0, 0]), None)]}, "no edge type -1"),
        ({"tables": [(False, 0, ids([0]), None)]}, "needs 3 rows"),
        ({"tables": [(True, 0, None, "v")]}, "'v'"),
        ({"threads": 0}, "threads must be"),
        ({"prefetch": -1}, "prefetch must be"),
        ({"seeds": [(2, ids([0]))]}, "no node type 2"),
        ({"seeds": [(0, ids([[0]]))]}, "1-D"),
        ({"seeds": [(0, ids([7, 0]))]}, "seeds[0] = 7"),
        ({"order": ids([0])}, "order has 1 elements"),
        ({"first": 5}, "no more batches"),
        ({"batch_size": 0}, "batch_size must be positive"),
        ({"blocks": True}, "the epoch has blocks"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_bad_argument(changes, cause):
    with fails(RuntimeError, cause):
        start(**changes).next_subgraph()


def test_a_table_that_shrinks_during_an_epoch_is_an_error():
    table = torch.ones(3)
    batches = start(tables=[(False, 0, table, None)])
    assert batches.next_subgraph()[-1][0][0].tolist() == [1, 1]
    table.data = torch.ones(1)
    with fails(IndexError, "out of range"):
        batches.next_subgraph()


def test_an_epoch_can_be_closed_twice_and_not_copied():
    batches = start()
    with fails(RuntimeError, "cannot be pickled"):
        copy.deepcopy(batches)
    batches.close()
    batches.close()
    with fails(RuntimeError, "closed"):
        batches.next_subgraph()
