"""Bad input to `gb.Graph`."""

import numpy as np
import pytest
import torch
from helpers import INDICES, INDPTR, WEIGHTS, fails, ids

import graphbolt as gb

SAMPLERS = {
    "sample_neighbors": lambda g, seeds, k=2, **options: g.sample_neighbors(seeds, k, **options),
    "sample_blocks": lambda g, seeds, k=2, **options: g.sample_blocks(seeds, [-1, k], **options),
    "sample_subgraph": lambda g, seeds, k=2, **options: g.sample_subgraph(
        seeds, [-1, k], **options
    ),
}
CALLS = SAMPLERS | {"in_subgraph": lambda g, seeds: g.in_subgraph(seeds)}

every_sampler = pytest.mark.parametrize("call", SAMPLERS.values(), ids=SAMPLERS)
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
not_ids = pytest.mark.parametrize(
    "bad",
    [[0.0, 1.5], torch.tensor([0.0, 1.0]), np.array([0.0, 1.0]), "01", ["0", "1"], None, object()],
    ids=["floats", "float-tensor", "float-array", "str", "strs", "none", "object"],
)


@pytest.fixture
def graph():
    """G with int32 sources. It must still work after the test."""
    attributes = {"w": torch.tensor(WEIGHTS), "count": ids(INDICES), "wide": torch.ones(7, 2)}
    graph = gb.Graph.from_csc(INDPTR, ids(INDICES, torch.int32), edge_attributes=attributes)
    yield graph
    batch = graph.sample_subgraph([3], [-1, -1])
    assert batch.nodes.tolist() == [3, 1, 2, 0]
    assert batch.edge_index.tolist() == [[1, 2, 3, 0], [0, 0, 2, 2]]


@not_ids
def test_constructors_need_integer_ids(bad):
    for build, first, second in (
        (gb.Graph.from_edges, "src", "dst"),
        (gb.Graph.from_csc, "indptr", "indices"),
    ):
        with fails(TypeError, f"{first} must"):
            build(bad, [0, 0])
        with fails(TypeError, f"{second} must"):
            build([0, 2], bad)


@pytest.mark.parametrize(
    ("src", "dst", "options", "cause"),
    [
        ([0, 1], [0], {}, "dst has 1 elements"),
        ([0, -1], [0, 1], {}, "src[1] = -1"),
        ([0, 1], [-1, 1], {"undirected": True}, "dst[0] = -1"),
        ([0, 2], [0, 1], {"num_nodes": 2}, "src[1] = 2"),
        ([0, 1], [2, 1], {"num_nodes": 2}, "dst[0] = 2"),
        ([0], [0], {"num_nodes": -1}, "num_nodes must be 0 or more"),
        ([0], [0], {"num_nodes": 2**60}, "too large"),
        ([0], [2**63 - 1], {}, "too large"),
        (ids([[0, 1]]), ids([[0, 1]]), {}, "src must be 1-D"),
        ([0, 1], [1, 0], {"edge_attributes": {"w": torch.ones(3)}}, "'w' has shape [3]"),
        ([0, 1], [1, 0], {"edge_attributes": {"w": torch.ones(1)}}, "'w' has shape [1]"),
        (
            [0, 1],
            [1, 0],
            {"edge_attributes": {"w": torch.ones(4)}, "undirected": True},
            "'w' has shape [4]",
        ),
        ([0, 1], [1, 0], {"node_attributes": {"x": torch.ones(3)}}, "'x' has shape [3]"),
    ],
)
def test_from_edges_validates(src, dst, options, cause):
    with fails(RuntimeError, cause):
        gb.Graph.from_edges(src, dst, **options)


@pytest.mark.parametrize(
    ("indptr", "indices", "name"),
    [
        ([], [], "indptr"),
        ([1, 3, 3, 5, 7], INDICES, "indptr"),
        ([0, 4, 3, 5, 7], INDICES, "indptr"),
        ([0, 3, 3, 5, 6], INDICES, "indptr"),
        ([0, 3, 3, 5, 8], INDICES, "indptr"),
        (INDPTR, [1, 2, 3, 0, 3, 1, 4], "indices"),
        (INDPTR, [-1, 2, 3, 0, 3, 1, 2], "indices"),
        (INDPTR, [1, 2, 3, 2**32, 3, 1, 2], "indices"),
    ],
)
def test_from_csc_validates(indptr, indices, name):
    with fails(RuntimeError, name):
        gb.Graph.from_csc(ids(indptr), ids(indices))


@pytest.mark.parametrize("kind", ["edge_attributes", "node_attributes"])
def test_from_csc_validates_attributes(kind):
    with fails(RuntimeError, "short"):
        gb.Graph.from_csc(INDPTR, INDICES, **{kind: {"short": torch.ones(3)}})


@every_call
@not_ids
def test_seeds_must_be_integers(graph, call, bad):
    with fails(TypeError, "seeds must"):
        call(graph, bad)


