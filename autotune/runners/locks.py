"""Locks that keep the runs on a machine from using one device at the same time and distorting their timings."""

import contextlib
import hashlib
import logging
import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from autotune.common.errors import DeviceError
from autotune.plans.outcome import Failure, Status
from autotune.runners.file_locks import SYSTEM_LOCK, FileLock

#: The hardware that this machine's CPU devices and its compilers all share.
PROCESSOR = "the processor"
POLL_SECONDS, WARN_AFTER_SECONDS = 0.005, 10

log = logging.getLogger("autotune")


class DeviceLock:
    """A readers-writer lock on one piece of hardware, as a context manager. It is exclusive unless `shared`.

    An instance belongs to one thread. Waiting for it fails as interrupted once `stopped` is set.
    """

    def __init__(self, hardware: str, stopped: threading.Event | None = None, *, shared: bool = False) -> None:
        self._hardware, self._stopped, self._shared = hardware, stopped or threading.Event(), shared
        self._warned = False

    def __enter__(self) -> None:
        # A waiter holds the turnstile. So a run that has just released the lock cannot take it again first.
        with _explaining_errors():
            turnstile, lock = self._files
            self._await(turnstile)
            try:
                self._await(lock)
            finally:
                turnstile.release()

    def __exit__(self, *exception: object) -> None:
        self._files[1].release()

    @cached_property
    def _files(self) -> tuple[FileLock, FileLock]:
        name = f"autotune-{hashlib.sha256(self._hardware.encode()).hexdigest()[:16]}"
        return SYSTEM_LOCK(_lock_folder() / f"{name}.gate"), SYSTEM_LOCK(_lock_folder() / f"{name}.lock")

    def _await(self, lock: FileLock) -> None:
        started = time.monotonic()
        while not lock.try_acquire(shared=self._shared):
            if self._stopped.wait(POLL_SECONDS):
                raise Failure(Status.INTERRUPTED, "the run was stopped")
            if not self._warned and time.monotonic() - started > WARN_AFTER_SECONDS:
                self._warned = True
                log.warning("Waiting for %s, which another tuning or timing run is using", self._hardware)


def _lock_folder() -> Path:
    """The folder of the locks. All users must agree on it, so /tmp comes before TMPDIR, which can differ among them."""
    return Path(os.environ.get("AUTOTUNE_LOCKS") or ("/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()))


@contextlib.contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise DeviceError(
            f"cannot keep a lock in {_lock_folder()} ({cause}); set AUTOTUNE_LOCKS to a local folder"
        ) from None
