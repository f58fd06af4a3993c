"""What the kernels of kernels/graph share: their work-groups, and the defines of operands.h."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from autotune.algorithms import sources
from autotune.algorithms.builder import PLAIN_ITEMS, ceil_div
from autotune.graph.expressions import C_TYPES, INTEGERS, Expression, as_code, literal, nodes_of, spelled, type_of
from autotune.graph.operations import Operation, Reduction
from autotune.graph.tensors import Table, Tensor, View
from autotune.plans.facts import Facts
from autotune.plans.plan import Buffer, Launch, Plan, Role
from autotune.problems.precisions import BFLOAT16

#: The work-group size on a desktop GPU, and the work-groups that keep one of its compute units busy.
DESKTOP_ITEMS, RESIDENT_GROUPS = 256, 4
#: The largest on a CPU, where a work-group takes part of one row, unless rows are shorter than `MIN_ROW`.
CPU_ITEMS = 256
MIN_ROW = 8
#: A loop is unrolled only while its copies of an expression have at most this many nodes together.
MAX_UNROLLED_NODES = 32
#: For each reduction, the function that combines two terms, and the term that changes nothing. -0 keeps a zero's sign.
COMBINING = {"sum": ("add", -0.0), "prod": ("multiply", 1), "max": ("maximum", -math.inf), "min": ("minimum", math.inf)}


class Vectors(IntEnum):
    """Which of a work-item's lanes make aligned vectors in a view. The numbers are those of operands.h."""

    NONE = 0
    ALONG_LANES = 1
    DOWN_ROWS = 2


class Grid(NamedTuple):
    groups: int
    items: int
    along_rows: bool = False


@dataclass(frozen=True)
class Access:
    """The views of a kernel, which have one shape, and how a work-item visits them. The first is the result."""

    views: Sequence[View]
    vector: int
    #: Whether a work-item takes `vector` whole rows of the last axis, and not `vector` places of one.
    whole_rows: bool = False

    @property
    def lanes(self) -> int:
        return self.vector * (self.views[0].shape[-1] if self.whole_rows else 1)

    def geometry(self) -> list[int]:
        """The sizes, and then each view's strides and offset."""
        return [*self.views[0].shape, *(number for view in self.views for number in (*view.strides, view.offset))]

    def defines(self) -> dict[str, int | str]:
        result, *operands = self.views
        types = [C_TYPES[view.dtype] + "_table" * isinstance(view, Table) for view in operands]
        integers = sorted({INTEGERS[view.dtype] for view in self.views if view.dtype in INTEGERS})
        return {
            "RANK": result.rank,
            "GEOMETRY": listed(self.geometry()),
            "VECTORS": listed([int(self._vectors(view)) for view in self.views]),
            "VECTOR": self.vector,
            "LANES": self.lanes,
            "OPERANDS": len(operands),
            "OPERAND_TYPES": " ".join(f"OPERAND({number}, {name})" for number, name in enumerate(types)),
            "INTEGER_TYPES": " ".join(f"PLAIN_ACCESSORS({name})" for name in integers),
            "RESULT": C_TYPES[result.dtype],
        }

    def _vectors(self, view: View) -> Vectors:
        def aligned(*steps: int) -> bool:
            return self.vector > 1 and not any(step % self.vector for step in (*steps, view.offset))

        if not self.whole_rows:
            return Vectors.ALONG_LANES if view.strides[-1] == 1 and aligned(*view.strides[:-1]) else Vectors.NONE
        *outer, down, along = view.strides
        if (down, along) == (view.shape[-1], 1) and aligned(*outer):
            return Vectors.ALONG_LANES
        return Vectors.DOWN_ROWS if down == 1 and aligned(*outer, along) else Vectors.NONE


def vector_for(adjacent: int, views: Sequence[View], facts: Facts) -> int:
    """The places that a work-item loads at once. A CPU's compiler makes its vectors across work-items instead.

    On a desktop GPU 16-bit numbers come in vectors of 16 bytes too, unless compute units would then stay idle.
    """
    narrow = any(np.dtype(view.dtype).itemsize == 2 for view in views)
    enough = views[0].size >= 8 * DESKTOP_ITEMS * facts.compute_units
    if facts.profile == "desktop" and narrow and enough and adjacent % 8 == 0:
        return 8
    return 4 if adjacent % 4 == 0 and facts.profile != "cpu" else 1


