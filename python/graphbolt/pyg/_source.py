"""Reads what sampling needs from any of PyG's inputs: the edges, their weights and their times."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, FeatureStore, GraphStore, HeteroData

from graphbolt._graph.types import EdgeType
from graphbolt._io.pyg_stores import edges_of, level_of, node_counts, plain

# The types that a homogeneous graph goes by, so that one code path serves both kinds.
NODE = "node"
EDGE = (NODE, "to", NODE)

# The user's own times and weights. A key is the sampler's attribute that holds one ("node_time",
# "edge_time" or "edge_weight"), and the node or edge type.
Columns = dict[tuple[str, Any], Any]


@dataclass
class Structure:
    """A graph's nodes and edges by type, on the CPU."""

    typed: bool
    counts: dict[str, int]
    edges: dict[EdgeType, tuple[Tensor, Tensor]]

    @classmethod
    def of(cls, data: Any) -> "Structure":
        typed = isinstance(data, HeteroData)
        counts = node_counts(data) if typed else {NODE: data.num_nodes or 0}
        ends = {key: edges_of(store) for key, store in _edge_stores(data).items()}
        return cls(typed, counts, {key: (src.cpu(), dst.cpu()) for key, (src, dst) in ends.items()})


class Attributes:
    """Finds the attributes of ``data`` that ``time_attr`` and ``weight_attr`` name."""

    def __init__(
        self, data: Any, structure: Structure, time_attr: str | None, weight_attr: str | None
    ) -> None:
        for argument, name in (("time_attr", time_attr), ("weight_attr", weight_attr)):
            if not (name is None or isinstance(name, str)):
                raise TypeError(
                    f"{argument} must be an attribute's name, not a {type(name).__name__}"
                )
        self.time_attr, self.weight_attr = time_attr, weight_attr
        self.data = None if time_attr is weight_attr is None else data
        self._time_level: str | None = None
        if not structure.typed and time_attr is not None and time_attr in data:
            sizes = structure.counts[NODE], len(structure.edges[EDGE][0])
            values = data[time_attr]
            rows = len(values) if getattr(values, "ndim", hasattr(values, "__len__")) else -1
            self._time_level = level_of(time_attr, rows, *sizes)
            if self._time_level is None:
                raise ValueError(
                    f"time_attr = {time_attr!r} does not have one value for each of the "
                    f"{sizes[0]} nodes, nor for each of the {sizes[1]} edges"
                )

        fields = {field for field, _ in self.find()}
        if weight_attr is not None and "edge_weight" not in fields:
            raise ValueError(f"weight_attr = {weight_attr!r} is not an edge attribute of data")
        if time_attr is not None and ("node_time" in fields) == ("edge_time" in fields):
            raise ValueError(
                f"time_attr = {time_attr!r} must be an attribute either of nodes or of edges, "
                f"but {'both have' if 'node_time' in fields else 'neither has'} it"
            )

    @property
    def is_time_ambiguous(self) -> bool:
        """Whether the times, which :meth:`find` gives as the nodes', could be the edges'."""
        return self._time_level == "either"

    def find(self) -> Columns:
        """Those that the data has now."""
        if (data := self.data) is None:
            return {}
        nodes = dict(data.node_items()) if isinstance(data, HeteroData) else {NODE: data.stores[0]}
        edges = _edge_stores(data)
        places = [
            ("node_time", self.time_attr, {} if self._time_level == "edge" else nodes),
            ("edge_time", self.time_attr, edges if self._time_level in (None, "edge") else {}),
            ("edge_weight", self.weight_attr, edges),
        ]
        return {
            (field, key): store[name]
            for field, name, stores in places
            for key, store in stores.items()
            if name is not None and name in store
        }

    def describe(self, field: str, key: Any) -> str:
        """How an error names one of the columns."""
        argument = "weight_attr" if field == "edge_weight" else "time_attr"
        name = getattr(self, argument)
        subject = f"the sampler's {field}" if name is None else f"{argument} = {name!r}"
        return subject if key in (NODE, EDGE) else f"{subject} of {key!r}"


def _edge_stores(data: Any) -> dict[EdgeType, Any]:
    return dict(data.edge_items()) if isinstance(data, HeteroData) else {EDGE: data.stores[0]}


def as_data(pair: Any, names: tuple[str | None, ...]) -> Any:
    """A ``Data`` or ``HeteroData``. One made from stores has only the attributes in ``names``."""
    if isinstance(pair, Data | HeteroData):
        return pair
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    if not (is_pair and isinstance(pair[0], FeatureStore) and isinstance(pair[1], GraphStore)):
        raise TypeError(
            "data must be a Data, a HeteroData or a (FeatureStore, GraphStore) pair, "
            f"not a {type(pair).__name__}"
        )
    features, graph = pair
    rows, columns, _ = graph.coo()
    typed = isinstance(rows, dict)
    data = HeteroData() if typed else Data()

    def store(key: Any) -> Any:
        return data[key] if typed else data

    for key in rows if typed else [None]:
        ends = (rows[key], columns[key]) if typed else (rows, columns)
        store(key).edge_index = torch.stack([plain(ids) for ids in ends])

    counts: dict[str | None, int] = {}
    for edges in graph.get_all_edge_attrs():
        for key, size in zip(edges.edge_type[::2] if typed else [None] * 2, edges.size or ()):  # noqa: B905
            counts[key] = max(counts.get(key, 0), size or 0)
    for attribute in map(copy.copy, features.get_all_tensor_attrs()):
        attribute.index = None
        key = attribute.group_name if typed else None
        if attribute.attr_name in names:
            store(key)[attribute.attr_name] = features.get_tensor(attribute)
        is_uncounted = not isinstance(key, tuple) and not counts.get(key)
        if is_uncounted and (shape := features.get_tensor_size(attribute)):
            counts[key] = shape[0]
    for key, count in counts.items():
        store(key).num_nodes = count
    return data
