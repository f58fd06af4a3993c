"""The final round: a problem's fastest configurations are timed again, interleaved, to decide their order."""

import itertools
import math
from collections.abc import Callable

from autotune.plans.facts import Facts
from autotune.plans.outcome import Outcome
from autotune.problems.tunable import Tunable
from autotune.selection.fitting import Candidate
from autotune.store import Measurement, Round
from autotune.tuning.measurer import Measurer

#: How many of the fastest configurations take part.
FINALISTS = 4

Finalists = list[tuple[Measurement, Candidate]]


def that_fit(finalists: Finalists, facts: Facts) -> Finalists:
    """The finalists that fit in half of the device's memory, since all are loaded at once."""
    sizes = itertools.accumulate(found.workspace_bytes + found.prepared_bytes for found, _ in finalists)
    return finalists[: max(1, sum(size <= facts.memory_bytes / 2 for size in sizes))]


def hold_final_round(
    measurer: Measurer,
    problem: Tunable,
    finalists: Finalists,
    after_failure: Callable[[Candidate, Outcome], Finalists],
    deadline: float = math.inf,
) -> Round | None:
    """Times the finalists together. If one fails, `after_failure` records that and gives those to start over with.

    None if there are none left.
    """
    while finalists:
        held = measurer.hold_round(problem, [candidate.plan for _, candidate in finalists], deadline)
        if isinstance(held, list):
            times = {found.id: time_us for (found, _), time_us in zip(finalists, held, strict=True)}
            return Round(unit=measurer.unit, times=times)
        number, failure = held
        finalists = after_failure(finalists[number][1], failure.outcome)
    return None
