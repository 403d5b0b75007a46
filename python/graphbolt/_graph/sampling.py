"""The neighbour-sampling methods of :class:`graphbolt.Graph`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, overload

from torch import Tensor

from graphbolt._graph.results import Block, Blocks, Neighbors, Subgraph, TypedBlocks, TypedSubgraph
from graphbolt._graph.times import Window, as_window, seed_times
from graphbolt._graph.types import EdgeType, Fanout, Fanouts, Types
from graphbolt._native import direct, ops
from graphbolt._native.arguments import Ids, are_ids, as_int, as_name, as_seed

if TYPE_CHECKING:
    from typing_extensions import Unpack

_sample_neighbors = direct(ops._sample_neighbors)


class Options(TypedDict, total=False):
    replace: bool
    labor: bool
    weight: str | None
    seed: int | None
    exclude: Any
    time: str | None
    times: Any
    latest: bool
    window: Window | None


class HopOptions(Options, total=False):
    disjoint: bool


class NeighborSampling:
    _native: Any
    _types: Types

    def _options(
        self,
        replace: bool,
        labor: bool,
        weight: str | None,
        seed: int | None,
        disjoint: bool,
        time: str | None,
        times: Any,
        latest: bool,
        window: Window | None,
        exclude: Any,
    ) -> tuple[Any, ...]:
        """The arguments of the native ``filtered_`` methods, after the seeds and the fanouts."""
        options = bool(replace), bool(labor), as_name(weight, "weight"), as_seed(seed)
        if not (disjoint or latest) and time is times is window is exclude is None:
            return options
        types, time = self._types, as_name(time, "time", "an edge or node attribute")
        return (
            *options,
            bool(disjoint),
            time,
            None if times is None else seed_times(types, time, times),
            bool(latest),
            None if window is None else as_window(types, time, window),
            [] if exclude is None else types.excluded(exclude),
        )

    def _keyed(self, columns: tuple[list[Tensor], ...]) -> dict[EdgeType, Neighbors]:
        return self._types.by_edge(map(Neighbors, *columns))

    @overload
    def in_subgraph(self, seeds: Ids) -> Neighbors: ...
    @overload
    def in_subgraph(self, seeds: Mapping[str, Ids]) -> dict[EdgeType, Neighbors]: ...
    def in_subgraph(self, seeds: Ids | Mapping[str, Ids]) -> Neighbors | dict[EdgeType, Neighbors]:
        """Every in-edge of each seed, by ascending edge id.

        >>> g = Graph.from_edges([1, 2, 0], [0, 0, 2])
        >>> g.in_subgraph([0, 1, 2])
        Neighbors(indptr=tensor([0, 2, 2, 3]), indices=tensor([1, 2, 0]), edge_ids=tensor([0, 1, 2]))
        """  # noqa: E501
        if self._types.typed:
            return self._keyed(self._native.typed_in_subgraph(self._types.seeds(seeds)))
        return Neighbors(*self._native.in_subgraph(self._types.seeds_of(0, seeds)))

    @overload
    def sample_neighbors(
        self,
        seeds: Ids,
        fanout: int,
        **options: "Unpack[Options]",
    ) -> Neighbors: ...
    @overload
    def sample_neighbors(
        self,
        seeds: Mapping[str, Ids],
        fanout: Fanout,
        **options: "Unpack[Options]",
    ) -> dict[EdgeType, Neighbors]: ...
    def sample_neighbors(
        self,
        seeds: Ids | Mapping[str, Ids],
        fanout: Any,
        *,
        replace: bool = False,
        labor: bool = False,
        weight: str | None = None,
        seed: int | None = None,
        exclude: Any = None,
        time: str | None = None,
        times: Any = None,
        latest: bool = False,
        window: Window | None = None,
    ) -> Neighbors | dict[EdgeType, Neighbors]:
        """Up to ``fanout`` in-edges of each seed, or all of them for -1.

        Args:
            seeds: Node ids or a bool mask; on a typed graph, a dict of them by node type.
            fanout: On a typed graph it counts for each edge type, and may be a dict by edge type.
            replace: Makes exactly ``fanout`` draws, which can repeat.
            labor: Uses LABOR-0, in which the seeds tend to agree on their neighbours.
            weight: The edge attribute to draw in proportion to. Weight 0 is never drawn.
            seed: Fixes the result. Otherwise ``torch.manual_seed`` does.
            exclude: ``(src, dst)``, by edge type if typed. No edge between those pairs is taken.
            time: The attribute that holds the times of edges, of nodes or of both. A seed then sees
                only what is strictly earlier than its own time.
            times: A number or a date for each seed, or one cut-off for all. By default, the seeds'
                own attribute ``time``.
            latest: Takes the latest edges instead of random ones.
            window: Hides what is more than this long before the seed's time: a number or a
                duration.

        >>> g = Graph.from_edges([1, 2, 0], [0, 0, 2], edge_attributes={"w": [0.0, 1.0, 1.0]})
        >>> g.sample_neighbors([0], 1, weight="w").indices
        tensor([2])
        """
        types = self._types
        # A small batch spends as long on converting and checking arguments as on sampling.
        is_ready = are_ids(seeds, types.node_counts[0]) and type(fanout) is int
        is_default = not (replace or labor) and weight is None and seed is None
        is_plain = not (latest or types.typed) and time is times is window is exclude is None
        if is_ready and is_default and is_plain and -1 <= fanout < 2**63:
            try:
                return Neighbors(*_sample_neighbors(self._native.object, seeds, fanout))
            except RuntimeError:
                # torch.func wraps an op's tensors and not a method's. Any other error comes again.
                pass
        options = self._options(
            replace, labor, weight, seed, False, time, times, latest, window, exclude
        )
        counts = types.fanout(fanout) if types.typed else [as_int(fanout, "fanout")]
        columns = self._native.filtered_neighbors(types.seeds(seeds), counts, *options)
        sample: Neighbors | dict[EdgeType, Neighbors] = types.edges_out([*map(Neighbors, *columns)])
        return sample

    @overload
    def sample_blocks(
        self,
        seeds: Ids,
        fanouts: Sequence[int],
        **options: "Unpack[HopOptions]",
    ) -> Blocks: ...
    @overload
    def sample_blocks(
        self,
        seeds: Mapping[str, Ids],
        fanouts: Fanouts,
        **options: "Unpack[HopOptions]",
    ) -> TypedBlocks: ...
    def sample_blocks(
        self,
        seeds: Ids | Mapping[str, Ids],
        fanouts: Fanouts,
        *,
        replace: bool = False,
        labor: bool = False,
        weight: str | None = None,
        seed: int | None = None,
        exclude: Any = None,
        time: str | None = None,
        times: Any = None,
        latest: bool = False,
        window: Window | None = None,
        disjoint: bool = False,
    ) -> Blocks | TypedBlocks:
        """A block for each hop, in DGL's scheme: each hop samples for every node met so far.

        ``fanouts[0]`` is the hop next to the seeds. The options are :meth:`sample_neighbors`'s, and
        ``disjoint``, which gives each seed a subgraph of its own. A time for each implies it.

        >>> batch = Graph.from_edges([1, 2, 3], [0, 1, 2]).sample_blocks([0], [5, 5])
        >>> batch.nodes, [(block.num_src, block.num_dst) for block in batch.blocks]
        (tensor([0, 1, 2]), [(3, 2), (2, 1)])
        """
        types, options = (
            self._types,
            self._options(
                replace, labor, weight, seed, disjoint, time, times, latest, window, exclude
            ),
        )
        nodes, *columns, owners = self._native.filtered_blocks(
            types.seeds(seeds), types.fanouts(fanouts), *options
        )
        blocks, step = list(map(Block, *columns)), len(types.edges)
        layers = [types.edges_out(blocks[at : at + step]) for at in range(0, len(blocks), step)]
        kind = TypedBlocks if types.typed else Blocks
        return kind(types.nodes_out(nodes), layers, types.nodes_out(owners) if owners else None)

    @overload
    def sample_subgraph(
        self,
        seeds: Ids,
        fanouts: Sequence[int],
        **options: "Unpack[HopOptions]",
    ) -> Subgraph: ...
    @overload
    def sample_subgraph(
        self,
        seeds: Mapping[str, Ids],
        fanouts: Fanouts,
        **options: "Unpack[HopOptions]",
    ) -> TypedSubgraph: ...
    def sample_subgraph(
        self,
        seeds: Ids | Mapping[str, Ids],
        fanouts: Fanouts,
        *,
        replace: bool = False,
        labor: bool = False,
        weight: str | None = None,
        seed: int | None = None,
        exclude: Any = None,
        time: str | None = None,
        times: Any = None,
        latest: bool = False,
        window: Window | None = None,
        disjoint: bool = False,
    ) -> Subgraph | TypedSubgraph:
        """One edge list for all hops, in PyG's scheme: each hop samples only for the new nodes.

        ``fanouts[0]`` is the hop next to the seeds. The options are :meth:`sample_neighbors`'s, and
        ``disjoint``, which gives each seed a subgraph of its own. A time for each implies it.

        >>> batch = Graph.from_edges([1, 2, 3], [0, 1, 2]).sample_subgraph([0], [5, 5])
        >>> batch.nodes, batch.edge_index.tolist()
        (tensor([0, 1, 2]), [[1, 2], [0, 1]])
        """
        types, options = (
            self._types,
            self._options(
                replace, labor, weight, seed, disjoint, time, times, latest, window, exclude
            ),
        )
        nodes, ends, ids, new_nodes, new_edges, owners = self._native.filtered_subgraph(
            types.seeds(seeds), types.fanouts(fanouts), *options
        )
        return (TypedSubgraph if types.typed else Subgraph)(
            types.nodes_out(nodes),
            types.edges_out(ends),
            types.edges_out(ids),
            types.nodes_out(new_nodes),
            types.edges_out(new_edges),
            types.nodes_out(owners) if owners else None,
        )
