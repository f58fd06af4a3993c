"""Builds many programs at once, ahead of their first use in this process."""

from collections.abc import Collection, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from typing import Any

from autotune.common import paths
from autotune.common.errors import AutotuneError
from autotune.common.threads import submit
from autotune.devices.device import LONG_TIMEOUTS, Device
from autotune.plans.outcome import Failure
from autotune.plans.plan import Plan, Program
from autotune.runners import cache
from autotune.runners.base import Launcher
from autotune.runners.opencl.programs import is_built
from autotune.runners.workers.builders import MAX_BUILDERS, Builders, builder_count

#: A worker takes about as long to start as this many programs take to build.
PROGRAMS_FOR_A_WORKER = 4
POLL_SECONDS = 0.1

#: Workers that wait for the next `Builds`, by their device's number.
_early: dict[int | None, Builders] = {}


@contextmanager
def early_workers(device: Device, programs: int, probing: futures.Future[Any]) -> Iterator[None]:
    """Starts the workers for about this many programs that are not yet known. They open the device after `probing`."""
    if device.index not in _early and (builders := _started(device, programs, MAX_BUILDERS, [probing])):
        _early[device.index] = builders
    try:
        yield
    finally:
        if unused := _early.pop(device.index, None):
            unused.close()


def _started(device: Device, programs: int, most: int, after: Collection[futures.Future[Any]] = ()) -> Builders | None:
    """Workers, unless this many programs are too few to be worth them."""
    count = min(most, builder_count(device.facts), programs // PROGRAMS_FOR_A_WORKER)
    if count < 2 or not cache.is_writable(paths.build_cache()):
        return None
    # Giving way to timings would be a deadlock for a caller that holds the processor's lock itself.
    (builders := Builders(device.index or 0, count, LONG_TIMEOUTS, give_way=False)).start(after)
    return builders


class Builds:
    """Has up to `most` workers build the programs that are not in the cache on disk, in the order that they come.

    A build that fails or is left undone is repeated by whoever loads the program, and is reported there.
    """

    def __init__(self, device: Device, launcher: Launcher | None, most: int = MAX_BUILDERS) -> None:
        self._device, self._launcher, self._most = device, launcher, most
        self._builders: Builders | None = None
        self._building, self._loading = (futures.ThreadPoolExecutor(most) for _ in range(2))
        self._missing: dict[Program, None] = {}
        #: For each program that went to the workers: whether it was built, and the end of its loading.
        self._built: dict[Program, futures.Future[bool]] = {}
        self._ready: dict[Program, futures.Future[bool]] = {}

    @property
    def workers(self) -> int:
        return self._builders.count if self._builders else 0

    def expect(self, programs: int) -> None:
        """Starts workers for this many programs, or takes over those that were started early."""
        if self._is_local and not self._builders:
            self._builders = _early.pop(self._device.index, None) or _started(self._device, programs, self._most)

    def add(self, plans: Iterable[Plan]) -> None:
        """Their programs go to the workers at once if those have started, and otherwise wait for `finish`."""
        self._add(program for plan in plans for program in plan.programs)

    def _add(self, programs: Iterable[Program]) -> None:
        wanted = (one for one in programs if self._is_local and one not in self._missing)
        self._missing |= dict.fromkeys(one for one in dict.fromkeys(wanted) if not is_built(self._device.opencl, one))
        for program in self._missing:
            if self._builders and program not in self._built:
                built = self._built[program] = submit(self._building, self._build, self._builders, program)
                self._ready[program] = submit(self._loading, self._load, program) if self._launcher else built

    def finish(self) -> None:
        """Says that nothing more will be added. A GPU's workers take a second to end, which the checks can hide."""

        def close_when_built(builders: Builders) -> None:
            with suppress(futures.CancelledError):
                for one in self._built.values():
                    one.result()
            builders.close()

        self.expect(len(self._missing))
        self._add(self._launcher.programs if self._launcher and self._builders else ())
        if self._builders:
            submit(self._building, close_when_built, self._builders)

    def waiting_for(self, plans: Iterable[Plan]) -> Iterator[float]:
        """Gives the share of all builds that is done, at once and then now and again, until the Plans' are."""
        wanted = {self._ready[program] for plan in plans for program in plan.programs if program in self._ready}
        while True:
            yield sum(build.done() for build in self._ready.values()) / len(self._ready) if self._ready else 1
            if not futures.wait(wanted, POLL_SECONDS).not_done:
                return

    def close(self) -> None:
        for pool in (self._building, self._loading):
            pool.shutdown(wait=False, cancel_futures=True)
        if self._builders:
            self._builders.close()
        for pool in (self._building, self._loading):
            pool.shutdown()

    @property
    def _is_local(self) -> bool:
        """Whether workers on this machine can open the device."""
        return not self._device.remote and self._device.index is not None

    @staticmethod
    def _build(builders: Builders, program: Program) -> bool:
        with suppress(AutotuneError, Failure):
            return builders.build(program) is None
        return False

    def _load(self, program: Program) -> bool:
        with suppress(Failure):
            if self._launcher and self._built[program].result():
                self._launcher.load(program)
        return True
