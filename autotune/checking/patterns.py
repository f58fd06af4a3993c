"""Structured data, on which roundings do not average out as they do on noise. See docs/reference/accuracy.md.

Each input is periodic, and has only a few different filters. So its exact output is a small table too. In 3-D all
slices of the input are equal, and a filter is held as a plane for each channel and each tap along the depth.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from autotune.problems.convolution import Problem

Floats = NDArray[np.float64]
#: Top, left, bottom and right, with the last two excluded.
Box = tuple[int, int, int, int]

#: The input repeats after these channels, rows and columns. They are primes, so no tile stays aligned with it.
PERIOD = (19, 37, 41)
#: A smooth image has up to this many waves in a period.
HARMONICS = 2
#: Outliers are this many times larger than the other activations, and this many times rarer.
OUTLIER = 1000
#: At most this many filters differ, and they have at most this many weights together.
MAX_FILTERS, MAX_WEIGHTS = 16, 2**16
#: The error of plain float32 is estimated from this many products, and at most this many outputs.
SAMPLE_PRODUCTS, SAMPLE_OUTPUTS = 2**18, 1024
#: The largest output, which lies inside the checker's clamp.
PEAK = 2.0


def interior(problem: Problem) -> Box:
    """The outputs that see no padding."""
    rows, columns = (axis.interior for axis in problem.axes[-2:])
    return rows.start, columns.start, rows.stop, columns.stop


@dataclass(frozen=True, eq=False)
class Pattern:
    name: str
    problem: Problem
    #: One period of each group's input, and the filters that differ.
    image: Floats
    filters: Floats

    @property
    def weights(self) -> Floats:
        """The table of weights: [filters that differ][1][their weights]."""
        return self.filters.reshape(len(self.filters), 1, -1)

    @property
    def weights_view(self) -> tuple[tuple[int, ...], int]:
        """The extents of the weights that `weights` is repeated over, and the channels after which it starts again."""
        return (1, self.problem.out_channels, 1, self.problem.gemm_k), 0

    @property
    def output_restart(self) -> int:
        """The channels after which `output` starts again, or 0 if only at the next image."""
        return 0

    @property
    def box(self) -> Box:
        """The outputs for which `output` holds."""
        return interior(self.problem)

    def _offsets(self, axis: int, outputs: NDArray[np.int64], taps: NDArray[np.int64] | int) -> NDArray[np.int64]:
        """The rows (axis 0) or columns (axis 1) of `image` that some taps of some outputs read."""
        problem = self.problem
        position = outputs * problem.stride[axis] + taps * problem.dilation[axis] - problem.padding[axis]
        return position % PERIOD[1 + axis]

    @cached_property
    def output(self) -> Floats:
        """One period of the interior, in float64: the input's circular correlation with the filters."""
        channels, rows, columns = self.image.shape
        count, _, *kernel = self.filters.shape
        planes = self.filters.reshape(count, -1, self.problem.z.kernel, *kernel).sum(axis=2)
        padded = np.pad(planes, ((0, 0), (0, -planes.shape[1] % channels), (0, 0), (0, 0)))
        folded, sums = padded.reshape(count, -1, channels, *kernel).sum(axis=1), np.zeros((rows, count, columns))
        for s in range(kernel[1]):
            shifted = self.image.take(self._offsets(1, np.arange(columns), s), axis=2).swapaxes(0, 1)
            for r in range(kernel[0]):  # A product for each row is too small for BLAS to wake its threads.
                sums += folded[:, :, r, s].copy() @ shifted[self._offsets(0, np.arange(rows), r)]
        return sums.swapaxes(0, 1).copy()

    def products(self, count: int) -> Floats:
        """The products, [output][weight], of random outputs of the interior, which take the filters in turn."""
        rng, (top, left, bottom, right) = np.random.default_rng(0), interior(self.problem)
        y, x = rng.integers(top, bottom, count), rng.integers(left, right, count)
        planes, rows, columns = map(np.arange, self.filters.shape[1:])
        places = self._offsets(0, y, rows[:, None, None]) * PERIOD[2] + self._offsets(1, x, columns[:, None])
        patches = self.image.reshape(len(self.image), -1).take(places, axis=1)
        # The outputs are adjacent in memory, so that their sums can advance together.
        products = patches.take(planes // self.problem.z.kernel % len(self.image), axis=0).reshape(-1, count)
        products *= self.filters.reshape(len(self.filters), -1).T.take(np.arange(count) % len(self.filters), axis=1)
        return products.T

    @cached_property
    def plain_error(self) -> float:
        """The relative error of adding each output's products one after another in float32."""
        count = int(np.clip(SAMPLE_PRODUCTS // self.problem.gemm_k, MAX_FILTERS, SAMPLE_OUTPUTS))
        return summing_error(self.products(count)[:, None])


def summing_error(products: NDArray[np.floating]) -> float:
    """The relative error of float32 on [output][partial sum][term], if it adds the terms and then the partial sums."""
    # NumPy adds one after another along every axis but the last, where it would add in pairs.
    rounded = np.ascontiguousarray(products.T, np.float32).sum(axis=0).sum(axis=0)
    exact = products.sum(axis=(1, 2), dtype=np.float64)
    return float(np.linalg.norm(rounded - exact) / max(float(np.linalg.norm(exact)), 1e-30))


def patterns_for(problem: Problem) -> list[Pattern]:
    """The structured data for a layer. There are none where every output sees some padding."""
    if not all(axis.interior for axis in problem.axes):
        return []
    patterns = []
    for name, image, filters in _data(problem):
        scale = np.sqrt(PEAK / np.abs(Pattern(name, problem, image, filters).output).max())
        image, filters = (problem.number_type.rounded(scale * values) for values in (image, filters))
        patterns.append(Pattern(name, problem, image, filters))
    return patterns


def _data(problem: Problem) -> Iterator[tuple[str, Floats, Floats]]:
    rng = np.random.default_rng(0)
    period = (min(problem.group_channels, PERIOD[0]), *PERIOD[1:])
    count = min(problem.out_channels, MAX_FILTERS, max(1, MAX_WEIGHTS // problem.gemm_k))
    filters = rng.standard_normal((count, problem.group_channels * problem.z.kernel, *problem.kernel))
    smooth = _smooth(rng, period)

    if problem.group_channels * problem.slice_taps > 1:
        mean = filters.mean(axis=(2, 3) if problem.slice_taps > 1 else 1, keepdims=True)
        yield "a smooth image under zero-sum filters", 1 + 0.4 * smooth, filters - mean
    if max(problem.kernel) >= 3:
        yield "a smooth image under Laplacians", smooth, filters[:, :, :1, :1] * _laplacian(problem.kernel)

    activations = np.maximum(rng.standard_normal(period), 0)
    activations[rng.random(period) < 1 / OUTLIER] = OUTLIER
    activations[0, problem.height // 2 % period[1], problem.width // 2 % period[2]] = OUTLIER
    yield "activations with outliers", activations * rng.uniform(0.7, 1, period), filters
    yield "constants", np.full(period, 0.7), np.broadcast_to(rng.uniform(0.5, 1, (count, 1, 1, 1)), filters.shape)


def _smooth(rng: np.random.Generator, period: tuple[int, ...]) -> Floats:
    """A smooth random image with a mean of 0 and a standard deviation of 1."""
    down, across = map(_low_pass, period[1:])
    image = down @ rng.standard_normal(period) @ across
    image -= image.mean(axis=(1, 2), keepdims=True)
    return np.asarray(image / image.std(), np.float64)


@cache
def _low_pass(size: int) -> Floats:
    """The matrix that keeps up to `HARMONICS` waves of a period."""
    angles = 2 * np.pi / size * np.subtract.outer(np.arange(size), np.arange(size))
    return np.asarray(sum(np.cos(waves * angles) for waves in range(-HARMONICS, HARMONICS + 1)) / size)


def _laplacian(kernel: tuple[int, int]) -> Floats:
    """The second difference about the centre, along each axis that has room for it."""
    taps, (y, x) = np.zeros(kernel), (size // 2 for size in kernel)
    if kernel[0] >= 3:
        taps[y - 1 : y + 2, x] += 1, -2, 1
    if kernel[1] >= 3:
        taps[y, x - 1 : x + 2] += 1, -2, 1
    return taps
