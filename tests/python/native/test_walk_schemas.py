"""The schemas of the walk, PinSAGE and negative ops, and their use from TorchScript."""

import pytest
import torch
from helpers import assert_same, ops
from walk_models import random_graph

STOPS = (
    "str? weight=None, float? termination_prob=None, Tensor? stepwise_termination_prob=None, "
    "int? seed=None"
)
FILTERS = "bool exclude_self_loops=True, bool replace=False"

# Each op's arguments, and how many tensors it returns.
OPS = {
    "random_walk": (f"Graph graph, Tensor starts, int[] metapath, {STOPS}", 3),
    "node2vec_random_walk": (
        f"Graph graph, Tensor starts, float p, float q, int walk_length, {STOPS}",
        2,
    ),
    "pack_traces": ("Tensor traces, Tensor types", 4),
    "select_pinsage_neighbors": ("Tensor src, Tensor dst, int num_samples_per_node, int k", 3),
    "pinsage_neighbors": (
        "Graph graph, Tensor seeds, int[] metapath, int num_traversals, float termination_prob, "
        "int num_walks, int k, int? seed=None",
        3,
    ),
    "global_uniform_negative_sampling": (
        f"Graph graph, int etype, int num_samples, int num_trials=3, {FILTERS}, "
        "float? redundancy=None, int? seed=None",
        2,
    ),
    "sample_global_negatives": (
        f"Graph graph, int count, {FILTERS}, int edge_type=0, int? seed=None",
        2,
    ),
}


@pytest.mark.parametrize("name", OPS)
def test_schema(name):
    def describe(schema):
        return [
            (a.name, str(a.type), a.has_default_value(), a.default_value) for a in schema.arguments
        ]

    arguments, results = OPS[name]
    arguments = arguments.replace("Graph", "__torch__.torch.classes.graphbolt.Graph")
    (schema,) = torch._C._jit_get_schemas_for_operator(f"graphbolt::{name}")
    assert describe(schema) == describe(torch._C.parse_schema(f"f({arguments}) -> ()"))
    assert [str(result.type) for result in schema.returns] == ["Tensor"] * results


def every_op_twice(graph: torch.classes.graphbolt.Graph, starts: torch.Tensor):
    nodes, _, types = torch.ops.graphbolt.random_walk(graph, starts, [0, 0], termination_prob=0.2)
    return [
        torch.ops.graphbolt.pack_traces(nodes, types)[0],
        torch.ops.graphbolt.select_pinsage_neighbors(nodes.flatten(), nodes.flatten(), 3, 2)[0],
        torch.ops.graphbolt.random_walk(graph, starts, [0], "w")[0],
        torch.ops.graphbolt.random_walk(graph, starts, [0], "w")[0],
        torch.ops.graphbolt.node2vec_random_walk(graph, starts, 0.5, 2.0, 4)[0],
        torch.ops.graphbolt.node2vec_random_walk(graph, starts, 0.5, 2.0, 4)[0],
        torch.ops.graphbolt.pinsage_neighbors(graph, starts, [0], 2, 0.5, 5, 3)[0],
        torch.ops.graphbolt.pinsage_neighbors(graph, starts, [0], 2, 0.5, 5, 3)[0],
        torch.ops.graphbolt.global_uniform_negative_sampling(graph, 0, 20)[0],
        torch.ops.graphbolt.global_uniform_negative_sampling(graph, 0, 20)[0],
        torch.ops.graphbolt.sample_global_negatives(graph, 20)[0],
        torch.ops.graphbolt.sample_global_negatives(graph, 20)[0],
    ]


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no torch.jit.script")
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_torchscript_calls_every_op_and_merges_no_random_calls():
    arguments = random_graph().native, torch.arange(50)
    expected = every_op_twice(*arguments)
    scripted = torch.jit.script(every_op_twice)
    # The executor optimises only after a few profiling runs.
    for _ in range(5):
        ops.set_seed(0)
        assert_same(scripted(*arguments), expected)
