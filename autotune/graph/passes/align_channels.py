"""Widens tensors whose channels do not fill 16-byte vectors, as those of Res2Net, ReXNet or HRNet.

Tensor cores load such channels one by one, and a slice that starts between vectors must be copied. So each run of
channels that an operation works on is filled up with repeats of its first ones. Operations that treat each channel by
itself carry the repeats along, and a dense layer divides a channel's weights among them. Unlike zeros, repeats keep
infinities and NaNs where they were.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autotune.algorithms.builder import round_up
from autotune.graph.expressions import FLOAT, substituted, type_of
from autotune.graph.operations import Convolution, Graph, Map, Operation, Taps, Window
from autotune.graph.passes.merging import rewritten
from autotune.graph.passes.weights import CHANNELS, FILTERS, gathered, is_rewritable
from autotune.graph.tensors import Tensor, View

#: The channels in a vector of 16-bit numbers, and the most by which connected tensors may grow together.
VECTOR, MAX_GROWTH = 8, 1.5


class _Channels(NamedTuple):
    """A view whose `axis` runs along adjacent channels, of which its tensor has `width` for each pixel.

    With no axis, it has a single channel.
    """

    view: View
    axis: int | None
    width: int

    @property
    def own(self) -> range:
        first, count = self.view.offset % self.width, 1 if self.axis is None else self.view.shape[self.axis]
        return range(first, first + count)


#: Views whose channels correspond one to one.
_Link = Sequence[_Channels]


def align_channels(graph: Graph) -> Graph:
    varying = [one for one in graph.operations if one.output.tensor not in graph.static]
    widths = {one.output.tensor: _width(one.output) for one in varying}
    links = {one: _links(one, widths, graph.static) for one in varying}
    fixed = {view.tensor for view in (*graph.inputs.values(), *graph.outputs.values())}
    for one, own in links.items():
        linked = {member.view for link in own for member in link}
        fixed.update(view.tensor for view in (one.output, *one.operands) if view not in linked)
    layers = [one for one in varying if isinstance(one, Convolution) and one.problem.pixels > one.problem.batch]
    wanted = {view.tensor for one in layers for view in (one.input, one.output)}

    layouts: dict[Tensor, _Layout] = {}
    for connected in _connected([link for own in links.values() for link in own]):
        tensors = {member.view.tensor for link in connected for member in link}
        if tensors.isdisjoint(fixed) and not tensors.isdisjoint(wanted):
            wider = {tensor: _Layout(tensor, cuts) for tensor, cuts in _cuts(connected).items()}
            if 1 < sum(one.tensor.size for one in wider.values()) / sum(one.size for one in wider) <= MAX_GROWTH:
                layouts |= wider
    changed = {one: [link for link in own if link[0].view.tensor in layouts] for one, own in links.items()}
    return rewritten(graph, {one: _widened(one, own, layouts) for one, own in changed.items() if own})


def _width(view: View) -> int:
    return min((stride for stride in view.strides if stride > 1), default=view.tensor.size)


def _links(operation: Operation, widths: Mapping[Tensor, int], static: Set[Tensor]) -> list[_Link]:
    """The views that could be widened, in groups that must be widened alike."""

    def along(axis: int | None, *views: View | None) -> list[_Link]:
        link = [_Channels(view, axis, widths.get(view.tensor, 1)) for view in views if view]
        return [link] if all(map(_is_adjacent, link)) else []

    y = operation.output
    if is_rewritable(operation, static) and operation.problem.layout == "nhwc":
        problem = operation.problem
        if problem.groups == 1:
            return along(1, y, operation.residual) + along(1, operation.input)
        is_depthwise = problem.group_channels == problem.group_filters == 1
        return along(1, y, operation.residual, operation.input) if is_depthwise else []
    are_floats = all(type(view) is View and type_of(view) == FLOAT for view in (y, *operation.operands))
    if isinstance(operation, Map | Window) and 1 in y.strides and are_floats:
        axis = y.strides.index(1)
        if isinstance(operation, Window):
            if axis not in operation.taps:
                return along(axis, y, operation.input)
            both = along(axis, y) + along(axis, operation.input)
            return both if len(both) == 2 and _only_gathers(operation) else []
        varying = [one for one in operation.operands if one.tensor not in static]
        own = along(axis, y, *(one for one in varying if one.strides[axis]))
        return own and own + [link for one in varying if not one.strides[axis] for link in along(None, one)]
    return []


def _only_gathers(window: Window) -> bool:
    """Whether each output is one of the inputs along a single axis."""
    taps, *others = window.taps.values()
    return not others and taps.indices.shape[1] == 1 and taps.indices.min() >= 0 and bool(np.all(taps.weights == 1))


def _is_adjacent(channels: _Channels) -> bool:
    view, axis, width = channels
    are_whole_pixels = not any(stride % width for own, stride in enumerate(view.strides) if own != axis)
    fits = channels.own.stop <= width and view.tensor.size % width == 0
    return (axis is None or view.strides[axis] == 1) and are_whole_pixels and fits


def _connected(links: Sequence[_Link]) -> Iterator[list[_Link]]:
    """The links in groups that share no tensor."""
    by_tensor = defaultdict(list)
    for number, link in enumerate(links):
        for member in link:
            by_tensor[member.view.tensor].append(number)
    while by_tensor:
        tensors, numbers = [next(iter(by_tensor))], set[int]()
        for tensor in tensors:
            numbers.update(found := by_tensor.pop(tensor, []))
            tensors += (member.view.tensor for number in found for member in links[number])
        yield [links[number] for number in sorted(numbers)]


def _cuts(links: Sequence[_Link]) -> dict[Tensor, set[int]]:
    """For each tensor, the channels that must start a vector: the ends of its views, and what links carry over."""
    cuts: dict[Tensor, set[int]] = defaultdict(set)
    for member in itertools.chain(*links):
        cuts[member.view.tensor] |= {0, member.own.start, member.own.stop, member.width}
    count = 0
    while count < (count := sum(map(len, cuts.values()))):
        for link in links:
            places = {cut - one.own.start for one in link for cut in cuts[one.view.tensor] if cut in one.own}
            for one in link:
                cuts[one.view.tensor].update(one.own[place] for place in places)
    return cuts


class _Layout:
    """A wider tensor, in which each of the `cuts` starts a vector."""

    def __init__(self, tensor: Tensor, cuts: Set[int]) -> None:
        runs = [np.resize(np.arange(a, b), round_up(b - a, VECTOR)) for a, b in itertools.pairwise(sorted(cuts))]
        #: The old channel in each place.
        self._sources, self._old = np.concatenate(runs), max(cuts)
        self._places = dict(zip(sorted(cuts), itertools.accumulate(map(len, runs), initial=0), strict=True))
        self.tensor = Tensor(tensor.size // self._old * len(self._sources), tensor.dtype)

    def sources(self, channels: _Channels) -> NDArray[np.int64]:
        """For each channel of the widened view, the view's own channel that it holds."""
        own = channels.own
        return self._sources[self._places[own.start] : self._places[own.stop]] - own.start

    def view(self, channels: _Channels) -> View:
        (view, axis, old), new = channels, len(self._sources)
        strides = tuple(1 if own == axis else stride // old * new for own, stride in enumerate(view.strides))
        offset = view.offset // old * new + self._places[channels.own.start]
        moved = View(self.tensor, view.shape, strides, offset)
        return moved if axis is None else moved.sliced(axis, range(len(self.sources(channels))))


def _widened(operation: Operation, links: Sequence[_Link], layouts: Mapping[Tensor, _Layout]) -> list[Operation]:
    views = {one.view: layouts[one.view.tensor].view(one) for link in links for one in link}
    repeats = {one.view: Taps(layouts[one.view.tensor].sources(one)[:, None]) for link in links for one in link}
    steps: list[Operation] = []
    match operation:
        case Convolution():
            operation = _with_weights(operation, repeats, steps)
            residual = operation.residual and views.get(operation.residual, operation.residual)
            operation = replace(operation, input=views.get(operation.input, operation.input), residual=residual)
        case Window():
            x, y, taps = operation.input, operation.output, dict(operation.taps)
            if (axis := y.strides.index(1)) in taps:
                taps[axis] = _between(taps[axis], repeats.get(x), repeats.get(y))
            operation = replace(operation, input=views.get(x, x), taps=taps)
        case Map():
            y = operation.output
            axis, shape = y.strides.index(1), views.get(y, y).shape
            for view in operation.operands:
                own = views.get(view, view)
                own = replace(own, shape=own.unbroadcast)
                if y in views and view not in views and view.strides[axis]:
                    own = gathered(own, {axis: repeats[y]}, view.dtype, steps)
                views[view] = own.broadcast(shape)
            operation = replace(operation, value=substituted(operation.value, views))
    return [*steps, replace(operation, output=views.get(operation.output, operation.output))]


def _between(gather: Taps, source: Taps | None, target: Taps | None) -> Taps:
    """The same gather of channels, between tensors that may have repeats."""
    indices = gather.indices[target.indices[:, 0]] if target else gather.indices
    return Taps(np.unique(source.indices, return_index=True)[1][indices] if source else indices)


def _with_weights(layer: Convolution, repeats: Mapping[View, Taps], steps: list[Operation]) -> Convolution:
    problem, bias, taps = layer.problem, layer.bias, {}
    if filters := repeats.get(layer.output):
        count, bias = len(filters.indices), gathered(bias, {0: filters}, problem.dtype, steps)
        if problem.groups > 1:
            problem, taps = replace(problem, in_channels=count, out_channels=count, groups=count), {0: filters}
        else:
            problem, taps = replace(problem, out_channels=count), {FILTERS: filters}
    if problem.groups == 1 and (channels := repeats.get(layer.input)):
        taps[CHANNELS] = replace(channels, weights=1 / np.bincount(channels.indices[:, 0])[channels.indices])
        problem = replace(problem, in_channels=len(channels.indices))
    return replace(layer, problem=problem, weights=gathered(layer.weights, taps, problem.dtype, steps), bias=bias)
