"""PyG's two neighbour loaders, with our sampler and our gather."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import loader as pyg

from graphbolt.pyg._features import build_batch
from graphbolt.pyg._random import seeded
from graphbolt.pyg._sampler import NeighborSampler

Transform = Callable[[Any], Any]


def _with_tensor_mask(nodes: Any) -> Any:
    """PyG takes only a tensor for a mask, and would read other booleans as the ids 0 and 1."""
    if isinstance(nodes, list | tuple) and len(nodes) == 2 and isinstance(nodes[0], str):
        return nodes[0], _with_tensor_mask(nodes[1])
    if isinstance(nodes, Tensor) or not (
        isinstance(nodes, list | tuple) or hasattr(nodes, "__array__")
    ):
        return nodes
    values = np.asarray(nodes)
    return torch.from_numpy(values.copy()) if values.dtype == bool else nodes


class _Gathering:
    """Goes before one of PyG's loaders among a class's bases."""

    data: Any
    transform: Transform | None
    transform_sampler_output: Transform | None
    _has_own_sampler: bool

    def _sampler(self, given: Any, seed: int | None, kwargs: dict[str, Any], **options: Any) -> Any:
        stream = seeded(seed, kwargs)
        sampler = NeighborSampler(**options) if given is None else given
        self._has_own_sampler = isinstance(sampler, NeighborSampler)
        if self._has_own_sampler:
            # Loaders that share a sampler share its graph, but not its draws.
            sampler = copy.copy(sampler)
            sampler.stream = stream
        elif stream is not None:
            raise ValueError("seed cannot fix the draws of a neighbor_sampler that is not ours")
        return sampler

    def filter_fn(self, out: Any) -> Any:
        """Turns a sample into a batch."""
        if not self._has_own_sampler:
            return super().filter_fn(out)  # type: ignore[misc]
        if self.transform_sampler_output:
            out = self.transform_sampler_output(out)
        batch = build_batch(self.data, out, self._untransformed)
        return batch if self.transform is None else self.transform(batch)

    def _untransformed(self, data: Any, out: Any) -> Any:
        # A copy, since other threads may be using this loader.
        twin = copy.copy(self)
        twin.data, twin.transform, twin.transform_sampler_output = data, None, None
        return super(_Gathering, twin).filter_fn(out)  # type: ignore[misc]


class NeighborLoader(_Gathering, pyg.NeighborLoader):  # type: ignore[misc]
    """``torch_geometric.loader.NeighborLoader``: batches of input nodes and their neighbourhoods.

    The arguments are PyG's, and further ones go to ``DataLoader``. ``is_sorted`` has no effect.
    ``seed`` fixes the shuffling and the draws of every epoch; otherwise ``torch.manual_seed`` does.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Transform | None = None,
        transform_sampler_output: Transform | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        *,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        sampler = self._sampler(
            neighbor_sampler,
            seed,
            kwargs,
            data=data,
            num_neighbors=num_neighbors,
            replace=replace,
            subgraph_type=subgraph_type,
            disjoint=disjoint,
            temporal_strategy=temporal_strategy,
            time_attr=time_attr,
            weight_attr=weight_attr,
            directed=directed,
        )
        super().__init__(
            data,
            num_neighbors,
            input_nodes=_with_tensor_mask(input_nodes),
            input_time=input_time,
            time_attr=time_attr,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            neighbor_sampler=sampler,
            **kwargs,
        )


class LinkNeighborLoader(_Gathering, pyg.LinkNeighborLoader):  # type: ignore[misc]
    """``torch_geometric.loader.LinkNeighborLoader``: batches of edges and their neighbourhoods.

    As in PyG, target edges stay in the graph and a negative can be a real edge. ``is_sorted`` and
    ``seed`` are as for :class:`NeighborLoader`.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Tensor | None = None,
        edge_label_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Transform | None = None,
        transform_sampler_output: Transform | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        *,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        sampler = self._sampler(
            neighbor_sampler,
            seed,
            kwargs,
            data=data,
            num_neighbors=num_neighbors,
            replace=replace,
            subgraph_type=subgraph_type,
            disjoint=disjoint,
            temporal_strategy=temporal_strategy,
            time_attr=time_attr,
            weight_attr=weight_attr,
            directed=directed,
        )
        super().__init__(
            data,
            num_neighbors,
            edge_label_index=edge_label_index,
            edge_label=edge_label,
            edge_label_time=edge_label_time,
            neg_sampling=neg_sampling,
            neg_sampling_ratio=neg_sampling_ratio,
            time_attr=time_attr,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            neighbor_sampler=sampler,
            **kwargs,
        )
