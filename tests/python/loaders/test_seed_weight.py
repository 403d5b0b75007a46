"""Epochs that are drawn by `seed_weight`."""

import numpy as np
import pytest
import torch
from chi_square import assert_counts_fit
from helpers import fails

import graphbolt as gb

RING = gb.Graph.from_edges(range(50), [*range(1, 50), 0])


def drawn(loader):
    return [it.input_ids.tolist() for it in loader]


@pytest.mark.parametrize("kind", [gb.NodeLoader, gb.LinkLoader])
def test_an_epoch_has_as_many_as_were_given_in_proportion(kind):
    weights, ids = np.arange(20_000) % 5, np.arange(20_000) % 50
    inputs = ids if kind is gb.NodeLoader else (ids, ids)
    loader = kind(RING, inputs, [0], batch_size=20_000, seed_weight=weights, seed=1)
    (first,), (second,) = drawn(loader), drawn(loader)
    assert len(first) == 20_000
    assert first != second
    assert_counts_fit(np.bincount(weights[first]), np.arange(5) / 10)


def test_types_are_drawn_together():
    graph = gb.Graph.from_typed_edges({("a", "to", "b"): ([2999], [999])})
    weights = {"b": torch.full([1000], 9), "a": torch.ones(3000, dtype=torch.bool)}
    (batch,) = gb.NodeLoader(graph, None, [1], batch_size=4000, seed_weight=weights, seed=1)
    assert_counts_fit([batch.batch_size[key] for key in "ab"], [0.25, 0.75])
    with fails(ValueError, "just the types"):
        gb.NodeLoader(graph, None, [1], seed_weight={"a": weights["a"]})


def test_shards_share_one_draw_and_an_epoch_resumes():
    def loader(**options):
        return gb.NodeLoader(RING, None, [1], batch_size=5, **{"seed_weight": range(50)} | options)

    whole = drawn(loader(seed=1))
    assert [drawn(loader(seed=1, shard=(rank, 2))) for rank in range(2)] == [
        whole[::2],
        whole[1::2],
    ]
    with fails(ValueError, "needs a seed"):
        loader(shard=(0, 2))
    running, resumed = loader(), loader()
    batches = iter(running)
    next(batches)
    resumed.load_state_dict(state := running.state_dict())
    assert drawn(resumed) == drawn(batches)
    with fails(ValueError, "seed_weight"):
        loader(seed_weight=None, shuffle=True).load_state_dict(state)


def test_bad_weights_are_refused_at_once():
    for mention, weights in [
        ("needs 2", [1]),
        ("holds -1", [1, -1]),
        ("holds nan", [1, np.nan]),
        ("0 for all", [0, 0]),
    ]:
        with fails(ValueError, mention):
            gb.NodeLoader(RING, [3, 4], [1], seed_weight=weights)
    assert drawn(gb.NodeLoader(RING, [], [1], seed_weight=[])) == []
