"""The numbers for a graph's symbolic sizes, and the names of its layers."""

from collections.abc import Mapping
from typing import Any

from torch import SymInt, Tensor, fx

from autotune.graph.aten import operator_of
from autotune.torch import private
from autotune.torch.options import Settings

#: The value of each symbol in a graph's dynamic sizes.
Symbols = Mapping[Any, int]
Values = dict[fx.Node, Any]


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
