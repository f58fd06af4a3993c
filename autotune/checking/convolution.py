"""The reference convolution: as a Plan for the whole output, and in float64 for single points of it."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from autotune.algorithms import sources
from autotune.algorithms.builder import CONSTANTS, TENSORS, ceil_div, plain_items, plain_launch
from autotune.checking.noise import Noise
from autotune.checking.patterns import Floats, Pattern, patterns_for
from autotune.checking.periodic import filling_plan, periodic_comparison_plan
from autotune.checking.reference import Reference, StructuredCase, exact_activation
from autotune.layers.pruning import kept_weights
from autotune.plans.plan import Argument, Buffer, Launch, Plan, Program, Role
from autotune.problems.axis import Axis
from autotune.problems.convolution import PADDING_MODES, Problem
from autotune.problems.epilogue import RESIDUAL, Residual
from autotune.problems.operand import Operand
from autotune.problems.precisions import PRECISIONS, STORAGE_TYPES
from autotune.problems.prologue import AFFINE, Prologue

Indices = NDArray[np.int64]

#: The most multiply-adds that one launch gives each compute unit of a GPU. Windows resets a GPU that is busy with one
#: launch for 2 s, and phones and Macs have such watchdogs too. This takes 0.2 s even at 0.1 billion a second.
LAUNCH_PRODUCTS = 2**24
#: The filters and the pixels of a CPU's work-item, which share their loads. A GPU's takes one output.
CPU_BLOCK = 16, 10
#: The sums have a root mean square near 1. The bias is small beside that, so it is checked and hides no error.
SCALES = {"input": 1.0, "bias": 0.125, RESIDUAL: 0.5, AFFINE: 1.25}
#: For a bias together with its gains, which must keep the sums near 1.
GAINS_SCALE = 1.25


@dataclass(frozen=True)
class ConvolutionReference(Reference):
    """The reference for a forward convolution. See kernels/checking/reference.cl."""

    problem: Problem

    @cached_property
    def noise(self) -> Mapping[str, Noise]:
        problem = self.problem
        within = math.prod(min(axis.kernel, axis.size) for axis in problem.forward.axes)
        terms, kept = float(problem.group_channels * (within if problem.pads_with_zeros else problem.taps)), b""
        if problem.pruned:  # The filter with the most weights sets the scale.
            pattern = kept_weights(problem)
            terms = max(1.0, terms * pattern.mean(axis=(1, 2, 3)).max())
            kept = np.packbits(pattern).tobytes()
        scales = SCALES | {"weights": 3 / math.sqrt(terms)} | dict.fromkeys(problem.gains, GAINS_SCALE)
        types = dict.fromkeys(scales, problem.number_type) | {AFFINE: PRECISIONS["fp32"]}
        return {
            name: Noise(problem.elements[name], seed, scales[name], types[name], kept * (name == "weights"))
            for seed, name in enumerate((name for name in problem.operands if name != "output"), start=1)
        }

    def patterns(self) -> Sequence[Pattern]:
        return patterns_for(self.problem)

    def structured_cases(self) -> list[StructuredCase]:
        cases = []
        for one in self.patterns():
            if not (loaded := self._as_loaded(one)):
                continue
            expected = exact_activation(loaded.output, self.problem.epilogue.activation, self.constants)
            expected, box = self._as_stored(expected, one.box)
            if box[0] >= box[2] or box[1] >= box[3]:
                continue
            comparison = periodic_comparison_plan(self.problem, self.facts, expected, box, one.output_restart)
            cases.append(StructuredCase(one.name, loaded.plain_error, filling_plan(one, self.facts), comparison))
        return cases

    def _as_loaded(self, pattern: Pattern) -> Pattern | None:
        """A pattern after any prologue, which scales it by 1. There is none if it would be rounded to 16 bits again."""
        if not (prologue := self.problem.prologue):
            return pattern
        image = exact_activation(pattern.image, prologue.activation, prologue.constants)
        is_exact = self.problem.precision == "fp32" or np.array_equal(self.problem.number_type.rounded(image), image)
        return replace(pattern, image=image) if is_exact else None

    def support_plans(self) -> list[Plan]:
        return [*super().support_plans(), periodic_comparison_plan(self.problem, self.facts, np.zeros((1, 1, 1)))]

    def plan(self) -> Plan:
        problem, epilogue, count = self.problem, self.problem.epilogue, self.problem.elements["output"]
        scratch, launches = self._between_relayouts() if problem.layout == "nc4hw4" else ((), self._sums())
        if problem.prologue:
            scratch = (Buffer("applied", Role.SCRATCH, 4 * problem.elements["input"]),)
            launches = [self._prologue(problem.prologue), *(one.replacing({"input": "applied"}) for one in launches)]
        size = count, problem.out_channels, problem.out_height * problem.out_width, problem.layout == "nc4hw4"
        values = struct.pack("<2i", epilogue.activation, epilogue.residual), struct.pack("<4I", *size)
        arguments: tuple[Argument, ...] = ("output", RESIDUAL if epilogue.residual else "bias", CONSTANTS, *values)
        last = plain_launch(self._program, "reference_epilogue", count, self.facts, *arguments)
        tensors = (
            Buffer(name, TENSORS.get(name, Role.INPUT), 4 * count if name == "output" else operand.bytes)
            for name, operand in problem.operands.items()
        )
        return Plan((*tensors, *scratch), (), (*launches, last))

    @property
    def _defines(self) -> sources.Defines:
        mode, stored = PADDING_MODES.index(self.problem.padding_mode), self.problem.operands["input"].dtype
        kinds = {"TRANSPOSED": self.problem.transposed, "IMAGE": False, "SEPARABLE": False}
        return kinds | {"PADDING_MODE": mode, "INPUT_TYPE": "float" if self.problem.prologue else STORAGE_TYPES[stored]}

    @property
    def _block(self) -> tuple[int, int]:
        if self.facts.own.profile != "cpu":
            return 1, 1
        return CPU_BLOCK if self.problem.group_filters > 1 else (1, CPU_BLOCK[1])

    @property
    def _program(self) -> Program:
        defines = {**self.problem.number_type.defines, **self._defines, **sources.device_defines(self.facts)}
        defines |= dict(zip(("LANES", "COLUMNS"), self._block, strict=True))
        return sources.program("checking/reference.cl", defines)

    def _prologue(self, prologue: Prologue) -> Launch:
        problem, source = self.problem, self.problem.operands["input"]
        _, (image, channel, _, _), _ = _as_slices(source)
        steps = problem.in_channels * prologue.per_image, problem.elements[AFFINE] // 2 * prologue.has_shift
        sizes = struct.pack("<4I", source.elements, image, problem.in_channels, channel), struct.pack("<2I", *steps)
        values = bytes(prologue.constants), struct.pack("<i", prologue.activation), *sizes
        buffers = "input", AFFINE, "applied"
        return plain_launch(self._program, "reference_prologue", source.elements, self.facts, *buffers, *values)

    def _sums(self) -> list[Launch]:
        """The convolution and the bias. A GPU gets several launches, in whole work-groups for every compute unit."""
        problem, facts, z = self.problem, self.facts, self.problem.z
        in_size, in_steps, in_slice = _as_slices(problem.operands["input"])
        out_size, out_steps, out_slice = _as_slices(problem.operands["output"])
        sizes: list[Sequence[int]] = [
            *(in_size, in_steps, out_size, out_steps),
            *(problem.kernel, problem.stride, problem.dilation, problem.padding[:2]),
            *((z.size, z.outputs, in_slice, out_slice), (z.kernel, z.stride, z.dilation, z.before)),
            *((problem.groups,), (bool(problem.gains),)),
        ]
        arguments: tuple[Argument, ...] = (*TENSORS, *(struct.pack(f"<{len(numbers)}i", *numbers) for numbers in sizes))
        program, (lanes, columns), items = self._program, self._block, plain_items(facts)
        rows = problem.batch * problem.groups * ceil_div(problem.group_filters, lanes) * z.outputs * problem.out_height
        count = rows * ceil_div(problem.out_width, columns)
        on_gpu = facts.compute_units * items * max(1, LAUNCH_PRODUCTS // (items * problem.gemm_k))
        most = count if facts.own.profile == "cpu" else on_gpu
        return [
            plain_launch(program, "reference", min(most, count - first), facts, *arguments, struct.pack("<I", first))
            for first in range(0, count, most)
        ]

    def _between_relayouts(self) -> tuple[tuple[Buffer, ...], list[Launch]]:
        """The sums in NCHW, on copies of the tensors."""
        problem, planar = self.problem, replace(self.problem, layout="nchw")
        program = sources.program("checking/relayout.cl", problem.number_type.defines)

        def relayout(kernel: str, tensor: str, *buffers: str) -> Launch:
            operand = problem.operands[tensor]
            extents = struct.pack("<4i", *operand.extents)
            return plain_launch(program, kernel, operand.elements, self.facts, *buffers, extents)

        sums = (one.replacing({"input": "x", "output": "y"}) for one in replace(self, problem=planar)._sums())
        sizes = {"x": planar.operands["input"].bytes, "y": 4 * planar.elements["output"]}
        launches = [relayout("from_quads", "input", "input", "x"), *sums, relayout("to_quads", "output", "y", "output")]
        return tuple(Buffer(name, Role.SCRATCH, size) for name, size in sizes.items()), launches

    def exact(self, index: int) -> float:
        problem, epilogue = self.problem, self.problem.epilogue
        n, k, *position = coordinates(problem.operands["output"], index)
        if k >= problem.out_channels:
            return 0.0
        under = np.array(list(map(self._inputs_under, problem.axes, position, self._taps)))
        inside = ((under.T >= 0) & (problem.input_size > under.T)).all(axis=1)
        # The terms are [channels of the group][taps that lie inside the input].
        c = np.arange(problem.group_channels)[:, None]
        channels = k // problem.group_filters * problem.group_channels + c
        pixels = flat_indices(problem.operands["input"], n, channels, *under[:, inside])
        bias = self.noise["bias"].at(np.array([k % problem.elements["bias"]]))[0]
        total = (
            self._inputs_at(pixels, n, channels) * self._weights_at(k, c, list(self._taps[:, inside]))
        ).sum() + bias
        if problem.gains:
            total *= self.noise["bias"].at(np.array([problem.out_channels + k]))[0]
        residual = float(self.noise[RESIDUAL].at(np.array([index]))[0]) if epilogue.residual else 0.0
        before, after = (residual, 0.0) if epilogue.residual == Residual.BEFORE else (0.0, residual)
        return float(exact_activation(np.array(total + before), epilogue.activation, self.constants)) + after

    @cached_property
    def _taps(self) -> Indices:
        """Each tap's place in the kernel: [axes][taps]."""
        return np.indices(self.problem.along("kernel")).reshape(-1, self.problem.taps)

    def _inputs_at(self, indices: Indices, n: int, channels: Indices) -> Floats:
        """Some inputs of image `n`, after any prologue."""
        problem, values = self.problem, self.noise["input"].at(indices)
        if not (prologue := problem.prologue):
            return values
        affine, at = self.noise[AFFINE], n * prologue.per_image * problem.in_channels + channels
        values = values * affine.at(at) + prologue.has_shift * affine.at(at + affine.count // 2)
        return exact_activation(values, prologue.activation, prologue.constants)

    def _inputs_under(self, axis: Axis, output: int, taps: Indices) -> Indices:
        """The input that each tap brings to an output along an axis. It lies outside where there is none."""
        at, mode = output * axis.stride + taps * axis.dilation - axis.before, self.problem.padding_mode
        if mode == "reflect":
            period = max(1, 2 * (axis.size - 1))
            return np.minimum(at % period, -at % period)
        return at if mode == "zeros" else at % axis.size if mode == "circular" else np.clip(at, 0, axis.size - 1)

    def _weights_at(self, k: int, c: Indices, taps: Sequence[Indices]) -> Floats:
        """The weights of filter `k` for a column of channels of its group and a row of taps."""
        return self.noise["weights"].at(flat_indices(self.problem.operands["weights"], k, c, *taps))


def _as_slices(operand: Operand) -> tuple[Sequence[int], Sequence[int], int]:
    """The batch, channels, height and width, the distances along those, and the distance between slices."""
    batch, channels, *depth, height, width = operand.extents
    size, plane, volume = (batch, channels, height, width), height * width, math.prod(depth) * height * width
    if operand.layout == "nhwc":
        return size, (volume * channels, 1, width * channels, channels), plane * channels
    return size, (volume * channels, volume, width, 1), plane


def coordinates(operand: Operand, index: int) -> list[int]:
    """The image, the channel and the position of an element."""
    n, *rest = map(int, np.unravel_index(index, operand.shape))
    if operand.layout == "nc4hw4":
        return [n, 4 * rest[0] + rest[-1], *rest[1:-1]]
    return [n, rest[-1], *rest[:-1]] if operand.layout == "nhwc" else [n, *rest]


def flat_indices(operand: Operand, n: Indices | int, c: Indices, *position: Indices) -> Indices:
    """The reverse of `coordinates`, for many elements. Its arguments are broadcast."""
    _, channels, *size = operand.extents
    pixel, pixels = np.ravel_multi_index(position, size), math.prod(size)
    # Every layout holds its channels in blocks, and a block's channels side by side.
    block = {"nchw": 1, "nhwc": channels, "nc4hw4": 4}[operand.layout]
    return np.asarray(((n * ceil_div(channels, block) + c // block) * pixels * block + c % block) + pixel * block)
