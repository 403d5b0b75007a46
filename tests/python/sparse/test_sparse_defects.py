"""A test for each defect of DGL's arrays, matrices and NodeFlows that we must not have."""

import math

import numpy as np
import pytest
import torch
from chi_square import assert_outcomes_fit, assert_uniform
from helpers import assert_same, fails, ids, ops
from processes import per_thread_count
from sparse_helpers import (
    EXAMPLES,
    FORMATS,
    assert_matches,
    both_formats,
    both_widths,
    build,
    coo,
    csr,
    entries_of,
    fields_of,
    one_row,
    other_width,
)
from sparse_model import C, M

import graphbolt as gb

UNSORTED = csr([0, 2, 2, 5], [3, 1, 1, 0, 1], None, (3, 4))


def flow_slice(fmt, bounds, remap, indices=(0, 2, 1, 4, 3, 4), edge_ids=None):
    """A slice of a NodeFlow whose layers start at 0, 3 and 5."""
    indptr = ids([0, 0, 0, 0, 2, 3, 5, 5, 6])
    return tuple(ops.nodeflow_slice(indptr, ids(indices), edge_ids, fmt, *bounds, remap))


@both_widths
def test_arithmetic_checks_lengths_zero_and_overflow(dtype):
    limits = torch.iinfo(dtype)
    for call, a, b, cause in (
        (gb.array.add, [1, 2, 3], [1, 2], "b has 2 elements"),
        (gb.array.div, [1, 2], [1, 0], "divides by zero"),
        (gb.array.div, [limits.min], [-1], "overflows"),
        (gb.array.add, [0, limits.max], [0, 1], "overflows"),
        (gb.array.sub, [limits.min], [1], "overflows"),
        (gb.array.mul, [limits.max], [2], "overflows"),
    ):
        with fails(RuntimeError, cause):
            call(ids(a, dtype), ids(b, dtype))


def test_scalars_are_signed_and_never_cut():
    narrow = ids([6, -6], torch.int32)
    assert_matches(gb.array.div(narrow, -2), [-3, 3], torch.int32)
    assert_matches(gb.array.lt(narrow, -1), [0, 1], torch.int32)
    assert_matches(gb.array.sub(10, narrow), [4, 16], torch.int32)
    for call, *arguments in (
        (gb.array.add, narrow, 2**32 + 1),
        (gb.array.div, narrow, 2**32 + 1),
        (gb.array.sub, 2**32, narrow),
        (gb.array.lt, narrow, 2**32),
        (gb.array.as_bits, [0, 2**31], 32),
        (gb.array.as_bits, [-(2**31) - 1], 32),
        (gb.array.arange, 2**31 - 1, 2**31 + 1, 32),
        (gb.array.arange, -(2**31) - 1, -(2**31) + 1, 32),
        (gb.array.full, 2**31, 1, 32),
    ):
        with fails(RuntimeError, "does not fit in int32"):
            call(*arguments)


def test_hstack_and_relabel_keep_the_width_and_relabel_once():
    a, b = ids([1, 0, 1], torch.int32), ids([7, 0, 5], torch.int32)
    assert_matches(gb.array.hstack(a, b), [1, 0, 1, 7, 0, 5], torch.int32)
    assert_matches(gb.array.relabel_([a, b, a]), [1, 0, 7, 5], torch.int32)
    assert_matches((a, b), ([0, 1, 0], [2, 1, 3]), torch.int32)
    assert_matches(gb.array.relabel_([]), [])


def test_index_select_scatter_and_repeat_validate():
    for index in (-1, 3, [0, -1], [3]):
        with fails(IndexError, "out of range"):
            gb.array.index_select([5, 6, 7], index)
    for indices, error in (
        ([0, 1, 1], RuntimeError),
        ([0, 1], RuntimeError),
        ([0, 1, 3], IndexError),
        ([0, 1, -1], IndexError),
    ):
        with fails(error, "indices"):
            gb.array.scatter([5, 6, 7], indices)
    with fails(RuntimeError, -1):
        gb.array.repeat([5, 6, 7], [2, -1, 1])


def test_pack_and_concat_slices_take_no_rows_and_check_lengths():
    none, table = torch.empty(0, 3, dtype=torch.int64), [[1, 2], [3, 4]]
    assert_matches(gb.array.pack(none, -1), ([], [], []))
    assert_matches(gb.array.concat_slices(none, []), ([], []))
    for values, lengths in (
        (table, [3, 0]),
        (table, [2, -1]),
        (table, [1]),
        (table, [1, 1, 1]),
        ([1, 2], [3]),
        ([1, 2], [2, -1]),
    ):
        with fails(RuntimeError, "lengths"):
            gb.array.concat_slices(values, lengths)


