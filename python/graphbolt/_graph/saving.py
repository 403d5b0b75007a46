"""Loading a saved graph."""

import os

from graphbolt._graph.graph import Graph, graph_of_file
from graphbolt._native import ops
from graphbolt._native.arguments import as_path


def load(path: str | os.PathLike[str], *, verify: bool = False) -> Graph:
    """Maps a file that :meth:`Graph.save` wrote, and checks it against its checksums.

    Processes that load one file share its pages, and it may be larger than memory.

    Args:
        verify: Whether to read and check attributes over 64 MB too. Otherwise such times and
            weights are checked when they are first used, and such features are not.
    """
    # A missing or unreadable file is an OSError, as everywhere in Python.
    os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    return graph_of_file(ops.load_graph(as_path(path), bool(verify)))
