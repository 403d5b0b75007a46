"""Bad arguments to the methods of a sound matrix."""

import math

import pytest
import torch
from helpers import assert_same, fails, ids
from sparse_helpers import (
    EXAMPLES,
    both_formats,
    both_widths,
    build,
    coo,
    csr,
    one_row,
    other_width,
)

import graphbolt as gb

WEIGHT = [1.0] * 5
LOOKUPS = ["is_nonzero", "get_data", "get_data_and_indices"]

# Calls that take an array of two rows, or of two columns, of a 3 x 4 matrix.
WITH_ROWS = {
    "is_nonzero": lambda m, rows: m.is_nonzero(rows, [0, 1]),
    "get_data": lambda m, rows: m.get_data(rows, [0]),
    "get_data_and_indices": lambda m, rows: m.get_data_and_indices(rows, [0, 1]),
    "row_nnz": lambda m, rows: m.row_nnz(rows),
    "slice_rows": lambda m, rows: m.slice_rows(rows),
    "slice_matrix": lambda m, rows: m.slice_matrix(rows, [0, 1]),
    "slice_matrix-no-cols": lambda m, rows: m.slice_matrix(rows, []),
    "sample_rows": lambda m, rows: m.sample_rows(rows, 1),
    "sample_rows-weighted": lambda m, rows: m.sample_rows(rows, 1, prob=WEIGHT),
    "sample_rows-none": lambda m, rows: m.sample_rows(rows, 0),
    "topk": lambda m, rows: m.topk(rows, 1, WEIGHT),
    "topk-none": lambda m, rows: m.topk(rows, 0, WEIGHT),
}
WITH_COLS = {
    "is_nonzero-cols": lambda m, cols: m.is_nonzero([0, 1], cols),
    "get_data-cols": lambda m, cols: m.get_data([1], cols),
    "get_data_and_indices-cols": lambda m, cols: m.get_data_and_indices([0, 2], cols),
    "slice_matrix-cols": lambda m, cols: m.slice_matrix([0, 2], cols),
    "slice_matrix-no-rows": lambda m, cols: m.slice_matrix([], cols),
}
CALLS = WITH_ROWS | WITH_COLS

every_call = pytest.mark.parametrize("name", CALLS)


@both_formats
@both_widths
@every_call
def test_an_array_with_an_index_out_of_range(name, fmt, dtype):
    matrix, limits = build(EXAMPLES[fmt], dtype), torch.iinfo(dtype)
    for bad in (-1, 3 if name in WITH_ROWS else 4, limits.max, limits.min):
        with fails(IndexError, bad):
            CALLS[name](matrix, ids([0, bad], dtype))


@both_formats
@both_widths
def test_one_index_out_of_range(fmt, dtype):
    matrix = build(EXAMPLES[fmt], dtype)
    methods = ["row_indices", "row_data"] if fmt == "csr" else ["row_data_and_indices"]
    for row, col in ((-1, -1), (3, 4), (2**32, 2**32 + 1)):
        for method in ["row_nnz", *methods]:
            with fails(IndexError, row):
                getattr(matrix, method)(row)
        for method in (matrix.is_nonzero, matrix.get_data):
            with fails(IndexError, row):
                method(row, 0)
            with fails(IndexError, col):
                method(0, col)


@both_formats
@every_call
def test_a_list_is_not_cut_to_the_width_of_the_matrix(name, fmt):
    with fails(IndexError, 2**32):
        CALLS[name](build(EXAMPLES[fmt], torch.int32), [0, 2**32])


@both_formats
@both_widths
@every_call
def test_a_query_of_the_other_width(name, fmt, dtype):
    matrix, query = build(EXAMPLES[fmt], dtype), ids([0, 1], other_width(dtype))
    for form in (query, query.numpy()):
        with fails(RuntimeError, "like the other ids"):
            CALLS[name](matrix, form)


def tensors_of(result):
    if isinstance(result, gb.sparse.CSR):
        return result.indptr, result.indices, result.data
    return (result.row, result.col, result.data) if isinstance(result, gb.sparse.COO) else result


@both_formats
@every_call
def test_a_query_that_is_no_list_of_integers(name, fmt):
    matrix = build(EXAMPLES[fmt])
    for query, cause in (
        ("01", "must be a tensor"),
        (None, "must be a tensor"),
        ([0.5, 1.0], "must hold integers"),
        (torch.zeros(2), "must hold integers"),
    ):
        with fails(TypeError, cause):
            CALLS[name](matrix, query)
    with fails(RuntimeError, "must be 1-D"):
        CALLS[name](matrix, ids([[0, 1], [1, 0]]))


