"""`LinkLoader`: its negatives, and that no batch shows its targets."""

import itertools
import math

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit, assert_uniform
from helpers import WIDTHS, assert_same, every_scheme, fails, first, ids
from sampling_model import (
    BOUGHT_BY,
    BUYS,
    EDGE,
    FOLLOWS,
    NODE,
    codes,
    epoch,
    flights,
    pairs,
    random_model,
    random_scheme,
    random_times,
)

import graphbolt as gb


def ends_of(batch, index, key=None):
    """The nodes at the positions in `index`, which is by edge type if `key` names one."""
    if key is None:
        return batch.nodes[index]
    return torch.stack([batch.nodes[key[0]][index[key][0]], batch.nodes[key[2]][index[key][1]]])


def negatives_of(graph, edges, count, key=None):
    """A row of destinations for each target."""
    batch = first(gb.LinkLoader(graph, edges, [0], negatives=count, batch_size=2**40, seed=0))
    size = batch.batch_size[key] if key else batch.batch_size
    return ends_of(batch, batch.edge_label_index, key)[1, size:].view(size, count).numpy()


def check_negative(model, key, pair, now, targets, times, time):
    """It exists by `now`, and no edge or target that is known by then joins its two nodes."""
    source, _, destination = key
    assert source != destination or pair[0] != pair[1]
    if time in model.on_nodes[destination]:
        assert model.on_nodes[destination][time][pair[1]] <= now
    for ends, dates in ((model.ends[key], model.on_edges[key].get(time)), (targets[key], times)):
        joins = (ends[0] == pair[0]) & (ends[1] == pair[1])
        assert not (joins if dates is None else joins & (dates <= now)).any()


def check_batch(model, batch, targets, times, negatives, fanouts, options):
    nodes, index = model.keyed(batch.nodes, NODE), model.keyed(batch.edge_label_index, EDGE)
    time, scored = options.get("time"), []
    nows = {name: {} for name in model.counts}
    for key, rows in model.keyed(batch.input_ids, EDGE).items():
        size, (source, _, destination) = len(rows), key
        assert model.keyed(batch.batch_size, EDGE)[key] == size
        src, dst = nodes[source][index[key][0]], nodes[destination][index[key][1]]
        assert_same(torch.stack([src[:size], dst[:size]]).long(), targets[key][:, rows])
        # With times, a target that is earlier than all the other nodes has no negative.
        origins = [at for at in range(size) if index[key][0, at] in index[key][0, size:]]
        assert time or not negatives or len(origins) == size
        origins = [*range(size), *(at for at in origins for _ in range(negatives))]
        assert_same(index[key][0], index[key][0, origins])
        labels = (torch.arange(len(origins)) < size).float()
        assert_same(model.keyed(batch.edge_label, EDGE)[key], labels)

        asked = (times[key][rows] if times else torch.zeros(size))[origins].tolist()
        for at, (pair, places) in enumerate(zip(pairs((src, dst)), pairs(index[key]), strict=True)):
            if at >= size:
                check_negative(model, key, pair, asked[at], targets, times and times[key], time)
            for name, place in zip((source, destination), places, strict=True):
                assert nows[name].setdefault(place, asked[at]) == asked[at]
            scored.append((key, pair, places))

    counts = [len(it) for it in nows.values()]
    firsts = dict(zip(nows, itertools.accumulate([0, *counts]), strict=False))
    own = {seed: {key: set() for key in model.ends} for seed in range(sum(counts))}
    for (source, _, destination), pair, places in scored:
        seeds = firsts[source] + places[0], firsts[destination] + places[1]
        for seed, key in itertools.product(
            seeds if time or options["disjoint"] else own, model.ends
        ):
            if time not in model.on_edges[key] and key[::2] == (source, destination):
                own[seed][key].add(pair)
            if time not in model.on_edges[key] and key[::2] == (destination, source):
                own[seed][key].add(pair[::-1])

    seeds = {name: nodes[name][: len(it)] for name, it in nows.items()}
    nows = {name: [it[place] for place in range(len(it))] for name, it in nows.items()}
    return model.check(batch, seeds, fanouts, times=nows, own=own, **options)


