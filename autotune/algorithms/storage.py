"""Operands that are stored in another order or type than their layer's. See kernels/common/storage.h."""

import struct

from autotune.algorithms import sources
from autotune.algorithms.builder import ceil_div, plain_launch, vector_width
from autotune.plans.facts import Facts
from autotune.plans.plan import Launch
from autotune.problems.operand import Operand
from autotune.problems.precisions import PRECISIONS, precisions_for
from autotune.problems.tunable import Tunable

#: The channels that a work-item copies to or from planes. Its 16-bit numbers then fill a sector of 32 bytes.
COPIED_PLANES = 16


def storage_defines(problem: Tunable) -> dict[str, int]:
    """The defines of storage.h that a problem needs."""
    operands = {name.upper(): one for name, one in problem.operands.items() if one.storage}
    return {f"{name}_{key}": value for name, one in operands.items() for key, value in _defines(one).items() if value}


def staged_run(operand: Operand) -> int:
    """The channels of a pixel that may leave a staging buffer together: see `store_result` in matrix/target.h."""
    return operand.extents[1] if operand.is_scattered else operand.adjacent_channels


def storage_copy(operand: Operand, facts: Facts, source: str, target: str, *, into_storage: bool) -> Launch:
    """Copies between the operand as it is stored and a buffer that holds it as its problem says."""
    (batch, channels, *size), storage = operand.extents, operand.storage
    assert storage is not None
    is_nhwc, in_planes = operand.layout == "nhwc", storage.layout == "nchw"
    vector = vector_width(channels) if is_nhwc else 1
    own = min(channels, COPIED_PLANES) if in_planes else vector
    defines = {
        **PRECISIONS[precisions_for(operand.dtype)[0]].defines,
        **{"NHWC": is_nhwc, "IN_PLANES": in_planes, "WIDENED": storage.dtype != operand.dtype},
        **{"SHUFFLE": storage.shuffle, "CHANNELS": channels, "OWN_CHANNELS": own, "INTO_STORAGE": into_storage},
        **{"VECTOR": vector, "STORED_VECTOR": vector_width(vector, operand.adjacent_channels)},
    }
    program = sources.program("common/copy_storage.cl", defines)
    sizes = struct.pack("<4i", batch, *size, 0)
    others = struct.pack("<4i", _start(operand), sum(storage.other_channels), sum(storage.other_pixels), 0)
    items = batch * operand.plane * ceil_div(channels, own)
    return plain_launch(program, "copy_storage", items, facts, source, target, sizes, others)


def _start(operand: Operand) -> int:
    """Its first element in the tensor that it is stored in."""
    assert operand.storage is not None
    return operand.storage.other_channels[0] * operand.tensor.plane + operand.storage.other_pixels[0]


def _defines(operand: Operand) -> dict[str, int]:
    """Each is 0 where the storage does not differ."""
    storage = operand.storage
    assert storage is not None
    return {
        "IN_PLANES": storage.layout == "nchw" and operand.is_reordered,
        "WIDENED": storage.dtype != operand.dtype,
        "SHUFFLE": storage.shuffle if storage.shuffle > 1 else 0,
        "SCATTERED": operand.is_scattered,
        "PLANE_PITCH": operand.tensor.plane if storage.is_part else 0,
        "START": _start(operand),
    }
