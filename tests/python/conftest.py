"""Loads the native library, seeds every test and finds the real graphs."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from real_data import DATA

import graphbolt  # noqa: F401

# pytest puts this folder on the path, where `dgl/` would pass for the package of that name.
sys.path[:] = [path for path in sys.path if path != str(Path(__file__).parent)]

pytest.register_assert_rewrite(
    "sampling_model",
    "chi_square",
    "helpers",
    "hostile_world",
    "models",
    "processes",
    "pyg_support",
    "rows",
    "sparse_helpers",
    "walk_models",
)


def pytest_addoption(parser):
    parser.addoption("--huge", action="store_true", help="also run the tests marked as huge")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: run by `make test-slow`, not by `make test`")
    config.addinivalue_line("markers", "huge: takes minutes and gigabytes, so it needs --huge")


def pytest_runtest_setup(item):
    if item.get_closest_marker("huge") and not item.config.getoption("--huge"):
        pytest.skip("it is huge: ask for it with --huge")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    torch.ops.graphbolt.set_seed(0)


@pytest.fixture
def dataset():
    """A function from the name of a real graph to its arrays."""

    def load(name):
        path = DATA / f"{name}.npz"
        if not path.exists():
            pytest.skip(f"{name}.npz is not in {DATA}")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)

    return load


@pytest.fixture
def shm_name(request):
    """A shared-memory name that no other test or concurrent run uses."""
    return f"{request.node.name}-{os.getpid()}"
