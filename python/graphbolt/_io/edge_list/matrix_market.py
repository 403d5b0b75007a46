"""Matrix Market's coordinate format. The entry in row ``i``, column ``j`` is an edge i to j."""

import re
from collections.abc import Iterator

import numpy as np

from graphbolt._io.edge_list.batch import Array, Column
from graphbolt._io.edge_list.integers import integers
from graphbolt._io.edge_list.nodes import ENDS, Ends, id_width, most_nodes
from graphbolt._io.edge_list.options import Options
from graphbolt._io.edge_list.problem import Problem, shown
from graphbolt._io.edge_list.rows import Records, Row, Table, batches
from graphbolt._io.edge_list.source import Block, Head
from graphbolt._io.edge_list.values import weights

BANNER = re.compile(r"(\s*)%%?MatrixMarket(.*)", re.IGNORECASE)
FIELDS = ("pattern", "real", "double", "integer", "unsigned-integer")
SYMMETRIES = ("general", "symmetric", "skew-symmetric")
NO_MEANING = ("src", "dst", "time", "nodes", "header", "delimiter", "comment", "skip_lines")


class MatrixMarket:
    def __init__(self, banner: re.Match[str], blocks: Iterator[Block], options: Options) -> None:
        options.refuse(NO_MEANING, "Matrix Market")
        self._options, self._head = options, Head(blocks, 0, "%")
        line = 1 + banner[1].count("\n")
        self._valued, self.symmetry = _kind(banner[2], line)
        if options.weight is not None and not (self._valued and options.weight in (2, "weight")):
            raise Problem("a matrix's values, if it has any, are the weights; drop weight=", line)
        if not self._valued:
            options.refuse(("missing_weight",), "Matrix Market pattern")

        size = next(Records(self._head.sample, iter(()), " ", "%"), Row(line, []))
        if not re.fullmatch(r"\d{1,18} \d{1,18} \d{1,18}", " ".join(size.fields), re.ASCII):
            raise Problem(
                f"the counts of rows, columns and entries come first, not {shown(size.fields)}",
                size.line,
            )
        self._line, (self._nodes, columns, self._entries) = size.line, map(int, size.fields)
        if self._nodes != columns:
            raise Problem(
                f"the matrix is {self._nodes} by {columns}, so rows and columns are different "
                "nodes; read it with scipy.io.mmread, and pass its row and col to "
                "Graph.from_typed_edges",
                size.line,
            )
        if options.num_nodes not in (None, self._nodes):
            raise Problem(f"the matrix has {self._nodes} rows; drop num_nodes=", size.line)
        if self._nodes > np.iinfo(id_width(options)).max:
            raise Problem(f"{self._nodes} nodes are too many for int32; drop dtype=", size.line)
        if self._nodes > most_nodes():
            raise Problem(
                f"{self._nodes} rows are more nodes than fit in memory; correct the counts, or to "
                "have the nodes renumbered, read the entries alone as a plain list of edges",
                size.line,
            )
        roles = dict(zip((*ENDS, "weight"), range(2 + self._valued), strict=False))
        self._table = Table(" ", "%", roles, len(roles), "the banner asks for", [])

    def read(self) -> tuple[Ends, dict[str, Array]]:
        columns = {role: Column(id_width(self._options)) for role in ENDS}
        if self._valued:
            columns["weight"] = Column(np.float64)
        count, side = 0, 0
        for batch in batches(self._head.onward(self._line + 1), self._table):
            if count + len(batch.places) > self._entries:
                raise Problem(
                    f"this entry is beyond the {self._entries} that line {self._line} announces; "
                    "correct that number",
                    int(batch.places[self._entries - count]),
                )
            count += len(batch.places)
            ends = {role: integers(batch, role, "ids") for role in ENDS}
            for role, ids in ends.items():
                cause = f"is not from 1 to {self._nodes}; Matrix Market counts from 1"
                batch.require(role, (ids >= 1) & (ids <= self._nodes), cause)
                columns[role].extend(ids - 1)
            if self.symmetry != "general":
                sides = np.sign(ends["src"] - ends["dst"])
                side = side or int(sides[np.argmax(sides != 0)])
                batch.require(
                    "src",
                    sides * side >= 0,
                    f"is across the diagonal from earlier entries, but a {self.symmetry} matrix "
                    "stores one triangle; if this has both, write 'general' in the banner",
                )
            if self._valued:
                columns["weight"].extend(weights(batch, self._options))
        if count < self._entries:
            raise Problem(
                f"{self._entries} entries are announced, but only {count} follow, so the file is "
                "truncated; get it again",
                self._line,
            )

        arrays = {role: column.take() for role, column in columns.items()}
        if self.symmetry != "general":
            self._mirror(arrays)
        src, dst = arrays.pop("src"), arrays.pop("dst")
        return Ends(src, dst, np.arange(1, self._nodes + 1)), arrays

    def _mirror(self, arrays: dict[str, Array]) -> None:
        off = arrays["src"] != arrays["dst"]
        mirrors = {"src": arrays["dst"][off], "dst": arrays["src"][off]}
        if self._valued:
            mirrors["weight"] = arrays["weight"][off] * (1 if self.symmetry == "symmetric" else -1)
        for role in arrays:
            arrays[role] = np.concatenate([arrays[role], mirrors.pop(role)])


def _kind(banner: str, line: int) -> tuple[bool, str]:
    """Whether the entries have values, and the symmetry."""
    match banner.lower().split():
        case ["matrix", "array", *_]:
            raise Problem(
                "this is a dense matrix, not a list of edges; read it with scipy.io.mmread, and "
                "pass its nonzero() to Graph.from_edges",
                line,
            )
        case ["matrix", "coordinate", "complex", *_]:
            raise Problem("complex values cannot be weights; read it with scipy.io.mmread", line)
        case ["matrix", "coordinate", field, symmetry] if (
            field in FIELDS and symmetry in SYMMETRIES
        ):
            return field != "pattern", symmetry
    raise Problem(
        f"the banner says {shown(banner.strip())}; it must say 'matrix coordinate', then pattern, "
        "real or integer, then general, symmetric or skew-symmetric",
        line,
    )
