"""Random tensors that the device makes and the host can sample, so that they never have to be copied."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from autotune.algorithms import sources
from autotune.algorithms.builder import plain_launch
from autotune.plans.facts import Facts
from autotune.plans.plan import Argument, Buffer, Launch, Plan, Role
from autotune.problems.precisions import STORAGE_TYPES, Precision, largest_integer


@dataclass(frozen=True)
class Noise:
    """A tensor that is uniform within ±scale, or 0 to scale in integers. Element i depends on i and the seed alone."""

    count: int
    seed: int
    scale: float
    precision: Precision
    #: Packed bits, clear for the elements that are zero instead. Without any, none is.
    kept: bytes = b""

    def plan(self, facts: Facts) -> Plan:
        def launch(kernel: str, *arguments: Argument) -> Launch:
            program = sources.program(f"checking/{kernel}.cl", self._defines)
            return plain_launch(program, kernel, self.count, facts, "tensor", *arguments)

        count = struct.pack("<I", self.count)
        tensor = Buffer("tensor", Role.OUTPUT, self.count * self.precision.storage_bytes)
        fill = launch("noise", count, struct.pack("<I", self.seed), struct.pack("<f", self.scale))
        if not self.kept:
            return Plan((tensor,), (), (fill,))
        kept = Buffer("kept", Role.CONSTANT, len(self.kept), self.kept)
        return Plan((tensor, kept), (), (fill, launch("prune", "kept", count)))

    @property
    def _defines(self) -> sources.Defines:
        storage = self.precision.storage
        return {
            **self.precision.defines,
            "STORED_TYPE": STORAGE_TYPES[storage],
            "UNSIGNED": largest_integer(storage) > 0,
        }

    def at(self, indices: NDArray[np.integer]) -> NDArray[np.float64]:
        """What kernels/checking/noise.cl writes at those indices."""
        bits = indices.astype(np.uint32) + np.uint32(self.seed * 0x9E3779B9 % 2**32)
        bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
        bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
        bits ^= bits >> 16
        values = (bits.view(np.int32) >> 7 | 1).astype(np.float32) * np.float32(2**-24) * np.float32(self.scale)
        if self.kept:
            values *= np.frombuffer(self.kept, np.uint8)[indices // 8] >> (7 - indices % 8) & 1
        if largest_integer(self.precision.storage):
            values = np.rint(np.abs(values))
        return np.asarray(values.astype(self.precision.storage), np.float64)
