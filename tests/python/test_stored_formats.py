"""What a released version stored still opens. The fixtures are never written again."""

from pathlib import Path

import torch
from helpers import assert_same, ids

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def test_format_1_of_graphs_and_matrices():
    stored = torch.load(FIXTURES / "format-1.pt", weights_only=False)
    plain, typed, coo, csr = (stored[name] for name in ("plain", "typed", "coo", "csr"))
    assert_same(plain.edges(), (ids([2, 0, 1]), ids([0, 2, 0])))
    assert plain.edge_attributes["w"].tolist() == [0.5, 1.0, 2.0]
    assert plain.node_attributes["y"].tolist() == [7, 8, 9]
    assert typed.node_types == {"user": 4, "item": 3}
    assert_same(typed.edges(("user", "buys", "item")), (ids([1, 0]), ids([2, 0])))
    assert_same(stored["csc"].edges(), (ids([1, 0], torch.int32), ids([0, 1], torch.int32)))
    assert_same(
        (coo.shape, coo.row, coo.col, coo.data), ((2, 3), ids([1, 0]), ids([2, 2]), ids([5, 4]))
    )
    assert_same((csr.indptr, csr.indices, csr.data), (ids([0, 1, 2]), ids([2, 2]), ids([4, 5])))
