"""Lends a Python function to a native call, through an op that the library looks up by name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TypeAlias

import torch
from torch import Tensor

Callback: TypeAlias = Callable[[Tensor, list[int], list[int]], Tensor]

_handles = count()
_lent: dict[int, tuple[Callback, list[BaseException]]] = {}


def _call_back(handle: int, data: Tensor, first: list[int], second: list[int]) -> Tensor | None:
    function, raised = _lent[handle]
    try:
        return function(data, first, second)
    except BaseException as error:  # On its way through C++ and Rust it would become text.
        raised.append(error)
        return None


_library = torch.library.Library("graphbolt_python", "DEF")  # type: ignore[no-untyped-call]
_library.define("call_back(int handle, Tensor data, int[] first, int[] second) -> Tensor?")  # type: ignore[no-untyped-call]
_library.impl("call_back", _call_back, "CompositeImplicitAutograd")  # type: ignore[no-untyped-call]


@contextmanager
def lent(function: Callback) -> Iterator[int]:
    """Yields the handle that a native call takes as ``callback``. Re-raises what ``function``
    raises.
    """
    handle, raised = next(_handles), list[BaseException]()
    _lent[handle] = function, raised
    try:
        yield handle
    except RuntimeError:
        if not raised:
            raise
    finally:
        del _lent[handle]
    if raised:
        # The native call's own error says only that the callback failed, so it is not shown.
        cause = raised[-1].__cause__
        raise raised.pop() from cause
