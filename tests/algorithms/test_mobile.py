"""What the mobile families promise beyond the contract, and the layout nc4hw4."""

import dataclasses
import random

import numpy as np
import pytest
from pyopencl.array import to_device

import autotune
from autotune.algorithms import ALGORITHMS, NotApplicable, packaged_spaces
from autotune.devices import Device
from autotune.layers import bundled_networks, read_layers
from autotune.plans.facts import PROFILES
from autotune.problems.limits import Limits
from autotune.selection import Selector
from tests.helpers import (
    GPU,
    HARD_SHAPES,
    error_of,
    from_quads,
    random_configuration,
    reference,
    reference_for,
    run_plan,
    shape,
    tensors,
    to_quads,
)
from tests.support.incumbents import forget_incumbents

pytestmark = pytest.mark.slow

PHONE = dataclasses.replace(GPU, profile="mobile", max_work_items=256, local_bytes=2**14, features=("half",))
LAYERS = {
    "mobile_direct": "1,66,7,6,10,3,3,pad=1",
    "mobile_pointwise": "2,301,5,3,10,1,1",
    "mobile_depthwise": "1,10,9,8,10,5,5,pad=2,groups=10",
    "mobile_winograd": "1,66,7,6,10,3,3,pad=1",
}

every_family = pytest.mark.parametrize("name", LAYERS)


def start(name, problem, facts, **changes):
    return ALGORITHMS[name].configure(problem, packaged_spaces("mobile")[name].starts[0] | changes, facts)


def selector(facts, limits=None):
    return Selector(Device(0, None, facts), limits or Limits(), None, None)


@pytest.fixture
def half_facts(device):
    if "half" not in device.facts.features:
        pytest.skip("the device has no half arithmetic")
    return device.facts


@every_family
def test_half_arithmetic_keeps_its_budget_over_the_range_of_half(name, half_facts, queue):
    problem = shape(LAYERS[name], precision="fp16", layout="nc4hw4")
    algorithm = start(name, problem, half_facts, half_run=16, image_weights=True)
    plan, (x, w, bias) = algorithm.plan(), tensors(problem)
    error = error_of(run_plan(queue, problem, plan, x, w, bias), reference_for(problem, x, w, bias))
    assert 0.5 * algorithm.expected_error < error < 1.3 * algorithm.expected_error

    # Products that are subnormal as halves, and outputs that are barely normal.
    small = (x / 64).astype(np.float16), (w / 128).astype(np.float16), 0 * bias
    assert error_of(run_plan(queue, problem, plan, *small), reference_for(problem, *small)) < 2e-3


@every_family
def test_a_run_that_overflows_half_still_gives_a_result_that_fits(name, half_facts, queue):
    problem = shape(LAYERS[name].replace("pad=1", "pad=0").replace("pad=2", "pad=0"), precision="fp16")
    x, w, bias = tensors(problem)
    # Each filter adds huge products in its first half, and takes them away in its second.
    flat = np.abs(w.reshape(len(w), -1)) + np.float16(4)
    half = flat.shape[1] // 2
    flat[:, half:] = 0
    flat[:, -half:] = -flat[:, :half]
    x, w = (12000 + 100 * x).astype(np.float16), flat.reshape(w.shape)
    expected = reference_for(problem, x, w, bias)
    assert np.abs(expected).max() < 65504
    y = run_plan(queue, problem, start(name, problem, half_facts, half_run=8).plan(), x, w, bias)
    assert error_of(y, expected) < 2e-3


def test_whole_sums_in_half_are_done_again_in_float_and_never_tried(half_facts, queue):
    problem = shape("1,64,6,6,16,3,3", precision="fp16")
    algorithm, (x, w, bias) = start("mobile_direct", problem, half_facts, half_run=1024), tensors(problem)
    assert error_of(run_plan(queue, problem, algorithm.plan(), x, w, bias), reference_for(problem, x, w, bias)) < 3e-4
    assert not selector(PHONE).fitter(problem).instantiate("mobile_direct", algorithm.config)


@pytest.mark.parametrize(("precision", "features"), [("fp32", ("half",)), ("fp16", ())])
def test_half_arithmetic_needs_half_tensors_and_the_feature(precision, features):
    problem, facts = shape("1,8,8,8,8,3,3", precision=precision), dataclasses.replace(PHONE, features=features)
    with pytest.raises(NotApplicable, match="half arithmetic"):
        start("mobile_direct", problem, facts, half_run=8)


@every_family
def test_local_sizes_need_no_new_build_and_there_is_no_local_memory(name):
    problem = shape(LAYERS[name])
    first, second = (start(name, problem, PHONE, items_pixels=x, items_filters=y).plan() for x, y in ((8, 2), (64, 4)))
    assert first.programs == second.programs
    assert first.digest != second.digest
    assert not any("barrier" in program.text for program in first.programs)


