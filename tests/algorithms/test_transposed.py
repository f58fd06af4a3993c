"""Transposed convolution, through the forward convolutions of its phases."""

import itertools
import random

import numpy as np
import pytest

from autotune.algorithms import ALGORITHMS, NotApplicable, configured
from autotune.algorithms.matrix.instructions import instructions_of
from autotune.algorithms.transposed import Transposed
from autotune.checking import ReferenceChecker
from autotune.checking.transposed import TransposedReference
from autotune.common.errors import InputError
from autotune.layers import problem_from
from autotune.plans.outcome import Failure
from autotune.problems.epilogue import Activation, Epilogue, Residual
from autotune.problems.limits import Limits
from autotune.problems.phases import Placement, phases_fill_output, phases_of
from autotune.selection.fitting import fitter_for
from tests.helpers import GPU, error_of, reference, reference_for, run_plan, shape, tensors, verify, with_epilogue
from tests.support.configurations import random_configuration

pytestmark = pytest.mark.slow


def transposed(text, **overrides):
    return shape(f"{text},transposed=true", **overrides)


def first_start(name, problem, facts):
    return next(fitter_for(problem, facts, Limits()).starts(name)).algorithm


def rows_of_every_geometry():
    for size, kernel, stride, dilation, before, after, more in itertools.product(
        (1, 4), range(1, 6), range(1, 5), range(1, 5), (0, 1, 5), (0, 2), (0, 1, 3)
    ):
        fields = {"kernel": (1, kernel), "stride": (1, stride), "dilation": (1, dilation), "output_padding": (0, more)}
        try:
            yield problem_from(
                fields,
                in_channels=1,
                out_channels=1,
                height=1,
                width=size,
                padding=(0, before, 0, after),
                transposed=True,
            )
        except InputError:
            continue


def test_the_phases_give_every_output_and_use_each_tap_once():
    problems = list(rows_of_every_geometry())
    assert len(problems) > 1500
    for problem in problems:
        x, w, _ = tensors(problem)
        y, taps = np.zeros(problem.out_width), 0
        for phases in phases_of(problem):
            axis, forward = phases.columns, phases.forward
            for tap in axis.first_taps:
                kernel = w[..., tap :: axis.step][..., ::-1]
                sums = reference(x, kernel, None, padding=forward.padding, dilation=forward.dilation).ravel()
                places = (axis.start + np.arange(len(sums))) * problem.stride[1] + tap * problem.dilation[1]
                kept = (places >= problem.padding[1]) & (places < problem.padding[1] + len(y))
                y[places[kept] - problem.padding[1]], taps = sums[kept], taps + forward.taps
        assert taps == problem.taps
        np.testing.assert_allclose(y, reference_for(problem, x, w, None).ravel(), atol=1e-12, err_msg=str(problem))


CASES = {
    "direct": "2,6,5,7,10,5,3,stride=3x2,dilation=2x1,pad=1x2x0x1,output_padding=2x1,groups=2",
    "gemm": "1,16,6,6,16,3,3,stride=2,pad=1,output_padding=1,layout=nhwc",
    "depthwise": "2,4,6,5,4,3,2,stride=4,dilation=2x1,groups=4,layout=nhwc",
    "filter": "1,2,1,21,1,1,16,stride=1x8,pad=0x4",
    "winograd": "1,8,7,6,8,4,4,stride=2,pad=1",
    "fused": "1,8,7,6,8,3,3,pad=1",
    "cpu_gemm": "2,16,5,6,20,3,3,stride=2,pad=1,output_padding=1,layout=nhwc",
    "cpu_direct": "2,6,5,17,10,4,3,stride=2x3,pad=2x1,output_padding=1,groups=2",
    "cpu_winograd": "1,8,7,6,8,4,4,stride=2,pad=1,layout=nhwc",
    "cpu_depthwise": "1,20,5,6,20,3,3,pad=1,groups=20,layout=nhwc",
    "mobile_direct": "1,5,4,6,3,4,3,stride=2x1,pad=1,layout=nc4hw4",
    "mobile_pointwise": "1,6,4,3,8,2,2,stride=2,layout=nc4hw4,precision=fp16",
}


