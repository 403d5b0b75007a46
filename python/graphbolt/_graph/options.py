"""The keyword options of the samplers, the loaders and the walks, each defined once.

An option is one line of a ``TypedDict`` below, with its type, its default and its conversion. Type
checkers and editors read that class, :class:`Keywords` shows it in signatures, and the native
library gets the converted values in one dict.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict, TypeVar, get_args, get_type_hints

from graphbolt._graph.times import Window, as_times, as_window, seed_times
from graphbolt._graph.types import Types
from graphbolt._native.arguments import Values, as_float, as_name, as_seed, as_tensor

F = TypeVar("F", bound=Callable[..., Any])

Direction = Literal["in", "out", "both"]


@dataclass(frozen=True)
class Option:
    default: Any
    convert: Callable[[Any, Types, Mapping[str, Any]], Any]
    """Takes the option's value, the graph's types and all the options given."""


def _time(given: Mapping[str, Any]) -> str | None:
    return as_name(given.get("time"), "time", "an edge or node attribute")


def _termination(chance: Any, *_: Any) -> Any:
    """One chance for all steps, or a tensor with one for each."""
    if isinstance(chance, Sequence) or getattr(chance, "ndim", 0) > 0:
        return as_tensor(chance, "termination_prob").double()
    return as_float(chance, "termination_prob")


def as_direction(direction: Any, *_: Any) -> str:
    if not (isinstance(direction, str) and direction in get_args(Direction)):
        raise ValueError(f"direction must be 'in', 'out' or 'both', not {direction!r}")
    return direction


def _hop_time(value: Any, *_: Any) -> str:
    if not (isinstance(value, str) and value in ("seed", "edge")):
        raise ValueError(f"hop_time must be 'seed' or 'edge', not {value!r}")
    return value


def _walk_times(times: Any, types: Types, given: Mapping[str, Any]) -> Any:
    """Those of the one node type that the walks start from."""
    if isinstance(times, Mapping) and len(times) == 1:
        (times,) = times.values()
    return as_times(types, _time(given), times, "times")


_FLAG = Option(False, lambda value, *_: bool(value))
_WEIGHT = Option(None, lambda value, *_: as_name(value, "weight"))
_SEED = Option(None, lambda value, *_: as_seed(value))
_TIME = Option(None, lambda value, types, given: _time(given))
_TIMES = Option(None, lambda value, types, given: seed_times(types, _time(given), value))
_WINDOW = Option(None, lambda value, types, given: as_window(types, _time(given), value))
_EXCLUDE = Option(None, lambda value, types, given: types.excluded(value))


class _Common(TypedDict, total=False):
    """What every sampler and loader takes."""

    replace: Annotated[bool, _FLAG]
    labor: Annotated[bool, _FLAG]
    weight: Annotated[str | None, _WEIGHT]
    time: Annotated[str | None, _TIME]
    times: Annotated[Any, _TIMES]
    latest: Annotated[bool, _FLAG]
    window: Annotated[Window | None, _WINDOW]
    direction: Annotated[Direction, Option("in", as_direction)]
    edge_scale: Annotated[bool, _FLAG]


class NeighborOptions(_Common, total=False):
    """What one call takes. A loader makes these two anew for each batch."""

    seed: Annotated[int | None, _SEED]
    exclude: Annotated[Any, _EXCLUDE]


class LoaderOptions(_Common, total=False):
    """What a batch of several hops takes."""

    disjoint: Annotated[bool, _FLAG]
    induced: Annotated[bool, _FLAG]
    hop_time: Annotated[Literal["seed", "edge"], Option("seed", _hop_time)]


class HopOptions(NeighborOptions, LoaderOptions, total=False):
    """What one call of several hops takes."""


class WalkOptions(TypedDict, total=False):
    weight: Annotated[str | None, _WEIGHT]
    p: Annotated[float, Option(1.0, lambda value, *_: as_float(value, "p"))]
    q: Annotated[float, Option(1.0, lambda value, *_: as_float(value, "q"))]
    termination_prob: Annotated[float | Values | None, Option(None, _termination)]
    restart_prob: Annotated[float, Option(0.0, lambda value, *_: as_float(value, "restart_prob"))]
    time: Annotated[str | None, _TIME]
    times: Annotated[Any, Option(None, _walk_times)]
    seed: Annotated[int | None, _SEED]


class Keywords:
    """The options of one of the classes above, at run time."""

    def __init__(self, definition: type) -> None:
        hints = get_type_hints(definition, include_extras=True)
        self._annotations = {name: get_args(hint)[0] for name, hint in hints.items()}
        self._options: dict[str, Option] = {name: get_args(hint)[1] for name, hint in hints.items()}

    def in_signature(self, function: F) -> F:
        """Makes ``help`` and ``inspect.signature`` list each keyword in place of ``**options``."""
        signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        *own, options = signature.parameters.values()
        keywords = [
            inspect.Parameter(name, kind, default=it.default, annotation=self._annotations[name])
            for name, it in self._options.items()
        ]
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *keywords])
        del function.__annotations__[options.name]
        function.__annotations__.update(self._annotations)
        return function

    def parse(self, caller: str, types: Types, given: Mapping[str, Any]) -> dict[str, Any]:
        """The options as the native library takes them. Those at their defaults are left out."""
        parsed = {}
        for name, value in given.items():
            if (option := self._options.get(name)) is None:
                raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}")
            if value is not option.default:
                parsed[name] = option.convert(value, types, given)
        return parsed

    def with_defaults(self, parsed: Mapping[str, Any]) -> dict[str, Any]:
        """Every option, so that two sets of parsed ones can be compared."""
        return {name: parsed.get(name, it.default) for name, it in self._options.items()}


NEIGHBOR_OPTIONS = Keywords(NeighborOptions)
HOP_OPTIONS = Keywords(HopOptions)
LOADER_OPTIONS = Keywords(LoaderOptions)
WALK_OPTIONS = Keywords(WalkOptions)
