"""The convolutions of an ONNX model."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, inliner

from autotune.common.errors import InputError, unknown
from autotune.layers import onnx_inputs, onnx_sample, onnx_shapes
from autotune.layers.fields import problem_from
from autotune.layers.network import INTEGER, TOO_MANY_AXES, TRANSPOSED_3D, Network, Unsupported, wrong_type
from autotune.layers.onnx_shapes import STANDARD, Scope, attributes_of
from autotune.layers.transposed import full_size, with_output_size
from autotune.problems.convolution import size_fields

#: The most that a protocol buffer can hold. Larger models keep their weights in other files.
MAX_BYTES = 2**31
TYPES = {TensorProto.FLOAT: "fp32", TensorProto.FLOAT16: "fp16", TensorProto.BFLOAT16: "bf16"}
OTHER_OPERATORS = {"ConvInteger": INTEGER, "QLinearConv": INTEGER}
AUTO_PADS = {"NOTSET": None, "VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same"}


def read(path: Path, network: Network, input_shapes: Sequence[str], sample: Path | None = None) -> None:
    with reading_errors():
        _read(load(path), path.absolute().parent, network, input_shapes, sample)


@contextmanager
def reading_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None
    # Protocol buffers have no checksum, so damage may show only as a field of the wrong kind.
    except (DecodeError, UnicodeDecodeError, TypeError, RuntimeError, onnx.checker.ValidationError) as error:
        raise InputError("it is not an ONNX model, or it is damaged; export or download it again") from error


def _read(
    model: onnx.ModelProto, folder: Path, network: Network, input_shapes: Sequence[str], sample: Path | None
) -> None:
    observed = {}
    if sample is not None:
        if input_shapes:
            raise InputError("a sample has the inputs' shapes; leave the input shape out")
        arrays = onnx_sample.read_sample(sample, model)
        input_shapes = [f"{name}={'x'.join(map(str, one.shape))}" for name, one in arrays.items() if one.ndim]
    if onnx_inputs.fill_inputs(model.graph, input_shapes, network.overrides.get("batch")):
        del network.overrides["batch"]  # The input has it now. A layer's own batch may be a multiple of it.
    if sample is not None:
        wanted = [name for node in model.graph.node if _is_convolution(node) for name in node.input[:2]]
        observed = onnx_sample.observed_types(model, folder, arrays, wanted)

    for node, scope in onnx_shapes.nodes_with_sizes(model, folder, observed):
        if not _is_convolution(node):
            continue
        name = name_of(node)
        with network.reading(name):
            fields = _fields(node, scope, model.graph)
            tensor, shape = scope.stored(node.input[1]), (scope.sizes(node.input[1]) or [])[:2] + fields["kernel"]
            network.add(fields | {"name": name}, None if tensor is None else partial(_array, tensor, shape, folder))


def name_of(node: NodeProto) -> str:
    return str(node.name or next(iter(node.output), node.op_type))


def load(path: Path) -> onnx.ModelProto:
    if path.stat().st_size > MAX_BYTES:
        raise InputError("the file is larger than 2 GiB; save its weights as external data")
    model = onnx.load(path, format="protobuf", load_external_data=False)
    if not model.graph.node:
        raise DecodeError
    return inliner.inline_local_functions(model) if model.functions else model


def _array(tensor: TensorProto, shape: list[int], folder: Path) -> NDArray[Any] | None:
    """Loads a layer's weights. They only show whether it is pruned, so unreadable ones are a warning."""
    try:
        return onnx_shapes.array_of(tensor, folder).reshape(shape)
    except (OSError, ValueError, onnx.checker.ValidationError):
        file = next((entry.value for entry in tensor.external_data if entry.key == "location"), "the model")
        cause = "it is missing, cut short, a link, or outside the model's folder"
        message = f"the weights in {file!r:.100} cannot be read ({cause}), so their layers count as dense"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return None


def _is_convolution(node: NodeProto) -> bool:
    return "Conv" in node.op_type and "Convert" not in node.op_type


