"""Loads an ONNX model, and translates it into a graph for each shape of its inputs."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from onnx import GraphProto, NodeProto, TensorProto, helper

from autotune.common.documents import context
from autotune.common.errors import InputError
from autotune.common.wording import printable
from autotune.graph.builder import GraphBuilder
from autotune.graph.onnx.elementwise import ARITHMETIC, CASTS
from autotune.graph.onnx.movement import MOVEMENTS
from autotune.graph.onnx.node import Node, dtype_of, shape_of, value_of
from autotune.graph.onnx.products import PRODUCTS
from autotune.graph.onnx.reductions import REDUCTIONS
from autotune.graph.onnx.windows import WINDOWS
from autotune.graph.operations import Graph, Origin
from autotune.graph.tensors import C_TYPES, Shape, View
from autotune.layers import onnx_inputs, onnx_model
from autotune.layers.network import Unsupported
from autotune.layers.onnx_shapes import STANDARD, Scope, is_open
from autotune.problems.operand import MAX_ELEMENTS

OPERATORS = ARITHMETIC | CASTS | MOVEMENTS | PRODUCTS | REDUCTIONS | WINDOWS
#: Earlier opsets broadcast in another way.
FIRST_OPSET = 7


class OnnxModel:
    """A model with an operator that cannot run is refused here. Its attributes are judged once its sizes are known."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.folder = self.path.absolute().parent
        with context(self.path), onnx_model.reading_errors():
            self.proto = onnx_model.load(self.path)
            self._opset = max((one.version for one in self.proto.opset_import if one.domain in STANDARD), default=0)
            if self._opset < FIRST_OPSET:
                raise InputError(f"its opset is {self._opset}; export it with opset {FIRST_OPSET} or later")
            self._inputs = onnx_inputs.real_inputs(self.proto.graph)
            #: The type of each input, in the model's order.
            self.dtypes = {name: _input_dtype(name, tensor.elem_type) for name, tensor in self._inputs.items()}
            self._running = _running_nodes(self.proto.graph, set(self._inputs))
            if others := sorted(
                {_operator(self.proto.graph.node[index]) for index in self._running} - OPERATORS.keys()
            ):
                raise InputError(printable(f"these operators cannot run: {', '.join(others)}; see docs/onnx.md"))

    @property
    def is_half(self) -> bool:
        """Whether it has weights in float16 or bfloat16."""
        return any(
            tensor.data_type in (TensorProto.FLOAT16, TensorProto.BFLOAT16) for tensor in self.proto.graph.initializer
        )

    def shapes(self, given: Sequence[str] = (), batch: int | None = None) -> dict[str, Shape]:
        """The inputs' shapes, with the sizes that the model leaves open given as in `--input-shape` and `--batch`."""
        graph = GraphProto(input=[value for value in self.proto.graph.input if value.name in self._inputs])
        with context(self.path):
            onnx_inputs.fill_inputs(graph, given, batch)
            onnx_inputs.check_inputs(graph)
            shapes = {one.name: tuple(dim.dim_value for dim in one.type.tensor_type.shape.dim) for one in graph.input}
            if batch is not None and not any(shape[:1] == (batch,) for shape in shapes.values()):
                raise InputError(f"the batch is fixed, and is not {batch}; export the model with a dynamic batch")
        return shapes

    def graph(self, shapes: Mapping[str, Shape], layout: str, precision: str | None) -> Graph:
        with context(self.path), onnx_model.reading_errors():
            self._check(shapes)
            scope, builder = Scope(self.proto, self.folder, max_elements=MAX_ELEMENTS), GraphBuilder(layout, precision)
            types = {
                name: helper.make_tensor_type_proto(one.elem_type, shapes[name]) for name, one in self._inputs.items()
            }
            scope.walk(self.proto.graph, types)
            views = {name: builder.input(name, shapes[name], dtype) for name, dtype in self.dtypes.items()}
            self._translate_all(scope, views, builder)

            results = {}
            for name in (value.name for value in self.proto.graph.output):
                if (dtype := dtype_of(scope, name)) not in C_TYPES:
                    raise InputError(f"its output {name!r:.60} is {dtype}; only {', '.join(C_TYPES)} are supported")
                results[name] = views.get(name) or builder.constant(value_of(scope, name)), dtype
            return builder.finish(results)

    def _check(self, shapes: Mapping[str, Shape]) -> None:
        for name, tensor in self._inputs.items():
            shape, dims = shapes[name], tensor.shape.dim
            fits = len(shape) == len(dims) and all(
                is_open(a) or a.dim_value == b for a, b in zip(dims, shape, strict=True)
            )
            if tensor.HasField("shape") and not fits:
                raise InputError(
                    f"the input {name!r:.60} takes the shape {onnx_inputs.spelled(tensor.shape)}, not {shape}"
                )
            if not math.prod(shape):
                raise InputError(f"the input {name!r:.60} is empty; its shape is {shape}")

    def _translate_all(self, scope: Scope, views: dict[str, View], builder: GraphBuilder) -> None:
        """It goes on after a node that cannot run, so that one error names them all."""
        read = {name for index in self._running for name in self.proto.graph.node[index].input}
        read |= {value.name for value in self.proto.graph.output}
        refused: dict[str, str] = {}
        for proto in (self.proto.graph.node[index] for index in self._running):
            name, wanted = onnx_model.name_of(proto), [output for output in proto.output if output and output in read]
            builder.begin(Origin(name, proto.op_type), dtype_of(scope, proto.output[0]))
            with context(f"node {name!r:.60}"):
                try:
                    views |= _translate(Node(proto, self._opset, scope, views, builder), wanted)
                except Unsupported as reason:
                    refused.setdefault(f"{proto.op_type}, because {reason}", name)
                    if not all(scope.sizes(output) and all(shape_of(scope, output)) for output in wanted):
                        break
                    views |= {output: builder.empty(shape_of(scope, output), dtype="float32") for output in wanted}
        if refused:
            reasons = "; ".join(f"{reason} (as in {name!r:.60})" for reason, name in refused.items())
            raise InputError(printable(f"these operators cannot run: {reasons}"))


