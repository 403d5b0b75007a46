"""Short ways to build graphs, call them and compare what they return."""

import contextlib
import io
import itertools

import numpy as np
import pytest
import torch

import graphbolt as gb

ops = torch.ops.graphbolt

WIDTHS = [torch.int32, torch.int64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]

# Graph G: four nodes and seven edges, of which node 1 has none coming in.
INDPTR = [0, 3, 3, 5, 7]
INDICES = [1, 2, 3, 0, 3, 1, 2]
WEIGHTS = [0.5, 0, 2, 0, 0, 1, 1]
TYPES = [0, 1, 1, 2, 3, 2, 3]
NODE_TIMES = [0, 2, 4, 6]
EDGE_TIMES = [1, 5, 3, 2, 9, 4, 4]

GRAPH_CLASS = "__torch__.torch.classes.graphbolt.FusedCSCSamplingGraph"
SUB_CLASS = "__torch__.torch.classes.graphbolt.FusedSampledSubgraph"

# In the order of the eight-argument constructor.
GETTERS = [
    "csc_indptr",
    "indices",
    "node_type_offset",
    "type_per_edge",
    "node_type_to_id",
    "edge_type_to_id",
    "node_attributes",
    "edge_attributes",
]
SUB_FIELDS = [
    "indptr",
    "indices",
    "original_column_node_ids",
    "original_row_node_ids",
    "original_edge_ids",
    "type_per_edge",
]

every_scheme = pytest.mark.parametrize(
    ("replace", "labor"),
    [(False, False), (True, False), (False, True), (True, True)],
    ids=["plain", "replace", "labor", "labor-replace"],
)


def ids(values, dtype=torch.int64):
    return torch.as_tensor(values, dtype=dtype)


def strided(tensor):
    """The same values as a view with a stride of two and a storage offset."""
    return torch.stack([torch.zeros_like(tensor), tensor], dim=-1)[..., 1]


def small(**options):
    """A `Graph` of three nodes and three edges."""
    return gb.Graph.from_edges([2, 0, 1], [0, 2, 0], **options)


def fused(indptr=INDPTR, indices=INDICES, *, types=None, node=None, **edge):
    """A raw graph, G by default. Other keywords are edge attributes."""

    def tensors(attributes):
        return {k: torch.as_tensor(v) for k, v in attributes.items()} if attributes else None

    names = None
    if types is not None:
        types = torch.as_tensor(types)
        names = {f"n:e{t}:n": t for t in range(4)}
    indptr, indices = torch.as_tensor(indptr), torch.as_tensor(indices)
    return ops.fused_csc_sampling_graph(
        indptr, indices, None, types, None, names, tensors(node), tensors(edge)
    )


def all_fields():
    """A value for each of G's eight fields, by getter. No dict is in sorted order."""
    values = [
        ids(INDPTR),
        ids(INDICES, torch.int32),
        ids([0, 2, 4]),
        ids(TYPES, torch.uint8),
        {"user": 0, "item": 1},
        {"user:z:user": 0, "item:y:user": 1, "user:x:item": 2, "item:w:item": 3},
        {"time": ids(NODE_TIMES), "feature": torch.arange(24.0).reshape(4, 2, 3).half()},
        {"w": torch.tensor(WEIGHTS), "mask": torch.tensor(WEIGHTS) > 0, "time": ids(EDGE_TIMES)},
    ]
    return dict(zip(GETTERS, values, strict=True))


def from_fields(fields):
    return ops.fused_csc_sampling_graph(*(fields.get(name) for name in GETTERS))


def fields_of(graph):
    return {name: getattr(graph, name)() for name in GETTERS}


def from_state(state):
    """Restores a raw graph from its state the way that pickle does."""
    graph = torch.ScriptObject.__new__(torch.ScriptObject)
    graph.__setstate__((state, GRAPH_CLASS))
    return graph


def state_of(graph):
    return graph.__getstate__()[0]


def random_csc(num_nodes=3000, seed=0):
    """Arrays of a directed multigraph with empty, short and long rows, and some zero weights."""
    rng = np.random.default_rng(seed)
    degrees = rng.integers(0, 24, num_nodes)
    degrees[:12] = [8, 9, 32, 33, 64, 65, 255, 256, 257, 1001, 0, 1]
    indptr = np.concatenate([[0], degrees.cumsum()])
    count = indptr[-1]
    owner = np.repeat(np.arange(num_nodes), degrees)
    arrays = {
        "indptr": indptr,
        "indices": rng.integers(0, num_nodes, count),
        "types": np.sort(owner * 3 + rng.integers(0, 3, count)) % 3,
        "w": (rng.random(count) * (rng.random(count) < 0.8)).astype(np.float32),
        "skewed": np.exp(6 * rng.standard_normal(count)),
        "mask": rng.random(count) < 0.6,
        "time": rng.integers(0, 100, count),
    }
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def sample(graph, nodes, fanouts, *, replace=False, labor=False, eids=True, weight=None):
    nodes = ids(nodes) if isinstance(nodes, list) else nodes
    return graph.sample_neighbors(nodes, fanouts, replace, labor, eids, weight)


def temporal(
    graph,
    nodes,
    times,
    fanouts,
    *,
    replace=False,
    labor=False,
    eids=True,
    weight=None,
    node_time=None,
    edge_time=None,
):
    nodes, times = (ids(x) if isinstance(x, list) else x for x in (nodes, times))
    return graph.temporal_sample_neighbors(
        nodes, times, fanouts, replace, labor, eids, weight, node_time, edge_time
    )


def split(indptr, values):
    values = values.tolist()
    return [values[a:b] for a, b in itertools.pairwise(indptr.tolist())]


def columns(sub):
    """The edge ids of each column of a raw result."""
    return split(sub.indptr, sub.original_edge_ids)


def sources(sub):
    """The sources of each column of a result, sorted."""
    return [sorted(column) for column in split(sub.indptr, sub.indices)]


def assert_same(actual, expected):
    """Equal values, dtypes, shapes and dict order, through any nesting."""
    if isinstance(expected, torch.Tensor):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert torch.equal(actual, expected)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, (list, tuple)):
        for a, e in zip(actual, expected, strict=True):
            assert_same(a, e)
    else:
        assert actual == expected


def everything(graph):
    """All that a `Graph` holds, for `assert_same`."""
    names = graph.node_names
    by_type = names.values() if isinstance(names, dict) else [names]
    return [
        graph.node_types,
        graph.edge_types,
        [graph.edges(key) for key in graph.edge_types],
        graph.node_attributes,
        graph.edge_attributes,
        [None if it is None else it.tolist() for it in by_type],
    ]


def stored(value):
    """A file in memory that `torch.save` has written."""
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return file


def through_torch_save(value):
    return torch.load(stored(value))


def first(loader):
    return next(iter(loader))


def pointers(value):
    """The address of every tensor in a nest of dicts."""
    if isinstance(value, dict):
        return [pointer for item in value.values() for pointer in pointers(item)]
    return [value.data_ptr()] if isinstance(value, torch.Tensor) else []


@contextlib.contextmanager
def fails(error, *mentions):
    """Expects a clean error whose message has each of `mentions`, which name its cause."""
    with pytest.raises(error) as caught:
        yield
    message = str(caught.value)
    assert message
    for noise in ("frame #", "Exception raised from", "most recent call first", "panick"):
        assert noise not in message
    for word in mentions:
        assert str(word) in message, message
