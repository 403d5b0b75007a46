"""Writing a graph as parts."""

import os
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from graphbolt._graph.graph import Graph, as_graph
from graphbolt._graph.saving import load
from graphbolt._loaders.features import tables_by_name
from graphbolt._native.arguments import as_ids, as_int, as_path, os_errors
from graphbolt._native.callbacks import lent


def partition(
    graph: Graph | str | os.PathLike[str],
    folder: str | os.PathLike[str],
    num_parts: int,
    *,
    features: Mapping[str, Any] | None = None,
    assignment: Any = None,
    progress: bool | None = None,
) -> None:
    """Splits a graph into ``folder/part-0.safetensors`` and so on, one file for each rank.

    A part has its nodes' in-edges and attributes. Only one process calls this. Rows stream from the
    graph to the files, so a saved graph and mapped features may be larger than memory. The new
    parts replace the folder's old ones in one step.

    Args:
        graph: A graph, or the path of a saved one.
        features: Tables to store along with the node attributes, as :class:`NodeLoader` takes them.
        assignment: Each node's part, such as METIS gives; on a typed graph, a dict of them by type.
            By default each part is a range of ids, with an equal share of the edges.
        progress: Whether to show a progress bar. By default, if standard error is a terminal.
    """
    from tqdm import tqdm

    graph = load(graph) if isinstance(graph, str | os.PathLike) else as_graph(graph)
    types = graph._types
    given = {} if assignment is None else types.nodes_in(assignment, "assignment")
    parts = [(at, as_ids(each, "assignment")) for at, each in given.items()]
    if not isinstance(features, Mapping | None):
        raise TypeError("features must be a dict such as {'x': x}")
    tables = tables_by_name(types, features or {}, of_edges=False)
    listed = [(at, name, table) for name, each in tables.items() for at, table in each.items()]

    hidden = None if progress is None else not progress
    with tqdm(desc="Partitioning", unit="B", unit_scale=True, disable=hidden) as bar:

        def report(nothing: Tensor, done: list[int], total: list[int]) -> Tensor:
            bar.total = total[0]
            bar.update(done[0] - bar.n)
            return nothing

        with os_errors(folder), lent(report) as callback:
            count = as_int(num_parts, "num_parts")
            graph.native.partition(as_path(folder), count, parts, listed, callback)
