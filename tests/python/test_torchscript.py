"""Saved TorchScript modules, and a call of every registered schema from TorchScript."""

import json
import re

import pytest
import torch
from helpers import GETTERS, INDICES, INDPTR, SUB_FIELDS, all_fields, assert_same, from_fields, ids
from processes import run_example, run_script
from sample_modules import HoldsGraph, weighted_graph

import graphbolt as gb

PREFIX = "__torch__.torch.classes.graphbolt."

# torch 2.16 has these under private names only.
script, save = torch.jit._script.script, torch.jit._serialization.save


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    torch.manual_seed(0)
    module, path = HoldsGraph(weighted_graph()), tmp_path_factory.mktemp("saved") / "module.pt"
    save(script(module), path)
    outputs = [module(ids([3, 9, 7]), seed).flatten().tolist() for seed in (5, 6)]
    assert outputs[0] != outputs[1]
    return path, pytest.approx(outputs[0], abs=1e-5)


def test_a_process_with_only_the_library_runs_a_saved_module(saved):
    code = """
        import sys, torch
        torch.ops.load_library(sys.argv[1])
        module = torch.jit._serialization.load(sys.argv[2])
        print(module(torch.tensor([3, 9, 7]), 5).flatten().tolist())
        assert "graphbolt" not in sys.modules
    """
    assert json.loads(run_script(code, gb.library_path(), saved[0])) == saved[1]


def test_a_rust_program_runs_a_saved_module(saved):
    assert json.loads(run_example("run_module", saved[0], 5, 3, 9, 7)) == saved[1]


def schemas():
    ops = [it for it in torch._C._jit_get_all_schemas() if it.name.startswith("graphbolt::")]
    methods = [it for it in torch._C._jit_get_custom_class_schemas() if PREFIX in str(it)]
    # Pickling and properties are not called by name; the other tests here reach them.
    # Pinning needs a GPU, so tests/gpu has it.
    return ops + [it for it in methods if not re.search(r"^__|_[gs]etter$|^pin_memory$", it.name)]


TWO, EDGES = ids([0, 2]), torch.arange(7)

# A valid value for each name that an argument has, on graph G.
BY_NAME = {
    name: value
    for names, value in [
        ("nodes seeds starts rows cols index elements test_elements src dst a values", TWO),
        ("like src_ids dst_ids unique_dst_ids nodes_timestamp types repeats lengths", TWO),
        ("fanout count length walk_length k num_samples num_walks num_traversals num_trials", 2),
        ("negative_ratio max_node_id high end value scalar pad num_samples_per_node", 2),
        ("seed layer1_start negatives", 2),
        ("low start row_id etype edge_type node_type layer0_size", 0),
        ("num_rows num_cols layer1_end dtype", 4),
        ("p q termination_prob val test", 0.5),
        ("weight probs_name", "w"),
        ("data input", EDGES),
        ("indptr", ids(INDPTR)),
        ("indices col", ids(INDICES)),
        ("row", ids([0, 0, 0, 2, 2, 3, 3])),
        ("b", TWO + 1),
        ("traces", TWO[None]),
        ("node_pairs", (TWO, TWO)),
        ("fanouts", [2]),
        ("metapath", [0]),
        ("bits", 32),
        ("fmt", "coo"),
    ]
    for name in names.split()
}

# Where an op means something else by a name.
BY_OP = {
    "array_pack": {"values": TWO[None]},
    "array_index_select": {"values": EDGES},
    "array_scatter": {"indices": ids([1, 0])},
    "csr_topk": {"weight": EDGES},
    "coo_topk": {"weight": EDGES},
    "graph_from_edges": {"edge_attributes": None, "node_attributes": None},
    "graph_from_typed_edges": {
        "edge_types": [("a", "to", "b")],
        "src": [TWO],
        "dst": [TWO],
        "edge_attributes": [{"w": TWO}],
        "node_types": ["a"],
        "num_nodes": [None],
        "node_attributes": [{}],
    },
    "nodeflow_from_blocks": {
        "indptr": [ids([0, 1])],
        "indices": [ids([1])],
        "edge_ids": [ids([6])],
        "num_src": [2],
        "num_dst": [1],
    },
    "filtered_neighbors": {"seeds": [TWO], "time": "w", "times": [TWO + 1], "window": 5.0},
    "filtered_blocks": {"seeds": [TWO], "fanouts": [[2]], "exclude": [(0, TWO + 1, TWO)]},
    "filtered_subgraph": {"seeds": [TWO], "fanouts": [[2]], "time": "w", "times": [TWO]},
    "links": {"targets": [(0, TWO[:1], TWO[1:], None, None, None)]},
    "partition": {"num_parts": 1, "assignment": [], "features": [(0, "x", EDGES[:4])]},
    "fetch": {"nodes": [TWO], "names": ["x"]},
    "abort": {"message": "no"},
    "with_node_names": {"values": EDGES[:4]},
    "typed_in_subgraph": {"seeds": [TWO]},
    "typed_sample_neighbors": {"seeds": [TWO]},
    "typed_sample_blocks": {"seeds": [TWO], "fanouts": [[2]]},
    "typed_sample_subgraph": {"seeds": [TWO], "fanouts": [[2]]},
}


