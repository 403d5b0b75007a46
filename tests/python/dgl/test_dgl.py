"""`graphbolt.dgl.enable()`. DGL is imported only in new interpreters, never in this one."""

import importlib.util
import os
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest
from processes import HANG_SECONDS, run_script
from real_data import FIXTURES

import graphbolt
import graphbolt.dgl
from graphbolt.dgl._importer import INHERITED, find_dgl

HERE = Path(__file__).resolve().parent
FIXTURE = FIXTURES / "dgl-2.1.0-graph.pt"
# An interpreter with DGL 2.1.0 and torch 2.2.1: see the script beside the fixture.
ORIGINAL = os.environ.get("GRAPHBOLT_TEST_DGL_PYTHON")

needs_dgl = pytest.mark.skipif(find_dgl() is None, reason="the dgl extra is not installed")


def fake_dgl(folder, version):
    (folder / "dgl/_ffi").mkdir(parents=True)
    (folder / "dgl/__init__.py").write_text("fake = True\n")
    (folder / "dgl/_ffi/libinfo.py").write_text(f'__version__ = "{version}"\n')


def assert_refused(error, message):
    before = dict(os.environ), list(sys.path), list(sys.meta_path)
    with pytest.raises(error, match=message):
        graphbolt.dgl.enable()
    assert (dict(os.environ), sys.path, sys.meta_path) == before


@pytest.mark.slow
@needs_dgl
@pytest.mark.parametrize("file", ["test_dgl_pipelines.py", "../io/test_dgl_convert.py"])
def test_with_dgl_imported(file):
    code = """
        import sys, pytest, graphbolt.dgl
        graphbolt.dgl.enable()
        import dgl
        sys.stdout = sys.stderr
        sys.exit(pytest.main(["-q", "--tb=short", "-p", "no:cacheprovider", sys.argv[1]]))
    """
    run_script(code, HERE / file)


@pytest.mark.slow
@needs_dgl
def test_a_child_needs_no_call_and_nothing_is_written(tmp_path, monkeypatch):
    site, home = tmp_path / "site", tmp_path / "home"
    home.mkdir()
    no_bytecode = shutil.ignore_patterns("__pycache__")
    source = Path(find_dgl().origin).parent
    shutil.copytree(source, site / "dgl", ignore=no_bytecode, copy_function=os.symlink)
    before = set(tmp_path.rglob("*"))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    for name in ("DGLBACKEND", "DGLDEFAULTDIR", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):
        monkeypatch.delenv(name, raising=False)
    parent = """
        import os, subprocess, sys, graphbolt.dgl
        first = sys.path[0]
        graphbolt.dgl.enable()
        state = dict(os.environ), list(sys.path), list(sys.meta_path)
        graphbolt.dgl.enable()
        assert (dict(os.environ), sys.path, sys.meta_path) == state and sys.path[0] == first
        assert "dgl" not in sys.modules
        subprocess.run([sys.executable, "-c", *sys.argv[1:]], stderr=subprocess.STDOUT)
    """
    child = (
        "import sys, torch; graph = torch.load(sys.argv[1], weights_only=False);"
        "import dgl.sparse, graphbolt.dgl; graphbolt.dgl.enable();"
        "print(graph.num_nodes, dgl.__file__, *torch.ops.loaded_libraries)"
    )
    library = os.path.realpath(graphbolt.library_path())
    expected = f"{{'user': 2, 'item': 2}} {site}/dgl/__init__.py {library}"
    assert run_script(parent, child, FIXTURE) == expected
    assert set(tmp_path.rglob("*")) == before


def test_a_child_of_another_environment_keeps_its_dgl(tmp_path):
    fake_dgl(tmp_path, "1.0.0")
    done = subprocess.run(
        [sys.executable, "-S", "-c", "import dgl; print(dgl.fake)"],
        env={**os.environ, "PYTHONPATH": f"{INHERITED}{os.pathsep}{tmp_path}"},
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert done.stdout == "True\n", done.stderr


@needs_dgl
@pytest.mark.skipif(not ORIGINAL, reason="GRAPHBOLT_TEST_DGL_PYTHON names no interpreter")
def test_dgls_own_library_reads_our_pickle(tmp_path, monkeypatch):
    script, file = FIXTURE.with_suffix(".py"), tmp_path / "graph.pt"
    code = """
        import runpy, sys, graphbolt.dgl
        graphbolt.dgl.enable()
        runpy.run_path(sys.argv.pop(1), run_name="__main__")
    """
    assert run_script(code, script, "save", file) == "ok"
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("DGLBACKEND", "pytorch")
    done = subprocess.run([ORIGINAL, script, "check", file], capture_output=True, text=True)
    assert done.stdout == "ok\n", done.stderr


def test_no_dgl(tmp_path, monkeypatch):
    (tmp_path / "dgl").mkdir()  # A plain folder of that name is not the package.
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert_refused(ModuleNotFoundError, r"DGL 2\.1\.0 is not installed.*\[dgl\]")


def test_another_version(tmp_path, monkeypatch):
    fake_dgl(tmp_path, "2.4.0")
    monkeypatch.syspath_prepend(tmp_path)
    assert_refused(ImportError, r"2\.1\.0 only, but .* is DGL 2\.4\.0")


@pytest.mark.parametrize(
    ("missing", "message"),
    [("pandas", "not installed: pandas"), ("torchdata.datapipes", r"needs torchdata 0\.9\.0")],
)
def test_a_missing_requirement(tmp_path, monkeypatch, missing, message):
    fake_dgl(tmp_path, "2.1.0+cu121")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == missing else name)
    assert_refused(ImportError, message)


@pytest.mark.parametrize(
    ("name", "message"), [("dgl", "already imported"), ("dgl.backend", "Restart Python")]
)
def test_dgl_came_first(monkeypatch, name, message):
    monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    assert_refused(RuntimeError, message)


def test_another_backend(monkeypatch):
    monkeypatch.setenv("DGLBACKEND", "mxnet")
    assert_refused(RuntimeError, "DGLBACKEND is 'mxnet'")


def test_from_dgl_refuses_other_objects():
    with pytest.raises(TypeError, match=r"must be a DGLGraph .*not a list"):
        graphbolt.Graph.from_dgl([0, 1])
