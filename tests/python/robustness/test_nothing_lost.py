"""Cases in which a write, an id or the process itself could be lost in silence."""

from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from helpers import fails, ids, ops
from processes import run_script

import graphbolt as gb


def test_a_fused_optimiser_step_reaches_the_weight_indexes():
    # Node 0 has 300 in-edges and 300 out-edges.
    indptr = torch.cat([ids([0]), torch.arange(300, 601)])
    indices = torch.cat([torch.arange(1, 301), torch.zeros(300, dtype=torch.int64)])
    weights = torch.nn.Parameter(torch.ones(600))
    graph = gb.Graph.from_csc(indptr, indices, edge_attributes={"w": weights})

    def parities():
        drawn = graph.sample_neighbors([0], 100, weight="w").edge_ids
        walked = graph.random_walk([0] * 100, 1, weight="w").edge_ids
        return [(edges % 2).unique().tolist() for edges in (drawn, walked)]

    assert parities() == [[0, 1], [0, 1]]
    weights.grad = (torch.arange(600) % 2).float()
    torch.optim.SGD([weights], lr=1, fused=True).step()
    assert parities() == [[0], [0]]


def test_sending_a_graph_moves_nothing_that_a_running_call_reads():
    graph = gb.Graph.from_edges([1, 2], [0, 0], edge_attributes={"w": [1.0, 0.0]})
    before = graph.csc(weight="w")
    addresses = [tensor.data_ptr() for tensor in before]
    received = ForkingPickler.loads(ForkingPickler.dumps(graph))
    assert [tensor.data_ptr() for tensor in before] == addresses
    assert [tensor.data_ptr() for tensor in graph.csc(weight="w")] == addresses
    assert received.sample_neighbors([0], 2, weight="w").indices.tolist() == [1]


def test_labor_draws_past_a_memory_limit_are_an_error():
    code = """
        import resource, torch, graphbolt as gb
        torch.set_num_threads(1)
        graph = gb.Graph.from_edges([0], [1])
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 620_000_000, -1))
        try:
            graph.sample_neighbors([1], 20_000_000, replace=True, labor=True)
        except RuntimeError as error:
            print(error)
    """
    assert "too large" in run_script(code)


@pytest.mark.parametrize(("other", "kept"), [([], True), ([0.5], False)])
def test_fusing_types_never_rounds_an_attribute(other, kept):
    a, b = ("n", "a", "n"), ("n", "b", "n")
    ends = ids([0], torch.int32)
    edges = {a: ([0] * len(other), [0] * len(other)), b: (ends, ends)}
    attributes = {a: {"t": torch.tensor(other)}, b: {"t": [1_700_000_001]}}
    graph = gb.Graph.from_typed_edges(edges, edge_attributes=attributes)
    times = graph.fused.edge_attributes().get("t")
    assert times.tolist() == [1_700_000_001] if kept else times is None
    assert graph.edges(b)[0].dtype == (torch.int64 if other else torch.int32)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bool, torch.int8])
def test_expanding_never_rounds_an_id(dtype):
    with fails(RuntimeError, "do not fit"):
        ops.expand_indptr(ids([0, 1]), dtype, ids([2997]), None)


def test_expanding_never_cuts_a_floating_id():
    with fails(RuntimeError, "do not fit"):
        ops.expand_indptr(ids([0, 1]), torch.int64, torch.tensor([2.5]), None)


def test_packing_allows_spare_types():
    assert ops.pack_traces(ids([[4, 5]]), ids([0, 1, 0]))[1].tolist() == [0, 1]


def test_unsigned_ids_and_tensor_pads_keep_every_bit():
    with fails(ValueError, 2**63 + 5):
        gb.array.as_bits(torch.tensor([2**63 + 5], dtype=torch.uint64), 64)
    assert gb.array.pack(ids([[1, 2**53, 2**53 + 1]]), ids(2**53 + 1))[1].tolist() == [2]


@pytest.mark.parametrize("form", ["coo", "csr"])
def test_a_long_row_that_is_listed_many_times_is_read_once(form):
    # Entries times queries would be 10^11 steps, or terabytes.
    size = 300_000
    zeros, weights = torch.zeros(size, dtype=torch.int64), torch.arange(size) == 7
    matrix = gb.sparse.COO(zeros, torch.arange(size), shape=(2, size))
    matrix = matrix.to_csr() if form == "csr" else matrix
    for result in [
        matrix.slice_matrix(zeros, [7]),
        matrix.topk(zeros, 1, weights.float()),
        matrix.sample_rows(zeros, 1, prob=weights.float() + 1e-30),
        matrix.sample_rows(zeros, 1, prob=weights.float(), replace=True),
    ]:
        assert torch.equal(result.data, zeros + 7)
