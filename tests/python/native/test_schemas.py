"""What loading the library registers with torch, and its use without the Python package."""

import pickle

import pytest
import torch
from helpers import GRAPH_CLASS, SUB_CLASS, SUB_FIELDS, assert_same, fails, fused, ids, ops, sample
from processes import run_script

import graphbolt as gb

CONSTRUCTOR = (
    "(Tensor indptr, Tensor indices, Tensor? node_type_offset, Tensor? type_per_edge, "
    "Dict(str, int)? node_type_to_id, Dict(str, int)? edge_type_to_id, "
    "{}Dict(str, Tensor)? edge_attributes) -> Graph"
)
OPS = {
    "fused_csc_sampling_graph": [
        CONSTRUCTOR.format(""),
        CONSTRUCTOR.format("Dict(str, Tensor)? node_attributes, "),
    ],
    "load_from_shared_memory": ["(str name) -> Graph"],
    "unique_and_compact": [
        "(Tensor src_ids, Tensor dst_ids, Tensor unique_dst_ids) -> (Tensor, Tensor, Tensor)"
    ],
    "isin": ["(Tensor elements, Tensor test_elements) -> Tensor"],
    "index_select": ["(Tensor input, Tensor index) -> Tensor"],
    "index_select_csc": [
        "(Tensor indptr, Tensor indices, Tensor nodes, int? output_size) -> (Tensor, Tensor)"
    ],
    "expand_indptr": [
        "(Tensor indptr, ScalarType dtype, Tensor? node_ids, int? output_size) -> Tensor"
    ],
    "set_seed": ["(int seed) -> ()"],
}
FIELD_TYPES = {
    "csc_indptr": "Tensor",
    "indices": "Tensor",
    "node_type_offset": "Tensor?",
    "type_per_edge": "Tensor?",
    "node_type_to_id": "Dict(str, int)?",
    "edge_type_to_id": "Dict(str, int)?",
    "node_attributes": "Dict(str, Tensor)?",
    "edge_attributes": "Dict(str, Tensor)?",
}
SAMPLING = "int[] fanouts, bool replace, bool layer, bool return_eids, str? probs_name"
NAMED_METHODS = {
    "in_subgraph": "(Tensor nodes) -> Sub",
    "sample_neighbors": f"(Tensor? nodes, {SAMPLING}) -> Sub",
    "temporal_sample_neighbors": (
        f"(Tensor nodes, Tensor nodes_timestamp, {SAMPLING}, "
        "str? node_timestamp_name, str? edge_timestamp_name) -> Sub"
    ),
    "sample_negative_edges_uniform": (
        "((Tensor, Tensor) node_pairs, int negative_ratio, int max_node_id) -> ((Tensor, Tensor))"
    ),
    "copy_to_shared_memory": "(str name) -> Graph",
}
METHODS = {
    "num_nodes": "() -> int",
    "num_edges": "() -> int",
    **{name: f"() -> {kind}" for name, kind in FIELD_TYPES.items()},
    **{f"set_{name}": f"({kind} value) -> NoneType" for name, kind in FIELD_TYPES.items()},
    **NAMED_METHODS,
    "__getstate__": "() -> Dict(str, Dict(str, Tensor))",
    "__setstate__": "(Dict(str, Dict(str, Tensor)) state) -> NoneType",
}

needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this torch has no torch.jit.script"
)


def parse(text):
    text = text.replace("-> Graph", f"-> {GRAPH_CLASS}").replace("-> Sub", f"-> {SUB_CLASS}")
    return torch._C.parse_schema(f"f{text}")


def types(arguments):
    return [str(argument.real_type) for argument in arguments]


def names(arguments):
    return [argument.name for argument in arguments]


@pytest.mark.parametrize("name", OPS)
def test_op_schemas(name):
    def describe(schemas):
        return sorted((names(s.arguments), types(s.arguments), types(s.returns)) for s in schemas)

    registered = torch._C._jit_get_schemas_for_operator(f"graphbolt::{name}")
    assert describe(registered) == describe(map(parse, OPS[name]))


