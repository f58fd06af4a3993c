"""A problem's test data and expected outputs, held by a runner, against which Plans are checked."""

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from autotune.algorithms.builder import CONSTANTS
from autotune.checking.comparison import comparison_plan, judge, judge_structured, totals_bytes
from autotune.checking.reference import StructuredCase, reference_of
from autotune.checking.slices import in_wider_tensors
from autotune.common.errors import DeviceError
from autotune.plans.facts import Facts
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan
from autotune.problems.tunable import Tunable
from autotune.runners.base import Runner

#: The reference kernel is itself checked at this many outputs.
SAMPLES = 48

_numbers = itertools.count()


def support_plans(problem: Tunable, facts: Facts, *checked: Plan) -> list[Plan]:
    """The Plans that a `ReferenceChecker` runs, by itself and for `checked`, so that they can be built ahead."""
    reference, wider = reference_of(problem, facts), (in_wider_tensors(plan, problem, facts) for plan in checked)
    return [*reference.support_plans(), comparison_plan(reference), *wider]


class ReferenceChecker:
    def __init__(self, runner: Runner, problem: Tunable, facts: Facts) -> None:
        self._runner, self._problem, self._facts = runner, problem, facts
        self._reference = reference_of(problem, facts)
        prefix = f"checker{next(_numbers)}."
        for_outputs = (f"{what} {name}" for what in ("expected", "compare") for name in problem.outputs)
        self._names = {name: prefix + name for name in (*problem.operands, *for_outputs, "totals", "setup")}
        self._variables = {CONSTANTS.name: bytes(self._reference.constants)}
        self._holds_noise = False
        try:
            self._set_up()
        except Failure:
            self.release()
            raise

    @staticmethod
    def size(problem: Tunable) -> int:
        """The bytes that a checker holds on the device."""
        return problem.bytes + 4 * sum(problem.elements[name] for name in problem.outputs)

    def load(self, name: str, plan: Plan) -> None:
        self._runner.load(name, in_wider_tensors(plan, self._problem, self._facts), self._names, self._variables)

    def run_poisoned(self, name: str) -> tuple[float, float]:
        """Fills the outputs with NaNs, and then does `Runner.run`."""
        for output in self._problem.outputs:
            self._runner.poison(self._names[output])
        return self._runner.run(name)

    def check(self, name: str) -> float:
        """The error of the output that the Plan left. Raises a `Failure` if it is wrong."""
        if overruns := self._runner.overruns(name):
            raise Overrun(Status.WRONG, f"it wrote outside its buffer {overruns[0]!r}")
        return max(map(self._error_of, self._problem.outputs))

    def _error_of(self, output: str) -> float:
        self._runner.run(self._names[f"compare {output}"])
        return judge(self._problem, self._totals(), output)

    def check_structured(self, name: str) -> float:
        """Runs the Plan on each kind of structured data, and gives the largest error that counts.

        Raises a `Failure` if it is wrong. Either way the tensors hold their noise again, but the output and the
        Plan's prepared weights are stale.
        """
        found = self._run_structured(name)
        self._fill_with_noise()
        return self._largest_error(found)

    def verify(self, name: str, plan: Plan, *, structured: bool = True) -> float:
        """Loads a Plan, and gives its largest error on noise and structured data. Raises a `Failure` if it is wrong."""
        if not self._holds_noise:
            self._fill_with_noise()
        self.load(name, plan)
        self.run_poisoned(name)
        return max(self.check(name), self._largest_error(self._run_structured(name) if structured else ()))

    def release(self) -> None:
        self._runner.release(*self._names.values())

    @cached_property
    def _cases(self) -> list[StructuredCase]:
        return self._reference.structured_cases()

    def _run_structured(self, name: str) -> list[bytes]:
        """The totals of the comparison for each case."""
        found, self._holds_noise = [], False
        for case in self._cases:
            self._run_once(case.filling, self._names)
            self.run_poisoned(name)
            self._run_once(case.comparison, self._names)
            found.append(self._totals())
        return found

    def _largest_error(self, totals: Sequence[bytes]) -> float:
        return max((judge_structured(self._problem, self._cases[n], one) for n, one in enumerate(totals)), default=0.0)

    def _totals(self) -> bytes:
        return self._runner.read(self._names["totals"], [0], totals_bytes(self._facts))

    def _run_once(self, plan: Plan, buffers: dict[str, str]) -> float:
        """Loads, runs and releases a Plan, and gives its microseconds."""
        self._runner.load(self._names["setup"], plan, buffers, self._variables)
        _, time_us = self._runner.run(self._names["setup"])
        self._runner.release(self._names["setup"])
        return time_us

    def _fill_with_noise(self) -> None:
        for name, noise in self._reference.noise.items():
            self._run_once(noise.plan(self._facts), {"tensor": self._names[name]})
        self._holds_noise = True

    def _set_up(self) -> None:
        runner, problem, names, reference = self._runner, self._problem, self._names, self._reference
        for name, operand in problem.operands.items():
            runner.allocate(names[name], operand.bytes)
        expected = {name: names[f"expected {name}"] for name in problem.outputs}
        for name, buffer in expected.items():
            runner.allocate(buffer, 4 * problem.elements[name])
        runner.allocate(names["totals"], totals_bytes(self._facts))

        self._fill_with_noise()
        self.reference_us = self._run_once(reference.plan(), names | expected)
        for name, buffer in expected.items():
            buffers = names | {"output": names[name], "expected": buffer}
            runner.load(names[f"compare {name}"], comparison_plan(reference, name), buffers, {})

        count = problem.elements["output"]
        points = [0, count - 1, *map(int, np.random.default_rng(0).integers(count, size=SAMPLES - 2))]
        found = np.frombuffer(runner.read(expected["output"], [4 * point for point in points], 4), np.float32)
        if not np.abs(found - list(map(reference.exact, points))).max() <= reference.tolerance:
            raise DeviceError(
                f"{self._facts.name} computes the reference convolution wrongly for {problem}, so nothing "
                "can be checked on it; update its driver or use another device"
            )


class Overrun(Failure):
    """A Plan wrote out of bounds, so nothing that the runner holds can be trusted."""
