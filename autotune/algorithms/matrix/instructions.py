"""The MMA instructions, and the formats of their operands. The numbers are those of kernels/matrix/operands.h."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from autotune.algorithms.matrix.fragments import wmma_or_dpas
from autotune.plans.facts import Facts

#: Operands lie in local memory in vectors of this size.
VECTOR_BYTES = 16
#: On NVIDIA's GPUs, the lanes of a warp, and the filters or channels that `mma.sync` takes together.
WARP, OCTET = 32, 8
#: The threads that run an instruction together, and the filters that it covers.
WARPGROUP, MMA_M = 128, 64
#: The local memory of a Hopper compute unit, and what the driver keeps of it for each work-group.
HOPPER_LOCAL_BYTES, RESERVED_BYTES = 228 * 2**10, 2**10
#: The same for Blackwell's targets, each of which is a feature once a probe has been granted that much.
BLACKWELL_LOCAL_BYTES = {"sm_100a": 228 * 2**10, "sm_120a": 100 * 2**10}
#: NVIDIA's compiler puts a few bytes of its own in front of a kernel's local memory, which is aligned to this.
ALIGNMENT = 2**10


class Instruction(IntEnum):
    EMULATED = 0
    MMA_SYNC = 1
    WGMMA = 2
    #: AMD's or Intel's, whichever the device has: see fragments.py.
    WMMA_DPAS = 3

    @property
    def feature(self) -> str:
        """Its name in `Facts.features`. Those of WMMA_DPAS are in its records."""
        return ("fma", "mma", "wgmma", "wmma or dpas")[self]

    def local_limit(self, facts: Facts, resident_groups: int) -> int:
        """The local memory for each of `resident_groups` work-groups on a compute unit."""
        if self is Instruction.WGMMA:
            return local_share(HOPPER_LOCAL_BYTES, resident_groups)
        reported = facts.local_bytes - ALIGNMENT
        if self is Instruction.MMA_SYNC and (target := blackwell_target(facts)):
            return max(reported, local_share(BLACKWELL_LOCAL_BYTES[target], resident_groups))
        return reported

    def generated(self, widths: Iterable[int]) -> str:
        """An asm statement cannot loop over its operands, so wgmma.h gets them spelled out for each width."""

        def spelled_out(width: int) -> str:
            names = ", ".join(f"%{i}" for i in range(width // 2))
            operands = ", ".join(f'"+f"(d[{i}])' for i in range(width // 2))
            return f'DO({width}, "{names}", {operands})'

        return f"#define EACH_WIDTH(DO) {' '.join(map(spelled_out, widths))}\n" if self is Instruction.WGMMA else ""


def local_share(compute_unit_bytes: int, resident_groups: int) -> int:
    return compute_unit_bytes // resident_groups - RESERVED_BYTES - ALIGNMENT


def blackwell_target(facts: Facts) -> str | None:
    return next((target for target in BLACKWELL_LOCAL_BYTES if target in facts.features), None)


def instructions_of(facts: Facts) -> list[Instruction]:
    if wmma_or_dpas(facts):
        return [Instruction.WMMA_DPAS]
    return [instruction for instruction in Instruction if instruction.feature in facts.features]


class Format(IntEnum):
    F16 = 0
    BF16 = 1
    TF32 = 2


@dataclass(frozen=True)
class Operands:
    format: Format
    #: 2 for split precision, where each value is the sum of a high and a low part.
    parts: int
    #: The relative error that this leaves in a sum of products of noise.
    error: float

    @property
    def vector_k(self) -> int:
        """Values in a vector."""
        return 4 if self.format is Format.TF32 else 8

    @property
    def scaled(self) -> bool:
        """Whether floats must be scaled into its range: see kernels/matrix/scales.h."""
        return self.format is Format.F16 and self.parts == 2

    @property
    def defines(self) -> dict[str, int]:
        of_bfloats = {"BFLOAT16_OPERANDS": True} if self is BFLOATS else {}
        return {"FORMAT": int(self.format), "OPERAND_PARTS": self.parts, **of_bfloats}


HALVES = Operands(Format.F16, 1, 0.0)
BFLOATS = Operands(Format.BF16, 1, 0.0)
TF32 = Operands(Format.TF32, 1, 3e-4)
BF16_PAIRS = Operands(Format.BF16, 2, 4.3e-6)
#: These two keep 22 bits. The first is twice as fast, and the second needs no scaling.
F16_PAIRS = Operands(Format.F16, 2, 1e-7)
TF32_PAIRS = Operands(Format.TF32, 2, 1e-7)

#: Each precision's operand format in a GEMM of the tensors themselves, and then the one for `precise`.
OPERANDS = {"fp32": (F16_PAIRS, TF32_PAIRS), "tf32": (TF32, BF16_PAIRS), "fp16": (HALVES,), "bf16": (BFLOATS,)}
