"""`Graph.from_tables`: every kind of table gives the graph that a plain Python loop would."""

import datetime
import pickle
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from helpers import assert_same, fails

import graphbolt as gb
from graphbolt._io.tables import source

RATES, RATED = ("user", "rates", "film"), ("film", "rev_rates", "user")
BUYER, BOUGHT = ("order", "buyer", "user"), ("user", "rev_buyer", "order")
EPOCH = pd.Timestamp("2020-01-01")


def shop(seed=0, users=50, orders=120, ratings=300):
    rng = np.random.default_rng(seed)
    keys = [f"u{it}" for it in rng.permutation(users)]

    def dates(count):
        return EPOCH + pd.to_timedelta(rng.integers(100, size=count), unit="D")

    buyers = [None if rng.random() < 0.2 else keys[at] for at in rng.integers(users, size=orders)]
    return {
        "user": pd.DataFrame({"id": keys, "age": rng.integers(90, size=users), "note": "x"}),
        "order": pd.DataFrame({"placed": dates(orders), "buyer": buyers}),
        RATES: pd.DataFrame(
            {
                "who": rng.choice(keys, ratings),
                "what": rng.integers(10**12, 10**12 + 40, ratings),
                "at": dates(ratings),
                "stars": rng.integers(1, 11, ratings) / 2,
            }
        ),
    }


def build(tables, **options):
    return gb.Graph.from_tables(
        nodes={
            "user": gb.NodeTable(tables["user"], key="id", attributes=["age"]),
            "order": gb.NodeTable(tables["order"], time="placed", links={"buyer": "user"}),
        },
        edges={
            RATES: gb.EdgeTable(
                tables[RATES], src="who", dst="what", time="at", attributes=["stars"]
            )
        },
        **options,
    )


def contents(g):
    def listed(values):
        return {name: it.tolist() for name, it in values.items()}

    return {
        "names": {name: None if it is None else it.tolist() for name, it in g.node_names.items()},
        "edges": {key: [end.tolist() for end in g.edges(key)] for key in g.edge_types},
        "of nodes": {name: listed(it) for name, it in g.node_attributes.items()},
        "of edges": {key: listed(it) for key, it in g.edge_attributes.items()},
    }


def expected(tables):
    users, orders, ratings = tables.values()
    keys, films = list(users.id), sorted(set(ratings.what))
    links = [(row, keys.index(it)) for row, it in enumerate(orders.buyer) if isinstance(it, str)]
    edges = {
        BUYER: [list(end) for end in zip(*links, strict=True)],
        RATES: [[keys.index(it) for it in ratings.who], [films.index(it) for it in ratings.what]],
    }
    rated = {"stars": list(ratings.stars), "time": [it.timestamp() for it in ratings["at"]]}
    return {
        "names": {"user": keys, "order": None, "film": films},
        "edges": edges | {BOUGHT: edges[BUYER][::-1], RATED: edges[RATES][::-1]},
        "of nodes": {
            "user": {"age": list(users.age)},
            "order": {"time": [it.timestamp() for it in orders.placed]},
            "film": {},
        },
        "of edges": {BUYER: {}, BOUGHT: {}, RATES: rated, RATED: rated},
    }


def written(write, suffix):
    def convert(frame, stem):
        write(frame, path := stem.with_suffix(suffix))
        return path

    return convert


def in_parts(frame, folder):
    folder.mkdir()
    for part, start in enumerate(range(0, len(frame), 40)):
        frame[start : start + 40].to_parquet(folder / f"part-{part:03}.parquet", index=False)


def categorical(frame):
    """With categories that do not occur, and in another order than the rows'."""
    keys = [it for it in ("id", "buyer", "who", "what") if it in frame]
    spare = {it: [-1] if it == "what" else ["spare"] for it in keys}
    columns = {it: frame[it].astype("category").cat.add_categories(spare[it]) for it in keys}
    return frame.assign(**columns)


KINDS = {
    "pandas": lambda frame, _: frame,
    "objects": lambda frame, _: frame.astype(object),
    "nullable": lambda frame, _: frame.convert_dtypes(),
    "categorical": lambda frame, _: categorical(frame),
    "indexed": lambda frame, _: frame.set_index(frame.columns[0]),
    "dict": lambda frame, _: {name: frame[name].to_numpy() for name in frame},
    "arrow": lambda frame, _: pa.table(frame),
    "stream": lambda frame, _: pa.table(frame).to_reader(13),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "polars-categorical": lambda frame, _: pl.from_pandas(frame).with_columns(
        pl.col(pl.String).cast(pl.Categorical)
    ),
    "duckdb": lambda frame, _: duckdb.from_arrow(pa.table(frame)),
    "parquet": written(pd.DataFrame.to_parquet, ".parquet"),
    "parquet-categorical": written(lambda it, path: categorical(it).to_parquet(path), ".parquet"),
    "folder": written(in_parts, ""),
    "csv": written(lambda frame, path: frame.to_csv(path, index=False), ".csv"),
    "tsv.gz": written(lambda frame, path: frame.to_csv(path, sep="\t", na_rep="NA"), ".tsv.gz"),
}


