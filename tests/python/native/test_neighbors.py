"""Fields, counts and order of raw `in_subgraph`, `sample_neighbors` and its temporal form."""

import pytest
import torch
from helpers import (
    EDGE_TIMES,
    FLOATS,
    INDICES,
    INDPTR,
    INTEGERS,
    NODE_TIMES,
    SUB_FIELDS,
    TYPES,
    WEIGHTS,
    WIDTHS,
    assert_same,
    columns,
    every_scheme,
    fused,
    ids,
    ops,
    random_csc,
    sample,
    temporal,
)
from models import assert_valid_sample, in_edges

NODES = [*range(40), 9, 0, 0, 7]


def every_width(test):
    for name in ("offsets", "sources", "seeds"):
        test = pytest.mark.parametrize(name, WIDTHS, ids=str)(test)
    return test


def fields(sub):
    return [getattr(sub, field) for field in SUB_FIELDS]


@pytest.fixture(scope="module")
def arrays():
    return random_csc(300)


@every_width
def test_in_subgraph_fields(offsets, sources, seeds):
    graph = fused(ids(INDPTR, offsets), ids(INDICES, sources))
    assert_same(
        fields(graph.in_subgraph(ids([3, 1, 0], seeds))),
        [
            ids([0, 2, 2, 5]),
            ids([1, 2, 1, 2, 3], sources),
            ids([3, 1, 0], offsets),
            ids([0, 1, 2, 3]),
            ids([5, 6, 0, 1, 2]),
            None,
        ],
    )


@pytest.mark.parametrize("count", [1, 50, 10_000])
def test_in_subgraph_against_the_model(arrays, count):
    graph, nodes = fused(**arrays), torch.randint(300, (count,))
    sub = graph.in_subgraph(nodes)
    assert columns(sub) == in_edges(arrays["indptr"], nodes.tolist())
    assert_same(sub.indices, arrays["indices"][sub.original_edge_ids])
    assert_same(sub.type_per_edge, arrays["types"][sub.original_edge_ids])


@every_width
@pytest.mark.parametrize("eids", [False, True])
def test_sample_fields(offsets, sources, seeds, eids):
    graph, nodes = fused(ids(INDPTR, offsets), ids(INDICES, sources)), ids([3, 1, 0], seeds)
    expected = [
        ids([0, 2, 2, 5], offsets),
        ids([1, 2, 1, 2, 3], sources),
        nodes,
        None,
        ids([5, 6, 0, 1, 2], offsets) if eids else None,
        None,
    ]
    for sub in (
        sample(graph, nodes, [3], eids=eids),
        temporal(graph, nodes, [0, 0, 0], [3], eids=eids),
    ):
        assert_same(fields(sub), expected)
        assert sub.original_column_node_ids.data_ptr() == nodes.data_ptr()


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("eids", [False, True])
def test_the_per_type_example(dtype, eids):
    graph = fused(types=ids(TYPES, dtype))
    sub = sample(graph, [0, 3], [0, -1, 1, 0], eids=eids)
    assert (sub.indptr.tolist(), sub.indices.tolist()) == ([0, 2, 3], [2, 3, 1])
    assert_same(sub.original_edge_ids, ids([1, 2, 5]) if eids else None)
    assert_same(sub.type_per_edge, ids([1, 1, 2], dtype))
    assert_same(graph.in_subgraph(ids([3, 0])).type_per_edge, ids([2, 3, 0, 1, 1], dtype))


@pytest.mark.parametrize("labor", [False, True])
@pytest.mark.parametrize("dtype", [torch.bool, *FLOATS], ids=str)
def test_the_weighted_example(dtype, labor):
    graph = fused(w=torch.tensor(WEIGHTS).to(dtype))
    sub = sample(graph, [0, 1, 2, 3], [5], labor=labor, weight="w")
    assert sub.indptr.tolist() == [0, 2, 2, 2, 4]
    assert sub.original_edge_ids.tolist() == [0, 2, 5, 6]


