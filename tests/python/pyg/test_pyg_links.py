"""``graphbolt.pyg.LinkNeighborLoader``."""

import pytest
import torch
from chi_square import assert_counts_fit, assert_outcomes_fit
from pyg_support import (
    CITES,
    WRITES,
    WRITTEN,
    Data,
    HeteroData,
    assert_is_part_of,
    plain_data,
    pyg,
    random_edges,
    typed_data,
)

from graphbolt.pyg import LinkNeighborLoader

EVERY_KIND = pytest.mark.parametrize("key", [None, CITES, WRITES, WRITTEN])


def stores(data, key):
    """Those of the target edges, their sources and their destinations."""
    return (data, data, data) if key is None else (data[key], data[key[0]], data[key[2]])


@EVERY_KIND
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize(("ratio", "extra"), [(None, 0), (0.3, 3), (2, 16)])
def test_binary(key, dtype, disjoint, ratio, extra):
    data = plain_data(dtype) if key is None else typed_data(dtype)
    loader = LinkNeighborLoader(
        data, [2, 2], key, neg_sampling_ratio=ratio, disjoint=disjoint, batch_size=8, shuffle=True
    )
    assert str(loader) == "LinkNeighborLoader()"
    batch = next(iter(loader))
    assert_is_part_of(data, batch)
    links, source, target = stores(batch, key)
    row, col = links.edge_label_index
    assert (len(row), links.e_id.dtype) == (8 + extra, torch.int64)
    ends = torch.stack([source.n_id[row[:8]], target.n_id[col[:8]]])
    assert torch.equal(ends, stores(data, key)[0].edge_index[:, links.input_id])
    if ratio:
        assert links.edge_label.tolist() == [1.0] * 8 + [0.0] * extra
    else:
        assert "edge_label" not in links
    if disjoint:
        owners = [at % 8 for at in range(8 + extra)]
        assert source.batch[row].tolist() == target.batch[col].tolist() == owners
    else:
        assert len(source.n_id.unique()) == source.num_nodes


@EVERY_KIND
@pytest.mark.parametrize("temporal", [False, True])
@pytest.mark.parametrize(("amount", "shape"), [(1, (8,)), (3, (8, 3))])
def test_triplets(key, temporal, amount, shape):
    data = plain_data() if key is None else typed_data()
    edge_index, options = stores(data, key)[0].edge_index, {}
    if temporal:
        for store in data.node_stores:
            store.time = torch.arange(store.num_nodes)
        options = {"time_attr": "time", "edge_label_time": edge_index.amax(0)}
    negatives = {"mode": "triplet", "amount": amount}
    batch = LinkNeighborLoader(data, [2, 2], key, neg_sampling=negatives, **options)(range(8))
    assert_is_part_of(data, batch)
    links, source, target = stores(batch, key)
    assert source.n_id[source.src_index].tolist() == edge_index[0, :8].tolist()
    assert target.n_id[target.dst_pos_index].tolist() == edge_index[1, :8].tolist()
    assert target.dst_neg_index.shape == shape
    assert "edge_label_index" not in links
    if temporal:
        owners = target.batch[target.dst_neg_index].view(8, amount)
        assert owners.tolist() == [[at] * amount for at in range(8)]
        assert source.seed_time.tolist() == edge_index.amax(0)[:8].tolist()
        for store in batch.node_stores:
            assert (store.time <= source.seed_time[store.batch]).all()


def test_labels_make_room_for_negatives_and_targets_stay():
    data = plain_data()
    labels = torch.arange(300) % 3
    batch = LinkNeighborLoader(data, [-1], edge_label=labels, neg_sampling="binary")(range(4))
    assert batch.edge_label.tolist() == [1, 2, 3, 1, 0, 0, 0, 0]
    assert {0, 1, 2, 3} <= set(batch.e_id.tolist())


