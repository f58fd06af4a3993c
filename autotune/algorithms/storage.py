"""Operands that are stored in another order or type than their layer's. See kernels/common/storage.h."""

import struct

from autotune.algorithms import sources
from autotune.algorithms.builder import plain_launch, vector_width
from autotune.plans.facts import Facts
from autotune.plans.plan import Launch
from autotune.problems.operand import Operand
from autotune.problems.precisions import PRECISIONS, precisions_for
from autotune.problems.tunable import Tunable


def storage_defines(problem: Tunable) -> dict[str, int]:
    """The defines of storage.h that a problem needs."""
    operands = {name.upper(): one for name, one in problem.operands.items() if one.storage}
    return {f"{name}_{key}": value for name, one in operands.items() for key, value in _defines(one).items() if value}


def storage_copy(operand: Operand, facts: Facts, source: str, target: str, *, into_storage: bool) -> Launch:
    """Copies between the operand as it is stored and a buffer that holds it as its problem says."""
    (batch, channels, *size), defines = operand.extents, _defines(operand)
    vector = vector_width(operand.adjacent_channels)
    own = channels if defines["IN_PLANES"] else vector
    defines |= {"SHUFFLE": defines["SHUFFLE"] or 1, "CHANNELS": channels, "OWN_CHANNELS": own, "VECTOR": vector}
    types = PRECISIONS[precisions_for(operand.dtype)[0]].defines
    program = sources.program("common/copy_storage.cl", {**types, **defines, "INTO_STORAGE": into_storage})
    sizes = struct.pack("<4i", batch, *size, 0)
    return plain_launch(program, "copy_storage", operand.elements // own, facts, source, target, sizes)


def _defines(operand: Operand) -> dict[str, int]:
    """Each is 0 where the storage does not differ."""
    storage = operand.storage
    assert storage is not None
    shuffle = storage.shuffle if storage.shuffle > 1 else 0
    return {"IN_PLANES": storage.layout == "nchw", "WIDENED": storage.dtype != operand.dtype, "SHUFFLE": shuffle}
