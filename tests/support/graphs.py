"""Runs a graph in NumPy, so that a reader and the passes can be tested without building kernels."""

from functools import partial

import numpy as np

from autotune.checking.reference import exact_activation
from autotune.graph.expressions import evaluate
from autotune.graph.operations import Convolution, Map, Normaliser, QuantizedConvolution, RowMap, Window
from autotune.graph.tensors import Table, views_of
from autotune.problems.epilogue import Residual
from autotune.problems.quantized import HEADER
from tests.helpers import reference_for
from tests.support.quantized import unrounded


def run_graph(graph, inputs):
    """The outputs for inputs by name. Each operation computes floats in float64, and stores its tensor's type."""
    memory = {}

    def elements(view):
        tensor = view.tensor
        if tensor not in memory:
            memory[tensor] = np.full(tensor.size, 99, tensor.dtype) if tensor.data is None else tensor.data
        steps = (np.arange(size) * stride for size, stride in zip(view.shape, view.strides, strict=True))
        places = np.asarray(view.offset + sum(np.ix_(*steps)))
        assert 0 <= places.min() <= places.max() < tensor.size
        return memory[tensor], places

    def operand(view, steps=0):
        data, places = elements(view)
        assert (places + steps).min() >= 0
        return data[places + steps].astype(float if "float" in view.dtype else view.dtype)

    def read(value, known=()):
        views = {one: partial(operand, one) if isinstance(one, Table) else operand(one) for one in views_of(value)}
        return evaluate(value, views | dict(known))

    def write(view, values):
        data, places = elements(view)
        data[places] = values

    for name, view in graph.inputs.items():
        write(view, inputs[name])
    with np.errstate(all="ignore"):
        for one in graph.operations:
            run = {Map: _map, RowMap: _row_map, Normaliser: _normaliser, Window: _window, Convolution: _convolution}
            run = _quantized if isinstance(one, QuantizedConvolution) else run[type(one)]
            write(one.output, run(one, read))
    return [np.take(*elements(view)) for view in graph.outputs.values()]


def _map(operation, read):
    values = np.broadcast_to(read(operation.value), operation.output.shape)
    axes = tuple(axis for axis, stride in enumerate(operation.output.strides) if not stride)
    return getattr(np, operation.reduction)(values, axes, keepdims=True) if operation.reduction else values


def _row_map(operation, read):
    known = {}
    for one in operation.statistics:
        terms = np.broadcast_to(read(one.term, known), operation.output.shape)
        known[one] = (np.max if one.is_maximum else np.sum)(terms, operation.axes, keepdims=True)
    return read(operation.value, known)


def _normaliser(operation, read):
    _, images, groups, channels = operation.output.shape
    x = read(operation.input).reshape(images, -1, groups, channels)
    mean, variance = (one(x, (1, 3))[..., None] for one in (np.mean, np.var))
    scale = np.broadcast_to(read(operation.gain) / np.sqrt(variance + operation.epsilon), (images, groups, channels))
    return np.stack([scale, read(operation.bias) - mean * scale])


def _window(operation, read):
    values, found = read(operation.input), np.ones(operation.input.shape, bool)
    for axis, taps in operation.taps.items():
        exists = taps.indices >= 0
        terms, known = (np.moveaxis(one, axis, -1)[..., taps.indices] for one in (values, found))
        if operation.reduction == "max":
            values = np.where(exists, terms, -np.inf if values.dtype == float else values.min()).max(-1)
        else:
            terms = terms * taps.weights if values.dtype == float else terms
            values = np.where(exists, terms, 0).sum(-1).astype(values.dtype)
        values, found = np.moveaxis(values, -1, axis), np.moveaxis((known & exists).any(-1), -1, axis)
    return np.where(found, values, np.array(operation.fill, values.dtype))


def _convolution(operation, read):
    problem, x = operation.problem, read(operation.input)
    if prologue := problem.prologue:
        scale, *shift = read(operation.affine)[..., None, None]
        x = exact_activation(x * scale + sum(shift), prologue.activation, prologue.constants)
    weights, bias = read(operation.weights).reshape(problem.weights_shape), read(operation.bias)
    if problem.gains:
        bias, gains = bias.reshape(2, -1)
    y = reference_for(problem, np.moveaxis(x, 1, -1) if problem.layout == "nhwc" else x, weights, bias)
    y = np.moveaxis(y, -1, 1) if problem.layout == "nhwc" else y
    y = y * gains.reshape(-1, *[1] * len(problem.axes)) if problem.gains else y
    added = {problem.epilogue.residual: operation.residual and read(operation.residual)}
    y = exact_activation(y + added.get(Residual.BEFORE, 0), problem.epilogue.activation, operation.constants)
    y = _pooled(y + added.get(Residual.AFTER, 0), problem.pool)
    return pixel_shuffled(y, problem.storages[1]) if problem.storages[1] else y


def _pooled(y, pool):
    if not pool:
        return y
    y = np.pad(y, [(0, 0), (0, 0), *[(pool.padding,) * 2] * 2], constant_values=-np.inf)
    return np.lib.stride_tricks.sliding_window_view(y, (pool.kernel,) * 2, (2, 3))[:, :, ::2, ::2].max((4, 5))


def pixel_shuffled(y, storage):
    """[N, C, H, W] after a storage's shuffle, which is ONNX's DepthToSpace in the mode that suits its layout."""
    (batch, _, height, width), r = y.shape, storage.shuffle
    if storage.layout == "nchw":
        y = y.reshape(batch, -1, r, r, height, width).transpose(0, 1, 4, 2, 5, 3)
    else:
        y = y.reshape(batch, r, r, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    return y.reshape(batch, -1, height * r, width * r)


def _quantized(operation, read):
    problem, axis = operation.problem, -1 if operation.problem.layout == "nhwc" else 1
    x, residual = (view and np.moveaxis(read(view), 1, axis) for view in (operation.input, operation.residual))
    weights = read(operation.weights).reshape(problem.weights_shape)
    bias = read(operation.bias)[HEADER.size // 4 :][: problem.out_channels]
    bias = bias + operation.real_bias / operation.quantization.input_scale / operation.quantization.weight_scale
    activation = partial(exact_activation, activation=problem.epilogue.activation, constants=operation.constants)
    y = unrounded(problem, x, weights, bias, residual, operation.quantization, activation, operation.rounded)
    return _pooled(np.moveaxis(y if problem.output_type == "float32" else np.rint(y), axis, 1), problem.pool)
