"""The sampler of ``graphbolt.pyg`` is one of PyG's, and keeps up with settings and writes."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import torch
from pyg_support import WRITES, Data, HeteroData, assert_is_part_of, plain_data, pyg, typed_data

from graphbolt.pyg import NeighborLoader


def star(typed=False, form=torch.tensor):
    """Edge ``i``, of time ``i`` and weight 1, runs from node ``i + 1`` to node 0."""
    fields = {"edge_index": torch.tensor([[1, 2, 3, 4], [0] * 4])}
    fields |= {"t": form([0, 1, 2, 3]), "w": form([1.0] * 4)}
    if not typed:
        return Data(num_nodes=5, **fields)
    return HeteroData({WRITES: fields}, author={"num_nodes": 5}, paper={"num_nodes": 1})


def star_loader(data, fanout=-1, **options):
    seeds = [0] if isinstance(data, Data) else ("paper", [0])
    return NeighborLoader(data, [fanout], seeds, [2] if "time_attr" in options else None, **options)


def seen(loader):
    return sorted(next(iter(loader)).edge_stores[0].e_id.tolist())


@pytest.mark.filterwarnings("ignore:Using 'NeighborSampler' without")
@pytest.mark.parametrize("typed", [False, True])
def test_it_has_the_attributes_and_arguments_of_pygs(typed):
    data = star(typed)
    ours, theirs = star_loader(data).node_sampler, pyg.sampler.NeighborSampler(data, [-1])
    assert isinstance(ours, type(theirs))
    for name in dir(theirs):
        if name.startswith("_") or name in ("perm", "edge_permutation"):
            continue
        mine, expected = getattr(ours, name), getattr(theirs, name)
        if inspect.ismethod(mine):
            assert [*inspect.signature(mine).parameters] == [
                *inspect.signature(expected).parameters
            ]
        else:
            assert repr(mine) == repr(expected), name
    names = [list(inspect.signature(type(it)).parameters) for it in (ours, theirs)]
    assert names[0][: len(names[1])] == names[1]


def test_a_shared_sampler_is_shared_and_a_copy_is_not():
    sampler = star_loader(star(), 1).node_sampler
    shared = star_loader(star(), neighbor_sampler=sampler, seed=0)
    copied = star_loader(star(), neighbor_sampler=copy.copy(sampler))
    sampler.num_neighbors = [3]
    assert shared.node_sampler is sampler
    assert (len(seen(shared)), len(seen(copied))) == (3, 1)


def test_loaders_that_share_a_sampler_keep_their_own_draws():
    data = plain_data()
    alone, first = (NeighborLoader(data, [2], seed=1) for _ in "ab")
    other = NeighborLoader(data, [2], neighbor_sampler=first.node_sampler, seed=2)
    for _ in range(2):
        assert other(range(60)).e_id.tolist() != (expected := alone(range(60)).e_id.tolist())
        assert first(range(60)).e_id.tolist() == expected


def test_setting_temporal_strategy():
    loader = star_loader(star(), 1, time_attr="t")
    loader.node_sampler.temporal_strategy = "last"
    assert [seen(loader) for _ in range(20)] == [[2]] * 20
    with pytest.raises(ValueError, match="temporal_strategy"):
        loader.node_sampler.temporal_strategy = "first"


@pytest.mark.parametrize("typed", [False, True])
def test_setting_weights_and_times(typed):
    loader = star_loader(star(typed))
    sampler = loader.node_sampler
    weights, times = torch.tensor([1.0, 0, 1, 1]), torch.tensor([5, 0, 0, 0, 9])
    sampler.edge_weight = {"__".join(WRITES): weights} if typed else weights
    assert seen(loader) == [0, 2, 3]
    sampler.node_time = {"author": times, "paper": times[:1]} if typed else times
    assert seen(loader) == [0, 2]
    sampler.node_time = sampler.edge_weight = None
    assert seen(loader) == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", ["directional", "induced"])
@pytest.mark.parametrize("make", [plain_data, typed_data])
def test_sampling_backward_follows_out_edges(make, kind):
    data = make()
    typed = isinstance(data, HeteroData)
    loader = NeighborLoader(data, [-1], ("author", [3]) if typed else [3], subgraph_type=kind)
    loader.node_sampler.sample_direction = "backward"
    batch = loader([0])
    assert_is_part_of(data, batch)
    whole, part = (data[WRITES], batch[WRITES]) if typed else (data, batch)
    leaving = (whole.edge_index[0] == 3).nonzero().view(-1).tolist()
    assert sorted(part.e_id[part.edge_index[0] == 0].tolist()) == leaving != []


@pytest.mark.skipif(
    "orig_row" not in pyg.sampler.SamplerOutput.__dataclass_fields__, reason="needs PyG 2.7"
)
def test_keep_orig_edges():
    loader = star_loader(star(), subgraph_type="bidirectional")
    loader.node_sampler.keep_orig_edges = True
    batch = loader([0])
    assert (batch.num_edges, batch._orig_edge_index.shape) == (8, (2, 4))


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("form", [torch.tensor, np.array])
def test_a_write_to_a_time_or_a_weight_takes_effect(typed, form):
    data = star(typed, form)
    store, loader = data.edge_stores[0], star_loader(data, time_attr="t", weight_attr="w")
    assert seen(loader) == [0, 1, 2]
    store.t[1] = 9
    assert seen(loader) == [0, 2]
    store.w[0] = 0
    assert seen(loader) == [2]
    store.t = form([0, 0, 9, 0])
    assert seen(loader) == [1, 3]


def test_new_times_are_not_put_on_old_edges():
    data = star()
    loader = star_loader(data, time_attr="t")
    data.edge_index, data.t = data.edge_index.flip(1), data.t.flip(0)
    with pytest.raises(ValueError, match="Build a new loader"):
        seen(loader)


def test_a_pickled_sampler_is_built_again_only_after_a_write():
    data = star()
    data.t[0] = 0
    loader = star_loader(data, time_attr="t")
    sampler = pickle.loads(pickle.dumps(loader.node_sampler))
    assert sampler._graph is sampler.current_graph(thorough=True)
    data.t[0] = 9
    loader.node_sampler = pickle.loads(pickle.dumps(loader.node_sampler))
    assert seen(loader) == [1, 2]


def test_persistent_workers_get_settings_and_writes():
    data = star()
    loader = star_loader(data, 1, num_workers=1, persistent_workers=True)
    assert len(seen(loader)) == 1
    workers = loader._iterator
    assert len(seen(loader)) == 1
    assert loader._iterator is workers
    loader.node_sampler.num_neighbors = [-1]
    assert len(seen(loader)) == 4
    data.w[:] = 7
    assert next(iter(loader)).w.tolist() == [7] * 4
