"""Searches the sizings of a network's generated steps, by checking and timing each step alone."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.graph.launches import generated_plan
from autotune.graph.launches.sizing import ALTERNATIVES, BY_RULE
from autotune.graph.operations import Convolution, Graph, Operation
from autotune.graph.tensors import Tensor
from autotune.graph.timing import noise, read_whole
from autotune.plans.facts import Facts
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan
from autotune.problems.precisions import FLOAT_PRECISIONS
from autotune.runners.base import Runner
from autotune.store import TunedSizing
from autotune.tuning.timing import median_us

NAME = "sized"
#: An alternative takes the lead only with less than this share of the leader's time, since less gain may be noise.
MARGIN = 0.97


@dataclass(frozen=True)
class GeneratedStep:
    """An operation, its Plan by the rules, and how many steps of a network have that very Plan."""

    operation: Operation
    plan: Plan
    tensors: Mapping[str, Tensor]
    count: int


def generated_steps(graphs: Iterable[Graph], facts: Facts) -> list[GeneratedStep]:
    """The distinct ones that run in each call."""
    steps, counts = dict[str, GeneratedStep](), Counter[str]()
    for graph in graphs:
        for operation in graph.operations:
            if not (isinstance(operation, Convolution) or operation.output.tensor in graph.static):
                plan = (generated := generated_plan(operation, facts)).finished()
                counts[plan.digest] += 1
                steps[plan.digest] = GeneratedStep(operation, plan, generated.external(), counts[plan.digest])
    return list(steps.values())


class SizingSearch:
    """Runs steps on noise. The caller holds the device's lock."""

    def __init__(self, runner: Runner, facts: Facts) -> None:
        self._runner, self._facts = runner, facts

    def time_us(self, step: GeneratedStep) -> float:
        """The time that a network spends on a step by the rules, with its repeats."""
        return step.count * self._measured(step, step.plan)[0]

    def fastest(self, step: GeneratedStep) -> tuple[TunedSizing, float] | None:
        """The fastest sizing that gives the results of the rules' own, and the microseconds that it would save."""
        ruled_us, expected = self._measured(step, step.plan)
        best, best_us, winner, tried = BY_RULE, ruled_us, None, {step.plan.digest}
        for field, values in ALTERNATIVES[self._facts.profile].items():
            for sizing in [replace(best, **{field: value}) for value in values]:
                plan = generated_plan(step.operation, self._facts, sizing=sizing).finished()
                if plan.digest in tried:
                    continue
                tried.add(plan.digest)
                with suppress(Failure):  # A driver may refuse a kernel's larger work-groups.
                    time_us, found = self._measured(step, plan)
                    if time_us < MARGIN * best_us and agrees(found, expected):
                        best, best_us = sizing, time_us
                        winner = TunedSizing(step=step.plan.digest, digest=plan.digest, **vars(sizing))
        return (winner, step.count * (ruled_us - best_us)) if winner else None

    def _measured(self, step: GeneratedStep, plan: Plan) -> tuple[float, NDArray[Any]]:
        """A Plan's microseconds and its output. That starts as noise too, since a step may read it or write a part."""
        runner, names = self._runner, {name: f"{NAME}.{name}" for name in step.tensors}
        drawn = noise({name: ((one.size,), np.dtype(one.dtype)) for name, one in step.tensors.items()})
        try:
            for name, tensor in step.tensors.items():
                runner.allocate(names[name], tensor.bytes)
                runner.write(names[name], (drawn[name] if tensor.data is None else tensor.data).tobytes())
            runner.load(NAME, plan, names, {})
            once_us = runner.run(NAME)[1]
            if overruns := runner.overruns(NAME):
                raise Failure(Status.WRONG, f"a generated kernel wrote outside {overruns[0]}")
            output = read_whole(runner, names["output"], step.tensors["output"])
            return median_us(runner, [NAME], once_us, len(plan.launches)), output
        finally:
            runner.release(NAME, *names.values())


def agrees(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    """Whether each element is within its type's error budget, since only the order of a sum may differ.

    Integers must be equal. Results without any number show nothing, and so never agree.
    """
    if not (budgets := [one.budget for one in FLOAT_PRECISIONS.values() if one.storage == expected.dtype.name]):
        return np.array_equal(found, expected)
    found, expected, budget = found.astype(float), expected.astype(float), min(budgets)
    if not (finite := expected[np.isfinite(expected)]).size:
        return False
    return np.allclose(found, expected, budget, budget * math.sqrt(np.mean(finite**2)), equal_nan=True)
