"""Matrices large enough for the parallel paths, against NumPy and SciPy at each thread count."""

import functools

import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import assert_same, ids
from processes import per_thread_count
from sparse_helpers import assert_matches, build, coo, csr, fields_of
from sparse_model import Coo, Csr, Matrix

NNZ = 300_001

# Format, shape, how many rows and columns are in use, width, and whether it is sorted and flagged.
CASES = {
    "csr-short-rows": ("csr", (70_000, 90_000), (50_000, 60_000), torch.int32, False),
    "csr-long-rows": ("csr", (50, 3000), (40, 3000), torch.int64, False),
    "csr-sorted": ("csr", (3000, 3000), (2000, 2000), torch.int32, True),
    "csr-wide": ("csr", (400, 2**40), (300, 50_000), torch.int64, False),
    "coo-short-rows": ("coo", (300_000, 90_000), (200_000, 60_000), torch.int64, False),
    "coo-long-rows": ("coo", (50, 3000), (40, 3000), torch.int32, False),
    "coo-sorted": ("coo", (3000, 3000), (2000, 2000), torch.int32, True),
    "coo-huge": ("coo", (2**40, 2**40), (20_000, 5000), torch.int64, False),
}


def matches(keys, queries):
    """`(query, position)` of each key that equals a query: query order, then storage order."""
    order = np.argsort(keys, kind="stable")
    low, high = (np.searchsorted(keys[order], queries, side) for side in ("left", "right"))
    counts = high - low
    query = np.repeat(np.arange(len(queries)), counts)
    return query, order[np.arange(len(query)) + (high - counts.cumsum())[query]]


def ranks_in_groups(group):
    """The place of each element among the equal ones of a sorted array."""
    return np.arange(len(group)) - np.searchsorted(group, group)


