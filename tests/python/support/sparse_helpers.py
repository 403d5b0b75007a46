"""Random sparse matrices, and comparisons of real results with expected ones."""

import itertools

import numpy as np
import pytest
import torch
from helpers import WIDTHS, ids, strided
from sparse_model import C, Coo, Csr, M, Matrix, by_cell, by_row

import graphbolt as gb

FORMATS = ["csr", "coo"]
VALUES = [torch.int32, torch.int64, torch.float32, torch.float64]
EXAMPLES = {"csr": C, "coo": M}


both_formats = pytest.mark.parametrize("fmt", FORMATS)
both_widths = pytest.mark.parametrize("dtype", WIDTHS, ids=["int32", "int64"])


def other_width(dtype):
    return torch.int32 if dtype == torch.int64 else torch.int64


def bits_of(dtype):
    return torch.iinfo(dtype).bits


def matrix_class(fmt):
    return getattr(gb.sparse, fmt.upper())


def build(fields, dtype=torch.int64, view=lambda tensor: tensor):
    """The real matrix for a model, or for a dict of the constructor's arguments."""
    fields = fields.fields() if isinstance(fields, Matrix) else fields
    arguments = {
        name: view(ids(value, dtype)) if isinstance(value, list | np.ndarray) else value
        for name, value in fields.items()
    }
    return matrix_class("csr" if "indptr" in fields else "coo")(**arguments)


def csr(indptr, indices, data, shape, sorted=False):
    """The fields of a CSR matrix."""
    return {"indptr": indptr, "indices": indices, "data": data, "shape": shape, "sorted": sorted}


def coo(row, col, data, shape, row_sorted=False, col_sorted=False):
    """The fields of a COO matrix."""
    flags = {"row_sorted": row_sorted, "col_sorted": col_sorted}
    return {"row": row, "col": col, "data": data, "shape": shape, **flags}


def fields_of(matrix):
    if isinstance(matrix, gb.sparse.CSR):
        return csr(matrix.indptr, matrix.indices, matrix.data, matrix.shape, matrix.sorted)
    flags = matrix.row_sorted, matrix.col_sorted
    return coo(matrix.row, matrix.col, matrix.data, matrix.shape, *flags)


def entries_of(matrix):
    """A real matrix's `(row, column, id)` in storage order."""
    if isinstance(matrix, gb.sparse.CSR):
        row, col = torch.repeat_interleave(matrix.indptr.diff()), matrix.indices
    else:
        row, col = matrix.row, matrix.col
    data = range(len(col)) if matrix.data is None else matrix.data.tolist()
    return list(zip(row.tolist(), col.tolist(), data, strict=True))


def assert_matches(actual, expected, dtype=torch.int64, where="the result"):
    """Values, order, width, flags and the presence of `data`, through tuples and matrices."""
    if isinstance(expected, Matrix):
        expected = expected.fields()
    if isinstance(expected, dict):
        fields = fields_of(actual)
        assert list(fields) == list(expected), f"{where} is a {type(actual).__name__}"
        for name, value in expected.items():
            assert_matches(fields[name], value, dtype, f"{name} of {where}")
        nnz = len(expected["indices" if "indptr" in expected else "col"])
        assert (actual.nnz, actual.dtype) == (nnz, dtype), f"nnz and dtype of {where}"
    elif isinstance(expected, tuple):
        assert isinstance(actual, tuple), f"{where} is a {type(actual).__name__}"
        for at, (a, e) in enumerate(zip(actual, expected, strict=True)):
            assert_matches(a, e, dtype, f"item {at} of {where}")
    elif isinstance(expected, list | np.ndarray):
        assert isinstance(actual, torch.Tensor), f"{where} is {actual!r}"
        assert actual.dtype == dtype, f"{where} is {actual.dtype}"
        assert np.array_equal(actual.numpy(), expected), f"{where} is {actual}, not {expected}"
    else:
        assert type(actual) is type(expected), f"{where} is {actual!r}, not {expected!r}"
        assert actual == expected, f"{where} is {actual!r}, not {expected!r}"


