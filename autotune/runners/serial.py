"""A Plan's serial form, made to be read by a few lines of C. docs/architecture.md describes it."""

import io
import struct
from collections.abc import Callable
from dataclasses import astuple
from enum import IntEnum
from typing import Any

from autotune.plans.plan import Argument, Buffer, Image, Launch, Plan, Variable

MAGIC = b"ATPLAN\0\0"
VERSION = 3

#: A value that `fields` can encode. A list's items follow their count, and a tuple's items have no count.
Field = int | float | str | bytes | list[Any] | tuple[Any, ...]


class Kind(IntEnum):
    BUFFER = 0
    VALUE = 1
    VARIABLE = 2
    IMAGE = 3


def fields(*values: Field) -> bytes:
    """The values in the serial form, one after another."""

    def encoded(value: Field) -> bytes:
        match value:
            case int():
                return struct.pack("<Q", value)
            case float():
                return struct.pack("<d", value)
            case str():
                return encoded(value.encode())
            case bytes():
                return encoded(len(value)) + value
            case list():
                return fields(len(value), *value)
            case tuple():
                return fields(*value)

    return b"".join(map(encoded, values))


class Reader:
    def __init__(self, data: bytes) -> None:
        self._stream, self._size = io.BytesIO(data), len(data)

    def take(self, size: int) -> bytes:
        if size > self._size - self._stream.tell():
            raise ValueError("the data are cut short")
        return self._stream.read(size)

    def number(self) -> int:
        return int.from_bytes(self.take(8), "little")

    def data(self) -> bytes:
        return self.take(self.number())


def dumps(plan: Plan, text: Callable[[str], str | bytes] = str) -> bytes:
    """`text` gives what stands for a program's preamble or source, so that a bundle can hold each only once."""
    programs, numbers = plan.programs, {buffer.name: number for number, buffer in enumerate(plan.buffers)}
    regions = [(numbers[one.name], numbers[one.region.arena], one.region.offset) for one in plan.buffers if one.region]

    def argument(value: Argument) -> Field:
        match value:
            case str():
                return Kind.BUFFER, numbers[value]
            case bytes():
                return Kind.VALUE, value
            case Variable():
                return Kind.VARIABLE, value.name
            case Image():
                return Kind.IMAGE, numbers[value.buffer], value.texels, value.lanes, value.lane_bytes

    def buffer(value: Buffer) -> Field:
        return value.name, value.role, value.size, value.data, astuple(value.texture) if value.texture else (0, 0, 0)

    def launch(value: Launch) -> Field:
        sizes = list(zip(value.groups, value.items, strict=True))
        return programs.index(value.program), value.kernel, sizes, list(map(argument, value.arguments))

    return MAGIC + fields(
        VERSION,
        [(text(program.preamble), text(program.source), program.options) for program in programs],
        list(map(buffer, plan.buffers)),
        list(map(launch, plan.prepare)),
        list(map(launch, plan.launches)),
        regions,
    )
