"""What batches with each kind of negatives depend on, and the forms that their arguments take."""

import pickle

import pytest
import torch
from helpers import assert_same, first, ids
from sampling_model import (
    BUYS,
    contents,
    epoch,
    pairs,
)

import graphbolt as gb

WEIGHT = torch.arange(60) % 4
KINDS = {
    "weighted": gb.Negatives(3, weight=WEIGHT),
    "both": gb.Negatives(3, corrupt="both"),
    "shared": gb.Negatives(30, weight=WEIGHT, shared=True, corrupt="both"),
    "historical": gb.Negatives(3, weight=WEIGHT, historical=0.5, corrupt="both"),
}


@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("k", [2, 200])
def test_a_cut_off_hides_a_shared_negative_in_dated_types_too(k, disjoint):
    views = ("item", "viewed_by", "user")
    graph = gb.Graph.from_typed_edges(
        {BUYS: ([0], [0]), views: ([0, 1, 2], [0, 0, 0])},
        edge_attributes={BUYS: {"t": [1]}, views: {"t": [1, 1, 1]}},
    )
    negatives = gb.Negatives(k, weight=[0, 1, 0], shared=True)
    options = {"negatives": negatives, "time": "t", "times": 5, "disjoint": disjoint}
    batch = first(gb.LinkLoader(graph, {BUYS: ([0], [0])}, [-1], **options))
    assert batch.edge_ids[views].tolist() == [2]


def test_subgraphs_are_sampled_once_for_each_target_and_shared_negative():
    graph = gb.Graph.from_edges(*torch.randint(500, (2, 2000)), num_nodes=500)
    for negatives, extra in [
        (gb.Negatives(30, shared=True), 30),
        (gb.Negatives(30, corrupt="both"), 240),
    ]:
        options = {"negatives": negatives, "batch_size": 8, "disjoint": True}
        assert (
            first(gb.LinkLoader(graph, graph.edges(), [2], **options)).num_sampled_nodes[0]
            == 16 + extra
        )


def events(count=600):
    generator = torch.Generator().manual_seed(0)
    src, dst, t = torch.randint(60, (3, 600), generator=generator)
    t, born = t.sort().values, torch.randint(-30, 30, [60], generator=generator)
    graph = gb.Graph.from_edges(
        src[:count],
        dst[:count],
        num_nodes=60,
        edge_attributes={"t": t[:count]},
        node_attributes={"t": born},
    )
    return graph, t[:count]


@pytest.mark.parametrize("kind", KINDS)
def test_later_edges_and_targets_change_no_batch(kind):
    def batches(count):
        graph, t = events(count)
        options = {"negatives": KINDS[kind], "time": "t", "times": t, "batch_size": 50, "seed": 0}
        return epoch(gb.LinkLoader(graph, graph.edges(), [3], **options))[:6]

    assert_same(batches(400), batches(600))


@pytest.mark.parametrize("kind", [*KINDS, "given"])
def test_threads_resuming_pickling_and_widths_change_nothing(kind):
    graph, t = events()
    negatives = KINDS.get(kind, torch.randint(-1, 60, (600, 4)))

    def loader(graph=graph, **options):
        options |= {"time": "t", "times": t, "batch_size": 110, "shuffle": True, "shard": (1, 2)}
        return gb.LinkLoader(graph, graph.edges(), [2], negatives=negatives, seed=0, **options)

    expected = epoch(loader(threads=1))
    assert_same(epoch(loader(threads=4, prefetch=0)), expected)
    assert_same(epoch(pickle.loads(pickle.dumps(loader(threads=3)))), expected)
    stopped, resumed = loader(), loader()
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    assert_same(epoch(resumed), expected[1:])
    narrow = gb.Graph.from_edges(
        *(end.int() for end in graph.edges()),
        num_nodes=60,
        edge_attributes={"t": t},
        node_attributes=dict(graph.node_attributes),
    )
    for batch, wide in zip(loader(narrow), expected, strict=True):
        assert_same(batch.nodes.long(), wide["nodes"])
        assert_same(batch.negative_index, wide["negative_index"])


@pytest.mark.parametrize("shared", [False, True])
def test_a_split_has_no_false_label_and_does_not_train_on_its_held_out_edges(shared):
    whole = gb.Graph.from_edges(*torch.randint(60, (2, 400)), num_nodes=60)
    split = gb.split_edges(whole, 0.2, 0.2, seed=0)
    negatives = gb.Negatives(100, weight=WEIGHT, shared=shared, corrupt="both")
    options = {"negatives": negatives, "batch_size": 16, "shuffle": True, "seed": 0}

    def drawn(graph, targets):
        batches = gb.LinkLoader(graph, targets, [2], **options)
        return [pairs(it.nodes[it.edge_label_index[:, it.batch_size :]]) for it in batches]

    assert not set().union(*drawn(split.graph, split.val)) & set(pairs(whole.edges()))
    training = drawn(split.graph, split.train)
    assert training == drawn(gb.Graph.from_edges(*split.graph.edges(), num_nodes=60), split.train)
    assert set().union(*training) & set(pairs(split.test))


