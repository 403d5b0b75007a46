"""Adding edges and nodes to a graph."""

from typing import Any

from torch import Tensor

from graphbolt._graph.attributes import Attributes, as_attributes
from graphbolt._graph.names import Named, count_names
from graphbolt._graph.types import EdgeName
from graphbolt._native import ops
from graphbolt._native.arguments import Ids, as_int


def with_more(
    graph: Named,
    ends: tuple[Ids, Ids],
    edge_type: EdgeName | None,
    edge_attributes: Attributes | None,
    of_nodes: dict[str, Any],
) -> tuple[Any, dict[int, Any]]:
    """The next version's native graph, and the names of its new nodes by node type.

    ``of_nodes`` has the arguments ``num_nodes``, ``node_attributes`` and ``node_names``.
    """
    types = graph._types
    counts, attributes, given_names = (
        {} if value is None else types.nodes_in(value, name) if types.typed else {0: value}
        for name, value in of_nodes.items()
    )
    names = {
        at: graph._new_names(at, it)
        for at, it in given_names.items()
        if count_names(it, "node_names")
    }
    nodes = []
    for at in {*counts, *attributes, *names}:
        count = None if counts.get(at) is None else as_int(counts[at], "num_nodes")
        rows = as_attributes(attributes.get(at), "node_attributes")
        nodes.append((at, count, rows.tensors, rows.dates, _as_section(names.get(at))))
    try:
        src, dst = types.ids(ends[0], "src"), types.ids(ends[1], "dst")
    except TypeError as error:
        raise TypeError(f"{error}. It takes ids, which node_ids gives for names.") from None
    rows = as_attributes(edge_attributes, "edge_attributes")
    native = ops.add_edges(
        graph._native.object, src, dst, types.edge(edge_type), rows.tensors, rows.dates, nodes
    )
    return native, names


def _as_section(names: Any) -> dict[str, Tensor]:
    """An Arrow array of names, as a graph's state has them."""
    if names is None:
        return {}
    from graphbolt._io.keys import BYTES, INTEGERS, to_tensors

    key = "integers" if names.type == INTEGERS else "binary" if names.type == BYTES else "bytes"
    return dict(zip([key, "offsets"], to_tensors(names), strict=False))