@pytest.mark.parametrize("blocks", [False, True], ids=["subgraph", "blocks"])
@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_random_epochs_match_the_model(typed, width, blocks):
    rng, edges = np.random.default_rng([typed, width.itemsize, blocks]), 0
    model = random_model(rng, typed, width)
    for _ in range(10):
        targets = {}
        for key in [FOLLOWS, BOUGHT_BY, BUYS][rng.integers(3) :] if typed else [EDGE]:
            real = torch.stack(model.ends[key])[:, -150:][:, rng.integers(0, 150, 3)].long()
            targets[key] = torch.cat([real, ids([[1], [model.counts[key[2]] - 1]])], 1)
        fanouts, negatives = model.each_hop([int(rng.choice([1, 4, 12])), 2]), int(rng.integers(3))
        options, times = random_scheme(rng) | {"disjoint": bool(rng.random() < 0.3)}, None
        if rng.random() < 0.5:
            times = {key: random_times(rng, 4, torch.int64) for key in targets}
            options["time"] = str(rng.choice(["t", "born", "mixed"]))
            options |= {"window": 15, "latest": options["weight"] is None}
        loader = gb.LinkLoader(
            model.graph,
            model.given(targets),
            [model.given(hop) for hop in fanouts],
            times=model.given(times),
            negatives=negatives,
            batch_size=3,
            shuffle=True,
            blocks=blocks,
            **options,
        )
        visited = []
        for batch in loader:
            edges += check_batch(model, batch, targets, times, negatives, fanouts, options)
            assert {it.dtype for it in model.keyed(batch.nodes, NODE).values()} == {width}
            for key, rows in model.keyed(batch.input_ids, EDGE).items():
                visited += [(key, row) for row in rows.tolist()]
        assert sorted(visited) == sorted(itertools.product(targets, range(4)))
    assert edges > 200


@pytest.mark.parametrize(
    ("count", "drop_last", "sizes"), [(0, False, []), (5, False, [2, 2, 1]), (5, True, [2, 2])]
)
def test_length(count, drop_last, sizes):
    graph = gb.Graph.from_edges([0], [1], num_nodes=4)
    loader = gb.LinkLoader(
        graph, ([0] * count, [1] * count), [2], batch_size=2, drop_last=drop_last
    )
    assert len(loader) == len(sizes)
    assert [batch.batch_size for batch in loader] == sizes


def test_forms_of_edges_and_later_writes_to_them():
    graph, edges = (
        gb.Graph.from_edges([0, 1, 2], [1, 2, 3], num_nodes=9),
        ids([[0, 1, 5], [1, 2, 6]]),
    )
    forms = [
        edges,
        edges.int(),
        edges.numpy(),
        edges.tolist(),
        tuple(edges),
        edges.T.contiguous().T,
    ]
    loaders = [gb.LinkLoader(graph, it, [2], batch_size=2, seed=0) for it in forms]
    expected = epoch(loaders[3])
    edges.zero_()
    for loader in loaders:
        loader.set_epoch(0)
        assert_same(epoch(loader), expected)


@every_scheme
def test_the_fanout_is_met_without_the_targets(replace, labor):
    graph = gb.Graph.from_edges([0] * 300, range(1, 301), undirected=True)
    targets = [0] * 295, range(6, 301)
    options = {"negatives": 0, "batch_size": 295, "replace": replace, "labor": labor}
    batch = first(gb.LinkLoader(graph, targets, [5], **options))
    src, dst = ends_of(batch, batch.edge_index).tolist()
    assert dst == [0] * 5
    assert set(src) <= {1, 2, 3, 4, 5}
    assert replace or len(set(src)) == 5


def test_a_target_is_hidden_from_its_own_batch_only():
    graph = gb.Graph.from_edges([0, 0, 1], [1, 1, 2], undirected=True)
    loader = gb.LinkLoader(graph, ([0, 2], [1, 1]), [-1, -1], negatives=0)
    assert [sorted(batch.edge_ids.tolist()) for batch in loader] == [[2, 5], [0, 1, 3, 4]]


@pytest.mark.parametrize(
    ("reverses", "left"), [(None, []), (["bought_by"], ["seen_by"]), ([], ["bought_by", "seen_by"])]
)
def test_reverse_edge_types(reverses, left):
    edges = {BUYS: ([0], [1]), BOUGHT_BY: ([1], [0]), ("item", "seen_by", "user"): ([1], [0])}
    graph = gb.Graph.from_typed_edges(edges)
    batch = first(gb.LinkLoader(graph, {"buys": ([0], [1])}, [5], reverse_edge_types=reverses))
    assert [key[1] for key, it in batch.edge_ids.items() if len(it)] == left


