"""Probes for the MMA instructions. See kernels/matrix/matrix_probe.cl."""

from dataclasses import replace

import numpy as np

from autotune.algorithms import sources
from autotune.algorithms.counts import HOPPER_LOCAL_BYTES
from autotune.algorithms.matrix.instructions import (
    ALIGNMENT,
    BLACKWELL_LOCAL_BYTES,
    MMA_M,
    MMA_SYNC,
    WARPGROUP,
    WGMMA,
    WMMA_DPAS,
    Mma,
    local_share,
)
from autotune.algorithms.matrix.operands import HALVES, VECTOR_BYTES
from autotune.algorithms.probe import Probe
from autotune.plans.facts import Facts
from autotune.plans.plan import Buffer, Launch, Plan, Role

#: Local memory that every device has.
SMALL_BYTES = 16 * ALIGNMENT
PIXELS = 64


def matrix_probes() -> list[Probe]:
    """Returns a probe for each instruction and target. A target builds only on its own GPU, with all local memory."""
    hopper = mma_probe(WGMMA, "sm_90a", local_share(HOPPER_LOCAL_BYTES, 1))
    blackwell = (
        replace(mma_probe(MMA_SYNC, target, local_share(size, 1)), name=target)
        for target, size in BLACKWELL_LOCAL_BYTES.items()
    )
    return [mma_probe(MMA_SYNC), hopper, *blackwell, *map(mma_probe, WMMA_DPAS)]


def mma_probe(mma: Mma, target: str = "", memory: int = SMALL_BYTES) -> Probe:
    """Returns a probe that calls `mma` once, on small whole numbers, so that the result is exact."""

    def worth_trying(facts: Facts) -> bool:
        if target in BLACKWELL_LOCAL_BYTES and WGMMA.feature in facts.features:  # Only Hopper has that.
            return False
        # The other vendors' compilers refuse an instruction that the GPU lacks.
        if mma.vendor == "intel" and facts.dpas_subgroup != mma.subgroup:
            return False
        return "NVIDIA" in facts.vendor if mma.vendor == "nvidia" else facts.architecture == mma.vendor

    numbers = np.arange((MMA_M + PIXELS) * 16).reshape(-1, 16) ** 2 % 41 - 20
    weights, pixels = numbers[:MMA_M], numbers[MMA_M:]
    planes = b"".join(rows.reshape(-1, 2, 8).transpose(1, 0, 2).astype("<f2").tobytes() for rows in (weights, pixels))
    expected = (1 + weights @ pixels.T).astype("<f4").tobytes()

    defines = mma.defines | HALVES.defines | ({"PTX_TARGET": f'"{target}"'} if target else {})
    defines |= {"SUBGROUPS_N": mma.subgroups_n if mma in WMMA_DPAS else 1, "MULTISTAGE": False, "PROMOTE": False}
    defines |= {"MAX_MMA_N": PIXELS, "B_ROWS": PIXELS + 8, "K_SLICES": 8, "MEMORY_VECTORS": memory // VECTOR_BYTES}
    defines |= {"REPEATS_M": 1, "TILE_FILTERS": MMA_M, "A_STAGE_VECTORS": 2 * MMA_M, "CHANNELS_LAST": False}
    program = sources.program("matrix/matrix_probe.cl", defines, generated=mma.generated([PIXELS]))
    buffers = Buffer("operands", Role.CONSTANT, len(planes), planes), Buffer("output", Role.OUTPUT, len(expected))
    launch = Launch(program, "matrix_probe", (1,), (WARPGROUP,), ("operands", "output"))
    return Probe(mma.feature, Plan(buffers, (), (launch,)), expected, worth_trying)
