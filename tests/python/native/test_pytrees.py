"""Compiled and exported models take batches and results."""

import io

import pytest
import torch
from helpers import assert_same
from streams import fields, random_stream
from torch._dynamo.testing import CompileCounter
from torch.utils import _pytree as pytree

import graphbolt as gb

GRAPH = gb.Graph.from_edges(
    *torch.randint(100, (2, 3000)), node_attributes={"x": torch.rand(100, 4)}
)


class OnBlocks(torch.nn.Module):
    def forward(self, batch):
        h = batch.x
        for block in batch.blocks:
            src, dst = block.edge_index
            h = h[: block.num_dst].index_add(0, dst, h[src] * block.edge_scale[:, None])
        return h


class OnSubgraph(torch.nn.Module):
    def forward(self, batch):
        src, dst = batch.edge_index
        return batch.x.index_add(0, dst, batch.x[src])[: batch.batch_size]


class OnTypes(torch.nn.Module):
    def forward(self, batch):
        return batch.nodes["a"][batch.edge_index["a", "to", "b"][0]]


def batches(model):
    if model is OnTypes:
        graph = random_stream(1, size=900).graph()
        return [
            graph.sample_subgraph({"b": [0, 1, 2][:it]}, [it + 2] * 2, disjoint=True)
            for it in (2, 3, 3, 2)
        ]
    options = {"blocks": model is OnBlocks, "edge_scale": True, "seed": 1}
    return [
        next(iter(gb.NodeLoader(GRAPH, None, [it, 2], batch_size=it + 1, **options)))
        for it in range(2, 7)
    ]


def test_each_result_is_flattened_and_built_again():
    stream = random_stream(0)
    graph, typed = stream.graph(), random_stream(1).graph()
    for result in [
        graph.sample_neighbors([0], 2),
        graph.sample_blocks([0], [2], edge_scale=True),
        graph.sample_blocks([0], [2]).to_nodeflow(),
        graph.sample_subgraph([0], [2], disjoint=True),
        graph.random_walk([0], 2),
        graph.sample_history([0], 9, [2]),
        graph.sample_context([0], 3),
        typed.sample_blocks({"a": [0]}, [2]),
        typed.sample_subgraph({"a": [0]}, [2]),
    ]:
        leaves, spec = pytree.tree_flatten(result)
        assert all(isinstance(it, torch.Tensor | int) for it in leaves)
        assert_same(fields(pytree.tree_unflatten(leaves, spec)), fields(result))
    batch = next(iter(gb.LinkLoader(GRAPH, ([0], [1]), [2])))
    assert pytree.tree_map_only(torch.Tensor, lambda it: it * 2, batch).x.equal(2 * batch.x)


@pytest.mark.parametrize("model", [OnBlocks, OnSubgraph, OnTypes])
def test_a_whole_graph_is_compiled_at_most_twice(model):
    torch._dynamo.reset()
    compiled = torch.compile(model(), backend=(counter := CompileCounter()), fullgraph=True)
    for batch in batches(model):
        assert torch.allclose(compiled(batch), model()(batch))
    assert counter.frame_count <= 2


@pytest.mark.parametrize("model", [OnBlocks, OnSubgraph, OnTypes])
def test_an_exported_program_is_stored_and_takes_other_batches(model):
    (first, second, *others), file = batches(model), io.BytesIO()
    shapes = torch.export.AdditionalInputs()
    for batch in (first, second, others[0]):
        shapes.add((batch,))
    torch.export.save(torch.export.export(model(), (first,), dynamic_shapes=shapes), file)
    file.seek(0)
    loaded = torch.export.load(file).module()
    for batch in others:
        assert torch.allclose(loaded(batch), model()(batch))


def test_a_field_whose_name_starts_with_anothers_is_exported():
    class Model(torch.nn.Module):
        def forward(self, batch):
            return batch.edge_label * batch.edge_label_type + (batch.x * batch.x2).sum()

    src, dst = GRAPH.edges()
    graph = gb.Graph.from_edges(src, dst, edge_attributes={"kind": src % 3})
    options = {"relation": "kind", "features": {"x": torch.rand(100), "x2": torch.rand(100)}}
    *examples, other = (
        next(iter(gb.LinkLoader(graph, (src, dst, src % 3), [2], batch_size=it, seed=0, **options)))
        for it in (3, 20, 9)
    )
    shapes = torch.export.AdditionalInputs()
    for batch in examples:
        shapes.add((batch,))
    program = torch.export.export(Model(), (examples[0],), dynamic_shapes=shapes)
    assert torch.allclose(program.module()(other), Model()(other))
