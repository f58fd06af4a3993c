"""`summary`."""

from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor, nn

from autotune.layers.network import TRANSPOSED_3D
from autotune.torch.assigning import Assignment
from autotune.torch.backend.tracking import layers_of
from autotune.torch.layer import tuned_layers
from autotune.torch.modules import check_module, tuned_of, uncompiled

NOT_RUN = Assignment("it has not run through convert or the autotune backend yet")


def summary(model: nn.Module) -> list[dict[str, Any]]:
    """A dict for each convolution of a converted or compiled model: who ran it in its latest call, and why."""
    check_module(model)
    rows, seen = [], set[int]()
    for name, module in uncompiled(model).named_modules():
        if "parametrizations" in name.split("."):  # Their tensors count as those of the module above.
            continue
        name = name or type(module).__name__
        found = list(_compiled_rows(name, module, seen))
        if tuned := tuned_of(module):
            assignment = _latest(tuned.settings)
            found = [_row(name, assignment, assignment.fused)]
        elif not found and isinstance(module, nn.modules.conv._ConvNd) and id(module.weight) not in seen:
            found = [_row(name, Assignment(TRANSPOSED_3D) if isinstance(module, nn.ConvTranspose3d) else NOT_RUN)]
        rows += found
    return rows


def _compiled_rows(name: str, module: nn.Module, seen: set[int]) -> Iterator[dict[str, Any]]:
    parametrized = module.parametrizations.parameters() if "parametrizations" in module._modules else ()
    for tensor in (*module._parameters.values(), *module._buffers.values(), *vars(module).values(), *parametrized):
        if isinstance(tensor, Tensor) and id(tensor) not in seen and (layers := layers_of(tensor)):
            seen.add(id(tensor))
            for layer in layers:
                assignment = _latest(layer.outcome) if isinstance(layer.outcome, str) else layer.outcome
                yield _row(layer.name if layer.source is None else name, assignment, layer.fused)


def _latest(settings: str) -> Assignment:
    layer = tuned_layers.get(settings)
    return (layer and layer.latest) or NOT_RUN


def _row(name: str, assignment: Assignment, fused: Sequence[str] = ()) -> dict[str, Any]:
    problem, choice, times = assignment.problem, assignment.choice, assignment.times
    return {
        "name": name,
        "runner": None if assignment is NOT_RUN else "autotune" if assignment.kernels else "pytorch",
        "reason": assignment.reason,
        "fused": list(fused),
        "shape": problem and problem.shape(),
        "precision": problem and problem.precision,
        "layout": problem and problem.layout,
        "algorithm": choice and choice.algorithm.name,
        "source": choice and choice.source,
        "time_us": times and times.ours_us,
        "pytorch_us": times and times.pytorch_us,
    }
