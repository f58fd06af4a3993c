"""The counts of the families in standard OpenCL C."""

import math

from autotune.algorithms.builder import ceil_div, vector_width
from autotune.algorithms.direct import Direct
from autotune.algorithms.gemm.implicit import Gemm
from autotune.algorithms.gemm.tiling import DoubleBuffered
from autotune.algorithms.mobile import MobileDepthwise
from autotune.algorithms.stencil import Depthwise, Filter, Stencil
from autotune.algorithms.winograd.fused import Fused
from autotune.algorithms.winograd.nonfused import Winograd
from autotune.selection.workload.counts import (
    Counts,
    cache_lines,
    grid_counts,
    split_k_traffic,
    traffic,
    transforms_traffic,
    workload,
)


@workload.register
def _direct(algorithm: Direct) -> Counts:
    problem, nhwc = algorithm.problem, algorithm.problem.layout == "nhwc"
    pixels = algorithm.work_height * algorithm.work_width
    accumulators, steps = algorithm.work_filters * pixels, ceil_div(algorithm.planes, algorithm.unroll)
    groups, items = algorithm.work_groups, algorithm.items
    taps = steps * algorithm.unroll * problem.slice_taps
    operands = taps * (pixels + algorithm.work_filters // algorithm.vector)
    apart = 1 if algorithm.strided_pixels else algorithm.work_width
    if algorithm.stage:
        loads = steps * ceil_div(algorithm.local_bytes // 4, items)
        lines = cache_lines(algorithm, problem.in_channels / algorithm.unroll if nhwc else 1)
    else:
        loads, lines = (
            operands,
            cache_lines(algorithm, apart * problem.stride[1] * (problem.in_channels if nhwc else 1)),
        )
    stores = accumulators / (algorithm.vector if nhwc else vector_width(apart, problem.out_width))
    stored_lines = stores * cache_lines(algorithm, apart * (problem.out_channels if nhwc else 1))
    work = {
        "steps": steps,
        "multiplications": taps * accumulators,
        "loads": loads,
        "loaded_lines": loads * lines,
        "stored_lines": stored_lines,
        "local_loads": operands * algorithm.stage,
    }
    return traffic(algorithm) | grid_counts(algorithm, work, groups=groups, items=items, accumulators=accumulators)


def _stencil(
    algorithm: Stencil, *, groups: int, items: int, apart: tuple[float, float, float], copied: float = 0
) -> Counts:
    """Adjacent work-items' inputs, weights and outputs lie `apart` by that many elements.

    Where planes are staged in local memory, `copied` is a work-item's share of their elements.
    """
    problem = algorithm.problem
    planes = problem.group_channels * problem.z.kernel
    height = min(algorithm.work_height, problem.out_height)  # The compiler drops the rows past the image.
    rows = (height - 1) * problem.stride[0] + problem.span[0]
    columns = (algorithm.work_width - 1) * problem.stride[1] + problem.span[1]
    accumulators = algorithm.work_filters * height * algorithm.work_width
    inputs = planes * rows * ceil_div(columns, algorithm.load_width)
    weights = algorithm.work_filters * problem.gemm_k * (1 if algorithm.unroll_rows else height)
    work: Counts = {
        "steps": planes * (1 if algorithm.unroll_rows else rows),
        "multiplications": accumulators * problem.gemm_k,
        "weight_loads": weights,
    }
    stores = accumulators / algorithm.store_width
    if copied:
        work |= {"staged_elements": copied, "staged_accesses": (inputs + stores) * algorithm.load_width, "barriers": 2}
    else:
        lines = inputs * cache_lines(algorithm, apart[0]) + weights * cache_lines(algorithm, apart[1])
        work |= {"loads": inputs, "loaded_lines": lines, "stored_lines": stores * cache_lines(algorithm, apart[2])}
    return traffic(algorithm) | grid_counts(
        algorithm, work, groups=groups, items=items, accumulators=accumulators + columns
    )


@workload.register
def _depthwise(algorithm: Depthwise) -> Counts:
    problem, filters, width = algorithm.problem, algorithm.work_filters, algorithm.work_width
    if problem.layout == "nhwc":
        apart = filters * problem.group_channels / problem.group_filters, filters * problem.gemm_k, filters
    else:
        apart = width * problem.stride[1], 0, width
    copied = algorithm.local_bytes / 4 / algorithm.items
    return _stencil(algorithm, groups=algorithm.work_groups, items=algorithm.items, apart=apart, copied=copied)


@workload.register
def _filter(algorithm: Filter) -> Counts:
    problem, width = algorithm.problem, algorithm.work_width
    channels, filters = (problem.in_channels, problem.out_channels) if problem.layout == "nhwc" else (1, 1)
    apart = width * problem.stride[1] * channels, 0, width * filters
    return _stencil(algorithm, groups=algorithm.work_groups, items=algorithm.items_x * algorithm.items_y, apart=apart)


@workload.register
def _mobile_depthwise(algorithm: MobileDepthwise) -> Counts:
    problem, pixels = algorithm.problem, algorithm.work_height * algorithm.work_width
    (stride_y, stride_x), (span_y, span_x), (taps_y, taps_x) = problem.stride, problem.span, problem.kernel
    # Unrolled taps share their loads.
    rows = (algorithm.work_height - 1) * stride_y + span_y if algorithm.unroll_rows else math.inf
    columns = (algorithm.work_width - 1) * stride_x + span_x if algorithm.unroll_columns else math.inf
    loads = min(rows, algorithm.work_height * taps_y) * min(columns, algorithm.work_width * taps_x) + problem.taps
    lines = max(cache_lines(algorithm, 4), min(algorithm.items_pixels, algorithm.facts.subgroup_size))
    work = {
        "steps": (1 if algorithm.unroll_rows else taps_y) * (1 if algorithm.unroll_columns else taps_x),
        "multiplications": 4 * pixels * problem.taps,
        "loads": loads,
        "loaded_lines": loads * lines,
        "stored_lines": pixels * lines,
    }
    grid = algorithm.grid(algorithm.spatial_tiles, ceil_div(problem.out_channels, 4))
    groups, items = grid["groups"], math.prod(grid["items"])
    return traffic(algorithm) | grid_counts(algorithm, work, groups=groups, items=items, accumulators=8 * pixels)


def _main_loop(
    algorithm: DoubleBuffered, *, groups: int, steps: int, load_width: int = 4, apart: int = 1, store_width: int = 4
) -> Counts:
    """The pixels come `load_width` at a time, from addresses that lie `apart`."""
    accumulators, k = algorithm.work_filters * algorithm.work_pixels, steps * algorithm.unroll
    weights, pixels = (
        steps * ceil_div(algorithm.tile_k * tile // width, algorithm.items)
        for tile, width in ((algorithm.tile_filters, 4), (algorithm.tile_pixels, load_width))
    )
    work = {
        "steps": steps,
        "multiplications": k * accumulators,
        "loads": weights + pixels,
        "loaded_lines": 4 * weights + pixels * cache_lines(algorithm, load_width * apart),
        "stores": accumulators * min(1, algorithm.problem.group_filters / algorithm.tile_filters) / store_width,
        "local_loads": k * (algorithm.work_filters + algorithm.work_pixels),
    }
    return grid_counts(algorithm, work, groups=groups, items=algorithm.items, accumulators=accumulators)


@workload.register
def _gemm(algorithm: Gemm) -> Counts:
    problem = algorithm.problem
    apart = ceil_div(problem.in_channels, algorithm.tile_k) if problem.layout == "nhwc" else problem.stride[1]
    loop = _main_loop(
        algorithm,
        groups=algorithm.work_groups,
        steps=algorithm.steps,
        load_width=algorithm.load_width,
        apart=apart,
        store_width=algorithm.store_width,
    )
    return split_k_traffic(algorithm, algorithm.k_splits) | loop


def _winograd_tiles(algorithm: Winograd | Fused) -> int:
    panels = ceil_div(algorithm.problem.out_channels, algorithm.tile_filters)
    return panels * ceil_div(algorithm.tiles(), algorithm.tile_pixels)


@workload.register
def _winograd(algorithm: Winograd) -> Counts:
    groups, steps = algorithm.positions * _winograd_tiles(algorithm), ceil_div(algorithm.gemm_k, algorithm.tile_k)
    return transforms_traffic(algorithm) | _main_loop(algorithm, groups=groups, steps=steps)


@workload.register
def _fused(algorithm: Fused) -> Counts:
    problem, steps = algorithm.problem, ceil_div(algorithm.gemm_k, algorithm.unroll)
    accumulators = algorithm.work_positions * algorithm.work_filters * algorithm.work_pixels
    patches = ceil_div(algorithm.unroll * algorithm.tile_pixels, algorithm.items) * algorithm.positions
    channels, filters = (problem.in_channels, problem.out_channels) if problem.layout == "nhwc" else (1, 1)
    k = steps * algorithm.unroll
    work = {
        "steps": steps,
        "multiplications": k * accumulators,
        "loads": steps * patches,
        "loaded_lines": steps * patches * cache_lines(algorithm, algorithm.tile_width * problem.stride[1] * channels),
        "stored_lines": accumulators * cache_lines(algorithm, algorithm.tile_width * filters),
        "local_loads": k * algorithm.work_positions * (algorithm.work_filters + algorithm.work_pixels),
    }
    groups, items = _winograd_tiles(algorithm), algorithm.items
    return traffic(algorithm) | grid_counts(
        algorithm, work, groups=groups, items=items, accumulators=accumulators + patches
    )
