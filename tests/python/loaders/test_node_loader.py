"""`NodeLoader`, and what it shares with `LinkLoader`: epochs, features and batches."""

import copy
import itertools
import math
import pickle
import warnings

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit, assert_uniform
from helpers import FLOATS, INTEGERS, WIDTHS, assert_same, fails, first, ids, strided
from sampling_model import (
    BUYS,
    EDGE,
    NODE,
    contents,
    epoch,
    random_model,
    random_scheme,
    random_times,
    stars,
)

import graphbolt as gb

both_kinds = pytest.mark.parametrize("blocks", [False, True], ids=["subgraph", "blocks"])


def ring(count=10, **options):
    return gb.Graph.from_edges(range(count), [*range(1, count), 0], undirected=True, **options)


def typed_graph():
    return random_model(np.random.default_rng(0), typed=True).graph


def seeds_of(loader):
    return [batch.nodes[: batch.batch_size].tolist() for batch in loader]


def tensors(value):
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [tensor for it in inner for tensor in tensors(it)]
    return [value] if isinstance(value, torch.Tensor) else []


@both_kinds
@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_random_epochs_match_the_model(typed, width, blocks):
    rng = np.random.default_rng([typed, width.itemsize, blocks])
    model = random_model(rng, typed, width)
    for _ in range(10):
        seeds, fanouts = model.random_seeds(rng), model.random_fanouts(rng)
        options, times = random_scheme(rng) | {"disjoint": bool(rng.random() < 0.3)}, None
        if rng.random() < 0.5:
            times = {name: random_times(rng, len(it), torch.int64) for name, it in seeds.items()}
            options |= {"time": "t", "window": 12, "latest": options["weight"] is None}
        loader = gb.NodeLoader(
            model.graph,
            model.given(seeds),
            [model.given(hop) for hop in fanouts],
            times=model.given(times),
            batch_size=3,
            shuffle=True,
            blocks=blocks,
            **options,
        )
        visited = []
        for batch in loader:
            inputs = model.keyed(batch.input_ids, NODE)
            assert model.keyed(batch.batch_size, NODE) == {k: len(v) for k, v in inputs.items()}
            assert {it.dtype for it in tensors(batch.nodes)} == {width}
            chosen = {name: seeds[name][rows.numpy()] for name, rows in inputs.items()}
            nows = times and {name: times[name][rows] for name, rows in inputs.items()}
            model.check(batch, chosen, fanouts, times=nows, **options)
            visited += [(name, row) for name, rows in inputs.items() for row in rows.tolist()]
        assert sorted(visited) == sorted((k, at) for k, v in seeds.items() for at in range(len(v)))


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    ("count", "size"), [(0, 3), (1, 1), (6, 3), (7, 3), (2, 5), (3, 2**63 - 1)]
)
def test_length_and_order(count, size, drop_last):
    seeds = list(range(count))[::-1]
    loader = gb.NodeLoader(ring(), seeds, [1], batch_size=size, drop_last=drop_last)
    expected = [seeds[at : at + size] for at in range(0, count, size)]
    expected = [it for it in expected if len(it) == size or not drop_last]
    assert len(loader) == len(expected)
    assert seeds_of(loader) == seeds_of(loader) == expected


@pytest.mark.parametrize(
    "seeds",
    [
        [1, 4, 7],
        range(1, 8, 3),
        np.array([7, 4, 1], np.uint8)[::-1],
        strided(ids([1, 4, 7], torch.int32)),
        torch.arange(10) % 3 == 1,
        np.arange(10) % 3 == 1,
    ],
)
def test_forms_of_seeds(seeds):
    assert seeds_of(gb.NodeLoader(ring(), seeds, [1], batch_size=2)) == [[1, 4], [7]]


def test_none_is_every_node():
    assert seeds_of(gb.NodeLoader(ring(4), None, [1], batch_size=3)) == [[0, 1, 2], [3]]
    for seeds, sizes in ((None, {"user": 40, "item": 30, "tag": 6}), ({"tag": None}, {"tag": 6})):
        assert first(gb.NodeLoader(typed_graph(), seeds, [1], batch_size=99)).batch_size == sizes


