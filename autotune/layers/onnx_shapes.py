"""The sizes of an ONNX graph's tensors, as ONNX Runtime would find them.

ONNX's shape inference alone stops at a size that the graph computes, as exported `pad` and `interpolate` calls do. So
it is given one node at a time, with the values that it needs. Where it finds nothing, ONNX Runtime runs the node.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper, shape_inference

from autotune.common.errors import InputError
from autotune.layers import onnx_windows
from autotune.layers.network import Unsupported
from autotune.layers.onnx_file import DTYPES, StoredModel, attributes_of, inner_graphs, operator_of, reads
from autotune.layers.onnx_runtime import serialised
from autotune.layers.onnx_tensors import MAX_FOR_SIZES, Known, Tensors, is_open, known_stored, sizes_of, type_of

#: A constant of up to this many elements may be a list of sizes. Larger ones are data.
SMALL = 1024
#: Operators whose output's size may depend on the values of a floating-point input.
SIZED_BY_VALUES = ("NonZero", "Unique", "NonMaxSuppression", "Range", "OneHot", "Resize", "Upsample")
#: How the names begin of the operators whose integers stand for real numbers, and so decide no size.
QUANTIZED = ("QLinear", "QGemm", "Dequantize")
#: The commonest operators whose output is like their inputs, with their numbers of those.
ELEMENTWISE = {"Relu": 1, "LeakyRelu": 1, "Sigmoid": 1, "HardSigmoid": 1, "HardSwish": 1, "Tanh": 1, "Add": 2, "Mul": 2}
#: What a node raises whose inputs or attributes do not fit its operator.
MISFITS = (ValueError, IndexError, KeyError, TypeError, ArithmeticError)


class Scope(Tensors):
    """The tensors of a graph and of the graphs around it. `walk` finds their sizes.

    `hints` are types for what stays open otherwise.
    """

    def __init__(self, model: StoredModel, hints: Mapping[str, TypeProto] | None = None) -> None:
        super().__init__(model)
        self._hints = hints or {}
        #: The tensors whose hints proved wrong, and for each whose size could not be worked out, the reason.
        self.contradicted: list[str] = []
        self.failures: dict[str, str] = {}

    def nested(self, inputs: Mapping[str, TypeProto], stored: Iterable[TensorProto] = ()) -> "Scope":
        """A scope with more tensors. It shares what this one knows, and the values that either computes of that."""
        inner = copy(self)
        inner._known = self._known | {name: Known(kind) for name, kind in inputs.items()}
        inner._known |= {tensor.name: known_stored(tensor) for tensor in stored}
        inner.failures = dict(self.failures)
        return inner

    def give(self, name: str, kind: TypeProto) -> None:
        super().give(name, kind)
        self.failures.pop(name, None)

    def walk(self, nodes: Iterable[NodeProto]) -> list[tuple[NodeProto, "Scope"]]:
        """Each node in order with its scope, those in the branches and bodies of control flow included."""
        found = []
        for node in nodes:
            found += [(node, self), *self._visit(node)]
            for name in filter(self._hints.__contains__, node.output):
                self._use_hint(name, self._hints[name])
        return found

    def _visit(self, node: NodeProto) -> list[tuple[NodeProto, "Scope"]]:
        """Works out the node's outputs, and gives the nodes inside it."""
        operator, outputs = "" if node.domain else node.op_type, list(filter(None, node.output))
        source, inner = self._of(next(iter(node.input), "")), []
        if operator == "CastLike" and (kind := self.tensor("".join(node.input[1:])).elem_type):
            node = NodeProto(op_type="Cast", input=node.input[:1], output=outputs, attribute=node.attribute)
            node.attribute.append(helper.make_attribute("to", kind))
        if operator == "Constant" and "value" in (attributes := attributes_of(node)):
            self._known |= dict.fromkeys(outputs, known_stored(attributes["value"]))
        elif operator == "Identity" and source.stored:
            self._known |= dict.fromkeys(outputs, source)
        elif operator in ("Shape", "Size") and (sizes := sizes_of(source.type)) is not None:
            part = sizes[slice(*map(attributes_of(node).get, ("start", "end")))]
            value = np.array(min(math.prod(sizes), 2**63 - 1) if operator == "Size" else part, np.int64)
            self._known |= dict.fromkeys(outputs, Known(type_of(value), constant=True, value=value))
        elif self._keeps_type(node):
            sources = {name: self._of(name) for name in node.input}
            self._known[outputs[0]] = Known(source.type, node, sources, all(one.constant for one in sources.values()))
        else:
            sources = {name: self._of(name) for name in reads(node)}
            constant = all(one.constant for one in sources.values()) and not is_random(node)
            self._known |= {name: Known(TypeProto(), node, sources, constant) for name in outputs}
            try:
                inner = self._infer(node, outputs)
            except Unsupported:
                pass  # Its sizes need a value that we do not have, so they stay open.
            except (shape_inference.InferenceError, onnx.checker.ValidationError, *MISFITS) as error:
                self.failures |= dict.fromkeys(outputs, " ".join(str(error).rpartition("Error]")[2].split()))
            if self._are_open(outputs):
                with suppress(InputError):
                    self._try(node, outputs)
        return inner

    def _keeps_type(self, node: NodeProto) -> bool:
        """Whether it is elementwise on inputs of one type and known sizes. Most nodes are, and need no inference."""
        if node.domain or len(node.input) != ELEMENTWISE.get(node.op_type) or list(map(bool, node.output)) != [True]:
            return False
        first, last = self._of(node.input[0]), self._of(node.input[-1])
        return first.sizes is not None and first.type == last.type

    def _infer(self, node: NodeProto, outputs: Sequence[str]) -> list[tuple[NodeProto, "Scope"]]:
        given, rule = self.sizes("".join(node.input[:1])), OWN_RULES.get(operator_of(node))
        # A Resize may be told its output's sizes, and then needs none of its input's.
        if rule and (given is not None or node.op_type != "Resize" or not any(node.input[3:])):
            sizes = None if given is None else rule(self, node, given)
            if not all(0 <= size < 2**63 for size in sizes or ()):
                raise ValueError(f"its output would have the sizes {sizes}")
            kinds = self.tensor(node.input[0]).elem_type, TensorProto.INT64  # MaxPool's second output is indices.
            for name, kind in zip(node.output, kinds, strict=False):
                self._of(name).type = helper.make_tensor_type_proto(kind, sizes)
            return []
        # Most nodes need no value, or only that of an integer that is at hand. The others are asked for again.
        typed = self._ask_onnx(node, ready := [one for one in self._small(node, "i") if not self._of(one).producer])
        if self._are_open(outputs) and (small := self._small(node, "iufb")) != ready:
            typed = self._ask_onnx(node, small)
        return self._visit_control_flow(node, typed) if any(inner_graphs(node)) else []

    def _ask_onnx(self, node: NodeProto, valued: Iterable[str]) -> NodeProto:
        """Runs ONNX's inference. It gives a copy of the node, in which the inputs of any inner graphs have types."""
        alone = GraphProto(node=[node])
        for name in reads(node):
            alone.input.add(name=name, type=self._of(name).type)
        alone.initializer.extend(numpy_helper.from_array(self.value(one, MAX_FOR_SIZES), one) for one in set(valued))
        for graph in inner_graphs(alone.node[0]):
            forget_sizes(graph)
        if node.op_type == "STFT" and "onesided" not in attributes_of(node):  # Inference has the wrong default.
            alone.node[0].attribute.append(helper.make_attribute("onesided", 1))
        opsets = self._model.opsets
        axes = (axis for one in node.attribute if one.name in ("axis", "axes") for axis in (one.i, *one.ints))
        if self.opset < 11 and any(axis < 0 for axis in axes):
            opsets[""] = 11  # Inference knows negative axes only from then on, and ONNX Runtime in any opset.
        model = serialised(alone, opsets)
        alone = shape_inference.infer_shapes(model, strict_mode=not any(inner_graphs(node))).graph
        for value in alone.value_info:
            if any(dim.dim_value < 0 for dim in value.type.tensor_type.shape.dim) and not self._are_open(reads(node)):
                raise ValueError("its output would have a negative size")
            self._of(value.name).type = value.type
        return alone.node[0]

    def _try(self, node: NodeProto, outputs: Sequence[str]) -> None:
        """Runs a node whose sizes inference has left open: on its constants, and on zeros if any values would do."""
        data = [name for name in reads(node) if not self.is_constant(name)]
        if data and (node.op_type in SIZED_BY_VALUES or any(inner_graphs(node))):
            return
        kinds = (
            "fViub" if node.op_type.startswith(QUANTIZED) or (node.op_type, data) == ("Pad", node.input[:1]) else "fV"
        )
        if not self._fit(data, MAX_FOR_SIZES) or any(self._kind(name) not in kinds for name in data):
            return
        zeros = {name: np.zeros(self.sizes(name) or (), DTYPES[self.tensor(name).elem_type]) for name in data}
        for name, value in zip(outputs, self.compute(outputs, zeros, MAX_FOR_SIZES), strict=True):
            self._of(name).type, self._of(name).value = type_of(value), value if self.is_constant(name) else None
            self.failures.pop(name, None)

    def _visit_control_flow(self, node: NodeProto, typed: NodeProto) -> list[tuple[NodeProto, "Scope"]]:
        """Walks the inner graphs. Where their sizes differ from ONNX's inference, the node's outputs follow them."""
        found, results = [], {}
        for attribute, inferred in zip(node.attribute, typed.attribute, strict=True):
            if attribute.HasField("g"):
                inner = self.nested({value.name: value.type for value in inferred.g.input}, attribute.g.initializer)
                found += inner.walk(attribute.g.node)
                results[attribute.name] = own = [inner._of(value.name).type for value in attribute.g.output]
                if list(map(sizes_of, own)) != [sizes_of(value.type) for value in inferred.g.output]:
                    for name in node.output:
                        self._of(name).type = copy(self._of(name).type)
                        self.tensor(name).ClearField("shape")
        if node.op_type == "If":
            with suppress(Unsupported):  # A condition that is constant leaves one branch.
                del results["else_branch" if self.value(node.input[0], MAX_FOR_SIZES).any() else "then_branch"]
            for name, first, *others in zip(node.output, *results.values(), strict=False):
                if all(other == first for other in others):
                    self._of(name).type = copy(first)
        return found

    def _small(self, node: NodeProto, kinds: str) -> list[str]:
        """The node's constant inputs that may be lists of sizes, and whose types are of these kinds."""
        return [
            one for one in node.input if self.is_constant(one) and self._kind(one) in kinds and self._fit([one], SMALL)
        ]

    def _fit(self, names: Iterable[str], limit: int) -> bool:
        return all((sizes := self.sizes(name)) is not None and math.prod(sizes) <= limit for name in names)

    def _are_open(self, names: Iterable[str]) -> bool:
        return any(self.sizes(name) is None for name in names)

    def _use_hint(self, name: str, hint: TypeProto) -> None:
        if (sizes := self.sizes(name)) is None:
            if hint.tensor_type.HasField("shape") or not self._of(name).type.WhichOneof("value"):
                self._of(name).type = hint
        elif any(not is_open(a) and a.dim_value != b for a, b in zip(hint.tensor_type.shape.dim, sizes, strict=False)):
            self.contradicted.append(name)


