"""What matrix_skinny and matrix_warp share: each of their warps runs `mma.sync` by itself."""

from autotune.algorithms.base import BuiltIn
from autotune.algorithms.matrix.instructions import EMULATED, MMA_SYNC, Mma
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem


class WarpLevel(BuiltIn):
    @classmethod
    def runs_on(cls, facts: Facts) -> bool:
        return facts.profile == "desktop" and MMA_SYNC.feature in facts.features

    @classmethod
    def least_flops(cls, problem: Problem) -> int:
        return 0

    @property
    def mma(self) -> Mma:
        return MMA_SYNC if MMA_SYNC.feature in self.facts.features else EMULATED

    @property
    def portable(self) -> bool:
        return self.mma is EMULATED

    def register_option(self, registers: int) -> str:
        return "" if self.portable else self.facts.register_option.format(registers)
