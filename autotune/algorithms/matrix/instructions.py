"""A record for each matrix instruction, which kernels/matrix/fragments.h reads."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from enum import IntEnum
from functools import cache

from autotune.algorithms.counts import HOPPER_LOCAL_BYTES
from autotune.algorithms.matrix.operands import BF16, F16, S8, TF32, U8, Format
from autotune.plans.facts import Facts

#: On NVIDIA's GPUs, the lanes of a warp, and the filters or channels that `mma.sync` takes together.
WARP, OCTET = 32, 8
#: The threads that run an instruction together, and the filters that it covers.
WARPGROUP, MMA_M = 128, 64
#: The local memory that the driver keeps for each work-group.
RESERVED_BYTES = 2**10
#: A compute unit's local memory for each of Blackwell's targets, which is a feature once a probe has had that much.
BLACKWELL_LOCAL_BYTES = {"sm_100a": 228 * 2**10, "sm_120a": 100 * 2**10}
#: NVIDIA's compiler puts a few bytes of its own in front of a kernel's local memory, which is aligned to this.
ALIGNMENT = 2**10


@dataclass(frozen=True)
class Mma:
    """A matrix instruction: its types, its shape, and the lane that holds each result. Along K it takes two vectors."""

    #: Its name in the kernels, and in `Facts.features`.
    name: str
    feature: str
    _: KW_ONLY
    #: Whose GPUs may have it: "nvidia", "amd" or "intel".
    vendor: str
    formats: tuple[Format, ...] = (F16, BF16, U8, S8)
    #: The lanes of a subgroup, and the rows and columns of their results.
    subgroup: int
    m: int
    n: int
    #: A lane holds this many adjacent columns, in rows that are adjacent or else interleaved with other lanes'.
    lane_columns: int = 1
    interleaved: bool = False
    #: In the multistage main loop, the subgroups of a warpgroup that lie side by side along the pixels.
    subgroups_n: int = 2
    #: Registers that a lane needs for its shares of A and of B.
    registers: tuple[int, int]

    @property
    def defines(self) -> dict[str, int | str]:
        return {
            "INSTRUCTION": self.name,
            "PTX": self.vendor == "nvidia",
            "SUBGROUP": self.subgroup,
            "FRAGMENT_M": self.m,
            "FRAGMENT_N": self.n,
            "LANE_COLUMNS": self.lane_columns,
            "INTERLEAVED": self.interleaved,
        }

    def generated(self, widths: Iterable[int]) -> str:
        """Returns wgmma's operands spelled out for each width, because an asm statement cannot loop over them."""
        return f"#define EACH_WIDTH(DO) {' '.join(map(_spelled_out, widths))}\n" if self is WGMMA else ""


@cache
def _spelled_out(width: int) -> str:
    names = ", ".join(f"%{i}" for i in range(width // 2))
    operands = ", ".join(f"SUM_OPERAND(d[{i}])" for i in range(width // 2))
    return f'DO({width}, "{names}", {operands})'


#: NVIDIA's m16n8k16 and m16n8k8: lane l has column 2 (l % 4) and the next, of rows l / 4 and l / 4 + 8.
MMA_SYNC = Mma(
    "MMA_SYNC",
    "mma",
    vendor="nvidia",
    subgroup=32,
    m=16,
    n=8,
    lane_columns=2,
    interleaved=True,
    registers=(4, 2),
    formats=(F16, BF16, TF32, U8, S8),
)
#: Four warps run it together. Each holds its 16 rows in the same way, for every eight columns.
WGMMA = replace(MMA_SYNC, name="WGMMA", feature="wgmma", registers=(0, 0))
EMULATED = replace(MMA_SYNC, name="EMULATED", feature="fma", vendor="")
#: AMD's RDNA 3: value i of lane l is in column l % 16 of row 2 i + l / 16.
WMMA_RDNA3 = Mma("WMMA_RDNA3", "wmma_rdna3", vendor="amd", subgroup=32, m=16, n=16, interleaved=True, registers=(8, 8))
#: RDNA 4: it is in row 8 (l / 16) + i.
WMMA_RDNA4 = Mma("WMMA_RDNA4", "wmma_rdna4", vendor="amd", subgroup=32, m=16, n=16, registers=(4, 4))
#: cl_intel_subgroup_matrix_multiply_accumulate: value i of lane l is in column l of row i. A device has only the form
#: for its smallest subgroups: 8 on Alchemist, and 16 on Ponte Vecchio and from Xe2 on.
DPAS_8 = Mma("DPAS", "dpas8", vendor="intel", subgroup=8, m=8, n=8, subgroups_n=4, registers=(8, 8))
DPAS_16 = Mma("DPAS", "dpas16", vendor="intel", subgroup=16, m=8, n=16, registers=(4, 8))
WMMA_DPAS = (WMMA_RDNA3, WMMA_RDNA4, DPAS_8, DPAS_16)


class Instruction(IntEnum):
    """The values of the parameter `instruction`."""

    EMULATED = 0
    MMA_SYNC = 1
    WGMMA = 2
    #: AMD's or Intel's, whichever the device has.
    WMMA_DPAS = 3

    def mma(self, facts: Facts) -> Mma:
        return (EMULATED, MMA_SYNC, WGMMA, wmma_or_dpas(facts) or WMMA_RDNA3)[self]

    def local_limit(self, facts: Facts, resident_groups: int) -> int:
        """The local memory for each of `resident_groups` work-groups on a compute unit."""
        if self is Instruction.WGMMA:
            return local_share(HOPPER_LOCAL_BYTES, resident_groups)
        reported = facts.local_bytes - ALIGNMENT
        if self is Instruction.MMA_SYNC and (target := blackwell_target(facts)):
            return max(reported, local_share(BLACKWELL_LOCAL_BYTES[target], resident_groups))
        return reported


def local_share(compute_unit_bytes: int, resident_groups: int) -> int:
    return compute_unit_bytes // resident_groups - RESERVED_BYTES - ALIGNMENT


def blackwell_target(facts: Facts) -> str | None:
    return next((target for target in BLACKWELL_LOCAL_BYTES if target in facts.features), None)


def ptx_target(facts: Facts) -> dict[str, str]:
    """Returns the define that unlocks wgmma and all of the local memory, on the GPUs that have such a target."""
    target = "sm_90a" if WGMMA.feature in facts.features else blackwell_target(facts)
    return {"PTX_TARGET": f'"{target}"'} if target else {}


def wmma_or_dpas(facts: Facts) -> Mma | None:
    return next((mma for mma in WMMA_DPAS if mma.feature in facts.features), None)


def instructions_of(facts: Facts) -> list[Instruction]:
    return [instruction for instruction in Instruction if instruction.mma(facts).feature in facts.features]
