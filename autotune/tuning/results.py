"""What a run found for a layer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from autotune.common.errors import AutotuneError
from autotune.layers import Layer
from autotune.plans.outcome import Status
from autotune.selection import Choice, Selector
from autotune.store import Measurement, Winner
from autotune.tuning.layer_search import LayerSearch


@dataclass(frozen=True)
class Result:
    layer: Layer
    #: The winner among the algorithms searched. Without one, what the library would use instead, if anything.
    choice: Choice | None
    default_us: float | None
    #: Why there is no winner although candidates were tried.
    failure: str | None = None
    #: What the library keeps using, if that lies outside the search and beat all of it.
    faster: Winner | None = None


def result_of(layer: Layer, search: LayerSearch, selector: Selector) -> Result:
    problem, facts, store = layer.problem, selector.device.facts, selector.user
    assert store
    ranked = store.ranking(problem, facts).results
    searched = [winner for winner in ranked if winner.measurement.algorithm in search.fitter.spaces]
    default = search.default and search.default.plan.digest
    default_us = next((winner.time_us for winner in ranked if winner.measurement.digest == default), None)

    # An outdated winner is reported only if the run did not get to measure it again, and never in place of a failure.
    usable = partial(selector.usable, search.fitter, searched)
    best = next((one for one in usable() if search.searches(one, measured=True)), None) or next(usable(), None)
    if best and (search.best or not search.trials or not best.outdated):
        leader = ranked[0] if ranked[0] != best.winner and search.is_incumbent(ranked[0]) else None
        return Result(layer, selector.tuned(best), default_us, faster=leader)
    if not search.trials:
        try:
            return Result(layer, selector.select(problem), None)
        except AutotuneError as error:
            return Result(layer, None, None, str(error))
    return Result(layer, None, None, _why_none_passed(layer, search.ended))


def _why_none_passed(layer: Layer, ended: Sequence[Measurement]) -> str:
    counts = Counter("over max_error" if found.status == Status.OK else found.status for found in ended)
    summary = ", ".join(f"{count} {status}" for status, count in counts.items())
    if set(counts) == {Status.BUILD_FAILED}:
        return f"no candidate for {layer.name} could be built ({summary}); the compiler says: {ended[-1].reason}"
    reasons = [found.reason for found in ended if found.reason]
    last = f"; the last: {reasons[-1]}" if reasons else ""
    return f"no candidate passed for {layer.name} ({summary}{last}); try more trials"
