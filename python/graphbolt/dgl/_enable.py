"""Checks that DGL can run here, and sets up this process and its children for it."""

import importlib.util
import os
import re
import sys
import threading
from pathlib import Path

from graphbolt._native.children import reach_interpreters, reach_workers
from graphbolt.dgl._importer import INHERITED, Finder, find_dgl
from graphbolt.dgl._torchdata import import_datapipes

_VERSION = "2.1.0"
_INSTALL = "Install graphbolt with its `dgl` extra: `pip install '.[dgl]'` in its source folder."
_lock = threading.Lock()


def enable() -> None:
    """Makes a later ``import dgl`` use this library in place of DGL's own GraphBolt.

    It holds for this process and for the Python processes that it starts, through ``sys.path``,
    ``PYTHONPATH`` and ``DGLBACKEND``. It writes no file, and may be called any number of times.

    Raises:
        ImportError: DGL 2.1.0, or a package that it needs, is not installed.
        RuntimeError: DGL was imported first, or ``DGLBACKEND`` names another framework.
    """
    with _lock:
        if Finder not in sys.meta_path:
            _check_process()
            _check_dgl()
            _check_requirements()
            import_datapipes()
            sys.meta_path.insert(0, Finder)
        # With no backend named, DGL prints a notice and writes a file into the home folder.
        os.environ["DGLBACKEND"] = "pytorch"
        reach_interpreters(INHERITED)
        reach_workers(INHERITED, "dgl")


def _check_process() -> None:
    if sys.modules.get("dgl") is not None:
        raise RuntimeError(
            "DGL is already imported, with its own library. Call graphbolt.dgl.enable() before "
            "the first `import dgl`."
        )
    if any(name.startswith("dgl.") for name in list(sys.modules)):
        raise RuntimeError(
            "An earlier `import dgl` failed and left DGL half imported. Restart Python, and call "
            "graphbolt.dgl.enable() before the first `import dgl`."
        )
    if (backend := os.environ.get("DGLBACKEND") or "pytorch") != "pytorch":
        raise RuntimeError(f"DGLBACKEND is {backend!r}, but must be 'pytorch' or unset.")


def _check_dgl() -> None:
    spec = find_dgl()
    if spec is None or spec.origin is None:
        python = " It has no build for Python 3.13 or later." if sys.version_info >= (3, 13) else ""
        raise ModuleNotFoundError(
            f"DGL {_VERSION} is not installed.{python} {_INSTALL}", name="dgl"
        )
    # Read from the package itself: a source tree has no metadata, and another copy's would mislead.
    folder = Path(spec.origin).parent
    file = folder / "_ffi" / "libinfo.py"
    source = file.read_text(encoding="utf-8") if file.is_file() else ""
    found = re.search(r"""^__version__ = ["'](.+)["']""", source, re.MULTILINE)
    version = found[1] if found else "of an unknown version"
    if version.split("+")[0] != _VERSION:
        raise ImportError(
            f"graphbolt runs DGL {_VERSION} only, but {folder} is DGL {version}. {_INSTALL}"
        )


def _check_requirements() -> None:
    needed = ["pandas", "pydantic", "torchdata", "yaml"]
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        raise ModuleNotFoundError(
            f"DGL needs modules that are not installed: {', '.join(missing)}. {_INSTALL}",
            name=missing[0],
        )
    if importlib.util.find_spec("torchdata.datapipes") is None:
        raise ImportError(f"DGL needs torchdata 0.9.0: later ones have no datapipes. {_INSTALL}")
