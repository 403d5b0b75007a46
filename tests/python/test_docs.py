"""The examples in the docstrings and in the manual run."""

import doctest
import importlib.util
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import graphbolt

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if BLOCK.search(page.read_text())
]


def test_docstrings():
    names = {"Graph": graphbolt.Graph, "torch": torch}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    modules = [f"graphbolt.{module.name}" for module in pkgutil.iter_modules(graphbolt.__path__)]
    for module in map(importlib.import_module, modules):
        for test in doctest.DocTestFinder().find(module, extraglobs=names):
            runner.run(test)
    # Graph names the package as its module, which hides it from the search above.
    for test in doctest.DocTestFinder().find(graphbolt.Graph, module=False, globs=names):
        runner.run(test)
    assert runner.tries > 10
    assert runner.failures == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual(page, tmp_path):
    code = "\n".join(BLOCK.findall(page.read_text()))
    assert "assert " in code
    if "torch.jit" in code and not hasattr(torch.jit, "script"):
        pytest.skip("this torch has no TorchScript compiler")
    if "import dgl" in code and importlib.util.find_spec("dgl") is None:
        pytest.skip("DGL is not installed")
    (tmp_path / "page.py").write_text(code)
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