@pytest.mark.parametrize("reverses", [[], ["bought_by"]])
def test_naming_reverse_types_still_hides_the_mirror_in_the_targets_own_type(reverses):
    edges = {FOLLOWS: ([0, 1], [1, 0]), BUYS: ([0], [1]), BOUGHT_BY: ([1], [0])}
    targets = {FOLLOWS: ([0], [1]), BUYS: ([0], [1])}
    graph = gb.Graph.from_typed_edges(edges)
    batch = first(
        gb.LinkLoader(graph, targets, [5], negatives=0, reverse_edge_types=reverses, batch_size=2)
    )
    assert batch.edge_ids[FOLLOWS].tolist() == []


def test_a_dict_of_reverse_types_names_its_values_too():
    followed = ("user", "followed_by", "user")
    graph = gb.Graph.from_typed_edges({FOLLOWS: ([0], [1]), followed: ([1], [0])})
    options = {"reverse_edge_types": {FOLLOWS: followed}}
    batch = first(gb.LinkLoader(graph, {FOLLOWS: ([0], [1])}, [-1], negatives=0, **options))
    assert batch.edge_ids[followed].tolist() == []
    split = gb.split_edges(graph, 0, 1, edge_type=FOLLOWS, **options)
    assert split.graph.num_edges == 0


def test_another_undirected_type_does_not_give_the_targets_away():
    """If it lost one direction only, an edge with no mirror would mark a positive."""
    knows = ("user", "knows", "user")
    graph = gb.Graph.from_typed_edges({FOLLOWS: ([0], [1]), knows: ([0, 1], [1, 0])})
    batch = first(gb.LinkLoader(graph, {FOLLOWS: ([0], [1])}, [5], negatives=0))
    assert batch.edge_ids[knows].tolist() == []


def test_a_reverse_type_that_fits_none_of_several_target_types_is_refused():
    """Otherwise the real reverses would silently stay."""
    graph = random_model(np.random.default_rng(0), typed=True).graph
    targets = {BUYS: ([0], [1]), FOLLOWS: ([0], [1])}
    with fails(ValueError, "tags", "opposite way"):
        gb.LinkLoader(graph, targets, [2], reverse_edge_types=["tags"])


def test_with_edge_times_the_pairs_past_stays():
    graph = gb.Graph.from_edges([0] * 3, [1] * 3, undirected=True, edge_attributes={"t": [1, 2, 3]})
    loader = gb.LinkLoader(graph, ([0] * 3, [1] * 3), [-1], negatives=0, time="t", times=[1, 2, 3])
    assert [sorted(batch.edge_ids.tolist()) for batch in loader] == [[], [0, 3], [0, 1, 3, 4]]


def test_negatives_are_uniform_and_independent():
    graph = gb.Graph.from_edges([0, 0, 4], [1, 2, 0], num_nodes=7)
    drawn = negatives_of(graph, ([0] * 3000 + [0], [1] * 3000 + [3]), 2)
    chances = dict.fromkeys(itertools.product([4, 5, 6], repeat=2), 1 / 9)
    assert_outcomes_fit(drawn, chances)
    assert_outcomes_fit(drawn[:3000, 0].reshape(-1, 2), chances)


@pytest.mark.parametrize("free", [[0], [199], [0, 77, 199]])
def test_negatives_of_a_source_that_is_linked_to_nearly_all(free):
    linked = np.setdiff1d(np.arange(200), [5, *free])
    graph = gb.Graph.from_edges(linked * 0 + 5, linked, num_nodes=200)
    drawn = negatives_of(graph, ([5], [1]), 3000)
    assert_outcomes_fit(drawn.T, {(node,): 1 / len(free) for node in free})


def test_a_source_that_is_linked_to_all_gets_no_negative():
    graph = gb.Graph.from_edges([0, 0, 0, 1], [1, 2, 3, 2], undirected=True)
    loader = gb.LinkLoader(graph, ([0, 1, 0], [1, 2, 2]), [1], negatives=2, batch_size=2)
    scored = [(ends_of(it, it.edge_label_index).tolist(), it.edge_label.tolist()) for it in loader]
    assert scored == [([[0, 1, 1, 1], [1, 2, 3, 3]], [1, 1, 0, 0]), ([[0], [2]], [1])]


