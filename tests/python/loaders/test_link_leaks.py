"""A link batch has true labels, gives none of them away, and leaves its targets their edges."""

import pickle
import re

import numpy as np
import pytest
import torch
from helpers import assert_same, fails, first, ids
from sampling_model import BOUGHT_BY, BUYS, EDGE, codes, epoch, pairs

import graphbolt as gb

VIEWS, VIEWED_BY = ("user", "views", "item"), ("item", "viewed_by", "user")


def negatives(batch):
    return set(pairs(batch.nodes[batch.edge_label_index[:, batch.edge_label == 0]]))


def random_split(**options):
    graph = gb.Graph.from_edges(*torch.randint(60, (2, 400)), **options)
    return graph, gb.split_edges(graph, seed=0)


def reloaded(graph, path):
    graph.save(path)
    return gb.load(path)


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("part", ["val", "test"])
def test_evaluating_a_split_labels_no_real_edge_as_a_negative(part, undirected, tmp_path):
    whole, split = random_split(undirected=undirected)
    graphs = (
        split.graph,
        pickle.loads(pickle.dumps(split.graph)),
        reloaded(split.graph, tmp_path / "g"),
    )
    for graph in (*graphs, gb.split_edges(split.graph).graph):
        some = torch.stack(getattr(split, part))[:, ::2].numpy()
        batch = first(gb.LinkLoader(graph, some, [5], batch_size=999, negatives=300))
        assert not negatives(batch) & set(pairs(whole.edges()))


@pytest.mark.parametrize("key", [BUYS, BOUGHT_BY])
def test_nor_does_a_typed_split_in_either_direction(key):
    users, items = torch.randint(30, (2, 300))
    whole = gb.Graph.from_typed_edges({BUYS: (users, items), BOUGHT_BY: (items, users)})
    split = gb.split_edges(whole, 0.2, 0.2, edge_type=BUYS)
    targets = {key: split.val[BUYS][:: 1 if key == BUYS else -1]}
    batch = first(gb.LinkLoader(split.graph, targets, [2], batch_size=999, negatives=200))
    src, dst = batch.edge_label_index[key][:, batch.edge_label[key] == 0]
    drawn = codes(batch.nodes[key[0]][src], batch.nodes[key[2]][dst])
    assert len(drawn) > 5000
    assert not np.isin(drawn, codes(*whole.edges(key))).any()


def test_training_batches_do_not_depend_on_the_held_out_edges():
    _, split = random_split(undirected=True)
    options = {"batch_size": 16, "shuffle": True, "negatives": 50, "seed": 0}
    forgetful = gb.Graph.from_edges(*split.graph.edges(), num_nodes=60)
    loaders = [gb.LinkLoader(it, split.train, [5], **options) for it in (split.graph, forgetful)]
    assert_same(epoch(loaders[0]), epoch(loaders[1]))
    assert set(pairs(split.test)) & set().union(*map(negatives, loaders[0]))


def is_joined(batch, key, edges):
    """For each scored pair, whether the subgraph of either end joins its nodes."""
    nodes, seed = batch.nodes, batch.seed_index or {k: 0 * it for k, it in batch.nodes.items()}
    shown = set()
    for (source, _, destination), (u, v) in edges.items():
        ends = nodes[source][u].tolist(), nodes[destination][v].tolist()
        shown |= set(
            zip(seed[source][u].tolist(), *ends[:: 1 if source == key[0] else -1], strict=True)
        )
        if source == destination:
            shown |= {(at, b, a) for at, a, b in shown}
    return torch.tensor(
        [
            any(
                (int(at), int(nodes[key[0]][u]), int(nodes[key[2]][v])) in shown
                for at in (seed[key[0]][u], seed[key[2]][v])
            )
            for u, v in pairs(batch.edge_label_index[key])
        ]
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"disjoint": True}, {"blocks": True}, {"time": "t", "times": 5}, {"time": "t"}],
    ids=["shared", "disjoint", "blocks", "cut-off", "temporal"],
)
@pytest.mark.parametrize("key", [BUYS, EDGE], ids=["two-types", "one-type"])
def test_whether_a_pair_is_joined_says_nothing_of_its_label(key, options):
    """Half of all pairs are joined by other types, whatever their label."""
    source, _, destination = key
    others = [(source, "views", destination), (destination, "viewed_by", source)]
    edges = {key: torch.randint(40, (2, 100)), **{it: torch.randint(40, (2, 800)) for it in others}}
    born = {name: {"t": torch.zeros(40)} for name in (source, destination)}
    graph = gb.Graph.from_typed_edges(edges, node_attributes=born)
    options = {"times": {key: torch.ones(100)}, **options} if "time" in options else options
    labels = []
    for batch in gb.LinkLoader(graph, {key: edges[key]}, [-1], batch_size=20, **options):
        shown = batch.edge_index if "edge_index" in batch else batch.blocks[0]
        shown = {it: getattr(each, "edge_index", each) for it, each in shown.items()}
        assert sum(it.shape[1] for it in shown.values()) > 500
        assert not is_joined(batch, key, shown).any()
        labels += batch.edge_label[key].tolist()
    assert labels.count(0) == labels.count(1) == 100