def _pooled(_: Scope, node: NodeProto, sizes: list[int]) -> list[int]:
    return [*sizes[:2], *(axis.outputs for axis in onnx_windows.sliding(node, sizes))]


def _second_sizes(scope: Scope, node: NodeProto) -> list[int]:
    if (sizes := scope.sizes(node.input[1])) is None:
        raise Unsupported("the size of its weights depends on the data")
    return sizes


def _convolved(scope: Scope, node: NodeProto, sizes: list[int]) -> list[int]:
    filters = _second_sizes(scope, node)
    channels = filters[1] * attributes_of(node).get("group", 1) if node.op_type == "ConvTranspose" else filters[0]
    return [sizes[0], channels, *(axis.outputs for axis in onnx_windows.sliding(node, sizes, filters[2:]))]


def _multiplied(scope: Scope, node: NodeProto, sizes: list[int]) -> list[int]:
    given, others = attributes_of(node), _second_sizes(scope, node)
    if given.get("transBatchA") or given.get("transBatchB"):
        raise Unsupported("it transposes the axes of its batch")
    rows = [sizes[-1 if given.get("transA") else -2]] if sizes[1:] else []
    columns = [others[-2 if given.get("transB") else -1]] if others[1:] else []
    return [*np.broadcast_shapes(sizes[:-2], others[:-2]), *rows, *columns]


