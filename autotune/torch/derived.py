"""Values that are computed from tensors, and kept until one of those is written to.

A tensor's version counter misses edits through `.data`, NumPy or a raw pointer, and inference tensors have none. So
writes are noticed by PyTorch's copy-on-write flag instead. Once the lazy clone that set the flag is gone, the first
request for a writable pointer clears it and copies nothing.
"""

import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

Value = TypeVar("Value")

_is_flagged = torch._C._is_cow_tensor
_storage_of, _offset_of = Tensor.untyped_storage, Tensor.storage_offset
_lock = threading.Lock()


class _Version:
    """Stands for a storage's contents. It is freed with the storage, or as soon as that is found written to."""


#: All that watch a storage share its flag, and so its version, to which they refer only weakly.
_versions: "weakref.WeakKeyDictionary[torch.UntypedStorage, _Version]" = weakref.WeakKeyDictionary()


def _version_of(tensor: Tensor, on_freed: Callable[[object], None] | None = None) -> "weakref.ref[_Version]":
    storage = tensor.untyped_storage()
    with _lock:
        if not (_is_flagged(tensor) and storage in _versions):
            _versions[storage] = _Version()
            _flag(tensor)
        return weakref.ref(_versions[storage], on_freed)


class Snapshot:
    """Tells whether a tensor of the same storage still has the values that it had."""

    def __init__(self, tensor: Tensor) -> None:
        self._version, self._view = _version_of(tensor), (tensor.shape, tensor.stride(), tensor.dtype)
        self._values = None if _is_flagged(tensor) else tensor.detach().clone()

    def holds_for(self, tensor: Tensor) -> bool:
        if self._view != (tensor.shape, tensor.stride(), tensor.dtype):
            return False
        if self._values is not None:
            return bool(torch.equal(self._values, tensor))
        return bool(_is_flagged(tensor) and self._version())


class Watch:
    """Tells whether tensors still start at the same places, in memory that has not been written to.

    `on_outdated` is called when any of that memory is freed, or is found written to.
    """

    def __init__(self, tensors: Sequence[Tensor], on_outdated: Callable[[], object]) -> None:
        self._is_current, self._on_outdated = True, on_outdated
        self._places = [*map(id, map(_storage_of, tensors)), *map(_offset_of, tensors)]
        self._versions = [_version_of(tensor, self._outdate) for tensor in tensors]

    def holds_for(self, tensors: Sequence[Tensor]) -> bool:
        places = [*map(id, map(_storage_of, tensors)), *map(_offset_of, tensors)]
        return places == self._places and all(map(_is_flagged, tensors)) and self._is_current

    def _outdate(self, _: object) -> None:
        self._is_current = False
        self._on_outdated()


def is_watchable(tensor: Tensor) -> bool:
    """Not in memory that others can write unseen: a NumPy array's, a mapped file's, another process's."""
    return bool(tensor.untyped_storage().resizable())


def _flag(tensor: Tensor) -> None:
    if is_watchable(tensor):
        with suppress(RuntimeError):
            torch._lazy_clone(tensor.detach())
            storage = tensor.untyped_storage()
            storage.resize_ = partial(_resize, weakref.ref(storage))


def _resize(storage: Callable[[], Any], size: int) -> Any:
    """PyTorch corrupts a storage that is resized while flagged, as sharding and offloading would do."""
    storage().data_ptr()
    return torch.UntypedStorage.resize_(storage(), size)


@dataclass(frozen=True)
class _Entry(Generic[Value]):
    value: Value
    snapshots: list[Snapshot]
    #: Each drops the entry when its storage is freed.
    storages: list[object]


class Derived(Generic[Value]):
    """A cache whose entries last as long as the memory of their source tensors."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry[Value]] = {}

    def get(self, key: Hashable, sources: Sequence[Tensor], compute: Callable[[Value | None], Value]) -> Value:
        """`compute` is called if the sources are new or have changed. It is given the outdated value, if any."""
        key = key, *[(id(source.untyped_storage()), source.storage_offset()) for source in sources]
        entry = self._entries.get(key)
        if entry and all(map(Snapshot.holds_for, entry.snapshots, sources)):
            return entry.value
        snapshots, entries = [Snapshot(source) for source in sources], self._entries
        value = compute(entry.value if entry else None)
        storages: list[object] = [
            weakref.ref(source.untyped_storage(), lambda _: entries.pop(key, None)) for source in sources
        ]
        entries[key] = _Entry(value, snapshots, storages)
        return value
