"""Prepares the weights for tensor cores, as kernels/matrix/weights.h lays them out."""

from collections.abc import Sequence

from autotune.algorithms.builder import PLAIN_ITEMS, PlanBuilder
from autotune.algorithms.matrix.operands import VECTOR_BYTES, Operands
from autotune.plans.plan import Argument, Role


def _exponents(operands: Operands) -> tuple[str, ...]:
    """Returns the arguments for a kernel's EXPONENTS_PARAMETER."""
    return ("weight_exponents",) if operands.scaled else ()


def packed_arguments(operands: Operands) -> tuple[str, ...]:
    return "packed", *_exponents(operands)


def pack_weights(
    plan: PlanBuilder,
    operands: Operands,
    vectors: int,
    file: str,
    *sources: Argument,
    growths: Sequence[float] = (1.0,),
) -> None:
    """Prepares the buffers that `packed_arguments` names.

    Where several GEMMs take transforms of the same weights, `growths` has the most that each can enlarge them by.
    """
    if operands.scaled:
        filters = plan.problem.out_channels
        plan.floats("weight_exponents", Role.PREPARED, len(growths) * filters)
        plan.define(GROWTHS=", ".join(f"{growth:.7e}f" for growth in growths), GROWTH_COUNT=len(growths))
        plan.define(FILTER_WEIGHTS=plan.problem.elements["weights"] // filters)
        plan.prepare("matrix/matrix_weight_exponents.cl", "weights", "weight_exponents", elements=filters * PLAIN_ITEMS)
    plan.buffer("packed", Role.PREPARED, VECTOR_BYTES * vectors)
    elements = vectors // operands.parts // len(growths)
    plan.prepare(f"matrix/{file}", *sources, *_exponents(operands), "packed", elements=elements)
