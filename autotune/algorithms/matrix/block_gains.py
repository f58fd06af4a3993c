"""The scales and zero points of an int8 block in matrix_block. See kernels/block/quantized.h."""

import struct

from autotune.algorithms.builder import PlanBuilder
from autotune.algorithms.dot_products import Dot
from autotune.algorithms.packing import prepare_biases
from autotune.plans.facts import Facts
from autotune.plans.plan import Role
from autotune.problems.block import EXPAND, PROJECT, BlockProblem
from autotune.problems.epilogue import UNBOUNDED

#: The most weights in a filter, whose sum must stay below 2^24. Pixels reach 255, and the bias may take half of that.
MAX_PRODUCTS = 2**23 // (255 * 128)
#: In a projection pixels reach 129, and the bias takes only a byte.
MAX_PROJECTED = (2**24 - 256) // (129 * 128)
#: The size of a `GainsHeader`, and half of that of a `PairGains`.
HEADER_BYTES, FILTER_BYTES = 80, 16


def gain_registers(block: BlockProblem, octets: int) -> int:
    """The registers that int8 adds to a pass: each octet's factors and shifts, and bounds or else offsets."""
    inner = [bool(layer.constants) for name, layer in block.layers.items() if name != PROJECT]
    # Each column that a quad expands has its own bounds, which are zero in the padding, for two rows at a time.
    masked = 8 * block.stride[1] * (EXPAND in block.block)
    return block.quantized * (masked + sum(4 * octets + 2 if is_inner else 6 * octets for is_inner in inner))


def prepare_gains(
    plan: PlanBuilder, block: BlockProblem, facts: Facts, dot: Dot
) -> tuple[dict[str, str], dict[str, str]]:
    """Gives the names of two buffers for each layer: the values at which its sums start, and its gains."""
    plan.define(EXPAND_GAINS=True, DEPTHWISE_GAINS=True, EPILOGUE_GAINS=True)
    biases = prepare_biases(plan, block, facts, dot)
    starts, gains = ({name: f"{name} {what}" for name in block.block} for what in ("starts", "gains"))
    for name, following in zip(block.block, (*block.block[1:], block.block[-1]), strict=True):
        layer, weights, _, constants = block.layers[name]
        plan.floats(starts[name], Role.PREPARED, layer.out_channels)
        plan.buffer(gains[name], Role.PREPARED, HEADER_BYTES + FILTER_BYTES * layer.out_channels)
        plan.prepare(
            "block/matrix_block_gains.cl",
            *(weights, biases[name], biases[following], gains[name], starts[name]),
            struct.pack("<4i", layer.out_channels, layer.gemm_k, name == PROJECT, following == PROJECT),
            bytes(constants or UNBOUNDED),
            struct.pack("<i", name == following),
            elements=layer.out_channels,
        )
    return starts, gains
