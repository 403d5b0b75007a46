"""``graphbolt.pyg.NeighborLoader``."""

import itertools

import numpy as np
import pytest
import torch
from chi_square import assert_counts_fit, assert_outcomes_fit
from pyg_support import (
    CITES,
    WRITES,
    WRITTEN,
    Data,
    HeteroData,
    as_stores,
    assert_is_part_of,
    pairs,
    plain_data,
    pyg,
    random_edges,
    relations,
    typed_data,
)

from graphbolt.pyg import NeighborLoader, _features

WIDTHS = [torch.int64, torch.int32]
GREATEST = 2**63 - 1


def star(leaves, **attributes):
    """Edge ``i`` runs from node ``i + 1`` to node 0."""
    edge_index = torch.tensor([list(range(1, leaves + 1)), [0] * leaves])
    return Data(edge_index=edge_index, num_nodes=leaves + 1, **attributes)


def draws(data, fanout, count=3000, **options):
    """A row of edge ids for each of many independent samples at node 0."""
    batch = NeighborLoader(data, [fanout], [0] * count, **options)(range(count))
    return batch.e_id.view(count, fanout)


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("filter_per_worker", [None, False])
def test_an_epoch(dtype, filter_per_worker):
    data = plain_data(dtype)
    loader = NeighborLoader(data, [3, 2], batch_size=25, filter_per_worker=filter_per_worker)
    assert (str(loader), len(loader)) == ("NeighborLoader()", 3)
    assert isinstance(loader, pyg.loader.NeighborLoader)
    degrees = data.edge_index[1].bincount(minlength=60)
    for start, batch in zip(range(0, 60, 25), loader, strict=True):
        seeds = list(range(start, min(start + 25, 60)))
        assert batch.n_id[: batch.batch_size].tolist() == batch.input_id.tolist() == seeds
        assert_is_part_of(data, batch)
        assert (batch.n_id.dtype, batch.edge_index.dtype) == (dtype, torch.int64)
        assert batch.e_id.dtype == torch.int64
        assert sum(batch.num_sampled_nodes) == len(batch.n_id.unique()) == batch.num_nodes
        assert batch.num_sampled_edges[0] == degrees[seeds].clamp(max=3).sum()
        assert sum(batch.num_sampled_edges) == batch.num_edges
        assert not {"batch", "seed_time"} & set(batch.keys())


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("disjoint", [False, True])
def test_a_typed_epoch(dtype, disjoint):
    data = typed_data(dtype)
    fanouts = {CITES: [2, 0], WRITES: [2, 2], WRITTEN: [0, 3]}
    loader = NeighborLoader(data, fanouts, "paper", batch_size=8, disjoint=disjoint)
    assert len(loader) == 5
    for batch in loader:
        assert_is_part_of(data, batch)
        assert batch["paper"].n_id[:8].tolist() == batch["paper"].input_id.tolist()
        assert batch["author"].num_sampled_nodes[0] == 0
        assert batch[CITES].num_sampled_edges[1] == batch[WRITTEN].num_sampled_edges[0] == 0
        assert ("batch" in batch["author"]) == disjoint


def test_fanouts_with_a_default_and_changed_later():
    fanouts = pyg.sampler.NumNeighbors({CITES: [0]}, default=[-1])
    loader = NeighborLoader(typed_data(), fanouts, "paper")
    batch = loader(range(40))
    assert (batch[CITES].num_edges, batch[WRITES].num_edges) == (0, 90)
    loader.node_sampler.num_neighbors = [-1]
    batch = loader(range(40))
    assert batch[CITES].num_edges == 120


def test_a_mask_gives_node_ids_as_input_ids():
    mask = torch.arange(60) % 20 == 3
    assert NeighborLoader(plain_data(), [1], mask)([0, 2]).input_id.tolist() == [3, 43]
    assert NeighborLoader(plain_data(), [1], mask.nonzero()[:, 0])([2]).input_id.tolist() == [2]


@pytest.mark.parametrize("kind", ["directional", "induced"])
def test_repeated_seeds_each_get_their_edges(kind):
    data = plain_data()
    batch = NeighborLoader(data, [-1], [7, 7, 9, 7], subgraph_type=kind)(range(4))
    assert batch.n_id[:4].tolist() == [7, 7, 9, 7]
    assert_is_part_of(data, batch)
    for at, node in enumerate([7, 7, 9, 7]):
        expected = (data.edge_index[1] == node).nonzero()[:, 0]
        assert batch.e_id[batch.edge_index[1] == at].tolist() == expected.tolist()


