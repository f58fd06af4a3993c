"""A part of an ATen graph that runs as one Plan. A warm call is one look-up, its outputs' allocation and a launch."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import pyopencl as cl
import torch
from numpy.typing import NDArray
from torch import Tensor, fx

from autotune.common.errors import AutotuneError, DeviceError, NotTunedError
from autotune.graph.aten import AtenReader, fused_names, is_convolution
from autotune.graph.aten.nodes import evaluate, traced, weight_source
from autotune.graph.lowering import PlannedNetwork, layers_of
from autotune.graph.operations import Convolution, Graph
from autotune.graph.partition import Part
from autotune.graph.passes import optimised
from autotune.graph.planning import layout_for
from autotune.graph.selecting import layers_to_tune
from autotune.graph.tensors import Shape
from autotune.layers import Layer
from autotune.layers.pruning import with_weights
from autotune.plans.facts import Facts
from autotune.plans.outcome import Failure
from autotune.runtime import recording
from autotune.runtime.choosing import Request
from autotune.runtime.convolution import device_failed, remember
from autotune.runtime.sizes import Provisional, Sizes
from autotune.torch import private
from autotune.torch.geometry import Geometry, in_pytorch
from autotune.torch.nodes import Symbols, Values, concrete, name_of, settings_of
from autotune.torch.options import LAYOUTS
from autotune.torch.places import Bound, OnCard, OnQueue, is_capturing, place_for
from autotune.torch.policy import Policy
from autotune.torch.verdicts import ByTensor

#: How many kinds of input are kept planned, and how many of those are ready for one set of weights, on all streams.
MAX_PLANNED, MAX_BOUND = 48, 32
#: First uses take turns, so that none disturbs the timing of another.
first_use = threading.RLock()


class Planned(NamedTuple):
    """How a region serves one kind of input."""

    #: Why PyTorch runs it, if it does.
    error: AutotuneError | None
    network: PlannedNetwork | None = None
    #: What each convolution includes, by its node's name.
    fused: Mapping[str, tuple[str, ...]] = {}
    provisional: Provisional | None = None


#: The strides of each input and weight, and the elements before its first.
Arrangement = tuple[tuple[Shape, int], ...]
#: What a warm call needs: its launch, unless PyTorch runs it, and a function that allocates each output.
Ready = tuple[Planned, Bound | None, list[Any]]


@dataclass(eq=False)
class Region:
    """A call takes the tensors of `inputs` and then of `weights`, and the values of `symbols`."""

    part: Part[fx.Node]
    #: The part's inputs that are parameters or buffers.
    weights: Sequence[fx.Node]
    symbols: Sequence[Any]
    #: Where the tensors are.
    device: torch.device
    policy: Policy
    sizes: Sizes = field(default_factory=Sizes)

    def __post_init__(self) -> None:
        self.inputs = [node for node in self.part.inputs if node not in self.weights]
        self.latest: Planned | None = None
        self.by_name = {node.name: node for node in self.part.nodes}
        self._has_axes = [traced(node).dim() > 1 for node in self.weights]
        self._planned: dict[Hashable, Planned] = {}
        self._by_weights, self._without_weights = ByTensor(), dict[Hashable, Any]()

    @cached_property
    def place(self) -> OnCard | OnQueue:
        return place_for(self.device, self.policy.options)

    def __call__(self, tensors: Sequence[Tensor], sizes: Sequence[int]) -> list[Tensor]:
        if self.policy.lister:
            return self._list(tensors, sizes)
        place, count = self.place, len(self.inputs)
        inputs, weights = list(map(place.ready, tensors[:count])), tensors[count:]
        # Dynamo's guards can miss an assignment to a parameter's `data`, which may change its shape or its strides.
        shaped = [*inputs, *compress(weights, self._has_axes)]
        kind = *sizes, *map(Tensor.stride, shaped), *map(Tensor.size, shaped), self.policy.allows_tf32(self.device)
        key = kind, place.stream(), *map(Tensor.data_ptr, weights)
        ready = self._by_weights[weights[0]] if weights else self._without_weights
        try:
            provisional = (found := ready.get(key)) and found[0].provisional
            if not found or (provisional and not is_capturing(self.device) and provisional.is_outdated()):
                found = remember(ready, key, self._bind([*inputs, *weights], sizes, found), MAX_BOUND)
            self.latest, bound, results = found
            if bound is None:
                return self._in_pytorch(tensors, sizes)
            outputs = [allocate() for allocate in results]
            bound(inputs, outputs)
        except (cl.Error, Failure) as error:
            raise device_failed(error) from error
        recording.note_steps(self.latest.network.steps)
        return outputs

    def graph(self, symbols: Symbols, facts: Facts | None, arranged: Arrangement = (), layout: str = "") -> Graph:
        """The fused graph, by default for the traced tensors. `facts` are None where there is no device."""
        options, first = self.policy.options, next(filter(is_convolution, self.part.nodes))
        layout = layout or options.layout or layout_for(facts, self.policy.precision(first), portable=options.portable)
        reader = AtenReader(layout, partial(concrete, symbols), self.policy.precision, self.weights)
        for node, own in zip((*self.inputs, *self.weights), arranged or self._as_traced(symbols), strict=True):
            reader.input(node, *own)
        for node in self.part.nodes:
            reader.add(node)
        return optimised(reader.finish(self.part.outputs), facts, portable=options.portable)

    @property
    def request(self) -> Request:
        options, place = self.policy.options, self.place
        return Request.of(place.device, options.limits, options.database, place.through, options.exact)

    def planned_as_traced(self, graph: Graph, examples: Values, symbols: Symbols) -> Planned:
        """Plans the traced tensors' graph. That serves calls too, if the `examples` have all of its layers' weights."""
        planned, given = self._checked(graph, examples, symbols), {*self.inputs, *self.weights}
        convolutions = filter(is_convolution, self.part.nodes)
        if all(weight_source(one, examples) == weight_source(one, given) for one in convolutions):
            self._planned[self._kind(symbols, self._as_traced(symbols))] = planned
        return planned

    def _checked(self, graph: Graph, values: Values, symbols: Symbols) -> Planned:
        """Checked kernels. None depends on where the zeros are, so later edits can only make it suit less."""
        describe = partial(self._described, values, symbols)
        network, provisional = self.sizes.plan(graph, self.request, will_vary=bool(symbols), describe=describe)
        convolutions = (one for one in graph.operations if isinstance(one, Convolution))
        return Planned(None, network, {one.origins[0].name: fused_names(one) for one in convolutions}, provisional)

    def _kind(self, symbols: Symbols, arranged: Arrangement) -> Hashable:
        """All that a graph depends on."""
        return tuple(symbols[one] for one in self.symbols), arranged, self.policy.allows_tf32(self.device)

    def _as_traced(self, symbols: Symbols) -> Arrangement:
        values = map(traced, (*self.inputs, *self.weights))
        return tuple((tuple(concrete(symbols, stride) for stride in one.stride()), 0) for one in values)

    def _arrangement(self, tensors: Sequence[Tensor]) -> Arrangement:
        """A weight that starts anywhere is read from the aligned address before it."""
        return tuple((one.stride(), one.data_ptr() % self.place.alignment // one.itemsize) for one in tensors)

    def _bind(self, tensors: Sequence[Tensor], sizes: Sequence[int], old: Ready | None) -> Ready:
        symbols, place, weights = dict(zip(self.symbols, sizes, strict=True)), self.place, tensors[len(self.inputs) :]
        for node, weight in zip(self.weights, weights, strict=True):
            if (weight.shape, weight.dtype) != (traced(node).shape, traced(node).dtype):
                raise AutotuneError("a weight has changed its shape or its type; call torch.compiler.reset()")
        kind = self._kind(symbols, self._arrangement(tensors))
        with first_use:
            if not (planned := self._planned.get(kind)) or (old and planned is old[0]):
                planned = remember(self._planned, kind, self._plan(tensors, symbols), MAX_PLANNED)
            if not planned.network:
                return planned, None, []
            pool = self.sizes.pool(planned.network)
            bound = place.bind(planned.network, weights, pool, watched=not self.policy.options.freezing)
        values = [traced(node) for node in self.part.outputs]
        shapes = [[[concrete(symbols, size) for size in sizes] for sizes in (y.shape, y.stride())] for y in values]
        allocate = partial(partial, torch.empty_strided, device=self.device)
        return planned, bound, [allocate(*shape, dtype=y.dtype) for shape, y in zip(shapes, values, strict=True)]

    def _plan(self, tensors: Sequence[Tensor], symbols: Symbols, layout: str = "") -> Planned:
        options, facts, graph = self.policy.options, self.place.device.facts, None
        try:
            graph = self.graph(symbols, facts, self._arrangement(tensors), layout)
            return self._checked(graph, self._values(tensors), symbols)
        except AutotuneError as error:
            if isinstance(error, NotTunedError) and graph and not (layout or options.layout):
                with suppress(NotTunedError):  # Its layers may have been tuned in the other layout.
                    other = LAYOUTS[layers_of(graph)[0].problem.layout == LAYOUTS[0]]
                    return self._plan(tensors, symbols, other)
            if not self.policy.may_leave(self.device):
                raise
            return Planned(error.with_traceback(None))

    def _described(self, values: Values, symbols: Symbols, layer: Layer) -> Layer:
        """The layer with its module's name, and its real weights where those are known before the region runs."""
        node, problem = self.by_name[layer.name], layer.problem
        layer = replace(layer, name=name_of(node))
        is_own = is_convolution(node) and problem.kind != "block"
        if not (is_own and weight_source(node, values)) or is_capturing(self.device):
            return layer
        weight = evaluate(node.args[1], dict(values), partial(concrete, symbols), _call_in_pytorch).detach()
        if weight.is_meta or weight.numel() != problem.elements["weights"]:  # A pass may have rewritten the layer.
            return layer
        layer = replace(layer, weights=partial(_on_host, weight, problem.dtype, problem.weights_shape))
        return with_weights([layer])[0] if 10 * weight.count_nonzero() < 9 * weight.numel() else layer

    def _list(self, tensors: Sequence[Tensor], sizes: Sequence[int]) -> list[Tensor]:
        symbols, values, facts = dict(zip(self.symbols, sizes, strict=True)), self._values(tensors), None
        with suppress(DeviceError):  # The layers may be meant for another machine.
            facts = self.place.device.facts
        graph = self.graph(symbols, facts)
        for layer in layers_to_tune(graph, facts, self.policy.options.limits):
            if self.policy.lister and is_convolution(node := self.by_name[layer.name]):
                source = None if settings_of(node) else values.get(weight_source(node, values))
                self.policy.lister(self._described(values, symbols, layer), source)
        return self._in_pytorch(tensors, sizes)

    def _in_pytorch(self, tensors: Sequence[Tensor], sizes: Sequence[int]) -> list[Tensor]:
        symbols, values = dict(zip(self.symbols, sizes, strict=True)), self._values(tensors)
        for node in self.part.nodes:
            evaluate(node, values, partial(concrete, symbols), _call_in_pytorch)
        return [values[node] for node in self.part.outputs]

    def _values(self, tensors: Sequence[Tensor]) -> Values:
        return dict(zip((*self.inputs, *self.weights), tensors, strict=True))


def _call_in_pytorch(node: fx.Node, *arguments: Any, **keywords: Any) -> Any:
    if not settings_of(node):
        return node.target(*arguments, **keywords)
    x, weight, bias, _, *geometry, _ = arguments
    y = in_pytorch(x, weight, bias, Geometry(*geometry), tf32=False)
    return y.contiguous(memory_format=private.suggest_memory_format(traced(node)))


def _on_host(weight: Tensor, dtype: str, shape: Sequence[int]) -> NDArray[Any]:
    array: NDArray[Any] = weight.to(getattr(torch, dtype)).float().cpu().clone().numpy()  # NumPy gets no bfloat16.
    return array.astype(dtype, copy=False).reshape(shape)
