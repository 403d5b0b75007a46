"""Puts our methods on PyG's classes, in place, so that the order of imports does not matter."""

import copyreg
import inspect
import threading
from pathlib import Path
from typing import Any

import torch
import torch_geometric
from torch_geometric import loader, nn, sampler
from torch_geometric.data import Data, HeteroData

from graphbolt._native.children import reach_workers
from graphbolt._native.sending import send_copies
from graphbolt.pyg import _loading, _methods
from graphbolt.pyg._node2vec import Node2Vec
from graphbolt.pyg._patches import embeddings, samplers, subgraphs
from graphbolt.pyg._sampler import NeighborSampler

# The folder whose module `torch_geometric` stands in front of the real one in child processes.
INHERITED = str(Path(__file__).resolve().parent / "_inherited")

_KNOWN_VERSIONS = ("2.6", "2.7", "2.8")
# The constructors that ours replace, and so must take all the arguments of.
_CONSTRUCTORS: dict[Any, Any] = {
    sampler.NeighborSampler: NeighborSampler.__init__,
    sampler.HGTSampler: samplers.construct_hgt,
    loader.ShaDowKHopSampler: subgraphs.construct_shadow,
    nn.Node2Vec: Node2Vec.__init__,
}
# The classes whose instances have a part of ours, and all that need our methods once unpickled.
_SHELLS = (sampler.NeighborSampler, sampler.HGTSampler, loader.NodeLoader, loader.LinkLoader)
_PICKLED = (*_SHELLS, loader.GraphSAINTSampler, loader.ShaDowKHopSampler, nn.Node2Vec)

_lock = threading.RLock()


def enable() -> None:
    """Makes PyG's own samplers, loaders and walk models that are built from now on use graphbolt.

    It holds for this process and for those that it starts with ``multiprocessing``. It may be
    called before or after PyG is imported, and any number of times.

    Raises:
        RuntimeError: This version of PyG differs in a way that graphbolt cannot serve. PyG is then
            left as it was.
    """
    with _lock:
        if not _methods.replaced:
            _patch()
        reach_workers(INHERITED, "torch_geometric")


def _patch() -> None:
    patches = [_loading.METHODS, samplers.PATCHES, subgraphs.PATCHES, embeddings.PATCHES]
    patches.append({cls: {"__reduce_ex__": _reduce_ex} for cls in _PICKLED})
    version = torch_geometric.__version__
    try:
        for cls, construct in _CONSTRUCTORS.items():
            theirs, ours = (inspect.signature(it).parameters for it in (cls.__init__, construct))
            if unknown := [name for name in theirs if name not in ours]:
                raise TypeError(f"its {cls.__name__} takes the new arguments {unknown}")
        for owner, attributes in (it for each in patches for it in each.items()):
            for name, value in attributes.items():
                _methods.replaced[owner, name] = vars(owner).get(name)
                setattr(owner, name, value)
        if ".".join(version.split(".")[:2]) not in _KNOWN_VERSIONS:
            with torch.random.fork_rng(devices=[]):
                _try_each_sampler()
    except BaseException as error:
        restore()
        if not isinstance(error, Exception):
            raise
        raise RuntimeError(
            f"graphbolt cannot serve PyG {version}: {error}. It knows PyG "
            f"{_KNOWN_VERSIONS[0]} to {_KNOWN_VERSIONS[-1]}: run `pip install "
            f'"torch-geometric=={_KNOWN_VERSIONS[-1]}.*"`, or upgrade graphbolt.'
        ) from error
    for cls in _SHELLS:
        send_copies(cls, when=lambda it: _methods.part_of(it) is not None)


def restore() -> None:
    """Gives PyG its own methods back."""
    while _methods.replaced:
        (owner, name), value = _methods.replaced.popitem()
        if value is None:
            delattr(owner, name)
        else:
            setattr(owner, name, value)


def _try_each_sampler() -> None:
    """Checks one batch from each, on a ring whose features are the ids of its nodes and edges."""
    ring = torch.tensor([[3, 0, 2, 1, 0], [0, 1, 3, 2, 0]], device="cpu")
    data = Data(x=torch.arange(4), edge_index=ring, edge_attr=torch.arange(5))
    typed = HeteroData({"a": {"x": data.x}, ("a", "to", "a"): {"edge_index": ring}})
    typed["a", "a"].edge_attr = data.edge_attr
    for batches in [
        loader.NeighborLoader(data, [-1], batch_size=2),
        loader.LinkNeighborLoader(data, [-1], neg_sampling="binary"),
        loader.HGTLoader(typed, [2], "a"),
        loader.GraphSAINTRandomWalkSampler(data, 2, 2, sample_coverage=1, log=False),
        loader.ShaDowKHopSampler(data, 1, 2),
    ]:
        batch = next(iter(batches))
        nodes, edges = batch.node_stores[0], batch.edge_stores[0]
        if not (edges.num_edges and nodes.x[edges.edge_index].equal(ring[:, edges.edge_attr])):
            raise ValueError(f"its {type(batches).__name__} gives wrong batches")
    model = nn.Node2Vec(ring, 2, 3, 2)
    model.loss(*next(iter(model.loader())))


def _reduce_ex(self: Any, protocol: Any) -> Any:
    """Has the process that unpickles the instance call :func:`enable` first."""
    reduced: Any = object.__reduce_ex__(self, max(protocol, 2))
    make, arguments, *rest = reduced
    is_ours = not isinstance(self, _SHELLS) or _methods.part_of(self) is not None
    is_plain = make is copyreg.__newobj__ and len(arguments) == 1  # type: ignore[attr-defined]
    return (_new_enabled, arguments, *rest) if is_ours and is_plain else reduced


def _new_enabled(cls: Any) -> Any:
    enable()
    return cls.__new__(cls)
