"""Makes ``import package`` in a child process find a module of ours, which then hands over."""

import os
import sys
from pathlib import Path


def reach_workers(folder: str, package: str) -> None:
    """Adds ``folder`` to ``sys.path``, which the processes of ``multiprocessing`` inherit."""
    if folder not in sys.path:
        # Programs expect their own folder to come first, so insert just ahead of the real package.
        holders = (at for at, path in enumerate(sys.path) if Path(path, package).is_dir())
        sys.path.insert(next(holders, 0), folder)


def reach_interpreters(folder: str) -> None:
    """Adds ``folder`` to ``PYTHONPATH``, which any new interpreter inherits."""
    paths = os.environ.get("PYTHONPATH")
    if not paths:
        os.environ["PYTHONPATH"] = folder
    elif folder not in paths.split(os.pathsep):
        os.environ["PYTHONPATH"] = folder + os.pathsep + paths
