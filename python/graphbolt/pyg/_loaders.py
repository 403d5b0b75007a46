"""PyG's two neighbour loaders, with our sampler and our gather."""

from collections.abc import Callable
from typing import Any

from torch_geometric import loader as pyg

from graphbolt._native.sending import send_copies
from graphbolt.pyg._loading import METHODS, own_sampler
from graphbolt.pyg._random import seeded
from graphbolt.pyg._sampler import NeighborSampler

Transform = Callable[[Any], Any]


def _with_our_methods(base: type) -> Any:
    """A class to put just before ``base`` among a loader's bases."""
    # `enable` has instances of `base` enable the process that unpickles them. These need not.
    methods = {**METHODS[base], "__reduce_ex__": object.__reduce_ex__, "__module__": __name__}
    send_copies(cls := type(f"_{base.__name__}", (base,), methods))
    return cls


_NodeLoader, _LinkLoader = map(_with_our_methods, (pyg.NodeLoader, pyg.LinkLoader))


def _sampler(given: Any, seed: int | None, kwargs: dict[str, Any], **options: Any) -> Any:
    """A loader's sampler. The generator for its ``seed`` is put in ``kwargs``."""
    stream = seeded(seed, kwargs)
    sampler = NeighborSampler(**options) if given is None else given
    if stream is not None and own_sampler(sampler) is None:
        raise ValueError("seed cannot fix the draws of a neighbor_sampler that is not ours")
    return sampler


class NeighborLoader(pyg.NeighborLoader, _NodeLoader):  # type: ignore[misc, valid-type]
    """``torch_geometric.loader.NeighborLoader``: batches of input nodes and their neighbourhoods.

    The arguments are PyG's, and further ones go to ``DataLoader``. ``is_sorted`` has no effect.
    ``seed`` fixes the shuffling and the draws of every epoch; otherwise ``torch.manual_seed`` does.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Any = None,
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
        sampler = _sampler(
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
            input_nodes=input_nodes,
            input_time=input_time,
            time_attr=time_attr,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            neighbor_sampler=sampler,
            **kwargs,
        )


class LinkNeighborLoader(pyg.LinkNeighborLoader, _LinkLoader):  # type: ignore[misc, valid-type]
    """``torch_geometric.loader.LinkNeighborLoader``: batches of edges and their neighbourhoods.

    As in PyG, target edges stay in the graph. A negative is neither an edge nor a target by the
    time of its own target, unless nothing else can be drawn. ``is_sorted`` and ``seed`` are as for
    :class:`NeighborLoader`.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Any = None,
        edge_label_time: Any = None,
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
        sampler = _sampler(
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
