"""`conv2d` and `Conv2d`, and what they share with the transposed and the 3-D convolution."""

import copy
import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, TypeVar

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array

from autotune.algorithms.builder import CONSTANTS, ceil_div
from autotune.common import paths
from autotune.common.errors import DeviceError, InputError, unknown
from autotune.layers import problem_from
from autotune.layers.fields import integer
from autotune.layers.pruning import sparsity_of
from autotune.migrations import pickles
from autotune.plans.outcome import Failure
from autotune.plans.plan import Buffer, Launch, Plan, Role
from autotune.problems.convolution import PADDING_MODES, Problem, size_fields
from autotune.problems.epilogue import ActivationName, Epilogue, Residual, activation_named
from autotune.problems.limits import Limits
from autotune.problems.operand import LAYOUTS
from autotune.problems.precisions import BUDGETS, precisions_for
from autotune.problems.quantized import BYTE_TYPES, Quantization
from autotune.problems.tunable import DENSE
from autotune.runners.opencl.executable import Bindings
from autotune.runtime import arrays, forks, recording
from autotune.runtime.arrays import Tensor
from autotune.runtime.bound_plan import BoundPlan
from autotune.runtime.choosing import LayerChoices, checked_choice
from autotune.runtime.placement import Placement
from autotune.runtime.queues import LoadedPlan, QueueContext
from autotune.runtime.saving import Saved, db_argument

Sizes = int | Sequence[int]
Kind = TypeVar("Kind", NDArray[Any], Array)
Key = TypeVar("Key")
Value = TypeVar("Value")

#: How many input shapes, and how many layouts of its weights, a `Conv2d` keeps ready.
MAX_SHAPES, MAX_PREPARED = 256, 8


class Keywords(TypedDict, total=False):
    """The keyword arguments of `Conv2d`, but for `padding_mode`."""

    activation: ActivationName
    layout: str
    precision: str | None
    max_workspace: int | None
    max_error: float | None
    portable: bool
    exact: bool
    device: int | str | None
    db: str | os.PathLike[str] | None


