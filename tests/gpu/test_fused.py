"""The fused graph gives the CPU's bits wherever no weight is drawn by."""

import itertools

import pytest
import torch
from devices import assert_as_on_cpu, both_places
from graphs import HUB, NODES, arrays, hub, raw, seeds
from helpers import FLOATS, INTEGERS, WIDTHS, every_scheme, fused, ids, sample, strided, temporal


def in_subgraph(graph, nodes):
    return graph.in_subgraph(nodes)


def negatives(graph, src, ratio, bound):
    return graph.sample_negative_edges_uniform((src, src), ratio, bound)


def times():
    return torch.arange(len(seeds())) * 37 % 110


@every_scheme
@pytest.mark.parametrize("types", [None, torch.uint8], ids=["untyped", "typed"])
@pytest.mark.parametrize("fanout", [-1, 0, 1, 5, 32, 33, 300])
def test_one_fanout(fanout, types, replace, labor):
    assert_as_on_cpu(sample, raw(types=types), seeds(), [fanout], replace=replace, labor=labor)


@every_scheme
@pytest.mark.parametrize("fanouts", [[2, 3, 1], [0, -1, 40], [0, 0, 0], [1, 1, 1, 1]], ids=str)
def test_a_fanout_for_each_type(fanouts, replace, labor):
    assert_as_on_cpu(sample, raw(types=torch.int64), seeds(), fanouts, replace=replace, labor=labor)


@pytest.mark.parametrize("fanouts", [[2**62], [2**63 - 1, 2, 2**63 - 1]], ids=str)
def test_huge_fanouts(fanouts):
    assert_as_on_cpu(sample, raw(torch.int32, types=torch.uint8), seeds(), fanouts)


@pytest.mark.quick
@both_places
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_every_dtype_of_types(dtype, pinned):
    assert_as_on_cpu(sample, raw(types=dtype), seeds(), [2, 40, 1], pinned=pinned)
    assert_as_on_cpu(in_subgraph, raw(types=dtype), seeds(), pinned=pinned)


@pytest.mark.parametrize("widths", list(itertools.product(WIDTHS, repeat=3)), ids=str)
def test_mixed_widths(widths):
    graph, nodes = raw(*widths[:2], torch.uint8), seeds(widths[2])
    assert_as_on_cpu(in_subgraph, graph, nodes)
    assert_as_on_cpu(sample, graph, nodes, [3], eids=False)
    assert_as_on_cpu(sample, graph, nodes, [3, 1, 2], labor=True)


def test_every_node():
    assert_as_on_cpu(sample, raw(), None, [3])


@both_places
def test_strided_tensors(pinned):
    given = {name: strided(it) for name, it in arrays().items()}
    graph = fused(given["indptr"], given["indices"], types=given["types"], t=given["time"])
    nodes, options = strided(seeds()), {"edge_time": "t", "pinned": pinned}
    assert_as_on_cpu(in_subgraph, graph, nodes, pinned=pinned)
    assert_as_on_cpu(temporal, graph, nodes, strided(times()), [2, 3, 4], **options)


@every_scheme
@pytest.mark.parametrize("nodes", [ids([]), torch.tensor([])], ids=["int64", "float"])
def test_no_nodes(nodes, replace, labor):
    graph, options = raw(types=torch.uint8), {"replace": replace, "labor": labor}
    assert_as_on_cpu(in_subgraph, graph, nodes)
    assert_as_on_cpu(sample, graph, nodes, [2, 2, 2], weight="w", **options)
    assert_as_on_cpu(temporal, graph, nodes, nodes, [2], edge_time="t", **options)


@every_scheme
@pytest.mark.parametrize("indices", [ids([]), torch.tensor([])], ids=["int64", "float"])
def test_no_edges(indices, replace, labor):
    graph = fused([0, 0, 0], indices, w=torch.ones(0))
    assert_as_on_cpu(in_subgraph, graph, ids([1, 0]))
    assert_as_on_cpu(sample, graph, ids([1, 0]), [2], weight="w", replace=replace, labor=labor)


@every_scheme
@pytest.mark.parametrize("fanouts", [[-1], [4], [40], [2, -1, 33]], ids=str)
@pytest.mark.parametrize(("node_time", "edge_time"), [(None, "t"), ("born", None), ("born", "t")])
def test_times(node_time, edge_time, fanouts, replace, labor):
    options = {"node_time": node_time, "edge_time": edge_time, "replace": replace, "labor": labor}
    assert_as_on_cpu(temporal, raw(types=torch.uint8), seeds(), times(), fanouts, **options)


@pytest.mark.quick
@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_every_type_of_time(dtype):
    when = (arrays()["time"] - 20).to(dtype)
    if dtype.is_floating_point:
        when[::9], when[1::9], when[2::9], when[3::9] = torch.nan, torch.inf, -torch.inf, -0.25
    graph = fused(arrays()["indptr"], arrays()["indices"], node={"born": when[:NODES]}, t=when)
    assert_as_on_cpu(temporal, graph, seeds(), times() - 20, [-1], edge_time="t")
    assert_as_on_cpu(temporal, graph, seeds(), times() - 20, [-1], node_time="born")


@pytest.mark.parametrize("dtype", [torch.bool, *FLOATS], ids=str)
def test_all_edges_of_positive_weight(dtype):
    graph = raw(types=torch.uint8, w=arrays()["w"].to(dtype))
    assert_as_on_cpu(sample, graph, seeds(), [-1], weight="w")
    assert_as_on_cpu(sample, graph, seeds(), [2000, -1, 0], weight="w")


@pytest.mark.parametrize("labor", [False, True])
def test_a_hub_of_two_types(labor):
    indptr, indices, _, when = hub().csc(weight="t")
    graph = fused(indptr, indices, types=torch.arange(len(indices)) // (HUB * 2 // 3), t=when)
    options = {"edge_time": "t", "labor": labor}
    assert_as_on_cpu(temporal, graph, ids([1, 0, 1]), ids([2, 500, 900]), [9, 50, 1, 1], **options)


@pytest.mark.quick
@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_negatives(width):
    for src, ratio in itertools.product([strided(seeds(width)), ids([], width)], [0, 1, 70]):
        for bound in (1, 1000, 2**31 if width == torch.int32 else 3 * 2**61):
            assert_as_on_cpu(negatives, raw(), src, ratio, bound)
