"""How a model serves inputs of one shape on one queue."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array

from autotune.graph.lowering import PlannedNetwork
from autotune.plans.plan import Image, Role
from autotune.runtime import arrays
from autotune.runtime.queues import LoadedPlan, QueueContext


class BoundNetwork:
    """Its methods are called with the queue's lock held. It keeps no weights on the host."""

    def __init__(self, context: QueueContext, network: PlannedNetwork) -> None:
        plan = network.plan
        self.context, self.steps, self._outputs = context, network.steps, list(network.outputs.values())
        self._kernels = LoadedPlan(context, plan)
        weights: dict[str, Any] = {name: context.upload(data) for name, data in network.weights.items()}
        weights |= {buffer.name: context.storage(buffer) for buffer in plan.buffers if buffer.role == Role.PREPARED}
        self._kernels.prepare(weights)
        # Most kernels read only their prepared weights, so the plain ones can go.
        used = {one.buffer if isinstance(one, Image) else one for launch in plan.launches for one in launch.arguments}
        self._weights = {name: memory for name, memory in weights.items() if name in used}
        self._kernels.bind(self._weights)

    def on_host(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        context, tensors = self.context, {}
        for number, x in enumerate(inputs):
            memory = tensors[f"input{number}"] = context.shared(f"input{number}", x.nbytes)
            cl.enqueue_copy(context.queue, memory, np.ascontiguousarray(x))
        targets = {f"output{n}": context.shared(f"output{n}", y.tensor.bytes) for n, y in enumerate(self._outputs)}
        self._kernels.call(tensors | targets, ())
        results = [np.empty(y.shape, y.dtype) for y in self._outputs]
        for result, memory in zip(results, targets.values(), strict=True):
            cl.enqueue_copy(context.queue, result, memory)
        return results

    def on_device(self, inputs: Sequence[Array]) -> list[Array]:
        context = self.context
        tensors = {f"input{n}": arrays.on_device(f"input{n}", x, context) for n, x in enumerate(inputs)}
        results = [Array(context.queue, y.shape, y.dtype, allocator=inputs[0].allocator) for y in self._outputs]
        tensors |= {f"output{number}": y.base_data for number, y in enumerate(results)}
        event = self._kernels.call(tensors, arrays.events_of(*inputs))
        for result in results:
            result.add_event(event)
        return results
