"""The names of nodes: giving them to a graph, and going between them and ids.

pyarrow is imported on first use, which keeps the package's import quick.
"""

import numbers
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from graphbolt._graph.attributes import ReadOnlyDict
from graphbolt._graph.types import Types
from graphbolt._native.arguments import Ids, as_int

Names: TypeAlias = Sequence[str] | Sequence[bytes] | Ids


def count_names(names: Names | None, label: str) -> int | None:
    if names is not None and not hasattr(names, "__len__"):
        raise TypeError(f"{label} must be a sequence of names, not a {type(names).__name__}")
    return None if names is None else len(names)


def with_names(native: Any, node_type: int, names: Names | None, label: str) -> Any:
    """The native graph with a copy of the names, if there are any."""
    if names is None:
        return native
    from graphbolt._io.keys import BYTES, to_tensors
    from graphbolt._io.names import as_names

    array = as_names(names, label)
    method = native.with_binary_node_names if array.type == BYTES else native.with_node_names
    return method(node_type, *(it.clone() for it in to_tensors(array)))


class Named:
    """The names of a graph's nodes. A partitioned graph has them all, on every rank."""

    _native: Any
    _types: Types

    def _names_of(self, node_type: int) -> Any:
        """An Arrow array, or ``None``."""
        if not (tensors := self._native.node_names(node_type)):
            return None
        from graphbolt._io.keys import BYTES, TEXT, from_tensors

        return from_tensors(BYTES if self._native.has_binary_names(node_type) else TEXT, *tensors)

    @cached_property
    def _names(self) -> list[Any]:
        def as_numpy(names: Any) -> Any:
            # Not a view, or making it writable again would reach the graph.
            array = names.to_numpy(zero_copy_only=False).copy()
            array.flags.writeable = False
            return array

        each = map(self._names_of, range(len(self._types.nodes)))
        return [None if names is None else as_numpy(names) for names in each]

    @property
    def node_names(self) -> Any:
        """A read-only NumPy array of each node's name, or ``None``; on a typed graph, a dict."""
        types = self._types
        return ReadOnlyDict(types.by_node(self._names)) if types.typed else self._names[0]

    @cached_property
    def _name_indexes(self) -> dict[int, Any]:
        return {}

    def _called(self, node_type: int) -> str:
        return f"{self._types.nodes[node_type]!r} nodes" if self._types.typed else "nodes"

    def _name_index(self, node_type: int) -> Any:
        """It may have the names of later versions too, under ids that this graph lacks."""
        from graphbolt._io.keys import Keys

        if node_type not in self._name_indexes:
            if (names := self._names_of(node_type)) is None:
                raise ValueError(
                    f"the {self._called(node_type)} have no names; build the graph with node_names="
                )
            self._name_indexes[node_type] = self._indexed(node_type, names, Keys())
        return self._name_indexes[node_type]

    def _indexed(self, node_type: int, names: Any, keys: Any) -> Any:
        ids = keys.add(names)
        if len(keys) < len(names):
            name = names[int((ids != range(len(ids))).argmax())].as_py()
            raise ValueError(
                f"two {self._called(node_type)} are named {name!r}, so names do not identify them"
            )
        return keys

    def _find(self, node_type: int, names: Any) -> Any:
        """The id of each of an Arrow array of names, or -1."""
        from graphbolt._io.keys import NOUNS

        keys, count = self._name_index(node_type), self._types.node_counts[node_type]
        if len(names) == 0 or count == 0:
            return np.full(len(names), -1)
        if names.type != keys.type:
            raise TypeError(
                f"the {self._called(node_type)} are named by {NOUNS[keys.type]}, but names holds "
                f"{NOUNS[names.type]}, such as {names[0].as_py()!r}"
            )
        ids = keys.find(names)
        return np.where(ids < count, ids, -1)

    def _new_names(self, node_type: int, given: Names) -> Any:
        """An Arrow array of names that differ from each other, and from those of the graph."""
        from graphbolt._io.keys import Keys
        from graphbolt._io.names import as_names

        names = as_names(given, "node_names")
        self._indexed(node_type, names, Keys())
        if (
            self._types.node_counts[node_type]
            and (known := self._find(node_type, names) >= 0).any()
        ):
            raise ValueError(
                f"one of the {self._called(node_type)} is named "
                f"{names[int(known.argmax())].as_py()!r} already; give only the names of new "
                "nodes, which node_ids(names, unknown=-1) finds"
            )
        return names

    def _hand_on_indexes(self, grown: "Named", names: dict[int, Any]) -> None:
        """Shares each index with the next version, unless another has added its own names to it."""
        for at, keys in list(self._name_indexes.items()):
            count = self._types.node_counts[at]
            if count and (at not in names or keys.extend(count, names[at])):
                grown._name_indexes[at] = keys

    def node_ids(
        self,
        names: Names | str | bytes | int,
        node_type: str | None = None,
        *,
        unknown: int | None = None,
    ) -> Tensor:
        """The id of each named node: the inverse of :attr:`node_names`.

        ``names`` is a list, an array or a table's column; one bare name gives a 0-d tensor. Name
        the node type if there are several. An unknown name is an error, or else gets the id
        ``unknown``.
        """
        from graphbolt._io.names import as_names

        if isinstance(names, str | bytes | numbers.Integral) or getattr(names, "ndim", 1) == 0:
            alone: Any = [names]
            return self.node_ids(alone, node_type, unknown=unknown)[0]
        types = self._types
        if node_type is None and len(types.nodes) > 1:
            raise ValueError(f"name one of the node types {types.nodes}")
        at = 0 if node_type is None else types.node(node_type)
        asked = as_names(names, "names")
        ids = self._find(at, asked)
        if unknown is not None:
            ids[ids < 0] = as_int(unknown, "unknown")
        elif (is_unknown := ids < 0).any():
            raise ValueError(
                f"none of the {self._called(at)} is named "
                f"{asked[int(is_unknown.argmax())].as_py()!r} "
                f"({is_unknown.sum():,} of the {len(ids):,} names are unknown)"
            )
        dtype = torch.int64 if self._native.has_wide_ids() else torch.int32
        return torch.from_numpy(ids).to(types.device, dtype)
