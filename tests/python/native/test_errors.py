"""Bad input to the raw operations: a clean exception, and a graph that still works."""

import pytest
import torch
from helpers import (
    INDICES,
    INDPTR,
    TYPES,
    all_fields,
    columns,
    every_scheme,
    fails,
    from_fields,
    fused,
    ids,
    ops,
    sample,
    temporal,
)

OUT_OF_RANGE = [4, 1234, -1, 2**32, 2**63 - 1, -(2**63)]

# Ways to turn a good id tensor into one that no operation accepts.
SPOILERS = {
    "float": lambda t: t.float(),
    "complex": lambda t: t.to(torch.complex64),
    "2d": lambda t: torch.stack([t, t], dim=1),
    "sparse": lambda t: t.to_sparse(),
    "meta": lambda t: t.to("meta"),
}
# What the error says of each.
CAUSES = {
    "float": "not float32",
    "complex": "not complex64",
    "2d": "must be 1-D",
    "sparse": "must be a dense tensor",
    "meta": "must be an ordinary tensor",
}
every_spoiler = pytest.mark.parametrize("kind", SPOILERS)


@pytest.fixture
def graph():
    """G with every field. It must still work after the test."""
    graph = from_fields(all_fields())
    yield graph
    assert columns(sample(graph, [0, 3], [2], weight="w")) == [[0, 2], [5, 6]]


@every_scheme
@pytest.mark.parametrize("bad", OUT_OF_RANGE)
def test_a_sampled_node_out_of_range(graph, bad, replace, labor):
    with fails(RuntimeError, "nodes", bad):
        sample(graph, [0, bad], [2], replace=replace, labor=labor)
    with fails(RuntimeError, "nodes", bad):
        temporal(graph, [0, bad], [1, 1], [2], replace=replace, labor=labor)


@pytest.mark.parametrize("bad", OUT_OF_RANGE)
def test_an_in_subgraph_node_out_of_range(graph, bad):
    with fails(IndexError, "nodes", bad):
        graph.in_subgraph(ids([0, bad]))
    with fails(IndexError, "nodes", bad):
        ops.index_select_csc(ids(INDPTR), ids(INDICES), ids([0, bad]), None)


@pytest.mark.parametrize("position", [0, 31_000, -1])
def test_an_error_inside_a_parallel_loop(graph, position):
    nodes = torch.zeros(50_000, dtype=torch.int64)
    nodes[position] = 1234
    with fails(RuntimeError, "nodes", 1234):
        sample(graph, nodes, [2])
    with fails(IndexError, "nodes", 1234):
        graph.in_subgraph(nodes)


def test_a_wide_node_id_does_not_wrap_on_a_narrow_graph():
    narrow = fused(ids(INDPTR, torch.int32), ids(INDICES, torch.int32))
    with fails(RuntimeError, "nodes", 2**32):
        sample(narrow, [2**32], [1])
    with fails(IndexError, "nodes", 2**32):
        narrow.in_subgraph(ids([2**32]))


@every_spoiler
def test_unusable_nodes(graph, kind):
    nodes = SPOILERS[kind](ids([0, 2]))
    with fails(RuntimeError, "nodes must", CAUSES[kind]):
        sample(graph, nodes, [2])
    with fails(RuntimeError, "nodes must", CAUSES[kind]):
        temporal(graph, nodes, [1, 1], [2])
    with fails(RuntimeError, "nodes must", CAUSES[kind]):
        graph.in_subgraph(nodes)
    with fails(RuntimeError, "nodes must", CAUSES[kind]):
        ops.index_select_csc(ids(INDPTR), ids(INDICES), nodes, None)


def test_nodes_are_not_a_mask(graph):
    with fails(RuntimeError, "nodes"):
        sample(graph, torch.ones(4, dtype=torch.bool), [2])


@every_spoiler
@pytest.mark.parametrize("field", ["csc_indptr", "indices", "type_per_edge"])
def test_an_unusable_field(graph, field, kind):
    good = getattr(graph, field)()
    getattr(graph, f"set_{field}")(SPOILERS[kind](good))
    with fails(RuntimeError, field.removeprefix("csc_"), CAUSES[kind]):
        sample(graph, [0, 3], [1, 1, 1, 1], labor=True)
    getattr(graph, f"set_{field}")(good)


def test_an_empty_indptr(graph):
    graph.set_csc_indptr(ids([]))
    with fails(RuntimeError, "indptr is empty"):
        sample(graph, None, [1])
    graph.set_csc_indptr(ids(INDPTR))