class Case:
    """A matrix as arrays in storage order. Each routine gives its arguments and its result."""

    def __init__(self, fmt, shape, used, dtype, is_sorted, nnz=NNZ):
        self.fmt, self.shape, self.dtype, self.sorted = fmt, shape, dtype, is_sorted
        rng = np.random.default_rng(0)
        rows, cols = (np.unique(rng.integers(0, n, k)) for n, k in zip(shape, used, strict=True))
        # The cube gives a few rows far more entries than the rest.
        r = (rng.random(nnz) ** 3 * len(rows)).astype(np.int64)
        c = rng.integers(0, len(cols), nnz)
        if is_sorted or fmt == "csr":
            order = np.argsort(r * len(cols) + c if is_sorted else r)
            r, c = r[order], c[order]
        self.row, self.col, self.cell = rows[r], cols[c], r * len(cols) + c
        self.data = rng.permutation(nnz) if dtype == torch.int32 else None
        self.id = np.arange(nnz) if self.data is None else self.data
        self.weight = rng.integers(0, 50, nnz).astype(np.float32)

        # Queries with repeats, in any order. Half of the cells are known to have entries.
        self.rows = np.append(rng.choice(rows, len(rows) // 2), [rows[0], shape[0] - 1, rows[0]])
        self.cols = rng.choice(cols, len(cols))
        drawn = rng.integers(0, len(rows) * len(cols), nnz // 10)
        self.cells = rng.permutation(np.append(rng.choice(self.cell, nnz // 10), drawn))
        self.pairs = rows[self.cells // len(cols)], cols[self.cells % len(cols)]

        self.fields = self.result(self.row, self.col, self.data, shape, is_sorted, is_sorted)
        self.query, self.picked = matches(self.row, self.rows)

    def result(self, row, col, data, shape, row_sorted=False, col_sorted=False, fmt=None):
        if (fmt or self.fmt) == "coo":
            return coo(row, col, data, shape, row_sorted, col_sorted)
        indptr = np.append(0, np.bincount(row, minlength=shape[0]).cumsum())
        return csr(indptr, col, data, shape, col_sorted)

    def take(self, at):
        return self.row[at], self.col[at], self.id[at]

    def is_nonzero(self):
        return self.pairs, np.isin(self.cells, self.cell).astype(np.int64)

    def get_data_and_indices(self):
        return self.pairs, self.take(matches(self.cell, self.cells)[1])

    def has_duplicate(self):
        return (), bool((np.diff(np.sort(self.cell)) == 0).any())

    def row_nnz(self):
        return (self.rows,), np.bincount(self.query, minlength=len(self.rows))

    def transpose(self):
        if self.fmt == "coo":
            return (), coo(self.col, self.row, self.data, self.shape[::-1])
        row, col, data = self.take(np.argsort(self.col, kind="stable"))
        return (), self.result(col, row, data, self.shape[::-1], True, True)

    def sort(self):
        entries = self.take(np.argsort(self.cell, kind="stable"))
        return (True,) if self.fmt == "coo" else (), self.result(*entries, self.shape, True, True)

    def sort_by_row(self):
        return (), coo(*self.take(np.argsort(self.row, kind="stable")), self.shape, True)

    def to_csr(self):
        entries = self.take(np.argsort(self.row, kind="stable"))
        return (), self.result(*entries, self.shape, True, self.sorted, "csr")

    def to_coo(self):
        return (), coo(self.row, self.col, self.data, self.shape, True, self.sorted)

    def to_coo_by_id(self):
        return (True,), coo(*self.take(np.argsort(self.id))[:2], None, self.shape)

    def coalesce(self):
        _, first, counts = np.unique(self.cell, return_index=True, return_counts=True)
        return (), (coo(*self.take(first)[:2], None, self.shape, True, True), counts)

    def slice_rows_by_range(self):
        start, end = self.shape[0] // 20, self.shape[0] - 2
        row, col, data = self.take((start <= self.row) & (self.row < end))
        shape = end - start, self.shape[1]
        return (start, end), self.result(row - start, col, data, shape, self.sorted, self.sorted)

    def slice_rows(self):
        order = np.argsort(self.picked, kind="stable") if self.fmt == "coo" else slice(None)
        entries = self.query[order], *self.take(self.picked[order])[1:]
        shape = len(self.rows), self.shape[1]
        return (self.rows,), self.result(*entries, shape, False, self.sorted)

    def slice_matrix(self):
        kept, new_col = matches(self.cols, self.col[self.picked])
        order = np.argsort(self.picked[kept], kind="stable") if self.fmt == "coo" else slice(None)
        entries = self.query[kept][order], new_col[order], self.id[self.picked[kept]][order]
        return (self.rows, self.cols), self.result(*entries, (len(self.rows), len(self.cols)))

    def topk(self, k=5):
        order = np.lexsort((-self.weight[self.id[self.picked]], self.query))
        best = self.picked[order][ranks_in_groups(self.query) < k]
        return (self.rows, k, self.weight), coo(*self.take(best), self.shape)

    def topk_by_the_thousand(self):
        return self.topk(1500)


COMMON = ["is_nonzero", "get_data_and_indices", "has_duplicate", "row_nnz", "transpose", "sort"]
COMMON += ["slice_rows", "slice_rows_by_range", "slice_matrix", "topk", "topk_by_the_thousand"]
ROUTINES = {
    "csr": [*COMMON, "to_coo", "to_coo_by_id"],
    "coo": [*COMMON, "to_csr", "sort_by_row", "coalesce"],
}
# Their results would have an `indptr` of 2**40 values.
IMPOSSIBLE = {("csr-wide", "transpose"), ("coo-huge", "to_csr")}


def method_of(matrix, routine):
    return getattr(matrix, routine.split("_by_")[0])


@functools.lru_cache(maxsize=1)
def prepared(name):
    case = Case(*CASES[name])
    return case, build(case.fields, case.dtype)


@pytest.mark.parametrize(
    ("name", "routine"),
    [
        (name, routine)
        for name, (fmt, *_) in CASES.items()
        for routine in ROUTINES[fmt]
        if (name, routine) not in IMPOSSIBLE
    ],
)
def test_routine(name, routine):
    case, matrix = prepared(name)
    arguments, expected = getattr(case, routine)()
    arguments = [
        ids(each, case.dtype) if getattr(each, "dtype", None) == np.int64 else each
        for each in arguments
    ]
    for result in per_thread_count(lambda: method_of(matrix, routine)(*arguments)):
        assert_matches(result, expected, case.dtype)


@pytest.mark.parametrize("name", ["csr-short-rows", "csr-wide", "coo-long-rows", "coo-huge"])
def test_sampling(name):
    case, matrix = prepared(name)
    rows, position = ids(case.rows, case.dtype), np.argsort(case.id)
    for count, prob, replace in (
        (4, None, False),
        (900, case.weight, False),
        (7, case.weight, True),
    ):
        sample = functools.partial(matrix.sample_rows, rows, count, prob=prob, replace=replace)
        first, *others = map(fields_of, per_thread_count(sample))
        assert_same(others, [first, first])

        eligible = case.query if prob is None else case.query[prob[case.id[case.picked]] > 0]
        sizes = np.bincount(eligible, minlength=len(rows))
        sizes = count * (sizes > 0) if replace else np.minimum(sizes, count)
        query, data = np.repeat(np.arange(len(rows)), sizes), first["data"].numpy()
        assert np.array_equal(first["row"], case.rows[query])
        assert np.array_equal(first["row"], case.row[position[data]])
        assert np.array_equal(first["col"], case.col[position[data]])
        assert prob is None or prob[data].all()
        assert replace or np.diff(np.sort(query * NNZ + data)).all()


def test_a_seed_gives_the_same_large_sample_in_both_formats():
    case, matrix = prepared("coo-short-rows")
    for prob in (None, case.weight):
        forms = (
            form.sample_rows(case.rows, 2, prob=prob, seed=1) for form in (matrix, matrix.to_csr())
        )
        assert_same(*map(fields_of, forms))


def test_conversions_agree_with_scipy():
    case, matrix = prepared("coo-short-rows")
    theirs = scipy.sparse.coo_array((np.ones(NNZ), (case.row, case.col)), shape=case.shape).tocsr()
    merged, counts = matrix.coalesce()
    ours = merged.to_csr()
    for mine, other in ((ours, theirs), (ours.transpose(), theirs.T.tocsr())):
        assert np.array_equal(mine.indptr, other.indptr)
        assert np.array_equal(mine.indices, other.indices)
        assert np.array_equal(counts[mine.data], other.data)


@pytest.mark.parametrize("name", ["csr-long-rows", "coo-short-rows", "coo-huge"])
def test_a_lone_duplicate_is_found(name):
    case, _ = prepared(name)
    distinct = np.sort(np.unique(case.cell, return_index=True)[1])
    for at, expected in ((distinct, False), (np.append(distinct, distinct[-2]), True)):
        matrix = build(case.result(*case.take(at), case.shape), case.dtype)
        assert per_thread_count(matrix.has_duplicate) == [expected] * 3


def plain(value):
    value = value.fields() if isinstance(value, Matrix) else value
    if isinstance(value, dict):
        return {name: plain(field) for name, field in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize("fmt", ROUTINES)
@pytest.mark.parametrize(
    ("dtype", "is_sorted"), [(torch.int32, True), (torch.int64, False)], ids=str
)
def test_the_numpy_references_agree_with_the_model(fmt, dtype, is_sorted):
    case = Case(fmt, (25, 30), (20, 25), dtype, is_sorted, nnz=200)
    entries = list(zip(*plain(case.take(slice(None))), strict=True))
    flags = [is_sorted] * (1 if fmt == "csr" else 2)
    model = (Csr if fmt == "csr" else Coo)(case.shape, entries, case.data is not None, *flags)
    assert plain(model) == plain(case.fields)
    for routine in ROUTINES[fmt]:
        arguments, expected = plain(getattr(case, routine)())
        assert plain(method_of(model, routine)(*arguments)) == expected, routine