def test_edge_times_include_the_target():
    data = plain_data()
    data.edge_time = torch.arange(300)
    options = {"time_attr": "edge_time", "edge_label_time": data.edge_time}
    batch = LinkNeighborLoader(data, [-1, -1], neg_sampling_ratio=0.5, **options)([90, 200])
    assert batch.edge_label_time.tolist() == [90, 200, 90]
    owners = batch.batch[batch.edge_index[1]]
    assert [int(batch.edge_time[owners == at].max()) for at in (0, 1)] == [90, 200]


def negatives(data, sampling, count=4000, **options):
    """Rows of ``(src, dst)``: the negatives of many copies of one edge."""
    targets = torch.zeros(2, count, dtype=torch.long)
    batch = LinkNeighborLoader(data, [], targets, neg_sampling=sampling, **options)(range(count))
    return batch.n_id[batch.edge_label_index[:, count:]].t()


def test_negatives_are_uniform_or_weighted_at_each_end():
    weights = torch.tensor([1.0, 0.0, 3.0])
    drawn = negatives(Data(num_nodes=3), {"mode": "binary", "dst_weight": weights})
    assert_outcomes_fit(drawn, {(a, b): (1 + b) / 11 for a in range(3) for b in (0, 2) if a or b})
    drawn = negatives(Data(num_nodes=3), {"mode": "binary", "src_weight": weights})
    assert_outcomes_fit(drawn, {(a, b): (1 + a) / 11 for a in (0, 2) for b in range(3) if a or b})


@pytest.mark.parametrize(
    ("now", "sources", "targets"),
    [(5, [3 / 11, 0, 4 / 11, 4 / 11], [2 / 11, 0, 0, 9 / 11]), (0, [0, 0, 1, 0], [0, 0, 0, 1])],
)
def test_negatives_exist_by_the_time_of_their_edge(now, sources, targets):
    data = Data(num_nodes=4, time=torch.tensor([5, 9, 1, 3]))
    sampling = {"mode": "binary", "dst_weight": torch.tensor([1.0, 5.0, 0.0, 3.0])}
    drawn = negatives(data, sampling, time_attr="time", edge_label_time=torch.full((4000,), now))
    assert_counts_fit(drawn[:, 0].bincount(minlength=4), sources)
    assert_counts_fit(drawn[:, 1].bincount(minlength=4), targets)


def test_a_subclass_draws_its_own_negatives():
    class Fixed(pyg.sampler.NegativeSampling):
        def sample(self, num_samples, endpoint, num_nodes=None):
            return torch.full((num_samples,), 1 if endpoint == "src" else 2)

    assert negatives(Data(num_nodes=3), Fixed("binary"), count=2).tolist() == [[1, 2]] * 2


@pytest.mark.parametrize("kind", ["directional", "bidirectional", "induced"])
def test_targets_of_a_type_that_the_graph_lacks(kind):
    targets = random_edges(9, 9, 5)
    data = HeteroData(paper={"num_nodes": 9})
    loader = LinkNeighborLoader(data, [], (("paper", "paper"), targets), subgraph_type=kind)
    batch = loader(range(5))
    assert torch.equal(batch["paper"].n_id[batch["paper", "paper"].edge_label_index], targets)


def test_targets_in_an_edge_index_object():
    data = plain_data()
    expected = data.edge_index[:, :3]
    data.edge_index = pyg.EdgeIndex(data.edge_index)
    batch = LinkNeighborLoader(data, [2], neg_sampling_ratio=1)(range(3))
    assert torch.equal(batch.n_id[batch.edge_label_index[:, :3]], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_attr": "x"}, "edge_label_time"),
        ({"edge_label_time": torch.arange(300)}, "time_attr"),
        ({"neg_sampling": "triplet", "edge_label": torch.ones(300)}, "edge_label"),
        ({"neg_sampling": {"mode": "binary", "src_weight": torch.ones(3)}}, "src_weight"),
        ({"neg_sampling": {"mode": "binary", "dst_weight": torch.zeros(60)}}, "dst_weight"),
        ({"neg_sampling": {"mode": "binary", "dst_weight": torch.arange(60) - 1}}, "dst_weight"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        LinkNeighborLoader(plain_data(), [2], **options)([0])
