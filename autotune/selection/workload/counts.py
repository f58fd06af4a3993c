"""The counts that all families have in common."""

from functools import singledispatch

from autotune.algorithms import Algorithm
from autotune.algorithms.builder import ceil_div
from autotune.algorithms.matrix.instructions import (
    HOPPER_LOCAL_BYTES,
)
from autotune.algorithms.winograd.transforms import WinogradTransforms

Counts = dict[str, float]

#: What a compute unit holds at once, on the GPUs that the coefficients are for, and what their L2 cache keeps.
RESIDENT_ITEMS, RESIDENT_GROUPS, CACHED_BYTES = 2048, 32, 24 * 2**20
#: A work-item's registers beside its accumulators.
SPARE_REGISTERS = 32
LINE_BYTES = 128


@singledispatch
def workload(algorithm: Algorithm) -> Counts:
    """For a family that has no counts of its own below."""
    padded = algorithm.problem.flops * algorithm.waste / algorithm.facts.compute_units
    return traffic(algorithm) | {"padded_flops": padded}


def preparation(algorithm: Algorithm) -> Counts:
    return {"launches": 1, "weights": algorithm.problem.elements["weights"] / algorithm.facts.compute_units}


def traffic(algorithm: Algorithm, *, launches: int = 1, workspace_bytes: int = 0) -> Counts:
    problem, units = algorithm.problem, algorithm.facts.compute_units
    # A stride beyond the kernel skips rows of the input, and in NHWC the lines of whole pixels.
    rows, columns = (min(1, taps / stride) for taps, stride in zip(problem.kernel, problem.stride, strict=True))
    skipped = problem.elements["input"] * (1 - rows * (columns if problem.layout == "nhwc" else 1))
    tensor_bytes = (sum(problem.elements.values()) - skipped) * problem.element_bytes
    return {
        "launches": launches,
        "tensor_bytes": tensor_bytes / units,
        "workspace_bytes": workspace_bytes / units,
        "uncached_bytes": max(0, tensor_bytes + workspace_bytes - CACHED_BYTES) / units,
    }


def split_k_traffic(algorithm: Algorithm, splits: int) -> Counts:
    if splits == 1:
        return traffic(algorithm)
    counts = traffic(algorithm, launches=2, workspace_bytes=4 * splits * algorithm.problem.elements["output"])
    return counts | {"serial_splits": splits}


def transforms_traffic(algorithm: WinogradTransforms) -> Counts:
    floats = algorithm.positions * algorithm.tiles() * (algorithm.gemm_k + algorithm.problem.out_channels)
    counts = traffic(algorithm, launches=3, workspace_bytes=4 * floats)
    return counts | {"serial_transform": algorithm.reuse * algorithm.positions}


def cache_lines(algorithm: Algorithm, elements_apart: float) -> float:
    """The cache lines that a subgroup touches, if its work-items' addresses lie that far apart."""
    size = algorithm.facts.subgroup_size
    return min(size, max(1.0, size * elements_apart * algorithm.problem.element_bytes / LINE_BYTES))


def grid_counts(algorithm: Algorithm, work: Counts, *, groups: int, items: int, accumulators: int) -> Counts:
    """The counts of a kernel with a work-group for each tile, from the `work` of one work-item."""
    facts = algorithm.facts
    subgroups = ceil_div(items, facts.subgroup_size)
    threads = subgroups * facts.subgroup_size
    resident = min(
        RESIDENT_GROUPS,
        RESIDENT_ITEMS // threads,
        facts.register_file // (threads * (accumulators + SPARE_REGISTERS)),
        HOPPER_LOCAL_BYTES // max(1, algorithm.local_bytes),
    )
    own = ceil_div(groups, facts.compute_units)
    waves = max(1.0, own / max(1, resident))
    counts: Counts = {"work_groups": own, "serial_waves": waves, "subgroups": own * subgroups}
    for name, count in work.items():
        counts |= {name: own * subgroups * count, f"serial_{name}": waves * count}
    return counts
