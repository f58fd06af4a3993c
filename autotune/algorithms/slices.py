"""Slices of a tensor's channels as a convolution's operands. See kernels/common/slices.h."""

import struct
from dataclasses import replace

from autotune.algorithms import sources
from autotune.algorithms.builder import SLICE_STARTS, plain_launch
from autotune.algorithms.storage import storage_copy
from autotune.plans.facts import Facts
from autotune.plans.plan import Buffer, Launch, Plan, Role
from autotune.problems.epilogue import RESIDUAL
from autotune.problems.operand import SLICE_ALIGNMENT, Operand
from autotune.problems.tunable import Tunable

#: The operands that may be slices, each with its field of the kernels' `slice_starts`.
FIELDS = {"input": "x", "output": "y", RESIDUAL: "z"}


def starts_argument(starts: dict[str, int]) -> bytes:
    """The value of `SLICE_STARTS`, from each operand's first element in its tensor."""
    return struct.pack("<4i", *(starts.get(name, 0) for name in FIELDS), 0)


def copied_operands(problem: Tunable, served: Tunable) -> dict[str, Operand]:
    """The operands that lie otherwise than a Plan for the `served` problem takes them."""
    return {name: one for name, one in problem.operands.items() if name in FIELDS and one != served.operands[name]}


def copy_launch(name: str, operand: Operand, facts: Facts, source: str, target: str, *, into_tensor: bool) -> Launch:
    """Copies between the operand's place in its tensor and a buffer that holds only the operand."""
    if operand.storage:
        return storage_copy(operand, facts, source, target, into_storage=into_tensor)
    element_bytes = operand.bytes // operand.elements
    adjacent = operand.extents[1] if operand.layout == "nhwc" else operand.plane
    is_wide = adjacent * element_bytes % SLICE_ALIGNMENT == 0
    size = SLICE_ALIGNMENT if is_wide else element_bytes
    unit = {1: "uchar", 2: "ushort", 4: "uint", 16: "uint4"}[size]
    defines: dict[str, int | str] = {"UNIT": unit, "UNIT_ELEMENTS": size // element_bytes}
    defines |= {"START": FIELDS[name], "INTO_SLICE": into_tensor}
    program, units = sources.program("common/copy_slice.cl", defines), operand.bytes // size
    numbers = (struct.pack("<I", number) for number in (units, operand.run, operand.tensor.run))
    return plain_launch(program, "copy_slice", units, facts, source, target, SLICE_STARTS, *numbers)


def through_copies(whole: Plan, served: Tunable, problem: Tunable, facts: Facts) -> Plan:
    """Makes a Plan for `served` serve the problem's slices and storages, by copies before it and after it."""
    operands = copied_operands(problem, served)
    names = {name: f"whole {name}" for name in operands}
    before, after = list[Launch](), list[Launch]()
    for name, operand in operands.items():
        if name == "output":
            after.append(copy_launch(name, operand, facts, names[name], name, into_tensor=True))
        else:
            before.append(copy_launch(name, operand, facts, name, names[name], into_tensor=False))
    own = (replace(one, size=operands[one.name].tensor.bytes) if one.name in names else one for one in whole.buffers)
    scratch = (Buffer(names[name], Role.SCRATCH, operand.bytes) for name, operand in operands.items())
    launches = *before, *(launch.replacing(names) for launch in whole.launches), *after
    return Plan((*own, *scratch), whole.prepare, launches)
