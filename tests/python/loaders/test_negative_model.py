"""Batches with every kind of negatives against a naive model: their fields, and what they hide."""

import collections
import itertools

import numpy as np
import pytest
import torch
from helpers import WIDTHS, ids
from sampling_model import (
    BOUGHT_BY,
    BUYS,
    EDGE,
    FOLLOWS,
    NODE,
    pairs,
    random_model,
    random_times,
)

import graphbolt as gb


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
