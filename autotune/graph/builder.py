"""Collects a graph's operations, and decides how each new tensor lies in memory.

A convolution takes and gives the graph's layout. Any other result follows its largest operand, so tensors stay in that
layout from the first convolution to the last. A copy is made only where strides cannot do.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.graph.expressions import FLOAT, INTEGERS, Expression, cast, substituted, type_of
from autotune.graph.operations import (
    Attention,
    Convolution,
    EmptyRows,
    Graph,
    Map,
    Normaliser,
    Operation,
    Origin,
    QuantizedConvolution,
    Reduction,
    Taps,
    Window,
)
from autotune.graph.sources import Source
from autotune.graph.taps import padded
from autotune.graph.tensors import Shape, Tensor, View, views_of
from autotune.layers import problem_from
from autotune.layers.network import TOO_LARGE, Unsupported
from autotune.problems.convolution import Problem, padding_refusal, size_fields
from autotune.problems.operand import MAX_ELEMENTS
from autotune.problems.precisions import PRECISIONS, precisions_for
from autotune.problems.quantized import Quantization

#: A convolution's name for each mode of `numpy.pad` that it has.
CONVOLUTION_MODES = {"constant": "zeros", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
#: The most elements that the windows of one operation may read. A GPU takes seconds for them.
MAX_READS = 2**40
#: The most scores of one attention. A GPU takes seconds for them too.
MAX_SCORES = 2**34
EMPTY = "one of its tensors is empty"
#: Makes an int8 convolution give its plain sums.
UNSCALED = Quantization(1, 0, 1, None)


class GraphBuilder:
    """What readers make a graph with. Its floats have the type of `precision` or, with none, the model's own."""

    def __init__(self, layout: str, precision: str | None) -> None:
        self.layout, self._precision = layout, precision
        self._inputs: dict[str, View] = {}
        self._weights: set[Tensor] = set()
        #: The other inputs, and all that is computed from them, with the number of operations up to each.
        self._varying: dict[Tensor, int] = {}
        self.operations: list[Operation] = []
        self.sources: dict[Tensor, Source] = {}
        #: For each padding that a convolution could do: what was padded, by how much on each side, and in which mode.
        self._padded: dict[View, tuple[View, NDArray[np.int64], str]] = {}
        #: The copies that convolutions needed, by their sources and types. Later operations read those too.
        self._in_layout: dict[tuple[View, str], View] = {}
        self._reshaped: dict[View, View] = {}
        #: The concatenations so far, by their parts and their axis.
        self._joined: dict[tuple[tuple[View, ...], int], View] = {}
        #: What each call checks: for each fault, a boolean that says that it is absent.
        self.checks: dict[str, View] = {}
        self.origins: tuple[Origin, ...] = ()
        self._dtype = "float32"

    def begin(self, origin: Origin, dtype: str, *others: Origin) -> None:
        """The operations that follow compute this node and any others. Its result has this type in the model."""
        self.origins = origin, *others
        self._dtype = PRECISIONS[self._precision].storage if self._precision and "float" in dtype else dtype

    def input(self, name: str, shape: Shape, dtype: str) -> View:
        view = self._inputs[name] = self.empty(shape, dtype=dtype)
        self._varying[view.tensor] = 0
        return view

    def strided_input(self, name: str, view: View, *, is_weight: bool) -> View:
        """An input that is read where it lies, in any strides."""
        if view.tensor.size > MAX_ELEMENTS or not view.size:
            raise Unsupported(TOO_LARGE if view.size else EMPTY)
        self._inputs[name] = view
        if is_weight:
            self._weights.add(view.tensor)
        else:
            self._varying[view.tensor] = 0
        return view

    constant = staticmethod(View.constant)

    def is_static(self, x: View) -> bool:
        """Whether it stays the same from call to call."""
        return x.tensor not in self._varying

    def empty(self, shape: Sequence[int], like: View | None = None, dtype: str | None = None) -> View:
        """A new tensor, whose axes are ordered in memory like those of a view of the same rank."""
        if not 0 < (size := math.prod(shape)) <= MAX_ELEMENTS:
            raise Unsupported(TOO_LARGE if size else EMPTY)
        order = None
        if like is not None:  # Axes of size 1 leave the order open, and then the graph's layout decides.
            usual = self._layout_order(like.rank)
            moving = [[axis for axis in one if like.strides[axis]] for one in (usual, like.order)]
            order = usual if moving[0] == moving[1] else like.order
        return View.dense(Tensor(size, dtype or self._dtype), shape, order)

    def map(self, value: Expression, shape: Sequence[int], dtype: str | None = None) -> View:
        """Computes an expression for each element. Its operands are broadcast to `shape`."""
        copies = {view: self._in_layout.get((view, view.dtype), view) for view in views_of(value)}
        value, largest = self._broadcast(substituted(value, copies), shape)
        output = self.empty(shape, largest, dtype)
        if type_of(value) == FLOAT:
            _refuse_integers(output.dtype)
        return self._add(Map(output=output, value=cast(value, output.dtype), origins=self.origins))

    def reduce(self, value: Expression, shape: Sequence[int], axes: Sequence[int], reduction: Reduction) -> View:
        """Reduces an expression over axes, which keep size 1. Floats give float32, since a sum may overflow half."""
        value, largest = self._broadcast(value, shape)
        result = self.empty([1 if axis in axes else size for axis, size in enumerate(shape)], largest, type_of(value))
        self._add(Map(output=result.broadcast(shape), value=value, reduction=reduction, origins=self.origins))
        return result

    def normaliser(self, x: View, groups: int, epsilon: float, gain: Expression, bias: Expression) -> View:
        """The scales and then the shifts of a group norm of `x`, which is [N, C, ...]. See `Normaliser`."""
        _refuse_integers(x.dtype)
        (images, channels), x = x.shape[:2], self._in_layout.get((x, x.dtype), x)
        pixels, shape = (
            self.reshape(x, (images, channels, x.size // images // channels)),
            (images, groups, channels // groups),
        )
        gain, bias = (self._broadcast(one, shape)[0] for one in (gain, bias))
        output = self.empty((2, *shape), dtype=FLOAT)
        return self._add(
            Normaliser(output=output, input=pixels.swapped, epsilon=epsilon, gain=gain, bias=bias, origins=self.origins)
        )

    def require(self, condition: Expression, shape: Sequence[int], fault: str) -> None:
        """Makes each call check that a condition holds for every element. `fault` tells the user if it does not."""
        key = f"node {self.origins[0].name!r:.60}: {fault}"
        holds = self.reshape(self.reduce(condition, shape, range(len(shape)), "min"), [1])
        self.checks[key] = self.map(holds & self.checks[key], [1], "bool") if key in self.checks else holds

    def writers(self, tensor: Tensor) -> list[Operation]:
        return [one for one in self.operations if one.output.tensor is tensor]

    def window(
        self, x: View, taps: Mapping[int, Taps], reduction: Reduction = "sum", fill: float = 0, dtype: str | None = None
    ) -> View:
        shape = [len(taps[axis].indices) if axis in taps else size for axis, size in enumerate(x.shape)]
        output = self.empty(shape, x, dtype)
        if reduction == "sum" and any(one.indices.shape[1] > 1 for one in taps.values()):
            _refuse_integers(x.dtype)
        terms = math.prod(one.indices.shape[1] for one in taps.values())
        if terms > MAX_ELEMENTS or terms * output.size > MAX_READS:
            raise Unsupported("its windows are too large: one has 2^31 places or more, or all have more than 2^40")
        return self._add(
            Window(output=output, input=x, taps=taps, reduction=reduction, fill=fill, origins=self.origins)
        )

    def pad(self, x: View, pads: NDArray[np.int64], mode: Any, fill: float) -> View:
        """Pads as `numpy.pad` does in `mode`. `pads` is [axes][2], and negative ones crop."""
        for axis, (before, after) in enumerate(np.minimum(pads, 0).tolist()):
            x = x.sliced(axis, range(-before, x.shape[axis] + after))
        if not x.size:
            raise Unsupported(EMPTY)
        pads = np.maximum(pads, 0)
        taps = {axis: padded(x.shape[axis], pair, mode) for axis, pair in enumerate(pads.tolist()) if any(pair)}
        result = self.window(x, taps, fill=fill) if taps else x
        if taps and not pads[:2].any() and mode in CONVOLUTION_MODES and (mode != "constant" or fill == 0):
            self._padded[result] = x, pads, CONVOLUTION_MODES[mode]
        return result

    def unpadded(self, x: View) -> View:
        """What it was before zeros were added at the end of its last axis, or else itself."""
        source, pads, mode = self._padded.get(x, (x, np.zeros(1), ""))
        return source if mode == "zeros" and not pads.ravel()[:-1].any() else x

    def concatenate(self, parts: Sequence[View], axis: int) -> View:
        """Joins tensors. Parts that were joined before, as in a DenseNet block, are taken from that result."""
        key = tuple(parts), axis % parts[0].rank
        if earlier := self._joined.get((key[0][:-1], key[1])):
            parts = earlier, parts[-1]
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        result, start = self.empty(shape, max(parts, key=_weight)), 0
        for part in parts:
            place = result.sliced(axis, range(start, start := start + part.shape[axis]))
            self._add(Map(output=place, value=cast(part.broadcast(place.shape), place.dtype), origins=self.origins))
        self._joined[key] = result
        return result

    def reshape(self, x: View, shape: Sequence[int]) -> View:
        """A view where strides can do, and otherwise a copy. Reshaping that back gives the original."""
        if found := self.unreshaped(x).reshaped(shape) or x.reshaped(shape):
            return found
        result = View.dense(self._copy(x, None, x.dtype).tensor, shape)
        self._reshaped[result] = x
        return result

    def unreshaped(self, x: View) -> View:
        """What `reshape` copied to give it, or else itself."""
        return self._reshaped.get(x, x)

    def convolve(self, x: View, weights: View, bias: View | None, fields: Mapping[str, Any]) -> View:
        """Convolves `x`, which is [N, C] and then one to three axes. `fields` are the layer's keys in a layers file.

        With the precision int8, both operands are int8 and the result is their sums, in float32.
        """
        if fields.get("precision") == "int8":
            source_type, dtype = x.dtype, FLOAT
            problem = problem_from(fields, layout=self.layout, input_type=source_type, output_type=dtype)
        else:
            _refuse_integers(x.dtype)
            source_type = dtype = self._dtype
            problem = problem_from(fields, precision=self._precision_for(fields.get("precision")), layout=self.layout)
        if not problem.transposed and x in self._padded:
            x, problem = self._with_padding(x, problem)

        order = self._layout_order(len(problem.input_shape))
        source = self.reshape(x, (*x.shape[:2], *problem.input_size))
        if not source.is_dense(order) or source.dtype != source_type:
            key = source, source_type
            source = self._in_layout[key] = self._in_layout.get(key) or self._copy(source, order, source_type)
        shape = problem.batch, problem.out_channels, *problem.output_size
        first, *rest = problem.weights_shape
        weights = self.reshape(weights, (problem.groups, first // problem.groups, *rest))
        layer = Convolution(
            output=View.dense(self.empty(shape, dtype=dtype).tensor, shape, order),
            problem=problem,
            input=source,
            weights=self._dense(weights) if problem.quantized else weights,
            bias=self.reshape(bias or View.constant(np.zeros(shape[1])), shape[1:2]),
            origins=self.origins,
        )
        if problem.quantized:
            layer = QuantizedConvolution(**vars(layer), quantization=UNSCALED, real_bias=np.zeros(shape[1]))
        output = self._add(layer)
        return output if x.rank > 3 else self.reshape(output, (*shape[:2], shape[3]))

    def attend(self, tensors: Sequence[View], score: Expression, empty_rows: EmptyRows, precision: str | None) -> View:
        """The attention of a query, a key and a value, whose heads are broadcast. See `Attention`."""
        heads = np.broadcast_shapes(*(x.shape[:-2] for x in tensors))
        query, key, value = (x.broadcast((*heads, *x.shape[-2:])) for x in tensors)
        if (query.shape[-1], value.shape[-2]) != (key.shape[-1], key.shape[-2]):
            raise ValueError(f"the key {key.shape} does not fit the query {query.shape} and the value {value.shape}")
        if math.prod(query.shape[:-1]) * key.shape[-2] > MAX_SCORES:
            raise Unsupported("it has more than 2^34 scores")
        scores = *query.shape[:-1], key.shape[-2]
        return self._add(
            Attention(
                output=self.empty((*query.shape[:-1], value.shape[-1]), query),
                query=query,
                key=key,
                value=value,
                score=substituted(score, {mask: mask.broadcast(scores) for mask in views_of(score)}),
                empty_rows=empty_rows,
                precision=self._precision_for(precision),
                layout=self.layout,
                origins=self.origins,
            )
        )

    def finish(self, results: Mapping[str, tuple[View, str]], orders: Mapping[str, Shape] | None = None) -> Graph:
        """The graph of all that the outputs need. `results` has each with its type in the model.

        `orders` lists an output's axes from the slowest to the fastest in memory. The default is C's.
        """
        self.origins = ()
        outputs = {name: self._copy(view, (orders or {}).get(name), dtype) for name, (view, dtype) in results.items()}
        if self.checks:
            self._dtype, name = "bool", "checks"
            while name in outputs:
                name += "_"
            outputs[name] = self.concatenate(list(self.checks.values()), 0)
        needed, kept = {view.tensor for view in outputs.values()}, []
        for operation in reversed(self.operations):
            if operation.output.tensor in needed:
                needed.update(operation.inputs)
                kept.append(operation)
        return Graph(self._inputs, outputs, tuple(reversed(kept)), frozenset(self._weights), tuple(self.checks))

    def _with_padding(self, x: View, problem: Problem) -> tuple[View, Problem]:
        """The input before it was padded, and the convolution that pads it. Where none can, both are as they were."""
        source, pads, mode = self._padded[x]
        axes, own = len(problem.input_size), problem.pads
        size, added = (1, *source.shape[2:])[-axes:], np.vstack([[0, 0], pads[2:]])[-axes:]
        padding = (added.T.ravel() + own).tolist()
        if (mode != "zeros" and any(own)) or padding_refusal(mode, padding, size):
            return x, problem
        fields = problem.shape() | size_fields(size) | {"padding": padding, "padding_mode": mode}
        return source, problem_from(fields, precision=problem.precision, layout=problem.layout)

    def _broadcast(self, value: Expression, shape: Sequence[int]) -> tuple[Expression, View | None]:
        """The expression with all its views in that shape, and the largest of them.

        Of equal ones it is the latest, so that a sum of residuals takes the layout of the layers that add to it.
        """
        if math.prod(shape) > MAX_ELEMENTS:  # A broadcast has no tensor of its own, which `empty` would refuse.
            raise Unsupported(TOO_LARGE)
        views = {node: node.broadcast(shape) for node in views_of(value)}
        largest = max(views.values(), key=lambda view: (_weight(view), self._varying.get(view.tensor, 0)), default=None)
        return substituted(value, views), largest

    def _precision_for(self, wanted: str | None) -> str:
        _refuse_integers(self._dtype)
        return self._precision or wanted or precisions_for(self._dtype)[0]

    def _layout_order(self, rank: int) -> Shape:
        return (0, *range(2, rank), 1) if self.layout == "nhwc" and rank > 2 else tuple(range(rank))

    def _dense(self, x: View) -> View:
        if x.is_dense():
            return x
        return (
            self._copy(x, None, x.dtype) if x.tensor.data is None else View.constant(np.broadcast_to(x.values, x.shape))
        )

    def _copy(self, x: View, order: Shape | None, dtype: str) -> View:
        output = View.dense(self.empty(x.shape, dtype=dtype).tensor, x.shape, order)
        return self._add(Map(output=output, value=x, origins=()))

    def _add(self, operation: Operation) -> View:
        self.operations.append(operation)
        output = operation.output
        if isinstance(operation, Map) and not operation.reduction and output.size == output.tensor.size:
            self.sources[output.tensor] = operation
        if not self._varying.keys().isdisjoint(operation.inputs):
            self._varying[output.tensor] = len(self.operations)
        return operation.output


def _refuse_integers(dtype: str) -> None:
    """What only floats can compute would not be exact."""
    if dtype in INTEGERS:
        raise Unsupported(f"it computes in {dtype}")


def _weight(view: View) -> tuple[bool, int]:
    """An operand's say in how a result lies in memory. The operand with the largest decides."""
    return view.tensor.data is None, view.distinct
