"""Runs a transposed convolution with any algorithm, which sees only the forward convolutions of its phases."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from autotune.algorithms.base import Algorithm, BuiltIn, Config, NotApplicable
from autotune.algorithms.builder import CONSTANTS, OUTPUT, PlanBuilder, vector_width
from autotune.algorithms.matrix.convolution import MatrixConvolution
from autotune.algorithms.split_k import split_k_result
from autotune.plans.facts import Facts
from autotune.plans.plan import Argument, Plan, Role
from autotune.problems.convolution import Problem
from autotune.problems.epilogue import RESIDUAL, UNBOUNDED
from autotune.problems.operand import MAX_ELEMENTS
from autotune.problems.phases import (
    AxisPhases,
    Phases,
    Placement,
    axis_phases,
    extra_size,
    phases_fill_output,
    phases_of,
)
from autotune.problems.transposed import TransposedProblem
from autotune.problems.tunable import Tunable


def configured(family: type[Algorithm], problem: Tunable, config: Config, facts: Facts) -> Algorithm:
    """Configures a family for a problem of any kind, a transposed one included."""
    if not isinstance(problem, TransposedProblem):
        return family.configure(problem.forward, config, facts)
    if reason := family.why_unsupported(problem):
        raise NotApplicable(reason)
    forwards = [phases.forward for phases in phases_of(problem)]
    if any(forward.elements["output"] > MAX_ELEMENTS for forward in forwards):
        raise NotApplicable("its phases have 2^31 elements or more")
    return Transposed(problem, facts, tuple(family.configure(forward, config, facts) for forward in forwards))


@dataclass(frozen=True)
class Transposed(BuiltIn):
    """One configuration of one family, for each forward convolution. It goes by that family's name."""

    parts: tuple[Algorithm, ...]

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.parts[0].name

    @property
    def config(self) -> dict[str, int]:
        return self.parts[0].config

    @property
    def portable(self) -> bool:
        return all(part.portable for part in self.parts)

    @property
    def expected_error(self) -> float:
        """The parts' error, and that of rounding again where phases are rounded before the epilogue."""
        again = self.problem.number_type.storage_error if self.interleaves else 0.0
        return math.hypot(max(part.expected_error for part in self.parts), again)

    @property
    def tap_major_sums(self) -> tuple[int, int, int] | None:
        return self.parts[0].tap_major_sums

    @property
    def worst_error(self) -> float:
        return max(part.worst_error for part in self.parts)

    @property
    def waste(self) -> float:
        return sum(part.waste * part.problem.flops for part in self.parts) / self.problem.flops

    @property
    def is_one_forward(self) -> bool:
        """Whether one forward convolution gives the output itself."""
        problem, forward = self.problem, self.parts[0].problem
        if problem.stride != (1, 1) or forward.output_shape != problem.output_shape:
            return False
        (phases,) = phases_of(problem)
        return (phases.rows.start, phases.columns.start) == problem.padding[:2]

    @property
    def stores_in_place(self) -> bool:
        """Whether its kernels store each phase in its place in the output."""
        can_place = isinstance(self.parts[0], MatrixConvolution) and phases_fill_output(self.problem)
        return can_place and not self.is_one_forward

    @property
    def interleaves(self) -> bool:
        """Whether the phases pass through the workspace, to a launch that interleaves them and runs the epilogue."""
        return not (self.is_one_forward or self.stores_in_place)

    def for_any_size(self) -> Self:
        return replace(self, aligned=False, parts=tuple(part.for_any_size() for part in self.parts))

    def describe(self, plan: PlanBuilder) -> None:
        extra_rows, extra_columns = extra_size(self.problem)
        plan.define(TRANSPOSED_LAYER=True, EXTRA_ROWS=extra_rows, EXTRA_COLUMNS=extra_columns)
        plan.define(PHASES_LAST=self.stores_in_place and self.problem.layout == "nchw")
        if self.interleaves:
            self._interleave(plan, [self._to_workspace(plan, number) for number in range(len(self.parts))])
            return
        # Parts that store in place share one buffer of partial sums, and the launch that adds those up.
        splits = self.config["split_k"] if self.stores_in_place else 1
        with split_k_result(plan, splits) as result:
            given = {"bias": "bias", "output": "output" if splits == 1 else result[0], RESIDUAL: RESIDUAL}
            for number, (phases, part) in enumerate(zip(phases_of(self.problem), self.parts, strict=True)):
                part = self._on_slices(part, writes_output=splits == 1)
                if self.stores_in_place:
                    assert isinstance(part, MatrixConvolution)
                    part = replace(part, placement=Placement.of(self.problem, phases))
                _include(plan, number, part.plan(dynamic_shape=plan.dynamic_shape), given)

    def _to_workspace(self, plan: PlanBuilder, number: int) -> str:
        """Runs a part with no epilogue, and names its results."""
        part, bias, output = self.parts[number], f"phases{number}_bias", f"phases{number}_output"
        plan.constant(bias, bytes(part.problem.out_channels * part.problem.element_bytes))
        plan.buffer(output, Role.SCRATCH, part.problem.elements["output"] * part.problem.element_bytes)
        given: dict[str, Argument] = {"bias": bias, "output": output, CONSTANTS.name: bytes(UNBOUNDED)}
        part = self._on_slices(replace(part, problem=part.problem.plain), writes_output=False)
        _include(plan, number, part.plan(dynamic_shape=plan.dynamic_shape), given)
        return output

    def _on_slices(self, part: Algorithm, *, writes_output: bool) -> Algorithm:
        """A part that works on the layer's slices. Like its filters, its tensor's channels count for each phase."""
        (source, target), phases = self.problem.tensor_channels, part.problem.out_channels // self.problem.out_channels
        channels = source, target * phases * writes_output
        return replace(part, problem=replace(part.problem, tensor_channels=channels)) if any(channels) else part

    def _interleave(self, plan: PlanBuilder, results: list[str]) -> None:
        problem = self.problem
        rows, columns = axis_phases(problem, 0), axis_phases(problem, 1)
        for axis, (letter, sets) in enumerate((("Y", rows), ("X", columns))):
            plan.define(**{f"AXIS_{letter}": _axis_initialiser(problem, axis, sets)})
        # The kernel takes a buffer for each of the four pairs of sets. It reads none that is a repeat.
        buffers = [results[y * len(columns) + x] for y in (0, len(rows) - 1) for x in (0, len(columns) - 1)]
        if problem.layout == "nchw":
            width = self.along_pixels(problem.out_width)
            width = 1 if plan.dynamic_shape and width < 4 else width
        else:
            width = vector_width(problem.group_filters)
            width = 1 if problem.layout == "nc4hw4" and width < 4 else width
        plan.define(STORE_WIDTH=width)
        vectors = problem.elements["output"] // width
        plan.launch_plain("transposed/interleave_phases.cl", *buffers, *OUTPUT, elements=vectors)


