"""Which algorithm must accept which layer, as the docs promise. Nothing here is derived from the algorithms' code."""

import random

import pytest

from autotune.algorithms import ALGORITHMS, NotApplicable
from tests.helpers import GPU, HARD_SHAPES, for_algorithm, shape
from tests.support.configurations import random_configuration

GENERAL = {"direct", "gemm", "split", "matrix_gemm", "matrix_skinny", "mobile_direct", "sparse_direct"}
GENERAL |= {"cpu_direct", "cpu_gemm", "matrix_warp"}
STRIDED_WINOGRAD = {"winograd", "fused", "matrix_winograd", "mobile_winograd", "sparse_winograd"}
WINOGRAD = {*STRIDED_WINOGRAD, "sparse_fused", "cpu_winograd"}
DEPTHWISE = {"depthwise", "mobile_depthwise"}
#: What takes a small dense kernel with no stride.
USUAL = {*GENERAL, *WINOGRAD, "matrix_direct"}

#: For each layer in hard_shapes.yaml, the algorithms that must compute it. The others must refuse it.
ACCEPTS_HARD_SHAPE = {
    "channels-not-a-tile-multiple": USUAL,
    "padded-channels-small-image": USUAL,
    "three-channels-odd-everything": {*USUAL, "filter"},
    "no-padding-odd-output": USUAL,
    "narrower-than-a-tile": USUAL,
    "even-filter": {*USUAL, "filter", "mobile_depthwise"},
    "one-sided-padding": {*USUAL, "filter", "mobile_depthwise"},
    "padding-wider-than-the-filter": USUAL,
    "two-groups": {*GENERAL, "matrix_direct", "depthwise"},
    "one-channel-in-a-vector-of-four": {*USUAL, "filter", "mobile_depthwise"},
    "tiny-image": USUAL,
    "single-pixel": USUAL,
    "same-with-stride-two": {*GENERAL, *STRIDED_WINOGRAD, "matrix_direct"},
    "depthwise-multiplier": {*GENERAL, *DEPTHWISE, "matrix_direct"},
    "flat-filter": USUAL,
}
#: The same for a layer on each side of every documented limit.
ACCEPTS_AT_LIMIT = {
    "c=4,kernel=3": {*USUAL, "filter"},
    "c=5,kernel=3": USUAL,
    "c=8,kernel=1": {*GENERAL, "mobile_pointwise"},
    "c=8,kernel=1,stride=2": {*GENERAL, "mobile_pointwise"},
    "c=8,kernel=1,pad=0x0x0x1": GENERAL,
    "c=8,kernel=1x2": USUAL,
    "c=8,kernel=1,groups=8": GENERAL | DEPTHWISE,
    "c=16,kernel=1,groups=8": {*GENERAL, "depthwise"},
    "c=64,kernel=1,groups=2": {*GENERAL, "depthwise"},
    "c=66,kernel=1,groups=2": GENERAL,
    "c=8,kernel=2,stride=2": GENERAL,
    "c=8,kernel=3,stride=2": {*GENERAL, *STRIDED_WINOGRAD, "matrix_direct"},
    "c=8,kernel=1x9": USUAL,
    "c=8,kernel=1x10": {*GENERAL, "matrix_direct"},
    "c=8,kernel=1x18,stride=2": GENERAL | STRIDED_WINOGRAD,
    "c=8,kernel=1x19,stride=2": GENERAL,
    "c=8,kernel=5": USUAL,
    "c=8,kernel=3x9": GENERAL | WINOGRAD,
    "c=8,kernel=7": GENERAL | WINOGRAD,
    "c=8,kernel=7x8": {*GENERAL, *STRIDED_WINOGRAD, "cpu_winograd"},
    "c=8,kernel=3,dilation=8": {*GENERAL, "matrix_direct"},
    "c=8,kernel=2,dilation=17": GENERAL,
    "c=8,kernel=3,dilation=2,stride=2": GENERAL,
}


def accepting(problem):
    return {name for name, family in ALGORITHMS.items() if not family.why_unsupported(for_algorithm(name, problem))}


@pytest.mark.parametrize("layer", HARD_SHAPES, ids=lambda layer: layer.name)
def test_a_hard_shape_is_accepted_by_the_right_algorithms(layer):
    assert accepting(layer.problem) == ACCEPTS_HARD_SHAPE[layer.name]


@pytest.mark.parametrize("text", ACCEPTS_AT_LIMIT)
def test_each_limit_lies_where_the_docs_say(text):
    assert accepting(shape(f"h=24,w=24,k=8,{text}")) == ACCEPTS_AT_LIMIT[text]


def test_cpu_depthwise_takes_one_filter_for_each_channel_in_nhwc():
    assert "cpu_depthwise" in accepting(shape("1,8,8,8,8,3,3,groups=8", layout="nhwc"))
    assert "cpu_depthwise" not in accepting(shape("1,8,8,8,16,3,3,groups=8", layout="nhwc"))


def test_only_the_mobile_algorithms_take_nc4hw4():
    assert accepting(shape("1,8,8,8,8,3,3", layout="nhwc")) == USUAL - {"cpu_direct"}
    assert accepting(shape("1,8,8,8,8,3,3", layout="nc4hw4")) == {"mobile_direct", "mobile_winograd"}


@pytest.mark.parametrize("name", ["sparse_direct", "sparse_winograd", "sparse_fused"])
def test_a_configuration_for_pruned_weights_is_refused_for_dense_ones(name):
    dense = shape("1,8,8,8,8,3,3")
    config = random_configuration(name, for_algorithm(name, dense), GPU, random.Random(0)).config
    with pytest.raises(NotApplicable, match="for pruned weights"):
        ALGORITHMS[name].configure(dense, config, GPU)


@pytest.mark.parametrize(
    ("text", "searched"),
    [
        ("1,8,8,8,8,3,3,groups=8,layout=nhwc", True),
        ("1,8,8,8,8,3,3,groups=8", False),
        ("1,6,8,8,6,3,3,groups=6,layout=nhwc", False),
        ("1,8,8,8,16,3,3,groups=8,layout=nhwc", False),
    ],
)
def test_a_desktop_searches_the_mobile_depthwise_kernel_where_a_quad_is_one_load(text, searched):
    assert ALGORITHMS["mobile_depthwise"].searched_by_default(shape(text), GPU) == searched
