"""The devices under test, and ways to make one call both on the CPU and on a GPU."""

import dataclasses
from dataclasses import dataclass
from functools import partial

import host
import pytest
import torch
from helpers import SUB_FIELDS, assert_same, fails, fields_of, from_fields, ops

import graphbolt as gb
from graphbolt.sparse import COO, CSR

IS_REAL = torch.cuda.is_available()
if IS_REAL:
    GPU = torch.device("cuda", 0)
    OTHER_GPU = torch.device("cuda", 1) if torch.cuda.device_count() > 1 else None
else:
    GPU, OTHER_GPU = host.install()
stand_in = torch.ops.cuda_on_host

both_places = pytest.mark.parametrize("pinned", [False, True], ids=["device", "pinned"])
needs_two_gpus = pytest.mark.skipif(OTHER_GPU is None, reason="needs two GPUs")


@dataclass
class Table:
    """An argument that goes where graphs go, so it is pinned when they are."""

    values: torch.Tensor


def _with_strides(tensor, move):
    if tensor.is_contiguous() and tensor.storage_offset() == 0:
        return move(tensor)
    whole = tensor.as_strided([tensor.untyped_storage().nbytes() // tensor.itemsize], [1], 0)
    return move(whole).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _is_fused(value):
    return isinstance(value, torch.ScriptObject) and value._has_method("csc_indptr")


def moved(value, device=GPU, pinned=False):
    """Any nest of arguments on `device`, with its strides. `pinned` is for graphs and tables."""
    again = partial(moved, device=device, pinned=pinned)
    if isinstance(value, torch.Tensor):
        return _with_strides(value, lambda it: it.to(device))
    if isinstance(value, Table):
        pin = pinned and isinstance(value.values, torch.Tensor)
        return _with_strides(value.values, torch.Tensor.pin_memory) if pin else again(value.values)
    if isinstance(value, gb.Graph):
        return value.pin_memory() if pinned else value.to(device)
    if _is_fused(value):
        return from_fields(again(_mapped(fields_of(value), Table)))
    if isinstance(value, CSR | COO):
        return value._of(again(value._fields))
    if isinstance(value, dict):
        return {key: again(it) for key, it in value.items()}
    return type(value)(map(again, value)) if isinstance(value, list | tuple) else value


def _mapped(value, function):
    """A result with `function` of each of its tensors."""
    if isinstance(value, torch.Tensor):
        return function(value)
    again = partial(_mapped, function=function)
    if dataclasses.is_dataclass(value):
        return type(value)(*(again(getattr(value, it.name)) for it in dataclasses.fields(value)))
    if isinstance(value, dict):
        return {key: again(it) for key, it in value.items()}
    return type(value)(map(again, value)) if isinstance(value, list | tuple) else value


def parts(value):
    """A result as nested dicts and lists of tensors and plain values."""
    if isinstance(value, gb.Graph):
        edges = [value.edges(key) for key in value.edge_types]
        return parts([value.node_types, edges, value.node_attributes, value.edge_attributes])
    if _is_fused(value):
        return fields_of(value)
    if isinstance(value, torch.ScriptObject):
        return {name: getattr(value, name) for name in SUB_FIELDS}
    if isinstance(value, CSR | COO):
        return list(value._fields)
    if isinstance(value, gb.Batch):
        return parts(vars(value))
    if dataclasses.is_dataclass(value):
        return {it.name: parts(getattr(value, it.name)) for it in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: parts(it) for key, it in value.items()}
    return [parts(it) for it in value] if isinstance(value, list | tuple) else value


def fetched(result, device=GPU):
    """A result on the CPU. All of it has to be on `device`."""

    def fetch(tensor):
        assert tensor.device == device
        return tensor.cpu()

    return _mapped(result, fetch)


def call_on(device, function, *arguments, pinned=False, **options):
    arguments, options = moved((arguments, options), device, pinned)
    ops.set_seed(7)
    return function(*arguments, **options)


def assert_as_on_cpu(function, *arguments, pinned=False, on=GPU, **options):
    """With its tensors and graphs on a GPU, the call gives the CPU's bits there. Returns them."""
    expected = parts(call_on("cpu", function, *arguments, **options))
    actual = parts(call_on(on, function, *arguments, pinned=pinned, **options))
    assert_same(fetched(actual, on), expected)
    return expected


def assert_fails_as_on_cpu(function, *arguments, pinned=False, **options):
    """The call raises the CPU's class and message, and the device works afterwards."""
    errors = []
    for device in ("cpu", GPU):
        with pytest.raises((RuntimeError, IndexError, ValueError, TypeError)) as caught:
            call_on(device, function, *arguments, pinned=pinned and device == GPU, **options)
        errors.append((caught.type, str(caught.value)))
    assert errors[1] == errors[0]
    assert_usable()


def assert_refused(mention, function, *arguments, **options):
    """The call raises a clean error with `mention` in it, and the device works afterwards."""
    with fails(RuntimeError, mention):
        function(*arguments, **options)
    assert_usable()


def assert_usable():
    ids = torch.tensor([2, 0], device=GPU)
    assert ops.index_select(torch.arange(3, device=GPU), ids).tolist() == [2, 0]


class OnGpu:
    """Stands for a graph on the CPU, in the checks of tests/python, but samples on the GPU."""

    def __init__(self, graph, pinned=False):
        self._original, self._moved = graph, moved(graph, pinned=pinned)

    def __getattr__(self, name):
        if not name.startswith(("sample_", "random_")):
            return getattr(self._original, name)
        method = getattr(self._moved, name)
        return lambda *arguments, **options: fetched(method(*moved(arguments), **moved(options)))
