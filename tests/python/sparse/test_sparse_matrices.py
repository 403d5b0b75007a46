"""Building, checking and pickling `CSR` and `COO` matrices."""

import copy
import pickle

import numpy as np
import pytest
import torch
from helpers import fails, ids
from sparse_helpers import (
    EXAMPLES,
    assert_matches,
    both_formats,
    both_widths,
    build,
    coo,
    csr,
    fields_of,
    matrix_class,
    other_width,
    random_cases,
)

import graphbolt as gb

GOOD = {
    "csr": csr([0, 2, 2, 3], [3, 1, 0], [2, 0, 1], (3, 4)),
    "coo": coo([2, 0, 2], [3, 1, 0], [2, 0, 1], (3, 4)),
}
ARRAYS = {"csr": ["indptr", "indices", "data"], "coo": ["row", "col", "data"]}

# The field to replace, its broken value and a word of the message.
BROKEN = [
    ("csr", "indptr", [], "indptr"),
    ("csr", "indptr", [0, 2, 3], "indptr"),
    ("csr", "indptr", [0, 2, 2, 3, 3], "indptr"),
    ("csr", "indptr", [1, 2, 2, 3], "indptr"),
    ("csr", "indptr", [-1, 2, 2, 3], "indptr"),
    ("csr", "indptr", [0, 2, 1, 3], "indptr"),
    ("csr", "indptr", [0, 9, 2, 3], "indptr"),
    ("csr", "indptr", [0, 2, 2, 2], "indptr"),
    ("csr", "indptr", [0, 2, 2, 4], "indptr"),
    ("csr", "indptr", [[0, 2, 2, 3]], "indptr"),
    ("csr", "indices", [3, 1, 4], "indices"),
    ("csr", "indices", [-1, 1, 0], "indices"),
    ("csr", "indices", [[3, 1, 0]], "indices"),
    ("csr", "sorted", True, "sorted"),
    ("coo", "row", [2, 0, 3], "row"),
    ("coo", "row", [-1, 0, 2], "row"),
    ("coo", "row", [2, 0], "row"),
    ("coo", "row", [[2, 0, 2]], "row"),
    ("coo", "col", [3, 1, 4], "col"),
    ("coo", "col", [3, -1, 0], "col"),
    ("coo", "col", [3, 1, 0, 0], "col"),
    ("coo", "row_sorted", True, "row_sorted"),
    # The two entries of row 2 are out of order, and are not adjacent.
    ("coo", "col_sorted", True, "col_sorted"),
    *(
        (fmt, *case)
        for fmt in GOOD
        for case in [
            ("data", [2, 0], "data"),
            ("data", [], "data"),
            ("data", [2, 0, 1, 3], "data"),
            ("data", [2, -1, 1], "data"),
            ("shape", (-1, 4), "-1"),
            ("shape", (3, -1), "-1"),
            ("shape", (3, 0), "no columns"),
            ("shape", (0, 4), "no rows" if fmt == "coo" else "1 offsets"),
        ]
    ),
]


@both_formats
@both_widths
def test_attributes_are_the_arguments(fmt, dtype):
    for model, matrix, _ in random_cases(fmt, dtype):
        assert_matches(matrix, model, dtype)


def test_data_and_flags_are_optional():
    assert_matches(gb.sparse.CSR([0, 1], [1], shape=(1, 2)), csr([0, 1], [1], None, (1, 2)))
    assert_matches(gb.sparse.COO([0], [1], shape=(1, 2)), coo([0], [1], None, (1, 2)))
    assert_matches(gb.sparse.COO([], [], shape=(0, 0)), coo([], [], None, (0, 0)))


@both_formats
@both_widths
@pytest.mark.parametrize("form", [torch.as_tensor, np.asarray], ids=["torch", "numpy"])
def test_nothing_is_copied(form, fmt, dtype):
    tensors = {name: ids(GOOD[fmt][name], dtype) for name in ARRAYS[fmt]}
    matrix = matrix_class(fmt)(*map(form, tensors.values()), shape=(3, 4))
    assert_matches(matrix, GOOD[fmt], dtype)
    for name, tensor in tensors.items():
        assert getattr(matrix, name).data_ptr() == tensor.data_ptr()


