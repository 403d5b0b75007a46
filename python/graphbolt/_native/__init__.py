"""Loads the native library that was built for the installed torch."""

import platform
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.torch_version import TorchVersion

_FOLDER = Path(__file__).resolve().parents[1] / "lib"
_PREFIX = "libgraphbolt_pytorch_"
_TORCH = str(torch.__version__).split("+")[0]
_REBUILD = (
    "build graphbolt against this torch: run `pip install --force-reinstall --no-deps "
    f"--no-cache-dir .` in its source folder, or `make build TORCH={_TORCH}` if make set it up."
)


def built_for() -> list[str]:
    """The versions of torch that there is a library for, oldest first."""
    versions = [file.stem.removeprefix(_PREFIX) for file in _FOLDER.glob(f"{_PREFIX}*.so")]
    return sorted(versions, key=TorchVersion)


def _series(version: str) -> str:
    """The versions that share a library, such as ``2.11.*``. A nightly build has its own."""
    return re.sub(r"^(\d+\.\d+)\.\d+$", r"\1.*", version)


def library_path() -> str:
    """The native library's file, for ``torch.ops.load_library``."""
    serving = [it for it in built_for() if _series(it) == _series(_TORCH)]
    version = _TORCH if _TORCH in serving or not serving else serving[-1]
    return str(_FOLDER / f"{_PREFIX}{version}.so")


def _is_registered(op: str) -> bool:
    return hasattr(torch.ops.graphbolt, op)


class Methods:
    """A native object's methods, each looked up once: torch takes microseconds to find one."""

    def __init__(self, native: torch.ScriptObject) -> None:
        self.object = native

    def __getattr__(self, name: str) -> Any:
        method = self.__dict__[name] = getattr(self.object, name)
        return method


def direct(op: Any) -> Callable[..., Any]:
    """An op that takes a graph, called without torch's search for subclasses of ``Tensor``.

    On a graph that search takes 30 microseconds, which is longer than sampling a small batch.
    A caller that wants to return a subclass of ``Tensor`` calls the op itself instead.
    """
    try:
        return partial(torch._C._dispatch_call_boxed, op.default._handle)
    except AttributeError:  # Both names are private to torch.
        return op  # type: ignore[no-any-return]


def _load() -> None:
    if _is_registered("graph_from_edges"):
        return
    if _is_registered("unique_and_compact"):
        raise ImportError(
            "torch.ops.graphbolt is already taken by DGL's own GraphBolt library, which `import "
            "dgl` loads. A process can hold only one of the two: run `import graphbolt.dgl; "
            "graphbolt.dgl.enable()` before importing DGL 2.1.0, or leave out the import of DGL."
        )
    if not Path(library_path()).exists():
        if not (served := list(dict.fromkeys(map(_series, built_for())))):
            raise ImportError(f"graphbolt's native library has not been built. So {_REBUILD}")
        earlier = [it for it in built_for() if TorchVersion(it) < _TORCH]
        nearest = _series(earlier[-1]) if earlier else served[0]
        raise ImportError(
            f"graphbolt's native library was built for torch {', '.join(served)}, but torch "
            f"{_TORCH} is installed. Run `pip install 'torch=={nearest}'` (under uv, with `uv` in "
            f"front), or install a graphbolt wheel that covers this torch, or {_REBUILD}"
        )
    try:
        torch.ops.load_library(library_path())  # type: ignore[no-untyped-call]
    except OSError as error:
        raise ImportError(
            f"graphbolt's native library does not load with this build of torch {_TORCH} "
            f"({error.__cause__ or error}). To mend it, {_REBUILD}"
        ) from error
    if not _is_registered("graph_from_edges"):
        raise ImportError(
            "torch.ops.graphbolt is already taken by another library. Load only one of them."
        )


try:
    _load()
except ImportError as error:
    # `python -m graphbolt` cannot report these, since it imports the package too.
    _system = f"Python {platform.python_version()} on {platform.platform()}"
    error.msg += f" (This is torch {torch.__version__} and {_system}, with libraries in {_FOLDER}.)"
    raise
ops: Any = torch.ops.graphbolt

# A long call on the main thread calls this now and then. Python runs the handlers of pending
# signals as it enters the function, and what one of them raises ends the call.
_signals: Any = torch.library.Library("graphbolt_python", "FRAGMENT")  # type: ignore[no-untyped-call]
_signals.define("run_handlers() -> ()")
_signals.impl("run_handlers", lambda: None, "CPU")