def random_models(fmt, seed=0):
    """Small matrices in every mix of size, order, flags and kind of `data`."""
    rng = np.random.default_rng(seed)
    sizes = [(0, 0, 0), (0, 3, 0), (3, 0, 0), (4, 5, 0), (1, 1, 3), (1, 40, 9), (40, 1, 9)]
    sizes += [(4, 3, 25), (9, 12, 14), (3, 30, 120)]
    # The last two values are whether rows, and whether columns within a row, are in order.
    orders = [(list, False, False), (by_row, True, False), (by_cell, True, True)]
    orders += [(lambda cells: sorted(cells, key=lambda cell: cell[1]), False, True)]
    claims = itertools.cycle(
        [(True, True), (True, False), (False, True), (True, True), (False, False)]
    )
    for (height, width, nnz), (order, rows_ordered, cols_ordered) in itertools.product(
        sizes, orders
    ):
        if fmt == "csr" and not rows_ordered:
            continue
        for kind in ("absent", "permutation", "any"):
            rows, cols = (draw(rng, bound, nnz) for bound in (height, width))
            cells = order(zip(rows, cols, strict=True))
            data = {
                "absent": range(nnz),
                "permutation": rng.permutation(nnz).tolist(),
                "any": draw(rng, 2 * nnz, nnz),
            }[kind]
            entries = [(*cell, entry) for cell, entry in zip(cells, data, strict=True)]
            claim_rows, claim_cols = next(claims)
            row_sorted, col_sorted = rows_ordered and claim_rows, cols_ordered and claim_cols
            if fmt == "csr":
                yield Csr((height, width), entries, kind != "absent", col_sorted)
            else:
                yield Coo((height, width), entries, kind != "absent", row_sorted, col_sorted)


def random_cases(fmt, dtype):
    """`(model, real matrix, generator)`. Every other matrix is made of strided tensors.

    When the caller is done with a matrix, checks that it has not changed.
    """
    rng = np.random.default_rng(1)
    for at, model in enumerate(random_models(fmt)):
        matrix = build(model, dtype, strided if at % 2 else torch.clone)
        yield model, matrix, rng
        assert_matches(matrix, model, dtype, "the input, afterwards")


def draw(rng, bound, count):
    """`count` ids below `bound`, or none if there are no such ids."""
    return rng.integers(0, bound, count).tolist() if bound else []


def selections(rng, bound):
    """Lists of ids: empty, with repeats, ascending with and without repeats, and shuffled."""
    repeats = draw(rng, bound, 7)
    return [[], repeats, sorted(repeats), sorted(set(repeats)), rng.permutation(bound).tolist()]


def assert_is_sample(result, model, rows, count, prob=None, replace=False, dtype=torch.int64):
    """`result` is one of the outcomes that `sample_rows` may give."""
    left = entries_of(result)
    assert_matches(result, Coo(model.shape, left), dtype)
    for row in rows:
        eligible = model.eligible(row, prob)
        whole = count == -1 or not eligible or (not replace and len(eligible) <= count)
        size = len(eligible) if whole else count
        picked, left = left[:size], left[size:]
        message = f"row {row} gave {picked} for a count of {count} from {eligible}"
        assert len(picked) == size, message
        if whole:
            assert picked == eligible, message
        elif replace:
            assert set(picked) <= set(eligible), message
        else:
            assert all(picked.count(entry) <= eligible.count(entry) for entry in picked), message
    assert not left, f"{left} belongs to no row"


def one_row(fmt, size, dtype=torch.int64):
    """A matrix of one row, whose entry `i` has column `i` and id `i`."""
    if fmt == "csr":
        return build(csr([0, size], np.arange(size), None, (1, size)), dtype)
    return build(coo(np.zeros(size, np.int64), np.arange(size), None, (1, size)), dtype)
