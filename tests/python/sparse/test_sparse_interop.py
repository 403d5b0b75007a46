"""Conversions to and from SciPy's and torch's sparse matrices."""

import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import fails, ids
from sparse_helpers import (
    EXAMPLES,
    assert_matches,
    both_formats,
    both_widths,
    build,
    entries_of,
    matrix_class,
    random_cases,
    random_models,
)
from sparse_model import by_row, unzip

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")

with_and_without_values = pytest.mark.parametrize("given", [False, True], ids=["ones", "values"])


def values_for(model, given):
    """The argument `values`, and the value that each entry then has."""
    values = torch.arange(max(model.ids, default=0) + 1, dtype=torch.float64) * 3 - 6
    return (values, values[model.ids].tolist()) if given else (None, [1.0] * len(model.entries))


def dense(model, values):
    array = np.zeros(model.shape)
    for (row, col, _), value in zip(model.entries, values, strict=True):
        array[row, col] += value
    return array


def in_scipy(model, fmt, dtype=torch.int64, kind="array"):
    """Its first stored value is a zero, which is an entry like any other."""
    fields, values = model.fields(), np.arange(len(model.entries), dtype=np.float64)
    if fmt == "csr":
        arrays = values, *(ids(fields[name], dtype).numpy() for name in ("indices", "indptr"))
    else:
        arrays = values, tuple(ids(fields[name], dtype).numpy() for name in ("row", "col"))
    return getattr(scipy.sparse, f"{fmt}_{kind}")(arrays, shape=model.shape)


def assert_holds(matrix, fmt, shape, rows, cols, kept=None):
    """Entry `i` of the source has id `i`, and the entries are in the source's order."""
    entries = list(zip(rows, cols, range(len(rows)), strict=True))
    entries = entries if kept is None else [entries[at] for at in kept]
    assert isinstance(matrix, matrix_class(fmt))
    assert matrix.shape == shape
    assert entries_of(matrix) == (by_row(entries) if fmt == "csr" else entries)


@both_formats
@both_widths
@with_and_without_values
def test_to_scipy(given, fmt, dtype):
    for model, matrix, _ in random_cases(fmt, dtype):
        values, expected = values_for(model, given)
        result, fields = matrix.to_scipy(values), model.fields()
        assert (result.format, result.shape) == (fmt, model.shape)
        for name in ("indptr", "indices") if fmt == "csr" else ("row", "col"):
            assert getattr(result, name).tolist() == fields[name]
        assert result.data.tolist() == expected
        assert np.array_equal(result.toarray(), dense(model, expected))


@both_widths
@with_and_without_values
def test_coo_to_torch(given, dtype):
    for model, matrix, _ in random_cases("coo", dtype):
        values, expected = values_for(model, given)
        result = matrix.to_torch(values)
        assert (result.layout, result.shape) == (torch.sparse_coo, model.shape)
        assert result._indices().tolist() == list(unzip(model.entries)[:2])
        assert result._values().tolist() == expected
        assert np.array_equal(result.to_dense().numpy(), dense(model, expected))
        assert result.coalesce()._nnz() == len(model.coalesce()[1])


@both_widths
@with_and_without_values
def test_csr_to_torch_sorts_rows_and_sums_duplicates(given, dtype):
    for model, matrix, _ in random_cases("csr", dtype):
        values, expected = values_for(model, given)
        result, merged = matrix.to_torch(values), model.to_coo().coalesce()[0].to_csr()
        assert (result.layout, result.shape) == (torch.sparse_csr, model.shape)
        assert result.crow_indices().tolist() == merged.fields()["indptr"]
        assert result.col_indices().tolist() == merged.fields()["indices"]
        sums = dense(model, expected)
        assert result.values().tolist() == [sums[row, col] for row, col, _ in merged.entries]


@both_formats
@pytest.mark.parametrize("kind", [torch.float32, torch.float64, torch.int64], ids=str)
def test_values_keep_their_type(kind, fmt):
    matrix, values = build(EXAMPLES[fmt]), torch.arange(5, dtype=kind)
    for form in (values, values.numpy()):
        assert matrix.to_torch(form).dtype == kind
        assert matrix.to_scipy(form).dtype == values.numpy().dtype
    assert matrix.to_torch().is_floating_point()
    assert matrix.to_scipy().dtype.kind == "f"


