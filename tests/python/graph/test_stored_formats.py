"""What a released version stored still opens. The fixtures are never written again."""

from datetime import date
from pathlib import Path

import pytest
import torch
from helpers import assert_same, ids, stored

import graphbolt as gb

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"

RESULTS = [gb.Neighbors, gb.Blocks, gb.Subgraph, gb.TypedBlocks, gb.TypedSubgraph, gb.Walks]
RESULTS += [gb.NodeFlow, gb.EdgeSplit, gb.Block]


def test_format_1_of_graphs_and_matrices():
    found = torch.load(FIXTURES / "format-1.pt", weights_only=False)
    plain, typed, coo, csr = (found[name] for name in ("plain", "typed", "coo", "csr"))
    assert_same(plain.edges(), (ids([2, 0, 1]), ids([0, 2, 0])))
    assert plain.edge_attributes["w"].tolist() == [0.5, 1.0, 2.0]
    assert plain.node_attributes["y"].tolist() == [7, 8, 9]
    assert typed.node_types == {"user": 4, "item": 3}
    assert_same(typed.edges(("user", "buys", "item")), (ids([1, 0]), ids([2, 0])))
    assert_same(found["csc"].edges(), (ids([1, 0], torch.int32), ids([0, 1], torch.int32)))
    assert_same(
        (coo.shape, coo.row, coo.col, coo.data), ((2, 3), ids([1, 0]), ids([2, 2]), ids([5, 4]))
    )
    assert_same((csr.indptr, csr.indices, csr.data), (ids([0, 1, 2]), ids([2, 2]), ids([4, 5])))


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("kind", ["csc", "typed"])
def test_format_2_of_parts_holds_what_format_1_does(kind, index):
    def state(version):
        path = FIXTURES / f"parts-{version}/{kind}/part-{index}.safetensors"
        state = torch.ops.graphbolt.load_part(str(path), True).__getstate__()[0]
        del state["part"]["run"]
        return state

    assert_same(state(2), state(1))


@pytest.mark.parametrize("weights_only", [False, True])
def test_results(weights_only):
    with torch.serialization.safe_globals(RESULTS):
        old = torch.load(FIXTURES / "results-1.pt", weights_only=weights_only)
        new = torch.load(stored(old), weights_only=weights_only)
    buys = ("user", "buys", "item")
    for found in (old, new):
        assert [*map(type, found.values()), type(found["blocks"].blocks[0])] == RESULTS
        assert_same(found["neighbors"].indices, ids([1]))
        assert_same(found["blocks"].blocks[0].edge_index, ids([[1], [0]]))
        assert_same(found["subgraph"].edge_index, ids([[1], [0]]))
        assert_same(found["typed_blocks"].blocks[0][buys].edge_ids, ids([0]))
        assert_same(found["typed_subgraph"].nodes, {"user": ids([1]), "item": ids([0])})
        assert_same(found["walks"].nodes, ids([[3, 2, 1]]))
        assert_same(found["nodeflow"].node_mapping, ids([0, 1, 0]))
        assert_same(found["split"].graph.edges(), (ids([1, 2, 3]), ids([0, 1, 2])))


@pytest.mark.parametrize("weights_only", [False, True])
def test_node2vec(weights_only):
    pytest.importorskip("pyg_support")
    from graphbolt.pyg import Node2Vec

    with torch.serialization.safe_globals([Node2Vec, torch.nn.Embedding]):
        old = torch.load(FIXTURES / "node2vec-1.pt", weights_only=weights_only)
        new = torch.load(stored(old), weights_only=weights_only)
    for model in (old, new):
        assert model().tolist() == [[1, 2], [3, 4]]
        assert model.pos_sample(ids([0])).tolist() == [[0, 1]]


def test_dates_and_held_out_edges_in_format_2():
    """Node 0 points at 1, 2 and 3 on the first three days of 2024. The last two are held out."""
    graph = gb.load(FIXTURES / "graph-2-split.safetensors", verify=True)
    assert_same(graph.edges(), (ids([0]), ids([1])))
    sample = graph.sample_neighbors([1, 1], 5, time="t", times=[date(2024, 1, 1), date(2024, 1, 2)])
    assert sample.indptr.tolist() == [0, 0, 1]
    batch = next(iter(gb.LinkLoader(graph, ([0], [2]), [0], negatives=50)))
    assert batch.nodes.tolist() == [0, 2, 4]
