"""`save(indexes=True)`: a loaded graph gives the same results without building its indexes."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_same, fails
from sampling_model import contents, random_model
from streams import fields

import graphbolt as gb

FIXTURE = Path(__file__).resolve().parents[2] / "fixtures/graph-2-indexes.safetensors"


def extents(path):
    """Where each tensor lies in the file."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    del header["__metadata__"]
    return {key: [start + at for at in it["data_offsets"]] for key, it in header.items()}


def everything(graph, model):
    """Results that read every kind of index."""
    seeds = model.given({name: torch.arange(5) for name in model.counts})
    key = next(it for it in model.ends if it[0] == it[2])
    pairs = model.given({key: [it[:9] for it in model.ends[key]]})
    results = []
    for direction in ("in", "out", "both"):
        for more in ({}, {"weight": "w", "exclude": pairs}):
            for time in ({}, *({"time": it, "times": 12} for it in ("t", "born", "mixed"))):
                results.append(
                    graph.sample_blocks(seeds, [3], direction=direction, seed=0, **more, **time)
                )
    for more in ({}, {"weight": "w"}):
        results.append(
            graph.random_walk(
                [0, 1], 3, metapath=[key] * 3 if model.typed else None, seed=0, **more
            )
        )
        results.append(None if model.typed else graph.random_walk([0, 1], 3, q=2, seed=0, **more))
    for time in ({}, {"time": "t", "times": model.given({key: torch.arange(9)})}):
        negatives = gb.Negatives(4, corrupt="both", historical=0.5 * bool(time))
        options = {
            "negatives": negatives,
            "edge_features": ["w"],
            "batch_size": 9,
            "disjoint": True,
        }
        results.append(contents(list(gb.LinkLoader(graph, pairs, [2], seed=0, **options, **time))))
    return fields(results)


@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
@pytest.mark.parametrize("width", [torch.int32, torch.int64])
def test_a_loaded_graph_has_the_indexes_and_the_results(tmp_path, typed, width):
    model = random_model(np.random.default_rng(1), typed, width)
    first, second = tmp_path / "first", tmp_path / "second"
    model.graph.save(first, indexes=True)
    assert not [key for key in extents(first) if key.startswith("index.")]
    expected = everything(model.graph, model)
    model.graph.save(first, indexes=True)
    kinds = {key.split("/")[0].split(".")[-1] for key in extents(first)}
    assert {"sorted", "slots", "hubs", "hub_sources", "out", "both", "positions"} <= kinds

    # It has built nothing yet, so it can save only what it has mapped.
    loaded = gb.load(first)
    loaded.save(second, indexes=True)
    assert first.read_bytes() == second.read_bytes()
    assert_same(everything(loaded, model), expected)
    loaded.save(second)
    assert not [key for key in extents(second) if key.startswith("index")]


def resident_anonymous():
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) << 10


def test_indexes_take_no_memory_of_the_processs_own(tmp_path):
    def results(graph):
        history = graph.sample_history([0, 1], 0.5, [5], time="t")
        return fields([history, graph.random_walk([0, 1], 5, seed=0)])

    src, dst = torch.randint(1 << 18, (2, 1 << 20))
    graph = gb.Graph.from_edges(src, dst, edge_attributes={"t": torch.rand(len(src))})
    expected = results(graph)
    graph.save(tmp_path / "graph", indexes=True)
    assert any("by_degree" in key for key in extents(tmp_path / "graph"))
    before = resident_anonymous()
    loaded = gb.load(tmp_path / "graph")
    assert_same(results(loaded), expected)
    assert resident_anonymous() - before < 8 << 20


def small():
    attributes = {"t": torch.tensor([3, 1, 2, 0]), "w": torch.tensor([1.0, 0, 1, 1])}
    return gb.Graph.from_edges([1, 2, 0, 0], [0, 0, 1, 2], edge_attributes=attributes)


def of_small(graph):
    """The events of node 0 before time 3, and where its walks lead."""
    (events,) = graph.sample_history([0], 3, [3], time="t")
    steps = graph.random_walk([0] * 40 + [2], 1, weight="w", q=2, seed=0).nodes[:, 1]
    return events.edge_ids.tolist(), set(steps.tolist())


def test_the_fixture_of_format_1_is_read():
    assert "index.0.both.by_edge.0/index.keys" in extents(FIXTURE)
    assert of_small(gb.load(FIXTURE)) == ([[3, 1, 2]], {1, 2, -1})


def test_a_write_outdates_an_index_before_saving_and_after_loading(tmp_path):
    graph = small()
    of_small(graph)
    graph.edge_attributes["t"][1], graph.edge_attributes["w"][1] = 9, 1
    graph.save(tmp_path / "graph", indexes=True)
    loaded = gb.load(tmp_path / "graph")
    assert of_small(loaded) == ([[-1, 3, 2]], {1, 2, 0})
    loaded.edge_attributes["t"][0], loaded.edge_attributes["w"][2] = 1, 0
    assert of_small(loaded) == ([[3, 0, 2]], {2, 0})


def test_every_damaged_index_is_an_error(tmp_path):
    spans = {
        key: it for key, it in extents(FIXTURE).items() if key.startswith("index") and it[0] < it[1]
    }
    assert len(spans) > 25
    for key, (_, end) in spans.items():
        data = bytearray(FIXTURE.read_bytes())
        data[end - 1] ^= 1
        (path := tmp_path / "graph").unlink(missing_ok=True)
        path.write_bytes(data)
        with fails(RuntimeError, f"'{key}' does not match its checksum"):
            gb.load(path)
