"""What the import says when the native library cannot serve."""

import shutil
from pathlib import Path

import pytest
import torch
from processes import run_script

import graphbolt

TORCH = torch.__version__.split("+")[0]

IMPORT = """
    import sys, torch
    sys.path.insert(0, sys.argv[1])
    {}
    try:
        import graphbolt
    except ImportError as error:
        print(error)
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the package with an empty folder for the library."""
    source = Path(graphbolt.__file__).parent
    shutil.copytree(source, tmp_path / "graphbolt", ignore=shutil.ignore_patterns("*.so"))
    return tmp_path / "graphbolt"


def test_a_library_for_another_torch(package):
    (package / "lib/libgraphbolt_pytorch_1.2.3.so").touch()
    message = run_script(IMPORT.format(""), package.parent)
    assert f"built for torch 1.2.*, but torch {TORCH} is installed" in message
    assert "`pip install 'torch==1.2.*'`" in message


def test_a_library_serves_every_patch_release(package):
    other = f"libgraphbolt_pytorch_{TORCH.rpartition('.')[0]}.99.so"
    (package / "lib" / other).symlink_to(graphbolt.library_path())
    (package / "lib/libgraphbolt_pytorch_2.99.0.so").touch()
    code = IMPORT.format("") + "    print(graphbolt.library_path())"
    assert run_script(code, package.parent) == str(package / "lib" / other)


def test_a_library_that_does_not_load(package):
    (package / "lib" / Path(graphbolt.library_path()).name).write_text("not a library")
    message = run_script(IMPORT.format(""), package.parent)
    assert "does not load" in message
    assert "pip install" in message


@pytest.mark.parametrize(("op", "owner"), [("unique_and_compact", "DGL"), ("other", "another")])
def test_a_namespace_that_is_taken(tmp_path, op, owner):
    claim = f"taken = torch.library.Library('graphbolt', 'DEF'); taken.define('{op}() -> ()')"
    message = run_script(IMPORT.format(claim), tmp_path)
    assert f"already taken by {owner}" in message
    assert ("`import graphbolt.dgl; graphbolt.dgl.enable()`" in message) == (owner == "DGL")


def test_the_import_accepts_a_library_that_is_already_loaded(tmp_path):
    copy = shutil.copy(graphbolt.library_path(), tmp_path)
    code = """
        import sys, torch
        torch.ops.load_library(sys.argv[1])
        import graphbolt
        torch.ops.load_library(graphbolt.library_path())
        print(graphbolt.Graph.from_edges([1], [0]).in_subgraph([0]).indices.tolist())
    """
    assert run_script(code, copy) == "[1]"