def test_the_few_negatives_of_a_hub_among_many_nodes_are_uniform():
    free = [7, 20_000, 49_999]
    linked = np.setdiff1d(np.arange(1, 50_000), [*free, 30_000])
    graph = gb.Graph.from_edges(linked * 0, linked, num_nodes=50_000)
    # Without the loader's list of targets, only the draw itself keeps their destinations out.
    targets = (0, ids([0]), ids([30_000]), None, None, None)
    (seeds,), (index,), *_ = graph.native.links([targets], 1500, seed=0)
    assert_outcomes_fit(seeds[index[1, 1:], None].numpy(), {(node,): 1 / 3 for node in free})


@pytest.mark.parametrize(("users", "items"), [(2, 6), (50, 6)])
def test_equal_ids_of_two_types_are_no_self_loop(users, items):
    graph = gb.Graph.from_typed_edges({BUYS: ([1], [5])}, num_nodes={"user": users, "item": items})
    assert_uniform(negatives_of(graph, {BUYS: ([1], [4])}, 2000, BUYS)[0], 4)


def test_the_mirror_of_a_held_out_pair_is_no_negative():
    graph = gb.Graph.from_edges([], [], num_nodes=4)
    assert set(negatives_of(graph, ([0, 2], [1, 0]), 100)[0]) == {3}


def test_negatives_differ_between_batches_and_epochs():
    graph = gb.Graph.from_edges([3], [4])
    loader = gb.LinkLoader(graph, ([3, 3], [4, 4]), [0], seed=0, prefetch=0)
    drawn = [ends_of(it, it.edge_label_index)[1, 1] for _ in range(400) for it in loader]
    drawn = np.array(drawn).reshape(-1, 4)
    for a, b in itertools.combinations(range(4), 2):
        assert_uniform(drawn[:, a] * 3 + drawn[:, b], 9)


def test_features_and_device():
    graph = gb.Graph.from_edges([0, 1, 2], [1, 2, 3], num_nodes=9)
    x, e = torch.rand(9, 2), torch.rand(3)
    options = {"features": {"x": x}, "edge_features": {"e": e}, "negatives": 3}
    batch = first(gb.LinkLoader(graph, ([1], [2]), [2, 2], **options))
    assert_same((batch.x, batch.e), (x[batch.nodes], e[batch.edge_ids]))
    assert "edge_label_index=[2, 4]" in repr(batch)
    batch = first(gb.LinkLoader(graph, ([1], [2]), [2], device="meta", **options))
    assert all(batch[name].is_meta for name in ("x", "e", "edge_label", "edge_label_index"))


def test_blogcatalog_shows_no_target_and_no_false_negative(dataset):
    data = dataset("blogcatalog")
    graph = gb.Graph.from_edges(data["src"], data["dst"])
    known, degrees = codes(data["src"], data["dst"]), np.bincount(data["dst"])
    loader = gb.LinkLoader(
        graph, graph.edges(), [10, 5], batch_size=1024, shuffle=True, negatives=3
    )
    for batch in itertools.islice(loader, 3):
        src, dst = ends_of(batch, batch.edge_label_index)
        assert np.isin(codes(src, dst), known).tolist() == (batch.edge_label == 1).tolist()
        assert (src != dst).all()
        hidden = np.union1d(codes(src, dst)[:1024], codes(dst, src)[:1024])
        assert not np.isin(codes(*ends_of(batch, batch.edge_index)), hidden).any()

        count = batch.num_sampled_nodes[0]
        left = degrees - np.bincount(hidden % 2**32, minlength=len(degrees))
        sampled = np.bincount(batch.edge_index[1], minlength=count)[:count]
        assert (sampled == np.minimum(left[batch.nodes[:count].numpy()], 10)).all()


@pytest.mark.parametrize("latest", [False, True])
def test_collegemsg_shows_only_the_past(dataset, latest):
    data = dataset("collegemsg")
    src, dst, t = (torch.from_numpy(data[key]) for key in ("src", "dst", "t"))
    graph = gb.Graph.from_edges(src, dst, undirected=True, edge_attributes={"t": t})
    options = {"time": "t", "times": t, "latest": latest, "edge_features": ["t"], "negatives": 2}
    loader = gb.LinkLoader(graph, (src, dst), [5, 5], batch_size=300, shuffle=True, **options)
    for batch in itertools.islice(loader, 4):
        asked = t[batch.input_ids]
        nows = torch.zeros(batch.num_sampled_nodes[0], dtype=t.dtype)
        nows[batch.edge_label_index] = torch.cat([asked, asked.repeat_interleave(2)])
        assert len(batch.t) > 5000
        assert (batch.t < nows[batch.seed_index[batch.edge_index[1]]]).all()


