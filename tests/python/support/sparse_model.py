"""CSR and COO matrices as lists of `(row, column, id)` in storage order.

The methods have the names and arguments of the real ones, so one call can be made on both.
"""

import collections
import dataclasses
import itertools


def broadcast(rows, cols):
    rows, cols = ([side] if isinstance(side, int) else side for side in (rows, cols))
    if len(rows) == len(cols):
        return list(zip(rows, cols, strict=True))
    assert 1 in (len(rows), len(cols))
    return list(itertools.product(rows, cols))


def places(values, value):
    return [at for at, other in enumerate(values) if other == value]


def ascends(values):
    return all(a < b for a, b in itertools.pairwise(values))


def unzip(entries):
    return tuple([entry[axis] for entry in entries] for axis in range(3))


def by_row(entries):
    return sorted(entries, key=lambda entry: entry[0])


def by_cell(entries):
    return sorted(entries, key=lambda entry: entry[:2])


@dataclasses.dataclass
class Matrix:
    shape: tuple
    entries: list
    has_data: bool = True

    @property
    def ids(self):
        return unzip(self.entries)[2]

    def in_row(self, row):
        return [entry for entry in self.entries if entry[0] == row]

    def in_cell(self, cell):
        return [entry for entry in self.entries if entry[:2] == cell]

    def eligible(self, row, prob=None):
        return [entry for entry in self.in_row(row) if prob is None or prob[entry[2]] > 0]

    def is_nonzero(self, rows, cols):
        found = [int(bool(self.in_cell(cell))) for cell in broadcast(rows, cols)]
        return bool(found[0]) if isinstance(rows, int) and isinstance(cols, int) else found

    def has_duplicate(self):
        return len({entry[:2] for entry in self.entries}) < len(self.entries)

    def row_nnz(self, rows):
        if isinstance(rows, int):
            return len(self.in_row(rows))
        return [len(self.in_row(row)) for row in rows]

    def get_data(self, rows, cols):
        return self.get_data_and_indices(rows, cols)[2]

    def get_data_and_indices(self, rows, cols):
        return unzip([entry for cell in broadcast(rows, cols) for entry in self.in_cell(cell)])

    def topk(self, rows, k, weight, *, ascending=False):
        picked = []
        for row in rows:
            # A reversed sort in Python also leaves ties in their first order.
            ranked = sorted(self.in_row(row), key=lambda e: weight[e[2]], reverse=not ascending)
            picked += ranked if k == -1 else ranked[:k]
        return Coo(self.shape, picked)


@dataclasses.dataclass
class Csr(Matrix):
    sorted: bool = False

    def fields(self):
        rows, cols, ids = unzip(self.entries)
        return {
            "indptr": [sum(row < bound for row in rows) for bound in range(self.shape[0] + 1)],
            "indices": cols,
            "data": ids if self.has_data else None,
            "shape": self.shape,
            "sorted": self.sorted,
        }

    def row_indices(self, row):
        return unzip(self.in_row(row))[1]

    def row_data(self, row):
        return unzip(self.in_row(row))[2]

    def transpose(self):
        return Csr(self.shape[::-1], by_row((c, r, e) for r, c, e in self.entries), sorted=True)

    def to_coo(self, data_as_order=False):
        if data_as_order:
            return Coo(self.shape, sorted(self.entries, key=lambda entry: entry[2]), has_data=False)
        return Coo(self.shape, self.entries, self.has_data, True, self.sorted)

    def slice_rows(self, rows, end=None):
        rows = rows if end is None else range(rows, end)
        entries = [(i, c, e) for i, row in enumerate(rows) for _, c, e in self.in_row(row)]
        return Csr((len(rows), self.shape[1]), entries, sorted=self.sorted)

    def slice_matrix(self, rows, cols):
        entries = [(i, j, e) for i, c, e in self.slice_rows(rows).entries for j in places(cols, c)]
        return Csr((len(rows), len(cols)), entries)

    def sort(self):
        return Csr(self.shape, by_cell(self.entries), sorted=True)


@dataclasses.dataclass
class Coo(Matrix):
    row_sorted: bool = False
    col_sorted: bool = False

    def fields(self):
        rows, cols, ids = unzip(self.entries)
        return {
            "row": rows,
            "col": cols,
            "data": ids if self.has_data else None,
            "shape": self.shape,
            "row_sorted": self.row_sorted,
            "col_sorted": self.col_sorted,
        }

    def row_data_and_indices(self, row):
        _, cols, ids = unzip(self.in_row(row))
        return ids, cols

    def transpose(self):
        return Coo(self.shape[::-1], [(c, r, e) for r, c, e in self.entries], self.has_data)

    def to_csr(self):
        return Csr(self.shape, by_row(self.entries), sorted=self.col_sorted)

    def slice_rows(self, rows, end=None):
        if end is None:
            entries = [(i, c, e) for r, c, e in self.entries for i in places(rows, r)]
            count, row_sorted = len(rows), self.row_sorted and ascends(rows)
        else:
            entries = [(r - rows, c, e) for r, c, e in self.entries if rows <= r < end]
            count, row_sorted = end - rows, self.row_sorted
        return Coo((count, self.shape[1]), entries, True, row_sorted, self.col_sorted)

    def slice_matrix(self, rows, cols):
        entries = [(i, j, e) for i, c, e in self.slice_rows(rows).entries for j in places(cols, c)]
        flags = self.row_sorted and ascends(rows), self.col_sorted and ascends(cols)
        return Coo((len(rows), len(cols)), entries, True, *flags)

    def sort(self, sort_column=False):
        entries = by_cell(self.entries) if sort_column else by_row(self.entries)
        return Coo(self.shape, entries, True, True, sort_column)

    def coalesce(self):
        counts = collections.Counter(entry[:2] for entry in self.entries)
        cells = sorted(counts)
        entries = [(*cell, at) for at, cell in enumerate(cells)]
        return Coo(self.shape, entries, False, True, True), [counts[cell] for cell in cells]


# The matrices M and C of the worked examples.
M = Coo((3, 4), [(2, 1, 0), (0, 3, 1), (2, 0, 2), (0, 1, 3), (2, 1, 4)], has_data=False)
C = M.to_csr()
