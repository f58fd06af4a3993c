"""Parallel branches that become one convolution, beside ONNX Runtime."""

import pytest

from autotune.graph.operations import Convolution
from autotune.graph.planning import Planner
from autotune.problems.limits import Limits
from tests.helpers import GPU, error_of
from tests.support.graphs import run_graph
from tests.support.models import Net, in_onnx_runtime


def square(net, x, **attributes):
    return net.batch_norm(net.conv(x, 4, 4, 3, 3, **{"pads": [1] * 4} | attributes), 4)


def mixer(net, x):
    mixed = net.Add(net.Add(net.conv(x, 4, 4, group=4), net.batch_norm(x, 4)), square(net, x, group=4))
    return net.Add(x, net.Mul(net.Sub(mixed, net.Add(net.batch_norm(x, 4), 0.0)), net.noise(4, 1, 1)))


#: With the convolutions and the maps that are left.
BLOCKS = {
    "RepVGG": (lambda net, x: net.Relu(net.Sum(square(net, x), net.conv(x, 4, 4), net.batch_norm(x, 4))), 1, 0),
    "FastViT": (mixer, 1, 0),
    "strides": (lambda net, x: net.Sub(net.conv(x, 4, 4, strides=[2, 2]), square(net, x, strides=[2, 2])), 1, 0),
    "a row": (
        lambda net, x: net.Sum(square(net, x, group=2), net.conv(x, 4, 4, 1, 3, pads=[0, 1] * 2, group=2), x),
        1,
        0,
    ),
    "off centre": (
        lambda net, x: net.Add(square(net, x, pads=[4, 0, 0, 2], dilations=[2, 1]), net.conv(x, 4, 4)),
        1,
        0,
    ),
    "between taps": (
        lambda net, x: net.Add(square(net, x, pads=[1, 1, 3, 1], dilations=[2, 1]), net.conv(x, 4, 4)),
        2,
        0,
    ),
    "other groups": (lambda net, x: net.Add(square(net, x), net.conv(x, 4, 4, group=2)), 2, 0),
    "other inputs": (lambda net, x: net.Add(square(net, x), net.conv(net.input(1, 4, 6, 6), 4, 4)), 2, 0),
    "a product": (lambda net, x: net.Mul(square(net, x), net.conv(x, 4, 4)), 2, 1),
    "an activation": (lambda net, x: net.Add(square(net, x), net.Relu(net.conv(x, 4, 4))), 2, 0),
    "an activated input": (lambda net, x: net.Add(square(net, x), net.Relu(x)), 1, 1),
    "a transposed input": (
        lambda net, x: net.Sum(square(net, x), net.conv(x, 4, 4), net.Transpose(x, perm=[0, 1, 3, 2])),
        2,
        1,
    ),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_only_linear_branches_of_one_input_are_merged(name):
    build, convolutions, maps = BLOCKS[name]
    build(net := Net(), net.input(1, 4, 6, 6))
    planner = Planner(net.model(), None, Limits())
    graph = planner.graph(planner.model.shapes(), GPU)
    assert error_of(*run_graph(graph, net.data), *in_onnx_runtime(net.model(), net.data)) < 1e-6
    found = sum(isinstance(one, Convolution) for one in graph.operations)
    assert (found, len(graph.operations) - found) == (convolutions, maps)
