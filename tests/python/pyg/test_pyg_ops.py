"""TorchScript reaches the ops behind ``graphbolt.pyg``, and gets the loaders' batches from them."""

import pytest
import torch
from pyg_support import plain_data

import graphbolt as gb
from graphbolt.pyg import LinkNeighborLoader, NeighborLoader
from graphbolt.pyg._random import draw_key

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")
ops = torch.ops.graphbolt


def induced_link_batch(
    graph: torch.classes.graphbolt.Graph, src: torch.Tensor, dst: torch.Tensor, seed: int
):
    link_type: tuple[int, int, int | None] = (0, 0, 0)
    known = torch.ops.graphbolt.index_targets(graph, link_type, src, dst)
    drawn = torch.ops.graphbolt.fixed_negatives(graph, link_type, src, 20, known=known, seed=seed)
    seeds, _, src_index, dst_index = torch.ops.graphbolt.fixed_links(src, dst, drawn[0], drawn[1])
    edge_index, edge_ids = torch.ops.graphbolt.induced_edges(graph, seeds)
    return seeds[0], torch.stack([src_index, dst_index]), edge_index[0], edge_ids[0]


def test_a_script_makes_the_link_loaders_batch():
    data, targets = plain_data(), torch.randint(60, (2, 10))
    loader = LinkNeighborLoader(data, [], targets, neg_sampling_ratio=2, subgraph_type="induced")
    with torch.random.fork_rng(devices=[]):
        batch = loader(range(10))
    graph = gb.Graph.from_pyg(data).native
    found = torch.jit.script(induced_link_batch)(graph, *targets, draw_key(None))
    expected = batch.n_id, batch.edge_label_index, batch.edge_index, batch.e_id
    assert batch.num_edges > 0
    torch.testing.assert_close(found, expected)


def seen_by(times: torch.Tensor, now: torch.Tensor):
    stored, scale = torch.ops.graphbolt.inclusive_times([times])
    return stored[0] < torch.ops.graphbolt.inclusive_bounds(now, scale)[:, None]


@pytest.mark.parametrize(
    "times",
    [[-(2**63), 2**63 - 1, 0, 2**63 - 2, 0], [3, -1, 4], [torch.inf, -torch.inf, -0.0, 0.0]],
)
def test_a_script_includes_a_seeds_own_time(times):
    times = torch.tensor(times)
    assert torch.equal(torch.jit.script(seen_by)(times, times), times <= times[:, None])


def test_induced_edges_of_a_repeated_node_start_at_its_first_occurrence():
    data = plain_data(nodes=2, edges=2)
    data.edge_index = torch.tensor([[0, 1], [1, 0]])
    batch = NeighborLoader(data, [], [1, 0, 1], subgraph_type="induced")(range(3))
    assert (batch.edge_index.tolist(), batch.e_id.tolist()) == ([[1, 0, 1], [0, 1, 2]], [0, 1, 0])


ONE, PLAIN = torch.tensor([1]), (0, 0, 0)
OTHER = gb.Graph.from_edges([0], [5]).native


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: ops.fixed_negatives(g, (0, 1, 0), ONE, 1), "does not run from node type 0"),
        (lambda g: ops.fixed_negatives(g, (0, 1, None), ONE, 1), "no node type 1"),
        (lambda g: ops.fixed_negatives(g, PLAIN, ONE + 1, 1), r"src\[0\] = 2 is out of range"),
        (lambda g: ops.fixed_negatives(g, PLAIN, ONE[:0], 1), "at least one target"),
        (lambda g: ops.fixed_negatives(g, PLAIN, ONE, -1), "count must be 0 or more"),
        (lambda g: ops.fixed_negatives(g, PLAIN, ONE, 2**60), "allocate"),
        (lambda g: ops.fixed_negatives(g, PLAIN, ONE, 1, times=ONE), "time and times together"),
        (lambda g: ops.fixed_negatives(g, PLAIN, ONE, 1, time="t", times=ONE), "'t'"),
        (lambda g: ops.fixed_negatives(g, PLAIN, ONE, 1, known=OTHER), "known pairs"),
        (lambda g: ops.fixed_negatives(g, PLAIN, ONE, 1, dst_table=torch.eye(2)), "weight_table"),
        (lambda g: ops.are_free_pairs(g, PLAIN, ONE, -ONE), r"dst\[0\] = -1 is out of range"),
        (lambda g: ops.index_targets(g, PLAIN, ONE, ONE[:0]), "dst has 0 elements"),
        (lambda g: ops.weight_table(g, 0, torch.tensor([1, torch.nan])), "must be finite"),
        (lambda g: ops.induced_edges(g, []), "nodes has 0 lists"),
        (lambda g: ops.fixed_links(ONE[:0], ONE[:0], None, ONE), "there are no targets"),
        (lambda g: ops.inclusive_bounds(ONE * torch.nan, ONE[:0]), "times holds NaN"),
        (lambda g: ops.inclusive_bounds(ONE, ONE.int()), "scale must be int64 or float64"),
    ],
)
def test_bad_arguments(call, message):
    error = IndexError if "out of range" in message else RuntimeError
    with pytest.raises(error, match=message):
        call(gb.Graph.from_edges([0], [1]).native)
