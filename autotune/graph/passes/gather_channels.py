"""Turns chains of concatenations, channel shuffles and splits, as in ShuffleNetV2, into one gather for each reader.

The tensors that enter a chain lie side by side in a wide one, where `share_storage` lets their layers write them. A
channel stays there until it is needed, and so is copied once, however many units it passes:

    wide tensor [a0 a1 a2 a3  b0 b1 b2 b3  c0 c1 c2 c3]     gathers [a2 b2 a3 b3], then [a1 c2 b1 c3]
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from itertools import accumulate

import numpy as np

from autotune.algorithms.builder import round_up
from autotune.graph.operations import Graph, Map, Operation, Taps, Window
from autotune.graph.passes.merging import readers_of, rewritten, writers_of
from autotune.graph.passes.share_storage import copied
from autotune.graph.tensors import Tensor, View
from autotune.problems.operand import MAX_ELEMENTS, aligned_channels

#: Copies in the order in which they run, each with its source. Their views are [N, some axes of channels, H, W].
_Chain = Mapping[Operation, View]


def gather_channels(graph: Graph, *, aligned_later: bool) -> Graph:
    """Gaps let each part of the wide tensor start where a slice may, unless `align_channels` will widen the parts."""
    readers, replacements = readers_of(graph), dict[Operation, list[Operation]]()
    for chain in _chains(graph):
        needed = {one for one in chain if any(reader not in chain for reader in readers[one.output.tensor])}
        shuffles = sum(source.rank == 5 and source.strides[1] < source.strides[2] for source in chain.values())
        if shuffles > 1 and len(needed) < 2 * shuffles:
            replacements |= _gathered(chain, needed, aligned_later)
    return rewritten(graph, replacements)


def _chains(graph: Graph) -> list[_Chain]:
    """The copies of images, in groups that are connected by tensors which only copies write."""
    sources = {one: pair[0] for one in graph.operations if (pair := copied(one)) and _are_images(*pair, graph.static)}
    carried = {tensor for tensor, writers in writers_of(graph).items() if all(one in sources for one in writers)}
    sources = {one: source for one, source in sources.items() if one.output.tensor in carried}
    groups = {tensor: {tensor} for tensor in carried}
    for one, source in sources.items():
        joined = groups[one.output.tensor] | groups.get(source.tensor, set())
        groups |= dict.fromkeys(joined, joined)
    chains: dict[int, dict[Operation, View]] = {}
    for one, source in sources.items():
        chains.setdefault(id(groups[one.output.tensor]), {})[one] = source
    return list(chains.values())


def _are_images(source: View, target: View, static: Set[Tensor]) -> bool:
    return source.rank >= 4 and source.dtype == target.dtype and source.tensor not in static


def _gathered(chain: _Chain, needed: Set[Operation], aligned_later: bool) -> dict[Operation, list[Operation]]:
    """What takes the place of each copy, or nothing if the chain moves more than whole channels."""
    carried = {one.output.tensor for one in chain}
    entries = {one: source for one, source in chain.items() if source.tensor not in carried}
    if len({_image_shape(source, 0) for source in chain.values()}) > 1:
        return {}
    first, *_ = entries.values()
    channels_last, is_float = 1 in first.strides[1:-2], "float" in first.dtype
    step = aligned_channels(first.dtype) if channels_last and not (aligned_later and is_float) else 1
    *firsts, width = accumulate((round_up(_count(one), step) for one in entries.values()), initial=0)
    if (size := math.prod(shape := _image_shape(first, width))) > MAX_ELEMENTS:
        return {}
    wide = View.dense(Tensor(size, first.dtype), shape, (0, 2, 3, 1) if channels_last else None)

    starts, places = dict(zip(entries, firsts, strict=True)), dict[Hashable, int]()
    found: dict[Operation, list[Operation]] = {}
    for one, source in chain.items():
        if one in entries:
            own = range(starts[one], starts[one] + _count(source))
            home = wide.sliced(1, own).reshaped(source.shape)
            assert home is not None
            channels: Sequence[int] = own
            found[one] = [Map(output=home, value=source, origins=one.origins)]
            found[one] += [Map(output=one.output, value=source, origins=one.origins)] * (one in needed)
        else:
            channels = [places.get(plane, -1) for plane in _planes(source)]
            if -1 in channels or not (output := one.output.reshaped(_image_shape(source, len(channels)))):
                return {}
            gather = Window(output=output, input=wide, taps={1: Taps(np.array(channels)[:, None])}, origins=one.origins)
            found[one] = [gather] * (one in needed)
        places.update(zip(_planes(one.output), channels, strict=True))
    return found


def _count(image: View) -> int:
    return math.prod(image.shape[1:-2])


def _image_shape(image: View, channels: int) -> tuple[int, ...]:
    return image.shape[0], channels, *image.shape[-2:]


def _planes(image: View) -> Iterator[Hashable]:
    """For each channel, a key that is the same wherever the same elements are meant."""
    steps = (np.arange(size) * stride for size, stride in zip(image.shape[1:-2], image.strides[1:-2], strict=True))
    offsets = np.ravel(image.offset + sum(np.ix_(*steps))).tolist()
    return ((image.tensor, image.strides[0], *image.strides[-2:], offset) for offset in offsets)
