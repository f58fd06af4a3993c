"""Nodes of a CUDA graph that prepare the weights again if their bytes have changed. The host takes no part in that.

    the call ─────────────────────────────────────────────────────────────┬─► if the hashes differ: prepare,
    hash the weights ─► compare with the hash that they were prepared for ┘   keep the hash, and repeat the call

Weights seldom change, so the call does not wait for the hash.
"""

import ctypes
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from autotune.algorithms import sources
from autotune.algorithms.builder import ceil_div
from autotune.plans.plan import Launch
from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.executable import Executable
from autotune.runners.cuda.gpu import RELAXED, Gpu
from autotune.runners.cuda.memory import ALIGNMENT, Memory

HASH_BYTES, VECTOR_BYTES = 8, 16
#: See kernels/device/fingerprint.cl.
ITEMS, PIECE_VECTORS = 256, 2048
FINGERPRINT = sources.program("device/fingerprint.cl", {"ITEMS": ITEMS, "PIECE_VECTORS": PIECE_VECTORS})

#: Sets the condition of a graph's node to whether two hashes differ. OpenCL C cannot call the driver's function.
COMPARE = b"""
.version 7.0
.target sm_52
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 condition, .param .b32 value);
.visible .entry compare(.param .u64 condition, .param .u64 first, .param .u64 second) {
  .reg .b64 %handle, %a, %b;
  .reg .b32 %differ;
  .reg .pred %unequal;
  .param .b64 passed_handle;
  .param .b32 passed_value;
  ld.param.u64 %handle, [condition];
  ld.param.u64 %a, [first];
  ld.param.u64 %b, [second];
  ld.global.u64 %a, [%a];
  ld.global.u64 %b, [%b];
  setp.ne.u64 %unequal, %a, %b;
  selp.b32 %differ, 1, 0, %unequal;
  st.param.b64 [passed_handle], %handle;
  st.param.b32 [passed_value], %differ;
  call.uni cudaGraphSetConditional, (passed_handle, passed_value);
  ret;
}
\0"""


class Watch:
    """Watches extents of a card's memory. Each is an aligned address and a number of bytes."""

    def __init__(self, gpu: Gpu, extents: Iterable[tuple[int, int]]) -> None:
        pieces = [
            (address + first * VECTOR_BYTES, min(PIECE_VECTORS, ceil_div(size, VECTOR_BYTES) - first))
            for address, size in extents
            for first in range(0, ceil_div(size, VECTOR_BYTES), PIECE_VECTORS)
        ]
        table = np.array(pieces, np.uint64)
        #: The hash of the weights as they were last prepared, and then the table.
        self._gpu, self._memory = gpu, Memory(gpu, ALIGNMENT + table.nbytes)
        self._memory.write({0: bytes(HASH_BYTES), ALIGNMENT: table})
        self._launch = Launch(FINGERPRINT, "fingerprint", (len(pieces),), (ITEMS,), ("pieces", "hash"))

    def record(self, stream: int, call: Callable[[], None], again: Callable[[int], None], scratch: int) -> None:
        """Adds the nodes to the graph that `stream` is capturing. The new hash lies at `scratch`.

        `call` enqueues the call there. `again` enqueues the preparing launches and the call on the stream that it gets.
        """
        gpu, prepared_for = self._gpu, self._memory.address
        graph, before, _ = capture_state(stream)
        call()
        called = capture_state(stream)[1]

        _continue_after(stream, before)
        checked(cuda.cuMemsetD8Async(scratch, 0, HASH_BYTES, stream))
        Executable(gpu, [self._launch], {"pieces": prepared_for + ALIGNMENT, "hash": scratch}).enqueue(stream)
        condition = checked(cuda.cuGraphConditionalHandleCreate(graph, gpu.context, 0, 0))
        arguments = (int(condition), scratch, prepared_for), (ctypes.c_uint64,) * 3
        checked(cuda.cuLaunchKernel(_compare(gpu), 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0))

        _continue_after(stream, [*called, *capture_state(stream)[1]])
        body = _add_if_node(gpu, stream, condition)
        with gpu.new_stream() as inner:
            checked(cuda.cuStreamBeginCaptureToGraph(inner, body, None, None, 0, RELAXED))
            try:
                again(inner)
                checked(cuda.cuMemcpyDtoDAsync(prepared_for, scratch, HASH_BYTES, inner))
            finally:
                checked(cuda.cuStreamEndCapture(inner))


def capture_state(stream: int) -> tuple[Any, list[Any], list[None]]:
    """The graph that a stream is capturing, and the nodes that its next one will follow.

    The last item stands for the data of those edges, which only CUDA 13's bindings take as an argument.
    """
    checked(answer := cuda.cuStreamGetCaptureInfo(stream))
    _, _, _, graph, latest, *edges, _ = answer
    return graph, latest, [None] * len(edges)


def _continue_after(stream: int, nodes: list[Any]) -> None:
    """Makes the next node of a capture follow these, and no others."""
    replacing = cuda.CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES
    checked(cuda.cuStreamUpdateCaptureDependencies(stream, nodes, *capture_state(stream)[2], len(nodes), replacing))


def _add_if_node(gpu: Gpu, stream: int, condition: Any) -> Any:
    """Makes a conditional node the next of a capture, and returns its empty body."""
    parameters = cuda.CUgraphNodeParams()
    parameters.type = cuda.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
    conditional = parameters.conditional
    conditional.type = cuda.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_IF
    conditional.handle, conditional.size, conditional.ctx = condition, 1, gpu.context
    graph, latest, edges = capture_state(stream)
    _continue_after(stream, [checked(cuda.cuGraphAddNode(graph, latest, *edges, len(latest), parameters))])
    return parameters.conditional.phGraph_out[0]


@cache
def _compare(gpu: Gpu) -> Any:
    module = checked(cuda.cuModuleLoadDataEx(COMPARE, 0, [], []))
    return checked(cuda.cuModuleGetFunction(module, b"compare"))
