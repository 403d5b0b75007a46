"""With no options, read_edges gives the graph that was meant, or an error whose advice works."""

import datetime
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbolt as gb

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Errors quote the path, which would hold the test's name.

    def read(content, **options):
        if isinstance(content, str):
            (tmp_path / "a").write_text(content)
        elif isinstance(content, dict):
            pq.write_table(pa.table(content), "a")
        else:
            content.to_parquet("a")
        return gb.read_edges("a", **options)

    return read


def pairs(graph):
    return list(zip(*(graph.node_names[it.numpy()].tolist() for it in graph.edges()), strict=True))


def lines(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


SHUFFLED = [(at, at * 7 % 40) for at in random.Random(0).sample(range(40), 40)]
RING = [(at, (at + 1) % 6) for at in range(6)]


@pytest.mark.parametrize(
    "rows",
    [
        [(0, 1)],
        [(0, 1), (2, 3), (4, 5)],
        [(0, 1), (1, 2), (2, 3)],
        [(0, 1), (0, 900), (900, 1)],
        [(0, 1, 2), (1, 2, 1), (2, 0, 0.5), (0, 2, 3)],
        [(0, 1), *sorted(it for it in SHUFFLED if min(it) > 2), (40, 0)],
        [(1, 2), (2, 3), (3, 1)],
        [(1, 2, 3), (2, 3, 1), (3, 4, 1), (4, 1, 2)],
        [(9, 2), (1, 2), (3, 4)],
        [(1, 2, 1, 1082040961), (3, 4, 1, 1082155839)],
        [("NA", "ZA"), ("ZA", "BW")],
        [("Nan", "Na"), ("Na", "Cl")],
    ],
)
def test_ordinary_rows_are_all_edges(read, rows):
    assert pairs(read(lines(rows))) == [row[:2] for row in rows]


@pytest.mark.parametrize(
    "rows",
    [
        [(35, 1033), (35, 887), (887, 1033)],
        [(1, 1033), (35, 887)],
        [(0, 1, 0.5), (1, 2, 0.25), (2, 0, 1.0)],
        [(0, 1, 1082040961), (1, 2, 1082040962), (2, 0, 1082040963)],
        [("ann", "bob", 1), ("bob", "cy", 3), ("cy", "ann", 3)],
        SHUFFLED,
    ],
)
def test_a_header_that_numbers_the_columns(read, rows):
    content = lines([range(len(rows[0])), *rows])
    with pytest.raises(ValueError, match=r"line 1: .*header=True.*header=False"):
        read(content)
    assert pairs(read(content, header=True)) == [row[:2] for row in rows]
    assert read(content, header=False).num_edges == len(rows) + 1


@pytest.mark.parametrize(
    ("counts", "rows"),
    [
        ((3, 4), [(0, 1), (1, 2), (2, 0), (0, 2)]),
        ((3, 3, 4), [(1, 2, 0.5), (2, 3, 0.5), (3, 1, 0.5), (1, 3, 0.5)]),
        ((8, 6), RING),
        ((6, 8), RING),
        ((6, 6), RING + [it[::-1] for it in RING]),
        ((6, 6), [(100 * s, 100 * d) for s, d in RING]),
    ],
)
def test_a_line_of_counts(read, counts, rows):
    content = "# a graph\n" + lines([counts, *rows])
    with pytest.raises(ValueError, match=r"line 2: .*counts.*skip_lines=2.*header=False"):
        read(content)
    assert pairs(read(content, skip_lines=2)) == [row[:2] for row in rows]
    assert pairs(read(content, header=False))[0] == counts[:2]


@pytest.mark.parametrize("form", ["%d", "%.18e"])
def test_a_saved_edge_index_or_adjacency_matrix(tmp_path, form):
    path, index = tmp_path / "a", np.array(RING).T
    np.savetxt(path, index, form)
    with pytest.raises(ValueError, match=r"transpose.*src=0 and dst=1"):
        gb.read_edges(path)
    assert pairs(gb.read_edges(path, src=0, dst=1)) == [(0, 1), (1, 2)]
    np.savetxt(path, index.T, form)
    assert pairs(gb.read_edges(path)) == RING
    np.savetxt(path, np.eye(6)[index[1]], form)
    with pytest.raises(ValueError, match="adjacency matrix"):
        gb.read_edges(path)
    graph = gb.Graph.from_edges(*np.loadtxt(path).nonzero())
    assert [it.tolist() for it in graph.edges()] == index.tolist()


@pytest.mark.parametrize(
    "content",
    [
        *(
            f"{top}\n1,1\n1,2\n2,1\n"
            for top in (
                "userId,movieId",
                "user_id,item_id",
                "CUSTOMERID,PRODUCTID",
                "author,paper",
                ":START_ID(Cat),:END_ID(Toy)",
                "% bip unweighted\n% 3 2 2",
                "# A bipartite network",
                "# user,item",
            )
        ),
        {"user": [1, 1, 2], "item": [1, 2, 1]},
    ],
)
def test_two_kinds_of_node_are_not_merged(read, content):
    for options in ({}, {"src": 0, "dst": 1}):
        with pytest.raises(ValueError, match=r"two kinds.*nodes='numbers'") as error:
            read(content, **options)
        assert list(advised(error).node_types.values()) == [2, 2]
    assert pairs(read(content, nodes="numbers")) == [(1, 1), (1, 2), (2, 1)]


def advised(error):
    """The graph from the call that the error ends in."""
    return eval(str(error.value).partition("or else call ")[2])


@pytest.mark.parametrize(
    ("content", "options", "kinds"),
    [
        ('x\n"user\'s id"::item\n1::1\n2::1\n', {"delimiter": "::", "skip_lines": 1}, "user item"),
        ("user_id,item_id,ts,list_of_features\n0,0,5,.1,.2\n1,0,6,.3,.4\n", {}, "user item"),
        ("userId;movieId;t\n1;1;0,5\n2;1;1\n", {"time": "t", "decimal": ","}, "user movie"),
        ("% bip\n0 1\n1 1\n", {}, "left right"),
    ],
)
def test_the_advised_call_parses_the_file_the_same_way(read, content, options, kinds):
    with pytest.raises(ValueError, match="two kinds") as error:
        read(content, **options)
    assert advised(error).node_types == dict(zip(kinds.split(), [2, 1], strict=True))


def test_two_kinds_of_text_name(read):
    content = "user,tag,n\nann,rose,1\nrose,art,2\n"
    with pytest.raises(ValueError, match=r"'rose' is in both.*nodes='text'"):
        read(content)
    assert read(content, nodes="text").num_nodes == 3
    assert read(content.replace("\nrose", "\nbob")).num_nodes == 4


@pytest.mark.parametrize(
    "top",
    [
        "user_id,friend_id",
        "follower_id,followee_id",
        "paper_id,cited_paper_id",
        "user,author",
        ":START_ID(Cat),:END_ID(Cat)",
        "% asym unweighted",
        "# Not bipartite, and not undirected",
    ],
)
def test_one_kind_of_node_in_two_roles(read, top):
    assert pairs(read(f"{top}\n1,2\n2,3\n")) == [(1, 2), (2, 3)]


@pytest.mark.parametrize(
    "top", ["% sym unweighted\n% 2 3 3\n", "# Undirected graph: a.txt\n# FromNodeId\tToNodeId\n"]
)
def test_a_file_that_says_it_is_undirected(read, top):
    both = [(1, 2), (2, 3), (2, 1), (3, 2)]
    assert pairs(read(top + "1\t2\n2\t3\n")) == both
    assert pairs(read(top + "1\t2\n2\t3\n", undirected=True)) == both
    assert pairs(read(top + "1\t2\n2\t3\n", undirected=False)) == both[:2]
    assert pairs(read(top + lines(both).replace(",", "\t"))) == both
    assert read(top + lines(RING).replace(",", "\t")).num_edges == 12


def test_a_comment_that_only_mentions_undirected(read):
    content = "# Made from an undirected survey\n1 2\n"
    with pytest.raises(ValueError, match=r"line 1: .*undirected=True.*undirected=False"):
        read(content)
    assert pairs(read(content, undirected=True)) == [(1, 2), (2, 1)]
    assert pairs(read(content, undirected=False)) == [(1, 2)]
    assert pairs(read(content + "2 1\n")) == [(1, 2), (2, 1)]


@pytest.mark.parametrize("header", ["h,r,t", "s,p,o", "user,rating,item"])
def test_a_property_between_the_ends(read, header):
    content = f"{header}\n1,0,7\n2,0,7\n"
    with pytest.raises(ValueError, match="pass src= and dst="):
        read(content)
    assert pairs(read(content, src=0, dst=2)) == [(1, 7), (2, 7)]


@pytest.mark.parametrize(
    "content",
    [
        ":START_ID(Person),stars:int,:END_ID(Person)\n1,3,7\n",
        "from_user,to_user,target\n1,7,0\n",
        "h,t,r\n1,7,0\n",
    ],
)
def test_ends_that_the_header_makes_clear(read, content):
    assert pairs(read(content)) == [(1, 7)]


@pytest.mark.parametrize("mark", ["\\N", "#N/A", "NA", "NULL", "nan", "None"])
def test_missing_ends_among_text_names(read, mark):
    content = f"source,target\nann,cy\nann,{mark}\nbob,{mark}\n"
    with pytest.raises(ValueError, match=r"line 3: dst .*missing.*nodes='text'"):
        read(content)
    assert pairs(read(content, nodes="text"))[-1] == ("bob", mark)


@pytest.mark.parametrize("index", [["citing"], ["citing", "cited"], ["edge_id"], []])
def test_a_pandas_index_in_parquet(read, index):
    columns = {"citing": [10, 11, 14], "cited": [20, 21, 22], "n": [1, 2, 1], "edge_id": [7, 8, 9]}
    frame = pytest.importorskip("pandas").DataFrame(columns, index=[5, 1, 3])
    frame = frame.set_index(index) if index else frame
    graph = read(frame, weight=list(frame).index("n"))
    assert pairs(graph) == [(10, 20), (11, 21), (14, 22)]
    assert graph.edge_attributes["weight"].tolist() == [1, 2, 1]


def test_a_pandas_index_that_may_only_label_the_rows(read):
    frame = pytest.importorskip("pandas").DataFrame({"batch": [3], "left": [1], "right": [2]})
    frame = frame.set_index("batch")
    with pytest.raises(ValueError, match=r"'batch'.*pass src= and dst="):
        read(frame)
    assert pairs(read(frame, src="left", dst="right")) == [(1, 2)]
    for names in (["u", "v"], ["source", "target"]):
        assert pairs(read(frame.set_axis(names, axis=1))) == [(1, 2)]
    lettered = frame.set_axis(["v", "w"], axis=1).rename_axis("u")
    assert pairs(read(lettered, weight="w")) == [(3, 1)]


@pytest.mark.parametrize("form", ["csv", "text", "date32", "date64", "ms", "zoned", "int96"])
def test_far_dates_keep_their_value_and_stay_dates(tmp_path, form):
    days = [datetime.datetime(1500, 1, 1), datetime.datetime(9999, 12, 31)]
    kinds = {"date32": pa.date32(), "date64": pa.date64(), "zoned": pa.timestamp("ms", "+02:00")}
    column = pa.array(days, pa.timestamp("ms")).cast(kinds.get(form, pa.timestamp("ms")))
    path = tmp_path / "a"
    if form == "csv":
        path.write_text(lines([("src", "dst", "t"), (1, 0, days[0]), (2, 0, days[1])]))
    else:
        column = list(map(str, days)) if form == "text" else column
        table, spark = pa.table({"src": [1, 2], "dst": [0, 0], "t": column}), form == "int96"
        pq.write_table(table, path, use_deprecated_int96_timestamps=spark, store_schema=not spark)
    graph = gb.read_edges(path, time="t", undirected=True)
    assert graph.edge_attributes["time"].tolist() == [-14831769600, 253402214400] * 2
    batch = graph.sample_neighbors([0], -1, time="time", times=[datetime.date(2024, 6, 1)])
    assert batch.edge_ids.tolist() == [0]
