"""Random small models beside ONNX Runtime: with inputs as data and as constants, and as lists of layers.

The graphs run in NumPy, so no kernel is built. MODELS_FOR_EACH_OPERATOR=1000 in the environment makes a wider sweep.
"""

import os
from contextlib import suppress

import numpy as np
import onnx
import onnxruntime
import pytest
from packaging.version import Version

from autotune.graph.planning import Planner
from autotune.layers import read_layers
from autotune.layers.onnx_runtime import newest_opset
from autotune.problems.limits import Limits
from tests.graph.random_models import FUNCTIONS, Draw
from tests.helpers import GPU
from tests.support.graphs import run_graph
from tests.support.models import in_onnx_runtime

MODELS = int(os.environ.get("MODELS_FOR_EACH_OPERATOR", "12"))
MAX_ELEMENTS = 20_000


def drawn(function, seed):
    """A net with a node of `function` and up to two others, and its output's name and value. None if none fits."""
    draw = Draw(seed, newest_opset())
    net, rank = draw.net, draw.choice([1, 2, 3, 3, 4, 4, 4, 4, 5])
    shape = [*draw.sizes(2, 1, 4), *draw.sizes(3, 1, 20 if rank < 5 else 7)][:rank]
    y = net.data[x := net.input(*shape)]
    for one in [*draw.sample(FUNCTIONS, draw.randint(0, 1)), function, *draw.sample(FUNCTIONS, draw.randint(0, 1))]:
        nodes, found = len(net.nodes), None
        with suppress(Exception):  # It does not fit this shape or this opset.
            name = one(draw, x, y.shape)
            (found,) = in_onnx_runtime(net.model(name, open_sizes=True), net.data)
        # A window that holds no input has no value that runtimes agree on.
        if found is not None and 0 < found.size <= MAX_ELEMENTS and (np.abs(found) < 1e6).all():
            x, y = name, found
        elif one is function:
            return None
        else:
            del net.nodes[nodes:]
    return net, x, y


def assert_agrees(model, inputs, expected, layout):
    planner = Planner(model, None, Limits())
    (found,) = run_graph(planner.graph({name: x.shape for name, x in inputs.items()}, GPU, layout), inputs)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, 1e-4, 1e-4 * max(np.abs(expected).max(), 1))


def check(net, name, expected, folder, layout):
    assert_agrees(net.model(name, open_sizes=True), net.data, expected, layout)

    model = net.model(name)
    del model.graph.input[:]
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in net.data.items())
    assert_agrees(model, {}, expected, layout)

    if expected.ndim in (4, 5):
        last = net.conv(name, expected.shape[1], 1, *[1] * (expected.ndim - 2))
        *_, layer = read_layers(net.save(folder, last))
        assert layer.problem.input_shape == expected.shape


@pytest.mark.skipif(
    Version(onnxruntime.__version__) < Version("1.32"), reason="older releases of ONNX Runtime differ in corner cases"
)
@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_random_models(function, tmp_path):
    first, checked = FUNCTIONS.index(function) * 10**6, 0
    for seed in range(first, first + 50 * MODELS):
        if case := drawn(function, seed):
            try:
                check(*case, tmp_path, ("nchw", "nhwc")[seed % 2])
            except Exception as error:
                error.add_note(
                    f"seed {seed}, opset {case[0].opset}:\n{onnx.helper.printable_graph(case[0].model().graph)}"
                )
                raise
            if (checked := checked + 1) == MODELS:
                return
    pytest.fail("ONNX Runtime runs too few of the models that are drawn")
