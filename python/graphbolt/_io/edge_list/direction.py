"""Whether a file's comments ask for the reverse of each edge."""

import re

import numpy as np

from graphbolt._io.edge_list.nodes import Ends
from graphbolt._io.edge_list.problem import Problem, shown

# KONECT's "% sym unweighted" and SNAP's "# Undirected graph: name".
DECLARED = re.compile(r"%\s*sym\b|\W*undirected( graph\b|\W*$)", re.IGNORECASE)
MENTIONED = re.compile(r"(?<!not )\bundirected\b(?!\W*(false|no|0)\b)", re.IGNORECASE)


def needs_reverses(ends: Ends, remarks: list[tuple[int, str]]) -> bool:
    """``remarks`` has the line and the text of each comment above the edges."""
    is_declared = any(DECLARED.match(text) for _, text in remarks)
    mentions = [(line, text) for line, text in remarks if MENTIONED.search(text)]
    if not (is_declared or mentions) or _has_reverses(ends):
        return False
    if is_declared:
        return True
    line, text = mentions[0]
    raise Problem(
        f"{shown(text)} may mean that the graph is undirected, but not every edge has its reverse; "
        "pass undirected=True to add the reverses, or undirected=False to keep the rows as listed",
        line,
    )


def _has_reverses(ends: Ends) -> bool:
    src, dst, names = ends
    # Unequal sums rule out most files without a sort.
    if src.sum(dtype=np.int64) != dst.sum(dtype=np.int64):
        return False
    forward, backward = (
        np.sort(a.astype(np.int64) * len(names) + b) for a, b in ((src, dst), (dst, src))
    )
    return np.array_equal(forward, backward)
