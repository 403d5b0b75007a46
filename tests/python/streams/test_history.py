"""`sample_history`, and `hop_time="edge"` on the other samplers."""

import collections
import datetime
import itertools

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit
from helpers import assert_same, fails, ids, through_torch_save
from streams import fields, random_stream, with_another_future

import graphbolt as gb

DIRECTIONS = ["in", "out", "both"]


def groups(stream, hop, fanout):
    """Each group's events, as the first five fields of those of `Stream.events`."""
    names = list(stream.counts)
    types = [hop.edge_types, hop.node_types] if stream.typed else [hop.nodes.clamp(max=0)] * 2
    columns = [
        it.view(-1, fanout).tolist()
        for it in (hop.times, types[0], hop.edge_ids, types[1], hop.nodes)
    ]
    for group in zip(*columns, strict=True):
        events = list(zip(*group, strict=True))
        padding = [it for it in events if it[4] < 0]
        assert events[: len(padding)] == [(0, -1, -1, -1, -1)] * len(padding)
        yield [None] * len(padding) + [
            (*it[:3], names[it[3]], it[4]) for it in events[len(padding) :]
        ]


@pytest.mark.parametrize("seed", range(30))
def test_each_group_is_what_its_parent_sees(seed):
    stream, rng = random_stream(seed), np.random.default_rng(seed)
    graph, (nodes, times, seeds), fanouts = stream.graph(), stream.seeds(rng, 4), [3, 2, 2]
    for direction, (latest, replace) in zip(
        rng.permutation(DIRECTIONS * 2), itertools.product([True, False], repeat=2), strict=False
    ):
        window, direction = [None, 6][rng.integers(2)], str(direction)
        hops = graph.sample_history(
            nodes, times, fanouts, "time", direction, latest, replace, window
        )
        assert [it.nodes.shape[1] for it in hops] == [3, 6, 12]
        assert hops[0].nodes.dtype == hops[0].edge_ids.dtype == stream.width
        assert hops[0].times.numpy().dtype == seeds[0][2].dtype
        parents = seeds
        for hop, fanout in zip(hops, fanouts, strict=True):
            found = list(groups(stream, hop, fanout))
            for parent, group in zip(parents, found, strict=True):
                seen = (
                    [it[:5] for it in stream.events(*parent, direction, window)] if parent else []
                )
                seen, taken = seen[-fanout:] if latest else seen, [it for it in group if it]
                assert taken == sorted(taken)
                assert set(taken) <= set(seen)
                assert len(taken) == (fanout if replace and seen else min(fanout, len(seen)))
                assert replace or len(set(taken)) == len(taken)
            parents = [it and (it[3], it[4], it[0]) for group in found for it in group]


@pytest.mark.parametrize("replace", [False, True])
def test_draws_are_uniform_over_all_edge_types(replace):
    graph = gb.Graph.from_typed_edges(
        {("a", "x", "a"): ([1, 0, 3], [0, 2, 0]), ("a", "y", "a"): ([4, 0, 6], [0, 5, 0])},
        edge_attributes={
            ("a", "x", "a"): {"time": [5, 1, 3]},
            ("a", "y", "a"): {"time": [2, 4, 9]},
        },
    )
    (hop,) = graph.sample_history(
        {"a": [0] * 20_000}, 9, [2], latest=False, replace=replace, seed=1
    )
    draws = itertools.product(range(1, 6), repeat=2)
    chances = collections.Counter(tuple(sorted(it)) for it in draws if replace or it[0] != it[1])
    assert_outcomes_fit(hop.times, {key: it / chances.total() for key, it in chances.items()})


@pytest.mark.parametrize("seed", range(24))
def test_what_happens_from_a_seeds_time_on_changes_nothing_but_edge_ids(seed):
    stream, now = random_stream(seed), 12
    other, old_ids = with_another_future(stream, now, seed)
    nodes, graphs = stream.seeds(np.random.default_rng(seed))[0], (stream.graph(), other.graph())
    for direction, latest in itertools.product(DIRECTIONS, [True, False]):
        options = {"time": "time", "direction": direction, "latest": latest, "seed": seed}
        calls = [lambda g, o=options: g.sample_history(nodes, now, [3, 2], **o)]
        calls.append(lambda g, o=options: [g.sample_context(nodes, 9, fanout=2, times=now, **o)])
        for call in calls:
            for expected, actual in zip(*(fields(call(it)) for it in graphs), strict=True):
                types = actual["edge_types"]
                types = torch.zeros_like(actual["edge_ids"]) if types is None else types
                listed = zip(
                    types.view(-1).tolist(), actual.pop("edge_ids").view(-1).tolist(), strict=True
                )
                assert expected.pop("edge_ids").view(-1).tolist() == [
                    -1 if edge < 0 else old_ids[at][edge] for at, edge in listed
                ]
                assert_same(actual, expected)
        both = [
            it.sample_subgraph(nodes, [3, 2], times=now, hop_time="edge", **options)
            for it in graphs
        ]
        assert_same(*([it.nodes, it.edge_index, it.seed_index] for it in both))


