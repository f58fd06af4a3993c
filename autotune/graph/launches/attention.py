"""The launch of attention: see kernels/graph/attention.h."""

import math
from dataclasses import replace

from autotune.algorithms.builder import balanced, ceil_div, round_up
from autotune.algorithms.cpu.base import LINE_FLOATS, CpuAlgorithm, off_cache_sets
from autotune.algorithms.matrix.instructions import EMULATED, MMA_SYNC, WARP
from autotune.algorithms.matrix.operands import BFLOATS, HALVES
from autotune.algorithms.matrix.warp_level import WarpLevel
from autotune.graph.expressions import literal, without_factor
from autotune.graph.launches.common import Access, GeneratedPlan, function_macro, with_rank
from autotune.graph.launches.sizing import RESIDENT_GROUPS, Grid
from autotune.graph.operations import ARGUMENT, Attention, EmptyRows
from autotune.graph.tensors import View, merged_axes
from autotune.plans.facts import Facts

#: The types that the tensor cores take, and the most channels for which a warp's sums fit its registers.
OPERANDS, MAX_CHANNELS = {"float16": HALVES, "bfloat16": BFLOATS}, 128
#: The most elements in the keys and the values of a head, which each of a CPU's cores packs for itself.
MAX_PACKED = 2**21
#: A warp's queries, and the keys of one instruction.
BLOCK = 16
#: The most warps of a work-group, the most blocks of keys in a tile, and the most elements of keys and values that a
#: work-item loads ahead.
MAX_WARPS, MAX_TILE_BLOCKS, MAX_AHEAD = 8, 4, 64
#: The fewest axes of heads in a dynamic-shape program.
DYNAMIC_RANK = 2
IS_EMPTY: dict[EmptyRows, str] = {None: "0", "masked": "total == 0", "nan": "!(total > 0)"}

Defines = dict[str, int | str]


def has_kernel(attention: Attention, facts: Facts) -> bool:
    """Whether it runs in one launch, which it does on a CPU, and on NVIDIA's tensor cores for 16-bit numbers."""
    if CpuAlgorithm.runs_on(facts):
        return sum(math.prod(view.shape[-2:]) for view in (attention.key, attention.value)) <= MAX_PACKED
    views = attention.query, attention.key, attention.value, attention.output
    fits = all(view.dtype == attention.output.dtype and view.shape[-1] <= MAX_CHANNELS for view in views)
    return WarpLevel.runs_on(facts) and fits and attention.output.dtype in OPERANDS


def launch_attention(plan: GeneratedPlan, attention: Attention, facts: Facts) -> None:
    *heads, queries, channels = attention.query.shape
    keys, value_channels = attention.value.shape[-2:]
    score, gain = without_factor(attention.score)
    masks = {view: f"x{number}" for number, view in enumerate(attention.masks, start=3)}
    generated = function_macro("EXPRESSION", score, {**masks, ARGUMENT: "product"}, plan.number)
    defines: Defines = {"HEADS": plan.sized(math.prod(heads)), "QUERIES": plan.sized(queries), "KEYS": plan.sized(keys)}
    defines |= {"VALUE_CHANNELS": value_channels, "GAIN": literal(gain), "IS_EMPTY": IS_EMPTY[attention.empty_rows]}
    defines |= {"CHANNELS": channels, "RESULTS": attention.output.size}
    access = Access(_with_all_axes(attention, DYNAMIC_RANK * plan.dynamic_shape), 1)
    if facts.profile == "cpu":
        groups, floats, own = _on_a_cpu(plan, attention, facts)
        scratch = plan.scratch("packed", groups * floats)
        plan.launch("attention_cpu", access, Grid(groups, 1), defines | own, scratch, generated=generated)
    else:
        grid, own = _on_tensor_cores(attention, facts, plan.dynamic_shape)
        plan.launch("attention_mma", access, grid, defines | own, generated=generated)


def _on_a_cpu(plan: GeneratedPlan, attention: Attention, facts: Facts) -> tuple[int, int, Defines]:
    """The work-groups, the floats of scratch for each, and the defines. Twelve accumulators fit any processor."""
    *heads, queries, channels = attention.query.shape
    keys, value_channels = attention.value.shape[-2:]
    lanes = max(4, facts.vector_floats)
    panel, pitch = 2 * lanes, off_cache_sets(keys)
    floats = round_up(
        (channels + keys + value_channels) * panel + keys * channels + value_channels * pitch, LINE_FLOATS
    )
    defines: Defines = {"PANEL_LANES": lanes, "PANEL_FILTERS": panel, "PITCH": plan.sized(pitch)}
    defines |= {"SCRATCH_FLOATS": plan.sized(floats)}
    defines |= {"WORK_PIXELS": 6, "LAST_PIXELS": 6, "TILE_K": 128, "PADDED_K": channels, "PREFETCH": False}
    return min(math.prod(heads) * ceil_div(queries, panel), facts.compute_units), floats, defines


def _on_tensor_cores(attention: Attention, facts: Facts, dynamic_shape: bool) -> tuple[Grid, Defines]:
    *heads, queries, channels = attention.query.shape
    keys, value_channels = attention.value.shape[-2:]
    blocks = ceil_div(queries, BLOCK)
    # Larger work-groups load the keys less often, and smaller ones give more compute units work.
    is_ample = math.prod(heads) * blocks >= RESIDENT_GROUPS * MAX_WARPS * facts.compute_units
    warps = MAX_WARPS // 2 if dynamic_shape else balanced(blocks, MAX_WARPS if is_ample else MAX_WARPS // 2)
    # Smaller tiles take fewer registers, so that more work-groups share a compute unit, if there are that many.
    largest = MAX_TILE_BLOCKS // 2 if is_ample and not dynamic_shape else MAX_TILE_BLOCKS
    most = max(1, min(largest, MAX_AHEAD * warps * WARP // (BLOCK * (channels + value_channels))))
    # A tile's barriers and its scaling of the sums cost about as much as another block.
    fewest = min(range(most, 0, -1), key=lambda blocks: ceil_div(keys, BLOCK * blocks) * (blocks + 1))
    tile = most if dynamic_shape else fewest
    mma = MMA_SYNC if MMA_SYNC.feature in facts.features else EMULATED
    defines = {**mma.defines, **OPERANDS[attention.output.dtype].defines, "TILE_KEYS": BLOCK * tile}
    defines["LOAD_WIDTH"] = math.gcd(8, *map(_adjacent, (attention.query, attention.key, attention.value)))
    defines["STORE_PAIRS"] = _adjacent(attention.output) % 2 == 0
    return Grid(math.prod(heads) * ceil_div(blocks, warps), warps * WARP), defines


def _adjacent(view: View) -> int:
    """The most channels that make aligned vectors."""
    return math.gcd(view.shape[-1], view.offset, *view.strides[:-1]) if view.strides[-1] == 1 else 1


def _with_all_axes(attention: Attention, rank: int) -> list[View]:
    """The output and the operands as the kernels see them, with as few axes of heads as can be, down to `rank`."""
    views = attention.output, *attention.operands
    sizes, strides = with_rank(rank, *merged_axes(attention.output.shape[:-2], [view.strides[:-2] for view in views]))
    shape = *sizes, attention.query.shape[-2], *attention.key.shape[-2:-1], max(views[1].shape[-1], views[3].shape[-1])
    lacking = 1, 1, 0, 0, *[2] * len(attention.masks)
    return [
        replace(view, shape=shape, strides=(*of_heads, *view.strides[-2:][:axis], 0, *view.strides[-2:][axis:]))
        for view, of_heads, axis in zip(views, strides, lacking, strict=True)
    ]
