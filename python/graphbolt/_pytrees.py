"""Makes batches and results pytrees, so that compiled and exported models can take them."""

from dataclasses import fields
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphbolt._io import EdgeType
from graphbolt._loaders import Batch


class _ByEdgeType(dict[EdgeType, Any]):
    """Stands for such a dict while it is flattened, since torch cannot store tuples as keys."""


def _marked(value: Any) -> Any:
    if type(value) is list:
        return [_marked(it) for it in value]
    is_by_edge_type = type(value) is dict and isinstance(next(iter(value), None), tuple)
    return _ByEdgeType(value) if is_by_edge_type else value


def _unmarked(value: Any) -> Any:
    if type(value) is list:
        return [_unmarked(it) for it in value]
    return dict(value) if type(value) is _ByEdgeType else value


pytree.register_pytree_node(
    _ByEdgeType,
    lambda it: (list(it.values()), list(it)),
    lambda values, keys: _ByEdgeType(zip(keys, values, strict=True)),
    serialized_type_name="graphbolt.ByEdgeType",
    to_dumpable_context=list,
    from_dumpable_context=lambda keys: [tuple(it) for it in keys],
    flatten_with_keys_fn=lambda it: ([(pytree.MappingKey(key), it[key]) for key in it], list(it)),
)


def _present(value: Any) -> dict[str, Any]:
    """A field that is ``None`` is left out, since it is no input of a model."""
    listed = vars(value) if isinstance(value, Batch) else [it.name for it in fields(value)]
    # torch.export replaces each name in its guards as text, so `x2` must come before `x`.
    names = sorted(listed, key=len, reverse=True)
    return {name: _marked(it) for name in names if (it := getattr(value, name)) is not None}


def _flatten(value: Any) -> tuple[list[Any], list[str]]:
    present = _present(value)
    return list(present.values()), list(present)


def _flatten_with_keys(value: Any) -> tuple[list[tuple[Any, Any]], list[str]]:
    present = _present(value)
    return [(pytree.GetAttrKey(name), it) for name, it in present.items()], list(present)


def register(*classes: type) -> None:
    for cls in classes:

        def unflatten(values: Any, names: list[str], cls: type = cls) -> Any:
            return cls(**dict(zip(names, map(_unmarked, values), strict=True)))

        pytree.register_pytree_node(
            cls,
            _flatten,
            unflatten,
            serialized_type_name=f"graphbolt.{cls.__name__}",
            flatten_with_keys_fn=_flatten_with_keys,
        )
    # An exported program stores its example inputs. All of these are records of tensors.
    torch.serialization.add_safe_globals(list(classes))
