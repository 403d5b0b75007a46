"""PyG's HGT, GraphSAINT, ShaDow and Cluster-GCN samplers and its walk models, after ``enable``."""

import collections
import itertools
import pickle

import exact
import pytest
import torch
from chi_square import assert_counts_fit, assert_outcomes_fit
from pyg_support import (
    Data,
    HeteroData,
    assert_is_part_of,
    enabled,  # noqa: F401
    plain_data,
    pyg,
    typed_data,
)

pytestmark = pytest.mark.usefixtures("enabled")

loaders = pyg.loader


def among(edge_index, sources, destinations):
    is_kept = torch.isin(edge_index[0], sources) & torch.isin(edge_index[1], destinations)
    return is_kept.nonzero().view(-1).tolist()


def assert_is_sorted_subgraph(data, batch, owners=None):
    """A batch of `plain_data`, with all the edges within each of its graphs."""
    assert batch.x[batch.edge_index].equal(data.edge_index[:, batch.edge_attr])
    assert batch.edge_index.t().tolist() == sorted(batch.edge_index.t().tolist())
    owners = torch.zeros_like(batch.x) if owners is None else owners
    for owner in owners.unique():
        nodes, edges = (
            batch.x[owners == owner],
            batch.edge_attr[owners[batch.edge_index[0]] == owner],
        )
        assert nodes.equal(nodes.unique())
        assert sorted(edges.tolist()) == among(data.edge_index, nodes, nodes)


def test_hgt_gives_so_many_nodes_of_each_type_and_the_edges_among_them():
    data = typed_data()
    counts = {"paper": [3, 2], "author": [4, 1]}
    for batch in loaders.HGTLoader(data, counts, "paper", batch_size=10):
        assert_is_part_of(data, batch)
        assert set(batch["paper"].keys()) == {"x", "n_id", "input_id", "batch_size"}
        assert batch["paper"].n_id[:10].equal(batch["paper"].input_id)
        assert [len(store.n_id.unique()) for store in batch.node_stores] == [15, 5]
        for key, store in batch.edge_items():
            expected = among(data[key].edge_index, batch[key[0]].n_id, batch[key[2]].n_id)
            assert sorted(store.e_id.tolist()) == expected
    with pytest.raises(ValueError, match=r"num_samples has the node types \['book'\]"):
        loaders.HGTLoader(data, {"book": [1]}, "paper")


def test_hgt_draws_by_the_square_of_the_budget_and_keeps_what_is_left_for_the_next_hop():
    edges = [(2, 0), (3, 0), (3, 1), (4, 1), (1, 0), (5, 2), (4, 3), (2, 1), (3, 1)]
    data = HeteroData(
        {"a": {"num_nodes": 6}, ("a", "to", "a"): {"edge_index": torch.tensor(edges).t()}}
    )

    def budgets(chosen):
        sums, degrees = collections.Counter(), collections.Counter(v for _, v in edges)
        for u, v in edges:
            if v in chosen and u not in chosen:
                sums[u] += 1 / degrees[v]
        return sums

    expected, first = collections.Counter(), budgets({0, 1})
    squares = tuple(it**2 for it in first.values())
    for picks, chance in exact.distribution((1,) * 3, squares, 2, False, False).items():
        pair = sorted(itertools.compress(first, picks))
        second = budgets({0, 1, *pair})
        for node, budget in second.items():
            expected[pair[0], pair[1], node] += (
                chance * budget**2 / sum(it**2 for it in second.values())
            )

    sampler = pyg.sampler.HGTSampler(data, [2, 1])
    inputs = pyg.sampler.NodeSamplerInput(None, torch.tensor([0, 1]), input_type="a")
    drawn = [sampler.sample_from_nodes(inputs).node["a"].tolist() for _ in range(2000)]
    assert_outcomes_fit([(*sorted(it[2:4]), it[4]) for it in drawn], dict(expected))


SAINTS = {
    "node": lambda data, **options: loaders.GraphSAINTNodeSampler(data, 12, **options),
    "edge": lambda data, **options: loaders.GraphSAINTEdgeSampler(data, 8, **options),
    "walk": lambda data, **options: loaders.GraphSAINTRandomWalkSampler(data, 5, 3, **options),
}


