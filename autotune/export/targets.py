"""What a bundle is made for: devices, and families of GPUs. Each such target has a few candidates for every layer."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from autotune.algorithms import check_size
from autotune.common import paths
from autotune.common.errors import InputError, unknown
from autotune.devices import Device
from autotune.export.families import ANY, CLASSES, Family, family_of
from autotune.graph.blocks import Block
from autotune.graph.selecting import wins
from autotune.layers import Layer
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem
from autotune.problems.limits import Limits
from autotune.selection import Choice, Selector
from autotune.selection.blocks import serves
from autotune.selection.fitting import Candidate, Fitter
from autotune.store import TunedSizings

#: A layer's candidates have this many sets of kernels, and no more than the second number are of one algorithm.
KERNELS, OF_ONE_ALGORITHM = 6, 4
#: They are picked from this many of the selection's first choices.
CONSIDERED = 16
#: Other work-groups for kernels that need no new build for them, as work-items along the pixels and the filters.
WORK_GROUPS = ((16, 4), (64, 1), (32, 4), (4, 16), (8, 2))


@dataclass(frozen=True, eq=False)
class Target:
    facts: Facts
    #: A layer's candidates. The first serves, until it fails its check or loses to another in the bundle's tuning.
    candidates: Callable[[Layer], Sequence[Choice]]
    #: The name of the family of GPUs that it is for, or an empty string if it is for the device of its facts.
    portable_for: str = ""
    #: Whether its generated kernels keep to standard OpenCL C.
    standard: bool = False
    #: Whether a block runs as one kernel on it.
    fuses: Callable[[Block], bool] = lambda _: False
    #: The tuned sizings of its generated kernels.
    winners: TunedSizings | None = None

    @property
    def name(self) -> str:
        return self.portable_for or self.facts.name

    def is_verified(self, layers: Iterable[Layer]) -> bool:
        """Whether the first candidates were all checked on its device and driver."""
        return not self.portable_for and all(self.candidates(one)[0].checked_error is not None for one in layers)


def device_target(selector: Selector, *, exact: bool = False) -> Target:
    """Its first candidates are what the library would use. They are checked now if the device is attached."""

    def choices(problem: Problem) -> Iterator[Choice]:
        yield (first := selector.select(problem, exact=exact, check=selector.device.handle is not None))
        if not first.algorithm.skips_zeros:  # A bundle would time that on dense weights, where it loses.
            yield from (other for other in selector.choices(problem) if not other.algorithm.skips_zeros)

    def fuses(block: Block) -> bool:
        """A bundle's check knows only steps with one output."""
        return not block.problem.wide_output and wins(selector, block) and serves(selector, block.problem, exact=exact)

    facts, standard = selector.device.facts, selector.limits.portable
    return Target(facts, _candidates(selector, choices), standard=standard, fuses=fuses, winners=selector.sizings())


def portable_targets(classes: Sequence[str], limits: Limits, db: paths.Location | None) -> list[Target]:
    """A target for each family of some classes of GPUs, and last one for any device. None needs a device."""
    for name in (name for name in classes if name not in CLASSES):
        raise unknown("target", name, CLASSES)
    if not classes:
        return []
    least = Selector.open(Device(None, None, ANY), replace(limits, portable=True), db)
    targets = [_family_target(family, least, limits) for name in dict.fromkeys(classes) for family in CLASSES[name]]
    return [*targets, Target(ANY, _candidates(least, lambda one: _simplest(least.fitter(one))), ANY.name, True)]


def _family_target(family: Family, least: Selector, limits: Limits) -> Target:
    """A member whose results ship with autotune stands for its family, since the selection knows most about it."""
    shipped = least.shipped.devices() if least.shipped else ()
    facts = next((one for one in shipped if family_of(one) == family_of(family.facts)), family.facts)
    selector = replace(least, device=Device(None, None, facts))

    def choices(problem: Problem) -> Iterator[Choice]:
        check_size(problem, facts)
        fitter, plain = selector.fitter(problem.dense), list(islice(selector.choices(problem.dense), CONSIDERED))
        if not problem.quantized:
            preferred = dict(family.preferred) | ({} if problem.precision == "fp16" else {"half_run": 0})
            yield from (_changed(fitter, first, preferred) for first in plain[:1])
        for dot in family.dots if problem.quantized else ():
            with_dot = replace(fitter, facts=replace(facts, features=(dot,)), limits=limits)
            found = ((one, with_dot.instantiate(one.algorithm.name, one.algorithm.config)) for one in plain)
            yield from islice((_instead(one, new) for one, new in found if new and not new.algorithm.portable), 2)
        yield from plain

    return Target(facts, _candidates(selector, choices), family.facts.name, True)


def _instead(choice: Choice, found: Candidate) -> Choice:
    return Choice(found.algorithm, found.plan, choice.source, choice.reason)


def _changed(fitter: Fitter, choice: Choice, values: Mapping[str, int]) -> Choice:
    """The choice with those of the values that it has parameters for, or as near to that as is valid."""
    config = choice.algorithm.config
    wanted = {key: values.get(key, value) for key, value in config.items()}
    found = fitter.project(choice.algorithm.name, wanted) if wanted != config else None
    return _instead(choice, found) if found else choice


def _simplest(fitter: Fitter) -> Iterator[Choice]:
    """Each algorithm's plainest configuration that has one work-item in a group, if it has one."""
    for name in fitter.by_suitability():
        algorithm = fitter.spaces[name].algorithm
        single = {key: 1 for key in algorithm.parameters() if "items" in key}
        if not algorithm.skips_zeros and (found := fitter.instantiate(name, single)):
            yield Choice(found.algorithm, found.plan, "default", "the default for any device")


def _candidates(
    selector: Selector, choices: Callable[[Problem], Iterator[Choice]]
) -> Callable[[Layer], Sequence[Choice]]:
    """Takes the first few choices that have kernels of their own, each followed by its other work-groups."""

    @cache
    def of_problem(problem: Problem) -> list[Choice]:
        kernels: dict[object, Choice] = {}
        taken = Counter[object]()
        for choice in islice(choices(problem), CONSIDERED):
            kind = choice.algorithm.name, choice.algorithm.portable
            if len(kernels) < KERNELS and taken[kind] < OF_ONE_ALGORITHM and choice.plan.programs not in kernels:
                kernels[choice.plan.programs] = choice
                taken[kind] += 1
        if not kernels:
            raise InputError(f"no kernel computes {problem} on {selector.device.facts.name}; loosen the limits")
        return [one for choice in kernels.values() for one in (choice, *_other_work_groups(problem, choice))]

    return lambda layer: of_problem(layer.problem)


def _other_work_groups(problem: Problem, choice: Choice) -> Iterator[Choice]:
    fitter = Fitter(problem.dense, replace(choice.algorithm.facts, own_profile=""), Limits(), {})
    name, config = choice.algorithm.name, choice.algorithm.config
    for pixels, filters in WORK_GROUPS if {"items_pixels", "items_filters"} <= config.keys() else ():
        changed = config | {"items_pixels": pixels, "items_filters": filters}
        found = fitter.instantiate(name, changed, measured=True) if changed != config else None
        if found and found.plan.programs == choice.plan.programs:
            yield _instead(choice, found)
