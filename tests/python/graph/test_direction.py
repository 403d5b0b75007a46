"""A direction samples exactly as a graph whose edges were turned round, or doubled, by hand."""

import itertools

import pytest
import torch

import graphbolt as gb

NODES, EDGES = 12, 90


def stream(dtype=torch.int64):
    src, dst = torch.randint(NODES, (2, EDGES), dtype=dtype)
    return src, dst, {"w": torch.rand(EDGES).round(decimals=1), "t": torch.randint(20, (EDGES,))}


def by_hand(src, dst, direction, hidden=()):
    """The edges that lead to each node's neighbours, and the id of each."""
    edges = []
    for at, (u, v) in enumerate(zip(src.tolist(), dst.tolist(), strict=True)):
        if (u, v) not in hidden:
            edges += [(u, v, at)] * (direction == "both")
            edges += [(v, u, at)] * (direction == "out" or u != v)
    return torch.tensor(edges).t()


OPTIONS = [
    {},
    {"replace": True},
    {"labor": True},
    {"weight": "w"},
    {"disjoint": True, "induced": True},
    {"time": "t", "times": [5, 12, 30]},
    {"time": "t", "times": [5, 12, 30], "latest": True, "window": 9},
    {"time": "t", "times": 12, "weight": "w"},
    {"time": "born", "times": [5, 12, 30]},
]


@pytest.mark.parametrize("direction", ["out", "both"])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_a_seed_gives_the_batch_of_the_graph_built_by_hand(direction, dtype):
    src, dst, attributes = stream(dtype)
    nodes = {"num_nodes": NODES, "node_attributes": {"born": torch.randint(20, (NODES,))}}
    graph = gb.Graph.from_edges(src, dst, edge_attributes=attributes, **nodes)
    far, near, ids = by_hand(src, dst, direction)
    moved = {name: values[ids] for name, values in attributes.items()}
    other = gb.Graph.from_edges(far, near, edge_attributes=moved, **nodes)
    for options in OPTIONS:
        found = graph.sample_subgraph([0, 3, 3], [3, 2], direction=direction, seed=1, **options)
        expected = other.sample_subgraph([0, 3, 3], [3, 2], seed=1, **options)
        assert found.nodes.dtype == found.edge_ids.dtype == dtype
        assert found.nodes.tolist() == expected.nodes.tolist()
        assert found.edge_index.tolist() == expected.edge_index.tolist()
        assert found.edge_ids.tolist() == ids[expected.edge_ids].tolist()
    blocks = graph.sample_blocks([0, 3], [3, 2], direction=direction, seed=1).blocks
    for found, expected in zip(
        blocks, other.sample_blocks([0, 3], [3, 2], seed=1).blocks, strict=True
    ):
        assert found.edge_ids.tolist() == ids[expected.edge_ids].tolist()


@pytest.mark.parametrize("direction", ["out", "both"])
@pytest.mark.parametrize("options", [{}, {"time": "t", "times": 99}])
def test_an_exclusion_goes_by_the_graphs_own_direction(direction, options):
    src, dst, attributes = stream()
    graph = gb.Graph.from_edges(src, dst, edge_attributes=attributes)
    pairs = src[:30], dst[:30]
    _, near, ids = by_hand(src, dst, direction, set(map(tuple, torch.stack(pairs, 1).tolist())))
    found = graph.sample_neighbors(range(NODES), -1, direction=direction, exclude=pairs, **options)
    rows = torch.arange(NODES).repeat_interleave(found.indptr.diff())
    assert sorted(zip(rows.tolist(), found.edge_ids.tolist(), strict=True)) == sorted(
        zip(near.tolist(), ids.tolist(), strict=True)
    )


def test_a_write_to_the_weights_or_the_times_takes_effect():
    graph = gb.Graph.from_edges([0, 0], [1, 2], edge_attributes={"w": [1.0, 0], "t": [1, 5]})
    for options in {"weight": "w"}, {"time": "t", "times": 3}:
        assert graph.sample_neighbors([0], 2, direction="out", **options).indices.tolist() == [1]
    for values in graph.edge_attributes.values():
        values.copy_(values.flip(0))
    for options in {"weight": "w"}, {"time": "t", "times": 3}:
        assert graph.sample_neighbors([0], 2, direction="out", **options).indices.tolist() == [2]


