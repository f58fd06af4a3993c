"""The sides of `benchmarks.models`. Each lives in a process of its own, with the same model and input."""

import copy
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from unittest import mock

import torch

import autotune.torch
from autotune.devices import device_of
from autotune.graph.partition import Times
from autotune.problems.precisions import PRECISIONS
from autotune.torch import private, rival
from autotune.torch.options import Options
from autotune.torch.places import OnCard, place_for
from benchmarks.contender import TORCH_DEVICE, wall_clock_us
from benchmarks.floors import floors_us, work_of
from benchmarks.pytorch import graph_us
from benchmarks.torch_networks import network

#: The error is measured on this many images of the batch, and a sample of the wall clock has this many calls.
CHECKED_IMAGES, CALLS = 2, 40
#: The workers that each contender builds with. All contenders build at once, and each worker takes memory on the card.
BUILDERS = 2


class Case(NamedTuple):
    model: str
    precision: str
    batch: int

    def __str__(self) -> str:
        return f"{self.model}, {self.precision}, batch {self.batch}"


class Result(NamedTuple):
    #: The wall time of a call in a loop, and the device's time for a replay of one from the user's CUDA graph.
    call_us: float
    replay_us: float | None
    error: float
    remark: str = ""
    #: A line for each layer.
    layers: tuple[str, ...] = ()


class Eager:
    """Its methods are called in this order. Only `race` and `measure` have the card to themselves."""

    #: The features of the device that we must do without.
    without: ClassVar[tuple[str, ...]] = ()
    can_be_captured = TORCH_DEVICE == "cuda"

    def __init__(self, case: Case) -> None:
        torch.set_grad_enabled(False)
        torch.backends.cudnn.allow_tf32 = case.precision == "tf32"
        # These are the layouts in which PyTorch is faster.
        is_planar = case.precision == "fp32" and TORCH_DEVICE == "cuda"
        memory_format = torch.contiguous_format if is_planar else torch.channels_last
        kind = {"dtype": getattr(torch, PRECISIONS[case.precision].storage), "memory_format": memory_format}
        model, shape = network(case.model, TORCH_DEVICE)
        self._case, self._model = case, model.to(**kind)
        self._x, self._fast = torch.randn(case.batch, *shape, device=TORCH_DEVICE).to(**kind), self._model
        torch.backends.cudnn.benchmark = True
        mock.patch("autotune.devices.building.builder_count", return_value=BUILDERS).start()

    def build(self) -> None:
        """Leaves all of our kernels and their checks in the caches on disk."""

    def race(self) -> None:
        """Times each layer beside PyTorch's kernel. The answers are cached."""

    def compile(self) -> None:
        """Makes the function that is timed."""

    def measure(self) -> Result:
        call, wait = partial(self._fast, self._x), torch.cuda.synchronize if TORCH_DEVICE == "cuda" else lambda: None
        output = call()
        call_us = wall_clock_us([call] * CALLS, wait, passes=7) / CALLS
        replay_us = graph_us([call], 1) if self.can_be_captured else None
        torch.backends.cudnn.benchmark = False
        exact = copy.deepcopy(self._model).double()(self._x[:CHECKED_IMAGES].double())
        return Result(call_us, replay_us, float((output[:CHECKED_IMAGES].to(exact) - exact).norm() / exact.norm()))


class NotYet(Exception):
    """Stops a call between its compilation and its first run, in which cuDNN and Triton time their kernels."""


class Inductor(Eager):
    _may_run = False

    def compile(self) -> None:
        private.inductor_config.freezing = True

        def backend(module: Any, inputs: Any) -> Callable[..., Any]:
            compiled = private.compile_fx(module, inputs)

            def run(*arguments: Any) -> Any:
                if not self._may_run:
                    raise NotYet
                return compiled(*arguments)

            return run

        self._fast = torch.compile(self._model, backend=backend, fullgraph=True)
        with suppress(NotYet):
            self._fast(self._x)

    def measure(self) -> Result:
        self._may_run = True
        result = super().measure()
        arithmetic_us, layers_us = floors_us(work_of(self._model, self._x), self._case.precision)
        return result._replace(remark=f"floor {arithmetic_us:,.0f}, layer by layer {layers_us:,.0f}")


class Backend(Eager):
    def _sped_up(self) -> Any:
        return torch.compile(self._model, backend="autotune")

    def build(self) -> None:
        withhold(self.without)
        with mock.patch.object(rival, "times", return_value=Times(0, lambda: 1)) as untimed:
            self._sped_up()(self._x)
        self._races = list(untimed.call_args_list)
        torch.compiler.reset()

    def race(self) -> None:
        for arguments, keywords in self._races:
            rival.times(*arguments, **keywords).theirs_us()

    def compile(self) -> None:
        self._fast = self._sped_up()
        self._fast(self._x)

    def measure(self) -> Result:
        result, rows, lines = super().measure(), autotune.torch.summary(self._fast), []
        for row in rows:
            times = f"{row['time_us']:.1f} us, PyTorch {row['pytorch_us']:.1f} us" if row["time_us"] else row["reason"]
            lines.append(f"{row['name']}: {row['runner']}, {row['algorithm']} ({row['source']}), {times}")
        ours = sum(row["runner"] == "autotune" for row in rows)
        return result._replace(remark=f"{ours} of {len(rows)} layers", layers=tuple(lines))


class Frozen(Backend):
    def _sped_up(self) -> Any:
        return torch.compile(self._model, backend="autotune", options={"freezing": True})


class HeldToMmaSync(Backend):
    without = ("wgmma",)


class Converted(Backend):
    def _sped_up(self) -> Any:
        return autotune.torch.convert(self._model, precision=self._case.precision)


class Onnx(Backend):
    """`autotune.Model` on PyTorch's tensors. They are float32 in NCHW at any precision."""

    can_be_captured = False

    def build(self) -> None:
        self._x = self._x.float().contiguous()
        model = copy.deepcopy(self._model).to("cpu", torch.float32, memory_format=torch.contiguous_format)
        with tempfile.TemporaryDirectory() as folder:
            torch.onnx.export(model, (self._x.cpu(),), file := Path(folder, "model.onnx"), dynamo=False)
            self._fast, self._races = autotune.Model(file, precision=self._case.precision), []

    def compile(self) -> None:
        self._fast(self._x)

    def measure(self) -> Result:
        return Eager.measure(self)._replace(remark=f"{len(self._fast.summary())} steps")


CONTENDERS = {"Inductor": Inductor, "eager": Eager, "backend": Backend, "freezing": Frozen}
CONTENDERS |= {"mma.sync": HeldToMmaSync, "convert": Converted, "Model": Onnx}


def withhold(without: tuple[str, ...]) -> None:
    """From now on this process's card lacks those features."""
    if isinstance(found := place_for(torch.empty(0, device=TORCH_DEVICE).device, Options()), OnCard):
        facts = (device := device_of(found.card.gpu.opencl)).facts
        features = tuple(name for name in facts.features if name not in without)
        name = " without ".join([facts.name, *without])  # No winners ship for such a card.
        found.device = found.card.device = replace(device, facts=replace(facts, name=name, features=features))
