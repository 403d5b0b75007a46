"""The raw graph's pickle state, which must stay interchangeable with DGL's."""

import copy
import pickle

import pytest
import torch
from helpers import (
    GETTERS,
    GRAPH_CLASS,
    INDICES,
    INDPTR,
    all_fields,
    assert_same,
    columns,
    fails,
    fields_of,
    from_fields,
    from_state,
    fused,
    ids,
    pointers,
    sample,
    state_of,
)


def full_state():
    """The state of `all_fields()`, written out in DGL's layout."""
    fields = all_fields()
    return {
        "independent_tensors": {
            "version_number": ids([6199]),
            "indptr": fields["csc_indptr"],
            "indices": fields["indices"],
            "node_type_offset": fields["node_type_offset"],
            "type_per_edge": fields["type_per_edge"],
        },
        "node_type_to_id": {k: ids(v) for k, v in fields["node_type_to_id"].items()},
        "edge_type_to_id": {k: ids(v) for k, v in fields["edge_type_to_id"].items()},
        "node_attributes": fields["node_attributes"],
        "edge_attributes": fields["edge_attributes"],
    }


def test_the_layout():
    assert_same(from_fields(all_fields()).__getstate__(), (full_state(), GRAPH_CLASS))


def test_absent_fields_are_absent_keys():
    tensors = {"version_number": ids([6199]), "indptr": ids(INDPTR), "indices": ids(INDICES)}
    assert_same(state_of(fused()), {"independent_tensors": tensors})


def test_a_state_written_elsewhere_loads():
    assert_same(fields_of(from_state(full_state())), all_fields())


def test_neither_direction_copies():
    fields = all_fields()
    assert pointers(fields_of(from_state(state_of(from_fields(fields))))) == pointers(fields)


def test_unknown_keys_are_ignored():
    state = full_state() | {"later": {"x": torch.ones(2)}}
    state["independent_tensors"]["later"] = torch.ones(3)
    assert_same(fields_of(from_state(state)), all_fields())


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_pickle_round_trip(protocol):
    data = pickle.dumps(from_fields(all_fields()), protocol)
    assert GRAPH_CLASS.encode() in data
    graph = pickle.loads(data)
    assert_same(fields_of(graph), all_fields())
    assert columns(sample(graph, [0, 3], [-1], weight="w")) == [[0, 2], [5, 6]]


@pytest.mark.parametrize("name", GETTERS[4:])
def test_an_empty_dict_survives(name):
    graph = fused()
    getattr(graph, f"set_{name}")({})
    assert_same(fields_of(pickle.loads(pickle.dumps(graph))), fields_of(graph))


def test_an_edgeless_float_graph_survives():
    graph = fused([0, 0], torch.tensor([]), types=torch.tensor([]))
    assert_same(fields_of(pickle.loads(pickle.dumps(graph))), fields_of(graph))


def test_deepcopy_keeps_every_field():
    # Torch deep-copies a custom class through its state, which shares the tensors.
    fields = all_fields()
    assert_same(fields_of(copy.deepcopy(from_fields(fields))), fields)


@pytest.mark.parametrize("weights_only", [False, True])
def test_torch_save_and_load(tmp_path, weights_only):
    torch.save(from_fields(all_fields()), tmp_path / "graph.pt")
    with torch.serialization.safe_globals([torch.ScriptObject]):
        graph = torch.load(tmp_path / "graph.pt", weights_only=weights_only)
    assert_same(fields_of(graph), all_fields())


@pytest.mark.parametrize("version", [6198, 6200, 0])
def test_another_version_is_an_error(version):
    state = full_state()
    state["independent_tensors"]["version_number"] = ids([version])
    with fails(RuntimeError, "version", version):
        from_state(state)


@pytest.mark.parametrize("key", ["independent_tensors", "version_number", "indptr", "indices"])
def test_a_missing_key_is_an_error(key):
    state = full_state()
    del (state if key in state else state["independent_tensors"])[key]
    with fails(RuntimeError, key):
        from_state(state)


@pytest.mark.parametrize(
    ("outer", "inner", "value", "cause"),
    [
        ("independent_tensors", "version_number", ids([]), "version_number has 0 values"),
        ("independent_tensors", "version_number", ids([6199, 1]), "version_number has 2 values"),
        ("independent_tensors", "version_number", ids([6199]).to("meta"), "meta tensor"),
        ("node_type_to_id", "user", ids([]), "user has 0 values"),
        ("edge_type_to_id", "user:z:user", ids([0, 1]), "user:z:user has 2 values"),
    ],
)
def test_a_malformed_number_is_an_error(outer, inner, value, cause):
    state = full_state()
    state[outer][inner] = value
    with fails(RuntimeError, cause):
        from_state(state)


def test_a_damaged_pickle_is_an_error():
    data = pickle.dumps(fused())
    assert data.count(b"indices") == 1
    with fails(RuntimeError, "indices"):
        pickle.loads(data.replace(b"indices", b"indicez"))
    assert pickle.loads(data).num_edges() == 7
