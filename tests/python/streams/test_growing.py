"""`add_edges`."""

import itertools
import pickle
import threading

import numpy as np
import pytest
import torch
from helpers import assert_same, everything, fails
from streams import TYPES, fields, random_stream

import graphbolt as gb


def samples(graph, stream, seed):
    """Calls that need not compact a graph."""
    rng = np.random.default_rng(seed)
    nodes, times, _ = stream.seeds(rng, 5)
    options = {
        "direction": ["in", "out", "both"][seed % 3],
        "seed": seed,
        "replace": bool(rng.integers(2)),
    }
    timed = options | {
        "time": "time",
        "latest": bool(rng.integers(2)),
        "window": [None, 9][seed % 2],
    }
    path = [TYPES[at] for at in (0, 1, 2, 3, 0)] if stream.typed else None
    starts = nodes["a"] if stream.typed else nodes
    results = [
        graph.sample_history(nodes, times, [7, 2], **timed),
        graph.sample_neighbors(nodes, -1, **options),
        graph.sample_blocks(nodes, [2, 3], **options),
        graph.sample_subgraph(nodes, [1, 3], times=times, **timed),
        graph.sample_subgraph(nodes, [2, 2], times=times, hop_time="edge", **timed),
        graph.random_walk(starts, 5, metapath=path, time="time", seed=seed),
    ]
    del timed["replace"]
    own = {"a": starts} if stream.typed else starts
    results.append(graph.sample_context(nodes, 8, fanout=3, times=times, **timed))
    results.append(graph.sample_history(own, None, [3]) if stream.born else None)
    return fields(results)


@pytest.mark.parametrize("seed", range(18))
def test_every_version_samples_as_a_graph_built_at_once(seed):
    rng, kept = np.random.default_rng(seed), []
    for step, (graph, part) in enumerate(random_stream(seed).versions(rng)):
        kept.append((graph, part))
        if rng.random() < 0.5:
            assert_same(samples(graph, part, step), samples(part.graph(), part, step))
    for step, (graph, part) in enumerate(kept[::-5]):
        assert_same(samples(graph, part, step), samples(part.graph(), part, step))
        assert_same(everything(graph), everything(part.graph()))


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_a_long_stream_through_merges_and_compactions(seed):
    stream, rng = random_stream(seed, size=16_000), np.random.default_rng(seed)
    for step, (graph, part) in enumerate(stream.versions(rng, step=60)):
        graph.sample_history(part.given({next(iter(part.counts)): [0]}), 5, [1])
        if step % 40 == 39:
            assert_same(samples(graph, part, 2), samples(part.graph(), part, 2))


def test_every_other_call_works_and_a_version_is_stored(tmp_path):
    stream = random_stream(2)
    calls = [
        lambda g: g.sample_blocks([0, 1], [3, 3], weight="w", seed=1),
        lambda g: g.sample_subgraph([0, 1], [3], labor=True, induced=True, seed=1),
        lambda g: g.sample_neighbors([0], -1, exclude=([1], [0])),
        lambda g: [g.in_subgraph([0]), g.subgraph([0, 2]), g.personalized_pagerank([0], 3)],
        lambda g: [g.random_walk([0], 9, p=2, seed=1), g.sample_global_negatives(3, seed=1)],
        lambda g: [it.nodes for it in gb.LinkLoader(g, ([0], [1]), [3], seed=1)],
        lambda g: gb.split_edges(g, time="time").test,
        lambda g: everything(pickle.loads(pickle.dumps(g))),
        lambda g: g.save(tmp_path / "g") or everything(gb.load(tmp_path / "g")),
        repr,
    ]
    for call in calls:
        *_, (graph, part) = stream.versions(np.random.default_rng(0))
        assert_same(fields(call(graph)), fields(call(part.graph())))


def test_two_versions_from_one_are_apart():
    def latest(graph):
        return graph.sample_history([0], 99, [3])[0].nodes.tolist()[0]

    def grown(graph, name):
        new = {"node_names": [name], "edge_attributes": {"time": [graph.num_edges]}}
        return graph.add_edges([0], [graph.num_nodes], **new)

    root = gb.Graph.from_edges([0], [1], edge_attributes={"time": [0]}, node_names=["a", "b"])
    trunk = grown(root, "c")
    left = grown(trunk, "left")
    assert latest(left) == [1, 2, 3]
    right = trunk.add_edges([0], [0], edge_attributes={"time": [0]})
    assert [latest(it) for it in (right, trunk, root)] == [[1, 0, 2], [-1, 1, 2], [-1, -1, 1]]
    right = grown(right, "right")
    for graph, expected in [(left, [2, 3, -1]), (right, [2, -1, 3]), (root, [-1, -1, -1])]:
        assert graph.node_ids(["c", "left", "right"], unknown=-1).tolist() == expected
    assert right.node_names.tolist() == ["a", "b", "c", "right"]