@both_formats
@both_widths
@pytest.mark.parametrize("at", range(3))
def test_lists_take_the_width_of_the_tensor_among_them(at, fmt, dtype):
    arrays = [GOOD[fmt][name] for name in ARRAYS[fmt]]
    arrays[at] = ids(arrays[at], dtype)
    assert_matches(matrix_class(fmt)(*arrays, shape=(3, 4)), GOOD[fmt], dtype)


def test_a_list_that_does_not_fit_the_width_is_not_cut():
    with fails(RuntimeError, 2**32):
        gb.sparse.COO(ids([0], torch.int32), [0], [2**32], shape=(1, 1))


@both_widths
@pytest.mark.parametrize(("fmt", "name", "value", "word"), BROKEN, ids=str)
def test_a_broken_matrix_is_refused(fmt, name, value, word, dtype):
    with fails(RuntimeError, word):
        build(GOOD[fmt] | {name: value}, dtype)


def test_columns_may_fall_between_rows_of_a_sorted_matrix():
    for fields in (
        csr([0, 2, 2, 4], [3, 3, 0, 1], None, (3, 4), sorted=True),
        coo([2, 0, 2, 0], [3, 0, 3, 1], None, (3, 4), col_sorted=True),
        coo([2**40, 0, 2**40], [3, 0, 3], None, (2**41, 4), col_sorted=True),
    ):
        assert_matches(build(fields), fields)


@pytest.mark.parametrize("at", [1, 2**14, 2**16, 2**17, 199_999])
def test_one_fault_in_a_large_matrix_is_found(at):
    size = 200_000
    zeros, ramp, dip, beyond = np.zeros(size, np.int64), *(np.arange(1, size + 1) for _ in range(3))
    dip[at], beyond[at] = 0, size + 1
    for fields, cause in (
        (csr([0, size], dip, None, (1, size + 1), sorted=True), "sorted is set"),
        (csr([0, size], beyond, None, (1, size + 1)), f"indices[{at}] = {size + 1}"),
        (csr(np.concatenate([[0], dip, [size]]), zeros, None, (size + 1, 1)), "never decrease"),
        (coo(dip, zeros, None, (size + 1, 1), row_sorted=True), "row_sorted is set"),
        (coo(zeros, dip, None, (1, size + 1), col_sorted=True), "col_sorted is set"),
        (coo(beyond, zeros, None, (size + 1, 1)), f"row[{at}] = {size + 1}"),
        (coo(ramp, zeros, dip - 1, (size + 1, 1)), "data holds the id -1"),
    ):
        with fails(RuntimeError, cause):
            build(fields)


@both_formats
@both_widths
@pytest.mark.parametrize("at", range(3))
def test_the_arrays_have_one_width(at, fmt, dtype):
    arrays = [ids(GOOD[fmt][name], dtype) for name in ARRAYS[fmt]]
    arrays[at] = arrays[at].to(other_width(dtype))
    with fails(RuntimeError, "like the other ids"):
        matrix_class(fmt)(*arrays, shape=(3, 4))


@both_formats
@pytest.mark.parametrize("at", range(3))
@pytest.mark.parametrize("value", ["abc", [0.5, 1.0, 2.0], torch.zeros(3)], ids=str)
def test_the_arrays_hold_integers(value, at, fmt):
    arrays = [GOOD[fmt][name] for name in ARRAYS[fmt]]
    arrays[at] = value
    with fails(TypeError, ARRAYS[fmt][at]):
        matrix_class(fmt)(*arrays, shape=(3, 4))


@both_formats
@pytest.mark.parametrize(
    ("shape", "error"),
    [
        (None, TypeError),
        (3, TypeError),
        ((3,), ValueError),
        ((3, 4, 1), ValueError),
        ((3.0, 4), TypeError),
        ("34", TypeError),
    ],
    ids=str,
)
def test_the_shape_is_two_integers(shape, fmt, error):
    with fails(error, "shape"):
        build(GOOD[fmt] | {"shape": shape})


@both_formats
@both_widths
def test_pickle(fmt, dtype):
    for model, matrix, _ in list(random_cases(fmt, dtype))[::4]:
        restored = pickle.loads(pickle.dumps(matrix))
        assert_matches(restored, model, dtype)
        assert_matches(restored.transpose(), model.transpose(), dtype)


@both_formats
def test_a_deep_copy_shares_nothing(fmt):
    matrix = build(EXAMPLES[fmt])
    for value in fields_of(copy.deepcopy(matrix)).values():
        if isinstance(value, torch.Tensor):
            value.zero_()
    assert_matches(matrix, EXAMPLES[fmt])
