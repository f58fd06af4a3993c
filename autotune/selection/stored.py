"""Which of a problem's stored results can serve it with today's kernels."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from autotune.selection.fitting import Candidate, Fitter
from autotune.store import Winner
from autotune.store.ranking import in_order


@dataclass(frozen=True)
class StoredCandidate(Candidate):
    """A stored result, with the Plan that its configuration gives today."""

    winner: Winner
    #: The same configuration for the problem that was measured.
    as_measured: Candidate

    @property
    def is_borrowed(self) -> bool:
        """Whether it was measured with another epilogue."""
        return self.as_measured.plan is not self.plan

    @property
    def outdated(self) -> bool:
        """Whether another Plan was measured, so that the stored time, error and workspace may no longer hold."""
        return self.as_measured.plan.digest != self.winner.measurement.digest

    @property
    def verified(self) -> bool:
        """Whether the stored check holds: it was made with this Plan and this driver."""
        return self.plan.digest == self.winner.measurement.digest and self.winner.other_driver is None


def usable(
    fitter: Fitter,
    results: Iterable[Winner],
    has_failed: Callable[[StoredCandidate], bool],
    runners_up: Callable[[], list[Winner]] = list,
    order: Callable[[Iterable[Winner]], list[Winner]] = in_order,
    variant: Fitter | None = None,
) -> Iterator[StoredCandidate]:
    """The results that are still valid, within the limits and not known to fail, the best first.

    Once a result has failed, the `runners_up` of its algorithm join the others. They are slow to read, so that is
    done only then. A caller that checks each result as it comes may find the failure itself.
    With a `variant`, the results of `fitter`'s problem are planned for that one's.
    """
    waiting = order(results)
    seen, failed_algorithms = {winner.measurement.id for winner in waiting}, set()
    while waiting:
        found = (winner := waiting.pop(0)).measurement
        if not fitter.limits.allow(0, math.inf if found.error is None else found.error):
            continue
        if not (candidate := fitter.instantiate(found.algorithm, found.config, measured=True)):
            continue
        if not (served := variant.instantiate(found.algorithm, found.config, measured=True) if variant else candidate):
            continue
        stored = StoredCandidate(served.algorithm, served.plan, winner, candidate)
        if not has_failed(stored):
            yield stored
        if found.algorithm not in failed_algorithms and has_failed(stored):
            failed_algorithms.add(found.algorithm)
            others = (other for other in runners_up() if other.measurement.algorithm == found.algorithm)
            waiting = order([*waiting, *(other for other in others if other.measurement.id not in seen)])
