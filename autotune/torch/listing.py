"""`layers`: the convolutions of a model, as the tuner takes them."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from autotune.common.documents import context
from autotune.layers import Layer
from autotune.layers.network import Network
from autotune.problems.convolution import Problem
from autotune.torch import backend, private
from autotune.torch.conversion import check_module, install, unconverted
from autotune.torch.operator import listing
from autotune.torch.options import Options
from autotune.torch.policy import Policy
from autotune.torch.reporting import tensors_of
from autotune.torch.tracing import traced_call


def layers(model: nn.Module, example: Any) -> list[Layer]:
    """The convolutions that `model` performs on `example`, for `autotune.tune`, with a warning for any left out.

    They have the layout, the precision and the fusions that `convert` would give them or, if `model` was compiled with
    this backend, that it does. `example` is the model's input, a tuple of its arguments, or a dict of its keywords.
    The model is not changed.
    """
    check_module(model)
    compiled_with, model = backend.options_of(model), private.uncompiled(model)
    owners = {id(tensor): name for name, _, tensors in reversed(list(tensors_of(model))) for tensor in tensors}
    network, places = Network(), dict[tuple[str, Problem], int]()

    def note(found: Layer | tuple[str, str], source: Tensor | None) -> None:
        if not isinstance(found, Layer):
            network.refused.append((owners.get(id(source), found[0]), found[1]))
        elif (key := (owners.get(id(source), found.name), found.problem)) in places:
            network.repeat(places[key])
        else:
            places[key] = len(network.layers)
            network.layers.append(replace(found, name=key[0]))

    policy = Policy(compiled_with or Options(), is_backend=compiled_with is not None, lister=note)
    with unconverted(model), ExitStack() as undo, torch.no_grad():
        for module in model.modules():
            undo.callback(setattr, module, "training", module.training)
            module.training = False  # Or its normalisations would learn from the example.
        undo.callback(listing.reset, listing.set(policy))
        if not compiled_with:
            install(model, {})
        arguments = () if isinstance(example, Mapping) else example if isinstance(example, tuple) else (example,)
        keywords = example if isinstance(example, Mapping) else {}
        (partial(traced_call(policy), model) if compiled_with else model)(*arguments, **keywords)
    with context(type(model).__name__):
        return network.runnable()
