"""Runs a Plan on PyTorch's current CUDA stream, in memory from PyTorch's allocator."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from autotune.algorithms.builder import CONSTANTS, round_up
from autotune.devices import device_of
from autotune.plans.plan import Buffer, Role
from autotune.problems.epilogue import RESIDUAL
from autotune.runners.base import Launcher
from autotune.runners.cuda.executable import ALIGNMENT, Executable
from autotune.runners.cuda.gpu import Gpu
from autotune.runners.cuda.runner import CudaRunner
from autotune.selection import Choice
from autotune.torch import streams
from autotune.torch.kernels import Kernels, aligned

#: A CUDA graph holds the addresses of a Plan's constants, and nothing tells when the graph is gone.
_captured: set["CudaKernels"] = set()


class Card:
    """The card that a CUDA device of PyTorch's stands for."""

    def __init__(self, torch_device: torch.device) -> None:
        self.torch_device, self.gpu = torch_device, Gpu(torch_device.index)
        self.device = device_of(self.gpu.opencl)
        self.launcher = Launcher("CUDA stream", self.runner)

    def runner(self) -> CudaRunner:
        return CudaRunner(self.gpu, streams.current_stream(self.torch_device), self._allocate)

    def _allocate(self, size: int) -> Tensor:
        try:
            return streams.allocate(self.torch_device, size)
        except torch.OutOfMemoryError:
            raise MemoryError from None


card_of = cache(Card)


class Arena:
    """Buffers laid out in one allocation."""

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.buffers = buffers
        *self._offsets, self.size = [0, *itertools.accumulate(round_up(one.size, ALIGNMENT) for one in buffers)]

    def addresses(self, memory: Tensor) -> list[int]:
        start = memory.data_ptr()
        return [start + offset for offset in self._offsets]

    def views(self, memory: Tensor) -> dict[str, Tensor]:
        placed = zip(self.buffers, self._offsets, strict=True)
        return {buffer.name: memory[offset : offset + buffer.size] for buffer, offset in placed}


@dataclass
class PreparedWeights:
    memory: Tensor
    addresses: list[int]
    #: None if they serve a single call.
    shared: streams.SharedAcrossStreams | None = None


class CudaKernels(Kernels[PreparedWeights]):
    def __init__(self, choice: Choice, card: Card, activation_constants: bytes) -> None:
        super().__init__(choice, card.torch_device)
        plan, self._device, self._empty = choice.plan, card.torch_device, streams.allocator(card.torch_device)

        def arena(*roles: Role) -> Arena:
            return Arena([buffer for buffer in plan.buffers if buffer.role in roles])

        self._weights = arena(Role.BIAS, Role.PREPARED, *[Role.WEIGHTS] * self.reads_raw_weights)
        self._scratch, constants = arena(Role.SCRATCH), arena(Role.CONSTANT)
        self._constants = streams.allocate_lasting(self._device, constants.size)
        for buffer, view in zip(constants.buffers, constants.views(self._constants).values(), strict=True):
            view.copy_(torch.frombuffer(bytearray(buffer.data), dtype=torch.uint8))
        self._constant_addresses = constants.addresses(self._constants)

        names = [buffer.name for part in (self._weights, constants, self._scratch) for buffer in part.buffers]
        variables = {CONSTANTS.name: activation_constants}
        self._prepare = Executable(card.gpu, plan.prepare, ["weights", *names], variables)
        self._call = Executable(card.gpu, plan.launches, ["input", RESIDUAL, "output", *names], variables)

    def is_capturing(self) -> bool:
        return streams.is_capturing(self._device)

    def prepare(
        self, weight: Tensor, bias: Tensor | None, *, lasting: bool, into: PreparedWeights | None = None
    ) -> PreparedWeights:
        allocate = streams.allocate_lasting if lasting else streams.allocate
        memory = into.memory if into else allocate(self._device, self._weights.size)
        prepared = into or PreparedWeights(memory, self._weights.addresses(memory))
        views = self._weights.views(memory)
        raw = views["weights"] if self.reads_raw_weights else self._allocate(weight.numel() * self.dtype.itemsize)
        raw.view(self.dtype).view(weight.shape).copy_(weight.detach())
        if bias is None:
            views["bias"].zero_()
        else:
            views["bias"].view(self.dtype).copy_(bias.detach())
        self._enqueue(self._prepare, streams.current_stream(self._device), [raw.data_ptr(), *prepared.addresses])
        if lasting:
            prepared.shared = streams.SharedAcrossStreams(memory)
        return prepared

    def run(self, x: Tensor, residual: Tensor | None, prepared: PreparedWeights, y: Tensor) -> None:
        stream = streams.current_stream(self._device)
        if stream and self.is_capturing():  # A capture starts only once the device is idle, so it need not wait.
            _captured.add(self)
        elif prepared.shared and stream not in prepared.shared.streams:
            prepared.shared.admit_current_stream()
        if (source := x.data_ptr()) % ALIGNMENT:
            source = (x := x.clone()).data_ptr()
        added = source if residual is None else (residual := aligned(residual, ALIGNMENT)).data_ptr()
        self._enqueue(self._call, stream, [source, added, y.data_ptr(), *prepared.addresses])

    def _enqueue(self, launches: Executable, stream: int, addresses: list[int]) -> None:
        addresses += self._constant_addresses
        if self._scratch.size:
            # The allocator gives freed memory only to later work on the same stream.
            scratch = self._allocate(self._scratch.size)
            addresses += self._scratch.addresses(scratch)
        launches.enqueue(stream, addresses)

    def _allocate(self, size: int) -> Tensor:
        return self._empty((int(size),), (1,), torch.uint8)
