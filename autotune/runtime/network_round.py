"""The last round of a network's tuning: its layers' fastest kernels are timed inside the whole network.

There a kernel finds its weights outside the cache, and may overlap its neighbours, so another one may win than alone.
The vector widths and work-groups of the generated kernels are tuned here too.
"""

import itertools
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from autotune.common.wording import duration
from autotune.graph.blocks import Block
from autotune.graph.lowering import PlannedNetwork
from autotune.graph.operations import Graph
from autotune.graph.selecting import Selection, blocks_to_tune, layers_to_tune, separate_problems, wins
from autotune.graph.sizing_search import SizingSearch, generated_steps
from autotune.graph.timing import NetworkTimer, timing_runner
from autotune.problems.tunable import Tunable
from autotune.runners.base import Runner
from autotune.runners.locks import DeviceLock
from autotune.selection import Choice, Selector
from autotune.selection.blocks import stored_us
from autotune.selection.choice import Pick
from autotune.store import Round, TunedSizing
from autotune.tuning import Settings
from autotune.tuning.local_measurer import LocalMeasurer

#: The share of a run's budget that this round may take.
SHARE = 0.2
#: A layer's winner meets at most this many of its next best results, if alone they take at most this much longer.
CHALLENGERS, CLOSE = 5, 1.25
#: A network is the faster of two if it is so in this many turns in a row, which by chance happens once in 256 times.
TURNS = 8
#: Whole networks' times move by about this share from one run to the next, so a smaller gain is not reported as one.
NOISE = 0.01
#: Two copies of one network can differ by this share in every turn, since their memory lies elsewhere.
PLACEMENT = 0.0025
#: The generated steps may take this share of the round. Only those with this share of the network's time are searched.
GENERATED_SHARE, LEAST_SHARE = 0.3, 0.005


