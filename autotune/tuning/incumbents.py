"""The configurations that the library uses for a problem before a run.

A tuned result serves before any other. So these are measured too, even if the run's options leave them out of its
search. Otherwise the best of a narrow search could replace a much faster kernel.
"""

import dataclasses
from collections.abc import Iterable, Iterator

from autotune.problems.limits import Limits
from autotune.problems.tunable import Tunable
from autotune.selection import Choice, Selector
from autotune.selection.fitting import Candidate


class Incumbents:
    """The configurations that the library uses today, which a search must beat.

    `Conv2d` and `conv2d` may each have their own, with no limits and with the run's, under the device's own profile.
    """

    def __init__(self, problem: Tunable, selector: Selector, failed: Iterable[str]) -> None:
        """Finds the incumbents. `failed` has the digests of the Plans that are known to fail."""
        device = dataclasses.replace(selector.device, facts=selector.device.facts.own)
        self._dropped = set(failed)
        #: For each kind of caller: what serves it, and what would serve in its place.
        self._serving: list[Choice | None] = []
        self._fallbacks: list[Iterator[Choice]] = []
        for limits in dict.fromkeys((Limits(), selector.limits)):
            for preparing in (False, True):
                caller = dataclasses.replace(selector, device=device, limits=limits, preparing=preparing)
                self._fallbacks.append(filter(self._may_serve, caller.choices(problem)))
                self._serving.append(first := next(self._fallbacks[-1], None))
                if not (first and first.winner):  # Guesses are slow to make, and seldom differ between the two calls.
                    break

    def __iter__(self) -> Iterator[Candidate]:
        return iter({one.plan.digest: one for one in self._serving if one}.values())

    def drop(self, digest: str, *, fall_back: bool) -> None:
        """Gives a Plan up. With `fall_back`, the library's next choice takes its place."""
        self._dropped.add(digest)
        for number, choice in enumerate(self._serving):
            if choice and choice.plan.digest == digest:
                self._serving[number] = next(self._fallbacks[number], None) if fall_back else None

    def _may_serve(self, choice: Choice) -> bool:
        return choice.plan.digest not in self._dropped
