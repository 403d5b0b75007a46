"""Our sampler as it serves PyG's own classes: with PyG's edge numbers and PyG's dtypes.

PyG's sampler sorts the edges by destination, and then by time. A sample's ``edge`` and the
attributes ``row``, ``edge_time`` and ``edge_weight`` go by that order, and ``perm`` leads back to
the data's.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from graphbolt._graph.types import EdgeType
from graphbolt.pyg._features import rows_of
from graphbolt.pyg._graph import as_column
from graphbolt.pyg._sampler import NeighborSampler
from graphbolt.pyg._source import EDGE, Columns, Structure
from graphbolt.pyg._times import as_times, widened
from graphbolt.sparse import COO


def order_by(keys: Tensor, count: int) -> Tensor:
    """The positions that sort ``keys``, which are ids below ``count``, stably."""
    order = COO(keys, keys, shape=(count, count)).to_csr().data
    return torch.arange(len(keys)) if order is None else order.long()


class SortedSampler(NeighborSampler):
    _width = None
    _follows_data = False

    def _arranged(self, structure: Structure, data: Any, is_sorted: bool) -> Structure:
        is_in_memory = isinstance(data, Data | HeteroData)
        if not is_in_memory and self.attributes.weight_attr is not None:
            raise NotImplementedError("weight_attr takes no (FeatureStore, GraphStore), as in PyG")
        self._orders: dict[EdgeType, Tensor] = {}
        edges = dict(structure.edges)
        for key, ends in structure.edges.items():
            store = (
                (data if key == EDGE and not structure.typed else data[key]) if is_in_memory else {}
            )
            if not is_sorted and "adj_t" not in store and _are_valid(structure, key):
                order = self._orders[key] = self._order(structure, key)
                edges[key] = rows_of(ends[0], order), rows_of(ends[1], order)
        by_type = {key: self._orders.get(key) for key in edges}
        self.perm = by_type if structure.typed else by_type[EDGE]
        return Structure(structure.typed, structure.counts, edges)

    def _order(self, structure: Structure, key: EdgeType) -> Tensor:
        src, dst = structure.edges[key]
        if self.sample_direction == "backward":
            return order_by(src, structure.counts[key[0]])
        for field, of, size in [
            ("edge_time", key, len(src)),
            ("node_time", key[0], structure.counts[key[0]]),
        ]:
            if (values := self._found.get((field, of))) is not None:
                name = self.attributes.describe(field, of)
                times = widened(as_column(as_times(values, name)[0], name, size, field))
                by_time = (times if field == "edge_time" else times[src]).argsort(stable=True)
                return by_time[order_by(dst[by_time], structure.counts[key[2]])]
        return order_by(dst, structure.counts[key[2]])

    def _in_order(self, columns: Columns) -> Columns:
        return {
            (field, key): values if field == "node_time" else self._permuted(values, key)
            for (field, key), values in columns.items()
        }

    def _permuted(self, values: Any, key: EdgeType) -> Any:
        """A column of the wrong length is left for the graph to refuse."""
        order = self._orders.get(key)
        if order is None or np.shape(values)[:1] != order.shape:
            return values
        if isinstance(values, Tensor):
            return rows_of(values.detach().cpu(), order)
        return np.asarray(values)[order.numpy()]

    def own_edges(self, edge_type: EdgeType) -> tuple[Tensor, Tensor]:
        src, dst = super().own_edges(edge_type)
        if (order := self._orders.get(edge_type)) is None:
            return src, dst
        src, dst = (torch.empty_like(it).index_copy_(0, order, it) for it in (src, dst))
        return src, dst


def _are_valid(structure: Structure, key: EdgeType) -> bool:
    """Edges that are not are left as they are, for the graph to refuse."""
    return all(
        ids.dtype in (torch.int32, torch.int64)
        and (not len(ids) or 0 <= int(ids.min()) <= int(ids.max()) < structure.counts[end])
        for ids, end in zip(structure.edges[key], key[::2], strict=True)
    )
