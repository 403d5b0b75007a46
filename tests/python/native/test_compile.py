"""The tensor-only ops, under torch.compile and torch.export."""

import gc

import pytest
import torch
from helpers import assert_same, fails, ids, ops
from processes import run_script
from sample_modules import HoldsTensors, weighted_graph
from torch._subclasses import FakeTensorMode

import graphbolt as gb

SEEDS = ids([3, 9, 7, 3])


@pytest.fixture
def graph():
    torch.compiler.reset()
    return weighted_graph()


def calls(graph, dtype=torch.int64):
    indptr, indices, edge_ids, weights = graph.csc(weight="w")
    csc, seeds = (indptr, indices.to(dtype), edge_ids, weights), SEEDS.to(dtype)
    return {
        "csc_sample_neighbors": ((*csc, seeds, 3), {"seed": 1}),
        "csc_sample_blocks": ((*csc, seeds, [3, 2]), {"labor": True, "seed": 1}),
        "csc_sample_subgraph": ((*csc, seeds, [3, 2]), {"replace": True, "seed": 1}),
        "csc_random_walk": ((*csc, seeds, 5, 0.5, 2.0), {"seed": 1}),
        "unique_and_compact": ((csc[1], seeds[:2], seeds), {}),
        "expand_indptr": ((indptr, dtype, None, None), {}),
        "isin": ((csc[1], seeds), {}),
        "index_select": ((torch.rand(10, 3, requires_grad=dtype == torch.int64), seeds), {}),
    }


TRACEABLE = sorted(
    schema.name.removeprefix("graphbolt::")
    for schema in torch._C._jit_get_all_schemas()
    if schema.name.startswith("graphbolt::") and not schema.overload_name
    if torch.Tag.pt2_compliant_tag in getattr(ops, schema.name.split("::")[1]).default.tags
)


def test_the_traceable_ops_and_their_tags(graph):
    assert sorted(calls(graph)) == TRACEABLE
    for name in TRACEABLE:
        is_random = torch.Tag.nondeterministic_seeded in getattr(ops, name).default.tags
        assert is_random == name.startswith("csc_")


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("name", TRACEABLE)
def test_opcheck(graph, name, dtype):
    report = torch.library.opcheck(getattr(ops, name).default, *calls(graph, dtype)[name])
    assert set(report.values()) == {"SUCCESS"}


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_ops_equal_the_graphs_methods(graph, weight):
    csc, options = graph.csc(weight=weight), {"weight": weight, "seed": 4}
    one = graph.sample_neighbors(SEEDS, 3, **options)
    assert_same(
        ops.csc_sample_neighbors(*csc, SEEDS, 3, seed=4), (one.indptr, one.indices, one.edge_ids)
    )
    batch = graph.sample_blocks(SEEDS, [3, 2], **options)
    fields = [
        [getattr(block, field) for block in batch.blocks]
        for field in ("indptr", "indices", "edge_ids")
    ]
    assert_same(ops.csc_sample_blocks(*csc, SEEDS, [3, 2], seed=4), (batch.nodes, *fields))
    sub = graph.sample_subgraph(SEEDS, [3, 2], **options)
    counts = ids(sub.num_sampled_nodes), ids(sub.num_sampled_edges)
    assert_same(
        ops.csc_sample_subgraph(*csc, SEEDS, [3, 2], seed=4),
        (sub.nodes, sub.edge_index, sub.edge_ids, *counts),
    )
    walks = graph.random_walk(SEEDS, 6, q=3.0, termination_prob=0.1, **options)
    assert_same(
        ops.csc_random_walk(*csc, SEEDS, 6, 1.0, 3.0, 0.1, 4), (walks.nodes, walks.edge_ids)
    )


