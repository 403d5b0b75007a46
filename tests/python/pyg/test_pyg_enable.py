"""PyG's own neighbour samplers and loaders, after ``enable``."""

import copy
import inspect
import pickle

import pytest
import torch
from pyg_support import (
    CITES,
    WRITES,
    Data,
    HeteroData,
    as_stores,
    assert_is_part_of,
    enabled,  # noqa: F401
    pairs,
    plain_data,
    pyg,
    typed_data,
)

import graphbolt.pyg
from graphbolt.pyg._patches.enable import restore

pytestmark = pytest.mark.usefixtures("enabled")

NeighborLoader, LinkNeighborLoader = pyg.loader.NeighborLoader, pyg.loader.LinkNeighborLoader
NeighborSampler = pyg.sampler.NeighborSampler


def seeds(*nodes, **fields):
    return pyg.sampler.NodeSamplerInput(None, torch.tensor(nodes), **fields)


@pytest.mark.parametrize("make", [plain_data, typed_data])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"disjoint": True},
        {"subgraph_type": "induced"},
        {"num_workers": 2},
        {"transform_sampler_output": lambda out: out},
        {"num_workers": 1, "filter_per_worker": True, "transform": copy.copy},
    ],
)
def test_both_loaders_give_the_batches_of_the_drop_in_classes(make, options):
    data = make()
    nodes, links = (None, None) if make is plain_data else ("paper", WRITES)
    for name, inputs in [
        ("NeighborLoader", {"input_nodes": nodes}),
        ("LinkNeighborLoader", {"edge_label_index": links, "neg_sampling": "binary"}),
    ]:
        epochs = []
        for module in pyg.loader, graphbolt.pyg:
            torch.manual_seed(1)
            loader = getattr(module, name)(data, [3, 2], batch_size=32, **inputs, **options)
            assert type(loader) is getattr(module, name)
            epochs.append(list(loader))
        for theirs, ours in zip(*epochs, strict=True):
            assert_is_part_of(data, theirs)
            assert repr(theirs) == repr(ours)
            assert all(
                map(torch.equal, *([it.e_id for it in b.edge_stores] for b in (theirs, ours)))
            )


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_sample_and_the_attributes_count_the_edges_as_pyg_does(direction):
    data = plain_data()
    data.edge_weight = torch.rand(300)
    if direction == "backward" and not hasattr(pyg.sampler, "BidirectionalNeighborSampler"):
        pytest.skip("this PyG has no sample_direction")
    options = {"sample_direction": direction} if direction == "backward" else {}
    sampler = NeighborSampler(data, [4], weight_attr="edge_weight", **options)
    colptr, row, perm = sampler.colptr, sampler.row, sampler.edge_permutation
    col = torch.arange(60).repeat_interleave(colptr.diff())
    ends = [row, col] if direction == "forward" else [col, row]
    assert torch.stack(ends).equal(data.edge_index[:, perm])
    assert sampler.edge_weight.equal(data.edge_weight[perm])
    out = sampler.sample_from_nodes(seeds(3, 4, 5))
    assert out.node[torch.stack([out.row, out.col])].equal(data.edge_index[:, perm[out.edge]])

    sampler.edge_weight = (data.edge_attr % 2 == 0).float()[perm]
    assert (perm[sampler.sample_from_nodes(seeds(3, 4, 5)).edge] % 2 == 0).all()
    sampler.edge_weight.sub_(1).neg_()
    assert (perm[sampler.sample_from_nodes(seeds(3, 4, 5)).edge] % 2 == 1).all()


def test_typed_rows_are_sorted_by_time_and_sorted_edges_have_no_permutation():
    data = typed_data()
    data[WRITES].time = torch.randint(9, (90,))
    sampler = NeighborSampler(data, [4], time_attr="time")
    perm, name = sampler.perm[WRITES], sampler.to_rel_type[WRITES]
    assert sampler.row_dict[name].equal(data[WRITES].edge_index[0, perm])
    assert sampler.edge_time[name].equal(data[WRITES].time[perm])
    assert (data[WRITES].edge_index[1, perm] * 9 + sampler.edge_time[name]).diff().min() >= 0
    assert NeighborSampler(plain_data().sort(False), [4], is_sorted=True).perm is None