@every_scheme
@pytest.mark.parametrize("weight", [None, "w", "skewed", "mask"])
@pytest.mark.parametrize("typed", [False, True])
def test_counts_and_order_with_one_fanout(arrays, typed, weight, replace, labor):
    graph = fused(**arrays | {"types": arrays["types"] if typed else None})
    keep = (arrays[weight] != 0).tolist() if weight else [True] * graph.num_edges()
    for k in (-1, 0, 1, 2, 8, 16, 17, 32, 33, 64, 65, 100, 256):
        sub = sample(graph, NODES, [k], replace=replace, labor=labor, weight=weight)
        assert_valid_sample(graph, sub, NODES, [k], replace, lambda _, e: keep[e])


@every_scheme
@pytest.mark.parametrize("weight", [None, "w", "mask"])
def test_counts_and_order_per_type(arrays, weight, replace, labor):
    graph = fused(**arrays)
    keep = (arrays[weight] != 0).tolist() if weight else [True] * graph.num_edges()
    for fanouts in ([1, 2, 3], [-1, 0, 17], [0, 0, 0], [-1, -1, -1], [65, 1, 33, 4]):
        sub = sample(graph, NODES, fanouts, replace=replace, labor=labor, weight=weight)
        assert_valid_sample(graph, sub, NODES, fanouts, replace, lambda _, e: keep[e])


@every_scheme
def test_counts_and_order_in_a_large_batch(arrays, replace, labor):
    graph, nodes = fused(**arrays), torch.randint(10, 300, (5000,)).tolist()
    keep = (arrays["w"] != 0).tolist()
    sub = sample(graph, nodes, [5], replace=replace, labor=labor, weight="w")
    assert_valid_sample(graph, sub, nodes, [5], replace, lambda _, e: keep[e])


@every_scheme
def test_no_nodes_means_every_node(arrays, replace, labor):
    graph, results = fused(**arrays), []
    for nodes in (None, torch.arange(300)):
        ops.set_seed(1)
        results.append(columns(sample(graph, nodes, [3], replace=replace, labor=labor)))
    assert results[0] == results[1]


@every_scheme
def test_empty_nodes(replace, labor):
    graph = fused(types=ids(TYPES, torch.int8), w=WEIGHTS)
    expected = [ids([0]), ids([]), ids([]), None, ids([]), ids([], torch.int8)]
    options = {"replace": replace, "labor": labor, "weight": "w"}
    assert_same(fields(sample(graph, [], [2], **options)), expected)
    assert_same(fields(temporal(graph, [], [], [2], **options)), expected)


@every_scheme
def test_return_eids_does_not_change_the_sample(arrays, replace, labor):
    graph, results = fused(**arrays), []
    for eids in (False, True):
        ops.set_seed(1)
        results.append(sample(graph, NODES, [4], replace=replace, labor=labor, eids=eids).indices)
    assert_same(*results)


def test_an_empty_weight_name_means_equal_weights():
    assert columns(sample(fused(w=WEIGHTS), [0], [-1], weight="")) == [[0, 1, 2]]


def test_negative_zero_is_a_zero_weight():
    assert columns(sample(fused([0, 2], [0, 0], w=[-0.0, 1]), [0], [2], weight="w")) == [[1]]


def test_weights_may_require_grad():
    graph = fused(w=torch.tensor(WEIGHTS, requires_grad=True))
    assert columns(sample(graph, [0], [2], weight="w")) == [[0, 2]]


@pytest.mark.parametrize("labor", [False, True])
@pytest.mark.parametrize("k", [2**31, 2**40, 2**63 - 1])
def test_a_huge_fanout_without_replacement_takes_everything(k, labor):
    graph = fused(w=WEIGHTS)
    assert columns(sample(graph, [0, 3], [k], labor=labor)) == [[0, 1, 2], [5, 6]]
    assert columns(sample(graph, [0, 3], [k], labor=labor, weight="w")) == [[0, 2], [5, 6]]