def test_kept_indexes_follow_their_tensors():
    def step(indptr, indices, weights=None):
        return ops.csc_random_walk(indptr, indices, None, weights, ids([0]), 1)[0][0, 1].item()

    indices = ids([0, 0])
    for _ in range(20):  # The allocator soon gives a new indptr the address of a freed one.
        assert step(ids([0, 2, 2]), indices) == 0
        assert step(ids([0, 0, 2]), indices) == 1
        gc.collect(0)
    indptr, weights = ids([0, 1, 2]), torch.tensor([1.0, 0.0])
    assert step(indptr, indices, weights) == 0
    assert step(indptr, indices, weights.neg_().add_(1)) == 1
    indices[0] = 2
    with fails(RuntimeError, "indices[0] = 2"):
        step(indptr, indices)


@pytest.mark.parametrize(
    ("csc", "cause"),
    [
        ((ids([]), ids([]), None, None), "indptr"),
        ((ids([0, 2]), ids([0]), None, None), "indptr"),
        ((ids([0, 1]), torch.zeros(1), None, None), "indices"),
        ((ids([0, 2]), ids([0, 0]), ids([1, 1]), None), "edge_ids"),
        ((ids([0, 1]), ids([0]), None, torch.ones(2)), "weights"),
    ],
)
def test_broken_tensors_are_refused(csc, cause):
    for op in (ops.csc_sample_neighbors, ops.csc_random_walk):
        with fails(RuntimeError, cause):
            op(*csc, ids([0]), 1)


def test_a_typed_graph_is_not_one_matrix():
    with fails(RuntimeError, "plain graph"):
        gb.Graph.from_typed_edges({("a", "to", "b"): ([0], [0])}).csc()


@pytest.mark.slow
def test_a_module_compiles_whole_and_trains(graph):
    module = HoldsTensors(graph, seed=2)
    results = []
    for run in (module, torch.compile(module, fullgraph=True)):
        module.zero_grad()
        out = run(SEEDS)
        out.square().sum().backward()
        results.append((out, module.gnn.x.grad.clone()))
    assert results[0][1].any()
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("training", [False, True])
def test_equal_random_calls_are_neither_merged_nor_folded(graph, training):
    csc, x = graph.csc(), torch.rand(graph.num_nodes, requires_grad=training)

    @torch.compile(fullgraph=True)
    def twice():
        starts = torch.full((50,), 3)
        walks = [ops.csc_random_walk(*csc, starts, 4)[0] for _ in range(2)]
        return x[walks[0]], x[walks[1]]

    assert len({tuple(out.flatten().tolist()) for out in [*twice(), *twice()]}) == 4


def test_a_seed_that_varies_compiles_once_for_all(graph):
    csc = graph.csc()

    def sample(seed):
        return ops.csc_sample_neighbors(*csc, SEEDS, 2, seed=seed)[2]

    compiled = torch.compile(sample, fullgraph=True, backend="aot_eager")
    for seed in range(20):
        assert torch.equal(compiled(seed), sample(seed))


def test_an_exported_module_runs_in_a_new_process_on_any_batch(graph, tmp_path):
    module = HoldsTensors(graph, seed=2)
    program = torch.export.export(module, (SEEDS,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.export.save(program, tmp_path / "module.pt2")
    code = """
        import sys, torch, graphbolt
        out = torch.export.load(sys.argv[1]).module()(torch.arange(7))
        torch.save(out.detach(), sys.argv[2])
    """
    run_script(code, tmp_path / "module.pt2", tmp_path / "out.pt")
    torch.testing.assert_close(torch.load(tmp_path / "out.pt"), module(torch.arange(7)))


@pytest.mark.parametrize(
    ("table", "index"), [("cpu", "cuda:0"), ("cuda:0", "cpu"), ("cuda:0", "cuda:0")]
)
def test_traced_rows_are_on_the_gpu_if_the_table_or_the_index_is(table, index):
    with FakeTensorMode():
        ids = torch.empty(4, dtype=torch.int64, device=index)
        rows = ops.index_select(torch.empty(9, 3, device=table), ids)
    assert (rows.shape, rows.device) == ((4, 3), torch.device("cuda:0"))