@pytest.mark.parametrize("name", METHODS)
def test_method_types(name):
    actual, expected = fused()._get_method(name).schema, parse(METHODS[name])
    assert types(actual.arguments[1:]) == types(expected.arguments)
    assert types(actual.returns) == types(expected.returns)


@pytest.mark.parametrize("name", NAMED_METHODS)
def test_method_argument_names(name):
    actual = fused()._get_method(name).schema
    assert names(actual.arguments[1:]) == names(parse(METHODS[name]).arguments)


def test_class_names():
    graph = fused()
    assert graph._type().qualified_name() == GRAPH_CLASS
    assert graph.in_subgraph(ids([0]))._type().qualified_name() == SUB_CLASS


def test_the_graph_has_no_init():
    with pytest.raises(RuntimeError, match="__init__"):
        torch.classes.graphbolt.FusedCSCSamplingGraph()


def test_a_new_subgraph_is_all_none():
    sub = torch.classes.graphbolt.FusedSampledSubgraph()
    assert [getattr(sub, field) for field in SUB_FIELDS] == [None] * 6


@pytest.mark.parametrize("field", SUB_FIELDS)
def test_subgraph_fields_are_writable(field):
    sub, value = torch.classes.graphbolt.FusedSampledSubgraph(), ids([4, 2])
    setattr(sub, field, value)
    assert getattr(sub, field).data_ptr() == value.data_ptr()
    assert [name for name in SUB_FIELDS if getattr(sub, name) is not None] == [field]


@pytest.mark.parametrize("field", SUB_FIELDS[3:])
def test_optional_subgraph_fields_can_be_cleared(field):
    sub = fused(types=[0] * 7).in_subgraph(ids([0]))
    setattr(sub, field, None)
    assert getattr(sub, field) is None


def test_a_subgraph_cannot_be_pickled():
    with fails(RuntimeError):
        pickle.dumps(fused().in_subgraph(ids([0])))


def test_the_bare_library_needs_no_package():
    printed = run_script(
        """
        import pickle, sys, torch
        torch.ops.load_library(sys.argv[1])
        ops = torch.ops.graphbolt
        graph = ops.fused_csc_sampling_graph(
            torch.tensor([0, 1000]), torch.arange(1000), None, None, None, None, None
        )
        graph = pickle.loads(pickle.dumps(graph))
        nodes = torch.tensor([0])

        def draw():
            return graph.sample_neighbors(nodes, [5], False, False, True, None).indices.tolist()

        torch.manual_seed(3)
        first = draw()
        torch.manual_seed(3)
        assert draw() == first != draw()
        assert ops.isin(torch.arange(2), nodes).tolist() == [True, False]
        assert "graphbolt" not in sys.modules
        ops.set_seed(5)
        print(draw())
        """,
        gb.library_path(),
    )
    ops.set_seed(5)
    assert printed == str(sample(fused([0, 1000], torch.arange(1000)), [0], [5]).indices.tolist())


def seed_and_sample(indptr, indices, nodes):
    graph = torch.ops.graphbolt.fused_csc_sampling_graph(
        indptr, indices, None, None, None, None, None, None
    )
    torch.ops.graphbolt.set_seed(11)
    first = graph.sample_neighbors(nodes, [5], False, False, True, None).indices
    second = graph.sample_neighbors(nodes, [5], False, False, True, None).indices
    torch.ops.graphbolt.set_seed(11)
    again = graph.sample_neighbors(nodes, [5], False, False, True, None).indices
    return first, second, again


@needs_torchscript
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_torchscript_neither_drops_nor_merges_random_calls():
    arguments = ids([0, 1000]), torch.arange(1000), ids([0, 0])
    first, second, again = expected = seed_and_sample(*arguments)
    assert first.tolist() == again.tolist() != second.tolist()
    scripted = torch.jit.script(seed_and_sample)
    # The executor optimises only after a few profiling runs.
    for other_seed in range(5):
        ops.set_seed(other_seed)
        assert_same(scripted(*arguments), expected)
