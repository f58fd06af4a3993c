"""What an ATen graph's nodes say about themselves, and their values in eager PyTorch."""

from collections.abc import Callable, Container, Mapping
from typing import Any

from torch import SymInt, Tensor, fx

from autotune.graph.aten import is_convolution, operator_of
from autotune.torch import private
from autotune.torch.options import Settings

#: The value of each symbol in a graph's dynamic sizes.
Symbols = Mapping[Any, int]


def traced(node: fx.Node) -> Any:
    """Its fake tensor or its symbolic size. A node that gives several tensors stands for the first."""
    value = node.meta.get("val")
    return value[0] if isinstance(value, tuple | list) and value else value


def concrete(symbols: Symbols, size: Any) -> int:
    return size if isinstance(size, int) else int(private.expression_of(size).xreplace(symbols))


def is_known(value: Any, symbols: Symbols) -> bool:
    """Whether the symbols give every size in a traced value."""
    sizes = (*value.shape, *value.stride()) if isinstance(value, Tensor) and not value.is_sparse else (value,)
    return all(private.expression_of(one).free_symbols <= symbols.keys() for one in sizes if isinstance(one, SymInt))


def settings_of(node: fx.Node) -> str | None:
    """The settings of a converted layer's node, as JSON."""
    return str(node.args[-1]) if operator_of(node) == "autotune.convolution" else None


def name_of(node: fx.Node) -> str:
    """The name of a node's innermost module, within whatever the graph was traced from."""
    if settings := settings_of(node):
        return Settings.from_json(settings).name
    path, _ = next(reversed(node.meta.get("nn_module_stack", {}).values()), ("", None))
    return str(path.partition("].")[2] or node.name)


def source_of(node: fx.Node, known: Container[fx.Node]) -> fx.Node | None:
    """The first of the `known` tensors that a convolution's weights come from, if they come from no others."""
    waiting, seen = [node.args[1]], dict[fx.Node, None]()
    while waiting:
        if (one := waiting.pop()) not in seen and not isinstance(traced(one), SymInt):
            if is_convolution(one) or not (one in known or one.op == "call_function"):
                return None
            seen[one] = None
            waiting += [] if one in known else reversed(one.all_input_nodes)
    return next(filter(known.__contains__, seen), None)


def evaluate(node: fx.Node, values: dict[fx.Node, Any], symbols: Symbols, call: Callable[..., Any]) -> Any:
    """A node's value, given those in `values`, where it is kept too. `call` takes a node and its arguments."""
    if node not in values:
        if isinstance(traced(node), SymInt):
            return concrete(symbols, traced(node))
        arguments, keywords = fx.map_arg((node.args, node.kwargs), lambda one: evaluate(one, values, symbols, call))
        values[node] = call(node, *arguments, **keywords)
    return values[node]
