"""Decides when a layer's weights are prepared, so that it is seldom, and never too late.

- Parameters are prepared once, and again after a write. A CUDA graph prepares them in every replay, since no Python
  runs then that could notice a write.
- The constants of a compiled graph are prepared once, and again when that graph says that they have changed.
- Other weights were computed for this call, as under pruning or a parametrisation, and are prepared for it alone.
"""

import weakref
from typing import Any

import torch
from torch import Tensor, nn

from autotune.torch.derived import Derived
from autotune.torch.kernels import Kernels

_of_parameters = Derived[Any]()
#: By a constant's storage, and then by the form.
_of_constants: "weakref.WeakKeyDictionary[torch.UntypedStorage, dict[str, tuple[Kernels[Any], Any]]]" = (
    weakref.WeakKeyDictionary()
)


def are_parameters(weight: Tensor, bias: Tensor | None) -> bool:
    return isinstance(weight, nn.Parameter) and (bias is None or isinstance(bias, nn.Parameter))


def prepared_weights(kernels: Kernels[Any], weight: Tensor, bias: Tensor | None) -> Any:
    if are_parameters(weight, bias):
        if not kernels.is_capturing():
            sources = [weight] if bias is None else [weight, bias]
            form = kernels.weights_form
            return _of_parameters.get(form, sources, lambda _: kernels.prepare(weight, bias, lasting=True))
    elif (forms := _of_constants.get(weight.untyped_storage())) is not None:
        if kernels.weights_form not in forms and not kernels.is_capturing():
            forms[kernels.weights_form] = kernels, kernels.prepare(weight, bias, lasting=True)
        if found := forms.get(kernels.weights_form):
            return found[1]
    return kernels.prepare(weight, bias, lasting=False)


def set_constant(weight: Tensor, bias: Tensor | None) -> None:
    """Declares a weight that one layer alone uses, with this bias. It must be called again after a write to either.

    They are then prepared again where they lie, so the CUDA graphs that have captured them see the change.
    """
    forms = _of_constants.setdefault(weight.untyped_storage(), {})
    for form, (kernels, prepared) in list(forms.items()):
        forms[form] = kernels, kernels.prepare(weight, bias, lasting=True, into=prepared)
