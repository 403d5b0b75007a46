"""What users say about their tables. Nothing is read until a graph is built."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import Any, TypeAlias

# A column's name, or its position from 0.
Column: TypeAlias = str | int

PARSING = ("header", "delimiter", "comment", "decimal", "skip_lines", "encoding")


@dataclass(eq=False)
class Table:
    table: Any = field(repr=False)
    _: KW_ONLY
    time: Column | None = None
    attributes: Sequence[Column] = ()
    header: bool | None = None
    delimiter: str | None = None
    comment: str | None = None
    decimal: str = "."
    skip_lines: int = 0
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.time is not None:
            self.time = as_column(self.time, "time")
        listed = self.attributes
        if isinstance(listed, str | Mapping) or not isinstance(listed, Iterable):
            raise TypeError(f"attributes must be a list of columns, not {listed!r}")
        self.attributes = [as_column(it, "each attribute") for it in listed]
        if self.time not in (None, "time") and "time" in self.attributes:
            raise ValueError(
                f"the column {self.time!r} becomes the attribute 'time', so the column 'time' "
                "cannot be an attribute too; rename it in the table"
            )


@dataclass(eq=False)
class NodeTable(Table):
    """A table whose row ``i`` is node ``i`` of one type, for :meth:`Graph.from_tables`.

    Args:
        table: A pandas, Polars, DuckDB or Arrow table, or a dict of columns. Or the path of a
            Parquet file or folder, or of a text file.
        key: The column whose values identify the rows, and become the nodes' names.
        links: For each column that holds the keys of other rows, the node type of those rows.
        time: The column of dates or numbers that becomes the attribute ``"time"``.
        attributes: Columns to keep under their own names: numbers, dates, or lists of numbers.
        header, delimiter, comment, decimal, skip_lines, encoding: How to parse a text file, as in
            :func:`read_edges`.
    """

    _: KW_ONLY
    key: Column | None = None
    links: Mapping[Column, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.key is not None:
            self.key = as_column(self.key, "key")
        links = {} if self.links is None else self.links
        if not isinstance(links, Mapping) or not all(isinstance(it, str) for it in links.values()):
            raise TypeError(f"links must be a dict from columns to node types, not {links!r}")
        self.links = {as_column(column, "each link"): to for column, to in links.items()}


@dataclass(eq=False)
class EdgeTable(Table):
    """A table whose row ``i`` is edge ``i`` of one type, for :meth:`Graph.from_tables`.

    ``src`` and ``dst`` are the columns with the keys of the two ends. The other arguments are those
    of :class:`NodeTable`.
    """

    _: KW_ONLY
    src: Column
    dst: Column

    def __post_init__(self) -> None:
        super().__post_init__()
        self.src, self.dst = as_column(self.src, "src"), as_column(self.dst, "dst")


def value_columns(table: Table) -> dict[str, Column]:
    """The column of each attribute, by the attribute's name."""
    columns = {str(column): column for column in table.attributes}
    return columns if table.time is None else {**columns, "time": table.time}


def as_column(column: Any, name: str) -> Column:
    if isinstance(column, str):
        return column
    if isinstance(column, bool) or not isinstance(column, Integral) or int(column) < 0:
        raise TypeError(f"{name} must be a column's name, or its position from 0, not {column!r}")
    return int(column)


@dataclass(frozen=True)
class Place:
    """A column of a table, for error messages."""

    table: str
    column: Column

    def __str__(self) -> str:
        return f"{self.table}, column {self.column!r}"

    def error(self, row: int, value: object, cause: str) -> ValueError:
        """Rows count from 0, as ids do."""
        shown = repr(value)
        shown = shown if len(shown) <= 80 else f"{shown[:77]}..."
        return ValueError(f"{self}, row {row}: {shown} {cause}")
