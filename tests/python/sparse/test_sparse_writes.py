"""A matrix shares its tensors, so an in-place write can break it after it was checked."""

import itertools

import numpy as np
import pytest
import torch
from helpers import fails
from sparse_helpers import assert_matches, both_widths, build, coo, csr

FIELDS = [("csr", name) for name in ("indptr", "indices", "data")]
FIELDS += [("coo", name) for name in ("row", "col", "data")]

every_field = pytest.mark.parametrize(("fmt", "name"), FIELDS)


def sound(fmt, height, dtype, flags):
    """A square matrix in order, with four entries in each row."""
    row = np.arange(height).repeat(4)
    col = np.sort(np.random.default_rng(0).integers(0, height, (height, 4))).ravel()
    data, shape = np.arange(4 * height)[::-1].copy(), (height, height)
    if fmt == "csr":
        return build(csr(np.arange(height + 1) * 4, col, data, shape, flags), dtype)
    return build(coo(row, col, data, shape, flags, flags), dtype)


def calls(fmt, height, dtype):
    every, weight = torch.arange(height, dtype=dtype), torch.ones(4 * height)
    common = [
        ("is_nonzero", 0, 1),
        ("is_nonzero", every, every),
        ("has_duplicate",),
        ("row_nnz", height - 1),
        ("row_nnz", every),
        ("get_data", height // 2, 1),
        ("get_data_and_indices", every, every.flip(0)),
        ("transpose",),
        ("slice_rows", 0, height),
        ("slice_rows", height // 2, height),
        ("slice_rows", every.flip(0)),
        ("slice_matrix", every, every),
        ("sample_rows", every, 2),
        ("sample_rows", every, 2, {"replace": True}),
        ("sample_rows", every, 2, {"prob": weight}),
        ("topk", every, 2, weight),
        ("sort",),
        ("to_torch", weight),
    ]
    if fmt == "csr":
        own = [("row_indices", 0), ("row_data", height - 1), ("to_coo",), ("to_coo", True)]
        return [*common, *own, ("sort_",)]
    return [*common, ("row_data_and_indices", 0), ("to_csr",), ("sort", True), ("coalesce",)]


def assert_errors_are_clean(matrix, calls):
    for method, *arguments in calls:
        options = arguments.pop() if arguments and isinstance(arguments[-1], dict) else {}
        try:
            getattr(matrix, method)(*arguments, **options)
        except (IndexError, RuntimeError) as error:
            message = str(error)
        else:
            continue
        assert message, method
        for noise in ("internal error", "panick", "frame #", "INTERNAL ASSERT"):
            assert noise not in message, f"{method}: {message}"


@both_widths
@every_field
@pytest.mark.parametrize("flags", [False, True])
def test_one_value_is_overwritten(fmt, name, flags, dtype):
    limits, each = torch.iinfo(dtype), calls(fmt, 6, dtype)
    for at, value in itertools.product([0, 3, -1], [-1, 0, 5, 6, 25, limits.max, limits.min]):
        matrix = sound(fmt, 6, dtype, flags)
        getattr(matrix, name)[at] = value
        assert_errors_are_clean(matrix, each)


@every_field
@pytest.mark.parametrize("flags", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        lambda tensor: tensor.copy_(tensor.flip(0)),
        lambda tensor: tensor.copy_(tensor[torch.randperm(len(tensor))]),
        lambda tensor: tensor.zero_(),
        lambda tensor: tensor.resize_(3),
        lambda tensor: tensor.resize_(0),
        lambda tensor: tensor.unsqueeze_(0),
    ],
    ids=["reversed", "shuffled", "zeroed", "shortened", "emptied", "reshaped"],
)
def test_a_whole_tensor_is_changed(write, flags, fmt, name):
    matrix = sound(fmt, 6, torch.int64, flags)
    write(getattr(matrix, name))
    assert_errors_are_clean(matrix, calls(fmt, 6, torch.int64))


@every_field
@pytest.mark.parametrize(("value", "flags"), [(-1, True), (0, True), (2**31 - 1, False)])
def test_a_large_matrix_is_overwritten(value, flags, fmt, name):
    matrix = sound(fmt, 20_000, torch.int32, flags)
    getattr(matrix, name)[15_000] = value
    assert_errors_are_clean(matrix, calls(fmt, 20_000, torch.int32))


def test_a_conversion_that_meets_an_id_out_of_range_says_so():
    by_rows, by_entries = sound("csr", 6, torch.int64, False), sound("coo", 6, torch.int64, False)
    by_rows.indices[3] = by_entries.row[3] = 77
    for call in (by_rows.transpose, by_entries.to_csr):
        with fails(RuntimeError, "[3] = 77"):
            call()


def test_a_write_that_leaves_the_matrix_sound_takes_effect():
    matrix = build(coo([0, 1], [1, 1], None, (2, 2)))
    assert_matches(matrix.get_data([0, 1], [1]), [0, 1])
    matrix.row[0], matrix.col[1] = 1, 0
    assert_matches(matrix.get_data([0, 1, 1], [1, 0, 1]), [1, 0])
    assert_matches(matrix.row_nnz([0, 1]), [0, 2])
