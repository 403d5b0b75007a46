"""Sparse matrices of entry ids, in CSR and COO form.

``data`` holds ids, not numeric values. If it is ``None``, an entry's id is its position. Several
entries may share a cell. The tensors of one matrix, its queries and its results are all int32 or
all int64, and a Python list is converted to that dtype.

>>> m = COO([2, 0, 2], [1, 3, 0], shape=(3, 4)).to_csr()
>>> m.indptr, m.indices, m.data
(tensor([0, 1, 1, 3]), tensor([3, 1, 0]), tensor([1, 0, 2]))
"""

from graphbolt.sparse._forms import COO, CSR

__all__ = ["COO", "CSR"]

# Pickles name the classes by their public path, so the private modules are free to move.
COO.__module__ = CSR.__module__ = __name__
