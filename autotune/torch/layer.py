"""What the operator keeps for each layer. A warm call is little more than `Binding.run`."""

import threading
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyopencl as cl
import torch
from torch import Tensor

from autotune.common.documents import context
from autotune.common.errors import AutotuneError, InputError, NotTunedError
from autotune.layers.pruning import sparsity_of
from autotune.plans.outcome import Failure
from autotune.problems.convolution import Problem
from autotune.runtime import recording
from autotune.runtime.choosing import LayerChoices
from autotune.runtime.convolution import device_failed, remember
from autotune.torch import rival, streams
from autotune.torch.assigning import Assignment, Call, assign
from autotune.torch.problems import Geometry, allows_tf32, layout_of, padded_input, problem_of
from autotune.torch.settings import Settings, memory_format_of
from autotune.torch.weights import prepared_weights

#: How many layers are kept ready, and how many kinds of input for each.
MAX_LAYERS, MAX_INPUTS = 4096, 256

#: First uses take turns, so that none disturbs the timing of another.
_first_use = threading.RLock()


class TunedLayer:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.place = settings, f"layer {settings.name!r}"
        #: Who ran its latest call.
        self.latest: Assignment | None = None
        self._bindings: dict[Hashable, Binding] = {}
        self._choices = LayerChoices()

    def binding(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, *geometry: Any
    ) -> "Binding":
        """From the operator's arguments."""
        stride, padding, dilation, groups, output_padding, padding_mode = geometry
        tf32 = self.settings.compiled and allows_tf32(x.device)
        key = (
            *(x.shape, x.stride(), x.dtype, x.device, weight.shape, weight.stride(), weight.device),
            *(None if bias is None else bias.shape, residual is None, *stride, *padding, *dilation, groups, tf32),
            *(*output_padding, padding_mode),
        )
        if found := self._bindings.get(key):
            return found
        if streams.is_capturing(x.device):
            raise AutotuneError(
                f"{self.place} has not yet run on such an input, and cannot build and check its kernels inside a "
                "CUDA graph; call the model once before capturing it"
            )
        with context(self.place), _first_use:
            _check_operands(x, weight, bias, Geometry(*geometry))
            problem = self._problem(x, weight, Geometry(*geometry), tf32)
            operands = {"has_bias": bias is not None, "has_residual": residual is not None}
            assignment = self._assign(Call(problem=problem, device=x.device, settings=self.settings, **operands))
            return remember(self._bindings, key, Binding(self, assignment, problem, x), MAX_INPUTS)

    def _assign(self, call: Call) -> Assignment:
        try:
            return assign(call, self._choices)
        except NotTunedError:
            for problem in self._substitutes(call.problem):
                with suppress(NotTunedError):
                    return assign(replace(call, problem=problem), self._choices)
            raise

    def _substitutes(self, problem: Problem) -> list[Problem]:
        """The other problems whose tuned results can serve, with a copy of the input."""
        found = [problem]
        if (
            not problem.pads_with_zeros and problem.kind == "2-D"
        ):  # The first release tuned such a layer on a padded copy.
            found.append(
                replace(problem, axes=tuple(replace(a, size=a.padded, before=0, after=0) for a in problem.axes))
            )
        if self.settings.options.layout is None and problem.layout != "nchw":  # `autotune run` tunes NCHW by default.
            found += [replace(one, layout="nchw") for one in found]
        return found[1:]

    def _problem(self, x: Tensor, weight: Tensor, geometry: Geometry, tf32: bool) -> Problem:
        options = self.settings.options
        layout = options.layout or layout_of(x, weight, geometry.padding_mode)
        problem = problem_of(x.shape, weight.shape, geometry, options.precision_of(x.dtype, tf32=tf32), layout)
        if not problem.can_skip_zeros:
            return problem
        # No kernel depends on where the zeros are, so later edits can change only how well this one suits.
        kept = (weight.detach().to(x.dtype) != 0).reshape(problem.weights_shape)
        return replace(problem, sparsity=sparsity_of(kept.numpy(force=True)))


class Binding:
    """How a layer serves operands of one shape, layout and type."""

    def __init__(self, layer: TunedLayer, assignment: Assignment, asked: Problem, x: Tensor) -> None:
        problem = assignment.problem
        assert problem
        self._layer, self._problem, self.assignment = layer, problem, assignment
        self._copy_for = None if asked.padding == problem.padding else asked
        self._shape = problem.batch, problem.out_channels, *problem.output_size
        self._format = memory_format_of(problem.layout, len(self._shape))
        self._is_ready = not self._copy_for and x.is_contiguous(memory_format=self._format)
        self._strides, self._output_strides = (
            torch.empty(self._shape, device="meta", memory_format=memory_format_of(layout, len(self._shape))).stride()
            for layout in (problem.layout, asked.layout)
        )
        self._dtype, self._empty = x.dtype, streams.allocator(x.device)

    def run(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, prepared: Any = None
    ) -> Tensor:
        """`prepared` saves looking up the prepared form of these weights."""
        assignment = self._layer.latest = self.assignment
        if recording.open_records and assignment.choice:
            recording.note(assignment.choice)
        if not self._is_ready:
            x = (padded_input(x, self._copy_for) if self._copy_for else x).contiguous(memory_format=self._format)
        if residual is not None:
            if (residual.shape, residual.dtype, residual.device) != (self._shape, x.dtype, x.device):
                raise InputError(f"{self._layer.place}: the residual must have the output's shape, type and device")
            residual = residual.contiguous(memory_format=self._format)
        if (kernels := assignment.kernels) is None:
            y = rival.epilogue(rival.convolution(self._problem, x, weight, bias), residual, self._layer.settings)
            strides = y.stride()
        else:
            y = self._empty(self._shape, strides := self._strides, self._dtype)
            try:
                kernels.run(x, residual, prepared or prepared_weights(kernels, weight, bias), y)
            except (cl.Error, Failure) as error:
                raise device_failed(error) from error
        if strides != self._output_strides:
            return self._empty(self._shape, self._output_strides, self._dtype).copy_(y)
        return y


def _check_operands(x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry) -> None:
    if (x.dim(), weight.dim()) not in ((4, 3), (4, 4), (5, 5)):
        raise InputError(f"it cannot convolve an input of shape {list(x.shape)} with weights of {list(weight.shape)}")
    _, filters = geometry.channels(weight.shape)
    if bias is not None and bias.shape != (filters,):
        raise InputError(f"its bias must have one value for each of {filters} filters, not {list(bias.shape)}")
    if weight.device != x.device:
        raise InputError(f"its input is on {x.device} and its weights are on {weight.device}; move one of them")


#: By their settings, as JSON.
tuned_layers: dict[str, TunedLayer] = {}


def layer_for(settings: str) -> TunedLayer:
    return tuned_layers.get(settings) or new_layer(settings)


def new_layer(settings: str) -> TunedLayer:
    """It replaces any layer with these settings, whose choices may be from before the latest tuning."""
    return remember(tuned_layers, settings, TunedLayer(Settings.from_json(settings)), MAX_LAYERS)
