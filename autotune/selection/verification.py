"""Checks a Plan against the reference before its first use, and remembers the answer in the cache."""

import math
import struct
from contextlib import nullcontext

import pyopencl as cl

from autotune.checking import ReferenceChecker
from autotune.common.errors import DeviceError
from autotune.devices import Device
from autotune.plans.facts import Facts
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan
from autotune.problems.tunable import Tunable
from autotune.runners import cache
from autotune.runners.base import Launcher


def advice(failure: Failure) -> str:
    if failure.status == Status.INVALID:
        return "update the driver, or report this with the output of autotune check"
    return "check the free disk space, the free device memory and the driver"


def _key(problem: Tunable, plan: Plan, facts: Facts, launcher: Launcher | None = None) -> tuple[str, ...]:
    key = "error on noise and structured data", facts.name, facts.driver, problem.id, plan.digest
    return (*key, launcher.name) if launcher else key


def remembered_error(problem: Tunable, plan: Plan, facts: Facts, launcher: Launcher | None = None) -> float | None:
    """What `verify` gave for the Plan, or None if it was never checked."""
    stored = cache.get(_key(problem, plan, facts, launcher))
    return float(struct.unpack("<d", stored)[0]) if stored else None


def verify(
    problem: Tunable, plan: Plan, device: Device, context: cl.Context | None, launcher: Launcher | None = None
) -> float:
    """The Plan's error, which is infinite if its output is wrong or past the budget.

    If it cannot be built or run, that is raised as a `Failure` and not remembered: a full disk may be the cause.
    """
    with nullcontext(launcher.runner()) if launcher else device.runner(context) as runner:
        try:
            checker = ReferenceChecker(runner, problem, device.facts)
        except Failure as failure:
            raise DeviceError(f"cannot check a kernel for {problem} ({failure}); {advice(failure)}") from None
        try:
            error = checker.verify("candidate", plan)
        except Failure as failure:
            if failure.status not in (Status.WRONG, Status.INEXACT):
                raise
            error = math.inf
    cache.put(_key(problem, plan, device.facts, launcher), struct.pack("<d", error))
    return error
