"""Names the seeds of a batch of target edges, and the ends' positions, as PyG does."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from graphbolt._graph.types import EdgeType
from graphbolt._native import ops


@dataclass
class LinkSeeds:
    nodes: dict[str, Tensor]
    targets: dict[str, Tensor]
    """The target edge that each seed belongs to. It is empty unless the sample is disjoint."""
    metadata: tuple[Any, ...]
    """What PyG's ``LinkLoader`` puts on the batch."""


def link_seeds(
    inputs: Any,
    ends: tuple[Tensor, Tensor],
    edge_type: EdgeType,
    options: Any,
    negatives: tuple[Tensor | None, Tensor | None],
    disjoint: bool,
) -> LinkSeeds:
    """``options`` is the ``NegativeSampling`` that ``negatives`` were drawn with, if any."""
    types, count, label = edge_type[::2], len(ends[0]), inputs.label
    seeds, targets, src, dst = ops.fixed_links(*ends, *negatives, types[0] == types[1], disjoint)
    nodes, targets = (dict(zip(types, it, strict=False)) for it in (seeds, targets))
    times = None if inputs.time is None else inputs.time[targets[types[0]][: len(src)]]

    if options is not None and options.is_triplet():
        by_target = dst[count:].view(options.amount, count).t().contiguous().squeeze(1)
        return LinkSeeds(nodes, targets, (inputs.input_id, src, dst[:count], by_target, times))
    if options is not None:
        label = torch.ones(count) if label is None else label
        label = torch.cat([label, label.new_zeros(len(dst) - count, *label.shape[1:])])
    return LinkSeeds(nodes, targets, (inputs.input_id, torch.stack([src, dst]), label, times))
