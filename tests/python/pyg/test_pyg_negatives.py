"""The negatives of ``graphbolt.pyg`` have PyG's distribution, given that they are not edges."""

import functools
import itertools

import pytest
import torch
from chi_square import assert_outcomes_fit
from pyg_support import WRITES, WRITTEN, Data, HeteroData, as_stores, pyg

from graphbolt.pyg import LinkNeighborLoader

MODES = pytest.mark.parametrize("mode", ["binary", "triplet"])
WEIGHTS = {
    "src_weight": torch.tensor([2.0, 1.0, 0.0, 4.0, 1.0]),
    "dst_weight": torch.tensor([1.0, 3.0, 2.0, 0.0, 5.0]),
}
EDGES = torch.tensor([[0, 0, 1, 3, 3, 4, 0, 1], [4, 1, 0, 4, 2, 4, 4, 3]])
EDGE_TIMES = torch.tensor([9, 1, 4, 2, 8, 5, 3, 6])
NODE_TIMES = torch.tensor([0, 1, 7, 3, 2])
TARGETS = torch.tensor([[0, 3, 0, 1], [1, 0, 2, 1]])
TARGET_TIMES = torch.tensor([2, 4, 9, 6])


def as_set(ends):
    return set(map(tuple, ends.t().tolist()))


def negatives_of(batch, mode, key=None):
    """``(2, negatives of each target, targets)``."""
    links, source, target = (batch[it] for it in (key, *key[::2])) if key else [batch] * 3
    count = len(links.input_id)
    if mode == "binary":
        src, dst = links.edge_label_index[:, count:].view(2, -1, count)
    else:
        dst = target.dst_neg_index.view(count, -1).t()
        src = source.src_index.expand_as(dst)
    return torch.stack([source.n_id[src], target.n_id[dst]]).long()


def draw(data, targets, mode, amount, key=None, weights=None, **options):
    sampling = {"mode": mode, "amount": amount, **(weights or {})}
    links = (key, targets) if key else targets
    loader = LinkNeighborLoader(data, [], links, neg_sampling=sampling, **options)
    return negatives_of(loader(range(targets.shape[1])), mode, key)


@pytest.fixture(params=["rejection", "gaps"])
def method(request, monkeypatch):
    """Either way of drawing must be exact by itself."""
    if request.param == "gaps":
        no_rejection = functools.partial(torch.ops.graphbolt.fixed_negatives, num_trials=0)
        monkeypatch.setattr(torch.ops.graphbolt, "fixed_negatives", no_rejection)


