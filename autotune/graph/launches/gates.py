"""The launches of a gate: see kernels/graph/gate.h."""

from autotune.graph.launches.common import Access, GeneratedPlan, function_macro
from autotune.graph.launches.tiles import columns_for, tiled
from autotune.graph.operations import ARGUMENT, Gate
from autotune.graph.tensors import View, views_of
from autotune.plans.facts import Facts

#: The most weights that a work-item keeps in its registers.
MAX_WEIGHTS = 32


def launch_gate(plan: GeneratedPlan, gate: Gate, facts: Facts) -> None:
    first, second = ([view.tensor for view in views_of(one.weights, one.bias)] for one in (gate.first, gate.second))
    (images, _, channels), hidden = gate.input.shape, views_of(gate.first.bias)[0].size
    vector = plan.sizing.vector_for(channels, [gate.input], facts, plan.dynamic_shape)
    items = max(plan.sizing.items_for(facts), 1 << (hidden - 1).bit_length())  # Each hidden value needs a work-item.
    columns = columns_for(channels, vector, min(items, MAX_WEIGHTS * (items // hidden)))
    grid, _, defines = tiled(plan, gate.input.shape, gate.input, vector, columns, items, facts)
    partials, tiles = plan.scratch("partials", grid.groups * hidden), grid.groups // images
    access = Access([View(partials, gate.input.shape, (0, 0, 0)), gate.input], vector)
    plan.launch("squeeze", access, grid, defines | {"HIDDEN": hidden, "SCALE": plan.number(gate.scale)}, first[0])

    grid, _, defines = tiled(plan, gate.output.shape, gate.value, vector, columns, items, facts)
    operands = {view: f"x[{number}]" for number, view in enumerate(gate.used)}
    generated = function_macro("EXPRESSION", gate.value, {**operands, ARGUMENT: "gate"}, plan.number)
    for name, layer in (("FIRST", gate.first), ("SECOND", gate.second)):
        generated += function_macro(f"{name}_ACTIVATION", layer.activation, {ARGUMENT: "x"}, plan.number)
    access = Access([gate.output, *gate.used], vector)
    defines |= {"HIDDEN": hidden, "PARTIALS": plan.sized(tiles)}
    plan.launch("excite", access, grid, defines, partials, first[1], *second, generated=generated)