def test_given_negatives_are_copied_and_taken_in_any_form_even_if_they_are_edges():
    graph = gb.Graph.from_edges([0, 0, 0], [1, 2, 3], undirected=True)
    given = ids([[2], [-1]])
    forms = [given, given.int(), given.numpy(), given.tolist(), given.to(torch.int8)]
    loaders = [gb.LinkLoader(graph, ([0, 0], [1, 3]), [-1], negatives=it) for it in forms]
    given.zero_()
    for one, two in loaders:
        assert one.nodes[one.edge_label_index].tolist() == [[0, 0], [1, 2]]
        assert one.nodes[one.edge_index].tolist() == [[3], [0]]
        assert (one.negative_log_prob.tolist(), two.negative_mask.tolist()) == ([[0]], [[False]])


def test_weights_are_copied_and_taken_in_any_form():
    graph, weight = gb.Graph.from_typed_edges({BUYS: ([0], [3])}), ids([1, 0, 1, 0])
    forms = [weight, weight.bool(), weight.numpy(), weight.half()[:, None], {"item": [1, 0, 1, 0]}]
    forms.append(weight.float().requires_grad_())
    loaders = [
        gb.LinkLoader(graph, {BUYS: ([0], [3])}, [1], negatives=gb.Negatives(9, weight=it), seed=0)
        for it in forms
    ]
    weight.zero_()
    expected = epoch(loaders.pop())
    for loader in loaders:
        assert_same(epoch(loader), expected)


def test_a_write_to_the_times_of_edges_shows_in_the_next_negatives():
    graph = gb.Graph.from_edges([0, 0], [1, 2], num_nodes=4, edge_attributes={"t": [1, 9]})
    options = {"negatives": gb.Negatives(9, historical=1), "time": "t", "times": [5]}
    loader = gb.LinkLoader(graph, ([0], [3]), [1], **options)
    for partner in (1, 2):
        batch = first(loader)
        assert batch.nodes[batch.negative_index].unique().tolist() == [partner]
        graph.edge_attributes["t"].copy_(ids([9, 1]))


@pytest.mark.parametrize(
    "negatives", [0, gb.Negatives(0, shared=True, corrupt="both"), [[]]], ids=str
)
def test_no_negatives(negatives):
    batch = first(
        gb.LinkLoader(gb.Graph.from_edges([0], [1]), ([0], [1]), [1], negatives=negatives)
    )
    assert batch.negative_index.shape == batch.negative_mask.shape == (1, 0)
    assert contents(batch.to("cpu"))["edge_label"].tolist() == [1]


@pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this torch has no TorchScript compiler"
)
def test_torchscript_draws_what_a_loader_does():
    graph, t = events()
    source = """
def run(graph: __torch__.torch.classes.graphbolt.Graph, ends: List[Tensor], t: Tensor, weight: Tensor, seed: int):
    targets: List[Tuple[int, Tensor, Tensor, Optional[Tensor], Optional[List[int]], Optional[__torch__.torch.classes.graphbolt.Graph]]] = []
    targets.append((0, ends[0], ends[1], t, None, None))
    negatives: Dict[str, Any] = {"k": 30, "weight": weight, "shared": True, "corrupt": "both"}
    options: Dict[str, Any] = {"time": "t", "seed": seed}
    return graph.scored_links_with(targets, negatives, options)
"""  # noqa: E501
    ends, t = [end[300:301] for end in graph.edges()], t[300:301]
    options = {"negatives": KINDS["shared"], "time": "t", "times": t, "seed": 0}
    batch = first(gb.LinkLoader(graph, ends, [0], **options))
    key, _ = torch.ops.graphbolt.epoch_start([1], False, 0)
    _, seed = torch.ops.graphbolt.epoch_batch([1], key, None, 0, 1)
    for weight in (WEIGHT, graph.native.negative_weights(0, WEIGHT, "t")):
        seeds, *_, fields = torch.jit.CompilationUnit(source).run(
            graph.native, ends, t, weight, seed
        )
        assert_same(seeds, [batch.nodes])
        names = "index", "mask", "log_prob", "is_src"
        assert_same(fields, [[batch[f"negative_{name}"]] for name in names])
