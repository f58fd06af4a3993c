"""Loads an ONNX model into one plain form, and reads its stored tensors."""

import heapq
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, inliner, numpy_helper

from autotune.common.errors import InputError
from autotune.problems.precisions import BFLOAT16

#: The most that a protocol buffer can hold. Larger models keep their weights in other files.
MAX_BYTES = 2**31
#: The operators that take any number of inputs, none of which may be left out.
VARIADIC = ("Concat", "Einsum", "Max", "Mean", "Min", "SequenceConstruct", "Sum")
#: The operators that show that a model has images in 8 bits.
QUANTIZING = ("QuantizeLinear", "QLinearConv", "ConvInteger")
#: The types that we hold as arrays. Before 1.19, ONNX's own table takes bfloat16 and the 8-bit floats for float32.
DTYPES: dict[int, np.dtype[Any]] = {TensorProto.FLOAT: np.dtype("float32"), TensorProto.BFLOAT16: np.dtype(BFLOAT16)}
DTYPES |= {
    TensorProto.DataType.Value(name): np.dtype(name.lower())
    for name in ("FLOAT16", "DOUBLE", "BOOL", *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)))
}
KINDS = {dtype: kind for kind, dtype in DTYPES.items()}
_NAMES: dict[int, str] = {kind: name.lower() for name, kind in TensorProto.DataType.items() if kind}
_NAMES |= {kind: dtype.name for kind, dtype in DTYPES.items()}


@dataclass(frozen=True)
class StoredModel:
    """A model whose functions are inlined and whose nodes are in order, with the place of its external data."""

    proto: ModelProto
    #: The model's own file, beside which the others lie. Or else their contents, by their names.
    files: Path | Mapping[str, bytes]

    @property
    def opsets(self) -> dict[str, int]:
        return {one.domain: one.version for one in self.proto.opset_import}

    def array(self, tensor: TensorProto) -> NDArray[Any]:
        """The values of a stored tensor, whose type is among `DTYPES`."""
        try:
            if tensor.data_location == TensorProto.EXTERNAL:
                return np.frombuffer(self.data(tensor), DTYPES[tensor.data_type]).reshape(tensor.dims)
            return np.asarray(numpy_helper.to_array(tensor)).view(DTYPES[tensor.data_type])
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(f"the weights {tensor.name!r:.60} do not fit their shape or type; export again") from None

    def data(self, tensor: TensorProto) -> bytes:
        """The bytes of a tensor that is stored outside the model."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        try:
            whole = math.prod(tensor.dims) * DTYPES[tensor.data_type].itemsize if tensor.data_type in DTYPES else -1
            start, length = int(entries.get("offset", 0)), int(entries.get("length", whole))
            if start < 0:
                raise ValueError("its offset is negative; export the model again")
            if isinstance(self.files, Path):
                with (file := _beside(self.files, location)).open("rb") as opened:
                    data = opened.read(min(length, max(0, file.stat().st_size - opened.seek(start))))
            elif location in self.files:
                data = bytes(self.files[location][start : None if length < 0 else start + length])
            else:
                raise ValueError("it was not given; pass the model's path, or the file's bytes in external_data")
            if len(data) < length:
                raise ValueError("it is cut short; export or download it again")
        except (OSError, ValueError) as error:
            raise InputError(f"the weights in {location!r:.100} cannot be read: {error}") from None
        return data

    def with_data(self, graph: GraphProto) -> GraphProto:
        """Puts the bytes of its external tensors into a graph that is a copy of this model's, or of a part of it."""
        for tensor in (one for one in tensors_of(graph) if one.data_location == TensorProto.EXTERNAL):
            tensor.raw_data, tensor.data_location = self.data(tensor), TensorProto.DEFAULT
            del tensor.external_data[:]
        return graph

    def in_memory(self) -> "StoredModel":
        """The same model, which needs no file. It takes the weights out of this one's proto, so that any size fits."""
        files = {}
        for number, tensor in enumerate(tensors_of(self.proto.graph)):
            if data := self.data(tensor) if tensor.data_location == TensorProto.EXTERNAL else tensor.raw_data:
                files[str(number)], tensor.data_location = data, TensorProto.EXTERNAL
                tensor.ClearField("raw_data")
                del tensor.external_data[:]
                tensor.external_data.add(key="location", value=str(number))
        # A message frees the memory of its cleared fields only when it is dropped.
        return StoredModel(ModelProto.FromString(self.proto.SerializeToString()), files)


