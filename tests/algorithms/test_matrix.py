"""The tensor-core kernels. On a device without tensor cores the instruction is emulated, with the same index maps."""

import dataclasses
import random
import re

import numpy as np
import pyopencl as cl
import pytest

from autotune.algorithms import ALGORITHMS, packaged_spaces
from autotune.algorithms.matrix.instructions import EMULATED, MMA_SYNC, WARPGROUP, Instruction, instructions_of
from autotune.algorithms.matrix.probes import mma_probe
from autotune.devices.probing import probed
from autotune.plans.plan import Program
from autotune.problems.limits import Limits
from autotune.problems.precisions import BUDGETS, FLOAT_PRECISIONS
from autotune.runners.opencl.programs import build
from autotune.selection import Selector, SpecialisationCache
from autotune.selection.fitting import Fitter
from autotune.store import Store
from tests.algorithms.test_contract import ROUNDS, check
from tests.helpers import GPU, ROOT, error_of, random_configuration, reference_for, run_plan, shape, tensors

pytestmark = pytest.mark.slow

NAMES = ["matrix_direct", "matrix_gemm", "matrix_winograd"]
AMPERE = dataclasses.replace(GPU, features=("mma",))
HOPPER = dataclasses.replace(GPU, features=("mma", "wgmma"))
LAYER = "2,48,14,20,72,3,3,pad=1"

every_family = pytest.mark.parametrize("name", NAMES)
#: bf16 is laid out as fp16 is, and test_bfloat16.py has what differs.
every_precision = pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16"])


@pytest.fixture(
    params=[
        Instruction.EMULATED,
        *(
            pytest.param(instruction, marks=pytest.mark.gpu)
            for instruction in (Instruction.MMA_SYNC, Instruction.WGMMA)
        ),
    ]
)
def instruction(request, device):
    if request.param not in (instructions_of(device.facts) or [Instruction.EMULATED]):
        pytest.skip(f"the device does not multiply with {request.param.name}")
    return int(request.param)


def answers(queue, source, count):
    """What the kernel `ask` writes, with a work-item for each thread of a warpgroup."""
    found = np.empty((WARPGROUP, count), np.int32)
    buffer = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, found.nbytes)
    cl.Kernel(build(queue.context, queue.device, Program("", source)), "ask")(queue, (WARPGROUP,), (WARPGROUP,), buffer)
    cl.enqueue_copy(queue, found, buffer)
    return found


def mma_header(unroll):
    text = mma_probe(EMULATED).plan.programs[0].text.replace("MAX_MMA_N 64", "MAX_MMA_N 32")
    return (
        text.replace("B_ROWS 72", f"B_ROWS {WARPGROUP}")
        .replace("K_SLICES 8", f"K_SLICES {2 * unroll}")
        .split("\nkernel ")[0]
    )


def test_accumulators_lie_where_the_instructions_put_them(queue):
    ask = "kernel void ask(global int2* out) { EACH (i, 16) out[THREAD * 16 + i] = (int2)(row_of(i), column_of(i)); }"
    found = answers(queue, mma_header(1) + ask, 32).reshape(4, 8, 4, 4, 2, 2, 2)
    # The accumulator of m16n8 in the PTX manual, repeated down the warps and across the columns.
    warp, group, member_of_group, piece, lower, second = np.indices(found.shape[:-1])
    assert np.array_equal(found[..., 0], 16 * warp + group + 8 * lower)
    assert np.array_equal(found[..., 1], 8 * piece + 2 * member_of_group + second)


@pytest.mark.parametrize("unroll", [1, 2, 4, 8])
def test_any_eight_rows_of_a_k_slice_lie_in_different_banks(unroll, queue):
    ask = "kernel void ask(global int* out) { EACH (c, K_SLICES) out[THREAD * K_SLICES + c] = swizzled(THREAD, c); }"
    vectors = answers(queue, mma_header(unroll) + ask, 2 * unroll)
    assert sorted(vectors.flat) == list(range(vectors.size))
    windows = np.lib.stride_tricks.sliding_window_view(vectors % 8, 8, axis=0)
    assert (np.sort(windows) == np.arange(8)).all()


