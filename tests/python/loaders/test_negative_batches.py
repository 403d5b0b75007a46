"""Batches with every kind of negatives: their fields, what they hide, and what they depend on."""

import collections
import itertools
import pickle

import numpy as np
import pytest
import torch
from helpers import WIDTHS, assert_same, first, ids
from sampling_model import (
    BOUGHT_BY,
    BUYS,
    EDGE,
    FOLLOWS,
    NODE,
    contents,
    epoch,
    pairs,
    random_model,
    random_times,
)

import graphbolt as gb

WEIGHT = torch.arange(60) % 4
KINDS = {
    "weighted": gb.Negatives(3, weight=WEIGHT),
    "both": gb.Negatives(3, corrupt="both"),
    "shared": gb.Negatives(30, weight=WEIGHT, shared=True, corrupt="both"),
    "historical": gb.Negatives(3, weight=WEIGHT, historical=0.5, corrupt="both"),
}


def is_ruled_out(model, key, pair, now, time, targets, times):
    """By a self-loop, or by an edge or a target that is known by `now`."""
    known = [(model.ends[key], model.on_edges[key].get(time), pair), (targets[key], times, pair)]
    if key[0] == key[2]:
        known.append((targets[key], times, pair[::-1]))
    for ends, dates, (u, v) in known:
        joins = (ends[0] == u) & (ends[1] == v)
        if (joins if dates is None else joins & (dates <= now)).any():
            return True
    return key[0] == key[2] and pair[0] == pair[1]


def check_batch(model, batch, targets, times, negatives, fanouts, options):
    """Returns how many negatives the batch has, and how many are masked."""
    nodes = {name: it.tolist() for name, it in model.keyed(batch.nodes, NODE).items()}
    rows_of, time = model.keyed(batch.input_ids, EDGE), options.get("time")
    asked = {
        key: times[key][rows].tolist() if times else [0] * len(rows)
        for key, rows in rows_of.items()
    }
    earliest, is_given = min(itertools.chain(*asked.values())), isinstance(negatives, dict)
    is_shared, tally = not is_given and negatives.shared, collections.Counter()
    nows, scored = {name: {} for name in model.counts}, []
    for key, rows in rows_of.items():
        index, places, mask = (
            model.keyed(batch[name], EDGE)[key]
            for name in ("edge_label_index", "negative_index", "negative_mask")
        )
        is_src = (
            model.keyed(batch.negative_is_src, EDGE)[key]
            if "negative_is_src" in batch
            else mask & False
        )
        assert mask.shape == (len(rows), negatives[key].shape[1] if is_given else negatives.k)
        expected = pairs(index[:, : len(rows)])
        for row, own in enumerate(expected.copy()):
            now = asked[key][row]
            assert [nodes[key[0]][own[0]], nodes[key[2]][own[1]]] == targets[key][
                :, rows[row]
            ].tolist()
            nows[key[0]][own[0]] = nows[key[2]][own[1]] = now
            for column, place in enumerate(places[row].tolist()):
                name, at = (
                    (key[0], (place, own[1])) if is_src[row, column] else (key[2], (own[0], place))
                )
                node, pair = nodes[name][place], (nodes[key[0]][at[0]], nodes[key[2]][at[1]])
                then, born = earliest if is_shared else now, model.on_nodes[name].get(time)
                tally[bool(mask[row, column])] += 1
                if is_given:
                    given = int(negatives[key][rows[row], column])
                    assert mask[row, column] == (
                        given >= 0 and (born is None or born[given] <= now)
                    )
                    assert node == given if mask[row, column] else at == own
                else:
                    is_free = not is_ruled_out(
                        model, key, pair, now, time, targets, times and times[key]
                    )
                    assert mask[row, column] == is_free
                if mask[row, column]:
                    assert born is None or born[node] <= then
                    expected.append(at)
                nows[name].setdefault(place, then)
        assert pairs(index) == expected
        labels = model.keyed(batch.edge_label, EDGE)[key].tolist()
        assert labels == [1] * len(rows) + [0] * int(mask.sum())
        scored += [(key, at) for at in expected]

    # The seeds are the nodes of the scored pairs, and only those pairs are hidden.
    counts = [len(it) for it in nows.values()]
    firsts = dict(zip(nows, itertools.accumulate([0, *counts]), strict=False))
    own = {seed: collections.defaultdict(set) for seed in range(sum(counts))}
    for (source, _, destination), (u, v) in scored:
        pair, seeds = (
            (nodes[source][u], nodes[destination][v]),
            (firsts[source] + u, firsts[destination] + v),
        )
        for seed, key in itertools.product(
            seeds if time or options["disjoint"] else [0], model.ends
        ):
            if time not in model.on_edges[key] and key[::2] == (source, destination):
                own[seed][key].add(pair)
            if time not in model.on_edges[key] and key[::2] == (destination, source):
                own[seed][key].add(pair[::-1])
    seeds = {name: nodes[name][: len(it)] for name, it in nows.items()}
    nows = {name: [it[place] for place in range(len(it))] for name, it in nows.items()}
    model.check(batch, seeds, fanouts, times=nows, own=own, **options)
    return tally


