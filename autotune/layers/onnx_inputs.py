"""Gives sizes to the dynamic ("open") dimensions of an ONNX graph's inputs, and reports those that stay open."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onnx import GraphProto, helper

from autotune.common.errors import InputError, unknown
from autotune.layers import npz
from autotune.layers.fields import integer
from autotune.layers.onnx_file import DTYPES, graphs_of
from autotune.layers.onnx_shapes import forget_sizes
from autotune.layers.onnx_tensors import Arrays, is_open


def fill_inputs(graph: GraphProto, shapes: Sequence[str], batch: int | None) -> bool:
    """Writes sizes into the graph's inputs, and tells whether `batch` filled a dimension.

    Each shape is `1x3x224x224`, `input=1x3x224x224` or `dimension=224`.
    """
    if batch is not None and integer("batch", batch) < 1:
        raise InputError(f"batch must be 1 or more, not {batch}")
    inputs = _inputs(graph)
    names = {dim.dim_param for dims in inputs.values() for dim in dims.dim if dim.dim_param}
    named: dict[str, int] = {}
    given: dict[str, list[int]] = {}

    def give(name: str, sizes: list[int]) -> None:
        if given.setdefault(name, sizes) != sizes:
            both = " and ".join("x".join(map(str, one)) for one in (given[name], sizes))
            raise InputError(f"{name!r:.60} is given two shapes, {both}; leave one out")

    parsed = list(map(_parse, shapes))
    dimensions = [(name, sizes) for name, sizes in parsed if name in names - inputs.keys() and len(sizes) == 1]
    for name, sizes in dimensions:
        give(name, sizes)
        named[name] = sizes[0]
    for text, (name, sizes) in zip(shapes, parsed, strict=True):
        if (name, sizes) in dimensions:
            continue
        give(name := _input_meant(name, len(sizes), inputs, names), sizes)
        shape = inputs[name]
        for dim, size in zip(shape.dim, sizes, strict=False):
            if dim.dim_param in dict(dimensions):
                give(dim.dim_param, [size])
        if shape.dim and len(shape.dim) != len(sizes):
            raise InputError(f"the input shape {text!r:.60} needs {len(shape.dim)} sizes, as in {spelled(shape)}")
        if any(not is_open(dim) and dim.dim_value != size for dim, size in zip(shape.dim, sizes, strict=False)):
            for each in graphs_of(graph):  # Declared sizes no longer hold once an input has another size.
                forget_sizes(each)
        named |= {dim.dim_param: size for dim, size in zip(shape.dim, sizes, strict=False) if dim.dim_param}
        shape.CopyFrom(helper.make_tensor_type_proto(0, sizes).tensor_type.shape)

    leading = [shape.dim[0] for shape in inputs.values() if batch and shape.dim and is_open(shape.dim[0])]
    leading = [dim for dim in leading if dim.dim_param not in named]
    for dim in leading:
        named[dim.dim_param] = dim.dim_value = integer("batch", batch)
    # Keep the shapes that the model declares and fill them in too: inference cannot see past a custom operator.
    for value in (*graph.input, *graph.value_info, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param and dim.dim_param in named:
                dim.dim_value = named[dim.dim_param]
            elif dim.dim_value < 0:  # How some exporters write an open dimension.
                dim.ClearField("dim_value")
    return bool(leading)


def check_inputs(graph: GraphProto) -> None:
    """Raises if an input still has an open dimension."""
    inputs = _inputs(graph)
    for name, shape in inputs.items():
        left = [(axis, dim.dim_param) for axis, dim in enumerate(shape.dim) if is_open(dim)]
        if left:
            which = ", ".join(f"{label!r:.60}" if label else str(axis) for axis, label in left)
            advice = "--batch N" if left[-1][0] == 0 else f"--input-shape {name}={spelled(shape)}, with numbers"
            raise InputError(f"dimension {which} of the input {name!r:.60} is left open; give {advice}")
    for value in graph.input:
        if value.name in inputs and value.type.HasField("tensor_type") and not value.type.tensor_type.HasField("shape"):
            raise InputError(f"the input {value.name!r:.60} has no shape; give --input-shape {value.name}=SIZES")


def read_sample(path: Path, graph: GraphProto) -> Arrays:
    """The arrays of an .npz file, which are named like the model's inputs, in the inputs' own types."""
    inputs = real_inputs(graph)
    with npz.opened(path) as arrays:
        for name in arrays:
            if name not in inputs:
                raise unknown("input in the sample", name, inputs)
        if missing := [name for name in inputs if name not in arrays]:
            raise InputError(f"it has no array for {', '.join(missing):.200}; save one with that name")
        return {name: arrays[name].astype(DTYPES.get(one.elem_type, object)) for name, one in inputs.items()}


def real_inputs(graph: GraphProto) -> dict[str, Any]:
    """The tensor types of the inputs that are no weights. Older models list those as inputs too."""
    constants = {tensor.name for tensor in graph.initializer}
    return {value.name: value.type.tensor_type for value in graph.input if value.name not in constants}


def _inputs(graph: GraphProto) -> dict[str, Any]:
    return {name: tensor.shape for name, tensor in real_inputs(graph).items()}


def _parse(text: str) -> tuple[str, list[int]]:
    match = re.fullmatch(r"(?:(.+)[=:])?[\[( ]*(\d{1,10}(?: *[xX×,] *\d{1,10})*)[\]) ]*", text)
    if not match or min(sizes := [int(size) for size in re.findall(r"\d+", match[2])]) < 1:
        raise InputError(f"an input shape is sizes above 0, such as 1x3x224x224 or x=1x3x224x224, not {text!r:.60}")
    return (match[1] or "").strip(), sizes


def _input_meant(name: str, rank: int, inputs: dict[str, Any], dimensions: set[str]) -> str:
    if name:
        if name not in inputs:
            raise unknown("input", name, [*inputs, *sorted(dimensions)])
        return name
    candidates = [key for key, shape in inputs.items() if any(map(is_open, shape.dim))] or list(inputs)
    candidates = [key for key in candidates if len(inputs[key].dim) == rank] or candidates
    if len(candidates) != 1:
        raise InputError(f"say which input the shape is for, as NAME=SIZES; there are {', '.join(inputs) or 'none'}")
    return candidates[0]


def spelled(shape: Any) -> str:
    return ",".join(dim.dim_param or "?" if is_open(dim) else str(dim.dim_value) for dim in shape.dim)
