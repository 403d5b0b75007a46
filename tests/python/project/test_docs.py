"""The examples in the docstrings and in the manual run."""

import doctest
import importlib.util
import pkgutil
import re
from pathlib import Path

import pytest
import torch
from processes import run_program

import graphbolt

ROOT = Path(__file__).resolve().parents[3]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if BLOCK.search(page.read_text())
]
# PyG needs torch.jit.script to be imported.
HAS_PYG = hasattr(torch.jit, "script")


def test_docstrings():
    names = {name: getattr(graphbolt, name) for name in graphbolt.__all__} | {"torch": torch}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    found = pkgutil.walk_packages(graphbolt.__path__, "graphbolt.", onerror=lambda name: None)
    modules = [it.name for it in found if HAS_PYG or not it.name.startswith("graphbolt.pyg")]
    for module in map(importlib.import_module, modules):
        for test in doctest.DocTestFinder().find(module, extraglobs=names):
            runner.run(test)
    # These name the package as their module, which hides them from the search above.
    for public in (
        graphbolt.Graph,
        graphbolt.NodeLoader,
        graphbolt.LinkLoader,
        graphbolt.Negatives,
    ):
        for test in doctest.DocTestFinder().find(public, module=False, globs=names):
            runner.run(test)
    assert runner.tries > 10
    assert runner.failures == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual(page, tmp_path):
    code = "\n".join(BLOCK.findall(page.read_text()))
    assert "assert " in code
    if "torch.jit" in code and not hasattr(torch.jit, "script"):
        pytest.skip("this torch has no TorchScript compiler")
    if "torch_geometric" in code and not HAS_PYG:
        pytest.skip("PyG does not import on this torch")
    if "import dgl" in code and importlib.util.find_spec("dgl") is None:
        pytest.skip("DGL is not installed")
    (tmp_path / "page.py").write_text(code)
    done = run_program(tmp_path / "page.py")
    assert done.returncode == 0, done.stderr


def test_every_page_is_in_the_contents():
    listed = re.findall(r"^[\w-]+$", (ROOT / "docs/index.md").read_text(), re.MULTILINE)
    assert sorted([*listed, "index"]) == sorted(it.stem for it in ROOT.glob("docs/*.md"))
