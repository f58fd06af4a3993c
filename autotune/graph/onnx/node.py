"""An ONNX node, as the functions that translate the operators see it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray
from onnx import NodeProto

from autotune.common.errors import InputError
from autotune.graph.builder import GraphBuilder
from autotune.graph.expressions import Expression, cast
from autotune.graph.tensors import Shape, View
from autotune.layers.network import Unsupported
from autotune.layers.onnx_file import attributes_of, type_name
from autotune.layers.onnx_shapes import Scope


@dataclass(frozen=True)
class Node:
    proto: NodeProto
    scope: Scope
    #: What the graph has computed so far, by ONNX's names.
    views: Mapping[str, View]
    builder: GraphBuilder

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return attributes_of(self.proto)

    @property
    def shape(self) -> Shape:
        """The shape of its first output."""
        return shape_of(self.scope, self.proto.output[0])

    @property
    def dtype(self) -> str:
        """The type of its first output, in the model."""
        return dtype_of(self.scope, self.proto.output[0])

    def has(self, index: int) -> bool:
        return index < len(self.proto.input) and bool(self.proto.input[index])

    def is_constant(self, index: int) -> bool:
        return self.scope.is_constant(self.proto.input[index])

    def constant(self, index: int) -> NDArray[Any]:
        if not self.is_constant(index):
            raise Unsupported(f"its input {index} is not a constant")
        return self.scope.value(self.proto.input[index])

    def view(self, index: int = 0) -> View:
        name = self.proto.input[index]
        return self.views[name] if name in self.views else self.builder.constant(self.constant(index))

    def operand(self, index: int, shape: Sequence[int] | None = None) -> Expression:
        """An input for an expression: its view, perhaps reshaped, or a number if it is a constant with one element."""
        view = self.view(index)
        if view.tensor.data is not None and view.tensor.size == 1:
            return cast(view.tensor.data.item(), view.dtype)
        return view if shape is None else self.builder.reshape(view, shape)

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        return self.scope.setting(self.proto, name, index, default)

    def axis(self, default: int) -> int:
        return int(self.attributes.get("axis", default)) % self.view().rank


#: Adds a node's operations to the graph, and gives its output, or several.
Translator = Callable[[Node], View | Sequence[View]]


def shape_of(scope: Scope, name: str) -> Shape:
    if name in scope.failures:
        raise InputError(f"its inputs do not fit it ({scope.failures[name]}); check the input's shape")
    if (sizes := scope.sizes(name)) is None:
        raise Unsupported("the size of its output depends on the data")
    return tuple(sizes)


def dtype_of(scope: Scope, name: str) -> str:
    return type_name(scope.tensor(name).elem_type)
