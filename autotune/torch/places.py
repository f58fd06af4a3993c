"""Where a region runs: on the card that holds its tensors, or else on an OpenCL queue."""

import ctypes
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autotune.devices import choose_device
from autotune.graph.lowering import PlannedNetwork
from autotune.plans.outcome import Failure, Status
from autotune.plans.weights import WeightPool
from autotune.runtime import forks
from autotune.runtime.bound_network import BoundNetwork
from autotune.runtime.placement import Placement
from autotune.torch import private
from autotune.torch.options import Options

if TYPE_CHECKING:
    from autotune.runtime.card import Card

#: Runs a network on its inputs, and fills its outputs.
Bound = Callable[[Sequence[Tensor], Sequence[Tensor]], None]


def is_nvidia(device: torch.device) -> bool:
    """PyTorch calls AMD's cards "cuda" too."""
    return bool(device.type == "cuda" and torch.version.hip is None)


def current_stream(device: torch.device) -> tuple[int, bool]:
    """The handle of PyTorch's stream, and whether it is being captured. The default stream, 0, never is."""
    stream = private.current_raw_stream(device.index)
    return stream, bool(stream) and torch.cuda.is_current_stream_capturing()


def is_capturing(device: torch.device) -> bool:
    return is_nvidia(device) and current_stream(device)[1]


class OnCard:
    """Launches one CUDA graph on PyTorch's current stream, or adds its nodes to the graph that is being captured."""

    #: Kernels read a buffer in vectors from its start.
    alignment = 128

    def __init__(self, card: "Card", tensors: torch.device) -> None:
        self.card, self.device, self.through, self.tensors = card, card.device, card.launcher, tensors

    def ready(self, x: Tensor) -> Tensor:
        return x.clone() if x.data_ptr() % self.alignment else x

    def stream(self) -> tuple[Hashable, bool]:
        return current_stream(self.tensors)

    def bind(self, network: PlannedNetwork, weights: Sequence[Tensor], pool: WeightPool, *, watched: bool) -> Bound:
        try:
            return self._bind(network, weights, pool, watched)
        except Failure as failure:
            if failure.status != Status.INTERRUPTED:
                raise
        torch.cuda.empty_cache()  # PyTorch's allocator may be holding all of the free memory.
        return self._bind(network, weights, pool, watched)

    def _bind(self, network: PlannedNetwork, weights: Sequence[Tensor], pool: WeightPool, watched: bool) -> Bound:
        from autotune.runners.cuda.graph import PreparedPlan, Replay

        stream, capturing = current_stream(self.tensors)
        if not capturing:  # A capture starts only once the card is idle.
            self.card.gpu.wait(stream)
        addresses = (weight.data_ptr() // self.alignment * self.alignment for weight in weights)
        supplied = dict(zip(network.supplied, addresses, strict=True))
        shared = None if capturing else (pool, stream)  # The user's graph may be replayed on any stream.
        prepared = PreparedPlan(self.card.gpu, network.plan, network.weights, supplied, shared, watched=watched)

        def record(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
            scratch = torch.empty(prepared.scratch.size, dtype=torch.uint8, device=self.tensors)
            prepared.record(stream, [x.data_ptr() for x in (*inputs, *outputs)], scratch.data_ptr())

        if not capturing:
            launch = Replay(prepared, stream).launch
            return lambda inputs, outputs: launch([x.data_ptr() for x in (*inputs, *outputs)], stream)
        # Nothing tells when the user's graph is gone, but it is of no use once its weights are.
        weakref.finalize(weights[0].untyped_storage() if weights else self.card, id, prepared).atexit = False
        return record


class OnQueue:
    """Runs on an OpenCL queue and waits. A CPU device works in the tensors' own memory, and others get copies."""

    alignment = 1

    def __init__(self, device: str | None) -> None:
        self._context = Placement(device).queue_context(None)
        self.device, self.through = self._context.device, self._context.opencl

    def ready(self, x: Tensor) -> Tensor:
        return x.cpu()

    def stream(self) -> tuple[Hashable, bool]:
        return None, False

    def bind(self, network: PlannedNetwork, weights: Sequence[Tensor], pool: WeightPool, *, watched: bool) -> Bound:
        context, supplied = self._context, dict(zip(network.supplied, map(_memory, weights), strict=True))
        with context.lock:
            bound = BoundNetwork(context, network, pool, supplied)

        def run(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
            forks.check(context.device.opencl)
            on_host = [y if y.is_cpu else torch.empty_like(y, device="cpu") for y in outputs]
            with context.lock:
                bound.update(watched=watched)
                bound.fill(list(map(_memory, inputs)), list(map(_memory, on_host)))
            for y, result in zip(outputs, on_host, strict=True):
                if result is not y:
                    y.copy_(result)

        return run


def place_for(tensors: torch.device, options: Options) -> OnCard | OnQueue:
    wanted = None if options.device is None else choose_device(options.device)
    if is_nvidia(tensors) and (wanted is None or "NVIDIA" in wanted.facts.vendor):
        from autotune.runtime.card import card_at  # Only CUDA tensors need the cuda extra.

        if wanted is None or wanted.opencl == card_at(tensors.index).device.opencl:
            return OnCard(card_at(tensors.index), tensors)
    return OnQueue(options.device)


def _memory(tensor: Tensor) -> NDArray[Any]:
    """The bytes that a tensor spans. Unlike `numpy()`, this leaves its storage resizable, and does not keep it."""
    elements = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return np.frombuffer((ctypes.c_char * (elements * tensor.itemsize)).from_address(tensor.data_ptr()), np.uint8)
