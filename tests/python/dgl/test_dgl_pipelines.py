"""DGL's own API on our library. `test_dgl.py` runs this file in an interpreter that has DGL."""

import io
import multiprocessing
import os
import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

dgl = sys.modules.get("dgl")
dgb = sys.modules.get("dgl.graphbolt")
__test__ = dgl is not None

FIXTURE = Path(__file__).resolve().parents[2] / "fixtures" / "dgl-2.1.0-graph.pt"
NODES = 40
SRC, DST = torch.randint(NODES, (2, 400), generator=torch.Generator().manual_seed(0))
TYPED = {
    "user:buys:item": (SRC[:250], DST[:250] % 15),
    "item:suits:user": (SRC[250:] % 15, DST[250:]),
}


@pytest.fixture
def graph():
    return dgb.from_dglgraph(dgl.graph((SRC, DST)), True, include_original_edge_id=True)


def items(tensors, names):
    return dgb.ItemSampler(dgb.ItemSet(tensors, names=names), batch_size=8)


def features():
    return dgb.BasicFeatureStore(
        {("node", None, "x"): dgb.TorchBasedFeature(torch.arange(NODES).float().view(-1, 1))}
    )


def check_layer(layer, src=SRC, dst=DST, etype=None):
    """Each sampled edge is the one that its id names. Returns the ids, columns and their sizes."""
    csc, ids = layer.sampled_csc, layer.original_edge_ids
    rows, columns = layer.original_row_node_ids, layer.original_column_node_ids
    if etype:
        source, _, target = etype.split(":")
        csc, ids, rows, columns = csc[etype], ids[etype], rows[source], columns[target]
    counts = csc.indptr.diff()
    assert rows[csc.indices].tolist() == src[ids].tolist()
    assert columns.repeat_interleave(counts).tolist() == dst[ids].tolist()
    return ids, columns, counts


def check_fanout(layer, fanout, src=SRC, dst=DST, etype=None):
    _, columns, counts = check_layer(layer, src, dst, etype)
    assert counts.tolist() == dst.bincount(minlength=NODES)[columns].clamp(max=fanout).tolist()


def check_node_batches(loader):
    seeds = []
    for batch in loader:
        seeds += batch.seed_nodes.tolist()
        assert batch.node_features["x"].view(-1).tolist() == batch.input_nodes.tolist()
        for layer, fanout in zip(batch.sampled_subgraphs, [3, 9], strict=True):
            check_fanout(layer, fanout)
    assert sorted(seeds) == list(range(NODES))


def node_pipe(graph, sampler="sample_neighbor", **options):
    pipe = getattr(items(torch.arange(NODES), "seed_nodes"), sampler)(graph, [3, 9], **options)
    return pipe.fetch_feature(features(), node_feature_keys=["x"]).copy_to("cpu")


