"""How a convolution serves inputs of one shape on one queue. A warm call is little more than one method here."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array

from autotune.problems.epilogue import RESIDUAL
from autotune.runners.opencl.executable import Bindings
from autotune.runtime import arrays
from autotune.runtime.host_memory import result_array
from autotune.runtime.queues import LoadedPlan, QueueContext
from autotune.selection import Choice


class BoundPlan:
    """A loaded Plan with its weights, ready for calls. Its methods are called with the queue's lock held."""

    def __init__(self, context: QueueContext, choice: Choice, kernels: LoadedPlan, bindings: Bindings) -> None:
        problem = choice.algorithm.problem
        self.context, self.choice, self._kernels = context, choice, kernels
        self._bindings = bindings  # kept alive here
        kernels.bind(bindings)
        self._input_dtype, self._dtype = (np.dtype(problem.operands[name].dtype) for name in ("input", "output"))
        self._shape, self._bytes = problem.output_shape, problem.operands["output"].bytes
        self._input_strides = arrays.c_strides(problem.input_shape, self._input_dtype.itemsize)
        self._output_strides = arrays.c_strides(self._shape, self._dtype.itemsize)

    def on_host(self, x: NDArray[Any], out: NDArray[Any] | None, residual: NDArray[Any] | None) -> NDArray[Any]:
        if out is not None:
            arrays.check_out(out, x, self._shape, self._dtype)
        inputs = {"input": x}
        if residual is not None:
            arrays.check_like_output("residual", residual, x, self._shape, self._dtype)
            inputs[RESIDUAL] = residual
        is_direct = (
            out is not None
            and out.flags.c_contiguous
            and not any(np.may_share_memory(out, one) for one in inputs.values())
        )
        result = out if out is not None and is_direct else result_array(self._shape, self._dtype)
        self._kernels.call_on_host(
            {name: np.ascontiguousarray(one) for name, one in inputs.items()}, {"output": result}
        )
        if out is None or out is result:
            return result
        out[...] = result
        return out

    def on_device(self, x: Array, out: Array | None, residual: Array | None) -> Array:
        context, source, after = self.context, x.base_data, x.events
        dtype = self._input_dtype
        if x.offset or x.strides != self._input_strides or x.dtype != dtype or type(source) is not cl.Buffer:
            arrays.check_tensor("x", x, len(self._shape), dtype)
            source = arrays.on_device("x", x, context)
        tensors: dict[str, Any] = {"input": source}
        if residual is not None:
            if not self._is_like_output(residual, x):
                arrays.check_like_output("residual", residual, x, self._shape, self._dtype)
            tensors[RESIDUAL], after = arrays.on_device("residual", residual, context), after + residual.events
        if out is None:
            out = arrays.empty_like(x, self._shape, self._dtype, self._output_strides, self._bytes)
        elif not (self._is_like_output(out, x) and arrays.are_separate_buffers(out, x, residual)):
            arrays.check_out(out, x, self._shape, self._dtype)
            arrays.check_apart(out, x=x, residual=residual)
            memory = arrays.memory_of("out", out, context)
            if out.offset:  # Kernels count on the alignment of a buffer's start.
                target = tensors["output"] = context.shared("output", self._bytes)
                self._kernels.call(tensors, after + out.events)
                copied = cl.enqueue_copy(context.queue, memory, target, byte_count=out.nbytes, dst_offset=out.offset)
                out.events[:] = [copied]
                return out
        tensors["output"] = out.base_data
        # The new event follows all of the earlier ones. `add_event` would wait once a dozen had gathered.
        out.events[:] = [self._kernels.call(tensors, after + out.events)]
        return out

    def _is_like_output(self, array: object, x: Array) -> bool:
        """A quick test for the usual case: the output's shape and type, at the start of a buffer, on x's queue."""
        return (
            type(array) is Array
            and array.shape == self._shape
            and array.strides == self._output_strides
            and array.dtype == self._dtype
            and not array.offset
            and array.queue is x.queue
            and type(array.base_data) is cl.Buffer
        )
