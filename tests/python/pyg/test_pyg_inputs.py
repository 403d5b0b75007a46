"""``graphbolt.pyg`` takes what PyG takes, and its errors name the user's own arguments."""

import numpy as np
import pytest
import torch
from pyg_support import WRITES, Data, HeteroData, pairs, plain_data, pyg, typed_data

from graphbolt.pyg import LinkNeighborLoader, NeighborLoader


def first(loader):
    return next(iter(loader))


@pytest.mark.parametrize(
    "seeds",
    [
        torch.tensor([[3], [5]]),
        np.array([[3], [5]]),
        torch.tensor([3, 5], dtype=torch.uint8),
        torch.tensor([3, 5], dtype=torch.int16),
        np.array([3, 5], dtype=np.uint32),
        np.array([3.0, 5.0]),
        pyg.EdgeIndex([[3, 5], [0, 0]])[0],
        torch.isin(torch.arange(25), torch.tensor([3, 5])).view(-1, 1),
    ],
)
def test_forms_of_seeds(seeds):
    data = typed_data()
    data["author"].time = torch.arange(25)
    batch = first(NeighborLoader(data, [0], ("author", seeds), time_attr="time", batch_size=2))
    assert batch["author"].n_id.tolist() == [3, 5]
    assert first(NeighborLoader(plain_data(), [0], seeds, batch_size=2)).n_id.tolist() == [3, 5]


@pytest.mark.parametrize(
    "form", [np.array, torch.tensor, tuple, lambda it: [np.int8(count) for count in it]]
)
def test_forms_of_fanouts(form):
    def edges(data, seeds, fanouts):
        return NeighborLoader(data, fanouts, seeds, seed=0)(range(9)).num_edges

    data = plain_data()
    assert edges(data, None, form([3, 2])) == edges(data, None, [3, 2])
    data = typed_data()
    by_type = dict.fromkeys(data.edge_types, form([3, 2]))
    assert edges(data, "paper", by_type) == edges(data, "paper", [3, 2])


@pytest.mark.parametrize("form", [torch.tensor, np.array, list])
def test_times_in_a_column(form):
    edges = torch.tensor([[1, 2], [0, 0]])
    data = Data(edge_index=edges, t=torch.tensor([[3], [7]]), num_nodes=3)
    assert first(NeighborLoader(data, [5], [0], form([[5]]), time_attr="t")).e_id.tolist() == [0]
    options = {"time_attr": "t", "edge_label_time": form([[5], [9]]), "neg_sampling": "triplet"}
    assert set(first(LinkNeighborLoader(data, [5], **options)).e_id.tolist()) == {0}


def test_a_mask_picks_the_times_of_its_own_nodes():
    data = plain_data()
    data.time = torch.arange(60)
    batch = first(NeighborLoader(data, [1], data.time == 40, data.time, time_attr="time"))
    assert (batch.n_id[0], batch.seed_time.tolist()) == (40, [40])


@pytest.mark.parametrize(
    "form",
    [
        pyg.EdgeIndex,
        lambda it: tuple(pyg.EdgeIndex(it)),
        lambda it: it.to(torch.uint8),
        lambda it: it.numpy().astype(np.int16),
        torch.Tensor.tolist,
    ],
)
def test_forms_of_targets(form):
    targets = torch.tensor([[3, 4, 9], [5, 5, 0]])
    batch = LinkNeighborLoader(plain_data(), [1], form(targets), neg_sampling="binary")(range(3))
    assert torch.equal(batch.n_id[batch.edge_label_index[:, :3]], targets)
    batch = LinkNeighborLoader(typed_data(), [1], (WRITES, form(targets)))(range(3))
    assert torch.equal(batch["paper"].n_id[batch[WRITES].edge_label_index[1]], targets[1])


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_targets_default_to_the_edges_of_an_adj_t(layout):
    adj_t = torch.tensor([[0.0, 1, 0], [0, 0, 0], [1, 1, 0]]).to_sparse(layout=layout)
    batch = LinkNeighborLoader(Data(adj_t=adj_t), [1])(range(3))
    assert sorted(batch.n_id[batch.edge_label_index].t().tolist()) == [[0, 2], [1, 0], [1, 2]]
    data = HeteroData(author={"num_nodes": 3}, paper={"num_nodes": 3})
    data[WRITES].adj_t = adj_t
    for targets in (WRITES, (WRITES, None), WRITES[::2]):
        batch = LinkNeighborLoader(data, [1], targets)(range(3))
        assert sorted(batch["paper"].n_id[batch[WRITES].edge_label_index[1]]) == [0, 2, 2]


