"""Graphs from SciPy's matrices and PyG's data."""

import numpy as np
import pytest
import scipy.sparse
import torch
from processes import run_script

from graphbolt import Graph

from_pyg, from_scipy = Graph.from_pyg, Graph.from_scipy

DENSE = np.array([[0, 2, 0, 0], [0, 0, 3, 0], [5, 7, 0, 0], [0, 0, 0, 0]])


@pytest.fixture
def pyg():
    if not hasattr(torch.jit, "script"):
        pytest.skip("PyG does not import on a torch with no torch.jit.script")
    return pytest.importorskip("torch_geometric")


def listed(graph, edge_type=None):
    return [ends.tolist() for ends in graph.edges(edge_type)]


def as_dense(graph):
    dense = np.zeros((graph.num_nodes, graph.num_nodes))
    np.add.at(dense, tuple(listed(graph)), graph.edge_attributes["weight"].numpy())
    return dense


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_every_scipy_format(form, kind):
    graph = from_scipy(getattr(scipy.sparse, f"{form}_{kind}")(DENSE))
    assert np.array_equal(as_dense(graph), DENSE)
    assert graph.sample_neighbors([1], 5, weight="weight").indices.tolist() == [0, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.bool_])
def test_stored_zeros_and_repeats_are_edges(dtype):
    values = np.array([1, 0, 1], dtype=dtype)
    graph = from_scipy(scipy.sparse.coo_array((values, ([2, 0, 2], [1, 1, 1])), shape=(3, 3)))
    assert listed(graph) == [[2, 0, 2], [1, 1, 1]]
    torch.testing.assert_close(graph.edge_attributes["weight"], torch.from_numpy(values))


@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_padding_makes_no_edges(kind):
    blocks = getattr(scipy.sparse, f"bsr_{kind}")(DENSE, blocksize=(2, 2))
    for matrix in (blocks, getattr(scipy.sparse, f"dia_{kind}")(DENSE)):
        assert matrix.nnz > 4
        graph = from_scipy(matrix)
        assert graph.num_edges == 4
        assert np.array_equal(as_dense(graph), DENSE)


def test_an_empty_matrix():
    graph = from_scipy(scipy.sparse.csr_array((3, 3)))
    assert (graph.num_nodes, graph.num_edges) == (3, 0)


def test_what_is_refused():
    with pytest.raises(ValueError, match=r"square.*\(3, 4\).*from_typed_edges"):
        from_scipy(scipy.sparse.csr_array(DENSE[:3]))
    with pytest.raises(TypeError, match="not a ndarray"):
        from_scipy(DENSE)
    with pytest.raises(TypeError, match="not a dict"):
        from_pyg({})


def test_neither_library_is_imported():
    code = "import sys, graphbolt; print({'scipy', 'torch_geometric'} & set(sys.modules))"
    assert run_script(code) == "set()"


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_data(pyg, dtype):
    edge_index = torch.tensor([[2, 0, 1], [1, 2, 0]], dtype=dtype)
    data = pyg.data.Data(torch.rand(4, 2), pyg.EdgeIndex(edge_index), torch.rand(3, 5))
    data.title, data.scale, data.edge_label_index = "text", torch.tensor(1), edge_index
    data.y, data.bag = torch.zeros(1), torch.eye(4).to_sparse()
    graph = from_pyg(data)
    assert (graph.num_nodes, listed(graph)) == (4, edge_index.tolist())
    assert graph.edges()[0].dtype == dtype
    torch.testing.assert_close(graph.edge_attributes, {"edge_attr": data.edge_attr})
    assert list(graph.node_attributes) == ["x"]
    assert graph.node_attributes["x"].data_ptr() == data.x.data_ptr()


def test_as_many_edges_as_nodes(pyg):
    data = pyg.data.Data(torch.rand(2), torch.tensor([[0, 1], [1, 0]]), edge_time=torch.rand(2))
    graph = from_pyg(data)
    assert (list(graph.node_attributes), list(graph.edge_attributes)) == (["x"], ["edge_time"])


@pytest.mark.parametrize("form", [torch.tensor, np.array])
@pytest.mark.parametrize("name", ["time", "weight"])
def test_no_guess_with_as_many_edges_as_nodes(pyg, form, name):
    edges, values = torch.tensor([[1, 2, 0], [0, 1, 2]]), form([9, 1, 1])

    def convert(name):
        return from_pyg(pyg.data.Data(edge_index=edges, y=edges[0], num_nodes=3, **{name: values}))

    with pytest.raises(ValueError, match=f"as many.*'node_{name}' or 'edge_{name}'"):
        convert(name)
    for advised, seen in [(f"node_{name}", [0]), (f"edge_{name}", [])]:
        sample = convert(advised).sample_neighbors([0], 1, time=advised, times=[5])
        assert sample.edge_ids.tolist() == seen


@pytest.mark.filterwarnings("ignore:Sparse CS")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_adj_t(pyg, layout):
    adj_t = torch.tensor(DENSE.T).float().to_sparse(layout=layout)
    assert np.array_equal(as_dense(from_pyg(pyg.data.Data(adj_t=adj_t))), DENSE)


def test_hetero_data(pyg):
    data = pyg.data.HeteroData()
    with pytest.raises(ValueError, match="no edge types"):
        from_pyg(data)
    key = ("user", "buys", "item")
    data["user"].x, data["shop"].num_nodes = torch.rand(3, 2), 2
    data[key].edge_index, data[key].price = torch.tensor([[1, 0], [4, 2]]), torch.rand(2)
    graph = from_pyg(data)
    assert graph.node_types == {"user": 3, "shop": 2, "item": 5}
    assert listed(graph, key) == [[1, 0], [4, 2]]
    torch.testing.assert_close(graph.edge_attributes, {key: {"price": data[key].price}})
    assert torch.equal(graph.node_attributes["user"]["x"], data["user"].x)
    assert data.node_types == ["user", "shop"]


def test_dates_pass_through(pyg):
    when = np.array(["2024-01", "2024-12"], "M8[ns]")
    data = pyg.data.Data(edge_index=torch.tensor([[1, 2], [0, 0]]), t=when, num_nodes=3)
    june = np.array(["2024-06"], "M8[D]")
    assert from_pyg(data).sample_neighbors([0], -1, time="t", times=june).edge_ids.tolist() == [0]
