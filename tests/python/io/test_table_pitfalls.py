"""Ordinary tables that are easy to misread give the right graph, or an error that leads to it."""

from datetime import date, datetime, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import fails

import graphbolt as gb

TO = ("a", "to", "b")


@pytest.fixture
def file(tmp_path):
    def write(content):
        (path := tmp_path / "table").write_text(content)
        return path

    return write


def build(table, src="u", dst="v", unknown="error", **options):
    return gb.Graph.from_tables(
        edges={TO: gb.EdgeTable(table, src=src, dst=dst, **options)}, unknown=unknown
    )


def pairs(table, *ends, **options):
    g = build(table, *ends, **options)
    names = (
        g.node_names[it][ids.numpy()].tolist() for it, ids in zip("ab", g.edges(TO), strict=True)
    )
    return list(zip(*names, strict=True))


def times(values):
    g = build({"u": [1] * len(values), "v": [1] * len(values), "t": values}, time="t")
    return g.edge_attributes[TO]["time"].tolist()


def keys(table, key="k", **options):
    nodes = {
        "a": gb.NodeTable(table, key=key, **options),
        "b": gb.NodeTable({"to": []}, links={"to": "a"}),
    }
    return gb.Graph.from_tables(nodes).node_names["a"].tolist()


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        ('x,1,z\n#1001,2,"1 Elm St, NY"\n', "#1001"),
        ('#a1,2,"1 Elm St, NY"\n', "#a1"),
        ("#a1,b,c\n", "#a1"),
        ("x,1,z\n# 2 pencil,2,z\n", "# 2 pencil"),
        ("x,b,z\n% Arabica coffee,c,z\n", "% Arabica coffee"),
    ],
)
def test_a_row_that_starts_like_a_comment_is_not_lost(file, rows, name):
    path = file("u,v,note\n" + rows)
    with fails(ValueError, "may be a comment", "comment=''"):
        pairs(path)
    with fails(ValueError, "may be a comment", "comment=''"):
        gb.read_edges(path, src="u", dst="v")
    assert pairs(path, comment="")[-1][0] == name


def test_a_numbered_row_can_be_commented_out(file):
    assert pairs(file("u,v\n1,2\n# 3,4\n5,6\n")) == [(1, 2), (5, 6)]


@pytest.mark.parametrize(
    "content", ["to,n\nx,1\n,\ny,2\n,\n", 'to\nx\n""\ny\n""\n', "to\nx\n\ny\n\n"]
)
def test_an_empty_row_is_a_node_if_rows_have_no_key(file, content):
    g = gb.Graph.from_tables({"a": gb.NodeTable(file(content), links={"to": "b"})})
    assert (g.node_types["a"], g.edges(TO)[0].tolist()) == (4, [0, 2])
    assert keys(file(content), "to") == ["x", "y"]


def test_spaces_count_within_quotes(file):
    path = file('k,n\n"x ",1\n x ,"2 "\n" x",3\n"x""",4\n')
    assert keys(path, attributes=["n"]) == ["x ", "x", " x", 'x"']


def test_one_column_may_hold_spaces(file):
    assert keys(file("k\nann lee\nbo li\n")) == ["ann lee", "bo li"]
    assert keys(file("Customer ID\n1\n2\n"), "Customer ID") == [1, 2]


def test_the_top_of_an_edge_list_is_not_an_edge(file):
    path = file("3 3\n0 1\n1 2\n2 0\n")
    with fails(ValueError, "may be the counts", "skip_lines=1"):
        pairs(path, 0, 1)
    assert len(pairs(path, 0, 1, header=False)) == 4
    assert len(pairs(path, 0, 1, skip_lines=1, header=False)) == 3
    assert pairs(file("source,target\nann,target\n"), 0, 1) == [("ann", "target")]


def test_integers_as_r_writes_them(file):
    assert keys(file("k\n7\n1e+05\n1.5e+07\n")) == [7, 100_000, 15_000_000]
    assert keys(file("k\n100000\n1e+05\n")) == ["100000", "1e+05"]


@pytest.mark.parametrize("holder", [list, np.array, pd.Series])
def test_a_date_beside_a_time_of_day(holder):
    values = [
        date(1970, 1, 2),
        datetime(1970, 1, 2, 1),
        datetime(1970, 1, 2, 2, tzinfo=timezone.utc),
    ]
    assert times(holder(values)) == [86_400, 90_000, 93_600]
    assert times(holder(values[::-1])) == [93_600, 90_000, 86_400]