def items_for(row: int, facts: Facts) -> int:
    wanted = {"desktop": DESKTOP_ITEMS, "cpu": min(CPU_ITEMS, max(PLAIN_ITEMS if row < MIN_ROW else 1, 2 * row - 1))}
    return 1 << min(wanted.get(facts.profile, PLAIN_ITEMS), facts.max_work_items).bit_length() - 1


def grid_for(sizes: Sequence[int], lanes: int, facts: Facts, sharers: int = 1) -> Grid:
    along_rows, items = facts.profile == "cpu" and sizes[-1] >= MIN_ROW, items_for(sizes[-1], facts)
    rows, length = (math.prod(sizes[:-1]), sizes[-1]) if along_rows else (1, math.prod(sizes))
    return Grid(rows * ceil_div(length // lanes, items // sharers), items, along_rows)


def batch_for(steps: int, most: int, value: Expression) -> int:
    """How many of a loop's steps have their loads in flight together. The batches come out about equal."""
    most = max(1, min(most, MAX_UNROLLED_NODES // len(nodes_of(value))))
    return ceil_div(steps, ceil_div(steps, most))


def listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))


def combining(reduction: Reduction | None, result: View) -> dict[str, int | str]:
    """The defines with which a kernel combines the terms of each result."""
    (function, neutral), dtype = COMBINING[reduction or "sum"], type_of(result)
    combined = spelled(function, dtype, "a", "b")
    return {"VALUE": C_TYPES[dtype], "COMBINED": combined, "NEUTRAL": literal(neutral, dtype)}


def function_macro(name: str, value: Expression, operands: Mapping[Any, str]) -> str:
    """Defines `name` as the body of a function."""
    return f"#define {name} " + as_code(value, operands).replace("\n", " \\\n").removesuffix(" \\\n") + "\n"


class GeneratedPlan:
    """Collects the buffers and the launches of one operation.

    With `dynamic_shape`, maps take their sizes and strides from a table, so that those of all shapes share programs.
    """

    def __init__(self, operation: Operation, facts: Facts, *, dynamic_shape: bool = False) -> None:
        self.dynamic_shape = dynamic_shape
        inputs = {one: Buffer(f"operand{n}", Role.INPUT, one.bytes) for n, one in enumerate(operation.inputs)}
        self._buffers = inputs | {operation.output.tensor: Buffer("output", Role.OUTPUT, operation.output.tensor.bytes)}
        self._launches: list[Launch] = []
        self._ptx = "mma" in facts.features

    def scratch(self, name: str, size: int, dtype: str = "float32") -> Tensor:
        tensor = Tensor(size, dtype)
        self._buffers[tensor] = Buffer(name, Role.SCRATCH, tensor.bytes)
        return tensor

    def constant(self, name: str, data: bytes) -> Tensor:
        tensor = Tensor(len(data), "uint8")
        self._buffers[tensor] = Buffer(name, Role.CONSTANT, len(data), data)
        return tensor

    def launch(
        self, kernel: str, access: Access, grid: Grid, defines: sources.Defines, *more: Tensor, generated: str = ""
    ) -> None:
        """The kernel takes the operands, then `more`, and then the result."""
        result, *operands = access.views
        defines = {**access.defines(), **defines, "ITEMS": grid.items, "ALONG_ROWS": grid.along_rows, "PTX": self._ptx}
        if any(view.dtype == BFLOAT16 for view in access.views) or "to_bfloat" in generated:
            defines = {**defines, "HALF": True, "BFLOAT16_TENSORS": True}
        if "long" in f"{defines['INTEGER_TYPES']}{generated}":
            defines = {**defines, "LONG_INTEGERS": True}
        if self.dynamic_shape and kernel == "map":
            numbers = [defines["RESULTS"], *access.geometry()]
            more = (self.constant(f"geometry{len(self._launches)}", struct.pack(f"<{len(numbers)}i", *numbers)),)
            defines = {**defines, "DYNAMIC_SHAPE": True, "RESULTS": "place->table[0]", "GEOMETRY": 0}
        program = sources.program(f"graph/{kernel}.cl", defines, generated=generated)
        names = tuple(self._buffers[one].name for one in (*(view.tensor for view in operands), *more, result.tensor))
        self._launches.append(Launch(program, kernel, (grid.groups,), (grid.items,), names))

    def external(self) -> dict[str, Tensor]:
        """The tensor for each buffer that the caller supplies."""
        return {buffer.name: tensor for tensor, buffer in self._buffers.items() if buffer.role.external}

    def finished(self) -> Plan:
        return Plan(tuple(self._buffers.values()), (), tuple(self._launches))