@pytest.mark.parametrize("kind", ["each", "shared", "given"])
@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_random_epochs_match_the_model(typed, width, kind):
    rng, tally = np.random.default_rng([typed, width.itemsize, len(kind)]), collections.Counter()
    model = random_model(rng, typed, width)
    for turn in range(9):
        targets = {
            key: torch.stack(model.ends[key])[:, rng.integers(0, 400, 6)].long()
            for key in ([FOLLOWS, BOUGHT_BY, BUYS][rng.integers(3) :] if typed else [EDGE])
        }
        options, times = {"disjoint": turn % 3 == 1}, None
        if turn % 3 == 2:
            times = {key: random_times(rng, 6, torch.int64) for key in targets}
            options["time"] = ["t", "born", "mixed"][turn // 3]
        if kind == "given":
            shapes = {key: (model.counts[key[2]], (6, rng.integers(1, 9))) for key in targets}
            negatives = {
                key: ids(rng.integers(-4, *it)).clamp(min=-1) for key, it in shapes.items()
            }
        else:
            weight = {name: rng.integers(3, size=count) for name, count in model.counts.items()}
            negatives = gb.Negatives(
                int(rng.choice([3, 70, 71] if kind == "shared" else [1, 4])),
                weight=model.given(weight) if rng.random() < 0.5 else None,
                shared=kind == "shared",
                corrupt=["dst", "src", "both"][(turn + turn // 3) % 3],
            )
        fanouts = model.each_hop([-1, 1] if turn % 3 == 0 else [40])
        loader = gb.LinkLoader(
            model.graph,
            model.given(targets),
            [model.given(hop) for hop in fanouts],
            negatives=model.given(negatives) if kind == "given" else negatives,
            times=model.given(times),
            batch_size=5,
            shuffle=True,
            blocks=bool(turn % 2),
            seed=turn,
            **options,
        )
        for batch in loader:
            tally += check_batch(model, batch, targets, times, negatives, fanouts, options)
    assert tally[True] > 50
    assert kind == "each" or tally[False] > 5


@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("k", [2, 200])
def test_a_cut_off_hides_a_shared_negative_in_dated_types_too(k, disjoint):
    views = ("item", "viewed_by", "user")
    graph = gb.Graph.from_typed_edges(
        {BUYS: ([0], [0]), views: ([0, 1, 2], [0, 0, 0])},
        edge_attributes={BUYS: {"t": [1]}, views: {"t": [1, 1, 1]}},
    )
    negatives = gb.Negatives(k, weight=[0, 1, 0], shared=True)
    options = {"negatives": negatives, "time": "t", "times": 5, "disjoint": disjoint}
    batch = first(gb.LinkLoader(graph, {BUYS: ([0], [0])}, [-1], **options))
    assert batch.edge_ids[views].tolist() == [2]


def test_subgraphs_are_sampled_once_for_each_target_and_shared_negative():
    graph = gb.Graph.from_edges(*torch.randint(500, (2, 2000)), num_nodes=500)
    for negatives, extra in [
        (gb.Negatives(30, shared=True), 30),
        (gb.Negatives(30, corrupt="both"), 240),
    ]:
        options = {"negatives": negatives, "batch_size": 8, "disjoint": True}
        assert (
            first(gb.LinkLoader(graph, graph.edges(), [2], **options)).num_sampled_nodes[0]
            == 16 + extra
        )


def events(count=600):
    generator = torch.Generator().manual_seed(0)
    src, dst, t = torch.randint(60, (3, 600), generator=generator)
    t, born = t.sort().values, torch.randint(-30, 30, [60], generator=generator)
    graph = gb.Graph.from_edges(
        src[:count],
        dst[:count],
        num_nodes=60,
        edge_attributes={"t": t[:count]},
        node_attributes={"t": born},
    )
    return graph, t[:count]


@pytest.mark.parametrize("kind", KINDS)
def test_later_edges_and_targets_change_no_batch(kind):
    def batches(count):
        graph, t = events(count)
        options = {"negatives": KINDS[kind], "time": "t", "times": t, "batch_size": 50, "seed": 0}
        return epoch(gb.LinkLoader(graph, graph.edges(), [3], **options))[:6]

    assert_same(batches(400), batches(600))


@pytest.mark.parametrize("kind", [*KINDS, "given"])
def test_threads_resuming_pickling_and_widths_change_nothing(kind):
    graph, t = events()
    negatives = KINDS.get(kind, torch.randint(-1, 60, (600, 4)))

    def loader(graph=graph, **options):
        options |= {"time": "t", "times": t, "batch_size": 110, "shuffle": True, "shard": (1, 2)}
        return gb.LinkLoader(graph, graph.edges(), [2], negatives=negatives, seed=0, **options)

    expected = epoch(loader(threads=1))
    assert_same(epoch(loader(threads=4, prefetch=0)), expected)
    assert_same(epoch(pickle.loads(pickle.dumps(loader(threads=3)))), expected)
    stopped, resumed = loader(), loader()
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    assert_same(epoch(resumed), expected[1:])
    narrow = gb.Graph.from_edges(
        *(end.int() for end in graph.edges()),
        num_nodes=60,
        edge_attributes={"t": t},
        node_attributes=dict(graph.node_attributes),
    )
    for batch, wide in zip(loader(narrow), expected, strict=True):
        assert_same(batch.nodes.long(), wide["nodes"])
        assert_same(batch.negative_index, wide["negative_index"])


@pytest.mark.parametrize("shared", [False, True])
def test_a_split_has_no_false_label_and_does_not_train_on_its_held_out_edges(shared):
    whole = gb.Graph.from_edges(*torch.randint(60, (2, 400)), num_nodes=60)
    split = gb.split_edges(whole, 0.2, 0.2, seed=0)
    negatives = gb.Negatives(100, weight=WEIGHT, shared=shared, corrupt="both")
    options = {"negatives": negatives, "batch_size": 16, "shuffle": True, "seed": 0}

    def drawn(graph, targets):
        batches = gb.LinkLoader(graph, targets, [2], **options)
        return [pairs(it.nodes[it.edge_label_index[:, it.batch_size :]]) for it in batches]

    assert not set().union(*drawn(split.graph, split.val)) & set(pairs(whole.edges()))
    training = drawn(split.graph, split.train)
    assert training == drawn(gb.Graph.from_edges(*split.graph.edges(), num_nodes=60), split.train)
    assert set().union(*training) & set(pairs(split.test))


def test_given_negatives_are_copied_and_taken_in_any_form_even_if_they_are_edges():
    graph = gb.Graph.from_edges([0, 0, 0], [1, 2, 3], undirected=True)
    given = ids([[2], [-1]])
    forms = [given, given.int(), given.numpy(), given.tolist(), given.to(torch.int8)]
    loaders = [gb.LinkLoader(graph, ([0, 0], [1, 3]), [-1], negatives=it) for it in forms]
    given.zero_()
    for one, two in loaders:
        assert one.nodes[one.edge_label_index].tolist() == [[0, 0], [1, 2]]
        assert one.nodes[one.edge_index].tolist() == [[3], [0]]
        assert (one.negative_log_prob.tolist(), two.negative_mask.tolist()) == ([[0]], [[False]])


def test_weights_are_copied_and_taken_in_any_form():
    graph, weight = gb.Graph.from_typed_edges({BUYS: ([0], [3])}), ids([1, 0, 1, 0])
    forms = [weight, weight.bool(), weight.numpy(), weight.half()[:, None], {"item": [1, 0, 1, 0]}]
    forms.append(weight.float().requires_grad_())
    loaders = [
        gb.LinkLoader(graph, {BUYS: ([0], [3])}, [1], negatives=gb.Negatives(9, weight=it), seed=0)
        for it in forms
    ]
    weight.zero_()
    expected = epoch(loaders.pop())
    for loader in loaders:
        assert_same(epoch(loader), expected)


def test_a_write_to_the_times_of_edges_shows_in_the_next_negatives():
    graph = gb.Graph.from_edges([0, 0], [1, 2], num_nodes=4, edge_attributes={"t": [1, 9]})
    options = {"negatives": gb.Negatives(9, historical=1), "time": "t", "times": [5]}
    loader = gb.LinkLoader(graph, ([0], [3]), [1], **options)
    for partner in (1, 2):
        batch = first(loader)
        assert batch.nodes[batch.negative_index].unique().tolist() == [partner]
        graph.edge_attributes["t"].copy_(ids([9, 1]))


@pytest.mark.parametrize(
    "negatives", [0, gb.Negatives(0, shared=True, corrupt="both"), [[]]], ids=str
)
def test_no_negatives(negatives):
    batch = first(
        gb.LinkLoader(gb.Graph.from_edges([0], [1]), ([0], [1]), [1], negatives=negatives)
    )
    assert batch.negative_index.shape == batch.negative_mask.shape == (1, 0)
    assert contents(batch.to("cpu"))["edge_label"].tolist() == [1]


@pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this torch has no TorchScript compiler"
)
def test_torchscript_draws_what_a_loader_does():
    graph, t = events()
    source = """
def run(graph: __torch__.torch.classes.graphbolt.Graph, ends: List[Tensor], t: Tensor, weight: Tensor, seed: int):
    targets: List[Tuple[int, Tensor, Tensor, Optional[Tensor], Optional[List[int]], Optional[__torch__.torch.classes.graphbolt.Graph]]] = []
    targets.append((0, ends[0], ends[1], t, None, None))
    negatives: Dict[str, Any] = {"k": 30, "weight": weight, "shared": True, "corrupt": "both"}
    options: Dict[str, Any] = {"time": "t", "seed": seed}
    return graph.scored_links_with(targets, negatives, options)
"""  # noqa: E501
    ends, t = [end[300:301] for end in graph.edges()], t[300:301]
    options = {"negatives": KINDS["shared"], "time": "t", "times": t, "seed": 0}
    batch = first(gb.LinkLoader(graph, ends, [0], **options))
    key, _ = torch.ops.graphbolt.epoch_start([1], False, 0)
    _, seed = torch.ops.graphbolt.epoch_batch([1], key, None, 0, 1)
    for weight in (WEIGHT, graph.native.negative_weights(0, WEIGHT, "t")):
        seeds, *_, fields = torch.jit.CompilationUnit(source).run(
            graph.native, ends, t, weight, seed
        )
        assert_same(seeds, [batch.nodes])
        names = "index", "mask", "log_prob", "is_src"
        assert_same(fields, [[batch[f"negative_{name}"]] for name in names])
