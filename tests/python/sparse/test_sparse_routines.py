"""Queries, slices, conversions and sorts of random matrices, against the list-of-entries model."""

import itertools

import numpy as np
import pytest
import torch
from helpers import ids, strided
from sparse_helpers import (
    assert_matches,
    both_formats,
    both_widths,
    build,
    draw,
    fields_of,
    random_cases,
    selections,
)
from sparse_model import Coo, Csr, by_cell, by_row

LOOKUPS = ["is_nonzero", "get_data", "get_data_and_indices"]

_forms = itertools.cycle([list, ids, strided, np.asarray, list])


def in_some_form(argument, dtype):
    """Lists take turns at being lists, tensors, strided tensors and NumPy arrays."""
    if not isinstance(argument, list):
        return argument
    form, tensor = next(_forms), ids(argument, dtype)
    return argument if form is list else tensor if form is ids else form(tensor)


def check(model, matrix, method, *arguments):
    result = getattr(matrix, method)(*(in_some_form(each, matrix.dtype) for each in arguments))
    expected = getattr(model, method)(*arguments)
    assert_matches(result, expected, matrix.dtype, f"{method}{arguments} of {model}")


def cells(model, rng, count):
    """Cells that have entries, mixed with cells that may have none."""
    height, width = model.shape
    present = [model.entries[at][:2] for at in draw(rng, len(model.entries), count)]
    mixed = present + list(zip(draw(rng, height, count), draw(rng, width, count), strict=False))
    return [mixed[at] for at in rng.permutation(len(mixed))]


@both_formats
@both_widths
@pytest.mark.parametrize("method", LOOKUPS)
def test_lookup_of_one_cell(method, fmt, dtype):
    for model, matrix, rng in random_cases(fmt, dtype):
        for row, col in cells(model, rng, 2):
            arguments = ([row], [col]) if method == "get_data_and_indices" else (row, col)
            check(model, matrix, method, *arguments)


@both_formats
@both_widths
@pytest.mark.parametrize("method", LOOKUPS)
def test_lookup_of_pairs(method, fmt, dtype):
    for model, matrix, rng in random_cases(fmt, dtype):
        for count in (0, 1, 30):
            pairs = cells(model, rng, count)
            check(model, matrix, method, [r for r, _ in pairs], [c for _, c in pairs])


@both_formats
@both_widths
@pytest.mark.parametrize("method", LOOKUPS)
def test_lookups_broadcast(method, fmt, dtype):
    for model, matrix, rng in random_cases(fmt, dtype):
        height, width = model.shape
        for row in draw(rng, height, 1):
            for sides in (([row], draw(rng, width, 9)), (row, draw(rng, width, 9)), ([row], [])):
                check(model, matrix, method, *sides)
        for col in draw(rng, width, 1):
            for sides in ((draw(rng, height, 9), [col]), (draw(rng, height, 9), col), ([], [col])):
                check(model, matrix, method, *sides)


@both_formats
@both_widths
@pytest.mark.parametrize("method", ["has_duplicate", "transpose", "sort"])
def test_routines_without_arguments(method, fmt, dtype):
    for model, matrix, _ in random_cases(fmt, dtype):
        check(model, matrix, method)


@both_formats
@pytest.mark.parametrize("is_sorted", [False, True])
def test_one_column_in_neighbouring_rows_is_no_duplicate(fmt, is_sorted):
    model = Csr((4, 3), [(0, 0, 0), (0, 1, 1), (1, 1, 2), (3, 1, 3), (3, 2, 4)], False, is_sorted)
    assert build(model if fmt == "csr" else model.to_coo()).has_duplicate() is False


@pytest.mark.parametrize("row_sorted", [False, True])
def test_a_duplicate_need_not_be_adjacent(row_sorted):
    entries = [(0, 1, 0), (1, 1, 1), (0, 1, 2)]
    model = Coo((2, 2), by_row(entries) if row_sorted else entries, True, row_sorted, True)
    assert build(model).has_duplicate() is True


@both_formats
@both_widths
def test_one_row(fmt, dtype):
    methods = ["row_indices", "row_data"] if fmt == "csr" else ["row_data_and_indices"]
    for model, matrix, rng in random_cases(fmt, dtype):
        height = model.shape[0]
        for row in {0, height - 1, *draw(rng, height, 2)} if height else ():
            for method in ["row_nnz", *methods]:
                check(model, matrix, method, row)


