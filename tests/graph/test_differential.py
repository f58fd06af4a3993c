"""Random small models beside ONNX Runtime: with inputs as data and as constants, and as lists of layers.

Most graphs run in NumPy, with no kernel to build. MODELS_FOR_EACH_OPERATOR=1000 in the environment makes a wider sweep.
"""

import itertools
import os
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from packaging.version import Version

from autotune.graph.planning import Planner
from autotune.graph.selecting import Selection
from autotune.graph.timing import time_planned
from autotune.layers import read_layers
from autotune.layers.onnx_runtime import newest_opset
from autotune.problems.limits import Limits
from autotune.selection import Selector
from tests.graph.random_models import EXACT, FUNCTIONS, INTEGER_SOURCES, Draw, choosing, gather, sampling
from tests.helpers import GPU
from tests.support.graphs import run_graph
from tests.support.models import in_onnx_runtime

MODELS = int(os.environ.get("MODELS_FOR_EACH_OPERATOR", "12"))
MAX_ELEMENTS = 20_000
ALL = FUNCTIONS + INTEGER_SOURCES

pytestmark = pytest.mark.skipif(
    Version(onnxruntime.__version__) < Version("1.32"), reason="older releases of ONNX Runtime differ in corner cases"
)


def drawn(function, seed):
    """A net with a node of `function` and up to two others, and its output's name and value. None if none fits."""
    draw = Draw(seed, newest_opset())
    net, rank = draw.net, draw.choice([1, 2, 3, 3, 4, 4, 4, 4, 5])
    shape = [*draw.sizes(2, 1, 4), *draw.sizes(3, 1, 20 if rank < 5 else 7)][:rank]
    y = net.data[x := net.input(*shape)]
    chain = [*draw.sample(FUNCTIONS, draw.randint(0, 1)), function, *draw.sample(FUNCTIONS, draw.randint(0, 1))]
    for one in [function, *draw.sample(EXACT, draw.randint(0, 2))] if function in INTEGER_SOURCES else chain:
        nodes, inputs, found = len(net.nodes), len(net.inputs), None
        with suppress(Exception):  # It does not fit this shape or this opset.
            name = one(draw, x, y.shape)
            (found,) = in_onnx_runtime(net.model(name, open_sizes=True), net.data)
        # A window that holds no input has no value that runtimes agree on.
        is_tame = found is not None and (function in INTEGER_SOURCES or (np.abs(found) < 1e6).all())
        if is_tame and 0 < found.size <= MAX_ELEMENTS:
            x, y = name, found
        elif one is function:
            return None
        else:
            del net.nodes[nodes:], net.inputs[inputs:]
            net.data = {value.name: net.data[value.name] for value in net.inputs}
    return net, x, y


def cases(function, count):
    """Seeds, each with what `drawn` gives."""
    first = ALL.index(function) * 10**6
    found = ((seed, case) for seed in range(first, first + 50 * count) if (case := drawn(function, seed)))
    kept = list(itertools.islice(found, count))
    assert len(kept) == count, "ONNX Runtime runs too few of the models that are drawn"
    return kept


@contextmanager
def noting(seed, net):
    try:
        yield
    except Exception as error:
        error.add_note(f"seed {seed}:\n{onnx.printer.to_text(net.model()):.3000}")
        raise


def assert_close(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, 1e-4, 1e-4 * max(np.abs(expected).max(), 1))
    else:
        np.testing.assert_array_equal(found, expected)


def assert_agrees(model, inputs, expected, layout):
    planner = Planner(model, None, Limits())
    found, *checks = run_graph(planner.graph({name: x.shape for name, x in inputs.items()}, GPU, layout), inputs)
    assert all(map(np.all, checks))
    assert_close(found, expected)


def check(net, name, expected, folder, layout):
    assert_agrees(net.model(name, open_sizes=True), net.data, expected, layout)

    model = net.model(name)
    del model.graph.input[:]
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in net.data.items())
    assert_agrees(model, {}, expected, layout)

    if expected.ndim in (4, 5) and expected.dtype.kind == "f":
        last = net.conv(name, expected.shape[1], 1, *[1] * (expected.ndim - 2))
        *_, layer = read_layers(net.save(folder, last))
        assert layer.problem.input_shape == expected.shape


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("function", ALL, ids=lambda function: function.__name__)
def test_random_models(function, tmp_path):
    for seed, case in cases(function, MODELS):
        with noting(seed, case[0]):
            check(*case, tmp_path, ("nchw", "nhwc")[seed % 2])


@pytest.mark.slow
@pytest.mark.parametrize("function", [*INTEGER_SOURCES, choosing, gather, sampling], ids=lambda one: one.__name__)
def test_random_models_on_the_device(function, device):
    """Every other one has the kernels of a desktop GPU, and half of each kind those for dynamic shapes."""
    for seed, (net, name, expected) in cases(function, MODELS // 3):
        with noting(seed, net):
            facts = device.facts.with_profile("desktop" if seed % 2 else None)
            planner = Planner(net.model(name), None, Limits())
            selector = Selector(replace(device, facts=facts), Limits(), None, None)
            network = Selection(planner.graph(planner.model.shapes(), facts), selector).planned(
                dynamic_shape=seed % 4 > 1
            )
            assert_close(time_planned(network, net.data, device).outputs[0], expected)