@both_formats
@pytest.mark.parametrize("method", ["to_scipy", "to_torch"])
def test_values_that_miss_an_id(method, fmt):
    with fails(IndexError, "values has 4 elements"):
        getattr(build(EXAMPLES[fmt]), method)(torch.ones(4))


@both_formats
def test_scipy_sorting_its_matrix_in_place_leaves_ours_alone(fmt):
    matrix = build(EXAMPLES[fmt])
    matrix.to_scipy().sum_duplicates()
    assert_matches(matrix, EXAMPLES[fmt])


@both_formats
@both_widths
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_from_scipy_of_the_same_format(kind, fmt, dtype):
    for model in random_models(fmt):
        source = in_scipy(model, fmt, dtype, kind)
        matrix = matrix_class(fmt).from_scipy(source)
        assert_holds(matrix, fmt, model.shape, *unzip(model.entries)[:2])
        assert matrix.data is None
        assert (
            matrix.dtype == torch.from_numpy(source.indices if fmt == "csr" else source.col).dtype
        )
        assert source.data.tolist() == list(range(len(model.entries)))


@both_formats
@pytest.mark.parametrize("other", ["coo", "csr", "csc", "lil", "dok", "bsr", "dia"])
def test_from_scipy_of_any_format(other, fmt):
    stored = "csr" if other == "csr" else "coo"
    for model in [model for model in random_models(stored) if min(model.shape)][::5]:
        source = in_scipy(model, stored).asformat(other)
        expected = source.copy().tocoo()
        # The zeros that fill out BSR's blocks are no entries.
        kept = expected.data.nonzero()[0].tolist() if other == "bsr" else None
        matrix = matrix_class(fmt).from_scipy(source)
        assert_holds(matrix, fmt, model.shape, expected.row.tolist(), expected.col.tolist(), kept)


@both_formats
def test_from_a_torch_coo_that_is_not_coalesced(fmt):
    for model in random_models("coo"):
        rows, cols, _ = unzip(model.entries)
        source = torch.sparse_coo_tensor(
            ids([rows, cols]), torch.zeros(len(rows)), model.shape, check_invariants=True
        )
        matrix = matrix_class(fmt).from_torch(source)
        assert_holds(matrix, fmt, model.shape, rows, cols)
        assert fmt == "csr" or matrix.data is None


@both_formats
@both_widths
def test_from_a_torch_csr(fmt, dtype):
    for model in random_models("csr"):
        merged = model.to_coo().coalesce()[0].to_csr()
        rows, cols, _ = unzip(merged.entries)
        arrays = ids(merged.fields()["indptr"], dtype), ids(cols, dtype), torch.zeros(len(cols))
        source = torch.sparse_csr_tensor(*arrays, model.shape, check_invariants=True)
        matrix = matrix_class(fmt).from_torch(source)
        assert_holds(matrix, fmt, model.shape, rows, cols)
        assert matrix.dtype == dtype
        assert fmt == "coo" or matrix.data is None


@both_formats
def test_sources_that_are_no_sparse_matrix(fmt):
    cls = matrix_class(fmt)
    for source in (np.eye(2), [[1, 0]], None):
        for convert in (cls.from_scipy, cls.from_torch):
            with fails(TypeError, "expected a", "sparse", type(source).__name__):
                convert(source)
    for source, error, cause in (
        (torch.eye(2), TypeError, "not torch.strided"),
        (torch.ones(2).to_sparse(), ValueError, "two sparse dimensions"),
        (torch.ones(2, 2, 2).to_sparse(), ValueError, "two sparse dimensions"),
    ):
        with fails(error, cause):
            cls.from_torch(source)


def test_a_broken_source_is_refused():
    source = in_scipy(EXAMPLES["csr"], "csr")
    source.indices[0] = 4
    with fails(RuntimeError, "indices"):
        matrix_class("csr").from_scipy(source)
