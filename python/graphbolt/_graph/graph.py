"""The graph: building one, and reading it back."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any, Literal

import torch
from torch import Tensor

from graphbolt._graph.attributes import (
    Attributes,
    LazyDict,
    ReadOnlyDict,
    as_attributes,
    as_csc_array,
    as_node_attributes,
    unify_dates,
    with_dates,
)
from graphbolt._graph.growing import with_more
from graphbolt._graph.lookups import Lookups
from graphbolt._graph.names import Named, Names, count_names, with_names
from graphbolt._graph.sampling import NeighborSampling
from graphbolt._graph.streams import Streams
from graphbolt._graph.subgraphs import Subgraphs
from graphbolt._graph.summary import as_html, describe
from graphbolt._graph.tables import build_from_tables
from graphbolt._graph.types import Counted, EdgeName, EdgeType, Types
from graphbolt._graph.walks import Walking
from graphbolt._io import Edges, TypedEdges
from graphbolt._io.dgl import from_dgl
from graphbolt._io.pyg import from_pyg
from graphbolt._io.scipy import from_scipy
from graphbolt._io.tables.specs import EdgeTable, NodeTable
from graphbolt._native import Methods, ops
from graphbolt._native.arguments import (
    Ids,
    as_ids,
    as_int,
    as_name,
    as_path,
    as_seed,
    os_errors,
)
from graphbolt._native.references import as_indexed_file
from graphbolt._native.sending import reduce_with_copies, send_copies


class Graph(Counted, Lookups, Named, NeighborSampling, Streams, Subgraphs, Walking):
    """A directed graph that is checked in full when it is built, and never changes.

    Build one with :meth:`from_tables`, :meth:`from_edges` or another ``from_`` method. Ids may be a
    tensor, a NumPy array or a sequence, and results are int32 if the graph was given in int32.
    Many threads can sample one graph at once.
    """

    # Whether `load` gave it. Another graph may share a file's tensors, and differ in the rest.
    _is_from_file = False

    def __init__(self, native: torch.ScriptObject) -> None:
        if not isinstance(native, torch.ScriptObject):
            raise TypeError("build a Graph with from_edges, from_csc or from_typed_edges")
        self._hold(native)

    def _hold(self, native: torch.ScriptObject) -> None:
        self._native = Methods(native)
        self._types = Types(native)

    def __getstate__(self) -> dict[str, dict[str, Tensor]]:
        state: dict[str, dict[str, Tensor]] = self.native.__getstate__()[0]
        return state

    def __setstate__(self, state: dict[str, dict[str, Tensor]]) -> None:
        self._hold(ops.graph_from_state(state))

    def __repr__(self) -> str:
        types, native = self._types, self._native
        on_nodes = (native.node_attribute_names(at) for at in range(len(types.nodes)))
        on_edges = (native.edge_attribute_names(at) for at in range(len(types.edges)))
        values: dict[str, Any] = {"num_nodes": self.num_nodes, "num_edges": self.num_edges}
        if types.typed:
            values = {"node_types": self.node_types, "edge_types": self.edge_types}
        for key, each in (("node_attributes", on_nodes), ("edge_attributes", on_edges)):
            values[key] = list(dict.fromkeys(name for names in each for name in names)) or None
        values["device"] = None if self.device.type == "cpu" else str(self.device)
        return describe("Graph", values)

    def _repr_html_(self) -> str:
        """What a notebook shows. It reads no attribute, since that could copy or check one."""
        types, native, rows = self._types, self._native, []
        for kind, names, counts, attributes in [
            ("Nodes", types.nodes, types.node_counts, native.node_attribute_names),
            (
                "Edges",
                map(" \N{RIGHTWARDS ARROW} ".join, types.edges),
                types.edge_counts,
                native.edge_attribute_names,
            ),
        ]:
            for at, (name, count) in enumerate(zip(names, counts, strict=True)):
                rows.append(
                    [kind, name if types.typed else "", f"{count:,}", ", ".join(attributes(at))]
                )
        title = f"Graph of {self.num_nodes:,} nodes and {self.num_edges:,} edges, on {self.device}"
        return as_html(title, ["", "Type", "Count", "Attributes"], rows)

    @classmethod
    def from_edges(
        cls,
        src: Ids,
        dst: Ids,
        *,
        num_nodes: int | None = None,
        undirected: bool = False,
        edge_attributes: Attributes | None = None,
        node_attributes: Attributes | None = None,
        node_names: Names | None = None,
    ) -> "Graph":
        """A graph whose edge ``i`` runs from ``src[i]`` to ``dst[i]``.

        Args:
            num_nodes: By default the greatest id plus one.
            undirected: Adds to ``E`` edges their reverses: edge ``E + i`` mirrors edge ``i``.
            edge_attributes: A row for each edge given. They are copied. Dates become Unix seconds.
            node_attributes: A row for each node. They are shared.
            node_names: An integer, a string or bytes for each node. They also give ``num_nodes``.

        >>> Graph.from_edges([0, 1], [1, 2], undirected=True).edges()
        (tensor([0, 1, 1, 2]), tensor([1, 2, 0, 1]))
        """
        if num_nodes is None:
            num_nodes = count_names(node_names, "node_names")
        ends = as_ids(src, "src"), as_ids(dst, "dst")
        count = None if num_nodes is None else as_int(num_nodes, "num_nodes")
        on_edges = as_attributes(edge_attributes, "edge_attributes")
        on_nodes = as_node_attributes(node_attributes, "node_attributes")
        unify_dates([on_edges, on_nodes])
        native = ops.graph_from_edges(
            *ends, count, bool(undirected), on_edges.tensors, on_nodes.tensors
        )
        native = with_dates(native, [on_edges], [on_nodes])
        return cls(with_names(native, 0, node_names, "node_names"))

    @classmethod
    def from_csc(
        cls,
        indptr: Ids,
        indices: Ids,
        *,
        edge_attributes: Attributes | None = None,
        node_attributes: Attributes | None = None,
        node_names: Names | None = None,
    ) -> "Graph":
        """Wraps CSC arrays with no copy. An edge's id is its position in ``indices``.

        The sources of the edges into ``v`` are ``indices[indptr[v]:indptr[v + 1]]``. A later
        in-place write to any of the arrays takes effect.

        >>> Graph.from_csc([0, 2, 2, 3], [1, 2, 0]).edges()
        (tensor([1, 2, 0]), tensor([0, 0, 2]))
        """
        offsets = as_ids(as_csc_array(indptr, "indptr"), "indptr")
        sources = as_ids(as_csc_array(indices, "indices"), "indices")
        on_edges = as_attributes(edge_attributes, "edge_attributes")
        on_nodes = as_node_attributes(node_attributes, "node_attributes")
        shared = {
            name: as_csc_array(values, name)
            for name, values in (edge_attributes or {}).items()
            if isinstance(values, Tensor)
        }
        unify_dates([on_edges, on_nodes])
        native = ops.graph_from_csc(offsets, sources, on_edges.tensors | shared, on_nodes.tensors)
        native = with_dates(native, [on_edges], [on_nodes])
        return cls(with_names(native, 0, node_names, "node_names"))

    @classmethod
    def from_typed_edges(
        cls,
        edges: Mapping[EdgeType, tuple[Ids, Ids]],
        *,
        num_nodes: Mapping[str, int] | None = None,
        edge_attributes: Mapping[EdgeType, Attributes] | None = None,
        node_attributes: Mapping[str, Attributes] | None = None,
        node_names: Mapping[str, Names | None] | None = None,
    ) -> "Graph":
        """A graph with several types of nodes and edges. Ids count within their type.

        ``edges`` maps ``(source type, name, destination type)`` to ``(src, dst)``. The other
        arguments are those of :meth:`from_edges`, in dicts by type.

        >>> Graph.from_typed_edges({("user", "buys", "item"): ([0, 1], [2, 0])}).node_types
        {'user': 2, 'item': 3}
        """
        given = {"edges": edges, "num_nodes": num_nodes or {}}
        given |= {
            "edge_attributes": edge_attributes or {},
            "node_attributes": node_attributes or {},
            "node_names": {} if node_names is None else node_names,
        }
        for name, value in given.items():
            if not isinstance(value, Mapping):
                raise TypeError(f"{name} must be a dict by type, not a {type(value).__name__}")
        counts, on_edges, on_nodes = num_nodes or {}, edge_attributes or {}, node_attributes or {}
        for key, ends in edges.items():
            if not (isinstance(key, tuple) and [isinstance(it, str) for it in key] == [True] * 3):
                raise TypeError(
                    f"an edge type is (source type, name, destination type), not {key!r}"
                )
            if len(ends) != 2:
                raise ValueError(f"edges[{key}] must be (src, dst), but has {len(ends)} items")
        node_types = list(dict.fromkeys([*counts, *(key[end] for key in edges for end in (0, 2))]))
        names = {key: it for key, it in (node_names or {}).items() if it is not None}
        if strangers := list(names.keys() - set(node_types)):
            raise ValueError(
                f"node_names are given for {strangers}, but edges and num_nodes have no such key"
            )
        if unknown := [*(on_edges.keys() - edges.keys()), *(on_nodes.keys() - set(node_types))]:
            raise ValueError(
                f"attributes are given for {unknown}, but edges and num_nodes have no such key"
            )

        sources = [as_ids(src, f"src of {key}") for key, (src, _) in edges.items()]
        destinations = [as_ids(dst, f"dst of {key}") for key, (_, dst) in edges.items()]
        of_edges = [as_attributes(on_edges.get(it), f"edge_attributes[{it}]") for it in edges]
        sizes = [
            as_int(counts[it], "num_nodes")
            if it in counts
            else count_names(names.get(it), f"node_names[{it!r}]")
            for it in node_types
        ]
        of_nodes = [
            as_node_attributes(on_nodes.get(it), f"node_attributes[{it!r}]") for it in node_types
        ]
        unify_dates(of_edges + of_nodes)
        native = ops.graph_from_typed_edges(
            list(edges),
            sources,
            destinations,
            [it.tensors for it in of_edges],
            node_types,
            sizes,
            [it.tensors for it in of_nodes],
        )
        native = with_dates(native, of_edges, of_nodes)
        for at, it in enumerate(node_types):
            native = with_names(native, at, names.get(it), f"node_names[{it!r}]")
        return cls(native)

    @classmethod
    def from_tables(
        cls,
        nodes: Mapping[str, NodeTable] | None = None,
        edges: Mapping[EdgeType, EdgeTable] | None = None,
        *,
        reverse: bool = True,
        unknown: Literal["error", "drop"] = "error",
        dtype: torch.dtype = torch.int64,
        progress: bool | None = None,
    ) -> "Graph":
        """A typed graph from tables with keys and dates. The keys become :attr:`node_names`.

        Args:
            nodes: A table for some node types. Any other type has the keys that occur.
            edges: A table for each ``(source type, name, destination type)``.
            reverse: Adds ``(b, "rev_" + name, a)`` for each ``(a, name, b)``, with the same edge
                ids and attributes. Link loaders and splits know these pairs.
            unknown: Whether a key that no node has is an error, or drops its edge with a warning.
            dtype: The width of the ids, ``torch.int64`` or ``torch.int32``.
            progress: Whether to show a bar. By default one appears after two seconds.

        >>> from graphbolt import EdgeTable
        >>> rows = EdgeTable({"who": ["ann", "bo"], "what": [7, 7]}, src="who", dst="what")
        >>> Graph.from_tables(edges={("user", "buys", "item"): rows}).node_types
        {'user': 2, 'item': 1}
        """
        return cls(
            build_from_tables(
                lambda arrays: cls._from_arrays(arrays).native,
                {} if nodes is None else nodes,
                {} if edges is None else edges,
                bool(reverse),
                unknown,
                dtype,
                progress,
            )
        )

    @classmethod
    def from_dgl(cls, graph: Any, *, node_names: Any = None) -> "Graph":
        """A ``DGLGraph`` or DGL's fused graph, plain or typed, with its edge ids and attributes."""
        return cls._from_arrays(replace(from_dgl(graph), node_names=node_names))

    @classmethod
    def from_pyg(cls, data: Any, *, node_names: Any = None) -> "Graph":
        """PyG's ``Data`` or ``HeteroData``, with its edge ids and its tensor attributes."""
        return cls._from_arrays(replace(from_pyg(data), node_names=node_names))

    @classmethod
    def from_scipy(cls, matrix: Any, *, node_names: Any = None) -> "Graph":
        """A sparse matrix: entry ``(i, j)`` is an edge from ``i`` to ``j``, with its ``weight``."""
        return cls._from_arrays(replace(from_scipy(matrix), node_names=node_names))

    @classmethod
    def _from_arrays(cls, arrays: Edges | TypedEdges) -> "Graph":
        if isinstance(arrays, Edges):
            return cls.from_edges(**vars(arrays))
        return cls.from_typed_edges(**vars(arrays))

    def add_edges(
        self,
        src: Ids,
        dst: Ids,
        edge_type: EdgeName | None = None,
        edge_attributes: Attributes | None = None,
        num_nodes: int | Mapping[str, int] | None = None,
        node_attributes: Attributes | None = None,
        node_names: Names | Mapping[str, Names] | None = None,
    ) -> "Graph":
        """A new graph that also has these edges, under the next ids. This one stays as it is.

        It costs about as much as the new edges do, and samples as a graph built at once would. The
        arguments are copied. On a typed graph, those about nodes are dicts by node type.

        Args:
            edge_type: Name it if there are several. A reverse type that the graph knows grows too.
            edge_attributes: A row for each new edge, in every attribute that the edges have.
            num_nodes: The number with the new ones. By default, what the other arguments call for.
            node_attributes: A row for each new node, in every attribute that the nodes have.
            node_names: A name for each new node, if the nodes have names.

        >>> Graph.from_edges([0], [1]).add_edges([1], [2]).edges()
        (tensor([0, 1]), tensor([1, 2]))
        """
        nodes: dict[str, Any] = {"num_nodes": num_nodes, "node_attributes": node_attributes}
        nodes |= {"node_names": node_names}
        native, names = with_more(self, (src, dst), edge_type, edge_attributes, nodes)
        grown = Graph(native)
        self._hand_on_indexes(grown, names)
        return grown

    def save(self, path: str | os.PathLike[str], *, indexes: bool = False) -> None:
        """Writes a safetensors file for :func:`load`, with the attributes, types and names.

        If that fails, or the process is killed, ``path`` keeps what it held.

        Args:
            indexes: Also stores the indexes that calls have built so far. :func:`load` maps them,
                so the processes of a machine share one copy and none has to build it.
        """
        with os_errors(path):
            self._native.save(as_path(path), bool(indexes))

    @property
    def device(self) -> torch.device:
        """Where the edges are. Lists and NumPy arrays of ids are moved there; tensors are not."""
        return self._types.device

    def to(self, device: torch.device | str | int) -> "Graph":
        """The graph with its edges and attributes on ``device``, where it is then sampled."""
        like = torch.empty(0, device=device)
        return self if like.device == self.device else Graph(self._native.to_device_of(like))

    def pin_memory(self) -> "Graph":
        """The graph in pinned host memory, which a GPU reads directly when the seeds are on it."""
        return Graph(self._native.pin_memory())

    def is_pinned(self) -> bool:
        """Whether the edges are in pinned host memory."""
        return bool(self._native.is_pinned())

    @property
    def node_attributes(self) -> dict[str, Any]:
        """The node attributes by name; on a typed graph, by node type and then by name.

        A tensor may be written to in place. The dict is read-only.
        """
        types = self._types
        each = [ReadOnlyDict(self._native.node_attributes(at)) for at in range(len(types.nodes))]
        return ReadOnlyDict(types.by_node(each)) if types.typed else each[0]

    @property
    def edge_attributes(self) -> dict[Any, Any]:
        """As :attr:`node_attributes`, in edge-id order.

        Unless the graph is from :meth:`from_csc`, the first read makes copies in that order, which
        the graph keeps so that a write to one takes effect.
        """
        types, native = self._types, self._native
        each = [
            LazyDict(native.edge_attribute_names(at), partial(_edge_attribute, native, at))
            if native._large_edge_attributes(at)
            else ReadOnlyDict(native.edge_attributes(at))
            for at in range(len(types.edges))
        ]
        return ReadOnlyDict(types.by_edge(each)) if types.typed else each[0]

    @property
    def native(self) -> Any:
        """The ``torch.classes.graphbolt.Graph`` underneath, which ops and TorchScript take."""
        return self._native.object

    @property
    def fused(self) -> Any:
        """A new ``torch.classes.graphbolt.FusedCSCSamplingGraph`` on this graph's tensors.

        Its edge ids are positions, which its attribute ``_ORIGINAL_EDGE_ID`` maps to ours where
        they differ. Its setters do not reach this graph. A typed graph is copied into one id space,
        with only the attributes that all its types have in one dtype and shape.
        """
        return self._native.fused()

    def csc(
        self, *, weight: str | None = None
    ) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
        """``(indptr, indices, edge_ids, weights)``: what the ``csc_`` ops take, for torch.compile.

        They are the graph's own tensors. ``edge_ids`` is ``None`` where ids are positions.
        """
        indptr, indices, edge_ids, weights = self._native.csc(as_name(weight, "weight"))
        return indptr, indices, edge_ids, weights

    def edges(self, edge_type: EdgeName | None = None) -> tuple[Tensor, Tensor]:
        """``(src, dst)`` in edge-id order. Name the edge type if there are several."""
        src, dst = self._native.edges(self._types.edge(edge_type))
        return src, dst

    def sample_global_negatives(
        self,
        count: int,
        *,
        exclude_self_loops: bool = True,
        replace: bool = False,
        edge_type: EdgeName | None = None,
        seed: int | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Exactly ``count`` uniform pairs ``(src, dst)`` that are not edges. Direction counts.

        If there are not that many, the error says how many there are. Name the edge type if there
        are several; ids of two different node types never make a self-loop.

        >>> Graph.from_edges([0], [1]).sample_global_negatives(1)
        (tensor([1]), tensor([0]))
        """
        options = bool(exclude_self_loops), bool(replace), self._types.edge(edge_type)
        src, dst = ops.sample_global_negatives(
            self.native, as_int(count, "count"), *options, as_seed(seed)
        )
        return src, dst


def as_graph(graph: Graph) -> Graph:
    if not isinstance(graph, Graph):
        raise TypeError(
            f"graph must be a graphbolt.Graph, not a {type(graph).__name__}; "
            "convert it with Graph.from_edges, from_pyg, from_dgl or from_scipy"
        )
    return graph


def _edge_attribute(native: Methods, edge_type: int, name: str) -> Any:
    return native.edge_attribute(name, edge_type)


def graph_of_file(native: torch.ScriptObject) -> Graph:
    graph = Graph(native)
    graph._is_from_file = True
    return graph


def _reduce_for_worker(graph: Graph) -> Any:
    """A graph's state has no indexes, so one whose file has them is sent as that file."""
    if graph._is_from_file and (native := as_indexed_file(graph.native)) is not None:
        return graph_of_file, (native,)
    return reduce_with_copies(graph)


send_copies(Graph)
ForkingPickler.register(Graph, _reduce_for_worker)
# A state is only tensors, and is checked in full, so a plain torch.load may read it.
torch.serialization.add_safe_globals([Graph])