def test_disjoint_subgraphs_are_those_of_each_seed_alone():
    data, seeds = plain_data(), [4, 9, 4]
    batch = NeighborLoader(data, [-1, -1], seeds, disjoint=True)(range(3))
    assert_is_part_of(data, batch)
    for at in range(3):
        alone = NeighborLoader(data, [-1, -1], seeds)([at])
        assert batch.n_id[batch.batch == at].tolist() == alone.n_id.tolist()


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("make", [plain_data, typed_data])
def test_induced_has_every_edge_between_its_nodes(make, dtype):
    data = make(dtype)
    seeds = None if make is plain_data else "paper"
    batch = NeighborLoader(data, [2, 1], seeds, subgraph_type="induced")(range(6))
    assert_is_part_of(data, batch)
    for whole, part, source, target in relations(data, batch):
        src, dst = whole.edge_index
        inside = torch.isin(src, source.n_id) & torch.isin(dst, target.n_id)
        assert sorted(part.e_id.tolist()) == inside.nonzero()[:, 0].tolist()


def test_directed_false_means_induced():
    with pytest.warns(UserWarning, match="induced"):
        loader = NeighborLoader(plain_data(), [0], directed=False)
    assert loader(range(60)).num_edges == 300


@pytest.mark.parametrize(("dtype", "nodes"), [(torch.int64, 60), (torch.int32, 70_000)])
def test_bidirectional_adds_the_reverses(dtype, nodes):
    data = plain_data(dtype, nodes)
    kind = pyg.sampler.base.SubgraphType.bidirectional
    batch = NeighborLoader(data, [-1], subgraph_type=kind)(range(nodes))
    edges = set(map(tuple, data.edge_index.t().tolist()))
    assert pairs(batch) == sorted(edges | {edge[::-1] for edge in edges}, key=lambda it: it[::-1])
    assert batch.edge_index.dtype == torch.int64


def test_typed_bidirectional_fills_the_reverse_type():
    batch = NeighborLoader(typed_data(), [2], "paper", subgraph_type="bidirectional")(range(5))
    assert batch[WRITES].num_edges > 0
    assert batch[WRITTEN].edge_index.tolist() == batch[WRITES].edge_index.flip(0).tolist()


def test_draws_are_uniform():
    chosen = draws(star(5), 2).sort().values
    assert_outcomes_fit(chosen, dict.fromkeys(itertools.combinations(range(5), 2), 1 / 10))
    repeats = draws(star(3), 2, replace=True).sort().values
    chances = {(a, b): (1 + (a < b)) / 9 for a in range(3) for b in range(a, 3)}
    assert_outcomes_fit(repeats, chances)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_draws_follow_weights(dtype):
    data = star(4, edge_weight=torch.tensor([1, 0, 3, 4], dtype=dtype))
    counts = draws(data, 1, weight_attr="edge_weight")[:, 0].bincount(minlength=4)
    assert_counts_fit(counts, [1 / 8, 0, 3 / 8, 4 / 8])


def test_an_edge_type_without_weights_is_sampled_too():
    data = typed_data()
    data[CITES].edge_weight = (torch.arange(120) < 50).float()
    batch = NeighborLoader(data, [99], "paper", weight_attr="edge_weight")(range(40))
    assert sorted(batch[CITES].e_id.tolist()) == list(range(50))
    assert batch[WRITES].num_edges == 90


@pytest.mark.parametrize(
    ("times", "now", "seen"),
    [
        ([3, 4, 5], 4, [0, 1]),
        ([3, 4, 5], 4.5, [0, 1]),
        ([-5, -4, -3], -4.5, [0]),
        ([3, 4, 5], GREATEST, [0, 1, 2]),
        ([3, 4, 5], float("inf"), [0, 1, 2]),
        ([3, GREATEST - 1, GREATEST], GREATEST, [0, 1, 2]),
        ([3, GREATEST - 1, GREATEST], GREATEST - 1, [0, 1]),
        ([2**60, 2**60 + 1, 2**60 + 2], 2**60 + 1, [0, 1]),
        ([0.1, 0.2, 0.3], 0.2, [0, 1]),
        ([0.5, 1.0, 1.5], 1, [0, 1]),
        ([0.1, 0.2, float("inf")], float("inf"), [0, 1, 2]),
    ],
)
def test_the_time_bound_includes_equality(times, now, seen):
    data, now = star(3, edge_time=torch.tensor(times)), torch.tensor([now])
    batch = NeighborLoader(data, [-1], [0], now, time_attr="edge_time")([0])
    assert sorted(batch.e_id.tolist()) == seen
    assert torch.equal(batch.seed_time, now)


def test_temporal_draws_are_uniform_or_the_last():
    data = star(5, time=torch.tensor([6, 9, 1, 6, 7, 3]))
    counts = draws(data, 1, time_attr="time")[:, 0].bincount(minlength=5)
    assert_counts_fit(counts, [0, 1 / 3, 1 / 3, 0, 1 / 3])
    last = draws(data, 2, count=5, time_attr="time", temporal_strategy="last")
    assert last.sort().values.tolist() == [[2, 4]] * 5


