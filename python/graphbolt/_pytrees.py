"""Makes batches and results pytrees, so that compiled and exported models can take them."""

from dataclasses import fields
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphbolt._loaders import Batch


def _present(value: Any) -> dict[str, Any]:
    """A field that is ``None`` is left out, since it is no input of a model."""
    names = vars(value) if isinstance(value, Batch) else [it.name for it in fields(value)]
    return {name: it for name in names if (it := getattr(value, name)) is not None}


def _flatten(value: Any) -> tuple[list[Any], list[str]]:
    present = _present(value)
    return list(present.values()), list(present)


def _flatten_with_keys(value: Any) -> tuple[list[tuple[Any, Any]], list[str]]:
    present = _present(value)
    return [(pytree.GetAttrKey(name), it) for name, it in present.items()], list(present)


def register(*classes: type) -> None:
    for cls in classes:

        def unflatten(values: Any, names: list[str], cls: type = cls) -> Any:
            return cls(**dict(zip(names, values, strict=True)))

        pytree.register_pytree_node(
            cls,
            _flatten,
            unflatten,
            serialized_type_name=f"graphbolt.{cls.__name__}",
            flatten_with_keys_fn=_flatten_with_keys,
        )
    # An exported program stores its example inputs. All of these are records of tensors.
    torch.serialization.add_safe_globals(list(classes))
