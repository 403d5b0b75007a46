"""The raw graph as a container: constructors, getters, setters and aliasing."""

import pytest
import torch
from helpers import (
    FLOATS,
    GETTERS,
    INDICES,
    INDPTR,
    INTEGERS,
    WEIGHTS,
    all_fields,
    assert_same,
    columns,
    fails,
    fields_of,
    from_fields,
    fused,
    ids,
    ops,
    pointers,
    sample,
    strided,
)


def test_the_eight_argument_constructor_copies_nothing():
    fields = all_fields()
    graph = from_fields(fields)
    assert (graph.num_nodes(), graph.num_edges()) == (4, 7)
    assert_same(fields_of(graph), fields)
    assert pointers(fields_of(graph)) == pointers(fields)


def test_the_seventh_of_seven_arguments_is_edge_attributes():
    fields = all_fields()
    graph = ops.fused_csc_sampling_graph(*(v for k, v in fields.items() if k != "node_attributes"))
    fields["node_attributes"] = None
    assert_same(fields_of(graph), fields)
    assert pointers(fields_of(graph)) == pointers(fields)


def test_absent_fields_are_none():
    assert list(fields_of(fused()).values())[2:] == [None] * 6


def test_strided_fields_are_not_copied():
    indices = strided(ids(INDICES))
    held = fused(INDPTR, indices).indices()
    assert (held.data_ptr(), held.stride()) == (indices.data_ptr(), indices.stride())


@pytest.mark.parametrize("name", GETTERS[4:])
def test_an_empty_dict_is_not_none(name):
    graph = from_fields({"csc_indptr": ids(INDPTR), "indices": ids(INDICES), name: {}})
    assert getattr(graph, name)() == {}
    for value in (None, {}):
        getattr(graph, f"set_{name}")(value)
        assert getattr(graph, name)() == value


def test_dicts_keep_insertion_order():
    keys = [f"né{i}" for i in torch.randperm(200).tolist()]
    fields = all_fields()
    fields["edge_type_to_id"] = {key: i for i, key in enumerate(keys)}
    fields["edge_attributes"] = {key: torch.rand(7) for key in keys}
    assert_same(fields_of(from_fields(fields)), fields)


@pytest.mark.parametrize("dtype", [torch.bool, torch.complex64, *INTEGERS, *FLOATS], ids=str)
def test_attributes_of_any_dtype_and_rank(dtype):
    node, edge = torch.ones(4, 2, 3, dtype=dtype), torch.ones(7, 0, dtype=dtype)
    graph = fused(node={"a": node}, b=edge)
    assert_same([graph.node_attributes(), graph.edge_attributes()], [{"a": node}, {"b": edge}])
    assert columns(sample(graph, [2], [-1])) == [[3, 4]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"csc_indptr": ids(INDPTR)[:, None]}, "indptr must be 1-D"),
        ({"csc_indptr": ids(0)}, "indptr must be 1-D"),
        ({"indices": ids(INDICES)[:, None]}, "indices must be 1-D"),
        ({"indices": ids(INDICES).to("meta")}, "same device"),
        ({"node_type_offset": ids([[0], [2], [4]])}, "node_type_offset must be 1-D"),
        ({"node_type_offset": ids([0, 4])}, "node_type_offset has 2"),
        ({"node_type_to_id": None}, "needs node_type_to_id"),
        ({"type_per_edge": ids([[0]] * 7)}, "type_per_edge must be 1-D"),
        ({"type_per_edge": ids([0] * 6)}, "type_per_edge has 6"),
        ({"edge_type_to_id": None}, "needs edge_type_to_id"),
        ({"node_attributes": {"a": torch.ones(7)}}, "'a' has shape [7]"),
        ({"node_attributes": {"a": torch.tensor(1.0)}}, "'a' has shape []"),
        ({"edge_attributes": {"a": torch.ones(7), "b": torch.ones(4, 7)}}, "'b' has shape [4, 7]"),
        ({"edge_attributes": {"a": torch.tensor(1.0)}}, "'a' has shape []"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else None,
)
def test_constructor_checks(change, cause):
    with fails(RuntimeError, cause):
        from_fields(all_fields() | change)