def test_an_int32_graph_gives_int32_positions_as_in_pyg():
    batch = next(iter(NeighborLoader(plain_data(torch.int32), [2], disjoint=True)))
    dtypes = [batch[name].dtype for name in ("n_id", "edge_index", "batch", "e_id")]
    assert dtypes == [torch.int32] * 3 + [torch.int64]


def test_a_negative_is_no_edge():
    data = plain_data(nodes=20, edges=250)
    edges = set(map(tuple, data.edge_index.t().tolist()))
    for batch in LinkNeighborLoader(data, [1], neg_sampling_ratio=2, batch_size=50):
        negatives = batch.n_id[batch.edge_label_index[:, batch.edge_label == 0]]
        assert edges.isdisjoint(map(tuple, negatives.t().tolist()))


def test_graphs_with_no_edges():
    links = torch.randint(9, (2, 4))
    for data, given in [
        (Data(num_nodes=9), links),
        (HeteroData(paper={"num_nodes": 9}), (("paper", "paper"), links)),
    ]:
        (batch,) = LinkNeighborLoader(data, [], edge_label_index=given, batch_size=4)
        assert batch.num_nodes == len(links.unique())


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_stores(layout):
    data = typed_data()
    data["paper"].time, data["author"].time = torch.arange(40), torch.arange(25)
    stores = as_stores(data, layout)
    for ours, theirs in zip(
        *(
            NeighborLoader(it, [-1], "paper", time_attr="time", batch_size=20)
            for it in (stores, data)
        ),
        strict=True,
    ):
        assert sorted(pairs(ours[CITES], *[ours["paper"]] * 2)) == sorted(
            pairs(theirs[CITES], *[theirs["paper"]] * 2)
        )
    (batch,) = LinkNeighborLoader(stores, [1], edge_label_index=CITES, batch_size=120)
    targets = batch["paper"].n_id[batch[CITES].edge_label_index]
    assert targets.equal(torch.stack([it[CITES] for it in stores[1].coo()[:2]]))


@pytest.mark.skipif(not hasattr(pyg.sampler, "BidirectionalNeighborSampler"), reason="PyG 2.6")
def test_the_bidirectional_sampler_numbers_the_edges_of_both_directions_alike():
    data = plain_data()
    sampler = pyg.sampler.BidirectionalNeighborSampler(data, [-1])
    batch = next(iter(pyg.loader.NodeLoader(data, sampler, torch.tensor([7]))))
    assert_is_part_of(data, batch)
    assert sorted(batch.e_id) == (data.edge_index == 7).any(0).nonzero().view(-1).tolist()


def test_a_subclass_can_use_any_name_and_override_any_step():
    class Logged(NeighborSampler):
        def __init__(self, data):
            self.settings = self._graph = self.node_type = []
            super().__init__(data, [2])
            self.num_nodes = data.num_nodes

        def _sample(self, seed, seed_time=None, **kwargs):
            self.settings.append(seed.tolist())
            return super()._sample(seed, seed_time, **kwargs)

    data = plain_data()
    sampler = Logged(data)
    for batch in pyg.loader.NodeLoader(data, sampler, [4, 5, 6], batch_size=2):
        assert_is_part_of(data, batch)
    assert sampler.settings == [[4, 5], [6]]
    with pytest.raises(AttributeError, match="row cannot be replaced"):
        sampler.row = sampler.row.flip(0)


def test_a_sampler_of_the_users_own_is_served_by_pyg():
    class Alone(pyg.sampler.BaseSampler):
        sample_from_edges = None

        def sample_from_nodes(self, inputs):
            none, metadata = inputs.node[:0], (inputs.input_id, None)
            return pyg.sampler.SamplerOutput(inputs.node, none, none, none, metadata=metadata)

    loader = pyg.loader.NodeLoader(plain_data(), Alone(), torch.tensor([4, 5]), batch_size=2)
    assert [batch.x.tolist() for batch in loader] == [[4, 5]]
    assert "_graphbolt" not in vars(loader)


