"""A graph whose parts are spread over the ranks."""

import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import torch.distributed as dist

from graphbolt._graph.names import Named
from graphbolt._graph.options import HOP_OPTIONS, WALK_OPTIONS, Direction, HopOptions, WalkOptions
from graphbolt._graph.sampling import NeighborSampling
from graphbolt._graph.streams import History, Streams
from graphbolt._graph.summary import describe
from graphbolt._graph.times import Window
from graphbolt._graph.types import EdgeName, Fanouts, Types
from graphbolt._graph.walks import Walking, Walks
from graphbolt._loaders.source import Collective
from graphbolt._native import Methods, ops
from graphbolt._native.arguments import as_int, as_list, as_path
from graphbolt._native.callbacks import lent
from graphbolt.distributed._channel import Channel

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")


def _call(native: Methods, channel: Channel, name: str, *arguments: Any) -> Any:
    """Calls a method of the part, or an op that takes one."""
    is_method = native.object._has_method(name)  # type: ignore[attr-defined]
    function = getattr(native, name) if is_method else partial(getattr(ops, name), native.object)
    with lent(channel.all_to_all) as callback:
        return function(callback, *arguments)


class _Sampler(NeighborSampling, Streams, Walking):
    """A :class:`Graph`'s conversions, around the native methods of a part."""

    def __init__(self, types: Types, call: Callable[..., Any]) -> None:
        self._types, self._call = types, call

    def _native_blocks(self, *arguments: Any) -> Any:
        return self._call("sample_blocks_with", *arguments)

    def _native_subgraph(self, *arguments: Any) -> Any:
        return self._call("sample_subgraph_with", *arguments)

    def _native_history(self, *arguments: Any) -> Any:
        return self._call("sample_history", *arguments)

    def _native_walk(self, *arguments: Any) -> Any:
        return self._call("random_walk_with", *arguments)


class PartitionedGraph(Named, Collective):
    """This rank's view of a partitioned graph, from :func:`load`. Ids are the whole graph's.

    Sampling and fetching are collective: every rank makes each call, in the same order and with the
    same options, but with seeds and a ``seed`` of its own. An error on one rank is raised on all.
    """

    def __init__(self, native: Any, channel: Channel) -> None:
        self._native, self._types, self._channel = Methods(native), Types(native), channel
        # It does not refer to the graph, so that dropping the graph gives its group back at once.
        self._call = partial(_call, self._native, channel)
        self._sampler = _Sampler(self._types, self._call)

    def __repr__(self) -> str:
        values: dict[str, Any] = {"num_nodes": self.num_nodes, "num_edges": self.num_edges}
        values |= {"part": self._native.index(), "num_parts": self._native.num_parts()}
        return describe("PartitionedGraph", {**values, "features": self.feature_names or None})

    def __reduce__(self) -> Any:
        raise TypeError("a PartitionedGraph belongs to its rank; load it in each process")

    @property
    def feature_names(self) -> list[str]:
        """What :meth:`fetch` can give."""
        each = map(self._native.node_attribute_names, range(len(self._types.nodes)))
        return list(dict.fromkeys(name for names in each for name in names))

    @property
    def bytes_sent(self) -> int:
        """How many bytes this rank has sent to the others so far."""
        return self._channel.bytes_sent

    def owned_nodes(self) -> Any:
        """The nodes of this rank's part, ascending; on a typed graph, a dict of them by type."""
        types = self._types
        return types.nodes_out([self._native.owned_nodes(at) for at in range(len(types.nodes))])

    @HOP_OPTIONS.in_signature
    def sample_blocks(self, seeds: Any, fanouts: Fanouts, **options: "Unpack[HopOptions]") -> Any:
        """Exactly what :meth:`Graph.sample_blocks` gives."""
        return self._together(lambda: self._sampler.sample_blocks(seeds, fanouts, **options))

    @HOP_OPTIONS.in_signature
    def sample_subgraph(self, seeds: Any, fanouts: Fanouts, **options: "Unpack[HopOptions]") -> Any:
        """Exactly what :meth:`Graph.sample_subgraph` gives. It takes no ``induced``."""
        return self._together(lambda: self._sampler.sample_subgraph(seeds, fanouts, **options))

    def sample_history(
        self,
        nodes: Any,
        times: Any,
        fanouts: Sequence[int],
        time: str = "time",
        direction: Direction = "both",
        latest: bool = True,
        replace: bool = False,
        window: Window | None = None,
        *,
        seed: int | None = None,
    ) -> list[History]:
        """Exactly what :meth:`Graph.sample_history` gives."""
        given = nodes, times, fanouts, time, direction, latest, replace, window
        return self._together(lambda: self._sampler.sample_history(*given, seed=seed))

    @WALK_OPTIONS.in_signature
    def random_walk(
        self,
        starts: Any,
        length: int | None = None,
        *,
        metapath: Sequence[EdgeName] | None = None,
        **options: "Unpack[WalkOptions]",
    ) -> Walks:
        """Exactly what :meth:`Graph.random_walk` gives."""
        walk = self._sampler.random_walk
        return self._together(lambda: walk(starts, length, metapath=metapath, **options))

    def fetch(self, nodes: Any, names: Sequence[str] | None = None) -> dict[str, Any]:
        """The rows ``nodes`` of the named features, or of all, by name; if typed, then by type."""

        def fetch() -> dict[str, Any]:
            types = self._types
            listed = self.feature_names if names is None else as_list(names, "names")
            rows = types.by_node(self._call("fetch", types.seeds(nodes), listed))
            if not types.typed:
                return dict(rows[types.nodes[0]])
            return {
                name: {key: rows[key][name] for key in nodes if name in rows[key]}
                for name in listed
            }

        return self._together(fetch)

    @property
    def _can_prefetch(self) -> bool:
        return not self._channel.is_on_gpu

    def _call_together(self, method: str, *arguments: Any) -> Any:
        return self._together(lambda: self._call(method, *arguments))

    def _together(self, call: Callable[[], T]) -> T:
        def run() -> T:
            before = self._channel.exchanges
            try:
                return call()
            except Exception as error:
                # If this rank failed before its native call, the others are waiting in theirs.
                # Tell them, so that they raise the error too.
                if self._channel.exchanges == before:
                    self._call("abort", f"{type(error).__name__}: {error}")
                raise

        return self._channel.run(run)

    def _gather(self, value: T) -> list[T]:
        def gather() -> list[T]:
            self.fetch({} if self._types.typed else [], [])  # Fails if a rank is in another call.
            return self._channel.gather(value)

        return self._channel.run(gather)  # As one job, which Ctrl-C cannot cut in two.

    def _submit(self, work: Callable[[int], T], position: int) -> Any:
        return self._channel.submit(work, position)


