"""Streaming a table's columns from text and Parquet, and reading text as values."""

import datetime
import gzip
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbolt as gb
from graphbolt._io.files import Parsing, is_text_file, parse_values, read_columns

JODIE = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Errors quote the path, which would hold the test's name.


def columns(path, wanted, **options):
    table = pa.Table.from_batches(list(read_columns(path, wanted, Parsing(**options))))
    return [column.to_pylist() for column in table.columns]


def text(content, wanted, **options):
    Path("a").write_text(content)
    return columns("a", wanted, **options)


def part(path, **data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(data), path)


@pytest.mark.parametrize(
    ("content", "wanted", "options", "expected"),
    [
        ("a,b\n007, x \n1.0,\n", ["b", "a", 1], {}, [["x", ""], ["007", "1.0"], ["x", ""]]),
        ("a,b\n", ["a"], {}, [[]]),
        ("id\nx\ny\n", ["id"], {}, [["x", "y"]]),
        ("My shop\n\na,b\nx,y\n", ["b"], {}, [["y"]]),
        ("a,b\n1,2\n", [0], {}, [["1"]]),
        ("5,6\n7,8\n", [0], {}, [["5", "7"]]),
        ("x,y\nz,x\n", [0], {}, [["x", "z"]]),
        ('a,b\n"x\n#y",""""\n', ["a", "b"], {}, [["x\n#y"], ['"']]),
        ("id,genres\n1,a|b\n2,c|d\n", ["genres"], {}, [["a|b", "c|d"]]),
        ("1::Up: 2, 3::a|b\n", [1, 2], {}, [["Up: 2, 3"], ["a|b"]]),
        ('a<>b\n"x<>y"<>z\n', ["a", "b"], {"delimiter": "<>"}, [["x<>y"], ["z"]]),
        ("a§b\nx§y\n", ["b"], {"delimiter": "§"}, [["y"]]),
        ("a.*b\nx.*y\n", ["b"], {"delimiter": ".*"}, [["y"]]),
        (JODIE + "0,1,2.0,0,0.1,0.2\n", ["timestamp", 5], {}, [["2.0"], ["0.2"]]),
        ("u,v,x\n1,2" + ",0.5" * 9 + "\n", ["v"], {}, [["2"]]),
    ],
)
def test_text_columns(content, wanted, options, expected):
    assert text(content, wanted, **options) == expected


@pytest.mark.parametrize(
    ("content", "wanted", "message"),
    [
        ("a,b\n1,2\n", ["c"], r"^a, line 1: column='c'.*\['a', 'b'\]"),
        ("a,b\nx,y\na,b\n", ["a", "b"], "line 3: .*repeats the header"),
        ('a,b\n"x\ny",1\n\n2\n', ["a"], "line 5: .*1 fields, not 2"),
        # R leaves its row names out of the header, and a decimal comma adds a field.
        ('"u" "v"\n"1" 5 6\n"2" 7 8\n', ["u"], "line 2: .*3 fields, not 2"),
        ("u,v,w\n1,2,0,5\n", ["w"], "line 2: .*4 fields, not 3"),
        (JODIE + "0,1,2.0,0,0.1,0.2\n", [JODIE.strip().split(",")[-1]], "not exactly one column"),
    ],
)
def test_refused_text(content, wanted, message):
    with pytest.raises(ValueError, match=message):
        text(content, wanted)


@pytest.mark.parametrize("top", ["a,b", "0,1", "id,2020", "%%MatrixMarket matrix\n3,3"])
def test_positions_below_what_may_be_a_header(top):
    content, line = f"{top}\n{'x,y' if top == 'a,b' else '1,2'}\n", top.count("\n") + 1
    with pytest.raises(ValueError, match=f"may be a header.*header=True.*skip_lines={line}"):
        text(content, [1])
    last = content.strip()[-1]
    assert text(content, [1], skip_lines=line, header=False) == [[last]]
    assert text(content, [1], header=False)[0][1:] == [last]


def test_parquet_keeps_its_types_even_when_empty():
    part("a", n=pa.array([], pa.int8()), **{"x.y": pa.array([], pa.date32())})
    (batch,) = read_columns("a", ["x.y", 0], Parsing())
    assert batch.schema.types == [pa.date32(), pa.int8()]
    assert not is_text_file("a")


def test_a_folder_of_parts_in_the_order_of_their_numbers():
    for number in range(12):
        part(f".cache/_d/part.{number}.parquet", src=[number], dst=[20])
    for name in ("_SUCCESS", ".part.0.parquet.crc"):
        Path(".cache/_d", name).write_text("x")
    assert columns(".cache/_d", ["src"]) == [list(range(12))]
    assert gb.read_edges(".cache/_d", num_nodes=21).edges()[0].tolist() == list(range(12))


def test_hive_partitions_are_columns():
    part("d/year=2024/shop=007/p.parquet", n=pa.array([None], pa.null()))
    part("d/year=2025/shop=7/p.parquet", n=[2])
    assert columns("d", ["shop", "year", "n"]) == [["007", "7"], [2024, 2025], [None, 2]]


def test_refused_folders():
    Path("d").mkdir()
    with pytest.raises(ValueError, match=r"^d: .*no Parquet files"):
        columns("d", [0])
    part("d/0.parquet", n=[1])
    part("d/1.parquet", n=["x"])
    with pytest.raises(ValueError, match=r"parts differ.*int64 vs string"):
        columns("d", [0])
    Path("d/_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta"):
        columns("d", [0])


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["NA", "+1", str(2**62 + 1)], pa.int64(), [None, 1, 2**62 + 1]),
        (["1", "2.5", "\\N"], pa.float64(), [1, 2.5, None]),
        (["", "True", "false"], pa.bool_(), [None, True, False]),
        (["", "2024-01-31"], pa.timestamp("us"), [None, datetime.datetime(2024, 1, 31)]),
        ([""], pa.float64(), [None]),
    ],
)
def test_values(values, kind, expected):
    found = parse_values(pa.chunked_array([[it] for it in values]), ".")
    assert (found.type, found.to_pylist()) == (kind, expected)


@pytest.mark.parametrize("first", ["1", "true", "2024-01-31"])
def test_the_first_bad_value_is_quoted(first):
    with pytest.raises(ValueError, match="row 2: the value 'x' is not"):
        parse_values(pa.chunked_array([[first, ""], ["x", "y"]]), ".")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_an_overlong_line_is_refused_before_it_is_read():
    Path("a").write_bytes(gzip.compress(b"src,dst\n0,1\n") + gzip.compress(b"a" * 2**24) * 64)
    code = """
import graphbolt as gb
peak = lambda: next(int(it.split()[1]) for it in open("/proc/self/status") if "HWM" in it)
before = peak()
try:
    gb.read_edges("a")
except ValueError as error:
    print(peak() - before, error)
"""
    kibibytes, error = subprocess.check_output([sys.executable, "-c", code], text=True).split(
        " ", 1
    )
    assert "line 3: a row has over" in error
    assert int(kibibytes) < 2**19  # Half of the line.
