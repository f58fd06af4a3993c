"""Layers whose input or output is stored in planes, as floats, after a pixel shuffle, or inside a concatenation."""

import random
from dataclasses import replace

import numpy as np
import pytest

from autotune.algorithms.cpu.gemm import CpuGemm
from autotune.checking.slices import in_wider_tensors
from autotune.devices import Device
from autotune.problems.limits import Limits
from autotune.problems.operand import Storage
from autotune.selection import Selector
from tests.helpers import error_of, reference_for, run_plan, shape, tensors, verify
from tests.support.compilers import ALL_TARGETS, scratch_bytes
from tests.support.configurations import random_configuration
from tests.support.storages import FLOATS, HALF_PLANES, ODD_PART, PART, PLANES, as_stored, error_as_stored

FIRST, LAST, WIDE = "2,3,9,14,24,3,3,pad=1", "2,16,7,12,3,3,3,pad=1", "2,16,7,10,64,3,3,pad=1"
HEAD = "2,16,6,12,80,1,1"
HALF, NCHW, WHOLE_SUMS = ",precision=fp16", ",layout=nchw", {"split_k": 1}
FLOAT_SUMS = WHOLE_SUMS | {"half_run": 0}
CASES = [
    ("direct", FIRST + HALF, (PLANES, FLOATS), {}, 0),
    ("direct", "2,2,7,10,12,3,3", (PLANES, Storage("nchw", "float32", 2)), {}, 1),
    ("gemm", "1,4,5,7,45,1,1,precision=bf16", (FLOATS, Storage("nhwc", "bfloat16", 3)), {}, 2),
    ("cpu_gemm", WIDE, (None, Storage("nhwc", "float32", 2)), {}, 0),
    ("cpu_gemm", "2,16,7,10,12,3,3", (None, Storage("nhwc", "float32", 2)), {}, 1),
    ("matrix_gemm", FIRST + HALF, (PLANES, FLOATS), WHOLE_SUMS, 0),
    ("matrix_gemm", "2,3,9,14,10,1,1,precision=bf16", (PLANES, FLOATS), WHOLE_SUMS, 0),
    ("matrix_gemm", FIRST + ",precision=tf32,padding_mode=reflect", (PLANES, None), {}, 0),
    ("matrix_gemm", "2,16,7,10,144,3,3" + HALF, (None, Storage("nhwc", "float16", 3)), WHOLE_SUMS, 0),
    ("matrix_gemm", "3,256,1,1,100,1,1" + HALF, (None, FLOATS), {"split_k": 2}, 0),
    ("matrix_direct", "2,3,15,18,24,7,7,stride=2,pad=3" + HALF, (PLANES, None), {}, 0),
    ("matrix_direct", LAST + HALF, (None, PLANES), WHOLE_SUMS, 0),
    ("matrix_direct", "2,16,7,10,48,3,3,pad=1" + HALF, (None, Storage("nchw", "float32", 4)), WHOLE_SUMS, 0),
    ("matrix_direct", "2,16,7,10,160,3,3,pad=1" + HALF, (None, Storage("nhwc", "float16", 2)), WHOLE_SUMS, 0),
    ("matrix_skinny", FIRST + ",stride=2,padding_mode=replicate" + HALF, (PLANES, FLOATS), {}, 0),
    ("matrix_skinny", "2,3,9,14,3,1,1" + HALF, (HALF_PLANES, PLANES), {}, 0),
    ("matrix_skinny", "2,4,1,40,2,1,3,precision=bf16", (FLOATS, PLANES), {}, 0),
    ("matrix_skinny", "2,16,7,10,12,1,1" + HALF, (None, Storage("nchw", "float32", 2)), {}, 0),
    ("matrix_skinny", WIDE + HALF, (None, Storage("nhwc", "float16", 2)), {}, 0),
    ("cpu_winograd", WIDE, (None, Storage("nhwc", "float32", 2)), {}, 0),
    ("cpu_gemm", HEAD, (None, PLANES), {}, 1),
    ("direct", FIRST + HALF + NCHW, (PLANES, PLANES), {}, 0),
    ("direct", WIDE + HALF + NCHW, (None, PART), {}, 0),
    ("direct", "2,5,4,6,21,3,3" + HALF, (None, ODD_PART), {}, 1),
    ("gemm", HEAD + HALF + NCHW, (None, PART), {}, 0),
    ("gemm", HEAD + HALF + NCHW, (None, ODD_PART), {}, 1),
    ("gemm", FIRST + ",precision=bf16" + NCHW, (PLANES, PLANES), {}, 1),
    ("split", "3,256,1,1,100,1,1" + HALF + NCHW, (None, PLANES), {"split_k": 2}, 0),
    ("split", "2,256,2,4,20,1,1" + NCHW, (None, PART), {"split_k": 2}, 1),
    ("mobile_direct", FIRST + HALF + ",padding_mode=reflect", (PLANES, PLANES), WHOLE_SUMS | {"repack": False}, 0),
    ("mobile_direct", FIRST + HALF, (PLANES, FLOATS), {"repack": True, "image_input": True}, 0),
    ("mobile_direct", "2,4,5,6,24,3,3" + HALF, (FLOATS, Storage("nhwc", "float16", 2)), FLOAT_SUMS, 0),
    ("mobile_direct", WIDE + HALF, (None, Storage("nhwc", "float32", 2)), FLOAT_SUMS, 0),
    ("mobile_direct", "1,32,2,2,10,3,3,pad=1" + HALF, (None, FLOATS), {"split_k": 2}, 0),
    ("mobile_direct", "1,32,2,2,10,3,3,pad=1" + HALF, (None, PLANES), {"split_k": 2}, 1),
    ("mobile_pointwise", HEAD + HALF, (None, ODD_PART), {}, 0),
    ("mobile_winograd", WIDE + HALF, (None, PART), {}, 0),
    ("matrix_gemm", HEAD + HALF, (None, ODD_PART), WHOLE_SUMS, 0),
    ("matrix_gemm", "2,16,6,12,21,1,1" + HALF, (None, HALF_PLANES), WHOLE_SUMS, 0),
    ("matrix_gemm", HEAD + ",precision=tf32", (None, PART), WHOLE_SUMS, 0),
    ("matrix_gemm", HEAD + NCHW, (None, PART), WHOLE_SUMS, 0),
    ("matrix_gemm", HEAD + NCHW, (None, ODD_PART), WHOLE_SUMS, 1),
    ("matrix_gemm", HEAD + HALF + NCHW, (None, PART), WHOLE_SUMS, 0),
    ("matrix_direct", WIDE + HALF, (None, replace(ODD_PART, dtype="float16")), WHOLE_SUMS, 0),
    ("matrix_direct", WIDE + NCHW, (None, PART), WHOLE_SUMS, 0),
    ("matrix_skinny", HEAD + HALF, (None, ODD_PART), {}, 0),
    ("matrix_skinny", "3,16,5,7,12,3,3,pad=1,precision=bf16", (None, PLANES), {}, 0),
    ("matrix_skinny", LAST + HALF, (None, PART), {}, 0),
    ("matrix_warp", HEAD + NCHW, (None, PART), {}, 0),
]