def test_writes_to_the_seeds_or_to_a_batch_change_no_epoch():
    seeds = torch.arange(10)
    loader = gb.NodeLoader(ring(), seeds, [1], batch_size=4, shuffle=True, seed=0)
    expected = copy.deepcopy(epoch(loader))
    seeds.zero_()
    loader.set_epoch(0)
    for batch, wanted in zip(loader, expected, strict=True):
        assert_same(contents(batch), wanted)
        for tensor in tensors(contents(batch)):
            tensor.zero_()


@pytest.mark.parametrize("seed", [None, 0])
def test_every_order_is_as_likely(seed):
    loader = gb.NodeLoader(ring(4), None, [0], batch_size=4, shuffle=True, seed=seed, prefetch=0)
    orders = [first(loader).input_ids.tolist() for _ in range(1500)]
    assert_outcomes_fit(orders, dict.fromkeys(itertools.permutations(range(4)), 1 / 24))


def test_a_long_shuffle_mixes_every_part():
    count = 200_000
    graph = gb.Graph.from_edges([], [], num_nodes=count)
    order = first(gb.NodeLoader(graph, None, [0], batch_size=count, shuffle=True, seed=0)).nodes
    assert torch.equal(order.sort().values, torch.arange(count))
    # A tenth of the places, so that the cells are all but independent.
    places = torch.arange(0, count, 10)
    assert_uniform((places * 8 // count * 8 + order[places] * 8 // count).numpy(), 64)


def test_drop_last_drops_other_seeds_each_epoch():
    loader = gb.NodeLoader(ring(4), None, [0], batch_size=3, shuffle=True, drop_last=True, seed=0)
    assert_uniform([6 - sum(seeds_of(loader)[0]) for _ in range(200)], 4)


def test_draws_are_independent_between_batches_and_epochs():
    loader = gb.NodeLoader(stars(1, 3), [0, 0], [1], seed=0, prefetch=0)
    picks = np.array([int(batch.edge_ids) for _ in range(800) for batch in loader])
    for lag in (1, 2, 3):
        windows = picks.reshape(-1, 4)
        assert_uniform(windows[:, 0] * 3 + windows[:, lag], 9)
    assert_uniform(windows[:, 1] * 3 + windows[:, 2], 9)


@pytest.mark.parametrize("dtype", [torch.bool, torch.complex64, *INTEGERS, *FLOATS], ids=str)
def test_features_of_any_dtype_and_shape(dtype):
    values = (torch.rand(10, 2, 3) * 3).to(dtype)
    features = {
        "cube": values,
        "column": values[:, 1, 2],
        "transposed": values[:, 0].T.contiguous().T,
        "broadcast": values[:1].expand(10, 2, 3),
        "no columns": values[:, :0],
    }
    for batch in gb.NodeLoader(ring(), None, [2], batch_size=4, features=features):
        for name, table in features.items():
            assert_same(batch[name], table[batch.nodes])


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_memory_mapped_features_are_read_in_place(tmp_path, mode):
    values = np.arange(30, dtype=np.float32).reshape(10, 3)
    np.save(tmp_path / "x.npy", values)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        table = np.load(tmp_path / "x.npy", mmap_mode=mode)
        loader = gb.NodeLoader(ring(), None, [2], batch_size=4, features={"x": table})
        del table
        np.load(tmp_path / "x.npy", mmap_mode="r+")[:] = -values
        for batch in loader:
            assert_same(batch.x, torch.from_numpy(-values)[batch.nodes])
            batch.x.zero_()
    assert (np.load(tmp_path / "x.npy") == -values).all()


@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("prefetch", [0, 3])
def test_trained_features_are_fresh_and_get_gradients(prefetch, width):
    graph = gb.Graph.from_edges(*(end.to(width) for end in ring().edges()))
    table, on_edges = torch.nn.Parameter(torch.rand(10, 2)), torch.rand(20, requires_grad=True)
    optimizer = torch.optim.SGD([table, on_edges], lr=0.5)
    features = {"features": {"x": table, "y": torch.arange(10)}, "edge_features": {"e": on_edges}}
    for batch in gb.NodeLoader(
        graph, [0, 0, 1, 1, 2], [2], batch_size=2, prefetch=prefetch, **features
    ):
        assert_same((batch.x, batch.e), (table[batch.nodes], on_edges[batch.edge_ids]))
        assert batch.y.tolist() == batch.nodes.tolist()
        optimizer.zero_grad()
        (batch.x.sum() + batch.e.sum()).backward()
        assert table.grad[:, 0].tolist() == batch.nodes.bincount(minlength=10).tolist()
        assert on_edges.grad.tolist() == batch.edge_ids.bincount(minlength=20).tolist()
        optimizer.step()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_evaluation_records_no_gradients(mode):
    table = torch.nn.Parameter(torch.rand(10, 2))
    loader = gb.NodeLoader(ring(), None, [2], batch_size=5, features={"x": table}, shuffle=True)
    with mode():
        assert [batch.x.requires_grad for batch in loader] == [False, False]
    assert first(loader).x.requires_grad


def test_the_graphs_own_attributes():
    on_nodes = {"x": torch.rand(10, 2), "y": torch.arange(10), "nodes": torch.zeros(10)}
    graph = ring(node_attributes=on_nodes, edge_attributes={"w": torch.rand(10)})
    batch = first(gb.NodeLoader(graph, [3], [2]))
    assert sorted(batch.nodes.tolist()) == [2, 3, 4]
    assert_same((batch.x, batch.y), (on_nodes["x"][batch.nodes], batch.nodes))
    assert not hasattr(batch, "w")
    batch = first(gb.NodeLoader(graph, [3], [2], features=["y"], edge_features=["w"]))
    assert not hasattr(batch, "x")
    assert_same(batch.w, graph.edge_attributes["w"][batch.edge_ids])
    for nothing in ([], {}):
        assert not hasattr(first(gb.NodeLoader(graph, [3], [2], features=nothing)), "y")


@both_kinds
@pytest.mark.parametrize("typed", [False, True], ids=["plain", "typed"])
def test_edge_features_go_by_edge_id(typed, blocks):
    model = random_model(np.random.default_rng(0), typed)
    tables = {key: torch.stack(ends, 1) for key, ends in model.ends.items()}
    options = {"edge_features": {"ends": model.given(tables)}, "blocks": blocks}
    batch = first(gb.NodeLoader(model.graph, None, [2, 2], batch_size=50, **options))
    nodes = model.keyed(batch.nodes, NODE)
    layers = (
        zip(batch.blocks, batch.ends, strict=True) if blocks else [(batch.edge_index, batch.ends)]
    )
    for edges, rows in layers:
        for key in model.ends:
            index = model.keyed(edges, EDGE)[key]
            src, dst = index.edge_index if blocks else index
            expected = torch.stack([nodes[key[0]][src], nodes[key[2]][dst]], 1)
            assert_same(model.keyed(rows, EDGE)[key], expected)


def test_typed_features_by_name_or_by_type():
    graph, user, item, y = typed_graph(), torch.rand(40, 2), torch.rand(30, 5), torch.rand(30)
    by_name = {"x": {"user": user, "item": item.numpy()}, "y": {"item": y}}
    by_type = {"user": {"x": user}, "item": {"x": item, "y": y}}
    for features in (by_name, by_type):
        batch = first(gb.NodeLoader(graph, {"item": [0, 1]}, [3], batch_size=2, features=features))
        assert_same(batch.x, {"user": user[batch.nodes["user"]], "item": item[batch.nodes["item"]]})
        assert_same(batch.y, {"item": y[batch.nodes["item"]]})
    batch = first(gb.NodeLoader(graph, {"item": [0]}, [3], edge_features=["t"]))
    assert_same(batch.born["user"], graph.node_attributes["user"]["born"][batch.nodes["user"]])
    assert_same(batch.t[BUYS], graph.edge_attributes[BUYS]["t"][batch.edge_ids[BUYS]])


def test_typed_edge_features_by_type_take_a_short_name_too():
    graph = gb.Graph.from_typed_edges({BUYS: ([0, 1], [1, 0])})
    for features in ({"e": {"buys": [5, 6]}}, {BUYS: {"e": [5, 6]}}, {"buys": {"e": [5, 6]}}):
        batch = first(gb.NodeLoader(graph, {"item": [0]}, [3], edge_features=features))
        assert batch.e[BUYS].tolist() == [6]


@both_kinds
@pytest.mark.parametrize("device", ["meta", torch.device("cpu")], ids=str)
@pytest.mark.parametrize("trained", [False, True], ids=["fixed", "trained"])
def test_device(device, blocks, trained):
    x = torch.rand(40, 2, requires_grad=trained)
    features = {"x": {"user": x}, "y": {"tag": torch.rand(6)}}
    options = {"features": features, "edge_features": ["w"], "blocks": blocks, "disjoint": True}
    placed, plain = (
        first(gb.NodeLoader(typed_graph(), None, [2], batch_size=50, seed=0, device=it, **options))
        for it in (device, None)
    )
    expected = [(torch.device(device), it.shape, it.dtype) for it in tensors(contents(plain))]
    for batch in (placed, plain.to(device)):
        assert [(it.device, it.shape, it.dtype) for it in tensors(contents(batch))] == expected
        assert batch.batch_size == plain.batch_size
    assert plain.nodes["user"].device.type == "cpu"


@pytest.mark.parametrize("prefetch", [0, 2])
def test_torchs_default_device_does_not_matter(prefetch):
    graph = ring()
    expected = epoch(gb.NodeLoader(graph, None, [1], batch_size=4, seed=0))
    with torch.device("meta"):
        batches = epoch(gb.NodeLoader(graph, None, [1], batch_size=4, seed=0, prefetch=prefetch))
    assert_same(batches, expected)


@both_kinds
def test_batches_and_loaders_can_be_pickled_and_copied(blocks):
    options = {"batch_size": 4, "shuffle": True, "seed": 0, "blocks": blocks}
    loader = gb.NodeLoader(ring(), None, [1], features={"x": torch.rand(10)}, **options)
    batch = first(loader)
    for clone in (copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))):
        assert_same(contents(clone(batch)), contents(batch))
        assert_same(epoch(clone(loader)), epoch(loader))


