"""How work-groups cover the pixels and channels of images: see kernels/graph/tile.h."""

from typing import NamedTuple

from autotune.algorithms.builder import ceil_div, round_up
from autotune.graph.expressions import Expression
from autotune.graph.launches.common import GeneratedPlan, batch_for
from autotune.graph.launches.sizing import RESIDENT_GROUPS, Grid
from autotune.graph.tensors import Shape
from autotune.plans.facts import Facts

#: The most channels of a tile.
MAX_TILE_CHANNELS = 128
#: The most pixels that a work-item loads together, on a GPU and on a CPU. It takes at least as many, if there are.
MAX_BATCH, CPU_BATCH = 4, 16
#: The most pixels that a work-item sums, which bounds the rounding error.
MAX_PIXELS = 256


class Tiling(NamedTuple):
    grid: Grid
    pixel_tiles: int
    defines: dict[str, int | str]


def columns_for(channels: int, vector: int, most: int) -> int:
    """The work-items across a tile of at most so many channels. An even number keeps to a GPU's 32-byte sectors."""
    width = ceil_div(channels, ceil_div(channels, min(most, MAX_TILE_CHANNELS)))
    return 1 if width <= vector else round_up(width, 2 * vector) // vector


def tiled(
    plan: GeneratedPlan, shape: Shape, value: Expression, vector: int, columns: int, items: int, facts: Facts
) -> Tiling:
    """Cuts the pixels into enough tiles to fill the device, for the plan's next launch, which computes `value`."""
    (images, pixels, channels), rows = shape, items // columns
    channel_tiles, most = ceil_div(channels, columns * vector), CPU_BATCH if facts.profile == "cpu" else MAX_BATCH
    wanted = RESIDENT_GROUPS * facts.compute_units // (images * channel_tiles)
    tiles = max(min(wanted, pixels // (rows * most)), ceil_div(pixels, rows * MAX_PIXELS))
    steps = ceil_div(pixels, tiles * rows)
    tiles = ceil_div(pixels, steps * rows)
    defines: dict[str, int | str] = {"COLUMNS": columns, "CHANNEL_TILES": channel_tiles, "CHANNELS": channels}
    defines |= {"BATCH": batch_for(most if plan.dynamic_shape else steps, most, value)}
    defines |= {"PIXELS": plan.sized(pixels), "PIXEL_TILES": plan.sized(tiles), "TILE_PIXELS": plan.sized(steps * rows)}
    return Tiling(Grid(images * tiles * channel_tiles, items), tiles, defines)
