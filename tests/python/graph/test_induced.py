"""Induced subgraphs, against SciPy and against a scan of the edges."""

import numpy as np
import pytest
import scipy.sparse
import torch

import graphbolt as gb


def with_hubs(nodes, edges, dtype=torch.int64):
    """Half of the edges end at the nodes 0 and 1."""
    src, dst = torch.randint(nodes, (2, edges), dtype=dtype)
    dst[torch.rand(edges) < 0.5] %= 2
    return src, dst


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize(("nodes", "count"), [(50, 0), (50, 7), (50, 48), (9000, 30), (9000, 3000)])
def test_a_subgraph_is_scipys_submatrix(nodes, count, dtype):
    src, dst = with_hubs(nodes, 20_000, dtype)
    chosen = torch.cat([torch.randperm(nodes - 2)[:count] + 2, torch.tensor([1, 0])])
    sub = gb.Graph.from_edges(src, dst, num_nodes=nodes).subgraph(chosen)

    def matrix(ends, ids, size):
        return scipy.sparse.csr_array((ids.numpy() + 1.0, tuple(ends.numpy())), (size, size))

    whole = matrix(torch.stack([src, dst]), torch.arange(len(src)), nodes)
    expected = whole[np.ix_(chosen, chosen)]
    assert (matrix(sub.edge_index, sub.edge_ids, count + 2) != expected).nnz == 0
    assert sub.nodes.tolist() == chosen.tolist()
    assert sub.nodes[sub.edge_index].equal(torch.stack([src, dst])[:, sub.edge_ids])
    order = list(zip(sub.edge_index[1].tolist(), sub.edge_ids.tolist(), strict=True))
    assert order == sorted(order)
    assert (sub.num_sampled_nodes, sub.num_sampled_edges) == ([count + 2], [len(order)])
    assert sub.edge_index.dtype == sub.edge_ids.dtype == dtype


def test_a_mask_and_a_repeated_node():
    graph = gb.Graph.from_edges([0, 1, 2], [1, 0, 0])
    assert graph.subgraph(torch.tensor([True, True, False])).edge_ids.tolist() == [1, 0]
    assert graph.subgraph([1, 1, 0]).edge_index.tolist() == [[2, 2, 0], [0, 1, 2]]


def test_a_typed_subgraph():
    buys, knows = ("user", "buys", "item"), ("user", "knows", "user")
    graph = gb.Graph.from_typed_edges({buys: ([0, 1, 2], [1, 1, 0]), knows: ([0, 2], [2, 1])})
    sub = graph.subgraph({"user": [2, 0], "item": [1]})
    assert (sub.edge_index[buys].tolist(), sub.edge_ids[buys].tolist()) == ([[1], [0]], [0])
    assert sub.edge_index[knows].tolist() == [[1], [0]]
    assert graph.subgraph({"user": [2, 0]}).nodes["item"].tolist() == []


CASES = {
    "shared": {},
    "disjoint": {"disjoint": True},
    "times": {"time": "t", "times": [50, 20, 90, 70]},
    "window": {"time": "t", "times": [50, 20, 90, 70], "window": 30, "latest": True},
    "cut-off": {"time": "t", "times": 60},
    "weights": {"weight": "w", "disjoint": True},
    "exclude": {"exclude": (torch.arange(200), torch.zeros(200, dtype=torch.long))},
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("are_nodes_dated", [False, True])
def test_a_batch_has_every_edge_among_its_nodes_that_could_be_drawn(case, are_nodes_dated):
    options, seeds = CASES[case], [0, 5, 1, 5]
    src, dst = with_hubs(300, 12_000)
    t, w = torch.randint(100, (len(src),)), torch.rand(len(src)) < 0.7
    born = torch.randint(40, (300,)) if are_nodes_dated else torch.full((300,), -1)
    on_nodes = {"t": born} if are_nodes_dated else None
    graph = gb.Graph.from_edges(
        src, dst, edge_attributes={"t": t, "w": w}, node_attributes=on_nodes
    )
    drawn = graph.sample_subgraph(seeds, [4, 3], seed=2, **options)
    batch = graph.sample_subgraph(seeds, [4, 3], seed=2, induced=True, **options)
    assert batch.nodes.equal(drawn.nodes)

    owners = [0] * len(batch.nodes) if batch.seed_index is None else batch.seed_index.tolist()
    keys = list(zip(owners, batch.nodes.tolist(), strict=True))
    first = {key: at for at, key in reversed(list(enumerate(keys)))}
    expected = []
    for at, (owner, node) in enumerate(keys):
        is_shown = dst == node
        if "time" in options:
            now = options["times"][owner] if batch.seed_index is not None else options["times"]
            is_shown &= (t < now) & (born[src] < now) & (t >= now - options.get("window", 999))
        is_shown &= w if "weight" in options else True
        is_shown &= ~((src < 200) & (dst == 0)) if "exclude" in options else True
        for edge in is_shown.nonzero().view(-1).tolist():
            if (source := first.get((owner, int(src[edge])))) is not None:
                expected.append((source, at, edge))
    found = zip(*batch.edge_index.tolist(), batch.edge_ids.tolist(), strict=True)
    assert sorted(found) == sorted(expected)
    assert len(expected) > len(drawn.edge_ids)

    # An edge is counted for the hop that added its later end.
    in_first_hop = batch.edge_index.max(0).values < sum(batch.num_sampled_nodes[:2])
    near, far = batch.num_sampled_edges
    assert in_first_hop.tolist() == [True] * near + [False] * far


def test_a_loader_gives_each_seed_its_typed_subgraph():
    ab, ba = ("a", "to", "b"), ("b", "to", "a")
    edges = {ab: tuple(torch.randint(9, (2, 40))), ba: tuple(torch.randint(9, (2, 40)))}
    graph = gb.Graph.from_typed_edges(edges, num_nodes={"a": 9, "b": 9})
    options = {"induced": True, "disjoint": True, "edge_features": {"id": {ab: torch.arange(40)}}}
    (batch,) = gb.NodeLoader(graph, {"a": [0, 1], "b": [2]}, [2, 2], batch_size=3, **options)
    assert batch.id[ab].equal(batch.edge_ids[ab])
    for seed in range(3):
        sub = graph.subgraph(
            {key: it[batch.seed_index[key] == seed] for key, it in batch.nodes.items()}
        )
        for key in edges:
            is_own = batch.seed_index[key[2]][batch.edge_index[key][1]] == seed
            assert sorted(batch.edge_ids[key][is_own].tolist()) == sorted(
                sub.edge_ids[key].tolist()
            )


def test_what_cannot_be_induced_is_refused():
    graph = gb.Graph.from_edges([0], [1])
    with pytest.raises(RuntimeError, match="induced is for subgraphs"):
        gb.NodeLoader(graph, [0], [1], induced=True, blocks=True)
    with pytest.raises(RuntimeError, match=r"nodes\[0\] = 2 is out of range"):
        graph.subgraph([2])