def test_edge_ids_are_positions_whatever_the_attributes_say():
    graph = fused(_ORIGINAL_EDGE_ID=[6, 5, 4, 3, 2, 1, 0])
    assert columns(sample(graph, [3], [-1])) == columns(graph.in_subgraph(ids([3]))) == [[5, 6]]


def test_sampling_ignores_the_type_maps():
    graph = fused(types=TYPES)
    graph.set_edge_type_to_id(None)
    graph.set_node_type_offset(torch.rand(3, 3))
    assert columns(sample(graph, [0, 3], [0, -1, 1, 0])) == [[1, 2], [5]]


def test_only_the_types_met_need_a_fanout():
    assert columns(sample(fused(types=TYPES), [0], [1, 2])) == [[0, 1, 2]]


@every_scheme
def test_sources_may_exceed_the_node_count(replace, labor):
    graph = fused(*ops.index_select_csc(ids(INDPTR), ids(INDICES) + 1000, ids([3, 0]), None))
    sub = sample(graph, None, [2], replace=replace, labor=labor)
    assert_valid_sample(graph, sub, [0, 1], [2], replace)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
@pytest.mark.parametrize(
    ("node_time", "edge_time", "expected"),
    [
        ("t", None, [[0, 1], [5], [0, 1, 2]]),
        (None, "t", [[0, 2], [], [0, 1, 2]]),
        ("t", "t", [[0], [], [0, 1, 2]]),
        (None, None, [[0, 1, 2], [5, 6], [0, 1, 2]]),
    ],
)
def test_the_temporal_examples(node_time, edge_time, expected, dtype):
    graph = fused(node={"t": ids(NODE_TIMES, dtype)}, t=ids(EDGE_TIMES, dtype))
    sub = temporal(graph, [0, 3, 0], [5, 4, 7], [-1], node_time=node_time, edge_time=edge_time)
    assert columns(sub) == expected


@pytest.mark.parametrize(
    ("stamps", "time", "expected"),
    [
        (ids([2**60, 2**60 + 1, 2**60 + 2]), 2**60 + 1, [0]),
        (ids([-(2**63), 2**63 - 1, 0]), 2**63 - 1, [0, 2]),
        (ids([-5, 2**31 - 1, 0], torch.int32), 2**32, [0, 1, 2]),
        (ids([0, 200, 255], torch.uint8), -1, []),
        (torch.tensor([3.5, 4.0, 4.5]), 4, [0]),
        (torch.tensor([-0.5, 0.0, 0.5]), 0, [0]),
        (torch.tensor([float("-inf"), float("inf"), 1e30]), 0, [0]),
    ],
)
def test_times_are_compared_by_value(stamps, time, expected):
    graph = fused([0, 3], [0, 0, 0], t=stamps)
    assert columns(temporal(graph, [0], [time], [-1], edge_time="t")) == [expected]


@every_scheme
@pytest.mark.parametrize("weight", [None, "w"])
def test_temporal_counts_and_order(arrays, weight, replace, labor):
    node_time, times = torch.randint(100, (300,)), torch.randint(110, (len(NODES),)).tolist()
    graph = fused(**arrays, node={"time": node_time})
    latest = torch.maximum(arrays["time"], node_time[arrays["indices"]]).tolist()
    keep = (arrays["w"] != 0).tolist()

    def eligible(column, edge):
        return latest[edge] < times[column] and (weight is None or keep[edge])

    options = {"replace": replace, "labor": labor, "weight": weight}
    for fanouts in ([-1], [0], [2], [33], [2, -1, 17]):
        sub = temporal(graph, NODES, times, fanouts, node_time="time", edge_time="time", **options)
        assert_valid_sample(graph, sub, NODES, fanouts, replace, eligible)
