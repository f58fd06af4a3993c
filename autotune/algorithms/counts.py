"""Counts the work of one call on a GPU, for the cost model. Each family's `workload` is made with these helpers.

Each count is for the busiest compute unit. Those called `serial_` are what a work-item does one after another, over all
waves, and bound the time by latency. The others add up all work-groups, and bound it by throughput. Families use one
name only for work of about the same cost, since the fit draws their coefficients together.
"""

from typing import TYPE_CHECKING

from autotune.algorithms.builder import ceil_div

if TYPE_CHECKING:
    from autotune.algorithms.base import Algorithm

Counts = dict[str, float]

#: What a compute unit holds at once, on the GPUs that the coefficients are for, and what their L2 cache keeps.
RESIDENT_ITEMS, RESIDENT_GROUPS, HOPPER_LOCAL_BYTES, CACHED_BYTES = 2048, 32, 228 * 2**10, 24 * 2**20
#: A work-item's registers beside its accumulators.
SPARE_REGISTERS = 32
LINE_BYTES = 128


def preparation(algorithm: "Algorithm") -> Counts:
    return {"launches": 1, "weights": algorithm.problem.elements["weights"] / algorithm.facts.compute_units}


def traffic(algorithm: "Algorithm", *, launches: int = 1, workspace_bytes: int = 0) -> Counts:
    """Counts the launches, and the bytes of the tensors and the workspace."""
    problem, units = algorithm.problem, algorithm.facts.compute_units
    # A stride beyond the kernel skips rows of the input, and in NHWC the lines of whole pixels.
    rows, columns = (min(1, taps / stride) for taps, stride in zip(problem.kernel, problem.stride, strict=True))
    skipped = problem.elements["input"] * (1 - rows * (columns if problem.layout == "nhwc" else 1))
    tensor_bytes = (sum(problem.elements.values()) - skipped) * problem.element_bytes
    if problem.prologue and not algorithm.takes_prologue:
        launches, workspace_bytes = launches + 1, workspace_bytes + problem.operands["input"].bytes
    if problem.pool and not algorithm.takes_pool:
        launches, workspace_bytes = launches + 1, workspace_bytes + problem.whole.operands["output"].bytes
    if any(problem.storages):
        for name, is_taken in zip(("input", "output"), algorithm.takes_storages, strict=True):
            if problem.operands[name].storage and not is_taken:
                launches, workspace_bytes = launches + 1, workspace_bytes + problem.operands[name].bytes
    return {
        "launches": launches,
        "tensor_bytes": tensor_bytes / units,
        "workspace_bytes": workspace_bytes / units,
        "uncached_bytes": max(0, tensor_bytes + workspace_bytes - CACHED_BYTES) / units,
    }


def split_k_traffic(algorithm: "Algorithm", splits: int) -> Counts:
    if splits == 1:
        return traffic(algorithm)
    counts = traffic(algorithm, launches=2, workspace_bytes=4 * splits * algorithm.problem.elements["output"])
    return counts | {"serial_splits": splits}


def cache_lines(algorithm: "Algorithm", elements_apart: float) -> float:
    """Counts the cache lines that a subgroup touches, if its work-items' addresses lie that far apart."""
    size = algorithm.facts.subgroup_size
    return min(size, max(1.0, size * elements_apart * algorithm.problem.element_bytes / LINE_BYTES))


def grid_counts(
    algorithm: "Algorithm", work: Counts, groups: int, items: int, accumulators: int = 0, *, registers: int = 0
) -> Counts:
    """Counts a kernel that has a work-group for each tile, from the `work` of one work-item.

    A family that knows its `registers` gives those in place of its `accumulators`.
    """
    facts = algorithm.facts
    subgroups = ceil_div(items, facts.subgroup_size)
    threads = subgroups * facts.subgroup_size
    resident = min(
        RESIDENT_GROUPS,
        RESIDENT_ITEMS // threads,
        facts.register_file // (threads * (registers or accumulators + SPARE_REGISTERS)),
        HOPPER_LOCAL_BYTES // max(1, algorithm.local_bytes),
    )
    own = ceil_div(groups, facts.compute_units)
    waves = max(1.0, own / max(1, resident))
    counts: Counts = {"work_groups": own, "serial_waves": waves, "subgroups": own * subgroups}
    for name, count in work.items():
        counts |= {name: own * subgroups * count, f"serial_{name}": waves * count}
    return counts
