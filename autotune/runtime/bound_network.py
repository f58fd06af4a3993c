"""How a network serves inputs of one shape on one OpenCL queue."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
import xxhash
from numpy.typing import NDArray
from pyopencl.array import Array

from autotune.graph.lowering import PlannedNetwork
from autotune.plans.plan import Role
from autotune.runtime import arrays
from autotune.runtime.queues import LoadedPlan, QueueContext

#: The size of the widest vector that a kernel loads, which is also how PyTorch aligns its allocations.
HOST_ALIGNMENT = 64
BYTE = np.dtype(np.uint8)


class BoundNetwork:
    """Its methods are called with the queue's lock held. It keeps no weights on the host.

    If some of the network's inputs are weights, they come last, and `update` must be given them before each call.
    """

    def __init__(self, context: QueueContext, network: PlannedNetwork) -> None:
        plan = self._plan = network.plan
        self.context, self.steps, self._outputs = context, network.steps, list(network.outputs.values())
        self._kernels = LoadedPlan(context, plan)
        self._weights = {one.name: context.storage(one) for one in plan.buffers if one.role == Role.PREPARED}
        # An image can be laid over a buffer only at an alignment of the driver's own.
        is_cpu = context.device.opencl.type == cl.device_type.CPU
        self._in_place = {one.name for one in plan.buffers if is_cpu} - plan.viewed
        self._constants, self._prepared_for = network.weights if network.supplied else {}, list[int]()
        if not network.supplied:
            self.prepare(network.weights)

    def update(self, supplied: Mapping[str, NDArray[np.uint8]], *, watched: bool) -> None:
        """Prepares the weights the first time and, if they are `watched`, whenever their bytes have changed."""
        hashes = [xxhash.xxh3_64_intdigest(array.data) if watched else 0 for array in supplied.values()]
        if hashes != self._prepared_for:
            self._prepared_for = []  # An interrupt may leave them half prepared.
            self.prepare({**self._constants, **supplied})
            self._prepared_for = hashes

    def prepare(self, weights: Mapping[str, NDArray[Any]]) -> None:
        """Copies the Plan's weights to the device, and folds and packs them there."""
        bindings = self._weights | {name: self.context.upload(data) for name, data in weights.items()}
        self._kernels.prepare(bindings)
        # Most kernels read only their prepared weights, so the plain ones can go.
        self._weights |= {name: memory for name, memory in bindings.items() if name in self._plan.called}
        self._kernels.bind(self._weights)

    def on_host(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        results = [np.empty(y.shape, y.dtype) for y in self._outputs]
        self.fill([np.ascontiguousarray(x) for x in inputs], results)
        return results

    def fill(self, inputs: Sequence[NDArray[Any]], outputs: Sequence[NDArray[Any]]) -> None:
        """Computes into contiguous arrays. A CPU device works in those that are aligned, and others get copies."""
        context, queue, flags = self.context, self.context.queue, cl.mem_flags
        given = {f"input{n}": x for n, x in enumerate(inputs)}
        results = {f"output{n}": y for n, y in enumerate(outputs)}
        wrapped = {
            name: cl.Buffer(context.opencl, flags.USE_HOST_PTR | (flags.READ_ONLY * (name in given)), hostbuf=array)
            for name, array in (given | results).items()
            if name in self._in_place and not array.ctypes.data % HOST_ALIGNMENT
        }
        copies = {name: context.shared(name, x.nbytes) for name, x in (given | results).items() if name not in wrapped}
        try:
            for name in given.keys() & copies:
                cl.enqueue_copy(queue, copies[name], given[name])
            self._kernels.call(wrapped | copies, ())
            for name, y in results.items():
                if name in copies:
                    cl.enqueue_copy(queue, y, copies[name])
                else:  # OpenCL promises the result in the host's memory only once the buffer has been mapped.
                    mapped: Any = cl.enqueue_map_buffer(queue, wrapped[name], cl.map_flags.READ, 0, (y.nbytes,), BYTE)
                    mapped[0].base.release(queue)
        finally:
            queue.finish()  # Even after an interrupt, no kernel may outlive the arrays.

    def on_device(self, inputs: Sequence[Array]) -> list[Array]:
        context = self.context
        tensors = {f"input{n}": arrays.on_device(f"input{n}", x, context) for n, x in enumerate(inputs)}
        results = [Array(context.queue, y.shape, y.dtype, allocator=inputs[0].allocator) for y in self._outputs]
        tensors |= {f"output{number}": y.base_data for number, y in enumerate(results)}
        event = self._kernels.call(tensors, arrays.events_of(*inputs))
        for result in results:
            result.add_event(event)
        return results
