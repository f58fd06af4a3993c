"""Loads an ONNX model, and translates it into a graph for each shape of its inputs."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from onnx import GraphProto, ModelProto, TensorProto, helper

from autotune.common.documents import context
from autotune.common.errors import InputError
from autotune.common.wording import printable
from autotune.graph.builder import GraphBuilder
from autotune.graph.onnx.elementwise import ARITHMETIC, CASTS
from autotune.graph.onnx.movement import MOVEMENTS
from autotune.graph.onnx.node import Node, dtype_of, shape_of
from autotune.graph.onnx.products import PRODUCTS
from autotune.graph.onnx.reductions import REDUCTIONS
from autotune.graph.onnx.windows import WINDOWS
from autotune.graph.operations import Graph, Origin
from autotune.graph.tensors import C_TYPES, Shape, Tensor, View
from autotune.layers import onnx_inputs
from autotune.layers.network import Unsupported
from autotune.layers.onnx_file import load, name_of, reading_errors, reads, type_name
from autotune.layers.onnx_shapes import MISFITS, Scope, is_random
from autotune.layers.onnx_tensors import is_open

OPERATORS = ARITHMETIC | CASTS | MOVEMENTS | PRODUCTS | REDUCTIONS | WINDOWS
#: Earlier opsets broadcast in another way.
FIRST_OPSET = 7
REMEDY = "export the model without them, or tune only its layers with `autotune run --layers`"


class OnnxModel:
    """A loaded ONNX model, which holds all of its weights and never reads a file again.

    One with an operator that cannot run is refused here. Its attributes are judged once its sizes are known.
    """

    def __init__(self, source: object, external_data: Mapping[str, bytes] | None = None) -> None:
        source = Path(source) if isinstance(source, str | os.PathLike) else source
        if not isinstance(source, Path | bytes | ModelProto):
            raise InputError(f"expected an ONNX model as a path, bytes or an onnx.ModelProto, not {source!r:.60}")
        if not isinstance(external_data, Mapping | None):
            raise InputError(f"external_data must be a dict of each file's bytes, not {external_data!r:.60}")
        #: The model's name in messages.
        self.name = str(source) if isinstance(source, Path) else "the model"
        with self._reading():
            stored = load(source, external_data)
            if (opset := stored.opsets.get("", 0)) < FIRST_OPSET:
                raise InputError(f"its opset is {opset}; export it with opset {FIRST_OPSET} or later")
            _drop_unused(graph := stored.proto.graph)
            #: The type of each input, in the model's order.
            self.dtypes = {
                name: _checked_type(f"input {name!r:.60}", type_name(tensor.elem_type))
                for name, tensor in onnx_inputs.real_inputs(graph).items()
            }
            self._running = _running_nodes(graph, set(self.dtypes))
            operators = {f"{graph.node[i].domain}.{graph.node[i].op_type}".lstrip(".") for i in self._running}
            if others := sorted(operators - OPERATORS.keys()):
                raise InputError(printable(f"these operators cannot run: {', '.join(others)}; {REMEDY}"))
            self._stored = stored.in_memory()
            # Nodes that read no input, nor its shape, are walked once. So computed weights serve all shapes.
            self._fixed, self._others, varying = Scope(self._stored), [], set(self.dtypes)
            for node in self.proto.graph.node:
                if varying.isdisjoint(reads(node)):
                    self._fixed.walk([node])
                else:
                    varying.update(node.output)
                    self._others.append(node)

    @property
    def proto(self) -> ModelProto:
        """The model without its weights' bytes."""
        return self._stored.proto

    def source(self) -> tuple[bytes, Mapping[str, bytes]]:
        """The `source` and the `external_data` that load as this same model, whatever its size."""
        assert isinstance(self._stored.files, Mapping)
        return self.proto.SerializeToString(), self._stored.files

    @property
    def is_half(self) -> bool:
        """Whether it has weights in float16 or bfloat16."""
        kinds = {tensor.data_type for tensor in self.proto.graph.initializer}
        return bool(kinds & {TensorProto.FLOAT16, TensorProto.BFLOAT16})

    def shapes(self, given: Sequence[str] = (), batch: int | None = None) -> dict[str, Shape]:
        """The inputs' shapes, with the sizes that the model leaves open given as in `--input-shape` and `--batch`."""
        graph = GraphProto(input=[value for value in self.proto.graph.input if value.name in self.dtypes])
        with context(self.name):
            onnx_inputs.fill_inputs(graph, given, batch)
            onnx_inputs.check_inputs(graph)
            shapes = {one.name: tuple(dim.dim_value for dim in one.type.tensor_type.shape.dim) for one in graph.input}
            if batch is not None and not any(shape[:1] == (batch,) for shape in shapes.values()):
                raise InputError(f"the batch is fixed, and is not {batch}; export the model with a dynamic batch")
        return shapes

    def graph(self, shapes: Mapping[str, Shape], layout: str, precision: str | None) -> Graph:
        with self._reading():
            self._check(shapes)
            builder, graph = GraphBuilder(layout, precision), self.proto.graph
            inputs = onnx_inputs.real_inputs(graph)
            types = {name: helper.make_tensor_type_proto(one.elem_type, shapes[name]) for name, one in inputs.items()}
            scope = self._fixed.nested(types)
            scope.walk(self._others)
            views = {name: builder.input(name, shapes[name], dtype) for name, dtype in self.dtypes.items()}
            self._translate_all(scope, views, builder)

            results: dict[str, tuple[View, str]] = {}
            for name in (value.name for value in graph.output):
                with context(f"output {name!r:.60}"):
                    shape_of(scope, name)
                dtype, key = _checked_type(f"output {name!r:.60}", dtype_of(scope, name)), name
                while key in results:  # An output that is listed twice comes back twice.
                    key += "_"
                results[key] = views.get(name) or builder.constant(scope.value(name)), dtype
            return builder.finish(results)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with context(self.name), reading_errors():
            yield

    def _check(self, shapes: Mapping[str, Shape]) -> None:
        for name, tensor in onnx_inputs.real_inputs(self.proto.graph).items():
            shape, dims = shapes[name], tensor.shape.dim
            agree = (is_open(dim) or dim.dim_value == size for dim, size in zip(dims, shape, strict=True))
            if tensor.HasField("shape") and not (len(shape) == len(dims) and all(agree)):
                wanted = onnx_inputs.spelled(tensor.shape)
                raise InputError(f"the input {name!r:.60} takes the shape {wanted}, not {shape}")
            if not math.prod(shape):
                raise InputError(f"the input {name!r:.60} is empty; its shape is {shape}")

    def _translate_all(self, scope: Scope, views: dict[str, View], builder: GraphBuilder) -> None:
        """Adds the nodes to the graph. It goes on after one that cannot run, so that one error names them all."""
        read = {name for index in self._running for name in self.proto.graph.node[index].input}
        read |= {value.name for value in self.proto.graph.output}
        refused: dict[str, str] = {}
        for proto in (self.proto.graph.node[index] for index in self._running):
            name, wanted = name_of(proto), [output for output in proto.output if output and output in read]
            builder.begin(Origin(name, proto.op_type), dtype_of(scope, proto.output[0]))
            with context(f"node {name!r:.60}"):
                try:
                    views |= _translate(Node(proto, scope, views, builder), wanted)
                except Unsupported as reason:
                    refused.setdefault(f"{proto.op_type}, because {reason}", name)
                    if any(scope.sizes(output) is None for output in wanted):
                        break
                    for output in wanted:
                        shape = shape_of(scope, output)
                        views[output] = View(Tensor(1, "float32"), shape, (0,) * len(shape))
        if refused:
            reasons = "; ".join(f"{reason} (as in {name!r:.60})" for reason, name in refused.items())
            raise InputError(printable(f"these operators cannot run: {reasons}"))


