"""What a graph from tables remembers: its reverse types, and which edges are links."""

import datetime
import pickle

import numpy as np
import pytest
import torch
from helpers import fails, first
from ranks import on_ranks

import graphbolt as gb

BUYS, VIEWS = ("user", "buys", "item"), ("user", "views", "item")
MIRROR = ("item", "bought_by", "user")


def shop(*more):
    """Each user has bought and viewed the item of their own number."""
    rows = gb.EdgeTable({"id": np.arange(20)}, src="id", dst="id")
    return gb.Graph.from_tables(edges=dict.fromkeys([BUYS, VIEWS, *more], rows))


def through_a_file(g, path):
    g.save(path)
    return gb.load(path)


COPIES = {
    "same": lambda g, _: g,
    "pickled": lambda g, _: pickle.loads(pickle.dumps(g)),
    "saved": through_a_file,
    "split": lambda g, _: gb.split_edges(g, 0, 0, edge_type="views").graph,
}


def names_of_the_types_seen(g, targets, **options):
    loader = gb.LinkLoader(g, targets, [-1], batch_size=2, negatives=0, **options)
    return {key[1]: len(ids) for key, ids in first(loader).edge_ids.items() if len(ids)}


@pytest.mark.parametrize("copy", COPIES)
def test_a_target_is_hidden_in_its_own_type_and_its_reverse(copy, tmp_path):
    g, one = COPIES[copy](shop(), tmp_path / "g"), ([3], [3])
    assert names_of_the_types_seen(g, {BUYS: one}) == {"views": 1, "rev_views": 1}
    assert names_of_the_types_seen(g, {"rev_views": one}) == {"buys": 1, "rev_buys": 1}
    assert set(names_of_the_types_seen(g, {BUYS: one, VIEWS: ([4], [4])}).values()) == {1}
    given = ["rev_buys", "rev_views"]
    assert names_of_the_types_seen(g, {BUYS: one}, reverse_edge_types=given) == {"views": 1}
    left = gb.split_edges(g, val=0.25, test=0.25, edge_type=BUYS).graph.edge_types
    assert list(left.values()) == [10, 20, 10, 20]


def test_a_table_that_runs_the_opposite_way_may_be_a_mirror_and_is_hidden_too():
    assert set(names_of_the_types_seen(shop(MIRROR), {BUYS: ([3], [3])})) == {"views", "rev_views"}
    left = gb.split_edges(shop(MIRROR), val=0, test=0.5, edge_type=BUYS).graph.edge_types
    assert list(left.values()) == [10, 20, 10] * 2


def test_only_an_opposite_type_can_be_a_reverse():
    with fails(RuntimeError, "'views' cannot hold the reverses of 'buys'"):
        shop().native.with_edge_roles([(0, 1)], [])


@pytest.mark.parametrize("copy", ["same", "saved"])
@pytest.mark.parametrize("unit", [1, 0.25, datetime.timedelta(1)], ids=["int", "float", "date"])
def test_a_row_sees_the_rows_that_it_links_to_unless_they_are_later(unit, copy, tmp_path):
    start = datetime.date(2020, 1, 1) if isinstance(unit, datetime.timedelta) else 0

    def times(*values):
        return [start + it * unit for it in values]

    orders = {"id": [0, 1, 2], "t": times(4, 5, 6), "buyer": ["ann"] * 3}
    lines = {"t": times(5, 5, 5, 5), "order": [0, 1, 2, 1]}
    nodes = {
        "order": gb.NodeTable(orders, key="id", time="t", links={"buyer": "user"}),
        "line": gb.NodeTable(lines, time="t", links={"order": "order"}),
    }
    g = COPIES[copy](gb.Graph.from_tables(nodes), tmp_path / "g")

    def seen(seeds, **options):
        nodes = g.sample_subgraph(seeds, [-1, -1], time="time", **options).nodes
        return [ids.tolist() for ids in nodes.values()]

    assert seen({"line": [0]}) == [[0], [0], [0]]
    # Order 1 has the line's own time. The order's other line has it too, and stays hidden.
    assert seen({"line": [1]}) == [[1], [1], [0]]
    assert seen({"line": [2]}) == [[], [2], []]
    assert seen({"user": [0]}, times={"user": times(5)}) == [[0], [], [0]]


def test_links_are_never_taken_for_the_mirror_of_a_dated_type():
    """Each user has visited their home store, which says nothing of when it became that."""
    users = gb.NodeTable({"id": [0, 1, 2], "home": [7, 8, 9]}, key="id", links={"home": "store"})
    visits = gb.EdgeTable({"u": [0, 1, 2], "s": [7, 8, 9], "t": [5] * 3}, src=0, dst=1, time="t")
    g = gb.Graph.from_tables({"user": users}, {("user", "visits", "store"): visits})
    batch = g.sample_subgraph({"user": [1]}, [-1], time="time", times={"user": [0]})
    assert {key[1] for key, ids in batch.edge_ids.items() if len(ids)} == {"rev_home"}


@on_ranks(2)
def test_parts_keep_names_dates_and_reverses(world):
    rows = {"u": ["ann", "bo", "cy"], "i": [70, 9, 70], "t": [datetime.date(2020, 1, 1)] * 3}
    g = gb.Graph.from_tables(edges={BUYS: gb.EdgeTable(rows, src="u", dst="i", time="t")})
    parts = world.partitioned(g)
    assert parts.metadata() == g.metadata()
    assert parts.node_names["user"].tolist() == ["ann", "bo", "cy"]
    assert torch.equal(parts.node_ids([70, 9], "item"), torch.tensor([1, 0]))
    state = parts._native.object.__getstate__()[0]
    assert state["relation.1"]["reverse_of"].tolist() == [0]
    assert list(state["dates"]) == ["edge_attributes.0/time", "edge_attributes.1/time"]
