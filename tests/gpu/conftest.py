"""Runs the suite on a CUDA GPU if torch sees one, and otherwise on the stand-in in `host/`."""

import contextlib
import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
os.environ["XDG_CACHE_HOME"] = str(ROOT / "target/cache")
(ROOT / "target/cache").mkdir(parents=True, exist_ok=True)
# The stand-in's many short loops would spin for their threads on a busy machine.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
sys.path.append(str(ROOT / "tests/python/support"))
pytest.register_assert_rewrite(
    "chi_square", "devices", "helpers", "processes", "rows", "sampling_model", "walk_models"
)

import torch  # noqa: E402
from devices import GPU, IS_REAL, OTHER_GPU, ops, stand_in  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--side-stream", action="store_true", help="run on a stream other than the default one"
    )


def pytest_configure(config):
    for line in [
        "quick: part of the subset for compute-sanitizer, which reaches every kernel",
        "stand_in: reads the stand-in's counters, so it is skipped on a GPU",
        "real_gpu: skipped on the stand-in",
        "last: its failure can kill the CUDA context, so it runs after the others",
    ]:
        config.addinivalue_line("markers", line)


def pytest_terminal_summary(terminalreporter, config):
    device = torch.cuda.get_device_name(GPU) if IS_REAL else "the stand-in, not on a GPU"
    stream = "a side" if config.getoption("--side-stream") else "the default"
    terminalreporter.write_line(f"Ran on {device}: {stream} stream, torch {torch.__version__}")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("last") is not None)
    for item in items:
        if item.get_closest_marker("stand_in" if IS_REAL else "real_gpu"):
            item.add_marker(pytest.mark.skip(f"needs {'the stand-in' if IS_REAL else 'a GPU'}"))


@pytest.fixture(scope="session", autouse=True)
def _stream(request):
    with contextlib.ExitStack() as stack:
        for device in (OTHER_GPU, GPU):
            if device is not None and request.config.getoption("--side-stream"):
                stack.enter_context(torch.Stream(device))
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    ops.set_seed(0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test also fails if it leaves a fault behind."""
    try:
        return (yield)
    finally:
        if IS_REAL:
            torch.cuda.synchronize()
        else:
            assert stand_in.faults() == []
