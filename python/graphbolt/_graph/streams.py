"""The methods of :class:`graphbolt.Graph` with results of a fixed size: histories, contexts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from graphbolt._graph.options import HOP_OPTIONS, Direction, as_direction
from graphbolt._graph.summary import Summarized
from graphbolt._graph.times import Window, as_window, seed_times
from graphbolt._graph.types import EdgeName, Fanout, Types
from graphbolt._native import direct, ops
from graphbolt._native.arguments import Ids, as_int, as_list, as_name, as_seed

_sample_history = direct(ops.sample_history)
_sample_context = direct(ops.sample_context)


@dataclass(eq=False, slots=True, repr=False)
class History(Summarized):
    """One hop of events: a row for each node asked for, a group for each event of the last hop.

    A group is in order of time, edge type and edge id, and is padded at the front with -1.
    """

    nodes: Tensor
    """The node at each event's other end."""
    edge_ids: Tensor
    times: Tensor
    """In the dtype of the graph's times, with dates as Unix seconds. The padding is 0."""
    node_types: Tensor | None = None
    """On a typed graph, positions in its ``node_types``."""
    edge_types: Tensor | None = None
    """On a typed graph, positions in its ``edge_types``."""


@dataclass(eq=False, slots=True, repr=False)
class Context(Summarized):
    """A row of distinct nodes for each seed: the seed first, the others by hop, and then -1."""

    nodes: Tensor
    node_types: Tensor
    """Positions in the graph's ``node_types``."""
    hops: Tensor
    """How many edges lie on the path from the seed."""
    parents: Tensor
    """The position in the row of the node before on that path. The seed has -1."""
    edge_ids: Tensor
    """The edge between a node and its parent."""
    edge_types: Tensor
    """Positions in the graph's ``edge_types``."""


class Streams:
    _native: Any
    _types: Types

    def sample_history(
        self,
        nodes: Ids | Mapping[str, Ids],
        times: Any,
        fanouts: Sequence[int],
        time: str = "time",
        direction: Direction = "both",
        latest: bool = True,
        replace: bool = False,
        window: Window | None = None,
        *,
        seed: int | None = None,
    ) -> list[History]:
        """For each hop, the events of each node that are strictly earlier than its time.

        Hop ``h`` has the shape ``[len(nodes), fanouts[0] * ... * fanouts[h]]``. A later hop's time
        is that of the event which led to the node. As in every sampler, a table's row also sees a
        row of its own time that it links to.

        Args:
            nodes: On a typed graph, a dict by node type. The rows then run through the types in the
                graph's order, and the events of all edge types count together.
            times: A number or a date for each node, or one for all. ``None`` takes the nodes' own.
            time: The attribute that holds the times.
            latest: Takes the latest events. Otherwise they are drawn uniformly.
            replace: Fills each group that has any event, with draws that can repeat.
            window: Hides what is more than this long before a group's time.

        >>> g = Graph.from_edges([1, 0, 3], [0, 2, 0], edge_attributes={"time": [30, 10, 20]})
        >>> (hop,) = g.sample_history([0], [30], [3])
        >>> hop.nodes, hop.times
        (tensor([[-1,  2,  3]]), tensor([[ 0, 10, 20]]))
        """
        types = self._types
        if as_name(time, "time", "an edge or node attribute") is None:
            raise TypeError("time must be the name of the attribute that holds the times")
        listed = types.seeds(nodes, "nodes")
        when = None if times is None else seed_times(types, time, times)
        rest = (
            [as_int(count, "a fanout") for count in as_list(fanouts, "fanouts")],
            time,
            as_direction(direction),
            bool(latest),
            bool(replace),
            None if window is None else as_window(types, time, window),
            as_seed(seed),
        )
        by_type = list(when) if isinstance(when, tuple) else [when] * len(listed)
        lists = self._native_history(listed, by_type, *rest)
        return list(map(History, *(lists if types.typed else lists[:3])))

    def _native_history(self, nodes: list[Any], times: list[Any], *rest: Any) -> Any:
        if self._types.typed:
            return ops.typed_sample_history(self._native.object, nodes, times, *rest)
        return _sample_history(self._native.object, nodes[0], times[0], *rest)

    def sample_context(
        self,
        seeds: Ids | Mapping[str, Ids],
        budget: int,
        *,
        hops: int | None = None,
        fanout: Fanout = -1,
        first: Sequence[EdgeName] | None = None,
        time: str | None = None,
        times: Any = None,
        latest: bool = False,
        window: Window | None = None,
        direction: Direction = "in",
        seed: int | None = None,
    ) -> Context:
        """Up to ``budget`` distinct nodes around each seed, breadth first: a transformer's input.

        On a typed graph ``seeds`` is a dict, and the rows run through the types in the graph's
        order. The options from ``time`` on are those of :meth:`sample_neighbors`.

        Args:
            hops: No node is further from its seed. By default only the budget ends the search.
            fanout: The most edges to take from one node and edge type; or a dict by edge type.
            first: The edge types to follow from a node as soon as it is met, before any other.

        >>> c = Graph.from_edges([1, 2], [0, 1]).sample_context([0], 4)
        >>> c.nodes, c.parents
        (tensor([[ 0,  1,  2, -1]]), tensor([[-1,  0,  1, -1]]))
        """
        types = self._types
        given = {"time": time, "times": times, "latest": latest, "window": window}
        given |= {"direction": direction, "seed": seed}
        return Context(
            *_sample_context(
                self._native.object,
                types.seeds(seeds),
                as_int(budget, "budget"),
                None if hops is None else as_int(hops, "hops"),
                types.fanout(fanout),
                None if first is None else types.listed_edges(first, "first"),
                HOP_OPTIONS.parse("sample_context", types, given),
            )
        )