@pytest.mark.parametrize("sampler", ["sample_neighbor", "sample_layer_neighbor"])
@pytest.mark.parametrize("deduplicate", [True, False])
def test_nodes(graph, sampler, deduplicate):
    check_node_batches(dgb.DataLoader(node_pipe(graph, sampler, deduplicate=deduplicate)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers(graph, method):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(method, force=True)
    try:
        shared = graph.copy_to_shared_memory(f"dgl-workers-{os.getpid()}")
        check_node_batches(
            dgb.DataLoader(node_pipe(shared), num_workers=2, persistent_workers=False)
        )
    finally:
        multiprocessing.set_start_method(before, force=True)


def test_labor_seeds_agree_and_seed_repeats():
    same = dgb.fused_csc_sampling_graph(
        torch.arange(NODES + 1) * 30, torch.arange(30).repeat(NODES)
    )

    def sources(sample):
        dgb.seed(3)
        return sample(torch.arange(NODES), torch.tensor([4])).sampled_csc.indices.tolist()

    assert len(set(sources(same.sample_layer_neighbors))) == 4
    assert len(set(sources(same.sample_neighbors))) > 20
    assert sources(same.sample_neighbors) == sources(same.sample_neighbors)


def test_links(graph):
    pairs = torch.stack([SRC, DST], dim=1)[:24]
    pipe = items(pairs, "node_pairs").sample_uniform_negative(graph, 2).sample_neighbor(graph, [-1])
    batches = list(dgb.DataLoader(pipe.transform(dgb.exclude_seed_edges)))
    for batch, targets in zip(batches, pairs.split(8), strict=True):
        ids, columns, _ = check_layer(batch.sampled_subgraphs[0])
        assert torch.equal(columns[torch.stack(batch.compacted_node_pairs, dim=1)], targets)
        assert torch.equal(columns[batch.compacted_negative_dsts], batch.negative_dsts)
        assert batch.negative_dsts.shape == (8, 2)
        excluded = torch.isin(SRC * NODES + DST, targets[:, 0] * NODES + targets[:, 1])
        expected = torch.isin(DST, columns) & ~excluded
        assert sorted(ids.tolist()) == expected.nonzero().view(-1).tolist()


def check_typed(graph):
    users = dgb.ItemSet(torch.arange(NODES, dtype=graph.indices.dtype), names="seed_nodes")
    pipe = dgb.ItemSampler(dgb.ItemSetDict({"user": users}), batch_size=8)
    fanouts = {"item:suits:user": 2, "user:buys:item": 5}
    fanout = torch.tensor([fanouts[etype] for etype in sorted(graph.edge_type_to_id)])
    batches = list(dgb.DataLoader(pipe.sample_neighbor(graph, [fanout, fanout])))
    assert len(batches) == 5
    for batch in batches:
        for etype, ends in TYPED.items():
            for layer in batch.sampled_subgraphs:
                check_fanout(layer, fanouts[etype], *ends, etype)
        assert batch.blocks[0].num_edges("buys") > 0


def test_typed():
    theirs = dgl.heterograph({tuple(etype.split(":")): ends for etype, ends in TYPED.items()})
    check_typed(dgb.from_dglgraph(theirs, include_original_edge_id=True))


@pytest.mark.parametrize("seeds", ["a", "b", "c"])
@pytest.mark.parametrize("sampler", ["neighbor", "layer", "repeats", "temporal", "all"])
@pytest.mark.filterwarnings("ignore:.*timestamp")
def test_blocks_where_a_type_is_no_source_or_no_destination(sampler, seeds):
    from dgl.nn import HeteroGraphConv, SAGEConv

    swap = [0, 1], [1, 0]
    theirs = dgl.heterograph({("a", "r", "a"): swap, ("a", "s", "b"): swap, ("c", "t", "a"): swap})
    graph, first = dgb.from_dglgraph(theirs), torch.tensor([0])
    fields = ((first, first), ("seed_nodes", "timestamp"))
    item_set = dgb.ItemSet(*fields) if sampler == "temporal" else dgb.ItemSet(first, "seed_nodes")
    pipe = dgb.ItemSampler(dgb.ItemSetDict({seeds: item_set}), batch_size=1)
    (batch,) = {
        "neighbor": lambda: pipe.sample_neighbor(graph, [-1, -1]),
        "layer": lambda: pipe.sample_layer_neighbor(graph, [-1, -1]),
        "repeats": lambda: pipe.sample_neighbor(graph, [-1, -1], deduplicate=False),
        "temporal": lambda: pipe.temporal_sample_neighbor(graph, [-1, -1]),
        "all": lambda: pipe.sample_in_subgraph(graph),
    }[sampler]()
    assert all(block.num_dst_nodes(seeds) >= 1 for block in batch.blocks)
    assert batch.input_nodes[seeds][0] == 0
    if seeds == "b":
        layer = HeteroGraphConv({name: SAGEConv(2, 2, "mean") for name in "rst"})
        full = {name: torch.rand(2, 2) for name in "abc"}
        sampled = {name: full[name][ids] for name, ids in batch.input_nodes.items()}
        for block in batch.blocks:
            # Nothing reaches type c, so it keeps its features.
            kept = sampled["c"][: block.num_dst_nodes("c")]
            sampled, full = layer(block, sampled) | {"c": kept}, full | layer(theirs, full)
        torch.testing.assert_close(sampled["b"], full["b"][:1])


def test_temporal(graph):
    # An edge's time is its id.
    graph.edge_attributes |= {"time": graph.edge_attributes[dgb.ORIGINAL_EDGE_ID]}
    pipe = items((torch.arange(NODES), torch.arange(NODES) * 10), ("seed_nodes", "timestamp"))
    with pytest.warns(UserWarning, match="timestamp"):
        batches = list(pipe.temporal_sample_neighbor(graph, [-1], edge_timestamp_attr_name="time"))
    ids = torch.cat([check_layer(batch.sampled_subgraphs[0])[0] for batch in batches])
    assert sorted(ids.tolist()) == (torch.arange(400) < DST * 10).nonzero().view(-1).tolist()


def test_shared_memory(graph):
    name = f"dgl-shared-{os.getpid()}"
    owner = graph.copy_to_shared_memory(name)
    loaded = dgb.load_from_shared_memory(name)
    check_node_batches(node_pipe(loaded))
    owner.indices[0] = -5
    assert loaded.indices[0] == -5 != graph.indices[0]


def test_dgls_layers_run_on_the_blocks(graph):
    from dgl.nn import SAGEConv

    (block,) = next(iter(items(torch.arange(8), "seed_nodes").sample_neighbor(graph, [-1]))).blocks
    layer, x = SAGEConv(4, 2, "mean"), torch.rand(NODES, 4, requires_grad=True)
    sampled, full = layer(block, x[block.srcdata[dgl.NID]]), layer(dgl.graph((SRC, DST)), x)[:8]
    torch.testing.assert_close(sampled, full)
    torch.testing.assert_close(*(torch.autograd.grad(out.sum(), x) for out in (sampled, full)))


def write_edges(folder, name, form, src, dst):
    path = f"{name}.csv" if form == "csv" else f"{name}.npy"
    if form == "csv":
        np.savetxt(folder / path, np.stack([src, dst], axis=1), fmt="%d", delimiter=",")
    else:
        np.save(folder / path, np.stack([src, dst]))
    return {"format": form, "path": path}


def on_disk(folder, **metadata):
    import yaml

    (folder / "metadata.yaml").write_text(yaml.dump({"dataset_name": "toy", **metadata}))
    return dgb.OnDiskDataset(str(folder), include_original_edge_id=True).load()


@pytest.mark.parametrize("form", ["csv", "numpy"])
@pytest.mark.parametrize("presorted", [False, True])
def test_on_disk(tmp_path, form, presorted):
    order = DST.argsort() if presorted else torch.arange(400)
    src, dst = SRC[order], DST[order]
    torch.save(torch.arange(NODES) * 2.0, tmp_path / "x.pt")
    np.save(tmp_path / "train.npy", np.arange(8))
    train = [{"data": [{"name": "seed_nodes", "format": "numpy", "path": "train.npy"}]}]
    dataset = on_disk(
        tmp_path,
        graph={"nodes": [{"num": NODES}], "edges": [write_edges(tmp_path, "e", form, src, dst)]},
        feature_data=[{"domain": "node", "name": "x", "format": "torch", "path": "x.pt"}],
        tasks=[{"name": "classes", "num_classes": 3, "train_set": train}],
    )
    assert dataset.tasks[0].metadata == {"name": "classes", "num_classes": 3}
    pipe = dgb.ItemSampler(dataset.tasks[0].train_set, 8).sample_neighbor(dataset.graph, [9])
    (batch,) = dgb.DataLoader(pipe.fetch_feature(dataset.feature, ["x"]))
    check_fanout(batch.sampled_subgraphs[0], 9, src, dst)
    assert batch.node_features["x"].view(-1).tolist() == (batch.input_nodes * 2).tolist()


@pytest.mark.parametrize("form", ["csv", "numpy"])
def test_typed_on_disk(tmp_path, form):
    nodes = [{"type": "user", "num": NODES}, {"type": "item", "num": 15}]
    edges = [
        {"type": etype, **write_edges(tmp_path, etype[0], form, *ends)}
        for etype, ends in TYPED.items()
    ]
    check_typed(on_disk(tmp_path, graph={"nodes": nodes, "edges": edges}).graph)


def dataset_with_edge_attributes(folder, typed):
    """Each edge's attribute is its two ends, in the ids of the whole graph."""
    starts = {"item": 0, "user": 15}
    nodes = [{"type": "user", "num": NODES}, {"type": "item", "num": 15}]
    graph = {"nodes": nodes if typed else [{"num": NODES}], "edges": [], "feature_data": []}
    for etype, (src, dst) in (TYPED if typed else {"item:to:item": (SRC, DST)}).items():
        source, name, target = etype.split(":")
        named = {"type": etype} if typed else {}
        graph["edges"].append(named | write_edges(folder, name, "numpy", src, dst))
        np.save(
            folder / f"{name}-pair.npy", np.stack([src + starts[source], dst + starts[target]], 1)
        )
        attribute = {"domain": "edge", "name": "pair", "format": "numpy"}
        graph["feature_data"].append(named | attribute | {"path": f"{name}-pair.npy"})
    return on_disk(folder, graph=graph)


def check_pairs(graph):
    ends = torch.stack([graph.indices, torch.repeat_interleave(graph.csc_indptr.diff())], dim=1)
    assert graph.edge_attributes["pair"].tolist() == ends.tolist()


@pytest.mark.parametrize("typed", [False, True])
def test_on_disk_attributes_stay_on_their_edges(tmp_path, typed):
    graph = dataset_with_edge_attributes(tmp_path, typed).graph
    check_pairs(graph)
    assert sorted(graph.edge_attributes) == [dgb.ORIGINAL_EDGE_ID, "pair"]
    graph = dgb.OnDiskDataset(str(tmp_path)).load().graph
    check_pairs(graph)
    assert list(graph.edge_attributes) == ["pair"]


def test_a_dataset_that_dgl_alone_preprocessed_is_not_trusted(tmp_path, monkeypatch, capsys):
    module = sys.modules["dgl.graphbolt.impl.ondisk_dataset"]
    with monkeypatch.context() as patch:
        name = "_graph_data_to_fused_csc_sampling_graph"
        patch.setattr(module, name, getattr(module, name).__wrapped__)
        dataset_with_edge_attributes(tmp_path, typed=False)
    with pytest.raises(ValueError, match="force_preprocess=True"):
        dgb.OnDiskDataset(str(tmp_path), True, force_preprocess=False)
    check_pairs(dgb.OnDiskDataset(str(tmp_path), True).load().graph)
    capsys.readouterr()
    check_pairs(dgb.OnDiskDataset(str(tmp_path), True).load().graph)
    assert "already preprocessed" in capsys.readouterr().out


def test_sparse_builds_and_converts():
    import dgl.sparse as sparse

    matrix = sparse.from_coo(torch.tensor([2, 0, 2]), torch.tensor([1, 3, 0]), torch.arange(3) + 7)
    dense = [[0, 0, 0, 8], [0, 0, 0, 0], [9, 7, 0, 0]]
    assert matrix.to_dense().tolist() == matrix.T.float().to_dense().T.tolist() == dense
    assert [part.tolist() for part in matrix.csc()] == [[0, 1, 2, 2, 3], [2, 2, 0], [2, 0, 1]]
    for build, form in [(sparse.from_csr, matrix.csr()), (sparse.from_csc, matrix.csc())]:
        assert build(*form[:2], matrix.val[form[2]]).to_dense().tolist() == dense


def test_a_graph_pickled_by_dgls_own_library():
    check = runpy.run_path(str(FIXTURE.with_suffix(".py")))["check"]
    graph = torch.load(FIXTURE)
    check(graph)
    check(pickle.loads(pickle.dumps(graph)))
    # Saved again, it names nothing of ours.
    assert b"graphbolt.dgl" not in pickle.dumps(graph)


class TestWhereWeDiffer:
    def test_the_rest_of_sparse_says_why_it_fails(self):
        import dgl.sparse as sparse

        matrix = dgl.graph(([0, 1], [1, 0])).adj()
        for call in [lambda: matrix @ torch.ones(2), matrix.coalesce, matrix.sum]:
            with pytest.raises(NotImplementedError, match="needs DGL's own sparse library"):
                call()
        with pytest.raises(ValueError, match="each of 2 entries"):
            sparse.val_like(matrix, torch.ones(3))
        with pytest.raises(ValueError, match=r"\(2, N\)"):
            sparse.spmatrix(torch.zeros(3, 2).long())
        with pytest.raises(RuntimeError, match="5"):
            sparse.spmatrix(torch.tensor([[0], [5]]), shape=(2, 2))

    def test_torch_load_still_refuses_other_objects(self):
        import graphbolt

        def round_trip(value):
            file = io.BytesIO()
            torch.save(value, file)
            return torch.load(io.BytesIO(file.getvalue()))

        native = graphbolt.Graph.from_edges([0], [1]).native
        for value, cause in [(native, "Graph is not allowed"), (Path(), "Unsupported global")]:
            with pytest.raises(pickle.UnpicklingError, match=cause):
                round_trip(value)
        with torch.serialization.safe_globals([torch.ScriptObject]):
            assert round_trip(native).edge_counts() == [1]
        assert torch.load(FIXTURE).total_num_edges == 7

    def test_the_limit_that_the_loader_sets_beside_a_gpu(self):
        assert torch.ops.graphbolt.set_max_uva_threads(6144) is None