def load(source: Path | bytes | ModelProto, external_data: Mapping[str, bytes] | None = None) -> StoredModel:
    """Reads a model, but not yet its external data. Call it within `reading_errors`."""
    if isinstance(source, ModelProto):
        (model := ModelProto()).CopyFrom(source)
    elif (source.stat().st_size if isinstance(source, Path) else len(source)) > MAX_BYTES:
        raise InputError("it is larger than 2 GiB; save its weights as external data")
    else:
        model = ModelProto.FromString(source.read_bytes() if isinstance(source, Path) else source)
    if not (model.graph.node or model.graph.output):
        raise DecodeError
    model = _inlined(model) if model.functions else model
    graphs = graphs_of(model.graph)
    for one in (*model.opset_import, *(node for graph in graphs for node in graph.node)):
        if one.domain == "ai.onnx":  # The other name of ONNX's own domain.
            one.domain = ""
    for graph in reversed(graphs):
        if any("" in node.input for node in graph.node if node.op_type in VARIADIC):  # That crashes ONNX Runtime.
            raise DecodeError
        for sparse in graph.sparse_initializer:
            graph.node.append(helper.make_node("Constant", [], [sparse.values.name], sparse_value=sparse))
        del graph.sparse_initializer[:]
        _sort(graph)
    return StoredModel(model, source if isinstance(source, Path) and external_data is None else external_data or {})


@contextmanager
def reading_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None
    # Protocol buffers have no checksum, so damage may show only as a field of the wrong kind.
    except (DecodeError, UnicodeDecodeError, TypeError, CycleError) as error:
        raise InputError("it is not an ONNX model, or it is damaged; export or download it again") from error


def type_name(kind: int) -> str:
    """NumPy's name for one of ONNX's types, or else ONNX's own."""
    return _NAMES.get(kind, "no tensor")


def name_of(node: NodeProto) -> str:
    return str(node.name or next(iter(node.output), node.op_type))


def operator_of(node: NodeProto) -> str:
    """A node's operator, after its domain unless that is ONNX's own."""
    return f"{node.domain}.{node.op_type}".lstrip(".")


def is_convolution(node: NodeProto) -> bool:
    """Whether a node is a convolution of any kind, in any domain."""
    return "Conv" in node.op_type and "Convert" not in node.op_type


def attributes_of(node: NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: one.decode(errors="replace") if isinstance(one, bytes) else one for name, one in values.items()}


def inner_graphs(node: NodeProto) -> Iterator[GraphProto]:
    """The branches or the body of a node of control flow, and all graphs inside those."""
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        yield from graphs_of(graph)


def graphs_of(graph: GraphProto) -> list[GraphProto]:
    """A graph, and all graphs inside it."""
    return [graph, *(inner for node in graph.node for inner in inner_graphs(node))]


def reads(node: NodeProto) -> list[str]:
    """The tensors that a node needs: its inputs, and what its inner graphs take from outside."""
    names = list(node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {one.name for one in (*graph.input, *graph.initializer)}.union(*(one.output for one in graph.node))
        used = [name for inner in graph.node for name in reads(inner)] + [value.name for value in graph.output]
        names += [name for name in used if name not in own]
    return list(filter(None, dict.fromkeys(names)))


def tensors_of(graph: GraphProto) -> Iterator[TensorProto]:
    """Every tensor that is stored in a graph, in its nodes, or in their graphs."""
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        held = attribute.t, attribute.sparse_tensor.values, attribute.sparse_tensor.indices
        yield from (tensor for tensor in held if tensor.data_type)
        yield from tensors_of(attribute.g)


def _beside(model: Path, location: str) -> Path:
    """A file of external data. It must lie within the model's folder, or be a link to where the model's link leads.

    Hugging Face's cache has the second form: a model and its data are both links into one folder of blobs.
    """
    folder, relative = model.absolute().parent, Path(location)
    file = (folder / relative).resolve() if (folder / relative).is_file() else None
    if file is None:
        raise ValueError("there is no such file beside the model; put it there")
    linked = (folder / relative).is_symlink() and ".." not in relative.parts and file.parent == model.resolve().parent
    if relative.is_absolute() or not (file.is_relative_to(folder.resolve()) or linked):
        raise ValueError("its path leads out of the model's folder; copy it there")
    return file


def _inlined(model: ModelProto) -> ModelProto:
    versions = {one.domain: one.version for one in model.opset_import}
    for one in (one for function in model.functions for one in function.opset_import):
        one.version = versions.get(one.domain, one.version)  # The inliner skips a function of another opset.
    try:
        return inliner.inline_local_functions(model)
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise DecodeError from error


def _sort(graph: GraphProto) -> None:
    """Puts each node after those that it reads, and otherwise keeps their order."""
    places = {name: place for place, node in enumerate(graph.node) for name in node.output}
    needs = [[places[name] for name in reads(node) if name in places] for node in graph.node]
    if all(other < place for place, others in enumerate(needs) for other in others):
        return
    sorter, ready = TopologicalSorter(dict(enumerate(needs))), list[int]()
    sorter.prepare()
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        graph.node.append(graph.node[place := heapq.heappop(ready)])
        sorter.done(place)
    del graph.node[: len(needs)]
