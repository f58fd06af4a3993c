"""Runs a Plan on an OpenCL queue. A CPU device works in the tensors' own memory, and others get copies."""

import ctypes
from typing import Any

import numpy as np
import pyopencl as cl
import torch
from torch import Tensor

from autotune.algorithms.builder import CONSTANTS
from autotune.plans.plan import Image, Role
from autotune.problems.epilogue import RESIDUAL
from autotune.runtime import forks
from autotune.runtime.queues import LoadedPlan, QueueContext
from autotune.selection import Choice
from autotune.torch.kernels import Kernels, aligned

#: The size of the widest vector that a kernel loads, which is also how PyTorch aligns its allocations.
HOST_ALIGNMENT = 64
BYTE = np.dtype(np.uint8)


class OpenclKernels(Kernels[dict[str, Any]]):
    def __init__(self, choice: Choice, context: QueueContext, activation_constants: bytes) -> None:
        super().__init__(choice, context.opencl.int_ptr)
        self._context, self._loaded = context, LoadedPlan(context, choice.plan)
        self._loaded.bind({CONSTANTS.name: activation_constants})
        # An image can be laid over a buffer only at an alignment of the driver's own.
        has_image = any(isinstance(one, Image) for launch in choice.plan.launches for one in launch.arguments)
        self._shares_memory = context.device.opencl.type == cl.device_type.CPU and not has_image

    def prepare(
        self, weight: Tensor, bias: Tensor | None, *, lasting: bool, into: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        context = self._context
        forks.check(context.device.opencl)
        filters = self.choice.algorithm.problem.out_channels
        tensors = {"weights": weight, "bias": weight.new_zeros(filters) if bias is None else bias}
        copies = {name: tensor.detach().to("cpu", self.dtype).contiguous() for name, tensor in tensors.items()}
        with context.lock:
            prepared: dict[str, Any] = {name: context.upload(_memory(copy.clone())) for name, copy in copies.items()}
            prepared |= {b.name: context.storage(b) for b in self.choice.plan.buffers if b.role == Role.PREPARED}
            self._loaded.prepare(prepared)
            context.queue.finish()
        if not self.reads_raw_weights:
            del prepared["weights"]
        return prepared

    def run(self, x: Tensor, residual: Tensor | None, prepared: dict[str, Any], y: Tensor) -> None:
        forks.check(self._context.device.opencl)
        inputs = {"input": x} if residual is None else {"input": x, RESIDUAL: residual}
        with self._context.lock:
            self._loaded.bind(prepared)
            if self._shares_memory and y.is_cpu:
                self._run_in_place(inputs, y)
            else:
                self._run_on_copies(inputs, y)

    def _run_in_place(self, inputs: dict[str, Tensor], y: Tensor) -> None:
        context, flags = self._context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        tensors = {name: aligned(tensor, HOST_ALIGNMENT) for name, tensor in inputs.items()} | {"output": y}
        buffers = {name: cl.Buffer(context.opencl, flags, hostbuf=_memory(tensor)) for name, tensor in tensors.items()}
        try:
            self._loaded.call(buffers, ())
            # OpenCL promises the result in the host's memory only once the buffer has been mapped.
            mapped: Any = cl.enqueue_map_buffer(
                context.queue, buffers["output"], cl.map_flags.READ, 0, (y.nbytes,), BYTE
            )
            mapped[0].base.release(context.queue)
        finally:
            context.queue.finish()  # Even after an interrupt, no kernel may outlive the tensors.

    def _run_on_copies(self, inputs: dict[str, Tensor], y: Tensor) -> None:
        context = self._context
        buffers = {name: context.shared(name, one.nbytes) for name, one in (inputs | {"output": y}).items()}
        for name, tensor in inputs.items():
            cl.enqueue_copy(context.queue, buffers[name], _memory(tensor.cpu()))
        self._loaded.call(buffers, ())
        on_host = y if y.is_cpu else torch.empty_like(y, device="cpu")
        cl.enqueue_copy(context.queue, _memory(on_host), buffers["output"])
        if on_host is not y:
            y.copy_(on_host)


def _memory(tensor: Tensor) -> Any:
    """A dense tensor's bytes. Unlike `numpy()`, this does not mark its storage as one that can never be resized."""
    memory: Any = (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())
    memory.owner = tensor
    return memory
