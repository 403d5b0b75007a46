"""Graphs and checks for the tests of ``graphbolt.pyg``. Importing this skips them without PyG."""

import sys

import pytest
import torch

if not hasattr(torch.jit, "script"):
    pytest.skip("PyG does not import on a torch with no torch.jit.script", allow_module_level=True)
pyg = pytest.importorskip("torch_geometric")

Data, HeteroData = pyg.data.Data, pyg.data.HeteroData

CITES = ("paper", "cites", "paper")
WRITES = ("author", "writes", "paper")
WRITTEN = ("paper", "rev_writes", "author")


def random_edges(sources, targets, count, dtype=torch.int64):
    return torch.stack([torch.randint(size, (count,), dtype=dtype) for size in (sources, targets)])


def plain_data(dtype=torch.int64, nodes=60, edges=300):
    """Each feature is the id of its node or edge."""
    edge_index = random_edges(nodes, nodes, edges, dtype)
    return Data(x=torch.arange(nodes), edge_index=edge_index, edge_attr=torch.arange(edges))


def typed_data(dtype=torch.int64):
    data = HeteroData()
    data["paper"].x, data["author"].x = torch.arange(40), torch.arange(25)
    data[CITES].edge_index = random_edges(40, 40, 120, dtype)
    data[WRITES].edge_index = random_edges(25, 40, 90, dtype)
    data[WRITTEN].edge_index = data[WRITES].edge_index.flip(0)
    for store in data.edge_stores:
        store.edge_attr = torch.arange(store.num_edges)
    return data


def relations(data, batch):
    """For each edge type: the graph's store, the batch's, and the batch's at either end."""
    if isinstance(data, Data):
        return [(data, batch, batch, batch)]
    return [(data[key], batch[key], batch[key[0]], batch[key[2]]) for key in data.edge_types]


def assert_is_part_of(data, batch):
    for whole, part, source, target in relations(data, batch):
        row, col = part.edge_index
        ends = torch.stack([source.n_id[row], target.n_id[col]])
        assert ends.tolist() == whole.edge_index[:, part.e_id].tolist()
        assert part.edge_attr.tolist() == part.e_id.tolist()
        assert source.x.tolist() == source.n_id.tolist()
        if "batch" in source:
            assert source.batch[row].tolist() == target.batch[col].tolist()


def pairs(store, source=None, target=None):
    """A batch's edges in the graph's ids."""
    row, col = store.edge_index
    src, dst = (source or store).n_id[row], (target or store).n_id[col]
    return list(zip(src.tolist(), dst.tolist(), strict=True))


def as_stores(data, layout):
    from torch_geometric.testing import MyFeatureStore, MyGraphStore

    features, graph = MyFeatureStore(), MyGraphStore()
    is_typed = isinstance(data, HeteroData)
    for key, store in data.node_items() if is_typed else [(None, data)]:
        for name in ("x", "time"):
            features.put_tensor(store[name], group_name=key, attr_name=name, index=None)
    for key, store in data.edge_items() if is_typed else [(None, data)]:
        size = store.size()
        row, col = pyg.utils.sort_edge_index(store.edge_index, sort_by_row=layout == "csr")
        row = pyg.index.index2ptr(row, size[0]) if layout == "csr" else row
        col = pyg.index.index2ptr(col, size[1]) if layout == "csc" else col
        graph.put_edge_index((row, col), edge_type=key, layout=layout, size=size)
    return features, graph


@pytest.fixture
def enabled(monkeypatch):
    """PyG's own classes sample through graphbolt, for the length of one test."""
    from graphbolt.pyg import enable
    from graphbolt.pyg._patches.enable import restore

    monkeypatch.setattr(sys, "path", list(sys.path))
    enable()
    yield
    restore()
