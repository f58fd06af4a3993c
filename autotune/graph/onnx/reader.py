"""Loads an ONNX model, and translates it for each shape of its inputs: into one graph, or else into stages."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, TypeProto, helper

from autotune.common.documents import context
from autotune.common.errors import InputError, unknown
from autotune.common.wording import printable
from autotune.graph.builder import GraphBuilder
from autotune.graph.onnx.operators import OPERATORS
from autotune.graph.onnx.sized import SizedModel
from autotune.graph.onnx.stages import Stage, refusal, split
from autotune.graph.operations import Graph
from autotune.graph.tensors import Shape
from autotune.layers import onnx_inputs, onnx_runtime
from autotune.layers.onnx_file import (
    DTYPES,
    KINDS,
    QUANTIZING,
    is_convolution,
    load,
    operator_of,
    reading_errors,
    reads,
    type_name,
)
from autotune.layers.onnx_shapes import Scope
from autotune.layers.onnx_tensors import Arrays, is_open, sizes_of

#: The shape and the type of each tensor that a call has so far. What is no array, as a sequence, has None.
Computed = Mapping[str, tuple[Shape, np.dtype[Any]] | None]
#: NumPy's type for each of ONNX's that an input or an output may have.
HELD = DTYPES | {TensorProto.STRING: np.dtype(object)}


class OnnxModel:
    """A loaded ONNX model, which holds all of its weights and never reads a file again.

    `outputs` names the tensors to compute, if those are not its own outputs.
    """

    def __init__(
        self, source: object, external_data: Mapping[str, bytes] | None = None, outputs: Sequence[str] | None = None
    ) -> None:
        source = Path(source) if isinstance(source, str | os.PathLike) else source
        if not isinstance(source, Path | bytes | ModelProto):
            raise InputError(f"expected an ONNX model as a path, bytes or an onnx.ModelProto, not {source!r:.60}")
        if not isinstance(external_data, Mapping | None):
            raise InputError(f"external_data must be a dict of each file's bytes, not {external_data!r:.60}")
        #: The model's name in messages.
        self.name = str(source) if isinstance(source, Path) else "the model"
        with self._reading():
            stored = load(source, external_data)
            if outputs is not None:
                _choose_outputs(stored.proto.graph, outputs)
            _drop_unused(graph := stored.proto.graph)
            _check_runnable(graph)
            #: The type of each input, in the model's order. One that is no tensor, such as a sequence, has None.
            self.dtypes = {name: HELD.get(one.elem_type) for name, one in onnx_inputs.real_inputs(graph).items()}
            self.outputs = [value.name for value in graph.output]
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

    def serialised(self) -> bytes:
        """The whole model with its weights, for ONNX Runtime."""
        return onnx_runtime.loadable(self._stored.with_data(copy(self.proto.graph)), self._stored.opsets)

    @property
    def is_half(self) -> bool:
        """Whether it has weights in float16 or bfloat16."""
        kinds = {tensor.data_type for tensor in self.proto.graph.initializer}
        return bool(kinds & {TensorProto.FLOAT16, TensorProto.BFLOAT16})

    @property
    def is_quantized(self) -> bool:
        """Whether it has activations in 8 bits."""
        return any(node.op_type in QUANTIZING for node in self._others)

    def filter_sizes(self) -> list[list[int] | None]:
        """The sizes of each convolution's second input, if that is a constant."""
        return [self._fixed.sizes("".join(node.input[1:2])) for node in self._others if is_convolution(node)]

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

    def sample(self, path: Path) -> Arrays:
        """The inputs in an .npz file."""
        return onnx_inputs.read_sample(path, self.proto.graph)

    def described_inputs(self) -> list[dict[str, Any]]:
        """The name, the type and the shape of each input."""
        return [_entry(name, kind.tensor_type) for name, kind in self._declared().items()]

    def described_outputs(self) -> list[dict[str, Any]]:
        """The same of each output, as far as it is declared or follows from the inputs."""
        with self._reading():
            (scope := self._fixed.nested(self._declared())).walk(self._others)
        return [_entry(one.name, _best(scope.tensor(one.name), one.type)) for one in self.proto.graph.output]

    def graph(self, shapes: Mapping[str, Shape], layout: str, precision: str | None) -> Graph:
        """The whole model as one graph. The error for one that the device cannot run names every cause."""
        with self._reading():
            sized = self._sized(shapes, {}, layout, precision)
            if not (whole := sized.whole()):
                raise refusal(sized)
            return whole

    def reference(self, inputs: Arrays, changed: Callable[[Any], Any]) -> list[Any]:
        """Its outputs in ONNX Runtime, with each input and each matrix or kernel of weights `changed` first."""
        scope = self._sized({name: x.shape for name, x in inputs.items()}, {}, "nchw", None).scope
        kinds = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16
        floats = (one for one in self.proto.graph.initializer if one.data_type in kinds)
        weights = {one.name: scope.value(one.name) for one in floats if len(one.dims) > 1 and all(one.dims)}
        return scope.compute(self.outputs, {name: changed(x) for name, x in {**weights, **inputs}.items()})

    def stages(self, shapes: Mapping[str, Shape], layout: str, precision: str | None) -> list[Stage] | Graph:
        """The same graph, or the stages of a model that needs the host."""
        with self._reading():
            return (sized := self._sized(shapes, {}, layout, precision)).whole() or split(sized)

    def rest(self, computed: Computed, layout: str, precision: str | None) -> list[Stage]:
        """The stages that are left once a call has these tensors, which include its inputs."""
        with self._reading():
            shapes = {name: one[0] for name, one in computed.items() if one}
            return split(self._sized(shapes, computed, layout, precision))

    def refuse_early(self) -> None:
        """Refuses an operator that the device lacks before any call, if the model fixes all sizes but the batch.

        Otherwise the error could not name the causes that depend on the sizes.
        """
        # Only these are refused at any batch. A node inside an If is not among them.
        foreign = {id(node) for node in self._others if operator_of(node) not in OPERATORS}
        for batch in (None, 1) if foreign else ():
            try:
                with self._reading():
                    sized = self._sized(self.shapes(batch=batch), {}, "nchw", None)
            except InputError:  # A size is open, or the model does not take this batch.
                continue
            if any(id(node.proto) in foreign for node in sized.refused):
                raise InputError(f"{self.name}: {refusal(sized)}")
            return

    def _declared(self) -> dict[str, TypeProto]:
        return {value.name: value.type for value in self.proto.graph.input if value.name in self.dtypes}

    def _sized(self, shapes: Mapping[str, Shape], computed: Computed, layout: str, precision: str | None) -> SizedModel:
        inputs = self._declared()
        for name, kind in inputs.items():
            if kind.HasField("tensor_type"):
                _check_shape(name, kind.tensor_type, shapes[name])
                inputs[name] = helper.make_tensor_type_proto(kind.tensor_type.elem_type, shapes[name])
        later = {
            name: one and helper.make_tensor_type_proto(KINDS.get(one[1], TensorProto.STRING), one[0])
            for name, one in computed.items()
            if name not in inputs
        }
        scope, builder = self._fixed.nested(inputs), partial(GraphBuilder, layout, precision)
        return SizedModel(scope, self._others, inputs | later, self.outputs, builder)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with context(self.name), reading_errors():
            yield


