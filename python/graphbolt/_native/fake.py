"""Fake kernels: the shapes and dtypes of results, for ``torch.compile`` and ``torch.export``."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from graphbolt._native import ops

Kernel = Callable[..., Any]


def _fake(name: str, one_device: bool = True) -> Callable[[Kernel], Kernel]:
    packet = getattr(ops, name)

    def register(kernel: Kernel) -> Kernel:
        @functools.wraps(kernel)
        def checked(*arguments: Any, **options: Any) -> Any:
            if one_device and len({it.device for it in arguments if isinstance(it, Tensor)}) > 1:
                raise RuntimeError(f"the tensors of {name} must be on the same device")
            if torch.Tag.nondeterministic_seeded in packet.default.tags:
                _forbid_merging(packet)
            return kernel(*arguments, **options)

        torch.library.register_fake(packet.default, checked)
        return checked

    return register


def _forbid_merging(packet: Any) -> None:
    """Lists a random op with the compiler. Torch 2.11 ignores the tag, and merges equal calls."""
    from torch._functorch import compile_utils

    listed = getattr(compile_utils, "rand_ops", [])
    if packet not in listed:
        listed.append(packet)


def _size(at_least: Any = 0) -> Any:
    """A size that depends on the data."""
    size = torch.library.get_ctx().new_dynamic_size()
    torch._check(size >= at_least)  # type: ignore[no-untyped-call]
    return size


@_fake("csc_sample_neighbors")
def _sample_neighbors(
    indptr: Tensor, indices: Tensor, edge_ids: Any, weights: Any, seeds: Tensor, *_: Any, **__: Any
) -> tuple[Tensor, Tensor, Tensor]:
    edges = _size()
    return indptr.new_empty(seeds.shape[0] + 1), indices.new_empty(edges), indptr.new_empty(edges)


@_fake("csc_sample_blocks")
def _sample_blocks(
    indptr: Tensor,
    indices: Tensor,
    edge_ids: Any,
    weights: Any,
    seeds: Tensor,
    fanouts: Sequence[int],
    *_: Any,
    **__: Any,
) -> tuple[Tensor, list[Tensor], list[Tensor], list[Tensor]]:
    # The symbols stand for the lengths of the offsets, since each must be the size of some result.
    offsets = [seeds.shape[0] + 1]
    for _hop in fanouts[1:]:
        offsets.append(_size(at_least=offsets[-1]))
    edges = [_size() for _hop in fanouts]
    return (
        indices.new_empty(_size(at_least=offsets[-1] - 1)),
        [indptr.new_empty(count) for count in reversed(offsets)],
        [indices.new_empty(count) for count in edges],
        [indptr.new_empty(count) for count in edges],
    )


@_fake("csc_sample_subgraph")
def _sample_subgraph(
    indptr: Tensor,
    indices: Tensor,
    edge_ids: Any,
    weights: Any,
    seeds: Tensor,
    fanouts: Sequence[int],
    *_: Any,
    **__: Any,
) -> tuple[Tensor, ...]:
    edges = _size()
    return (
        indices.new_empty(_size(at_least=seeds.shape[0])),
        indices.new_empty(2, edges),
        indptr.new_empty(edges),
        indptr.new_empty(len(fanouts) + 1, dtype=torch.int64),
        indptr.new_empty(len(fanouts), dtype=torch.int64),
    )


@_fake("csc_random_walk")
def _random_walk(
    indptr: Tensor,
    indices: Tensor,
    edge_ids: Any,
    weights: Any,
    starts: Tensor,
    length: int,
    *_: Any,
    **__: Any,
) -> tuple[Tensor, Tensor]:
    return indices.new_empty(starts.shape[0], length + 1), indptr.new_empty(starts.shape[0], length)


@_fake("unique_and_compact")
def _unique_and_compact(
    src_ids: Tensor, dst_ids: Tensor, unique_dst_ids: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    # An empty input may be floating.
    dtypes = [it.dtype for it in (src_ids, dst_ids, unique_dst_ids) if not it.is_floating_point()]
    like = src_ids.new_empty(0, dtype=dtypes[0] if dtypes else torch.int64)
    unique = like.new_empty(_size(at_least=unique_dst_ids.shape[0]))
    return unique, like.new_empty(src_ids.shape), like.new_empty(dst_ids.shape)


@_fake("isin")
def _isin(elements: Tensor, test_elements: Tensor) -> Tensor:
    return elements.new_empty(elements.shape, dtype=torch.bool)


@_fake("index_select", one_device=False)
def _index_select(input: Tensor, index: Tensor) -> Tensor:
    shape = (*index.shape, *input.shape[1:])
    if index.device in (input.device, torch.device("cpu")):
        return input.new_empty(shape)
    # A GPU can read a pinned table. A fake tensor does not know if it is pinned, so the real call
    # checks that.
    if input.device.type == "cpu" and index.device.type != "meta":
        return input.new_empty(shape, device=index.device)
    raise RuntimeError("index must be on the CPU or on the device of input")


@_fake("expand_indptr")
def _expand_indptr(
    indptr: Tensor, dtype: torch.dtype, node_ids: Any, output_size: int | None
) -> Tensor:
    return indptr.new_empty(_size() if output_size is None else output_size, dtype=dtype)