def test_each_seed_keeps_its_time_across_hops_and_types():
    data = typed_data()
    data["paper"].time = torch.randint(10, (40,))
    batch = NeighborLoader(data, [-1] * 3, "paper", time_attr="time")(range(40))
    assert_is_part_of(data, batch)
    papers = batch["paper"]
    assert (papers.time - data["paper"].time[papers.batch]).max() == 0
    assert batch[WRITES].num_sampled_edges[0] == 90


def test_times_on_a_type_that_is_no_source():
    data = typed_data()
    del data[CITES], data[WRITTEN]
    data["paper"].time = torch.arange(40)
    batch = NeighborLoader(data, [-1], "paper", time_attr="time")(range(40))
    assert len(batch["author"].batch) > 25
    assert batch[WRITES].num_edges == 90


def test_no_hops_and_no_edges():
    batch = NeighborLoader(plain_data(), [])([5, 2])
    assert (batch.n_id.tolist(), batch.edge_index.shape) == ([5, 2], (2, 0))
    assert (batch.num_sampled_nodes, batch.num_sampled_edges) == ([2], [])
    assert NeighborLoader(Data(num_nodes=4), [3])([1]).num_sampled_nodes == [1, 0]
    for fanouts in ([], [2], {}):
        batch = NeighborLoader(HeteroData(paper={"num_nodes": 4}), fanouts, "paper")([3])
        assert (batch["paper"].n_id.tolist(), batch.edge_types) == ([3], [])


@pytest.mark.parametrize("kind", ["directional", "bidirectional", "induced"])
def test_empty_and_unconnected_types(kind):
    data = typed_data()
    data["venue"].x = torch.arange(3)
    data[CITES].edge_index = torch.empty(2, 0, dtype=torch.long)
    del data[CITES].edge_attr
    batch = NeighborLoader(data, [2, 2], "paper", subgraph_type=kind)([0, 1])
    assert (batch["venue"].num_nodes, batch[CITES].num_edges) == (0, 0)
    batch = NeighborLoader(data, [2, 2], "venue", subgraph_type=kind)([2])
    assert (batch["venue"].x.tolist(), batch.num_nodes, batch.num_edges) == ([2], 1, 0)


def test_an_edge_index_object():
    data = plain_data()
    wrapped = data.clone()
    wrapped.edge_index = pyg.EdgeIndex(data.edge_index, sparse_size=(60, 60))
    assert_is_part_of(data, NeighborLoader(wrapped, [2, 2])([1, 2]))


@pytest.mark.filterwarnings("ignore:Sparse CS")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_a_sparse_adj_t_comes_back_in_its_layout(layout):
    dense = torch.rand(9, 12) * (torch.rand(9, 12) < 0.4)
    typed = HeteroData(author={"x": torch.arange(12)}, paper={"x": torch.arange(9)})
    typed[WRITES].adj_t = dense.to_sparse(layout=layout)
    plain = Data(adj_t=dense[:, :9].to_sparse(layout=layout))
    for data, seeds in [(typed, "paper"), (plain, None)]:
        batch = NeighborLoader(data, [-1], seeds)([4, 2, 7])
        ((whole, part, source, target),) = relations(data, batch)
        assert part.adj_t.layout == layout
        assert "edge_index" not in part
        expected = dense[target.n_id][:, source.n_id]
        expected[3:] = 0
        assert torch.equal(part.adj_t.to_dense(), expected)
        assert torch.equal(whole.adj_t.values()[part.e_id], expected[expected > 0])


@pytest.mark.parametrize("make", [plain_data, typed_data])
def test_our_gather_changes_nothing(make, monkeypatch):
    data = make()
    for store in data.node_stores:
        size = store.num_nodes
        store.image, store.strided = torch.rand(size, 2, 3), torch.rand(4, size).t()
        store.learned, store.array = torch.rand(size, 2, requires_grad=True), np.arange(size)
        store.n_id, store.batch = torch.arange(size) + 100, torch.zeros(size)
        store.pair_index, store.title, store.scale = torch.rand(2, size), "text", torch.tensor(2)
    seeds = None if make is plain_data else "paper"
    batches = []
    for limit in (0, 2**60):
        monkeypatch.setattr(_features, "MIN_BYTES", limit)
        batches.append(NeighborLoader(data, [3, 3], seeds, disjoint=True, seed=1)(range(9)))
    for ours, theirs in zip(batches[0].stores, batches[1].stores, strict=True):
        assert list(ours) == list(theirs)
        for name, value in theirs.items():
            if isinstance(value, torch.Tensor):
                torch.testing.assert_close(ours[name], value, rtol=0, atol=0)
                assert ours[name].requires_grad == value.requires_grad
            else:
                assert ours[name] == value


