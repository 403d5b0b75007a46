"""The neighbour-sampling methods of :class:`graphbolt.Graph`."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

from torch import Tensor

from graphbolt._batches import Block, Blocks, Neighbors, Subgraph, TypedBlocks, TypedSubgraph
from graphbolt._convert import WIDTHS, Ids, as_int, as_list, as_name, as_seed, as_seeds
from graphbolt._types import EdgeType, Fanout, Fanouts, Types


def _options(replace: bool, labor: bool, weight: str | None, seed: int | None) -> tuple[Any, ...]:
    return bool(replace), bool(labor), as_name(weight, "weight"), as_seed(seed)


def _hops(fanouts: Any) -> list[int]:
    return [as_int(fanout, "a fanout") for fanout in as_list(fanouts, "fanouts")]


class NeighborSampling:
    _native: Any
    _types: Types

    def _seeds(self, seeds: Any) -> Tensor:
        return as_seeds(seeds, self._types.node_counts[0])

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
        return Neighbors(*self._native.in_subgraph(self._seeds(seeds)))

    @overload
    def sample_neighbors(
        self,
        seeds: Ids,
        fanout: int,
        *,
        replace: bool = ...,
        labor: bool = ...,
        weight: str | None = ...,
        seed: int | None = ...,
    ) -> Neighbors: ...
    @overload
    def sample_neighbors(
        self,
        seeds: Mapping[str, Ids],
        fanout: Fanout,
        *,
        replace: bool = ...,
        labor: bool = ...,
        weight: str | None = ...,
        seed: int | None = ...,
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
    ) -> Neighbors | dict[EdgeType, Neighbors]:
        """Up to ``fanout`` in-edges of each seed, or all of them for -1.

        Args:
            seeds: Node ids or a bool mask; on a typed graph, a dict of them by node type.
            fanout: On a typed graph it counts for each edge type, and may be a dict by edge type.
            replace: Makes exactly ``fanout`` draws, which can repeat.
            labor: Uses LABOR-0, in which the seeds tend to agree on their neighbours.
            weight: The edge attribute to draw in proportion to. Weight 0 is never drawn.
            seed: Fixes the result. Otherwise ``torch.manual_seed`` does.

        >>> g = Graph.from_edges([1, 2, 0], [0, 0, 2], edge_attributes={"w": [0.0, 1.0, 1.0]})
        >>> g.sample_neighbors([0], 1, weight="w").indices
        tensor([2])
        """
        types = self._types
        # A small batch spends as long on converting and checking arguments as on sampling.
        is_ready = type(seeds) is Tensor and seeds.dtype in WIDTHS and type(fanout) is int
        is_default = not (replace or labor) and weight is None and seed is None
        if is_ready and is_default and not types.typed and -1 <= fanout < 2**63:
            return Neighbors(*self._native.sample_neighbors(seeds, fanout))
        options = _options(replace, labor, weight, seed)
        if types.typed:
            arguments = types.seeds(seeds), types.fanout(fanout)
            return self._keyed(self._native.typed_sample_neighbors(*arguments, *options))
        count = as_int(fanout, "fanout")
        return Neighbors(*self._native.sample_neighbors(self._seeds(seeds), count, *options))

    @overload
    def sample_blocks(
        self,
        seeds: Ids,
        fanouts: Sequence[int],
        *,
        replace: bool = ...,
        labor: bool = ...,
        weight: str | None = ...,
        seed: int | None = ...,
    ) -> Blocks: ...
    @overload
    def sample_blocks(
        self,
        seeds: Mapping[str, Ids],
        fanouts: Fanouts,
        *,
        replace: bool = ...,
        labor: bool = ...,
        weight: str | None = ...,
        seed: int | None = ...,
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
    ) -> Blocks | TypedBlocks:
        """A block for each hop, in DGL's scheme: each hop samples for every node met so far.

        ``fanouts[0]`` is the hop next to the seeds. The options are :meth:`sample_neighbors`'s.

        >>> batch = Graph.from_edges([1, 2, 3], [0, 1, 2]).sample_blocks([0], [5, 5])
        >>> batch.nodes, [(block.num_src, block.num_dst) for block in batch.blocks]
        (tensor([0, 1, 2]), [(3, 2), (2, 1)])
        """
        types, options = self._types, _options(replace, labor, weight, seed)
        if not types.typed:
            nodes, *columns = self._native.sample_blocks(
                self._seeds(seeds), _hops(fanouts), *options
            )
            return Blocks(nodes, list(map(Block, *columns)))
        arguments = types.seeds(seeds), types.fanouts(fanouts)
        nodes, *columns = self._native.typed_sample_blocks(*arguments, *options)
        blocks, step = list(map(Block, *columns)), len(types.edges)
        layers = [types.by_edge(blocks[at : at + step]) for at in range(0, len(blocks), step)]
        return TypedBlocks(types.by_node(nodes), layers)

    @overload
    def sample_subgraph(
        self,
        seeds: Ids,
        fanouts: Sequence[int],
        *,
        replace: bool = ...,
        labor: bool = ...,
        weight: str | None = ...,
        seed: int | None = ...,
    ) -> Subgraph: ...
    @overload
    def sample_subgraph(
        self,
        seeds: Mapping[str, Ids],
        fanouts: Fanouts,
        *,
        replace: bool = ...,
        labor: bool = ...,
        weight: str | None = ...,
        seed: int | None = ...,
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
    ) -> Subgraph | TypedSubgraph:
        """One edge list for all hops, in PyG's scheme: each hop samples only for the new nodes.

        ``fanouts[0]`` is the hop next to the seeds. The options are :meth:`sample_neighbors`'s.

        >>> batch = Graph.from_edges([1, 2, 3], [0, 1, 2]).sample_subgraph([0], [5, 5])
        >>> batch.nodes, batch.edge_index.tolist()
        (tensor([0, 1, 2]), [[1, 2], [0, 1]])
        """
        types, options = self._types, _options(replace, labor, weight, seed)
        if not types.typed:
            return Subgraph(
                *self._native.sample_subgraph(self._seeds(seeds), _hops(fanouts), *options)
            )
        arguments = types.seeds(seeds), types.fanouts(fanouts)
        nodes, ends, ids, new_nodes, new_edges = self._native.typed_sample_subgraph(
            *arguments, *options
        )
        return TypedSubgraph(
            types.by_node(nodes),
            types.by_edge(ends),
            types.by_edge(ids),
            types.by_node(new_nodes),
            types.by_edge(new_edges),
        )
