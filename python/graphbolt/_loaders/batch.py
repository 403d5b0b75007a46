"""What a loader yields."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from graphbolt._graph.results import Block
from graphbolt._graph.summary import as_html, describe, tensors_in

# What a link loader adds, in the order that the native library gives it.
LINK_FIELDS = (
    "edge_label_index",
    "edge_label",
    "negative_index",
    "negative_mask",
    "negative_log_prob",
    "negative_is_src",
    "edge_label_type",
)
_FIELDS = frozenset(
    {"nodes", "batch_size", "input_ids", "seed_index", "blocks", "edge_index", "edge_ids"}
    | {"num_sampled_nodes", "num_sampled_edges", "edge_scale", *LINK_FIELDS}
)


def is_tensor_frame(value: Any) -> bool:
    """Whether it is one of PyTorch Frame's tables. That package is not imported for this."""
    return isinstance(value, getattr(sys.modules.get("torch_frame"), "TensorFrame", ()))


def map_tensors(value: Any, function: Callable[[Any], Any]) -> Any:
    """Applies ``function`` to each tensor, and to each ``TensorFrame`` as a whole."""
    if isinstance(value, Tensor) or is_tensor_frame(value):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(it, function) for key, it in value.items()}
    if isinstance(value, list):
        return [map_tensors(it, function) for it in value]
    if isinstance(value, Block):
        indptr, indices, ids = map(function, (value.indptr, value.indices, value.edge_ids))
        scale = map_tensors(value.edge_scale, function)
        return replace(value, indptr=indptr, indices=indices, edge_ids=ids, edge_scale=scale)
    return value


@dataclass(init=False, eq=False, repr=False)
class Batch:
    """One mini-batch. On a typed graph, each field is a dict by node type or edge type.

    It has the fields of a :class:`Subgraph` or of :class:`Blocks`, each feature under its own name,
    and these. A feature named like a field or a method gets an underscore: ``batch.edge_ids_``.

    Attributes:
        batch_size: How many seeds start ``nodes``; from a link loader, how many target edges.
        input_ids: Where those stand among all the loader's seeds or targets.
        edge_label_index: From a link loader, two rows of positions in ``nodes``: the targets, then
            the negatives of the first target, of the second, and so on. Masked negatives are left
            out.
        edge_label: Float 1 for each of those that is a target, and 0 for a negative.
        negative_index: From a link loader, a row for each target: the position in ``nodes`` of the
            node that each negative brings in. Where there is none, it is that of the target's own.
        negative_mask: False where there is none, or where the target rules a shared one out.
        negative_log_prob: The log of that node's share in the weight of the nodes that exist when
            it is drawn. It is 0 where there is none, and for negatives that were given.
        negative_is_src: Whether that node replaces the source. It is there only if
            :class:`Negatives` has ``corrupt="src"`` or ``"both"``.
        edge_label_type: With ``relation``, that of each column of ``edge_label_index``.
    """

    # Lightning takes a batch's size from the first tensor among a dataclass's fields.
    _row_for_each_input: Tensor = field(init=False)

    # Without this, Python would iterate by asking for batch[0], batch[1] and so on.
    __iter__ = None

    def __init__(self, /, **fields: Any) -> None:
        self.__dict__.update(fields)

    def __getattr__(self, name: str) -> Any:
        if name == "_row_for_each_input":
            size = self.batch_size
            return torch.empty(sum(size.values()) if isinstance(size, dict) else size, 0)
        raise AttributeError(f"the batch has no {name!r}; it has {list(self.__dict__)}")

    def __getitem__(self, name: str) -> Any:
        """A field, also one whose name is no Python name, or is ``to``."""
        if not isinstance(name, str):
            raise TypeError(f"a batch is indexed by name, not by {name!r}; it has {[*vars(self)]}")
        if name in _FIELDS and name in self and f"{name}_" in self:
            raise ValueError(
                f"the batch has both a field and a feature named {name!r}; read the field as "
                f"batch.{name}, and the feature as batch.{name}_"
            )
        return self.__dict__["to_" if name == "to" else name]

    def __contains__(self, name: str) -> bool:
        return ("to_" if name == "to" else name) in self.__dict__

    def __repr__(self) -> str:
        return describe("Batch", self.__dict__)

    def _repr_html_(self) -> str:
        rows = [row for name, value in vars(self).items() for row in tensors_in(name, value)]
        return as_html("Batch", ["Field", "Shape or value", "dtype", "Device"], rows)

    def to(self, device: torch.device | str | int, *, non_blocking: bool = False) -> "Batch":
        """The batch with all its tensors on ``device``."""
        return Batch(**map_tensors(vars(self), lambda it: it.to(device, non_blocking=non_blocking)))


def with_features(fields: dict[str, Any], features: dict[str, Any]) -> Batch:
    batch = Batch(**fields)
    for name, rows in features.items():
        key = name
        while key in fields or key == "to" or (key != name and key in features):
            key += "_"
        vars(batch)[key] = rows
    return batch