@pytest.mark.slow
@pytest.mark.parametrize("dynamic_shape", [False, True], ids=["one size", "any size"])
@pytest.mark.parametrize(("name", "text", "storages", "fixed", "copies"), CASES)
def test_each_family(name, text, storages, fixed, copies, dynamic_shape, device, context, queue):
    problem = replace(shape(text, layout="nchw" if NCHW in text else "nhwc"), storages=storages)
    algorithm = random_configuration(name, problem, device.facts, random.Random(text), **fixed)
    plan, budget = algorithm.plan(dynamic_shape=dynamic_shape), problem.number_type.budget
    if dynamic_shape and storages[1] and storages[1].is_part:
        copies = 1
    assert [launch.kernel for launch in plan.launches].count("copy_storage") == copies
    assert verify(problem, plan, device, context) < budget
    assert error_as_stored(problem, plan, queue) < budget


def test_the_check_notices_a_kernel_that_ignores_the_storage(device, context):
    problem = replace(shape(WIDE, layout="nhwc"), storages=(None, Storage("nhwc", "float32", 2)))
    plan = CpuGemm.configure(problem.whole, {"vector": 4, "prefetch": False}, device.facts).plan()
    assert verify(problem.whole, plan, device, context) < problem.number_type.budget
    assert verify(problem.whole, in_wider_tensors(plan, problem, device.facts), device, context) > 1


def test_a_nan_in_planes_of_floats_stays_out_of_zero_taps(device, queue):
    problem = replace(shape("1,3,15,18,16,7,7,stride=2,pad=3,layout=nhwc" + HALF), storages=(PLANES, None))
    plan = random_configuration("matrix_direct", problem, device.facts, random.Random(0), split_k=1).plan()
    x, w, bias = tensors(problem)
    x[0, 8, 8, 1] = np.nan
    y = run_plan(queue, problem, plan, as_stored(x, problem.operands["input"]).astype(np.float32), w, bias)
    expected = reference_for(problem, x, w, bias)
    np.testing.assert_array_equal(np.isnan(y), np.isnan(expected))
    assert error_of(np.nan_to_num(y), np.nan_to_num(expected)) < problem.number_type.budget


@pytest.mark.slow
@pytest.mark.parametrize("target", ["sm_86", "sm_90a", "wmma_rdna3", "dpas16"])
@pytest.mark.parametrize(
    ("text", "storages"),
    [
        ("8,3,224,224,64,7,7,stride=2,pad=3", (PLANES, None)),
        ("1,64,256,256,48,3,3,pad=1", (None, Storage("nchw", "float32", 4))),
        ("8,128,80,80,80,1,1", (None, PART)),
        ("8,64,20,20,32,1,1", (None, PART)),
    ],
)
def test_defaults_build_for_gpus_and_do_not_spill(text, storages, target):
    problem = replace(shape(text + HALF, layout="nhwc"), storages=storages)
    plan = Selector(Device(0, None, ALL_TARGETS[target].facts), Limits(), None, None).select(problem).plan
    assert not any(scratch_bytes(target, launch.program) for launch in plan.launches)
