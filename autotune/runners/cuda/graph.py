"""A whole Plan as one CUDA graph, which a call launches on the caller's own tensors."""

import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.plans.plan import Buffer, Plan, Role
from autotune.plans.weights import Recipe, WeightPool
from autotune.runners.cuda.driver import checked, cuda
from autotune.runners.cuda.executable import Executable, Kernel
from autotune.runners.cuda.gpu import RELAXED, Gpu
from autotune.runners.cuda.memory import Layout, Memory
from autotune.runners.cuda.watch import HASH_BYTES, Watch, capture_state

HASH = Buffer("hash of the weights", Role.SCRATCH, HASH_BYTES)

#: The graphs of a stream run one after another, so each new one shares the largest scratch so far.
_scratch: "weakref.WeakValueDictionary[tuple[Gpu, int], Memory]" = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class _Weights:
    """Prepared weights, and what knows which weights they were prepared from."""

    memory: Memory
    watch: Watch | None


class PreparedPlan:
    """A Plan with its weights on a card. It can be recorded into any graph that is being captured.

    `constants` are weights on the host. `supplied` has the addresses of the others, which must be ready. They are
    prepared now. If they are `watched`, each replay prepares them again if they have changed.
    Plans that are given one pool and one stream as `shared` share their weights.
    """

    def __init__(
        self,
        gpu: Gpu,
        plan: Plan,
        constants: Mapping[str, NDArray[Any]],
        supplied: Mapping[str, int],
        shared: tuple[WeightPool, int] | None,
        *,
        watched: bool,
    ) -> None:
        self.gpu, self.plan, (pool, stream) = gpu, plan, shared or (WeightPool(), 0)
        #: The caller's tensors, in the order in which their addresses are given.
        self.tensors = [one.name for one in plan.buffers if one.role in (Role.INPUT, Role.OUTPUT)]
        self.scratch = Layout([HASH, *(one for one in plan.buffers if one.role == Role.SCRATCH)])
        watched, recipe = watched and bool(supplied and plan.prepare), Recipe.of(plan, constants, supplied)
        kept = {one.name for one in plan.buffers if watched or one.name in plan.called}
        contents: dict[str, Any] = {name: array.view(np.uint8) for name, array in constants.items()}
        contents |= {one.name: one.data for one in plan.buffers if one.data}

        self._tables, tables = filled(gpu, [one for one in plan.buffers if one.data and one.name in kept], contents)
        self._constants = {
            name: pool.get((gpu, digest), partial(uploaded, gpu, contents[name]))
            for name, digest in recipe.constants.items()
            if name in kept
        }
        self._addresses = {**supplied, **tables, **{name: memory.address for name, memory in self._constants.items()}}
        prepared = [one for one in plan.buffers if one.role == Role.PREPARED and one.name in kept]

        def prepare() -> _Weights:
            memory, addresses = filled(gpu, prepared, {})
            if plan.prepare:
                placed = {*self.tensors, *self._addresses, *addresses}
                _kept_until_done, temporary = filled(gpu, [b for b in plan.buffers if b.name not in placed], contents)
                Executable(gpu, plan.prepare, self._addresses | addresses | temporary).enqueue(gpu.stream)
                gpu.wait(gpu.stream)
            extents = [(supplied[one.name], one.size) for one in plan.buffers if one.name in supplied]
            return _Weights(memory, Watch(gpu, extents) if watched else None)

        self._weights = pool.get((gpu, stream, watched, recipe.key), prepare)
        self._addresses |= Layout(prepared).at(self._weights.memory.address)

    def record(self, stream: int, tensors: Sequence[int], scratch: int) -> tuple[Executable, list[tuple[Kernel, Any]]]:
        """Adds a call to the graph that `stream` is capturing. Returns its launches, and each (kernel, node)."""
        addresses = self._addresses | self.scratch.at(scratch) | dict(zip(self.tensors, tensors, strict=True))
        weights = {one.name: one.size for one in self.plan.buffers if one.name in self._addresses}
        call, nodes = Executable(self.gpu, self.plan.launches, addresses, weights=weights), []

        def enqueue(kernels: Iterable[Kernel], stream: int) -> None:
            for kernel in kernels:
                kernel.enqueue(stream)
                nodes.append((kernel, capture_state(stream)[1][0]))

        def prepare_and_repeat(stream: int) -> None:
            Executable(self.gpu, self.plan.prepare, addresses, overlapping=False).enqueue(stream)
            enqueue((kernel.without_overlap() for kernel in call.kernels), stream)

        with self.gpu.current():
            if watch := self._weights.watch:
                watch.record(stream, partial(enqueue, call.kernels, stream), prepare_and_repeat, addresses[HASH.name])
            else:
                enqueue(call.kernels, stream)
        return call, nodes


