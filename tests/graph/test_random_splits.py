"""Random graphs of nodes for the device and for the host, some with sizes from the data, beside ONNX Runtime."""

import random

import numpy as np
import pytest

from autotune.graph.planning import Planner
from autotune.problems.limits import Limits
from tests.algorithms.test_contract import ROUNDS
from tests.graph.test_host import squeezed
from tests.helpers import GPU
from tests.support.models import Net, in_onnx_runtime
from tests.support.stages import run_stages


def some_rows(net, x, _):
    """The first row, and those whose sum is above a third."""
    rows = net.NonZero(net.Greater(net.ReduceSum(x, [0, 1, 3], keepdims=0), 0.33))
    return net.Gather(x, net.Concat([0], net.Reshape(rows, [-1]), axis=0), axis=2)


def halves(net, x, _):
    first, second = net.Split(x, [1, 1], axis=1, outputs=2)
    return net.Concat(net.Softsign(second), net.Shrink(first, bias=0.5), axis=1)


#: Each gives a tensor of [1][2][any][3] from two such.
STEPS = [
    *[lambda net, x, _: net.conv(x, 2, 2, 3, 3, pads=[1] * 4)] * 3,
    lambda net, x, _: net.Tanh(x),
    lambda net, x, _: net.Shrink(x, bias=0.5),
    lambda net, x, y: net.Add(x, net.ReduceMean(y, [2])),
    lambda net, x, y: net.Concat(x, y, axis=2),
    lambda net, x, y: net.Expand(net.ReduceMax(x, [2]), net.Shape(y)),
    lambda net, x, y: net.Div(x, net.Cast(net.Size(y), to=1)),
    lambda net, x, _: net.Reshape(squeezed(net, x), [1, 2, -1, 3]),
    lambda net, x, _: net.SequenceAt(net.SequenceConstruct(x, net.Neg(x)), np.int64(1)),
    some_rows,
    halves,
]


@pytest.mark.filterwarnings("ignore:.*run on the host")
@pytest.mark.parametrize("seed", range(40 * ROUNDS))
def test_random_graphs(seed):
    net, rng = Net(), random.Random(seed)
    net.rng = np.random.default_rng(seed)
    tensors = [net.input(1, 2, 4, 3), net.input(1, 2, 2, 3)]
    for _ in range(rng.randint(3, 14)):
        tensors.append(rng.choice(STEPS)(net, rng.choice(tensors[-3:]), rng.choice(tensors)))
    planner = Planner(model := net.model(tensors[-1], *rng.sample(tensors, 2)), None, Limits())
    found = run_stages(planner, planner.stages(planner.model.shapes(), GPU), net.data)
    for y, expected in zip(found, in_onnx_runtime(model, net.data), strict=True):
        np.testing.assert_allclose(y, expected, 1e-4, 1e-5, strict=True)
