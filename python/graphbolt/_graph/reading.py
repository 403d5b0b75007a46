"""Building a graph from a file that lists its edges."""

import os
from typing import Literal

import numpy as np
import torch

from graphbolt._graph.graph import Graph
from graphbolt._native.arguments import WIDTHS, as_float, as_int


def read_edges(
    path: str | os.PathLike[str],
    *,
    src: str | int | None = None,
    dst: str | int | None = None,
    weight: str | int | None = None,
    time: str | int | None = None,
    missing_weight: float | None = None,
    undirected: bool | None = None,
    nodes: Literal["ids", "numbers", "text"] | None = None,
    num_nodes: int | None = None,
    dtype: torch.dtype = torch.int64,
    header: bool | None = None,
    delimiter: str | None = None,
    comment: str | None = None,
    decimal: str = ".",
    skip_lines: int = 0,
    encoding: str | None = None,
    progress: bool | None = None,
) -> Graph:
    """The graph in a CSV, TSV, whitespace, Matrix Market or Parquet file, gzipped or not.

    Edge ``i`` is the file's row ``i``, and ``g.node_names[v]`` is the file's name for node ``v``.
    What is broken or ambiguous raises a ``ValueError`` with the line, the cause and the fix.

    Args:
        path: A file, or a folder of Parquet parts.
        src, dst: A column, by name or by position from 0. By default the columns with names such
            as ``source`` and ``target``, or else the first two.
        weight, time: A column to keep as the edge attribute of that name. Weights are float64.
            Times are int64, or float64 if one has a fraction; ISO dates become Unix seconds.
        missing_weight: The weight of a row that has none. By default such a row is an error.
        undirected: Adds to ``E`` edges their reverses: edge ``E + i`` mirrors edge ``i``. By
            default they are added if the file says that it is undirected, and lacks them.
        nodes: ``"ids"`` keeps the file's integers as ids, ``"numbers"`` renumbers them in
            ascending order, and ``"text"`` numbers names as they first appear. By default integers
            are kept if they start at 0 and at least half of those up to the greatest are used.
            Giving it also says that the two columns name the same nodes.
        num_nodes: The number of nodes, isolated ones included. It implies ``nodes="ids"``.
        dtype: The width of the ids, ``torch.int64`` or ``torch.int32``.
        header: Whether the first row names the columns. By default the rows decide.
        delimiter: The text between fields; ``" "`` is any run of spaces and tabs. By default a tab,
            a comma, a semicolon, a bar, ``::`` or whitespace, whichever the first rows have.
        comment: The characters that start a comment line, or ``""`` for none. By default ``#`` and
            ``%``, and a line that could as well be an edge is an error.
        decimal: The decimal mark of weights and times, ``"."`` or ``","``.
        skip_lines: The number of lines to ignore at the top.
        encoding: By default UTF-8, or what a byte-order mark says.
        progress: Whether to show a bar. By default files of 32 MiB or more have one.
    """
    # pyarrow and tqdm load on first use, which keeps the package's import quick.
    from graphbolt._io.edge_list import Reader
    from graphbolt._io.edge_list.nodes import Nodes
    from graphbolt._io.files.parsing import Parsing, blaming

    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a Path, not a {type(path).__name__}")
    if dtype not in WIDTHS:
        raise TypeError(f"dtype must be torch.int64 or torch.int32, not {dtype!r}")
    if nodes not in (None, "ids", "numbers", "text"):
        raise ValueError(f"nodes must be 'ids', 'numbers', 'text' or None, not {nodes!r}")
    if num_nodes is not None:
        if nodes not in (None, "ids"):
            raise ValueError(f"num_nodes keeps the file's ids, so it cannot go with {nodes=}")
        nodes, num_nodes = "ids", _count(num_nodes, "num_nodes")
    if missing_weight is not None:
        missing_weight = as_float(missing_weight, "missing_weight")
    columns = {
        role: it if isinstance(it, str) else _count(it, role)
        for role, it in {"src": src, "dst": dst, "weight": weight, "time": time}.items()
        if it is not None
    }
    parsing = Parsing(header, delimiter, comment, decimal, skip_lines, encoding)
    with blaming(path := os.fspath(path)):
        ids = Nodes(nodes, num_nodes, np.int32 if dtype == torch.int32 else np.int64)
        edges = Reader(path, columns, parsing, ids, missing_weight, progress).read(undirected)
    return Graph._from_arrays(edges)


def _count(value: object, name: str) -> int:
    if isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value}")
    if (number := as_int(value, name)) < 0:
        raise ValueError(f"{name} must be 0 or more, not {number}")
    return number
