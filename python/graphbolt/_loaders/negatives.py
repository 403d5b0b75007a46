"""How a link loader draws its negatives, or which ones it is given."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from graphbolt._graph.summary import describe
from graphbolt._loaders.source import Source, call
from graphbolt._native.arguments import Values, as_float, as_ids, as_int, as_tensor, flattened

# For each value of `corrupt`, where the replaced node types stand in an edge type.
_REPLACED = {"dst": [2], "src": [0], "both": [0, 2]}


class Negatives:
    """How a :class:`LinkLoader` draws ``k`` negatives for each target.

    They are drawn with replacement. With times, a negative is a node that exists by its target's
    time, and no later edge or target rules it out.

    Args:
        weight: A value for each node, such as its popularity, to draw in proportion to. Weight 0 is
            never drawn. On a typed graph it may be a dict by node type, and a type that it lacks is
            drawn uniformly.
        historical: The chance that a negative is instead uniform among the earlier partners of the
            end that it keeps, other than those at the target's own time. If there is none, it is
            drawn as usual. This needs times.
        shared: Whether a batch draws only ``k`` for all its targets of an edge type, and samples
            their subgraphs once, at its earliest time. Those that a target rules out are masked.
        corrupt: The end that a negative replaces. With ``"both"``, the first half replace the
            destination and the second half the source; a coin decides an odd one in the middle.

    >>> g = Graph.from_edges([0, 1], [2, 3])
    >>> negatives = Negatives(2, weight=[0, 0, 0, 9], shared=True)
    >>> batch = next(iter(LinkLoader(g, g.edges(), [5], negatives=negatives, batch_size=2)))
    >>> batch.nodes[batch.negative_index].tolist(), batch.negative_mask.tolist()
    ([[3, 3], [3, 3]], [[True, True], [False, False]])
    """

    def __init__(
        self,
        k: int,
        *,
        weight: Values | Mapping[str, Values] | None = None,
        historical: float = 0.0,
        shared: bool = False,
        corrupt: Literal["dst", "src", "both"] = "dst",
    ) -> None:
        self.k, self.historical = as_int(k, "k"), as_float(historical, "historical")
        self.weight, self.shared, self.corrupt = weight, bool(shared), corrupt
        if self.k < 0:
            raise ValueError(f"k must be 0 or more, not {k}")
        if not 0 <= self.historical <= 1:
            raise ValueError(f"historical must be from 0 to 1, not {historical}")
        if not (isinstance(corrupt, str) and corrupt in _REPLACED):
            raise ValueError(f"corrupt must be 'dst', 'src' or 'both', not {corrupt!r}")
        if self.shared and self.historical:
            raise ValueError(
                "historical negatives belong to one target, so they cannot be shared; leave out "
                "historical or shared"
            )

    def __repr__(self) -> str:
        return describe("Negatives", vars(self))


def native_negatives(graph: Source, negatives: Any, counts: Mapping[int, int]) -> dict[str, Any]:
    """A loader's ``negatives`` as the native library takes them, once they are :func:`prepared`.

    ``counts`` has the number of targets of each edge type, in the order of the loader's lists.
    """
    if isinstance(negatives, Negatives):
        options = {
            name: getattr(negatives, name) for name in ("k", "historical", "shared", "corrupt")
        }
        if negatives.weight is not None:
            options["weight"] = _weights(graph, negatives, counts)
        return options
    if isinstance(negatives, Mapping | list | tuple) or getattr(negatives, "ndim", 0) > 0:
        return {"candidates": _candidates(graph, negatives, counts)}
    if not hasattr(negatives, "__index__"):
        raise TypeError(
            "negatives must be an integer, a Negatives, or a row of ids for each target, not "
            f"{negatives!r}"
        )
    return {"k": as_int(negatives, "negatives")}


def prepared(graph: Source, negatives: dict[str, Any], time: str | None) -> dict[str, Any]:
    """With a table in place of each node type's weights."""
    if "weight" not in negatives:
        return negatives
    tables = {
        at: call(graph, "negative_weights", at, it, time) for at, it in negatives["weight"].items()
    }
    return negatives | {"weight": tuple(map(tables.get, range(len(graph._types.nodes))))}


def _weights(graph: Source, negatives: Negatives, counts: Mapping[int, int]) -> dict[int, Tensor]:
    """The weights of each node type that has any."""
    types, weight = graph._types, negatives.weight
    drawn = {types.edges[at][end] for at in counts for end in _REPLACED[negatives.corrupt]}
    if types.typed and not isinstance(weight, Mapping):
        if len(drawn) != 1:
            raise TypeError(
                f"the negatives are nodes of the types {sorted(drawn)}, so weight must be a dict "
                "by node type"
            )
        weight = dict.fromkeys(drawn, weight)  # type: ignore[assignment]
    given = types.nodes_in(weight, "weight")
    return {at: _by_id(given[at]) for at in sorted(given)}


def _by_id(weight: Any) -> Tensor:
    """A pandas column such as ``value_counts()`` is in the order of its labels, not of the ids."""
    if hasattr(weight, "iloc") and not np.array_equal(weight.index, np.arange(len(weight))):
        raise ValueError(
            "weight is read in the order of the nodes' ids, but its pandas index has another. If "
            "that holds the nodes' names or ids, pass weight.reindex(those of all the nodes, "
            "fill_value=0).to_numpy(); if the rows are in order already, weight.to_numpy()"
        )
    return flattened(as_tensor(weight, "weight"))


def _candidates(graph: Source, negatives: Any, counts: Mapping[int, int]) -> tuple[Tensor, ...]:
    """A copy for each list, checked at once so that a bad id does not wait for its batch."""
    types, listed = graph._types, []
    given = types.edges_in(negatives, "negatives")
    if set(given) != set(counts):
        theirs, ours = ([types.edges[at] for at in sorted(it)] for it in (given, counts))
        raise ValueError(f"negatives has the edge types {theirs}, but edges has {ours}")
    for at, count in counts.items():
        name = f"negatives[{types.edges[at]}]" if types.typed else "negatives"
        rows = as_tensor(given[at], name)
        if rows.dim() != 2 or len(rows) != count:
            raise ValueError(
                f"{name} must have a row of ids for each of the {count} targets, but has shape "
                f"{tuple(rows.shape)}"
            )
        ids = as_ids(rows, name).reshape(rows.shape)
        ids = ids.to("cpu", copy=True, memory_format=torch.contiguous_format)
        limit = graph.node_types[types.edges[at][2]]
        if ids.numel() and not (-1 <= int(ids.min()) <= int(ids.max()) < limit):
            row, column = ((ids < -1) | (ids.long() >= limit)).nonzero()[0].tolist()
            raise IndexError(
                f"{name}[{row}, {column}] = {int(ids[row, column])} is out of range: there are "
                f"{limit} nodes, and -1 means none"
            )
        listed.append(ids)
    return tuple(listed)
