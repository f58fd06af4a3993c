"""A frozen copy of a model that shares no module or weight with it, even through a function."""

import copy
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

from torch import Tensor, nn

from autotune.torch.private import uncompiled

FUNCTIONS = (FunctionType, MethodType, partial)


def frozen_copy(model: nn.Module) -> nn.Module:
    """A copy in evaluation mode, with no weight that requires gradients."""
    # Pruning leaves a computed weight on its module, and `deepcopy` refuses those.
    tensors = (value for module in model.modules() for value in vars(module).values() if isinstance(value, Tensor))
    copies: dict[int, Any] = {id(tensor): tensor.detach().clone() for tensor in tensors if tensor.grad_fn}
    copied = copy.deepcopy(model, copies)
    for original in model.modules():
        if id(original) in copies and uncompiled(original) is original:  # A compiled one has made its own `forward`.
            functions = {name: value for name, value in vars(original).items() if isinstance(value, FUNCTIONS)}
            vars(copies[id(original)]).update({name: _rebound(value, copies) for name, value in functions.items()})
    return copied.eval().requires_grad_(False)


def _rebound(value: Any, copies: dict[int, Any]) -> Any:
    """A function that is a module's attribute, or something that it refers to, as the copy needs it.

    `deepcopy` does not look into functions, so an adapter's `forward` would go on calling the original module.
    `copies` is its memo, by id. What has nothing to do with the model is returned as it is.
    """
    if isinstance(value, nn.Module):
        return copy.deepcopy(value, copies).eval().requires_grad_(False)
    if isinstance(value, nn.Parameter):
        return copy.deepcopy(value, copies).requires_grad_(False)
    if isinstance(value, MethodType):
        parts = value.__func__, value.__self__
        return value if (new := _rebound(parts, copies)) is parts else MethodType(*new)
    if isinstance(value, partial):
        function, arguments, keywords = _rebound((value.func, value.args, value.keywords), copies)
        bound = partial(function, *arguments, **keywords)
        vars(bound).update(vars(value))
        return bound
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, FunctionType):
        return _rebound_function(value, copies)
    if type(value) in (tuple, list, dict):
        copies[id(value)] = value  # It may contain itself.
        copies.setdefault(id(copies), []).append(value)  # An id is unique only while its object lives.
        items = list(value.values() if isinstance(value, dict) else value)
        rebound = [_rebound(item, copies) for item in items]
        if any(new is not old for new, old in zip(rebound, items, strict=True)):
            copies[id(value)] = type(value)(zip(value, rebound, strict=True) if isinstance(value, dict) else rebound)
        return copies[id(value)]
    return value


def _rebound_function(function: FunctionType, copies: dict[int, Any]) -> FunctionType:
    """The same code, with the copies in its closure, its defaults and the globals that it names."""
    copies[id(function)] = function  # It may refer to itself.
    cells = tuple(_rebound_cell(cell, copies) for cell in function.__closure__ or ())
    defaults, keywords = _rebound(function.__defaults__, copies), _rebound(function.__kwdefaults__, copies)
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    models = {name: one for name, one in named.items() if isinstance(one, nn.Module | nn.Parameter | MethodType)}
    copied_models = _rebound(models, copies)
    same_cells = all(new is old for new, old in zip(cells, function.__closure__ or (), strict=True))
    same_defaults = defaults is function.__defaults__ and keywords is function.__kwdefaults__
    if same_cells and same_defaults and copied_models is models:
        return function
    names = function.__globals__ if copied_models is models else function.__globals__ | copied_models
    rebound = copies[id(function)] = FunctionType(function.__code__, names, function.__name__, defaults, cells)
    rebound.__kwdefaults__ = keywords
    vars(rebound).update(vars(function))
    return rebound


def _rebound_cell(cell: CellType, copies: dict[int, Any]) -> CellType:
    try:
        value = cell.cell_contents
    except ValueError:  # Its variable has not been set.
        return cell
    rebound = _rebound(value, copies)
    return cell if rebound is value else CellType(rebound)
