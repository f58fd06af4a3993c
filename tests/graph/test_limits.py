"""A model that is too large is refused at once, and one that is only long runs."""

import tracemalloc

import numpy as np
import pytest

import autotune
from autotune.common.errors import InputError
from autotune.graph.onnx import OnnxModel
from tests.support.models import Net

HUGE = 2**33


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda net, x: net.ReduceSum(net.Expand(x, [HUGE, 1, 1, 1])), r"2\^31 elements"),
        (lambda net, x: net.Softmax(net.Expand(x, [HUGE, 1, 1, 1]), axis=0), r"2\^31 elements"),
        (lambda net, x: net.GlobalMaxPool(net.Expand(x, [HUGE, 1, 1, 1])), r"2\^31 elements"),
        (lambda net, x: net.Resize(x, "", np.float32([1, 1, 1, HUGE])), r"2\^26 places"),
        (lambda net, x: net.Resize(x, "", "", [1, 1, 2**17, 2**17], mode="linear"), r"2\^31 elements"),
        (lambda net, x: net.Resize(x, "", np.float32([1, 1, 1, 1e30])), "do not fit"),
        (lambda net, x: net.MaxPool(x, kernel_shape=[1, 2**20], pads=[0, 2**20 - 1] * 2), r"2\^26 places"),
        (lambda net, x: net.MaxPool(x, kernel_shape=[2**10 + 1] * 2, pads=[2**10] * 4), "windows are too large"),
        (lambda net, x: net.Pad(x, [0, 0, 0, HUGE] * 2), r"2\^26 places"),
        (lambda net, x: net.LRN(x, size=HUGE + 1), r"2\^26 places"),
        (lambda net, x: net.Add(x, net.ReduceSum(net.ConstantOfShape([HUGE]))), "which has more than"),
        (lambda net, x: net.Add(x, net.ReduceSum(net.ConstantOfShape(net.Mul([HUGE], [2])))), "which has more than"),
        (lambda net, x: net.ReduceSum(net.Slice(x, [1], [1])), "empty"),
    ],
)
def test_what_is_too_large_is_refused_before_memory_is_taken(build, message):
    net = Net()
    build(net, net.input(1, 1, 4, 4))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            OnnxModel(net.model()).graph({"x0": (1, 1, 4, 4)}, "nchw", None)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_a_gather_from_a_long_broadcast_makes_no_table_of_it():
    net = Net()
    net.Gather(net.Expand(net.input(1), [HUGE]), [5])
    assert autotune.Model(net.model())(**net.data) == net.data["x0"]


@pytest.mark.parametrize("operator", ["Sum", "Mean"])
def test_400_inputs_of_one_node(operator):
    net, terms = Net(), np.random.default_rng(0).standard_normal((399, 8), np.float32)
    getattr(net, operator)(x := net.input(8), *terms)
    expected = getattr(np, operator.lower())([net.data[x], *terms], axis=0, dtype=float)
    np.testing.assert_allclose(autotune.Model(net.model())(**net.data), expected, 1e-4)
