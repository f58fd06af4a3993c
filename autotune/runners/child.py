"""A child process that answers on its standard output, under a time limit."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, TypeVar

from autotune.common import paths
from autotune.common.errors import DeviceError
from autotune.plans.outcome import Failure, Status

Answer = TypeVar("Answer")


@dataclass
class ChildExited(Exception):
    """The process exited, or was killed at its time limit, before it answered."""

    code: int
    timed_out: bool
    last_error_line: str


def kill(process: subprocess.Popen[bytes]) -> None:
    """Kills a process and its group. A descendant, such as a driver's linker, could otherwise keep its pipes open."""
    if hasattr(os, "killpg") and process.returncode is None:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


class Child:
    """A restartable child process. Only one thread may talk to it, but any thread may call `close`."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.closed = threading.Event()
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by close)
        except OSError as error:
            raise DeviceError(f"cannot make a temporary file ({error.strerror}); free space, or set TMPDIR") from None
        self._lock = threading.Lock()

    def start(self, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        with self._lock:
            self._refuse_if_closed()
            self._log.seek(0)
            self._log.truncate()
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the parent to handle. Windows needs the flag for that.
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )

    def start_python(self, module: str, *arguments: str) -> None:
        """Runs a module of this copy of the package, installed or not, and nothing from the current folder."""
        search_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(paths.PACKAGE.parent)]))
        environment = os.environ | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"}
        self.start([sys.executable, "-P", "-m", module, *arguments], environment)

    def exchange(self, talk: Callable[[IO[bytes], IO[bytes]], Answer], seconds: float) -> Answer:
        """Calls `talk` with the process's input and output. Raises `ChildExited` if a pipe breaks or time runs out."""
        with self._lock:
            self._refuse_if_closed()
            process, timed_out = self.process, threading.Event()
        assert process
        assert process.stdin
        assert process.stdout

        def expire() -> None:
            timed_out.set()
            kill(process)

        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), expire)
        timer.daemon = True
        timer.start()
        try:
            return talk(process.stdin, process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            code = process.wait()
            self.stop()
            raise ChildExited(code, timed_out.is_set(), self.last_error_line()) from None
        finally:
            timer.cancel()

    def last_error_line(self) -> str:
        """The last line of the process's standard error."""
        with self._lock:
            self._refuse_if_closed()
            self._log.seek(0)
            return self._log.read().decode(errors="replace").strip().rpartition("\n")[2][:500]

    def stop(self) -> None:
        with self._lock:
            process, self.process = self.process, None
        if process:
            kill(process)
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                with contextlib.suppress(OSError):
                    pipe.close()

    def close(self) -> None:
        """Stops the process for good. A call in progress on another thread then fails as interrupted."""
        with self._lock:
            self.closed.set()
        self.stop()
        self._log.close()

    def _refuse_if_closed(self) -> None:
        if self.closed.is_set():
            raise Failure(Status.INTERRUPTED, "the run was stopped") from None
