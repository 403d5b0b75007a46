"""Refuses rows of numbers that look like edges, but may be a header, counts or a matrix.

Such a row is a valid edge on its own, so each check looks for a sign in the rest of the file.
"""

import re

import numpy as np

from graphbolt._io.edge_list.batch import Array
from graphbolt._io.edge_list.nodes import Ends
from graphbolt._io.edge_list.problem import Problem, shown
from graphbolt._io.edge_list.rows import Row

# Whole numbers as people, pandas and numpy.savetxt write them.
WHOLE = re.compile(r"\d+(\.0*)?|\d\.\d{18}e\+\d\d", re.ASCII)
# Below this many rows, an edge too often equals a count by chance.
FEW_ROWS = 5
# Among this many nodes, a shuffled list starts with the edge 0,1 about once in a thousand times.
MANY_NODES = 32


def check_matrix(rows: list[Row], width: int, count: int) -> None:
    """Refuses an ``edge_index`` or an adjacency matrix. ``rows`` are the first of ``count``."""
    if count == 3 and _is_numbering(rows[0], width):
        rows, count = rows[1:], 2
    if count not in (2, width):
        return
    fields = {field for row in rows for field in row.fields[:width]}
    if not all(map(WHOLE.fullmatch, fields)):
        return
    if count == 2 and width > 4:
        what = f"2 rows of {width} integers may be an edge_index, with an edge in each column"
        fix = "save its transpose"
    elif count == width > 2 and set(map(float, fields)) <= {0, 1}:
        what = f"{count} rows of {width} zeros and ones may be an adjacency matrix"
        fix = "load it with numpy.loadtxt and pass its nonzero() to Graph.from_edges"
    else:
        return
    raise Problem(f"{what}; {fix}, or pass src=0 and dst=1 if each row is an edge", rows[0].line)


def check_numbered_header(rows: list[Row], width: int, ends: Ends) -> None:
    """Refuses a first row that may be the ``0,1`` that pandas writes above unnamed columns."""
    first, *rest = rows
    if not rest or not _is_numbering(first, width):
        return
    if _ends_stand_out(ends) or any(_stands_out(rest, at) for at in range(2, width)):
        raise Problem(
            f"{shown(first.fields)} is unlike the rows below, so it may be a header that numbers "
            "the columns, as pandas writes; pass header=True if it is, or header=False if it is "
            "an edge",
            first.line,
        )


def check_counts(first: Row, ends: Ends) -> None:
    """Refuses a first row that may give the size of the graph.

    The forms are ``nodes edges``, ``edges nodes`` and Matrix Market's ``rows columns edges``.
    """
    below, fields = len(ends.src) - 1, first.fields[:3]
    numbers = [int(it) for it in fields if re.fullmatch("[0-9]{1,18}", it)]
    if below < 2 or len(numbers) < 2 or not isinstance(ends.names, np.ndarray):
        return
    sizes = []
    # An undirected edge may be counted once and listed both ways.
    if numbers[1] == below or (below >= FEW_ROWS and 2 * numbers[1] == below):
        sizes.append(numbers[0])
    if numbers[0] == below >= FEW_ROWS:
        sizes.append(numbers[1])
    if numbers[2:] == [below]:
        sizes.append(max(numbers[:2]))
    if not sizes:
        return
    names = ends.names[_used_below(ends)]
    if below < FEW_ROWS:
        fits = any(len(names) == size and names[-1] <= size for size in sizes)
    else:
        fits = any(len(names) == size or names[-1] <= size <= 2 * names[-1] for size in sizes)
    if fits:
        raise Problem(
            f"{shown(first.fields)} may be the counts of the nodes and of the edges below it; "
            f"pass skip_lines={first.line} if it is, or header=False if it is an edge",
            first.line,
        )


def _is_numbering(row: Row, width: int) -> bool:
    return row.fields[:width] == [str(at) for at in range(width)]


def _used_below(ends: Ends) -> Array:
    """For each node, whether a row after the first has it."""
    used = np.zeros(len(ends.names), bool)
    used[ends.src[1:]] = used[ends.dst[1:]] = True
    return used


def _ends_stand_out(ends: Ends) -> bool:
    """Whether the edge from 0 to 1 is out of place at the top of these edges."""
    src, dst, names = ends
    used = _used_below(ends)
    if not isinstance(names, np.ndarray):
        return not (used[src[0]] or used[dst[0]])
    others = names[used]
    if others[0] > 2 or (others[0] > 0 and others[-1] > max(2 * len(others), MANY_NODES)):
        return True
    # A real list may well start at 0 if it is sorted, or if it numbers the nodes as they appear.
    if len(others) < MANY_NODES or min(names[src[1]], names[dst[1]]) <= 2:
        return False
    return not any((end[1:] >= end[:-1]).all() for end in (src, dst))


def _stands_out(rows: list[Row], at: int) -> bool:
    """Whether a small integer is out of place in this column, as above fractions or times."""
    values = [row.fields[at] for row in rows if at < len(row.fields) and row.fields[at]]
    return len(values) > 2 and not any(re.fullmatch(r"[-+]?\d{1,8}", it) for it in values)
