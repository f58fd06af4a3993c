"""A record for each matrix instruction that one subgroup runs. kernels/matrix/fragments.h reads it."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

from autotune.plans.facts import Facts


@dataclass(frozen=True)
class Fragments:
    #: Its name in `Facts.features`, and the `Facts.architecture` that may have it.
    feature: str
    architecture: str
    _: KW_ONLY
    #: The lanes that run it, and the rows and columns of its result.
    subgroup: int
    m: int
    n: int
    #: A lane holds this many adjacent columns, in rows that are adjacent or else interleaved with other lanes'.
    lane_columns: int = 1
    interleaved: bool = False
    #: Subgroups of a warpgroup that lie side by side along the pixels.
    subgroups_n: int = 2
    #: Registers that a lane needs for its shares of A and of B.
    registers: tuple[int, int]
    #: Defines that pick its header in kernels/matrix/mma_subgroup.h.
    header: Mapping[str, int] = field(default_factory=dict)

    @property
    def stride_n(self) -> int:
        """A warpgroup's pixels are a multiple of this."""
        return self.subgroups_n * self.n

    def defines(self) -> dict[str, int]:
        return {
            **self.header,
            "SUBGROUP_MMA": True,
            "SUBGROUP": self.subgroup,
            "FRAGMENT_M": self.m,
            "FRAGMENT_N": self.n,
            "LANE_COLUMNS": self.lane_columns,
            "INTERLEAVED": self.interleaved,
            "SUBGROUPS_N": self.subgroups_n,
        }


#: NVIDIA's m16n8k16 and m16n8k8: lane l has column 2 (l % 4) and the next, of rows l / 4 and l / 4 + 8.
MMA_SYNC = Fragments("mma", "mma_sync", subgroup=32, m=16, n=8, lane_columns=2, interleaved=True, registers=(4, 2))
#: AMD's RDNA 3: value i of lane l is in column l % 16 of row 2 i + l / 16.
WMMA_RDNA3 = Fragments(
    "wmma_rdna3", "amd", subgroup=32, m=16, n=16, interleaved=True, registers=(8, 8), header={"AMD_WMMA": 3}
)
#: RDNA 4: it is in row 8 (l / 16) + i.
WMMA_RDNA4 = Fragments("wmma_rdna4", "amd", subgroup=32, m=16, n=16, registers=(4, 4), header={"AMD_WMMA": 4})
#: cl_intel_subgroup_matrix_multiply_accumulate: value i of lane l is in column l of row i. A device has only the form
#: for its smallest subgroups: 8 on Alchemist, and 16 on Ponte Vecchio and from Xe2 on.
DPAS_8 = Fragments("dpas8", "intel", subgroup=8, m=8, n=8, subgroups_n=4, registers=(8, 8), header={"INTEL_DPAS": 1})
DPAS_16 = Fragments("dpas16", "intel", subgroup=16, m=8, n=16, registers=(4, 8), header={"INTEL_DPAS": 1})

#: The instructions of `Instruction.WMMA_DPAS`.
WMMA_DPAS = (WMMA_RDNA3, WMMA_RDNA4, DPAS_8, DPAS_16)


def wmma_or_dpas(facts: Facts) -> Fragments | None:
    return next((fragments for fragments in WMMA_DPAS if fragments.feature in facts.features), None)
