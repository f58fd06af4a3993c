"""Maps that become the prologue of the layers that read them, beside ONNX Runtime."""

import dataclasses

import numpy as np
import pytest

import autotune
from autotune.graph.operations import Convolution
from autotune.graph.planning import Planner
from autotune.problems.limits import Limits
from tests.helpers import GPU, error_of
from tests.support.compilers import HOPPER
from tests.support.graphs import run_graph
from tests.support.models import Net, in_onnx_runtime

C = 32


def normalised(net, x, channels=C):
    return net.Relu(net.batch_norm(x, channels))


def dense_block(net, x):
    for channels in (C, 2 * C):
        x = net.Concat(x, net.conv(normalised(net, x, channels), channels, C), axis=1)
    return net.conv(normalised(net, x, 3 * C), 3 * C, C)


def projection_shortcut(net, x):
    shared = normalised(net, x)
    return net.Mul(net.conv(shared, C, C), net.conv(shared, C, C))


def pre_activated(net, x):
    x = net.conv(x, C, C)
    return net.Add(net.conv(normalised(net, x), C, C), x)


def gated(net, x):
    return net.conv(net.Mul(net.Sigmoid(net.input(2, C, 1, 1)), x), C, C)


def read_again(net, x):
    return net.Add(net.Relu(net.conv(shared := normalised(net, x), C, C)), shared)


def layer_after(function):
    return lambda net, x: net.conv(function(net, x), C, C)


#: With the layers that get a prologue.
NETWORKS = {
    "a dense block": (dense_block, 3),
    "two readers": (projection_shortcut, 2),
    "a residual": (pre_activated, 1),
    "a gate": (gated, 1),
    "an activation alone": (layer_after(lambda net, x: net.LeakyRelu(x, alpha=0.2)), 1),
    "a quotient": (layer_after(lambda net, x: net.Clip(net.Div(net.Sub(x, 2.0), net.noise(C, 1, 1)), -1.0, 2.0)), 1),
    "a reader that is no layer": (read_again, 0),
    "another activation": (layer_after(lambda net, x: net.Softplus(net.batch_norm(x, C))), 0),
    "a scale for each pixel": (layer_after(lambda net, x: net.Relu(net.Mul(x, net.noise(6, 6)))), 0),
    "a scale after the activation": (layer_after(lambda net, x: net.PRelu(x, net.noise(C, 1, 1))), 0),
    "a square": (layer_after(lambda net, x: net.Relu(net.Mul(net.Add(x, net.noise(C, 1, 1)), x))), 0),
    "a reciprocal": (layer_after(lambda net, x: net.Clip(net.Div(net.noise(C, 1, 1), x), -1.0, 1.0)), 0),
    "an infinite scale": (layer_after(lambda net, x: net.Clip(net.Mul(net.Sub(x, 1.0), np.inf), -1.0, 1.0)), 0),
    "a transposed input": (layer_after(lambda net, x: normalised(net, net.Transpose(x, perm=[0, 1, 3, 2]))), 0),
    "groups": (lambda net, x: net.conv(normalised(net, x), C, C, group=2), 0),
}


def built(build):
    net = Net()
    build(net, net.input(2, C, 6, 6))
    return net


def prologues(net, facts, precision=None):
    planner = Planner(net.model(), precision, Limits())
    graph = planner.graph(planner.model.shapes(), facts)
    assert error_of(*run_graph(graph, net.data), *in_onnx_runtime(net.model(), net.data)) < (
        2e-3 if precision else 1e-6
    )
    return sum(isinstance(one, Convolution) and bool(one.problem.prologue) for one in graph.operations)


@pytest.mark.parametrize("name", NETWORKS)
def test_only_a_scale_a_shift_and_an_activation_are_fused(name):
    build, count = NETWORKS[name]
    assert prologues(built(build), HOPPER) == count


@pytest.mark.parametrize(
    ("network", "count"),
    [
        (dense_block, 3),
        (lambda net, x: net.conv(normalised(net, x), C, 256), 0),
        (lambda net, x: net.conv(normalised(net, x), C, C, 3, 3), 0),
        (layer_after(lambda net, x: net.Mul(x, net.Sigmoid(x))), 0),
    ],
    ids=["a dense block", "many filters", "taps", "SiLU"],
)
def test_a_phone_takes_one_that_is_cheap_to_repeat(network, count):
    after_a_stem = built(lambda net, x: network(net, net.MaxPool(net.conv(x, C, C), kernel_shape=[2, 2])))
    assert prologues(after_a_stem, dataclasses.replace(GPU, profile="mobile")) == count


@pytest.mark.parametrize(
    ("facts", "precision", "filters", "count"),
    [(HOPPER, "fp16", C, 1), (HOPPER, "fp16", 256, 0), (HOPPER, None, C, 0), (GPU, "fp16", C, 0)],
)
def test_a_group_norm_joins_a_padded_layer_only_where_that_pays(facts, precision, filters, count):
    def network(net, x):
        x = net.GroupNormalization(net.conv(x, C, C), net.noise(C), net.noise(C), num_groups=4)
        return net.conv(net.Mul(x, net.Sigmoid(x)), C, filters, 3, 3, pads=[1] * 4)

    assert prologues(built(network), facts, precision) == count


@pytest.mark.slow
def test_a_nan_reaches_its_own_pixel_and_no_other():
    net = built(dense_block)
    (expected,) = in_onnx_runtime(net.model(), net.data)
    net.data["x0"][0, 3, 1, 2] = expected[0, :, 1, 2] = np.nan
    found, finite = autotune.Model(net.model())(net.data["x0"]), np.isfinite(expected)
    assert np.array_equal(np.isfinite(found), finite)
    assert error_of(found[finite], expected[finite]) < 1e-5
