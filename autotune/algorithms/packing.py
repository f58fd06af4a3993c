"""Weights packed in panels of filters, as kernels/common/pack_weights.cl lays them out."""

import struct
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from autotune.algorithms.builder import REQUANTIZATION, PlanBuilder, ceil_div, round_up
from autotune.algorithms.dot_products import Dot
from autotune.plans.facts import Facts
from autotune.plans.plan import Role
from autotune.problems.block import BlockProblem
from autotune.problems.convolution import Problem

#: The values of k that a work-item of kernels/cpu/cpu_pack.cl takes.
BLOCK_K = 8


def pack_weights(
    plan: PlanBuilder,
    problem: Problem,
    *,
    panel: int,
    padded_k: int,
    tap_major: bool,
    on_cpu: bool = False,
    last_start: int | None = None,
) -> None:
    """Prepares the buffer `packed`, with panels of `panel` filters that are padded to `padded_k` along K.

    A quantised layer's K counts words, and its caller defines TAP_VALUES.
    `last_start` is the last panel's first filter, if that overlaps the one before.
    """
    count = problem.groups * round_up(problem.group_filters, panel) * padded_k
    plan.floats("packed", Role.PREPARED, count)
    plan.define(PANEL_FILTERS=panel, PADDED_K=padded_k, TAP_MAJOR=tap_major)
    if on_cpu and not problem.quantized:
        sizes = problem.group_filters, panel, padded_k, problem.group_channels if tap_major and problem.taps > 1 else 1
        # A product packs in every call, and constants make that twice as fast.
        plan.define(BLOCK_K=BLOCK_K, SIZES="given" if problem.has_constant_weights else f"(int4){sizes}")
        last = problem.group_filters if last_start is None else last_start
        values = struct.pack("<4i", *sizes), struct.pack("<i", problem.groups), struct.pack("<i", last)
        blocks = count // (panel * padded_k) * ceil_div(padded_k, BLOCK_K)
        plan.prepare("cpu/cpu_pack.cl", "weights", "packed", *values, elements=blocks)
    else:
        plan.prepare("common/pack_weights.cl", "weights", "packed", elements=count)


def pack_block(
    plan: PlanBuilder, block: BlockProblem, facts: Facts, panels: Mapping[str, int], dot: Dot
) -> dict[str, tuple[str, str]]:
    """Packs each layer's weights in panels of its own width. Gives the names of each layer's weights and bias.

    In int8 a tap takes whole words.
    """
    biases = prepare_biases(plan, block, facts, dot)
    names, word_values = {}, dot.word_values if block.quantized else 1
    for name, (layer, weights, bias, _) in block.layers.items():
        dense = replace(layer, groups=1, in_channels=layer.group_channels).plain
        packing = PlanBuilder(
            dense, facts, {"vector": facts.vector_floats}, Path(__file__).parent, dynamic_shape=plan.dynamic_shape
        )
        words = ceil_div(dense.in_channels, word_values)
        if block.quantized:
            packing.define(TAP_VALUES=words * word_values, WORD_VALUES=word_values)
        pack_weights(packing, dense, panel=panels[name], padded_k=words * dense.taps, tap_major=False, on_cpu=True)
        plan.include(packing.finish(), f"{name} ", {"weights": weights, "bias": bias})
        names[name] = f"{name} packed", biases[name]
    return names


def prepare_biases(plan: PlanBuilder, block: BlockProblem, facts: Facts, dot: Dot) -> dict[str, str]:
    """Gives the name of each layer's bias. In int8 that is its requantization, which is prepared here."""
    names = {}
    for name, (layer, weights, bias, constants) in block.layers.items():
        names[name] = REQUANTIZATION if block.quantized else bias
        if block.quantized and constants:
            inner = PlanBuilder(layer, facts, {}, Path(__file__).parent, dynamic_shape=plan.dynamic_shape)
            inner.prepare_requantization(dot)
            plan.include(inner.finish(), f"{name} ", {"weights": weights, "bias": bias})
            names[name] = f"{name} {REQUANTIZATION}"
    return names
