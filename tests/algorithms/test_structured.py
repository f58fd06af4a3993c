"""The budgets hold on data that are not noise, and the checker notices where they do not."""

import dataclasses
import math

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS, packaged_spaces
from autotune.algorithms.matrix import convolution
from autotune.algorithms.matrix.instructions import instructions_of
from autotune.algorithms.matrix.operands import BF16_PAIRS
from autotune.checking import ReferenceChecker
from autotune.checking.patterns import interior, patterns_for
from autotune.plans.outcome import Failure, Status
from autotune.problems.limits import Limits
from autotune.problems.precisions import BUDGETS
from autotune.runners.base import Timeouts
from autotune.runners.opencl.runner import LocalRunner
from autotune.selection import Selector
from autotune.selection.fitting import Fitter
from autotune.store import Store
from autotune.tuning.benchmarker import Benchmarker
from tests.helpers import (
    CONVOLUTIONS,
    error_of,
    for_algorithm,
    measured,
    reference,
    reference_for,
    run_plan,
    shape,
    tensors,
    verify,
)

pytestmark = pytest.mark.slow

LAYERS = dict.fromkeys(ALGORITHMS, "1,16,24,24,16,3,3") | {
    "split": "1,64,12,12,16,3,3",
    "filter": "1,1,40,40,2,3,3",
    "depthwise": "1,8,24,24,8,3,3,groups=8",
    "mobile_depthwise": "1,8,24,24,8,3,3,groups=8",
    "cpu_depthwise": "1,8,24,24,8,3,3,groups=8,layout=nhwc",
    "mobile_pointwise": "1,32,16,16,16,1,1",
}


def smooth_image(problem, rng):
    """Sums of waves that are 16 to 60 pixels long, with a mean of 0."""
    y, x = np.indices((problem.height, problem.width))
    angles, lengths, phases = (
        rng.uniform(*bounds, (6, problem.in_channels, 1, 1)) for bounds in [(0, 7), (16, 60), (0, 7)]
    )
    return np.sin(2 * np.pi * (y * np.sin(angles) + x * np.cos(angles)) / lengths + phases).sum(axis=0)[None]


def structured_data(problem):
    rng = np.random.default_rng(0)
    noise, w, _ = (tensor.astype(np.float64) for tensor in tensors(problem))
    smooth = smooth_image(problem, rng)
    yield 128 + 30 * smooth, w - w.mean(axis=(2, 3) if problem.taps > 1 else 1, keepdims=True)
    if problem.kernel == (3, 3):
        yield smooth, w[:, :, :1, :1] * [[0, 1, 0], [1, -4, 1], [0, 1, 0]]
        yield 128 + 30 * smooth, w[:, :, :1, :1] * [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]
    yield np.maximum(noise, 0) * np.where(rng.random(noise.shape) < 0.002, 1000, 1), w
    yield np.full_like(noise, 1 / 3), np.full_like(w, 0.1)


def plain_float32(problem, x, w):
    """Adds the products one after another. The layers have neither padding nor stride."""
    y = np.zeros(problem.output_shape, np.float32)
    first_channels = np.arange(len(w)) // problem.group_filters * problem.group_channels
    for c, r, s in np.ndindex(w.shape[1:]):
        pixels = x[:, first_channels + c, r : r + problem.out_height, s : s + problem.out_width]
        y += pixels.astype(np.float32) * w[:, c, r, s, None, None]
    return y


def check_structured(algorithm, queue):
    problem, plan = dataclasses.replace(algorithm.problem, layout="nchw"), algorithm.plan()
    axes = (0, 2, 3, 1) if algorithm.problem.layout == "nhwc" else (0, 1, 2, 3)
    for x, w in structured_data(problem):
        data = x.astype(problem.dtype), w.astype(problem.dtype), np.zeros(len(w), problem.dtype)
        expected = reference_for(problem, *data)
        limit = max(BUDGETS[problem.precision], 10 * error_of(plain_float32(problem, *data[:2]), expected))
        actual = run_plan(queue, algorithm.problem, plan, data[0].transpose(axes).copy(), *data[1:])
        assert error_of(actual, expected.transpose(axes)) < limit


def start(name, problem, facts, **changes):
    """The algorithm's first start that is valid here."""
    spaces = packaged_spaces(facts.profile)
    fitter = Fitter(problem, facts, Limits(), spaces)
    if "mma_n" in spaces[name].values:
        changes |= {"instruction": int(max(instructions_of(facts), default=0)), "mma_n": 32}
    return next(
        filter(None, (fitter.project(name, {**one, **changes}) for one in (*spaces[name].starts, {})))
    ).algorithm


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_every_family_keeps_its_budget(name, device, queue):
    check_structured(start(name, for_algorithm(name, shape(LAYERS[name])), device.facts), queue)


@pytest.mark.parametrize("name", [name for name in ALGORITHMS if name.startswith("mobile")])
@pytest.mark.parametrize("half_run", [4, 16])
def test_half_arithmetic_keeps_the_fp16_budget(name, half_run, device, queue):
    if "half" not in device.facts.features:
        pytest.skip("the device has no half arithmetic")
    algorithm = start(name, shape(LAYERS[name], precision="fp16"), device.facts)
    check_structured(dataclasses.replace(algorithm, half_run=half_run), queue)


