"""`Graph.from_dgl`. `test_dgl.py` runs this file in an interpreter that has imported DGL."""

import sys

import pytest
import torch
from helpers import WIDTHS, assert_same

from graphbolt import Graph

dgl = sys.modules.get("dgl")
__test__ = dgl is not None

COUNTS = {"item": 9, "lonely": 2, "user": 7}
SIZES = {("user", "to", "item"): 40, ("item", "to", "user"): 25, ("user", "blocks", "user"): 0}


def plain(width=torch.int64):
    src, dst = torch.randint(20, (2, 100), dtype=width)
    graph = dgl.graph((src, dst), num_nodes=23)
    graph.edata["pair"] = torch.stack([src, dst], dim=1)
    graph.edata["w"] = (src % 2).float()
    graph.ndata["x"] = torch.rand(23, 3)
    return graph


def typed(width=torch.int64):
    edges = {
        key: tuple(torch.randint(COUNTS[key[end]] - 1, (size,), dtype=width) for end in (0, 2))
        for key, size in SIZES.items()
    }
    graph = dgl.heterograph(edges, num_nodes_dict=COUNTS)
    for key in edges:
        graph.edges[key].data["w"] = torch.rand(SIZES[key])
    graph.nodes["user"].data["x"] = torch.rand(7, 2)
    return graph


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_plain(width, form):
    theirs = plain(width)
    ours = Graph.from_dgl(theirs.formats(form))
    assert ours.num_nodes == 23
    assert_same(ours.edges(), theirs.edges())
    assert_same(ours.edge_attributes, dict(theirs.edata))
    assert ours.node_attributes["x"].data_ptr() == theirs.ndata["x"].data_ptr()
    sampled = ours.sample_neighbors(torch.arange(23), -1, weight="w")
    assert sorted(sampled.edge_ids.tolist()) == theirs.edata["w"].nonzero().view(-1).tolist()
    assert_same(sampled.indices, theirs.edata["pair"][sampled.edge_ids, 0])


@pytest.mark.parametrize("width", WIDTHS)
def test_typed(width):
    theirs = typed(width)
    ours = Graph.from_dgl(theirs)
    assert list(ours.node_types.items()) == list(COUNTS.items())
    assert list(ours.edge_types) == theirs.canonical_etypes
    for key in SIZES:
        assert_same(ours.edges(key), theirs.edges(etype=key))
        assert_same(ours.edge_attributes[key], dict(theirs.edges[key].data))
    assert_same(ours.node_attributes, {key: dict(theirs.nodes[key].data) for key in COUNTS})


def test_one_named_type_keeps_its_names():
    ours = Graph.from_dgl(dgl.heterograph({("user", "follows", "user"): ([0], [2])}))
    assert (ours.node_types, ours.edge_types) == ({"user": 3}, {("user", "follows", "user"): 1})


def test_no_edges():
    theirs = dgl.graph(([], []), num_nodes=3)
    fused = dgl.graphbolt.fused_csc_sampling_graph(torch.zeros(4).long(), torch.tensor([]))
    for ours in map(Graph.from_dgl, [theirs, fused]):
        assert (ours.num_nodes, ours.num_edges) == (3, 0)


def test_a_block_is_refused():
    block = dgl.to_block(dgl.graph(([1, 2], [0, 0])))
    with pytest.raises(ValueError, match="block_to_graph"):
        Graph.from_dgl(block)
    assert Graph.from_dgl(dgl.block_to_graph(block)).num_edges == 2


@pytest.mark.parametrize("with_ids", [False, True])
def test_plain_fused(with_ids):
    theirs = plain()
    fused = dgl.graphbolt.from_dglgraph(theirs, True, include_original_edge_id=with_ids)
    order = theirs.adj_tensors("csc")[2]
    ours = Graph.from_dgl(fused)
    assert sorted(ours.edge_attributes) == ["pair", "w"]
    assert_same(torch.stack(ours.edges(), dim=1), ours.edge_attributes["pair"])
    assert_same(ours.edges(), [ends if with_ids else ends[order] for ends in theirs.edges()])
    assert_same(ours.node_attributes, dict(theirs.ndata))


def test_typed_fused():
    theirs = typed()
    del theirs.nodes["user"].data["x"]
    fused = dgl.graphbolt.from_dglgraph(theirs, include_original_edge_id=True)
    ids = fused.edge_attributes[dgl.graphbolt.ORIGINAL_EDGE_ID]
    fused.edge_attributes = {dgl.graphbolt.ORIGINAL_EDGE_ID: ids, "id": ids}
    fused.node_attributes = {"id": torch.arange(18)}
    ours = Graph.from_dgl(fused)
    assert ours.node_types == COUNTS
    assert ours.node_attributes["user"]["id"].tolist() == list(range(11, 18))
    for key, size in SIZES.items():
        assert_same(ours.edges(key), theirs.edges(etype=key))
        assert_same(ours.edge_attributes[key], {"id": torch.arange(size)})


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("as_plain", [False, True])
def test_dgls_conversion_keeps_typed_attributes_on_their_edges(width, as_plain):
    theirs = typed(width)
    del theirs.nodes["user"].data["x"]
    starts = {"item": 0, "user": 11}
    for key in SIZES:
        src, dst = theirs.edges(etype=key)
        theirs.edges[key].data["pair"] = torch.stack(
            [src + starts[key[0]], dst + starts[key[2]]], 1
        )
    before = {key: theirs.edges[key].data["pair"].clone() for key in SIZES}
    fused = dgl.graphbolt.from_dglgraph(theirs, is_homogeneous=as_plain)
    ends = torch.stack([fused.indices, torch.repeat_interleave(fused.csc_indptr.diff())], dim=1)
    assert fused.edge_attributes["pair"].tolist() == ends.tolist()
    assert_same({key: theirs.edges[key].data["pair"] for key in SIZES}, before)


def test_dgls_conversion_keeps_each_time_on_its_edge():
    theirs = dgl.graph(([2, 3], [1, 0]))
    theirs.edata["t"] = torch.tensor([1, 9])
    ours = Graph.from_dgl(dgl.graphbolt.from_dglgraph(theirs, is_homogeneous=True))
    assert ours.sample_neighbors([0, 1], -1, time="t", times=[5, 5]).indices.tolist() == [2]
    assert theirs.edata["t"].tolist() == [1, 9]


def test_fused_graphs_that_cannot_be_kept():
    fused = dgl.graphbolt.from_dglgraph(plain(), True)
    fused.edge_attributes = {dgl.graphbolt.ORIGINAL_EDGE_ID: torch.arange(100) * 2}
    with pytest.raises(ValueError, match="100 edges from 0, each once"):
        Graph.from_dgl(fused)
    fused = dgl.graphbolt.from_dglgraph(dgl.heterograph({("a", "b", "c"): ([0, 1], [0, 0])}))
    fused.type_per_edge = torch.tensor([0, 1])
    with pytest.raises(ValueError, match="1 of graph's edges have a type"):
        Graph.from_dgl(fused)
    fused.node_type_offset = None
    with pytest.raises(ValueError, match="no node_type_offset"):
        Graph.from_dgl(fused)
