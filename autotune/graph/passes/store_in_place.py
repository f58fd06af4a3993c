"""Removes the copy before or after a layer, which then reads or writes the copy's other tensor: see `Storage`.

A first layer then reads the caller's image, a last one writes the caller's result, and a pixel shuffle is only another
index in a store. This comes last, since the other passes expect a layer's tensors in its own layout and type.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from autotune.graph.blocks import Block, fuse_blocks
from autotune.graph.operations import Convolution, Graph, Operation
from autotune.graph.passes.merging import origins_of, readers_of, rewritten, writers_of
from autotune.graph.passes.share_storage import copied
from autotune.graph.reindexing import Reindexing
from autotune.graph.tensors import Tensor, View
from autotune.plans.facts import Facts
from autotune.problems.convolution import Problem
from autotune.problems.operand import FEW_PLANES, Storage

#: Stores along the pixels of many planes need at least so many in a row, to fill whole sectors of memory.
MIN_PLANE = 8
#: Each tile of filters gathers and converts the input again.
MAX_FILTERS = 128


def store_in_place(graph: Graph, facts: Facts) -> Graph:
    readers, writers, replacements = readers_of(graph), writers_of(graph), dict[Operation, list[Operation]]()
    for old in fuse_blocks(graph, lambda block: _may_win(block, facts)).operations:
        if type(old) is not Convolution or not _takes_storage(old) or old.output.tensor in graph.static:
            continue
        layer, x, y = old, old.input.tensor, old.output.tensor
        match writers[x], readers[x]:
            case [copy], [_] if copy not in replacements and (found := _reading(layer, copy, facts)):
                layer, replacements[copy] = found, []
        match readers[y]:
            case [Operation() as copy] if found := _writing(layer, copy, facts):
                layer, replacements[copy] = found, []
        if layer is not old:
            replacements[old] = [layer]
    return rewritten(graph, replacements)


def reads_planes(problem: Problem, facts: Facts) -> bool:
    """Whether a layer should read the caller's image uncopied. On a CPU it is faster after a copy to NHWC.

    A phone's kernels load four channels as one vector there, and fewer one at a time.
    """
    most = {"desktop": FEW_PLANES, "mobile": 3, "cpu": 0}[facts.profile]
    return problem.in_channels <= most and problem.out_channels <= MAX_FILTERS


def _may_win(block: Block, facts: Facts) -> bool:
    """Whether its layers have more to gain from being a block. A classifier's last two have too few pixels for that."""
    return facts.profile != "mobile" and block.problem.layout == "nhwc" and block.problem.pixels > block.problem.batch


def _takes_storage(layer: Convolution) -> bool:
    problem = layer.problem
    is_plain = problem.kind == "2-D" and problem.groups == 1 and problem.has_constant_weights
    return is_plain and problem.layout != "nc4hw4"


def _reading(layer: Convolution, copy: Operation, facts: Facts) -> Convolution | None:
    x, problem = layer.input, layer.problem
    if not reads_planes(problem, facts) or layer.affine or not (pair := copied(copy)):
        return None
    if layer.residual and layer.residual.tensor is x.tensor:
        return None
    for storage, image in _storages(x, problem.layout, *pair[::-1]):
        if storage.shuffle == 1 and not storage.is_part:
            problem = replace(problem, storages=(storage, None))
            return replace(layer, problem=problem, input=image, origins=origins_of(layer, copy))
    return None


def _writing(layer: Convolution, copy: Operation, facts: Facts) -> Convolution | None:
    if layer.residual or layer.problem.pool or not (pair := copied(copy)):
        return None
    for storage, image in _storages(layer.output, layer.problem.layout, *pair):
        is_shuffle = storage.shuffle > 1 and storage == Storage("nhwc", layer.output.dtype, storage.shuffle)
        if facts.profile != "cpu" or is_shuffle:
            problem = replace(layer.problem, storages=(layer.problem.storages[0], storage))
            return replace(layer, problem=problem, output=image, origins=origins_of(layer, copy))
    return None


def _storages(image: View, layout: str, own: View, other: View) -> Iterator[tuple[Storage, View]]:
    """Each storage of a layer's image that a copy between `own` and `other` amounts to, with the image as stored."""
    if other.dtype not in (image.dtype, "float32") or type(other) is not View:
        return
    if not all(one.size == one.tensor.size == image.size and one.is_dense(one.order) for one in (image, own)):
        return
    (_, channels, height, width), reindexing = image.shape, Reindexing(own, [other])
    if layout == "nhwc" and other.tensor.size == image.size:
        for shuffle in (r for r in range(1, math.isqrt(channels) + 1) if channels % r**2 == 0):
            for order in ("nhwc", "nchw")[: 1 + (shuffle > 1 and channels // shuffle**2 <= FEW_PLANES)]:
                stored, places = _stored(image, other.tensor, storage := Storage(order, other.dtype, shuffle))
                if (split := image.reshaped(places.shape)) and reindexing.operands_under(split) == {other: places}:
                    yield storage, stored
    suits_planes = layout == "nchw" or channels <= FEW_PLANES or height * width >= MIN_PLANE
    if suits_planes and (under := reindexing.operands_under(image)) and (planes := _in_planes(under[other])):
        yield planes, under[other]


def _in_planes(image: View) -> Storage | None:
    """The storage of an image that is all or a part of a tensor [N][channels][pixels]."""
    batch, channels, height, width = image.shape
    pitch = image.strides[1] or image.tensor.size // batch
    if pitch <= 0 or image.tensor.size % (batch * pitch):
        return None
    planes, (channel, pixel) = image.tensor.size // (batch * pitch), divmod(image.offset, pitch)
    after = planes - channel - channels, pitch - pixel - height * width
    if min(after) < 0 or image != replace(image, strides=(planes * pitch, pitch, width, 1)):
        return None
    return Storage("nchw", image.dtype, other_channels=(channel, after[0]), other_pixels=(pixel, after[1]))


def _stored(image: View, tensor: Tensor, storage: Storage) -> tuple[View, View]:
    """The image as it is stored, and its elements as [N, the three axes of a pixel's channels, H, W]."""
    (batch, channels, height, width), r, in_planes = image.shape, storage.shuffle, storage.layout == "nchw"
    stored = View.dense(tensor, (batch, channels // r**2, height * r, width * r), None if in_planes else (0, 2, 3, 1))
    split = stored.reshaped((batch, channels // r**2, height, r, width, r))
    assert split is not None
    return stored, split.transposed((0, 1, 3, 5, 2, 4) if in_planes else (0, 3, 5, 1, 2, 4))