class Convolution(ABC):
    """The arguments and the call. Subclasses differ in when they prepare the weights."""

    _prepares_in_each_call: bool
    _axes = 2
    #: Only a transposed convolution has one.
    _output_padding: Sizes | None = None

    def __init__(
        self,
        w: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        padding_mode: str = "zeros",
        activation: ActivationName = None,
        layout: str = "nchw",
        precision: str | None = None,
        max_workspace: int | None = None,
        max_error: float | None = None,
        portable: bool = False,
        exact: bool = False,
        device: int | str | None = None,
        db: str | os.PathLike[str] | None = None,
        quantization: Quantization | None = None,
    ) -> None:
        if quantization is not None and not isinstance(quantization, Quantization):
            raise InputError(f"quantization must be an autotune.Quantization, not {quantization!r:.60}")
        arrays.check_tensor("w", w, 2 + self._axes, np.dtype(np.int8) if quantization else None)
        filters, _ = self._channels(w.shape, groups)
        bias_type = np.dtype(np.int32) if quantization else w.dtype
        if bias is not None:
            arrays.check_tensor("bias", bias, 1, bias_type)
            if bias.shape != (filters,):
                raise InputError(f"bias must have one value for each of {filters} filters, not {bias.shape[0]}")
        self._activation, self._constants = activation_named(activation)
        self._activation_name = copy.copy(activation)
        if layout not in (layouts := LAYOUTS if self._axes == 2 else LAYOUTS[:2]):
            raise unknown("layout", layout, layouts)
        if padding_mode not in PADDING_MODES:
            raise unknown("padding_mode", padding_mode, PADDING_MODES)
        self._precision = _precision_of(w.dtype, precision)
        self._weights, self._bias = w, np.zeros(filters, bias_type) if bias is None else bias
        if not self._prepares_in_each_call:  # It keeps copies, which the caller cannot change.
            self._weights, self._bias = np.array(arrays.on_host(w)), np.array(arrays.on_host(self._bias))
        self._quantization = quantization
        #: What the kernels take as their bias.
        self._packed_bias = quantization.packed(arrays.on_host(self._bias)) if quantization else self._bias
        self._fields = copy.deepcopy({"stride": stride, "padding": padding, "dilation": dilation, "groups": groups})
        self._fields["padding_mode"] = padding_mode
        if self._output_padding is not None:
            self._fields |= {"transposed": True, "output_padding": copy.deepcopy(self._output_padding)}
        self._layout, self._limits, self._exact = layout, Limits(max_workspace, max_error, portable), exact
        self._dimensions = 2 + self._axes + (layout == "nc4hw4")
        # Looking for zeros in every call would mean waiting for the device.
        is_dense = self._prepares_in_each_call or self._output_padding is not None or self._axes == 3 or quantization
        self._sparsity = DENSE if is_dense else sparsity_of(arrays.on_host(self._weights))
        self._device, self._db, self._has_own_db = device, paths.database(db), bool(db)
        self._placement = Placement(device)
        #: By the input's queue (None for NumPy), its shape and type, and whether there is a residual.
        self._bound_plans: dict[tuple[cl.CommandQueue | None, tuple[int, ...], np.dtype[Any], bool], BoundPlan] = {}
        self._last_dtype = np.dtype(quantization.likely_input_type) if quantization else w.dtype
        self._prepared: dict[tuple[QueueContext, tuple[Launch, ...], tuple[Buffer, ...]], Bindings] = {}
        self._last_queue: cl.CommandQueue | None = None
        self._choices = None if self._prepares_in_each_call else LayerChoices()

    def __call__(self, x: Kind, out: Kind | None = None, *, residual: Kind | None = None) -> Kind:
        """activation(convolution + bias + residual)"""
        adds = residual is not None
        try:
            if isinstance(x, Array):
                if x.queue is None:
                    raise InputError("x has no queue; give it one with x.with_queue(queue)")
                bound = self._bound_plans.get((x.queue, x.shape, x.dtype, adds))
                if bound is None:
                    self._check_input(x)
                context = bound.context if bound and not forks.after_start else self._placement.queue_context(x.queue)
                with context.lock:
                    bound = bound or self._bind(context, x.shape, x.dtype, adds)
                    result = bound.on_device(x, out, residual)
            else:
                self._check_input(x)
                context = self._placement.queue_context(None)
                with context.lock:
                    bound = self._bound_plans.get((None, x.shape, x.dtype, adds))
                    bound = bound or self._bind(context, x.shape, x.dtype, adds)
                    result = bound.on_host(x, out, residual)
        except (cl.Error, Failure) as error:
            raise device_failed(error) from error
        if recording.open_records:
            recording.note(bound.choice)
        return result

    @abstractmethod
    def _load(self, context: QueueContext, plan: Plan) -> tuple[LoadedPlan, Bindings]:
        """The kernels, and the bias and weights in the forms that they read."""

    def _channels(self, weights: tuple[int, ...], groups: object) -> tuple[int, int]:
        """The output's channels, and those of one group of the input, from the weights' shape."""
        if self._output_padding is None:
            return weights[0], weights[1]
        if (count := integer("groups", groups)) < 1 or weights[0] % count:
            raise InputError(
                f"groups ({count}) must divide the {weights[0]} channels of w, which is [C, K / groups, R, S]"
            )
        return weights[1] * count, weights[0] // count

    def _check_input(self, x: Tensor) -> None:
        dtype = self._weights.dtype
        if self._quantization:
            arrays.check_array("x", x)
            if (dtype := x.dtype).name not in BYTE_TYPES:
                raise InputError(f"x is {dtype}, and a quantised layer takes uint8 or int8; quantise it")
        arrays.check_tensor("x", x, self._dimensions, dtype)

    def _bind(
        self, context: QueueContext, shape: tuple[int, ...], dtype: np.dtype[Any], adds_residual: bool
    ) -> BoundPlan:
        """Chooses and loads the kernels for an input's shape. The queue's lock is held."""
        queue = self._last_queue = None if context.private else context.queue
        epilogue = Epilogue(self._activation, Residual.BEFORE if adds_residual else Residual.NONE)
        choice = checked_choice(
            dataclasses.replace(self._problem(shape, dtype), epilogue=epilogue),
            context.device,
            self._limits,
            self._db,
            context.opencl,
            exact=self._exact,
            preparing=self._prepares_in_each_call,
            layer=self._choices,
        )
        kernels, weights = self._load(context, choice.plan)
        bound = BoundPlan(context, choice, kernels, {**weights, CONSTANTS.name: bytes(self._constants)})
        self._last_dtype = dtype
        return remember(self._bound_plans, (queue, shape, dtype, adds_residual), bound, MAX_SHAPES)

    def _problem(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Problem:
        filters, channels = self._channels(self._weights.shape, self._fields["groups"])
        if self._layout == "nc4hw4":  # Only the weights tell how many of the last four lanes are channels.
            batch, quads, height, width, lanes = shape
            total = channels * integer("groups", self._fields["groups"])
            if (quads, lanes) != (ceil_div(total, 4), 4):
                raise InputError(
                    f"w takes {total} channels, so in layout nc4hw4 x must have the shape "
                    f"(N, {ceil_div(total, 4)}, H, W, 4), not {shape}"
                )
            shape = batch, total, height, width
        in_channels, size = (shape[-1], shape[1:-1]) if self._layout == "nhwc" else (shape[1], shape[2:])
        fields: dict[str, object] = {"batch": shape[0], "in_channels": in_channels, **size_fields(size)}
        fields = {**fields, **self._fields, "out_channels": filters, "kernel": self._weights.shape[2:]}
        fields.update(self._quantization.types(dtype.name) if self._quantization else {})
        problem = problem_from(fields, precision=self._precision, layout=self._layout)
        if problem.group_channels != channels:
            raise InputError(
                f"x has {problem.in_channels} channels in layout {self._layout}, but w takes {channels} for each "
                f"of {problem.groups} group(s); check the layout and the groups"
            )
        return dataclasses.replace(problem, sparsity=self._sparsity) if self._sparsity != DENSE else problem

    def _prepare(self, context: QueueContext, kernels: LoadedPlan, storage: Callable[[Buffer], Any]) -> Bindings:
        prepared = {buffer.name: storage(buffer) for buffer in kernels.plan.buffers if buffer.role == Role.PREPARED}
        weights, bias = self._weights, self._packed_bias
        if context.private:  # Arrays of the caller's own context cannot be used on it.
            weights, bias = arrays.on_host(weights), arrays.on_host(bias)
        given = {"weights": arrays.on_device("w", weights, context), "bias": arrays.on_device("bias", bias, context)}
        if foreign := context.foreign(arrays.events_of(weights, bias)):
            cl.enqueue_barrier(context.queue, foreign)
        kernels.prepare({**given, **prepared})
        return {**given, **prepared}


class Conv2d(Convolution, Saved):
    """A convolution whose weights are copied and prepared once. It takes the arguments of `conv2d`."""

    __module__ = "autotune"
    _prepares_in_each_call = False
    _migrated = staticmethod(pickles.convolution_arguments)

    def selection(self, shape: Sequence[int]) -> dict[str, Any]:
        """What serves inputs of this shape, with the fields of `autotune best --json`."""
        if not isinstance(shape, list | tuple) or len(shape) != self._dimensions:
            raise InputError(f"shape must be the {self._dimensions} sizes of x, not {shape!r:.60}")
        queue, inputs = self._last_queue, (tuple(shape), self._last_dtype)
        context = self._placement.queue_context(queue)
        with context.lock:
            bound = self._bound_plans.get((queue, *inputs, False)) or self._bound_plans.get((queue, *inputs, True))
            return (bound or self._bind(context, *inputs, False)).choice.report(None)

    def _arguments(self) -> dict[str, Any]:
        geometry = {name: value for name, value in self._fields.items() if name != "transposed"}
        return {
            **{"w": self._weights, "bias": self._bias, **geometry, "activation": self._activation_name},
            **{"layout": self._layout, "precision": self._precision, **vars(self._limits), "exact": self._exact},
            **{"device": self._device, "db": db_argument(self._db if self._has_own_db else None)},
            **({"quantization": self._quantization} if self._quantization else {}),
        }

    def _load(self, context: QueueContext, plan: Plan) -> tuple[LoadedPlan, Bindings]:
        # Input shapes share the prepared weights where they are made in the very same way.
        used = tuple(buffer for buffer in plan.buffers if any(buffer.name in step.arguments for step in plan.prepare))
        kernels, key = LoadedPlan(context, plan), (context, plan.prepare, used)
        if bindings := self._prepared.get(key):
            return kernels, bindings
        return kernels, remember(self._prepared, key, self._prepare(context, kernels, context.storage), MAX_PREPARED)


class SingleCall(Convolution):
    _prepares_in_each_call = True

    def __call__(self, x: Kind, out: Kind | None = None, *, residual: Kind | None = None) -> Kind:
        if isinstance(out, Array):
            arrays.check_tensor("out", out, self._dimensions, out.dtype if self._quantization else None)
            arrays.check_apart(out, w=self._weights, bias=self._bias)
        return super().__call__(x, out, residual=residual)

    def _load(self, context: QueueContext, plan: Plan) -> tuple[LoadedPlan, Bindings]:
        kernels = context.common_kernels(plan)
        return kernels, self._prepare(context, kernels, context.shared_storage)


def conv2d(
    x: Kind,
    w: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    padding_mode: str = "zeros",
    activation: ActivationName = None,
    layout: str = "nchw",
    precision: str | None = None,
    max_workspace: int | None = None,
    max_error: float | None = None,
    portable: bool = False,
    exact: bool = False,
    device: int | str | None = None,
    db: str | os.PathLike[str] | None = None,
    quantization: Quantization | None = None,
    out: Kind | None = None,
    residual: Kind | None = None,
) -> Kind:
    """The arithmetic of `torch.nn.functional.conv2d`, by the best known kernel. It never starts a search.

    The result is activation(convolution + bias + residual), where `residual` has the output's shape.
    `w` is [K, C / groups, R, S] in every layout. A NumPy `x` gives a NumPy array, and a PyOpenCL one gives
    an array on the same queue without waiting. The weights are prepared in every call: see `Conv2d`.

    With a `quantization` it is ONNX's QLinearConv: `x` is uint8 or int8, `w` is int8, and `bias` is int32.
    """
    convolution = SingleCall(
        *(w, bias, stride, padding, dilation, groups),
        padding_mode=padding_mode,
        activation=activation,
        layout=layout,
        precision=precision,
        max_workspace=max_workspace,
        max_error=max_error,
        portable=portable,
        exact=exact,
        device=device,
        db=db,
        quantization=quantization,
    )
    return convolution(x, out, residual=residual)


def _precision_of(dtype: np.dtype[Any], asked: str | None) -> str:
    allowed = precisions_for(dtype.name)
    if asked is not None and asked not in list(BUDGETS):
        raise unknown("precision", asked, BUDGETS)
    if asked not in (None, *allowed):
        raise InputError(f"precision {asked} does not take {dtype} tensors; convert them, or use {allowed[0]}")
    return asked or allowed[0]


def device_failed(error: Exception) -> DeviceError:
    return DeviceError(f"the device failed ({error}); check its free memory and its driver")


def remember(memory: dict[Key, Value], key: Key, value: Value, limit: int) -> Value:
    """Adds to a dict, and drops its oldest entries past a limit."""
    memory[key] = value
    for oldest in list(memory)[:-limit]:
        memory.pop(oldest, None)
    return value
