"""read_edges on Matrix Market, Parquet and real files."""

import csv
import datetime
import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import torch
from real_data import DATA

from graphbolt import read_edges
from graphbolt._io.files import parquet

REAL = DATA / "edge-lists"


def pairs(graph):
    src, dst = (graph.node_names[end.numpy()].tolist() for end in graph.edges())
    return list(zip(src, dst, strict=True))


@pytest.fixture
def matrix(tmp_path):
    def read(kind, body, **options):
        (tmp_path / "m").write_text(f"%%MatrixMarket matrix {kind}\n%a comment\n{body}")
        return read_edges(tmp_path / "m", **options)

    return read


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("field", ["real", "integer"])
def test_matrices_against_scipy(tmp_path, field, symmetry):
    io, sparse = pytest.importorskip("scipy.io"), pytest.importorskip("scipy.sparse")
    rng = np.random.default_rng(0)
    dense = rng.integers(-9, 9, (12, 12)) * (rng.random((12, 12)) < 0.3)
    dense = dense + {"general": 0, "symmetric": 1, "skew-symmetric": -1}[symmetry] * dense.T
    dense = dense / 4 if field == "real" else dense
    io.mmwrite(tmp_path / "m.mtx", sparse.coo_matrix(dense), field=field, symmetry=symmetry)
    (tmp_path / "m.gz").write_bytes(gzip.compress((tmp_path / "m.mtx").read_bytes()))
    graph = read_edges(tmp_path / "m.gz")
    found = torch.zeros(12, 12).double()
    found.index_put_(graph.edges(), graph.edge_attributes["weight"], accumulate=True)
    assert found.tolist() == dense.tolist()


def test_a_symmetric_matrix_is_mirrored_once(matrix):
    for undirected in (False, True):
        graph = matrix("coordinate pattern symmetric", "4 4 2\n2 1\n3 3\n", undirected=undirected)
        assert pairs(graph) == [(2, 1), (3, 3), (1, 2)]
        assert graph.node_names.tolist() == [1, 2, 3, 4]
        assert graph.edge_attributes == {}
    graph = matrix("coordinate pattern general", "2 2 1\n2 1\n", undirected=True)
    assert pairs(graph) == [(2, 1), (1, 2)]
    assert matrix("coordinate real symmetric", "2 2 0\n").num_nodes == 2


@pytest.mark.parametrize(
    ("kind", "body", "options", "message"),
    [
        ("array real general", "1 1\n1\n", {}, "line 1: .*dense"),
        ("coordinate complex hermitian", "1 1 0\n", {}, "line 1: .*complex"),
        ("coordinate real", "1 1 0\n", {}, "line 1: the banner"),
        ("coordinate real general", "2 2\n", {}, "line 3: the counts"),
        ("coordinate pattern general", f"{10**12} {10**12} 1\n1 2\n", {}, "memory"),
        ("coordinate real general", "2 3 0\n", {}, "line 3: .*2 by 3.*from_typed_edges"),
        ("coordinate real general", "2 2 1\n1 2\n", {}, "line 4: .*2 fields, not 3"),
        ("coordinate pattern general", "2 2 2\n1 2\n", {}, "line 3: .*truncated"),
        ("coordinate pattern general", "2 2 1\n1 2\n\n2 1\n", {}, "line 3: 2 entries follow"),
        ("coordinate pattern general", "2 2 1\n0 1\n", {}, "line 4: .*from 1 to 2"),
        ("coordinate pattern symmetric", "2 2 2\n1 2\n2 1\n", {}, "one triangle"),
        ("coordinate pattern general", "2 2 0\n", {"weight": 2}, "weight= does not apply"),
        ("coordinate real general", "2 2 0\n", {"weight": 0}, "weight= does not apply"),
        ("coordinate real general", "2 2 0\n", {"nodes": "text"}, "nodes= does not apply"),
        ("coordinate pattern general", "2 2 0\n", {"src": 0}, "src= does not apply"),
        ("coordinate pattern general", "2 2 0\n", {"num_nodes": 3}, "num_nodes= does not apply"),
    ],
)
def test_refused_matrices(matrix, kind, body, options, message):
    with pytest.raises(ValueError, match=message):
        matrix(kind, body, **options)


def test_a_matrix_without_its_banner(tmp_path):
    (tmp_path / "m.mtx").write_text("2 2 1\n1 2 5\n")
    with pytest.raises(ValueError, match="banner is missing"):
        read_edges(tmp_path / "m.mtx")
    assert pairs(read_edges(tmp_path / "m.mtx", skip_lines=1)) == [(1, 2)]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 2)

    def read(columns, change=bytes, **options):
        pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t", row_group_size=3)
        (tmp_path / "t").write_bytes(change((tmp_path / "t").read_bytes()))
        return read_edges(tmp_path / "t", **options)

    return read


@pytest.mark.parametrize(
    ("column", "names"),
    [
        (pa.array([5, 9, 5, 7], pa.int8()), [5, 9, 5, 7]),
        (pa.array([5.0, 9, 5, 7]), [5, 9, 5, 7]),
        (pa.array([5, 9, 5, 2**63], pa.uint64()), ["5", "9", "5", str(2**63)]),
        (pa.array(["5", "NA", "#", "07"], pa.large_string()), ["5", "NA", "#", "07"]),
        (pa.array(["a", "b", "a", "c"]).dictionary_encode(), ["a", "b", "a", "c"]),
        (pa.array([], pa.int64()), []),
    ],
)
@pytest.mark.parametrize("change", [bytes, gzip.compress])
def test_parquet_names(table, column, names, change):
    graph = table({"a": column, "b": column[::-1]}, change)
    assert pairs(graph) == list(zip(names, names[::-1], strict=True))


