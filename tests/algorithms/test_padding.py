"""Reflect, replicate and circular padding in every family's loader. AUTOTUNE_TEST_ROUNDS multiplies the cases."""

import dataclasses
import random

import pytest

from autotune.algorithms import ALGORITHMS
from autotune.algorithms.direct import Direct
from autotune.problems.convolution import PADDING_MODES
from tests.algorithms.test_contract import ROUNDS, check
from tests.helpers import CONVOLUTIONS, for_algorithm, shape, verify
from tests.support.configurations import random_configuration

pytestmark = pytest.mark.slow

MODES = PADDING_MODES[1:]
#: Each side has another padding, and no tile divides the output.
LAYERS = {
    "filter": "2,2,7,12,2,3,3,pad=2x3x1x5",
    **dict.fromkeys(("depthwise", "mobile_depthwise", "cpu_depthwise"), "2,9,7,12,9,3,3,pad=2x3x1x5,groups=9"),
}
NAMES = [name for name in CONVOLUTIONS if name != "mobile_pointwise"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_each_family(name, seed, device, queue):
    number, layouts = NAMES.index(name) + seed, ALGORITHMS[name].layouts
    text = f"{LAYERS.get(name, '2,16,7,12,10,3,3,pad=2x3x1x5')},padding_mode={MODES[number % 3]}"
    problem = for_algorithm(name, shape(text, layout=layouts[number % len(layouts)]))
    algorithm = random_configuration(name, problem, device.facts, random.Random(f"{name} {seed}"))
    check(algorithm, device, queue, dynamic_shape=number % 4 == 3)


@pytest.mark.parametrize(
    ("name", "text", "fixed"),
    [
        ("filter", "1,1,24,200,1,5,5,pad=2,padding_mode=reflect", {"items_x": 8, "work_width": 4, "vector": 4}),
        ("filter", "1,1,6,8,1,3,5,pad=1x7,padding_mode=reflect", {"image_loads": True}),
        ("depthwise", "1,2,3,4,2,3,3,pad=3x4,groups=2,padding_mode=circular", {"vector": 4}),
        ("winograd", "1,3,11,11,8,7,7,pad=3,stride=2,padding_mode=reflect", {"tile_height": 2, "tile_width": 2}),
        ("gemm", "1,6,1,2,4,3,3,pad=5,stride=2,dilation=2,groups=2,padding_mode=replicate", {}),
        ("matrix_direct", "1,16,6,5,16,3,3,pad=1,padding_mode=reflect,layout=nhwc,precision=fp16", {}),
        ("mobile_direct", "1,5,4,6,3,3,3,pad=2,padding_mode=reflect,layout=nc4hw4", {"image_input": True}),
        ("cpu_direct", "1,2,5,70,3,3,5,pad=2x4,stride=1x2,padding_mode=circular", {}),
        ("cpu_gemm", "1,8,5,7,8,3,3,pad=2,padding_mode=reflect,layout=nhwc", {}),
    ],
    ids=["interior", "image", "whole-period", "strided", "wide", "copied", "texture", "phases", "adjacent-taps"],
)
def test_special_path(name, text, fixed, device, queue):
    check(random_configuration(name, shape(text), device.facts, random.Random(text), **fixed), device, queue)


def test_the_check_notices_another_mode(device, context):
    problem = shape("1,4,8,8,4,3,3,pad=1,padding_mode=reflect")
    for mode, passes in (("reflect", True), ("replicate", False)):
        plan = Direct.configure(dataclasses.replace(problem, padding_mode=mode), {}, device.facts).plan()
        assert (verify(problem, plan, device, context) < 1e-5) == passes
