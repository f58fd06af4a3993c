"""The convolutions of an ONNX model."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto

from autotune.common.errors import InputError
from autotune.layers import onnx_inputs, onnx_runtime
from autotune.layers.network import INTEGER, Network, Unsupported, wrong_type
from autotune.layers.onnx_file import (
    QUANTIZING,
    StoredModel,
    graphs_of,
    is_convolution,
    load,
    name_of,
    operator_of,
    reading_errors,
    type_name,
)
from autotune.layers.onnx_shapes import Scope
from autotune.layers.onnx_tensors import Arrays, type_of
from autotune.layers.onnx_windows import check_axes, geometry

TYPES = {TensorProto.FLOAT: "fp32", TensorProto.FLOAT16: "fp16", TensorProto.BFLOAT16: "bf16"}
BYTE_TYPES = {TensorProto.UINT8: "uint8", TensorProto.INT8: "int8"}


@reading_errors()
def read(path: Path, network: Network, input_shapes: Sequence[str], sample: Path | None = None) -> None:
    model, arrays = load(path), None
    graph = model.proto.graph
    if sample is not None:
        if input_shapes:
            raise InputError("a sample has the inputs' shapes; leave the input shape out")
        arrays = onnx_inputs.read_sample(sample, graph)
        input_shapes = [f"{name}={'x'.join(map(str, one.shape))}" for name, one in arrays.items() if one.ndim]
    if onnx_inputs.fill_inputs(graph, input_shapes, network.overrides.get("batch")):
        del network.overrides["batch"]  # The input has it now. A layer's own batch may be a multiple of it.

    network.is_quantized = any(node.op_type in QUANTIZING for node in graph.node)
    for node, scope in _nodes_with_sizes(model, arrays):
        if not is_convolution(node):
            continue
        name = name_of(node)
        with network.reading(name):
            if operator_of(node) in ("QLinearConv", "ConvInteger"):
                network.add(_quantized_fields(node, scope, graph, network) | {"name": name})
                continue
            fields = _fields(node, scope, graph)
            tensor, shape = scope.stored(node.input[1]), (scope.sizes(node.input[1]) or [])[:2] + fields["kernel"]
            network.add(fields | {"name": name}, tensor and partial(_weights, model, tensor, shape))


def _nodes_with_sizes(model: StoredModel, sample: Arrays | None) -> list[tuple[NodeProto, Scope]]:
    """Each node with its scope. Where inference cannot see, the sizes are those of a run on the sample.

    Failing that they are those that the model declares, unless any of them proves to be stale.
    """
    graph, observed = model.proto.graph, {}
    real = onnx_inputs.real_inputs(graph)
    inputs = {value.name: value.type for value in graph.input if value.name in real}
    if sample is not None:
        onnx_runtime.imported().set_seed(0)  # A size may depend on random numbers too.
        (scope := Scope(model).nested(inputs)).walk(graph.node)
        names = [name for node in graph.node if is_convolution(node) for name in node.input[:2]]
        if names := [name for name in dict.fromkeys(names) if name not in sample and not scope.is_constant(name)]:
            observed = dict(zip(names, map(type_of, scope.compute(names, sample)), strict=True))
    declared = {value.name: value.type for one in graphs_of(graph) for value in (*one.value_info, *one.output)}
    found = (scope := Scope(model, declared | observed).nested(inputs)).walk(graph.node)
    return Scope(model, observed).nested(inputs).walk(graph.node) if scope.contradicted else found


def _weights(model: StoredModel, tensor: TensorProto, shape: list[int]) -> NDArray[Any] | None:
    """Loads a layer's weights. They only show whether it is pruned, so unreadable ones are a warning."""
    try:
        return model.array(tensor).reshape(shape)
    except InputError as error:
        warnings.warn(f"{error}; until then their layers count as dense", RuntimeWarning, stacklevel=1)
        return None


def _fields(node: NodeProto, scope: Scope, graph: GraphProto) -> dict[str, Any]:
    if (operator := operator_of(node)) not in ("Conv", "ConvTranspose"):
        raise Unsupported(f"it is a {operator}, not a plain Conv")
    if len(node.input) < 2:
        raise InputError("it has no weights; export the model again")
    x, w = (scope.tensor(name) for name in node.input[:2])
    check_axes(node, max(len(x.shape.dim), len(w.shape.dim)) - 2)
    if (kind := x.elem_type or w.elem_type) and kind not in TYPES:
        raise wrong_type(type_name(kind))
    return _geometry(node, node.input[:2], scope, graph) | {"precision": TYPES[kind]}


def _quantized_fields(node: NodeProto, scope: Scope, graph: GraphProto, network: Network) -> dict[str, Any]:
    """The keys of a QLinearConv, whose tensors have the types of their zero points, or of a ConvInteger."""
    gives_sums = node.op_type == "ConvInteger"
    if len(node.input) < (2 if gives_sums else 8):
        raise InputError("it lacks its weights or their scales; export the model again")
    fields = _geometry(node, (node.input[0], node.input[1 if gives_sums else 3]), scope, graph)
    if str(network.overrides.get("precision", "int8")).lower() != "int8":
        return fields
    if "depth" in fields:
        raise Unsupported(f"{INTEGER} in 3-D")
    if gives_sums:
        return fields | {"precision": "int8", "input_type": "int8", "output_type": "float32"}
    source, target = (BYTE_TYPES.get(scope.tensor(node.input[index]).elem_type, "uint8") for index in (2, 7))
    return fields | {"precision": "int8", "input_type": source, "output_type": target}


def _geometry(node: NodeProto, operands: Sequence[str], scope: Scope, graph: GraphProto) -> dict[str, Any]:
    sizes, filters = map(scope.sizes, operands)
    if sizes is None or filters is None:
        onnx_inputs.check_inputs(graph)
        blocker = scope.blocker(operands[sizes is not None])
        which = "weights" if sizes else "input"
        raise Unsupported(f"ONNX cannot infer the size of its {which}{blocker} (--sample may find it)")
    return geometry(node, sizes, filters)
