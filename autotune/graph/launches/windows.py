"""The launch of a window: see kernels/graph/window.cl."""

import math
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.graph.expressions import FLOAT, literal, number_in, type_of
from autotune.graph.launches.common import Access, GeneratedPlan, combining, in_runs, listed
from autotune.graph.launches.sizing import Sizing, fills
from autotune.graph.operations import Taps, Window
from autotune.plans.facts import Facts

#: Where pixels are adjacent, a work-item follows its taps once for this many channels.
PLANES = 4


def launch_window(plan: GeneratedPlan, operation: Window, facts: Facts) -> None:
    (access, axes), fill = _access(operation, facts, plan.sizing, plan.dynamic_shape), operation.fill
    defines, dtype = combining(operation.reduction, operation.output), type_of(operation.output)
    is_bytes = {view.dtype for view in access.views} in ({"uint8"}, {"int8"})
    if is_bytes and operation.reduction == "max" and facts.profile == "desktop" and access.is_all_vectors:
        words = list(map(plan.in_words, access.views))
        access = Access(words, plan.sizing.vector_for(words[0].shape[-1], words, facts, plan.dynamic_shape))
        least, fill = (int(number_in(one, dtype)) % 256 * 0x01010101 for one in (-math.inf, fill))
        defines, dtype = {"VALUE": "uint", "COMBINED": "larger_bytes(a, b, NEUTRAL)", "NEUTRAL": f"{least}u"}, "uint32"
    sizes = access.views[0].shape
    repeats_taps = operation.reduction == "max"
    tables = [_table(operation.taps.get(axis), repeats_taps) for axis in axes]
    defines |= {"WEIGHTED": operation.reduction == "sum" and dtype == FLOAT, "FILL": literal(fill, dtype)}
    defines |= {"AXIS_TAPS": listed([table.shape[1] for table in tables]), "REPEATS_TAPS": repeats_taps}
    defines |= {"TABLE_STARTS": ", ".join(map(plan.sized, accumulate((one.size for one in tables[:-1]), initial=0)))}
    defines |= {"TERMS": math.prod(table.shape[1] or 1 for table in tables), "RESULTS": math.prod(sizes)}
    data = plan.constant("taps", b"".join(table.tobytes() for table in tables))
    plan.launch("window", access, plan.sizing.grid_for(sizes, access.lanes, facts, plan.dynamic_shape), defines, data)


def _access(operation: Window, facts: Facts, sizing: Sizing, dynamic_shape: bool) -> tuple[Access, list[int]]:
    """How work-items visit the views, and for each of their axes the operation's axis that it is, or is cut from."""
    axes = list(operation.output.order)
    views = [operation.output.transposed(axes), operation.input.transposed(axes)]
    shape = views[0].shape
    if axes[-1] in operation.taps:
        planes = [own for own, axis in enumerate(axes) if axis not in operation.taps and shape[own] % PLANES == 0]
        if facts.profile == "desktop" and not dynamic_shape and planes and fills(views[0], PLANES, facts):
            return Access(in_runs(views, planes[-1], PLANES), 1, rows=1), [*axes, axes[planes[-1]]]
        return Access(views, 1), axes
    return Access(views, sizing.vector_for(shape[-1], views, facts, dynamic_shape)), axes


def _table(taps: Taps | None, repeats_taps: bool) -> NDArray[Any]:
    table = np.zeros(taps.indices.shape if taps else (0, 0), [("index", "<i4"), ("weight", "<f4")])
    if taps:
        absent = taps.indices.max(axis=1, keepdims=True) if repeats_taps else -1
        table["index"], table["weight"] = np.where(taps.indices < 0, absent, taps.indices), taps.weights
    return table
