"""A Plan's launches as CUDA kernels, ready to be given addresses and enqueued."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Argument, Image, Launch, Plan, Variable
from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.gpu import Gpu


def check_launchable(plan: Plan) -> None:
    if plan.viewed or any(buffer.texture for buffer in plan.buffers):
        raise Failure(Status.INVALID, "it uses an OpenCL image, which a CUDA launch cannot pass")


class Kernel(NamedTuple):
    """A launch as the driver takes it."""

    configuration: Any
    handle: Any
    #: The address of an array of pointers to the arguments' values.
    arguments: int

    def enqueue(self, stream: int) -> None:
        self.configuration.hStream = stream
        checked(cuda.cuLaunchKernelEx(self.configuration, self.handle, self.arguments, 0), Status.INVALID)


class Executable:
    """Launches whose buffers have addresses. Not safe to share between threads.

    With `overlapping`, a kernel may start while the one before it ends. The first never does, since what is ahead of
    it may be no kernel.
    """

    def __init__(
        self,
        gpu: Gpu,
        launches: Sequence[Launch],
        addresses: Mapping[str, int],
        variables: Mapping[str, bytes] | None = None,
        *,
        overlapping: bool = True,
    ) -> None:
        self._gpu = gpu
        #: Setting the `value` of one moves that buffer for the launches that are enqueued afterwards.
        self.addresses = {name: ctypes.c_uint64(address) for name, address in addresses.items()}
        self._kept_alive: list[object] = []

        def pointer_to(argument: Argument) -> int:
            assert not isinstance(argument, Image)
            if isinstance(argument, str):
                return ctypes.addressof(self.addresses[argument])
            value = (variables or {})[argument.name] if isinstance(argument, Variable) else argument
            return self._keep(ctypes.create_string_buffer(value))

        self.kernels: list[Kernel] = []
        for launch in launches:
            pointers = (ctypes.c_void_p * len(launch.arguments))(*map(pointer_to, launch.arguments))
            loaded = gpu.kernel(launch.program, launch.kernel)
            starts_early = loaded.starts_early and overlapping and bool(self.kernels)
            self.kernels.append(Kernel(_configuration(launch, starts_early), loaded.handle, self._keep(pointers)))

    def enqueue(self, stream: int) -> None:
        """Enqueues every launch. It allocates nothing and waits for nothing, so a CUDA graph can capture it."""
        with self._gpu.current():
            for kernel in self.kernels:
                kernel.enqueue(stream)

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
