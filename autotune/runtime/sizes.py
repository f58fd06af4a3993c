"""Plans a network for each size of its inputs, so that a new size need not wait for a compiler.

The first size gets specialised programs. Further ones share dynamic-shape programs, which are built and checked once.
For a size that keeps coming, another process builds and checks specialised ones into the cache on disk. Its caller
then plans that size again, and finds everything there.
"""

import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, NamedTuple

from autotune.common.errors import AutotuneError
from autotune.common.paths import Location
from autotune.graph.launches import generated_plan
from autotune.graph.lowering import PlannedNetwork
from autotune.graph.operations import Convolution, Graph, Operation
from autotune.graph.selecting import Describe, Selection
from autotune.plans.plan import Plan
from autotune.plans.weights import WeightPool
from autotune.problems.limits import Limits
from autotune.problems.tunable import Tunable
from autotune.runners.child import Child, ChildExited
from autotune.runtime.choosing import Request
from autotune.selection import Choice, Selector
from autotune.selection.batches import Batch
from autotune.selection.choice import Pick
from autotune.selection.specialisation import MAX_PIXEL_RATIO, MAX_SHARED, SPECIALISED_SIZES

#: A size is specialised after this many calls. At most this many ever are, since a card never unloads a program.
RECURRING_CALLS, MAX_SPECIALISED = 16, 32
JOB_SECONDS = 3600


class Job(NamedTuple):
    """What the process of background.py builds and checks."""

    device: int
    through_cuda: bool
    limits: Limits
    db: Location
    problems: Sequence[Tunable]
    dynamic_shape: bool
    generated: Plan


class Background:
    """Runs one job at a time. Its thread only waits, so it takes no turns at the interpreter's lock."""

    def __init__(self) -> None:
        self._thread, self._lock = threading.Thread(), threading.Lock()

    def start(self, job: Callable[[], Job]) -> threading.Thread | None:
        """The thread that lives as long as the job, or None while another job runs."""
        if self._thread.is_alive() or not self._lock.acquire(blocking=False):
            return None
        try:
            self._thread = thread = threading.Thread(target=self._run, args=[pickle.dumps(job())], daemon=True)
            thread.start()
            return thread
        finally:
            self._lock.release()

    def wait(self) -> None:
        if self._thread.is_alive():
            self._thread.join()

    @staticmethod
    def _run(job: bytes) -> None:
        def talk(requests: IO[bytes], replies: IO[bytes]) -> None:
            requests.write(job)
            requests.flush()
            replies.read()

        # Whatever a job leaves undone, its caller does when it plans again.
        with suppress(AutotuneError, ChildExited, OSError), closing(Child()) as child:
            child.start_python("autotune.runtime.background")
            child.exchange(talk, JOB_SECONDS)


background = Background()


@dataclass(eq=False)
class Provisional:
    """Counts the calls of a size that runs on dynamic-shape programs."""

    _job: Callable[[], Job]
    #: Notes that the size is now to be specialised.
    _promote: Callable[[], None]
    _calls: int = 0
    _thread: threading.Thread | None = None

    def is_outdated(self) -> bool:
        """Counts a call, and returns whether the caller should first plan this size again."""
        self._calls += 1
        if self._calls >= RECURRING_CALLS:
            self._thread = self._thread or background.start(self._job)
        if self._thread is None or self._thread.is_alive():
            return False
        self._promote()
        return True


class Shared(NamedTuple):
    """The configurations of dynamic-shape programs, by the layers' names, and the work that they were chosen for."""

    flops: int
    picks: dict[str, Pick]

    def ratio(self, flops: int) -> float:
        return max(self.flops, flops) / max(1, min(self.flops, flops))


@dataclass
class _History:
    specialised: set[Hashable] = field(default_factory=set)
    shared: list[Shared] = field(default_factory=list)
    #: The job that prepares configurations for a size that lay far from all of those, and its layers.
    refitting: tuple[threading.Thread, Sequence[str], Sequence[Tunable]] | None = None


