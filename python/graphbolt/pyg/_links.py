"""Turns a batch of target edges into seeds, and tells where in the sample their ends are."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from graphbolt._graph.types import EdgeType


@dataclass
class LinkSeeds:
    nodes: dict[str, Tensor]
    owners: dict[str, Tensor]
    """In a disjoint sample, the target edge that each seed belongs to."""
    metadata: tuple[Any, ...]
    """What PyG's ``LinkLoader`` puts on the batch."""


def link_seeds(
    inputs: Any,
    ends: tuple[Tensor, Tensor],
    edge_type: EdgeType,
    options: Any,
    draw: Callable[[Tensor], tuple[Tensor, Tensor]],
    disjoint: bool,
) -> LinkSeeds:
    """``draw(owners)`` gives a negative ``(src, dst)`` for each of the target edges ``owners``."""
    source, _, target = edge_type
    (src, dst), label = ends, inputs.label
    count = len(src)
    is_triplet = options is not None and options.is_triplet()

    # Negatives follow the targets, and are dealt to them in turn.
    extra = 0 if options is None else math.ceil(count * options.amount)
    dst_owners = torch.arange(count + extra) % max(count, 1)
    src_owners = dst_owners[:count] if is_triplet else dst_owners
    if options is not None:
        negative_src, negative_dst = draw(dst_owners[count:])
        if not is_triplet:
            src = torch.cat([src, negative_src])
            label = torch.ones(count) if label is None else label
            label = torch.cat([label, label.new_zeros(extra, *label.shape[1:])])
        dst = torch.cat([dst, negative_dst])

    if source == target:
        seeds, at = _place(torch.cat([src, dst]), disjoint)
        src_at, dst_at = at[: len(src)], at[len(src) :]
        nodes, owners = {source: seeds}, {source: torch.cat([src_owners, dst_owners])}
    else:
        (src, src_at), (dst, dst_at) = _place(src, disjoint), _place(dst, disjoint)
        nodes, owners = {source: src, target: dst}, {source: src_owners, target: dst_owners}

    times = None if inputs.time is None else inputs.time[src_owners]
    if not is_triplet:
        return LinkSeeds(
            nodes, owners, (inputs.input_id, torch.stack([src_at, dst_at]), label, times)
        )
    negatives = dst_at[count:].view(options.amount, count).t().contiguous().squeeze(1)
    return LinkSeeds(nodes, owners, (inputs.input_id, src_at, dst_at[:count], negatives, times))


def _place(ends: Tensor, disjoint: bool) -> tuple[Tensor, Tensor]:
    """The seeds for ``ends``, and the position of each end among them."""
    if disjoint:
        return ends, torch.arange(len(ends))
    seeds, positions = torch.unique(ends, return_inverse=True)
    return seeds, positions
