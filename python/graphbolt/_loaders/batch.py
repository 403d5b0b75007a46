"""What a loader yields."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from graphbolt._batches import Block
from graphbolt._repr import describe

# No feature may have one of these names, whichever kind of batch it is for.
RESERVED = frozenset(
    {"nodes", "batch_size", "input_ids", "seed_index", "blocks", "edge_index", "edge_ids", "to"}
    | {"num_sampled_nodes", "num_sampled_edges", "edge_label_index", "edge_label"}
)


def map_tensors(value: Any, function: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(it, function) for key, it in value.items()}
    if isinstance(value, list):
        return [map_tensors(it, function) for it in value]
    if isinstance(value, Block):
        indptr, indices, ids = map(function, (value.indptr, value.indices, value.edge_ids))
        return replace(value, indptr=indptr, indices=indices, edge_ids=ids)
    return value


class Batch:
    """One mini-batch. On a typed graph, each field is a dict by node type or edge type.

    It has the fields of a :class:`Subgraph` or of :class:`Blocks`, each feature under its own name,
    and these:

    Attributes:
        batch_size: How many seeds start ``nodes``; from a link loader, how many target edges.
        input_ids: Where those stand among all the loader's seeds or targets.
        edge_label_index: From a link loader, two rows of positions in ``nodes``: the targets, then
            the negatives of the first target, of the second, and so on.
        edge_label: Float 1 for each of those that is a target, and 0 for a negative.
    """

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the batch has no {name!r}; it has {list(self.__dict__)}")

    def __getitem__(self, name: str) -> Any:
        """A field, also one whose name is no Python name."""
        return self.__dict__[name]

    def __contains__(self, name: str) -> bool:
        return name in self.__dict__

    def __repr__(self) -> str:
        return describe("Batch", self.__dict__)

    def to(self, device: torch.device | str | int, *, non_blocking: bool = False) -> "Batch":
        """The batch with all its tensors on ``device``."""
        return Batch(**map_tensors(vars(self), lambda it: it.to(device, non_blocking=non_blocking)))