def test_features_are_read_when_a_batch_is_made():
    loader = NeighborLoader(plain_data(), [2])
    loader.data.x = torch.arange(60.0).view(-1, 1).repeat(1, 5000)
    batch = loader(range(30))
    assert batch.x[:, -1].tolist() == batch.n_id.tolist()


def test_transforms_and_a_sampler_of_indices():
    def drop_edges(out):
        out.row, out.col, out.edge = out.row[:1], out.col[:1], out.edge[:1]
        return out

    loader = NeighborLoader(
        plain_data(),
        [3],
        sampler=[5, 3, 8, 1],
        batch_size=2,
        transform_sampler_output=drop_edges,
        transform=lambda batch: (batch.x[:2].tolist(), batch.edge_attr.numel()),
    )
    assert list(loader) == [([5, 3], 1), ([8, 1], 1)]


def test_a_sampler_is_shared():
    data = plain_data()
    first = NeighborLoader(data, [-1])
    second = NeighborLoader(data, [0], neighbor_sampler=first.node_sampler, seed=3)
    assert second([4]).e_id.tolist() == first([4]).e_id.tolist() != []


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
@pytest.mark.parametrize("time_attr", [None, "time"])
@pytest.mark.parametrize("make", [plain_data, typed_data])
def test_feature_and_graph_stores(make, time_attr, layout):
    data = make()
    for store in data.node_stores:
        store.time = torch.randint(5, (store.num_nodes,))
    seeds = torch.arange(6) if make is plain_data else ("paper", torch.arange(6))
    expected, batch = (
        NeighborLoader(source, [-1, -1], seeds, time_attr=time_attr)(range(6))
        for source in (data, as_stores(data, layout))
    )
    for (_, *ours), (_, *theirs) in zip(
        *(relations(data, it) for it in (batch, expected)), strict=True
    ):
        assert sorted(pairs(*ours)) == sorted(pairs(*theirs))
        assert ours[1].x.tolist() == ours[1].n_id.tolist()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"subgraph_type": "both"}, ValueError, "subgraph_type"),
        ({"subgraph_type": "induced", "disjoint": True}, ValueError, "disjoint"),
        ({"temporal_strategy": "first"}, ValueError, "temporal_strategy"),
        ({"temporal_strategy": "last", "time_attr": "x", "weight_attr": "w"}, ValueError, "last"),
        ({"time_attr": "missing"}, ValueError, "time_attr = 'missing'"),
        ({"time_attr": "edge_attr"}, ValueError, "give input_time"),
        ({"input_time": torch.arange(60)}, ValueError, "time_attr"),
        ({"weight_attr": "missing"}, ValueError, "weight_attr = 'missing'"),
        ({"weight_attr": "x"}, ValueError, "each of the 300 edges"),
        ({"num_neighbors": 3}, TypeError, "num_neighbors"),
        ({"num_neighbors": [1.5]}, TypeError, "num_neighbors"),
        ({"num_neighbors": [-2]}, RuntimeError, "-2"),
        ({"num_neighbors": {CITES: [1]}}, ValueError, "num_neighbors"),
        ({"input_nodes": [60]}, RuntimeError, "60"),
        ({"seed": 1, "generator": torch.Generator()}, ValueError, "seed or generator"),
        ({"seed": 1, "neighbor_sampler": object()}, ValueError, "neighbor_sampler"),
        ({"fanouts": [1]}, TypeError, "fanouts"),
        ({"data": random_edges(3, 3, 3)}, TypeError, "data must be"),
        ({"data": Data(adj=torch.eye(3).to_sparse())}, ValueError, "adj"),
    ],
)
def test_errors(options, error, message):
    with pytest.raises(error, match=message):
        NeighborLoader(**{"data": plain_data(), "num_neighbors": [2]} | options)([0])


def test_typed_errors():
    data = typed_data()
    with pytest.raises(ValueError, match="hops"):
        NeighborLoader(data, {CITES: [1], WRITES: [1, 1], WRITTEN: [1]}, "paper")
    with pytest.raises(ValueError, match="rev_writes"):
        NeighborLoader(data, {CITES: [1], WRITES: [1]}, "paper")
    with pytest.raises(ValueError, match="input_nodes has the node type 'venue'"):
        NeighborLoader(data, [1], ("venue", [0]))([0])
    data["paper"].time, data[CITES].time = torch.arange(40), torch.arange(120)
    with pytest.raises(ValueError, match="both"):
        NeighborLoader(data, [1], "paper", time_attr="time")
