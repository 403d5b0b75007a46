"""What a user is shown: the report for a bug, and the tables in a notebook."""

import re
from pathlib import Path

import torch
from processes import run_script

import graphbolt as gb


def test_the_report_names_what_is_in_use(monkeypatch):
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    lines = run_script("import runpy; runpy.run_module('graphbolt', {}, '__main__')").splitlines()
    report = {key: value.strip() for key, _, value in (it.partition(":") for it in lines)}
    manifest = (Path(__file__).resolve().parents[3] / "Cargo.toml").read_text()
    assert f'\nversion = "{report["graphbolt"]}"' in manifest
    assert (report["torch"], report["Library"]) == (torch.__version__, gb.library_path())
    assert report["Vector instructions"] in ("SSE2", "NEON")
    assert report["CPU"] == "sampling works"
    assert any(key.startswith("GPU") for key in report)


def rows_of(value):
    rows = re.findall(r"<tr>(.*?)</tr>", value._repr_html_())
    return [re.findall(r"<td.*?>(.*?)</td>", row) for row in rows[1:]]


def test_a_notebook_shows_tables_in_which_names_stay_text():
    likes = ("<b>", "likes", "<b>")
    graph = gb.Graph.from_typed_edges(
        {likes: ([0, 1], [1, 1999])},
        node_attributes={"<b>": {"x": torch.ones(2000, 3)}},
        edge_attributes={likes: {"w": torch.ones(2)}},
    )
    assert rows_of(graph) == [
        ["Nodes", "&lt;b&gt;", "2,000", "x"],
        ["Edges", "&lt;b&gt; → likes → &lt;b&gt;", "2", "w"],
    ]
    batch = next(iter(gb.NodeLoader(graph, {"<b>": [1]}, [2], blocks=True)))
    assert ["x[&#x27;&lt;b&gt;&#x27;]", "[2, 3]", "float32", "cpu"] in rows_of(batch)


def test_a_long_table_is_cut_short():
    graph = gb.Graph.from_typed_edges({("a", str(at), "a"): ([0], [0]) for at in range(300)})
    assert rows_of(graph)[100:] == [["and 201 more"]]
