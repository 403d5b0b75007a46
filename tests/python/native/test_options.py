"""Options as one value: the Python keywords, and the dict that the native library takes."""

import inspect
from datetime import datetime, timedelta

import numpy as np
import pytest
import torch
from helpers import assert_same, fails, ids, ops
from valid_calls import PREFIX

import graphbolt as gb
from graphbolt._graph import options as definitions

SEEDS = ids([3, 0, 7])
COMMON = {"replace": False, "labor": False, "weight": None, "time": None, "times": None}
COMMON |= {"latest": False, "window": None, "seed": None}
HOPS = {**COMMON, "exclude": None, "disjoint": False}
KEYWORDS = {
    gb.Graph.sample_neighbors: {**COMMON, "exclude": None},
    gb.Graph.sample_blocks: HOPS,
    gb.Graph.sample_subgraph: HOPS,
    gb.distributed.PartitionedGraph.sample_blocks: HOPS,
    gb.distributed.PartitionedGraph.sample_subgraph: HOPS,
    gb.NodeLoader: {**COMMON, "disjoint": False},
    gb.LinkLoader: {**COMMON, "disjoint": False},
    gb.Graph.random_walk: {"weight": None, "p": 1, "q": 1, "termination_prob": None, "seed": None},
}


@pytest.fixture(scope="module")
def graph():
    src, dst = torch.cartesian_prod(torch.arange(10), torch.arange(10)).T
    attributes = {"w": 1.0 + src * src, "t": (7 * src + dst) % 10}
    return gb.Graph.from_edges(src, dst, edge_attributes=attributes)


@pytest.mark.parametrize("function", KEYWORDS, ids=lambda it: it.__qualname__)
def test_a_signature_shows_each_keyword(function):
    parameters = inspect.signature(function).parameters
    shown = {name: it.default for name, it in parameters.items() if it.kind == it.KEYWORD_ONLY}
    assert shown.items() >= KEYWORDS[function].items()
    assert "options" not in parameters


def test_a_misspelt_keyword_is_a_type_error(graph):
    calls = {
        "sample_neighbors": lambda **options: graph.sample_neighbors(SEEDS, 2, **options),
        "sample_blocks": lambda **options: graph.sample_blocks(SEEDS, [2], **options),
        "sample_subgraph": lambda **options: graph.sample_subgraph(SEEDS, [2], **options),
        "random_walk": lambda **options: graph.random_walk(SEEDS, 2, **options),
        "NodeLoader": lambda **options: gb.NodeLoader(graph, SEEDS, [2], **options),
        "LinkLoader": lambda **options: gb.LinkLoader(graph, (SEEDS, SEEDS), [2], **options),
    }
    for name, call in calls.items():
        with fails(TypeError, f"{name}() got an unexpected keyword argument 'wieght'"):
            call(wieght=None)
    with fails(TypeError, "'disjoint'"):
        calls["sample_neighbors"](disjoint=True)
    with fails(TypeError, "'exclude'"):
        calls["NodeLoader"](exclude=([0], [1]))


def test_a_loader_converts_its_options_once(monkeypatch):
    days = np.array(["2020-01-01", "2020-01-05"], "datetime64[D]")
    graph = gb.Graph.from_edges([1, 2], [0, 0], edge_attributes={"t": days})
    convert, calls = definitions.as_window, []
    monkeypatch.setattr(definitions, "as_window", lambda *it: calls.append(it) or convert(*it))
    options = {"time": "t", "times": datetime(2020, 1, 6), "window": timedelta(days=2)}
    loader = gb.NodeLoader(graph, [0, 0], [5], **options)
    assert [batch.nodes.tolist() for batch in loader] == [[0, 2], [0, 2]]
    assert len(calls) == 1


def scripted(call, options):
    """A TorchScript function of `g` and `seeds`, with the dict `options` written out in it."""
    lines = [f"def run(g: {PREFIX}Graph, seeds: Tensor):", f"options: Dict[str, Any] = {options}"]
    lines.append("by_type: List[Optional[Tensor]] = [seeds]")
    return torch.jit.CompilationUnit("\n  ".join([*lines, f"return {call}\n"])).run


@pytest.mark.parametrize(
    "options",
    [
        '{"seed": 1, "weight": None}',
        '{"seed": 1, "replace": True, "weight": "w"}',
        '{"seed": 1, "labor": True, "disjoint": True}',
        '{"seed": 1, "latest": True, "times": [seeds + 2], "time": "t", "window": 1}',
        '{"seed": 1, "time": "t", "times": [seeds[0]], "window": 1.5}',
        '{"seed": 1, "exclude": [(0, seeds, seeds)]}',
    ],
)
@pytest.mark.parametrize(
    ("name", "fanouts"), [("neighbors", [4]), ("blocks", [[4], [2]]), ("subgraph", [[4], [2]])]
)
def test_a_dict_gives_what_the_listed_arguments_give(graph, name, fanouts, options):
    values = eval(options, {"seeds": SEEDS})
    expected = getattr(graph.native, f"filtered_{name}")([SEEDS], fanouts, **values)
    method = f"sample_{name}_with"
    assert_same(getattr(graph.native, method)([SEEDS], fanouts, values), expected)
    run = scripted(f"g.{method}(by_type, {fanouts}, options)", options)
    assert_same(run(graph.native, SEEDS), expected)


def test_walks_take_a_dict_in_torchscript(graph):
    options = '{"seed": 1, "p": 2, "q": 0.5, "weight": "w", "termination_prob": 0.1}'
    run = scripted("torch.ops.graphbolt.random_walk_with(g, seeds, 9, None, options)", options)
    expected = ops._random_walk(graph.native, SEEDS, 9, 2.0, 0.5, "w", 0.1, None, 1)
    assert_same(run(graph.native, SEEDS), expected)


def test_links_take_a_dict():
    native = gb.Graph.from_edges([0], [1], num_nodes=50).native
    targets, options = [(0, SEEDS, SEEDS + 1, None, None, None)], {"disjoint": True, "seed": 4}
    assert_same(native.links_with(targets, 2, options), native.links(targets, 2, **options))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"wieght": "w"}, "option 'wieght': sampling has no such option"),
        ({"replace": 1}, "option 'replace': expected a bool, got Int"),
        ({"seed": "1"}, "option 'seed': expected an int, got String"),
        ({"weight": SEEDS}, "option 'weight': expected a string, got Tensor"),
        ({"exclude": SEEDS}, "option 'exclude': expected a list, got Tensor"),
        ({"time": "t", "times": [1, 2, 3]}, "option 'times': expected a tensor, got Int"),
        ({"time": "t", "window": "1d"}, "option 'window': expected a number, got String"),
        ({"latest": True}, "need time"),
    ],
)
def test_a_bad_native_option_is_named(graph, options, cause):
    with fails(RuntimeError, cause):
        graph.native.sample_subgraph_with([SEEDS], [[2]], options)


def test_ops_with_a_dict_of_options_are_tagged_as_random():
    for op in (ops.random_walk_with, ops._sample_neighbors_with):
        assert torch.Tag.nondeterministic_seeded in op.default.tags
