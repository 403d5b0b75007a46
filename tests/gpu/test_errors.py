"""Bad input raises what it raises on the CPU, and mixed devices get an error that says so."""

import pytest
import torch
from devices import (
    GPU,
    OTHER_GPU,
    Table,
    assert_fails_as_on_cpu,
    assert_refused,
    both_places,
    moved,
    needs_two_gpus,
)
from graphs import NODES, arrays, plain, raw, seeds, shuffled
from helpers import FLOATS, INDICES, WIDTHS, every_scheme, fused, ids, ops, sample, temporal
from walk_models import complete, random_typed_graph

from graphbolt import Graph, LinkLoader, NodeLoader

PINSAGE = {"num_traversals": 2, "termination_prob": 0.5, "num_walks": 4, "k": 2}

# Calls that take a graph and some of its nodes.
CALLS = {
    "in_subgraph": Graph.in_subgraph,
    "neighbors": lambda graph, nodes: graph.sample_neighbors(nodes, 3),
    "all_neighbors": lambda graph, nodes: graph.sample_neighbors(nodes, -1),
    "weighted": lambda graph, nodes: graph.sample_neighbors(nodes, 3, weight="w", replace=True),
    "blocks": lambda graph, nodes: graph.sample_blocks(nodes, [3, 2], labor=True),
    "one_block": lambda graph, nodes: graph.sample_blocks(nodes, [3], disjoint=True),
    "subgraph": lambda graph, nodes: graph.sample_subgraph(nodes, [3, 2]),
    "own_times": lambda graph, nodes: graph.sample_subgraph(nodes, [3], time="born"),
    "times": lambda graph, nodes: graph.sample_subgraph(nodes, [3], time="t", times=nodes),
    "exclude": lambda graph, nodes: graph.sample_neighbors(nodes[:0], 3, exclude=(nodes, nodes)),
    "walk": lambda graph, nodes: graph.random_walk(nodes, 3),
    "no_steps": lambda graph, nodes: graph.random_walk(nodes, 0),
    "node2vec": lambda graph, nodes: graph.random_walk(nodes, 3, p=2.0, weight="w"),
    "pinsage": lambda graph, nodes: graph.pinsage_neighbors(nodes, **PINSAGE),
    "no_visits": lambda graph, nodes: graph.pinsage_neighbors(nodes, **PINSAGE | {"k": 0}),
    "csc_blocks": lambda graph, nodes: ops.csc_sample_blocks(*graph.csc(), nodes, [3, 2]),
    "csc_walk": lambda graph, nodes: ops.csc_random_walk(*graph.csc(), nodes, 3),
    "fused_in_subgraph": lambda graph, nodes: graph.fused.in_subgraph(nodes),
    "fused_sample": lambda graph, nodes: sample(graph.fused, nodes, [3]),
    "fused_temporal": lambda graph, nodes: temporal(
        graph.fused, nodes, torch.ones_like(nodes).long(), [3], edge_time="t"
    ),
    "columns": lambda graph, nodes: ops.index_select_csc(*graph.csc()[:2], nodes, None),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.mark.quick
@both_places
@every_call
def test_ids_out_of_range(call, pinned):
    for bad in (-1, NODES, 2**32, -(2**63)):
        assert_fails_as_on_cpu(call, plain(*WIDTHS[:1] * 2), ids([3, bad, 9, -7]), pinned=pinned)


@every_call
@pytest.mark.parametrize(
    "nodes", [ids([[1, 2]]), ids(1), torch.tensor([1.5])], ids=["matrix", "scalar", "float"]
)
def test_ids_of_the_wrong_shape_or_dtype(call, nodes):
    assert_fails_as_on_cpu(call, shuffled(), nodes)


@every_call
def test_an_id_in_a_graph_with_no_nodes(call):
    none = torch.ones(0)
    attributes = {"edge_attributes": {"w": none, "t": none}, "node_attributes": {"born": none}}
    assert_fails_as_on_cpu(call, Graph.from_edges([], [], **attributes), ids([0]))


def test_a_typed_id_out_of_range():
    listed = {"user": ids([499]), "tag": ids([0, 7])}
    assert_fails_as_on_cpu(Graph.sample_blocks, random_typed_graph(), listed, [2, 2])
    assert_fails_as_on_cpu(Graph.in_subgraph, random_typed_graph(), listed)


@both_places
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("bad", [-1.0, torch.inf, torch.nan])
def test_bad_weights(bad, dtype, pinned):
    weights = arrays()["w"].to(dtype, copy=True)
    weights[900] = bad
    graph, options = plain(w=weights), {"weight": "w", "pinned": pinned}
    assert_fails_as_on_cpu(Graph.sample_blocks, graph, seeds(), [3, 2], **options)
    assert_fails_as_on_cpu(Graph.sample_neighbors, graph, seeds(), 3, time="born", **options)
    assert_fails_as_on_cpu(Graph.random_walk, graph, seeds(), 3, **options)
    assert_fails_as_on_cpu(sample, raw(w=weights), seeds(), [3], **options)


@pytest.mark.quick
@every_scheme
def test_a_row_of_bad_weights_in_any_scheme(replace, labor):
    weights = torch.where(arrays()["mask"], arrays()["w"], torch.nan)
    options = {"weight": "w", "replace": replace, "labor": labor}
    assert_fails_as_on_cpu(sample, raw(w=weights), ids([9]), [40], **options)


def test_a_parameter_that_turns_bad_after_its_first_use():
    def second_call(indptr, indices, weights):
        weights = weights.clone().requires_grad_()
        graph = Graph.from_csc(indptr, indices, edge_attributes={"w": weights})
        graph.sample_neighbors([0], 1, weight="w")
        weights.data.neg_()
        graph.sample_neighbors([0], 1, weight="w")

    assert_fails_as_on_cpu(second_call, ids([0, 2]), ids([0, 0]), torch.ones(2))


@pytest.mark.parametrize(
    "options",
    [
        {"fanouts": [3, -2]},
        {"fanouts": []},
        {"weight": "t"},
        {"weight": "missing"},
        {"time": "t"},
        {"time": "t", "times": ids([1])},
        {"time": "t", "times": torch.tensor([1.0, torch.nan])},
        {"time": "t", "times": torch.tensor([1.0, 1e9])},
        {"time": "gaps", "times": ids([1, 2])},
        {"time": "born", "window": -1},
        {"exclude": (ids([1]), ids([1, 2]))},
    ],
    ids=str,
)
def test_bad_options(options):
    graph = plain(gaps=arrays()["w"] / arrays()["w"])
    assert_fails_as_on_cpu(Graph.sample_blocks, graph, ids([1, 2]), **{"fanouts": [3]} | options)


@pytest.mark.quick
@pytest.mark.parametrize(
    "indptr", [[0, 3, 2, 5, 7], [0, 3, 3, 5, 8], [-1, 3, 3, 5, 7], [0, 3, 2**40, 5, 7]], ids=str
)
def test_bad_offsets(indptr):
    graph, nodes = fused(), torch.arange(4)

    def with_offsets(call):
        return lambda graph, indptr, nodes: (graph.set_csc_indptr(indptr), call(graph, nodes))

    for call in (lambda it, nodes: it.in_subgraph(nodes), lambda it, nodes: sample(it, nodes, [2])):
        assert_fails_as_on_cpu(with_offsets(call), graph, ids(indptr), nodes)
    assert_fails_as_on_cpu(ops.index_select_csc, ids(indptr), ids(INDICES), nodes, None)
    assert_fails_as_on_cpu(ops.expand_indptr, ids(indptr), torch.int64, None, 7)
    assert_fails_as_on_cpu(Graph.from_csc, ids(indptr), ids(INDICES))


@pytest.mark.quick
@pytest.mark.parametrize("types", [[1, 0, 1], [0, 1, 2], [-1, 0, 1]], ids=str)
def test_bad_edge_types(types):
    assert_fails_as_on_cpu(sample, fused([0, 3], [0, 0, 0], types=types), ids([0]), [1, 1])


@pytest.mark.quick
@pytest.mark.parametrize("source", [-1, 2])
def test_a_source_that_has_no_time(source):
    graph = fused([0, 2, 2], [0, source], node={"born": [0, 0]})
    assert_fails_as_on_cpu(temporal, graph, ids([0]), ids([5]), [1], node_time="born")


BAD_CALLS = {
    "row": (ops.index_select, Table(torch.ones(4, 3)), ids([0, 4, 9])),
    "negative row": (ops.index_select, Table(torch.ones(4)), ids([-5])),
    "row of no bytes": (ops.index_select, Table(torch.ones(4, 0)), ids([4])),
    "row of no table": (ops.index_select, Table(torch.ones(0, 3)), ids([0])),
    "strided row": (ops.index_select, torch.ones(3, 4).T, ids([4])),
    "scalar table": (ops.index_select, torch.tensor(1), ids([0])),
    "unknown dst": (ops.unique_and_compact, ids([1, 2]), ids([2, 3, 4]), ids([5])),
    "dst of nothing": (ops.unique_and_compact, ids([]), ids([3]), ids([])),
    "two widths": (ops.unique_and_compact, ids([1]), ids([1], torch.int32), ids([1])),
    "float ids": (ops.isin, torch.ones(2), torch.ones(2)),
    "no offsets": (ops.expand_indptr, ids([]), torch.int64, None, None),
    "narrow labels": (ops.expand_indptr, ids([0, 1]), torch.int8, ids([300]), None),
    "output size": (ops.expand_indptr, ids([0, 1]), torch.int64, None, 2),
    "negative src": (Graph.from_edges, ids([0, -1]), ids([0, 1])),
    "negative dst": (Graph.from_edges, ids([0, 1]), ids([0, -1])),
    "two lengths": (Graph.from_edges, ids([0, 1]), ids([0])),
    "few nodes": (lambda *ends: Graph.from_edges(*ends, num_nodes=2), ids([0, 1]), ids([0, 2])),
    "source": (Graph.from_csc, ids([0, 2]), ids([0, 1])),
    "edge ids": (
        ops.csc_sample_neighbors,
        *(ids([0, 2]), ids([0, 0]), ids([1, 1]), None, ids([0]), 1),
    ),
    "too many negatives": (Graph.sample_global_negatives, complete(4, loops=False), 1),
    "loader seed": (lambda graph, nodes: NodeLoader(graph, nodes, [1]), complete(4), ids([4])),
    "chunks": (ops.select_pinsage_neighbors, ids([1, 2, 3]), ids([0, 0, 0]), 2, 1),
    "few types": (ops.pack_traces, ids([[1, 2]]), ids([0])),
}


@pytest.mark.quick
@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_arguments(call):
    assert_fails_as_on_cpu(*call)


def test_a_source_that_is_linked_to_every_node_gets_no_negative():
    (batch,) = LinkLoader(complete(4).to(GPU), ([2], [1]), [1])
    assert batch.edge_label.tolist() == [1]


@pytest.mark.last
def test_a_row_out_of_range_in_a_table_that_is_trained():
    def select(table, index):
        return ops.index_select(table.clone().requires_grad_(), index).sum().item()

    assert_fails_as_on_cpu(select, torch.ones(4, 3), ids([4]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda graph: graph.sample_neighbors([9], 2**42, replace=True), "out of memory"),
        (lambda graph: graph.sample_blocks([9] * 8, [2**62], replace=True), "too large"),
        (lambda graph: graph.random_walk([9] * 2**20, 2**22), "out of memory"),
        (lambda graph: graph.sample_global_negatives(2**42, replace=True), "out of memory"),
        (
            lambda graph: graph.pinsage_neighbors([9] * 2**14, **PINSAGE | {"num_walks": 2**28}),
            "out of memory",
        ),
    ],
    ids=["neighbors", "blocks", "walks", "negatives", "pinsage"],
)
def test_a_result_too_large_for_the_device(call, cause):
    assert_refused(cause, call, plain().to(GPU))