def arguments(schema, name, path):
    plain = gb.Graph.from_csc(INDPTR, INDICES, edge_attributes={"w": torch.ones(7)})
    plain.save(path)
    part = path.parent / "parts/part-0.safetensors"
    if not part.exists():
        gb.distributed.partition(plain, part.parent, 1, features={"x": EDGES[:4]})
    values = all_fields() | BY_NAME | BY_OP.get(schema.name.removeprefix("graphbolt::"), {})
    values |= {
        "arrays": [TWO + 5],
        "name": name,
        "path": str(part if schema.name.endswith("load_part") else path),
        "folder": str(part.parent),
        "graph": plain.native,
        "state": plain.__getstate__(),
    }

    def value(argument):
        kind = argument.type.annotation_str
        if kind == PREFIX + "GraphPart":
            return torch.ops.graphbolt.load_part(str(part))
        if argument.name == "callback":  # One part has nobody to exchange with.
            return 0 if kind == "int" else None
        if argument.name in ("exclude", "time", "times") and "GraphPart" in str(schema):
            return None
        if argument.name == "self":
            return plain.native if kind == PREFIX + "Graph" else from_fields(all_fields())
        if kind == "bool" or (kind == "int" and argument.name in ("a", "b")):
            return False if kind == "bool" else 3
        return values.get(argument.name) if kind.startswith("Optional") else values[argument.name]

    return [value(argument) for argument in schema.arguments]


def plain_data(result):
    if isinstance(result, tuple):
        return tuple(map(plain_data, result))
    if isinstance(result, torch.ScriptObject):
        if result._type().name() == "FusedSampledSubgraph":
            return [getattr(result, field) for field in SUB_FIELDS]
        return result.__getstate__()[0]
    return result


@pytest.mark.parametrize("schema", schemas(), ids=lambda it: f"{it.name}.{it.overload_name}")
def test_every_schema_gives_in_torchscript_what_it_gives_in_python(schema, tmp_path):
    names = [f"{argument.name}_" for argument in schema.arguments]
    typed = [
        f"{name}: {it.type.annotation_str}"
        for name, it in zip(names, schema.arguments, strict=True)
    ]
    if names[0] == "self_":
        call = f"self_.{schema.name}({', '.join(names[1:])})"
    else:
        call = f"torch.ops.{schema.name.replace('::', '.')}({', '.join(names)})"
    returns = "return " if schema.returns else ""
    scripted = torch.jit.CompilationUnit(f"def run({', '.join(typed)}):\n  {returns}{call}\n").run

    def eager(*values):
        if names[0] == "self_":
            return getattr(values[0], schema.name)(*values[1:])
        return getattr(torch.ops.graphbolt, schema.name.removeprefix("graphbolt::"))(*values)

    name = f"schemas-{id(schema)}"
    owner = from_fields(all_fields()).copy_to_shared_memory(name)
    results = []
    for function in (scripted, eager):
        torch.ops.graphbolt.set_seed(1)
        results.append(plain_data(function(*arguments(schema, name, tmp_path / "graph"))))
    assert_same(*results)
    del owner


def test_the_walk_meets_ops_and_the_methods_of_both_classes():
    names = {schema.name for schema in schemas()}
    assert {"graphbolt::csr_topk", "typed_sample_blocks", *GETTERS} <= names


def test_a_subgraph_is_built_and_read_in_torchscript():
    lines = ["def run(ids: Tensor):", "sub = torch.classes.graphbolt.FusedSampledSubgraph()"]
    lines += [f"sub.{field} = ids + {at}" for at, field in enumerate(SUB_FIELDS)]
    lines.append("return " + ", ".join(f"sub.{field}" for field in SUB_FIELDS) + "\n")
    scripted = torch.jit.CompilationUnit("\n  ".join(lines)).run
    assert [int(field) for field in scripted(ids([0]))] == list(range(6))
