"""Times the selected kernels again: each layer alone, and all of them in the network's order."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from autotune.checking import ReferenceChecker
from autotune.common.errors import DeviceError
from autotune.devices import Device
from autotune.plans.facts import Facts
from autotune.plans.outcome import Failure, Status
from autotune.runners.base import Runner
from autotune.runners.clocks import choose_clock, repeats_for
from autotune.runners.locks import DeviceLock
from autotune.selection import Choice

#: A sample repeats its work until it lasts this long, up to a number of launches.
SAMPLE_US, SAMPLE_LAUNCHES = 2000, 60
SAMPLES = 9


@dataclass(frozen=True)
class Timing:
    time_us: float
    with_preparing_us: float
    error: float


def time_network(choices: Sequence[Choice], counts: Sequence[int], device: Device) -> tuple[list[Timing], float]:
    """Each layer's timing alone, and the microseconds of one pass over all, repeats included.

    In the pass every layer has its own weights and tensors, so they do not stay in the cache as they do alone.
    """
    with DeviceLock(device.hardware), device.runner() as runner:
        return _time_network(choices, counts, runner, device.facts)


def median_us(runner: Runner, names: list[str], guess_us: float, launches: int, *, prepare: bool = False) -> float:
    """The median time of one pass over some loaded Plans, which takes about `guess_us` and that many launches."""
    repeats = repeats_for(runner, guess_us, launches, SAMPLE_US, SAMPLE_LAUNCHES)
    samples = max(3, min(SAMPLES, 600 // (launches * repeats)))
    return statistics.median(runner.time(names, samples=samples, repeats=repeats, prepare=prepare))


def _time_network(
    choices: Sequence[Choice], counts: Sequence[int], runner: Runner, facts: Facts
) -> tuple[list[Timing], float]:
    timings, order, launches = [], [], 0
    choice = choices[0]
    try:
        choose_clock(runner, facts)
        for number, (choice, count) in enumerate(zip(choices, counts, strict=True)):
            plan, names = choice.plan, [f"{number}.{copy}" for copy in range(count)]
            checker = ReferenceChecker(runner, choice.algorithm.problem, facts)
            for name in names:
                checker.load(name, plan)
                _, guess_us = checker.run_poisoned(name)
            error = checker.check(names[-1])
            checker.release()  # The loaded Plans keep alive the tensors that they use.
            alone = median_us(runner, names[:1], guess_us, len(plan.launches))
            preparing = median_us(runner, names[:1], guess_us, len(plan.launches) + len(plan.prepare), prepare=True)
            timings.append(Timing(alone, preparing, error))
            order += names
            launches += count * len(plan.launches)
        return timings, median_us(runner, order, math.inf, launches)
    except Failure as failure:
        if failure.status == Status.INTERRUPTED:
            raise DeviceError(f"the timing was cut short ({failure.reason}); run the command again") from None
        raise DeviceError(f"{choice.algorithm.problem} failed ({failure}); tune it again with --fresh") from None
