"""`index_select`, `index_select_csc` and `expand_indptr`."""

import pytest
import torch
from helpers import (
    FLOATS,
    INDICES,
    INDPTR,
    INTEGERS,
    WIDTHS,
    assert_same,
    fails,
    fused,
    ids,
    ops,
    random_csc,
)

ANY_DTYPE = [torch.bool, *INTEGERS, *FLOATS, torch.complex64, torch.complex128]


@pytest.mark.parametrize("dtype", ANY_DTYPE, ids=str)
@pytest.mark.parametrize("shape", [(9,), (9, 1), (9, 3), (9, 2, 5), (9, 0)], ids=str)
def test_index_select_copies_rows(shape, dtype):
    data = torch.randint(2 if dtype == torch.bool else 100, shape).to(dtype)
    for index in (ids([8, 0, 0, -1, -9, 4]), ids([])):
        assert_same(ops.index_select(data, index), data[index])


@pytest.mark.parametrize("width", [1, 7, 16, 100])
@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
def test_index_select_of_many_rows(width, dtype):
    data, index = torch.rand(1000, width), torch.randint(-1000, 1000, (30_000,))
    assert_same(ops.index_select(data, index.to(dtype)), data[index])


@pytest.mark.parametrize("dtype", [torch.bool, *INTEGERS, *FLOATS], ids=str)
def test_index_select_converts_any_index_and_never_masks(dtype):
    assert ops.index_select(ids([5, 6, 7]), ids([1, 0, 1], dtype)).tolist() == [6, 5, 6]


@pytest.mark.parametrize(
    "index", [ids([[0, 1], [3, 0]]), ids(2), torch.tensor([1.9, -1.2])], ids=["2d", "0d", "float"]
)
def test_index_select_follows_its_definition(index):
    data = torch.rand(4, 3)
    assert_same(ops.index_select(data, index), data[index.long()])


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::2],
        lambda x: x[1:, 2:5],
        lambda x: x[:1].expand(6, 8),
        lambda x: torch.complex(x, x).conj(),
        lambda x: torch.complex(x, x).conj().imag,
    ],
    ids=["transposed", "stepped", "window", "expanded", "conjugate", "negated"],
)
def test_index_select_of_views(view):
    data, index = view(torch.rand(8, 8)), ids([3, 0, 1])
    assert_same(ops.index_select(data, index), data[index])


def test_index_select_never_returns_a_view():
    data = torch.ones(3, 2)
    ops.index_select(data, torch.arange(3)).zero_()
    assert data.all()


def test_index_select_is_differentiable():
    data = torch.rand(4, 2, requires_grad=True)
    (ops.index_select(data, ids([1, -1, 1])) * torch.tensor([[1.0], [2], [4]])).sum().backward()
    assert data.grad.tolist() == [[0, 0], [5, 5], [0, 0], [2, 2]]


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("count", [1, 50_000])
@pytest.mark.parametrize("bad", [4, -5, 2**32, 2**63 - 1, -(2**63)])
def test_index_select_out_of_range(bad, count, requires_grad):
    index = torch.zeros(count, dtype=torch.int64)
    index[-1] = bad
    with fails(IndexError, "index", bad):
        ops.index_select(torch.rand(4, 2, requires_grad=requires_grad), index)


def test_index_select_from_no_rows():
    with fails(IndexError, "index 0 is out of range"):
        ops.index_select(torch.rand(0, 2), ids([0]))


@pytest.mark.parametrize("offsets", WIDTHS, ids=str)
@pytest.mark.parametrize("seeds", WIDTHS, ids=str)
@pytest.mark.parametrize("output_size", [None, 5])
def test_index_select_csc(offsets, seeds, output_size):
    actual = ops.index_select_csc(
        ids(INDPTR, offsets), ids(INDICES, torch.int32), ids([3, 1, 0], seeds), output_size
    )
    assert_same(actual, [ids([0, 2, 2, 5]), ids([1, 2, 1, 2, 3], torch.int32)])


@pytest.mark.parametrize("name", ["indices", "w", "skewed", "mask"])
def test_index_select_csc_matches_in_subgraph(name):
    arrays, nodes = random_csc(), torch.randint(3000, (10_000,))
    sub = fused(**arrays).in_subgraph(nodes)
    actual = ops.index_select_csc(arrays["indptr"], arrays[name], nodes, None)
    assert_same(actual, [sub.indptr, arrays[name][sub.original_edge_ids]])


@pytest.mark.parametrize("offsets", WIDTHS, ids=str)
@pytest.mark.parametrize("dtype", [*INTEGERS, torch.float32], ids=str)
@pytest.mark.parametrize("output_size", [None, 7])
def test_expand_indptr(offsets, dtype, output_size):
    indptr = ids(INDPTR, offsets)
    actual = ops.expand_indptr(indptr, dtype, None, output_size)
    assert_same(actual, ids([0, 0, 0, 2, 2, 3, 3], dtype))
    actual = ops.expand_indptr(indptr, dtype, ids([9, 8, 7, 6], torch.int32), output_size)
    assert_same(actual, ids([9, 9, 9, 7, 7, 6, 6], dtype))


@pytest.mark.parametrize(
    ("indptr", "expected"), [([5, 7, 8], [0, 0, 1]), ([0], []), ([4], []), ([3, 3, 3], [])]
)
def test_expand_indptr_need_not_start_at_zero(indptr, expected):
    assert_same(ops.expand_indptr(ids(indptr), torch.int64, None, len(expected)), ids(expected))


def test_expand_indptr_of_many_rows():
    indptr, nodes = random_csc(20_000)["indptr"], torch.randperm(20_000) + 2**40
    expected = nodes.repeat_interleave(indptr.diff())
    assert_same(ops.expand_indptr(indptr, torch.int64, nodes, None), expected)


@pytest.mark.parametrize(
    ("indptr", "node_ids", "output_size", "cause"),
    [
        (INDPTR, None, 6, "output_size is 6"),
        (INDPTR, None, 8, "output_size is 8"),
        (INDPTR, None, -1, "output_size is -1"),
        (INDPTR, ids([1, 2, 3]), None, "node_ids has 3"),
        (INDPTR, ids([1, 2, 3, 4, 5]), None, "node_ids has 5"),
        ([0, 5, 3, 7], None, None, "never decrease"),
        ([0, 2**60], None, None, "too large"),
        ([-(2**63), 2**63 - 1], None, None, "must not be negative"),
        ([], None, None, "indptr is empty"),
    ],
)
def test_expand_indptr_errors(indptr, node_ids, output_size, cause):
    with fails(RuntimeError, cause):
        ops.expand_indptr(ids(indptr), torch.int64, node_ids, output_size)