@pytest.mark.parametrize("seed", range(24))
def test_with_edge_times_a_subgraph_is_a_tree_of_what_each_copy_sees(seed):
    stream, rng = random_stream(seed, typed=True), np.random.default_rng(seed)
    graph, (nodes, times, seeds) = stream.graph(), stream.seeds(rng, 3)
    direction, window = DIRECTIONS[seed % 3], [None, 7][seed % 2]
    options = [{}, {"latest": True}, {"labor": True}, {"weight": "w"}][seed // 6]
    batch = graph.sample_subgraph(
        nodes,
        [2, 2],
        time="time",
        times=times,
        hop_time="edge",
        direction=direction,
        window=window,
        **options,
    )
    origins = graph._types.of_results({"direction": direction}).origins
    children = collections.defaultdict(list)
    for origin, (key, index) in zip(origins, batch.edge_index.items(), strict=True):
        for child, parent, edge in zip(*index.tolist(), batch.edge_ids[key].tolist(), strict=True):
            children[key[2], parent].append((origin, edge, key[0], child))
    level = [(key, at % 3, time, at) for at, (key, _, time) in enumerate(seeds)]
    visited = len(level)
    for _ in range(2):
        below = []
        for key, place, time, root in level:
            seen = stream.seen(key, int(batch.nodes[key][place]), time, direction, window)
            seen = [it for it in seen if "weight" not in options or it[2] % 3]
            sizes = collections.Counter((it[1], it[3]) for it in seen)
            assert len(children[key, place]) == sum(min(2, it) for it in sizes.values())
            for origin, edge, far_type, child in children[key, place]:
                (found,) = (it for it in seen if it[1:4] == (origin, edge, far_type))
                assert (batch.nodes[far_type][child], batch.seed_index[far_type][child]) == (
                    found[4],
                    root,
                )
                if options.get("latest") and found[0] is not None:
                    assert found in sorted(it for it in seen if it[1:4:2] == found[1:4:2])[-2:]
                below.append((far_type, child, time if found[0] is None else found[0], root))
        level, visited = below, visited + len(below)
    assert visited == sum(map(len, batch.nodes.values()))


def test_loaders_and_blocks_take_edge_times():
    chain = gb.Graph.from_edges([1, 2, 3], [0, 1, 1], edge_attributes={"time": [5, 4, 6]})
    options = {"time": "time", "times": [9], "hop_time": "edge"}
    (batch,) = gb.NodeLoader(chain, [0], [5, 5], **options)
    assert batch.nodes.tolist() == [0, 1, 2]
    (batch,) = gb.LinkLoader(chain, ([0], [3]), [5, 5], negatives=0, **options)
    assert sorted(batch.nodes.tolist()) == [0, 1, 2, 3]
    # Each block samples for the seed again, and so makes another copy of its neighbour.
    assert chain.sample_blocks([0], [5, 5], **options).nodes.tolist() == [0, 1, 1, 2]
    assert chain.sample_subgraph([0], [5, 5], time="time", times=[9]).nodes.tolist() == [0, 1, 2, 3]


def test_dates_and_extreme_times():
    days = np.datetime64("2024-01-01") + np.array([2, 0, 1])
    graph = gb.Graph.from_edges([1, 2, 3], [0, 0, 0], edge_attributes={"time": days})
    (hop,) = graph.sample_history([0], days[:1], [2], window=datetime.timedelta(days=1))
    assert hop.times.tolist() == [[0, days[2].astype("M8[s]").astype(int)]]
    with fails(RuntimeError, "beyond the year 9999"):
        graph.sample_history([0], 1704067200000, [2])
    for times in ([2**63 - 2, -(2**63), 0], [np.inf, -np.inf, -0.0]):
        graph = gb.Graph.from_edges([1, 2, 3], [0, 0, 0], edge_attributes={"time": times})
        assert graph.sample_history([0], times[:1], [3])[0].nodes.tolist() == [[-1, 2, 3]]


def test_a_row_has_the_true_time_of_a_row_that_it_links_to():
    lines = gb.NodeTable(
        {"id": [7], "order": [1], "t": [5]}, key="id", time="t", links={"order": "order"}
    )
    orders = gb.NodeTable({"id": [1], "t": [5]}, key="id", time="t")
    graph = gb.Graph.from_tables({"line": lines, "order": orders})
    assert graph.sample_history({"line": [0]}, None, [1])[0].times.tolist() == [[5]]
    for now, window, expected in [(5, 0, [0]), (7, 2, [0]), (7, 1, []), (4, 9, [])]:
        options = {"time": "time", "times": now, "window": window}
        assert (
            graph.sample_subgraph({"line": [0]}, [1], **options).nodes["order"].tolist() == expected
        )
        assert (graph.sample_context({"line": [0]}, 2, **options).nodes >= 0).sum() == 1 + len(
            expected
        )
        assert (
            graph.sample_history({"line": [0]}, fanouts=[1], **options)[0].nodes >= 0
        ).sum() == len(expected)
    walks = graph.random_walk([0, 0], metapath=["order"], time="time", times=[4, 5])
    assert walks.nodes[:, 1].tolist() == [0, -1]


def test_the_latest_events_use_no_key_and_a_result_is_stored():
    graph, before = random_stream(0).graph(), torch.get_rng_state()
    hops = graph.sample_history([0, 1], 9, [2, 0])
    assert torch.get_rng_state().equal(before)
    assert hops[1].nodes.shape == (2, 0)
    assert graph.sample_history([], [], [2])[0].nodes.shape == (0, 2)
    results = [hops[0], graph.sample_context([0], 3)]
    assert_same(fields(through_torch_save(results)), fields(results))


def test_torchscript_grows_a_graph_and_samples_it():
    @torch.jit.script
    def serve(graph: torch.classes.graphbolt.Graph, src: torch.Tensor, now: torch.Tensor):
        graph = torch.ops.graphbolt.add_edges(graph, src, src + 1, 0, {"time": now})
        nodes, _, _ = torch.ops.graphbolt.sample_history(graph, src, now + 1, [2])
        seeds: list[torch.Tensor | None] = [src + 1]
        return nodes[0], torch.ops.graphbolt.sample_context(graph, seeds, 3)[0]

    graph = gb.Graph.from_edges([0], [1], edge_attributes={"time": [3]})
    assert [it.tolist() for it in serve(graph.native, ids([1]), ids([4]))] == [
        [[0, 2]],
        [[2, 1, 0]],
    ]


def test_what_cannot_be_done_is_refused():
    graph = random_stream(0).graph()
    for error, mention, arguments in [
        (RuntimeError, "fixed length", ([0], 5, [-1])),
        (RuntimeError, "fanouts is empty", ([0], 5, [])),
        (RuntimeError, r"nodes[0] = 12", ([12], 5, [1])),
        (RuntimeError, "2 elements", ([0], [5, 5], [1])),
        (RuntimeError, "NaN", ([0], np.nan, [1])),
        (RuntimeError, "give times", ([0], None, [1])),
        (RuntimeError, "no edge or node attribute 't'", ([0], 5, [1], "t")),
        (RuntimeError, "2^63", ([0], 5, [2**40] * 2)),
        (ValueError, "direction", ([0], 5, [1], "time", "up")),
    ]:
        with fails(error, mention):
            graph.sample_history(*arguments)
    with fails(RuntimeError, "hop_time needs time"):
        graph.sample_subgraph([0], [1], hop_time="edge")
    with fails(RuntimeError, "leave out one"):
        graph.sample_subgraph([0], [1], time="time", times=5, hop_time="edge", induced=True)

    def with_times(other):
        edges = {("a", "x", "a"): ([0], [1]), ("a", "y", "a"): ([0], [1])}
        times = dict(zip(edges, [{"time": [1]}, {"time": other}], strict=True))
        return gb.Graph.from_typed_edges(edges, edge_attributes=times)

    with fails(RuntimeError, "give them one dtype"):
        with_times([2.0]).sample_history({"a": [0]}, 5, [2])
    assert with_times(np.int32([2])).sample_history({"a": [0]}, 5, [2])[0].times.tolist() == [
        [1, 2]
    ]
