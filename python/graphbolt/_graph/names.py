"""Node names, between NumPy arrays and the tensors that a graph keeps them in."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from graphbolt._native.arguments import Ids, as_ids, as_tensor

Names: TypeAlias = Sequence[str] | Ids


def encode_names(names: Names) -> tuple[Tensor, ...]:
    """Integers; or else the UTF-8 bytes of all the names, and their offsets."""
    if isinstance(names, str | Mapping) or not hasattr(names, "__len__"):
        kind = type(names).__name__
        raise TypeError(f"node_names must be a sequence with a name for each node, not a {kind}")
    given: Any = names if isinstance(names, Tensor | np.ndarray | Sequence) else list(names)
    if not isinstance(next(iter(given[:1]), None), str):
        if as_tensor(given[:1], "node_names").dim() > 1:
            raise ValueError("node_names must be a flat sequence, with a name for each node")
        return (as_ids(given, "node_names").to("cpu", torch.int64, copy=True),)
    text, offsets = bytearray(), np.zeros(len(names) + 1, np.int64)
    for at, name in enumerate(names):
        if not isinstance(name, str):
            raise TypeError(f"node_names[{at}] is {name!r}, but the names before it are strings")
        text += name.encode()
        offsets[at + 1] = len(text)
    return torch.from_numpy(np.frombuffer(text, np.uint8)), torch.from_numpy(offsets)


def decode_names(
    values: Tensor | None = None, offsets: Tensor | None = None
) -> npt.NDArray[Any] | None:
    if values is None:
        return None
    if offsets is None:
        # Not a view, or making it writable again would reach the graph.
        names = values.numpy().copy()
    else:
        text = values.numpy().tobytes()
        decoded = (text[start:end].decode() for start, end in pairwise(offsets.tolist()))
        names = np.fromiter(decoded, object, len(offsets) - 1)
    names.flags.writeable = False
    return names
