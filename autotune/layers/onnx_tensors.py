"""What is known of an ONNX graph's tensors. ONNX Runtime computes a constant when something asks for its value."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper

from autotune.layers import onnx_runtime
from autotune.layers.network import Unsupported
from autotune.layers.onnx_file import DTYPES, KINDS, StoredModel, attributes_of, reads
from autotune.problems.operand import MAX_ELEMENTS
from autotune.problems.precisions import BFLOAT16

#: The most elements of a tensor that is computed only to find a size.
MAX_FOR_SIZES = 2**26

Arrays = Mapping[str, NDArray[Any]]


@dataclass
class Known:
    """What is known of one tensor."""

    type: TypeProto = field(default_factory=TypeProto)
    producer: NodeProto | None = None
    #: What the producer reads, by name.
    sources: Mapping[str, "Known"] = field(default_factory=dict)
    constant: bool = False
    stored: TensorProto | None = None
    value: NDArray[Any] | None = None
    _sized: tuple[TypeProto, list[int] | None] | None = field(default=None, init=False)

    @property
    def sizes(self) -> list[int] | None:
        """Those of its type, which is slow to read and so may be replaced but not edited."""
        if not self._sized or self._sized[0] is not self.type:
            self._sized = self.type, sizes_of(self.type)
        return self._sized[1] and self._sized[1].copy()


class Tensors:
    """A model's tensors by name. It begins with the stored ones."""

    def __init__(self, model: StoredModel) -> None:
        self._model, self.opsets, self.opset = model, model.opsets, model.opsets.get("", 0)
        self._known = {tensor.name: known_stored(tensor) for tensor in model.proto.graph.initializer}

    def tensor(self, name: str) -> Any:
        return self._of(name).type.tensor_type

    def sizes(self, name: str) -> list[int] | None:
        """A tensor's sizes, or None unless all of them are known."""
        return self._of(name).sizes

    def is_constant(self, name: str) -> bool:
        return self._of(name).constant

    def producer(self, name: str) -> NodeProto | None:
        return self._of(name).producer

    def sources(self, name: str) -> list[str]:
        """The tensors from which one is computed."""
        return list(self._of(name).sources)

    def give(self, name: str, kind: TypeProto) -> None:
        """Takes a tensor as an input of this type, whatever was inferred for it."""
        self._known[name] = Known(kind)

    def value(self, name: str, limit: int = MAX_ELEMENTS) -> NDArray[Any]:
        """A constant's value. It is `Unsupported` if that needs a tensor of more than `limit` elements."""
        if not (known := self._of(name)).constant:
            raise Unsupported(f"its input {name!r:.60} is not a constant")
        if known.value is None:
            (value,) = [self._model.array(known.stored)] if known.stored else self.compute([name], {}, limit)
            known.value, known.type = value, type_of(value)
        return known.value

    def setting(self, node: NodeProto, name: str, index: int, default: Any = None) -> Any:
        """What older opsets give as an attribute, and newer ones as a constant input. Arrays come as lists."""
        if any(node.input[index : index + 1]):
            return self.value(node.input[index], MAX_FOR_SIZES).tolist()
        return attributes_of(node).get(name, default)

    def compute(self, names: Sequence[str], given: Arrays, limit: float = math.inf) -> list[NDArray[Any]]:
        """Has ONNX Runtime compute tensors from the constants and from `given` ones, in one run."""
        graph, inputs = self.graph_for(names, given, limit)
        results = onnx_runtime.run(graph, self.opsets, inputs)
        if not all(isinstance(one, np.ndarray) and one.dtype in KINDS for one in results):
            raise Unsupported("it gives something other than a tensor of numbers")
        return list(map(self.narrowed, names, results))

    def narrowed(self, name: str, result: Any) -> Any:
        """A result of ONNX Runtime's in the tensor's own type. It undoes `widened`."""
        return result.astype(BFLOAT16) if self.tensor(name).elem_type == TensorProto.BFLOAT16 else result

    def graph_for(self, names: Sequence[str], given: Arrays, limit: float) -> tuple[GraphProto, dict[str, Any]]:
        """The graph that computes some tensors, and the values of its inputs: `given` tensors, and constants."""
        graph, inputs, pending, seen = GraphProto(), {}, list(names), set()
        while pending:
            if (name := pending.pop()) in seen:
                continue
            seen.add(name)
            known = self._of(name)
            several = known.producer and known.producer.output[1:]
            if math.prod(self.sizes(name) or ()) > limit:
                raise Unsupported(f"it needs the constant {name!r:.60}, which has more than {limit} elements")
            if known.stored and (self._kind(name) == "O" or not all(known.stored.dims)):
                graph.initializer.append(known.stored)
                graph.initializer[-1].name = name
            elif name in given and known.type.WhichOneof("value") not in (None, "tensor_type"):  # As a sequence is.
                inputs[name] = given[name]
                graph.input.add(name=name, type=known.type)
            # A node with several outputs may have to run for another of them, and would then give this one twice.
            elif name in given or known.stored or (known.value is not None and not several):
                array = given[name] if name in given else self.value(name)
                inputs[name] = widened(array)
                kind = KINDS.get(inputs[name].dtype, TensorProto.STRING)
                # Given all sizes, ONNX Runtime would check the nodes against ONNX's inference, and refuse some.
                shape = array.shape if array.dtype == np.int64 else [None] * array.ndim
                graph.input.append(helper.make_tensor_value_info(name, kind, shape))
            elif known.producer:
                seen.update(known.producer.output)
                pending += reads(known.producer)
                graph.node.extend(self._with_plain_outputs(known.producer))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        return self._model.with_data(graph), inputs

    def stored(self, name: str) -> TensorProto | None:
        """The stored tensor that `name` is, or is a copy of, perhaps in another type."""
        known = self._of(name)
        while known.producer and known.producer.op_type == "Cast" and len(known.sources) == 1:
            (known,) = known.sources.values()
        return known.stored

    def blocker(self, name: str) -> str:
        """The operator before a tensor at which shape inference stopped, worded as in " after a NonZero"."""
        known, words = self._of(name), ""
        while known.producer:
            words = f" after a {known.producer.op_type}"
            known = next((one for one in known.sources.values() if sizes_of(one.type) is None), Known())
        return words

    def _of(self, name: str) -> Known:
        return self._known.get(name) or Known()

    def _with_plain_outputs(self, node: NodeProto) -> list[NodeProto]:
        """The node, and those that make its outputs fit for NumPy: they may be bfloat16, or a sparse constant."""
        nodes = [node := copy(node)]
        for place, name in enumerate(node.output):
            given, rounded = f"{name}, as given", f"{name}, rounded"
            if self.tensor(name).elem_type == TensorProto.BFLOAT16:
                nodes.append(helper.make_node("Cast", [given], [rounded], to=TensorProto.BFLOAT16))
                nodes.append(helper.make_node("Cast", [rounded], [name], to=TensorProto.FLOAT))
                node.output[place] = given
            elif node.op_type == "Constant":
                nodes.append(helper.make_node("Identity", [given], [name]))
                node.output[place] = given
        return nodes

    def _kind(self, name: str) -> str:
        """NumPy's letter for the kind of a tensor's type. bfloat16 has "V", and a type that NumPy lacks "O"."""
        return DTYPES[kind].kind if (kind := self.tensor(name).elem_type) in DTYPES else "O"


def widened(value: Any) -> Any:
    """A value for ONNX Runtime. That has few kernels for bfloat16, so it gets float32, and rounds after each node."""
    return value.astype(np.float32) if getattr(value, "dtype", None) == BFLOAT16 else value


def type_of(array: NDArray[Any]) -> TypeProto:
    return helper.make_tensor_type_proto(KINDS[array.dtype], array.shape)


def is_open(dim: Any) -> bool:
    return not dim.HasField("dim_value") or dim.dim_value < 0


def known_stored(tensor: TensorProto) -> Known:
    return Known(helper.make_tensor_type_proto(tensor.data_type, tensor.dims), constant=True, stored=tensor)


def sizes_of(kind: TypeProto) -> list[int] | None:
    shape = kind.tensor_type.shape
    sizes = [dim.dim_value for dim in shape.dim]
    known = min(sizes, default=0) > 0 or (kind.tensor_type.HasField("shape") and not any(map(is_open, shape.dim)))
    return sizes if known else None
