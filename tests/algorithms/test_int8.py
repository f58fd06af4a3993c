"""int8 in every family that has it. AUTOTUNE_TEST_ROUNDS multiplies the random cases."""

import dataclasses
import random
from pathlib import Path

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS
from autotune.algorithms.dot_products import VECTOR_DOTS, WORD_DOTS, without_dots
from autotune.algorithms.matrix.instructions import MMA_SYNC, WMMA_DPAS, Instruction
from autotune.layers import problem_from
from autotune.plans.plan import Program
from autotune.problems.epilogue import Activation, Epilogue, Residual
from autotune.problems.limits import Limits
from autotune.selection.fitting import fitter_for
from tests.algorithms.test_contract import ROUNDS
from tests.algorithms.test_matrix import instruction  # noqa: F401
from tests.algorithms.test_multistage import by_feature, facts, instruction_for, run  # noqa: F401
from tests.helpers import random_problem, run_plan, shape, verify
from tests.support.activations import ACTIVATIONS
from tests.support.configurations import random_configuration
from tests.support.quantized import assert_rounded, random_layer, unrounded

pytestmark = pytest.mark.slow

#: Blocks have test_blocks.py.
FAMILIES = [
    name
    for name, family in ALGORITHMS.items()
    if "int8" in family.precisions and "2-D" in family.kinds and "matrix" not in name
]
CLAMP = -1.0, 1.5
_SUM = (
    "int products(int4 a, int4 b) { a *= b; return a.x + a.y + a.z + a.w; }\n#define S(x) convert_int4(as_char4(x))\n"
)
EMULATIONS = {
    "arm_dot": f"{_SUM}#define arm_dot(a, b) products(S(a), S(b))\n",
    "qcom_dot8": f"{_SUM}#define qcom_dot8_acc(a, b, c) (products(S(a), convert_int4(as_uchar4(b))) + c)\n",
}


def int8(text, **overrides):
    return shape(text, precision="int8", **overrides)


def check(algorithm, queue, *, dynamic_shape=False, clamp=CLAMP):
    problem = algorithm.problem
    x, w, bias, residual, quantization = random_layer(problem)
    plan = algorithm.plan(dynamic_shape=dynamic_shape)
    with np.errstate(invalid="ignore"):
        y = run_plan(queue, problem, plan, x, w, quantization.packed(bias), clamp, residual)
    name = problem.epilogue.activation.name.lower()
    activation = ACTIVATIONS[name] if problem.epilogue.activation else lambda x: x.clip(*clamp)
    assert_rounded(y, unrounded(problem, x, w, bias, residual, quantization, activation))


def random_int8_problem(name, rng):
    while (floats := random_problem(name, rng, 16)).layout == "nc4hw4":
        pass
    types = {"input_type": rng.choice(["uint8", "int8"]), "output_type": rng.choice(["uint8", "int8", "float32"])}
    epilogue = Epilogue(rng.choice([Activation.CLAMP] * 2 + [Activation.HARDSWISH]), rng.choice(list(Residual)))
    fields = floats.shape() | types | epilogue.fields() | {"padding_mode": rng.choice(["zeros"] * 3 + ["replicate"])}
    return problem_from(fields, precision="int8", layout=floats.layout)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("seed", range(2 * ROUNDS))
def test_random_layers(name, seed, device, context, queue):
    rng = random.Random(f"{name} {seed}")
    small = {"work_filters": 4, "work_pixels": 4} if name in ("gemm", "split") else {}  # Larger ones are slow to build.
    algorithm = random_configuration(name, random_int8_problem(name, rng), device.facts, rng, **small)
    check(algorithm, queue, dynamic_shape=seed % 4 == 1)
    assert verify(algorithm.problem, algorithm.plan(), device, context) < 1e-6


