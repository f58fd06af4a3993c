"""A stand-in for the CUDA driver that runs the launches on an OpenCL CPU device, in the host's own memory.

It reads a launch's arguments through the array of pointers, as the driver does, and insists on a current context.
A stream that is being captured keeps its work as the nodes of a graph, with the arguments that they had then.
"""

import ctypes
import importlib
import itertools
import re
import sys
import threading
import warnings
import weakref
from enum import IntEnum
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pyopencl as cl

UUID, CONTEXT = b"a card's sixteen", 0xC0
VALUE_BYTES = {"int": 4, "uint": 4, "float": 4, "long": 8, "ulong": 8}
PTX = ".version 8.0\n.target sm_90, texmode_independent\n.entry program_{}() {{ mov.b32 %r1, %envreg3; ret; }}\n"


class CUresult(IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_INVALID_CONTEXT = 201
    CUDA_ERROR_INVALID_PTX = 218
    CUDA_ERROR_NOT_READY = 600


OK = CUresult.CUDA_SUCCESS


class FakeDriver:
    CUresult = CUresult
    CUjit_option = SimpleNamespace(CU_JIT_MAX_REGISTERS="max registers")
    CUlaunchAttributeID = SimpleNamespace(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION="early")
    CUevent_flags = SimpleNamespace(CU_EVENT_DISABLE_TIMING=2)
    CUstream_flags = SimpleNamespace(CU_STREAM_NON_BLOCKING=1)
    CUstreamCaptureMode = SimpleNamespace(CU_STREAM_CAPTURE_MODE_RELAXED=2)
    CUgraphNodeType = SimpleNamespace(CU_GRAPH_NODE_TYPE_CONDITIONAL="conditional")
    CUgraphConditionalNodeType = SimpleNamespace(CU_GRAPH_COND_TYPE_IF="if")
    CUstreamUpdateCaptureDependencies_flags = SimpleNamespace(CU_STREAM_SET_CAPTURE_DEPENDENCIES=1)
    CUfunction_attribute = SimpleNamespace(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES="local bytes")
    CUstream = int

    def __init__(self, device):
        self._context = cl.Context([device])
        self._queue, self._thread = cl.CommandQueue(self._context), threading.local()
        self._lock = threading.Lock()
        #: The name and the stream of each kernel that was launched, and the JIT options of each module.
        self.launches, self.jit_options = [], []
        #: For each launch, whether it could start before the one ahead of it had ended.
        self.early = []
        #: Kernels with these names do nothing, as if their PTX had been misread.
        self.broken = set()
        #: What the events report for an interval with launches in it, and for one without.
        self.ours_ms, self.others_ms = 1.0, 2.0
        #: Memory by its address, the graph of each stream that is being captured, and the stream of each replay.
        self.allocations, self.capturing, self.replays, self.waits = {}, {}, [], []
        self._handles, self._conditions, self._programs = itertools.count(100), {}, []

    def binary(self, device, program):
        self._programs.append(program)
        return PTX.format(self._programs.index(program)).encode() + b"\0"

    def cuInit(self, flags):
        return (OK,)

    def cuDeviceGetCount(self):
        return OK, 1

    def cuDeviceGet(self, ordinal):
        return OK, ordinal

    def cuDeviceGetUuid(self, device):
        return OK, SimpleNamespace(bytes=UUID)

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, CONTEXT

    def cuCtxGetCurrent(self):
        return OK, (self.contexts or [0])[-1]

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)
        return (OK,)

    def cuCtxPopCurrent(self):
        return OK, self.contexts.pop()

    @property
    def contexts(self):
        return vars(self._thread).setdefault("contexts", [])

    def cuModuleLoadDataEx(self, image, count, options, values):
        assert b"cudaGraphSetConditional" in image
        return OK, None

    def cuLibraryGetModule(self, library):
        return OK, library

    def cuLibraryLoadData(self, image, options, values, count, library_options, library_values, library_count):
        if not image.endswith(b"\0") or b"envreg" in image or b"texmode" in image:
            return CUresult.CUDA_ERROR_INVALID_PTX, None
        self.jit_options.append(dict(zip(options[:count], values, strict=True)))
        program = self._programs[int(re.search(rb"program_(\d+)", image)[1])]
        options = re.sub(r"-cl-nv-\S+", "", program.options) + " -cl-kernel-arg-info"
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return OK, cl.Program(cl._cl._Program(self._context, program.text)).build(options)

    def cuModuleGetFunction(self, module, name):
        return OK, module and cl.Kernel(module, name.decode())

    def cuFuncGetAttribute(self, attribute, kernel):
        return OK, 0

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, kernel, items, dynamic_bytes):
        return OK, 1

    def CUlaunchConfig(self):
        return SimpleNamespace(attrs=[], numAttrs=0)

    def CUlaunchAttribute(self):
        return SimpleNamespace(value=SimpleNamespace())

    def cuLaunchKernelEx(self, config, kernel, parameters, extra):
        grid, block = ([getattr(config, f"{name}Dim{axis}") for axis in "XYZ"] for name in ("grid", "block"))
        assert extra == 0
        self.early += [attribute.id == "early" for attribute in config.attrs[: config.numAttrs]] or [False]
        if self.contexts[-1:] != [CONTEXT]:
            return (CUresult.CUDA_ERROR_INVALID_CONTEXT,)
        node = SimpleNamespace(kernel=kernel, arguments=self._arguments(kernel, parameters))

        def run(stream):
            self.launches.append((kernel.function_name, stream))
            if kernel.function_name not in {"spin", *self.broken}:
                with self._lock:
                    for index, argument in enumerate(node.arguments):
                        kernel.set_arg(index, argument())
                    size = tuple(groups * items for groups, items in zip(grid, block, strict=True))
                    cl.enqueue_nd_range_kernel(self._queue, kernel, size, block).wait()

        return self._enqueue(config.hStream, run, node)

    def cuLaunchKernel(self, function, x, y, z, items_x, items_y, items_z, shared, stream, parameters, extra):
        """Only the comparison of two hashes is launched this way."""
        condition, *addresses = parameters[0]

        def run(stream):
            self._conditions[condition] = len({ctypes.string_at(address, 8) for address in addresses}) > 1

        return self._enqueue(stream, run)

    def _enqueue(self, stream, run, node=None):
        if stream in self.capturing:
            node = node or SimpleNamespace()
            node.run = run
            self.capturing[stream].append(node)
        else:
            run(stream)
        return (OK,)

    def _arguments(self, kernel, parameters):
        pointers = (ctypes.c_void_p * kernel.num_args).from_address(parameters)
        return [self._argument(kernel, index, pointer) for index, pointer in enumerate(pointers)]

    def _argument(self, kernel, index, pointer):
        kind = kernel.get_arg_info(index, cl.kernel_arg_info.TYPE_NAME)
        if not kind.endswith("*"):
            scalar, lanes = re.fullmatch(r"([a-z]+)(\d*)", kind.replace("EpilogueConstants", "float2")).groups()
            return partial(bytes, ctypes.string_at(pointer, VALUE_BYTES[scalar] * int(lanes or 1)))
        return cache(partial(self._buffer, ctypes.c_uint64.from_address(pointer).value))

    def _buffer(self, address):
        assert address, "a kernel was given no address"
        assert address % 64 == 0, "a kernel was given a misaligned pointer"
        # A CPU device hands the kernel the host's very address, so the buffer's size does not matter.
        memory = (ctypes.c_char * 4).from_address(address)
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=memory)

    def cuThreadExchangeStreamCaptureMode(self, mode):
        return OK, mode

    def cuStreamCreate(self, flags):
        return OK, next(self._handles)

    def cuStreamBeginCapture(self, stream, mode):
        return self.cuStreamBeginCaptureToGraph(stream, [], None, None, 0, mode)

    def cuStreamBeginCaptureToGraph(self, stream, graph, dependencies, edges, count, mode):
        self.capturing[stream] = graph
        return (OK,)

    def cuStreamEndCapture(self, stream):
        return OK, self.capturing.pop(stream)

    def cuStreamGetCaptureInfo(self, stream):
        graph = self.capturing[stream]
        return OK, "active", 1, graph, graph[-1:], [], len(graph[-1:])

    def cuStreamUpdateCaptureDependencies(self, stream, nodes, edges, count, flags):
        """A replay runs the nodes in the order of their capture, which is one of those that their edges allow."""
        assert count == len(nodes)
        assert all(any(node is one for one in self.capturing[stream]) for node in nodes)
        return (OK,)

    def cuGraphConditionalHandleCreate(self, graph, context, default, flags):
        return OK, next(self._handles)

    def CUgraphNodeParams(self):
        return SimpleNamespace(conditional=SimpleNamespace(phGraph_out=[[]]))

    def cuGraphAddNode(self, graph, dependencies, edges, count, parameters):
        condition, (body,) = parameters.conditional.handle, parameters.conditional.phGraph_out
        graph.append(
            SimpleNamespace(run=lambda stream: [one.run(stream) for one in body if self._conditions[condition]])
        )
        return OK, graph[-1]

    def cuGraphInstantiate(self, graph, flags):
        return OK, graph

    def cuGraphKernelNodeGetParams(self, node):
        return OK, SimpleNamespace()

    def cuGraphExecKernelNodeSetParams(self, graph, node, parameters):
        node.arguments = self._arguments(node.kernel, parameters.kernelParams)
        return (OK,)

    def cuGraphLaunch(self, graph, stream):
        self.replays.append(stream)
        for node in graph:
            node.run(stream)
        return (OK,)

    def cuMemAlloc(self, size):
        memory = np.full(size + 256, 0xFF, np.uint8)
        address = -(-memory.ctypes.data // 256) * 256
        self.allocations[address] = memory
        return OK, address

    def cuMemFree(self, address):
        del self.allocations[address]
        return (OK,)

    def cuMemHostAlloc(self, size, flags):
        return self.cuMemAlloc(size)

    cuMemFreeHost = cuMemFree

    def cuMemsetD8Async(self, address, byte, count, stream):
        return self._enqueue(stream, lambda _: ctypes.memset(address, byte, count))

    def cuMemcpyDtoDAsync(self, target, source, count, stream):
        return self._enqueue(stream, lambda _: ctypes.memmove(target, source, count))

    def cuMemcpyHtoDAsync(self, address, data, count, stream):
        ctypes.memmove(address, bytes(data), count)
        return (OK,)

    def cuMemcpyDtoHAsync(self, data, address, count, stream):
        memoryview(data)[:count] = ctypes.string_at(address, count)
        return (OK,)

    def cuEventCreate(self, flags):
        return OK, SimpleNamespace()

    def cuEventRecord(self, event, stream):
        event.launches, event.stream = len(self.launches), stream
        return (OK,)

    def cuStreamWaitEvent(self, stream, event, flags):
        self.waits.append((stream, getattr(event, "stream", None)))
        return (OK,)

    def cuEventQuery(self, event):
        return (CUresult.CUDA_ERROR_NOT_READY,)

    def cuEventElapsedTime(self, start, end):
        return OK, self.ours_ms if end.launches > start.launches else self.others_ms

    def cuStreamSynchronize(self, handle):
        return (OK,)

    cuEventSynchronize = cuEventDestroy = cuStreamDestroy = cuGraphDestroy = cuGraphExecDestroy = cuStreamSynchronize


def _finalize(driver, owner, release, *arguments):
    """An object may outlive its test, and must then not hand the stand-in's addresses to the real driver."""

    def release_while_installed():
        if sys.modules["autotune.runners.cuda.gpu"].cuda is driver:
            release(*arguments)

    return weakref.finalize(owner, release_while_installed)


def install(monkeypatch, device):
    """Makes `device`, a CPU's, pass for an NVIDIA card."""
    try:
        importlib.import_module("autotune.runners.cuda.driver")
    except ImportError:
        with monkeypatch.context() as importing:
            importing.setitem(sys.modules, "cuda", SimpleNamespace())
            importing.setitem(sys.modules, "cuda.bindings", SimpleNamespace(driver=FakeDriver))
            importlib.import_module("autotune.runners.cuda.driver")
    driver = FakeDriver(device.opencl)
    for name in ("driver", "gpu", "executable", "stopwatch", "runner", "memory", "watch", "graph"):
        monkeypatch.setattr(importlib.import_module(f"autotune.runners.cuda.{name}"), "cuda", driver)
    finalizers = SimpleNamespace(finalize=partial(_finalize, driver))
    for name in ("memory", "graph"):
        monkeypatch.setattr(f"autotune.runners.cuda.{name}.weakref", finalizers)
    monkeypatch.setattr("autotune.runners.cuda.gpu.binary", driver.binary)
    monkeypatch.setattr("autotune.runners.cuda.gpu._uuid", lambda listed: UUID if listed == device.opencl else None)
    monkeypatch.setattr("autotune.runtime.card.cuda", driver)
    monkeypatch.setattr("autotune.runtime.card.card_at", cache(importlib.import_module("autotune.runtime.card").Card))
    return driver
