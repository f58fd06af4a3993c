"""Finds a device's features by running a small Plan for each in a worker, and remembers the answers."""

import contextlib
import dataclasses
import struct
from collections.abc import Callable, Sequence
from functools import cache as memoised
from functools import partial

import numpy as np

from autotune.algorithms import sources
from autotune.algorithms.dot_products import dot_probes
from autotune.algorithms.matrix.probes import matrix_probes
from autotune.algorithms.probe import Probe
from autotune.common.errors import DeviceError
from autotune.plans.facts import Facts
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Buffer, Launch, Plan, Role
from autotune.runners import cache, control
from autotune.runners.base import Runner, Timeouts, Worker
from autotune.runners.remote.links import Unreachable

TIMEOUTS = Timeouts(build=30, run=10)
#: A probe's answers. REFUSED means that the driver would not launch it.
PASSED, FAILED, REFUSED = b"passed", b"failed", b"refused"
#: The largest work-group of a kernel that is not tuned. A tuned one that the driver refuses only loses its trial.
UNTUNED_ITEMS = 256


@memoised
def all_probes() -> tuple[Probe, ...]:
    return (_half(), _prefetch(), *matrix_probes(), *dot_probes())


def _prefetch() -> Probe:
    launch = Launch(sources.program("device/probe_prefetch.cl", {}), "probe_prefetch", (1,), (1,), ("output",))
    plan = Plan((Buffer("output", Role.OUTPUT, 4),), (), (launch,))
    return Probe("prefetch", plan, np.int32(1).tobytes(), lambda facts: facts.profile == "cpu")


def _half() -> Probe:
    # Every step is exact in half, so it does not matter how a device rounds.
    a, b, c = operands = np.array([[1.5, -2, 0.25, 12], [3, 0.5, -8, 10], [0.125, 7, 1, -20]], np.float16)
    expected = (a * b + c + np.roll(a * b + c, -1)).astype(np.float32).tobytes()
    buffers = Buffer("operands", Role.CONSTANT, 24, operands.tobytes()), Buffer("output", Role.OUTPUT, 16)
    launch = Launch(sources.program("device/probe_half.cl", {}), "probe_half", (1,), (1,), ("operands", "output"))
    return Probe("half", Plan(buffers, (), (launch,)), expected)


def _work_group(items: int) -> Probe:
    launch = Launch(sources.program("device/probe_work_group.cl", {}), "probe_work_group", (1,), (items,), ("output",))
    plan = Plan((Buffer("output", Role.OUTPUT, 4),), (), (launch,))
    return Probe(f"{items} work-items", plan, struct.pack("<I", items))


def probed(facts: Facts, worker: Callable[[Timeouts], Worker], probes: Sequence[Probe] | None = None) -> Facts:
    """The facts with the names of the probes that the device passes, and with its true limit on work-groups."""
    facts = dataclasses.replace(facts, features=())
    with contextlib.closing(_Prober(facts, worker)) as prober:
        for probe in all_probes() if probes is None else probes:
            if probe.worth_trying(facts) and prober.answer(probe) == PASSED:
                facts = dataclasses.replace(facts, features=(*facts.features, probe.name))
        return dataclasses.replace(facts, max_work_items=_work_group_limit(facts, prober))


def _work_group_limit(facts: Facts, prober: "_Prober") -> int:
    """Finds the largest work-group that a driver takes. Rusticl 22.3 reports 1024, and allows any kernel only 32."""
    items = min(facts.max_work_items, UNTUNED_ITEMS)
    if prober.answer(_work_group(items)) == REFUSED:
        while items := items // 2:
            if prober.answer(_work_group(items)) == PASSED:
                return items
    return facts.max_work_items


class _Prober:
    """Answers probes from the cache, and starts a worker only for those that are not there."""

    def __init__(self, facts: Facts, worker: Callable[[Timeouts], Worker]) -> None:
        self._facts, self._new_worker = facts, worker
        self._worker: Worker | None = None
        self._can_open = True

    def answer(self, probe: Probe) -> bytes | None:
        """Returns a probe's answer, or None if that cannot be found out just now."""
        key = "probe", self._facts.name, self._facts.driver, probe.plan.digest, probe.expected.hex()
        if (answer := cache.get(key)) or not self._can_open:
            return answer
        try:
            self._worker = self._worker or self._new_worker(TIMEOUTS)
            answer = _answer(probe, self._worker) or _answer(probe, self._worker)
        except Unreachable:
            raise
        except DeviceError:
            self._can_open = False
        if answer:
            cache.put(key, answer)
        return answer

    def close(self) -> None:
        if self._worker:
            self._worker.close()


def run_probe(probe: Probe, runner: Runner) -> None:
    """Runs a probe, and raises a `Failure` unless it passes. After one, the runner's memory cannot be trusted."""
    (output,) = (buffer for buffer in probe.plan.buffers if buffer.role == Role.OUTPUT)
    runner.allocate("output", output.size)
    runner.load("probe", probe.plan, {output.name: "output"}, {})
    runner.run("probe")
    if runner.overruns("probe") or runner.read("output", [0], output.size) != probe.expected:
        raise Failure(Status.WRONG, "it did not give the expected bytes")


def _answer(probe: Probe, runner: Worker) -> bytes | None:
    """Runs a probe and returns its answer, or None if it was interrupted and so shows nothing."""
    try:
        run_probe(probe, runner)
    except Failure as failure:
        if failure.status == Status.WRONG:
            runner.restart()
        status = control.confirmed(failure, partial(control.run_once, runner)).status
        return {Status.INTERRUPTED: None, Status.INVALID: REFUSED}.get(status, FAILED)
    return PASSED
