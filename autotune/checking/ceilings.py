"""Measures the two ceilings of a roofline, on any runner and in a fraction of a second."""

import struct
from collections.abc import Iterable, Iterator

from autotune.algorithms import sources
from autotune.checking.noise import Noise
from autotune.plans.facts import Facts
from autotune.plans.plan import Buffer, Launch, Plan, Program, Role
from autotune.problems.precisions import PRECISIONS
from autotune.runners.base import Runner

LINKS, ITEMS = 16, 256
#: The work grows until a launch takes this long, so that one rule serves a GPU, a phone and a simulator.
ENOUGH_US = 2000
#: Far past any cache.
MAX_COPY_BYTES = 2**29
NAME = "ceiling"


def measure_ceilings(runner: Runner, facts: Facts) -> tuple[float, float]:
    """Float32 operations a second, and bytes read plus written a second. It may raise `Failure`."""
    return measure_arithmetic(runner, facts), _rate(runner, copies(facts))


def measure_arithmetic(runner: Runner, facts: Facts) -> float:
    """Float32 operations a second."""
    (vector, chains), items = _chains(facts), min(ITEMS, facts.max_work_items)

    def plans() -> Iterator[tuple[Plan, int]]:
        for repeats in (2**power for power in range(8)):
            groups = facts.compute_units * repeats
            floats = groups * items * vector
            values = struct.pack("<f", 0.999), struct.pack("<i", repeats)
            launch = Launch(_program(facts), "arithmetic", (groups,), (items,), ("tensor", *values))
            yield _on_noise(facts, floats, launch), 2 * floats * chains * LINKS * repeats

    return _rate(runner, plans())


def copies(facts: Facts) -> Iterator[tuple[Plan, int]]:
    """Ever larger copies, each with the bytes that it reads plus writes."""
    items = min(ITEMS, facts.max_work_items)
    size = 32 * items
    while size <= min(MAX_COPY_BYTES, facts.max_buffer_bytes // 2, facts.memory_bytes // 16):
        launch = Launch(_program(facts), "copy", (size // 16 // items,), (items,), ("tensor", "target"))
        yield _on_noise(facts, size // 4, launch, Buffer("target", Role.SCRATCH, size)), 2 * size
        size *= 4


def _chains(facts: Facts) -> tuple[int, int]:
    """The width and the number of independent sums."""
    # Seven wide chains and two constants fill the registers of AVX2, and nearly those of NEON.
    return (16, 7) if facts.own.profile == "cpu" else (1, 16)


def _program(facts: Facts) -> Program:
    vector, chains = _chains(facts)
    defines = sources.device_defines(facts) | {"VECTOR": vector, "CHAINS": chains, "LINKS": LINKS}
    return sources.program("device/ceilings.cl", defines)


def _on_noise(facts: Facts, floats: int, launch: Launch, *others: Buffer) -> Plan:
    filling = Noise(floats, 1, 1.0, PRECISIONS["fp32"]).plan(facts).launches
    return Plan((Buffer("tensor", Role.PREPARED, 4 * floats), *others), filling, (launch,))


def _rate(runner: Runner, growing: Iterable[tuple[Plan, int]]) -> float:
    """Work a second, for the first Plan that takes long enough, or else the last."""
    rate = 0.0
    for plan, work in growing:
        runner.load(NAME, plan, {}, {})
        runner.run(NAME)
        time_us = min(runner.time([NAME], samples=5, repeats=1))
        runner.release(NAME)
        rate = 1e6 * work / max(time_us, 1e-3)
        if time_us > ENOUGH_US:
            break
    return rate
