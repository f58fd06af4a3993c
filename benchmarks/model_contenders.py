"""The sides of `benchmarks.models`. Each lives in a process of its own, with the same model and input."""

import copy
import dataclasses
import statistics
import tempfile
import timeit
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
import torchvision
from torch._inductor import config
from torch._inductor.compile_fx import compile_fx

import autotune.torch
from autotune.common import paths
from autotune.devices import choose_device
from autotune.graph.operations import Convolution
from autotune.graph.planning import Planner, planned
from autotune.graph.timing import time_planned
from autotune.problems.limits import Limits
from autotune.problems.precisions import BUDGETS, PRECISIONS
from autotune.runtime.choosing import LayerChoices
from autotune.selection import Selector
from autotune.torch.assigning import Assignment, Call, assign
from autotune.torch.backend import compile_graph
from benchmarks.contender import wall_clock_us
from benchmarks.pytorch import graph_us

SIDE = 224
#: The error is measured on this many images of the batch.
CHECKED_IMAGES = 2


class Case(NamedTuple):
    model: str
    precision: str
    batch: int
    mode: str

    @classmethod
    def parse(cls, text: str) -> "Case":
        model, precision, batch, *mode = text.split(":")
        if precision not in BUDGETS or mode not in ([], ["eager"], ["onnx"]):
            raise ValueError(text)
        return cls(model, precision, int(batch), "".join(mode))

    def __str__(self) -> str:
        return f"{self.model}, {self.precision}, batch {self.batch}"


class Result(NamedTuple):
    time_us: float
    error: float
    remark: str = ""
    #: A line for each layer.
    layers: tuple[str, ...] = ()


class Contender(ABC):
    """Its methods are called in this order. Only `race` and `measure` have the card to themselves."""

    name: str

    def __init__(self, case: Case) -> None:
        torch.set_grad_enabled(False)
        torch.backends.cudnn.allow_tf32 = case.precision == "tf32"
        # These are the layouts in which cuDNN is faster.
        memory_format = torch.contiguous_format if case.precision == "fp32" else torch.channels_last
        kind = {"dtype": getattr(torch, PRECISIONS[case.precision].storage), "memory_format": memory_format}
        self._case, self._model = case, with_statistics(case.model).to(**kind)
        self._x = torch.randn(case.batch, 3, SIDE, SIDE, device="cuda").to(**kind)
        self._fast = self._model
        torch.backends.cudnn.benchmark = True

    def build(self) -> None:  # noqa: B027
        """Leaves our kernels and their checks in the caches on disk."""

    def race(self) -> None:  # noqa: B027
        """Times each layer beside PyTorch's kernel. The answers are remembered."""

    def compile(self) -> None:  # noqa: B027
        """It runs nothing."""

    @abstractmethod
    def measure(self) -> Result: ...

    def _error(self, output: Any) -> float:
        torch.backends.cudnn.benchmark = False
        exact = logits(copy.deepcopy(self._model).double()(self._x[:CHECKED_IMAGES].double()))
        return float((logits(output)[:CHECKED_IMAGES].to(exact) - exact).norm() / exact.norm())


class Eager(Contender):
    name = "eager PyTorch"

    def measure(self) -> Result:
        call = partial(self._fast, self._x)
        # Passes are queued ten at a time, so that the host can run ahead of the device as it does in service.
        return Result(wall_clock_us([call] * 10, torch.cuda.synchronize, passes=7) / 10, self._error(call()))


class NotYet(Exception):
    """Stops a call between its compilation and its first run."""


class Inductor(Contender):
    name = "Inductor"
    _backend, _freezing, _may_run = staticmethod(compile_fx), True, False

    def compile(self) -> None:
        config.freezing = self._freezing

        def backend(module: Any, inputs: Any) -> Callable[..., Any]:
            compiled = self._backend(module, inputs)

            def run(*arguments: Any) -> Any:
                if not self._may_run:
                    raise NotYet
                return compiled(*arguments)

            return run

        self._fast = torch.compile(self._model, backend=backend, fullgraph=True)
        with suppress(NotYet):
            self._fast(self._x)

    def measure(self) -> Result:
        self._may_run, call = True, partial(self._fast, self._x)
        output = call()
        return Result(graph_us([call], 4), self._error(output))


