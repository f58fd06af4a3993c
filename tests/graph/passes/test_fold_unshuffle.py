"""Pixel unshuffles that become a layer's stride."""

from dataclasses import replace

import numpy as np
import pytest

from autotune.graph.operations import Convolution
from tests.helpers import GPU
from tests.support.models import Net
from tests.support.rewrites import PADDED, checked_steps, outline, start


def as_pytorch_does(net, x, channels, r):
    x = net.Reshape(x, np.array([2, channels, 6 // r, r, 12 // r, r]))
    return net.Reshape(net.Transpose(x, perm=[0, 1, 3, 5, 2, 4]), np.array([2, -1, 6 // r, 12 // r]))


def as_onnx_does(net, x, channels, r):
    return net.SpaceToDepth(x, blocksize=r)


every_order = pytest.mark.parametrize("unshuffled", [as_pytorch_does, as_onnx_does])


@every_order
@pytest.mark.parametrize("r", [2, 3])
def test_before_a_pointwise_layer_it_is_no_copy(unshuffled, r):
    net = Net()
    net.batch_norm(net.conv(unshuffled(net, start(net, size=(6, 12)), 8, r), 8 * r**2, 16), 16)
    assert outline(checked_steps(net)) == [(8, 8), (8, 16)]


@every_order
def test_a_first_layer_reads_the_image_itself(unshuffled):
    net = Net()
    net.conv(unshuffled(net, net.input(2, 3, 6, 12), 3, 2), 12, 16, 3, 2, pads=[1, 0, 0, 1], strides=[1, 2])
    problem = checked_steps(net)[0].problem
    assert (problem.kernel, problem.stride, problem.padding) == ((6, 4), (2, 4), (2, 0, 0, 2))
    assert not isinstance(checked_steps(net, facts=replace(GPU, profile="cpu"))[0], Convolution)


def test_a_wide_layer_keeps_its_small_kernel():
    (net := Net()).conv(net.SpaceToDepth(start(net), blocksize=2), 32, 16, 3, 3, **PADDED)
    assert outline(checked_steps(net)) == [(8, 8), "Map", (32, 16)]


def test_a_flattened_tensor_is_no_unshuffle():
    (net := Net()).Gemm(net.Flatten(start(net, size=(2, 2))), net.noise(5, 32), net.noise(5), transB=1)
    assert outline(checked_steps(net))[-1] == (32, 5)