class Sizes:
    """What a model's graphs have been given for their sizes so far."""

    def __init__(self) -> None:
        self._histories: dict[Hashable, _History] = {}
        self._pools: dict[Hashable, WeightPool] = defaultdict(WeightPool)

    def pool(self, network: PlannedNetwork) -> WeightPool:
        """The weights that a network shares with the same graph's other sizes."""
        return self._pools[*network.outputs]

    def plan(
        self, graph: Graph, request: Request, *, will_vary: bool, describe: Describe | None = None
    ) -> tuple[PlannedNetwork, Provisional | None]:
        """A network with checked kernels. If its sizes `will_vary`, the first also gets the programs for all others."""
        kinds = frozenset(
            (one.problem.precision, one.problem.layout) for one in graph.operations if isinstance(one, Convolution)
        )
        history = self._histories.setdefault((request, kinds, *graph.outputs), _History())
        return request.with_selector(partial(_plan, graph, request, history, will_vary, describe))


def _plan(
    graph: Graph, request: Request, history: _History, will_vary: bool, describe: Describe | None, selector: Selector
) -> tuple[PlannedNetwork, Provisional | None]:
    selection = Selection(graph, selector, exact=request.exact, context=request.context, describe=describe)
    problems, names = selection.problems, [layer.name for layer in selection.layers]
    size, flops = tuple(view.shape for view in graph.inputs.values()), sum(problem.flops for problem in problems)

    def dynamic(picks: dict[str, Pick]) -> PlannedNetwork:
        network = selection.planned(dynamic_shape=True, picks=[picks.get(name) for name in names] if picks else ())
        if not history.shared:
            history.shared.append(Shared(flops, _picks_of(network)))
        return network

    is_early = not history.shared and len(history.specialised) < SPECIALISED_SIZES
    is_tuned = request.exact or 2 * sum(map(selector.has_results, problems)) > len(problems)
    if is_early or is_tuned or size in history.specialised:
        network = selection.planned()
        if will_vary and not (history.shared or request.exact):
            dynamic(_picks_of(network))
        if not is_tuned:
            history.specialised.add(size)
        return network, None

    if history.refitting and not history.refitting[0].is_alive():
        (_, their_names, theirs), history.refitting = history.refitting, None
        choices = Batch(selector, theirs, dynamic_shape=True).propose()
        picks = {name: choice.pick for name, choice in zip(their_names, choices, strict=True)}
        history.shared.append(Shared(sum(problem.flops for problem in theirs), picks))
    nearest = min(history.shared, key=lambda shared: shared.ratio(flops), default=Shared(flops, {}))
    network = dynamic(nearest.picks)
    if request.device.index is None:
        return network, None

    if nearest.ratio(flops) > MAX_PIXEL_RATIO and not history.refitting and len(history.shared) < MAX_SHARED:
        thread = background.start(partial(_job, request, problems, (), dynamic_shape=True))
        history.refitting = (thread, names, problems) if thread else None
    if len(history.specialised) >= MAX_SPECIALISED:
        return network, None
    # Only these are kept, since the convolutions may hold copies of the weights.
    generated = [
        one for one in graph.operations if not (isinstance(one, Convolution) or one.output.tensor in graph.static)
    ]
    job = partial(_job, request, problems, generated, dynamic_shape=False)
    return network, Provisional(job, partial(history.specialised.add, size))


def _picks_of(network: PlannedNetwork) -> dict[str, Pick]:
    def kept(choice: Choice) -> Pick:
        source = "nearest" if choice.winner else choice.source
        return choice.pick._replace(source=source, reason=f"{choice.reason}, kept from another input size")

    return {step.name: kept(step.choice) for step in network.steps if step.choice}


def _job(request: Request, problems: Sequence[Tunable], generated: Sequence[Operation], *, dynamic_shape: bool) -> Job:
    device = request.device
    assert device.index is not None
    facts = replace(device.facts, features=()) if request.limits.portable else device.facts
    launches = tuple(launch for one in generated for launch in generated_plan(one, facts).finished().launches)
    return Job(
        device.index,
        bool(request.launcher),
        request.limits,
        request.db,
        problems,
        dynamic_shape,
        Plan((), (), launches),
    )
