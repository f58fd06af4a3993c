"""One NVIDIA card, as both drivers see it: OpenCL compiles for it, and CUDA loads the result."""

import ctypes
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyopencl as cl

from autotune.common.errors import DeviceError
from autotune.plans.outcome import Failure, Status
from autotune.plans.plan import Launch, Program
from autotune.runners.cuda import ptx
from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.overlap import Footprint
from autotune.runners.opencl.launching import opencl
from autotune.runners.opencl.platforms import IDENTITIES, opencl_devices
from autotune.runners.opencl.programs import binary

IN_A_CONTAINER = "in a container, run it with --gpus all and NVIDIA_DRIVER_CAPABILITIES=compute,utility"
NO_OPENCL = (
    "NVIDIA's OpenCL driver, which compiles the kernels, does not list CUDA device {}; install the driver's OpenCL "
    f"package (nvidia-opencl-icd on Debian, libnvidia-compute on Ubuntu) or, {IN_A_CONTAINER}, and register the "
    "library: mkdir -p /etc/OpenCL/vendors && echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd. "
    "WSL2 has no such driver, so there it takes Windows or Linux itself"
)
#: The mode of a capture that lets other calls of the driver go on beside it.
RELAXED = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


class Loaded(NamedTuple):
    """A module, or one of its kernels."""

    handle: Any
    #: Whether it may start before the kernel ahead of it has ended: see `dependent_ptx`.
    starts_early: bool
    bypasses_cache: bool


class Gpu:
    """Its kernels live in the card's primary context, which PyTorch and other users of CUDA's runtime share."""

    def __init__(self, ordinal: int) -> None:
        self.context, uuid = open_card(ordinal)
        # The two drivers may number the cards differently.
        same_card = [listed for listed in opencl_devices() if _uuid(listed) == uuid]
        if not same_card:
            raise DeviceError(NO_OPENCL.format(ordinal))
        self.opencl = same_card[0]
        self._context_address = int(self.context)
        #: They are never unloaded, since a CUDA graph may still launch their kernels.
        self._modules: dict[Program, Loaded] = {}
        #: The card's own stream, for checks and copies.
        self.stream = self._create_stream()

    def is_current(self) -> bool:
        return int(cuda.cuCtxGetCurrent()[1] or 0) == self._context_address

    @contextmanager
    def current(self) -> Iterator[None]:
        """Directs this thread's calls of the driver to this card, and lets them allocate while a graph is captured."""
        checked(cuda.cuCtxPushCurrent(self.context))
        mode = checked(cuda.cuThreadExchangeStreamCaptureMode(RELAXED))
        try:
            yield
        finally:
            cuda.cuThreadExchangeStreamCaptureMode(mode)
            cuda.cuCtxPopCurrent()

    def wait(self, stream: int) -> None:
        with self.current():
            checked(cuda.cuStreamSynchronize(stream))

    @contextmanager
    def new_stream(self) -> Iterator[int]:
        stream = self._create_stream()
        try:
            yield stream
        finally:
            cuda.cuStreamDestroy(stream)

    def _create_stream(self) -> int:
        with self.current():
            return int(checked(cuda.cuStreamCreate(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)))

    def module(self, program: Program) -> Loaded:
        """A program as CUDA has compiled and loaded it. Any thread may ask."""
        return self._modules.get(program) or self._modules.setdefault(program, self._load(program))

    def kernel(self, program: Program, name: str) -> Loaded:
        module = self.module(program)
        with self.current():
            function = checked(cuda.cuModuleGetFunction(module.handle, name.encode()), Status.INVALID)
        return module._replace(handle=function)

    def footprint(self, kernel: Loaded, launch: Launch) -> Footprint:
        local_size, items = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, math.prod(launch.items)
        with self.current():
            local_bytes = checked(cuda.cuFuncGetAttribute(local_size, kernel.handle))
            resident = checked(
                cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(kernel.handle, items, 0), Status.INVALID
            )
        groups = math.ceil(math.prod(launch.groups) / self.opencl.max_compute_units)
        return Footprint(groups, resident, local_bytes, kernel.bypasses_cache)

    def _load(self, program: Program) -> Loaded:
        text, limit = ptx.for_cuda(binary(self.opencl, program)) + b"\0", ptx.register_limit(program.options)
        options = {} if limit is None else {cuda.CUjit_option.CU_JIT_MAX_REGISTERS: limit}
        with self.current():  # The driver compiles libraries in parallel, but modules one at a time.
            library = cuda.cuLibraryLoadData(text, list(options), list(options.values()), len(options), [], [], 0)
            module = cuda.cuLibraryGetModule(checked(library, Status.BUILD_FAILED))
        return Loaded(
            checked(module, Status.BUILD_FAILED), ptx.waits_for_earlier_kernel(text), ptx.bypasses_cache(text)
        )


def open_card(ordinal: int) -> tuple[Any, bytes]:
    """A card's primary context and its UUID. Only the first call is slow."""
    try:
        checked(cuda.cuInit(0))
        device = checked(cuda.cuDeviceGet(ordinal))
        return checked(cuda.cuDevicePrimaryCtxRetain(device)), checked(cuda.cuDeviceGetUuid(device)).bytes
    except (RuntimeError, Failure) as error:  # The first is how the bindings report that there is no libcuda.
        raise DeviceError(
            f"cannot open CUDA device {ordinal} ({error}); install NVIDIA's driver or, {IN_A_CONTAINER}"
        ) from None


def ordinal_of(device: cl.Device) -> int | None:
    """CUDA's number for an OpenCL device, or None if CUDA does not list it."""
    try:
        checked(cuda.cuInit(0))
        cards = [checked(cuda.cuDeviceGet(ordinal)) for ordinal in range(checked(cuda.cuDeviceGetCount()))]
        return [checked(cuda.cuDeviceGetUuid(card)).bytes for card in cards].index(_uuid(device))
    except (RuntimeError, Failure, ValueError):
        return None


def _uuid(device: cl.Device) -> bytes | None:
    answer = ctypes.create_string_buffer(16)
    query = IDENTITIES["cl_khr_device_uuid"]
    status = opencl.clGetDeviceInfo(ctypes.c_void_p(device.int_ptr), query, ctypes.c_size_t(len(answer)), answer, None)
    return answer.raw if status == cl.status_code.SUCCESS else None