@every_spoiler
@pytest.mark.parametrize(
    ("name", "position"),
    [("isin", 0), ("isin", 1), *(("unique_and_compact", i) for i in range(3))],
)
def test_unusable_id_lists(name, position, kind):
    arguments = [ids([1, 2])] * (2 if name == "isin" else 3)
    arguments[position] = SPOILERS[kind](arguments[position])
    with fails(RuntimeError, "same device" if kind == "meta" else CAUSES[kind]):
        getattr(ops, name)(*arguments)


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (torch.int32, torch.int64, "int32 like the other ids"),
        (torch.float32, torch.float32, "integer dtype"),
    ],
)
def test_id_lists_need_one_integer_dtype(a, b, cause):
    x, y = ids([1, 2], a), ids([1, 2], b)
    with fails(RuntimeError, cause):
        ops.isin(x, y)
    with fails(RuntimeError, cause):
        ops.unique_and_compact(x, y, y)
    with fails(RuntimeError, cause):
        ops.unique_and_compact(x, x, y)


@every_spoiler
def test_an_unusable_indptr_argument(kind):
    with fails(RuntimeError, "indptr", "meta Tensors" if kind == "meta" else CAUSES[kind]):
        ops.expand_indptr(SPOILERS[kind](ids(INDPTR)), torch.int64, None, None)
    with fails(RuntimeError, "indptr", CAUSES[kind]):
        ops.index_select_csc(SPOILERS[kind](ids(INDPTR)), ids(INDICES), ids([0]), None)


@pytest.mark.parametrize("kind", ["2d", "sparse", "meta"])
def test_unusable_edge_data(kind):
    with fails(RuntimeError, "indices", CAUSES[kind]):
        ops.index_select_csc(ids(INDPTR), SPOILERS[kind](ids(INDICES)), ids([0]), None)


def test_an_unknown_attribute(graph):
    with fails(RuntimeError, "missing"):
        sample(graph, [0], [1], weight="missing")
    with fails(RuntimeError, "missing"):
        sample(fused(), [0], [1], weight="missing")
    for option in ("weight", "node_time", "edge_time"):
        with fails(RuntimeError, "missing"):
            temporal(graph, [0], [1], [1], **{option: "missing"})


def test_node_and_edge_attributes_are_not_confused(graph):
    with fails(RuntimeError, "feature"):
        sample(graph, [0], [1], weight="feature")
    with fails(RuntimeError, "mask"):
        temporal(graph, [0], [1], [1], node_time="mask")


@pytest.mark.parametrize("kind", ["int", "complex", "2d", "sparse", "meta"])
def test_unusable_weights(kind):
    spoil = SPOILERS.get(kind, torch.Tensor.long)
    graph = fused()
    graph.set_edge_attributes({"odd": spoil(torch.ones(7))})
    with fails(RuntimeError, "for weighting: odd must be"):
        sample(graph, [0], [1], weight="odd")
    assert columns(sample(graph, [3], [2])) == [[5, 6]]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (ids([1]), "has 1 elements"),
        (ids([1, 1, 1]), "has 3 elements"),
        (ids([[1], [1]]), "1-D"),
        (torch.ones(2), "int64"),
        (ids([1, 1]).to("meta"), "ordinary tensor"),
    ],
)
def test_unusable_seed_times(graph, times, cause):
    with fails(RuntimeError, "nodes_timestamp", cause):
        temporal(graph, [0, 3], times, [1], edge_time="time")


def test_timestamps_must_be_one_number_each(graph):
    with fails(RuntimeError, "feature must be 1-D"):
        temporal(graph, [0], [1], [1], node_time="feature")


@pytest.mark.parametrize("types", [TYPES, [0, 0, 0, 0, 0, -1, 0]])
def test_an_edge_type_without_a_fanout(types):
    graph = fused(types=types)
    with fails(RuntimeError, "fanout", "type"):
        sample(graph, [0, 3], [1, 1])
    assert columns(sample(graph, [0], [-1, -1])) == [[0, 1, 2]]


@pytest.mark.parametrize("labor", [False, True])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("fanouts", [[2**40], [2**62], [2**63 - 1], [2**62] * 4], ids=str)
@pytest.mark.parametrize("nodes", [[0], [0, 3, 0, 3]], ids=str)
def test_a_fanout_too_large_to_allocate(graph, nodes, fanouts, weight, labor):
    options = {"replace": True, "labor": labor, "weight": weight}
    with fails(RuntimeError, "too large"):
        sample(graph, nodes, fanouts, **options)
    with fails(RuntimeError, "too large"):
        temporal(graph, nodes, [9] * len(nodes), fanouts, edge_time="time", **options)


def test_an_unknown_shared_memory_name(shm_name):
    with fails(RuntimeError, shm_name):
        ops.load_from_shared_memory(shm_name)


@pytest.mark.parametrize("kind", ["sparse", "meta"])
def test_a_failed_copy_to_shared_memory_leaves_no_name(kind, shm_name):
    graph = fused()
    graph.set_edge_attributes({"odd": SPOILERS[kind](torch.ones(7))})
    with fails(RuntimeError, "odd", CAUSES[kind]):
        graph.copy_to_shared_memory(shm_name)
    with fails(RuntimeError, "no such name"):
        ops.load_from_shared_memory(shm_name)