def _fields(node: NodeProto, scope: Scope, graph: onnx.GraphProto) -> dict[str, Any]:
    if node.op_type not in ("Conv", "ConvTranspose") or node.domain not in STANDARD:
        operator = f"{node.domain}.{node.op_type}".lstrip(".")
        raise Unsupported(OTHER_OPERATORS.get(operator, f"it is a {operator}, not a plain Conv"))
    if len(node.input) < 2:
        raise InputError("it has no weights; export the model again")
    x, w = (scope.tensor(name) for name in node.input[:2])
    _check_axes(node, max(len(x.shape.dim), len(w.shape.dim)) - 2)
    if (kind := x.elem_type or w.elem_type) and kind not in TYPES:
        names = {number: name.lower() for name, number in TensorProto.DataType.items()}
        raise wrong_type(names.get(kind, kind))

    sizes, filters = (scope.sizes(name) for name in node.input[:2])
    if sizes is None or filters is None:
        onnx_inputs.check_inputs(graph)
        blocker = scope.blocker(node.input[sizes is not None])
        which = "weights" if sizes else "input"
        raise Unsupported(f"ONNX cannot infer the size of its {which}{blocker} (--sample may find it)")
    if not 3 <= len(sizes) == len(filters):
        raise InputError(f"its input {sizes} does not go with its weights {filters}; check the input's shape")
    return geometry(node, sizes, filters) | {"precision": TYPES[kind]}


def _check_axes(node: NodeProto, axes: int) -> None:
    if axes > 3:
        raise Unsupported(TOO_MANY_AXES)
    if axes == 3 and node.op_type == "ConvTranspose":
        raise Unsupported(TRANSPOSED_3D)


def geometry(node: NodeProto, sizes: list[int], filters: list[int]) -> dict[str, Any]:
    attributes = attributes_of(node)
    _check_axes(node, axes := len(sizes) - 2)

    def listed(name: str, default: int, count: int) -> list[int]:
        values = attributes.get(name) or [default] * count
        if not isinstance(values, list) or len(values) != count:
            raise InputError(f"{name} must be {count} number(s), not {values!r:.60}")
        return values

    def planar(values: list[int], height: int = 1) -> list[int]:
        """A 1-D convolution is one row."""
        return [height, *values] if axes == 1 else values

    pads = listed("pads", 0, 2 * axes)
    fields = {
        **{"batch": sizes[0], "in_channels": sizes[1], "out_channels": filters[0]},
        **size_fields(planar(sizes[2:])),
        **{"kernel": planar(filters[2:]), "groups": attributes.get("group", 1)},
        **{"stride": planar(listed("strides", 1, axes)), "dilation": planar(listed("dilations", 1, axes))},
        "padding": planar(pads[:axes], 0) + planar(pads[axes:], 0),
    }
    mode = str(attributes.get("auto_pad") or "NOTSET")
    if mode not in AUTO_PADS:
        raise unknown("auto_pad", mode, AUTO_PADS)
    if node.op_type == "ConvTranspose":
        if sizes[1] != filters[0]:
            raise InputError(
                f"its input has {sizes[1]} channels, but its weights take {filters[0]}; check the input's shape"
            )
        fields["out_channels"] = filters[1] * fields["groups"]
        wanted = planar(listed("output_shape", 0, axes)) if attributes.get("output_shape") else None
        return _transposed(fields, mode, planar(listed("output_padding", 0, axes), 0), wanted)
    if sizes[1] != filters[1] * fields["groups"]:
        raise InputError(
            f"its input has {sizes[1]} channels, but its weights take {filters[1]} for each of {fields['groups']} "
            "group(s); check the input's shape"
        )
    fields["padding"] = AUTO_PADS[mode] or fields["padding"]
    if mode == "SAME_LOWER":
        upper = problem_from(fields).pads
        fields["padding"] = upper[len(upper) // 2 :] + upper[: len(upper) // 2]
    return fields


def _transposed(fields: dict[str, Any], mode: str, more: list[int], wanted: list[int] | None) -> dict[str, Any]:
    """`more` is the output padding. An `output_shape`, or else an `auto_pad`, takes the place of the pads."""
    full = [full_size(fields, axis) + more[axis] for axis in range(2)]
    if wanted is None and AUTO_PADS[mode] == "same":
        # A kernel that is narrower than the stride leaves the output short, in ONNX Runtime as in shape inference.
        sizes = zip(full, (fields["height"], fields["width"]), fields["stride"], strict=True)
        wanted = [min(most, size * stride) for most, size, stride in sizes]
    if wanted is None:
        pads = [0] * 4 if mode == "VALID" else fields["padding"]
        return with_output_size(fields, pads[:2], [full[axis] - pads[axis] - pads[2 + axis] for axis in range(2)])
    before = [(max(0, most - size) + (mode != "SAME_UPPER")) // 2 for most, size in zip(full, wanted, strict=True)]
    return with_output_size(fields, before, wanted)
