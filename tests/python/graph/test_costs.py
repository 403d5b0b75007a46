"""Costs that must not multiply.

Nothing here is timed. Each call is of a size at which the product of its two axes would take hours,
so it can end only if the cost is nearer to their sum.
"""

import functools

import pytest
import torch
from helpers import ids

import graphbolt as gb

DEGREE = 1_000_000
RATES, REV_RATES = ("user", "rates", "item"), ("item", "rev_rates", "user")


def zeros(count):
    return torch.zeros(count, dtype=torch.long)


@functools.cache
def hub():
    """Node 0 has an edge to and from each of `DEGREE` others. One more node has no edges."""
    leaves = torch.arange(1, DEGREE + 1)
    attributes = {
        "t": leaves * 7919 % DEGREE,
        "w": torch.rand(DEGREE) + 0.1,
        "rare": (leaves % 250_000 == 0).float(),
        "skewed": 1 + 1e8 * (leaves % 250_000 == 0),
    }
    return gb.Graph.from_edges(
        leaves, zeros(DEGREE), undirected=True, num_nodes=DEGREE + 2, edge_attributes=attributes
    )


@pytest.mark.parametrize(
    "options",
    [
        {"weight": "w"},
        {"weight": "w", "replace": True, "window": DEGREE // 2},
        {"weight": "w", "exclude": ([5, 6], [0, 0])},
        {"weight": "rare"},
    ],
    ids=str,
)
def test_weighted_temporal_draws_do_not_read_the_hub(options):
    times = DEGREE - torch.arange(500_000) % 1000
    sample = hub().sample_neighbors(zeros(len(times)), 4, time="t", times=times, **options)
    assert len(sample.edge_ids) == 4 * len(times)


def test_a_few_heavy_edges_do_not_make_a_draw_read_the_hub():
    assert len(hub().sample_neighbors(zeros(50_000), 6, weight="skewed").edge_ids) == 300_000


@pytest.mark.parametrize("options", [{}, {"replace": True}, {"weight": "w"}], ids=str)
def test_fanout_and_exclusions_do_not_multiply(options):
    hidden = torch.arange(1, DEGREE, 2)
    sample = hub().sample_neighbors(zeros(4), 300_000, exclude=(hidden, hidden * 0), **options)
    assert len(sample.indices) == 4 * 300_000
    assert (sample.indices % 2 == 0).all()


def test_a_nearly_full_source_lists_its_negatives_once_for_all_times():
    count = 50_000
    times = DEGREE - torch.arange(count) % 3 + 2 * torch.arange(count)
    targets = (0, zeros(count), torch.arange(1, count + 1), times, None, None)
    (seeds,), (index,), *_ = hub().native.links_with([targets], 1, {"time": "t"})
    assert (seeds[index[1, count + 1 :]] == DEGREE + 1).all()


def test_fixed_negatives_list_a_nearly_full_source_once_as_nodes_appear():
    pyg = pytest.importorskip("pyg_support")
    from graphbolt.pyg import LinkNeighborLoader

    nodes, count = torch.arange(DEGREE), 50_000
    edges = torch.stack([nodes * 0, nodes])[:, nodes != 7]
    loader = LinkNeighborLoader(
        pyg.Data(edge_index=edges, time=nodes, num_nodes=DEGREE),
        [0],
        edges[:, -count:],
        edge_label_time=nodes[-count:],
        time_attr="time",
        neg_sampling="triplet",
    )
    batch = loader(range(count))
    assert (batch.n_id[batch.dst_neg_index] == 7).all()


def test_negatives_do_not_read_the_in_edges_of_their_candidates():
    users = torch.arange(2 * DEGREE)
    graph = gb.Graph.from_typed_edges({RATES: (users, users % 2)})
    targets = (0, users[:500_000], users[:500_000] % 2, None, None, None)
    (labels,) = graph.native.links_with([targets], 8)[2]
    assert len(labels) > 7 * 500_000


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("p", "q"), [(1e-9, 1), (1, 1e9), (1e9, 1e9), (1e-9, 1e9), (1e9, 1e-9)])
def test_node2vec_does_not_read_the_hub(p, q, weight):
    walks = hub().random_walk(torch.arange(1, 10_000), 20, p=p, q=q, weight=weight)
    assert (walks.nodes[:, 1::2] == 0).all()