def _check_shape(name: str, tensor: Any, shape: Shape) -> None:
    dims = tensor.shape.dim
    agree = (is_open(dim) or dim.dim_value == size for dim, size in zip(dims, shape, strict=True))
    if tensor.HasField("shape") and not (len(shape) == len(dims) and all(agree)):
        raise InputError(f"the input {name!r:.60} takes the shape {onnx_inputs.spelled(tensor.shape)}, not {shape}")


def _best(inferred: Any, declared: TypeProto) -> Any:
    """An output's inferred type if that has all sizes, or else the declared one, which names the open dimensions."""
    is_complete = sizes_of(TypeProto(tensor_type=inferred)) is not None
    return inferred if is_complete or not declared.tensor_type.HasField("shape") else declared.tensor_type


def _entry(name: str, tensor: Any) -> dict[str, Any]:
    # ONNX's inference calls a size that it cannot find unk__0, unk__1 and so on.
    names = [None if dim.dim_param.startswith("unk__") else dim.dim_param or None for dim in tensor.shape.dim]
    shape = tuple(label if is_open(dim) else dim.dim_value for dim, label in zip(tensor.shape.dim, names, strict=True))
    return {"name": name, "dtype": HELD.get(tensor.elem_type), "shape": shape if tensor.HasField("shape") else None}


def _choose_outputs(graph: GraphProto, names: object) -> None:
    names = [names] if isinstance(names, str) else names
    if not (isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names)):
        raise InputError(f"outputs must be a list of one or more tensors' names, not {names!r:.60}")
    known = {value.name for value in (*graph.input, *graph.initializer)}.union(*(node.output for node in graph.node))
    for name in names:
        if not name or name not in known:
            raise unknown("tensor", name, sorted(known - {""}))
    declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
    chosen = GraphProto(output=[{"name": name, "type": declared.get(name)} for name in names])
    del graph.output[:]
    graph.output.extend(chosen.output)


def _check_runnable(graph: GraphProto) -> None:
    """Refuses what neither the device nor the host can do."""
    inputs = onnx_inputs.real_inputs(graph)
    causes = [
        f"NumPy cannot hold {value.name!r:.60}, which is {type_name(kind)}"
        for value in (*graph.output, *(one for one in graph.input if one.name in inputs))
        if (kind := value.type.tensor_type.elem_type) and kind not in HELD
    ]
    custom = {operator_of(node): node for node in graph.node if node.domain and operator_of(node) not in OPERATORS}
    if names := [name for name, node in custom.items() if (node.domain, node.op_type) not in onnx_runtime.operators()]:
        causes.append(f"these operators cannot run, even in ONNX Runtime: {', '.join(names)}")
    if causes:
        remedy = "export the model without them, or cut it before them with outputs= or --output"
        raise InputError(printable("; ".join([*causes, remedy])))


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
