"""The neighbour-sampling methods of :class:`graphbolt.Graph`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from graphbolt._graph.options import HOP_OPTIONS, NEIGHBOR_OPTIONS, HopOptions, NeighborOptions
from graphbolt._graph.results import Block, Blocks, Neighbors, Subgraph, TypedBlocks, TypedSubgraph
from graphbolt._graph.types import EdgeType, Fanout, Fanouts, Types
from graphbolt._native import direct, ops
from graphbolt._native.arguments import Ids, as_int

if TYPE_CHECKING:
    from typing_extensions import Unpack

_sample_neighbors = direct(ops._sample_neighbors_with)
_sample_blocks = direct(ops._sample_blocks_with)
_sample_subgraph = direct(ops._sample_subgraph_with)


class NeighborSampling:
    _native: Any
    _types: Types

    def _keyed(self, columns: Sequence[Any], options: Any = None) -> dict[EdgeType, Neighbors]:
        return self._types.of_results(options).by_edge(_neighbors(*columns))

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
        self, seeds: Ids, fanout: int, **options: "Unpack[NeighborOptions]"
    ) -> Neighbors: ...
    @overload
    def sample_neighbors(
        self, seeds: Mapping[str, Ids], fanout: Fanout, **options: "Unpack[NeighborOptions]"
    ) -> dict[EdgeType, Neighbors]: ...
    @NEIGHBOR_OPTIONS.in_signature
    def sample_neighbors(
        self, seeds: Ids | Mapping[str, Ids], fanout: Any, **options: "Unpack[NeighborOptions]"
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
            direction: Draws from a node's in-edges, its out-edges or both. The result has them
                all as pointing towards the node, with the graph's own edge ids.
            edge_scale: Gives each edge a factor. Over a seed's sampled edges, the sum of that times
                any value is an unbiased estimate of the value's sum over all its edges.

        >>> g = Graph.from_edges([1, 2, 0], [0, 0, 2], edge_attributes={"w": [0.0, 1.0, 1.0]})
        >>> g.sample_neighbors([0], 1, weight="w").indices
        tensor([2])
        """
        types = self._types
        parsed = NEIGHBOR_OPTIONS.parse("sample_neighbors", types, options) if options else None
        if types.typed or (parsed and "edge_scale" in parsed):
            lists = self._native.sample_neighbors_with(
                types.seeds(seeds), types.fanout(fanout), parsed
            )
            return self._keyed(lists, parsed) if types.typed else _neighbors(*lists)[0]
        ids, count = types.seeds_of(0, seeds), as_int(fanout, "fanout")
        return Neighbors(*_sample_neighbors(self._native.object, ids, count, parsed))

    @overload
    def sample_blocks(
        self, seeds: Ids, fanouts: Sequence[int], **options: "Unpack[HopOptions]"
    ) -> Blocks: ...
    @overload
    def sample_blocks(
        self, seeds: Mapping[str, Ids], fanouts: Fanouts, **options: "Unpack[HopOptions]"
    ) -> TypedBlocks: ...
    @HOP_OPTIONS.in_signature
    def sample_blocks(
        self, seeds: Ids | Mapping[str, Ids], fanouts: Fanouts, **options: "Unpack[HopOptions]"
    ) -> Blocks | TypedBlocks:
        """A block for each hop, in DGL's scheme: each hop samples for every node met so far.

        ``fanouts[0]`` is the hop next to the seeds. The options are :meth:`sample_neighbors`'s, and
        ``disjoint``, which gives each seed a subgraph of its own. A time for each seed
        implies ``disjoint``. With ``hop_time="edge"``, a node's time is that of the edge which led
        to it, and the batch has a copy of the node for each such edge.

        >>> batch = Graph.from_edges([1, 2, 3], [0, 1, 2]).sample_blocks([0], [5, 5])
        >>> batch.nodes, [(block.num_src, block.num_dst) for block in batch.blocks]
        (tensor([0, 1, 2]), [(3, 2), (2, 1)])
        """
        types = self._types
        parsed = HOP_OPTIONS.parse("sample_blocks", types, options) if options else None
        listed, counts = types.seeds(seeds), types.fanouts(fanouts)
        return named_blocks(types.of_results(parsed), self._native_blocks(listed, counts, parsed))

    @overload
    def sample_subgraph(
        self, seeds: Ids, fanouts: Sequence[int], **options: "Unpack[HopOptions]"
    ) -> Subgraph: ...
    @overload
    def sample_subgraph(
        self, seeds: Mapping[str, Ids], fanouts: Fanouts, **options: "Unpack[HopOptions]"
    ) -> TypedSubgraph: ...
    @HOP_OPTIONS.in_signature
    def sample_subgraph(
        self, seeds: Ids | Mapping[str, Ids], fanouts: Fanouts, **options: "Unpack[HopOptions]"
    ) -> Subgraph | TypedSubgraph:
        """One edge list for all hops, in PyG's scheme: each hop samples only for the new nodes.

        ``fanouts[0]`` is the hop next to the seeds. The options are :meth:`sample_neighbors`'s, and
        ``disjoint``, which gives each seed a subgraph of its own. A time for each seed
        implies ``disjoint``. With ``induced``, the batch has every edge among its nodes that could
        have been drawn. ``hop_time`` is as in :meth:`sample_blocks`.

        >>> batch = Graph.from_edges([1, 2, 3], [0, 1, 2]).sample_subgraph([0], [5, 5])
        >>> batch.nodes, batch.edge_index.tolist()
        (tensor([0, 1, 2]), [[1, 2], [0, 1]])
        """
        types = self._types
        parsed = HOP_OPTIONS.parse("sample_subgraph", types, options) if options else None
        listed, counts = types.seeds(seeds), types.fanouts(fanouts)
        lists = self._native_subgraph(listed, counts, parsed)
        return named_subgraph(types.of_results(parsed), lists)

    def _native_blocks(self, *arguments: Any) -> Any:
        return _sample_blocks(self._native.object, *arguments)

    def _native_subgraph(self, *arguments: Any) -> Any:
        return _sample_subgraph(self._native.object, *arguments)


