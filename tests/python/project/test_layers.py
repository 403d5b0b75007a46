"""A module imports only from the layers below its own, as docs/architecture.md draws them."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

# From the top down. Modules that share a line do not import each other.
RUST = """
bridge
distributed
loader
link subgraph temporal
walk
neighbor
graph
fused sparse array
primitives storage
cuda
cpu
runtime
"""
PYTHON = """
__main__
__init__
pyg dgl distributed
_pickles _pytrees
_loaders
_graph sparse array
_io
_native
"""


def rust_imports(text):
    """The top-level modules that some Rust code names. Comments may link to anything."""
    code = re.sub(r"//.*", "", text)
    names = set(re.findall(r"\bcrate::(\w+)", code))
    for listed in re.findall(r"\bcrate::\{(.*?)\};", code, re.DOTALL):
        names |= {it.split("::")[0].strip() for it in re.sub(r"\{.*?\}", "", listed).split(",")}
    return names - {""}


def python_imports(text):
    """The full names that some Python code imports from the package."""
    names = set()
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            names |= {it.name for it in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names |= {f"{node.module}.{it.name}" for it in node.names}
    return {name for name in names if name.split(".")[0] == "graphbolt"}


def faults(layers, imports):
    """`imports` has a file's path, from its top-level module on, and the modules that it uses."""
    depth = {name: at for at, line in enumerate(layers.split("\n")) for name in line.split()}
    found = []
    for path, used in imports.items():
        own = Path(path).parts[0].split(".")[0]
        if own not in depth:
            found.append(f"{path} is in no layer")
            continue
        upward = (it for it in sorted(used - {own}) if depth.get(it, -1) <= depth[own])
        found += [f"{path} imports {it}" for it in upward]
    return found


def files(folder, suffix):
    paths = sorted((ROOT / folder).rglob(f"*{suffix}"))
    return {str(path.relative_to(ROOT / folder)): path.read_text() for path in paths}


def test_rust():
    imports = {path: rust_imports(text) for path, text in files("src", ".rs").items()}
    del imports["lib.rs"]
    assert len(imports) > 100
    assert faults(RUST, imports) == []


def test_python():
    imports = {
        path: {f"{name}.__init__".split(".")[1] for name in python_imports(text)}
        for path, text in files("python/graphbolt", ".py").items()
    }
    assert len(imports) > 50
    assert faults(PYTHON, imports) == []


def test_no_python_files_import_each_other_in_a_circle():
    texts = {
        "graphbolt." + path.removesuffix(".py").replace("/", "."): text
        for path, text in files("python/graphbolt", ".py").items()
    }

    def module_of(name):
        options = (name, f"{name}.__init__", name.rpartition(".")[0])
        return next((it for it in options if it in texts), f"{options[-1]}.__init__")

    uses = {name: set(map(module_of, python_imports(text))) for name, text in texts.items()}
    assert len(list(graphlib.TopologicalSorter(uses).static_order())) == len(texts)


@pytest.mark.parametrize(
    ("code", "wrong"),
    [
        ("use crate::cpu::rows; // crate::bridge", []),
        ("crate::link::run()", ["link"]),
        ("use crate::{cpu::{a, b},\n loader};", ["loader"]),
        ("use crate::Graph;", ["Graph"]),
    ],
)
def test_the_check_finds_a_wrong_import(code, wrong):
    found = faults(RUST, {"walk/mod.rs": rust_imports(code)})
    assert found == [f"walk/mod.rs imports {it}" for it in wrong]