def load(
    folder: str | os.PathLike[str],
    *,
    cache: int = 0,
    backend: str | None = None,
    timeout: timedelta | None = None,
    verify: bool = False,
) -> PartitionedGraph:
    """Opens this rank's part, and no other. Every rank calls it, after ``init_process_group``.

    Args:
        folder: What :func:`partition` wrote, or a folder with only this rank's file from it.
        cache: How many bytes may keep the rows of other parts that this rank fetches most often.
        backend: Of the process group that the graph makes for itself. By default gloo, whatever the
            world's is. Over NCCL, loaders do not prefetch.
        timeout: How long to wait for a rank that has stopped answering. By default the world's.
        verify: Whether to check attributes over 64 MB too, as in :func:`graphbolt.load`.
    """
    if not (dist.is_available() and dist.is_initialized()):
        raise RuntimeError("call torch.distributed.init_process_group first, as under torchrun")
    rank, channel = dist.get_rank(), Channel(backend, timeout)
    native: Any = None
    found: Any
    try:
        path = os.path.join(folder, f"part-{rank}.safetensors")
        native = ops.load_part(as_path(path), bool(verify), as_int(cache, "cache"))
        found = native.index(), native.num_parts(), native.run()
    except (RuntimeError, TypeError, ValueError) as error:
        found = str(error)
    try:
        _ensure_whole(channel.gather(found))
    except RuntimeError:
        channel.close()  # The error's traceback would keep it open.
        raise
    return PartitionedGraph(native, channel)


def _ensure_whole(found: list[Any]) -> None:
    """``found`` has each rank's ``(index, number of parts, run)``, or its error."""
    parts = {rank: part for rank, part in enumerate(found) if not isinstance(part, str)}
    first = min(parts, default=0)
    if parts and parts[first][1] != len(found):
        raise RuntimeError(
            f"part-{first}.safetensors is one of {parts[first][1]} parts, but the world size is "
            f"{len(found)}; start a rank for each part, or partition the graph again"
        )
    for rank, part in enumerate(found):
        if rank not in parts:
            raise RuntimeError(f"rank {rank} {part}")
        if part[1:] != parts[first][1:]:
            raise RuntimeError(
                f"part-{first}.safetensors and part-{rank}.safetensors are from different runs of "
                "partition; copy all the parts of one run"
            )
        if part[0] != rank:
            raise RuntimeError(f"part-{rank}.safetensors has been renamed: it holds part {part[0]}")
