"""Notices writes to feature tables during an epoch, so that no batch has rows that are stale.

Rows are gathered ahead while their table is left alone. Torch counts most writes. It misses those
of a collective such as ``all_reduce``, and those through ``.data`` or NumPy. So a few rows of the
last batch are also read again, since those are the rows that a training step writes to.
"""

from typing import Any

import torch
from torch import Tensor

from graphbolt._native import ops

_PROBED_ROWS = 256


class Writes:
    """For one epoch over ``tables``, which are by name and then by type."""

    def __init__(self, tables: dict[str, dict[Any, Tensor]]) -> None:
        self._tables = tables
        self._untouched = {
            name for name, each in tables.items() if all(map(_can_watch, each.values()))
        }
        self._versions = {name: self._version(name) for name in self._untouched}
        self._probes: list[tuple[str, Tensor, Tensor, Tensor]] = []

    def untouched(self) -> set[str]:
        """The names of the tables that may be gathered ahead. Any thread can ask."""
        return self._untouched

    def update(self, ids: Any) -> None:
        """Looks for writes since the last batch was handed over. ``ids`` are the rows of the next:
        a tensor, a dict of them by type, or a list of those by layer."""
        written = {name for name in self._untouched if self._version(name) != self._versions[name]}
        written |= {name for name, *probe, was in self._probes if not _read(*probe).equal(was)}
        self._untouched = self._untouched - written

        ids = ids[-1] if isinstance(ids, list) else ids
        self._probes = []
        for name in self._untouched:
            for key, table in self._tables[name].items():
                rows = ids[key] if isinstance(ids, dict) else ids
                if len(rows) and rows.is_cpu:
                    rows = rows[:_PROBED_ROWS].clone()
                    self._probes.append((name, table, rows, _read(table, rows)))

    def _version(self, name: str) -> list[tuple[int, bool]]:
        return [(it._version, it.requires_grad) for it in self._tables[name].values()]


def _can_watch(table: Tensor) -> bool:
    """Not a parameter, a writable NumPy array or an inference tensor, whose writes go uncounted.

    Nor a table on a GPU. Gathering there shares the model's stream, so being ahead gains little.
    """
    return table.is_cpu and not ops._is_uncounted(table)


def _read(table: Tensor, rows: Tensor) -> Tensor:
    """As bytes, so that NaN equals itself."""
    rows_read: Tensor = ops.index_select(table.detach(), rows)
    return rows_read.reshape(-1).view(torch.uint8)
