"""Worked examples, on the real matrices and on the models that judge them."""

import pytest
from sparse_helpers import assert_matches, both_widths, build, coo, csr, random_models
from sparse_model import C, M, Matrix

WEIGHT = [0.3, 0.9, 0.1, 0.2, 0.8]
FIELDS_OF_M = coo([2, 0, 2, 0, 2], [1, 3, 0, 1, 1], None, (3, 4))
TOP_TWO = coo([2, 2, 0, 0], [1, 1, 3, 1], [4, 0, 1, 3], (3, 4))

EXAMPLES = {
    "M": (M, lambda m: m, FIELDS_OF_M),
    "COOToCSR": (
        M,
        lambda m: m.to_csr(),
        csr([0, 2, 2, 5], [3, 1, 1, 0, 1], [1, 3, 0, 2, 4], (3, 4)),
    ),
    "CSRIsNonZero": (C, lambda c: c.is_nonzero([2], [0, 1, 2]), [1, 1, 0]),
    "CSRGetDataAndIndices": (
        C,
        lambda c: c.get_data_and_indices([2], [1, 2, 0]),
        ([2, 2, 2], [1, 1, 0], [0, 4, 2]),
    ),
    "CSRTranspose": (
        C,
        lambda c: c.transpose(),
        csr([0, 1, 4, 4, 5], [2, 0, 2, 2, 0], [2, 3, 0, 4, 1], (4, 3), sorted=True),
    ),
    "CSRToCOO": (C, lambda c: c.to_coo(data_as_order=True), FIELDS_OF_M),
    "CSRSliceRows": (
        C,
        lambda c: c.slice_rows([2, 0, 2]),
        csr([0, 3, 5, 8], [1, 0, 1, 3, 1, 1, 0, 1], [0, 2, 4, 1, 3, 0, 2, 4], (3, 4)),
    ),
    "CSRSliceMatrix": (
        C,
        lambda c: c.slice_matrix([2, 0], [3, 1]),
        csr([0, 2, 4], [1, 1, 0, 1], [0, 4, 1, 3], (2, 2)),
    ),
    "CSRSort": (
        C,
        lambda c: c.sort(),
        csr([0, 2, 2, 5], [1, 3, 0, 1, 1], [3, 1, 2, 0, 4], (3, 4), sorted=True),
    ),
    "COOSliceRows": (M, lambda m: m.slice_rows(1, 3), coo([1, 1, 1], [1, 0, 1], [0, 2, 4], (2, 4))),
    "COOSliceMatrix": (
        M,
        lambda m: m.slice_matrix([2, 0], [3, 1]),
        coo([0, 1, 1, 0], [1, 0, 1, 1], [0, 1, 3, 4], (2, 2)),
    ),
    "COOSort": (
        M,
        lambda m: m.sort(sort_column=True),
        coo([0, 0, 2, 2, 2], [1, 3, 0, 1, 1], [3, 1, 2, 0, 4], (3, 4), True, True),
    ),
    "COOCoalesce": (
        M,
        lambda m: m.coalesce(),
        (coo([0, 0, 2, 2], [1, 3, 0, 1], None, (3, 4), True, True), [1, 1, 1, 2]),
    ),
    "COORowWiseTopk": (M, lambda m: m.topk([2, 0], 2, WEIGHT), TOP_TWO),
    "CSRRowWiseTopk": (C, lambda c: c.topk([2, 0], 2, WEIGHT), TOP_TWO),
}


def plain(result):
    if isinstance(result, tuple):
        return tuple(map(plain, result))
    return result.fields() if isinstance(result, Matrix) else result


@both_widths
@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, dtype):
    model, call, expected = EXAMPLES[name]
    assert_matches(call(build(model, dtype)), expected, dtype)


@both_widths
def test_example_of_sorting_in_place(dtype):
    matrix = build(C, dtype)
    matrix.sort_()
    assert_matches(matrix, EXAMPLES["CSRSort"][2], dtype)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_model_gives_the_example(name):
    model, call, expected = EXAMPLES[name]
    assert plain(call(model)) == expected


def test_the_random_models_have_every_mix_of_flags_and_data():
    def kinds(fmt, *names):
        models = [model for model in random_models(fmt) if len(model.entries) > 5]
        return {tuple(getattr(model, name) for name in names) for model in models}

    assert len(kinds("csr", "has_data", "sorted")) == 4
    assert len(kinds("coo", "has_data", "row_sorted", "col_sorted")) == 8