def test_the_probe_passes_where_an_instruction_is_right_and_fails_where_there_is_none(cpu_device):
    probes = [dataclasses.replace(mma_probe(mma), worth_trying=lambda facts: True) for mma in (EMULATED, MMA_SYNC)]
    assert probed(cpu_device.facts, cpu_device.worker, probes).features == ("fma",)


@every_family
@pytest.mark.parametrize("facts", [AMPERE, HOPPER], ids=["ampere", "hopper"])
def test_plans_keep_within_the_local_memory_and_the_registers(name, facts, queue):
    rng, precisions = random.Random(name), [key for key in FLOAT_PRECISIONS if facts is HOPPER or key != "fp32"]
    for number in range(30):
        problem = shape(
            "8,128,56,56,256,3,3,pad=1", precision=rng.choice(precisions), layout=rng.choice(["nchw", "nhwc"])
        )
        algorithm = random_configuration(name, problem, facts, rng, instruction=int(instructions_of(facts)[-1]))
        start, producer, consumer = algorithm.schedule.registers
        warpgroups = algorithm.consumers + algorithm.producers
        assert (
            producer * algorithm.producers + consumer * algorithm.consumers
            <= start * warpgroups
            <= 512 / algorithm.resident_groups
        )
        assert facts is HOPPER or start == producer == consumer
        assert not algorithm.portable
        if number < 2:  # The compiler's own size of the kernel's local memory.
            (program,) = (launch.program for launch in algorithm.plan().launches if "matrix" in launch.kernel)
            source = re.sub(r"#define INSTRUCTION \w+", "#define INSTRUCTION EMULATED", program.text)
            source = source.replace("#define PTX 1", "#define PTX 0")
            source = (
                source[: source.rindex("kernel LAUNCH_BOUNDS")]
                + "kernel void ask(global int* out) { *out = sizeof(SharedStorage); }"
            )
            size = answers(queue, source, 1)[0, 0]
            assert size == algorithm.schedule.bytes_with(algorithm.schedule.stages) <= algorithm.local_limit


@every_precision
@pytest.mark.parametrize("facts", [AMPERE, HOPPER], ids=["ampere", "hopper"])
def test_every_family_has_a_start_on_the_best_instruction(facts, precision):
    fitter = Fitter(
        shape("8,128,56,56,128,3,3,pad=1", precision=precision), facts, Limits(), packaged_spaces("desktop")
    )
    names = [name for name in NAMES if ALGORITHMS[name].searched_by_default(fitter.problem, facts)]
    assert len(names) == 3
    assert {next(fitter.starts(name)).algorithm.instruction for name in names} == {instructions_of(facts)[-1]}


@pytest.mark.parametrize(
    ("facts", "portable", "used"), [(HOPPER, False, True), (HOPPER, True, False), (GPU, False, False)]
)
def test_tensor_cores_serve_only_where_they_exist_and_are_allowed(facts, portable, used, device):
    selector = Selector(dataclasses.replace(device, facts=facts), Limits(portable=portable), None, None)
    problem = shape(LAYER, precision="fp16")
    assert any(name in NAMES for name in selector.fitter(problem).spaces) == used
    assert selector.select(problem).algorithm.portable != used


@pytest.mark.parametrize(("channels", "filters", "kernel"), [(9, 17, 3), (128, 128, 3), (256, 64, 1)])
def test_many_sizes_cost_a_few_programs_among_the_shipped_winners(channels, filters, kernel, device):
    shipped = Store.existing(ROOT / "results.db")
    selector = Selector(dataclasses.replace(device, facts=shipped.tuned()[0][1]), Limits(), None, shipped)
    history, programs, misfits = SpecialisationCache(), set(), set()
    for size in range(33, 233):
        problem = shape(f"1,{channels},{size + size % 5},{size},{filters},{kernel},{kernel},pad=same")
        programs |= set(history.select(selector, problem).plan.programs)
        fits, kept = selector.fitter(problem).instantiate, (choice.algorithm for choice in history.shared)
        misfits |= {str(one.config) for one in kept if not fits(one.name, one.config)}
    assert len(programs) <= 24  # A configuration has small programs for its weights and transforms too.
    # Three span these sizes. One whose patch outgrows the registers at some width needs another in its place.
    assert len({str(choice.algorithm.config) for choice in history.shared}) <= 3 + len(misfits)
    assert len(history.shared) > 1  # A configuration is not kept for far larger sizes.


