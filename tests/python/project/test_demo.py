"""The demos train."""

import re
from pathlib import Path

import numpy as np
from processes import run_example, run_program

DEMO = Path(__file__).resolve().parents[3] / "examples/graphsage.py"


def run(*arguments):
    return run_program(DEMO, *arguments)


def accuracy(*arguments):
    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    assert "sampled edges a second" in done.stdout
    return float(re.search(r"test accuracy: ([\d.]+)", done.stdout)[1])


def test_on_the_generated_graph():
    assert accuracy() >= 0.9


def test_on_cora(dataset, tmp_path):
    np.savez(tmp_path / "cora.npz", **dataset("cora"))
    assert accuracy(tmp_path / "cora.npz") >= 0.78


def test_in_rust(dataset, tmp_path):
    assert float(run_example("graphsage").split()[-1]) >= 0.9
    np.savez_compressed(tmp_path / "cora.npz", **dataset("cora"))
    assert float(run_example("graphsage", tmp_path / "cora.npz").split()[-1]) >= 0.78


def test_a_file_without_features_is_refused_by_name(tmp_path):
    np.savez(tmp_path / "bare.npz", src=[0], dst=[1], num_nodes=2, y=[0, 1])
    done = run(tmp_path / "bare.npz")
    assert done.returncode == 1
    assert "lacks the arrays x_indptr" in done.stderr