@pytest.mark.parametrize(
    "change",
    [
        {"csc_indptr": ids([9, 3, -1, 5, 100])},
        {"csc_indptr": torch.zeros(5)},
        {"indices": ids([-5, 2**40, 0, 0, 0, 0, 0])},
        {"node_type_offset": ids([7, -1, 0])},
        {"node_type_offset": None},
        {"type_per_edge": ids([9, 8, 7, 6, 5, 4, -3])},
        {"type_per_edge": None},
        {"node_type_to_id": {"a": 5, "b": 5}},
        {"edge_attributes": {"w": -torch.ones(7)}},
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else None,
)
def test_the_constructor_checks_nothing_more(change):
    fields = all_fields() | change
    assert_same(fields_of(from_fields(fields)), fields)


@pytest.mark.parametrize("name", GETTERS)
def test_a_setter_replaces_one_field_and_checks_nothing(name):
    fields = all_fields()
    graph = from_fields(fields)
    odd = torch.rand(2, 9)
    fields[name] = {"x": -7} if "to_id" in name else {"x": odd} if "attr" in name else odd
    assert getattr(graph, f"set_{name}")(fields[name]) is None
    assert_same(fields_of(graph), fields)
    assert pointers(fields_of(graph)) == pointers(fields)


@pytest.mark.parametrize("name", GETTERS[2:])
def test_a_setter_clears_an_optional_field(name):
    graph = from_fields(all_fields())
    getattr(graph, f"set_{name}")(None)
    assert_same(fields_of(graph), all_fields() | {name: None})


def test_a_graph_is_replaced_one_field_at_a_time():
    graph = fused()
    graph.set_csc_indptr(ids([0, 4, 9]))
    assert (graph.num_nodes(), graph.num_edges()) == (2, 7)
    graph.set_indices(torch.arange(10, 19))
    assert (graph.num_nodes(), graph.num_edges()) == (2, 9)
    assert sample(graph, [1], [-1]).indices.tolist() == [14, 15, 16, 17, 18]


def test_in_place_writes_are_seen():
    indptr, indices, weights = ids(INDPTR), ids(INDICES), torch.tensor(WEIGHTS)
    graph = fused(indptr, indices, w=weights)
    assert sample(graph, [0], [-1], weight="w").indices.tolist() == [1, 3]
    # Writes through NumPy leave torch's version counter alone, like those of another process.
    indptr.numpy()[1] = 2
    indices.numpy()[1] = 77
    weights.numpy()[1] = 1
    assert sample(graph, [0], [-1], weight="w").indices.tolist() == [1, 77]


def test_weights_of_long_rows_are_not_cached():
    weights = torch.zeros(1000)
    graph = fused([0, 1000], torch.arange(1000), w=weights)
    for edge in (3, 900):
        weights.numpy()[:] = 0
        weights.numpy()[edge] = 1
        assert columns(sample(graph, [0], [2], replace=True, weight="w")) == [[edge, edge]]


def test_results_do_not_alias_the_graph():
    graph = fused()
    for sub in (graph.in_subgraph(torch.arange(4)), sample(graph, None, [-1])):
        sub.indptr.zero_()
        sub.indices.zero_()
    assert (graph.csc_indptr().tolist(), graph.indices().tolist()) == (INDPTR, INDICES)


def test_an_edgeless_graph_may_have_float_fields():
    empty = torch.tensor([])
    graph = fused([0, 0, 0], empty, types=empty)
    assert (graph.num_nodes(), graph.num_edges()) == (2, 0)
    assert_same([graph.indices(), graph.type_per_edge()], [empty, empty])
    nodes = ids([1, 0])
    for sub in (graph.in_subgraph(nodes), sample(graph, nodes, [2]), sample(graph, nodes, [2, 1])):
        assert_same([sub.indptr, sub.indices, sub.type_per_edge], [ids([0, 0, 0]), empty, empty])


def test_a_graph_without_nodes():
    graph = fused([0], ids([]))
    assert (graph.num_nodes(), graph.num_edges()) == (0, 0)
    assert sample(graph, None, [3]).indptr.tolist() == [0]
