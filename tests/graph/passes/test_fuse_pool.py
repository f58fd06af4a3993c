"""A max pooling joins the layer before it."""

import pytest

from autotune.graph.lowering import layers_as_run
from autotune.graph.planning import Planner
from autotune.problems.limits import Limits
from autotune.problems.pool import Pool
from tests.graph.test_quantized import assert_as_defined, int8_conv, requantized
from tests.helpers import GPU, error_of
from tests.support.compilers import HOPPER
from tests.support.graphs import run_graph
from tests.support.models import Net, in_onnx_runtime

STEM = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}


@pytest.mark.parametrize(
    ("window", "is_shared", "facts", "pool"),
    [
        (STEM, False, HOPPER, Pool(3, 1)),
        ({"kernel_shape": [2, 2], "strides": [2, 2]}, False, HOPPER, Pool(2, 0)),
        ({"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}, False, HOPPER, None),
        (STEM | {"strides": [1, 1]}, False, HOPPER, None),
        (STEM, True, HOPPER, None),
        (STEM, False, GPU, None),
    ],
)
def test_it_joins_where_it_can_and_pays(window, is_shared, facts, pool):
    net = Net()
    y = net.Relu(net.conv(net.input(2, 3, 11, 14), 3, 8, 3, 3))
    pooled = net.MaxPool(y, **window)
    both = net.Concat(pooled, net.conv(pooled, 8, 8), axis=1)
    last = net.conv(both, 16, 8)
    if is_shared:
        net.Mul(last, net.GlobalAveragePool(y))
    planner = Planner(net.model(), "fp16", Limits())
    graph = planner.graph(planner.model.shapes(), facts, "nhwc")
    assert layers_as_run(graph)[0].problem.pool == pool
    assert error_of(*run_graph(graph, net.data), *in_onnx_runtime(net.model(), net.data)) < 2e-3


@pytest.mark.parametrize(("filters", "pool"), [(16, Pool(3, 1)), (8, None)])
def test_an_int8_layer_pools_its_bytes(filters, pool):
    net = Net(19)
    y = int8_conv(net, requantized(net, net.input(2, 8, 11, 14), 1 / 32, 120), 8, filters)
    int8_conv(net, requantized(net, net.MaxPool(requantized(net, y, 1 / 32, 120), **STEM), 1 / 32, 120), filters, 4)
    planner = Planner(net.model(), None, Limits())
    graph = planner.graph(planner.model.shapes(), HOPPER)
    assert layers_as_run(graph)[0].problem.pool == pool
    assert_as_defined(*run_graph(graph, net.data), net.model(), net.data)
