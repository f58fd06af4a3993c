"""A problem's test data and expected outputs, held by a runner, against which Plans are checked."""

import itertools
import math
from functools import cached_property

import numpy as np

from autotune.algorithms.builder import CONSTANTS, RESIDUAL, TENSORS
from autotune.checking.comparison import comparison_plan, judge, judge_structured, totals_bytes
from autotune.checking.image import image_noise, white
from autotune.checking.noise import Noise
from autotune.checking.patterns import patterns_for
from autotune.checking.periodic import filling_plan, periodic_comparison_plan
from autotune.checking.reference import exact_activation, exact_output, reference_plan
from autotune.checking.transposed import AnyPattern, transposed_patterns
from autotune.common.errors import DeviceError
from autotune.layers.pruning import kept_weights
from autotune.plans.facts import Facts
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Plan
from autotune.problems.convolution import Problem
from autotune.problems.epilogue import Activation, ActivationConstants
from autotune.problems.phases import main_forward
from autotune.runners.base import Runner

#: Outputs have a root mean square near 1. The clamp cuts about one in a hundred, and the bias is small,
#: so both are checked and neither hides an error.
CLAMP, LEAKY_SLOPE = (-2.5, 3.0), 0.25
BIAS_SCALE, RESIDUAL_SCALE = 0.125, 0.5
#: The reference kernel is itself checked at this many outputs, to this absolute error.
SAMPLES, SAMPLE_TOLERANCE = 48, 2e-6

_numbers = itertools.count()


def noise_for(problem: Problem) -> dict[str, Noise]:
    if problem.image:
        return image_noise(problem)
    kernel = main_forward(problem).kernel
    within = min(problem.z.kernel, problem.z.size) * min(kernel[0], problem.height) * min(kernel[1], problem.width)
    taps = within if problem.pads_with_zeros else problem.taps
    terms, kept = float(problem.group_channels * taps), b""
    if problem.pruned:  # The filter with the most weights sets the scale.
        pattern = kept_weights(problem)
        terms = max(1.0, terms * pattern.mean(axis=(1, 2, 3)).max())
        kept = np.packbits(pattern).tobytes()
    scales = {"input": 1.0, "weights": 3 / math.sqrt(terms), "bias": BIAS_SCALE}
    if problem.epilogue.residual:
        scales[RESIDUAL] = RESIDUAL_SCALE
    counts = problem.elements | {RESIDUAL: problem.elements["output"]}
    return {
        name: Noise(counts[name], seed, scale, problem.number_type, kept if name == "weights" else b"")
        for seed, (name, scale) in enumerate(scales.items(), start=1)
    }


def support_plans(problem: Problem, facts: Facts) -> list[Plan]:
    """The Plans that a `ReferenceChecker` runs, so that they can be built ahead."""
    comparisons = comparison_plan(problem, facts), periodic_comparison_plan(problem, facts, np.zeros((1, 1, 1)))
    return [noise_for(problem)["weights"].plan(facts), reference_plan(problem, facts), *comparisons]


