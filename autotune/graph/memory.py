"""Lays tensors out in arenas, so that those which are never alive at the same time share memory."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from autotune.algorithms.builder import round_up
from autotune.plans.plan import Buffer, Region, Role

#: Every offset is a multiple of this. Sub-buffers need a multiple of CL_DEVICE_MEM_BASE_ADDR_ALIGN, commonly 128 to
#: 512 bytes. A page serves them all, so that a bundle's layout also holds on another device.
ALIGNMENT = 4096


class Usage(NamedTuple):
    """The first and the last step that use a tensor, and its bytes."""

    first: int
    last: int
    size: int


class _Arena:
    def __init__(self) -> None:
        self.size = 0
        self.offsets: dict[Hashable, int] = {}
        #: For each step, where the tensors that are then alive start and end.
        self._taken: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def free_offset(self, usage: Usage) -> int:
        """The start of the smallest gap that stays free for long enough, or else of what lies above all gaps."""
        taken = {extent for step in range(usage.first, usage.last + 1) for extent in self._taken[step]}
        gaps, offset = [], 0
        for start, end in sorted(taken):
            if start - offset >= usage.size:
                gaps.append((start - offset, offset))
            offset = max(offset, round_up(end, ALIGNMENT))
        return min(gaps)[1] if gaps else offset

    def add(self, key: Hashable, usage: Usage, offset: int) -> None:
        self.offsets[key], self.size = offset, max(self.size, offset + usage.size)
        for step in range(usage.first, usage.last + 1):
            self._taken[step].append((offset, offset + usage.size))


def lay_out(usages: Mapping[Hashable, Usage], name: str, capacity: int) -> tuple[list[Buffer], dict[Hashable, Buffer]]:
    """The arenas, which are called `name` and a number, and each tensor's buffer.

    Tensors are placed from the largest down, each in the first arena that has room within `capacity` bytes. The start
    of an arena takes a tensor of any size, so with no capacity the tensors share whole buffers.
    """
    arenas: list[_Arena] = []
    for key, usage in sorted(usages.items(), key=lambda item: -item[1].size):
        for arena in arenas:
            if not (offset := arena.free_offset(usage)) or offset + usage.size <= capacity:
                break
        else:
            arenas.append(arena := _Arena())
            offset = 0
        arena.add(key, usage, offset)

    wholes = [Buffer(f"{name}{number}", Role.SCRATCH, arena.size) for number, arena in enumerate(arenas)]
    buffers = {}
    for whole, arena in zip(wholes, arenas, strict=True):
        divided = any(arena.offsets.values())
        for key, offset in arena.offsets.items():
            buffers[key] = _part_of(whole, offset, usages[key].size) if divided else whole
    return wholes, buffers


def _part_of(arena: Buffer, offset: int, size: int) -> Buffer:
    return Buffer(f"{arena.name}[{offset}:{offset + size}]", Role.SCRATCH, size, region=Region(arena.name, offset))


def most_alive(usages: Iterable[Usage]) -> int:
    """The most bytes that any step has in use, which no sharing can go below."""
    changes = sorted(change for first, last, size in usages for change in ((first, size), (last + 1, -size)))
    return max(itertools.accumulate((size for _, size in changes), initial=0))