def test_openflights_shows_no_target_of_either_type(dataset):
    graph = flights(dataset("openflights"))
    route, serves, served_by, *_ = graph.edge_types
    targets = {key: graph.edges(key) for key in (route, serves)}
    loader = gb.LinkLoader(graph, targets, [8, 4], batch_size=1000, shuffle=True)
    for batch in itertools.islice(loader, 3):
        for key, reverse in ((route, route), (serves, served_by)):
            size, (src, dst) = batch.batch_size[key], ends_of(batch, batch.edge_label_index, key)
            assert size > 100
            assert not np.isin(codes(src, dst)[size:], codes(*targets[key])).any()
            for shown, hidden in ((key, codes(src, dst)), (reverse, codes(dst, src))):
                edges = codes(*ends_of(batch, batch.edge_index, shown))
                assert len(edges) > 100
                assert not np.isin(edges, hidden[:size]).any()


@pytest.mark.parametrize(
    ("options", "mention", "error"),
    [
        ({"graph": None}, "Graph", TypeError),
        ({"edges": None}, "edges", ValueError),
        ({"edges": ids([0, 1, 2])}, "(src, dst)", ValueError),
        ({"edges": [(0, 1), (1, 2), (2, 3)]}, "(src, dst)", ValueError),
        ({"edges": (0, 1)}, "1-D", ValueError),
        ({"edges": ([0, 1], [1])}, "dst", ValueError),
        ({"edges": ([0, 9], [1, 2])}, "src[1] = 9", IndexError),
        ({"edges": ([0, 1], [-1, 2])}, "dst[0] = -1", IndexError),
        ({"edges": torch.ones(2, 3)}, "integers", TypeError),
        ({"edges": {BUYS: ([0], [1])}}, "no types", TypeError),
        ({"negatives": -1}, "negatives", RuntimeError),
        ({"negatives": 0.5}, "negatives", TypeError),
        ({"fanouts": [-3]}, "-3", RuntimeError),
        ({"weight": "w"}, "'w'", RuntimeError),
        ({"time": "t"}, "give times", RuntimeError),
        ({"time": "when", "times": [1, 2]}, "'when'", RuntimeError),
        ({"times": [1, 2]}, "time", RuntimeError),
        ({"window": 5}, "time", RuntimeError),
        ({"time": "t", "times": [1]}, "times", ValueError),
        ({"time": "t", "times": [1, math.nan]}, "NaN", ValueError),
        ({"time": "t", "times": [True, False]}, "times", TypeError),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else None,
)
def test_mistakes_are_found_when_the_loader_is_built(options, mention, error):
    graph = gb.Graph.from_edges([0, 1], [1, 2], num_nodes=9, edge_attributes={"t": [1, 2]})
    with fails(error, mention):
        gb.LinkLoader(**{"graph": graph, "edges": graph.edges(), "fanouts": [2], **options})


@pytest.mark.parametrize(
    ("options", "mention", "error"),
    [
        ({"edges": ([0], [1])}, "dict", TypeError),
        ({"edges": {"sells": ([0], [1])}}, "'sells'", ValueError),
        ({"edges": {BUYS: ([0], [1]), "buys": ([0], [1])}}, "twice", ValueError),
        ({"edges": {FOLLOWS: ([0], [35]), BUYS: ([0], [35])}}, "buys", IndexError),
        ({"reverse_edge_types": "bought_by"}, "list", TypeError),
        ({"reverse_edge_types": ["tags"]}, "opposite", ValueError),
        ({"time": "t", "times": {FOLLOWS: [1]}}, "follows", ValueError),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else None,
)
def test_mistakes_on_a_typed_graph(options, mention, error):
    graph = random_model(np.random.default_rng(0), typed=True).graph
    with fails(error, mention):
        gb.LinkLoader(graph, **{"edges": {BUYS: ([0], [1])}, "fanouts": [2], **options})


def test_too_many_negatives_are_an_error():
    graph = gb.Graph.from_edges([0], [1], num_nodes=9)
    with fails(RuntimeError, "too large"):
        list(gb.LinkLoader(graph, graph.edges(), [2], negatives=2**60))
