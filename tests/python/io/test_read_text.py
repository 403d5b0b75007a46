"""read_edges on delimited text: untidy files give the clean graph, and broken ones the line."""

import csv
import gzip
import io
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

from graphbolt import read_edges
from graphbolt._io.files import source


@pytest.fixture(params=["whole", "in pieces"])
def read(request, tmp_path, monkeypatch):
    """Reads some content, as one block and as many tiny ones."""
    if request.param == "in pieces":
        monkeypatch.setattr(source, "BLOCK", 16)

    def read(content, **options):
        path = tmp_path / "edges"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_edges(path, **options)

    return read


def pairs(graph):
    names = graph.node_names.tolist()
    return [(names[s], names[d]) for s, d in zip(*graph.edges(), strict=True)]


CLEAN = "src,dst,w\n0,1,0.5\n1,2,2\n2,0,-1e3\n"
UNTIDY = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line feed": CLEAN[:-1],
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip members": gzip.compress(CLEAN[:13].encode()) + gzip.compress(CLEAN[13:].encode()),
    "semicolons": CLEAN.replace(",", ";"),
    "double colons": CLEAN.replace(",", "::"),
    "title with a date": "Exported,2024-01-31\n" + CLEAN.replace("src,dst", "a,b"),
    "indented comment": CLEAN.replace(",", " ") + "\t# the end\n",
    "bars": CLEAN.replace(",", "|"),
    "padded bars": CLEAN.replace(",", " | "),
    "commented header and trailing delimiters": "# " + CLEAN.replace("\n", ",\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": " " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "spaces and tabs": "0 1\t0.5\n1 2\t2\n2 0\t-1e3\n",
    "padded": CLEAN.replace(",", " ,\t").replace("\n", "\xa0\n"),
    "quoted": '"src","dst","w"\n"0","1","0.5"\n"1","2","2"\n"2","0","-1e3"\n',
    "quoted and padded": 'src,dst,w\n "0" , "1" ,0.5\n1,2,2\n2,0, "-1e3" \n',
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n \n,,\n"),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "trailing on rows only": CLEAN.replace("\n", ",\n").replace("w,", "w"),
    "title": "Roads of the north\n\n" + CLEAN,
    "padded title": "Roads,,\nExported,2024-01-31,\n,,\n" + CLEAN,
    "title with commas": "Roads, north, final\n" + CLEAN,
    "title above unknown names": "Roads\n" + CLEAN.replace("src,dst", "a,b"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# one, two\n% three\n" + CLEAN + "# the, very, end\n#---\n",
    "commented header": "#" + CLEAN,
    "no header": CLEAN.partition("\n")[2],
    "reversed columns": "Target,Source,w\n1,0,0.5\n2,1,2\n0,2,-1e3\n",
    "float ids": "0.0,1.0,0.5\n1.0,2.0,2\n2.000000000000000000e+00,+0,-1e3\n",
    "notes": 'src,dst,w,note\n0,1,0.5,"a\n\n#b,1,2,\n3,4,5,c"\n1,2,2,5" disk\n2,0,-1e3,\n',
}


@pytest.mark.parametrize("content", UNTIDY.values(), ids=UNTIDY)
def test_untidy_files(read, content):
    graph = read(content, weight=2)
    assert pairs(graph) == [(0, 1), (1, 2), (2, 0)]
    assert graph.edge_attributes["weight"].tolist() == [0.5, 2, -1000]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("NA,null\nnull,nan\n", {"nodes": "text"}, [("NA", "null"), ("null", "nan")]),
        ("source,target\na,b\n", {}, [("a", "b")]),
        ("People\nsource,target\na,b\n", {}, [("a", "b")]),
        ("x,y,w\na,b,1\n", {}, [("a", "b")]),
        ("node1,node2\na,b\n", {}, [("a", "b")]),
        ("node1,node2\nnode2,node3\n", {}, [("node1", "node2"), ("node2", "node3")]),
        ("a,b\nc,d\n", {"header": True}, [("c", "d")]),
        ("a,b\nc,d\n", {"header": False}, [("a", "b"), ("c", "d")]),
        ("0,1\n5,6\n", {"header": True}, [(5, 6)]),
        ("a,b\nc,d\n", {"src": "B", "dst": "a"}, [("d", "c")]),
        (",src,dst\n0,5,6\n", {}, [(5, 6)]),
        ("#,src,dst\n1,5,6\n", {}, [(5, 6)]),
        ("# u v\n5 6\n", {"src": "v", "dst": "u"}, [(6, 5)]),
        ("#u,v\n5,6\n", {"header": True}, [(5, 6)]),
        ("a,b\n#x,a\n", {"comment": ""}, [("a", "b"), ("#x", "a")]),
        ("a,#b\n#x,a\n#y,a\nc,a\n", {"comment": "#"}, [("a", "#b"), ("c", "a")]),
        ("New York\tBoston\nBoston\tLa Paz\n", {}, [("New York", "Boston"), ("Boston", "La Paz")]),
        ('"a b"  "c"\n"c" "d, e"\n', {}, [("a b", "c"), ("c", "d, e")]),
        ("é,b\nb,c\n".encode("cp1252"), {"encoding": "cp1252"}, [("é", "b"), ("b", "c")]),
        ("3 1\n5 6\n", {"skip_lines": 1}, [(5, 6)]),
        ("1:2\n", {"delimiter": ":"}, [(1, 2)]),
        ("1,a\n2,a\n", {}, [("1", "a"), ("2", "a")]),
        ("PAR1,b\nb,c\n", {}, [("PAR1", "b"), ("b", "c")]),
        ("src,dst\n", {}, []),
        ("src,dst\n", {"nodes": "text"}, []),
        ('"a" "b "\n"b" "c"\n', {}, [("a", "b"), ("b", "c")]),
        ("from_account,amount,to_account\n5,9,6\n", {}, [(5, 6)]),
        ("to_user,from_user\n6,5\n", {}, [(5, 6)]),
        ("target_idx,source_idx\n6,5\n", {}, [(5, 6)]),
        ("ts,dstIp,srcPort,srcIp\n1,6,80,5\n", {}, [(5, 6)]),
        ("u,v,from_date,to_date\n5,6,1,2\n", {}, [(5, 6)]),
        ("row,col,value\n5,6,1\n", {}, [(5, 6)]),
        (",0,1\n0,5,6\n1,6,7\n", {"src": 1, "dst": 2}, [(5, 6), (6, 7)]),
        ("# from,to\nx,y\na,b\n", {"header": True}, [("a", "b")]),
        ("a,b,%\nc,d,1\n", {"header": True}, [("c", "d")]),
        ("T, x\np,f\na,b\nc,d\n", {"header": True, "skip_lines": 1}, [("a", "b"), ("c", "d")]),
        ("sign,id1,id2\n1,5,6\n", {}, [(5, 6)]),
        ("1e+05,1.2e+07\n", {}, [(100_000, 12_000_000)]),
        ("1.2.3.4 1.2.3.5\n", {}, [("1.2.3.4", "1.2.3.5")]),
        ("1 2 a,b\n3 4 c,d\n", {"src": 0, "dst": 1}, [(1, 2), (3, 4)]),
        ("a,b,1,note\nc,d,1,\n", {"src": 0, "dst": 1}, [("a", "b"), ("c", "d")]),
    ],
)
def test_headers_and_names(read, content, options, expected):
    assert pairs(read(content, **options)) == expected


