"""Scales that half-precision weights have no range for."""

import pytest

import autotune
from autotune.graph.lowering import layers_as_run
from autotune.graph.planning import Planner
from autotune.problems.limits import Limits
from tests.helpers import GPU, error_of
from tests.support.graphs import run_graph
from tests.support.models import Net, in_onnx_runtime


def block(scale):
    """The input is large and the residual small, so that the scaled branch is most of the result."""
    net = Net()
    x = net.input(data=net.noise(2, 8, 4, 4) * 4096)
    residual = net.Clip(net.conv(x, 8, 8), 0.0, 2.0**-12)
    y = net.Add(net.MatMul(net.Transpose(x, perm=[0, 2, 3, 1]), net.noise(8, 8) / 64), net.noise(8))
    net.Add(net.Mul(net.Transpose(y, perm=[0, 3, 1, 2]), net.noise(8, 1, 1) * scale), residual)
    return net


@pytest.mark.parametrize("scale", [4e-6, 1e-4])
def test_the_branch_keeps_its_accuracy(scale):
    planner = Planner((net := block(scale)).model(), "fp16", Limits())
    graph = planner.graph(planner.model.shapes(), GPU, "nhwc")
    assert ["MatMul", "Add", "Mul", "Add"] in [[origin.operator for origin in one.origins] for one in graph.operations]
    assert error_of(*run_graph(graph, net.data), *in_onnx_runtime(net.model(), net.data)) < 1e-3


def test_each_filter_has_its_own_gain():
    """Two layers read one input, and so become one. Only the second has a tiny scale."""
    net = Net()
    x = net.input(data=net.noise(1, 8, 4, 4) * 4096)
    first, second = (net.conv(x, 8, 8) for _ in range(2))
    net.Mul(net.Relu(first), net.Relu(net.Mul(second, net.noise(8, 1, 1) * 1e-6)))
    planner = Planner(net.model(), "fp16", Limits())
    graph = planner.graph(planner.model.shapes(), GPU, "nhwc")
    assert [(one.problem.out_channels, one.problem.gains) for one in layers_as_run(graph)] == [(16, ("bias",))]
    assert error_of(*run_graph(graph, net.data), *in_onnx_runtime(net.model(), net.data)) < 1e-3


def test_ordinary_constants_need_none():
    planner = Planner(block(0.5).model(), "fp16", Limits())
    assert not any(one.problem.gains for one in layers_as_run(planner.graph(planner.model.shapes(), GPU, "nhwc")))


def test_on_the_device():
    model = autotune.Model((net := block(4e-6)).model(), precision="fp16")
    assert error_of(model(*net.data.values()), *in_onnx_runtime(net.model(), net.data)) < 1e-3