@pytest.mark.parametrize("batch_rows", [17, 1 << 20])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_the_same_graph(kind, batch_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BATCH_ROWS", batch_rows)
    tables = shop()
    given = {
        key: KINDS[kind](it, tmp_path / str(at)) for at, (key, it) in enumerate(tables.items())
    }
    g = build(given)
    assert contents(g) == expected(tables)
    assert g.metadata() == (["user", "order", "film"], [BUYER, RATES, BOUGHT, RATED])
    assert g.native.holds_dates("time")


def test_options():
    g = build(shop(), reverse=False, dtype=torch.int32)
    assert list(g.edge_types) == [BUYER, RATES]
    assert {g.edges(RATES)[0].dtype, g.node_ids(["u1"], "user").dtype} == {torch.int32}


def test_progress(capsys):
    build(shop())
    assert capsys.readouterr().err == ""
    build(shop(), progress=True)
    assert "470 rows" in capsys.readouterr().err


def test_it_survives_saving_and_pickling(tmp_path):
    (g := build(shop())).save(tmp_path / "g")
    for again in (gb.load(tmp_path / "g"), pickle.loads(pickle.dumps(g))):
        assert_same(again.__getstate__(), g.__getstate__())
        assert contents(again) == expected(shop())


def linked(keys, links, **options):
    """The names of the rows that a column links to."""
    g = gb.Graph.from_tables(
        {"a": gb.NodeTable(keys, key="k"), "b": gb.NodeTable(links, links={"to": "a"})}, **options
    )
    rows, ends = g.edges("to")
    return dict(zip(rows.tolist(), g.node_names["a"][ends.numpy()].tolist(), strict=True))


@pytest.fixture
def csv(tmp_path):
    def write(name, *values):
        path = tmp_path / f"{name}.csv"
        path.write_text(f"row,{name}\n" + "".join(f"{at},{it}\n" for at, it in enumerate(values)))
        return path

    return write


def test_keys_that_look_alike_stay_apart(csv):
    keys = ["007", "7", "7.0", "-0", "0", "+7", "1e3", "1000", str(2**63)]
    for table in ({"k": keys}, csv("k", *keys)):
        for links in ({"to": keys[::-1]}, csv("to", *keys[::-1])):
            assert linked(table, links) == dict(enumerate(keys[::-1]))
    assert linked({"k": ["007", "7"]}, csv("to", 7, 7)) == {0: "7", 1: "7"}
    assert linked(csv("k", 7, 8), {"to": ["8"]}) == {0: "8"}
    assert linked({"k": ["a", "a ", "A", "a\0", ""]}, {"to": ["", "a\0"]}) == {0: "", 1: "a\0"}
    large = [2**53, 2**53 + 1, 2**63 - 1]
    assert linked(csv("k", *large), {"to": large}) == dict(enumerate(large))
    with fails(ValueError, "table 'b', column 'to', row 1: '007' is not the key of any 'a'"):
        linked({"k": [7]}, csv("to", 7, "007"))


def test_integer_keys_with_nulls(csv):
    for links in (
        pd.DataFrame({"to": [7, None, 9]}),
        pd.DataFrame({"to": [7, None, 9]}, dtype="Int32"),
        pa.table({"to": [7.0, float("nan"), 9.0]}),
        pa.table({"to": [Decimal(7), None, Decimal(9)]}),
        pa.table({"to": pa.array([7, None, 9], pa.uint64())}),
    ):
        assert linked({"k": [9, 7]}, links) == {0: 7, 2: 9}
    for values in (("7.0", "", "9.0"), (7, "NA", 9), (7, "\\N", 9)):
        assert linked(csv("k", 9, 7), csv("to", *values)) == {0: 7, 2: 9}
    for links in (pd.DataFrame({"to": [np.nan] * 2}), {"to": [None]}, {"to": []}, csv("to", "")):
        assert linked({"k": ["x"]}, links) == {}


def test_a_mark_of_a_missing_value_is_a_key_only_if_the_table_has_it(csv):
    assert linked(csv("k", "ZA", "NA"), csv("to", "NA", "NULL", "ZA")) == {0: "NA", 2: "ZA"}
    with fails(ValueError, "row 1: 'NA' may be a name or a missing value", "NodeTable"):
        gb.Graph.from_tables({"b": gb.NodeTable(csv("to", "ZA", "NA"), links={"to": "a"})})


def test_bytes_are_keys(tmp_path):
    keys = [uuid.UUID(int=it << 120).bytes for it in (255, 0, 128)]
    table = pa.table({"k": pa.array(keys, pa.uuid())})
    assert linked(table, {"to": keys[::-1]}) == dict(enumerate(keys[::-1]))
    gb.Graph.from_tables({"a": gb.NodeTable(table, key="k", links={"k": "a"})}).save(tmp_path / "g")
    assert gb.load(tmp_path / "g").node_names["a"].tolist() == keys
    assert gb.load(tmp_path / "g").node_ids(keys[1:]).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("keys", "links", "mentions"),
    [
        ([1], [2.0**53], ["'b', column 'to', row 0: 9007199254740992.0", "digits may be lost"]),
        ([1], np.array([1, 2**24], "f4"), ["row 1: 16777216.0", "digits may be lost"]),
        ([1], [1, 1.5], ["row 1: 1.5 has a fraction"]),
        ([1], np.array([2**63], "u8"), [f"{2**63} does not fit", "strings"]),
        ([1], [True], ["True is of type bool"]),
        ([1], [1, "1"], ["'b', column 'to' must hold values of one type", "'1'"]),
        ([7], ["7"], ["'b', column 'to', row 0: '7'", "'a', column 'k'", "integers, such as 7"]),
        (["a"], [b"a"], ["b'a' is one of the bytes", "strings, such as 'a'"]),
        (["x", "y", "x"], ["y"], ["'a', column 'k', row 2: 'x' is also the key of row 0"]),
        ([4, None, 5], [5], ["'a', column 'k', row 1: None is no key"]),
        ([4, 5], [5, 6, None, 6], ["row 1: 6 is not the key", "2 of the 4 rows", 'unknown="drop"']),
        ([], [5], ["row 0: 5 is not the key"]),
    ],
)
def test_a_bad_key_is_named(keys, links, mentions):
    with fails(ValueError, *mentions):
        linked({"k": keys}, {"to": links})