@pytest.mark.parametrize(
    ("content", "options", "names"),
    [
        ("0 1\n3 1\n", {}, [0, 1, 2, 3]),
        ("0 1\n3 1\n" * 4, {}, [0, 1, 2, 3]),
        ("2 1\n3 1\n", {}, [1, 2, 3]),
        ("2 1\n4 1\n" * 4, {}, [1, 2, 4]),
        ("0 900\n5 0\n", {}, [0, 5, 900]),
        (f"{2**63 - 1} {-(2**63)}\n", {}, [-(2**63), 2**63 - 1]),
        ("0 1\n3 1\n", {"nodes": "numbers"}, [0, 1, 3]),
        ("2 1\n", {"nodes": "ids"}, [0, 1, 2]),
        ("2 1\n", {"num_nodes": 4}, [0, 1, 2, 3]),
        ("2 1\n", {"nodes": "text"}, ["2", "1"]),
        ("7 1\n" * 30 + "007 1\n", {}, ["7", "1", "007"]),
        ("7 1\n007 1\n", {"nodes": "numbers"}, [1, 7]),
        (f"1 2\n{2**64} 1\n", {}, ["1", "2", str(2**64)]),
    ],
)
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_which_integers_are_kept(read, content, options, names, dtype):
    graph = read(content, dtype=dtype, **options)
    assert graph.node_names.tolist() == names
    assert graph.edges()[0].dtype == dtype
    kind = type(names[0])
    assert pairs(graph) == [tuple(map(kind, line.split())) for line in content.splitlines()]