def test_threads_sample_while_edges_arrive():
    versions, wrong = [gb.Graph.from_edges([0], [0], edge_attributes={"time": [0]})], []

    def read():
        while (graph := versions[-1]).num_edges < 6000:
            (hop,) = graph.sample_history([0], 10**6, [1])
            if hop.edge_ids.item() != graph.num_edges - 1:
                wrong.append(hop)

    readers = [threading.Thread(target=read) for _ in range(2)]
    for reader in readers:
        reader.start()
    for start in range(1, 6001, 20):
        times = np.arange(start, start + 20)
        versions.append(versions[-1].add_edges([0] * 20, times % 5, None, {"time": times}))
    for reader in readers:
        reader.join()
    assert not wrong


def test_a_graph_from_tables_grows_both_ways_with_names_and_dates():
    day = np.datetime64("2024-01-01", "ms")
    rows = {"user": ["ann", "bo", "cy"], "item": [7, 8, 9], "t": day + np.array([0, 1000, 2500])}

    def built(count):
        table = gb.EdgeTable(
            {k: it[:count] for k, it in rows.items()}, src="user", dst="item", time="t"
        )
        return gb.Graph.from_tables(edges={("user", "buys", "item"): table})

    graph = built(1)
    for at, name in [(1, "rev_buys"), (2, "buys")]:
        names = {key: rows[key][at : at + 1] for key in ("user", "item")}
        graph = graph.add_edges(
            [at], [at], name, {"time": rows["t"][at : at + 1]}, node_names=names
        )
        assert_same(everything(pickle.loads(pickle.dumps(graph))), everything(built(at + 1)))
    graph = graph.add_edges([0], [2], "rev_buys", {"time": [day]})
    assert [it[-1].item() for it in graph.edges("buys")] == [2, 0]


def test_new_rows_see_the_rows_that_they_link_to():
    def built(count):
        lines = {"id": range(count), "order": range(count), "t": [5, 6, 7][:count]}
        lines = gb.NodeTable(lines, key="id", time="t", links={"order": "order"})
        orders = gb.NodeTable({"id": range(count), "t": [5, 6, 6][:count]}, key="id", time="t")
        return gb.Graph.from_tables({"line": lines, "order": orders})

    times = {"line": {"time": [6, 7]}, "order": {"time": [6, 6]}}
    graph, names = built(1), dict.fromkeys(times, (1, 2))
    graph = graph.add_edges([1, 2], [1, 2], next(iter(graph.edge_types)), None, None, times, names)
    seeds = dict.fromkeys(times, (0, 1, 2))
    assert_same(*(fields(it.sample_history(seeds, None, [2, 2])) for it in (graph, built(3))))


def test_an_undated_mirror_shows_no_future():
    edges = {("a", "to", "b"): ([0, 1], [0, 0]), ("b", "rev_to", "a"): ([0, 0], [0, 1])}
    graph = gb.Graph.from_typed_edges(edges, edge_attributes={("a", "to", "b"): {"time": [1, 2]}})
    graph = graph.add_edges([0], [1], "to", {"time": [9]}).add_edges([1], [0], "rev_to")
    assert graph.sample_subgraph({"a": [0]}, [5], time="time", times=5).nodes["b"].tolist() == [0]


def test_a_stream_can_start_with_nothing():
    graph, time = gb.Graph.from_edges([], []), 2**62 + 1
    graph = graph.add_edges(
        [0], [1], None, {"time": [time]}, None, {"x": torch.ones(2, 3)}, [b"a", b"b"]
    )
    assert graph.sample_history(graph.node_ids([b"b"]), time + 1, [1])[0].times.item() == time
    assert graph.add_edges([], []).num_edges == 1


def test_what_is_given_is_copied_and_a_write_to_a_version_takes_effect():
    old = gb.Graph.from_csc([0, 1, 1], [1], edge_attributes={"time": torch.tensor([1])})
    src, times = np.array([0]), torch.tensor([2])
    graph = old.add_edges(src, src, None, {"time": times})
    src[0], times[0] = 1, 99
    assert graph.sample_history([0], 9, [2])[0].nodes.tolist() == [[1, 0]]
    graph.edge_attributes["time"][0] = 3
    assert graph.sample_history([0], 9, [2])[0].nodes.tolist() == [[0, 1]]
    assert old.edge_attributes["time"].tolist() == [1]


def test_the_graph_of_a_split_grows():
    split = gb.split_edges(random_stream(0).graph(), time="time")
    new = {"time": [99], "w": [1.0], "x": [[0, 0]]}
    graph = pickle.loads(pickle.dumps(split.graph.add_edges([0], [40], None, new)))
    assert sum(len(it.edge_label) for it in gb.LinkLoader(graph, split.test, [2], disjoint=True))


