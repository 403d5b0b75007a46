"""The node2vec and PinSAGE examples learn something."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from processes import threads

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"

pytest.importorskip("matplotlib")
pytest.importorskip("tqdm")


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """A function that runs an example in an empty folder and returns what it prints."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with threads(1):  # Restores the thread count, which the examples set.
            runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def figure(label, output):
    return float(re.search(rf"{label}: +([\d.]+)", output)[1])


def test_node2vec_finds_the_generated_communities(run, tmp_path):
    assert figure("micro-F1", run("node2vec", "--out", "map.png")) >= 0.9
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_node2vec_on_a_directed_file_with_dead_ends_and_several_labels(run, tmp_path):
    src, dst = np.random.default_rng(0).integers(0, 50, (2, 1000))
    half = np.arange(1000) % 2 * 60
    y = np.eye(3, dtype=bool)[np.arange(120) // 60]
    y[::7, 2] = True
    np.savez(tmp_path / "halves.npz", src=src + half, dst=dst + half + 10, num_nodes=120, y=y)
    assert figure("micro-F1", run("node2vec", "halves.npz")) >= 0.8


def test_pinsage_beats_popularity_on_the_generated_graph(run):
    output = run("pinsage")
    assert figure("PinSAGE", output) > 1.5 * figure("popularity", output)


def test_pinsage_beats_popularity_on_openflights(run, dataset, tmp_path):
    np.savez(tmp_path / "flights.npz", **dataset("openflights"))
    output = run("pinsage", "flights.npz")
    assert figure("PinSAGE", output) > 1.5 * figure("popularity", output)


@pytest.mark.parametrize("name", ["node2vec", "pinsage"])
@pytest.mark.parametrize(
    ("file", "message"),
    [("none.npz", "no such file"), ("text.npz", "not a NumPy"), ("bare.npz", "lacks the arrays")],
)
def test_a_wrong_file_is_refused(run, tmp_path, name, file, message):
    (tmp_path / "text.npz").write_text("0 1\n")
    np.savez(tmp_path / "bare.npz", src=[0], dst=[1])
    with pytest.raises(SystemExit, match=message):
        run(name, file)
