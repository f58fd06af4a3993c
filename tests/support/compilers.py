"""Vendors' compilers, which need no GPU. Each tells how much memory a kernel uses for want of registers."""

import dataclasses
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import pytest

from autotune.plans.facts import Facts
from autotune.plans.plan import Program
from tests.helpers import GPU

CLANG = "clang-19"
NVPTX_LIBRARY = Path("/usr/lib/clc/nvptx64--nvidiacl.bc")
#: Debian's ROCm predates gfx1100, so the library takes its paths for gfx1030. Clang still compiles them for gfx1100.
ROCM_LIBRARIES = (
    *("opencl", "ocml", "ockl", "oclc_isa_version_1030", "oclc_abi_version_500", "oclc_wavefrontsize64_off"),
    *("oclc_correctly_rounded_sqrt_off", "oclc_daz_opt_off", "oclc_finite_only_off", "oclc_unsafe_math_off"),
)


@dataclasses.dataclass(frozen=True)
class Target:
    facts: Facts
    #: The programs that it needs.
    tools: tuple[str, ...]
    #: Builds k.cl in a folder with some options, and gives its bytes of spills and private arrays in memory.
    build: Callable[[Path, str], int]


def _output(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def _largest(pattern, text):
    found = re.findall(pattern, text)
    assert found, text
    return max(map(int, found))


def _clang(folder, libraries, *options):
    linked = (f"-Xclang={word}" for library in libraries for word in ("-mlink-builtin-bitcode", library))
    _output(folder, CLANG, "-cl-std=CL1.2", *options, *linked, "-w", "-O3", "-S", "k.cl", "-o", "k.s")
    return folder / "k.s"


def _rdna(processor, folder, options):
    if not (bitcode := next(Path("/usr/lib").glob("*/amdgcn/bitcode"), None)):
        pytest.skip("rocm-device-libs is not installed")
    libraries = (bitcode / f"{name}.bc" for name in ROCM_LIBRARIES)
    target = "--target=amdgcn-amd-amdhsa", f"-mcpu={processor}", "-nogpulib"
    assembly = _clang(folder, libraries, *target, *options.split())
    return _largest(r"\.private_segment_fixed_size: +(\d+)", assembly.read_text())


def _xe(device, folder, options):
    """The binary holds its metadata as YAML. Small private arrays are scratch, and large ones lie in global memory."""
    target = "-device", device, "--format", "zebin", "-options", f"-w {options}"
    _output(folder, "ocloc", "compile", "-q", "-file", "k.cl", *target, "-output", "k", "-output_no_suffix")
    metadata = (folder / "k").read_bytes().decode("latin-1")
    assert "simd_size:" in metadata
    return sum(map(int, re.findall(r"usage: +(?:private|spill_fill|single)_space\s+size: +(\d+)", metadata)))


def ptxas_report(architecture, folder, options):
    """Clang stands in for the front end in NVIDIA's driver. Its PTX is relabelled for later GPUs."""
    if not NVPTX_LIBRARY.exists():
        pytest.skip("libclc is not installed")
    target = "--target=nvptx64-nvidia-nvcl", "-march=sm_86", "-Xclang=-target-feature", "-Xclang=+ptx85"
    ptx = _clang(folder, [NVPTX_LIBRARY], *target, "-Dasm=__asm__")
    if architecture != "sm_86":
        ptx.write_text(ptx.read_text().replace(".version 8.5", ".version 8.7").replace("sm_86", architecture[:-1]))
    cap = options.replace("-cl-nv-", "-").split()
    return _output(folder, "ptxas", "-v", f"-arch={architecture}", *cap, ptx)


def _nvidia(architecture, folder, options):
    report = ptxas_report(architecture, folder, options)
    assert "Potential Performance Loss" not in report, report  # It serialises wgmma, or ignores setmaxnreg.
    return _largest(r"(\d+) bytes stack frame", report)


RADEON = dataclasses.replace(
    GPU,
    name="gfx1100",
    vendor="Advanced Micro Devices, Inc.",
    compute_units=48,
    max_work_items=256,
    local_bytes=2**16,
    register_option="",
)
ARC = dataclasses.replace(
    GPU,
    name="Intel(R) Arc(TM) A770 Graphics",
    vendor="Intel(R) Corporation",
    compute_units=512,
    local_bytes=2**16,
    register_option="",
    register_file=2**17,
    max_registers=128,
)
AMPERE = dataclasses.replace(
    GPU,
    name="NVIDIA GeForce RTX 3090",
    vendor="NVIDIA Corporation",
    compute_units=82,
    register_option="-cl-nv-maxrregcount={}",
    features=("mma",),
)
TARGETS = {
    "gfx1100": Target(RADEON, (CLANG,), partial(_rdna, "gfx1100")),
    "arc": Target(ARC, ("ocloc",), partial(_xe, "dg2-g10")),
    "sm_86": Target(AMPERE, (CLANG, "ptxas"), partial(_nvidia, "sm_86")),
}
#: A GPU for each of AMD's and Intel's matrix instructions.
MATRIX_TARGETS = {
    feature: Target(dataclasses.replace(facts, features=(feature,)), (tool,), build)
    for feature, facts, tool, build in (
        ("wmma_rdna3", RADEON, CLANG, partial(_rdna, "gfx1100")),
        ("wmma_rdna4", RADEON, CLANG, partial(_rdna, "gfx1201")),
        ("dpas8", dataclasses.replace(ARC, dpas_subgroup=8), "ocloc", partial(_xe, "dg2-g10")),
        ("dpas16", dataclasses.replace(ARC, dpas_subgroup=16), "ocloc", partial(_xe, "pvc")),
    )
}
HOPPER = dataclasses.replace(AMPERE, name="NVIDIA H100", compute_units=132, features=("mma", "wgmma"))
ALL_TARGETS = TARGETS | MATRIX_TARGETS | {"sm_90a": Target(HOPPER, (CLANG, "ptxas"), partial(_nvidia, "sm_90a"))}


def require(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


@cache
def scratch_bytes(target: str, program: Program) -> int:
    """It fails the test if the program does not build, and skips it if the compiler is missing."""
    require(*ALL_TARGETS[target].tools)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cl").write_text(program.text)
        return ALL_TARGETS[target].build(Path(folder), program.options)