@every_call
@pytest.mark.parametrize("length", [0, 3, 5])
def test_a_mask_of_the_wrong_length(graph, call, length):
    with fails(ValueError, "seeds is a mask", "4 nodes"):
        call(graph, torch.ones(length, dtype=torch.bool))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("bad", [4, -1, 2**32, 2**63 - 1])
def test_a_seed_out_of_range(graph, name, bad):
    with fails(IndexError if name == "in_subgraph" else RuntimeError, "seeds", bad):
        CALLS[name](graph, [0, 2, bad])


@every_call
@pytest.mark.parametrize(
    ("seeds", "cause"),
    [
        (ids([[0, 1]]), "seeds must be 1-D"),
        (ids([0, 1]).to_sparse(), "seeds must be a dense"),
        (ids([0]).to("meta"), "seeds must be an ordinary tensor"),
    ],
    ids=["2d", "coo", "meta"],
)
def test_unusable_seed_tensors(graph, call, seeds, cause):
    with fails(RuntimeError, cause):
        call(graph, seeds)


@every_sampler
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 1.5}, "fanout must be an integer"),
        ({"k": "2"}, "fanout must be an integer"),
        ({"k": None}, "fanout must be an integer"),
        ({"weight": 3}, "weight must be the name"),
        ({"seed": 1.5}, "seed must be an integer"),
    ],
    ids=str,
)
def test_options_of_the_wrong_type(graph, call, options, cause):
    with fails(TypeError, cause):
        call(graph, [0], **options)


@pytest.mark.parametrize("method", ["sample_blocks", "sample_subgraph"])
def test_fanouts_must_be_a_sequence(graph, method):
    with fails(TypeError, "fanouts must be a list"):
        getattr(graph, method)([0], 2)


@pytest.mark.parametrize("method", SAMPLERS)
def test_options_are_keyword_only(graph, method):
    with pytest.raises(TypeError, match="positional"):
        getattr(graph, method)([0], 2 if method == "sample_neighbors" else [2], True)


@every_sampler
def test_a_fanout_below_minus_one(graph, call):
    with fails(RuntimeError, "fanout", -2):
        call(graph, [0], k=-2)


@every_sampler
@pytest.mark.parametrize("labor", [False, True])
@pytest.mark.parametrize("k", [2**40, 2**62])
def test_a_fanout_too_large_to_allocate(graph, call, k, labor):
    with fails(RuntimeError, "too large"):
        call(graph, [0, 0, 0, 0, 2], k=k, replace=True, labor=labor)


@every_sampler
@pytest.mark.parametrize(
    ("weight", "cause"),
    [("missing", "no edge attribute"), ("count", "bool or floating"), ("wide", "must be 1-D")],
)
def test_an_unusable_weight_attribute(graph, call, weight, cause):
    with fails(RuntimeError, weight, cause):
        call(graph, [0], weight=weight)


@every_sampler
@pytest.mark.parametrize("labor", [False, True])
@pytest.mark.parametrize("bad", [-1.0, float("nan"), float("inf")])
def test_a_bad_weight_anywhere_is_an_error_on_use(call, bad, labor):
    weights = torch.tensor([1, 1, bad])
    graph = gb.Graph.from_csc([0, 2, 3], [0, 0, 1], edge_attributes={"w": weights})
    call(graph, [0])
    for _ in range(2):
        with fails(RuntimeError, "'w'", "edge 2", "finite and not negative"):
            call(graph, [0], weight="w", labor=labor)
    weights[2] = 1
    assert graph.sample_neighbors([1], 1, weight="w").edge_ids.tolist() == [2]
    weights[2] = bad
    with fails(RuntimeError, "'w'", "edge 2", "finite and not negative"):
        call(graph, [0], weight="w", labor=labor)


@every_call
@pytest.mark.parametrize(
    ("name", "position", "value"),
    [
        ("indptr", 1, 2**40),
        ("indptr", 1, -1),
        ("indptr", 0, 4),
        ("indices", slice(None), 4),
        ("indices", slice(None), 2**40),
        ("indices", slice(None), -1),
    ],
)
def test_a_torch_write_that_breaks_the_structure(call, name, position, value):
    arrays = {"indptr": ids(INDPTR), "indices": ids(INDICES)}
    graph = gb.Graph.from_csc(*arrays.values())
    call(graph, [0])
    good = arrays[name].clone()
    arrays[name][position] = value
    with fails(RuntimeError, name):
        call(graph, [0])
    arrays[name].copy_(good)
    assert graph.sample_blocks([0], [-1]).nodes.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("method", ["sample_blocks", "sample_subgraph"])
@pytest.mark.parametrize("name", ["indptr", "indices"])
@pytest.mark.parametrize("value", [2**40, -1])
def test_a_numpy_write_that_breaks_the_structure(method, name, value):
    """No version counter reports this write, so the kernels must check what they read."""
    arrays = {"indptr": np.array(INDPTR), "indices": np.array(INDICES)}
    graph = gb.Graph.from_csc(*arrays.values())
    arrays[name][1] = value
    with fails(RuntimeError, "indptr" if name == "indptr" else f"id {value} is out of range"):
        getattr(graph, method)([0], [-1, -1])
