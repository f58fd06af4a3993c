"""Probes for the MMA instructions. See kernels/matrix/matrix_probe.cl."""

from collections.abc import Callable

import numpy as np

from autotune.algorithms import sources
from autotune.algorithms.matrix.fragments import WMMA_DPAS, Fragments
from autotune.algorithms.matrix.instructions import (
    ALIGNMENT,
    BLACKWELL_LOCAL_BYTES,
    HOPPER_LOCAL_BYTES,
    MMA_M,
    VECTOR_BYTES,
    WARPGROUP,
    Format,
    Instruction,
    local_share,
)
from autotune.algorithms.probe import Probe
from autotune.plans.facts import Facts
from autotune.plans.plan import Buffer, Launch, Plan, Role

#: Local memory that every device has.
SMALL_BYTES = 16 * ALIGNMENT


def matrix_probes() -> list[Probe]:
    nvidia = map(instruction_probe, (Instruction.MMA_SYNC, Instruction.WGMMA))
    return [*nvidia, *map(blackwell_probe, BLACKWELL_LOCAL_BYTES), *map(fragments_probe, WMMA_DPAS)]


def instruction_probe(instruction: Instruction) -> Probe:
    """Hopper must also grant all its local memory."""
    memory = local_share(HOPPER_LOCAL_BYTES, 1) if instruction is Instruction.WGMMA else SMALL_BYTES
    return _probe(instruction.feature, instruction, 24, memory, {}, _is_nvidia)


def blackwell_probe(target: str) -> Probe:
    """`mma.sync` in all the local memory of a target, which builds only on that very GPU."""
    memory = local_share(BLACKWELL_LOCAL_BYTES[target], 1)
    return _probe(target, Instruction.MMA_SYNC, 24, memory, {"PTX_TARGET": f'"{target}"'}, _is_nvidia)


def fragments_probe(fragments: Fragments) -> Probe:
    def worth_trying(facts: Facts) -> bool:
        return facts.architecture == fragments.architecture

    own = {**fragments.defines(), "PROMOTE": False, "A_STAGE_VECTORS": 2 * MMA_M}
    return _probe(fragments.feature, Instruction.EMULATED, 64, SMALL_BYTES, own, worth_trying)


def _is_nvidia(facts: Facts) -> bool:
    return "NVIDIA" in facts.vendor


def _probe(
    name: str,
    instruction: Instruction,
    n: int,
    memory: int,
    own: sources.Defines,
    worth_trying: Callable[[Facts], bool],
) -> Probe:
    """One call of `mma` for `n` pixels, on small whole numbers, so the result is exact."""
    numbers = np.arange((MMA_M + n) * 16).reshape(-1, 16) ** 2 % 41 - 20
    weights, pixels = numbers[:MMA_M], numbers[MMA_M:]
    planes = b"".join(rows.reshape(-1, 2, 8).transpose(1, 0, 2).astype("<f2").tobytes() for rows in (weights, pixels))
    expected = (1 + weights @ pixels.T).astype("<f4").tobytes()

    defines: dict[str, int | str] = {
        "INSTRUCTION": int(instruction),
        "FORMAT": int(Format.F16),
        "MEMORY_VECTORS": memory // VECTOR_BYTES,
    }
    defines |= {"MAX_MMA_N": n, "B_ROWS": n + 8, "K_SLICES": 8}
    defines |= {"OPERAND_PARTS": 1, "REPEATS_M": 1, "TILE_FILTERS": MMA_M, "CHANNELS_LAST": 0, **own}
    program = sources.program("matrix/matrix_probe.cl", defines, generated=instruction.generated([n]))
    buffers = Buffer("operands", Role.CONSTANT, len(planes), planes), Buffer("output", Role.OUTPUT, len(expected))
    launch = Launch(program, "matrix_probe", (1,), (WARPGROUP,), ("operands", "output"))
    return Probe(name, Plan(buffers, (), (launch,)), expected, worth_trying)
