"""The tunable parameters of the GEMM in kernels/matrix/gemm.h, and what follows from them alone."""

from abc import abstractmethod
from dataclasses import dataclass

from autotune.algorithms.base import SWITCH, BuiltIn, parameter
from autotune.algorithms.matrix.instructions import MMA_M, Instruction, Mma
from autotune.algorithms.matrix.operands import Operands


@dataclass(frozen=True)
class MatrixParameters(BuiltIn):
    instruction: int = parameter(
        0, tuple(map(int, Instruction)), meaning="0 emulated, 1 mma.sync, 2 wgmma, 3 WMMA or DPAS"
    )
    precise: bool = parameter(False, SWITCH, meaning="take the more exact of the precision's two operand formats")
    mma_n: int = parameter(64, range(8, 257, 8), meaning="the instruction's N: the most pixels for a warpgroup")
    repeats_m: int = parameter(1, (1, 2), meaning="instructions of 64 filters each for a warpgroup")
    warpgroups_m: int = parameter(1, range(1, 5), meaning="consumer warpgroups along the filters")
    warpgroups_n: int = parameter(1, range(1, 5), meaning="consumer warpgroups along the pixels")
    unroll: int = parameter(1, (1, 2, 4, 8), meaning="instructions along K in a step")
    stages: int = parameter(2, range(1, 17), meaning="the most steps that local memory holds at once")
    producers: int = parameter(1, range(4), meaning="warpgroups that only load; with 0, the consumer loads")
    resident_groups: int = parameter(1, range(1, 9), meaning="work-groups for each compute unit")

    @property
    @abstractmethod
    def operands(self) -> Operands: ...

    @property
    def portable(self) -> bool:
        return self.instruction == Instruction.EMULATED

    @property
    def mma(self) -> Mma:
        return Instruction(self.instruction).mma(self.facts)

    @property
    def subgroups_n(self) -> int:
        return 1 if self.producers else self.mma.subgroups_n

    @property
    def stride_n(self) -> int:
        """The pixels that one instruction of each subgroup covers. A tile has a multiple of them."""
        is_coarse = self.problem.quantized and self.instruction == Instruction.WGMMA  # It has no N of 40, 56 and so on.
        return 16 if is_coarse else self.subgroups_n * self.mma.n

    @property
    def local_limit(self) -> int:
        return Instruction(self.instruction).local_limit(self.facts, self.resident_groups)

    @property
    def consumers(self) -> int:
        return self.warpgroups_m * self.warpgroups_n

    @property
    def tile_filters(self) -> int:
        return self.warpgroups_m * self.repeats_m * MMA_M

    @property
    def k_slices(self) -> int:
        """Vectors along K in a step. An instruction takes two."""
        return 2 * self.unroll

    @property
    def tile_k(self) -> int:
        return self.k_slices * self.operands.vector_k

    @property
    def promotes(self) -> bool:
        """Whether each step is summed apart and then added to the total. Only fp32's budget needs that."""
        return self.problem.precision == "fp32"