def _resized(scope: Scope, node: NodeProto, sizes: list[int]) -> list[int]:
    return onnx_windows.resizing(attributes_of(node), partial(scope.setting, node), scope.opset, sizes)[0]


#: The operators for which ONNX's inference is missing, or differs from ONNX Runtime. A rule gives the output's sizes.
OWN_RULES: dict[str, Callable[[Scope, NodeProto, list[int]], list[int]]] = {
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), _pooled),
    **dict.fromkeys(("Resize", "Upsample"), _resized),
    **dict.fromkeys(("ConvTranspose", "com.microsoft.FusedConv"), _convolved),
    **dict.fromkeys(("com.microsoft.FusedGemm", "com.microsoft.FusedMatMul"), _multiplied),
    "Slice": lambda scope, node, sizes: list(map(len, onnx_windows.slicing(partial(scope.setting, node), sizes))),
    "PRelu": lambda scope, node, sizes: list(np.broadcast_shapes(sizes, scope.sizes(node.input[1]) or ())),
    "GroupNormalization": lambda _scope, _node, sizes: sizes,
}


def is_random(node: NodeProto) -> bool:
    """Whether a node, or one inside it, may give other values in each run."""
    return any(
        one.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
        or (one.op_type == "Dropout" and any(one.input[2:]))
        for one in (node, *(inner for graph in inner_graphs(node) for inner in graph.node))
    )


def forget_sizes(graph: GraphProto) -> None:
    """Drops the shapes that a graph declares for what it computes."""
    del graph.value_info[:]
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
