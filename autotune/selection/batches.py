"""Selects for many problems at once. Their programs are built in parallel, while the first are being checked."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache as memoised

import pyopencl as cl

from autotune.algorithms import ALGORITHMS
from autotune.checking import support_plans
from autotune.common import documents, paths
from autotune.devices.building import Builds
from autotune.plans.plan import Plan
from autotune.problems.tunable import Tunable
from autotune.runners import cache
from autotune.runners.workers.builders import MAX_BUILDERS
from autotune.selection.choice import Choice, Pick
from autotune.selection.selector import Selector
from autotune.store import stamp

#: About how many programs a new layer needs: its kernel, and one that packs its weights.
PROGRAMS_FOR_A_LAYER = 2


@dataclass(frozen=True)
class Batch:
    """The arguments of `Selector.select` for each of a network's layers."""

    selector: Selector
    problems: Sequence[Tunable]
    exact: bool = False
    dynamic_shape: bool = False
    context: cl.Context | None = None
    #: What errors call each layer, if anything.
    names: Sequence[str] = field(default=())

    def __post_init__(self) -> None:
        # A network's dynamic-shape programs serve a size only until it is specialised, so one for all sizes is best.
        if self.selector.aligned:
            object.__setattr__(self, "selector", replace(self.selector, aligned=False))

    @contextmanager
    def building(self, workers: int = MAX_BUILDERS) -> Iterator[Builds]:
        """The argument of `propose` and `check`. If these problems were never built, its workers start now."""
        device = self.selector.device
        key = "built", device.facts.name, device.facts.driver, repr(list(self.problems))
        is_new = not (self.dynamic_shape or device.handle is None or cache.has(key, paths.build_cache()))
        with closing(Builds(device, self.selector.launcher, workers)) as builds:
            if is_new:
                builds.expect(PROGRAMS_FOR_A_LAYER * len(set(self.problems)))
            yield builds
        if is_new:
            cache.put(key, b"", paths.build_cache())

    def propose(self, picks: Sequence[Pick | None] = (), builds: Builds | None = None) -> list[Choice]:
        """Each problem's first choice that is not known to fail its check. Its own of `picks` comes first.

        Without any, the guesses of an earlier process take one look-up if nothing has changed since.
        Workers that have started begin on each choice while the next is looked for.
        """
        key, stored = None if picks else self._key(), b""
        if key and (stored := cache.get(key) or b""):
            picks = [pick and Pick(*pick) for pick in json.loads(stored)]
        found: dict[tuple[Tunable, str], Choice] = {}
        keys = [(problem, repr(picks and picks[number])) for number, problem in enumerate(self.problems)]
        for number, problem in enumerate(self.problems):
            if keys[number] not in found:
                pick = picks[number] if picks else None
                first = pick and self.selector.refitted(problem, pick, dynamic_shape=self.dynamic_shape)
                found[keys[number]] = self._select(number, first, check=False)
                if builds and builds.workers:
                    builds.add(self._plans_to_check(number, found[keys[number]]))
        choices = [found[one] for one in keys]
        if key and (guesses := json.dumps([None if one.winner else one.pick for one in choices]).encode()) != stored:
            cache.put(key, guesses)
        return choices

    def check(
        self, proposed: Sequence[Choice], also: Sequence[Plan], show: Callable[[float], None], builds: Builds
    ) -> list[Choice]:
        """The proposed choices once they have passed their checks, or the next that do. `also` are only built."""
        firsts = {id(choice): number for number, choice in reversed(list(enumerate(proposed)))}
        needs = {n: plans for n in sorted(firsts.values()) if (plans := self._plans_to_check(n, proposed[n]))}
        builds.add([*(plan for own in needs.values() for plan in own), *also])
        builds.finish()
        checked, batch = dict(enumerate(proposed)), self._on_one_runner()
        for done, (number, own) in enumerate(needs.items()):
            for built in builds.waiting_for(own):
                show((built + done / len(needs)) / 2)
            checked[number] = batch._select(number, proposed[number], check=True)
        for built in builds.waiting_for(also):
            show((built + 1) / 2)
        return [checked[firsts[id(choice)]] for choice in proposed]

    def _plans_to_check(self, number: int, choice: Choice) -> list[Plan]:
        """All that the check of a choice runs. There are none if it has passed."""
        problem, facts = self.problems[number], self.selector.device.facts
        is_due = choice.checked_error is None or problem.pruned
        return support_plans(problem.dense, facts, choice.plan) if is_due else []

    def _on_one_runner(self) -> "Batch":
        """A batch whose checks share their launcher's runner, so that each can use the memory of those before it."""
        if not (launcher := self.selector.launcher):
            return self
        shared = replace(launcher, runner=memoised(launcher.runner))
        return replace(self, selector=replace(self.selector, launcher=shared))

    def _select(self, number: int, first: Choice | None, *, check: bool) -> Choice:
        naming: AbstractContextManager[None] = documents.context(self.names[number]) if self.names else nullcontext()
        with naming:
            return self.selector.select(
                self.problems[number],
                exact=self.exact,
                dynamic_shape=self.dynamic_shape,
                check=check,
                context=self.context,
                first=first,
            )

    def _key(self) -> tuple[str, ...]:
        """All that the guesses depend on. A stale one could only be slower, since it is fitted and checked as ever."""
        selector = self.selector
        known = _installed(), list(ALGORITHMS), [(str(location), stamp(location)) for location in selector.locations]
        asked = selector.device.facts, selector.limits, selector.preparing, selector.launcher_name
        return "guesses", repr((known, asked, self.dynamic_shape, list(self.problems)))


@memoised
def _installed() -> tuple[str, int]:
    """Changes with the files that guesses come from."""
    folders = paths.PACKAGE / "algorithms", paths.PACKAGE / "selection", paths.packaged("search_spaces")
    files = (file for folder in folders for file in folder.rglob("*") if file.suffix in (".py", ".json", ".yaml"))
    return str(paths.PACKAGE), max(file.stat().st_ctime_ns for file in files)
