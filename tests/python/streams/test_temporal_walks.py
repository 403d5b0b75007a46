"""Walks in which each edge is later than the one before."""

import collections

import numpy as np
import pytest
from chi_square import assert_outcomes_fit
from helpers import fails
from streams import TYPES, random_stream

import graphbolt as gb


@pytest.mark.parametrize("seed", range(18))
def test_a_walk_goes_on_for_as_long_as_there_is_a_later_edge(seed):
    stream = random_stream(seed)
    (home, count), *_ = stream.counts.items()
    path = [0, 1, 1, 2, 3, 0] if stream.typed else [0] * 6
    metapath, starts = [TYPES[at] for at in path] if stream.typed else None, np.arange(60) % count
    own = stream.born[home][starts] if stream.born else np.full(60, -np.inf)
    for given, times in [(None, own), (3, [3] * 60), (starts / 2, starts / 2)]:
        walks = stream.graph().random_walk(starts, 6, metapath=metapath, time="time", times=given)
        for nodes, edges, time in zip(
            walks.nodes.tolist(), walks.edge_ids.tolist(), times, strict=True
        ):
            for step, at in enumerate(path):
                found = stream.around(list(stream.edges)[at][0], nodes[step], "out")
                later = {
                    (it[2], it[4]): it[0]
                    for it in found
                    if it[1] == at and (it[0] is None or it[0] > time)
                }
                assert (edges[step], nodes[step + 1]) in (later or [(-1, -1)])
                taken = later.get((edges[step], nodes[step + 1]))
                time = time if taken is None else taken


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_distribution_with_ends_and_restarts(weight):
    src, dst, times, weights = (
        [0, 0, 1, 1, 1, 2],
        [1, 1, 2, 0, 2, 0],
        [1, 3, 3, 4, 2, 5],
        [1.0, 2, 1, 3, 2, 0],
    )
    graph = gb.Graph.from_edges(src, dst, edge_attributes={"t": times, "w": weights})
    chances = collections.Counter()

    def walk(node, time, path, chance):
        if len(path) == 6:
            chances[path] += chance
            return
        later = {
            e: weights[e] if weight else 1 for e in range(6) if src[e] == node and times[e] > time
        }
        total = sum(later.values())
        chances[path + (-1,) * (6 - len(path))] += chance * (0.1 + (0 if total else 0.9 * 0.8))
        walk(0, 0, (*path, -1, 0), chance * 0.9 * 0.2)
        for edge in filter(later.get, later):
            walk(
                dst[edge],
                times[edge],
                (*path, edge, dst[edge]),
                chance * 0.72 * later[edge] / total,
            )

    walk(0, 0, (), 1)
    options = {"weight": weight, "termination_prob": 0.1, "restart_prob": 0.2, "seed": 1}
    walks = graph.random_walk([0] * 40_000, 3, time="t", **options)
    assert_outcomes_fit(np.stack([walks.edge_ids, walks.nodes[:, 1:]], 2).reshape(-1, 6), chances)


def test_what_cannot_be_done_is_refused():
    graph = random_stream(0).graph()
    for mention, options in [
        ("p or q", {"time": "time", "p": 2}),
        ("times needs time", {"times": 3}),
        ("2 elements", {"time": "time", "times": [1, 2]}),
        ("NaN", {"time": "time", "times": np.nan}),
        ("attribute 't'", {"time": "t"}),
    ]:
        with fails(RuntimeError, mention):
            graph.random_walk([0], 2, **options)