@pytest.mark.parametrize("kind", ["dense", "sparse", "text"])
def test_against_the_csv_module(read, kind):
    rng = random.Random(0)
    name = {
        "dense": lambda: rng.randrange(1, 60),
        "sparse": lambda: rng.randrange(-30, 30) * 10**15,
        "text": lambda: "n" + "".join(rng.choices('ab,;"é #', k=2)) + "z",
    }[kind]
    edges = [(name(), name()) for _ in range(300)]
    file = io.StringIO()
    csv.writer(file).writerows([("src", "dst"), *edges])
    graph = read(file.getvalue(), undirected=True)
    assert pairs(graph) == edges + [(d, s) for s, d in edges]
    met = list(dict.fromkeys(end for edge in edges for end in edge))
    assert graph.node_names.tolist() == (met if kind == "text" else sorted(met))


@pytest.mark.parametrize("header", ["user,item,target", "u,v,source"])
def test_a_lone_name_that_may_be_a_labels_is_refused(read, header):
    with pytest.raises(ValueError, match="pass src= and dst="):
        read(f"{header}\n5,7,1\n")
    assert pairs(read(f"{header}\n5,7,1\n", src=0, dst=1)) == [(5, 7)]


@pytest.mark.filterwarnings("error")
def test_a_lone_name_of_an_end_serves_where_nothing_else_can_be_meant(read):
    content = "user,item,target\n5,7,1\n6,8,0\n"
    assert pairs(read(content, src="user", dst="item")) == [(5, 7), (6, 8)]
    assert pairs(read(content, src="user")) == [(5, 1), (6, 0)]
    assert pairs(read(content, weight="item")) == [(5, 1), (6, 0)]
    assert pairs(read("user,target,n\n5,7,1\n6,8,0\n")) == [(5, 7), (6, 8)]


@pytest.mark.parametrize("form", ["{}", '"{}"', '"{}\nmore"'])
def test_a_long_field(read, form):
    limit = csv.field_size_limit()
    note = form.format("x" * (limit + 1))
    assert pairs(read(f"src,dst,note\n0,1,{note}\n1,2,short\n")) == [(0, 1), (1, 2)]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("row", ['1,2,"b\n' + "2,3,c\n" * 9000, "1,2," + "b" * 50_000], ids=len)
def test_a_row_beyond_the_limit_is_called_too_long(read, monkeypatch, row):
    monkeypatch.setattr(source, "BLOCK", 64)
    monkeypatch.setattr(source, "LONGEST_ROW", 1000)
    # The NUL would be the error if reading went on past the limit.
    with pytest.raises(ValueError, match="line 3: a row has over 1,000 characters"):
        read(f"src,dst,note\n0,1,a\n{row}\0")