BUYS, KNOWS = ("user", "buys", "item"), ("user", "knows", "user")
BOUGHT = ("item", "rev_buys", "user")


def shop():
    edges = {BUYS: ([0, 1, 1], [2, 2, 0]), KNOWS: ([0], [1])}
    return gb.Graph.from_typed_edges(edges, edge_attributes={BUYS: {"paid": [10, 11, 12]}})


def test_out_edges_between_two_types_get_a_type_that_runs_the_other_way():
    def edge_ids(direction, fanouts):
        batch = shop().sample_subgraph({"user": [1]}, fanouts, direction=direction)
        return {key: ids.tolist() for key, ids in batch.edge_ids.items()}

    assert edge_ids("out", [5]) == {BOUGHT: [1, 2], KNOWS: []}
    assert edge_ids("both", [5, 5]) == {BUYS: [0, 1, 2], KNOWS: [0, 0], BOUGHT: [1, 2, 0]}
    assert edge_ids("both", [{"buys": 0, "knows": 5}]) == {BUYS: [], KNOWS: [0], BOUGHT: []}


@pytest.mark.parametrize("blocks", [False, True])
def test_a_loader_has_the_features_of_edges_under_both_types(blocks):
    options = {"direction": "both", "edge_features": ["paid"], "blocks": blocks}
    (batch,) = gb.NodeLoader(shop(), {"user": [1], "item": [2]}, [5], batch_size=2, **options)
    paid = batch.paid[0] if blocks else batch.paid
    assert {key: it.tolist() for key, it in paid.items()} == {BUYS: [10, 11], BOUGHT: [11, 12]}


def test_a_remembered_reverse_type_is_not_followed_twice():
    rows = gb.EdgeTable({"who": [0, 1], "what": [7, 7]}, src="who", dst="what")
    graph = gb.Graph.from_tables(edges={BUYS: rows})
    found = graph.sample_subgraph({"user": [0]}, [5, 5], direction="both")
    assert {key: it.tolist() for key, it in found.edge_ids.items()} == {BUYS: [0, 1], BOUGHT: [0]}


def test_an_undated_mirror_keeps_its_twins_times_and_gets_a_name_of_its_own():
    edges = {BUYS: ([0, 0], [0, 1]), BOUGHT: ([1, 0], [0, 0])}
    graph = gb.Graph.from_typed_edges(edges, edge_attributes={BUYS: {"t": [1, 9]}})
    found = graph.sample_neighbors({"item": [0, 1]}, 5, direction="both", time="t", times=5)
    assert len(found) == 4
    assert found["user", "rev_rev_buys", "item"].edge_ids.tolist() == [1]


@pytest.mark.parametrize(
    ("direction", "disjoint", "induced"),
    [*itertools.product(["out", "both"], *[[False, True]] * 2)],
)
def test_a_link_batch_never_shows_its_targets(direction, disjoint, induced):
    src, dst = torch.randint(40, (2, 400))
    graph = gb.Graph.from_edges(src, dst)
    options = {"direction": direction, "disjoint": disjoint, "induced": induced}
    for batch in gb.LinkLoader(graph, (src[:24], dst[:24]), [-1, 3], batch_size=4, **options):
        assert batch.edge_index.numel()
        for ends in batch.edge_label_index.t():
            shown = batch.edge_index
            if disjoint:
                shown = shown[:, torch.isin(batch.seed_index[shown[1]], ends)]
            shown = {frozenset(pair) for pair in batch.nodes[shown].t().tolist()}
            assert frozenset(batch.nodes[ends].tolist()) not in shown


def test_another_direction_is_refused():
    with pytest.raises(ValueError, match="direction must be 'in', 'out' or 'both', not 'up'"):
        shop().sample_subgraph({"user": [0]}, [1], direction="up")