def _neighbors(indptr: list[Any], indices: list[Any], ids: list[Any]) -> list[Neighbors]:
    """Here and below, a list of edge ids may go on with as many scales."""
    count = len(indptr)
    return list(map(Neighbors, indptr, indices, ids[:count], ids[count:] or [None] * count))


def named_blocks(types: Types, lists: Sequence[Any]) -> Blocks | TypedBlocks:
    """The native library's lists by type, as users get them."""
    nodes, indptr, indices, ids, *sizes, seed_index = lists
    scales = [ids[len(indptr) :]] if len(ids) > len(indptr) else []
    blocks = list(map(Block, indptr, indices, ids, *sizes, *scales))
    if not types.typed:
        return Blocks(nodes[0], blocks, *seed_index)
    step = len(types.edges)
    layers = [types.by_edge(blocks[at : at + step]) for at in range(0, len(blocks), step)]
    return TypedBlocks(
        types.by_node(nodes), layers, types.by_node(seed_index) if seed_index else None
    )


def named_subgraph(types: Types, lists: Sequence[Any]) -> Subgraph | TypedSubgraph:
    nodes, ends, ids, new_nodes, new_edges, seed_index = lists
    if not types.typed:
        owners = seed_index[0] if seed_index else None
        return Subgraph(nodes[0], ends[0], ids[0], new_nodes[0], new_edges[0], owners, *ids[1:])
    ids, scales = ids[: len(ends)], ids[len(ends) :]
    return TypedSubgraph(
        types.by_node(nodes),
        types.by_edge(ends),
        types.by_edge(ids),
        types.by_node(new_nodes),
        types.by_edge(new_edges),
        types.by_node(seed_index) if seed_index else None,
        types.by_edge(scales) if scales else None,
    )
