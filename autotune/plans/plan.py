"""A Plan: everything needed to run some kernels, as plain data with no OpenCL object in it."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, lru_cache


class Role(IntEnum):
    """Who owns a buffer and how long its contents last. The numbers are part of the serial form."""

    INPUT = 0
    WEIGHTS = 1
    BIAS = 2
    OUTPUT = 3
    #: Written by the preparing launches, and read by every call.
    PREPARED = 4
    #: Holds the Plan's own `data`.
    CONSTANT = 5
    #: Lasts for one call, and belongs to one queue.
    SCRATCH = 6

    @property
    def external(self) -> bool:
        """Whether the caller supplies a buffer of this role."""
        return self <= Role.OUTPUT


@dataclass(frozen=True)
class Texture:
    """The shape of a 2-D image in the driver's own layout. A texel is four floats, or four halves."""

    width: int
    height: int
    lane_bytes: int

    @property
    def size(self) -> int:
        return self.width * self.height * 4 * self.lane_bytes


@dataclass(frozen=True)
class Region:
    """A place in an arena, which is an earlier scratch buffer of the Plan that no launch uses itself."""

    arena: str
    offset: int


@dataclass(frozen=True)
class Buffer:
    name: str
    role: Role
    size: int
    data: bytes = b""
    #: Makes prepared or scratch storage an `image2d_t`, which one kernel writes and another reads.
    texture: Texture | None = None
    #: Makes scratch a sub-buffer. Those that overlap are never alive together, so each may have its own memory instead.
    region: Region | None = None

    @classmethod
    def image(cls, name: str, role: Role, width: int, height: int, lane_bytes: int) -> "Buffer":
        assert role in (Role.PREPARED, Role.SCRATCH)
        texture = Texture(width, height, lane_bytes)
        return cls(name, role, texture.size, texture=texture)


@dataclass(frozen=True)
class Image:
    """A kernel argument: a buffer seen as a read-only 1-D image, with no copy."""

    buffer: str
    texels: int
    lanes: int
    lane_bytes: int


@dataclass(frozen=True)
class Variable:
    """A kernel argument whose bytes the caller supplies at run time."""

    name: str


#: A buffer's name, a value's bytes, or one of the above.
Argument = str | bytes | Image | Variable


@dataclass(frozen=True)
class Program:
    #: Defines and generated code.
    preamble: str
    #: A kernel file with its headers.
    source: str
    options: str = ""

    @property
    def text(self) -> str:
        return self.preamble + self.source


@dataclass(frozen=True)
class Launch:
    program: Program
    kernel: str
    #: Work-groups along each dimension, and work-items in each of them.
    groups: tuple[int, ...]
    items: tuple[int, ...]
    arguments: tuple[Argument, ...]

    @property
    def global_size(self) -> tuple[int, ...]:
        return tuple(groups * items for groups, items in zip(self.groups, self.items, strict=True))

    def replacing(self, given: Mapping[str, Argument]) -> "Launch":
        """A copy of the launch with other arguments for the buffers and variables that `given` names."""

        def replaced(argument: Argument) -> Argument:
            if isinstance(argument, Image):
                return replace(argument, buffer=str(given.get(argument.buffer, argument.buffer)))
            if isinstance(argument, Variable):
                return given.get(argument.name, argument)
            return given.get(argument, argument) if isinstance(argument, str) else argument

        return replace(self, arguments=tuple(map(replaced, self.arguments)))


@dataclass(frozen=True)
class Plan:
    buffers: tuple[Buffer, ...]
    #: The launches that run once for a set of weights.
    prepare: tuple[Launch, ...]
    #: The launches that run for each call.
    launches: tuple[Launch, ...]

    @property
    def programs(self) -> tuple[Program, ...]:
        return tuple(dict.fromkeys(launch.program for launch in self.prepare + self.launches))

    def preparing_in_each_call(self) -> "Plan":
        """The Plan for weights that change from call to call."""
        buffers = (replace(one, role=Role.SCRATCH) if one.role == Role.PREPARED else one for one in self.buffers)
        return Plan(tuple(buffers), (), self.prepare + self.launches)

    @cached_property
    def called(self) -> set[object]:
        """The names of the buffers that a call uses, and its other arguments."""
        return {one.buffer if isinstance(one, Image) else one for launch in self.launches for one in launch.arguments}

    @property
    def viewed(self) -> set[str]:
        """The buffers that a launch sees as an `Image`."""
        arguments = (argument for launch in self.prepare + self.launches for argument in launch.arguments)
        return {argument.buffer for argument in arguments if isinstance(argument, Image)}

    @property
    def workspace_bytes(self) -> int:
        return sum(buffer.size for buffer in self.buffers if buffer.role == Role.SCRATCH and not buffer.region)

    @property
    def prepared_bytes(self) -> int:
        return sum(buffer.size for buffer in self.buffers if buffer.role in (Role.PREPARED, Role.CONSTANT))

    @cached_property
    def digest(self) -> str:
        """Identifies what runs on the device. Comments and formatting do not count."""
        return _digest(
            [(b.name, int(b.role), b.size, b.data, *filter(None, [b.texture, b.region])) for b in self.buffers],
            [_essence(launch) for launch in self.prepare],
            [_essence(launch) for launch in self.launches],
        )

    @property
    def code_digest(self) -> str:
        """Identifies its programs alone, whatever their arguments and their numbers of work-groups."""
        return _digest([_essence(launch)[:2] for launch in self.prepare + self.launches])

    @cached_property
    def revision(self) -> str:
        """Identifies the kernel files alone, whatever the problem and the configuration."""
        return _digest(sorted({_code_digest(program.source) for program in self.programs}))


def _essence(launch: Launch) -> tuple[object, ...]:
    program = launch.program
    code = _code_digest(program.preamble), _code_digest(program.source), program.options
    return code, launch.kernel, launch.groups, launch.items, launch.arguments


@lru_cache(maxsize=256)
def _code_digest(code: str) -> str:
    bare = re.sub(r"//.*|^#line .*|\\$", "", code, flags=re.MULTILINE)
    return _digest(re.findall(r"\w+|\S", bare))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
