"""``graphbolt.pyg.Node2Vec``."""

import copy
import pickle

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit, assert_uniform
from pyg_support import pyg

from graphbolt.pyg import Node2Vec

PATH = torch.tensor([[0, 1, 2], [1, 2, 3]])


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_windows_and_dead_ends(dtype):
    model = Node2Vec(PATH.to(dtype), 8, walk_length=4, context_size=3, num_nodes=5)
    assert (str(model), model().shape) == ("Node2Vec(5, 8)", (5, 8))
    assert list(model.state_dict()) == ["embedding.weight"]
    windows = model.pos_sample(torch.tensor([0, 2, 4]))
    assert windows.dtype == torch.int64
    assert windows.tolist() == [[0, 1, 2], [2, 3, 3], [4, 4, 4], [1, 2, 3], [3, 3, 3], [4, 4, 4]]


def test_walks_follow_p_and_q():
    edges = pyg.utils.to_undirected(torch.tensor([[0, 0, 1, 1], [1, 2, 2, 3]]))
    model = Node2Vec(edges, 2, 3, 3, walks_per_node=6000, p=0.5, q=4)
    chances = {(0, 1, 0): 2 / 6.5, (0, 1, 2): 1 / 6.5, (0, 1, 3): 0.25 / 6.5}
    chances |= {(0, 2, 0): 2 / 6, (0, 2, 1): 1 / 6}
    assert_outcomes_fit(model.pos_sample(torch.tensor([0])), chances)


def test_negatives_are_uniform():
    model = Node2Vec(PATH, 2, 3, 3, walks_per_node=100, num_negative_samples=10)
    windows = model.neg_sample(torch.tensor([3, 1]))
    assert windows[:, 0].tolist() == [3, 1] * 1000
    assert_uniform(windows[:, 1] * 4 + windows[:, 2], 16)


def test_training_tells_two_cliques_apart():
    clique = torch.ones(5, 5).nonzero().t()
    model = Node2Vec(torch.cat([clique, clique + 5], 1), 4, 6, 3, walks_per_node=5, sparse=True)
    optimizer = torch.optim.SparseAdam(model.parameters(), lr=0.1)
    for _ in range(30):
        for positives, negatives in model.loader(batch_size=5, shuffle=True):
            optimizer.zero_grad()
            model.loss(positives, negatives).backward()
            optimizer.step()
    scores = model() @ model().t()
    assert min(scores[:5, :5].min(), scores[5:, 5:].min()) > scores[:5, 5:].max()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize(
    "convert", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it)), torch.jit.script]
)
def test_copies_and_scripts_sample_the_same(convert):
    model = Node2Vec(torch.randint(9, (2, 15)), 4, 5, 2, q=0.5, num_nodes=9)
    results = []
    for each in (model, convert(model)):
        torch.manual_seed(1)
        positives, negatives = each.sample(torch.arange(9))
        results.append((positives, negatives, each.loss(positives, negatives)))
    torch.testing.assert_close(*results)


def test_an_edge_index_object_gives_its_size():
    assert Node2Vec(pyg.EdgeIndex(PATH, sparse_size=(7, 7)), 2, 2, 2).num_nodes == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context_size": 4}, "context_size"),
        ({"p": 0}, "p and q"),
        ({"edge_index": PATH.t()}, "shape"),
    ],
)
def test_errors(options, message):
    given = {"edge_index": PATH, "embedding_dim": 2, "walk_length": 3, "context_size": 2}
    with pytest.raises(ValueError, match=message):
        Node2Vec(**given | options)


def test_it_pickles_under_its_public_name():
    pickled = pickle.dumps(Node2Vec(PATH, 2, 2, 2), protocol=2)
    assert b"cgraphbolt.pyg\nNode2Vec\n" in pickled
    assert b"_node2vec" not in pickled


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32])
def test_narrow_integers_as_starts(dtype):
    model = Node2Vec(PATH, 2, 2, 2)
    for batch in (np.array([2, 0], dtype), torch.from_numpy(np.array([2, 0], dtype))):
        positives, negatives = model.sample(batch)
        assert (positives.tolist(), negatives[:, 0].tolist()) == ([[2, 3], [0, 1]], [2, 0])
        assert positives.dtype == negatives.dtype == torch.int64


@pytest.mark.parametrize("method", ["sample", "pos_sample", "neg_sample"])
@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ([0, 4], RuntimeError, "batch holds 4, but there are 4 nodes"),
        ([-1, 0], RuntimeError, "batch holds -1"),
        ([0.5], TypeError, "batch must hold node ids"),
        ([True], TypeError, "batch must hold node ids"),
        ([[0, 1]], ValueError, r"batch must be 1-D, but has shape \[1, 2\]"),
    ],
)
def test_bad_starts(method, batch, error, message):
    with pytest.raises(error, match=message):
        getattr(Node2Vec(PATH, 2, 2, 2), method)(torch.tensor(batch))
