"""Turns the PTX that NVIDIA's OpenCL compiler emits into PTX that the CUDA driver can launch.

NVIDIA does not document what the two differ in, so every Plan is checked on a CUDA stream before it is used on one.
"""

import re

from autotune.plans.outcome import Failure, Status
from autotune.runners.cuda import dependent_ptx

#: OpenCL's runtime describes a launch in `%envreg` registers, which CUDA's leaves unset. The first six are offsets
#: of the grid, which Plans do not use, and the next three are the number of work-groups.
LAUNCH_REGISTERS = (*["0"] * 6, "%nctaid.x", "%nctaid.y", "%nctaid.z")


def for_cuda(binary: bytes) -> bytes:
    """`binary` is a built OpenCL program's."""
    text = binary.rstrip(b"\0").decode(errors="replace")
    if not (target := re.search(r"^\s*\.target\s+sm_(\d+)", text, re.MULTILINE)):
        raise Failure(Status.BUILD_FAILED, "the OpenCL driver's binary is not PTX")
    text = re.sub(r",\s*texmode_independent", "", text)
    text = re.sub(r"%envreg(\d+)", _launch_register, text)
    # Only OpenCL's runtime can map a buffer into constant memory, so such a program reads global memory instead.
    if re.search(r"\.ptr\s+\.const\b", text):
        text = re.sub(r"\.const\b", ".global", text)
    if int(target[1]) >= dependent_ptx.FIRST_ARCHITECTURE:
        text = dependent_ptx.dependent(text)
    return text.encode()


def waits_for_earlier_kernel(text: bytes) -> bool:
    """Whether the kernels of what `for_cuda` gave may be launched early."""
    return dependent_ptx.PARAMETER.encode() in text


def bypasses_cache(text: bytes) -> bool:
    """Whether a program copies into local memory past the L1 cache."""
    return b"cp.async.cg" in text


def register_limit(options: str) -> int | None:
    """The cap on a work-item's registers in OpenCL's build options. The PTX does not carry it."""
    found = re.search(r"-cl-nv-maxrregcount[= ](\d+)", options)
    return int(found[1]) if found else None


def _launch_register(match: re.Match[str]) -> str:
    if int(match[1]) >= len(LAUNCH_REGISTERS):
        raise Failure(Status.INVALID, f"the kernel reads {match[0]}, which only OpenCL's runtime sets")
    return LAUNCH_REGISTERS[int(match[1])]
