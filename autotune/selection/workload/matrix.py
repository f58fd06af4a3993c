"""The counts of the families on tensor cores."""

import math

from autotune.algorithms.builder import ceil_div
from autotune.algorithms.matrix.base import Matrix
from autotune.algorithms.matrix.convolution import MatrixConvolution
from autotune.algorithms.matrix.instructions import (
    MMA_M,
    OCTET,
    WARPGROUP,
    Instruction,
)
from autotune.algorithms.matrix.operands import VECTOR_BYTES
from autotune.algorithms.matrix.skinny import MatrixSkinny
from autotune.algorithms.matrix.skinny_tile import merged_gemm
from autotune.algorithms.matrix.warp import K_SLICES, MatrixWarp
from autotune.algorithms.matrix.winograd import MatrixWinograd
from autotune.selection.workload.counts import (
    SPARE_REGISTERS,
    Counts,
    cache_lines,
    grid_counts,
    split_k_traffic,
    traffic,
    transforms_traffic,
    workload,
)


def _persistent(algorithm: Matrix, store_bytes: int) -> Counts:
    """The counts of kernels/matrix/gemm.h."""
    schedule, shape = algorithm.schedule, algorithm.schedule.shape
    tiles = ceil_div(schedule.work_tiles, algorithm.facts.compute_units)
    steps, serial_steps = tiles * schedule.steps, schedule.waves * schedule.steps
    each_step = shape.taps * algorithm.unroll * algorithm.repeats_m * (2 * algorithm.operands.parts - 1)
    instructions = steps * each_step * algorithm.consumers
    mma = "wgmma" if algorithm.instruction == Instruction.WGMMA else "mma_sync"
    outputs = algorithm.repeats_m * shape.pixels
    stores = outputs * shape.target_bytes / store_bytes
    vectors, loaders = schedule.b_rows * algorithm.k_slices, algorithm.producers or algorithm.consumers
    counts: Counts = {
        f"{mma}_columns": instructions * shape.pixels,
        f"{mma}_instructions": instructions,
        f"serial_{mma}_columns": serial_steps * each_step * shape.pixels,
        "serial_waves": schedule.waves,
        "serial_steps": serial_steps,
        "serial_stages": serial_steps / schedule.stages,
        "serial_promotions": serial_steps * outputs * algorithm.promotes,
        "serial_epilogue_columns": schedule.waves * outputs,
        "serial_epilogue_stores": schedule.waves * stores,
        "epilogue_stores": tiles * algorithm.consumers * min(MMA_M, shape.filters) * stores,
        "weight_vectors": (schedule.steps if schedule.weight_stationary else steps) * schedule.a_stage_vectors,
    }
    if shape.whole_vectors and algorithm.operands.parts == 1:
        copies = serial_steps * ceil_div(vectors, WARPGROUP) / loaders
        rows = steps * schedule.b_rows
        return counts | {"copied_vectors": steps * vectors, "copied_rows": rows, "serial_vectors": copies}
    values = vectors * algorithm.operands.vector_k
    loads = values / (4 if shape.whole_vectors else shape.rows_per_load)
    kind = "row_loads" if not shape.mixes_taps else "unrolled_tap_loads" if schedule.unrolls_loads else "tap_loads"
    problem = algorithm.problem
    apart = problem.stride[1] * (problem.in_channels if problem.layout == "nhwc" else 1)
    return counts | {
        kind: steps * loads,
        "gathered_lines": steps * loads * cache_lines(algorithm, apart) * shape.mixes_taps,
        f"serial_{kind}": serial_steps * loads / loaders,
        "serial_encodings": serial_steps * values * algorithm.operands.parts / loaders,
        "serial_unhidden_steps": serial_steps / loaders,
    }


@workload.register
def _matrix_convolution(algorithm: MatrixConvolution) -> Counts:
    return split_k_traffic(algorithm, algorithm.split_k) | _persistent(algorithm, algorithm.store_bytes())


@workload.register
def _matrix_winograd(algorithm: MatrixWinograd) -> Counts:
    return transforms_traffic(algorithm) | _persistent(algorithm, VECTOR_BYTES)


@workload.register
def _matrix_skinny(algorithm: MatrixSkinny) -> Counts:
    problem, tile = algorithm.view, algorithm.tile
    items, steps = algorithm.facts.subgroup_size * tile.warps_m * tile.warps_n, ceil_div(algorithm.k_slices, 2)
    weights = steps * problem.kernel[0] * tile.work_blocks
    strip_rows = (tile.work_height - 1) * problem.stride[0] + problem.span[0]
    copies, outputs = tile.images * tile.patch.image / items, tile.images * tile.height * tile.width / items
    stores = outputs * min(OCTET * tile.blocks, problem.out_channels) / math.gcd(OCTET, problem.out_channels)
    # A tile with only some of a pixel's channels moves short runs, which may end in the middle of a sector.
    runs = tile.filter_tiles > 1
    work = {
        "steps": ceil_div(steps, algorithm.chunk_steps),
        "warp_mmas": weights * tile.work_height,
        "weight_loads": weights,
        "local_loads": steps * strip_rows * ceil_div(tile.work_blocks, merged_gemm(problem)[1]),
        "gathers" if problem.in_channels % OCTET else "copies": copies,
        "copied_runs": copies / tile.slices * (tile.slices * OCTET < problem.in_channels),
        "copied_half_sectors": copies / tile.slices * runs * (tile.slices % 2),
        "outputs": tile.work_height * tile.work_blocks,
        "stores": stores,
        "stored_runs": outputs * runs,
        "stored_half_sectors": outputs * runs * (tile.blocks % 2),
        "images": tile.images,
    }
    accumulators = algorithm.registers - SPARE_REGISTERS
    return traffic(algorithm) | grid_counts(algorithm, work, groups=tile.count, items=items, accumulators=accumulators)


@workload.register
def _matrix_warp(algorithm: MatrixWarp) -> Counts:
    problem, tiling, operands = algorithm.problem, algorithm.tiling, algorithm.operands
    steps, groups = tiling.chunks * tiling.chunk_steps, algorithm.work_groups
    inputs = steps * algorithm.work_pixels * operands.vector_k
    weights = steps * tiling.work_blocks * operands.parts
    apart = problem.stride[1] * algorithm.adjacent_pixels / algorithm.rows_per_load
    work = {
        "steps": tiling.chunks,
        "warp_mmas": steps * algorithm.work_pixels * tiling.work_blocks * (2 * operands.parts - 1),
        "encodings": inputs * operands.parts,
        "loads": inputs / algorithm.load_width,
        "loaded_lines": K_SLICES * inputs * (apart if problem.layout == "nchw" else 1),
        "tap_indices": inputs * (problem.group_channels % operands.vector_k > 0),
        "weight_loads": weights,
        "outputs": algorithm.accumulators / tiling.sliced_k,
        "stores": algorithm.accumulators / tiling.sliced_k / algorithm.store_width,
        "local_loads": algorithm.accumulators * (tiling.sliced_k > 1),
    }
    # The warps of a work-group find in the L1 cache what one of them has loaded.
    tile_lines = algorithm.warps_m * algorithm.work_pixels + tiling.warps_n * tiling.work_blocks
    fetched = {"fetched_vectors": ceil_div(groups, algorithm.facts.compute_units) * tile_lines * algorithm.steps}
    registers = algorithm.register_cap - SPARE_REGISTERS
    return (
        traffic(algorithm)
        | fetched
        | grid_counts(algorithm, work, groups=groups, items=algorithm.items, accumulators=registers)
    )
