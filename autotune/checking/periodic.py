"""Plans that put a `Pattern` into a problem's tensors, and compare the output with it."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from autotune.algorithms import sources
from autotune.algorithms.builder import RESIDUAL, plain_items
from autotune.checking.comparison import comparison_groups, totals_bytes
from autotune.checking.patterns import Box
from autotune.checking.transposed import AnyPattern
from autotune.plans.facts import Facts
from autotune.plans.plan import Argument, Buffer, Launch, Plan, Program, Role
from autotune.problems.convolution import Problem

#: On a GPU this many work-items share a row, so that their accesses are adjacent.
GPU_ROW_ITEMS = 8


def periodic_program(problem: Problem) -> Program:
    return sources.program("checking/periodic.cl", problem.number_type.defines)


def filling_plan(pattern: AnyPattern, facts: Facts, *, residual: bool) -> Plan:
    """The bias and any residual become zeros."""
    problem, zero = pattern.problem, np.zeros((1, 1, 1))
    size = problem.batch, problem.in_channels, problem.height, problem.width
    weights, restart = (1, problem.out_channels, 1, problem.depth), 0
    if problem.transposed:
        weights, restart = (1, problem.in_channels, problem.group_filters, problem.taps), problem.group_channels
    tensors = [
        _Tensor("input", problem, facts, pattern.image, size, problem.layout, problem.group_channels, problem.z.size),
        _Tensor("weights", problem, facts, pattern.weights, weights, restart=restart),
        _Tensor("bias", problem, facts, zero, (1, 1, 1, problem.out_channels)),
    ]
    if residual:
        tensors.append(
            _Tensor(RESIDUAL, problem, facts, zero, _output_size(problem), problem.layout, depth=problem.z.outputs)
        )
    buffers = tuple(buffer for tensor in tensors for buffer in tensor.buffers(Role.OUTPUT))
    return Plan(buffers, (), tuple(tensor.launch("fill_periodic") for tensor in tensors))


def periodic_comparison_plan(
    problem: Problem, facts: Facts, expected: NDArray[np.float64], box: Box = (0, 0, 0, 0)
) -> Plan:
    restart = problem.group_filters if problem.transposed else 0
    output = _Tensor(
        "output", problem, facts, expected, _output_size(problem), problem.layout, restart, problem.z.outputs
    )
    launch = output.launch("compare_periodic", struct.pack("<4i", *box), "totals")
    return Plan((*output.buffers(Role.INPUT), Buffer("totals", Role.OUTPUT, totals_bytes(facts))), (), (launch,))


def _output_size(problem: Problem) -> tuple[int, int, int, int]:
    return problem.batch, problem.out_channels, problem.out_height, problem.out_width


@dataclass(frozen=True)
class _Tensor:
    """One of the problem's tensors beside its table. See kernels/checking/periodic.cl."""

    name: str
    problem: Problem
    facts: Facts
    table: NDArray[np.float64]
    size: tuple[int, int, int, int]
    layout: str = "nchw"
    #: The channels after which the table starts again, if that is not only at the next image.
    restart: int = 0
    depth: int = 1

    def buffers(self, role: Role) -> tuple[Buffer, Buffer]:
        elements, data = self.problem.elements, self.table.astype("<f4").tobytes()
        size = elements.get(self.name, elements["output"]) * self.problem.element_bytes
        return Buffer(self.name, role, size), Buffer(f"{self.name}_table", Role.CONSTANT, len(data), data)

    def launch(self, kernel: str, *further: Argument) -> Launch:
        block = {"nchw": 1, "nhwc": self.size[1], "nc4hw4": 4}[self.layout]
        row_items = 1 if self.facts.own.profile == "cpu" else GPU_ROW_ITEMS
        slices = self.depth, self.problem.z.interior.start, self.problem.z.interior.stop, 0
        numbers = self.size, slices, (*self.table.shape, self.restart or self.size[1]), (block, row_items)
        values = (struct.pack(f"<{len(vector)}i", *vector) for vector in numbers)
        arguments = (self.name, f"{self.name}_table", *values, *further)
        groups, items = comparison_groups(self.facts), plain_items(self.facts)
        return Launch(periodic_program(self.problem), kernel, (groups,), (items,), arguments)
