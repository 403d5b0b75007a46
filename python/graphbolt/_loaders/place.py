"""A loader's place in its epochs, and the dict that stores it in a checkpoint."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from graphbolt._native.arguments import as_int, as_seed

_VERSION = 1


class Place(NamedTuple):
    epoch: int
    # How many of its batches have been handed over.
    position: int = 0
    # The epoch's key, once it has begun.
    key: int | None = None


def write_state(
    place: Place, seed: int | None, drawn: list[int], terms: dict[str, Any]
) -> dict[str, Any]:
    """``drawn`` has the keys of earlier epochs, if there is no seed to derive them from."""
    return {"version": _VERSION, **place._asdict(), "seed": seed, "drawn": drawn, **terms}


def read_state(
    state: Mapping[str, Any], terms: dict[str, Any], length: int
) -> tuple[Place, int | None, list[int]]:
    """The place, the seed and the drawn keys, for a loader with these ``terms`` and this length."""
    if not isinstance(state, Mapping):
        raise TypeError(f"state must be what state_dict() gave, not a {type(state).__name__}")
    if state.get("version", _VERSION) != _VERSION:
        raise ValueError(f"state has version {state['version']}; it needs a newer graphbolt")
    if missing := [
        it for it in ("version", *Place._fields, "seed", "drawn", *terms) if it not in state
    ]:
        raise ValueError(f"state must be what a loader's state_dict() gave, but lacks {missing}")
    epoch, position = (as_int(state[name], f"state[{name!r}]") for name in ("epoch", "position"))
    # Between two epochs, a loader of any shape can take over.
    for name in terms if position else ():
        if state[name] != terms[name]:
            raise ValueError(
                f"state is from the middle of an epoch with {name}={state[name]}, but this loader "
                f"has {terms[name]}. Build it as before, or call set_epoch({epoch}) instead to "
                "start that epoch again."
            )
    if position and not 0 < position < length:
        raise ValueError(f"state is at batch {position}, but an epoch has {length}")
    drawn = [as_int(key, "a key in state['drawn']") for key in state["drawn"]]
    return Place(epoch, position, as_seed(state["key"])), as_seed(state["seed"]), drawn