def _translate(node: Node, wanted: Sequence[str]) -> dict[str, View]:
    proto, scope = node.proto, node.scope
    shapes = {name: shape_of(scope, name) for name in wanted}
    allowed = C_TYPES if proto.op_type in MOVEMENTS | CASTS else ("float32", "float16", "bfloat16")
    for name in (proto.output[0], *(name for name in proto.input if name in node.views)):
        if (dtype := dtype_of(scope, name)) not in allowed:
            raise Unsupported(f"it computes in {dtype}")
    try:
        found = OPERATORS[proto.op_type](node)
    except InputError:
        raise
    except (ValueError, IndexError, KeyError, TypeError) as error:  # ONNX's inference checks only some of a node.
        raise InputError(f"its inputs or attributes do not fit it ({error}); check the input's shape") from None
    results = dict(zip(proto.output, [found] if isinstance(found, View) else found, strict=False))
    for name, shape in shapes.items():
        if name not in results:
            raise Unsupported(f"its output {list(proto.output).index(name)} is used")
        if results[name].shape != shape:
            raise Unsupported(f"its output would have the shape {results[name].shape}, where ONNX expects {shape}")
    return {name: results[name] for name in wanted}


def _running_nodes(graph: GraphProto, inputs: set[str]) -> list[int]:
    """Those that an output needs, and that depend on the data. The rest are constants, or arithmetic on sizes."""
    varying, depending = set(inputs), []
    for index, node in enumerate(graph.node):
        sources = node.input[:1] if node.op_type == "CastLike" else node.input
        computed = node.op_type not in ("Shape", "Size") and not varying.isdisjoint(sources)
        if computed or node.op_type.startswith("Random") or any(one.HasField("g") for one in node.attribute):
            varying.update(filter(None, node.output))
            depending.append(index)
    needed, running = {value.name for value in graph.output}, []
    for index in reversed(depending):
        if not needed.isdisjoint(graph.node[index].output):
            needed.update(filter(None, graph.node[index].input))
            running.append(index)
    return running[::-1]


def _operator(node: NodeProto) -> str:
    return str(node.op_type if node.domain in STANDARD else f"{node.domain}.{node.op_type}")


def _input_dtype(name: str, kind: int) -> str:
    dtype = str(helper.tensor_dtype_to_np_dtype(kind).name) if kind else "no tensor"
    if dtype not in C_TYPES:
        raise InputError(f"its input {name!r:.60} is {dtype}; only {', '.join(C_TYPES)} are supported")
    return dtype
