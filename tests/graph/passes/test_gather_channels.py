"""ShuffleNetV2's concatenations, shuffles and splits."""

from dataclasses import replace

import numpy as np
import pytest

import autotune
from autotune.graph.operations import Window
from tests.helpers import GPU
from tests.support.models import Net, in_onnx_runtime
from tests.support.rewrites import PADDED, checked_steps, outline, start

CPU = replace(GPU, profile="cpu")


def shuffled(net, parts, channels, size=(6, 4)):
    x = net.Reshape(net.Concat(*parts, axis=1), np.array([2, 2, channels // 2, *size]))
    return net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3, 4]), np.array([2, channels, *size]))


def unit(net, x, half):
    kept, taken = net.Split(x, axis=1, num_outputs=2, outputs=2)
    y = net.conv(net.conv(taken, half, half), half, half, 3, 3, group=half, **PADDED)
    return shuffled(net, (kept, net.Relu(net.conv(y, half, half))), 2 * half)


def stage(net, half, units=3):
    x = start(net)
    x = shuffled(net, (net.conv(x, 8, half), net.conv(x, 8, half, 3, 3, **PADDED)), 2 * half)
    for _ in range(units):
        x = unit(net, x, half)
    return x


@pytest.mark.parametrize(
    ("layout", "facts", "half", "width"),
    [("nhwc", GPU, 16, 16), ("nhwc", GPU, 14, 16), ("nchw", GPU, 14, 14), ("nhwc", CPU, 13, 13)],
)
def test_each_unit_takes_one_gather(layout, facts, half, width):
    (net := Net()).conv(stage(net, half), 2 * half, 8)
    steps = checked_steps(net, layout=layout, facts=facts)
    assert outline(steps)[3:-1] == ["Window", *[(width, width)] * 3] * 3 + ["Window"]


def test_the_caller_and_other_operations_get_their_channels():
    inner = stage(net := Net(), 14, units=2)
    checked_steps(net, net.Tanh(inner), net.GlobalAveragePool(last := unit(net, inner, 14)), last)


def test_a_chain_that_moves_pixels_keeps_its_copies():
    x = stage(net := Net(), 8)
    flipped = net.Slice(x, *np.array([[-1], [-99], [2], [-1]]))
    net.conv(net.Concat(x, flipped, axis=1), 32, 8)
    assert not any(isinstance(one, Window) for one in checked_steps(net))


def test_a_nan_reaches_only_what_it_reaches_in_the_model(device):
    net = Net()
    x = shuffled(net, (net.input(2, 14, 6, 4), net.conv(net.input(2, 8, 6, 4), 8, 14)), 28)
    model = net.model(unit(net, unit(net, x, 14), 14))
    net.data["x0"][0, 0, 2, 2] = net.data["x0"][1, 13, 0, 0] = np.nan
    (expected,) = in_onnx_runtime(model, net.data)
    assert 0 < np.isnan(expected).mean() < 0.5
    np.testing.assert_allclose(autotune.Model(model, device=device.index)(*net.data.values()), expected, atol=1e-4)