def test_repacking_is_part_of_every_call_and_nc4hw4_needs_none():
    plan = start("mobile_direct", shape("1,6,8,8,8,3,3"), PHONE, repack=True).plan()
    assert [launch.kernel for launch in plan.launches] == ["mobile_repack", "mobile_direct"]
    assert plan.workspace_bytes == 8 * 8 * 8 * 4
    plan = selector(PHONE).select(shape("1,6,8,8,8,3,3", layout="nc4hw4")).plan
    assert (len(plan.launches), plan.workspace_bytes) == (1, 0)


def test_an_image_past_the_devices_limit_is_refused():
    facts = dataclasses.replace(PHONE, max_image_side=128)
    with pytest.raises(NotApplicable, match="image 'copy'"):
        start("mobile_direct", shape("1,8,8,65,8,3,3"), facts, repack=True, image_input=True).plan()


@pytest.mark.parametrize("profile", PROFILES)
def test_every_forward_2d_layer_is_served_in_nc4hw4_with_no_workspace(profile):
    facts = dataclasses.replace(GPU, profile=profile, max_work_items=16, local_bytes=0, max_image_side=0)
    layers = [*HARD_SHAPES, *(layer for network in bundled_networks() for layer in read_layers(network)[:3])]
    for problem in (one.problem for one in layers if one.problem.kind == "2-D"):
        choice = selector(facts, Limits(0)).select(dataclasses.replace(problem, layout="nc4hw4"))
        assert choice.plan.workspace_bytes == 0


@every_family
def test_they_are_a_phones_defaults_and_cost_other_devices_no_trials(name):
    problem = shape("1,32,28,28,32,3,3" if name == "mobile_winograd" else LAYERS[name])
    assert selector(PHONE).select(problem).algorithm.name == name
    assert name not in selector(GPU).fitter(problem).spaces
    assert name in selector(GPU).fitter(problem, by_name=True).spaces


@pytest.mark.parametrize(
    ("name", "text", "fixed"),
    [
        ("mobile_direct", "2,9,6,5,15,3,3,pad=1,groups=3", {"repack": False}),
        ("mobile_direct", "2,87,6,5,15,3,3,pad=1,groups=3", {"split_k": 4}),
        ("mobile_direct", "2,9,6,5,15,3,3,pad=1,groups=3", {"repack": True, "image_input": False}),
        ("mobile_depthwise", "2,5,6,5,15,3,3,pad=1,groups=5", {"repack": True, "image_input": True}),
    ],
    ids=str,
)
def test_groups_that_straddle_quads(name, text, fixed, device, queue):
    problem = shape(text, layout="nc4hw4")
    plan = random_configuration(name, problem, device.facts, random.Random(text), **fixed).plan()
    x, w, bias = tensors(problem)
    y = run_plan(queue, problem, plan, x, w, bias, clamp=(0.5, 6))
    assert error_of(from_quads(y, 15), from_quads(reference_for(problem, x, w, bias), 15).clip(0.5, 6)) < 1e-5
    assert not y[:, -1, ..., 3].any(), "a lane that pads is zero whatever the activation"


def test_layers_follow_each_other_in_nc4hw4(queue):
    x, first, bias = tensors(shape("2,3,9,8,6,3,3"))
    second, third = tensors(shape("2,6,9,8,6,3,3,groups=6"))[1], tensors(shape("2,6,9,8,5,1,1"))[1]
    expected = reference(reference(reference(x, first, bias).clip(0), second, groups=6), third)

    stem = autotune.Conv2d(first, bias, activation="relu", layout="nc4hw4")
    y = stem(to_device(queue, to_quads(x, np.nan)))
    y = autotune.conv2d(y, second, groups=6, layout="nc4hw4")
    y = autotune.conv2d(y.get(), third, layout="nc4hw4")
    assert error_of(y, to_quads(expected)) < 1e-5
    assert stem.selection((2, 1, 9, 8, 4))["shape"]["in_channels"] == 3


@pytest.mark.parametrize(("sizes", "message"), [((1, 6, 8, 8), "5 dimension"), ((1, 3, 8, 8, 4), r"\(N, 2, H, W, 4\)")])
def test_a_tensor_that_is_not_nc4hw4_is_refused(sizes, message):
    with pytest.raises(ValueError, match=message):
        autotune.conv2d(np.ones(sizes, np.float32), np.ones((4, 6, 3, 3), np.float32), layout="nc4hw4")


def test_a_winner_with_images_serves_the_library(tmp_path, db):
    space = tmp_path / "space.yaml"
    space.write_text("mobile_direct: {values: {repack: true, image_input: true, image_weights: true}}")
    autotune.tune("1,5,9,8,6,3,3", layout="nc4hw4", algorithm="mobile_direct", space=space, trials=1)
    forget_incumbents(db)
    problem = shape("1,5,9,8,6,3,3", layout="nc4hw4")
    x, w, bias = tensors(problem)
    convolution = autotune.Conv2d(w, bias, layout="nc4hw4", exact=True)
    assert convolution.selection(x.shape)["config"]["image_input"]
    for y in (convolution(x), autotune.conv2d(x, w, bias, layout="nc4hw4", exact=True), convolution(x)):
        assert error_of(y, reference_for(problem, x, w, bias)) < 1e-5