def test_node2vec_does_not_wait_for_an_edge_back_that_is_not_there():
    leaves = torch.arange(2, DEGREE)
    graph = gb.Graph.from_edges(torch.cat([ids([1]), leaves * 0]), torch.cat([ids([0]), leaves]))
    assert (graph.random_walk(zeros(100_000) + 1, 2, p=1e-12).nodes[:, 2] > 1).all()


@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("reverses", [None, list(range(20, 40))])
def test_an_edge_type_gets_few_lists_of_pairs_however_many_types_have_targets(reverses, disjoint):
    edges = {("e", f"r{at}", "e"): ([at], [at + 1]) for at in range(40)}
    targets = [(at, ids([at]), ids([at + 1]), None, reverses, None) for at in range(20)]
    graph = gb.Graph.from_typed_edges(edges).native
    edge_types = graph.links_with(targets, 1, {"disjoint": disjoint})[4]
    assert sorted(edge_types) == sorted(2 * list(range(40)))


@pytest.mark.parametrize("kind", ["node times", "mirrored times", "temporal weights"])
def test_two_attributes_keep_an_index_each(kind):
    """A write through `.data` is not counted, so it shows only if an index is built again."""
    first, second = torch.tensor([3.0, 2.0, 1.0]), torch.tensor([3.0, 2.0, 1.0])
    both, ends = {"a": first, "b": second}, ([0, 1, 2], [0, 0, 0])
    graph = gb.Graph.from_typed_edges(
        {RATES: ends, REV_RATES: ends[::-1]},
        node_attributes={"user": both} if kind == "node times" else {},
        edge_attributes={
            "node times": {},
            "mirrored times": {REV_RATES: both},
            "temporal weights": {RATES: both | {"t": [3, 2, 1]}},
        }[kind],
    )

    def sample(name):
        options = {"time": "t", "weight": name} if kind == "temporal weights" else {"time": name}
        return graph.sample_neighbors({"item": [0]}, -1, times=3, **options)[RATES].edge_ids

    assert sample("a").tolist() == [2, 1]
    for attributes in (*graph.node_attributes.values(), *graph.edge_attributes.values()):
        attributes.get("a", torch.ones(1)).data.zero_()
    assert sample("b").tolist() == sample("a").tolist() == [2, 1]


def test_adding_edges_and_sampling_them_does_not_read_the_graph():
    count = 20 * DEGREE
    times = {"time": torch.arange(count, dtype=torch.int32)}
    graph = gb.Graph.from_csc([0, count], zeros(count).int(), edge_attributes=times)
    for time in range(count, count + 3000):
        graph = graph.add_edges([0], [0], edge_attributes={"time": [time]})
        assert graph.sample_history([0], time + 1, [1], direction="in")[0].edge_ids.item() == time
    assert f"num_edges={count + 3000}" in repr(graph)


def test_histories_and_contexts_do_not_read_the_hub():
    seeds = zeros(100_000)
    assert (hub().sample_history(seeds, DEGREE, [3], "t", latest=False)[0].nodes > 0).all()
    assert (hub().sample_context(seeds, 4, time="t", times=DEGREE).nodes >= 0).all()


def test_a_late_source_does_not_make_the_latest_events_read_the_hub():
    leaves, born = torch.arange(1, DEGREE + 1), zeros(DEGREE + 1)
    born[5] = 9 * DEGREE
    attributes = {"edge_attributes": {"time": leaves}, "node_attributes": {"time": born}}
    graph = gb.Graph.from_edges(leaves, zeros(DEGREE), **attributes)
    (hop,) = graph.sample_history(zeros(100_000), DEGREE, [2], direction="in")
    assert hop.nodes[-1].tolist() == [DEGREE - 2, DEGREE - 1]
