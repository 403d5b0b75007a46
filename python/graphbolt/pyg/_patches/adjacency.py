"""What PyG's GraphSAINT and ShaDow samplers keep their graph in, in place of a ``SparseTensor``."""

from functools import cached_property
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch_geometric import typing as pyg

from graphbolt._graph.graph import Graph
from graphbolt._io.pyg_stores import plain
from graphbolt._native import direct, ops
from graphbolt._native.arguments import as_int
from graphbolt.pyg._features import rows_of
from graphbolt.pyg._node2vec import staying_put
from graphbolt.pyg._random import draw_key
from graphbolt.sparse import COO

# Checks of all the edges go so many at a time, so that they need little memory and can stop early.
_STEP = 1 << 16

_sorted_subgraph = direct(ops._sorted_subgraph)
_walk = direct(ops.random_walk_with)


def _is_sorted(row: Tensor, col: Tensor) -> bool:
    for at in range(0, len(row), _STEP):
        down, across = (ids[at : at + _STEP + 1].diff() for ids in (row, col))
        if ((down < 0) | ((down == 0) & (across < 0))).any():
            return False
    return True


class Adjacency:
    """A square matrix, sorted by row and then by column.

    It has the methods of torch-sparse's class that those samplers call, so that their code, and
    that of a subclass, runs as it is. Any other goes to torch-sparse, if that is installed.
    """

    _ends: Tensor | tuple[Tensor, Tensor]

    def __init__(
        self, row: Tensor, col: Tensor, value: Tensor, sparse_sizes: tuple[int, int]
    ) -> None:
        row, col = (plain(ids).cpu().long() for ids in (row, col))
        self._ends, self._size, self._value = (row, col), sparse_sizes[0], value
        try:
            matrix = COO(row, col, shape=sparse_sizes)
        except (RuntimeError, IndexError) as error:
            raise ValueError(f"in the edge_index or adj_t of data: {error}") from None
        if not _is_sorted(row, col):
            matrix = matrix.sort(sort_column=True)
            self._ends = matrix.row, matrix.col
            self._value = value if matrix.data is None else rows_of(value, matrix.data)

    @property
    def _row(self) -> Tensor:
        return self._ends[0]

    @property
    def _col(self) -> Tensor:
        return self._ends[1]

    @property
    def edge_index(self) -> Tensor:
        return self._ends if isinstance(self._ends, Tensor) else torch.stack(self._ends)

    def coo(self) -> tuple[Tensor, Tensor, Tensor]:
        return self._row, self._col, self._value

    def csr(self) -> tuple[Tensor, Tensor, Tensor]:
        return self._rowptr, self._col, self._value

    def sparse_size(self, dim: int) -> int:
        return self._size

    size = sparse_size

    def sparse_sizes(self) -> tuple[int, int]:
        return self._size, self._size

    def sizes(self) -> list[int]:
        return [self._size, self._size]

    def nnz(self) -> int:
        return len(self._col)

    @cached_property
    def _rowptr(self) -> Tensor:
        return torch.searchsorted(self._row, torch.arange(self._size + 1))

    @property
    def storage(self) -> Any:
        return SimpleNamespace(
            row=lambda: self._row,
            col=lambda: self._col,
            value=lambda: self._value,
            rowptr=lambda: self._rowptr,
            rowcount=lambda: self._rowptr.diff(),
            colcount=lambda: self._col.bincount(minlength=self._size),
            colptr=lambda: torch.searchsorted(
                self._col.sort().values, torch.arange(self._size + 1)
            ),
        )

    @cached_property
    def by_row(self) -> Graph:
        """The graph whose node ``v`` has the entries of row ``v`` for in-edges."""
        return Graph.from_csc(self._narrow(self._rowptr), self._narrow(self._col))

    @cached_property
    def _by_column(self) -> Graph:
        return Graph.from_edges(*map(self._narrow, self._ends), num_nodes=self._size)

    def _narrow(self, ids: Tensor) -> Tensor:
        """Most of a subgraph's time goes to reading rows, which are half as long in int32."""
        return ids.int() if max(self._size, self.nnz()) < 2**31 else ids

    def random_walk(self, start: Tensor, walk_length: int) -> Tensor:
        length = as_int(walk_length, "walk_length")
        # Not the method, which would take a start of 0 or 1 for each node for a mask.
        walks = _walk(self._by_column.native, start, length, None, {"seed": draw_key(None)})[0]
        return staying_put(walks).long()

    @cached_property
    def _has_positions_for_values(self) -> bool:
        pieces = enumerate(torch.split(self._value, _STEP))
        return all(it.equal(torch.arange(len(it)) + at * _STEP) for at, it in pieces)

    def values_at(self, positions: Tensor) -> Tensor:
        """The samplers' values are edge ids, which need no lookup if the edges came sorted."""
        is_same = self._has_positions_for_values
        return positions.long() if is_same else rows_of(self._value, positions)

    def among(self, nodes: Tensor) -> tuple[Tensor, "Adjacency"]:
        """The distinct ``nodes``, ascending, and their rows and columns."""
        part = object.__new__(Adjacency)
        nodes, part._ends, positions = _sorted_subgraph(self.by_row.native, nodes)
        part._value, part._size = self.values_at(positions), len(nodes)
        return nodes, part

    def saint_subgraph(self, node_idx: Tensor) -> tuple["Adjacency", Tensor]:
        """The rows and the columns ``node_idx``, and the values of their entries."""
        _, (ends,), (positions,), *_ = self.by_row._native.subgraph([node_idx])
        part = Adjacency(ends[1], ends[0], self.values_at(positions), (len(node_idx),) * 2)
        return part, part._value

    @cached_property
    def _entries_by_degree(self) -> Graph:
        """One node with a loop for each entry, so that drawing a neighbour draws an entry."""
        storage = self.storage
        weights = storage.colcount()[self._row] + storage.rowcount()[self._col]
        loops = torch.zeros(self.nnz(), dtype=torch.int32)
        # The small number is PyG's, and gives a chance to the entries of weight 0.
        attributes = {"weight": weights.double() + 1e-10}
        return Graph.from_csc(torch.tensor([0, self.nnz()]), loops, edge_attributes=attributes)

    def draw_entries(self, count: int) -> Tensor:
        """The positions of independent draws, by the weights of PyG's edge sampler."""
        options: Any = {"replace": True, "weight": "weight", "seed": draw_key(None)}
        return self._entries_by_degree.sample_neighbors([0], count, **options).edge_ids

    @cached_property
    def _theirs(self) -> Any:
        row, col, value = self.coo()
        return pyg.SparseTensor(row=row, col=col, value=value, sparse_sizes=(self._size,) * 2)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not pyg.WITH_TORCH_SPARSE:
            raise AttributeError(f"this sampler's matrix has no {name!r} without torch-sparse")
        return getattr(self._theirs, name)
