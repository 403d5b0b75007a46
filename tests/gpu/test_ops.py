"""Compaction, membership and the selecting ops give the CPU's bits."""

import itertools

import pytest
import torch
from devices import Table, assert_as_on_cpu, both_places
from graphs import NODES, arrays, hub, seeds
from helpers import FLOATS, INTEGERS, WIDTHS, ids, ops, strided

DTYPES = [torch.bool, *INTEGERS, *FLOATS, torch.complex64, torch.complex128]


def table(shape, dtype=torch.float32):
    values = torch.randint(100, shape)
    return values % 2 == 0 if dtype == torch.bool else values.to(dtype)


@pytest.mark.quick
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_compaction_and_membership(dtype):
    src, first = strided(table([500], dtype)), strided(table([20], dtype))
    assert_as_on_cpu(ops.unique_and_compact, src, torch.cat([src[::7], first]), first)
    assert_as_on_cpu(ops.isin, src, first)


@pytest.mark.parametrize("span", [1, 50, 100_000, 2**62])
def test_compaction_keeps_the_order_of_first_appearance(span):
    src, first = torch.randint(-span, span, [200_000]), torch.randint(span, [3000])
    assert_as_on_cpu(ops.unique_and_compact, src, src.flip(0)[:999], first)
    assert_as_on_cpu(ops.isin, src, torch.cat([src[::50], first]))


@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_no_id_is_reserved(width):
    limits = torch.iinfo(width)
    src = ids([-1, limits.max, 0, limits.min, -1, limits.max], width)
    assert_as_on_cpu(ops.unique_and_compact, src, src[:2], src[3:4])
    assert_as_on_cpu(ops.isin, src, src[:1])
    assert_as_on_cpu(ops.isin, src, src[1:3])


@pytest.mark.parametrize("none", [ids([]), torch.tensor([])], ids=["int64", "float"])
def test_empty_lists(none):
    some = ids([4, 2, 4])
    for src, first in itertools.product([none, some], repeat=2):
        assert_as_on_cpu(ops.unique_and_compact, src, none, first)
        assert_as_on_cpu(ops.unique_and_compact, src, first, first)
        assert_as_on_cpu(ops.isin, src, first)


@pytest.mark.quick
@both_places
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_rows_of_every_dtype_and_width(dtype, pinned):
    index = torch.randint(-30, 30, [70])
    for shape in ([], [1], [3], [4], [2, 8], [101], [0]):
        values = table([31, *shape], dtype)
        assert_as_on_cpu(ops.index_select, Table(values), index, pinned=pinned)
        # Its first row is less well aligned.
        shifted = table([values.numel() + 1], dtype)[1:].view(values.shape)
        assert_as_on_cpu(ops.index_select, Table(shifted), index, pinned=pinned)


@both_places
@pytest.mark.parametrize(
    "index",
    [
        ids([3, -1], torch.int32),
        ids([3, 0], torch.uint8),
        torch.tensor([3.0]),
        ids(3),
        ids([[1, 2], [3, 4]]).T,
        strided(ids([5, 1, 1])),
        ids([]),
    ],
    ids=["int32", "uint8", "float", "scalar", "matrix", "strided", "empty"],
)
def test_forms_of_index(index, pinned):
    assert_as_on_cpu(ops.index_select, Table(table([9, 5])), index, pinned=pinned)


@pytest.mark.parametrize(
    "form",
    [
        lambda values: values[:, 1],
        lambda values: values[:1, 1].expand(9),
        lambda values: values.T,
        lambda values: values[:, ::2],
    ],
    ids=["column", "expanded", "transposed", "sliced"],
)
def test_strided_tables(form):
    assert_as_on_cpu(ops.index_select, form(table([9, 9])), ids([8, -9, 3, 3]))


def test_the_gradient_of_rows():
    def gradient(values, index):
        values = values.clone().requires_grad_()
        rows = ops.index_select(values, index)
        return rows.detach(), torch.autograd.grad(rows, values, rows.detach())

    assert_as_on_cpu(gradient, table([9, 4]), ids([8, -9, 3, 3]))


@both_places
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_columns_of_every_dtype(dtype, pinned):
    values = Table(strided(table(arrays()["indices"].shape, dtype)))
    for width, nodes in zip(WIDTHS, [seeds(), seeds(torch.int32)[:0]], strict=True):
        indptr = Table(arrays()["indptr"].to(width))
        assert_as_on_cpu(ops.index_select_csc, indptr, values, nodes, None, pinned=pinned)


def test_columns_with_a_hub():
    assert_as_on_cpu(ops.index_select_csc, *hub().csc()[:2], ids([0, 1, 5, 1]), None)


@pytest.mark.quick
@pytest.mark.parametrize("width", WIDTHS, ids=str)
@pytest.mark.parametrize("dtype", [*WIDTHS, torch.int16, torch.float32], ids=str)
def test_expanding_offsets(width, dtype):
    indptr = arrays()["indptr"].to(width)
    assert_as_on_cpu(ops.expand_indptr, indptr, dtype, None, int(indptr[-1]))
    assert_as_on_cpu(ops.expand_indptr, strided(indptr), dtype, torch.randperm(NODES), None)
    for part in (indptr[5:20], indptr[:1], indptr[10:12]):
        assert_as_on_cpu(ops.expand_indptr, part, dtype, None, None)


def test_expanding_a_hub():
    assert_as_on_cpu(ops.expand_indptr, hub().csc()[0], torch.int64, None, None)