class OurOperator(Contender):
    """What the backend and `convert` have in common."""

    def build(self) -> None:
        """The layers are found by a dry run, in which none of our kernels is launched."""
        self._calls: dict[Hashable, Call] = {}

        def note(call: Call, layer: LayerChoices) -> Assignment:
            self._calls[call.problem, call.has_residual, call.settings.activation, call.settings.residual_last] = call
            return Assignment("it is a dry run", call.problem, mock.Mock())

        with (
            mock.patch("autotune.torch.layer.assign", note),
            mock.patch("autotune.torch.backend.take_over.assign", note),
            mock.patch("autotune.torch.backend.compiling.compile_fx", lambda module, *_, **__: module),
        ):
            self.compile()
            with suppress(NotYet):
                self._fast(self._x)
        torch.compiler.reset()
        for call in self._calls.values():
            build_untimed(call)

    def race(self) -> None:
        for call in self._calls.values():
            assign(call, LayerChoices())

    def _with_summary(self, result: Result) -> Result:
        rows, lines = autotune.torch.summary(self._fast), []
        for row in rows:
            times = f"{row['time_us']:.1f} us, PyTorch {row['pytorch_us']:.1f} us" if row["time_us"] else row["reason"]
            lines.append(f"{row['name']}: {row['runner']}, {row['algorithm']} ({row['source']}), {times}")
        ours = sum(row["runner"] == "autotune" for row in rows)
        return result._replace(remark=f"{ours} of {len(rows)} layers", layers=tuple(lines))


class Backend(OurOperator, Inductor):
    name = "backend"
    _backend, _freezing = staticmethod(compile_graph), False

    def measure(self) -> Result:
        return self._with_summary(super().measure())


class Converted(OurOperator, Eager):
    name = "convert"

    def compile(self) -> None:
        self._fast = autotune.torch.convert(self._model, precision=self._case.precision)

    def measure(self) -> Result:
        result = self._with_summary(super().measure())
        host = "; a call costs the host {:.1f} us, and F.conv2d {:.1f} us".format(*self._host_us())
        return result._replace(remark=result.remark + host)

    def _host_us(self) -> tuple[float, float]:
        """Of the first layer that is ours, and of `F.conv2d` on its operands."""
        name = next(row["name"] for row in autotune.torch.summary(self._fast) if row["runner"] == "autotune")
        layer, inputs = self._fast.get_submodule(name), list[Any]()
        with layer.register_forward_pre_hook(lambda _, given: inputs.extend(given)):
            self._fast(self._x)
        operands = inputs[0], layer.weight, layer.bias, layer.stride, layer.padding, layer.dilation, layer.groups
        ours, theirs = (
            statistics.median(timeit.repeat(call, torch.cuda.synchronize, repeat=9, number=100)) * 1e4
            for call in (partial(layer.forward, inputs[0]), partial(torch.nn.functional.conv2d, *operands))
        )
        return ours, theirs


class Onnx(Contender):
    """The Plan of `autotune.Model`, through OpenCL. Its input and output are float32 in NCHW at any precision."""

    name = "Model"

    def build(self) -> None:
        device = choose_device()
        self._input = self._x.float().contiguous().cpu()
        model = copy.deepcopy(self._model).to("cpu", torch.float32, memory_format=torch.contiguous_format)
        with tempfile.TemporaryDirectory() as folder:
            torch.onnx.export(model, (self._input[:1],), file := Path(folder, "model.onnx"), **EXPORT)
            planner = Planner(file, self._case.precision, Limits())
            graph = planner.graph({"x": tuple(self._input.shape)}, device.facts)
        selector = Selector.open(device, Limits(), paths.database(None))
        # The backend builds most of the same programs meanwhile, starting from the first layer.
        for layer in [one for one in reversed(graph.operations) if isinstance(one, Convolution)]:
            selector.select(layer.problem, check=True)
        self._network = planned(graph, selector)

    def measure(self) -> Result:
        steps, timing = self._network.steps, time_planned(self._network, {"x": self._input.numpy()}, choose_device())
        lines = (
            "{name}: {kernel} ({source}), ".format_map(step.report()) + f"{time_us:.1f} us"
            for step, time_us in zip(steps, timing.steps_us, strict=True)
        )
        error = self._error(torch.tensor(timing.outputs[0]))
        return Result(timing.network_us, error, f"{len(steps)} steps", tuple(lines))


EXPORT: dict[str, Any] = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "dynamo": False}
#: For each mode, the peer and then ours.
CONTENDERS: dict[str, tuple[type[Contender], ...]] = {
    "": (Inductor, Backend),
    "onnx": (Inductor, Backend, Onnx),
    "eager": (Eager, Converted),
}


def with_statistics(name: str) -> Any:
    """Random weights, and batch norms that have seen data, or else some models' activations shrink to nothing."""
    torch.manual_seed(0)
    has_backbone = name in torchvision.models.list_models(torchvision.models.segmentation)
    model = torchvision.models.get_model(name, **{"weights_backbone": None} if has_backbone else {}).cuda()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.backends.cudnn.flags(enabled=False):  # It would remember algorithms that it had not searched for.
        model.train()(torch.randn(8, 3, SIDE, SIDE, device="cuda"))
    return model.eval()


def logits(output: Any) -> Any:
    return output["out"] if isinstance(output, dict) else output


def build_untimed(call: Call) -> None:
    untimed = dataclasses.replace(call.settings.options, max_error=BUDGETS[call.problem.precision])
    with suppress(autotune.AutotuneError):  # PyTorch will run it.
        assign(dataclasses.replace(call, settings=dataclasses.replace(call.settings, options=untimed)), LayerChoices())
