"""Draws layers of the kinds in today's networks, and prints a layers file. The same seed gives the same shapes.

python -m benchmarks.draw_layers --seed 1 --count 60 --precision fp16 --layout nhwc > sample.yaml

The kinds take turns, so that even a small sample covers them all. A layer's batch and image are then drawn until its
floor on a large GPU lies near a time that was drawn from --floor-us.
"""

import argparse
import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from autotune.layers import Layer, problem_from
from autotune.layers.native import as_yaml
from autotune.problems.convolution import Problem
from autotune.problems.operand import LAYOUTS
from autotune.problems.precisions import BUDGETS

#: What a large GPU moves and multiplies in a microsecond, the latter by the bytes of an element.
BYTES_PER_US, FLOPS_PER_US = 2.5e6, {2: 600e6, 4: 100e6}

BATCHES = (1, 1, 1, 2, 4, 8, 8, 16, 16, 32, 32, 64, 128)
SIDES = (7, 8, 10, 12, 14, 16, 19, 20, 24, 28, 32, 38, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 384, 512)
ASPECTS = (1, 1, 1, 1, 4 / 3, 3 / 2, 2)
LENGTHS = (128, 200, 256, 400, 512, 750, 1024, 1500, 2048, 4000, 8192, 16000, 32768, 65536)

NARROW = (8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 96)
MIDDLE = (32, 48, 64, 64, 96, 128, 128, 160, 192, 256, 256, 320, 384, 512)
DEEP = (512, 640, 768, 960, 1024, 1152, 1280, 1536, 2048, 3072)
DEPTHWISE = (32, 48, 64, 72, 96, 120, 128, 144, 192, 240, 256, 384, 480, 512, 672, 768, 960, 1024)


@dataclass(frozen=True)
class Filters:
    """A layer without its batch and image."""

    in_channels: int
    out_channels: int
    side: int
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    one_dimensional: bool = False
    min_image_side: int = 0


def few_filters(rng: random.Random) -> Filters:
    """Draws the last layer of a decoder, a vocoder or a segmentation head."""
    channels, filters = rng.choice((16, 32, 48, 64, 96, 128, 256)), rng.choice((1, 1, 2, 3, 3, 4, 6, 8))
    if rng.random() < 0.25:
        return Filters(channels, filters, rng.choice((3, 5, 7)), one_dimensional=True)
    return Filters(channels, filters, rng.choice((1, 3, 3, 3, 7)), min_image_side=32)


def small_depthwise(rng: random.Random) -> Filters:
    channels = rng.choice(DEPTHWISE)
    return Filters(channels, channels, rng.choice((3, 3, 5)), dilation=rng.choice((1, 1, 1, 1, 2)), groups=channels)


def strided_depthwise(rng: random.Random) -> Filters:
    channels = rng.choice(DEPTHWISE)
    return Filters(channels, channels, rng.choice((3, 3, 5, 7)), stride=2, groups=channels, min_image_side=14)


def large_depthwise(rng: random.Random) -> Filters:
    channels, side = rng.choice(DEPTHWISE), rng.choice((7, 7, 7, 9, 11, 13, 21, 31))
    return Filters(channels, channels, side, groups=channels, min_image_side=side)


def depthwise_1d(rng: random.Random) -> Filters:
    channels = rng.choice(DEPTHWISE[6:])
    return Filters(channels, channels, rng.choice((3, 5, 7, 9, 15, 17, 31)), groups=channels, one_dimensional=True)


def small_groups(rng: random.Random) -> Filters:
    each, groups = rng.choice((4, 8, 8, 16, 16, 24, 32, 48)), rng.choice((2, 4, 6, 8, 12, 16, 24, 32, 32, 64))
    return Filters(each * groups, each * groups, 3, stride=rng.choice((1, 1, 1, 2)), groups=groups)


def narrow_pointwise(rng: random.Random) -> Filters:
    """Draws an expansion or a projection of an inverted residual block."""
    narrow = rng.choice(NARROW)
    wide = narrow * rng.choice((1, 2, 3, 4, 6))
    return Filters(*rng.choice(((narrow, wide), (wide, narrow))), 1, min_image_side=14)


def odd_pointwise(rng: random.Random) -> Filters:
    """Draws a detection head, or a layer after channels were split or pruned."""
    channels = rng.choice((rng.choice(MIDDLE), 2 * rng.randrange(9, 250)))
    return Filters(channels, rng.randrange(10, 300), 1)


def deep_pointwise(rng: random.Random) -> Filters:
    channels, filters = rng.sample((rng.choice(DEEP), rng.choice(MIDDLE[5:] + DEEP[:5])), 2)
    return Filters(channels, filters, 1, stride=rng.choice((1, 1, 1, 1, 1, 2)))


