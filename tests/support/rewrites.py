"""Fuses small models and checks them in NumPy, with constant weights and with weights that the caller supplies."""

from dataclasses import replace

import numpy as np

from autotune.graph.operations import Convolution
from autotune.graph.passes import optimised
from autotune.graph.planning import Planner
from autotune.graph.tensors import View
from autotune.problems.limits import Limits
from tests.helpers import GPU
from tests.support.graphs import run_graph
from tests.support.models import in_onnx_runtime

PADDED = {"pads": [1, 1, 1, 1]}


def checked_steps(net, *outputs, layout="nhwc", facts=GPU):
    """The operations of each call, once both forms have given ONNX Runtime's values."""
    model, steps = net.model(*outputs), []
    expected = in_onnx_runtime(model, net.data)
    for supplied in (False, True):
        source = Planner(model, None, Limits()).model
        graph, inputs = source.graph(source.shapes(), layout, None), dict(net.data)
        graph = optimised(with_weights_as_inputs(graph, inputs) if supplied else graph, facts)
        for found, wanted in zip(run_graph(graph, inputs), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
        for one in graph.operations:
            if isinstance(one, Convolution):
                assert_operands_fit(one)
        steps.append([one for one in graph.operations if one.output.tensor not in graph.static])
    assert len(steps[0]) == len(steps[1])
    return steps[0]


def assert_operands_fit(layer):
    """NumPy follows any view, but a kernel steps through its tensors as its problem says."""
    for name, view in (("input", layer.input), ("output", layer.output), ("output", layer.residual)):
        operand = layer.problem.operands[name]
        (batch, channels, height, width), r = operand.extents, operand.storage.shuffle if operand.storage else 1
        shape, order = (batch, channels // r**2, height * r, width * r), (0, 2, 3, 1)
        extents = batch, operand.tensor_channels or shape[1], *shape[2:]
        wide = View.dense(layer.output.tensor, extents, order if operand.tensor.layout == "nhwc" else None)
        if view and (storage := operand.storage) and storage.is_part:
            (channel, _), (pixel, _) = storage.other_channels, storage.other_pixels
            wide = View.dense(view.tensor, operand.tensor.extents).sliced(1, range(channel, channel + channels))
            wide = wide.sliced(2, range(pixel, pixel + height * width)).reshaped(shape)
            assert (view, view.tensor.size) == (wide, operand.tensor.elements)
        assert not view or (view.shape, view.strides) == (shape, wide.sliced(1, range(view.shape[1])).strides)
        assert not view or view.dtype == operand.tensor.dtype


def with_weights_as_inputs(graph, values):
    """The graph as PyTorch would give it. The constants move from its tensors to `values`."""
    constants, inputs = [one for one in graph.static if one.data is not None], dict(graph.inputs)
    for number, tensor in enumerate(constants):
        inputs[f"weight{number}"], values[f"weight{number}"] = View.dense(tensor, [tensor.size]), tensor.data
        object.__setattr__(tensor, "data", None)
    return replace(graph, inputs=inputs, weights=frozenset(constants))


def outline(steps):
    """Each step from the first convolution to the last: its input and output channels, or else its kind."""
    places = [place for place, one in enumerate(steps) if isinstance(one, Convolution)]
    return [
        (one.problem.in_channels, one.problem.out_channels) if isinstance(one, Convolution) else type(one).__name__
        for one in steps[places[0] : places[-1] + 1]
    ]


def start(net, channels=8, size=(6, 4)):
    """An image that lies in the graph's layout, and that no pass merges with what follows."""
    return net.Tanh(net.conv(net.input(2, 8, *size), 8, channels))
