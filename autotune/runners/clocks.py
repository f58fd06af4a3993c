"""Chooses between event times and the wall clock. Some drivers' event times are zero, or are not nanoseconds."""

import logging
import struct

from autotune.plans.facts import Facts
from autotune.runners import cache
from autotune.runners.base import Runner
from autotune.runners.opencl.stopwatch import MAX_SPIN_ITERATIONS, spinning

#: For a kernel that runs this long, the host's overhead is negligible.
LONG_US = 20_000
#: The most launches in one sample that is timed by the wall clock.
WALL_LAUNCHES = 200
#: The clocks agree if, within this many tries, their times differ by less than this factor.
TOLERANCE, TRIES = 1.5, 4
NAME = "clocks.spin"

log = logging.getLogger("autotune")


def choose_clock(runner: Runner, facts: Facts) -> None:
    """Makes the runner use the wall clock if the events disagree with it. Only agreement is cached."""
    key = "events agree", facts.name, facts.driver
    if runner.wall_clock or cache.get(key):
        return
    if _events_agree(runner):
        cache.put(key, b"yes")
    else:
        runner.wall_clock = True
        log.warning("The event times of %s disagree with the wall clock, so the wall clock is used", facts.name)


def repeats_for(runner: Runner, pass_us: float, launches: int, sample_us: float, most_launches: int) -> int:
    """How many passes make a sample of about `sample_us`. With the wall clock, samples are longer."""
    if runner.wall_clock:
        sample_us, most_launches = LONG_US, WALL_LAUNCHES
    return max(1, min(round(sample_us / max(pass_us, 1)), most_launches // launches))


def spin_for(runner: Runner, name: str, least_us: float) -> int:
    """Loads a spin kernel that runs for at least `least_us`, and returns its number of iterations."""
    iterations = 1024
    while True:
        runner.load(name, spinning(struct.pack("<i", iterations)), {}, {})
        # The first launch may include a compilation, as it does on PoCL.
        time_us = min(runner.run(name)[1] for _ in range(2))
        if time_us >= least_us or iterations >= MAX_SPIN_ITERATIONS:
            return iterations
        iterations = min(int(iterations * min(16, 1.3 * least_us / max(time_us, 1))), MAX_SPIN_ITERATIONS)


def _events_agree(runner: Runner) -> bool:
    """Times a spin kernel by both clocks. Other work can only add time, so each clock's minimum is compared."""
    times: dict[bool, list[float]] = {True: [], False: []}
    try:
        runner.wall_clock = True
        spin_for(runner, NAME, LONG_US)
        for _ in range(TRIES):
            for runner.wall_clock, found in times.items():
                found.append(runner.run(NAME)[1])
            if 1 / TOLERANCE < min(times[False]) / min(times[True]) < TOLERANCE:
                return True
        return False
    finally:
        runner.wall_clock = False
        runner.release(NAME)
