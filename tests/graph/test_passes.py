"""What is fused, and what must not be. test_differential.py and test_model.py check the values."""

import math

import ml_dtypes
import numpy as np
import pytest

import autotune
from autotune.graph.operations import Convolution
from autotune.graph.planning import Planner
from autotune.problems.epilogue import ACTIVATIONS, UNBOUNDED, Activation, ActivationConstants, Residual
from autotune.problems.limits import Limits
from tests.helpers import GPU
from tests.support.models import Net, residual_network


def operations_of(net, folder, *outputs, layout="nchw", precision=None):
    planner = Planner(net.save(folder, *outputs), precision, Limits())
    return planner.graph(planner.model.shapes(), GPU, layout).operations


def operators_of(operations):
    return [[origin.operator for origin in operation.origins] for operation in operations]


def gelu_tanh(net, x, cube):
    inner = net.Mul(net.Add(x, net.Mul(0.044715, cube)), math.sqrt(2 / math.pi))
    return net.Mul(net.Mul(0.5, x), net.Add(1.0, net.Tanh(inner)))


SPELLINGS = [
    ("relu", lambda net, x: net.Max(0.0, x)),
    ("relu6", lambda net, x: net.Clip(x, 0.0, 6.0)),
    ("relu6", lambda net, x: net.Min(net.Relu(x), 6.0)),
    ("leaky_relu", lambda net, x: net.LeakyRelu(x)),
    ("leaky_relu", lambda net, x: net.PRelu(x, 0.01)),
    ("silu", lambda net, x: net.Mul(x, net.Sigmoid(x))),
    ("silu", lambda net, x: net.Div(x, net.Add(net.Exp(net.Neg(x)), 1.0))),
    ("gelu", lambda net, x: net.Gelu(x)),
    ("gelu", lambda net, x: net.Mul(net.Mul(x, net.Add(net.Erf(net.Div(x, math.sqrt(2))), 1.0)), 0.5)),
    ("gelu", lambda net, x: net.Mul(net.Mul(x, 0.5), net.Add(1.0, net.Erf(net.Mul(x, math.sqrt(0.5)))))),
    ("gelu_tanh", lambda net, x: net.Gelu(x, approximate="tanh")),
    ("gelu_tanh", lambda net, x: gelu_tanh(net, x, net.Pow(x, 3.0))),
    ("gelu_tanh", lambda net, x: gelu_tanh(net, x, net.Mul(x, net.Mul(x, x)))),
    ("hardswish", lambda net, x: net.HardSwish(x)),
    ("hardswish", lambda net, x: net.Mul(x, net.HardSigmoid(x, alpha=1 / 6))),
    ("hardswish", lambda net, x: net.Div(net.Mul(x, net.Clip(net.Add(x, 3.0), 0.0, 6.0)), 6.0)),
    ("sigmoid", lambda net, x: net.Sigmoid(x)),
    ("tanh", lambda net, x: net.Tanh(x)),
    ("relu", lambda net, x: net.Clip(x, 0.0)),
    ("relu6", lambda net, x: net.Max(net.Min(6.0, x), 0.0)),
    ("leaky_relu", lambda net, x: net.Max(net.Mul(x, 0.01), x)),
    ("leaky_relu", lambda net, x: net.Sub(net.Relu(x), net.Mul(net.Relu(net.Neg(x)), 0.01))),
    ("silu", lambda net, x: net.Mul(net.Reciprocal(net.Add(1.0, net.Exp(net.Neg(x)))), x)),
    ("silu", lambda net, x: net.CastLike(net.Mul(wide := net.Cast(x, to=1), net.Sigmoid(wide)), x)),
    ("gelu", lambda net, x: net.Mul(x, net.Mul(0.5, net.Add(net.Erf(net.Div(x, net.Sqrt(2.0))), 1.0)))),
    (
        "gelu_tanh",
        lambda net, x: net.Mul(
            x, net.Sigmoid(net.Mul(net.Add(x, net.Mul(net.Pow(x, 3.0), 0.044715)), math.sqrt(8 / math.pi)))
        ),
    ),
    ("hardswish", lambda net, x: net.Mul(net.Mul(net.Min(net.Relu(net.Add(x, 3.0)), 6.0), 1 / 6), x)),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(("name", "spelling"), SPELLINGS)
def test_an_activation_is_fused_however_it_is_spelled(name, spelling, dtype, tmp_path):
    net = Net(dtype=dtype)
    spelling(net, net.conv(net.input(1, 4, 5, 5), 4, 4))
    (convolution,) = operations_of(net, tmp_path)
    activation, expected = ACTIVATIONS[name]
    assert convolution.problem.epilogue.activation == activation
    np.testing.assert_allclose(
        np.frombuffer(bytes(convolution.constants), "<f4"), np.frombuffer(bytes(expected), "<f4"), 1e-3
    )


@pytest.mark.parametrize(
    "spelling",
    [
        lambda net, x: net.Mul(x, net.Sigmoid(net.Mul(x, 1.702))),
        lambda net, x: net.Min(net.Mul(x, net.Sigmoid(x)), 1e20),
        lambda net, x: net.Mul(x, net.HardSigmoid(x)),
        lambda net, x: net.ThresholdedRelu(x, alpha=1e-9),
        lambda net, x: net.Elu(x),
        lambda net, x: net.Mul(x, x),
        lambda net, x: net.Add(net.Sigmoid(x), 1e-7),
        lambda net, x: net.Mul(x, net.Add(net.Sigmoid(x), 1e-30)),
        lambda net, x: net.Div(x, net.Add(net.Exp(net.Neg(x)), 1 + 2**-23)),
        lambda net, x: net.Mul(net.Mul(x, 0.5), net.Add(1.0, net.Erf(net.Mul(x, 0.70703125)))),  # Rounded to a half.
        lambda net, x: net.Max(net.Tanh(x), -0.9999999),
        lambda net, x: net.Add(net.Relu(x), net.Mul(net.Sqrt(net.Sub(net.Abs(net.Tanh(x)), 0.1)), 0.0)),  # NaN near 0.
        lambda net, x: net.Add(net.Relu(x), net.Relu(net.Sub(1e-3, net.Abs(net.Sub(x, 1234.5))))),  # A narrow bump.
        lambda net, x: net.ThresholdedRelu(x, alpha=0.0),  # It makes a NaN zero.
    ],
)
def test_a_function_that_only_resembles_an_activation_stays_apart(spelling, tmp_path):
    net = Net()
    spelling(net, net.conv(net.input(1, 4, 5, 5), 4, 4))
    convolution, _ = operations_of(net, tmp_path)
    assert (convolution.problem.epilogue.activation, convolution.constants) == (Activation.CLAMP, UNBOUNDED)


@pytest.mark.parametrize(
    ("dtype", "precision", "epsilon"), [(np.float32, None, 1e-7), (np.float16, None, 1e-4), (np.float32, "fp16", 1e-4)]
)
def test_an_epsilon_still_guards_a_division(dtype, precision, epsilon, tmp_path):
    net = Net(dtype=dtype)
    x = net.input(data=np.full((1, 1, 2, 2), 2, dtype))
    net.Div(x, net.Add(net.Sigmoid(net.Conv(x, np.full((1, 1, 1, 1), -100, dtype))), epsilon))
    np.testing.assert_allclose(autotune.Model(net.model(), precision)(**net.data), 2 / epsilon, 2e-3)


def test_a_residual_network_is_one_step_for_each_convolution_and_pooling(tmp_path):
    residual_network(net := Net())
    steps = [
        ["Conv", "BatchNormalization", "Relu"],
        ["MaxPool"],
        ["Conv", "BatchNormalization", "Add", "Relu"],
        ["GlobalAveragePool"],
        ["Gemm"],
    ]
    assert operators_of(operations_of(net, tmp_path)) == steps
    # The first layer converts the input, and the last one the output.
    assert operators_of(operations_of(net, tmp_path, layout="nhwc", precision="fp16")) == steps


def test_padding_and_a_residual_after_the_activation_are_fused(tmp_path):
    net = Net()
    x = net.input(1, 4, 6, 6)
    net.Add(x, net.Relu(net.conv(net.Pad(x, [0, 0, 1, 0, 0, 0, 0, 2]), 4, 4, 3, 3, pads=[0, 0, 1, 0])))
    (convolution,) = operations_of(net, tmp_path)
    assert convolution.problem.padding == (1, 0, 1, 2)
    assert (convolution.problem.epilogue.residual, convolution.constants) == (
        Residual.AFTER,
        ActivationConstants(low=0),
    )


@pytest.mark.parametrize(
    ("mode", "right", "own", "fused"),
    [
        *[("reflect", 2, 0, "reflect"), ("edge", 9, 0, "replicate"), ("wrap", 6, 0, "circular")],
        *[("reflect", 6, 0, None), ("edge", 1, 1, None)],
    ],
)
def test_other_padding_is_fused_where_a_convolution_has_the_same(mode, right, own, fused, tmp_path):
    net = Net()
    net.conv(net.Pad(net.input(1, 4, 6, 6), [0, 0, 1, 0, 0, 0, 0, right], mode=mode), 4, 4, 3, 3, pads=[own] * 4)
    *before, convolution = operations_of(net, tmp_path)
    assert (len(before), convolution.problem.padding_mode) == ((0, fused) if fused else (1, "zeros"))
    assert convolution.problem.padding == ((1, 0, 0, right) if fused else (own,) * 4)


def test_a_result_that_something_else_reads_is_not_fused_away(tmp_path):
    net = Net()
    y = net.conv(net.input(1, 4, 5, 5), 4, 4)
    operations = operations_of(net, tmp_path, y, net.Relu(y))
    assert [one.is_linear for one in operations if isinstance(one, Convolution)] == [True]


def test_a_scale_for_each_column_is_not_taken_for_one_for_each_channel(tmp_path):
    net = Net()
    net.Mul(net.conv(net.input(1, 4, 4, 4), 4, 4), net.noise(4))
    assert operators_of(operations_of(net, tmp_path)) == [["Conv"], ["Mul"]]


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_product_over_transposed_channels_needs_no_copy(layout, tmp_path):
    net = Net()
    x = net.Transpose(net.conv(net.input(2, 1, 5, 6), 1, 4), perm=[0, 2, 3, 1])
    x = net.Gelu(net.Add(net.MatMul(x, net.noise(4, 8)), net.noise(8)))
    net.conv(net.Transpose(x, perm=[0, 3, 1, 2]), 8, 1)
    assert operators_of(operations_of(net, tmp_path, layout=layout)) == [["Conv"], ["MatMul", "Add", "Gelu"], ["Conv"]]


def test_a_long_chain_of_shared_subexpressions_makes_small_kernels(tmp_path):
    net = Net()
    x = net.input(8)
    for _ in range(300):
        x = net.Mul(x, net.Tanh(x))
    assert 5 < len(operations_of(net, tmp_path)) < 30


@pytest.mark.parametrize(("scale", "has_gains"), [(1e-4, True), (0.05, False), (300.0, False)])
def test_a_scale_that_could_take_half_weights_out_of_range_gives_them_gains(scale, has_gains, tmp_path):
    net = Net(dtype=np.float16)
    net.Mul(net.conv(net.input(1, 4, 5, 5), 4, 4), scale)
    assert [bool(one.problem.gains) for one in operations_of(net, tmp_path)] == [has_gains]
