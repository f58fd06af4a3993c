"""Interpolation at places that the data give, as in warping by an optical flow. Every reader uses this."""

import itertools
from functools import reduce
from typing import NamedTuple

from autotune.graph import taps
from autotune.graph.builder import GraphBuilder
from autotune.graph.expressions import Expression, Node, call, cast
from autotune.graph.formulas import clip
from autotune.graph.indexing import looked_up
from autotune.graph.tensors import View
from autotune.layers.network import Unsupported


class _Tap(NamedTuple):
    """An input that is read along one axis. Its place is a whole number, but still a float."""

    place: Node
    weight: Expression


def grid_sample(builder: GraphBuilder, x: View, grid: View, mode: str, padding: str, aligned: bool) -> View:
    """Samples `x`, which is [N, C] and then its axes, at the places in `grid`.

    That is [N], the result's axes, and a coordinate from -1 to 1 for each axis of `x`, the last first. `mode` is
    "nearest", "linear" or "cubic", and `padding` is "zeros", "border" or "reflection".
    """
    images, *sizes, count = grid.shape
    if count > (2 if mode == "cubic" else 3):
        raise Unsupported(f"it samples along {count} axes")
    along = {}
    for number, axis in enumerate(reversed(range(2, x.rank))):
        coordinate = builder.reshape(grid.sliced(-1, range(number, number + 1)), (images, 1, *sizes))
        along[axis] = _taps(coordinate, x.shape[axis], mode, padding, aligned)
    indices = {tap: cast(tap.place, "int32") for own in along.values() for tap in own}
    inside = {
        tap: call("less", -1.0, tap.place) & call("less", tap.place, x.shape[axis])
        for axis, own in along.items()
        for tap in own
    }

    def term(corner: tuple[_Tap, ...]) -> Node:
        value = looked_up(x, dict(zip(along, map(indices.__getitem__, corner), strict=True)), [0, 1, *[None] * count])
        for tap in corner:
            value = call("where", inside[tap], value * tap.weight, 0.0) if padding == "zeros" else value * tap.weight
        return value

    total = reduce(Node.__add__, map(term, itertools.product(*along.values())))
    return builder.map(total, (images, x.shape[1], *sizes))


def _taps(coordinate: Node, size: int, mode: str, padding: str, aligned: bool) -> list[_Tap]:
    first, span = (0.0, size - 1.0) if aligned else (-0.5, float(size))

    def padded(place: Node) -> Node:
        if padding == "reflection" and span:
            place = call("abs", call("fmod", call("abs", place - first), 2 * span) - span) * -1.0 + (span + first)
        return place if padding == "zeros" else clip(place, 0.0, size - 1.0)

    place: Node = (coordinate + 1.0) * (span / 2) + first
    if mode == "nearest":
        return [_Tap(call("round", padded(place)), 1.0)]
    place = padded(place) if mode == "linear" else place
    before = call("floor", place)
    behind, ahead = place - before, before + 1.0 - place
    if mode == "linear":
        return [_Tap(before, ahead), _Tap(before + 1.0, behind)]
    weights = (
        taps.outer_lobe(behind + 1.0),
        taps.inner_lobe(behind),
        taps.inner_lobe(ahead),
        taps.outer_lobe(ahead + 1.0),
    )
    return [_Tap(padded(before + step), weight) for step, weight in enumerate(weights, -1)]