class NetworkRound:
    """Made before tuning, it keeps the kernels that the graphs then have. `selector` reads the database anew."""

    def __init__(self, graphs: Sequence[Graph], selector: Callable[[], Selector], settings: Settings) -> None:
        self._graphs, self._open, self._settings = graphs, selector, settings
        started, self._former = time.monotonic(), self._select()
        self._before = self._planned({})
        device = self._selector.device.facts, settings.limits
        self._blocks = [block for graph in graphs for block in blocks_to_tune(graph, *device)]
        seconds = settings.seconds(len({one.problem for graph in graphs for one in layers_to_tune(graph, *device)}))
        self._seconds, self._reranked = SHARE * seconds, set[Tunable]()
        left = max(seconds - self._seconds - (time.monotonic() - started), seconds / 2)
        #: The settings for the search that comes first.
        self.search_settings = replace(settings, budget=left) if seconds < math.inf else settings

    def hold(self) -> str:
        """Stores what the network shows, and tells its time before and after.

        If tuning has made it slower, its former kernels are ranked first again.
        """
        deadline, chosen = time.monotonic() + self._seconds, self._select()
        with timing_runner(self._selector.device, self._selector.launcher) as runner:
            self._timer = NetworkTimer(runner)
            self._tune_generated(runner, time.monotonic() + GENERATED_SHARE * self._seconds)
            self._select()
            self._challenge(chosen, deadline - self._seconds / 2 * bool(self._blocks))
            self._challenge_blocks(deadline)
            chosen, after = self._select(), self._planned({})
            if not _are_same(after, self._before) and self._saving_us(self._before, after):
                for problem, former in self._former.items():
                    if problem in chosen and not _is_same(former, chosen[problem]):
                        self._rank_first(problem, former, 0.0)
                self._challenge_blocks(math.inf)
                self._select()
                after = self._planned({})
            before_us, after_us = map(statistics.median, zip(*self._turns(self._before, after), strict=True))
        if _are_same(after, self._before):
            return f"Tuning found no faster kernel, so the device still takes {duration(after_us)}."
        verdict = f"{before_us / after_us:.2f}x as fast" if after_us < (1 - NOISE) * before_us else "no gain"
        return f"The device took {duration(before_us)} before tuning, and takes {duration(after_us)} now: {verdict}."

    def serving(self, problem: Tunable, found: Choice) -> Choice:
        """The search's result for a layer, or what has taken its place in this round."""
        return next(self._results(problem), found) if problem in self._reranked else found

    def _tune_generated(self, runner: Runner, deadline: float) -> None:
        """Searches the generated steps, the slowest first, and keeps the winners that make the network faster.

        The network cannot show a small saving, so winners are confirmed together once theirs add up to enough.
        """
        selector, device, best = self._selector, self._selector.device, self._planned({})
        facts = replace(device.facts, features=()) if selector.limits.portable else device.facts
        search, steps = SizingSearch(runner, facts), generated_steps(self._graphs, facts)
        if not (steps and selector.user):
            return
        with DeviceLock(device.hardware):
            least_us = LEAST_SHARE * self._timer.time_us([best])[0]
            timed = [(search.time_us(step), step) for step in steps if time.monotonic() < deadline]
        waiting, saving_us = dict[str, TunedSizing](), 0.0
        for time_us, step in sorted(timed, key=lambda one: -one[0]):
            if time_us < least_us or time.monotonic() > deadline:
                return
            with DeviceLock(device.hardware):
                found = search.fastest(step)
            if found:
                waiting[step.plan.digest], saving_us = found[0], saving_us + found[1]
            if saving_us >= least_us:
                for selection in self._selections:
                    selection.winners = {**selector.sizings(), **waiting}
                if not _are_same(changed := self._planned({}), best) and self._saving_us(changed, best):
                    selector.user.add_sizings(device.facts, selector.launcher_name, waiting.values())
                    best = changed
                waiting, saving_us = {}, 0.0

    def _challenge(self, chosen: Mapping[Tunable, Choice], deadline: float) -> None:
        """Swaps in one challenger at a time, and keeps it if the network is faster with it."""
        best = self._planned({})
        counts = Counter[Tunable](problem.whole for selection in self._selections for problem in selection.problems)
        times = {problem: counts[problem] * one.winner.time_us for problem, one in chosen.items() if one.winner}
        slowest_first = sorted(times, key=times.__getitem__, reverse=True)
        queues = [[(one, other) for other in self._challengers(one, chosen[one])] for one in slowest_first]
        for problem, challenger in filter(None, itertools.chain(*itertools.zip_longest(*queues))):
            if time.monotonic() > deadline:
                return
            changed = self._planned({problem: challenger.pick})
            if not _are_same(changed, best) and (saving_us := self._saving_us(changed, best)):
                self._rank_first(problem, challenger, saving_us / counts[problem])
                best = changed

    def _challenge_blocks(self, deadline: float) -> None:
        """Swaps a block and its layers. If the network is faster so, the block gets the time that this implies."""
        for problem, block in {one.problem.whole: one for one in self._blocks}.items():
            self._select()
            selector, own = self._selector, next(self._results(problem), None)
            layers_us = stored_us(selector, separate_problems(block))
            if not (own and own.winner and layers_us and selector.user) or time.monotonic() > deadline:
                continue
            best, is_used = self._planned({}), wins(selector, block)
            for selection in self._selections:
                selection.use_blocks(partial(_wins_but_for, problem, selector))
            if not _are_same(changed := self._planned({}), best) and (saving_us := self._saving_us(changed, best)):
                saving_us /= sum(one.problem.whole == problem for one in self._blocks)
                time_us = layers_us + saving_us if is_used else max(layers_us - saving_us, layers_us / 2)
                held = Round(unit=selector.device.instance_id, times={own.winner.measurement.id: time_us})
                selector.user.add(problem, selector.device.facts, rounds=[held])
                self._reranked.add(problem)

    def _challengers(self, problem: Tunable, winner: Choice) -> list[Choice]:
        """The layer's former kernel, the best of each other algorithm, and then its next best results."""
        assert winner.winner
        limit_us, former = CLOSE * winner.winner.time_us, self._former.get(problem, winner)
        close = list(itertools.takewhile(lambda one: _time_us(one) <= limit_us, self._results(problem)))
        leaders = {one.algorithm.name: one for one in reversed(close)}.values()
        ordered = sorted(close, key=lambda one: (not _is_same(one, former), all(one is not best for best in leaders)))
        return [one for one in ordered if not _is_same(one, winner)][:CHALLENGERS]

    def _results(self, problem: Tunable) -> Iterator[Choice]:
        """The user's results for today's kernels, the fastest first."""
        selector = self._selector
        ranked = selector.user.ranking(problem, selector.device.facts).results if selector.user else []
        return (selector.tuned(one) for one in selector.usable(selector.fitter(problem), ranked) if not one.outdated)

    def _rank_first(self, problem: Tunable, choice: Choice, lead_us: float) -> None:
        """Stores a round that it wins, with its own time alone. One that has no result yet is measured first."""
        selector, device = self._selector, self._selector.device
        assert selector.user
        if not any(_is_same(one, choice) for one in self._results(problem)):
            if not (whole := selector.refitted(problem, choice.pick)):
                return
            with LocalMeasurer(device, self._settings.timeouts) as measurer:
                outcome = measurer.measure(problem, whole.plan, math.inf).result()
            selector.user.add(problem, device.facts, [whole.measurement(outcome)])
        leader = next(self._results(problem), None)
        own = next((one for one in self._results(problem) if _is_same(one, choice)), None)
        if own and own.winner and leader and leader.winner:
            behind_us = math.nextafter(own.winner.time_us + lead_us, math.inf)
            times = {leader.winner.measurement.id: behind_us, own.winner.measurement.id: own.winner.time_us}
            selector.user.add(problem, device.facts, rounds=[Round(unit=device.instance_id, times=times)])
            self._reranked.add(problem)

    def _select(self) -> dict[Tunable, Choice]:
        """Reads the database anew, and gives the choice for each problem."""
        self._selector = self._open()
        self._selections = [Selection(graph, self._selector) for graph in self._graphs]
        return {problem.whole: one for selection in self._selections for problem, one in selection.proposed()}

    def _planned(self, picks: Mapping[Tunable, Pick]) -> list[PlannedNetwork]:
        with DeviceLock(self._selector.device.hardware):  # A check runs kernels too.
            return [
                replace(selection.planned(picks=[picks.get(one.whole) for one in selection.problems]), steps=())
                for selection in self._selections
            ]

    def _saving_us(self, first: Sequence[PlannedNetwork], second: Sequence[PlannedNetwork]) -> float:
        """How much faster the first is, or 0 unless it is so in every turn, and by more than placement explains."""
        savings = []
        for first_us, second_us in self._turns(first, second):
            if first_us >= second_us:
                return 0.0
            savings.append(second_us - first_us)
        return saving if (saving := statistics.median(savings)) > PLACEMENT * second_us else 0.0

    def _turns(self, *sides: Sequence[PlannedNetwork]) -> Iterator[list[float]]:
        """Times the sides in turn, so that a busy moment passes for no gain or loss."""
        for _ in range(TURNS):
            with DeviceLock(self._selector.device.hardware):
                times = self._timer.time_us(sides)
            yield times


def _wins_but_for(swapped: Tunable, selector: Selector, block: Block) -> bool:
    return wins(selector, block) != (block.problem.whole == swapped)


def _is_same(first: Choice, second: Choice) -> bool:
    return first.pick[:2] == second.pick[:2]


def _are_same(first: Sequence[PlannedNetwork], second: Sequence[PlannedNetwork]) -> bool:
    return [one.plan for one in first] == [one.plan for one in second]


def _time_us(choice: Choice) -> float:
    return choice.winner.time_us if choice.winner else math.inf
