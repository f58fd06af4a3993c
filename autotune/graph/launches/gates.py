"""The launches of a gate: see kernels/graph/gate.h."""

from autotune.algorithms.builder import ceil_div, round_up
from autotune.graph.expressions import Expression
from autotune.graph.launches.common import (
    RESIDENT_GROUPS,
    Access,
    GeneratedPlan,
    Grid,
    batch_for,
    function_macro,
    items_for,
    vector_for,
)
from autotune.graph.operations import ARGUMENT, Gate
from autotune.graph.tensors import View, views_of
from autotune.plans.facts import Facts

#: The most channels of a work-group's tile, and the most weights that a work-item keeps in its registers.
MAX_TILE_CHANNELS, MAX_WEIGHTS = 128, 32
#: The most pixels whose loads a work-item has in flight. It takes at least as many, if there are.
MAX_BATCH = 4
#: The most pixels that a work-item sums, which bounds the rounding error.
MAX_PIXELS = 256


def launch_gate(plan: GeneratedPlan, gate: Gate, facts: Facts) -> None:
    first, second = ([view.tensor for view in views_of(one.weights, one.bias)] for one in (gate.first, gate.second))
    (images, _, channels), hidden = gate.input.shape, views_of(gate.first.bias)[0].size
    items, vector = items_for(channels, facts), vector_for(channels, [gate.input], facts, plan.dynamic_shape)
    most = min(MAX_TILE_CHANNELS, items, MAX_WEIGHTS * (items // hidden))
    # An even number of columns keeps tiles on the boundaries of a GPU's 32-byte sectors.
    tile_channels = round_up(ceil_div(channels, ceil_div(channels, most)), 2 * vector)
    channel_tiles, columns = ceil_div(channels, tile_channels), tile_channels // vector
    rows = items // columns

    def tiled(pixels: int, value: Expression) -> tuple[int, dict[str, int | str]]:
        """The tiles of an image, and their defines."""
        wanted = RESIDENT_GROUPS * facts.compute_units // (images * channel_tiles)
        tiles = max(min(wanted, pixels // (rows * MAX_BATCH)), ceil_div(pixels, rows * MAX_PIXELS))
        steps = ceil_div(pixels, tiles * rows)
        tiles = ceil_div(pixels, steps * rows)
        defines: dict[str, int | str] = {"HIDDEN": hidden, "COLUMNS": columns, "CHANNEL_TILES": channel_tiles}
        defines |= {
            "CHANNELS": channels,
            "RESULTS": images * pixels * channels,
            "BATCH": batch_for(MAX_BATCH if plan.dynamic_shape else steps, MAX_BATCH, value),
        }
        defines |= {
            "PIXELS": plan.sized(pixels),
            "PIXEL_TILES": plan.sized(tiles),
            "TILE_PIXELS": plan.sized(steps * rows),
        }
        return tiles * channel_tiles, defines

    tiles, defines = tiled(gate.input.shape[1], gate.input)
    partials = plan.scratch("partials", images * tiles * hidden)
    access = Access([View(partials, gate.input.shape, (0, 0, 0)), gate.input], vector)
    defines |= {"SCALE": plan.number(gate.scale)}
    plan.launch("squeeze", access, Grid(images * tiles, items), defines, first[0])

    own_tiles, defines = tiled(gate.output.shape[1], gate.value)
    operands = {view: f"x[{number}]" for number, view in enumerate(gate.used)}
    generated = function_macro("EXPRESSION", gate.value, {**operands, ARGUMENT: "gate"}, plan.number)
    for name, layer in (("FIRST", gate.first), ("SECOND", gate.second)):
        generated += function_macro(f"{name}_ACTIVATION", layer.activation, {ARGUMENT: "x"}, plan.number)
    access, grid = Access([gate.output, *gate.used], vector), Grid(images * own_tiles, items)
    plan.launch(
        "excite",
        access,
        grid,
        defines | {"PARTIALS": plan.sized(tiles)},
        partials,
        first[1],
        *second,
        generated=generated,
    )
