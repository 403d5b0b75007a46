"""Gives each layer of a typed sample all the node types that DGL needs to make a block of it."""

import functools
from typing import Any


def patch_compaction(module: Any) -> None:
    """Keeps all seeds in a layer's rows. DGL drops those of a type that no edge leaves."""
    compact = module.unique_and_compact_csc_formats

    @functools.wraps(compact)
    def compact_with_all_seeds(csc_formats: Any, unique_dst_nodes: Any) -> tuple[Any, Any]:
        rows, compacted = compact(csc_formats, unique_dst_nodes)
        return unique_dst_nodes | rows if isinstance(rows, dict) else rows, compacted

    module.unique_and_compact_csc_formats = compact_with_all_seeds


def patch_in_subgraph_sampler(module: Any) -> None:
    """Adds an empty list for each type that has no seeds, as DGL's other samplers do."""
    sample = module.InSubgraphSampler.sample_subgraphs

    @functools.wraps(sample)
    def sample_with_all_types(self: Any, seeds: Any, seeds_timestamp: Any = None) -> Any:
        if not (isinstance(seeds, dict) and seeds):
            return sample(self, seeds, seeds_timestamp)
        none = next(iter(seeds.values()))[:0]
        seeds = dict.fromkeys(self.graph.node_type_to_id, none) | seeds
        rows, (layer,) = sample(self, seeds, seeds_timestamp)
        # On a graph with no original ids, DGL leaves positions here, which a block cannot take.
        if not isinstance(layer.original_edge_ids, dict):
            layer.original_edge_ids = None
        return rows, [layer]

    module.InSubgraphSampler.sample_subgraphs = sample_with_all_types
