"""Lets PyG's loader, which cannot put dates on a batch, take them as tensors of Unix seconds."""

import copy
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from graphbolt.pyg._stamps import Kept
from graphbolt.pyg._times import as_times


class DateColumns:
    """Converts each attribute once, and again when it changes."""

    def __init__(self) -> None:
        self._kept: dict[tuple[int, str], Kept[Tensor]] = defaultdict(Kept)

    def as_seconds(self, data: Any, time_attr: str | None, thorough: bool = False) -> Any:
        """``data`` itself if it has no dates, and otherwise a shallow copy."""
        found = [
            (at, name, values)
            for at, store in enumerate(data.stores if isinstance(data, Data | HeteroData) else ())
            for name, values in store.items()
            # A HeteroData's global store has no rows, and lacks this method.
            if not isinstance(values, Tensor) and hasattr(store, "is_node_attr")
            if name == time_attr or _has_dates(store, name)
        ]
        converted = copy.copy(data) if found else data
        for at, name, values in found:
            seconds = self._kept[at, name].get(
                [], [values], partial(_convert, values, name), thorough
            )
            converted.stores[at][name] = seconds
        return converted


def _has_dates(store: Any, name: str) -> bool:
    """Whether PyG would try to cut an array of dates. It passes other kinds on whole."""
    values = store[name]
    if not (isinstance(values, np.ndarray) and values.dtype.kind == "M"):
        return False
    return bool(store.is_node_attr(name) or store.is_edge_attr(name))


def _convert(values: Any, name: str) -> Tensor:
    return as_times(values, f"data's {name!r}")[0]
