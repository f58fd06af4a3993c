"""Maps that are computed on each part of a concatenation."""

from dataclasses import replace

import numpy as np
import pytest

from autotune.graph.operations import Map, QuantizedConvolution
from autotune.graph.planning import Planner
from autotune.problems.limits import Limits
from tests.helpers import GPU, error_of
from tests.support.graphs import run_graph
from tests.support.models import Net, in_onnx_runtime
from tests.support.rewrites import PADDED, checked_steps, outline, start


def mixed(net):
    x = start(net)
    return net.conv(x, 8, 8), net.conv(x, 8, 16, 3, 3, **PADDED)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_norm_and_an_activation_move_into_the_parts(layout):
    x = (net := Net()).batch_norm(net.Concat(*mixed(net), axis=1), 24)
    net.conv(net.Mul(x, net.Sigmoid(x)), 24, 8)
    assert outline(checked_steps(net, layout=layout)) == [(8, 8), (8, 8), (8, 16), (24, 8)]


def test_a_part_that_is_read_elsewhere_keeps_its_values():
    parts = mixed(net := Net())
    y = net.conv(net.Relu(net.Concat(*parts, axis=1)), 24, 8, 3, 3)
    assert outline(checked_steps(net, y, parts[0])) == [(8, 8), (8, 8), (8, 16), "Map", (24, 8)]


def test_on_a_cpu_a_detectors_heads_are_copied_once_into_the_output():
    net, shape = Net(), np.array([2, 24, -1])
    net.Concat(*(net.Reshape(net.Concat(*mixed(net), axis=1), shape) for _ in range(2)), axis=2)
    steps = checked_steps(net, facts=replace(GPU, profile="cpu"))
    output = steps[-1].output.tensor
    assert [one.output.tensor is output for one in steps if isinstance(one, Map)] == [False] * 2 + [True] * 4


def test_int8_weights_take_no_scale():
    net = Net()
    x = net.DequantizeLinear(net.input(data=net.rng.integers(0, 256, (2, 8, 4, 4), np.uint8)), 0.02, np.uint8(128))
    weights = (net.DequantizeLinear(net.rng.integers(-60, 60, (8, 8, 1, 1), np.int8), 0.01) for _ in range(2))
    net.batch_norm(net.Concat(*(net.Conv(x, one) for one in weights), axis=1), 16)
    planner = Planner(net.model(), None, Limits())
    graph = planner.graph(planner.model.shapes(), GPU)
    assert sum(isinstance(one, QuantizedConvolution) for one in graph.operations) == 2
    assert error_of(*run_graph(graph, net.data), *in_onnx_runtime(net.model(), net.data)) < 1e-5