@every_call
def test_nodes_on_a_gpu_and_a_graph_in_ordinary_memory(call):
    assert_refused("same device", call, shuffled(), seeds().to(GPU))


@every_call
def test_nodes_on_the_cpu_and_a_graph_on_a_gpu(call):
    assert_refused("same device", call, shuffled().to(GPU), seeds())


@needs_two_gpus
@every_call
def test_nodes_and_graph_on_two_gpus(call):
    assert_refused("same device", call, shuffled().to(GPU), seeds().to(OTHER_GPU))


def with_attributes(values):
    indptr, indices = moved([ids([0, 2, 2]), ids([0, 1])])
    attributes = {"edge_attributes": {"a": values}, "node_attributes": {"b": values}}
    return Graph.from_csc(indptr, indices, **attributes)


# Each gets `[0, 1]` on the GPU and `[0, 1]` elsewhere.
MIXED = {
    "compact": lambda here, there: ops.unique_and_compact(here, there, here),
    "compact first": lambda here, there: ops.unique_and_compact(there, there, here),
    "isin": ops.isin,
    "isin reversed": lambda here, there: ops.isin(there, here),
    "table": lambda here, there: ops.index_select(there, here),
    "columns": lambda here, there: ops.index_select_csc(here, there, here[:1], None),
    "labels": lambda here, there: ops.expand_indptr(here, torch.int64, there[:1], None),
    "visits": lambda here, there: ops.select_pinsage_neighbors(here, there, 1, 1),
    "traces": lambda here, there: ops.pack_traces(here[None], there),
    "types": lambda here, there: ops.pack_traces(there[None], here),
    "from_edges": Graph.from_edges,
    "from_csc": lambda here, there: Graph.from_csc(here, there[:1]),
    "typed": lambda here, there: Graph.from_typed_edges(
        {("a", "x", "a"): (here, here), ("a", "y", "a"): (there, there)}
    ),
    "weights": lambda here, there: with_attributes(there.float()).sample_neighbors(
        here, 1, weight="a"
    ),
    "walk weights": lambda here, there: with_attributes(there.float()).random_walk(
        here, 1, weight="a"
    ),
    "edge times": lambda here, there: with_attributes(there).sample_neighbors(
        here, 1, time="a", times=here
    ),
    "node times": lambda here, there: with_attributes(there).sample_neighbors(here, 1, time="b"),
    "seed times": lambda here, there: with_attributes(here).sample_neighbors(
        here, 1, time="a", times=there
    ),
    "exclude": lambda here, there: with_attributes(here).sample_neighbors(
        here, 1, exclude=(here, there)
    ),
    "typed seeds": lambda here, there: (
        random_typed_graph().to(GPU).sample_blocks({"item": here, "user": there}, [1])
    ),
    "fused times": lambda here, there: temporal(moved(raw()), here, there, [1], edge_time="t"),
    "fused weights": lambda here, there: sample(
        fused(here * 2, here, w=there.float()), here[:1], [1], weight="w"
    ),
}


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param(OTHER_GPU, marks=needs_two_gpus)], ids=["cpu", "other-gpu"]
)
@pytest.mark.parametrize("name", MIXED)
def test_mixed_devices(name, device):
    # Traces on the CPU choose the CPU's routine, which then meets types on the GPU.
    cause = f"is on the device {GPU}" if (name, device) == ("types", "cpu") else "same device"
    assert_refused(cause, MIXED[name], ids([0, 1]).to(GPU), ids([0, 1]).to(device))


def test_a_pinned_table_that_is_not_contiguous():
    table = torch.ones(3, 4).pin_memory().T
    assert_refused("contiguous", ops.index_select, table, ids([0]).to(GPU))
