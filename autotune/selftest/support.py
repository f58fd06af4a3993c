"""Cases for the kernels that tuning relies on: the probes, the clocks and the ceilings."""

from collections.abc import Iterator
from functools import partial

from autotune.checking.ceilings import measure_ceilings
from autotune.devices.probing import all_probes, run_probe
from autotune.plans.facts import Facts
from autotune.runners.base import Runner
from autotune.runners.clocks import choose_clock
from autotune.selftest.cases import Case


def support_cases(facts: Facts) -> Iterator[Case]:
    for probe in all_probes():
        absent = "the device does not have it"
        yield Case("probe", probe.name, partial(run_probe, probe) if probe.name in facts.features else absent)
    yield Case("timing", "clocks and ceilings", partial(_timing, facts))


def _timing(facts: Facts, runner: Runner) -> None:
    choose_clock(runner, facts)
    measure_ceilings(runner, facts)