class Replay:
    """A prepared Plan's own graph, which shares its scratch with the others of a stream. Threads may share it."""

    def __init__(self, prepared: PreparedPlan, stream: int) -> None:
        gpu = prepared.gpu
        self._prepared, self._lock = prepared, threading.Lock()
        shared = _scratch.get((gpu, stream))
        if shared is None or shared.size < prepared.scratch.size:
            shared = _scratch[gpu, stream] = Memory(gpu, prepared.scratch.size)
        self._scratch = shared

        with gpu.current(), gpu.new_stream() as capturing:
            checked(cuda.cuStreamBeginCapture(capturing, RELAXED))
            try:
                self._call, nodes = prepared.record(capturing, [0] * len(prepared.tensors), shared.address)
            finally:
                ended = cuda.cuStreamEndCapture(capturing)
            self._graph = checked(cuda.cuGraphInstantiate(captured := checked(ended), 0))
            weakref.finalize(self, _destroy, gpu, self._graph, captured).atexit = False

            #: For each of the caller's tensors: its address in the graph, and the nodes that use it.
            self._uses: list[tuple[Any, list[tuple[Any, Any]]]] = [
                (self._call.addresses[name], []) for name in prepared.tensors
            ]
            for kernel, node in nodes:
                for name, (_, users) in zip(prepared.tensors, self._uses, strict=True):
                    if name in kernel.launch.arguments:
                        parameters = checked(cuda.cuGraphKernelNodeGetParams(node))
                        parameters.kernelParams = kernel.arguments
                        users.append((node, parameters))

    def launch(self, tensors: Sequence[int], stream: int) -> None:
        """Enqueues the graph. Moving a tensor leaves the launches that were enqueued earlier as they are."""
        gpu = self._prepared.gpu
        if not gpu.is_current():
            with gpu.current():
                return self.launch(tensors, stream)
        with self._lock:
            for address, (slot, users) in zip(tensors, self._uses, strict=True):
                if slot.value != address:
                    try:
                        slot.value = address
                        for node, parameters in users:
                            checked(cuda.cuGraphExecKernelNodeSetParams(self._graph, node, parameters))
                    except BaseException:  # After an interrupt, the next call must set all of its nodes again.
                        slot.value = 0
                        raise
            checked(cuda.cuGraphLaunch(self._graph, stream))


def filled(gpu: Gpu, buffers: Sequence[Buffer], contents: Mapping[str, Any]) -> tuple[Memory, dict[str, int]]:
    """An allocation for the buffers that holds any contents which they have, and their addresses."""
    layout = Layout(buffers)
    memory = Memory(gpu, layout.size)
    memory.write({offset: contents[name] for name, offset in layout.offsets.items() if name in contents})
    return memory, layout.at(memory.address)


def uploaded(gpu: Gpu, data: Any) -> Memory:
    (memory := Memory(gpu, memoryview(data).nbytes)).write({0: data})
    return memory


def _destroy(gpu: Gpu, executable: Any, graph: Any) -> None:
    with gpu.current():
        cuda.cuGraphExecDestroy(executable)
        cuda.cuGraphDestroy(graph)