@pytest.mark.parametrize("unit", "YMWDhms")
def test_dates_in_any_unit(unit):
    values = np.array([1, 2], f"M8[{unit}]")
    assert times(values) == values.astype("M8[s]").astype(int).tolist()


def test_periods_are_not_read_as_their_numbers(tmp_path):
    frame = pd.DataFrame({"u": [1], "v": [2], "t": pd.PeriodIndex(["1970-02"], freq="M")})
    frame.to_parquet(path := tmp_path / "p")
    for table in (frame, path, pa.table(frame)):
        for role in ("time", "src"):
            with fails(ValueError, "'t'", "periods", ".dt.end_time"):
                build(table, **{role: "t"})
    with fails(ValueError, "periods"):
        gb.read_edges(path, src="u", dst="v", time="t")
    with fails(TypeError, "must hold integers"):
        build(frame).node_ids(frame.t, "a")
    assert times(frame.t.dt.end_time) == pytest.approx([59 * 86_400], abs=1e-3)


def test_a_dropped_row_needs_no_date():
    table = pd.DataFrame({"u": [None, 1], "v": [2, 2], "t": pd.to_datetime([None, "1970-01-02"])})
    with pytest.warns(UserWarning, match="dropped"):
        g = build(table, time="t", unknown="drop")
    assert g.edge_attributes[TO]["time"].tolist() == [86_400]
    with fails(ValueError, "column 't', row 0", "neither before nor after"):
        build(table.assign(u=1), time="t", unknown="drop")


def test_an_index_that_parquet_stores_as_a_range(tmp_path):
    frame = pd.DataFrame({"n": [1, 2, 3]}, pd.RangeIndex(10, 16, 2, name="k"))
    frame.to_parquet(path := tmp_path / "p", row_group_size=2)
    assert keys(path) == keys(path, attributes=["n"]) == [10, 12, 14]


def test_node_ids_takes_the_columns_that_a_table_may_have():
    g = build({"u": ["x", "y"], "v": [7, 9]})
    for kind in (pl.Categorical, pl.Enum(["y", "x"])):
        assert g.node_ids(pl.Series(["y", "x"], dtype=kind), "a").tolist() == [1, 0]
    for names in (pd.Series([9, None]).dropna(), [Decimal(9)]):
        assert g.node_ids(names, "b").tolist() == [1]
    for names in ([9.5], [2.0**53]):
        with fails(TypeError, "must hold integers"):
            g.node_ids(names, "b")
    with fails(ValueError, "one of its columns"):
        g.node_ids(pd.DataFrame({"v": [7]}), "b")


def test_polars_frames_that_arrow_cannot_take():
    frame = pl.DataFrame({"u": [1], "v": [2], "w": pl.Series([1], dtype=pl.Int128)})
    with fails(ValueError, "table ('a', 'to', 'b')", "leave it out"):
        build(frame)
    with fails(TypeError, "collect()"):
        build(lazy := frame.drop("w").lazy())
    assert pairs(lazy.collect()) == [(1, 2)]


def test_a_slip_in_a_type_name_makes_no_new_type():
    user = gb.NodeTable({"k": [1]}, key="k")
    nodes = {"user": user, "order": gb.NodeTable({"by": [1]}, links={"by": "Users"})}
    with fails(ValueError, "'Users', which has no table; write 'user'"):
        gb.Graph.from_tables(nodes)
    assert len(gb.Graph.from_tables(nodes | {"Users": user}).node_types) == 3


def test_the_call_for_two_kinds_of_node_keeps_the_weights(file):
    path = file("user,item,stars\n1,1,4.5\n")
    with pytest.raises(ValueError, match="two kinds") as caught:
        gb.read_edges(path, weight="stars")
    g = eval(str(caught.value).partition("or else call ")[2])
    assert g.edge_attributes["user", "to", "item"]["stars"].tolist() == [4.5]


def test_mistakes_in_asking_for_a_time():
    g = build({"u": [1], "v": [1], "t": [date(2017, 1, 1)]}, time="t")
    with fails(TypeError, "numpy.datetime64('2017-06-01')"):
        gb.NodeLoader(g, {"b": [0]}, [1], time="time", times="2017-06-01")
    with pytest.raises(RuntimeError, match=r'has \["time"\]'):
        g.sample_subgraph({"b": [0]}, [1], time="t", times=0)
    batch = g.sample_subgraph({"b": [0]}, [1], time="time", times=np.datetime64("2017-06-01"))
    assert batch.nodes["a"].tolist() == [0]
