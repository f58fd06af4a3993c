"""Runs the programs for a subgroup's matrix instruction on a CPU, through matrix_instructions.h."""

import dataclasses
import re
from pathlib import Path

EMULATIONS = Path(__file__).with_suffix(".h").read_text()
LDMATRIX = r'asm volatile\("ldmatrix[^"]*x{}[^"]*"[^;]*?\(uint\)\(size_t\)(\w+) \+ ([^;]*)\)\);'
#: Each asm statement of fragments_ptx.h becomes a call with the same operands.
PTX = {
    LDMATRIX.format(4): " ".join(rf"{word} = ldmatrix((local char*)\1, \2, {i});" for i, word in enumerate("xyzw")),
    LDMATRIX.format(2): " ".join(rf"{word} = ldmatrix((local char*)\1, \2, {i});" for i, word in enumerate("xy")),
    r'(?s)asm\("mma\.sync.*?\)\);': "vstore4(mma_sync(a, b, vload4(0, sums), FORMAT), 0, sums);",
    r"(?<!void )max_across_lanes\(": "shuffled_max(",
}


def emulated(plan):
    def rewritten(launch):
        program = launch.program
        if "SUBGROUP_MMA" not in program.preamble or "multiply_fragments" not in program.source:
            portable = program.preamble.replace("#define INSTRUCTION 1", "#define INSTRUCTION 0")
            return dataclasses.replace(launch, program=dataclasses.replace(program, preamble=portable))
        source = program.source.replace(
            "#define SUBGROUP_ATTRIBUTE\n",
            "#define SUBGROUP_ATTRIBUTE __attribute__((intel_reqd_sub_group_size(32)))\n",
        )
        for pattern, call in PTX.items():
            source = re.sub(pattern, call, source)
        preamble = program.preamble.replace("#define INSTRUCTION 1", "#define INSTRUCTION 0") + EMULATIONS
        return dataclasses.replace(launch, program=dataclasses.replace(program, preamble=preamble, source=source))

    return dataclasses.replace(
        plan, prepare=tuple(map(rewritten, plan.prepare)), launches=tuple(map(rewritten, plan.launches))
    )