@pytest.mark.parametrize("value", ["1.2345678901234568e+17", "1.23457E+11", "9007199254740992.0"])
def test_keys_that_a_file_has_rounded_are_refused(csv, value):
    with fails(ValueError, f"column 'to', row 0: '{value}'", "digits may be lost"):
        gb.Graph.from_tables({"b": gb.NodeTable(csv("to", value), links={"to": "a"})})


def test_unknown_keys_can_be_dropped():
    rows = pd.DataFrame({"u": [1, 9, 2, None, 2], "v": list("abcde"), "w": range(5)})
    nodes = {"a": gb.NodeTable({"k": [2, 1]}, key="k")}
    edges = {("a", "to", "b"): gb.EdgeTable(rows, src="u", dst="v", attributes=["w"])}
    with fails(ValueError, "table ('a', 'to', 'b'), column 'u', row 1: 9", "2 of the 5 rows"):
        gb.Graph.from_tables(nodes, edges)
    with pytest.warns(UserWarning, match="column 'u', row 1: 9 .* 2 of the 5 rows") as caught:
        g = gb.Graph.from_tables(nodes, edges, unknown="drop")
    assert caught[0].filename == __file__
    assert [end.tolist() for end in g.edges("to")] == [[1, 0, 0], [0, 2, 4]]
    assert g.edge_attributes["b", "rev_to", "a"]["w"].tolist() == [0, 2, 4]


def test_one_type_at_both_ends_has_one_id_space():
    rows = gb.EdgeTable({"u": ["b", "a"], "v": ["c", "b"]}, src=0, dst=1)
    g = gb.Graph.from_tables(edges={("p", "knows", "p"): rows})
    assert g.node_names["p"].tolist() == ["b", "a", "c"]
    assert [end.tolist() for end in g.edges("rev_knows")] == [[2, 0], [0, 1]]


def attribute(values, role="attributes"):
    table = values if not isinstance(values, list) else {"x": values}
    option = {"attributes": ["x"]} if role == "attributes" else {"time": "x"}
    edges = {("b", "to", "b"): gb.EdgeTable({"u": [1]}, src="u", dst="u")}
    g = gb.Graph.from_tables({"a": gb.NodeTable(table, **option)}, edges)
    return next(iter(g.node_attributes["a"].values()))