@both_formats
@both_widths
def test_is_nonzero_checks_lengths_and_widths(fmt, dtype):
    matrix, other = build(EXAMPLES[fmt], dtype), ids([2, 0], other_width(dtype))
    with fails(RuntimeError, "rows has 3 elements and cols 2"):
        matrix.is_nonzero([0, 1, 2], [0, 1])
    with fails(RuntimeError, "like the other ids"):
        matrix.is_nonzero(other, other)


def test_both_formats_have_one_bounds_rule():
    for fmt in FORMATS:
        matrix = build(EXAMPLES[fmt])
        for call, *arguments in (
            (matrix.row_nnz, [3]),
            (matrix.slice_rows, 0, 4),
            (matrix.slice_rows, [-1]),
            (matrix.sample_rows, [3], 1),
            (matrix.slice_matrix, [3], [0]),
            (matrix.slice_matrix, [0], [4]),
        ):
            with fails(IndexError, "out of range"):
                call(*arguments)
        assert matrix.slice_rows(0, 0).shape == matrix.slice_rows(3, 3).shape == (0, 4)
        with fails(IndexError, "rows 2 to 1"):
            matrix.slice_rows(2, 1)


@both_widths
def test_ids_are_positions_without_data(dtype):
    matrix = build(UNSORTED, dtype)
    assert_matches(matrix.row_data(2), [2, 3, 4], dtype)
    assert_matches(matrix.get_data(2, 1), [2, 4], dtype)
    assert_matches(matrix.get_data_and_indices([0, 2], [3, 0]), ([0, 2], [3, 0], [0, 3]), dtype)
    assert matrix.is_nonzero(0, 3) is True


@pytest.mark.parametrize("data", [[0, 1, 2, 3, 3], [0, 1, 2, 3, 5], [1, 2, 3, 4, 2**40]], ids=str)
def test_data_as_order_must_be_a_permutation(data):
    matrix = build(UNSORTED | {"data": data})
    with fails(RuntimeError, "data"):
        matrix.to_coo(data_as_order=True)


def test_each_occurrence_of_an_id_is_its_own_row_or_column():
    by_rows, by_entries = build(C), build(M)
    assert entries_of(by_rows.slice_matrix([0], [1, 1, 3])) == [(0, 2, 1), (0, 0, 3), (0, 1, 3)]
    assert entries_of(by_entries.slice_matrix([0, 0, 2], [3, 3, 0])) == [
        *((0, 0, 1), (0, 1, 1), (1, 0, 1), (1, 1, 1)),
        (2, 2, 2),
    ]
    assert by_entries.slice_rows([0, 0, 2]).row.tolist() == [2, 0, 1, 2, 0, 1, 2]
    assert by_entries.sample_rows([0, 0, 2], -1).data.tolist() == [1, 3, 1, 3, 0, 2, 4]
    assert by_entries.topk([0, 0, 2], 1, [0, 1, 2, 3, 4]).data.tolist() == [3, 3, 4]


def test_a_coo_slice_that_reorders_drops_the_flag():
    matrix = build(M).sort(sort_column=True)
    for result, flags, cell, expected in (
        (matrix.slice_rows([2, 0]), (False, True), (0, 1), [0, 4]),
        (matrix.slice_rows([2, 2]), (False, True), (1, 0), [2]),
        (matrix.slice_matrix([0, 2], [3, 1, 0]), (True, False), (1, 2), [2]),
        (matrix.slice_matrix([2, 0], [1, 3]), (False, True), (1, 1), [1]),
        (matrix.slice_matrix([0, 2], [1, 3]), (True, True), (1, 0), [0, 4]),
    ):
        assert (result.row_sorted, result.col_sorted) == flags
        assert_matches(result.get_data(*cell), expected)


@pytest.mark.parametrize("data", [None, [5, 6, 7, 8, 9]], ids=str)
def test_sorting_in_place_leaves_shared_storage_alone(data):
    matrix = build(UNSORTED | {"data": data})
    sharers = [gb.sparse.CSR(**fields_of(matrix)), matrix.to_coo(), matrix.slice_rows(0, 3)]
    before = entries_of(matrix)
    matrix.sort_()
    assert entries_of(matrix) == sorted(before)
    assert [entries_of(sharer) for sharer in sharers] == [before] * 3


def test_sorts_are_stable_and_carry_the_ids():
    rng = np.random.default_rng(0)
    (row, col), data = rng.integers(0, 3, (2, 5000)), rng.permutation(5000) + 9
    matrix = build(coo(row, col, data, (3, 3)))
    assert_matches(matrix.sort().data, data[np.argsort(row, kind="stable")])
    assert_matches(matrix.sort(sort_column=True).data, data[np.lexsort((col, row))])
    assert_matches(matrix.to_csr().sort().data, data[np.lexsort((col, row))])


