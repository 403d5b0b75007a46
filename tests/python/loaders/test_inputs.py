"""What PyG and DGL take as seeds, weights and fanouts, and what trainers need of a batch."""

import dataclasses
import pickle

import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import assert_same, fails, first, ids
from sampling_model import BOUGHT_BY, BUYS, contents

import graphbolt as gb


def chain(**options):
    return gb.Graph.from_edges(range(1, 60), range(59), **options)


CALLS = {
    "neighbors": lambda seeds: chain().sample_neighbors(seeds, 1).indices - 1,
    "in_subgraph": lambda seeds: chain().in_subgraph(seeds).indices - 1,
    "blocks": lambda seeds: chain().sample_blocks(seeds, [0]).nodes,
    "walk": lambda seeds: chain().random_walk(seeds, 1).nodes[:, 0],
    "loader": lambda seeds: first(gb.NodeLoader(chain(), seeds, [0], batch_size=99)).nodes,
    "typed": lambda seeds: (
        gb.Graph.from_typed_edges({BUYS: ([0], [59])})
        .sample_subgraph({"item": seeds}, [0])
        .nodes["item"]
    ),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@every_call
def test_a_mask_of_zeros_and_ones_is_refused_with_advice_that_works(call):
    mask = torch.zeros(60, dtype=torch.int64)
    with fails(ValueError, "mask"):
        call(mask)
    mask[[3, 5]] = 1
    for form in (mask, mask.int(), mask.byte(), mask.numpy(), mask.tolist(), mask[:, None]):
        with fails(ValueError, "mask", "bool", "two parts"):
            call(form)
    assert call(mask.bool()).tolist() == call(mask.bool()[:, None]).tolist() == [3, 5]
    assert_same(torch.cat([call(mask[:30]), call(mask[30:])]), mask)


def test_a_batch_that_happens_to_look_like_a_mask_is_not_refused():
    graph = gb.Graph.from_edges([0], [1], num_nodes=4)
    assert len(list(gb.NodeLoader(graph, [0, 1] * 4, [1], batch_size=4))) == 2
    options = {"batch_size": 2, "negatives": 0, "disjoint": True}
    assert first(gb.LinkLoader(graph, ([0, 0], [1, 1]), [1], **options)).nodes.tolist() == [
        0,
        0,
        1,
        1,
    ]


@every_call
def test_columns_and_narrow_integers_as_seeds(call):
    seeds = ids([7, 3])
    for form in (seeds[:, None], seeds.short(), seeds.byte(), seeds.numpy().astype(np.uint32)):
        assert call(form).tolist() == [7, 3]


def test_weights_and_times_in_a_column():
    on_edges = {"p": [[0.0], [1.0]], "t": torch.tensor([[1], [5]])}
    on_nodes = {"born": [[3], [1], [4]]}
    graph = gb.Graph.from_edges(
        [[1], [2]], [[0], [0]], edge_attributes=on_edges, node_attributes=on_nodes
    )
    assert graph.sample_neighbors([0], 1, weight="p").edge_ids.tolist() == [1]
    assert graph.random_walk([1, 2], 1, weight="p").nodes.tolist() == [[1, -1], [2, 0]]
    assert graph.sample_neighbors([0], 5, time="t", times=[[3]]).edge_ids.tolist() == [0]
    assert graph.sample_neighbors([0], 5, time="born").edge_ids.tolist() == [0]
    graph = pickle.loads(pickle.dumps(graph))
    batch = first(gb.NodeLoader(graph, [0], [5], weight="p", edge_features=["p"]))
    assert (batch.p.tolist(), batch.born.tolist()) == ([[1]], [[3], [4]])


def test_numpy_fanouts():
    assert chain().sample_blocks([0], np.array([1, 1])).nodes.tolist() == [0, 1, 2]
    assert chain().sample_neighbors([0], np.int32(1)).indices.tolist() == [1]
    graph = gb.Graph.from_typed_edges({BUYS: ([1], [0])})
    batch = first(gb.NodeLoader(graph, {"item": [0]}, {"buys": np.array([1, 1], np.uint8)}))
    assert batch.nodes["user"].tolist() == [1]


def test_an_edge_index_object_and_its_rows():
    pyg = pytest.importorskip("pyg_support").pyg
    edges = pyg.EdgeIndex(torch.tensor([[0, 1], [1, 2]]))
    graph = gb.Graph.from_edges(edges[0], edges[1], num_nodes=9)
    assert graph.sample_neighbors(edges[1], 5, exclude=edges[:, :1]).edge_ids.tolist() == [1]
    assert graph.random_walk(edges[0], 1).nodes.tolist() == [[0, 1], [1, 2]]
    assert gb.Graph.from_typed_edges({BUYS: edges}).num_edges == 2
    assert len(list(gb.LinkLoader(graph, edges, [5]))) == 2


@pytest.mark.parametrize("blocks", [False, True])
def test_a_loaders_positions_are_int64_on_an_int32_graph(blocks):
    graph = gb.Graph.from_scipy(scipy.sparse.random_array((50, 50), density=0.3, format="csr"))
    typed = gb.Graph.from_typed_edges({BUYS: graph.edges()})
    options = {"blocks": blocks, "disjoint": True}
    batch = first(gb.LinkLoader(graph, graph.edges(), [3], **options))
    assert batch.nodes.dtype == torch.int32
    positions = [batch.edge_label_index, batch.seed_index]
    positions.append(batch.blocks[0].edge_index if blocks else batch.edge_index)
    batch = first(gb.NodeLoader(typed, {"item": [0]}, [3], **options))
    positions.append(batch.blocks[0][BUYS].edge_index if blocks else batch.edge_index[BUYS])
    assert {it.dtype for it in positions} == {torch.int64}


def test_the_zeros_that_pad_a_matrix_are_no_entries():
    matrix = scipy.sparse.bsr_array(np.diag([1, 2, 3, 4]), blocksize=(2, 2))
    for form in (gb.sparse.COO, gb.sparse.CSR):
        values = matrix.tocoo().data
        again = form.from_scipy(matrix).to_scipy(values)
        assert (again.nnz, again.diagonal().tolist()) == (4, [1, 2, 3, 4])


@pytest.mark.parametrize(
    "name", ["self", "to", "cls", "fields", "edge_label", "a/b c", "", "__dict__"]
)
def test_an_attribute_may_have_any_name(name):
    graph = gb.Graph.from_edges([1], [0], node_attributes={name: [7, 8]})
    batch = first(gb.NodeLoader(graph, [0], [1]))
    for each in (batch, batch.to("cpu"), pickle.loads(pickle.dumps(batch))):
        assert each[name].tolist() == [7, 8]


@pytest.mark.parametrize("name", ["edge_ids", "nodes", "batch_size"])
def test_one_named_like_a_field_gets_an_underscore(name):
    plain = first(gb.NodeLoader(gb.Graph.from_edges([1], [0]), [0], [1]))
    batch = first(
        gb.NodeLoader(gb.Graph.from_edges([1], [0], node_attributes={name: [7, 8]}), [0], [1])
    )
    assert_same(contents(batch), {**contents(plain), f"{name}_": ids([7, 8])})
    with fails(ValueError, f"batch.{name},", f"batch.{name}_"):
        batch[name]


def test_a_batch_is_not_a_sequence():
    batch = first(gb.NodeLoader(chain(), None, [1]))
    for use in (dict, list, lambda it: [*it], lambda it: it[0], lambda it: {**it}):
        with pytest.raises(TypeError):
            use(batch)


def batches_of_three():
    edges = {BUYS: ([0, 1], [1, 0]), BOUGHT_BY: ([1, 0], [0, 1])}
    typed = gb.Graph.from_typed_edges(edges)
    yield first(gb.NodeLoader(chain(), None, [1], batch_size=3))
    yield first(gb.NodeLoader(typed, None, [1], batch_size=3))
    yield first(gb.LinkLoader(chain(), ([1, 9, 20], [5, 15, 25]), [1], batch_size=3, negatives=2))


def test_a_batchs_only_dataclass_field_has_a_row_for_each_input():
    for batch in batches_of_three():
        assert [len(getattr(batch, it.name)) for it in dataclasses.fields(batch)] == [3]


@pytest.mark.filterwarnings("error:Trying to infer")
def test_lightning_finds_a_batchs_size_and_moves_it():
    lightning = pytest.importorskip("pytorch_lightning.utilities")
    for batch in batches_of_three():
        assert lightning.data.extract_batch_size(batch) == 3
        moved = lightning.move_data_to_device(batch, "meta")
        assert (list(vars(moved)), moved.batch_size) == (list(vars(batch)), batch.batch_size)