def stem(rng: random.Random) -> Filters:
    side, stride = rng.choice(((3, 1), (3, 2), (3, 2), (5, 2), (7, 2), (4, 4), (8, 8), (14, 14), (16, 16)))
    filters = rng.choice((192, 384, 768, 1024) if stride > 4 else (16, 24, 32, 48, 64, 96, 128))
    return Filters(rng.choice((1, 3, 3, 3, 3, 4)), filters, side, stride=stride, min_image_side=96)


def dense(rng: random.Random) -> Filters:
    channels = rng.choice((16, 24, *MIDDLE, 640, 1024))
    return Filters(channels, rng.choice((channels, channels, rng.choice(MIDDLE))), rng.choice((3, 3, 3, 3, 3, 5)))


def strided_dense(rng: random.Random) -> Filters:
    channels = rng.choice((16, 24, *MIDDLE))
    return Filters(channels, channels * rng.choice((1, 2, 2)), rng.choice((2, 3, 3, 3, 4)), stride=2, min_image_side=14)


def dilated(rng: random.Random) -> Filters:
    dilation = rng.choice((2, 2, 3, 4, 6, 12))
    return Filters(rng.choice(MIDDLE + DEEP[:5]), rng.choice(MIDDLE), 3, dilation=dilation, min_image_side=4 * dilation)


def dense_1d(rng: random.Random) -> Filters:
    channels, (stride, dilation) = rng.choice(MIDDLE + DEEP[:3]), rng.choice(((1, 1), (1, 1), (1, 3), (1, 5), (2, 1)))
    filters = rng.choice((channels, channels, rng.choice(MIDDLE)))
    return Filters(channels, filters, rng.choice((3, 3, 5, 7, 11)), stride, dilation, one_dimensional=True)


KINDS: Sequence[Callable[[random.Random], Filters]] = (
    *(few_filters, small_depthwise, small_groups, narrow_pointwise, dense, stem, large_depthwise, odd_pointwise),
    *(dense_1d, strided_depthwise, deep_pointwise, strided_dense, depthwise_1d, dilated),
    # These two vary the most, so they come twice.
    *(few_filters, small_groups),
)


def floor_us(problem: Problem) -> float:
    moved = problem.bytes
    return max(moved / BYTES_PER_US, problem.flops / FLOPS_PER_US[problem.element_bytes])


def with_input(filters: Filters, rng: random.Random, precision: str, layout: str) -> Problem:
    """Draws a batch and an image for the filters. Padding keeps the size, unless patches do not overlap."""
    side, stride, dilation = filters.side, filters.stride, filters.dilation
    pad = 0 if side == stride else dilation * (side - 1) // 2
    if filters.one_dimensional:
        height, width = 1, rng.choice(LENGTHS)
    else:
        height = rng.choice([one for one in SIDES if one >= filters.min_image_side])
        width = round(height * rng.choice(ASPECTS))

    def pair(along_rows: int, otherwise: int) -> tuple[int, int]:
        return otherwise if filters.one_dimensional else along_rows, along_rows

    return problem_from(
        {},
        batch=rng.choice(BATCHES),
        in_channels=filters.in_channels,
        out_channels=filters.out_channels,
        height=height,
        width=width,
        kernel=pair(side, 1),
        stride=pair(stride, 1),
        dilation=pair(dilation, 1),
        padding=(*pair(pad, 0), *pair(pad, 0)),
        groups=filters.groups,
        precision=precision,
        layout=layout,
    )


def drawn(seed: int, precision: str, layout: str, floors_us: Sequence[float] = (1, 80)) -> Iterator[Layer]:
    """Draws layers without end, no two alike."""
    rng, seen = random.Random(seed), set()
    for number, kind in enumerate(itertools.cycle(KINDS), start=1):
        filters, wanted = kind(rng), rng.uniform(*map(math.log, floors_us))
        problems = (with_input(filters, rng, precision, layout) for _ in range(20))
        problem = min(problems, key=lambda one: abs(math.log(floor_us(one)) - wanted))
        if problem not in seen:
            seen.add(problem)
            yield Layer(name=f"{kind.__name__}.{number}", problem=problem)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--precision", choices=BUDGETS, default="fp32")
    parser.add_argument("--layout", choices=LAYOUTS, default="nchw")
    parser.add_argument("--floor-us", type=float, nargs=2, default=(1, 80), metavar=("LEAST", "MOST"))
    options = parser.parse_args(arguments)
    if options.count < 1 or min(options.floor_us) <= 0:
        parser.error("--count and --floor-us must be above 0")
    layers = drawn(options.seed, options.precision, options.layout, options.floor_us)
    print(as_yaml(list(itertools.islice(layers, options.count))), end="")


if __name__ == "__main__":
    main()
