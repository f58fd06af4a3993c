"""Tells a Plan's own failure from that of the machine, by trying a trivial kernel that cannot be at fault.

A compiler that has no room for its files fails or crashes just as it does on a bad kernel. Such a failure must not be
remembered, or it would bar a good kernel for ever.
"""

import dataclasses
import errno
import os
import uuid
from collections.abc import Callable

from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan
from autotune.runners.base import Runner
from autotune.runners.opencl.stopwatch import spinning

#: What the operating system says when a resource has run out. There may still be enough for the trivial kernel.
SHORTAGES = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EMFILE)]


def confirmed(failure: Failure, attempt: Callable[[Plan], None]) -> Failure:
    """The failure itself, or an interruption if the machine is at fault. `attempt` builds or runs a Plan."""
    if failure.status not in (Status.BUILD_FAILED, Status.CRASHED):
        return failure
    if any(words in failure.reason for words in SHORTAGES):
        return Failure(Status.INTERRUPTED, failure.reason)
    try:
        attempt(_uncached_plan())
    except Failure:
        return Failure(Status.INTERRUPTED, f"even a trivial kernel fails just now: {failure.reason}")
    return failure


def run_once(runner: Runner, plan: Plan) -> None:
    runner.load("control", plan, {}, {})
    runner.run("control")
    runner.release("control")


def _uncached_plan() -> Plan:
    """A trivial Plan whose source is new each time, so that no cache can stand in for the compiler."""
    plan = spinning(bytes(4))
    (launch,) = plan.launches
    source = f"{launch.program.source}\ntypedef int control_{uuid.uuid4().hex};\n"
    launch = dataclasses.replace(launch, program=dataclasses.replace(launch.program, source=source))
    return dataclasses.replace(plan, launches=(launch,))
