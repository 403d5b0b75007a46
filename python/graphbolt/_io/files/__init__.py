"""Streams the columns of a table from delimited text, or from a Parquet file or folder."""

from graphbolt._io.files.parsing import Parsing
from graphbolt._io.files.table import is_text_file, read_columns
from graphbolt._io.files.values import MISSING, parse_values

__all__ = ["MISSING", "Parsing", "is_text_file", "parse_values", "read_columns"]
