"""A file's column of text is refused with advice that works."""

import numpy as np
import pyarrow.csv
import pytest

import graphbolt as gb


def test_the_advice_for_a_column_of_classes(tmp_path):
    def build(table):
        knows = gb.EdgeTable({"u": [1], "v": [2]}, src="u", dst="v")
        people = gb.NodeTable(table, key="id", attributes=["club"])
        return gb.Graph.from_tables(nodes={"a": people}, edges={("a", "knows", "a"): knows})

    path = tmp_path / "people.csv"
    path.write_text("id,club\n1,south\n2,north\n3,south\n")
    with pytest.raises(ValueError, match=r"numpy.unique\(column, return_inverse=True\)\[1\]"):
        build(path)
    table = pyarrow.csv.read_csv(path)
    graph = build({"id": table["id"], "club": np.unique(table["club"], return_inverse=True)[1]})
    assert graph.node_attributes["a"]["club"].tolist() == [1, 0, 1]