def test_missing_weight_without_weights_is_refused(read):
    with pytest.raises(ValueError, match=r"missing_weight= has no effect.*with weight="):
        read("0,1,\n1,2,5\n", missing_weight=1)
    graph = read("0,1,\n1,2,5\n", missing_weight=1, weight=2)
    assert graph.edge_attributes["weight"].tolist() == [1, 5]


@pytest.mark.filterwarnings("error")
def test_weights(read):
    for content in (*(f"0{it}1{it}0,5\n1{it}2{it}1,25\n" for it in ";| "), '0,1,"0,5"\n1,2,"1,25"'):
        graph = read(content, weight=2, decimal=",")
        assert graph.edge_attributes["weight"].tolist() == [0.5, 1.25]
    graph = read("0,1,\n1,2,NA\n2,0,+3\n", weight=2, missing_weight=7)
    assert graph.edge_attributes["weight"].tolist() == [7, 7, 3]
    assert read(f"0,1,{10**20}\n", weight=2).edge_attributes["weight"].tolist() == [1e20]
    assert read("0,1,5\n").edge_attributes == {}


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([2**62 + 1, -5], [2**62 + 1, -5]),
        (["1.0", "2e3"], [1, 2000]),
        ([1] * 30 + [2.5] + [3] * 9, [1.0] * 30 + [2.5] + [3.0] * 9),
        (["1970-01-02", "1969-12-31 23:59:59"], [86400, -1]),
        (["1970-01-01T01:00:00+01:00", "1970-01-01T00:01Z", "1970-01-02"], [0, 60, 86400]),
        (["1970-01-01 00:00:01.500000000", "1970-01-01 00:00:02 UTC"], [1.5, 2.0]),
    ],
)
def test_times(read, times, expected):
    found = read("".join(f"0,1,{it}\n" for it in times), time=2).edge_attributes["time"]
    assert found.tolist() == expected
    assert found.is_floating_point() == isinstance(expected[0], float)


@pytest.mark.parametrize("title", ["Roads, 2024", "My graph", "Friends export,"])
@pytest.mark.parametrize("edges", [[(1, 2), (2, 3), (3, 4)], [("a", "b"), ("b", "c"), ("c", "d")]])
def test_a_title_above_a_known_header(read, title, edges):
    body = "".join(f"{s},{d}\n" for s, d in edges)
    assert pairs(read(f"{title}\nsource,target\n{body}")) == edges


@pytest.mark.parametrize("title", ["My graph", "Friends export,"])
def test_a_title_above_an_unknown_header(read, title):
    content = f"{title}\nperson,friend\na,b\nb,c\n"
    with pytest.raises(ValueError, match=r"line 1: .*no header follows.*header=True"):
        read(content)
    assert pairs(read(content, header=True)) == [("a", "b"), ("b", "c")]


@pytest.mark.parametrize("first", ["007", str(2**64)])
def test_a_word_among_integers_kept_as_text(read, first):
    content = f"{first},1\n" + "1,2\n" * 300 + "Total,1\n"
    with pytest.raises(ValueError, match="line 302: src 'Total' is not an integer"):
        read(content)
    assert pairs(read(content, nodes="text"))[-1] == ("Total", "1")


