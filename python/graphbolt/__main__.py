"""Prints what a bug report needs: ``python -m graphbolt``."""

import os
import platform
import signal
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata

import torch

import graphbolt
from graphbolt._native import built_for, library_path, ops

_PACKAGES = ["numpy", "pyarrow", "pandas", "polars", "torch-geometric", "pyg-lib", "dgl", "pymetis"]
_VARIABLES = ["OMP_NUM_THREADS", "OMP_WAIT_POLICY", "ATEN_CPU_CAPABILITY", "CUDA_VISIBLE_DEVICES"]


def _sampling_on(device: str) -> str:
    try:
        graph = graphbolt.Graph.from_edges([1], [0]).to(device)
        found = graph.sample_neighbors([0], 1).indices.tolist()
    except Exception as error:
        return f"sampling fails: {error}"
    return "sampling works" if found == [1] else f"sampling is wrong: it gives {found} for [1]"


def _gpus() -> Iterator[tuple[str, str]]:
    if torch.version.cuda is None:
        yield "GPU", "none: this torch was built without CUDA"
    elif not torch.cuda.is_available():
        yield "GPU", f"none: torch has CUDA {torch.version.cuda}, but finds no GPU or no driver"
    else:
        for at in range(torch.cuda.device_count()):
            gpu = torch.cuda.get_device_properties(at)
            kind = f"{gpu.name}, sm_{gpu.major}{gpu.minor}, CUDA {torch.version.cuda}"
            yield f"GPU {at}", f"{kind}; {_sampling_on(f'cuda:{at}')}"


def report() -> Iterator[tuple[str, str]]:
    yield "graphbolt", graphbolt.__version__
    yield "torch", torch.__version__
    yield "Python", platform.python_version()
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            yield name, metadata.version(name)
    yield "System", platform.platform()
    yield "Library", library_path()
    yield "Built for torch", ", ".join(built_for())
    yield "Threads", f"{torch.get_num_threads()}, on {len(os.sched_getaffinity(0))} cores"
    yield "Vector instructions", ops._vector_instructions()
    yield from ((name, os.environ[name]) for name in _VARIABLES if name in os.environ)
    yield "CPU", _sampling_on("cpu")
    yield from _gpus()


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # For `| head`.
    for label, value in report():
        print(f"{label + ':':22}{value}", flush=True)
