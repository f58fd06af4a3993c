"""A prologue in each kind of loader, and as a launch before the families that take none."""

import dataclasses

import pyopencl as cl
import pytest

from autotune.algorithms import ALGORITHMS
from autotune.checking.slices import in_wider_tensors
from autotune.devices import Device
from autotune.problems.epilogue import ACTIVATIONS
from autotune.problems.limits import Limits
from autotune.problems.prologue import Prologue
from autotune.selection import Selector
from tests.algorithms.test_multistage import needs_shuffles
from tests.devices.test_compilers import spills
from tests.helpers import shape, verify
from tests.support.compilers import AMPERE, HOPPER, TARGETS, scratch_bytes
from tests.support.matrix_instructions import emulated
from tests.support.prologues import MOBILE_CASES, share_of_budget

BATCH_NORM = Prologue(*ACTIVATIONS["relu"])
GROUP_NORM = Prologue(*ACTIVATIONS["silu"], per_image=True)
GATE = Prologue(has_shift=False, per_image=True)
POINTWISE, PADDED = "3,40,5,4,24,1,1", "3,24,5,6,16,3,3,pad=1"
HALVES = ",layout=nhwc,precision=fp16"


def layer(name, text, prologue, facts, **config):
    problem = dataclasses.replace(shape(text), prologue=prologue, tensor_channels=(56, 48))
    return ALGORITHMS[name].configure(problem, config, facts)


def passes(algorithm, plan, device, context):
    problem = algorithm.problem
    whole = dataclasses.replace(problem, tensor_channels=(0, 0))
    return verify(whole, in_wider_tensors(plan, problem, device.facts), device, context) < problem.number_type.budget


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "prologue", "config", "is_fused"),
    [
        ("matrix_gemm", POINTWISE + HALVES, BATCH_NORM, {"split_k": 2}, True),
        ("matrix_gemm", POINTWISE + ",layout=nhwc,precision=tf32", GATE, {}, True),
        ("matrix_gemm", POINTWISE, Prologue(*ACTIVATIONS["leaky_relu"], per_image=True), {}, True),
        ("matrix_direct", PADDED + ",layout=nhwc,precision=bf16", GROUP_NORM, {"warpgroups_n": 2}, True),
        ("matrix_direct", "3,24,5,6,16,2,2,pad=1", Prologue(*ACTIVATIONS["relu6"]), {}, True),
        ("cpu_gemm", POINTWISE + ",layout=nhwc", GROUP_NORM, {"prefetch": False}, True),
        ("cpu_gemm", POINTWISE + HALVES, GATE, {"prefetch": False}, True),
        ("matrix_skinny", POINTWISE + HALVES, GATE, {}, True),
        ("matrix_skinny", PADDED + HALVES, GROUP_NORM, {}, True),
        ("matrix_warp", PADDED, GROUP_NORM, {"sliced_k": 2}, True),
        ("gemm", POINTWISE, GROUP_NORM, {"unroll": 16}, True),
        ("split", POINTWISE + HALVES, BATCH_NORM, {"split_k": 2}, True),
        ("mobile_pointwise", POINTWISE + HALVES, GROUP_NORM, {"work_pixels": 3, "work_quads": 2}, True),
        ("mobile_direct", PADDED + ",layout=nhwc", BATCH_NORM, {"work_width": 2, "split_k": 2}, True),
        ("mobile_direct", PADDED + ",padding_mode=reflect", GATE, {"repack": True}, True),
        ("mobile_pointwise", POINTWISE + HALVES, BATCH_NORM, {"repack": True, "image_input": True}, True),
        ("mobile_winograd", PADDED + ",layout=nhwc", BATCH_NORM, {}, False),
        ("direct", PADDED, GROUP_NORM, {}, False),
        ("direct", PADDED + HALVES, BATCH_NORM, {}, False),
    ],
)
def test_each_loader(name, text, prologue, config, is_fused, device, context):
    algorithm = layer(name, text, prologue, dataclasses.replace(device.facts, features=()), **config)
    plan = algorithm.plan()
    assert (plan.launches[0].kernel != "apply_prologue") == is_fused
    assert passes(algorithm, plan, device, context)


@pytest.mark.slow
@pytest.mark.parametrize("case", MOBILE_CASES)
def test_the_padding_and_a_quad_s_spare_lanes_stay_zero(case, device, context):
    assert share_of_budget(*case, cl.CommandQueue(context), device.facts) < 1


@pytest.mark.slow
@pytest.mark.parametrize("target", ["gfx1100", "arc"])  # The stand-in for NVIDIA's compiler has no images.
def test_no_start_of_the_mobile_pointwise_kernel_spills(target):
    problem = dataclasses.replace(shape("1,256,28,28,128,1,1" + HALVES), prologue=BATCH_NORM)
    phone = Device(0, None, dataclasses.replace(TARGETS[target].facts, profile="mobile"))
    fitter = Selector(phone, Limits(), None, None).fitter(problem)
    assert {bool(spills(target, start.plan)) for start in fitter.starts("mobile_pointwise")} == {False}


@pytest.mark.slow
def test_the_multistage_loop_at_any_size(device, context):
    needs_shuffles(device)
    facts = dataclasses.replace(AMPERE, register_option="")
    algorithm = layer("matrix_direct", PADDED + HALVES, GROUP_NORM, facts, instruction=1, producers=0, stages=3)
    assert passes(algorithm, emulated(algorithm.plan(dynamic_shape=True)), device, context)


@pytest.mark.slow
@pytest.mark.parametrize(("resident_groups", "transformers"), [(1, 2), (2, 0)])
def test_hopper_has_transformers_where_registers_allow(resident_groups, transformers):
    config = {"instruction": 2, "mma_n": 128, "unroll": 4, "stages": 3, "resident_groups": resident_groups}
    algorithm = layer("matrix_gemm", "32,48,64,64,48,1,1" + HALVES, GROUP_NORM, HOPPER, **config)
    assert algorithm.schedule.transformers == transformers
    assert scratch_bytes("sm_90a", algorithm.plan().launches[0].program) == 0


def test_the_check_notices_another_image_s_scales(device, context):
    shared = layer("direct", POINTWISE, dataclasses.replace(GATE, per_image=False), device.facts)
    assert not passes(layer("direct", POINTWISE, GATE, device.facts), shared.plan(), device, context)
