"""Finds the devices on a cluster, and makes a `Measurer` of each."""

import asyncio
import logging
import math
import pickle
import time
import uuid
from collections import Counter
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

import distributed

from autotune.common.errors import DeviceError, InputError
from autotune.devices import Device
from autotune.devices.discovery import ALL, device_text, name_part
from autotune.plans.outcome import Outcome, Status
from autotune.plans.plan import Plan
from autotune.problems.tunable import Tunable
from autotune.runners.base import Timeouts
from autotune.store import Ceilings
from autotune.tuning.cluster.scheduler import CONNECT_SECONDS, Scheduler
from autotune.tuning.cluster.service import PROTOCOL_DIGEST, Offer, answer
from autotune.tuning.measurer import Member, RoundTimes

#: A measurer renews its lease this often, and counts its worker as lost after this long without a reply.
RENEW_SECONDS, SILENCE_SECONDS = 2, 30

log = logging.getLogger("autotune")


class Lost(DeviceError):
    """A worker does not answer."""


class Cluster:
    def __init__(self, scheduler: Scheduler) -> None:
        self._address = scheduler.address
        with scheduler.connecting():
            self._client = distributed.Client(
                scheduler.address, security=scheduler.security("client"), timeout=CONNECT_SECONDS, set_as_default=False
            )
            self._workers = self._client.scheduler_info(n_workers=-1)["workers"]

    def members(self, wanted: Sequence[int | str]) -> list[Member]:
        """The devices on offer, or those that `wanted` names. A number is that on a device's own machine."""
        offered = self._offers()
        if not offered:
            raise DeviceError(
                f"the cluster at {self._address} has no device; add one with "
                f"`autotune worker --scheduler {self._address} --device 0`"
            )
        chosen: dict[tuple[str, Offer], None] = {}
        for text in list(map(device_text, wanted)) or [ALL]:
            if not (found := [(worker, offer) for worker, offer in offered if _matches(text, offer)]):
                names = ", ".join(sorted({offer.facts.name for _, offer in offered}))
                raise InputError(f"the cluster at {self._address} has no device {text!r:.60}; choose from {names}")
            chosen |= dict.fromkeys(found)
        sharers = Counter(_host(worker) for worker, _ in chosen)
        members = []
        for worker, offer in chosen:
            opening = partial(ClusterMeasurer, self, worker, offer.unit, sharers[_host(worker)])
            members.append(Member(Device(None, None, offer.facts), opening))
        return members

    def close(self) -> None:
        # If the scheduler has gone, Dask logs a traceback for the attempt to reconnect that this ends.
        dasks = logging.getLogger("distributed.client")
        disabled, dasks.disabled = dasks.disabled, True
        with suppress(OSError):
            self._client.close(timeout=CONNECT_SECONDS)
        dasks.disabled = disabled

    def start(self, work: Coroutine[Any, Any, Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(work, self._client.loop.asyncio_loop)

    async def call(self, worker: str, method: str, *arguments: object, seconds: float | None = None) -> Any:
        request = pickle.dumps((method, arguments))
        try:
            async with asyncio.timeout(seconds):
                # The scheduler would try for half a minute to reach a worker that it knows to be gone.
                if seconds and not await self._client.nthreads([worker]):
                    raise ConnectionError
                replies = await self._client.run(answer, request, workers=[worker])
        except Exception as error:
            # Dask has many ways to say that a connection broke, and more once the scheduler has gone.
            if self._client.status == "running" and not isinstance(error, OSError):
                raise DeviceError(f"the worker at {worker} failed ({error!r:.200}); see its output") from None
            raise Lost(f"the worker at {worker} does not answer through {self._address}") from None
        if isinstance(reply := pickle.loads(replies[worker]), Exception):
            raise reply
        return reply

    def _offers(self) -> list[tuple[str, Offer]]:
        asked = {}
        for worker, about in sorted(self._workers.items()):
            if about.get("autotune") == PROTOCOL_DIGEST:
                asked[worker] = self.start(self.call(worker, "offers", seconds=CONNECT_SECONDS))
            elif "autotune" in about:
                log.warning("Leaving out the worker at %s, which has another release of autotune", worker)
        offered = []
        for worker, reply in asked.items():
            try:
                offered += [(worker, offer) for offer in reply.result()]
            except DeviceError as error:
                log.warning("Left out, since %s. The scheduler must be able to reach its --host and --port", error)
        return offered


class ClusterMeasurer:
    """The `Measurer` of a device on a cluster. A `LocalMeasurer` there does the work."""

    def __init__(self, cluster: Cluster, worker: str, unit: str, sharers: int, timeouts: Timeouts) -> None:
        self.unit, self.overlaps, self.capacity = unit, False, 1
        self._cluster, self._worker, self._name = cluster, worker, uuid.uuid4().hex
        self._ended, self._cause = asyncio.Event(), ""
        with suppress(DeviceError):  # Its first use raises that again.
            self.overlaps, self.capacity = self._ask("open", unit, timeouts, sharers, seconds=SILENCE_SECONDS).result()
        cluster.start(self._keep_alive())

    def build(self, plan: Plan) -> list[Future[Any]]:
        return [self._ask("build", plan)]

    def cancel_builds(self, keep: Sequence[Plan]) -> None:
        with suppress(DeviceError):
            self._ask("cancel_builds", keep).result()

    def measure(self, problem: Tunable, plan: Plan, cutoff_us: float, deadline: float = math.inf) -> Future[Outcome]:
        async def outcome() -> Any:
            under_way = not self._ended.is_set()
            try:
                return await self._call("measure", problem, plan, cutoff_us, deadline - time.monotonic())
            except Lost:
                if under_way:
                    return Outcome(Status.INTERRUPTED, self._cause)
                raise

        return self._cluster.start(outcome())

    def hold_round(self, problem: Tunable, plans: Sequence[Plan], deadline: float = math.inf) -> RoundTimes:
        held: Future[RoundTimes] = self._ask("hold_round", problem, plans, deadline - time.monotonic())
        return held.result()

    def ceilings(self) -> Ceilings | None:
        measured: Future[Ceilings | None] = self._ask("ceilings")
        return measured.result()

    def forget(self, problem: Tunable) -> None:
        self._ask("forget", problem).result()

    def close(self) -> None:
        async def closing() -> None:
            with suppress(DeviceError):
                await self._call("close", seconds=CONNECT_SECONDS)
            self._ended.set()

        self._cluster.start(closing()).result()

    def _ask(self, method: str, *arguments: object, seconds: float | None = None) -> Future[Any]:
        return self._cluster.start(self._call(method, *arguments, seconds=seconds))

    async def _call(self, method: str, *arguments: object, seconds: float | None = None) -> Any:
        """Calls the worker. Once one call has found it lost, all others fail too, even those that are under way."""
        if not self._ended.is_set():
            call = self._cluster.call(self._worker, method, self._name, *arguments, seconds=seconds)
            reply, ended = asyncio.create_task(call), asyncio.create_task(self._ended.wait())
            await asyncio.wait([reply, ended], return_when=asyncio.FIRST_COMPLETED)
            ended.cancel()
            if not reply.cancel():
                try:
                    return reply.result()
                except Lost as error:
                    self._cause = str(error)
                    self._ended.set()
        raise Lost(f"{self._cause}; once it is back, the same command resumes")

    async def _keep_alive(self) -> None:
        with suppress(DeviceError):
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._ended.wait(), RENEW_SECONDS)
                await self._call("renew", seconds=SILENCE_SECONDS)


def _matches(text: str, offer: Offer) -> bool:
    if (part := name_part(text)) is None:
        return int(text) == offer.index
    return text.lower() == ALL or text == offer.unit or part in f"{offer.facts.name}\n{offer.platform}".lower()


def _host(worker: str) -> str:
    return worker.rpartition(":")[0]
