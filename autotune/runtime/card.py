"""Networks on an NVIDIA card through CUDA, where a whole Plan is one launch."""

import threading
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.algorithms.builder import CONSTANTS
from autotune.devices import device_of
from autotune.graph.lowering import PlannedNetwork
from autotune.plans.plan import Plan, Role
from autotune.problems.epilogue import UNBOUNDED
from autotune.runners.base import Launcher
from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.executable import Executable
from autotune.runners.cuda.gpu import Gpu
from autotune.runners.cuda.graph import PreparedPlan, Replay, filled
from autotune.runners.cuda.memory import ALIGNMENT, Layout, Memory
from autotune.runners.cuda.runner import CudaRunner
from autotune.runtime import dlpack


class Card:
    """The card that has a number of CUDA's. Its kernels are checked through the `launcher` before they serve."""

    def __init__(self, ordinal: int) -> None:
        self.gpu = Gpu(ordinal)
        self.device = device_of(self.gpu.opencl)
        self.launcher = Launcher("CUDA stream", partial(CudaRunner, self.gpu), self.gpu.module)
        #: Keeps each use of the card's own stream together.
        self.lock = threading.RLock()

    def bind(self, network: PlannedNetwork) -> "CardNetwork":
        return CardNetwork(self, network)


card_at = cache(Card)


class CardNetwork:
    """How a `Model` serves inputs of one shape on a card. Its methods are called with the card's lock held."""

    def __init__(self, card: Card, network: PlannedNetwork) -> None:
        self.steps, self._gpu, self._outputs = network.steps, card.gpu, list(network.outputs.values())
        layout = Layout(one for one in network.plan.buffers if one.role in (Role.INPUT, Role.OUTPUT))
        #: A place for each input and then each output, which serves the tensors that cannot be used where they lie.
        self._copies, self._offsets = Memory(card.gpu, layout.size), list(layout.offsets.values())
        self._places = [self._copies.address + offset for offset in self._offsets]
        prepared = PreparedPlan(card.gpu, network.plan, network.weights, {}, watched=False)
        self._replay = Replay(prepared, card.gpu.stream)

    def on_host(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        self._copies.write(dict(zip(self._offsets, map(_bytes, inputs), strict=False)))
        self._replay.launch(self._places)
        results = [np.empty(y.shape, y.dtype) for y in self._outputs]
        for offset, y in zip(self._offsets[len(inputs) :], results, strict=True):
            self._copies.read(offset, _bytes(y))
        return results

    def on_device(self, inputs: Sequence[dlpack.Borrowed]) -> list[Any]:
        """The results are tensors of the first input's library. They are complete, so any stream may use them."""
        gpu, results = self._gpu, [inputs[0].new_empty(y.shape, y.dtype) for y in self._outputs]
        outputs, addresses = [dlpack.Borrowed(y, gpu.stream) for y in results], []
        with gpu.current():
            try:
                for x, place in zip(inputs, self._places, strict=False):
                    addresses.append(place if x.address % ALIGNMENT else x.address)
                    if x.address % ALIGNMENT:
                        checked(cuda.cuMemcpyDtoDAsync(place, x.address, x.nbytes, gpu.stream))
                self._replay.launch(addresses + [y.address for y in outputs])
            finally:
                gpu.wait(gpu.stream)
        return results


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class LoadedLayer:
    """A layer's Plan on the caller's tensors, with no clamp, for timing. `addresses` has those by the Plan's names."""

    def __init__(self, card: Card, plan: Plan, addresses: Mapping[str, int], stream: int) -> None:
        own = [one for one in plan.buffers if not one.role.external]
        self._memory, placed = filled(card.gpu, own, {one.name: one.data for one in own if one.data})
        given = {**addresses, **placed}, {CONSTANTS.name: bytes(UNBOUNDED)}
        Executable(card.gpu, plan.prepare, *given).enqueue(stream)
        self.enqueue = Executable(card.gpu, plan.launches, *given).enqueue