def test_a_batch_says_what_it_has():
    batch = first(gb.NodeLoader(ring(), [0], [2], features={"x": torch.rand(10, 7)}))
    assert "x=[3, 7]" in repr(batch)
    assert "edge_index=[2, 2]" in repr(batch)
    with fails(AttributeError, "'x'"):
        _ = batch.y
    batch.h = torch.zeros(3)
    assert batch.to("meta").h.is_meta


def test_in_asks_for_a_field():
    batch = first(gb.NodeLoader(ring(), [0], [2]))
    assert "nodes" in batch
    assert "y" not in batch


def test_repr_of_a_loader():
    loader = gb.NodeLoader(ring(), None, [3, 2], batch_size=4)
    assert repr(loader) == "NodeLoader(batches=3, batch_size=4, fanouts=[3, 2])"


@pytest.mark.parametrize(
    ("options", "mention", "error"),
    [
        ({"graph": ids([[0], [1]])}, "from_edges", TypeError),
        ({"seeds": [0, 1, 10]}, "seeds[2] = 10", IndexError),
        ({"seeds": [0, -1]}, "seeds[1] = -1", IndexError),
        ({"seeds": [0.0]}, "integers", TypeError),
        ({"seeds": 3}, "seeds", ValueError),
        ({"seeds": ids([[0, 1], [1, 2]])}, "1-D", ValueError),
        ({"seeds": [True, False]}, "10 nodes", ValueError),
        ({"seeds": {"user": [0]}}, "no types", TypeError),
        ({"fanouts": 5}, "fanouts", TypeError),
        ({"fanouts": []}, "fanouts", RuntimeError),
        ({"fanouts": [2, -2]}, "-2", RuntimeError),
        ({"fanouts": [2.5]}, "2.5", TypeError),
        ({"batch_size": 0}, "batch_size", ValueError),
        ({"batch_size": None}, "batch_size", TypeError),
        ({"prefetch": -1}, "prefetch", ValueError),
        ({"seed": "a"}, "seed", TypeError),
        ({"device": "gpu"}, "gpu", RuntimeError),
        ({"weight": "w"}, "'w'", RuntimeError),
        ({"weight": torch.ones(20)}, "name", TypeError),
        ({"features": torch.ones(10, 2)}, "dict", TypeError),
        ({"features": "x"}, "list", TypeError),
        ({"features": ["x"]}, "'x'", ValueError),
        ({"features": {"x": torch.ones(9, 2)}}, "10 nodes", ValueError),
        ({"features": {"x": 1.0}}, "features['x']", ValueError),
        ({"features": {"x": None}}, "features['x']", TypeError),
        ({"features": {"x": ["a"] * 10}}, "features['x']", TypeError),
        ({"features": {"x": torch.nn.Embedding(9, 2)}}, "features['x'] has 9", ValueError),
        ({"threads": 0}, "threads must be from 1", ValueError),
        ({"threads": 10**6}, "threads must be from 1", ValueError),
        ({"threads": 1.5}, "threads", TypeError),
        ({"features": {0: torch.ones(10)}}, "string", ValueError),
        ({"edge_features": {"e": torch.ones(10)}}, "20 edges", ValueError),
        (
            {"features": {"x": torch.ones(10)}, "edge_features": {"x": torch.ones(20)}},
            "both",
            ValueError,
        ),
        ({"time": "t"}, "times", RuntimeError),
        ({"times": [1, 2]}, "time", RuntimeError),
        ({"latest": True}, "time", RuntimeError),
        ({"time": "t", "times": [1]}, "times", ValueError),
        ({"time": "t", "times": [1, math.nan]}, "NaN", ValueError),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else None,
)
def test_mistakes_are_found_when_the_loader_is_built(options, mention, error):
    graph = ring(edge_attributes={"t": torch.arange(10)})
    with fails(error, mention):
        gb.NodeLoader(**{"graph": graph, "seeds": [0, 1], "fanouts": [2], **options})


def test_sparse_features_are_refused_by_name():
    with fails(TypeError, "features['x'] is sparse"):
        gb.NodeLoader(ring(), [0], [2], features={"x": torch.eye(10).to_sparse()})


@pytest.mark.parametrize(
    ("options", "mention", "error"),
    [
        ({"seeds": [0]}, "dict", TypeError),
        ({"seeds": {"users": [0]}}, "'users'", ValueError),
        ({"seeds": {"tag": [6]}}, "seeds['tag'][0] = 6", IndexError),
        ({"fanouts": {BUYS: [2]}}, "follows", ValueError),
        ({"features": {"x": torch.ones(40)}}, "dict", TypeError),
        ({"features": {"user": torch.ones(40)}}, "dict", TypeError),
        ({"features": {"x": {"item": torch.ones(40)}}}, "30 nodes of 'item'", ValueError),
        ({"features": {"x": {"users": torch.ones(40)}}}, "'users'", ValueError),
        (
            {"features": {"user": {"x": torch.ones(40)}, "items": {"x": torch.ones(30)}}},
            "'items'",
            ValueError,
        ),
        ({"time": "t", "times": {"item": [1]}}, "'item'", ValueError),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else None,
)
def test_mistakes_on_a_typed_graph(options, mention, error):
    with fails(error, mention):
        gb.NodeLoader(typed_graph(), **{"seeds": {"user": [0]}, "fanouts": [2], **options})