@pytest.mark.parametrize("kind", SAINTS)
def test_saint_batches_and_their_factors(kind):
    data = plain_data()
    torch.manual_seed(3)
    loader = SAINTS[kind](data, num_steps=4, sample_coverage=3, log=False)
    for batch in loader:
        assert_is_sorted_subgraph(data, batch)
        assert batch.node_norm.equal(loader.node_norm[batch.x])
        assert batch.edge_norm.equal(loader.edge_norm[batch.edge_attr])

    torch.manual_seed(3)
    nodes, edges, steps = torch.zeros(60), torch.zeros(300), 0
    while nodes.sum() < 3 * 60 or steps % 4:
        drawn = loader._sample_nodes(loader._batch_size).unique()
        nodes[drawn] += 1
        edges[among(data.edge_index, drawn, drawn)] += 1
        steps += 1
    assert torch.allclose(loader.node_norm, steps / nodes.clamp(min=0.1) / 60)
    factors = (nodes[data.edge_index[0]] / edges).nan_to_num(nan=0.1, posinf=1e4)
    assert torch.allclose(loader.edge_norm, factors)


def test_saints_draws():
    src, dst = edge_index = torch.tensor([[2, 0, 0, 1, 2], [1, 1, 2, 2, 3]])
    data = Data(edge_index=edge_index, num_nodes=4)
    drawn = SAINTS["node"](data)._sample_nodes(5000).view(-1)
    assert_counts_fit(drawn.bincount(minlength=4), src.bincount(minlength=4) / 5)

    weights = (dst.bincount(minlength=4)[src] + src.bincount(minlength=4)[dst]).double()
    chances = zip(edge_index.flip(0).t().tolist(), (weights / weights.sum()).tolist(), strict=True)
    assert_outcomes_fit(SAINTS["edge"](data)._sample_nodes(5000), {tuple(k): p for k, p in chances})

    walks = loaders.GraphSAINTRandomWalkSampler(data, 1, 1)._sample_nodes(5000).view(-1, 2)
    steps = {
        (0, 1): 1 / 8,
        (0, 2): 1 / 8,
        (1, 2): 1 / 4,
        (2, 1): 1 / 8,
        (2, 3): 1 / 8,
        (3, 3): 1 / 4,
    }
    assert_outcomes_fit(walks, steps)


def test_a_saint_sampler_of_the_users_own_with_workers():
    class Busiest(loaders.GraphSAINTSampler):
        def _sample_nodes(self, batch_size):
            return self.adj.storage.rowcount().topk(batch_size).indices

    data = plain_data()
    (batch,) = Busiest(data, 20, sample_coverage=1, log=False, num_workers=1)
    assert_is_sorted_subgraph(data, batch)
    assert (batch.edge_norm == 1).all()


@pytest.mark.parametrize("replace", [False, True])
def test_shadow_gives_each_seed_its_sorted_subgraph(replace):
    data = plain_data()
    data.y, seeds = -data.x, torch.tensor([9, 3, 3, 50])
    (batch,) = loaders.ShaDowKHopSampler(data, 2, 3, seeds, replace, batch_size=4)
    assert_is_sorted_subgraph(data, batch, batch.batch)
    assert batch.x[batch.root_n_id].tolist() == (-batch.y).tolist() == seeds.tolist()
    assert batch.ptr.diff().equal(batch.batch.bincount())
    assert batch.num_graphs == 4

    (whole,) = loaders.ShaDowKHopSampler(data, 2, 99, seeds[:1], replace)
    assert whole.x.equal(pyg.utils.k_hop_subgraph(9, 2, data.edge_index)[0])


def test_shadow_draws_again_for_a_node_that_it_meets_again():
    """Node 0 has the neighbours 0, 1 and 2, and those two have none."""
    data = Data(x=torch.arange(3), edge_index=torch.tensor([[0, 1, 2], [0, 0, 0]]))
    (batch,) = loaders.ShaDowKHopSampler(data, 2, 1, torch.zeros(3000).long(), batch_size=3000)
    assert_counts_fit(batch.x[batch.ptr[1:] - 1].bincount(), [1 / 9, 4 / 9, 4 / 9])


def test_shadow_on_a_sparse_matrix():
    data = plain_data().coalesce()
    adj_t = pyg.utils.to_torch_csr_tensor(data.edge_index.flip(0), data.edge_attr + 1.0, (60, 60))
    first, second = (
        next(iter(loaders.ShaDowKHopSampler(it, 1, 99, batch_size=5)))
        for it in (data, Data(x=data.x, adj_t=adj_t))
    )
    assert second.adj_t.to_dense()[tuple(first.edge_index.flip(0))].equal(first.edge_attr + 1.0)
    assert second.adj_t._nnz() == first.num_edges


