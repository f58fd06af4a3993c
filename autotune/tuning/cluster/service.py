"""`autotune worker`: a Dask worker that keeps a `LocalMeasurer` for each run that uses one of its devices.

Calls are Dask's `Client.run`, not tasks: each is meant for one device, and must fail at once if that is gone.
"""

import asyncio
import hashlib
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import distributed

from autotune.common import paths
from autotune.common.errors import AutotuneError, DeviceError
from autotune.devices import Device
from autotune.plans.facts import Facts
from autotune.plans.plan import Plan
from autotune.problems.tunable import Tunable
from autotune.runners.base import Timeouts
from autotune.tuning.cluster.scheduler import CONNECT_SECONDS, Scheduler
from autotune.tuning.local_measurer import LocalMeasurer

#: A run that says nothing for so long is dead, and what it holds on a device is freed.
LEASE_SECONDS = 60
LEASE_EXPIRED = "the worker has let go of this run's device; the same command resumes"
#: The files that define the calls and what they carry. Both ends must have the same.
PROTOCOL_FILES = *sorted(paths.PACKAGE.glob("plans/*.py")), *sorted(paths.PACKAGE.glob("problems/*.py")), Path(__file__)
PROTOCOL_DIGEST = hashlib.sha256("".join(file.read_text("utf-8") for file in PROTOCOL_FILES).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Offer:
    """A device, as a worker describes it."""

    index: int | None
    unit: str
    platform: str
    facts: Facts


async def answer(request: bytes, dask_worker: "Worker") -> bytes:
    """Serves one call. Requests and replies are plain bytes, so the scheduler needs no autotune installed."""
    method, arguments = pickle.loads(request)
    (reply,) = await asyncio.gather(getattr(dask_worker.service, method)(*arguments), return_exceptions=True)
    if isinstance(reply, asyncio.CancelledError):  # Its measurer was closed meanwhile.
        reply = DeviceError(LEASE_EXPIRED)
    if isinstance(reply, BaseException) and not isinstance(reply, AutotuneError):
        raise reply
    return pickle.dumps(reply)


class Service:
    """A worker's devices, which a run uses through these coroutines. A `lease` names one run's use of one device.

    Clocks differ, so a deadline comes as the seconds left.
    """

    def __init__(self, devices: Sequence[Device]) -> None:
        self._devices = {device.instance_id: device for device in devices}
        self._measurers: dict[str, LocalMeasurer] = {}
        self._renewed: dict[str, float] = {}

    async def offers(self) -> list[Offer]:
        return [Offer(device.index, unit, device.platform, device.facts) for unit, device in self._devices.items()]

    async def open(self, lease: str, unit: str, timeouts: Timeouts, sharers: int) -> tuple[bool, int]:
        measurer = self._measurers[lease] = LocalMeasurer(self._devices[unit], timeouts, sharers=sharers)
        self._renewed[lease] = time.monotonic()
        return measurer.overlaps, measurer.capacity

    async def renew(self, lease: str) -> None:
        self._measurer(lease)

    async def build(self, lease: str, plan: Plan) -> None:
        await asyncio.gather(*map(asyncio.wrap_future, self._measurer(lease).build(plan)), return_exceptions=True)

    async def cancel_builds(self, lease: str, keep: Sequence[Plan]) -> None:
        self._measurer(lease).cancel_builds(keep)

    async def measure(self, lease: str, problem: Tunable, plan: Plan, cutoff_us: float, seconds: float) -> object:
        outcome = self._measurer(lease).measure(problem, plan, cutoff_us, time.monotonic() + seconds)
        return await asyncio.wrap_future(outcome)

    async def hold_round(self, lease: str, problem: Tunable, plans: Sequence[Plan], seconds: float) -> object:
        return await asyncio.to_thread(self._measurer(lease).hold_round, problem, plans, time.monotonic() + seconds)

    async def ceilings(self, lease: str) -> object:
        return await asyncio.to_thread(self._measurer(lease).ceilings)

    async def forget(self, lease: str, problem: Tunable) -> None:
        await asyncio.to_thread(self._measurer(lease).forget, problem)

    async def close(self, lease: str) -> None:
        if measurer := self._measurers.pop(lease, None):
            del self._renewed[lease]
            await asyncio.to_thread(measurer.close)

    async def expire(self, seconds: float) -> None:
        """Ends the leases that were last used longer ago."""
        silent = [lease for lease, renewed in self._renewed.items() if time.monotonic() - renewed >= seconds]
        await asyncio.gather(*map(self.close, silent))

    def _measurer(self, lease: str) -> LocalMeasurer:
        if lease not in self._measurers:
            raise DeviceError(LEASE_EXPIRED)
        self._renewed[lease] = time.monotonic()
        return self._measurers[lease]


class Worker(distributed.Worker):  # type: ignore[misc]
    service: Service

    def start_http_server(self, *arguments: Any, **keywords: Any) -> None:
        """Starts nothing. Dask's own opens a second port even without a dashboard, and has no setting against it."""


def serve(devices: Sequence[Device], scheduler: Scheduler, host: str, port: int, joined: Callable[[str], None]) -> None:
    """Offers the devices until the scheduler goes. `joined` gets the address at which this worker listens."""

    async def serving() -> None:
        with scheduler.connecting():
            worker = Worker(
                scheduler.address,
                host=host,
                port=port,
                security=scheduler.security("worker"),
                nthreads=1,
                memory_limit=0,
                death_timeout=3 * CONNECT_SECONDS,
                startup_information={"autotune": lambda worker: PROTOCOL_DIGEST},
            )
            worker.service = Service(devices)
            await worker
        try:
            joined(worker.address)
            finished = asyncio.ensure_future(worker.finished())
            while (await asyncio.wait([finished], timeout=1))[1]:
                await worker.service.expire(LEASE_SECONDS)
        finally:
            await worker.service.expire(0)
            await worker.close()

    # The profiler would wake a hundred times a second, beside the timing of a CPU device.
    with dask.config.set({"distributed.worker.profile.enabled": False}):
        asyncio.run(serving())