@pytest.mark.parametrize("name", CASES)
def test_each_family_agrees_with_float64_and_passes_its_check(name, device, context, queue):
    if not ALGORITHMS[name].runs_on(device.facts):
        pytest.skip("it is not for this device")
    problem = transposed(CASES[name])
    plan, given = first_start(name, problem, device.facts).plan(), tensors(problem)
    budget = problem.number_type.budget
    assert error_of(run_plan(queue, problem, plan, *given), reference_for(problem, *given)) < budget
    assert verify(problem, plan, device, context) < budget


IN_PLACE = {
    "pairs": ("matrix_gemm", "2,32,4,5,24,2,2,stride=2", "fp16", {}, 1),
    "cropped": ("matrix_direct", "2,8,1,37,10,1,16,stride=1x8,pad=0x4", "fp32", {"block_width": 32}, 1),
    "odd": ("matrix_gemm", "1,16,1,70,40,1,4,stride=1x2,pad=0x1", "bf16", {"mma_n": 72, "repeats_m": 2}, 1),
    "thirds": ("matrix_direct", "1,12,4,5,20,6,6,stride=3,pad=4x1x0x2,output_padding=2x1,groups=2", "tf32", {}, 1),
    "split": ("matrix_gemm", "2,32,3,4,8,3,2,stride=2,pad=1x0,output_padding=1", "fp16", {"split_k": 2}, 3),
}


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("case", IN_PLACE)
def test_tensor_cores_store_the_phases_in_place(case, layout, device, context, queue):
    name, text, precision, config, launches = IN_PLACE[case]
    problem = transposed(text, layout=layout, precision=precision)
    config = config | {"instruction": int(max(instructions_of(device.facts), default=0))}
    algorithm, given = configured(ALGORITHMS[name], problem, config, device.facts), tensors(problem)
    expected, budget = reference_for(problem, *given), problem.number_type.budget
    plan = algorithm.plan()
    assert len(plan.launches) == launches
    assert error_of(run_plan(queue, problem, plan, *given, clamp=(0, 1)), expected.clip(0, 1)) < budget
    assert verify(problem, plan, device, context) < budget

    plan = with_epilogue(algorithm, Epilogue(Activation.TANH, Residual.AFTER)).plan(dynamic_shape=True)
    residual = np.random.default_rng(1).standard_normal(problem.output_shape).astype(problem.dtype)
    y = run_plan(queue, problem, plan, *given, residual=residual)
    assert error_of(y, np.tanh(expected) + residual.astype(float)) < budget


def test_phases_are_stored_in_place_only_where_they_give_each_output_once():
    filling = list(filter(phases_fill_output, rows_of_every_geometry()))
    assert len(filling) > 500
    for problem in filling:
        places = []
        for phases in phases_of(problem):
            placement, forward = Placement.of(problem, phases), phases.forward
            starts = placement.first[1] + problem.stride[1] * np.arange(forward.out_width)
            runs = (starts[:, None] + np.arange(placement.phases[1])).reshape(-1, placement.run(forward))
            kept = (runs[:, 0] >= 0) & (runs[:, 0] < problem.out_width)
            assert not (runs[:, 0] % runs.shape[1]).any()
            places += runs[kept].flat
        assert sorted(places) == list(range(problem.out_width)), problem


@pytest.mark.parametrize("name", ["split", "matrix_gemm"])
def test_the_families_that_a_cpu_has_no_default_for(name, device, queue):
    problem = transposed("1,128,4,5,16,2,2,stride=3,layout=nhwc,precision=fp16")
    part = random_configuration(name, phases_of(problem)[0].forward, device.facts, random.Random(0))
    plan, given = configured(type(part), problem, part.config, part.facts).plan(), tensors(problem)
    assert error_of(run_plan(queue, problem, plan, *given), reference_for(problem, *given)) < 2e-3


