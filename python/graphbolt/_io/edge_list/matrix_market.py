"""Matrix Market's coordinate format. The entry in row ``i``, column ``j`` is an edge i to j."""

import re
from typing import Any

import numpy as np

from graphbolt._io import Edges
from graphbolt._io.edge_list.nodes import Nodes
from graphbolt._io.files import Parsing, Problem, is_text_file, source, text

KIND = r"matrix coordinate (pattern|real|double|(?:unsigned-)?integer) (general|(skew-)?symmetric)"
SCIPY = "read it with scipy.io.mmread, and pass its nonzero() to Graph"


class MatrixMarket(text.TextFile):
    def __init__(self, path: str, banner: str, encoding: str | None) -> None:
        if not (kind := re.fullmatch(KIND, " ".join(banner.lower().split()))):
            raise Problem(f"the banner is broken, or says dense or complex; {SCIPY}.from_edges", 1)
        # The line of sizes takes the place of a header.
        super().__init__(path, Parsing(True, " ", "%", encoding=encoding), lambda row: True, True)
        if not re.fullmatch("([0-9]{1,18} ){3}", " ".join(self.names) + " "):
            raise Problem("the counts of rows, columns and entries must come first", self.line)
        self.size, columns, self._entries = map(int, self.names)
        if self.size != columns:
            raise Problem(f"it is {self.size} by {columns}; {SCIPY}.from_typed_edges", self.line)
        self.roles = {"src": 0, "dst": 1} | ({} if kind[1] == "pattern" else {"weight": 2})
        self.width, self._symmetry = len(self.roles), kind[2]

    def edges(self, src: Any, dst: Any, names: Any, values: Any, undirected: bool) -> Edges:
        if len(src) != self._entries:
            raise Problem(f"{len(src)} entries follow; is the file truncated?", self.line)
        if self._symmetry != "general":
            if (src < dst).any() and (src > dst).any():
                raise Problem("a symmetric matrix stores one triangle; if not, write 'general'", 1)
            off, sign, undirected = src != dst, 1 if self._symmetry == "symmetric" else -1, False
            values = {name: np.append(it, sign * it[off]) for name, it in values.items()}
            src, dst = np.append(src, dst[off]), np.append(dst, src[off])
        return Edges(src - 1, dst - 1, self.size, undirected, values, node_names=names + 1)


def open_matrix(path: str, parsing: Parsing, columns: Any, nodes: Nodes) -> MatrixMarket | None:
    """If the file is a matrix, this also sets ``nodes`` to its rows."""
    blocks = source.read_blocks(path, parsing.encoding, 0, False) if is_text_file(path) else ()
    if not (banner := re.match(r"(?i)\s*%%?MatrixMarket(.*)", next((it for _, it in blocks), ""))):
        if re.search(r"\.mtx(\.gz)?$", path.lower()) and not parsing.given():
            raise Problem("the MatrixMarket banner is missing; skip any sizes with skip_lines=", 1)
        return None
    file = MatrixMarket(path, banner[1], parsing.encoding)
    given = columns | parsing.given() | {"num_nodes": nodes.count, "nodes": nodes.rule}
    fit = [("num_nodes", file.size), ("nodes", "ids"), ("weight", "weight"), ("weight", 2)]
    for name, value in given.items() - set(fit if "weight" in file.roles else fit[:2]):
        if value is not None and name not in ("decimal", "encoding"):
            raise Problem(f"{name}= does not apply to this Matrix Market file; drop it")
    nodes.rule, nodes.count, nodes.least = "ids", file.size, 1
    return file