@pytest.mark.filterwarnings("ignore:Using 'NeighborSampler' without")
def test_nothing_else_changes():
    flags = {name: it for name, it in vars(pyg.typing).items() if name.startswith("WITH_")}
    signatures = [inspect.signature(it) for it in (NeighborSampler, pyg.loader.NodeLoader)]
    restore()
    assert signatures == [inspect.signature(it) for it in (NeighborSampler, pyg.loader.NodeLoader)]
    assert flags.items() <= vars(pyg.typing).items()
    earlier = NeighborSampler(plain_data(), [2])
    row = earlier.row
    graphbolt.pyg.enable()
    assert earlier.row is row
    assert earlier.num_neighbors.values == [2]
    assert not hasattr(torch.ops.pyg, "neighbor_sample") or pyg.typing.WITH_PYG_LIB


def test_unpickling_enables():
    data = plain_data()
    pickled = pickle.dumps(NeighborLoader(data, [2], batch_size=60))
    restore()
    (batch,) = pickle.loads(pickled)
    assert_is_part_of(data, batch)


def test_lightnings_data_modules():
    pytest.importorskip("pytorch_lightning")
    from torch_geometric.data.lightning import LightningLinkData, LightningNodeData

    data, ids = plain_data(), torch.arange(8)
    options = {"num_neighbors": [1], "batch_size": 8, "eval_loader_kwargs": {"num_neighbors": [-1]}}
    module = LightningNodeData(data, ids, input_val_nodes=ids, **options)
    (few,), (full,) = module.train_dataloader(), module.val_dataloader()
    assert few.num_edges <= 8 < full.num_edges == (data.edge_index[1] < 8).sum()
    module = LightningLinkData(data, data.edge_index[:, :8], **options)
    assert_is_part_of(data, next(iter(module.train_dataloader())))


def test_an_unknown_version_works_or_is_refused_at_once(monkeypatch):
    restore()
    monkeypatch.setattr(pyg, "__version__", "3.1.0")
    state = torch.get_rng_state()
    graphbolt.pyg.enable()
    assert state.equal(torch.get_rng_state())
    assert len(list(NeighborLoader(plain_data(), [1], batch_size=30))) == 2

    restore()
    construct = NeighborSampler.__init__
    with monkeypatch.context() as changes:
        changes.setattr(NeighborSampler, "__init__", lambda self, data, heat=0: None)
        with pytest.raises(RuntimeError, match=r"PyG 3.1.0: .* new arguments \['heat'\]"):
            graphbolt.pyg.enable()
    monkeypatch.setattr(pyg.loader.GraphSAINTSampler, "__init__", lambda self, *_, **options: None)
    with pytest.raises(RuntimeError, match=r"cannot serve PyG 3\.1\.0"):
        graphbolt.pyg.enable()
    assert NeighborSampler.__init__ is construct


def test_times_and_weights_that_replace_the_datas_are_not_sampled_by_as_in_pyg():
    data = Data(
        edge_index=torch.tensor([[1, 2], [0, 0]]), time=torch.tensor([0, 1, 9]), num_nodes=3
    )
    options = {"input_nodes": torch.tensor([0]), "input_time": torch.tensor([5])}
    loader = pyg.loader.NeighborLoader(data, [-1], time_attr="time", **options)
    data.time = data.time / 9
    assert next(iter(loader)).n_id.tolist() == [0, 1]
    loader.node_sampler.num_neighbors.values[0] = 0
    assert next(iter(loader)).n_id.tolist() == [0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_a_local_graph_store_is_served():
    from torch_geometric.distributed import LocalFeatureStore, LocalGraphStore

    features, graph = LocalFeatureStore(), LocalGraphStore()
    features.put_tensor(torch.rand(3, 2), group_name=None, attr_name="x")
    graph.put_edge_index(torch.tensor([[1], [0]]), edge_type=None, layout="coo", size=(3, 3))
    graph.meta = {"is_hetero": False}
    assert NeighborSampler((features, graph), [2]).sample_from_nodes(seeds(0)).node.tolist() == [
        0,
        1,
    ]