@pytest.mark.parametrize(("text", "launches"), [("1,4,5,6,4,3,2,stride=2", 3), ("1,4,5,6,4,3,3,pad=1", 1)])
def test_the_epilogue_runs_once_in_a_program_for_any_size(text, launches, device, context, queue):
    epilogue, programs = Epilogue(Activation.TANH, Residual.BEFORE), set()
    for height in (5, 8):
        problem = transposed(text).resized(height, 6, epilogue=epilogue)
        plan = configured(ALGORITHMS["direct"], problem, {}, device.facts).plan(dynamic_shape=True)
        given, residual = tensors(problem), np.random.default_rng(1).standard_normal(problem.output_shape, np.float32)
        y = run_plan(queue, problem, plan, *given, residual=residual)
        assert error_of(y, np.tanh(reference_for(problem, *given) + residual)) < 1e-5
        assert len(plan.launches) == launches
        programs.add(plan.programs)
    assert len(programs) == 1
    assert verify(problem, plan, device, context) < 1e-5


@pytest.mark.parametrize(
    "text", ["1,4,40,43,6,4,5,stride=2x3,pad=1x2,groups=2", "1,3,9,9,20,3,3,stride=2,dilation=3x2"]
)
def test_the_structured_outputs_are_exact(text):
    problem = transposed(text)
    patterns = TransposedReference(problem, None).patterns()
    assert len(patterns) >= 3
    for pattern in patterns:
        c, y, x = np.ogrid[: problem.in_channels, : problem.height, : problem.width]
        image = pattern.image[c % problem.group_channels, y % 37, x % 41]
        filters = np.arange(problem.group_filters) % len(pattern.output)
        w = np.tile(pattern.weights[:, filters], (problem.groups, 1, 1)).reshape(problem.weights_shape)
        top, left, bottom, right = pattern.box
        k, y, x = np.ogrid[: problem.out_channels, top:bottom, left:right]
        table = pattern.output[
            filters[k % problem.group_filters], y % (37 * problem.stride[0]), x % (41 * problem.stride[1])
        ]
        assert error_of(table, reference_for(problem, image[None], w, None)[0, :, top:bottom, left:right]) < 1e-9


def test_the_checks_notice_phases_in_the_wrong_places(device, context):
    problem = transposed("1,4,8,8,4,4,4,stride=2,pad=1")
    shifted = problem_from(problem.shape(), padding=(2, 2, 0, 0))
    with device.runner(context) as runner:
        checker = ReferenceChecker(runner, problem, device.facts)
        checker.load("shifted", configured(ALGORITHMS["direct"], shifted, {}, device.facts).plan())
        checker.run_poisoned("shifted")
        for check in (checker.check, checker.check_structured):
            with pytest.raises(Failure, match="over the budget"):
                check("shifted")


def test_an_algorithm_is_given_only_forward_problems(monkeypatch):
    seen, family = [], ALGORITHMS["gemm"]

    def noting(answer):
        return classmethod(lambda cls, problem, *facts: seen.append(problem) or answer)

    for hook, answer in (("refusal", None), ("searched_by_default", True), ("is_good_default", True)):
        monkeypatch.setattr(family, hook, noting(answer))
    problem = transposed("1,32,9,9,32,3,3,stride=2")
    found = [one.algorithm for one in fitter_for(problem, GPU, Limits()).defaults() if one.algorithm.name == "gemm"]
    assert isinstance(found[0], Transposed)
    assert [part.problem.kernel for part in found[0].parts] == [(2, 2), (2, 1), (1, 2), (1, 1)]
    assert seen
    assert not any(one.transposed for one in seen)
    with pytest.raises(NotApplicable, match="larger than the stride"):
        configured(ALGORITHMS["winograd"], problem, {}, GPU)