GOOD = "# a comment\nsrc,dst,w\n\n" + "1,2,3\n" * 300


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("1,2", {}, "has 2 fields, not 3"),
        ("1,2,0,5", {}, "decimal comma"),
        ("1,,3", {}, "dst is missing"),
        (",2,3", {}, "src is missing"),
        ("NA,2,3", {}, "src 'NA' is not an integer.*nodes='text'"),
        ("1,0x10,3", {}, "not an integer"),
        ("1,2.5,3", {}, "not an integer"),
        ("1,1.000,3", {}, "not an integer"),
        ("1,1.23457E+11,3", {}, "not an integer"),
        ("src,dst,w", {}, "repeats the header"),
        ("#1,2,3", {}, "may be a comment or an edge"),
        ('1,2,"3', {}, "quote is left open"),
        ('1,2,"a\n1,2,"b', {}, "quote is left open"),
        ('"1\n2",2,3', {"nodes": "text"}, "several lines"),
        ("1,2,", {"weight": "w"}, "weight is missing.*missing_weight="),
        ("1,2,heavy", {"weight": "w"}, "'heavy' is not a number"),
        ("1,2,1e999", {"weight": "w"}, "too large"),
        ('1,2,"1,234"', {"weight": "w"}, "decimal=','"),
        ("1,2,1.234", {"weight": "w", "decimal": ","}, "has a '.'"),
        ("1,2,01/02/2024", {"time": "w"}, "2024-01-31"),
        ("1,2,", {"time": "w"}, "time is missing"),
        ("1,2,nan", {"time": "w"}, "time 'nan' is missing"),
        ("1,9,3", {"num_nodes": 9}, "not an id from 0 to 8"),
        ("-1,2,3", {"nodes": "ids"}, "not an id"),
        (f"{2**31},2,3", {"nodes": "ids", "dtype": torch.int32}, "not an id"),
        (f"{2**63},2,3", {"nodes": "numbers"}, "64 bits"),
        ("1,\udce9,3", {}, "encoding="),
        ("1,\0,3", {}, "NUL"),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_late_fault_has_its_line(read, row, options, message, end):
    content = f"{GOOD}\n{row}\n1,2,3\n".replace("\n", end).encode(errors="surrogateescape")
    with pytest.raises(ValueError, match=f"edges, line 305: .*{message}"):
        read(content, **options)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\nc,d\n", {}, "line 1: .*may be a header.*header=False"),
        ("Roads, 2024\na,b\nb,c\n", {}, "line 1: .*may be a header.*skip_lines=1"),
        ("a,b,heavy\nb,c,1\n", {}, "line 1: .*may be the header"),
        ("a,b,NA\nc,d,1\n", {"weight": 2}, "line 1: weight 'NA' is missing"),
        ("x,1\n1,2\n2,3\n3,4\n", {}, "line 1: src 'x' is not an integer"),
        ("1,2\nsrc,dst\n3,4\n4,5\n", {}, "line 1: .*skip_lines=1"),
        ("7\n1,2\n3,4\n", {}, "line 1: .*skip_lines=1"),
        ("1,2\n1,2,3\n1,2,3\n", {}, "line 2: .*3 fields, not 2"),
        ("#x,a\na,b\nb,c\n", {}, "line 1: .*comment=''"),
        ("#x,#y\n", {}, "only comments"),
        ("a,b;c\nd,e;f\n", {}, "line 1: .*delimiter="),
        ("a b 0,5\nb c 1,5\n", {}, "line 1: .*delimiter="),
        ("gi|1 gi|2\ngi|2 gi|3\n", {}, "line 1: .*delimiter="),
        ("a,b\nc,d\n1,2\n3,4\n5,6\n", {}, "line 1: .*a title, the header or an edge"),
        ("u,v\n1,2,3\n4,5,6\n", {"header": True}, "line 2: .*3 fields, not 2"),
        *[
            (f"{name},u,v\n1,5,6\n", {}, "line 1: .*pass src= and dst=")
            for name in ("created_at", "ts", "datetime", "row_number")
        ],
        ("when,u,v\n2024-01-31,5,6\n", {}, "line 1: .*pass src= and dst="),
        ("head,relation,tail\na,r,b\n", {"header": True}, "line 1: .*pass src= and dst="),
        ("head,relation,tail\n1,2,3\n", {}, "line 1: .*pass src= and dst="),
        ("u,v,price_from,price_to\n1,2,3,4\n", {}, "line 1: .*pass src= and dst="),
        ("2B,410,AER,2965\n2B,410,ASF,2966\n", {}, "line 1: .*pass src= and dst="),
        ("1 2 a,b\n3 4 c,d\n", {}, "line 1: .*pass src= and dst="),
        ("alice,bob,-\nn0,n1,1\n", {"weight": 2}, "line 1: .*broken number.*header=True"),
        ("x,y,1.5e\nn0,n1,1\n", {"weight": 2}, "line 1: .*broken number.*header=True"),
        ("Friends, exported\nperson,friend\na,b\nb,c\n", {}, "line 1: .*skip_lines=1"),
        ("Friends, exported\nperson,friend\na,b\n", {"header": True}, "line 1: .*skip_lines=1"),
        ("a,\nb,c\nc,d\n", {}, "line 1: .*no header follows"),
        ("1,2\n2,3\n\\N,3\n", {}, "line 3: .*missing value"),
        ("1,2\n2000000000000,3\n", {"nodes": "ids"}, "line 2: .*memory"),
        ("1,2\n", {"num_nodes": 2 * 10**12}, "too many for the memory"),
        ("weight,a,b\n1,5,6\n", {}, "line 1: .*pass src= and dst="),
        ("1:2\n", {}, "line 1: .*delimiter="),
        ("id,a,b\n0,1,2\n", {}, "line 1: .*pass src= and dst="),
        ("w,a,b\n0,1,2\n", {"weight": "w"}, "line 1: .*pass src= and dst="),
        ("a,b\n0,1\n", {"src": "x"}, r"line 1: src='x'.*\['a', 'b'\]"),
        ("a,b\n0,1\n", {"src": "a", "header": False}, "not exactly one column"),
        ("a,b,w,w\n0,1,2,3\n", {"weight": "w"}, "not exactly one column"),
        ("0,1\n", {"weight": 2}, "columns are 0 to 1"),
        ("0,1\n", {"src": 1, "dst": 1}, "pass src= and dst="),
        ("0,1,2024-01-31\n0,1,2024-02-30\n", {"time": 2}, "line 2: .*not an ISO date"),
        (f"0,1,0.5\n0,1,{2**60}\n", {"time": 2}, "too large to be exact"),
        ("a b {}\nb c {}\n", {}, "line 1: .*pass src= and dst="),
        ("1 2 3 4\n2 1\n", {}, "line 2: .*adjacency list"),
        ("", {}, "no rows"),
        (b"PK\x03\x04\x14\0", {}, "unpack an archive"),
        ('[{"src": 0, "dst": 1}]', {}, "line 1: a quote"),
        (CLEAN.encode("utf-16-le"), {}, "line 1: .*utf-16-le"),
        (gzip.compress(GOOD.encode())[:-12], {}, "the data is truncated"),
        (gzip.compress(GOOD.encode())[:-8] + bytes(8), {}, "damaged"),
        (gzip.compress(CLEAN.encode())[:-4], {}, "truncated"),
    ],
    ids=lambda value: "binary" if isinstance(value, bytes) else None,
)
def test_refusals(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"src": -1}, ValueError),
        ({"weight": True}, TypeError),
        ({"time": 1.5}, TypeError),
        ({"missing_weight": "one"}, TypeError),
        ({"nodes": "strings"}, ValueError),
        ({"num_nodes": 3, "nodes": "text"}, ValueError),
        ({"dtype": np.int32}, TypeError),
        ({"header": 0}, TypeError),
        ({"delimiter": r"\s+"}, ValueError),
        ({"decimal": ";"}, ValueError),
        ({"encoding": "zip"}, ValueError),
        ({"skip_lines": -1}, ValueError),
    ],
    ids=str,
)
def test_bad_options_are_named_before_the_file_is_opened(tmp_path, options, error):
    with pytest.raises(error, match=f"^(with )?{next(iter(options))}"):
        read_edges(tmp_path / "absent", **options)


def test_only_large_files_have_a_bar(read, capsys, monkeypatch):
    read(CLEAN)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(source, "LARGE_FILE", 10)
    read(CLEAN, progress=False)
    assert capsys.readouterr().err == ""
    read(CLEAN)
    assert "100%" in capsys.readouterr().err


def test_pyarrow_loads_on_first_use():
    code = "import sys, graphbolt; print('pyarrow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
