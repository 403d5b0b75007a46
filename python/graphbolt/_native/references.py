"""Passes a storage that lies in a mapped file to another process as a descriptor, not as a copy."""

import mmap
import os
from contextlib import AbstractContextManager, nullcontext
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor, UntypedStorage

from graphbolt._native import ops

# A smaller storage is copied, since each reference takes descriptors and a mapping.
_LEAST_BYTES = 1 << 20
# What `_reference` gives for a tensor that is not from a saved graph.
_NOT_SAVED = -1
# Without it, a private mapping that is larger than memory is refused. Python names it from 3.13 on.
_MAP_NORESERVE = 0x4000
# Bits of a page's entry in /proc/self/pagemap.
_IN_MEMORY_OR_SWAP, _OF_FILE = 3 << 62, 1 << 61
_PAGES_A_READ = 1 << 20
_EDGE_ARRAYS = ("indptr", "indices", "edge_ids")

Patches = list[tuple[int, bytes]]


def bytes_of(storage: UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)


def keep_until_sent(value: Any) -> None:
    """A process that is being spawned takes its descriptors only after the pickle is made."""
    if (starting := get_spawning_popen()) is not None:
        vars(starting).setdefault("_graphbolt_kept", []).append(value)


def by_reference(storage: UntypedStorage) -> tuple[Any, ...] | None:
    """How to pickle the storage, or ``None`` if it has to be copied."""
    if storage.nbytes() < _LEAST_BYTES:
        return None
    descriptor, *saved = ops._reference(bytes_of(storage))
    if descriptor >= 0:
        file, make, arguments = os.fdopen(descriptor, "rb"), _map_saved, saved
    elif descriptor == _NOT_SAVED and (found := _open_mapped(storage)):
        file, make, arguments = found[0], _map, [found[1], storage.nbytes()]  # type: ignore[assignment]
    else:
        return None
    with _open_until_sent(file):
        if (patches := _written_pages(storage)) is None:
            return None
        return _receive, (make, DupFd(file.fileno()), arguments, patches)


def _open_until_sent(file: IO[bytes]) -> AbstractContextManager[Any]:
    keep_until_sent(file)
    return file if get_spawning_popen() is None else nullcontext()


def _mapping_of(storage: UntypedStorage) -> tuple[bytes, int, int] | None:
    """The name and the inode of the file that the storage lies in, and its offset there."""
    address = storage.data_ptr()
    with open("/proc/self/maps", "rb") as lines:
        for line in lines:
            span, _, offset, _, inode, *name = line.rstrip(b"\n").split(maxsplit=5)
            start, end = (int(it, 16) for it in span.split(b"-"))
            if start <= address and address + storage.nbytes() <= end:
                return b"".join(name), int(inode), int(offset, 16) + address - start
    return None


def _open_mapped(storage: UntypedStorage) -> tuple[IO[bytes], int] | None:
    """The file that the storage is mapped from and its offset there, if that still has its name."""
    name, inode, offset = _mapping_of(storage) or (b"", 0, 0)
    try:
        file = os.fdopen(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb")
    except OSError:
        return None
    if os.fstat(file.fileno()).st_ino != inode:
        file.close()
        return None
    return file, offset


def _written_pages(storage: UntypedStorage) -> Patches | None:
    """What this process has written over the file's bytes, or ``None`` if that is much."""
    address, size, page = storage.data_ptr(), storage.nbytes(), mmap.PAGESIZE
    pages, written = range(address // page, (address + size - 1) // page + 1), list[int]()
    try:
        with open("/proc/self/pagemap", "rb", buffering=0) as table:
            for first in pages[::_PAGES_A_READ]:
                count = min(_PAGES_A_READ, pages.stop - first)
                entries = np.frombuffer(os.pread(table.fileno(), 8 * count, 8 * first), np.uint64)
                is_own = (entries & _IN_MEMORY_OR_SWAP != 0) & (entries & _OF_FILE == 0)
                written += (first + np.flatnonzero(is_own)).tolist()
                if len(written) > 2 + len(pages) // 4:
                    return None
    except OSError:
        return None
    values, spans = (
        bytes_of(storage),
        ((it * page - address, it * page + page - address) for it in written),
    )
    return [
        (max(start, 0), values[max(start, 0) : end].clone().numpy().tobytes())
        for start, end in spans
    ]


def _receive(make: Any, sent: Any, arguments: list[Any], patches: Patches) -> UntypedStorage:
    with os.fdopen(sent.detach(), "rb") as file:
        values: Tensor = make(file.fileno(), *arguments)
    for start, patch in patches:
        values[start : start + len(patch)] = torch.frombuffer(bytearray(patch), dtype=torch.uint8)
    return values.untyped_storage()


def _map_saved(descriptor: int, path: str, key: str, checksum: int) -> Any:
    return ops._load_referenced(descriptor, path, key, checksum)


def _map(descriptor: int, offset: int, size: int) -> Tensor:
    skipped, flags = offset % mmap.PAGESIZE, mmap.MAP_PRIVATE | _MAP_NORESERVE
    pages = mmap.mmap(descriptor, skipped + size, flags, offset=offset - skipped)
    return torch.frombuffer(pages, dtype=torch.uint8, offset=skipped)


class _IndexedFile:
    """Unpickles as the native graph in a file."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_graph, self._arguments


def as_indexed_file(native: Any) -> _IndexedFile | None:
    """A native graph as its file, if that has indexes and the graph has not been written to."""
    if not (fingerprint := native._file_fingerprint()):
        return None
    state = native.__getstate__()[0]
    storages = [
        values.untyped_storage()
        for section, tensors in state.items()
        for name, values in tensors.items()
        if values.numel() and ("_attributes." in section or name in _EDGE_ARRAYS)
    ]
    descriptor, path, *_ = ops._reference(state["relation.0"]["indptr"])
    if descriptor < 0:
        return None
    with _open_until_sent(os.fdopen(descriptor, "rb")):
        is_same = all(_is_as_in_file(it, descriptor) for it in storages)
        return _IndexedFile(DupFd(descriptor), path, fingerprint) if is_same else None


def _is_as_in_file(storage: UntypedStorage, descriptor: int) -> bool:
    if not (patches := _written_pages(storage)):
        return patches is not None
    mapping = _mapping_of(storage)
    return mapping is not None and all(
        os.pread(descriptor, len(patch), mapping[2] + start) == patch for start, patch in patches
    )


def _load_graph(sent: Any, path: str, fingerprint: int) -> Any:
    with os.fdopen(sent.detach(), "rb") as file:
        native = ops._load_graph_referenced(file.fileno(), path)
    if native._file_fingerprint() != fingerprint:
        raise RuntimeError(f"cannot load '{path}': it was overwritten after it was sent")
    return native
