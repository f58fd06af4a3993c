"""The four steps of the selection: tuned, shipped, nearest and default."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyopencl as cl

from autotune import store
from autotune.algorithms import ALGORITHMS, Space, check_size, packaged_spaces
from autotune.algorithms.matrix.instructions import instructions_of
from autotune.common import paths
from autotune.common.errors import AutotuneError, DeviceError, NotTunedError
from autotune.devices import Device
from autotune.migrations.facts import without_release
from autotune.plans.facts import Facts
from autotune.plans.outcome import Failure
from autotune.plans.plan import Plan
from autotune.problems.convolution import Problem
from autotune.problems.limits import Limits
from autotune.problems.tunable import Tunable
from autotune.runners.base import Launcher
from autotune.selection.choice import Choice, Guess, Pick, Source
from autotune.selection.cost_model import packaged_model
from autotune.selection.fitting import Candidate, Fitter
from autotune.selection.neighbours import neighbours
from autotune.selection.predicted import BETWEEN_KINDS, by_predicted_time, is_overruled
from autotune.selection.shipped import may_have, opened
from autotune.selection.similar import Similar, similar_problems, without_matrix_units
from autotune.selection.snapshot import Snapshot
from autotune.selection.stored import StoredCandidate, usable
from autotune.selection.verification import Verifier, advice
from autotune.selection.warning import warn_once
from autotune.store import Winner
from autotune.store.ranking import in_order

#: How many winners of similar problems are tried before the default.
NEIGHBOURS = 3


@dataclasses.dataclass(frozen=True)
class Selector:
    device: Device
    limits: Limits
    user: "store.Store | None"
    #: The shipped results, or their file if they are to be opened only when needed.
    shipped_db: "store.Store | Path | None"
    #: Whether the weights are prepared in every call, so that their time counts.
    preparing: bool = False
    #: With one, every choice is checked through it.
    launcher: Launcher | None = None
    #: See `Fitter.aligned`.
    aligned: bool = True
    #: The Plans that could not be built or run for their check, by digest. That may pass, so it is not kept on disk.
    _unchecked: dict[str, Failure] = dataclasses.field(default_factory=dict, init=False, compare=False)

    @classmethod
    def open(cls, device: Device, limits: Limits, db: paths.Location | None, *, preparing: bool = False) -> "Selector":
        user = store.Store.existing(db) if db and not store.is_absent(db) else None
        return cls(device, limits, user, paths.packaged("results.db"), preparing)

    @property
    def shipped(self) -> "store.Store | None":
        return opened(self.shipped_db) if isinstance(self.shipped_db, Path) else self.shipped_db

    @property
    def locations(self) -> list[paths.Location]:
        """Where its databases are."""
        return [one if isinstance(one, Path) else one.database.location for one in (self.user, self.shipped_db) if one]

    @property
    def launcher_name(self) -> str:
        return self.launcher.name if self.launcher else ""

    def sizings(self) -> store.TunedSizings:
        """What the user's tuning has found for generated kernels."""
        return self.user.sizings(self.device.facts, self.launcher_name) if self.user else {}

    def select(
        self,
        problem: Tunable,
        *,
        exact: bool = False,
        dynamic_shape: bool = False,
        earlier: Sequence[Choice] = (),
        check: bool | None = None,
        context: cl.Context | None = None,
        first: Choice | None = None,
    ) -> Choice:
        """The first choice that has not failed its check. `first` is known to be that, unless it has failed since.

        With `check`, which is the default given a `context` or a launcher, it is checked now if need be.

        With `dynamic_shape`, an untuned choice gets programs that other image sizes and batches can share. The
        configurations of `earlier` choices, for other sizes, come before every other guess.
        """
        check_size(problem, self.device.facts)
        budget = self.limits.error_budget(problem)
        rejected, obstacle = "", None
        check = bool(context is not None or self.launcher) if check is None else check
        for choice in itertools.chain([first] if first else [], self.choices(problem, dynamic_shape, earlier)):
            if exact and choice.source not in ("tuned", "shipped"):
                why = rejected or (f" (the nearest result is {choice.reason})" if choice.source == "nearest" else "")
                if obstacle:
                    break
                raise NotTunedError(
                    f"{problem} is not tuned on {self.device.facts.name} within these limits{why}; run autotune run"
                )
            errors = [] if choice.checked_error is None or self.launcher else [choice.checked_error]
            # A pruned layer is also checked with dense weights: zeros can hide a fault, and the caller's lie elsewhere.
            if problem.pruned or not errors:
                try:
                    error = self._error(problem.dense, choice, Verifier(self.device, self.launcher, context), check)
                except Failure as failure:
                    error, obstacle, self._unchecked[choice.plan.digest] = math.inf, obstacle or failure, failure
                errors += [] if error is None else [error]
            if all(error <= budget for error in errors):
                return dataclasses.replace(choice, checked_error=next(iter(errors), None))
            if choice.winner:
                rejected = f" (its {choice.algorithm.name} winner does not pass its check)"
        if obstacle:
            raise DeviceError(f"cannot run a kernel for {problem} ({obstacle}); {advice(obstacle)}")
        workspace = "" if (most := self.limits.max_workspace) is None else f" and a workspace of {most:g} bytes"
        raise AutotuneError(
            f"no kernel computes {problem} within an error of {budget:g}{workspace}; allow more, or tune it"
        )

    def _error(self, problem: Tunable, choice: Choice, verifier: Verifier, check: bool) -> float | None:
        """A choice's error, if that is remembered or `check` allows measuring it."""
        if not (choice.dynamic_shape and isinstance(problem, Problem)):
            error = verifier.remembered(problem, choice.plan)
            return verifier.verify(problem, choice.plan) if error is None and check else error

        def plan_for(other: Problem) -> Plan | None:
            found = self.refitted(dataclasses.replace(other, sparsity=sparsity), choice.pick, dynamic_shape=True)
            return found.plan if found else None

        sparsity, error = choice.algorithm.problem.sparsity, verifier.remembered_at_any_size(problem, choice.plan)
        error = verifier.remembered(problem, choice.plan) if error is None else error
        return verifier.verify_at_any_size(problem, choice.plan, plan_for) if error is None and check else error

    def refitted(self, problem: Tunable, pick: Pick, *, dynamic_shape: bool = False) -> Choice | None:
        """An earlier pick as a choice that is not yet checked, or None if it is not valid for this problem."""
        # Only under another class's profile must it lie in the spaces, which are slow to read.
        fitter = self.fitter(problem, None if self.device.facts.own_profile else {})
        if not (algorithm := fitter.configure(pick.algorithm, pick.config, measured=True)):
            return None
        found = fitter.planned(algorithm, dynamic_shape=dynamic_shape)
        return Choice(found.algorithm, found.plan, pick.source, pick.reason, dynamic_shape) if found else None

    def fitter(self, problem: Tunable, spaces: dict[str, Space] | None = None, *, by_name: bool = False) -> Fitter:
        """A fitter with the algorithms that are searched by default. With `by_name`, all of `spaces` that can run."""
        facts = self.device.facts
        usable = dataclasses.replace(facts, features=()) if self.limits.portable else facts
        spaces = packaged_spaces(facts.profile) if spaces is None else spaces
        searched = {
            name: space
            for name, space in spaces.items()
            if space.algorithm.runs_on(usable) and (by_name or space.algorithm.is_searched(problem, facts))
        }
        return Fitter(problem, facts, self.limits, searched, self.aligned)

    def usable(
        self,
        fitter: Fitter,
        results: Iterable[Winner],
        runners_up: Callable[[], list[Winner]] = list,
        variant: Fitter | None = None,
    ) -> Iterator[StoredCandidate]:
        """The stored results that can serve, the best first: see `stored.usable`."""
        return usable(fitter, _with_loaded_algorithm(results), self._is_rejected, runners_up, self._in_order, variant)

    def tuned(self, stored: StoredCandidate) -> Choice:
        assert self.user
        problem = stored.as_measured.algorithm.problem
        trials = self.user.trials(problem, self.tuned_under(problem))
        choice = _measured_choice(stored, "tuned", "tuned for this problem on this device")
        return dataclasses.replace(choice, trials=trials)

    def tuned_under(self, problem: Tunable) -> Facts:
        """The facts that the user's results are stored under.

        Older databases do not name a Mali or Apple driver's release. Such results serve until this release has its own.
        """
        facts, older = self.device.facts, without_release(self.device.facts)
        return facts if facts == older or not self.user or self.user.winners(problem, facts) else older

    def neighbours(self, fitter: Fitter) -> list[tuple[Candidate, str]]:
        found = neighbours(fitter, self._similar(fitter), self._has_failed)
        return [(near, why) for near, why in found if not self._has_failed(fitter.problem, fitter.facts, near)]

    def predicted(self, fitter: Fitter, *, may_defer: bool = False) -> Iterator[Guess]:
        """The candidates that the cost model can rank on this device, the fastest first.

        With `may_defer` there are none where the order by distance is the better guess: see `is_overruled`.
        """
        if not (model := packaged_model()).holds_for(fitter.facts):
            return
        similar = self._similar(fitter, BETWEEN_KINDS)
        if not (may_defer and is_overruled(model, fitter, similar)):
            ranked = by_predicted_time(fitter, model, similar, preparing=self.preparing)
            yield from (one for one in ranked if not self._has_failed(fitter.problem, fitter.facts, one.candidate))

    def _similar(self, fitter: Fitter, between_kinds: float = math.inf) -> list[Similar]:
        problem, facts = fitter.problem, fitter.facts
        near = partial(similar_problems, stores=self._stores, in_order=self._in_order, between_kinds=between_kinds)
        if facts.profile == "desktop" and (self.limits.portable or not instructions_of(facts)):
            return without_matrix_units(problem, partial(near, facts=facts))
        return near(problem, facts)

    def choices(
        self, problem: Tunable, dynamic_shape: bool = False, earlier: Sequence[Choice] = ()
    ) -> Iterator[Choice]:
        """All that `select` would try, in its order and not yet checked."""
        yield from self.measured(problem)

        # A sparse kernel is often slower than a dense one, so it serves only where it was measured.
        dense = {name: s for name, s in self.fitter(problem).spaces.items() if not s.algorithm.skips_zeros}
        fitter = self.fitter(problem, dense)
        for candidate, source, reason in self._guesses(fitter, earlier):
            plan = fitter.dynamic_plan(candidate) if dynamic_shape else candidate.plan
            yield Choice(candidate.algorithm, plan, source, reason, dynamic_shape=plan is not candidate.plan)

    def measured(self, problem: Tunable) -> Iterator[Choice]:
        """The stored results that can serve: the problem's own, then its plain layer's, then its other variants'."""
        for tuned_as in self._variants(problem.whole):
            yield from (self._measured_pruned if problem.pruned else self._measured)(problem, tuned_as)

    def has_results(self, problem: Tunable) -> bool:
        """Whether some variant of the problem has a winner on this device model. It takes no query."""
        tuned_on = (Snapshot.of(one).variants.get(problem.plain, ()) for one in self._stores_of_device)
        return any(facts.name == self.device.facts.name for devices in tuned_on for facts in devices)

    def _variants(self, problem: Tunable) -> Iterator[Tunable]:
        """The variants whose results may serve. The first two are known without reading a whole database."""
        yield from (first := dict.fromkeys((problem, problem.plain)))
        epilogues = {
            variant.epilogue
            for one in self._stores_of_device
            for plain in (problem.plain, problem.plain.dense)
            for variants in Snapshot.of(one).variants.get(plain, {}).values()
            for variant in variants
        }
        others = (dataclasses.replace(problem, epilogue=epilogue) for epilogue in epilogues)
        yield from (other for other in problem.variants_among(others) if other not in first)

    def _guesses(self, fitter: Fitter, earlier: Sequence[Choice]) -> Iterator[Guess]:
        for choice in earlier:
            if kept := fitter.instantiate(choice.algorithm.name, choice.algorithm.config):
                yield Guess(kept, choice.source, f"{choice.reason}, kept from another input size")
        yield from self.predicted(fitter, may_defer=True)
        for candidate, origin in self.neighbours(fitter)[:NEIGHBOURS]:
            yield Guess(candidate, "nearest", origin)
        yield from map(Guess.default, fitter.defaults())

    def _measured(self, served: Tunable, problem: Tunable) -> Iterator[Choice]:
        """The stored results of `problem`, planned for `served`, which differs at most in its epilogue."""
        fitter, facts = self.fitter(problem), self.device.facts
        variant = None if served == problem else self.fitter(served)
        if user := self.user:
            under = self.tuned_under(problem)

            def marked(winners: list[Winner]) -> list[Winner]:
                """Marks results that name no release as another driver's, since their check may not hold here."""
                if under.driver == facts.driver:
                    return winners
                return [dataclasses.replace(winner, other_driver=under.driver) for winner in winners]

            # Under another class's profile, the best result in its spaces may be no winner, so all results count.
            own = marked(user.ranking(problem, under).results if facts.own_profile else user.winners(problem, under))
            found = self.usable(fitter, own, lambda: marked(user.ranking(problem, under).runners_up), variant)
            yield from map(self.tuned, found)
        if self._shipped_for() and (packaged := self._shipped_with(problem)):
            winners = Snapshot.of(packaged).winners_across_drivers(problem, facts)
            runners_up = partial(packaged.across_drivers, problem, facts, lambda ranking: ranking.runners_up)
            for stored in self.usable(fitter, winners, runners_up, variant):
                measured = f"measured with driver {stored.winner.other_driver or facts.driver}"
                yield _measured_choice(stored, "shipped", f"shipped for this device model, {measured}")

    def _measured_pruned(self, served: Tunable, problem: Tunable) -> list[Choice]:
        """The results for pruned and for dense weights. A sparse kernel serves only if it beats every dense one."""
        choices = list(self._measured(served, problem))
        for choice in self._measured(served.dense, problem.dense):
            algorithm = dataclasses.replace(choice.algorithm, problem=served.forward)
            reason = f"{choice.reason}, on dense weights"
            choices.append(dataclasses.replace(choice, algorithm=algorithm, reason=reason))

        def ranking_us(choice: Choice) -> float:
            assert choice.winner
            return choice.winner.ranking_us

        to_beat = min((ranking_us(choice) for choice in choices if not choice.algorithm.skips_zeros), default=math.inf)
        kept = (choice for choice in choices if not choice.algorithm.skips_zeros or ranking_us(choice) < to_beat)
        return sorted(kept, key=lambda choice: (choice.source != "tuned", ranking_us(choice)))

    @property
    def _stores(self) -> "list[store.Store]":
        """The stores that may have results of this device model, or of a similar one."""
        return list(filter(None, (self.user, self._shipped_for(or_similar=True))))

    @property
    def _stores_of_device(self) -> "list[store.Store]":
        """The stores that may have results of this device model."""
        return list(filter(None, (self.user, self._shipped_for())))

    def _shipped_for(self, *, or_similar: bool = False) -> "store.Store | None":
        """The shipped results, unless they are known to have nothing for this device: see `may_have`."""
        file = self.shipped_db
        is_useless = isinstance(file, Path) and not may_have(file, self.device.facts, or_similar=or_similar)
        return None if is_useless else self.shipped

    def _in_order(self, winners: Iterable[Winner]) -> list[Winner]:
        ranked = in_order(winners)
        return sorted(ranked, key=lambda winner: winner.ranking_with_preparing_us) if self.preparing else ranked

    def _has_failed(self, problem: Tunable, facts: Facts, candidate: Candidate) -> bool:
        stores = filter(None, (self.user, (shipped := self._shipped_with(problem)) and Snapshot.of(shipped)))
        return any(one.has_failed(problem, facts, candidate.plan.digest) for one in stores)

    def _shipped_with(self, problem: Tunable) -> "store.Store | None":
        """The shipped results if they have any trial of the problem. That is far quicker to ask than a query."""
        shipped = self._shipped_for(or_similar=True)
        return shipped if shipped and problem in Snapshot.of(shipped).searched else None

    def _is_rejected(self, stored: StoredCandidate) -> bool:
        """Whether today's Plan has failed a trial, or a check before first use."""
        problem, facts = stored.algorithm.problem, self.device.facts
        if stored.verified and not self.launcher:
            return self.user is not None and self.user.has_failed(problem, facts, stored.plan.digest)
        measured = stored.as_measured
        return (
            stored.plan.digest in self._unchecked
            or Verifier(self.device, self.launcher).remembered(problem.dense, stored.plan) == math.inf
            or self._has_failed(problem, facts, stored)
            or (stored.is_borrowed and self._has_failed(measured.algorithm.problem, facts, measured))
        )


def _measured_choice(stored: StoredCandidate, source: Source, reason: str) -> Choice:
    reason += ", with another epilogue" * stored.is_borrowed + ", before its kernel changed" * stored.outdated
    error = stored.winner.measurement.error if stored.verified else None
    return Choice(stored.algorithm, stored.plan, source, reason, checked_error=error, stored=stored)


def _with_loaded_algorithm(results: Iterable[Winner]) -> Iterator[Winner]:
    for winner in results:
        if winner.measurement.algorithm in ALGORITHMS:
            yield winner
        else:
            warn_once(
                f"the stored winners of the algorithm {winner.measurement.algorithm!r:.60} are passed over, "
                "because its plugin is not loaded; install it, or name its file with --plugin"
            )