def test_tiles_shrink_until_the_last_wave_is_full():
    problem, config = (
        shape("32,256,14,14,512,1,1", precision="fp16", layout="nhwc"),
        {"mma_n": 256, "warpgroups_m": 2},
    )
    schedule = ALGORITHMS["matrix_gemm"].configure(problem, config | {"instruction": 2}, HOPPER).schedule
    assert (schedule.waves, schedule.work_tiles, schedule.shape.pixels) == (2, 128, 200)


@every_family
@every_precision
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("dynamic_shape", [False, True], ids=["own", "shared"])
@pytest.mark.parametrize("round_number", range(ROUNDS))
def test_work_groups_that_take_many_work_tiles(
    name, precision, layout, dynamic_shape, round_number, instruction, device, queue
):
    rng = random.Random(f"{name} {precision} {layout} {instruction} {dynamic_shape} {round_number}")
    texts = [LAYER, "3,64,9,12,136,3,3,pad=1", "2,3,31,30,64,7,7,stride=2,pad=3"]
    texts += ["5,96,6,10,144,1,1", "2,128,7,7,256,1,1,groups=2"] * (name == "matrix_gemm")
    facts = dataclasses.replace(device.facts, compute_units=rng.choice([1, 2, 3]))
    problems = [shape(text, precision=precision, layout=layout) for text in texts]
    if (
        name == "matrix_direct" and instruction == Instruction.MMA_SYNC
    ):  # which has only 48 KB for the weights of all taps
        problems = [shape("3,64,9,12,136,1,3,pad=0x1", precision=precision, layout=layout)]
    problem = rng.choice(problems)
    check(
        random_configuration(name, problem, facts, rng, instruction=instruction),
        device,
        queue,
        dynamic_shape=dynamic_shape,
    )


@every_family
def test_shared_programs_fit_their_tiles_to_each_image(name, instruction, device, queue):
    facts = dataclasses.replace(device.facts, compute_units=12)
    own_parameters = {"matrix_direct": {"block_width": 16}, "matrix_winograd": {"tile_height": 2, "tile_width": 1}}
    config = {"instruction": instruction, "mma_n": 72, "warpgroups_n": 2, "stages": 1, **own_parameters.get(name, {})}
    programs, widths = set(), set()
    for height, width in ((3, 5), (9, 21), (15, 27), (27, 31), (33, 35), (37, 43), (41, 71)):
        problem = shape(f"1,16,{height},{width},40,3,1,pad=1x0")
        algorithm = ALGORITHMS[name].configure(problem, config, facts)
        own, shared = algorithm.plan(), algorithm.plan(dynamic_shape=True)
        assert [launch.groups for launch in shared.launches] == [launch.groups for launch in own.launches]
        data = tensors(problem)
        y = run_plan(queue, problem, shared, *data)
        assert error_of(y, reference_for(problem, *data)) < BUDGETS["fp32"]
        assert np.array_equal(y, run_plan(queue, problem, own, *data))
        programs.add(shared.programs)
        widths.add(algorithm.schedule.shape.pixels)
    assert len(programs) == 1
    assert len(widths) >= 4


@every_family
@pytest.mark.parametrize(("precision", "precise"), [("fp32", False), ("fp32", True), ("tf32", False)])
def test_floats_keep_their_budget_over_their_range(name, precision, precise, instruction, device, queue):
    problem = shape("1,1024,6,6,16,3,1,pad=1x0", precision=precision)
    tile = {"tile_height": 2, "tile_width": 1} if name == "matrix_winograd" else {}
    config = {"instruction": instruction, "precise": precise, "mma_n": 16, **tile}
    algorithm = ALGORITHMS[name].configure(problem, config, device.facts)
    x, w, bias = tensors(problem)
    # Products of one sign make the most of an instruction that truncates its accumulators.
    for inputs, weights in ((x * 1e-12, w), (x * 1e12, w), (x * 1e-25, w * 1e25), (np.abs(x), np.abs(w))):
        y = run_plan(queue, problem, algorithm.plan(), inputs, weights, 0 * bias)
        assert error_of(y, reference_for(problem, inputs, weights, 0 * bias)) < BUDGETS[precision]


