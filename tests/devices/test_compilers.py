"""What an untuned GPU of each vendor is given builds with that vendor's compiler, and stays in its registers."""

import dataclasses
import itertools
import os
import re

import pytest

from autotune.algorithms import ALGORITHMS
from autotune.algorithms.matrix.probes import matrix_probes
from autotune.devices import Device
from autotune.plans.plan import Program
from autotune.problems.limits import Limits
from autotune.selection import Selector
from tests.helpers import for_algorithm, shape
from tests.support.compilers import (
    ALL_TARGETS,
    AMPERE,
    CLANG,
    HOPPER,
    MATRIX_TARGETS,
    TARGETS,
    ptxas_report,
    require,
    scratch_bytes,
)

pytestmark = pytest.mark.slow

every_target = pytest.mark.parametrize("target", TARGETS)

#: Of the starts that an architecture shares with the H100, only the first is built unless more rounds are asked for.
EVERY_START = int(os.environ.get("AUTOTUNE_TEST_ROUNDS", "1")) > 1
DENSE = "8,128,56,56,128,3,3,pad=1"
POINTWISE = "32,128,28,28,512,1,1"
TRADES_REGISTERS = {"mma_n": 128, "repeats_m": 2, "warpgroups_m": 2, "unroll": 8}
#: For the algorithms that are made for another kind of layer.
LAYERS = {
    "depthwise": "8,96,56,56,96,3,3,pad=1,groups=96",
    "filter": "1,1,1080,1920,1,5,5,pad=2",
    "filter2d": "c=3,h=1080,w=1920,kernel=5,image_type=uint8,padding_mode=reflect",
    "split": "1,512,7,7,512,1,1",
}
CONVOLUTIONS = [text for name, text in LAYERS.items() if name != "filter2d"]
DEFAULTS = [(text, Limits()) for text in (DENSE, *CONVOLUTIONS, "8,256,56,56,64,1,1", "8,3,224,224,64,7,7,stride=2")]
DEFAULTS += [(DENSE, Limits(max_workspace=0))]  # which gets a fused kernel
_first_programs = {}


def selector(target, limits, **fields):
    return Selector(Device(0, None, ALL_TARGETS[target].facts), limits, None, None, **fields)


def spills(target, plan):
    """The kernels that prepare the weights need only build, and with one round only the first from each file."""
    for program in (launch.program for launch in plan.prepare):
        scratch_bytes(target, program if EVERY_START else _first_programs.setdefault((target, program.source), program))
    return {launch.kernel: size for launch in plan.launches if (size := scratch_bytes(target, launch.program))}


@every_target
def test_the_compiler_reports_a_kernel_that_spills(target):
    source = """kernel void reverse(global volatile float* x) {
      float kept[300];
      _Pragma("unroll") for (int i = 0; i < 300; ++i) kept[i] = x[i * 64 + get_local_id(0)];
      _Pragma("unroll") for (int i = 0; i < 300; ++i) x[i * 64 + get_local_id(0)] = kept[299 - i];
    }"""
    assert scratch_bytes(target, Program("", source, "")) > 0


@every_target
def test_no_start_spills(target):
    tried, found = set(), []
    for name in ALGORITHMS:
        precision = "fp16" if name.startswith("matrix") else "fp32"
        problem = for_algorithm(name, shape(LAYERS.get(name, DENSE), precision=precision))
        fitter = selector(target, Limits()).fitter(problem)
        if name not in fitter.spaces:
            continue
        is_own = fitter.facts.architecture in fitter.spaces[name].starts_on
        for start in itertools.islice(fitter.starts(name), None if is_own or EVERY_START else 1):
            tried.add(name)
            if kernels := spills(target, start.plan):
                found.append((name, start.algorithm.config, kernels))
    assert tried >= {*LAYERS, "direct", "gemm", "winograd", "fused", "sparse_direct", "sparse_winograd", "sparse_fused"}
    assert not found


@every_target
def test_no_default_spills_with_a_residual_and_a_dynamic_shape(target):
    for text, limits in DEFAULTS:
        problem = shape(f"{text},activation=silu,residual=before", precision="fp16", layout="nhwc")
        default = selector(target, limits).select(problem, dynamic_shape=True)
        assert not spills(target, default.plan), (text, default.algorithm.name)