@pytest.mark.parametrize(
    ("name", "text", "fixed"),
    [
        ("cpu_gemm", "1,72,5,6,40,1,1,layout=nhwc", {}),
        ("cpu_gemm", "1,70,5,6,21,3,3,pad=1,layout=nhwc,input_type=int8", {}),
        ("cpu_depthwise", "1,20,5,6,20,3,3,pad=1,groups=20,layout=nhwc,input_type=int8", {"work_pixels": 2}),
    ],
    ids=["in-place", "copied", "depthwise"],
)
@pytest.mark.parametrize("dot", [*(dot.name for dot in VECTOR_DOTS), "plain"])
def test_each_instruction_of_a_cpu(name, text, fixed, dot, device, queue):
    if device.facts.profile != "cpu" or dot not in (*device.facts.features, "plain"):
        pytest.skip("the device lacks that instruction")
    own = dataclasses.replace(device.facts, features=(dot,))
    config = {"vector": own.vector_floats} | (fixed or {"prefetch": False})
    algorithm = ALGORITHMS[name].configure(int8(text), config, own)
    assert (algorithm.dot.name, algorithm.portable) == (dot, dot == "plain")
    check(algorithm, queue)


@pytest.mark.parametrize("dot", WORD_DOTS, ids=lambda dot: dot.name)
@pytest.mark.parametrize("input_type", ["uint8", "int8"])
def test_each_instruction_of_a_gpu(dot, input_type, device, queue, monkeypatch):
    """Another vendor's instruction is stood in for by its definition, which tests the flipping of signs."""
    if dot.name in EMULATIONS and dot.name not in device.facts.features:
        monkeypatch.setattr(Program, "text", property(lambda one: EMULATIONS[dot.name] + one.preamble + one.source))
    elif dot.name not in device.facts.features and not (dot.name == "khr_dot" and "Intel" in device.facts.vendor):
        pytest.skip("the device lacks that instruction")
    own = dataclasses.replace(device.facts, features=(dot.name,))
    problem = int8(f"1,6,5,6,5,3,3,pad=1,input_type={input_type}")
    check(ALGORITHMS["mobile_direct"].configure(problem, {"split_k": 2, "repack": True}, own), queue)


def test_the_probes_find_what_the_processor_lists(cpu_device):
    flags = Path("/proc/cpuinfo").read_text().split() if Path("/proc/cpuinfo").exists() else []
    if not (listed := {name for name, flag in (("vnni", "avx512_vnni"), ("pmaddwd", "avx2")) if flag in flags}):
        pytest.skip("the processor has neither instruction")
    if not cpu_device.opencl.platform.name.startswith("Intel"):
        pytest.skip("other runtimes may not know this processor")
    assert listed <= set(cpu_device.facts.features)


def test_the_portable_limit_leaves_the_instructions_out(device):
    own = dataclasses.replace(device.facts, features=("dp4a", "vnni", "prefetch"))
    default = next(fitter_for(int8("1,16,8,8,32,1,1,layout=nhwc"), own, Limits(portable=True)).defaults())
    assert all("#define DOT DOT_PLAIN" in launch.program.preamble for launch in default.plan.launches)


@pytest.mark.parametrize("name", ["cpu_gemm", "mobile_direct"])
def test_slices_of_wider_tensors(name, device, context):
    problem = dataclasses.replace(int8("2,16,5,6,7,3,3,pad=1,layout=nhwc,residual=before"), tensor_channels=(48, 32))
    algorithm = random_configuration(name, problem, device.facts, random.Random(name))
    assert verify(problem, algorithm.plan(), device, context) < 1e-6


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("bounded(x, bounds) + ROUNDER", "bounded(floor(x + 0.48f), bounds) + ROUNDER"),
        ("#define PADDING_QUAD (bias->padding.x)", "#define PADDING_QUAD 0"),
        ("  return sum;\n", "  return (int)(float)sum;\n"),
        ("(least, least + 255)", "(-1000, 1000)"),
    ],
    ids=["rounding", "zeros in the padding", "sums in float", "no saturation"],
)
def test_the_check_finds_a_fault(right, wrong, device, context):
    problem = int8("1,96,6,6,8,3,3,pad=1,layout=nhwc")
    plan = ALGORITHMS["mobile_direct"].configure(problem, {}, without_dots(device.facts)).plan()
    (launch,) = plan.launches
    assert right in launch.program.source
    program = dataclasses.replace(launch.program, source=launch.program.source.replace(right, wrong))
    faulty = dataclasses.replace(plan, launches=(dataclasses.replace(launch, program=program),))
    assert verify(problem, plan, device, context) < 1e-6
    assert verify(problem, faulty, device, context) == np.inf