@pytest.mark.parametrize("kind", ["directional", "bidirectional", "induced"])
def test_positions_are_int64_on_an_int32_graph(kind):
    options = {"subgraph_type": kind, "disjoint": kind != "induced", "neg_sampling": "binary"}
    plain = LinkNeighborLoader(plain_data(torch.int32), [2], **options)(range(9))
    typed = LinkNeighborLoader(typed_data(torch.int32), [2], WRITES, **options)(range(9))
    names = ("edge_index", "edge_label_index", "batch", "e_id")
    stores = [*plain.stores, *typed.stores]
    assert {store[it].dtype for store in stores for it in names if it in store} == {torch.int64}


@pytest.mark.parametrize("form", [torch.ByteTensor, torch.LongTensor, torch.Tensor, np.array, list])
def test_a_mask_of_zeros_and_ones_is_not_read_as_ids(form):
    ones = [0, 0, 1, 1, 0] * 5
    with pytest.raises(ValueError, match=r"input_nodes.*mask.*bool"):
        NeighborLoader(typed_data(), [0], ("author", form(ones)))
    data = Data(num_nodes=25)
    with pytest.raises(ValueError, match="sampler="):
        NeighborLoader(data, [0], form(ones))
    loader = NeighborLoader(data, [0], [0, 1], sampler=ones, batch_size=25)
    assert first(loader).n_id.tolist() == ones
    assert len(NeighborLoader(Data(num_nodes=2), [0], form([0, 1]))) == 2


def test_no_guess_at_times_with_as_many_edges_as_nodes():
    edges, times = torch.tensor([[1, 2, 0], [0, 1, 2]]), torch.tensor([9, 1, 1])
    data = Data(edge_index=edges, num_nodes=3, t=times, node_t=times, edge_t=times)
    with pytest.raises(ValueError, match=r"as many.*'node_t' or 'edge_t'"):
        NeighborLoader(data, [1], [0], [5], time_attr="t")
    with pytest.raises(ValueError, match="as many"):
        LinkNeighborLoader(data, [1], edge_label_time=times, time_attr="t")
    assert pairs(NeighborLoader(data, [1], [0], [5], time_attr="node_t")([0])) == [(1, 0)]
    assert NeighborLoader(data, [1], [0], [5], time_attr="edge_t")([0]).num_edges == 0
    # Seeds with no time of their own can only mean the nodes' times.
    loader = NeighborLoader(data, [1], time_attr="t")
    assert pairs(loader([0])) == [(1, 0)]
    with pytest.raises(ValueError, match="as many"):
        loader.node_sampler.sample_from_nodes(pyg.sampler.NodeSamplerInput(None, edges[0], times))


def test_weights_stay_the_edges_with_as_many_edges_as_nodes():
    edges = torch.tensor([[1, 2, 0], [0, 1, 2]])
    data = Data(edge_index=edges, num_nodes=3, w=torch.tensor([1.0, 2.0, 3.0]))
    assert NeighborLoader(data, [1], weight_attr="w")([1]).w.tolist() == [2.0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_nodes": torch.zeros(2, 2).long()}, "input_nodes must have shape"),
        ({"input_nodes": [0.5]}, "input_nodes must hold integers"),
        ({"input_nodes": [-1], "time_attr": "x"}, "input_nodes holds -1"),
        ({"input_time": [1, 2], "time_attr": "x"}, "input_time has 2 values"),
        ({"input_time": torch.full((60,), torch.nan), "time_attr": "x"}, "input_time holds NaN"),
        ({"num_neighbors": np.array([-3])}, "num_neighbors holds -3"),
        ({"weight_attr": "price"}, "price"),
        ({"time_attr": "short"}, "time_attr = 'short'"),
        ({"data": Data(edge_index=torch.tensor([[0], [5]]), num_nodes=2)}, "edge_index"),
        ({"edge_label_index": torch.tensor([[0], [60]])}, r"edge_label_index\[1\] holds 60"),
        ({"edge_label_index": torch.zeros(3, 2).long()}, "edge_label_index must have shape"),
        ({"edge_label_index": None, "data": typed_data()}, "edge_label_index must be an edge type"),
        ({"edge_label_time": [1], "time_attr": "x"}, "edge_label_time has 1 values"),
    ],
)
def test_an_error_names_the_argument(options, message):
    data = plain_data()
    data.price, data.short = -torch.ones(300), torch.ones(7)
    kind = LinkNeighborLoader if "edge_label" in next(iter(options)) else NeighborLoader
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        first(kind(**{"data": data, "num_neighbors": [2]} | options))
