"""The results that ship with the package. They are opened only when needed, since most devices have none."""

import json
from functools import cache as memoised
from pathlib import Path

import xxhash

from autotune import store
from autotune.runners import cache


def opened(file: Path) -> "store.Store | None":
    return _opened(file, store.stamp(file))


def device_names(file: Path) -> list[str]:
    """The device models that it has results for. The cache on disk has them under a hash of the file."""
    return _device_names(file, store.stamp(file))


@memoised
def _opened(file: Path, version: tuple[int, ...]) -> "store.Store | None":
    return store.Store.existing(file)


@memoised
def _device_names(file: Path, version: tuple[int, ...]) -> list[str]:
    if store.is_absent(file):
        return []
    if not (names := cache.get(key := ("devices with results", xxhash.xxh3_128_hexdigest(file.read_bytes())))):
        results = opened(file)
        cache.put(key, names := json.dumps([facts.name for facts in (results.devices() if results else ())]).encode())
    return list(json.loads(names))