@pytest.mark.parametrize("recursive", [False, True])
def test_metis_finds_the_cliques_of_a_directed_graph_with_loops_and_repeats(recursive):
    order = torch.randperm(40)
    cliques = torch.cat([torch.combinations(it, with_replacement=True) for it in order.chunk(4)])
    edge_index = torch.cat([cliques, cliques[:9], order[None, [0, 39]]]).t()
    data = Data(x=torch.arange(40), edge_index=edge_index)
    parts = loaders.ClusterData(data, 4, recursive, log=False)
    found = {frozenset(batch.x.tolist()) for batch in loaders.ClusterLoader(parts)}
    assert found == {frozenset(it.tolist()) for it in order.chunk(4)}
    assert loaders.ClusterData(data, 1, log=False)[0].num_edges == data.num_edges


def test_node2vec():
    edge_index = torch.tensor([[2, 0, 1], [0, 1, 2]])
    model = pickle.loads(pickle.dumps(pyg.nn.Node2Vec(edge_index, 4, 3, 3, q=0.5)))
    assert type(model) is pyg.nn.Node2Vec
    positives, negatives = next(iter(model.loader(batch_size=2)))
    assert positives.tolist() == [[0, 1, 2], [1, 2, 0]]
    assert torch.jit.script(model).loss(positives, negatives) > 0
    assert (model.rowptr.tolist(), model.col.tolist()) == ([0, 1, 2, 3], [1, 2, 0])
    walks = model.random_walk_fn(model.rowptr, model.col, torch.tensor([2]), 2, 1.0, 1.0)
    assert walks.tolist() == [[2, 0, 1]]


def test_metapath2vec_walks_on_to_the_dummy_node():
    there, back = ("b", "to", "a"), ("a", "to", "b")
    edges = {there: torch.tensor([[0, 0], [0, 1]]), back: torch.tensor([[1], [0]])}
    model = pyg.nn.MetaPath2Vec(edges, 4, [there, back], 3, 4, walks_per_node=3000)
    ((positives, _),) = model.loader()
    expected = {(2, 0, 3, 3): 1 / 2, (2, 1, 2, 0): 1 / 4, (2, 1, 2, 1): 1 / 4}
    assert_outcomes_fit(positives, expected)


def test_small_clusters_are_whole_and_none_is_empty():
    pytest.importorskip("pymetis")
    cliques = [
        (8 * at + u, 8 * at + v)
        for at in range(300)
        for u, v in itertools.permutations(range(8), 2)
    ]
    ring = [(8 * at, (8 * at + 9) % 2400) for at in range(300)]
    data = Data(edge_index=torch.tensor(cliques + ring).t(), num_nodes=2400)
    parts = list(loaders.ClusterLoader(loaders.ClusterData(data, 300, log=False)))
    assert sum(it.num_edges for it in parts) > 0.9 * len(cliques)


def test_the_norms_of_a_subclass_are_those_of_its_own_subgraphs():
    class Fixed(loaders.GraphSAINTNodeSampler):
        def __getitem__(self, _):
            nodes = torch.arange(3)
            return nodes, self.adj.saint_subgraph(nodes)[0]

    sampler = Fixed(plain_data(), 2, sample_coverage=1, log=False)
    assert sampler.node_norm[:3].tolist() == pytest.approx([1 / 60] * 3)
    assert sampler.adj.sizes() == [60, 60]
    assert sampler.adj.storage.colptr().diff().equal(sampler.adj.storage.colcount())


def test_node2vec_walks_on_the_rows_and_with_the_function_that_it_is_given():
    model = pyg.nn.Node2Vec(torch.tensor([[0, 1, 2], [1, 2, 0]]), 2, walk_length=2, context_size=2)
    model.col = torch.tensor([2, 0, 1])
    assert model.pos_sample(torch.tensor([0])).tolist() == [[0, 2]]
    model.random_walk_fn = lambda rowptr, col, starts, *_: torch.stack([starts, starts], 1)
    assert model.pos_sample(torch.tensor([0])).tolist() == [[0, 0]]
