"""Plans that put a `Pattern` into a problem's tensors, and compare the output with it."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.algorithms import sources
from autotune.algorithms.builder import plain_items
from autotune.checking.comparison import comparison_groups, totals_bytes
from autotune.checking.patterns import Box, Floats, Pattern
from autotune.plans.facts import Facts
from autotune.plans.plan import Argument, Buffer, Launch, Plan, Role
from autotune.problems.convolution import Problem
from autotune.problems.epilogue import RESIDUAL
from autotune.problems.operand import Operand
from autotune.problems.precisions import STORAGE_TYPES
from autotune.problems.prologue import AFFINE

#: On a GPU this many work-items share a row, so that their accesses are adjacent.
GPU_ROW_ITEMS = 8


def filling_plan(pattern: Pattern, facts: Facts) -> Plan:
    """A Plan that puts a pattern into the input and the weights. The bias and any residual get 0, and gains 1."""
    problem, operands, zero = pattern.problem, pattern.problem.operands, np.zeros((1, 1, 1))
    extents, restart = pattern.weights_view
    biases = 1, 1 + len(problem.gains), 1, problem.out_channels
    tensors = [
        PeriodicTensor("input", operands["input"], pattern.image, problem.group_channels),
        PeriodicTensor("weights", Operand(extents, problem.dtype), pattern.weights, restart),
        PeriodicTensor("bias", Operand(biases, problem.dtype), np.arange(2).reshape(2, 1, 1)),
        *([PeriodicTensor(RESIDUAL, operands[RESIDUAL], zero)] if RESIDUAL in operands else []),
    ]
    if affine := operands.get(AFFINE):  # Scales of 1, and shifts of 0.
        tensors.append(PeriodicTensor(AFFINE, Operand((1, *affine.extents), affine.dtype), np.eye(2, 1)[:, None]))
    return periodic_filling_plan(problem, facts, tensors)


def periodic_filling_plan(problem: Problem, facts: Facts, tensors: Sequence["PeriodicTensor"]) -> Plan:
    buffers = tuple(buffer for tensor in tensors for buffer in tensor.buffers(Role.OUTPUT))
    return Plan(buffers, (), tuple(tensor.launch("fill_periodic", problem, facts) for tensor in tensors))


def periodic_comparison_plan(
    problem: Problem, facts: Facts, expected: Floats, box: Box = (0, 0, 0, 0), restart: int = 0
) -> Plan:
    output = PeriodicTensor("output", problem.operands["output"], expected, restart)
    launch = output.launch("compare_periodic", problem, facts, struct.pack("<4i", *box), "totals")
    return Plan((*output.buffers(Role.INPUT), Buffer("totals", Role.OUTPUT, totals_bytes(facts))), (), (launch,))


@dataclass(frozen=True)
class PeriodicTensor:
    """One of the problem's operands beside its table. See kernels/checking/periodic.cl."""

    name: str
    operand: Operand
    table: NDArray[Any]
    #: The channels after which the table starts again, if that is not only at the next image.
    restart: int = 0

    def buffers(self, role: Role) -> tuple[Buffer, Buffer]:
        data = self.table.astype("<f4").tobytes()
        return Buffer(self.name, role, self.operand.bytes), Buffer(f"{self.name}_table", Role.CONSTANT, len(data), data)

    def launch(self, kernel: str, problem: Problem, facts: Facts, *further: Argument) -> Launch:
        batch, channels, *depth, height, width = self.operand.extents
        block = {"nchw": 1, "nhwc": channels, "nc4hw4": 4}[self.operand.layout]
        items = plain_items(facts)
        row_items = 1 if facts.own.profile == "cpu" else GPU_ROW_ITEMS
        slices = math.prod(depth), problem.z.interior.start, problem.z.interior.stop, 0
        table = *self.table.shape, self.restart or channels
        numbers = (batch, channels, height, width), slices, table, (block, row_items)
        values = (struct.pack(f"<{len(vector)}i", *vector) for vector in numbers)
        arguments = (self.name, f"{self.name}_table", *values, *further)
        stored = {"STORED_TYPE": STORAGE_TYPES[self.operand.dtype]}
        program = sources.program("checking/periodic.cl", {**problem.number_type.defines, **stored, "ITEMS": items})
        return Launch(program, kernel, (comparison_groups(facts),), (items,), arguments)
