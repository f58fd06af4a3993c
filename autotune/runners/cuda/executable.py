"""A Plan's launches as CUDA kernels, ready to be given addresses and enqueued."""

import ctypes
import struct
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Argument, Image, Launch, Plan, Variable
from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.gpu import Gpu

#: OpenCL aligns every buffer at least to its widest type, and the kernels count on that.
ALIGNMENT = 128


def check_launchable(plan: Plan) -> None:
    arguments = (argument for launch in plan.prepare + plan.launches for argument in launch.arguments)
    if any(buffer.texture for buffer in plan.buffers) or any(isinstance(argument, Image) for argument in arguments):
        raise Failure(Status.INVALID, "it uses an OpenCL image, which a CUDA launch cannot pass")


class Executable:
    """`buffers` names the addresses that `enqueue` takes, in their order. Threads may share it."""

    def __init__(
        self, gpu: Gpu, launches: Sequence[Launch], buffers: Sequence[str], variables: Mapping[str, bytes]
    ) -> None:
        self._gpu, self._lock = gpu, threading.Lock()
        # The driver takes a launch's arguments as an array of pointers to their values. A buffer's value lies in
        # `_addresses`, so one assignment to that sets the buffers of all the launches.
        self._addresses: Any = (ctypes.c_uint64 * len(buffers))()
        self._pack = struct.Struct(f"{len(buffers)}Q").pack_into
        self._kept_alive: list[object] = []
        self._stream: int | None = None

        def pointer_to(argument: Argument) -> int:
            assert not isinstance(argument, Image)
            if isinstance(argument, str):
                return ctypes.addressof(self._addresses) + buffers.index(argument) * ctypes.sizeof(ctypes.c_uint64)
            value = variables[argument.name] if isinstance(argument, Variable) else argument
            return self._keep(ctypes.create_string_buffer(value))

        self._launches: list[tuple[Any, Any, int]] = []
        for launch in launches:
            pointers = (ctypes.c_void_p * len(launch.arguments))(*map(pointer_to, launch.arguments))
            kernel = gpu.kernel(launch.program, launch.kernel)
            self._launches.append((_configuration(launch, kernel.starts_early), kernel.handle, self._keep(pointers)))

    def __len__(self) -> int:
        return len(self._launches)

    def enqueue(self, stream: int, addresses: Sequence[int]) -> None:
        """It allocates nothing and waits for nothing, so a CUDA graph can capture it."""
        if not self._gpu.is_current():
            with self._gpu.current():
                return self.enqueue(stream, addresses)
        with self._lock:  # The driver has copied the arguments by the time that a launch returns.
            if stream != self._stream:
                self._set_stream(stream)
            self._pack(self._addresses, 0, *addresses)
            for configuration, kernel, arguments in self._launches:
                returned = cuda.cuLaunchKernelEx(configuration, kernel, arguments, 0)
                if returned[0]:
                    checked(returned, Status.INVALID)

    def _set_stream(self, stream: int) -> None:
        self._stream = None  # An interrupt may leave the launches on different streams.
        for configuration, _, _ in self._launches:
            configuration.hStream = stream
        self._stream = stream

    def _keep(self, array: ctypes.Array[Any]) -> int:
        self._kept_alive.append(array)
        return ctypes.addressof(array)


def _configuration(launch: Launch, starts_early: bool) -> Any:
    result = cuda.CUlaunchConfig()
    result.gridDimX, result.gridDimY, result.gridDimZ = (*launch.groups, 1, 1)[:3]
    result.blockDimX, result.blockDimY, result.blockDimZ = (*launch.items, 1, 1)[:3]
    if starts_early:
        attribute = cuda.CUlaunchAttribute()
        attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attribute.value.programmaticStreamSerializationAllowed = 1
        result.attrs, result.numAttrs = [attribute], 1
    return result
