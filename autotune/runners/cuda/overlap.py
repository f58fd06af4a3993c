"""Decides how soon each kernel of a sequence starts. An early start hides its setup, but can slow the rest of it."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

#: A multiprocessor carves its local memory out of its L1 cache, in one of these numbers of kilobytes.
CARVE_OUTS = 0, 8, 16, 32, 64, 100, 132, 164, 196, 228
#: The local memory that CUDA keeps for itself in each work-group.
RESERVED_BYTES = 1024


class Start(Enum):
    #: Once the earlier kernel has ended and the card is idle.
    AFTER = auto()
    #: Once all of the earlier kernel's work-groups have exited.
    AT_EXIT = auto()
    #: On each multiprocessor as soon as it has room.
    EARLY = auto()


class Footprint(NamedTuple):
    """What a launch takes of a card."""

    #: The launch's work-groups for each multiprocessor, and how many fit on one.
    groups: int
    resident: int
    local_bytes: int
    #: Whether it copies its operands into local memory past the L1 cache.
    bypasses_cache: bool

    @property
    def carve_out(self) -> int:
        needed = self.resident * (self.local_bytes + RESERVED_BYTES)
        return next((size for size in CARVE_OUTS if size * 1024 >= needed), CARVE_OUTS[-1])


def starts(footprints: Iterable[Footprint]) -> Iterator[Start]:
    """When each kernel starts. The first never overlaps, since what is ahead of it may be no kernel.

    A carve-out shrinks only on an idle card, so a kernel that fills the card and needs the L1 cache waits until then.
    Work-groups that could crowd onto the first free multiprocessors wait until all are free.
    """
    held = None  # the largest carve-out since the card was idle
    for one in footprints:
        if held is None or (one.groups >= one.resident and not one.bypasses_cache and one.carve_out < held):
            held = one.carve_out
            yield Start.AFTER
        else:
            held = max(held, one.carve_out)
            yield Start.AT_EXIT if 1 < one.groups < one.resident else Start.EARLY
