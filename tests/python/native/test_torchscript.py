"""Saved TorchScript modules, and a call of every registered schema from TorchScript."""

import json

import pytest
import torch
from helpers import GETTERS, SUB_FIELDS, all_fields, assert_same, from_fields, ids
from processes import run_example, run_script
from sample_modules import HoldsGraph, weighted_graph
from valid_calls import arguments, schemas

import graphbolt as gb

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


def plain_data(result):
    if isinstance(result, tuple):
        return tuple(map(plain_data, result))
    if isinstance(result, torch.ScriptObject):
        if result._type().name() == "FusedSampledSubgraph":
            return [getattr(result, field) for field in SUB_FIELDS]
        if result._type().name() == "NameIndex":
            return result.names()
        return result.__getstate__()[0]
    return result


@pytest.mark.parametrize("schema", schemas(), ids=lambda it: f"{it.name}.{it.overload_name}")
def test_every_schema_gives_in_torchscript_what_it_gives_in_python(schema, tmp_path):
    names = [f"{argument.name}_" for argument in schema.arguments]
    typed = [
        f"{name}: {it.type.annotation_str}"
        for name, it in zip(names, schema.arguments, strict=True)
    ]
    if names[:1] == ["self_"]:
        call = f"self_.{schema.name}({', '.join(names[1:])})"
    else:
        call = f"torch.ops.{schema.name.replace('::', '.')}({', '.join(names)})"
    returns = "return " if schema.returns else ""
    scripted = torch.jit.CompilationUnit(f"def run({', '.join(typed)}):\n  {returns}{call}\n").run

    def eager(*values):
        if names[:1] == ["self_"]:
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
