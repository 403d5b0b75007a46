"""Turns files and other libraries' graphs into plain arrays, from which a graph is then built."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

EdgeType: TypeAlias = tuple[str, str, str]


@dataclass(frozen=True)
class Edges:
    """The arguments of ``Graph.from_edges``."""

    src: Any
    dst: Any
    num_nodes: int
    undirected: bool = False
    edge_attributes: Mapping[str, Any] = field(default_factory=dict)
    node_attributes: Mapping[str, Any] = field(default_factory=dict)
    node_names: Any = None


@dataclass(frozen=True)
class TypedEdges:
    """The arguments of ``Graph.from_typed_edges``."""

    edges: Mapping[EdgeType, tuple[Any, Any]]
    num_nodes: Mapping[str, int]
    edge_attributes: Mapping[EdgeType, Mapping[str, Any]]
    node_attributes: Mapping[str, Mapping[str, Any]]
    node_names: Any = None