@pytest.mark.parametrize(("name", "tile"), [("winograd", (7, 7)), ("winograd", (6, 4)), ("matrix_winograd", (7, 5))])
def test_an_outlier_anywhere_in_a_winograd_tile_stays_within_the_bound(name, tile, device, queue):
    height, width = tile
    problem = shape(f"{height * width},16,{3 * height + 2},{3 * width + 2},32,3,3")
    config = {"tile_height": height, "tile_width": width}
    if name == "matrix_winograd":
        config["instruction"] = int(max(instructions_of(device.facts), default=0))
    algorithm, (x, w, bias) = ALGORITHMS[name].configure(problem, config, device.facts), tensors(problem)
    for image, (row, column) in enumerate(np.ndindex(tile)):
        x[image, 0, height + row, width + column] = 1000
    worst = max(
        map(error_of, run_plan(queue, problem, algorithm.plan(), x, w, bias), reference_for(problem, x, w, bias))
    )
    assert algorithm.worst_error / 3 < worst < algorithm.worst_error
    offered = Fitter(problem, device.facts, Limits(), {}).instantiate(name, config, measured=True)
    assert bool(offered) == (tile != (7, 7)) == (worst < BUDGETS["fp32"])


def test_a_stored_winner_past_the_bound_is_passed_over_and_kept(device, db):
    problem, store = shape("1,16,30,30,16,3,3"), Store.create(db)
    tiles = [
        ALGORITHMS["winograd"].configure(problem, {"tile_height": m, "tile_width": m}, device.facts) for m in (7, 4)
    ]
    store.add(problem, device.facts, [measured(tiles[0], 10.0, error=5e-6), measured(tiles[1], 20.0, error=5e-7)])
    choice = Selector.open(device, Limits(), db).select(problem, exact=True)
    assert (choice.algorithm.tile_height, len(store.measurements(problem, device.facts))) == (4, 2)


@pytest.mark.parametrize(
    "text",
    [
        "1,40,50,45,20,3,3,pad=1",
        "2,6,90,50,6,3,2,pad=2,stride=2,dilation=3,groups=3",
        "1,1,50,90,1,1,45",
        "1,30,5,5,4,1,1",
    ],
)
def test_a_patterns_table_is_the_convolution_of_its_copies(text):
    problem = shape(text)
    top, left, bottom, right = interior(problem)
    patterns = patterns_for(problem)
    assert len(patterns) == 3 + (max(problem.kernel) >= 3)

    def tiled(table, channels, height, width):
        return table[
            np.ix_(channels % len(table), np.arange(height) % table.shape[1], np.arange(width) % table.shape[2])
        ]

    for pattern in patterns:
        x = tiled(pattern.image, np.arange(problem.in_channels) % problem.group_channels, problem.height, problem.width)
        w = pattern.filters[np.arange(problem.out_channels) % len(pattern.filters)]
        y = reference(x[None], w, None, problem.stride, problem.padding, problem.dilation, problem.groups)[0]
        table = tiled(pattern.output, np.arange(problem.out_channels), problem.out_height, problem.out_width)
        assert error_of(table[:, top:bottom, left:right], y[:, top:bottom, left:right]) < 1e-12
        assert 0 < pattern.plain_error < 1e-5


@pytest.fixture
def sixteen_bits(device, monkeypatch):
    """FP32 through pairs of BF16, which passes on noise."""
    monkeypatch.setitem(convolution.OPERANDS, "fp32", (BF16_PAIRS,))

    def configured(layout="nchw"):
        config = {"instruction": int(max(instructions_of(device.facts), default=0)), "mma_n": 32}
        return ALGORITHMS["matrix_gemm"].configure(shape("1,8,12,12,8,3,3,pad=1", layout=layout), config, device.facts)

    return configured


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_the_checker_finds_what_noise_hides_and_restores_the_noise(layout, sixteen_bits, device, queue):
    algorithm = sixteen_bits(layout)
    checker = ReferenceChecker(LocalRunner(queue.context, device.opencl), algorithm.problem, device.facts)
    checker.load("plan", algorithm.plan())
    with pytest.raises(Failure, match=r"on a smooth image under zero-sum filters is .* over the budget of 1e-05"):
        checker.check_structured("plan")
    checker.run_poisoned("plan")
    assert 1e-6 < checker.check("plan") < 1e-5


def test_trials_finalists_and_first_uses_are_all_held_to_it(sixteen_bits, device, context):
    algorithm, benchmarker = sixteen_bits(), Benchmarker(device, Timeouts())
    problem, plan = algorithm.problem, algorithm.plan()
    try:
        trial, (_, finalist) = benchmarker.measure(problem, plan, 0.0), benchmarker.hold_round(problem, [plan])
    finally:
        benchmarker.close()
    assert trial.status == finalist.status == Status.INEXACT
    assert "smooth image" in trial.reason
    assert verify(problem, plan, device, context) == math.inf


def test_a_sum_as_exact_as_plain_float32_passes_where_that_misses_the_budget(device, context):
    problem = shape("1,2048,3,3,16,3,3")
    assert max(pattern.plain_error for pattern in patterns_for(problem)) > BUDGETS["fp32"]
    assert verify(problem, ALGORITHMS["direct"].configure(problem, {}, device.facts).plan(), device, context) < 1e-5