@MODES
@pytest.mark.parametrize("form", ["plain", "int32", "typed", "adj_t"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dated", [None, "edges", "nodes"])
@pytest.mark.usefixtures("method")
def test_the_exact_distribution(mode, form, weighted, dated):
    data, key = (HeteroData(), WRITES) if form == "typed" else (Data(), None)
    edges = data[key] if key else data
    nodes = [data[key[0]], data[key[2]]] if key else [data]
    if form == "adj_t":
        edges.adj_t = torch.sparse_coo_tensor(EDGES.flip(0), torch.ones(8), check_invariants=True)
    else:
        edges.edge_index = EDGES.int() if form == "int32" else EDGES
    for store in nodes:
        store.num_nodes = 5
    for store in {None: [], "edges": [edges], "nodes": nodes}[dated]:
        store.time = EDGE_TIMES if dated == "edges" else NODE_TIMES
    options = {"time_attr": "time", "edge_label_time": TARGET_TIMES} if dated else {}
    drawn = draw(data, TARGETS, mode, 1200, key, WEIGHTS if weighted else None, **options)

    for at, now in enumerate(TARGET_TIMES if dated else [99] * 4):
        known = as_set(EDGES[:, now >= EDGE_TIMES] if dated == "edges" else EDGES)
        known |= as_set(TARGETS[:, now >= TARGET_TIMES])
        exists = (now >= NODE_TIMES if dated == "nodes" else torch.ones(5)).double()
        src, dst = (exists * (it if weighted else 1) for it in WEIGHTS.values())
        if mode == "triplet":
            src = torch.eye(5)[TARGETS[0, at]]
        pairs = set(itertools.product(range(5), repeat=2)) - known
        masses = {(u, v): float(src[u] * dst[v]) for u, v in pairs}
        total = sum(masses.values())
        assert_outcomes_fit(drawn[:, :, at].t(), {it: masses[it] / total for it in masses})


def complete(size):
    return torch.cartesian_prod(torch.arange(size), torch.arange(size)).t()


@MODES
def test_a_nearly_full_graph_gives_its_few_free_pairs(mode):
    edges = complete(300)
    free = {(7, 0), (7, 299), (7, 150)}
    edges = edges[:, ~((edges[0] == 7) & torch.isin(edges[1], torch.tensor([0, 150, 299])))]
    drawn = draw(Data(edge_index=edges, num_nodes=300), torch.tensor([[7], [1]]), mode, 600)
    assert_outcomes_fit(drawn[:, :, 0].t(), dict.fromkeys(free, 1 / 3))


@MODES
def test_a_graph_that_fills_up_over_time(mode):
    edges = complete(20)[:, torch.randperm(400)]
    data = Data(edge_index=edges, num_nodes=20, time=torch.arange(400))
    src, dst = draw(data, edges, mode, 1, time_attr="time", edge_label_time=data.time)[:, 0]
    joined = torch.empty(20, 20, dtype=torch.long).index_put_(tuple(edges), data.time)
    last = joined.max() if mode == "binary" else joined.amax(1)[edges[0]]
    assert torch.equal(joined[src, dst] > data.time, last > data.time)


@MODES
def test_a_full_graph_keeps_the_shape_and_the_weights(mode):
    weights = {"src_weight": torch.tensor([0.0, 1.0]), "dst_weight": torch.tensor([1.0, 3.0])}
    data = Data(edge_index=complete(2), num_nodes=2)
    drawn = draw(data, torch.tensor([[1], [0]]), mode, 800, weights=weights)
    assert_outcomes_fit(drawn[:, :, 0].t(), {(1, 0): 1 / 4, (1, 1): 3 / 4})


@MODES
@pytest.mark.parametrize(
    ("weights", "chances"),
    [([0, 1, 1e-30, 3e-30], [0, 1 / 4, 3 / 4]), ([0, 1, 0, 0], [1 / 3, 1 / 3, 1 / 3])],
    ids=["tiny", "zero"],
)
def test_weights_that_favour_an_edge_give_way(mode, weights, chances):
    edge = torch.tensor([[0], [1]])
    weights = {"src_weight": torch.eye(4)[0], "dst_weight": torch.tensor(weights)}
    drawn = draw(Data(edge_index=edge, num_nodes=4), edge, mode, 800, weights=weights)
    assert_outcomes_fit(drawn[1], dict(zip([(0,), (2,), (3,)], chances, strict=True)))


@MODES
def test_no_future_node_when_all_that_exist_weigh_0(mode):
    edge, weight = torch.tensor([[0], [1]]), torch.tensor([0.0, 0, 0, 1])
    data = Data(edge_index=edge, time=torch.tensor([0, 0, 5, 9]), num_nodes=4)
    weights = {"src_weight": weight, "dst_weight": weight}
    options = {"time_attr": "time", "edge_label_time": torch.tensor([1])}
    pairs = [(0, 0)] if mode == "triplet" else [(0, 0), (1, 0), (1, 1)]
    drawn = draw(data, edge, mode, 600, weights=weights, **options)
    assert_outcomes_fit(drawn[:, :, 0].t(), dict.fromkeys(pairs, 1 / len(pairs)))


def test_the_edges_of_a_future_source_rule_nothing_out():
    edges = torch.tensor([[3, 3], [0, 1]])
    data = Data(edge_index=edges, time=torch.tensor([0, 0, 0, 9]), num_nodes=4)
    drawn = draw(data, edges[:, :1], "triplet", 99, time_attr="time", edge_label_time=[8])
    assert set(drawn[1].view(-1).tolist()) == {1, 2}


@MODES
def test_targets_of_other_batches_count_but_not_those_of_other_loaders(mode):
    data, targets = Data(num_nodes=3), torch.tensor([[0, 0], [1, 2]])
    options = {"neg_sampling": {"mode": mode, "amount": 300}}
    first = LinkNeighborLoader(data, [], targets, **options)
    second = LinkNeighborLoader(
        data, [], targets[:, :1], neighbor_sampler=first.link_sampler, **options
    )
    theirs = pyg.loader.LinkLoader(data, first.link_sampler, targets, **options)
    for loader, seen in [(first, {0}), (second, {0, 2}), (theirs, {0, 2}), (first, {0})]:
        src, dst = negatives_of(loader([0]), mode)
        assert set(dst[src == 0].tolist()) == seen


@pytest.mark.parametrize("undirected", [False, True])
def test_the_reverse_of_a_target_is_an_edge_only_if_the_graph_is_undirected(undirected):
    edges = torch.tensor([[0, 1], [1, 0 if undirected else 1]])
    drawn = draw(Data(edge_index=edges, num_nodes=3), torch.tensor([[0], [2]]), "binary", 300)
    real = as_set(edges) | {(0, 2), (2, 0) if undirected else (0, 2)}
    assert as_set(drawn[:, :, 0]) == as_set(complete(3)) - real


def test_only_edges_of_the_targets_type_count():
    data = HeteroData(author={"num_nodes": 1}, paper={"num_nodes": 3})
    data[WRITES].edge_index = torch.tensor([[0], [0]])
    data["author", "reads", "paper"].edge_index = torch.tensor([[0], [1]])
    data[WRITTEN].edge_index = torch.tensor([[0], [0]])
    drawn = draw(data, data[WRITES].edge_index, "triplet", 99, WRITES)
    assert as_set(drawn[:, :, 0]) == {(0, 1), (0, 2)}


def test_an_undated_mirror_rules_out_only_what_its_twin_has_by_then():
    data = HeteroData(author={"num_nodes": 3}, paper={"num_nodes": 1})
    data[WRITES].edge_index, data[WRITES].time = (
        torch.tensor([[0, 1], [0, 0]]),
        torch.tensor([1, 9]),
    )
    data[WRITTEN].edge_index = torch.tensor([[0, 0], [1, 0]])
    options = {"time_attr": "time", "edge_label_time": [5]}
    drawn = draw(data, torch.tensor([[0], [2]]), "triplet", 99, WRITTEN, **options)
    assert as_set(drawn[:, :, 0]) == {(0, 1)}


@MODES
@pytest.mark.parametrize("key", [None, WRITES])
def test_the_edges_of_a_graph_store(mode, key):
    nodes = {"x": torch.arange(5), "time": NODE_TIMES}
    data = Data(edge_index=EDGES, **nodes)
    if key:
        data = HeteroData({key: {"edge_index": EDGES}}, author=nodes, paper=nodes)
    sampling = {"mode": mode, "amount": 200}
    loader = LinkNeighborLoader(as_stores(data, "csr"), [], key, neg_sampling=sampling)
    drawn = as_set(negatives_of(loader(range(8)), mode, key).flatten(1))
    free = as_set(complete(5)) - as_set(EDGES)
    assert drawn == {pair for pair in free if mode == "binary" or pair[0] in EDGES[0]}


def test_a_subclass_is_asked_again():
    class Small(pyg.sampler.NegativeSampling):
        def sample(self, num_samples, endpoint, num_nodes=None):
            return torch.randint(2, (num_samples,))

    data = Data(edge_index=torch.tensor([[0], [1]]), num_nodes=9)
    batch = LinkNeighborLoader(data, [], neg_sampling=Small("binary", 200))([0])
    assert as_set(negatives_of(batch, "binary")[:, :, 0]) == {(0, 0), (1, 0), (1, 1)}


def test_a_write_to_the_weights_takes_effect():
    data, weight = Data(edge_index=torch.tensor([[0], [1]]), num_nodes=4), torch.eye(4)[2]
    loader = LinkNeighborLoader(data, [], neg_sampling={"mode": "triplet", "dst_weight": weight})
    assert negatives_of(loader([0]), "triplet")[1].item() == 2
    weight.copy_(torch.eye(4)[3])
    assert negatives_of(loader([0]), "triplet")[1].item() == 3


@MODES
def test_sampling_backward_does_not_turn_the_edges_that_are_ruled_out(mode):
    data = Data(edge_index=torch.tensor([[0, 2], [1, 0]]), num_nodes=3)
    sampling = {"mode": mode, "amount": 200}
    loader = LinkNeighborLoader(data, [], torch.tensor([[0], [0]]), neg_sampling=sampling)
    loader.link_sampler.sample_direction = "backward"
    free = as_set(complete(3)) - {(0, 1), (2, 0), (0, 0)} if mode == "binary" else {(0, 2)}
    assert as_set(negatives_of(loader([0]), mode)[:, :, 0]) == free


@pytest.mark.parametrize("greatest", [2**63 - 1, float("inf")])
def test_an_edge_at_the_greatest_time_counts_only_then(greatest):
    data = Data(edge_index=torch.tensor([[0, 0], [1, 2]]), num_nodes=4)
    data.edge_time = torch.tensor([50, greatest])
    options = {"time_attr": "edge_time", "edge_label_time": torch.tensor([49, 50, greatest])}
    drawn = draw(data, torch.zeros(2, 3, dtype=torch.long), "triplet", 99, **options)
    assert [set(row) for row in drawn[1].t().tolist()] == [{1, 2, 3}, {2, 3}, {3}]


@MODES
def test_the_thread_count_changes_no_negative(mode):
    """The graph is so full that some negatives come from rejection, and others from the list."""
    edges = complete(200)[:, torch.rand(40_000) < 0.99]
    data, before, results = Data(edge_index=edges, num_nodes=200), torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(draw(data, edges[:, ::20], mode, 3, seed=1))
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*results)
