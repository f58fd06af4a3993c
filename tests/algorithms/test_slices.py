"""Every family on slices of wider tensors' channels, by itself or through copies."""

import random
from dataclasses import replace

import pytest

from autotune.algorithms import ALGORITHMS, configured
from autotune.algorithms.direct import Direct
from autotune.checking.slices import in_wider_tensors
from autotune.problems.epilogue import Activation, Epilogue, Residual
from autotune.problems.operand import slice_step
from tests.helpers import CONVOLUTIONS, for_algorithm, random_algorithm, shape, verify
from tests.support.configurations import random_configuration
from tests.support.storages import error_as_stored

DENSE, POINTWISE, DEPTHWISE = "2,16,7,12,24,3,3,pad=1", "2,16,6,6,24,1,1", "2,16,7,12,16,3,3,pad=1,groups=16"
ODD, SMALL_TILE = "2,6,7,9,10,3,3,pad=1", {"tile_height": 2, "tile_width": 2}
FUSED = Epilogue(Activation.SILU, Residual.AFTER)


def error_of(algorithm, device, context):
    problem = algorithm.problem
    return verify(problem.whole, in_wider_tensors(algorithm.plan(), problem, device.facts), device, context)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "fixed", "copies"),
    [
        ("direct", "2,5,7,12,6,3,3,pad=1,padding_mode=reflect", {}, 0),
        ("gemm", POINTWISE, {}, 0),
        ("split", DENSE, {"split_k": 2}, 0),
        ("split", DENSE + ",layout=nhwc", {"split_k": 2}, 0),
        ("depthwise", DEPTHWISE + ",layout=nhwc,padding_mode=replicate", {"stage": False}, 0),
        ("cpu_gemm", DENSE + ",layout=nhwc", {}, 0),
        ("cpu_gemm", POINTWISE + ",layout=nhwc", {}, 0),
        ("cpu_winograd", DENSE + ",layout=nhwc", {}, 0),
        ("cpu_depthwise", DEPTHWISE + ",layout=nhwc", {}, 0),
        ("mobile_direct", "2,6,7,12,10,3,3,pad=1,layout=nhwc", {"repack": False, "image_input": False}, 0),
        ("mobile_pointwise", POINTWISE + ",layout=nhwc", {"repack": False, "image_input": False}, 0),
        ("mobile_depthwise", DEPTHWISE + ",layout=nhwc", {"repack": False, "image_input": False}, 0),
        ("matrix_gemm", POINTWISE + ",layout=nhwc,precision=fp16", {}, 0),
        ("matrix_gemm", POINTWISE, {}, 0),
        ("matrix_direct", DENSE + ",layout=nhwc,precision=fp16", {}, 0),
        ("matrix_skinny", DENSE + ",layout=nhwc,precision=fp16", {}, 0),
        ("matrix_warp", POINTWISE, {}, 0),
        ("winograd", DENSE, SMALL_TILE | {"exchange": True}, 0),
        ("winograd", ODD + ",precision=fp16", SMALL_TILE | {"stage": False}, 0),
        ("fused", ODD + ",layout=nhwc", SMALL_TILE, 0),
        ("matrix_winograd", DENSE, SMALL_TILE, 0),
        ("mobile_winograd", ODD + ",layout=nhwc,precision=fp16", SMALL_TILE, 0),
        ("depthwise", "3,6,7,7,6,3,3,pad=1,groups=6", {"stage": True}, 0),
        ("depthwise", "3,6,8,8,12,3,3,pad=1,stride=2,groups=6,precision=fp16", {"stage": True}, 0),
        ("filter", "2,3,7,12,4,3,3,pad=1", {"image_loads": False}, 0),
        ("filter", "2,3,7,12,4,3,3,pad=1", {"image_loads": True, "vector": 4}, 3),
        ("sparse_direct", ODD, {}, 0),
        ("sparse_fused", ODD, {}, 0),
        ("sparse_winograd", ODD, SMALL_TILE, 0),
        ("cpu_direct", ODD, {}, 3),
        ("mobile_direct", "2,6,7,12,10,3,3,pad=1,layout=nhwc,precision=fp16", {"image_input": True, "repack": True}, 0),
    ],
)
def test_each_family(name, text, fixed, copies, device, context):
    problem = replace(for_algorithm(name, shape(text)), tensor_channels=(40, 48), epilogue=FUSED)
    algorithm = random_configuration(name, problem, device.facts, random.Random(text), **fixed)
    assert [launch.kernel for launch in algorithm.plan().launches].count("copy_slice") == copies
    assert error_of(algorithm, device, context) < problem.number_type.budget


@pytest.mark.slow
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_random_layers_in_the_least_aligned_slices(name, device, queue):
    rng = random.Random(f"slices of {name}")
    while (algorithm := random_algorithm(name, device.facts, rng)).problem.layout == "nc4hw4":
        pass
    problem, operands = algorithm.problem, algorithm.problem.operands
    channels = (operands[side].extents[1] for side in ("input", "output"))
    wide = tuple(count + 3 * slice_step(count, problem.dtype, problem.layout) for count in channels)
    sliced = replace(algorithm, problem=replace(problem, tensor_channels=wide))
    assert error_as_stored(sliced.problem, sliced.plan(), queue) < problem.number_type.budget


@pytest.mark.slow
@pytest.mark.parametrize("tensor_channels", [(40, 48), (40, 0), (0, 48)], ids=["both", "input", "output"])
@pytest.mark.parametrize(
    ("name", "text", "fixed"),
    [
        ("matrix_gemm", "2,16,5,6,24,4,4,stride=2,pad=1,layout=nhwc,precision=fp16", {"split_k": 1}),
        ("matrix_gemm", "2,16,5,6,24,3,3,stride=2", {"split_k": 1, "unroll": 1}),
        ("matrix_gemm", "2,32,5,6,24,4,4,stride=2,pad=1,layout=nhwc,precision=fp16", {"split_k": 2}),
        ("gemm", "2,16,5,6,24,2,2,stride=2", {}),
        ("mobile_direct", "2,6,5,6,10,3,3,stride=2,layout=nhwc", {}),
        ("split", "2,16,5,6,24,3,3,pad=1,layout=nhwc", {"split_k": 2}),
        ("cpu_direct", "2,6,5,6,10,3,3,pad=1", {}),
    ],
)
def test_transposed_layers(name, text, fixed, tensor_channels, device, context):
    problem = replace(shape(text + ",transposed=true"), tensor_channels=tensor_channels, epilogue=FUSED)
    config = random_configuration(name, problem.forward, device.facts, random.Random(text), **fixed).config
    algorithm = configured(ALGORITHMS[name], problem, config, device.facts)
    assert any(launch.kernel == "copy_slice" for launch in algorithm.plan().launches) == (name == "cpu_direct")
    assert error_of(algorithm, device, context) < problem.number_type.budget


@pytest.mark.parametrize("assumed", [(8, 16), (16, 8)], ids=["input", "output"])
def test_the_check_notices_a_kernel_that_leaves_its_slice(assumed, device, context):
    problem = replace(shape("1,4,4,4,4,3,3,pad=1,layout=nhwc"), tensor_channels=(16, 16))
    plan = Direct.configure(replace(problem, tensor_channels=assumed), {}, device.facts).plan()
    assert verify(problem.whole, in_wider_tensors(plan, problem, device.facts), device, context) > 1