@both_formats
@both_widths
@pytest.mark.parametrize("method", ["row_nnz", "slice_rows"])
def test_lists_of_rows(method, fmt, dtype):
    for model, matrix, rng in random_cases(fmt, dtype):
        for rows in selections(rng, model.shape[0]):
            check(model, matrix, method, rows)


@both_formats
@both_widths
def test_ranges_of_rows(fmt, dtype):
    for model, matrix, rng in random_cases(fmt, dtype):
        height = model.shape[0]
        low, high = sorted(draw(rng, height + 1, 2))
        for bounds in {(0, 0), (0, height), (height, height), (low, high), (low, height)}:
            check(model, matrix, "slice_rows", *bounds)


@both_formats
@both_widths
def test_slice_matrix(fmt, dtype):
    for model, matrix, rng in random_cases(fmt, dtype):
        pairs = list(itertools.product(*(selections(rng, bound) for bound in model.shape)))
        for at in rng.permutation(len(pairs))[:8]:
            check(model, matrix, "slice_matrix", *pairs[at])


@both_widths
def test_to_coo(dtype):
    for model, matrix, _ in random_cases("csr", dtype):
        check(model, matrix, "to_coo")
        if sorted(model.ids) == list(range(len(model.entries))):
            check(model, matrix, "to_coo", True)


@both_widths
@pytest.mark.parametrize(
    "call", [("to_csr",), ("coalesce",), ("sort", False), ("sort", True)], ids=str
)
def test_regrouping_a_coo(call, dtype):
    for model, matrix, _ in random_cases("coo", dtype):
        check(model, matrix, *call)


@both_widths
def test_sort_in_place(dtype):
    for model, sharer, _ in random_cases("csr", dtype):
        matrix = build(fields_of(sharer))
        matrix.sort_()
        assert_matches(matrix, model.sort(), dtype)
        check(model.sort(), matrix, "has_duplicate")
        check(model.sort(), matrix, "transpose")


@both_widths
def test_results_can_be_used_in_turn(dtype):
    for model, matrix, rng in random_cases("coo", dtype):
        height, width = model.shape
        steps = [("to_csr",), ("slice_rows", height // 3, height), ("transpose",)]
        steps += [("slice_rows", draw(rng, width, 6)), ("to_coo",), ("transpose",), ("sort", True)]
        for method, *arguments in steps:
            model, matrix = (getattr(each, method)(*arguments) for each in (model, matrix))
            assert_matches(matrix, model, dtype, method)


@pytest.mark.parametrize(
    ("dtype", "size"),
    [(torch.int32, 2**31 - 1), (torch.int64, 2**32), (torch.int64, 2**40), (torch.int64, 2**62)],
    ids=str,
)
@pytest.mark.parametrize("is_sorted", [False, True])
@both_formats
def test_a_huge_shape_costs_nothing_and_loses_no_bits(fmt, is_sorted, dtype, size):
    rng = np.random.default_rng(2)
    cols = [size - 1, 0, size // 2, 1, size // 2 + 1, size // 4]
    rows = cols if fmt == "coo" else [5, 0, 3, 1, 4, 2]
    pairs = [(rows[r], cols[c]) for r, c in rng.integers(0, 6, (40, 2))]
    pairs = by_cell(pairs) if is_sorted else by_row(pairs) if fmt == "csr" else pairs
    entries = [(*pair, at) for at, pair in enumerate(pairs)]
    if fmt == "csr":
        model, calls = Csr((6, size), entries, False, is_sorted), [("to_coo",)]
    else:
        model = Coo((size, size), entries, False, is_sorted, is_sorted)
        calls = [("transpose",), ("coalesce",), ("sort", True), ("row_data_and_indices", rows[0])]
    calls += [(method, rows * 6, sorted(cols * 6)) for method in LOOKUPS]
    calls += [("has_duplicate",), ("sort",), ("row_nnz", rows), ("slice_rows", rows * 2)]
    calls += [("slice_rows", 1, model.shape[0]), ("slice_matrix", rows * 2, cols * 2)]
    matrix = build(model, dtype)
    for call in calls:
        check(model, matrix, *call)
    weight = rng.random(40).tolist()
    assert_matches(matrix.topk(rows, 2, weight), model.topk(rows, 2, weight), dtype)
