"""Shared and exclusive locks on a path. The operating system releases them even if their holder is killed."""

import contextlib
import os
import sqlite3
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Protocol


class FileLock(Protocol):
    def try_acquire(self, *, shared: bool) -> bool:
        """Takes the lock if it is free, and says whether it did. It never waits."""

    def release(self) -> None: ...


class SqliteLock:
    """A lock that is a transaction on an empty database. On Windows, the standard library has no other shared lock."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._connection.close)

    def try_acquire(self, *, shared: bool) -> bool:
        try:
            self._connection.executescript("BEGIN; PRAGMA schema_version" if shared else "BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            self.release()
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True

    def release(self) -> None:
        self._connection.rollback()


SYSTEM_LOCK: Callable[[Path], FileLock] = SqliteLock

if sys.platform != "win32":
    import fcntl

    class FolderLock:
        """A `flock` on an empty folder, which every user can take."""

        def __init__(self, path: Path) -> None:
            with contextlib.suppress(FileExistsError):
                path.mkdir(parents=True)
                path.chmod(0o755)  # Whoever can read it can lock it.
            self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            weakref.finalize(self, os.close, self._descriptor)

        def try_acquire(self, *, shared: bool) -> bool:
            try:
                fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        def release(self) -> None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    SYSTEM_LOCK = FolderLock
