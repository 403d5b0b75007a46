"""Detects the format from the file's content, gathers its batches, and returns the edges."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from graphbolt._io import Edges
from graphbolt._io.edge_list.batch import Batch, Column
from graphbolt._io.edge_list.bipartite import check_one_kind
from graphbolt._io.edge_list.direction import needs_reverses
from graphbolt._io.edge_list.integers import NamesAreText
from graphbolt._io.edge_list.matrix_market import BANNER, MatrixMarket
from graphbolt._io.edge_list.nodes import Ends, IntegerNodes, TextNodes
from graphbolt._io.edge_list.options import Options
from graphbolt._io.edge_list.parquet import ParquetFile
from graphbolt._io.edge_list.problem import Problem
from graphbolt._io.edge_list.source import Block, Source, open_source
from graphbolt._io.edge_list.text import TextFile
from graphbolt._io.edge_list.values import Times, weights
from graphbolt._native.dates import Seconds


def read(path: str, options: Options) -> Edges:
    undirected = bool(options.undirected)
    with open_source(path, options.progress) as source:
        # PAR1 is also a gene, so the byte after it must be the start of Parquet's own encoding.
        if source.start.startswith(b"PAR1\x15"):
            with ExitStack() as stack:
                table = ParquetFile(source, options, stack)
                ends, attributes = _parquet(table, options)
            if options.infers_nodes:
                check_one_kind(ends, table.end_names, [])
        else:
            blocks = source.blocks(options.encoding)
            first = next(blocks, Block(1, "\n"))
            blocks = itertools.chain([first], blocks)
            if banner := BANNER.match(first.text):
                matrix = MatrixMarket(banner, blocks, options)
                ends, attributes = matrix.read()
                undirected &= matrix.symmetry == "general"
            elif path.lower().removesuffix(".gz").endswith(".mtx"):
                raise Problem(
                    "the %%MatrixMarket banner is missing, so the sizes would pass for an edge; "
                    "add it, or rename the file if it is a plain list of edges",
                    1,
                )
            else:
                file, ends, attributes = _text(source, blocks, options)
                file.check_edges(ends)
                if options.undirected is None:
                    undirected = needs_reverses(ends, file.remarks)
    pa.default_memory_pool().release_unused()
    return Edges(
        ends.src,
        ends.dst,
        num_nodes=len(ends.names),
        undirected=undirected,
        edge_attributes=attributes,
        node_names=ends.names,
    )


def _parquet(file: ParquetFile, options: Options) -> tuple[Ends, dict[str, Any]]:
    if not _as_text(file, options):
        try:
            return _gather(file.batches(), IntegerNodes(options), options)
        except NamesAreText:
            pass
    return _gather(file.batches(), TextNodes(options), options)


def _text(
    source: Source, blocks: Iterator[Block], options: Options
) -> tuple[TextFile, Ends, dict[str, Any]]:
    file = TextFile(blocks, options)
    if numerals := not _as_text(file, options):
        try:
            return file, *_gather(file.batches(), IntegerNodes(options), options)
        except NamesAreText:
            file = TextFile(source.blocks(options.encoding), options)
    ends, attributes = _gather(file.batches(), TextNodes(options, numerals), options)
    file.check_first_row(ends.src, ends.dst, ends.names)
    return file, ends, attributes


def _as_text(file: TextFile | ParquetFile, options: Options) -> bool:
    if options.infers_nodes:
        return file.has_text_nodes
    return options.nodes == "text"


def _gather(
    batches: Iterator[Batch], nodes: IntegerNodes | TextNodes, options: Options
) -> tuple[Ends, dict[str, Any]]:
    options.refuse_unused_missing_weight()
    weight, times = Column(np.float64), Times(options.decimal)
    for batch in batches:
        nodes.add(batch)
        if options.weight is not None:
            weight.extend(weights(batch, options))
        if options.time is not None:
            times.add(batch)
    columns = {"weight": weight, "time": times.column}
    ends = nodes.finish()
    attributes: dict[str, Any] = {
        role: it.take() for role, it in columns.items() if role in options.columns
    }
    if times.are_dates:
        attributes["time"] = Seconds(torch.from_numpy(attributes["time"]))
    return ends, attributes
