"""The yardstick's sparse-matrix workloads, for graphbolt and for SciPy.

Transpose, sort and coalesce get a fresh, unsorted matrix of 10 M entries. The others query the
benchmark graph. Matrices are built outside the timed call, and SciPy's carry entry ids as values.
"""

from functools import cached_property
from typing import Any

import numpy as np

TOP_K = 10

# name: (size of a call, unit of work, goal as a multiple of the fastest peer)
WORKLOADS = {
    "transpose": (10_000_000, "edges", 1),
    "sort": (10_000_000, "edges", 1),
    "coalesce": (10_000_000, "edges", 1),
    "slice_rows": (20_000, "edges", 1),
    "lookup": (1_000_000, "pairs", 1),
    "topk": (20_000, "rows", 1),
}


def fresh_input(system: Any, workload: str) -> tuple[Any, ...]:
    size = WORKLOADS[workload][0]
    if workload in ("slice_rows", "topk"):
        return (system.distinct_nodes(size),)
    if workload == "lookup":  # Half of the pairs are entries.
        entries = system.rng.integers(len(system.indices), size=size)
        rows = np.searchsorted(system.indptr.numpy(), entries, side="right") - 1
        cols = system.indices[entries]
        cols[::2] = system.endpoints(size // 2)
        return system.query(system.torch.from_numpy(rows).to(system.dtype)), system.query(cols)
    matrix = system.coo(system.endpoints(size), system.endpoints(size))
    return (matrix if workload == "coalesce" else system.unsorted_csr(matrix),)


class GraphboltSparse:
    gb: Any
    indptr: Any
    indices: Any
    weight: Any
    num_nodes: int

    @cached_property
    def matrix(self) -> Any:
        shape = (self.num_nodes,) * 2
        return self.gb.sparse.CSR(self.indptr, self.indices, shape=shape, sorted=True)

    def coo(self, row: Any, col: Any) -> Any:
        return self.gb.sparse.COO(row, col, shape=(self.num_nodes,) * 2)

    def unsorted_csr(self, coo: Any) -> Any:
        return coo.to_csr()

    def query(self, ids: Any) -> Any:
        return ids

    def transpose(self, csr: Any) -> int:
        return int(csr.transpose().nnz)

    def sort(self, csr: Any) -> int:
        return int(csr.sort_().nnz)

    def coalesce(self, coo: Any) -> int:
        coo.coalesce()
        return int(coo.nnz)

    def slice_rows(self, rows: Any) -> int:
        return int(self.matrix.slice_rows(rows).nnz)

    def lookup(self, rows: Any, cols: Any) -> int:
        self.matrix.get_data(rows, cols)
        return len(rows)

    def topk(self, rows: Any) -> int:
        self.matrix.topk(rows, TOP_K, self.weight)
        return len(rows)


class ScipySparse:
    sparse: Any
    indptr: Any
    indices: Any
    num_nodes: int

    def csr(self, indptr: Any, indices: Any) -> Any:
        ids = np.arange(len(indices), dtype=indices.dtype)
        return self.sparse.csr_array((ids, indices, indptr), shape=(self.num_nodes,) * 2)

    @cached_property
    def matrix(self) -> Any:
        return self.csr(self.indptr.numpy(), self.indices.numpy())

    def coo(self, row: Any, col: Any) -> Any:
        entries = np.ones_like(row.numpy()), (row.numpy(), col.numpy())
        return self.sparse.coo_array(entries, shape=(self.num_nodes,) * 2)

    def unsorted_csr(self, coo: Any) -> Any:
        # The columns are independent of the rows, so any order of them is as random.
        ends = np.bincount(coo.row, minlength=self.num_nodes).cumsum()
        return self.csr(np.concatenate([[0], ends]).astype(coo.col.dtype), coo.col)

    def query(self, ids: Any) -> Any:
        return ids.numpy().copy()  # SciPy cannot index by an array that torch owns.

    def coo_to_csr(self, row: Any, col: Any) -> int:
        self.coo(row, col).tocsr()
        return len(row)

    def transpose(self, csr: Any) -> int:
        return int(csr.T.tocsr().nnz)

    def sort(self, csr: Any) -> int:
        csr.sort_indices()
        return int(csr.nnz)

    def coalesce(self, coo: Any) -> int:
        coo.tocsr().tocoo()  # Several times faster than coo.sum_duplicates().
        return int(coo.nnz)

    def slice_rows(self, rows: Any) -> int:
        return int(self.matrix[rows.numpy()].nnz)

    def lookup(self, rows: Any, cols: Any) -> int:
        return len(self.matrix[rows, cols])
