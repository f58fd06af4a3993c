"""A bounded cache of byte strings on disk, shared by processes. Losing it only costs time."""

import contextlib
import hashlib
import os
import random
import uuid
from pathlib import Path

from autotune.common import paths

MAX_BYTES = 512 * 2**20
#: The disk space that even the smallest file takes.
BLOCK = 4096
CHECKSUM = hashlib.sha256().digest_size


def _path(key: tuple[str, ...], folder: Path | None) -> Path:
    return (folder or paths.cache()) / "entries" / hashlib.sha256(repr(key).encode()).hexdigest()


def get(key: tuple[str, ...], folder: Path | None = None) -> bytes | None:
    """The value stored under the key, or None if it is absent or damaged."""
    path = _path(key, folder)
    try:
        data = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    value = data[CHECKSUM:]
    return value if hashlib.sha256(value).digest() == data[:CHECKSUM] else None


def has(key: tuple[str, ...], folder: Path | None = None) -> bool:
    return os.path.exists(_path(key, folder))  # noqa: PTH110 (a Path raises if it may not look)


def is_writable(folder: Path) -> bool:
    put(key := ("writable",), b"", folder)
    return has(key, folder) and os.access(_path(key, folder).parent, os.W_OK)


def put(key: tuple[str, ...], value: bytes, folder: Path | None = None) -> None:
    path = _path(key, folder)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(uuid.uuid4().hex)
        try:
            temporary.write_bytes(hashlib.sha256(value).digest() + value)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)  # After a failed write, give the space back.
        # Eviction lists the folder, which is slow. So it runs at random, about once for each MAX_BYTES / 20 written.
        if random.SystemRandom().random() < 20 * max(len(value), BLOCK) / MAX_BYTES:
            _evict(path.parent)


def _evict(folder: Path) -> None:
    """Removes the entries that were used longest ago."""
    entries = sorted(((path.stat(), path) for path in folder.iterdir()), key=lambda entry: -entry[0].st_mtime)
    kept = 0
    for status, path in entries:
        kept += max(status.st_size, BLOCK)
        if kept > 0.8 * MAX_BYTES:
            path.unlink(missing_ok=True)
