"""Sending graphs, matrices and loaders to other processes, with no change to the sender.

Torch sends a tensor by moving it into shared memory. That frees its old bytes while another thread
may be reading them, and disconnects it from any NumPy array that it came from. So while one of our
objects is being pickled, each storage is sent as a copy, or as a reference to the file that it is
mapped from. Any other tensor is left to torch.
"""

import mmap
import operator
import threading
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import reduce_storage
from torch.utils.weak import WeakIdKeyDictionary

from graphbolt._native import ops
from graphbolt._native.references import by_reference, bytes_of, keep_until_sent

# Bytes are copied and compared this many at a time, so that Ctrl-C can interrupt.
_STEP = 64 << 20

# The latest copy of each storage. It serves every receiver until the storage is written to.
_copies: Any = WeakIdKeyDictionary()


class _Pickling(threading.local):
    def __init__(self) -> None:
        # A marker for each of our objects that this thread is now pickling. They are held weakly,
        # so that they disappear if the pickler fails.
        self.ends: WeakSet[_End] = WeakSet()


_pickling = _Pickling()


class _End:
    """A marker that is pickled right after an object's state, and so signals that it is done."""

    def __reduce__(self) -> tuple[Any, ...]:
        _pickling.ends.discard(self)
        return tuple, ()


class _Copied:
    """Unpickles as ``state``, with copies of its storages."""

    def __init__(self, state: Any) -> None:
        self._state = state

    def __reduce__(self) -> tuple[Any, ...]:
        _pickling.ends.add(end := _End())
        return operator.getitem, ((self._state, end), 0)


def send_copies(cls: type, when: Callable[[Any], bool] = lambda _: True) -> None:
    """Makes instances of ``cls`` and its subclasses send copies of the tensors that they hold."""

    def reduce(value: Any) -> Any:
        return reduce_with_copies(value) if when(value) else value.__reduce_ex__(2)

    def register_all(subclass: type) -> None:
        ForkingPickler.register(subclass, reduce)
        child: type
        for child in subclass.__subclasses__():
            register_all(child)

    register_all(cls)

    # A pickler looks a reducer up by the exact class.
    def register(subclass: Any, /, **options: Any) -> None:
        super(cls, subclass).__init_subclass__(**options)  # type: ignore[arg-type]
        ForkingPickler.register(subclass, reduce)

    cls.__init_subclass__ = classmethod(register)  # type: ignore[assignment, method-assign]


def reduce_with_copies(value: Any) -> Any:
    make, arguments, *rest = value.__reduce_ex__(2)
    return make, arguments, *(None if it is None else _Copied(it) for it in rest[:1]), *rest[1:]


def _reduce_native(native: Any) -> Any:
    is_ours = native._type().qualified_name().startswith("__torch__.torch.classes.graphbolt.")
    return reduce_with_copies(native) if is_ours else native.__reduce_ex__(2)


def _reduce_storage(storage: UntypedStorage) -> Any:
    if not _pickling.ends or storage.device.type != "cpu" or _is_sent_in_place(storage):
        return reduce_storage(storage)  # type: ignore[no-untyped-call]
    if storage.nbytes() == 0:
        return UntypedStorage, ()
    if (referenced := by_reference(storage)) is not None:
        return referenced
    ops._verify(bytes_of(storage))
    copy = _shared_copy(storage)
    ops._verify(bytes_of(storage))  # Its file may have been overwritten meanwhile.
    keep_until_sent(copy)
    return _private_view, (copy,)


def _descriptor(storage: UntypedStorage) -> int | None:
    try:
        descriptor: int = storage._get_shared_fd()  # type: ignore[attr-defined]
    except RuntimeError:
        return None
    return descriptor


def _is_sent_in_place(storage: UntypedStorage) -> bool:
    """Whether torch would send it without a move: only if it is shared by the current strategy."""
    if not storage.is_shared():
        return False
    descriptor = _descriptor(storage)
    if torch.multiprocessing.get_sharing_strategy() == "file_system":  # type: ignore[no-untyped-call]
        return descriptor is None
    return descriptor is not None and descriptor >= 0


def _shared_copy(storage: UntypedStorage) -> UntypedStorage:
    def pieces(copy: UntypedStorage) -> "zip[tuple[Tensor, Tensor]]":
        ours, theirs = (torch.split(bytes_of(it), _STEP) for it in (copy, storage))
        return zip(ours, theirs, strict=True)

    # The bytes are compared, since a write through NumPy leaves no other trace.
    copy: UntypedStorage | None = _copies.get(storage)
    if not (
        copy is not None
        and copy.nbytes() == storage.nbytes()
        and _is_sent_in_place(copy)
        and all(_are_equal(*pair) for pair in pieces(copy))
    ):
        copy = _copies[storage] = None  # Makes room for the new one.
        copy = UntypedStorage._new_shared(storage.nbytes())  # type: ignore[no-untyped-call]
        for ours, theirs in pieces(copy):
            ours.copy_(theirs)
    _copies[storage] = copy
    return copy


def _are_equal(first: Tensor, second: Tensor) -> bool:
    """Compares bytes, eight at a time where their number allows."""
    if len(first) % 8 == 0 and second.data_ptr() % 8 == 0:
        first, second = first.view(torch.int64), second.view(torch.int64)
    return torch.equal(first, second)


def _private_view(copy: UntypedStorage) -> UntypedStorage:
    """Maps the copy privately: receivers share its pages, but do not see each other's writes."""
    if (descriptor := _descriptor(copy)) is None:
        return copy
    pages = mmap.mmap(descriptor, copy.nbytes(), mmap.MAP_PRIVATE)
    return torch.frombuffer(pages, dtype=torch.uint8).untyped_storage()


ForkingPickler.register(UntypedStorage, _reduce_storage)
ForkingPickler.register(torch.ScriptObject, _reduce_native)
