"""The multistage main loop with each subgroup instruction: on a GPU that has it, and emulated on a CPU."""

import dataclasses
import random

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS, NotApplicable, configured
from autotune.algorithms.matrix.instructions import DPAS_8, MMA_SYNC, WMMA_DPAS, Instruction
from autotune.algorithms.matrix.probes import mma_probe
from autotune.devices.probing import probed
from autotune.problems.epilogue import PLAIN, Activation, Epilogue, Residual
from autotune.problems.precisions import BUDGETS
from tests.algorithms.test_contract import ROUNDS
from tests.helpers import GPU, error_of, random_configuration, reference_for, run_plan, shape, tensors, with_epilogue
from tests.support.matrix_instructions import emulated

pytestmark = pytest.mark.slow


def by_feature(records):
    return pytest.mark.parametrize("mma", records, ids=lambda mma: mma.feature)


def needs_shuffles(device):
    """PoCL 5 lists Intel's subgroup extension too, but the emulations fail there."""
    if device.facts.profile != "cpu" or not device.platform.startswith("Intel"):
        pytest.skip("the device has neither the instruction nor the shuffles that emulate it")


@pytest.fixture
def facts(mma, device):
    """With one compute unit, so that tiles keep their size."""
    if mma.feature not in device.facts.features:
        needs_shuffles(device)
    return dataclasses.replace(GPU, features=(mma.feature,), compute_units=1, register_option="")


@pytest.fixture
def run(mma, device, queue):
    def run_it(algorithm, *data, epilogue=PLAIN, dynamic_shape=False, **options):
        print(algorithm.problem, algorithm.config)
        plan = with_epilogue(algorithm, epilogue).plan(dynamic_shape=dynamic_shape)
        real = mma.feature in device.facts.features
        return run_plan(queue, algorithm.problem, plan if real else emulated(plan), *data, **options)

    return run_it


def instruction_for(mma):
    return {
        "instruction": int(Instruction.MMA_SYNC if mma is MMA_SYNC else Instruction.WMMA_DPAS),
        "producers": 0,
    }


def check_a_random_case(name, precision, layout, mma, facts, run, round_number):
    rng = random.Random(f"{name} {precision} {layout} {mma.feature} {round_number}")
    texts = ["2,48,10,12,72,3,3,pad=1", "1,20,13,9,136,3,3,pad=1", "2,12,17,16,40,5,5,stride=2,pad=2"]
    texts += ["3,96,6,10,144,1,1", "2,128,7,7,160,1,1,groups=2", "2,3,9,10,40,3,3"] * (name == "matrix_gemm")
    problem = shape(rng.choice(texts), precision=precision, layout=layout)
    # A CPU's compiler takes long over subgroups of 32, so the tiles are small.
    unroll = rng.choice([1, 2]) if name == "matrix_gemm" and problem.element_bytes == 2 else 1
    small = {"mma_n": 32 if name == "matrix_direct" else 3 * mma.subgroups_n * mma.n, "unroll": unroll}
    algorithm = random_configuration(name, problem, facts, rng, **instruction_for(mma), **small)
    data = tensors(problem)
    y = run(algorithm, *data, dynamic_shape=rng.random() < 0.3, clamp=(-1.5, 2))
    assert error_of(y, reference_for(problem, *data).clip(-1.5, 2)) < BUDGETS[precision]


@by_feature([MMA_SYNC, *WMMA_DPAS])
@pytest.mark.parametrize(("precision", "layout"), [("fp16", "nhwc"), ("bf16", "nchw")])
@pytest.mark.parametrize("round_number", range(2 * ROUNDS))
def test_16_bit_tensors(precision, layout, round_number, mma, facts, run):
    name = ("matrix_gemm", "matrix_direct")[round_number % 2]
    check_a_random_case(name, precision, layout, mma, facts, run, round_number)


@by_feature([MMA_SYNC])
@pytest.mark.parametrize("name", ["matrix_gemm", "matrix_direct", "matrix_winograd"])
@pytest.mark.parametrize(("precision", "layout"), [("fp32", "nhwc"), ("tf32", "nchw")])
@pytest.mark.parametrize("round_number", range(ROUNDS))
def test_floats(name, precision, layout, round_number, mma, facts, run):
    check_a_random_case(name, precision, layout, mma, facts, run, round_number)