@every_family
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("round_number", range(ROUNDS))
def test_each_image_and_each_filter_has_its_own_range(name, layout, round_number, instruction, device, queue):
    rng = random.Random(f"{name} {layout} {instruction} {round_number}")
    kernel = "1,1" if name == "matrix_gemm" and rng.random() < 0.5 else "1,3,pad=0x1"
    problem = shape(f"4,40,6,6,24,{kernel}", layout=layout)
    tile = {"tile_height": 1, "tile_width": 3} if name == "matrix_winograd" else {}
    algorithm = random_configuration(name, problem, device.facts, rng, instruction=instruction, precise=False, **tile)
    x, w, bias = tensors(problem)
    x *= np.float32([1e-12, 1e12, 1, 1e-20])[:, None, None, None]
    w *= np.logspace(-9, 9, len(w), dtype=np.float32)[:, None, None, None]
    y, expected = run_plan(queue, problem, algorithm.plan(), x, w, 0 * bias), reference_for(problem, x, w, 0 * bias)
    pixels = (1, 2) if layout == "nhwc" else (2, 3)
    assert (np.linalg.norm(y - expected, axis=pixels) / np.linalg.norm(expected, axis=pixels)).max() < 2e-6


@pytest.mark.parametrize("name", ["matrix_gemm", "matrix_direct"])
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_value_that_is_not_finite_leaves_the_scale_of_its_neighbours(name, value, instruction, device, queue):
    problem = shape("1,24,6,8,16,1,3")
    plan = ALGORITHMS[name].configure(problem, {"instruction": instruction, "mma_n": 48}, device.facts).plan()
    x, w, bias = tensors(problem)
    expected, untouched = reference_for(problem, x, w, bias), np.ones(problem.output_shape, bool)
    x[0, 5, 2, 3], untouched[0, :, 2, 1:4] = value, False
    y = run_plan(queue, problem, plan, x, w, bias)
    assert not np.isfinite(y[~untouched]).any()
    assert error_of(y[untouched], expected[untouched]) < 1e-6


@pytest.mark.parametrize("scale", [1e4, 1e-3])
@pytest.mark.parametrize(("precise", "tile"), [(False, 4), (True, 7)])
def test_half_winograd_neither_overflows_nor_underflows(scale, precise, tile, instruction, device, queue):
    problem = shape("1,64,14,14,32,3,3,pad=1", precision="fp16")
    config = {"instruction": instruction, "precise": precise, "tile_height": tile, "tile_width": tile, "mma_n": 16}
    plan = ALGORITHMS["matrix_winograd"].configure(problem, config, device.facts).plan()
    x, w, bias = tensors(problem)
    x = (scale * x.astype(np.float32)).astype(np.float16)
    assert error_of(run_plan(queue, problem, plan, x, w, 0 * bias), reference_for(problem, x, w, 0 * bias)) < 2e-3


@pytest.mark.parametrize(
    ("batch", "precision", "dynamic", "delays"),
    [(1, "fp16", False, False), (64, "fp16", False, True), (1, "fp32", False, True), (1, "fp16", True, True)],
)
def test_a_consumer_starts_late_only_where_that_overlaps_something(batch, precision, dynamic, delays):
    problem = shape(f"{batch},256,28,28,128,1,1", precision=precision, layout="nhwc")
    config = {"instruction": 2, "mma_n": 64, "warpgroups_m": 2, "unroll": 2, "stages": 4}
    algorithm = ALGORITHMS["matrix_gemm"].configure(problem, config, HOPPER)
    assert bool((algorithm.dynamic_schedule if dynamic else algorithm.schedule).ping_pong_steps) == delays
