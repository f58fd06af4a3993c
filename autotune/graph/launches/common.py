"""What the kernels of kernels/graph share: their work-groups, and the defines of operands.h."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from autotune.algorithms import sources
from autotune.algorithms.builder import ceil_div
from autotune.graph.expressions import (
    C_TYPES,
    FLOAT,
    INTEGERS,
    Expression,
    as_code,
    literal,
    nodes_of,
    spelled,
    type_of,
)
from autotune.graph.launches.sizing import Grid, Sizing
from autotune.graph.operations import Operation, Reduction
from autotune.graph.tensors import Table, Tensor, View
from autotune.plans.facts import Facts
from autotune.plans.plan import Buffer, Launch, Plan, Role
from autotune.problems.precisions import BFLOAT16

#: A loop is unrolled only while its copies of an expression have at most this many nodes together.
MAX_UNROLLED_NODES = 32
#: A compiler makes much of these numbers, and only a tiny input has them for a size.
PLAIN_NUMBERS = (0, 0.5, 1, -1, 2)
#: For each reduction, the function that combines two terms, and the term that changes nothing. -0 keeps a zero's sign.
COMBINING = {"sum": ("add", -0.0), "prod": ("multiply", 1), "max": ("maximum", -math.inf), "min": ("minimum", math.inf)}


class Vectors(IntEnum):
    """Which of a work-item's lanes make aligned vectors in a view. The numbers are those of operands.h."""

    NONE = 0
    ALONG_LANES = 1
    DOWN_ROWS = 2


@dataclass(frozen=True)
class Access:
    """The views of a kernel, which have one shape, and how a work-item visits them. The first is the result."""

    views: Sequence[View]
    vector: int
    #: The whole rows of the last axis that a work-item takes. With none, it takes `vector` places of one.
    rows: int = 0

    @property
    def lanes(self) -> int:
        return self.rows * self.views[0].shape[-1] or self.vector

    def geometry(self, sized: Callable[[int], str]) -> str:
        """The sizes, and then each view's strides and offset. What makes loads adjacent is always a constant."""
        *outer, row = self.views[0].shape
        numbers = [*map(sized, outer), str(row) if self.rows else sized(row)]
        for view in self.views:
            *outer, step = view.strides
            numbers += [*map(sized, outer), str(step) if step in (0, 1) else sized(step), sized(view.offset)]
        return ", ".join(numbers)

    def defines(self) -> dict[str, int | str]:
        result, *operands = self.views
        types = [C_TYPES[view.dtype] + "_table" * isinstance(view, Table) for view in operands]
        integers = sorted({INTEGERS[view.dtype] for view in self.views if view.dtype in INTEGERS})
        return {
            "RANK": result.rank,
            "VECTORS": listed([int(self._vectors(view)) for view in self.views]),
            "VECTOR": self.vector,
            "LANES": self.lanes,
            "OPERANDS": len(operands),
            "OPERAND_TYPES": " ".join(f"OPERAND({number}, {name})" for number, name in enumerate(types)),
            "INTEGER_TYPES": " ".join(
                f"{'BYTE' if 'char' in name else 'PLAIN'}_ACCESSORS({name})" for name in integers
            ),
            "RESULT": C_TYPES[result.dtype],
        }

    @property
    def is_all_vectors(self) -> bool:
        return all(self._vectors(view) == Vectors.ALONG_LANES for view in self.views)

    def _vectors(self, view: View) -> Vectors:
        def aligned(*steps: int) -> bool:
            return self.vector > 1 and not any(step % self.vector for step in (*steps, view.offset))

        if view.strides[-1] == 1 and aligned(*view.strides[:-1], view.shape[-1]):
            return Vectors.ALONG_LANES
        if self.rows != self.vector:
            return Vectors.NONE
        *outer, down, along = view.strides
        if (down, along) == (view.shape[-1], 1) and aligned(*outer):
            return Vectors.ALONG_LANES
        return Vectors.DOWN_ROWS if down == 1 and aligned(*outer, along) else Vectors.NONE


def with_rank(rank: int, sizes: list[int], strides: list[list[int]]) -> tuple[list[int], list[list[int]]]:
    """Pads merged axes for a dynamic-shape program, since those of size 1 come and go with the input."""
    missing = max(0, rank - len(sizes))
    return [1] * missing + sizes, [[0] * missing + own for own in strides]


def in_runs(views: Sequence[View], axis: int, length: int) -> list[View]:
    """The views with an axis cut into runs of `length` places. The runs stay there, and their places come last."""

    def cut(view: View) -> View:
        shape, strides = list(view.shape), list(view.strides)
        shape[axis], strides[axis] = shape[axis] // length, strides[axis] * length
        return replace(view, shape=(*shape, length), strides=(*strides, view.strides[axis]))

    return list(map(cut, views))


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