@both_formats
@every_call
def test_a_column_of_ids_is_a_list(name, fmt):
    matrix, results = build(EXAMPLES[fmt]), []
    for query in (ids([[0], [1]]), ids([0, 1])):
        torch.ops.graphbolt.set_seed(0)
        results.append(CALLS[name](matrix, query))
    assert_same(*map(tensors_of, results))


@both_formats
@pytest.mark.parametrize("method", LOOKUPS)
@pytest.mark.parametrize("lengths", [(2, 3), (3, 2), (0, 2), (2, 0), (2, 4)], ids=str)
def test_lengths_that_do_not_broadcast(lengths, method, fmt):
    with fails(RuntimeError, "rows", "cols"):
        getattr(build(EXAMPLES[fmt]), method)(*([0] * length for length in lengths))


@pytest.mark.parametrize(
    "fields", [csr([0], [], None, (0, 0)), coo([], [], None, (0, 0))], ids=["csr", "coo"]
)
@every_call
def test_an_empty_matrix_has_no_index_zero(name, fields):
    with fails(IndexError, "out of range: there are no"):
        CALLS[name](build(fields), [0, 0])


@both_formats
def test_a_range_of_rows_out_of_bounds(fmt):
    matrix = build(EXAMPLES[fmt])
    for bounds in ((-1, 2), (0, 4), (4, 4), (-1, -1), (0, 2**32 + 1)):
        with fails(IndexError, "rows {} to {} are out of range".format(*bounds)):
            matrix.slice_rows(*bounds)
    for bounds in ((2, 1), (0, -1)):
        with fails(IndexError, "rows {} to {} are out of range".format(*bounds)):
            matrix.slice_rows(*bounds)


@both_formats
def test_numbers_of_the_wrong_type(fmt):
    matrix = build(EXAMPLES[fmt])
    for call, name in (
        (lambda: matrix.slice_rows(0, 1.5), "end"),
        (lambda: matrix.row_nnz(1.5), "rows"),
        (lambda: matrix.is_nonzero(0, 1.5), "cols"),
        (lambda: matrix.sample_rows([0], 1.5), "num_samples"),
        (lambda: matrix.sample_rows([0], 1, seed="1"), "seed"),
        (lambda: matrix.sample_rows([0], 1, prob="weight"), "prob"),
        (lambda: matrix.topk([0], None, WEIGHT), "k"),
        (lambda: matrix.topk([0], 1, None), "weight"),
    ):
        with fails(TypeError, f"{name} must be"):
            call()


@both_formats
def test_a_count_below_minus_one(fmt):
    matrix = build(EXAMPLES[fmt])
    for rows in ([0], []):
        with fails(RuntimeError, -2):
            matrix.sample_rows(rows, -2)
        with fails(RuntimeError, -2):
            matrix.topk(rows, -2, WEIGHT)


@both_formats
@pytest.mark.parametrize("count", [-1, 1, 9])
def test_weights_that_miss_an_id(count, fmt):
    matrix = build(EXAMPLES[fmt])
    with fails(IndexError, "prob"):
        matrix.sample_rows([2], count, prob=WEIGHT[:4])
    for weight in (WEIGHT[:4], torch.empty(0)):
        with fails(IndexError, "weight"):
            matrix.topk([2], count, weight)


@both_formats
def test_weights_of_two_dimensions(fmt):
    matrix = build(EXAMPLES[fmt])
    with fails(RuntimeError, "prob"):
        matrix.sample_rows([2], 1, prob=torch.ones(5, 2))
    with fails(RuntimeError, "weight"):
        matrix.topk([2], 1, torch.ones(5, 2))


@both_formats
@pytest.mark.parametrize("kind", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("size", [1, 3, 500])
@pytest.mark.parametrize("k", [-1, 1, 3])
def test_topk_refuses_nan(k, size, kind, fmt):
    for at, nan in ((0, math.nan), (size - 1, -math.nan)):
        weight = torch.arange(size, dtype=kind)
        weight[at] = nan
        with fails(RuntimeError, "is NaN"):
            one_row(fmt, size).topk([0], k, weight)


@both_formats
@pytest.mark.parametrize("count", [2**50, 2**62, 2**63 - 1])
def test_a_sample_too_large_to_allocate(count, fmt):
    with fails(RuntimeError, "too large"):
        build(EXAMPLES[fmt]).sample_rows([0, 2, 0, 2], count, replace=True)


@pytest.mark.parametrize("size", [2**50, 2**63 - 1])
def test_an_indptr_too_large_to_allocate(size):
    tall, wide = build(coo([5], [0], None, (size, 1))), build(csr([0, 1], [5], None, (1, size)))
    for call in (tall.to_csr, wide.transpose):
        with fails(RuntimeError, "too large"):
            call()