def test_attributes(csv):
    day = datetime.date(1970, 1, 2)
    zoned = pd.DataFrame({"x": [pd.Timestamp("1970-01-01 01:00:00.5", tz="Europe/Paris")]})
    nan = float("nan")
    for values, result in [
        ([True, False], torch.tensor([True, False])),
        ([1, None], torch.tensor([1, nan], dtype=torch.float64)),
        ([Decimal("1.5")], torch.tensor([1.5], dtype=torch.float64)),
        ([[1, 2], [3, 4]], torch.tensor([[1, 2], [3, 4]])),
        ({"x": torch.eye(2)}, torch.eye(2)),
        ({"x": np.array([7], np.uint32)}, torch.tensor([7])),
        (pd.DataFrame({"x": pd.Categorical([5, 3, 5])}), torch.tensor([5, 3, 5])),
        ([day], torch.tensor([86_400])),
        ([datetime.timedelta(minutes=1)], torch.tensor([60], dtype=torch.float64)),
        (zoned, torch.tensor([0.5], dtype=torch.float64)),
        (csv("x", 1, "NA", 2.5), torch.tensor([1, nan, 2.5], dtype=torch.float64)),
    ]:
        torch.testing.assert_close(attribute(values), result, equal_nan=True, rtol=0, atol=0)
    assert attribute(["1970-01-02", "1970-01-01 00:00:03"], "time").tolist() == [86_400, 3]


@pytest.mark.parametrize(
    ("values", "role", "cause"),
    [
        (["red"], "attributes", "row 0: 'red' is of type string; convert it to numbers"),
        ([[1], [1, 2]], "attributes", "row 1: [1, 2] is not a list of 1"),
        ([["a"]], "attributes", "row 0: ['a'] is not a list of numbers"),
        ([2**53 + 1, None], "attributes", "would lose digits"),
        ([datetime.date(2020, 1, 1), None], "time", "row 1: None is neither before nor after"),
        ([1.0, float("nan")], "time", "row 1: None is neither before nor after"),
        ([True], "time", "convert it to dates or numbers"),
        (["01/02/2020"], "time", "'01/02/2020'"),
    ],
)
def test_a_bad_attribute_is_named(values, role, cause):
    with fails(ValueError, "table 'a', column 'x'", cause):
        attribute(values, role)


def test_columns_that_are_not_wanted_are_not_converted():
    assert linked(pd.DataFrame({"k": [1, 2], "odd": [object(), "x"]}), {"to": [2]}) == {0: 2}


def test_a_column_name_is_only_a_name(tmp_path):
    name = 'a.b"; drop table [0] --'
    pq.write_table(pa.table({name: [5], "a": [{"b": 1}]}), tmp_path / "t.parquet")
    g = gb.Graph.from_tables({"n": gb.NodeTable(tmp_path / "t.parquet", links={name: "m"})})
    assert g.node_names["m"].tolist() == [5]


def test_a_stream_that_has_been_read_is_not_an_empty_table():
    stream = pa.table({"k": [1], "to": [1]}).to_reader()
    with fails(ValueError, "table 'b' is a stream with no rows left", "read_all()"):
        linked(stream, stream)
    whole = pa.table({"k": [1], "to": [1]}).to_reader().read_all()
    assert linked(whole, whole) == {0: 1}


ROWS = {"u": [1], "v": [2]}
EDGES = gb.EdgeTable(ROWS, src="u", dst="v")


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: gb.NodeTable(ROWS, attributes="u"), TypeError, "a list of columns"),
        (lambda: gb.NodeTable(ROWS, key=["u", "v"]), TypeError, "key must be a column's name"),
        (lambda: gb.NodeTable(ROWS, links=["u"]), TypeError, "from columns to node types"),
        (lambda: gb.NodeTable(ROWS, time="u", attributes=["time"]), ValueError, "rename it"),
        (lambda: linked({"key": [1]}, ROWS), ValueError, "no column 'k'; it has ['key']"),
        (lambda: linked([1], ROWS), TypeError, "table 'a' must be a path"),
        (lambda: linked(ROWS, ROWS, unknown="skip"), ValueError, "'error' or 'drop'"),
        (lambda: gb.Graph.from_tables({"a": ROWS}), TypeError, "must be a graphbolt.NodeTable"),
        (lambda: gb.Graph.from_tables(edges={"a": EDGES}), TypeError, "(source type, name,"),
        (lambda: gb.Graph.from_tables({"a": gb.NodeTable(ROWS)}), ValueError, "make no edges"),
        (
            lambda: gb.Graph.from_tables({"a": gb.NodeTable(ROWS)}, {("a", "e", "b"): EDGES}),
            ValueError,
            "needs the keys of table 'a'",
        ),
        (
            lambda: gb.Graph.from_tables(
                edges={("a", "e", "b"): EDGES, ("b", "rev_e", "a"): EDGES}
            ),
            ValueError,
            "twice; rename it, or pass reverse=False",
        ),
        (
            lambda: gb.Graph.from_tables(
                {"a": gb.NodeTable(ROWS, links={"u": "b"}, delimiter=";")}
            ),
            ValueError,
            "not a text file, so delimiter= does not apply",
        ),
    ],
)
def test_bad_arguments(call, error, cause):
    with fails(error, cause):
        call()
