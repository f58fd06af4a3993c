"""A Plan's launches as CUDA kernels, ready to be given addresses and enqueued."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Argument, Image, Launch, Plan, Variable
from autotune.runners.cuda import dependent_ptx, overlap
from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.gpu import Gpu
from autotune.runners.cuda.overlap import Start

#: More of one buffer would push the kernel's input out of the L2 cache.
MAX_PREFETCH_BYTES = 2**23


def check_launchable(plan: Plan) -> None:
    if plan.viewed or any(buffer.texture for buffer in plan.buffers):
        raise Failure(Status.INVALID, "it uses an OpenCL image, which a CUDA launch cannot pass")


class Kernel(NamedTuple):
    """A launch as the driver takes it."""

    launch: Launch
    configuration: Any
    handle: Any
    #: The address of an array of pointers to the arguments' values.
    arguments: int

    def enqueue(self, stream: int) -> None:
        self.configuration.hStream = stream
        checked(cuda.cuLaunchKernelEx(self.configuration, self.handle, self.arguments, 0), Status.INVALID)

    def without_overlap(self) -> "Kernel":
        return self._replace(configuration=_configuration(self.launch, False))


class Executable:
    """Launches whose buffers have addresses. Not safe to share between threads.

    With `overlapping`, a kernel may start while the one before it ends. `weights` has the sizes of the buffers
    that hold weights, and each kernel prefetches the largest of its own.
    """

    def __init__(
        self,
        gpu: Gpu,
        launches: Sequence[Launch],
        addresses: Mapping[str, int],
        variables: Mapping[str, bytes] | None = None,
        *,
        overlapping: bool = True,
        weights: Mapping[str, int] | None = None,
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

        loaded = [gpu.kernel(launch.program, launch.kernel) for launch in launches]
        starts = [Start.AFTER] * len(launches)
        if overlapping and len(launches) > 1 and all(one.starts_early for one in loaded):
            starts = list(overlap.starts(map(gpu.footprint, loaded, launches)))
        self.kernels: list[Kernel] = []
        for launch, kernel, start, next_start in zip(launches, loaded, starts, [*starts[1:], None], strict=False):
            arguments = list(launch.arguments)
            if kernel.starts_early:
                extents = _to_prefetch(launch, addresses, weights or {})
                arguments.append(dependent_ptx.argument(extents, signals=next_start is Start.EARLY))
            pointers = self._keep((ctypes.c_void_p * len(arguments))(*map(pointer_to, arguments)))
            configuration = _configuration(launch, start is not Start.AFTER)
            self.kernels.append(Kernel(launch, configuration, kernel.handle, pointers))

    def enqueue(self, stream: int) -> None:
        """Enqueues every launch. It allocates nothing and waits for nothing, so a CUDA graph can capture it."""
        with self._gpu.current():
            for kernel in self.kernels:
                kernel.enqueue(stream)

    def _keep(self, array: ctypes.Array[Any]) -> int:
        self._kept_alive.append(array)
        return ctypes.addressof(array)


def _to_prefetch(launch: Launch, addresses: Mapping[str, int], weights: Mapping[str, int]) -> list[tuple[int, int]]:
    used = {(weights[name], addresses[name]) for name in launch.arguments if isinstance(name, str) and name in weights}
    return [(address, min(size, MAX_PREFETCH_BYTES)) for size, address in sorted(used, reverse=True)]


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
