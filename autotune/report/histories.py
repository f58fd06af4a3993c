"""What a database knows about each layer on each device."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from autotune.algorithms import ALGORITHMS
from autotune.layers import Layer
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem
from autotune.problems.limits import Limits
from autotune.selection.fitting import fitter_for
from autotune.selection.stored import StoredCandidate, usable
from autotune.store import Measurement, Ranking, Round, Store, Winner, identity


@dataclass(frozen=True)
class History:
    layer: Layer
    facts: Facts
    #: The oldest first.
    trials: Sequence[Measurement]
    rounds: Sequence[Round]
    limits: Limits

    @cached_property
    def ranked(self) -> list[Winner]:
        """The result that serves, and the slower ones within the limits. If none can serve, all within the limits."""
        within = [entry for entry in self._ranking.results if _is_within(self.limits, entry.measurement)]
        if self._serving is None:
            return within
        best = self._serving.winner
        return [best, *(entry for entry in within if entry != best and entry.ranking_us >= best.ranking_us)]

    @cached_property
    def counted(self) -> list[Measurement]:
        """The trials, failed ones included, but for those of old kernels whose results have been measured again."""
        ranked, generations = {entry.measurement.id for entry in self.ranked}, self._ranking.generations
        return [one for one in self.trials if one.id in ranked or generations[one.id] not in self._ranking.superseded]

    @property
    def best(self) -> Winner | None:
        return next(iter(self.ranked), None)

    @property
    def outdated(self) -> bool:
        """Whether the best time is that of a Plan which today's kernels no longer give."""
        return self._serving.outdated if self._serving else bool(self.ranked)

    @cached_property
    def gain(self) -> float | None:
        """The default's time over the best time, if the default was measured."""
        default = next(fitter_for(self.layer.problem, self.facts, self.limits).defaults(), None)
        key = default and identity.configuration_key(default.algorithm.name, default.algorithm.config)
        times = [entry.time_us for entry in self._ranking.results if identity.key_of(entry.measurement) == key]
        return times[0] / self.best.time_us if times and self.best else None

    @cached_property
    def confirmed(self) -> dict[str, float]:
        """Each finalist's time in its latest round, by the id of its trial."""
        rounds = sorted(self.rounds, key=lambda held: (held.created_ns, held.id))
        return {key: time_us for held in rounds for key, time_us in held.times.items()}

    @property
    def flops(self) -> float:
        """Operations a second of the best Plan, as the textbook algorithm counts them."""
        return 1e6 * self.layer.problem.flops / self.best.time_us if self.best else math.nan

    @property
    def on_matrix_units(self) -> bool:
        """Whether the best Plan leaves its products to matrix units, such as tensor cores."""
        found = self.best.measurement if self.best else None
        family = ALGORITHMS.get(found.algorithm) if found and not found.portable else None
        return family is not None and family.least_flops(self.layer.problem.forward) == 0

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self.trials, self.rounds)

    @cached_property
    def _serving(self) -> StoredCandidate | None:
        ranking, failed = self._ranking, identity.failed_plans(self.trials)
        fitter = fitter_for(self.layer.problem, self.facts, self.limits)
        found = usable(fitter, ranking.winners, lambda stored: stored.plan.digest in failed, lambda: ranking.runners_up)
        return next(found, None)


def _is_within(limits: Limits, trial: Measurement) -> bool:
    error = math.inf if trial.error is None else trial.error
    return limits.allow(trial.workspace_bytes, error) and trial.portable >= limits.portable


def histories(
    store: Store,
    layers: Sequence[Layer] | None,
    wanted: Callable[[Problem, Facts], bool],
    limits: Limits,
    report: Callable[[float], None] = lambda done: None,
) -> list[History]:
    """The histories of `layers`, or else of every problem with a trial. A problem comes once for each device."""
    searched = {pair for pair in store.searched() if wanted(*pair)}
    distinct = stored_layers(store, layers, {problem for problem, _ in searched})
    pairs = [(layer, facts) for facts in store.devices() for layer in distinct if (layer.problem, facts) in searched]
    found = []
    for layer, facts in pairs:
        trials, rounds = store.measurements(layer.problem, facts), store.rounds(layer.problem, facts)
        found.append(History(layer, facts, trials, rounds, limits))
        report(len(found) / len(pairs))
    return found


def _distinct(layers: Sequence[Layer]) -> list[Layer]:
    """Joins the layers that are one problem. It keeps its first name, and counts all of them."""
    found: dict[Problem, Layer] = {}
    for layer in layers:
        first = found.get(layer.problem)
        found[layer.problem] = dataclasses.replace(first, count=first.count + layer.count) if first else layer
    return list(found.values())


def stored_layers(store: Store, layers: Sequence[Layer] | None, problems: set[Problem]) -> list[Layer]:
    """A layer for each of `problems`, in the order of tuning, or else the distinct `layers` that are among them.

    A layer that is there only with another epilogue comes with that one.
    Problems without a stored name come last, in the order that networks tend to have.
    """
    if layers:
        found = ((layer, layer.problem.variants_among(problems)) for layer in layers)
        return _distinct([dataclasses.replace(layer, problem=variants[0]) for layer, variants in found if variants])
    names = {problem: known[0] for problem, known in store.names().items() if problem in problems}
    rest = sorted(problems - set(names), key=lambda one: (-one.height * one.width, one.in_channels, repr(one)))
    return [Layer(names.get(problem) or _brief(problem), problem) for problem in (*names, *rest)]


def _brief(problem: Problem) -> str:
    """A name for a problem, such as `64→128 56x56 3x3/2`."""
    words = [f"{problem.in_channels}→{problem.out_channels}", "x".join(map(str, problem.input_size))]
    stride = max(problem.along("stride"))
    words.append("x".join(map(str, problem.along("kernel"))) + (f"/{stride}" if stride > 1 else ""))
    return " ".join(words + [f"g{problem.groups}"] * (problem.groups > 1))