def _translate(node: Node, wanted: Sequence[str]) -> dict[str, View]:
    proto, scope = node.proto, node.scope
    shapes = {name: shape_of(scope, name) for name in wanted}
    allowed = C_TYPES if proto.op_type in MOVEMENTS | CASTS else ("float32", "float16", "bfloat16")
    data = [name for name in proto.input if name in node.views]
    for name in (proto.output[0], *data):
        if (dtype := dtype_of(scope, name)) not in allowed:
            raise Unsupported(f"it computes in {dtype}")
    if proto.op_type not in MOVEMENTS and any(not node.views[name].size for name in data):
        raise Unsupported("one of its tensors is empty")
    try:
        found = OPERATORS[proto.op_type](node)
    except InputError:
        raise
    except MISFITS as error:  # ONNX's inference checks only some of a node.
        raise InputError(f"its inputs or attributes do not fit it ({error}); check the input's shape") from None
    results = dict(zip(proto.output, [found] if isinstance(found, View) else found, strict=False))
    for name, shape in shapes.items():
        if name not in results:
            raise Unsupported(f"its output {list(proto.output).index(name)} is used")
        if results[name].shape != shape:
            raise Unsupported(f"its output would have the shape {results[name].shape}, where ONNX expects {shape}")
    return {name: results[name] for name in wanted}


def _drop_unused(graph: GraphProto) -> None:
    """Removes the nodes and the weights that no output needs, and checks that the others have all that they read."""
    needed, stored = {value.name for value in graph.output}, {tensor.name for tensor in graph.initializer}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(reads(graph.node[index]))
    for values in (graph.initializer, graph.input):
        for index in reversed(range(len(values))):
            if values[index].name in stored and values[index].name not in needed:
                del values[index]
    given = stored.union((value.name for value in graph.input), *(node.output for node in graph.node))
    for name in needed - given:
        raise InputError(f"it is damaged: nothing in it gives the tensor {name!r:.60}; export it again")


def _running_nodes(graph: GraphProto, inputs: set[str]) -> list[int]:
    """The places of the nodes that the device computes. The rest give constants, or only sizes."""
    varying, depending = set(inputs), []
    for index, node in enumerate(graph.node):
        sources = {"Shape": [], "Size": [], "CastLike": node.input[:1]}.get(node.op_type, reads(node))
        if not varying.isdisjoint(sources) or is_random(node):
            varying.update(filter(None, node.output))
            depending.append((index, sources))
    needed, running = {value.name for value in graph.output}, []
    for index, sources in reversed(depending):
        if not needed.isdisjoint(graph.node[index].output):
            needed.update(sources)
            running.append(index)
    return running[::-1]


def _checked_type(what: str, dtype: str) -> str:
    if dtype not in C_TYPES:
        raise InputError(f"its {what} is {dtype}; only {', '.join(C_TYPES)} are supported")
    return dtype
