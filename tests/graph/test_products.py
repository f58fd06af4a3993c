"""Products of two activations, and convolutions whose weights are computed."""

import numpy as np
import onnxruntime
import pytest

import autotune
from autotune.graph.lowering import layers_of
from autotune.graph.planning import Planner
from autotune.layers import read_layers
from autotune.problems.limits import Limits
from autotune.problems.product import ProductProblem
from tests.helpers import GPU, error_of
from tests.support.models import Net, in_onnx_runtime


def outputs_of(net, *names, **options):
    found = autotune.Model(net.model(*names), fallback=False, **options)(**net.data)
    return found if isinstance(found, tuple) else (found,)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("first", "second", "constant"),
    [((2, 3, 5, 7), (2, 3, 7, 9), None), ((2, 1, 3, 4, 5), (3, 3, 5, 2), 0), ((5,), (3, 5, 2), None)],
    ids=str,
)
def test_batches_are_broadcast(first, second, constant, layout, monkeypatch):
    monkeypatch.setattr("autotune.graph.planning.layout_for", lambda *_, **__: layout)
    net = Net()
    net.MatMul(*(net.noise(*one) if n == constant else net.input(*one) for n, one in enumerate((first, second))))
    assert error_of(*outputs_of(net), *in_onnx_runtime(net.model(), net.data)) < 1e-6


def test_a_missing_value_spoils_only_its_own_row_or_column():
    net = Net()
    a, b = net.noise(2, 3, 5, 7), net.noise(2, 3, 7, 9)
    a[0, 1, 0, 0], a[1, 0, 4, 6], b[0, 2, 6, 8], b[1, 1, 0, 0] = np.nan, np.inf, np.nan, -np.inf
    b[1, 2] *= 1e30
    net.MatMul(net.input(data=a), net.input(data=b))
    np.testing.assert_allclose(*outputs_of(net), a.astype(np.float64) @ b, rtol=1e-4)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bmchw,bnmc->bmhwn", [(2, 3, 4, 2, 3), (2, 5, 3, 4)]),
        ("...ij,kji", [(2, 3, 4), (5, 4, 3)]),
        ("iij,k,kl->lj", [(3, 3, 2), (4,), (4, 5)]),
    ],
)
def test_einsum(equation, shapes):
    net = Net()
    net.Einsum(*(net.input(*shape) for shape in shapes), equation=equation)
    assert error_of(*outputs_of(net), np.einsum(equation, *net.data.values(), dtype=np.float64)) < 1e-6


def test_weights_that_are_computed_follow_each_call():
    net = Net()
    weights = net.Mul(net.noise(4, 3, 3, 3), net.input(1, 3, 1, 1))
    net.Relu(net.Mul(net.Conv(net.input(1, 3, 6, 6), weights, net.input(4), pads=[1] * 4), 0.5))
    model = autotune.Model(net.model())
    for data in (net.data, {name: net.noise(*array.shape) for name, array in net.data.items()}):
        assert error_of(model(**data), *in_onnx_runtime(net.model(), data)) < 1e-6


def test_only_a_product_of_two_activations_packs_in_each_call():
    net = Net()
    net.MatMul(net.MatMul(net.input(3, 8, 4), net.noise(3, 4, 6)), net.input(3, 6, 2))
    graph = Planner(net.model(), None, Limits()).graph({name: x.shape for name, x in net.data.items()}, GPU)
    assert [str(layer.problem) for layer in layers_of(graph)] == [
        "batch 1, 12 to 18 channels, 1x8 input, 1x1 kernel, 3 groups",
        "3 products of 2x6 by 6x8",
    ]


@pytest.mark.slow
def test_a_product_is_recorded_tuned_and_then_served_from_the_database(tmp_path, db):
    net = Net()
    net.MatMul(net.input(2, 3, 5, 7), net.input(2, 3, 7, 9))
    model = autotune.Model(net.model(), db=db)
    with autotune.record(tmp_path / "seen.yaml"):
        model(**net.data)
    (layer,) = read_layers(tmp_path / "seen.yaml")
    assert isinstance(layer.problem, ProductProblem)
    (result,) = model.tune(trials=2)
    assert result["shape"] == layer.problem.shape() == {"batch": 1, "matrices": 6, "rows": 5, "inner": 7, "columns": 9}
    assert "tuned" in [step["source"] for step in model.summary()]
    assert error_of(model(**net.data), np.matmul(*net.data.values())) < 1e-6


def test_a_model_that_onnx_runtime_has_saved_runs_with_its_fused_operators(tmp_path):
    net = Net()
    x = net.LeakyRelu(net.conv(net.input(2, 3, 7, 7), 3, 4, 3, 3, strides=[2, 2]), alpha=0.3)
    x = net.Reshape(net.Clip(net.conv(x, 4, 4), -0.5, 1.0), [2, 4, 9])
    x = net.Div(net.MatMul(net.Transpose(x, perm=[0, 2, 1]), net.input(2, 4, 5)), 3.0)
    net.HardSigmoid(net.Gemm(net.Flatten(x), net.noise(6, 45), net.noise(6), transB=1), alpha=0.1, beta=0.4)
    options, saved = onnxruntime.SessionOptions(), tmp_path / "saved.onnx"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(saved)
    expected = onnxruntime.InferenceSession(net.model().SerializeToString(), options).run(None, net.data)
    model = autotune.Model(saved, fallback=False)
    assert error_of(model(**net.data), *expected) < 1e-6
    operators = {operator for step in model.summary() for operator in step["operators"]}
    assert {"FusedConv", "FusedMatMul", "FusedGemm"} <= operators
