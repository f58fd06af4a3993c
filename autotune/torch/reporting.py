"""`summary`: who ran each convolution of a model, and why."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from autotune.layers.network import TRANSPOSED_3D
from autotune.torch import private
from autotune.torch.conversion import MODULES, check_module, tuned_layer_of
from autotune.torch.verdicts import NOT_RUN, Verdict, sites_of


def summary(model: nn.Module) -> list[dict[str, Any]]:
    """A dict for each convolution of a converted or compiled model: who ran it in its latest call, and why."""
    check_module(model)
    rows, seen = [], set[int]()
    for name, module, tensors in tensors_of(private.uncompiled(model)):
        sites = [site for tensor in tensors if id(tensor) not in seen for site in sites_of(tensor)]
        found = [_row(site.name if site.source is None else name, site.verdict()) for site in sites]
        if layer := tuned_layer_of(module):
            found = [_row(name, layer.latest.verdict())]
        elif not found and isinstance(module, (*MODULES, nn.ConvTranspose3d)) and id(module.weight) not in seen:
            found = [_row(name, NOT_RUN if isinstance(module, MODULES) else Verdict(TRANSPOSED_3D))]
        seen.update(map(id, tensors))
        rows += found
    return rows


def tensors_of(model: nn.Module) -> Iterator[tuple[str, nn.Module, list[Tensor]]]:
    """Each module with its name and its own dense tensors, which include those of its parametrisations."""
    for name, module in model.named_modules():
        if "parametrizations" not in name.split("."):
            inner = private.children_of(module).get("parametrizations", nn.Module()).parameters()
            own = *module.parameters(recurse=False), *module.buffers(recurse=False), *vars(module).values(), *inner
            dense = [one for one in own if isinstance(one, Tensor) and one.layout == torch.strided]
            yield name or type(module).__name__, module, dense


def _row(name: str, verdict: Verdict) -> dict[str, Any]:
    problem, choice, times = verdict.problem, verdict.choice, verdict.times
    return {
        "name": name,
        "runner": verdict.runner,
        "reason": verdict.reason,
        "fused": list(verdict.fused),
        "shape": problem and problem.shape(),
        "precision": problem and problem.precision,
        "layout": problem and problem.layout,
        "algorithm": choice and choice.algorithm.name,
        "source": choice and choice.source,
        "time_us": times and times.ours_us,
        "pytorch_us": times and times.theirs_us(),
    }