def test_coalesce_merges_duplicates_that_are_apart():
    result = build(coo([1, 0, 1, 0, 1], [1, 0, 0, 0, 1], None, (2, 2))).coalesce()
    assert_matches(result, (coo([0, 1, 1], [0, 0, 1], None, (2, 2), True, True), [2, 1, 2]))


@both_formats
def test_every_subset_is_equally_likely(fmt):
    assert_uniform(one_row(fmt, 2).sample_rows([0] * 4000, 1).data.numpy(), 2)
    pairs = one_row(fmt, 3).sample_rows([0] * 4000, 2).data.view(-1, 2).sort().values
    assert_outcomes_fit(pairs.numpy(), {(0, 1): 1 / 3, (0, 2): 1 / 3, (1, 2): 1 / 3})


@both_formats
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("count", [-1, 2, 9])
def test_sampling_skips_empty_rows_and_zero_weights_and_checks_weights(count, replace, fmt):
    matrix = build(EXAMPLES[fmt])
    assert matrix.sample_rows([1], count, replace=replace).nnz == 0
    result = matrix.sample_rows([0, 1, 2], count, prob=[0, 0, 0.5, 0, 0], replace=replace)
    assert result.data.tolist() == [2] * (max(count, 1) if replace else 1)
    for bad in (-1.0, math.nan, math.inf, -math.inf):
        with fails(RuntimeError, "prob", "weight"):
            matrix.sample_rows([2], count, prob=[1, 1, 1, 1, bad], replace=replace)


@both_formats
def test_topk_sorts_short_rows_and_breaks_ties_by_position(fmt):
    assert one_row(fmt, 3).topk([0], 3, [1.0, 3.0, 2.0]).data.tolist() == [1, 2, 0]
    for ascending in (False, True):
        result = one_row(fmt, 500).topk([0], 40, torch.ones(500), ascending=ascending)
        assert result.data.tolist() == list(range(40))


@both_formats
def test_a_sample_is_sized_by_its_rows_and_ignores_the_thread_count(fmt):
    assert build(EXAMPLES[fmt]).sample_rows([0, 1, 2], 2**62).nnz == 5
    assert build(EXAMPLES[fmt]).sample_rows([1], 2**62, replace=True).nnz == 0
    matrix, rows = one_row(fmt, 50), torch.zeros(30_000, dtype=torch.int64)
    first, *others = per_thread_count(lambda: matrix.sample_rows(rows, 5).data)
    assert_same(others, [first, first])


@pytest.mark.parametrize("shape", ["column", "row"])
def test_batched_queries_do_not_scan_the_matrix_for_each_query(shape):
    # A scan of the matrix, or of its one row, for each query would take 10**11 steps.
    size = 320_000
    order, zeros = np.random.default_rng(0).permutation(size), np.zeros(size, np.int64)
    sides = (order, zeros) if shape == "column" else (zeros, order)
    matrix, everything = build(coo(*sides, None, (size, size))), np.arange(size)
    assert_matches(matrix.row_nnz(sides[0]), zeros + (1 if shape == "column" else size))
    for form in (matrix, matrix.to_csr()):
        assert_matches(form.get_data(*sides), everything)
        assert_matches(form.is_nonzero(*sides), zeros + 1)


def test_a_block_without_edges_can_be_remapped():
    for edge_ids in (None, torch.arange(6)):
        assert_matches(flow_slice("csr", (1, 1, 3), True, edge_ids=edge_ids), ([0, 0, 0], [], []))
        assert_matches(flow_slice("csr", (3, 8, 8), True, edge_ids=edge_ids), ([0], [], []))
        assert_matches(flow_slice("coo", (1, 6, 7), True, edge_ids=edge_ids), ([], []))


@both_formats
def test_layer_bounds_and_sources_are_checked(fmt):
    for bounds in ((-1, 5, 8), (6, 5, 8), (2, 5, 4), (2, 5, 9), (0, -1, 8), (2, 9, 9)):
        for remap in (False, True):
            with fails(IndexError, "layer"):
                flow_slice(fmt, bounds, remap)
    for source in (2, 5):
        indices = [0, 2, 1, 4, 3, source]
        with fails(RuntimeError, f"source {source} is not in the layer"):
            flow_slice(fmt, (2, 5, 8), True, indices)
        assert flow_slice(fmt, (2, 5, 8), False, indices)[-2][-1] == source


@both_formats
def test_remap_subtracts_the_smallest_edge_id(fmt):
    assert_matches(
        flow_slice(fmt, (2, 5, 8), True, edge_ids=ids([0, 1, 2, 5, 3, 4]))[-1], [2, 0, 1]
    )
