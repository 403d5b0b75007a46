"""`sample_context`."""

import collections
import itertools

import numpy as np
import pytest
from chi_square import assert_outcomes_fit, assert_uniform
from helpers import fails
from streams import TYPES, random_stream

import graphbolt as gb


def rows(stream, context):
    """For each seed, its members: `((node type, node), hop, parent, edge id, edge type)`."""
    names = list(stream.counts)
    columns = [context.node_types, context.nodes, context.hops, context.parents]
    for row in zip(
        *(it.tolist() for it in [*columns, context.edge_ids, context.edge_types]), strict=True
    ):
        members = list(zip(*row, strict=True))
        count = sum(it[1] >= 0 for it in members)
        assert set(members[count:]) <= {(-1,) * 6}
        yield [((names[it[0]], it[1]), *it[2:]) for it in members[:count]]


def distances(start, neighbors, most):
    found, level = {start: 0}, [start]
    for hop in range(1, most + 1):
        level = {far for near in level for far in neighbors(near)} - found.keys()
        found |= dict.fromkeys(level, hop)
    return found


@pytest.mark.parametrize("seed", range(36))
def test_a_context_is_a_breadth_first_tree_of_what_its_seed_sees(seed):
    stream, rng = random_stream(seed, size=45), np.random.default_rng(seed)
    graph, (nodes, times, seeds) = stream.graph(), stream.seeds(rng, 3)
    for budget, fanout, latest in itertools.product([1, 5, 30], [-1, 2], [False, True]):
        hops, direction = int(rng.integers(5)), ["in", "both", "out"][rng.integers(3)]
        first = [TYPES[rng.integers(4)]] if stream.typed and rng.integers(2) else None
        options = {"time": "time", "times": times, "latest": latest, "direction": direction}
        context = graph.sample_context(
            nodes, budget, hops=hops, fanout=fanout, first=first, **options
        )
        assert context.nodes.shape == (len(seeds), budget)
        for (*start, time), members in zip(seeds, rows(stream, context), strict=True):

            def edges(node, time=time, direction=direction, limit=fanout if latest else -1):
                seen = stream.seen(*node, time, direction)
                later = lambda it: [o for o in seen if o[1:4:2] == it[1:4:2] and o[:3] > it[:3]]  # noqa: E731
                return [it for it in seen if limit < 0 or it[0] is None or len(later(it)) < limit]

            assert members[0] == (tuple(start), 0, -1, -1, -1)
            found = {it[0]: it[1] for it in members}
            assert len(found) == len(members)
            assert [*found.values()] == sorted(found.values())
            for node, hop, parent, edge, edge_type in members[1:]:
                assert hop == members[parent][1] + 1 <= hops
                assert (edge_type, edge, *node) in [it[1:5] for it in edges(members[parent][0])]
            taken = collections.Counter((it[2], it[4], it[0][0]) for it in members[1:])
            assert fanout < 0 or max(taken.values(), default=0) <= fanout
            if fanout < 0 or (latest and not stream.typed):
                truth = distances(tuple(start), lambda node: [it[3:5] for it in edges(node)], hops)
                assert len(found) == min(budget, len(truth))
                if len(truth) < budget:
                    assert found == truth
                elif not first:
                    assert found.items() <= truth.items()
                    assert [*found.values()] == sorted(truth.values())[:budget]


def test_parent_rows_come_before_any_other():
    graph = gb.Graph.from_typed_edges(
        {
            ("line", "of", "order"): (range(50), [0] * 50),
            ("item", "in", "line"): (range(50), range(50)),
            ("customer", "placed", "order"): ([0], [0]),
        }
    )
    context = graph.sample_context({"order": [0]}, 6, first=["placed", "in"])
    types = [list(graph.node_types)[at] for at in context.node_types[0]]
    assert types == ["order", "customer", "line", "line", "item", "item"]
    assert context.nodes[0, 4:].equal(context.nodes[0, 2:4])
    fanouts = {"of": 1, "in": 0, "placed": 0}
    assert (graph.sample_context({"order": [0]}, 6, fanout=fanouts).nodes >= 0).sum() == 2


@pytest.mark.parametrize("degree", [4, 100])
def test_where_the_budget_ends_the_choice_is_uniform(degree):
    star = gb.Graph.from_edges(range(1, degree + 1), [0] * degree)
    nodes = star.sample_context([0] * 20_000, 3, seed=1).nodes[:, 1:] - 1
    assert_uniform(nodes[:, 1], degree)
    assert (nodes[:, 0] != nodes[:, 1]).all()
    if degree == 4:
        assert_outcomes_fit(nodes, dict.fromkeys(itertools.permutations(range(4), 2), 1 / 12))


def test_bad_limits_are_refused():
    graph = gb.Graph.from_edges([1], [0])
    for error, mention, options in [
        (RuntimeError, "budget must be 1", {"budget": 0}),
        (RuntimeError, "overflow", {"budget": 2**40}),
        (RuntimeError, "hops must be 0", {"hops": -1}),
        (RuntimeError, "need time", {"latest": True}),
        (TypeError, "must be a list", {"first": "_E"}),
        (ValueError, "no edge type 'x'", {"first": ["x"]}),
    ]:
        with fails(error, mention):
            graph.sample_context([0], **{"budget": 2} | options)
