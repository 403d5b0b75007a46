"""Pickling graphs for other processes.

Torch would move each tensor into shared memory and free its old bytes, under any thread that is
sampling. So they are moved first, while no call is under way.
"""

from copy import deepcopy
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor

from graphbolt._callbacks import lent
from graphbolt._graph import Graph
from graphbolt._native import ops


def _share(native: Any) -> None:
    tensors = [it for section in native.__getstate__()[0].values() for it in section.values()]
    private = [it for it in tensors if it.is_cpu and it.numel() and not it.is_shared()]

    def move(nothing: Tensor, *_: list[int]) -> Tensor:
        for tensor in private:
            tensor.share_memory_()
        return nothing

    with lent(move) as callback:
        ops._while_idle(callback)


def _switch_to_shared_copies(graph: Graph) -> None:
    """For the tensors that are the graph's own, so that users' views of them stay valid."""
    state, is_changed = graph.__getstate__(), False
    for at in range(len(graph.edge_types)):
        sections: list[dict[str, Any]] = [state[f"relation.{at}"], state[f"edge_attributes.{at}"]]
        if "edge_ids" in sections[0] and not sections[0]["indptr"].is_shared():
            is_changed = True
            for tensors in sections:
                tensors.update({key: it.clone().share_memory_() for key, it in tensors.items()})
    if is_changed:
        graph.__setstate__(state)


def _send_graph(graph: Graph) -> Any:
    if graph.is_pinned():  # Shared memory is not pinned, so a copy goes, which has to outlive this.
        held = vars(graph)
        # Of two threads that make a copy at once, both send the one that is kept.
        graph = held.get("_unpinned") or held.setdefault("_unpinned", deepcopy(graph))
    if graph.device.type == "cpu":
        _switch_to_shared_copies(graph)
    _share(graph.native)
    return graph.__reduce_ex__(2)


def _send_native(native: Any) -> Any:
    if native._type().qualified_name().startswith("__torch__.torch.classes.graphbolt."):
        _share(native)
    return native.__reduce_ex__(2)


ForkingPickler.register(Graph, _send_graph)
ForkingPickler.register(torch.ScriptObject, _send_native)
