"""Checks a Plan for slices of wider tensors on a checker's whole ones. See kernels/checking/surroundings.cl."""

import struct
from dataclasses import replace

from autotune.algorithms import sources
from autotune.algorithms.builder import SLICE_STARTS, plain_launch
from autotune.algorithms.slices import copied_operands, copy_launch, starts_argument
from autotune.plans.facts import Facts
from autotune.plans.plan import Argument, Buffer, Launch, Plan, Role
from autotune.problems.operand import Operand, slice_step
from autotune.problems.tunable import Tunable

#: What lies around a slice that is read, a NaN in every type, and around one that is written, an unlikely number.
NAN, SENTINEL = 0xFFFF, 0x7B7B


def in_wider_tensors(plan: Plan, problem: Tunable, facts: Facts) -> Plan:
    """A Plan for whole tensors, which lays them out as the problem says, runs `plan`, and takes the output back."""
    if not (operands := copied_operands(problem, replace(problem, tensor_channels=(0, 0), storages=(None, None)))):
        return plan
    word_bytes, wide = min(2, problem.element_bytes), {name: f"wide {name}" for name in operands}
    program = sources.program("checking/surroundings.cl", {"WORD": "ushort" if word_bytes == 2 else "uchar"})
    starts = {name: _start(operand) for name, operand in operands.items() if operand.tensor_channels}

    def over_tensor(kernel: str, name: str, *buffers: str, numbers: tuple[int, ...]) -> Launch:
        words = operands[name].tensor.bytes // word_bytes
        packed = (struct.pack("<I", number) for number in (words, *numbers))
        return plain_launch(program, kernel, words, facts, wide[name], *buffers, *packed)

    before, after = list[Launch](), list[Launch]()
    for name, operand in operands.items():
        if name in starts:
            before.append(over_tensor("fill", name, numbers=(SENTINEL if name == "output" else NAN,)))
        before.append(copy_launch(name, operand, facts, name, wide[name], into_tensor=True))
    if output := operands.get("output"):
        after.append(copy_launch("output", output, facts, wide["output"], "output", into_tensor=False))
    if output and output.tensor_channels:
        words = output.bytes // output.elements // word_bytes
        where = (words * elements for elements in (starts["output"], output.run, output.tensor.run, 1))
        after.append(over_tensor("check_untouched", "output", "output", numbers=(SENTINEL, *where)))

    own = (replace(one, size=operands[one.name].bytes) if one.name in wide else one for one in plan.buffers)
    scratch = (Buffer(wide[name], Role.SCRATCH, operand.tensor.bytes) for name, operand in operands.items())
    launches = *before, *(launch.replacing(wide) for launch in plan.launches), *after
    given: dict[str, Argument] = {SLICE_STARTS.name: starts_argument(starts)}
    return Plan((*own, *scratch), plan.prepare, tuple(launch.replacing(given) for launch in launches))


def _start(operand: Operand) -> int:
    """The first element of the least aligned slice that a network can have."""
    channels = operand.extents[1]
    step = slice_step(channels, operand.dtype, operand.layout)
    return operand.run // channels * step * (channels + step <= operand.tensor_channels)
