"""Refuses a first row that passes for an edge, but may be a header, counts or part of a matrix."""

import re
from typing import Any

import numpy as np

from graphbolt._io.files import Problem, layout, text

WHOLE, BINARY = re.compile(r"\d+(\.0*|\.\d{18}e\+\d\d)?"), re.compile(r"[01](\.0*(e\+00)?)?")


def check_matrix(file: text.TextFile, edges: int) -> None:
    form = WHOLE if edges == 2 and file.width > 4 else BINARY if edges == file.width > 2 else None
    if form and all(form.fullmatch(it) for row in file.body for it in row.fields[: file.width]):
        cause = "this may be an edge_index, which needs its transpose, or an adjacency matrix"
        raise Problem(f"{cause}; pass src=0 and dst=1 if each row is an edge", file.line)


def check_first_row(file: text.TextFile, src: Any, dst: Any, names: Any) -> None:
    (first, *rest), below = file.body, len(src) - 1
    used = np.zeros(len(names), bool)
    used[src[1:]] = used[dst[1:]] = True
    is_numbering = below and first.fields == [str(at) for at in range(len(first.fields))]
    if not isinstance(names, np.ndarray):
        numeric = set() if is_numbering else layout.mostly(layout.NUMBER, file.body)
        if not ((numeric and numeric <= first.numbers()) or used[src[0]] or used[dst[0]]):
            raise first.doubt("may be a header, since no other row has these names")
        return
    others = names[used]
    if is_numbering:
        # A real list may start with 0,1 if it is sorted, or numbers its nodes as they appear.
        is_shuffled = not any((end[1:] >= end[:-1]).all() for end in (src, dst))
        is_far = len(others) >= 32 and min(names[src[1]], names[dst[1]]) > 2 and is_shuffled
        is_sparse = others[0] > 2 or (others[0] > 0 and others[-1] > max(2 * len(others), 32))
        # A 2 is out of place above fractions or times.
        thirds = [re.fullmatch(r"-?\d{,8}", it) for row in rest for it in row.fields[2:3]]
        if is_far or is_sparse or (len(thirds) > 2 and not any(thirds)):
            raise first.doubt("may be a header that numbers the columns, as pandas writes")
    a, b, c = (int(it) if it.isdecimal() else -1 for it in [*first.fields, "", ""][:3])
    # "nodes edges" or "rows columns edges". In a few rows, looser matches are often chance.
    sizes = [a] * (b == below) + [max(a, b)] * (c == below)
    sizes += [a] * (2 * b == below > 4) + [b] * (a == below > 4)
    fits = [(len(others) == it, it / 2 <= others.max(initial=0) <= it) for it in sizes]
    if below > 1 and any(map(any if below > 4 else all, fits)):
        raise first.doubt("may be the counts of the nodes and of the edges below it")