def test_bad_additions_are_refused_and_lose_nothing():
    graph = gb.Graph.from_edges(
        np.int32([0]),
        np.int32([1]),
        edge_attributes={"time": [1]},
        node_attributes={"x": torch.ones(2, 3)},
        node_names=["a", "b"],
    )
    good = {"src": [0], "dst": [2], "edge_attributes": {"time": [2.0]}, "num_nodes": 3}
    good |= {"node_attributes": {"x": np.zeros((1, 3))}, "node_names": ["c"]}
    nodeless = {"node_attributes": None, "node_names": None}
    for mention, change in [
        ("needs 'time' too", {"edge_attributes": None}),
        ("no edge attribute 'w'", {"edge_attributes": {"time": [2], "w": [1]}}),
        ("cannot hold", {"edge_attributes": {"time": [2.5]}}),
        ("plain numbers", {"edge_attributes": {"time": [np.datetime64("2024")]}}),
        ("a row for each of 1", {"edge_attributes": {"time": [2, 3]}}),
        ("needs 'x' too", {"node_attributes": None}),
        ("shape [4]", {"node_attributes": {"x": torch.ones(1, 4)}}),
        ("node_names needs one", {"node_names": None}),
        ("named 'a' already", {"node_names": ["a"]}),
        ("two nodes are named 'c'", {"node_names": ["c", "c"]}),
        ("named by strings", {"node_names": [3]}),
        ("num_nodes is 7", {"num_nodes": 7}),
        ("give the total", {"num_nodes": 1, **nodeless}),
        ("overflow int32", {"num_nodes": 2**31, **nodeless}),
        ("dst[0] = 3", {"dst": [3]}),
        ("src[0] = -1", {"src": [-1]}),
        ("1 sources", {"dst": [0, 0]}),
    ]:
        with fails((RuntimeError, ValueError, TypeError), mention):
            graph.add_edges(**good | change)
    for count, grown in itertools.product([3, 1, None], [graph]):
        grown = grown.add_edges(**good | {"num_nodes": count})
        assert (grown.node_ids("c").item(), grown.edges()[1].dtype) == (2, torch.int32)
        assert grown.node_attributes["x"].sum(1).tolist() == [3, 3, 0]
    assert (graph.num_nodes, graph.node_ids("c", unknown=-1).item()) == (2, -1)


def test_dates_of_all_types_get_fractions_together():
    day, later = np.datetime64("2024-01-01", "ms"), np.datetime64("2025-01-01")
    edges = {("a", name, "a"): ([0], [1]) for name in ("x", "y")} | {("a", "z", "a"): ([], [])}

    def built(*times):
        return gb.Graph.from_typed_edges(
            edges, edge_attributes={key: {"time": it} for key, it in zip(edges, times, strict=True)}
        )

    def fractions(graph):
        return (graph.sample_history({"a": [1]}, later, [3])[0].times % 1).tolist()[0]

    whole = built([day], [day], [])
    assert fractions(whole) == [0, 0, 0]
    assert fractions(built([day], [day + 500], [])) == [0, 0, 0.5]
    for name in "yz":
        assert fractions(whole.add_edges([0], [1], name, {"time": [day + 500]})) == [0, 0, 0.5]
    with fails(RuntimeError, "beyond the year 9999"):
        whole.add_edges([0], [1], "z", {"time": [1704067200000]})


def test_what_would_spoil_later_versions_is_refused():
    attributes = {"t": [1.0], "x": [1.0], "code": np.uint8([1])}
    graph = gb.Graph.from_edges([0], [1], edge_attributes=attributes, node_attributes={"y": [0, 0]})
    graph.sample_history([0], 5, [1], "t")
    assert graph.add_edges([0], [1], None, attributes | {"x": [np.nan]}).num_edges == 2
    for mention, change in [("NaN", {"t": [np.nan]}), ("cannot hold", {"code": np.int8([-1])})]:
        with fails(RuntimeError, mention):
            graph.add_edges([0], [1], None, attributes | change)
    with fails(RuntimeError, "num_nodes is 3"):
        graph.add_edges([], [], num_nodes=3, node_attributes={"y": [0, 0, 0]})


def test_an_empty_graph_keeps_a_dtype_that_fits_and_takes_dates():
    graph = gb.Graph.from_edges([], [], num_nodes=1, edge_attributes={"time": []})
    assert graph.sample_history([0], np.datetime64("2024"), [1])[0].nodes.item() == -1
    for time in (1, 1.5):
        graph = graph.add_edges([0], [0], None, {"time": [time]})
    assert graph.sample_history([0], 9, [2])[0].times.tolist() == [[1, 1.5]]