@pytest.mark.parametrize(
    "time", [86400, datetime.date(1970, 1, 2), datetime.datetime(1970, 1, 2), "1970-01-02"]
)
def test_parquet_attributes(table, time):
    columns = {"w": [2, None], "t": [time] * 2, "to": [1, 2], "from": [0, 1]}
    graph = table(columns, weight="w", time=1, missing_weight=0.5)
    assert pairs(graph) == [(0, 1), (1, 2)]
    assert graph.edge_attributes["weight"].tolist() == [2, 0.5]
    assert graph.edge_attributes["time"].tolist() == [86400] * 2


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"b": [0, 1, 2, None]}, {}, "row 4: dst is missing"),
        ({"b": [0, 1, 2.5, 3]}, {}, "row 3: dst 2.5 is not an integer"),
        ({"b": [[0]] * 4}, {}, "row 1: dst .* is not an integer"),
        ({"b": [b"\xff" * 16] * 4}, {"src": 0, "dst": 1}, "row 1: dst .*UTF-8"),
        ({"b": pa.array([0, 1, 2, 2**63], pa.decimal128(38))}, {"nodes": "numbers"}, "64 bits"),
        ({"w": [[0]] * 4}, {"weight": "w"}, "row 1: weight .* is not a number"),
        ({"w": [1, 1, 1, None]}, {"weight": "w"}, "row 4: weight is missing"),
        ({}, {"weight": "w"}, r"\['a', 'b'\]"),
        ({}, {"delimiter": ","}, "delimiter= does not apply"),
        ({}, {"change": lambda data: data[:-20]}, "truncated or damaged"),
    ],
)
def test_refused_parquet(table, columns, options, message):
    with pytest.raises(ValueError, match=message):
        table({"a": [0, 1, 2, 3], "b": [0, 1, 2, 3]} | columns, **options)


def test_missing_weight_without_weights_is_refused(table, matrix):
    with pytest.raises(ValueError, match="missing_weight= has no effect"):
        table({"a": [0], "b": [1]}, missing_weight=1)
    with pytest.raises(ValueError, match="missing_weight= has no effect"):
        matrix("coordinate pattern general", "2 2 1\n2 1\n", missing_weight=1)


def test_a_parquet_column_that_may_be_a_label_is_refused(table):
    columns = {"a": [0], "b": [2], "target": [1]}
    with pytest.raises(ValueError, match="pass src= and dst="):
        table(columns)
    assert pairs(table(columns, src="a", dst="b")) == [(0, 2)]


def real(name):
    if not (REAL / name).exists():
        pytest.skip(f"edge-lists/{name} is not among the real graphs; set GRAPHBOLT_DATA")
    return REAL / name


@pytest.mark.parametrize(
    ("name", "layout", "num_edges"),
    [
        ("as20graph.txt", {}, 26_467),
        ("twitch-ptbr.csv", {"delimiter": ",", "skiprows": 1}, 31_299),
        ("bitcoin-alpha-signed.csv", {"delimiter": ",", "skiprows": 1}, 14_124),
        ("collegemsg-head.txt", {}, 5000),
    ],
)
def test_real_integers(name, layout, num_edges):
    expected = np.loadtxt(real(name), np.int64, usecols=(0, 1), **layout)
    graph = read_edges(real(name))
    assert (graph.num_nodes, graph.num_edges) == (len(np.unique(expected)), num_edges)
    assert np.array_equal(pairs(graph), expected)


def test_real_attributes():
    path = real("bitcoin-alpha-signed.csv")
    with pytest.raises(ValueError, match="line 1227: weight is missing"):
        read_edges(path, weight="sign")
    weights = read_edges(path, weight="sign", missing_weight=np.nan).edge_attributes["weight"]
    assert weights.isnan().sum() == 43
    path = real("collegemsg-head.txt")
    assert np.array_equal(read_edges(path, time=2).edge_attributes["time"], np.loadtxt(path)[:, 2])


def test_real_names():
    path = real("openflights-routes-head.dat")
    expected = [(row[2], row[4]) for row in csv.reader(path.read_text().splitlines())]
    assert pairs(read_edges(path, src=2, dst=4)) == expected
    with pytest.raises(ValueError, match=r"line 1: .*pass src= and dst="):
        read_edges(path)
    with pytest.raises(ValueError, match=r"line \d+: .*missing value"):
        read_edges(path, src=3, dst=5)


def test_real_matrix():
    graph = read_edges(real("chesapeake.mtx"))
    assert (graph.num_nodes, graph.num_edges) == (39, 340)


@pytest.mark.parametrize(
    ("name", "what"),
    [("karate.adjlist", "adjacency list"), ("lesmis-networkx.edgelist", "pass src= and dst=")],
)
def test_real_files_that_are_refused(name, what):
    with pytest.raises(ValueError, match=what):
        read_edges(real(name))


def test_parquet_ends_of_two_kinds_must_be_named(tmp_path):
    pyarrow.parquet.write_table(pa.table({"batch": ["x"], "u": [5], "v": [6]}), tmp_path / "t")
    with pytest.raises(ValueError, match="pass src= and dst="):
        read_edges(tmp_path / "t")
    assert pairs(read_edges(tmp_path / "t", src="u", dst="v")) == [(5, 6)]
