"""The int8 kernels build with each vendor's compiler, use its instructions, and stay in their registers."""

import dataclasses

import pytest

from autotune.algorithms import ALGORITHMS
from autotune.algorithms.dot_products import WORD_DOTS, dot_probe
from autotune.devices import Device
from autotune.plans.plan import Program
from autotune.problems.limits import Limits
from autotune.selection import Selector
from tests.devices.test_compilers import DENSE, LAYERS, POINTWISE, spills
from tests.helpers import shape
from tests.support.compilers import ALL_TARGETS, HOPPER, MATRIX_TARGETS

pytestmark = pytest.mark.slow

FIRST_LAYER = "8,3,224,224,64,7,7,stride=2,pad=3"
DOTS = {"gfx1100": "sudot4", "sm_86": "dp4a", "arc": "khr_dot"}
#: Debian's compiler for Intel's GPUs has their instruction, but not yet the extension's name for it.
KHR_DOT = "int __builtin_IB_dp4a_us(int, int, int);\n#define dot_4x8packed_us_int(a, b) __builtin_IB_dp4a_us(0, a, b)\n"


def default_for(text, facts):
    problem = shape(text, precision="int8", layout="nhwc")
    return Selector(Device(0, None, facts), Limits(), None, None).select(problem)


@pytest.mark.parametrize("target", DOTS)
def test_without_matrix_units(target, monkeypatch):
    monkeypatch.setattr(Program, "text", property(lambda one: KHR_DOT + one.preamble + one.source))
    facts = dataclasses.replace(ALL_TARGETS[target].facts, features=(DOTS[target],))
    for dot in WORD_DOTS:
        assert dot.name != DOTS[target] or (
            dot_probe(dot).worth_trying(facts) and not spills(target, dot_probe(dot).plan)
        )
    for text in (DENSE, f"{POINTWISE},residual=before", LAYERS["depthwise"], FIRST_LAYER):
        default = default_for(text, facts)
        assert default.algorithm.dot.name == DOTS[target]
        assert not spills(target, default.plan), (text, default.algorithm.name)


@pytest.mark.parametrize("target", [*MATRIX_TARGETS, "sm_86", "sm_90a"])
def test_with_matrix_units(target):
    for text in (f"{DENSE},input_type=int8", f"{POINTWISE},residual=before", FIRST_LAYER):
        default = default_for(text, ALL_TARGETS[target].facts)
        assert default.algorithm.name.startswith("matrix")
        assert not spills(target, default.plan), (text, default.algorithm.config)


def test_wgmma_has_each_width_of_a_program_for_dynamic_shapes():
    problem, config = shape(POINTWISE, precision="int8", layout="nhwc"), {"instruction": 2, "mma_n": 256, "unroll": 4}
    assert not spills("sm_90a", ALGORITHMS["matrix_gemm"].configure(problem, config, HOPPER).plan(dynamic_shape=True))
