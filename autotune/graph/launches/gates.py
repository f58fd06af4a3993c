"""The launches of a gate: see kernels/graph/gate.h."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.algorithms.builder import ceil_div, round_up
from autotune.graph.expressions import Expression, literal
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
from autotune.graph.tensors import View
from autotune.plans.facts import Facts

#: The most channels of a work-group's tile, and the most weights that a work-item keeps in its registers.
MAX_TILE_CHANNELS, MAX_WEIGHTS = 128, 32
#: The most pixels whose loads a work-item has in flight. It takes at least as many, if there are.
MAX_BATCH = 4
#: The most pixels that a work-item sums, which bounds the rounding error.
MAX_PIXELS = 256


def launch_gate(plan: GeneratedPlan, gate: Gate, facts: Facts) -> None:
    (images, _, channels), hidden = gate.input.shape, len(gate.first.bias)
    items, vector = items_for(channels, facts), vector_for(channels, [gate.input], facts)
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
        defines |= {"RESULTS": images * pixels * channels, "MAXIMUM": False}
        defines |= {"PIXEL_TILES": tiles, "TILE_PIXELS": steps * rows, "BATCH": batch_for(steps, MAX_BATCH, value)}
        return tiles * channel_tiles, defines

    def by_tile(array: NDArray[Any]) -> NDArray[Any]:
        """From [channels][any] to [channel tiles][their channels][any]."""
        padded = np.pad(array, [(0, channel_tiles * tile_channels - channels), (0, 0)])
        return padded.reshape(channel_tiles, tile_channels, -1)

    tiles, defines = tiled(gate.input.shape[1], gate.input)
    partials = plan.scratch("partials", images * tiles * hidden)
    access = Access([View(partials, gate.input.shape, (0, 0, 0)), gate.input], vector)
    defines |= {"SCALE": literal(gate.scale)}
    weights = plan.weights("first_weights", by_tile(gate.first.weights.T))
    plan.launch("squeeze", access, Grid(images * tiles, items), defines, weights)

    own_tiles, defines = tiled(gate.output.shape[1], gate.value)
    operands = {view: f"x[{number}]" for number, view in enumerate(gate.used)}
    generated = function_macro("EXPRESSION", gate.value, {**operands, ARGUMENT: "gate"})
    for name, layer in (("FIRST", gate.first), ("SECOND", gate.second)):
        generated += function_macro(f"{name}_ACTIVATION", layer.activation, {ARGUMENT: "x"})
    weights = plan.weights("second_weights", by_tile(gate.second.weights).transpose(0, 2, 1))
    biases = plan.weights("biases", gate.first.bias, by_tile(gate.second.bias[:, None]))
    access, grid = Access([gate.output, *gate.used], vector), Grid(images * own_tiles, items)
    plan.launch("excite", access, grid, defines | {"PARTIALS": tiles}, partials, weights, biases, generated=generated)
