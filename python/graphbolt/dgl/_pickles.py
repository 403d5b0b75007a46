"""Lets a plain ``torch.load`` read DGL's sampling graphs, without allowing anything else."""

import copyreg
import pickle
from typing import Any

import torch

from graphbolt._native.sending import send_copies

_GRAPH = "__torch__.torch.classes.graphbolt.FusedCSCSamplingGraph"
_BASE: Any = torch.ScriptObject


class _GraphOnly(torch.ScriptObject):
    """What ``torch.ScriptObject`` means in a file that is read with ``weights_only``.

    Allowing that class itself would open every native class in the process to the file.
    """

    def __setstate__(self, state: tuple[Any, str]) -> None:
        # If the user has allowed torch's class too, either may get the name, so refuse nothing.
        if state[1] != _GRAPH and _BASE not in torch.serialization.get_safe_globals():
            raise pickle.UnpicklingError(
                f"{state[1]} is not allowed by default. If you trust the file, load it inside "
                "`torch.serialization.safe_globals([torch.ScriptObject])`."
            )
        _BASE.__setstate__(self, state)

    # Saved again, the graph must name torch's class, or DGL's own library could not read it.
    # Pickle accepts that name only if `__class__` agrees.
    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return vars(copyreg)["__newobj__"], (_BASE,), _BASE.__getstate__(self)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return _BASE


send_copies(_GraphOnly)


def allow_graphs(wrapper: type) -> None:
    """``wrapper`` is DGL's Python class around the native graph."""
    torch.serialization.add_safe_globals([wrapper, (_GraphOnly, "torch.ScriptObject")])
