"""The launches of a normaliser: see kernels/graph/moments.h."""

import math

from autotune.algorithms.builder import ceil_div
from autotune.graph.launches.common import Access, GeneratedPlan, function_macro
from autotune.graph.launches.sizing import CPU_VECTOR, Grid, cpu_row
from autotune.graph.launches.tiles import columns_for, tiled
from autotune.graph.operations import Normaliser
from autotune.graph.tensors import View
from autotune.plans.facts import Facts


def launch_normaliser(plan: GeneratedPlan, operation: Normaliser, facts: Facts) -> None:
    x, (_, images, groups, group_channels) = operation.input, operation.output.shape
    length = x.shape[1] * group_channels
    # Where a group's elements are adjacent, it becomes an image of its own, with just enough channels for a vector.
    width = math.gcd(length, CPU_VECTOR) if facts.profile == "cpu" else plan.sizing.vector_for(length, [x], facts)
    width = 1 if plan.dynamic_shape else width
    planes = x.swapped.reshaped((images * groups, length // width, width))
    x, adjacent_groups = (planes, 1) if planes and planes.strides[2] <= 1 else (x, groups)
    channels = x.shape[2]
    vector, items = plan.sizing.vector_for(channels, [x], facts, plan.dynamic_shape), plan.sizing.items_for(facts)
    columns, cell = columns_for(channels, vector, items), math.gcd(vector, channels // adjacent_groups)
    if facts.profile == "cpu":
        items = columns = min(cpu_row(channels, facts), channels)
    grid, tiles, defines = tiled(plan, x.shape, x, vector, columns, items, facts)
    partials = plan.scratch("partials", 3 * x.shape[0] * tiles * channels // cell)
    plan.launch("moments", Access([View(partials, x.shape, (0, 0, 0)), x], vector), grid, defines | {"CELL": cell})

    operands, items = {view: f"x[{number}]" for number, view in enumerate(operation.used)}, plan.sizing.items_for(facts)
    generated = function_macro("GAIN", operation.gain, operands, plan.number)
    generated += function_macro("BIAS", operation.bias, operands, plan.number)
    defines = {"GROUP_CHANNELS": group_channels, "GROUP_CELLS": channels // adjacent_groups // cell}
    defines |= {
        "ADJACENT_GROUPS": adjacent_groups,
        "TILES": plan.sized(tiles),
        "EPSILON": plan.number(operation.epsilon),
    }
    access = Access([operation.output, *(view.broadcast(operation.output.shape) for view in operation.used)], 1)
    grid = Grid(images * groups * ceil_div(group_channels, items), items)
    plan.launch("normaliser", access, grid, defines, partials, generated=generated)