def test_a_type_that_is_kept_is_kept_for_both_labels():
    graph = gb.Graph.from_typed_edges({BUYS: ([0], [0]), VIEWS: ([0, 0], [0, 1])})
    batch = first(gb.LinkLoader(graph, {BUYS: ([0], [0])}, [-1], reverse_edge_types=[]))
    assert is_joined(batch, BUYS, batch.edge_index).tolist() == [True, True]


def sources_of(batch, position):
    u, v = batch.edge_index
    return sorted(batch.nodes[u[v == position]].tolist())


@pytest.mark.parametrize(
    "options", [{"disjoint": True}, {"time": "t", "times": [1, 1, 1]}], ids=str
)
def test_a_disjoint_target_keeps_its_subgraph_whatever_else_is_in_the_batch(options):
    star = gb.Graph.from_edges([0] * 3, [1, 2, 3], undirected=True, node_attributes={"t": [0] * 4})
    batch = first(gb.LinkLoader(star, ([0] * 3, [1, 2, 3]), [-1], batch_size=3, **options))
    seen = [[sources_of(batch, it) for it in end] for end in batch.edge_label_index]
    assert seen == [[[2, 3], [1, 3], [1, 2]], [[], [], []]]


def test_the_native_methods_hide_each_pair_from_its_own_seeds():
    star = gb.Graph.from_edges([0] * 3, [1, 2, 3], undirected=True).native
    targets = (0, ids([0, 0]), ids([1, 2]), None, None, None)
    seeds, _, _, _, *excluded = star.links([targets], 0, True)
    # What is hidden from all seeds stays hidden beside a seed's own.
    exclude = [*zip(*excluded, strict=True), (0, ids([3]), ids([0]))]
    (indptr,), (sources,), _ = star.filtered_neighbors(seeds, [-1], exclude=exclude)
    assert (indptr.tolist(), sources.tolist()) == ([0, 1, 2, 2, 2], [2, 1])
    with fails(RuntimeError, "exclude", "seeds[0] = 4"):
        star.filtered_neighbors(seeds, [-1], exclude=[(0, ids([[1], [4]]), ids([0]))])


def share_with_edges(loader):
    batch = first(loader)
    index, edges = batch.edge_label_index, batch.edge_index
    if isinstance(index, dict):
        index, edges = index[BUYS], edges[BOUGHT_BY]
    return torch.isin(index[0], edges[1]).float().mean()


def followed(error):
    """Each of the two things that the error says to pass."""
    size = re.search(r"batch_size=(\d+)", str(error))
    assert "shuffle=True" in str(error)
    assert "disjoint=True" in str(error)
    return {"shuffle": True, **({"batch_size": int(size[1])} if size else {})}, {"disjoint": True}


@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [({"batch_size": 100}, "order"), ({"batch_size": 9999, "shuffle": True}, "batch size")],
    ids=["file-order", "full-batch"],
)
def test_targets_that_starve_each_other_are_refused_with_advice_that_works(typed, options, cause):
    src, dst = torch.arange(200).repeat_interleave(20), torch.randint(200, 5000, (4000,))
    graph, targets = gb.Graph.from_edges(src, dst, undirected=True), (src, dst)
    if typed:
        graph = gb.Graph.from_typed_edges({BUYS: (src, dst), BOUGHT_BY: (dst, src)})
        targets = {BUYS: targets}
    with pytest.raises(RuntimeError, match=cause) as refusal:
        gb.LinkLoader(graph, targets, [5], negatives=0, **options)
    for advice in followed(refusal.value):
        loader = gb.LinkLoader(graph, targets, [5], negatives=0, **options | advice)
        assert share_with_edges(loader) > 0.9


def test_a_sorted_stretch_in_the_middle_or_at_the_other_end_is_found():
    src, dst = torch.arange(200).repeat_interleave(20), torch.randint(200, 5000, (4000,))
    graph, order = gb.Graph.from_edges(src, dst, undirected=True), torch.arange(4000)
    order[:2000] = torch.randperm(2000)
    with fails(RuntimeError, "shuffle"):
        gb.LinkLoader(graph, (dst[order], src[order]), [5], batch_size=100)


def test_edges_of_other_types_do_not_make_up_for_a_starved_one():
    users, items = torch.arange(4000) // 20, torch.randint(5000, (4000,))
    tags = torch.arange(1000) % 50, torch.arange(1000) // 5
    edges = {BUYS: (users, items), BOUGHT_BY: (items, users), ("tag", "of", "user"): tags}
    with fails(RuntimeError, "shuffle=True"):
        gb.LinkLoader(gb.Graph.from_typed_edges(edges), {BUYS: (users, items)}, [5], batch_size=100)


def test_one_full_batch_of_cora_is_refused_and_its_held_out_edges_are_not(dataset):
    data = dataset("cora")
    split = gb.split_edges(gb.Graph.from_edges(data["src"], data["dst"]))
    with pytest.raises(RuntimeError, match="batch_size") as refusal:
        gb.LinkLoader(split.graph, split.train, [10, 10], batch_size=10**6)
    for advice in followed(refusal.value):
        options = {"batch_size": 10**6, "negatives": 0, **advice}
        assert share_with_edges(gb.LinkLoader(split.graph, split.train, [10], **options)) > 0.5
    assert share_with_edges(gb.LinkLoader(split.graph, split.test, [10], batch_size=10**6)) > 0.8
