"""The examples that predict links and columns learn, on their generated graphs and on real ones."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from processes import run_program

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def run(name, *arguments):
    return run_program(EXAMPLES / f"{name}.py", *arguments)


def auc_of(name, *arguments):
    done = run(name, *arguments)
    assert done.returncode == 0, done.stderr
    assert "training: 100%" in done.stderr
    return float(re.search(r"test AUC: ([\d.]+)", done.stdout)[1])


@pytest.mark.parametrize(
    ("name", "epochs"), [("link_prediction", 2), ("typed_graph", 6), ("temporal_graph", 2)]
)
def test_on_the_generated_graph(name, epochs):
    assert auc_of(name, "--epochs", epochs) >= 0.85


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "data", "options", "least"),
    [
        ("link_prediction", "cora", [], 0.91),
        ("typed_graph", "openflights", ["--epochs", 2], 0.9),
        ("temporal_graph", "collegemsg", ["--epochs", 1], 0.65),
    ],
)
def test_on_a_real_graph(name, data, options, least, dataset, tmp_path):
    np.savez(tmp_path / "graph.npz", **dataset(data))
    assert auc_of(name, tmp_path / "graph.npz", *options) >= least


def test_random_messages_cannot_be_predicted(tmp_path):
    """A batch that showed its own targets would give them away."""
    src, dst = np.random.default_rng(0).integers(1000, size=(2, 10_000))
    np.savez(tmp_path / "noise.npz", src=src, dst=dst, t=np.arange(len(src)))
    assert 0.45 <= auc_of("temporal_graph", tmp_path / "noise.npz", "--epochs", 3) <= 0.55


def figures_of(name, *arguments):
    """The output, the model's figure and the baseline's."""
    done = run(name, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout, *map(float, re.findall(r": (\d\.\d+)$", done.stdout, re.MULTILINE))


def test_the_recommender_beats_the_best_sellers():
    output, ours, best_sellers = figures_of("recommender", "--steps", 100)
    assert re.match(r"customer-\d+:( product-\d+){20}\n", output)
    assert ours > 2 * best_sellers > 0


def test_stars_are_predicted_from_earlier_rows_alone():
    """Rounding and noise leave an error of 0.33 stars, unless a seed's own stars leak."""
    _, ours, of_the_mean = figures_of("predict_column", "--epochs", 1)
    assert 0.3 < ours < 0.6 * of_the_mean


def test_auc_counts_the_pairs_in_order_and_half_of_the_ties():
    auc = runpy.run_path(str(EXAMPLES / "links.py"))["auc"]
    positives, negatives = torch.randint(2, 9, (40,)), torch.randint(7, (30,))
    gaps = positives[:, None] - negatives
    assert auc(positives, negatives) == pytest.approx(float((gaps.sign() + 1).double().mean()) / 2)


@pytest.mark.parametrize("nodes", [3, 9, 1001])
def test_communities_of_unequal_sizes(nodes):
    communities = runpy.run_path(str(EXAMPLES / "synthetic.py"))["communities"]
    graph, y = communities(nodes, 8, inside=1, noise=0)
    src, dst = graph.edges()
    assert (graph.num_nodes, graph.num_edges) == (nodes, 20 * nodes)
    assert torch.equal(y[src], y[dst])


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="PyG does not import on this torch")
def test_an_unchanged_pyg_program_learns_with_each_sampler():
    command = [sys.executable, "-m", "graphbolt.pyg", EXAMPLES / "pyg_samplers.py", "--epochs", "8"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    accuracies = [float(line.split(": ")[1]) for line in done.stdout.splitlines()]
    assert len(accuracies) >= 10
    assert min(accuracies) > 0.7, done.stdout


@pytest.mark.slow
def test_a_temporal_graph_network_beats_remembering_pairs(dataset, tmp_path):
    np.savez(tmp_path / "graph.npz", **dataset("collegemsg"))
    _, *figures = figures_of("tgn", tmp_path / "graph.npz", "--epochs", 1)
    assert len(figures) == 8
    assert all(ours > bank for ours, bank in zip(figures[::2], figures[1::2], strict=True))


def test_the_memory_of_a_temporal_graph_network_gives_no_message_away(tmp_path):
    src, dst = np.random.default_rng(0).integers(2000, size=(2, 3000))
    np.savez(tmp_path / "noise.npz", src=src, dst=dst, t=np.arange(len(src)) // 7)
    _, *figures = figures_of("tgn", tmp_path / "noise.npz", "--epochs", 2)
    assert figures[4] < 0.23  # By chance it is 0.17.


def test_messages_are_scored_as_they_arrive():
    output, figure = figures_of("event_stream")
    assert "num_edges=20000" in output
    assert figure > 0.7


@pytest.mark.slow
def test_r_gcn_has_the_same_figures_at_any_batch_size():
    done = run("rgcn", "--epochs", 2)
    small, large = (re.findall(r"\d\.\d+", line) for line in done.stdout.splitlines())
    assert small == large
    assert float(small[0]) > 0.2  # By chance it is 0.05.


def test_gcn_on_batches_of_all_edges_and_layer_by_layer_is_exact(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["example"])
    for name in ("gcn", "inference"):
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    whole, batched, *_, by_layer = capsys.readouterr().out.splitlines()
    assert float(whole.split()[3].rstrip(",")) > 0.9
    assert all(float(line.split()[-1]) < 1e-5 for line in (batched, by_layer))