@pytest.mark.parametrize("target", MATRIX_TARGETS)
def test_a_matrix_instructions_probe_and_starts_build_and_do_not_spill(target):
    facts = MATRIX_TARGETS[target].facts
    (probe,) = (probe for probe in matrix_probes() if probe.name == target and probe.worth_trying(facts))
    assert not spills(target, probe.plan)
    found = []
    for name, (precision, layout) in itertools.product(
        ("matrix_gemm", "matrix_direct"), [("fp16", "nhwc"), ("bf16", "nchw")]
    ):
        starts = list(selector(target, Limits()).fitter(shape(DENSE, precision=precision, layout=layout)).starts(name))
        assert starts
        found += [(name, layout, one.algorithm.config, size) for one in starts if (size := spills(target, one.plan))]
    assert not found


@pytest.mark.parametrize("target", MATRIX_TARGETS)
def test_the_default_uses_the_matrix_instruction_and_does_not_spill_with_a_residual(target):
    for text, layout in ((DENSE, "nhwc"), ("8,256,56,56,64,1,1", "nchw"), ("8,3,224,224,64,7,7,stride=2", "nhwc")):
        problem = shape(f"{text},activation=silu,residual=before", precision="fp16", layout=layout)
        default = selector(target, Limits()).select(problem, dynamic_shape=True)
        assert default.algorithm.mma.feature == target
        assert not spills(target, default.plan), text


def test_the_probe_for_wgmma_builds():
    (probe,) = (probe for probe in matrix_probes() if probe.name == "wgmma")
    assert not spills("sm_90a", probe.plan)


@pytest.mark.parametrize(
    ("name", "text", "config", "dynamic_shape"),
    [
        # Each operand format and each swizzle, warpgroups that trade registers, and a program with several widths.
        ("matrix_gemm", f"{POINTWISE},precision=fp16,layout=nhwc,residual=before", TRADES_REGISTERS, False),
        ("matrix_gemm", f"{POINTWISE},precision=bf16,layout=nchw", {"unroll": 2, "resident_groups": 2}, True),
        ("matrix_direct", f"{DENSE},precision=fp32", {"warpgroups_n": 2, "producers": 2}, False),
        ("matrix_winograd", f"{DENSE},precision=tf32", {"unroll": 4, "tile_height": 2, "tile_width": 2}, False),
    ],
    ids=["fp16", "bf16", "fp32", "tf32"],
)
def test_wgmma_builds_and_does_not_spill(name, text, config, dynamic_shape):
    algorithm = ALGORITHMS[name].configure(shape(text), {"instruction": 2, **config}, HOPPER)
    (launch,) = (one for one in algorithm.plan(dynamic_shape=dynamic_shape).launches if "matrix" in one.kernel)
    assert "#define INSTRUCTION WGMMA" in launch.program.preamble
    assert scratch_bytes("sm_90a", launch.program) == 0


@pytest.mark.parametrize(("target", "kilobytes"), [("sm_100a", 226), ("sm_120a", 98)])
def test_blackwell_gets_its_local_memory_and_only_the_barriers_that_it_uses(target, kilobytes, tmp_path):
    require(CLANG, "ptxas")

    def used(program):
        (tmp_path / "k.cl").write_text(program.text)
        report = ptxas_report(target, tmp_path, program.options)
        return tuple(map(int, re.search(r"(\d+) barriers, (\d+) bytes smem", report).groups()))

    (probe,) = (probe for probe in matrix_probes() if probe.name == target)
    assert used(*probe.plan.programs) == (1, kilobytes * 1024)
    facts = dataclasses.replace(AMPERE, features=("mma", target))
    config = {"instruction": 1, "warpgroups_m": 2, "unroll": 4, "stages": 16}
    algorithm = ALGORITHMS["matrix_gemm"].configure(shape(DENSE, precision="fp16", layout="nhwc"), config, facts)
    barriers, size = used(algorithm.plan().launches[0].program)
    assert barriers == 5  # for the work-group, its three warpgroups, and the second consumer's late start
    assert facts.local_bytes < size <= kilobytes * 1024
    wide = {"warps_m": 8, "work_height": 2, "warps_n": 1}
    skinny = ALGORITHMS["matrix_skinny"].configure(
        shape("1,96,64,64,8,3,3", precision="fp16", layout="nhwc"), wide, facts
    )
    assert facts.local_bytes < used(skinny.plan().launches[0].program)[1] <= kilobytes * 1024