MATRIX_CASES = {
    "copied": ("matrix_direct", "2,32,9,10,48,3,3,pad=1,layout=nhwc", 1),
    "residual": ("matrix_gemm", "2,48,6,8,80,1,1,layout=nhwc,input_type=int8,output_type=int8,residual=before", 1),
    "few channels": ("matrix_direct", "2,3,13,22,16,7,7,pad=3,stride=2,layout=nhwc", 1),
    "dilated": ("matrix_direct", "1,5,9,12,16,3,3,pad=2,dilation=2,residual=before", 1),
    "first layer": ("matrix_gemm", "2,3,9,11,21,3,3,pad=1,stride=2,layout=nhwc,residual=after,activation=tanh", 1),
    "nchw": ("matrix_gemm", "2,19,6,8,21,1,1,input_type=int8", 1),
    "floats": ("matrix_direct", "1,16,6,7,24,3,3,pad=1,output_type=float32,residual=before", 1),
    "split-k": ("matrix_gemm", "1,48,5,7,16,3,3,pad=1,layout=nhwc", 2),
}


def test_a_store_of_bytes_is_no_longer_than_a_tile_of_pixels(instruction, device, queue):  # noqa: F811
    """A plane has whole vectors of 16 pixels here, but a tile has only 8."""
    if instruction == Instruction.WGMMA:
        pytest.skip("on integers, wgmma's tiles have at least 16 pixels")
    config = {"instruction": instruction, "mma_n": 8}
    algorithm = ALGORITHMS["matrix_gemm"].configure(int8("2,19,6,8,21,1,1"), config, device.facts)
    assert algorithm.store_bytes() == 8
    check(algorithm, queue)


@pytest.mark.parametrize("case", MATRIX_CASES)
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_tensor_cores(case, seed, instruction, device, context, queue):  # noqa: F811
    name, text, split_k = MATRIX_CASES[case]
    rng, problem = random.Random(f"{case} {seed}"), int8(text)
    algorithm = random_configuration(name, problem, device.facts, rng, instruction=instruction, split_k=split_k)
    check(algorithm, queue, dynamic_shape=seed % 2 == 1)
    check(algorithm, queue, dynamic_shape=seed % 2 == 1, clamp=(-np.inf, np.inf))
    if case == "residual":  # Only the checker rounds the sums.
        assert verify(problem, algorithm.plan(), device, context) < 1e-6


def test_a_residual_over_many_work_tiles(instruction, device, queue):  # noqa: F811
    one_unit, config = dataclasses.replace(device.facts, compute_units=1), {"instruction": instruction, "mma_n": 32}
    problem = int8("1,64,9,10,96,1,1,groups=2,layout=nhwc,residual=before")
    check(ALGORITHMS["matrix_gemm"].configure(problem, config, one_unit), queue, clamp=(-np.inf, np.inf))


@by_feature([MMA_SYNC, *WMMA_DPAS])
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_each_subgroup_instruction(seed, mma, facts, run):  # noqa: F811
    dtype = ("uint8", "int8")[(len(mma.feature) + mma.n // 8 + seed) % 2]
    problem = int8(f"1,32,5,6,24,3,3,pad=1,layout=nhwc,input_type={dtype}")
    config = instruction_for(mma) | {"mma_n": 2 * mma.subgroups_n * mma.n}
    x, w, bias, _, quantization = random_layer(problem)
    with np.errstate(invalid="ignore"):
        y = run(ALGORITHMS["matrix_gemm"].configure(problem, config, facts), x, w, quantization.packed(bias))
    assert_rounded(y, unrounded(problem, x, w, bias, None, quantization))