@by_feature([MMA_SYNC])
@pytest.mark.parametrize("name", ["matrix_gemm", "matrix_direct", "matrix_winograd"])
def test_each_image_and_each_filter_has_its_own_range(name, mma, facts, run):
    problem = shape("4,40,6,6,72,1,3,pad=0x1")
    tile = {"tile_height": 1, "tile_width": 3} if name == "matrix_winograd" else {}
    config = {**instruction_for(mma), "mma_n": 48, "stages": 3, **tile}
    x, w, bias = tensors(problem)
    x *= np.float32([1e-12, 1e12, 1, 1e-20])[:, None, None, None]
    w *= np.logspace(-9, 9, len(w), dtype=np.float32)[:, None, None, None]
    y = run(ALGORITHMS[name].configure(problem, config, facts), x, w, 0 * bias)
    expected = reference_for(problem, x, w, 0 * bias)
    assert (np.linalg.norm(y - expected, axis=(2, 3)) / np.linalg.norm(expected, axis=(2, 3))).max() < 2e-6


@by_feature([MMA_SYNC, DPAS_8])
@pytest.mark.parametrize(
    ("text", "layout"),
    [("2,40,5,7,72,1,1", "nchw"), ("2,32,4,5,24,2,2,stride=2,transposed=true", "nchw"), ("2,40,5,7,72,1,1", "nhwc")],
)
def test_a_residual_and_an_activation(text, layout, mma, facts, run):
    problem = shape(text, precision="fp16", layout=layout)
    config = {**instruction_for(mma), "mma_n": 32, "stages": 4}
    algorithm, data = configured(ALGORITHMS["matrix_gemm"], problem, config, facts), tensors(problem)
    residual = np.random.default_rng(1).standard_normal(problem.output_shape).astype(problem.dtype)
    y = run(algorithm, *data, epilogue=Epilogue(Activation.TANH, Residual.AFTER), residual=residual)
    assert error_of(y, np.tanh(reference_for(problem, *data)) + residual.astype(float)) < BUDGETS["fp16"]


@by_feature(WMMA_DPAS)
def test_a_probe_passes_only_with_the_instruction_and_its_layout(mma, cpu_device):
    needs_shuffles(cpu_device)

    def probe(name, record, rewrite):
        own = mma_probe(record)
        return dataclasses.replace(own, name=name, plan=rewrite(own.plan), worth_trying=lambda facts: True)

    probes = [probe("right", mma, emulated)]
    if mma.vendor == "amd":
        mistaken = dataclasses.replace(mma, interleaved=not mma.interleaved)
        probes += [probe("another layout", mistaken, emulated), probe("absent", mma, lambda plan: plan)]
    assert probed(cpu_device.facts, cpu_device.worker, probes).features == ("right",)


@by_feature(WMMA_DPAS)
def test_floats_are_left_to_the_portable_kernels(mma):
    facts, problem = dataclasses.replace(GPU, features=(mma.feature,)), shape("2,48,10,12,72,3,3")
    assert not ALGORITHMS["matrix_gemm"].searched_by_default(problem, facts)
    with pytest.raises(NotApplicable, match="only 8-bit and 16-bit"):
        ALGORITHMS["matrix_gemm"].configure(problem, instruction_for(mma), facts)


@by_feature([MMA_SYNC])
@pytest.mark.parametrize(
    ("name", "precision"), [("matrix_skinny", "fp16"), ("matrix_warp", "fp32"), ("matrix_warp", "tf32")]
)
def test_the_families_whose_warps_work_alone(name, precision, mma, facts, run):
    problem = shape("1,24,5,7,16,1,3,pad=0x1", precision=precision, layout="nhwc")  # Its last step has one K slice.
    config = {"work_blocks": 2, "unroll": 1, **({"work_pixels": 2} if name == "matrix_warp" else {"work_height": 2})}
    data = tensors(problem)
    y = run(ALGORITHMS[name].configure(problem, config, facts), *data)
    assert error_of(y, reference_for(problem, *data)) < BUDGETS[precision]