def function_macro(
    name: str, value: Expression, operands: Mapping[Any, str], number: Callable[[float, str], str] = literal
) -> str:
    """Defines `name` as the body of a function."""
    return f"#define {name} " + as_code(value, operands, number).replace("\n", " \\\n").removesuffix(" \\\n") + "\n"


class GeneratedPlan:
    """Collects the buffers and the launches of one operation.

    With `dynamic_shape`, each launch reads the numbers that may depend on sizes from a table, so that the operations of
    all sizes share a few programs.
    """

    def __init__(self, operation: Operation, facts: Facts, sizing: Sizing, *, dynamic_shape: bool) -> None:
        self.sizing, self.dynamic_shape = sizing, dynamic_shape
        inputs = {one: Buffer(f"operand{n}", Role.INPUT, one.bytes) for n, one in enumerate(operation.inputs)}
        self._buffers = inputs | {operation.output.tensor: Buffer("output", Role.OUTPUT, operation.output.tensor.bytes)}
        self._aliases: dict[Tensor, Tensor] = {}
        self._launches: list[Launch] = []
        self._ptx, self._register_option = "mma" in facts.features, facts.register_option
        self._moves_words = self._ptx or facts.profile == "desktop"
        #: The table of the next launch.
        self._table: list[int] = []

    def sized(self, value: int) -> str:
        """The code for an `int` that depends on sizes, in the next launch."""
        if not self.dynamic_shape:
            return str(value)
        self._table.append(value)
        return f"table[{len(self._table) - 1}]"

    def number(self, value: float, dtype: str = FLOAT) -> str:
        """The code for a number in an expression. That of a mean or of a lookup depends on sizes, so any may."""
        if not self.dynamic_shape or value in PLAIN_NUMBERS or not abs(value) < 2**31:
            return literal(value, dtype)
        if dtype == FLOAT:
            return f"as_float({self.sized(int(np.float32(value).view(np.int32)))})"
        return (
            f"({C_TYPES[dtype]}){self.sized(int(value))}"
            if value == int(value) and dtype != "bool"
            else literal(value, dtype)
        )

    def scratch(self, name: str, size: int, dtype: str = "float32") -> Tensor:
        tensor = Tensor(size, dtype)
        self._buffers[tensor] = Buffer(name, Role.SCRATCH, tensor.bytes)
        return tensor

    def in_words(self, view: View) -> View:
        """A view of bytes as one of 32-bit words. Its last axis must be adjacent, and all else a multiple of 4."""
        words = Tensor(view.tensor.size // 4, "uint32")
        self._aliases[words] = view.tensor
        strides = *(stride // 4 for stride in view.strides[:-1]), 1
        return View(words, (*view.shape[:-1], view.shape[-1] // 4), strides, view.offset // 4)

    def constant(self, name: str, data: bytes) -> Tensor:
        tensor = Tensor(len(data), "uint8")
        self._buffers[tensor] = Buffer(name, Role.CONSTANT, len(data), data)
        return tensor

    def launch(
        self,
        kernel: str,
        access: Access,
        grid: Grid,
        defines: sources.Defines,
        *more: Tensor,
        generated: str = "",
        registers: int = 0,
    ) -> None:
        """The kernel takes the operands, then `more`, then any table, and then the result."""
        result, *operands = access.views
        defines = {**access.defines(), **defines, "ITEMS": grid.items, "ALONG_ROWS": grid.rows > 0, "PTX": self._ptx}
        defines["HALVES_AS_WORDS"] = self._moves_words
        if any(view.dtype == BFLOAT16 for view in access.views) or "to_bfloat" in generated:
            defines = {**defines, "HALF": True, "BFLOAT16_TENSORS": True}
        if "long" in f"{defines['INTEGER_TYPES']}{generated}":
            defines = {**defines, "LONG_INTEGERS": True}
        defines = {
            **defines,
            "GEOMETRY": access.geometry(self.sized),
            "RESULTS": self.sized(int(defines.get("RESULTS", 1))),
        }
        if self.dynamic_shape:
            table, self._table = struct.pack(f"<{len(self._table)}i", *self._table), []
            defines, more = (
                {**defines, "DYNAMIC_SHAPE": True},
                (*more, self.constant(f"table{len(self._launches)}", table)),
            )
        options = self._register_option.format(registers) if registers and self._ptx else ""
        program = sources.program(f"graph/{kernel}.cl", defines, generated=generated, options=options)
        tensors = *(view.tensor for view in operands), *more, result.tensor
        names = tuple(self._buffers[self._aliases.get(one, one)].name for one in tensors)
        self._launches.append(Launch(program, kernel, *grid.dimensions(), names))

    def external(self) -> dict[str, Tensor]:
        """The tensor for each buffer that the caller supplies."""
        return {buffer.name: tensor for tensor, buffer in self._buffers.items() if buffer.role.external}

    def finished(self) -> Plan:
        return Plan(tuple(self._buffers.values()), (), tuple(self._launches))