class ReferenceChecker:
    def __init__(self, runner: Runner, problem: Problem, facts: Facts) -> None:
        self._runner, self._problem, self._facts = runner, problem, facts
        self._noise = noise_for(problem)
        prefix = f"checker{next(_numbers)}."
        self._names = {name: prefix + name for name in (*TENSORS, RESIDUAL, "expected", "totals", "setup", "compare")}
        is_clamp = problem.epilogue.activation == Activation.CLAMP
        clamp = (0, white(problem, "output")) if problem.image else CLAMP
        self._constants = ActivationConstants(*clamp) if is_clamp else ActivationConstants(slope=LEAKY_SLOPE)
        self._variables = {CONSTANTS.name: bytes(self._constants)}
        try:
            self._set_up()
        except Failure:
            self.release()
            raise

    @staticmethod
    def size(problem: Problem) -> int:
        """The bytes that one holds."""
        return sum(map(problem.bytes_of, problem.elements)) + 4 * problem.elements["output"]

    def load(self, name: str, plan: Plan) -> None:
        self._runner.load(name, plan, self._names, self._variables)

    def run_poisoned(self, name: str) -> tuple[float, float]:
        """`Runner.run`, on an output full of NaNs."""
        self._runner.poison(self._names["output"])
        return self._runner.run(name)

    def check(self, name: str) -> float:
        """The error of the output that the Plan left. Raises a `Failure` if it is wrong."""
        if overruns := self._runner.overruns(name):
            raise Overrun(Status.WRONG, f"it wrote outside its buffer {overruns[0]!r}")
        self._runner.run(self._names["compare"])
        return judge(self._problem, self._totals())

    def check_structured(self, name: str) -> float:
        """Runs the Plan on each kind of structured data, and gives the largest error that counts.

        Raises a `Failure` if it is wrong. Either way the tensors hold their noise again, but the output and the
        Plan's prepared weights are stale.
        """
        found = []
        for pattern, filling, comparison in self._patterns:
            self._run_once(filling, self._names)
            self.run_poisoned(name)
            self._run_once(comparison, self._names)
            found.append((pattern, self._totals()))
        self._fill_with_noise()
        return max((judge_structured(*pair) for pair in found), default=0.0)

    def release(self) -> None:
        self._runner.release(*self._names.values())

    @cached_property
    def _patterns(self) -> list[tuple[AnyPattern, Plan, Plan]]:
        """Each with the Plans that fill the tensors with it and compare the output."""
        problem, facts, epilogue = self._problem, self._facts, self._problem.epilogue
        found: list[tuple[AnyPattern, Plan, Plan]] = []
        for pattern in transposed_patterns(problem) if problem.transposed else patterns_for(problem):
            expected = exact_activation(pattern.output, epilogue.activation, self._constants)
            filling = filling_plan(pattern, facts, residual=bool(epilogue.residual))
            found.append((pattern, filling, periodic_comparison_plan(problem, facts, expected, pattern.box)))
        return found

    def _totals(self) -> bytes:
        return self._runner.read(self._names["totals"], [0], totals_bytes(self._facts))

    def _run_once(self, plan: Plan, buffers: dict[str, str]) -> float:
        """Gives its microseconds."""
        self._runner.load(self._names["setup"], plan, buffers, self._variables)
        _, time_us = self._runner.run(self._names["setup"])
        self._runner.release(self._names["setup"])
        return time_us

    def _fill_with_noise(self) -> None:
        for name, noise in self._noise.items():
            self._run_once(noise.plan(self._facts), {"tensor": self._names[name]})

    def _set_up(self) -> None:
        runner, problem, names, tensors = self._runner, self._problem, self._names, self._noise
        for name in dict.fromkeys((*tensors, *TENSORS)):
            runner.allocate(names[name], problem.bytes_of("output" if name == RESIDUAL else name))
        runner.allocate(names["expected"], 4 * problem.elements["output"])
        runner.allocate(names["totals"], totals_bytes(self._facts))

        self._fill_with_noise()
        reference = reference_plan(problem, self._facts)
        self.reference_us = self._run_once(reference, names | {"output": names["expected"]})
        runner.load(names["compare"], comparison_plan(problem, self._facts), names, {})

        count = problem.elements["output"]
        points = [0, count - 1, *map(int, np.random.default_rng(0).integers(count, size=SAMPLES - 2))]
        found = np.frombuffer(runner.read(names["expected"], [4 * point for point in points], 4), np.float32)
        exact = [exact_output(problem, tensors, point, self._constants) for point in points]
        # The reference compensates between the kernel's rows, but not within one.
        tolerance = SAMPLE_TOLERANCE * max(1, math.sqrt(problem.kernel[1] / 32)) * white(problem, "output")
        if not np.abs(found - exact).max() <= tolerance:
            raise DeviceError(
                f"{self._facts.name} computes the reference convolution wrongly for {problem}, so nothing "
                "can be checked on it; update its driver or use another device"
            )


class Overrun(Failure):
    """A Plan wrote out of bounds, so nothing that the runner holds can be trusted."""