def _include(plan: PlanBuilder, number: int, part: Plan, given: Mapping[str, Argument]) -> None:
    prefix = f"phases{number}_"
    _gather_weights(plan, phases_of(plan.problem)[number], prefix + "weights")
    plan.include(part, prefix, {"input": "input", "weights": prefix + "weights", **given})


def _gather_weights(plan: PlanBuilder, phases: Phases, name: str) -> None:
    count = phases.forward.elements["weights"]
    plan.buffer(name, Role.PREPARED, count * phases.forward.element_bytes)
    for letter, axis in (("Y", phases.rows), ("X", phases.columns)):
        values = {"FIRST_PHASE": axis.first_taps[0], "PHASES": len(axis.first_taps), "TAPS": axis.taps}
        plan.define(**{f"{key}_{letter}": value for key, value in (values | {"TAP_STEP": axis.step}).items()})
    plan.prepare("transposed/phase_weights.cl", "weights", name, elements=count)


def _axis_initialiser(problem: Problem, axis: int, sets: list[AxisPhases]) -> str:
    """The fields of `Axis` in interleave_phases.cl."""
    stride, dilation, step = problem.stride[axis], problem.dilation[axis], sets[0].step
    longer, shorter = sets[0], sets[-1]
    inverse = pow(dilation // (stride // step), -1, step)
    fields = [stride, dilation, problem.padding[axis], step, inverse, longer.first_taps.stop, shorter.first_taps.stop]
    fields += [longer.start, shorter.start, longer.after - longer.start, shorter.after - shorter.start]
    return ", ".join(map(str, fields))
