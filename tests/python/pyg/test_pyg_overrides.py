"""What a PyG user overrides, sets or passes in another form takes effect."""

import numpy as np
import pytest
import torch
from pyg_support import Data, HeteroData

from graphbolt.pyg import NeighborLoader, Node2Vec

EDGES = torch.tensor([[1, 2, 2, 3], [0, 0, 1, 2]])


def typed_data():
    data = HeteroData()
    data["a"].num_nodes = 4
    data["a", "to", "a"].edge_index = EDGES
    return data


@pytest.mark.parametrize("method", ["sample", "pos_sample", "neg_sample"])
def test_a_seeded_walk_loader_calls_overrides(method):
    draws = []

    def override(self, batch):
        draws.append(torch.rand(()).item())
        return getattr(Node2Vec, method)(self, batch)

    model = type("Custom", (Node2Vec,), {method: override})(EDGES, 2, 3, 2)
    state = torch.get_rng_state()
    for _ in range(2):
        list(model.loader(batch_size=2, seed=0))
    assert len(set(draws)) == 2
    assert draws[:2] == draws[2:]
    assert torch.equal(torch.get_rng_state(), state)


def test_setting_the_samplers_options():
    loader = NeighborLoader(Data(edge_index=EDGES, num_nodes=4), [5], [0, 1], batch_size=2)
    sampler = loader.node_sampler
    sampler.subgraph_type = "bidirectional"
    assert sampler.subgraph_type.value == "bidirectional"
    assert next(iter(loader)).num_edges == 6
    sampler.subgraph_type, sampler.disjoint = "directional", True
    assert sorted(next(iter(loader)).n_id.tolist()) == [0, 1, 1, 2, 2]
    with pytest.raises(ValueError, match="induced"):
        sampler.subgraph_type = "induced"
    sampler.disjoint, sampler.replace = False, True
    assert next(iter(loader)).num_edges == 10


def test_reading_the_samplers_attributes():
    data = Data(edge_index=EDGES, num_nodes=4, time=torch.arange(4))
    it = NeighborLoader(data, [5], time_attr="time").node_sampler
    it.disjoint = False
    assert (it.num_nodes, it.is_temporal, it.is_hetero, it.disjoint) == (4, True, False, True)
    it = NeighborLoader(typed_data(), [5], "a").node_sampler
    assert (it.num_nodes, it.is_temporal, it.is_hetero) == ({"a": 4}, False, True)
    assert (it.node_types, it.edge_types) == (["a"], [("a", "to", "a")])


@pytest.mark.parametrize("form", [np.array, list])
def test_a_mask_that_is_not_a_tensor(form):
    mask = form([False, False, True, True])
    loader = NeighborLoader(Data(edge_index=EDGES, num_nodes=4), [0], mask, batch_size=4)
    assert next(iter(loader)).n_id.tolist() == [2, 3]
    loader = NeighborLoader(typed_data(), [0], ("a", mask), batch_size=4)
    assert next(iter(loader))["a"].n_id.tolist() == [2, 3]
