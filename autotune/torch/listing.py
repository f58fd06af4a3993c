"""`layers`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from autotune.common.documents import context
from autotune.layers import Layer
from autotune.layers.native import spelled_out
from autotune.layers.network import Network, Unsupported
from autotune.problems.convolution import Problem
from autotune.torch import backend
from autotune.torch.backend.memory_format import layout_for_graph
from autotune.torch.modules import check_module, is_stock, named, uncompiled, uninstalled
from autotune.torch.problems import (
    Geometry,
    allows_tf32,
    as_images,
    autocast_type,
    can_absorb,
    geometry_of_call,
    is_convolution,
    layout_of,
    problem_of,
    refusal,
    with_padding,
)
from autotune.torch.settings import Options


def layers(model: nn.Module, example: Any) -> list[Layer]:
    """The convolutions that `model` performs on `example`, for `autotune.tune`, with a warning for any left out.

    They have the layout and the precision that `convert` would run them in or, if `model` was compiled with this
    backend, that it does. `example` is the model's input, a tuple of its arguments, or a dict of its keywords.
    The model is not changed.
    """
    check_module(model)
    compiled_with, model = backend.options_of(model), uncompiled(model)
    recorder = _Recorder(type(model).__name__, compiled_with)
    with uninstalled(model), ExitStack() as undo:  # A converted model would hide its calls.
        for name, module in model.named_modules():
            undo.callback(setattr, module, "training", module.training)
            module.training = False  # Or its normalisations would learn from the example.
            if is_stock(module):
                recorder.stock.add(name or type(model).__name__)
            if name:
                undo.enter_context(module.register_forward_pre_hook(partial(recorder.enter, name)))
                undo.enter_context(module.register_forward_hook(recorder.leave))
        with torch.no_grad(), torch.compiler.set_stance("force_eager"), recorder:
            if isinstance(example, Mapping):
                model(**example)
            else:
                model(*example if isinstance(example, tuple) else [example])
    with context(type(model).__name__):
        return recorder.network.runnable()


class _Recorder(TorchFunctionMode):  # type: ignore[misc]
    """Inside it, each call of a convolution function becomes a layer of `network`."""

    def __init__(self, name: str, compiled_with: Options | None) -> None:
        super().__init__()
        self.network, self._running, self._compiled_with = Network(), [name], compiled_with
        self._places: dict[tuple[str, Problem], int] = {}
        self._graph_layout: str | None = None
        #: The names of the modules whose `padding_mode` reaches the kernels after `convert`.
        self.stock: set[str] = set()
        self._paddings: WeakIdKeyDictionary = WeakIdKeyDictionary()

    def enter(self, name: str, *_: object) -> None:
        self._running.append(name)

    def leave(self, *_: object) -> None:
        self._running.pop()

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if function is functional.pad:
            self._note_padding(result, *args, **kwargs or {})
        elif is_convolution(function):
            with self.network.reading(self._running[-1]):
                if reason := refusal(function):
                    raise Unsupported(reason)
                x, weight, _, *rest = named(function, args, kwargs or {}).values()
                self._add(self._running[-1], x, weight, geometry_of_call(function, weight.shape[2:], rest))
        return result

    def _note_padding(self, result: Tensor, _: Tensor, pad: Sequence[int], mode: str = "constant", **__: Any) -> None:
        """Keeps a padding that our kernels would do themselves. PyTorch hands `mode` on as a keyword."""
        if mode in ("reflect", "replicate") if self._compiled_with else self._running[-1] in self.stock:
            self._paddings[result] = pad, mode

    def _add(self, name: str, x: Tensor, weight: Tensor, geometry: Geometry) -> None:
        if not x.numel():
            raise Unsupported("its input is empty")
        problem = self._problem(as_images(x.to(autocast_type(x)), weight), weight, geometry)
        if x in self._paddings and can_absorb(geometry, weight.dim() - 2, self._paddings[x][0]):
            absorbed = with_padding(geometry, *self._paddings[x])
            axes = len(problem.input_size)
            size = (padded - sum(absorbed.padding[axis::axes]) for axis, padded in enumerate(problem.input_size))
            images = problem.batch, problem.in_channels, *size
            problem = problem_of(images, weight.shape, absorbed, problem.precision, problem.layout)
        if (name, problem) in self._places:
            self.network.repeat(self._places[name, problem])
        else:
            weights = None if weight.is_meta else partial(_on_host, weight, problem)
            self.network.add(spelled_out(Layer(name, problem)), weights)
            self._places[name, problem] = len(self.network.layers) - 1

    def _problem(self, images: Tensor, weight: Tensor, geometry: Geometry) -> Problem:
        options = self._compiled_with
        if options is None:
            precision = Options().precision_of(images.dtype)
            return problem_of(images.shape, weight.shape, geometry, precision, layout_of(images, weight))
        precision = options.precision_of(images.dtype, tf32=allows_tf32(images.device))
        self._graph_layout = self._graph_layout or layout_for_graph(images, weight, options)
        # In a graph, PyTorch has already added the uneven part of a padding to the input.
        before, after = geometry.padding[: len(geometry.stride)], geometry.padding[len(geometry.stride) :]
        padded = *images.shape[:2], *(n + b - a for n, a, b in zip(images.shape[2:], before, after, strict=True))
        return problem_of(padded, weight.shape, geometry._replace(padding=before * 2), precision, self._graph_layout)


def _on_host(weight: Tensor, problem: Problem) -> NDArray[Any]:
    copy = weight.detach().to("cpu", getattr(torch, problem.dtype), copy=True)
    # PyTorch cannot hand bfloat16 to NumPy, but it can hand over the bytes.
    array: NDArray[Any] = copy.contiguous().flatten().view(torch.uint8).numpy()
    return array.view(problem.dtype).reshape(problem.weights_shape)
