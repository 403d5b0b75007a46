"""The benchmark's graph is what it says, and its plain PyTorch does the same work as we do."""

import runpy
from pathlib import Path

import pytest
import torch
from devices import GPU, fetched
from rows import assert_whole_samples_fit
from sampling_model import EDGE, NODE, Model, stars
from walk_models import assert_real_walks

from graphbolt import Graph

BENCHMARK = runpy.run_path(str(Path(__file__).resolve().parents[2] / "benchmarks/gpu.py"))
PlainTorch = BENCHMARK["PlainTorch"]


@pytest.fixture
def graph():
    return Graph.from_csc(*BENCHMARK["make_graph"](500, 8, GPU))


def test_the_graph_is_symmetric_and_simple_with_no_dead_end(graph):
    src, dst = fetched(graph.edges())
    assert (dst * 500 + src).tolist() == sorted(set((src * 500 + dst).tolist()))
    assert len(dst.unique()) == 500
    assert 6 < graph.num_edges / 500 < 9


def test_plain_blocks_fit_the_model(graph):
    model = Model(False, {NODE: 500}, {EDGE: fetched(graph.edges())}, {EDGE: {}}, {NODE: {}})
    seeds, fanouts = torch.randperm(500)[:20], [6, 3, 1]
    batch = fetched(PlainTorch(*graph.csc()[:2]).sample_blocks(seeds.to(GPU), fanouts))
    assert model.check(batch, {NODE: seeds}, model.each_hop(fanouts)) > 200


def test_plain_blocks_are_uniform():
    plain = PlainTorch(*stars(6000, 6).to(GPU).csc()[:2])
    (block,) = fetched(plain.sample_blocks(torch.arange(6000, device=GPU), [3])).blocks
    assert_whole_samples_fit(block.edge_ids.view(-1, 3).numpy() % 6, [1] * 6, 3, False, False)


def test_the_goals_are_judged(graph, capsys):
    results = BENCHMARK["goals"](BENCHMARK["Timer"](GPU, 500, 0), graph, 4, 9)
    assert [text.split(":")[0] for text, _ in results] == ["blocks", "walks"] * 2
    assert capsys.readouterr().out.count("plain PyTorch") == 2


def test_plain_walks_follow_edges(graph):
    starts, (src, dst) = torch.arange(500), fetched(graph.edges())
    walks = fetched(PlainTorch(*graph.csc()[:2]).random_walk(starts.to(GPU), 4))
    steps = [(dst, src, torch.ones(len(src)))] * 4
    assert_real_walks(steps, starts, walks.nodes, walks.edge_ids)
